//! Deletes, force deletes, evictions and drains, their dry runs, and what is never held.

use holdfast_tests::kind::{EVENT, NODE};
use holdfast_tests::{Reply, Tool, User};

use super::history::assert_hooked_then_removed;
use super::*;

type Removal = fn(&User, &Object) -> Reply;
const REMOVALS: [(&str, Removal); 3] =
    [("delete", User::try_delete), ("delete", User::try_force_delete), ("eviction", User::try_evict)];

/// kruise#2161. Its rollouts are in `rollouts` and `kruise`.
/// With a `preStop`, Holdfast would also make a removal of its own to shorten the grace period.
#[test]
fn a_delete_a_force_delete_and_an_eviction_each_wait_for_the_hook() {
    let s = Scenario::shared();
    let nodes = s.add_nodes(REMOVALS.len());
    for kind in BOTH_KINDS {
        // No Kruise runs here to replace a pod, and until then each removed pod keeps its turn.
        let hook = json!({"http": {"port": "http"}, "preStop": false, "maxConcurrent": REMOVALS.len()});
        let pods = start(&s, &on_free_port(&s, hooked(&s, kind, hook)), &nodes);
        let recorder = s.record_pods();
        for (pod, (via, remove)) in pods.iter().zip(REMOVALS) {
            let endpoint = Endpoint::answering(pod, 503);
            let refusal = remove(&s, pod);
            refusal.refused(429).saying("[PodHeld]");
            match via {
                "delete" => refusal.saying("holdfast cancel").saying("holdfast.dev/hooked=false"),
                _ => refusal.not_saying("holdfast.dev/hooked=false"),
            };

            endpoint.wait_for_more_requests(1);
            let held = wait_for_step(&s, pod, "http");
            assert_eq!((&hold(&held)["via"], held.is_ready()), (&json!(via), false));
            let progress = if via == "delete" { "the HTTP hook" } else { "goes after its preDelete hook" };
            remove(&s, pod).refused(429).saying("[PodHeld]").saying(progress);

            endpoint.answer(200);
            wait_for_state(&s, pod, READY);
            s.assert_alive(pod);
            remove(&s, pod).admitted();
            s.wait_until_gone(pod);
        }
        assert_hooked_then_removed(&recorder.moments(), &pods);
    }
    assert!(s.writes_by_holdfast().iter().all(|write| write.verb != "delete"), "the caller removes the pod");
}

#[test]
fn kubectl_delete_waits_for_the_default_profile_and_exits_0() {
    let s = Scenario::shared();
    let pod = start_one(&s, &s.workload(DAEMON_SET, "agent").labelled(OPT_IN, "default"));
    let (recorder, asked) = (s.record_pods(), Timestamp::now());

    s.kubectl(&format!("delete {pod}")).succeeds();

    assert!(Timestamp::now() >= asked + Duration::from_secs(10));
    assert_hooked_then_removed(&recorder.moments(), &[pod]);
}

#[test]
fn kubectl_delete_waits_for_the_administrator_of_k3s_and_for_a_service_account() {
    let s = Scenario::shared();
    let pods = start(&s, &hooked(&s, DAEMON_SET, json!({"delay": "1s"})), &s.add_nodes(2));
    let recorder = s.record_pods();

    for (pod, user) in pods.iter().zip(["system:admin", "system:serviceaccount:tools:robot"]) {
        s.acting_as(user, &["system:masters"]).kubectl(&format!("delete {pod}")).succeeds();
    }

    assert_hooked_then_removed(&recorder.moments(), &pods);
}

#[test]
fn any_delete_but_a_controllers_is_told_when_to_retry() {
    let s = Scenario::shared();
    let pod = start_one(&s, &manual(&s, DAEMON_SET, json!({})));
    let robot = s.acting_as("system:serviceaccount:tools:robot", &["system:masters"]);
    let retries = |reply: Reply| reply.refused(429).object()["details"]["retryAfterSeconds"].is_number();

    assert!(retries(robot.try_delete(&pod)));
    for controller in [CONTROLLER, "system:serviceaccount:kube-system:job-controller"] {
        assert!(!retries(s.acting_as(controller, &[]).try_delete(&pod)));
    }
    assert!(!retries(s.try_evict(&pod)));
    assert!(retries(s.try_delete(&pod)));
    s.try_delete(&pod).saying("Holdfast then deletes it").saying(&format!("holdfast cancel {pod}"));
    s.try_delete_pods("app=agent").refused(429).saying("[PodHeld]");
    assert_eq!(hold(&s.get(&pod))["requestedBy"], "system:serviceaccount:tools:robot");
}

