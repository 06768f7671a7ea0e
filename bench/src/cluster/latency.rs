//! What a user feels: the requests that kubectl sends, with and without Holdfast.

use holdfast_bench::{objects, requests};
use holdfast_core::k8s::names::PRE_DELETE;
use holdfast_tests::kind::DAEMON_SET;
use holdfast_tests::{Object, Reply, Scenario, User, json};

use super::seconds;
use crate::report::{Table, quantile};

const WARM_UP: usize = 20;
const SAMPLES: usize = 300;

struct Fixture {
    /// Dry runs pass admission like any request, and keep etcd's disk out of the figures.
    user: User,
    node: Object,
    pod: Object,
    job: Object,
    daemon_set: Object,
}

impl Fixture {
    fn new(s: &Scenario) -> Self {
        let names = requests::ten_nodes();
        for name in &names {
            s.create(&Object(objects::node(0)).with(json!({"metadata": {"name": name}})));
        }
        let node = s.add_node("node", &[]);
        Self {
            user: s.dry_run(),
            pod: s.run(&s.pod("app", &node)),
            job: Object(objects::job(&names)),
            daemon_set: s.workload(DAEMON_SET, "agent").labelled(PRE_DELETE, "default"),
            node,
        }
    }
}

type Call = fn(&Fixture) -> Reply;

const CALLS: [(&str, Call); 5] = [
    ("Create a prepull job", |it| it.user.try_create(&it.job)),
    ("Create a hooked DaemonSet", |it| it.user.try_create(&it.daemon_set)),
    ("Label a node", |it| it.user.try_patch(&it.node, json!({"metadata": {"labels": {"rack": "a"}}}))),
    ("Evict an unguarded pod", |it| it.user.try_evict(&it.pod)),
    ("Delete an unguarded pod", |it| it.user.try_delete(&it.pod)),
];

pub(super) fn measure(bare: &Scenario, guarded: &Scenario) -> Table<5> {
    let fixtures = [bare, guarded].map(Fixture::new);
    let mut table =
        Table::new(["Request", "p50 without, ms", "p50 with, ms", "p99 without, ms", "p99 with, ms"]);
    for (name, call) in CALLS {
        let round = |_| fixtures.each_ref().map(|fixture| seconds(|| _ = call(fixture).admitted()));
        let rounds: Vec<_> = (0..WARM_UP + SAMPLES).map(round).collect();
        let cell = |side: usize, share| {
            format!("{:.2}", quantile(rounds[WARM_UP..].iter().map(|round| round[side]), share) * 1e3)
        };
        table.row([name.into(), cell(0, 0.5), cell(1, 0.5), cell(0, 0.99), cell(1, 0.99)]);
    }
    table
}
