//! A pod that has been told to drain serves again only through a `cancel` that succeeds.

use super::beside::{Way, wait_for_counts, wait_for_rollout};
use super::*;
use crate::protect::PROTECT;

const CANNOT_STAY: &str = "PodCannotStay";

fn with_cancel() -> Value {
    json!({"http": {"cancel": {"path": "/resume"}}})
}

/// Each answers 503, as a pod does that has work to finish.
fn busy(pods: &[Object]) -> Vec<Endpoint> {
    pods.iter().map(|pod| Endpoint::answering(pod, 503)).collect()
}

#[test]
fn a_rollout_that_is_undone_in_mid_hook_replaces_the_pods_that_have_no_cancel() {
    let s = Scenario::shared();
    let web = draining(&s, DEPLOYMENT, json!({}));
    let drained = start_replicas(&s, &web, 2);
    let endpoints = busy(&drained);
    set_image(&s, &web, NEXT_IMAGE);
    endpoints.iter().for_each(|endpoint| endpoint.wait_for_more_requests(1));

    s.kubectl(&format!("rollout undo {web}")).succeeds();

    wait_for_rollout(&s, &web, 2);
    Way::Hook.assert_still_leaving(&s, &drained);
    for (pod, endpoint) in drained.iter().zip(&endpoints) {
        assert_eq!(s.wait_for_event(pod, CANNOT_STAY)["type"], "Warning");
        endpoint.answer(200);
        s.wait_until_gone(pod);
        s.wait_for_event(pod, "HookFinished");
    }
    wait_until_settled(&s, &web, &[], 2);
}

#[test]
fn after_an_opt_out_a_pod_with_no_cancel_ends_its_hook_and_goes_unless_it_is_protected() {
    let s = Scenario::shared();
    let set = draining(&s, DAEMON_SET, json!({"maxConcurrent": 2}));
    let pods = start(&s, &set, &s.add_nodes(2));
    let endpoints = busy(&pods);
    pods.iter().for_each(|pod| ask(&s, pod));
    endpoints.iter().for_each(|endpoint| endpoint.wait_for_more_requests(1));
    let [protected, unprotected] = &pods[..] else { unreachable!() };

    s.label(protected, PROTECT, "true");
    s.label(&set, OPT_IN, None);

    for (pod, endpoint) in pods.iter().zip(&endpoints) {
        s.wait_for_event(pod, CANNOT_STAY);
        endpoint.wait_for_more_requests(2);
        endpoint.answer(200);
    }
    s.wait_until_gone(unprotected);
    s.wait_for_event(unprotected, "PodDeleted");
    stays_at_step(&s, protected, "caller");
    assert!(!s.get(protected).is_ready(), "a drained pod is back in its Services");
}

#[test]
fn a_pod_whose_cancel_fails_stays_out_of_its_services_and_in_the_end_is_replaced() {
    let s = Scenario::shared();
    let pods = start(&s, &draining(&s, DAEMON_SET, with_cancel()), &s.add_nodes(2));
    let endpoints = busy(&pods);
    let recorder = s.record_pods();
    for (pod, endpoint) in pods.iter().zip(&endpoints) {
        let node = s.set_cordoned(&Object::new(NODE, node_of(pod)), true);
        Way::Hook.evict(&s, pod);
        endpoint.wait_for_more_requests(1);
        s.set_cordoned(&node, false);
        s.wait_for_event(pod, "HoldCancelled");
    }
    let [resuming, failing] = &pods[..] else { unreachable!() };

    endpoints[0].wait_for_more_requests(2);
    assert!(!s.get(resuming).is_ready(), "it serves, though its cancel has yet to succeed");
    endpoints[0].answer(200);
    wait_until_in_service(&s, resuming);

    assert!(s.wait_for_event(failing, "CancelFailed").text("/message").contains("cannot stay"));
    endpoints[1].wait_for_more_requests(1);
    endpoints[1].answer(200);
    s.wait_until_gone(failing);
    assert_eq!(told(&endpoints[0]), ["/drain eviction", "/resume eviction"]);
    assert_eq!(told(&endpoints[1]), ["/drain eviction", "/resume eviction", "/drain eviction"]);
    let moments = recorder.moments();
    let versions = moments.iter().map(|moment| &moment.pod).filter(|pod| pod.uid() == failing.uid());
    assert!(versions.skip_while(|pod| pod.is_ready()).all(|pod| !pod.is_ready()), "it served again");
}