/// AKS#5637. kubectl skips the pods of native DaemonSets, but with `--force` it evicts Kruise's.
#[test]
fn a_drain_retries_through_a_long_hold_and_exits_0() {
    let s = Scenario::shared();
    let pod = start_one(&s, &hooked(&s, KRUISE_DAEMON_SET, json!({"delay": "20s"})));
    let recorder = s.record_pods();

    s.kubectl(&format!("drain {} --force --ignore-daemonsets", node_of(&pod))).succeeds().saying("[PodHeld]");

    assert_hooked_then_removed(&recorder.moments(), &[pod]);
}

/// kubevirt#11532
#[test]
fn a_dry_run_gets_the_real_verdict_and_causes_no_write_event_or_hook_call() {
    let s = Scenario::shared();
    let nodes = s.add_nodes(1);
    let set = |kind| on_free_port(&s, hooked(&s, kind, json!({"http": {"port": "http"}})));
    let pods = BOTH_KINDS.map(|kind| start(&s, &set(kind), &nodes).remove(0));
    let endpoints = pods.each_ref().map(|pod| Endpoint::answering(pod, 200));

    for pod in &pods {
        for (_, remove) in REMOVALS {
            remove(&s.dry_run(), pod).refused(429).saying("[PodHeld]");
        }
    }
    // A drain marks its dry run only inside the Eviction, and would retry for ever.
    let drain = format!("drain {} --force --ignore-daemonsets --dry-run=server", nodes[0].name());
    s.command(Tool::Kubectl).words(&drain).start().wait_for_output("[PodHeld]");

    holds_for(A_WHILE, "the pods are as they were", || {
        let stored = pods.each_ref().map(|pod| s.get(pod));
        require(stored == pods, format_args!("{stored:#?}"))
    });
    // Opening the new pods' gates is all that Holdfast has done.
    let writes = s.writes_by_holdfast();
    assert!(
        writes.iter().all(|write| write.body["status"]["conditions"][0]["status"] == "True"),
        "{writes:#?}"
    );
    assert!(s.list(EVENT, "").iter().all(|event| event["reportingComponent"] != "holdfast.dev/holdfast"));
    assert!(endpoints.iter().all(|endpoint| endpoint.requests().is_empty()));
}

/// Asserts that a pod's Events are just these, each with its text.
#[track_caller]
fn assert_steps(s: &Scenario, pod: &Object, steps: &[(&str, &str)]) {
    for (reason, text) in steps {
        let event = s.wait_for_event(pod, reason);
        assert!(event.text("/message").contains(text) && event["type"] == "Normal", "{event:?}");
    }
    let events = s.events(pod);
    let own = events.iter().filter(|event| event["action"] == "RunPreDeleteHook");
    assert_eq!(own.count(), steps.len(), "{events:#?}");
}

#[test]
fn an_ordinary_hook_has_an_event_for_its_start_and_one_for_its_end() {
    let s = Scenario::shared();
    let set = draining(&s, DAEMON_SET, json!({"delay": "1s"}));
    let pod = start_one(&s, &set);
    let _endpoint = Endpoint::answering(&pod, 200);

    set_image(&s, &set, NEXT_IMAGE);

    s.wait_for_pods(&set, 1);
    assert_steps(&s, &pod, &[("HookStarted", "daemon-set-controller"), ("HookFinished", "done")]);
}

