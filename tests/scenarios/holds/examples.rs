//! The manifests in `examples/pre-delete/` do what their comments say.

use super::history::{assert_hooked_then_removed, fewest_served};
use super::*;

/// Applies an example, kept to the scenario's nodes and on a free port, and returns its DaemonSet.
fn apply(s: &Scenario, manifests: &str) -> Object {
    let objects = serde_saphyr::from_multiple(manifests).expect("YAML").into_iter().map(Object);
    let (sets, others): (Vec<_>, Vec<_>) = objects.partition(|object| object.kind() == DAEMON_SET);
    let here = json!({"spec": {"template": {"spec": {"nodeSelector": s.node_selector()}}}});
    let set = on_free_port(s, sets[0].clone().with(here));
    for object in others.iter().chain([&set]) {
        s.kubectl_on("apply", object).succeeds().not_saying("Warning");
    }
    set
}

#[test]
fn the_ingress_leaves_its_service_once_its_replacement_serves() {
    let s = Scenario::shared();
    s.add_nodes(1);
    let set = apply(&s, include_str!("../../../examples/pre-delete/ingress.yaml"));
    let pods = s.wait_for_pods(&set, 1);
    let recorder = s.record_pods();

    s.kubectl(&format!("rollout restart {set}")).succeeds();
    s.wait_until_gone(&pods[0]);

    let moments = recorder.moments();
    assert_hooked_then_removed(&moments, &pods);
    assert_eq!(fewest_served(&moments, &set), 1);
    let old = || moments.iter().map(|moment| &moment.pod).filter(|pod| pod.uid() == pods[0].uid());
    let first = |test: fn(&Object) -> bool| old().find(|pod| test(pod)).unwrap();
    let (unready, done) = (first(|pod| !pod.is_ready()), first(|pod| pod.label(STATE) == Some(READY)));
    assert_eq!(unready.label(STATE), Some(PREPARING));
    assert!(time(done, "since") >= time(unready, "since") + Duration::from_secs(20));
}

#[test]
fn the_log_shipper_flushes_before_it_is_stopped() {
    let s = Scenario::shared();
    s.add_nodes(1);
    let set = apply(&s, include_str!("../../../examples/pre-delete/log-shipper.yaml"));
    let pods = s.wait_for_pods(&set, 1);
    let (endpoint, recorder) = (Endpoint::answering(&pods[0], 503), s.record_pods());

    s.kubectl(&format!("rollout restart {set}")).succeeds();
    endpoint.wait_for_more_requests(2);
    s.assert_alive(&pods[0]);
    endpoint.answer(200);

    s.wait_until_gone(&pods[0]);
    assert_eq!(endpoint.requests()[0], "POST /cgi-bin/flush");
    assert_hooked_then_removed(&recorder.moments(), &pods);
}
