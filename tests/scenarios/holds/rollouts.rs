//! The real DaemonSet controller against held pods. Budgets are judged from a watch.

use std::collections::BTreeMap;

use holdfast_tests::kind::NODE;
use holdfast_tests::{Calls, Fault, Moment, Write, in_seconds};

use super::history::{assert_hooked_then_removed, fewest_served, pods_at, states};
use super::*;

const NODES: usize = 20;
/// Marking the pod or opening its gate, three states, closing its gate, and deleting it.
const WRITES_PER_POD: usize = 6;

#[test]
fn twenty_running_pods_opt_in_with_no_restart_and_then_roll_within_each_budget() {
    let s = Scenario::shared();
    let nodes = s.add_nodes(NODES);
    let budgets = [("one", json!(1), 1), ("three", json!(3), 3), ("quarter", json!("25%"), 5)];
    let sets = budgets.map(|(name, asked, budget)| {
        (rolling(s.workload(DAEMON_SET, name), json!({"maxUnavailable": asked})), budget)
    });
    let pods = sets.each_ref().map(|(set, _)| start(&s, set, &nodes));

    for ((set, _), pods) in sets.iter().zip(&pods) {
        let opt_in = json!({"labels": {OPT_IN: "default"}, "annotations": {OVERRIDES: "delay: 200ms"}});
        assert_eq!(s.patch(set, json!({"metadata": opt_in}))["metadata"]["generation"], 1);
        wait_until_hooked(&s, pods);
    }
    pods.iter().flatten().for_each(|pod| s.assert_alive(pod));

    // Adopted pods have no gate, so the controller cannot see their hooks. Their replacements have one.
    roll_within_budgets(&s, &sets, NEXT_IMAGE);
    roll_within_budgets(&s, &sets[2..], "example.test/app:3");
    assert_writes_are_bounded(&s, 4 * NODES);
}

fn roll_within_budgets(s: &Scenario, sets: &[(Object, usize)], image: &str) {
    let old: Vec<_> = sets.iter().map(|(set, _)| s.pods_of(set)).collect();
    let recorder = s.record_pods();

    sets.iter().for_each(|(set, _)| set_image(s, set, image));
    for (set, _) in sets {
        // Step by step, so that only a rollout that stalls runs out of time, and not one that is slow.
        for count in 1..=NODES as u64 {
            s.wait_until(set, &format!("has {count} new pods"), |set| {
                set["status"]["observedGeneration"] == set["metadata"]["generation"]
                    && set["status"]["updatedNumberScheduled"].as_u64() >= Some(count)
            });
        }
        s.wait_for_pods(set, NODES);
    }

    let moments = recorder.moments();
    for ((set, budget), old) in sets.iter().zip(&old) {
        let most_out = NODES - fewest_served(&moments, set);
        assert!(((*budget).min(2)..=*budget).contains(&most_out), "{set} had {most_out} pods out");
        assert_hooked_then_removed(&moments, old);
    }
}

fn assert_writes_are_bounded(s: &Scenario, replaced: usize) {
    let mut writes = s.writes_by_holdfast();
    writes.retain(|write| write.resource.starts_with("pods"));
    let mut by_pod = BTreeMap::<_, Vec<&Write>>::new();
    for write in writes.iter().filter(|write| write.code < 300) {
        by_pod.entry(&write.name).or_default().push(write);
    }
    let busiest = by_pod.values().max_by_key(|writes| writes.len()).expect("a write");
    let refused = s.writes().iter().filter(|write| write.verb == "delete" && write.code == 429).count();
    let per_pod = |count: usize| count as f64 / replaced as f64;
    println!(
        "at most {} writes to one pod; for each replaced pod, {:.1} writes tried and {:.1} deletions refused",
        busiest.len(),
        per_pod(writes.len()),
        per_pod(refused)
    );
    assert!(busiest.len() <= WRITES_PER_POD, "{busiest:#?}");
    // Those that lose a race with the scheduler, a kubelet or the other replica count here too.
    assert!(writes.len() <= 3 * WRITES_PER_POD * replaced, "{} writes", writes.len());
}

#[test]
fn with_max_surge_a_hook_starts_only_once_the_replacement_serves() {
    let s = Scenario::shared();
    let surge = json!({"maxUnavailable": 0, "maxSurge": 2});
    let set = rolling(hooked(&s, DAEMON_SET, json!({"delay": "500ms"})), surge);
    let old = start(&s, &set, &s.add_nodes(6));
    let recorder = s.record_pods();

    set_image(&s, &set, NEXT_IMAGE);
    s.wait_for_pods(&set, 6);

    let moments = recorder.moments();
    assert_hooked_then_removed(&moments, &old);
    assert_eq!(fewest_served(&moments, &set), 6);
    // The controller stops counting a node as surging once its new pod is available: see the next test.
    let is_starting = |pod: &&Object| pod.text("/spec/containers/0/image") == NEXT_IMAGE && !pod.is_ready();
    let surge = moments.iter().map(|moment: &Moment| pods_at(moment, &set).filter(is_starting).count()).max();
    assert!(surge <= Some(2), "{surge:?} pods were starting at once");
    assert!(recorder.most_at_once(has_begun) <= 2);
}

