//! The time from a replica's start to its readiness, against only downloading what it watches.

use std::thread;
use std::time::Duration;

use holdfast_bench::objects;
use holdfast_tests::{Object, Replica, Scenario, Value};

use super::seconds;
use crate::report::{Limit, Table, Targets, median};

const NODES: usize = 5000;
const WRITERS: usize = 4;
const ROUNDS: usize = 5;
/// The size that client-go and kubectl ask for.
const PAGE: usize = 500;
const WATCHED: [&str; 7] = [
    "/api/v1/nodes?",
    "/api/v1/namespaces?",
    "/apis/apps/v1/daemonsets?",
    "/apis/apps.kruise.io/v1beta1/daemonsets?",
    "/api/v1/pods?labelSelector=holdfast.dev/hooked&",
    "/api/v1/pods?labelSelector=holdfast.dev/protect&",
    "/api/v1/pods?labelSelector=holdfast.dev/marker&",
];

pub(super) fn measure(targets: &mut Targets) -> Table<3> {
    let s = &Scenario::private().replicas(1).start();
    thread::scope(|scope| {
        for first in 0..WRITERS {
            let numbers = (first..NODES).step_by(WRITERS);
            scope.spawn(move || numbers.for_each(|number| _ = s.create(&Object(objects::node(number)))));
        }
    });
    let replica = s.holdfast().replica(0);
    let rounds = [(); ROUNDS].map(|()| {
        replica.stop();
        (seconds(|| WATCHED.iter().for_each(|path| list(s, path))), seconds(|| start(replica)))
    });
    let (listed, ready) = (median(rounds.map(|round| round.0)), median(rounds.map(|round| round.1)));

    targets.check("Time to ready over a plain paged list", ready / listed, "×", Limit::AtMost(1.2));
    let mut table = Table::new(["Start-up", "Plain paged list, s", "Ready, s"]);
    table.row(["5,000 nodes".into(), format!("{listed:.2}"), format!("{ready:.2}")]);
    table
}

/// Reads nothing of a page but the token for the next.
fn list(s: &Scenario, path: &str) {
    let mut token = Some(String::new());
    while let Some(from) = token {
        let page = s.request("GET", &format!("{path}limit={PAGE}&continue={from}"), &Value::Null);
        let next =
            page.admitted().body.split_once(r#""continue":""#).and_then(|(_, rest)| rest.split_once('"'));
        token = next.map(|(next, _)| next.to_owned()).filter(|next| !next.is_empty());
    }
}

/// The harness's own wait polls too seldom to time this.
fn start(replica: &Replica) {
    replica.launch();
    for _ in 0..6000 {
        if replica.is_ready() {
            return;
        }
        thread::sleep(Duration::from_millis(10));
    }
    panic!("Holdfast did not become ready:\n{}", replica.log());
}
