//! Kruise's DaemonSets. No kruise-manager runs here, so the scenario plays its part.

use holdfast_tests::User;
use holdfast_tests::kind::{KRUISE_DAEMON_SETS, POD};

use super::history::assert_hooked_then_removed;
use super::*;

const KRUISE_STATE: &str = "lifecycle.apps.kruise.io/state";
const REVISION: &str = "controller-revision-hash";

fn manager(s: &Scenario) -> User {
    s.acting_as("system:serviceaccount:kruise-system:kruise-manager", &["system:masters"])
}

/// Gives a stored DaemonSet a pod on each node, and counts them in its status.
pub(super) fn create_pods(s: &Scenario, set: &Object, nodes: &[Object]) {
    for (number, node) in nodes.iter().enumerate() {
        create_pod(s, set, &format!("{}-{number}", set.name()), node.name(), "first");
    }
    report(s, set, "first", nodes.len(), nodes.len());
}

fn create_pod(s: &Scenario, set: &Object, name: &str, node: &str, revision: &str) {
    let pod = Object::new(POD, name).with(set["spec"]["template"].clone()).labelled(REVISION, revision);
    manager(s).create(&pod.with(json!({"spec": {"nodeName": node}})).owned_by(set));
}

/// The field of the status that names the revision of the present template.
fn revision_field(set: &Object) -> &'static str {
    if set.kind() == KRUISE_DAEMON_SET { "updateRevision" } else { "daemonSetHash" }
}

fn report(s: &Scenario, set: &Object, revision: &str, count: usize, updated: usize) {
    let status = json!({
        "observedGeneration": set["metadata"]["generation"], revision_field(set): revision,
        "desiredNumberScheduled": count, "currentNumberScheduled": count, "updatedNumberScheduled": updated,
        "numberReady": count, "numberMisscheduled": 0,
    });
    manager(s).patch_status(set, status);
}

/// Rolls out a broken version, which uses up the budget on the first of a [`manual`] DaemonSet's pods.
fn halt_rollout(s: &Scenario, set: &Object, pods: &[Object]) {
    set_image(s, set, "broken");
    report(s, &s.get(set), "second", pods.len(), 0);
    mark(s, set, &pods[0]);
    finish(s, &pods[0]);
    delete_once_released(s, set, &pods[0]);
    create_pod(s, &s.get(set), "broken", node_of(&pods[0]), "second");
    report(s, &s.get(set), "second", pods.len(), 1);
}

/// Kruise marks an outdated pod that is not Ready whatever its budget.
fn mark_unready_outdated_pods(s: &Scenario, set: &Object) {
    let stored = s.get(set);
    let revision = stored["status"][revision_field(set)].as_str();
    for pod in s.pods_of(set).iter().filter(|pod| !pod.is_ready() && pod.label(REVISION) != revision) {
        manager(s).label(pod, KRUISE_STATE, PREPARING);
    }
}

#[track_caller]
fn is_left_unmarked(s: &Scenario, set: &Object, pod: &Object) {
    holds_for(2 * A_WHILE, &format!("Kruise leaves {pod} alone"), || {
        mark_unready_outdated_pods(s, set);
        let now = s.get(pod);
        require(now.label(KRUISE_STATE).is_none(), format_args!("{now:?}"))
    });
}

/// Kruise keeps a pod for as long as it has any of the DaemonSet's handler labels.
fn is_kept(s: &Scenario, set: &Object, pod: &Object) -> bool {
    let (set, pod) = (s.get(set), s.get(pod));
    let handlers = set["spec"]["lifecycle"]["preDelete"]["labelsHandler"].as_object();
    handlers.into_iter().flatten().any(|(key, value)| pod.label(key) == value.as_str())
}

/// What Kruise does with a pod that it wants gone and has to keep.
fn mark(s: &Scenario, set: &Object, pod: &Object) {
    assert!(is_kept(s, set, pod), "Kruise would delete {pod} at once");
    manager(s).label(pod, KRUISE_STATE, PREPARING);
}

fn delete_once_released(s: &Scenario, set: &Object, pod: &Object) {
    eventually(&format!("Kruise may delete {pod}"), || require(!is_kept(s, set, pod), "it is kept"));
    manager(s).delete(pod);
    s.wait_until_gone(pod);
}