/// So a hooked pod that lingers takes no more room than one with a long `preStop` does.
#[test]
fn without_a_hook_max_surge_does_not_count_old_pods_that_are_still_terminating() {
    let s = Scenario::shared();
    let set = rolling(s.workload(DAEMON_SET, "agent"), json!({"maxUnavailable": 0, "maxSurge": 2}));
    for pod in start(&s, &set, &s.add_nodes(6)) {
        s.patch(&pod, json!({"metadata": {"finalizers": ["example.test/slow"]}}));
    }

    set_image(&s, &set, NEXT_IMAGE);

    eventually("every node has two pods", || require(s.pods_of(&set).len() == 12, s.pods_of(&set).len()));
}

#[test]
fn with_max_surge_a_pod_on_a_node_that_takes_no_replacement_runs_its_hook_and_goes() {
    let s = Scenario::shared();
    let set = rolling(hooked(&s, DAEMON_SET, json!({})), json!({"maxUnavailable": 0, "maxSurge": 1}));
    let nodes = s.add_nodes(3);
    let old = start(&s, &set, &nodes);
    s.patch(
        &nodes[0],
        json!({"spec": {"taints": [{"key": "example.test/leaving", "effect": "NoSchedule"}]}}),
    );
    // Such a taint does not wake the controller.
    eventually("the controller has seen the taint", || {
        let woken = s.annotate(&set, "example.test/woken", Timestamp::now().to_string().as_str());
        require(woken["status"]["desiredNumberScheduled"] == 2, &woken["status"])
    });
    let recorder = s.record_pods();

    set_image(&s, &set, NEXT_IMAGE);

    s.wait_for_pods(&set, 2);
    let moments = recorder.moments();
    assert_hooked_then_removed(&moments, &old);
    assert_eq!(fewest_served(&moments, &set), 2);
}

#[test]
fn with_on_delete_only_the_pod_that_is_deleted_is_replaced() {
    let s = Scenario::shared();
    let set =
        hooked(&s, DAEMON_SET, json!({})).with(json!({"spec": {"updateStrategy": {"type": "OnDelete"}}}));
    let pods = start(&s, &set, &s.add_nodes(2));
    let recorder = s.record_pods();
    set_image(&s, &set, NEXT_IMAGE);

    s.kubectl(&format!("delete {}", pods[0])).succeeds();

    s.wait_until(&set, "has one new pod", |set| set["status"]["updatedNumberScheduled"] == 1);
    let moments = recorder.moments();
    assert_hooked_then_removed(&moments, &pods[..1]);
    assert!(states(&moments, &pods[1]).is_empty());
    s.assert_alive(&pods[1]);
}

#[test]
fn a_rollback_in_mid_hook_puts_every_pod_back_in_service() {
    let s = Scenario::shared();
    let set = manual(&s, DAEMON_SET, json!({}));
    let pods = start(&s, &set, &s.add_nodes(4));
    set_image(&s, &set, NEXT_IMAGE);
    let preparing = wait_for_hooks(&s, &set, 1).remove(0);
    assert!(!wait_for_step(&s, &preparing, "handlers").is_ready());

    s.kubectl(&format!("rollout undo {set}")).succeeds();

    s.wait_for_event(&preparing, "HoldCancelled");
    s.kubectl(&format!("rollout status {set}")).succeeds();
    for pod in &pods {
        wait_until_in_service(&s, pod);
    }
}

#[test]
fn pods_whose_nodes_stop_matching_run_their_hooks_together_and_stay_if_the_node_matches_again() {
    let s = Scenario::shared();
    let nodes = ["a", "b", "c"].map(|name| s.add_node(name, &[("role", "edge")]));
    let set = manual(&s, DAEMON_SET, json!({}))
        .with(json!({"spec": {"template": {"spec": {"nodeSelector": {"role": "edge"}}}}}));
    let pods = start(&s, &set, &nodes);
    let recorder = s.record_pods();

    for node in &nodes {
        s.label(node, "role", None);
    }
    wait_for_hooks(&s, &set, 3);
    // The controller has to come to rest: a deletion that it decides now would pass once the node matches.
    stays_at_step(&s, &pods[0], "handlers");

    s.label(&nodes[0], "role", "edge");
    for pod in &pods[1..] {
        finish(&s, pod);
        s.wait_until_gone(pod);
    }
    wait_until_in_service(&s, &pods[0]);
    assert_hooked_then_removed(&recorder.moments(), &pods[1..]);
}

