//! With the chart's default values, an outage delays the removal of guarded pods and nothing else.

use holdfast_tests::kind::{MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS};

use super::history::assert_removed_after_hooks;
use super::*;
use crate::protect::{PROTECT, protected};

const FAILED_CALL: &str = "failed calling webhook";

#[test]
fn killing_one_replica_and_then_both_in_mid_rollout_costs_no_hook() {
    const PODS: usize = 18;
    let s = Scenario::private().start();
    let web = with_strategy(hooked(&s, DEPLOYMENT, json!({"delay": "1s"})), json!(2), json!(0));
    let agent = rolling(hooked(&s, DAEMON_SET, json!({"delay": "1s"})), json!({"maxUnavailable": 1}));
    s.add_nodes(5);
    let mut old = start_replicas(&s, &web, PODS);
    old.extend(s.wait_for_pods(&s.create(&agent), 6));
    let recorder = s.record_pods();
    let wait_for_deletions = |count| {
        eventually("the rollouts go on", || require(recorder.deletions() >= count, recorder.deletions()))
    };

    for workload in [&web, &agent] {
        set_image(&s, workload, NEXT_IMAGE);
    }
    wait_for_deletions(1);
    // The Service goes on sending calls to a replica that was killed, until it notices.
    let leader = s.holdfast().leader();
    s.holdfast().keep_sending_to_dead_replicas(true);
    leader.kill();
    holds_for(A_WHILE, "it stays down", || require(!leader.is_running(), "it runs"));
    s.holdfast().keep_sending_to_dead_replicas(false);
    leader.start();
    wait_for_deletions(recorder.deletions() + 1);
    s.holdfast().kill();
    assert!(old.iter().any(|pod| s.try_get(pod).is_success()), "the rollouts were over before the outage");
    s.dry_run().try_delete_pods("app").refused(500).saying(FAILED_CALL);
    holds_for(2 * A_WHILE, "no replica runs", || require(!leader.is_running(), "one does"));
    s.holdfast().start();

    s.wait_for_pods(&web, PODS);
    s.wait_for_pods(&agent, 6);
    assert_removed_after_hooks(&recorder.moments(), &old);
}

#[test]
fn a_drain_in_an_outage_takes_no_guarded_pod_and_all_else_goes_on() {
    let s = Scenario::private().start();
    let [of_protected, of_daemons, doomed, collected] = [(); 4].map(|()| s.sibling());

    let ring = manual(&s, STATEFUL_SET, json!({}));
    let members = start_replicas(&s, &ring, 3);
    scale(&s, &ring, 2);
    wait_for_state(&s, &members[2], PREPARING);
    let node = of_protected.add_node("node", &[]);
    let db = of_protected.run(&protected(&of_protected, "db", &node));
    let free_node = of_daemons.add_node("node", &[]);
    let on_host = json!({"spec": {"template": {"spec": {"hostNetwork": true}}}});
    let network = manual(&of_daemons, DAEMON_SET, json!({})).with(on_host);
    let old_plug_in = start(&of_daemons, &network, std::slice::from_ref(&free_node)).remove(0);
    assert_eq!(old_plug_in.label(HOOKED), Some("true"));
    let unhooked = of_daemons.create(&of_daemons.workload(DEPLOYMENT, "plain"));
    let plain = of_daemons.wait_for_pods(&unhooked, 1).remove(0);
    let [of_doomed, of_collected] =
        [&doomed, &collected].map(|s| start_replicas(s, &manual(s, DEPLOYMENT, json!({})), 1).remove(0));
    doomed.run(&protected(&doomed, "db", &node));
    for guarded in [&s, &of_protected, &doomed, &collected] {
        s.holdfast().wait_until_evictions_fail_closed(guarded.namespace());
    }

    s.holdfast().kill();

    let drain = |node: &str| s.kubectl(&format!("drain {node} --ignore-daemonsets --force"));
    drain(node_of(&members[2])).exits(1).saying(FAILED_CALL);
    drain(node.name()).exits(1).saying(FAILED_CALL);
    s.try_delete(&members[2]).refused(500).saying(FAILED_CALL);
    members.iter().for_each(|member| s.assert_alive(member));
    s.assert_alive(&db);

    // A rollout that Holdfast may need in order to start, and a namespace with no guarded pod but a DaemonSet's.
    set_image(&of_daemons, &network, NEXT_IMAGE);
    of_daemons.wait_for_pods(&network, 1);
    drain(free_node.name()).succeeds();
    s.wait_until_gone(&plain);

    doomed.delete(&doomed.own_namespace());
    collected.delete(&Object::new(DEPLOYMENT, "web"));
    for garbage in [&of_doomed, &of_collected, &doomed.own_namespace()] {
        s.wait_until_gone(garbage);
    }

    // A pod's override frees its deletion, and only its namespace's frees an eviction.
    s.label(&members[2], HOOKED, "false");
    s.wait_until_gone(&members[2]);
    s.label(&db, PROTECT, "false");
    s.dry_run().delete(&db);
    s.try_evict(&db).refused(500);
    s.label(&of_protected.own_namespace(), "holdfast.dev/evictions", "open");
    eventually("the label is seen", || s.dry_run().try_evict(&db).having(201)).admitted();
    drain(node.name()).succeeds();

    // The runbook's way to remove all webhooks, and the way back.
    let runbook = include_str!("../../../docs/runbook.md");
    let command = runbook.split('`').find_map(|code| code.strip_prefix("kubectl delete validatingwebhook"));
    s.kubectl(&format!("delete validatingwebhook{}", command.unwrap())).succeeds();
    assert_eq!([VALIDATING_WEBHOOKS, MUTATING_WEBHOOKS].map(|kind| s.list(kind, "").len()), [0, 0]);
    eventually("nothing is guarded", || s.dry_run().try_evict(&members[0]).having(201)).admitted();
    s.holdfast().apply_chart();
    s.holdfast().start();
    s.holdfast().wait_until_evictions_fail_closed(s.namespace());
    ask(&s, &members[0]);
    wait_for_state(&s, &members[0], PREPARING);
}

#[test]
fn the_list_follows_the_guarded_pods_and_helm_can_lift_it_while_holdfast_is_down() {
    let s = Scenario::private().replicas(1).start();
    let other = s.sibling();
    let node = s.add_node("node", &[]);
    let [db, other_db] = [&s, &other].map(|s| s.run(&protected(s, "db", &node)));
    let member = start_replicas(&s, &manual(&s, STATEFUL_SET, json!({})), 1).remove(0);
    s.holdfast().wait_until_evictions_fail_closed(other.namespace());

    s.label(&other_db, PROTECT, None);
    eventually("its namespace is off the list", || {
        let listed = s.holdfast().namespaces_whose_evictions_fail_closed();
        require(listed == [s.namespace()], format_args!("{listed:?}"))
    });
    s.holdfast().wait_until_in_force();
    s.holdfast().kill();
    s.try_evict(&other_db).admitted();
    s.try_evict(&db).refused(500).saying("guarded-evictions.holdfast.dev");

    let open = json!({"failurePolicy": "Ignore"});
    s.holdfast().reconfigure(json!({"webhook": {"evictions": open, "hookedPods": open}}));
    s.try_evict(&db).admitted();
    s.delete(&member);
}