/// kruise#2161
/// With a `preStop`, Holdfast would also make a removal of its own to shorten the grace period.
#[test]
fn a_rollout_runs_the_hook_and_then_hands_the_pod_back_to_kruise() {
    for kind in KRUISE_DAEMON_SETS {
        let s = Scenario::shared();
        let set = on_free_port(&s, hooked(&s, kind, json!({"http": {"port": "http"}, "preStop": false})));
        let pods = start(&s, &set, &s.add_nodes(2));
        let endpoints: Vec<_> = pods.iter().map(|pod| Endpoint::answering(pod, 503)).collect();
        let recorder = s.record_pods();

        for (pod, step) in pods.iter().zip(["http", "turn"]) {
            mark(&s, &set, pod);
            assert_eq!(hold(&wait_for_step(&s, pod, step))["via"], "kruise");
        }
        for (pod, endpoint) in pods.iter().zip(&endpoints) {
            endpoint.wait_for_more_requests(1);
            assert!(is_kept(&s, &set, pod));
            endpoint.answer(200);
            let released = wait_for_state(&s, pod, READY);
            assert_eq!((released.label(HOOKED), released.is_ready()), (Some("false"), false));
            delete_once_released(&s, &set, pod);
        }

        assert_hooked_then_removed(&recorder.moments(), &pods);
        let writes = s.writes_by_holdfast();
        assert!(writes.iter().all(|write| write.verb != "delete"), "Kruise removes the pod");
        assert!(writes.iter().all(|write| !write.body.to_string().contains(KRUISE_STATE)));
    }
}

#[test]
fn the_authors_own_handler_keeps_the_pod_out_of_service_after_the_hook() {
    let s = Scenario::shared();
    let own = json!({"example.test/registered": "true"});
    let set = hooked(&s, KRUISE_DAEMON_SET, json!({"abandonAfter": "100ms"})).with(json!({"spec": {
        "lifecycle": {"preDelete": {"labelsHandler": own}}, "template": {"metadata": {"labels": own}},
    }}));
    let pod = start_one(&s, &set);

    mark(&s, &set, &pod);

    stays_at_step(&s, &pod, "caller");
    assert!(is_kept(&s, &set, &pod) && !s.get(&pod).is_ready());
    s.label(&pod, "example.test/registered", None);
    delete_once_released(&s, &set, &pod);
}

#[test]
fn kruises_mark_takes_over_a_running_hook_and_keeps_its_deadline() {
    let s = Scenario::shared();
    let set = manual(&s, KRUISE_DAEMON_SET, json!({}));
    let pod = start_one(&s, &set);
    ask(&s, &pod);
    let before = wait_for_step(&s, &pod, "handlers");

    mark(&s, &set, &pod);

    let after = s.wait_until(&pod, "is held for Kruise", |pod| hold(pod)["via"] == "kruise");
    assert_eq!(time(&after, "deadline"), time(&before, "deadline"));
    finish(&s, &pod);
    delete_once_released(&s, &set, &pod);
}

/// matrixone-operator#375
#[test]
fn a_pod_that_cannot_answer_is_handed_back_at_once() {
    let s = Scenario::shared();
    let nodes = s.add_nodes(1);
    for image in ["broken", "pending"] {
        let set = manual(&s, KRUISE_DAEMON_SET, json!({})).running(image);
        let set = s.create(&set.with(json!({"metadata": {"name": image}})));
        create_pods(&s, &set, &nodes);
        let pod = Object::new(POD, &format!("{image}-0"));

        mark(&s, &set, &pod);

        delete_once_released(&s, &set, &pod);
    }
}

#[test]
fn opting_out_releases_a_pod_that_kruise_has_marked() {
    let s = Scenario::shared();
    let set = manual(&s, KRUISE_DAEMON_SET, json!({}));
    let pod = start_one(&s, &set);
    mark(&s, &set, &pod);
    wait_for_step(&s, &pod, "handlers");

    s.label(&set, OPT_IN, None);

    delete_once_released(&s, &set, &pod);
}

#[test]
fn a_delete_or_an_eviction_that_is_not_repeated_hands_no_pod_to_a_halted_rollout() {
    // With no conversion webhook, only the stored version keeps the revision in its status.
    for evicts in [false, true] {
        let s = Scenario::shared();
        let set = manual(&s, KRUISE_DAEMON_SET, json!({"removeAfterHook": false}));
        let pods = start(&s, &set, &s.add_nodes(2));
        halt_rollout(&s, &set, &pods);

        let reply = if evicts { s.try_evict(&pods[1]) } else { s.try_delete(&pods[1]) };
        reply.refused(429).saying("[PodHeld]");

        wait_for_step(&s, &pods[1], "handlers");
        is_left_unmarked(&s, &set, &pods[1]);
        finish(&s, &pods[1]);
        wait_for_state(&s, &pods[1], READY);
        is_left_unmarked(&s, &set, &pods[1]);
        s.cli(&format!("cancel {}", pods[1])).succeeds();
        wait_until_in_service(&s, &pods[1]);
    }
}

#[test]
fn a_pod_that_is_held_for_a_delete_is_ready_again_once_it_is_outdated() {
    let s = Scenario::shared();
    let set = manual(&s, KRUISE_DAEMON_SET, json!({}));
    let pod = start_one(&s, &set);
    ask(&s, &pod);
    s.wait_until(&pod, "has left service", |pod| !pod.is_ready());

    set_image(&s, &set, "broken");
    report(&s, &s.get(&set), "second", 1, 0);

    s.wait_until(&pod, "is Ready in mid-hook", |pod| pod.is_ready() && has_begun(pod));
    is_left_unmarked(&s, &set, &pod);
}
