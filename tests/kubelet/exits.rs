//! Containers that exit in the middle of their hooks, and that the kubelet starts again.

use holdfast_tests::kind::STATEFUL_SET;
use holdfast_tests::{Object, eventually, json, require};

use crate::site::{STATE, Site};
use crate::worker::Call::Http;
use crate::worker::Guard::Hook;
use crate::worker::{Journal, OPT_IN, Worker, site, site_with, with_container};

fn scale_to_zero(s: &Site, workload: &Object) {
    s.patch(workload, json!({"spec": {"replicas": 0}}));
}

#[test]
fn a_server_that_exits_once_it_has_drained_is_not_drained_again() {
    let s = site();
    let server = Worker { job: 3, timeout: 100, ..Worker::with(Hook(Http)) }.deployment(&s, "server");
    let server = s.create(&with_container(server, json!({"args": ["exit-once-drained"]})));
    let pod = s.wait_for_pod_of(&server);

    scale_to_zero(&s, &server);

    s.wait_until_gone(&pod);
    s.wait_for_event(&pod, "HookCutShort");
    assert!(["HookFinished", "HookTimedOut"].iter().all(|reason| s.events_for(&pod, reason).is_empty()));
    // The kubelet restarts a container at once the first time, and may do so before it reports the exit.
    let journal = Journal::of(&s, &pod);
    assert!(journal.after("job began").len() <= 2, "{journal:?}");
}

#[test]
fn a_member_that_is_killed_in_mid_handover_stays_and_is_called_again() {
    let s = site_with(json!({"config": {"preDelete": {"profiles": {"data": {"onTimeout": "hold"}}}}}));
    let ring = Worker { job: 15, ..Worker::with(Hook(Http)) }.deployment(&s, "ring").labelled(OPT_IN, "data");
    let ring = s.create(&ring.with(json!({"kind": STATEFUL_SET.name})));
    let member = s.wait_for_pod_of(&ring);
    scale_to_zero(&s, &ring);
    Journal::wait_for(&s, &member, "call: scaleDown");

    // Its exit may end the command too, so how that ends says nothing.
    _ = s.kubectl(&format!("exec {} -- /busybox kill 1", member.name()));

    eventually("the restarted container is called", || {
        let journal = Journal::of(&s, &member);
        let has_both = journal.after("job began").len() == 2 && journal.after("call: scaleDown").len() >= 2;
        require(has_both, format_args!("{journal:?}"))
    });
    s.assert_alive(&member);
    assert_eq!(s.get(&member).label(STATE), Some("PreparingDelete"));
    s.wait_until_gone(&member);
    s.wait_for_event(&member, "HookFinished");
    let journal = Journal::of(&s, &member);
    assert_eq!([journal.after("job lost").len(), journal.after("job done").len()], [1, 1], "{journal:?}");
}