/// matrixone-operator#375
#[test]
fn a_broken_version_halts_at_the_budget_and_its_fix_does_not_wait_for_the_broken_pods() {
    let s = Scenario::shared();
    let set = rolling(hooked(&s, DAEMON_SET, json!({"delay": "200ms"})), json!({"maxUnavailable": 2}));
    let old = start(&s, &set, &s.add_nodes(6));
    let recorder = s.record_pods();
    let mut stuck = Vec::new();

    for image in ["broken", "pending"] {
        set_image(&s, &set, image);
        let halted = || {
            let (new, rest): (Vec<_>, Vec<_>) =
                s.pods_of(&set).into_iter().partition(|pod| pod.text("/spec/containers/0/image") == image);
            let serving = rest.iter().filter(|pod| pod.is_ready() && !has_begun(pod)).count();
            require((new.len(), serving) == (2, 4), format_args!("{new:#?}\n{rest:#?}")).map(|()| new)
        };
        stuck.extend(eventually("the rollout has used its budget", halted));
        holds_for(A_WHILE, "the rollout has halted", || halted().map(drop));
    }
    set_image(&s, &set, NEXT_IMAGE);
    s.wait_for_pods(&set, 6);

    let moments = recorder.moments();
    assert_eq!(fewest_served(&moments, &set), 4);
    assert_hooked_then_removed(&moments, &old);
    assert!(stuck.iter().all(|pod| states(&moments, pod).is_empty()), "a broken pod was held");
}

/// A pod that is still old once a broken version has used the budget of a [`manual`] DaemonSet.
pub(super) fn left_by_a_halted_rollout(s: &Scenario, set: &Object) -> Object {
    let mut old = start(s, set, &s.add_nodes(3));
    set_image(s, set, "broken");
    finish(s, &wait_for_hooks(s, set, 1)[0]);
    eventually("the rollout has used its budget", || {
        let pods = s.pods_of(set);
        old.retain(|pod| pods.iter().any(|now| now.uid() == pod.uid()));
        require((pods.len(), old.len()) == (3, 2), format_args!("{pods:#?}"))
    });
    old.remove(0)
}

/// A forged review has the same effect as this caller.
#[test]
fn with_no_remove_after_hook_a_caller_who_never_comes_back_gets_no_pod_past_a_halted_rollout() {
    let s = Scenario::shared();
    let set = manual(&s, DAEMON_SET, json!({}));
    let pod = left_by_a_halted_rollout(&s, &set);

    ask(&s, &pod);
    wait_for_step(&s, &pod, "handlers");
    // This ends the hook. Any earlier, so short a wait could end the request before its turn.
    s.annotate(&set, OVERRIDES, "{delay: 0s, abandonAfter: 4s, removeAfterHook: false}");

    s.wait_for_event(&pod, "HookFinished");
    s.wait_for_event(&pod, "HoldAbandoned");
    s.wait_until(&pod, "is Ready again", Object::is_ready);
    holds_for(A_WHILE, "it goes on serving", || {
        let now = s.get(&pod);
        require(now.uid() == pod.uid() && now.is_ready() && !has_begun(&now), format_args!("{now:?}"))
    });
}

#[test]
fn a_leader_that_is_late_for_a_deadline_lets_no_pod_past_a_halted_rollout() {
    let s = Scenario::private().replicas(1).fault_proxies().start();
    let pod = left_by_a_halted_rollout(&s, &manual(&s, DAEMON_SET, json!({"removeAfterHook": false})));
    ask(&s, &pod);

    for step in ["handlers", "caller"] {
        let mut due = hold(&wait_for_step(&s, &pod, step));
        let late = Calls::to(pod.name()).method("PATCH");
        let _late = s.holdfast().leader().proxy().inject(late, Fault::Hold);
        due["deadline"] = in_seconds(-2).into();
        s.annotate(&pod, HOLD, &*due.to_string());

        ask(&s.acting_as(CONTROLLER, &[]), &pod);
        s.dry_run().try_delete(&pod).admitted();
    }

    s.wait_for_event(&pod, "HoldAbandoned");
    s.wait_until(&pod, "is Ready again", Object::is_ready);
    s.assert_alive(&pod);
}

