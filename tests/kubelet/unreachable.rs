//! A call that Holdfast cannot make is left to the kubelet.

use std::time::Instant;

use holdfast_tests::kind::{DAEMON_SET, POD};
use holdfast_tests::{Command, Object, eventually, json, require};

use crate::site::{NODE, Site};
use crate::worker::Call::{Exec, Http};
use crate::worker::Guard::{self, Hook, PlainPreStop};
use crate::worker::{Journal, Worker, side_by_side, wait_for_busy_pod};

const EDGE: &str = "node-role.kubernetes.io/edge";
/// The kubelet's packets come from the bridge itself, so they are not forwarded.
const DROP_CALLS_BETWEEN_PODS: &str = "table bridge calls {
    chain forward {
        type filter hook forward priority 0;
        tcp dport 8080 counter drop
    }
}
";

/// Holdfast has no right to exec here.
#[test]
fn a_rollout_loses_no_job_at_the_edge_behind_a_network_policy_or_with_no_right_to_exec() {
    let s = Site::installed(json!({}));
    let nft = |line: &str| Command::of(s.cluster().sandbox(), "nft").words(line);
    nft("--file -").stdin(DROP_CALLS_BETWEEN_PODS).run().succeeds();
    let probe = daemon_set(&s, "probe", Hook(Http));
    eventually("DaemonSets get their hook", || {
        let stored = s.dry_run().try_create(&probe).object();
        require(stored.annotation("holdfast.dev/pre-delete-effective").is_some(), format_args!("{stored:?}"))
    });

    s.label(&NODE.object(), EDGE, "");
    side_by_side([PlainPreStop(Http), Hook(Http)], |guard| roll_out(&s, "edge", guard));
    nft("list table bridge calls").run().succeeds().saying("packets 0 ");

    s.label(&NODE.object(), EDGE, None);
    side_by_side([PlainPreStop(Http), Hook(Http), Hook(Exec)], |guard| roll_out(&s, "cloud", guard));
    nft("list table bridge calls").run().succeeds().not_saying("packets 0 ");
    nft("delete table bridge calls").run().succeeds();
}

/// Its next pod starts only when the last has gone. Its hook's timeout outlasts the test.
fn daemon_set(s: &Site, name: &str, guard: Guard) -> Object {
    let deployment = Worker { timeout: 600, ..Worker::with(guard) }.deployment(s, name);
    deployment.with(json!({"kind": DAEMON_SET.name}))
}

fn roll_out(s: &Site, place: &str, guard: Guard) {
    let set = s.create(&daemon_set(s, &format!("{place}-{guard}"), guard));
    s.wait_for_pod_of(&set);
    let pod = wait_for_busy_pod(s, &set);

    let start = Instant::now();
    s.kubectl(&format!("rollout restart {set}")).succeeds();
    s.wait_until_gone(&pod);
    println!("{set}: its pod went after {:.1?}", start.elapsed());

    let journal = Journal::of(s, &pod);
    assert!(journal.has_kept_its_job(), "{set}: {journal:?}");
    if let Hook(_) = guard {
        assert_eq!(journal.after("call: "), ["termination"]);
        s.wait_for_event(&pod, "HookLeftToKubelet");
        assert!(
            s.events_for(&pod, "HookFinished").is_empty() && s.events_for(&set, "HookSkipped").is_empty()
        );
    }
    s.kubectl(&format!("delete {set}")).succeeds();
    eventually("its pods are gone", || {
        require(s.list(POD, &format!("app={}", set.name())).is_empty(), "not yet")
    });
}
