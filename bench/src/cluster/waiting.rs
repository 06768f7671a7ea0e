//! What hooks cost while they wait, and how long a new pod waits when the leader has been killed.

use std::thread::sleep;
use std::time::Duration;

use holdfast_tests::kind::POD;
use holdfast_tests::{Object, Scenario, eventually, json, require};

use super::{api_server_cpu, seconds};
use crate::report::{Limit, Table, Targets, median};

const HOOKS: usize = 30;
const OTHER_PODS: usize = 4520;
/// Each covers the same share of the periodic work: of Holdfast's sweeps and watches, and of Go's collector.
const WINDOW: Duration = Duration::from_secs(120);
const SETTLING_TIME: Duration = Duration::from_secs(15);

pub(super) fn measure(targets: &mut Targets) -> Table<4> {
    let mut table = Table::new(["Waiting", "Without Holdfast", "Holdfast at rest", "Holdfast, as described"]);
    let load = |s: &Scenario| {
        sleep(SETTLING_TIME);
        100.0 * api_server_cpu(s, || sleep(WINDOW)) / WINDOW.as_secs_f64()
    };
    let [bare, s] = [Scenario::private().without_holdfast(), Scenario::private()].map(|setup| setup.start());
    let [_, pods] = [&bare, &s].map(|s| {
        s.add_other_pods(OTHER_PODS);
        s.run_hooked_with_dependents(HOOKS).0
    });
    let (without, at_rest) = std::thread::scope(|scope| {
        let (without, at_rest) = (scope.spawn(|| load(&bare)), load(&s));
        (without.join().expect("a figure"), at_rest)
    });
    s.evict_at_once(&pods);
    eventually("every hook waits", || {
        let waits = |pod: &&Object| {
            pod.annotation("holdfast.dev/hold").is_some_and(|hold| hold.contains("dependents"))
        };
        let waiting = s.list(POD, "holdfast.dev/state").iter().filter(waits).count();
        require(waiting == HOOKS, waiting)
    });
    let waiting = load(&s);
    let [a, b, c] = [without, at_rest, waiting].map(|share| format!("{share:.1}%"));
    table.row(["API server's CPU, of one core, while 30 hooks wait for `dependents`".into(), a, b, c]);
    let growth = 100.0 * (waiting / at_rest - 1.0);
    targets.check(
        "API server's CPU with 30 hooks waiting, over that at rest",
        growth,
        "%",
        Limit::AtMost(10.0),
    );

    let (without, at_rest) = (time_to_ready(&bare.sibling()), time_to_ready(&s.sibling()));
    s.holdfast().leader().kill();
    s.holdfast().set_silent(false);
    let leaderless = time_to_ready(&s.sibling());
    assert_eq!(s.holdfast().metric("holdfast_leader", &[]), 0.0, "the election came too soon");
    let [a, b, c] = [without, at_rest, leaderless].map(|took| format!("{took:.2} s"));
    table.row(["A new pod's time to Ready, once the leader is killed".into(), a, b, c]);
    targets.check("A new gated pod's time to Ready with no leader", leaderless, " s", Limit::AtMost(2.0));
    table
}

fn time_to_ready(s: &Scenario) -> f64 {
    s.add_nodes(1);
    median(
        ["a", "b", "c"].map(|name| seconds(|| _ = s.wait_for_pods(&s.create(&s.hooked(name, json!({}))), 1))),
    )
}
