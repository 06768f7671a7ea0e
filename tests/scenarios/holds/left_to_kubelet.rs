//! Calls that Holdfast cannot make. `tests/kubelet` shows that the kubelet then makes them.

use super::*;

const LEFT: &str = "HookLeftToKubelet";

fn with_request(s: &Scenario, fields: Value) -> Object {
    let request = json!({"http": {"port": "http", "path": "/drain", "cancel": {"path": "/resume"}}});
    on_free_port(s, manual(s, DAEMON_SET, Object(request).with(fields).0))
}

#[test]
fn at_the_edge_the_other_steps_run_and_the_pod_goes_with_its_long_grace_period() {
    for label in [("node-role.kubernetes.io/edge", ""), ("openyurt.io/is-edge-worker", "true")] {
        let s = Scenario::shared();
        let pod = start(&s, &with_request(&s, json!({})), &[s.add_node("edge", &[label])]).remove(0);
        let (endpoint, recorder) = (Endpoint::answering(&pod, 200), s.record_pods());

        ask(&s, &pod);
        stays_at_step(&s, &pod, "handlers");
        s.cli(&format!("cancel {pod}")).succeeds();
        wait_until_in_service(&s, &pod);

        finish(&s, &pod);
        s.cli(&format!("delete {pod}")).succeeds().saying("left to the kubelet");

        s.wait_for_event(&pod, LEFT);
        assert!(s.events_for(&pod, "HookFinished").is_empty());
        assert_eq!(endpoint.requests(), [""; 0]);
        let moments = recorder.moments();
        let removed = moments.iter().find(|moment| moment.pod.is_terminating()).unwrap();
        assert_eq!(removed.pod["metadata"]["deletionGracePeriodSeconds"], 330);
    }
}

#[test]
fn nothing_is_left_to_the_kubelet_under_hold_or_reasons() {
    let profiles = json!({"strict": {"onTimeout": "hold"}});
    let s = Scenario::private()
        .replicas(1)
        .values(json!({"config": {"preDelete": {"profiles": profiles}}}))
        .start();
    let command = json!({"exec": {"command": ["drain"]}});
    let start_on_edge = |set: &dyn Fn(&Scenario) -> Object| {
        let s = s.sibling();
        let pod = start(&s, &set(&s), &[s.add_edge_node("edge")]).remove(0);
        ask(&s, &pod);
        (s, pod)
    };
    let kept = [
        start_on_edge(&|s| with_request(s, json!({})).labelled(OPT_IN, "strict")),
        start_on_edge(&|s| with_request(s, json!({"reasons": ["delete"]}))),
        start_on_edge(&|s| hooked(s, DAEMON_SET, command.clone()).labelled(OPT_IN, "strict")),
        start_on_edge(&|s| {
            hooked(s, DAEMON_SET, Object(command.clone()).with(json!({"reasons": ["delete"]})).0)
        }),
    ];

    // This one began last, and Holdfast has no right to exec.
    let (control, pod) = start_on_edge(&|s| hooked(s, DAEMON_SET, command.clone()));
    assert!(control.wait_for_event(&pod, LEFT).text("/message").contains("no right to exec"));

    for (s, pod) in &kept {
        let stored = s.get(pod);
        assert!(["http", "exec"].iter().any(|call| hold(&stored)["waitingFor"] == *call), "{stored:?}");
        assert!(s.events_for(pod, LEFT).is_empty());
    }
}
