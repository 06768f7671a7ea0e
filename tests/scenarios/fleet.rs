//! A burst of node label changes. It is a binary of its own, so that it has the machine to itself.

use holdfast_tests::{Scenario, json};

const FLEET: usize = 500;

/// How fast they are answered depends on the machine, so this takes the longest timeout that there is. The
/// benchmark does the same at the chart's own.
#[test]
fn a_whole_fleet_is_relabelled_at_once_and_no_call_fails_open() {
    let s = Scenario::private().values(json!({"webhook": {"nodeLabels": {"timeoutSeconds": 30}}})).start();
    let paths = s.add_fleet(FLEET);

    let replies = s.cluster().patch_at_once(&paths, &json!({"metadata": {"labels": {"disk": "hdd"}}}));

    assert_eq!(s.calls_of_webhook("node-labels"), (FLEET, 0));
    // A look-up that ran out of time would be admitted too, but with a warning.
    for (number, reply) in replies.iter().enumerate() {
        match number % 10 {
            0 => reply.refused(403).saying(&format!("/node-{number} needs")),
            _ => reply.admitted().without_warnings(),
        };
    }
}