#[test]
fn a_failing_cancel_is_reported_at_once_and_its_correction_saves_the_pod() {
    let s = Scenario::shared();
    let ring = draining(&s, STATEFUL_SET, with_cancel());
    let pod = start_replicas(&s, &ring, 1).remove(0);
    let endpoint = Endpoint::answering(&pod, 404);
    scale(&s, &ring, 0);
    endpoint.wait_for_more_requests(1);
    scale(&s, &ring, 1);
    eventually("the pod has an Event for its cancel", || {
        let events = s.events_for(&pod, "HookWaiting");
        require(
            events.iter().any(|event| event.text("/message").contains("cancel has yet to succeed")),
            format_args!("{events:?}"),
        )
    });

    s.annotate(&ring, OVERRIDES, &*ring.annotation(OVERRIDES).unwrap().replace("/resume", "/rejoin"));

    eventually("it gets the corrected request", || {
        require(told(&endpoint).contains(&"/rejoin scaleDown".into()), "not yet")
    });
    endpoint.answer(200);
    wait_until_in_service(&s, &pod);
    assert!(s.events_for(&pod, "CancelFailed").is_empty());
}

#[test]
fn a_deployments_pod_whose_cancel_fails_is_replaced_while_its_hook_runs_again() {
    let s = Scenario::shared();
    let web = draining(&s, DEPLOYMENT, with_cancel());
    let pod = start_replicas(&s, &web, 1).remove(0);
    let endpoint = Endpoint::answering(&pod, 503);
    scale(&s, &web, 0);
    endpoint.wait_for_more_requests(1);

    scale(&s, &web, 1);

    s.wait_for_event(&pod, "CancelFailed");
    eventually("another pod serves", || {
        let pods = s.pods_of(&web);
        require(pods.iter().any(is_in_service), summary(&pods))
    });
    assert_eq!(s.get(&pod).label(STATE), Some(PREPARING));
    endpoint.answer(200);
    s.wait_until_gone(&pod);
}

#[test]
fn holdfast_cancel_keeps_a_pod_that_has_no_cancel_and_says_what_it_keeps() {
    let s = Scenario::shared();
    let pod = start_one(&s, &draining(&s, DAEMON_SET, json!({})));
    let endpoint = Endpoint::answering(&pod, 503);
    s.try_delete(&pod).refused(429).saying("holdfast cancel");
    endpoint.wait_for_more_requests(1);

    s.cli(&format!("cancel {pod}")).succeeds().saying("told to drain").saying("no cancel");

    wait_until_in_service(&s, &pod);
    holds_for(A_WHILE, "it is kept", || require(is_in_service(&s.get(&pod)), "it is held again"));
}

#[test]
fn holdfast_cancel_says_that_a_pod_whose_replica_set_is_gone_cannot_stay_and_its_hook_goes_on() {
    let s = Scenario::shared();
    let web = draining(&s, DEPLOYMENT, with_cancel()).with(json!({"spec": {"revisionHistoryLimit": 0}}));
    let pod = start_replicas(&s, &web, 1).remove(0);
    let endpoint = Endpoint::answering(&pod, 503);
    let replica_set = s.list(REPLICA_SET, "").remove(0);
    set_image(&s, &web, NEXT_IMAGE);
    wait_for_counts(&s, &web, &[("replicas", 1), ("updatedReplicas", 1)]);
    s.wait_until_gone(&replica_set);
    wait_for_step(&s, &pod, "http");

    s.cli(&format!("cancel {pod}")).exits(1).saying("cannot stay").not_saying("back in service");

    stays_at_step(&s, &pod, "http");
    endpoint.answer(200);
    s.wait_until_gone(&pod);
    s.wait_for_event(&pod, "HookFinished");
    assert_eq!(told(&endpoint), ["/drain rollout"]);
}

#[test]
fn an_uncordon_replaces_a_drained_pod_that_has_no_cancel_unless_its_container_has_restarted() {
    let s = Scenario::shared();
    let nodes = s.add_nodes(2);
    let pods = start(&s, &draining(&s, DAEMON_SET, json!({"onDrain": "first"})), &nodes);
    let _endpoints = Vec::from_iter(pods.iter().map(|pod| Endpoint::answering(pod, 200)));
    let [drained, rebooted] = &pods[..] else { unreachable!() };
    for drain in Vec::from_iter(nodes.iter().map(|node| s.drain(node))) {
        drain.finish().succeeds();
    }
    s.wait_until(rebooted, "is past its drain", |pod| hold(pod)["deadline"].is_null());
    s.restart_container(rebooted);
    s.wait_until(rebooted, "has restarted", |pod| pod["status"]["containerStatuses"][0]["restartCount"] == 1);

    nodes.iter().for_each(|node| _ = s.set_cordoned(node, false));

    s.wait_until_gone(drained);
    s.wait_for_event(drained, CANNOT_STAY);
    wait_until_in_service(&s, rebooted);
}