#[test]
fn a_pod_that_is_going_back_in_service_stays_though_its_hook_is_not_for_rollouts() {
    let s = Scenario::shared();
    let set = manual(&s, DAEMON_SET, json!({}));
    let pod = left_by_a_halted_rollout(&s, &set);
    let overrides = json!({"delay": "0s", "labelsHandler": {BUSY: "true"}, "reasons": ["delete"]});
    s.annotate(&set, OVERRIDES, &*overrides.to_string());
    wait_until_in_service(&s, &pod);
    let node = Object::new(NODE, node_of(&pod));
    ask(&s, &pod);
    s.wait_until(&pod, "is out of service", |pod| !pod.is_ready());
    s.cluster().stop_kubelet(&node);

    s.cli(&format!("cancel {pod}")).succeeds();

    let controller = s.acting_as(CONTROLLER, &[]);
    ask(&controller, &pod);
    s.cluster().start_kubelet(&node);
    let mut conditions =
        s.wait_until(&pod, "is Ready", Object::is_ready).items("/status/conditions").to_vec();
    // Its request may have been on its way.
    ask(&controller, &pod);

    conditions.iter_mut().for_each(|condition| condition["lastTransitionTime"] = in_seconds(-30).into());
    s.patch_status(&pod, json!({"conditions": conditions}));
    wait_until_in_service(&s, &pod);
    controller.delete(&pod);
}

#[test]
fn a_rollout_with_room_takes_over_a_pod_whose_caller_has_left() {
    let s = Scenario::shared();
    let set = hooked(&s, DAEMON_SET, json!({"removeAfterHook": false}));
    let old = start(&s, &set, &s.add_nodes(2));
    ask(&s, &old[0]);
    s.wait_until(&old[0], "has run its hook", |pod| pod.label(STATE) == Some(READY) && !pod.is_ready());

    set_image(&s, &set, NEXT_IMAGE);

    // Long before `abandonAfter`.
    old.iter().for_each(|pod| s.wait_until_gone(pod));
}

#[test]
fn the_controllers_removal_of_a_duplicate_passes() {
    let s = Scenario::shared();
    let set = manual(&s, DAEMON_SET, json!({}));
    let pod = start_one(&s, &set);
    // The controller keeps the elder, and ages are in whole seconds.
    eventually("the pod is a second old", || {
        require(in_seconds(0).as_str() > pod.text("/metadata/creationTimestamp"), "it is not")
    });

    // It joins the DaemonSet once it is Ready, since until then it would not be held anyway.
    let twin = s.run(&s.pod("twin", &Object::new(NODE, node_of(&pod))));
    let labels = json!({"metadata": {"labels": pod["metadata"]["labels"]}});
    s.patch(&twin, Object(labels).owned_by(&s.get(&set)).0);

    s.wait_until_gone(&twin);
    wait_until_in_service(&s, &pod);
}

#[test]
fn a_request_in_the_controllers_name_never_gets_a_current_pod_deleted() {
    let s = Scenario::shared();
    let pod = start_one(&s, &hooked(&s, DAEMON_SET, json!({})));
    let finished = json!({
        "version": 1, "requestedBy": "someone", "via": "controller", "waitingFor": "caller",
        "since": in_seconds(0), "deadline": in_seconds(600),
    });

    s.patch(
        &pod,
        json!({"metadata": {"labels": {STATE: READY}, "annotations": {HOLD: finished.to_string()}}}),
    );

    s.wait_for_event(&pod, "HoldCancelled");
    wait_until_in_service(&s, &pod);
}

#[test]
fn a_deletion_that_was_under_way_when_its_rollout_was_paused_does_not_skip_the_hook() {
    let s = Scenario::shared();
    let set = manual(&s, DAEMON_SET, json!({}));
    let pod = start_one(&s, &set);
    // With its status frozen, the controller seems not to have read the next spec yet.
    let binding = freeze(&s, ("apps", "daemonsets/status", "UPDATE"), "false");
    let status = format!("{}/status", s.path(&set));
    eventually("the policy is in force", || s.dry_run().request("PATCH", &status, &json!({})).having(422))
        .saying("frozen");
    s.patch(&set, json!({"spec": {"updateStrategy": {"type": "OnDelete"}}}));
    set_image(&s, &set, NEXT_IMAGE);

    s.acting_as(CONTROLLER, &[]).try_delete(&pod).refused(429).saying("[PodHeld]");

    s.delete(&binding);
    s.wait_for_event(&pod, "HoldCancelled");
    wait_until_in_service(&s, &pod);
}

/// The controller may act on a node that matched no longer, and does again by the time that its deletion arrives.
#[test]
fn the_controller_gets_no_pod_that_is_current_and_belongs_on_its_node() {
    let s = Scenario::shared();
    let pod = start_one(&s, &manual(&s, DAEMON_SET, json!({})));
    let recorder = s.record_pods();

    ask(&s.acting_as(CONTROLLER, &[]), &pod);

    eventually("the request is recorded", || {
        require(states(&recorder.moments(), &pod) == [REQUESTED], "it is not")
    });
    wait_until_in_service(&s, &pod);
    assert_eq!(recorder.most_at_once(has_begun), 0);
}
