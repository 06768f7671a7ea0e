//! A rollout costs the same for each pod, however many there are.

use holdfast_tests::{Calls, Scenario, json};

use super::{count, start};

#[test]
fn a_rollout_takes_at_most_15_requests_a_pod_and_no_more_bytes_a_pod_on_more_nodes() {
    let (_machine, s) = start(Scenario::private());
    let [(few_requests, few_bytes), (many_requests, many_bytes)] =
        [30, 300].map(|nodes| roll(&s.sibling(), nodes));

    println!(
        "{few_requests:.1} and {many_requests:.1} requests, {few_bytes:.0} and {many_bytes:.0} bytes a pod"
    );
    assert!(few_requests <= 15.0 && many_requests <= 15.0, "{few_requests} {many_requests}");
    assert!(many_bytes <= 1.25 * few_bytes, "{few_bytes} {many_bytes}");
}

/// Holdfast's requests, and the bytes of their answers and of its watches, for each pod.
fn roll(s: &Scenario, nodes: usize) -> (f64, f64) {
    let (set, _) = s.run_hooked(nodes, json!({"delay": "0s"}), json!({}));
    // Leases and the renewal of watches go by the clock, with or without a rollout.
    let requests =
        || count(s, &Calls::all()) - count(s, &Calls::to("/leases")) - count(s, &Calls::all().watches());
    let bytes = || s.holdfast().replicas().iter().map(|replica| replica.proxy().bytes()).sum::<usize>();
    let before = (requests(), bytes());

    s.roll_out(&set, nodes);

    ((requests() - before.0) as f64 / nodes as f64, (bytes() - before.1) as f64 / nodes as f64)
}
