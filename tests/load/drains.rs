//! A node pool is drained at once.

use holdfast_tests::{Scenario, json};

use super::start;

#[test]
fn fifty_drains_at_once_all_end_with_their_hooks_run() {
    let (_machine, s) = start(Scenario::private());
    let (set, pods) = s.run_hooked(50, json!({"onDrain": "last", "delay": "2s"}), json!({}));
    let nodes = s.list(holdfast_tests::kind::NODE, "");

    let drains: Vec<_> = nodes.iter().map(|node| s.drain(node)).collect();

    drains.into_iter().for_each(|drain| _ = drain.finish().succeeds());
    let done =
        s.pods_of(&set).into_iter().filter(|pod| pod.label("holdfast.dev/state") == Some("ReadyToDelete"));
    assert_eq!(done.count(), pods.len());
    assert!(nodes.iter().all(|node| s.markers(node).is_empty()));
}
