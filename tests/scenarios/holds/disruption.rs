//! No hook starts for a removal that would then be refused.

use holdfast_tests::OtherWebhook;
use holdfast_tests::kind::DISRUPTION_BUDGET;

use super::history::{assert_hooked_then_removed, fewest_served};
use super::*;

pub(super) fn budget(s: &Scenario, selector: Value, min_available: usize, healthy: usize) -> Object {
    let spec = json!({"minAvailable": min_available, "selector": selector});
    let budget = s.create(&Object::new(DISRUPTION_BUDGET, "budget").with(json!({"spec": spec})));
    s.wait_until(&budget, "has counted its pods", |budget| budget["status"]["currentHealthy"] == healthy)
}

#[test]
fn pods_that_are_preparing_count_against_their_disruption_budget() {
    // With no gate the budget's own status never shows a preparing pod.
    for has_gate in [true, false] {
        let s = Scenario::shared();
        let set = manual(&s, DAEMON_SET, json!({"markPodNotReady": has_gate, "maxConcurrent": 4}));
        let pods = start(&s, &set, &s.add_nodes(4));
        budget(&s, set["spec"]["selector"].clone(), 2, 4);
        let recorder = s.record_pods();

        for pod in &pods {
            s.try_evict(pod).refused(429).saying("[PodHeld]");
        }

        let first = wait_for_hooks(&s, &set, 2);
        for pod in pods.iter().filter(|pod| first.iter().all(|other| other.uid() != pod.uid())) {
            wait_for_step(&s, pod, "disruptionBudget");
            assert!(s.wait_for_event(pod, "RemovalBlocked").text("/message").contains("budget"));
        }
        pods.iter().for_each(|pod| finish(&s, pod));
        eventually("every pod is evicted", || {
            let left = pods.iter().filter(|pod| s.try_evict(pod).code != 404).count();
            require(left == 0, format_args!("{left} are left"))
        });

        let moments = recorder.moments();
        assert_hooked_then_removed(&moments, &pods);
        assert_eq!(fewest_served(&moments, &set), 2);
    }
}

#[test]
fn one_budget_over_two_daemon_sets_is_kept_and_holds_up_no_plain_delete() {
    let s = Scenario::shared();
    let nodes = s.add_nodes(1);
    let pods = BOTH_KINDS.map(|kind| start(&s, &manual(&s, kind, json!({})), &nodes).remove(0));
    budget(&s, json!({}), 1, 2);
    let recorder = s.record_pods();

    for pod in &pods {
        s.try_evict(pod).refused(429).saying("[PodHeld]");
    }

    let blocked = eventually("one pod waits for the budget", || {
        let mut stored = pods.iter().map(|pod| s.get(pod));
        stored.find(|pod| hold(pod)["waitingFor"] == "disruptionBudget").ok_or("neither does".into())
    });
    stays_at_step(&s, &blocked, "disruptionBudget");
    assert_eq!(recorder.most_at_once(has_begun), 1);

    ask(&s, &blocked);
    assert_eq!(hold(&wait_for_state(&s, &blocked, PREPARING))["via"], "delete");
}

#[test]
fn a_cancelled_hook_gives_its_place_in_a_budget_to_another_workload() {
    let s = Scenario::shared();
    let nodes = s.add_nodes(1);
    // With no gate, neither hook changes the budget's own status.
    let [first, second] = BOTH_KINDS
        .map(|kind| start(&s, &manual(&s, kind, json!({"markPodNotReady": false})), &nodes).remove(0));
    budget(&s, json!({}), 1, 2);
    s.try_evict(&first).refused(429).saying("[PodHeld]");
    wait_for_state(&s, &first, PREPARING);
    s.try_evict(&second).refused(429).saying("[PodHeld]");
    stays_at_step(&s, &second, "disruptionBudget");

    s.cli(&format!("cancel {first}")).succeeds();

    wait_for_state(&s, &second, PREPARING);
}

#[test]
fn an_uncordon_gives_its_pods_place_in_a_budget_to_another_workload_on_another_node() {
    let s = Scenario::shared();
    let [first, second] = ["first", "second"].map(|name| {
        let node = s.add_node(name, &[]);
        // With no gate, neither hook changes the budget's own status.
        let set = s
            .hooked(name, json!({"delay": "4m", "markPodNotReady": false}))
            .with(json!({"spec": {"template": {"spec": {"nodeSelector": {"kubernetes.io/hostname": node.name()}}}}}));
        start(&s, &set, &[node]).remove(0)
    });
    budget(&s, json!({}), 1, 2);
    let drained_node = s.set_cordoned(&Object::new(NODE, node_of(&first)), true);
    s.try_evict(&first).refused(429).saying("[PodHeld]");
    wait_for_state(&s, &first, PREPARING);
    s.try_evict(&second).refused(429).saying("[PodHeld]");
    stays_at_step(&s, &second, "disruptionBudget");

    s.set_cordoned(&drained_node, false);

    wait_until_in_service(&s, &first);
    wait_for_state(&s, &second, PREPARING);
}

#[test]
fn no_hook_starts_while_another_webhook_would_refuse_the_removal() {
    let s = Scenario::shared();
    let pod = start_one(&s, &manual(&s, DAEMON_SET, json!({})));
    // It lets the request itself through, or the API server could answer with its refusal and not Holdfast's.
    let webhook = OtherWebhook::refusing_deletes(&s, &s.name("freeze"), |request| request["dryRun"] == true);
    let holdfast = s.acting_as(&s.holdfast().username(), &[]).dry_run();
    eventually("the other webhook is called", || holdfast.try_delete(&pod).having(403)).saying("frozen");

    ask(&s, &pod);

    stays_at_step(&s, &pod, "dryRun");
    assert!(s.wait_for_event(&pod, "RemovalBlocked").text("/message").contains("frozen"));
    assert!(s.get(&pod).is_ready());
    drop(webhook);
    wait_for_state(&s, &pod, PREPARING);
}

#[test]
fn an_eviction_that_would_be_refused_does_not_stall_a_rollout() {
    let s = Scenario::shared();
    let set = hooked(&s, DAEMON_SET, json!({}));
    let pod = start_one(&s, &set);
    let _webhook =
        OtherWebhook::refusing_evictions(&s, &s.name("freeze"), |request| request["dryRun"] == true);
    let holdfast = s.acting_as("system:serviceaccount:holdfast:holdfast", &[]).dry_run();
    eventually("the other webhook is called", || {
        require(holdfast.try_evict(&pod).message().contains("frozen"), "no")
    });
    s.try_evict(&pod).refused(429).saying("[PodHeld]");
    wait_for_step(&s, &pod, "dryRun");

    set_image(&s, &set, NEXT_IMAGE);

    s.wait_until_gone(&pod);
}
