//! A container that runs gets its call, whatever its pod's phase and readiness say.

use holdfast_tests::FAILS_PROBE;

use super::*;

const CUT_SHORT: &str = "HookCutShort";

/// The pod's container has run for an hour, and has failed its probe for the last ten minutes.
#[track_caller]
fn make_long_unready(s: &Scenario, pod: &Object) {
    s.annotate(pod, FAILS_PROBE, "true");
    let mut status = s.wait_until(pod, "is unready", |pod| !pod.is_ready())["status"].clone();
    status["containerStatuses"][0]["state"]["running"]["startedAt"] = in_seconds(-3600).into();
    for condition in status["conditions"].as_array_mut().unwrap() {
        condition["lastTransitionTime"] = in_seconds(-600).into();
    }
    s.patch_status(pod, status);
}

/// Deletes a pod once, which has to be held while it is busy, and to go once it is not.
#[track_caller]
fn assert_delete_waits_for_the_call(s: &Scenario, pod: &Object) {
    let endpoint = Endpoint::answering(pod, 503);

    ask(s, pod);

    endpoint.wait_for_more_requests(3);
    s.assert_alive(pod);
    endpoint.answer(200);
    s.wait_for_event(pod, "HookFinished");
    s.wait_until_gone(pod);
    assert_eq!(told(&endpoint), ["/drain delete"]);
}

#[test]
fn a_busy_worker_that_has_long_been_unready_gets_its_call() {
    let s = Scenario::shared();
    let pod = start_replicas(&s, &draining(&s, DEPLOYMENT, json!({})), 1).remove(0);
    make_long_unready(&s, &pod);

    assert_delete_waits_for_the_call(&s, &pod);
}

#[test]
fn a_worker_whose_sidecar_keeps_its_pod_pending_gets_its_call() {
    let s = Scenario::shared();
    let mut web = draining(&s, DEPLOYMENT, json!({}));
    let containers = web.0["spec"]["template"]["spec"]["containers"].as_array_mut().unwrap();
    containers.push(json!({"name": "sidecar", "image": "pending"}));
    s.add_nodes(1);
    s.create(&web);
    let pod = wait_for_reported_pod(&s, &web);
    assert_eq!(pod.text("/status/phase"), "Pending");

    assert_delete_waits_for_the_call(&s, &pod);
}

/// The workload's only pod, once its kubelet has reported on its containers.
#[track_caller]
fn wait_for_reported_pod(s: &Scenario, workload: &Object) -> Object {
    eventually(&format!("{workload} has a pod with a status"), || {
        let pod = s.pods_of(workload).pop().filter(|pod| !pod.items("/status/containerStatuses").is_empty());
        pod.ok_or("not yet".into())
    })
}

#[test]
fn a_container_that_is_being_created_gets_its_call_if_it_starts_and_is_not_waited_for_if_it_does_not() {
    let s = Scenario::shared();
    let [(starting, late_pod), (stuck, stuck_pod)] = [s.sibling(), s].map(|s| {
        s.add_nodes(1);
        let web = s.create(&draining(&s, DEPLOYMENT, json!({})).running("creating"));
        let pod = wait_for_reported_pod(&s, &web);
        scale(&s, &web, 0);
        wait_for_step(&s, &pod, "container");
        (s, pod)
    });

    starting.patch(&late_pod, json!({"spec": late_pod.clone().running(NEXT_IMAGE)["spec"]}));

    let running = starting.wait_until(&late_pod, "has an address", |pod| pod["status"]["podIP"].is_string());
    let endpoint = Endpoint::answering(&running, 200);
    starting.wait_until_gone(&late_pod);
    assert_eq!(endpoint.calls(), ["/drain scaleDown"]);
    stuck.wait_until_gone(&stuck_pod);
}

#[test]
fn a_version_that_never_got_ready_and_cannot_answer_delays_no_fix() {
    let s = Scenario::shared();
    for status in [None, Some(500)] {
        let s = s.sibling();
        s.add_nodes(1);
        let web = s.create(&draining(&s, DEPLOYMENT, json!({})).running("broken"));
        let broken = wait_for_reported_pod(&s, &web);
        let _endpoint = status.map(|status| Endpoint::answering(&broken, status));

        set_image(&s, &web, NEXT_IMAGE);

        s.wait_for_pods(&web, 1);
        s.wait_for_event(&broken, "HookFailed");
        assert!(s.events_for(&broken, "HookFinished").is_empty());
    }
}

#[test]
fn a_server_that_exits_once_it_has_drained_ends_its_hook_and_is_not_drained_again() {
    // A kubelet may restart it so soon that no status shows it as down.
    for exit in [Scenario::restart_container, Scenario::stop_container] {
        let s = Scenario::shared();
        let web = draining(&s, DEPLOYMENT, json!({}));
        let pod = start_replicas(&s, &web, 1).remove(0);
        let endpoint = Endpoint::answering(&pod, 503);
        scale(&s, &web, 0);
        endpoint.wait_for_more_requests(1);

        exit(&s, &pod);

        s.wait_until_gone(&pod);
        s.wait_for_event(&pod, CUT_SHORT);
        assert!(s.events_for(&pod, "HookFinished").is_empty());
    }
}

#[test]
fn under_on_timeout_hold_a_member_that_is_killed_or_unready_stays_until_it_has_handed_over() {
    let profiles = json!({"data": {"onTimeout": "hold"}});
    let s = Scenario::private()
        .replicas(1)
        .values(json!({"config": {"preDelete": {"profiles": profiles}}}))
        .start();
    let ring = draining(&s, STATEFUL_SET, json!({})).labelled(OPT_IN, "data");
    let members = start_replicas(&s, &ring, 2);
    let [unready, killed] = &members[..] else { unreachable!() };
    let before_the_kill = Endpoint::answering(killed, 503);
    scale(&s, &ring, 1);
    before_the_kill.wait_for_more_requests(1);

    drop(before_the_kill);
    s.stop_container(killed);

    s.wait_until(killed, "is down", |pod| pod.condition("ContainersReady") == Some(false));
    stays_at_step(&s, killed, "http");
    let after_the_restart = Endpoint::answering(killed, 503);
    s.restart_container(killed);
    after_the_restart.wait_for_more_requests(3);
    s.assert_alive(killed);
    after_the_restart.answer(200);
    s.wait_until_gone(killed);
    s.wait_for_event(killed, "HookFinished");
    assert!(s.events_for(killed, CUT_SHORT).is_empty());

    // Nothing listens yet, which under `proceed` would end the hook of a container that was unready before it.
    make_long_unready(&s, unready);
    scale(&s, &ring, 0);
    stays_at_step(&s, unready, "http");
    let endpoint = Endpoint::answering(unready, 200);
    s.wait_until_gone(unready);
    assert_eq!(endpoint.calls(), ["/drain scaleDown"]);
}