#[test]
fn each_wait_is_an_event_on_the_pod_and_so_is_a_removal_for_an_absent_caller() {
    let s = Scenario::shared();
    let pods = start(&s, &manual(&s, DAEMON_SET, json!({})), &s.add_nodes(2));
    ask(&s, &pods[0]);
    wait_for_step(&s, &pods[0], "handlers");

    ask(&s, &pods[1]);
    s.wait_for_event(&pods[1], "DeleteRequested");
    finish(&s, &pods[0]);
    wait_for_state(&s, &pods[0], READY);
    s.delete(&pods[0]);
    wait_for_step(&s, &pods[1], "handlers");
    finish(&s, &pods[1]);

    s.wait_until_gone(&pods[1]);
    let steps = [
        ("DeleteRequested", "admin"),
        ("HookStarted", "5m"),
        ("HookWaiting", "handler labels"),
        ("HookFinished", "done"),
        ("PodDeleted", "has not come back"),
    ];
    assert_steps(&s, &pods[1], &steps);
}

#[test]
fn without_step_events_the_steps_are_still_counted_and_what_goes_wrong_is_still_an_event() {
    let s = Scenario::private().replicas(1).start();
    let set = manual(&s, DAEMON_SET, json!({"timeout": "3s"}));
    let pod = start_one(&s, &set);
    s.holdfast().reconfigure(json!({"config": {"preDelete": {"stepEvents": false}}}));

    set_image(&s, &set, NEXT_IMAGE);
    s.wait_until_gone(&pod);

    s.wait_for_event(&pod, "HookTimedOut");
    for step in ["HookStarted", "HookWaiting"] {
        assert_eq!(s.holdfast().metric("holdfast_findings_total", &[("code", step)]), 1.0, "{step}");
    }
    for step in ["DeleteRequested", "HookStarted", "HookFinished", "PodDeleted"] {
        assert!(s.events_for(&pod, step).is_empty(), "{step}");
    }
}

#[test]
fn a_pod_whose_node_is_not_ready_is_not_held() {
    let s = Scenario::shared();
    let nodes = s.add_nodes(2);
    let pods = start(&s, &manual(&s, DAEMON_SET, json!({})), &nodes);
    ask(&s, &pods[0]);
    wait_for_step(&s, &pods[0], "handlers");

    for node in &nodes {
        s.set_ready(node, false);
    }

    wait_for_state(&s, &pods[0], READY);
    s.delete(&pods[0]);
    eventually("the other pod may go", || s.dry_run().try_delete(&pods[1]).having(200)).admitted();
}

#[test]
fn no_hook_starts_while_another_guard_refuses() {
    let s = Scenario::shared();
    let pod = start_one(&s, &manual(&s, DAEMON_SET, json!({})));
    s.label(&pod, "holdfast.dev/protect", "true");

    s.try_delete(&pod).refused(403).saying("[PodProtected]");
    s.try_evict(&pod).refused(429).saying("[PodProtected]");

    assert!(is_in_service(&s.get(&pod)));
}

#[test]
fn clean_up_is_never_held_up() {
    clean_up_passes(&Scenario::shared());
}

/// Each clean-up meets one pod in mid-hook and one at rest.
pub(super) fn clean_up_passes(parent: &Scenario) {
    let in_mid_hook = || {
        let s = parent.sibling();
        let set = manual(&s, DAEMON_SET, json!({}));
        let pods = start(&s, &set, &s.add_nodes(2));
        ask(&s, &pods[0]);
        wait_for_step(&s, &pods[0], "handlers");
        (s, set, pods)
    };
    for cascade in ["background", "foreground"] {
        let (s, set, pods) = in_mid_hook();
        s.kubectl(&format!("delete {set} --cascade={cascade}")).succeeds();
        pods.iter().for_each(|pod| s.wait_until_gone(pod));
    }

    let (s, set, pods) = in_mid_hook();
    s.kubectl(&format!("delete {set} --cascade=orphan")).succeeds();
    wait_until_in_service(&s, &pods[0]);
    pods.iter().for_each(|pod| s.delete(pod));

    let (s, _, pods) = in_mid_hook();
    s.delete(&Object::new(NODE, node_of(&pods[1])));
    eventually("a pod with no node may go", || {
        let reply = s.dry_run().try_delete(&pods[1]);
        require(matches!(reply.code, 200 | 404), reply)
    });

    let (s, ..) = in_mid_hook();
    s.delete(&s.own_namespace());
    s.wait_until_gone(&s.own_namespace());
}
