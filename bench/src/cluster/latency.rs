//! What a user feels: the requests that kubectl sends, with no webhook, with the floor and with Holdfast.

use std::fs;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use holdfast_bench::{objects, requests};
use holdfast_core::k8s::names::PRE_DELETE;
use holdfast_tests::kind::{DAEMON_SET, VALIDATING_WEBHOOKS};
use holdfast_tests::{Object, Reply, Scenario, User, json};

use super::seconds;
use crate::report::{Limit, Table, Targets, quantile};
use crate::servers::Servers;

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

const CALLS: [(&str, Call); 6] = [
    ("Create a prepull job", |it| it.user.try_create(&it.job)),
    ("Create a hooked DaemonSet", |it| it.user.try_create(&it.daemon_set)),
    ("Label a node", |it| it.user.try_patch(&it.node, json!({"metadata": {"labels": {"rack": "a"}}}))),
    ("Label a pod", |it| it.user.try_patch(&it.pod, json!({"metadata": {"labels": {"tier": "a"}}}))),
    ("Evict an unguarded pod", |it| it.user.try_evict(&it.pod)),
    ("Delete an unguarded pod", |it| it.user.try_delete(&it.pod)),
];

pub(super) fn measure(
    bare: &Scenario,
    guarded: &Scenario,
    targets: &mut Targets,
) -> anyhow::Result<Table<7>> {
    let servers = Servers::new()?;
    let (floor, floored) = (servers.floor()?, Scenario::private().without_holdfast().start());
    let with_keys = Scenario::private().without_holdfast().start();
    let fixtures = [bare, &floored, guarded, &with_keys].map(Fixture::new);
    let installed = guarded.list(VALIDATING_WEBHOOKS, "").remove(0);
    let mut keys = installed.items("/webhooks").to_vec();
    keys.retain(|entry| entry["name"].as_str().is_some_and(|name| name.starts_with("keys")));
    anyhow::ensure!(!keys.is_empty(), "no entry for keys in {installed}");
    with_keys.create(&Object::new(VALIDATING_WEBHOOKS, "keys").with(json!({"webhooks": keys})));
    let rule = json!({
        "operations": ["CREATE", "UPDATE"], "apiGroups": ["*"], "apiVersions": ["*"],
        "resources": ["imageprepulljobs", "daemonsets", "nodes", "pods/eviction"],
    });
    floored.create(&Object::new(VALIDATING_WEBHOOKS, "floor").with(json!({"webhooks": [{
        "name": "floor.example.test", "admissionReviewVersions": ["v1"], "sideEffects": "None", "rules": [rule],
        "clientConfig": {"url": format!("https://{}/validate", floor.address), "caBundle": STANDARD.encode(fs::read(&servers.cert)?)},
    }]})));

    let mut table = Table::new([
        "Request",
        "p50 without, ms",
        "p50 with `keys` alone, ms",
        "p50 with the floor, ms",
        "p50 with Holdfast, ms",
        "p99 without, ms",
        "p99 with Holdfast, ms",
    ]);
    for (name, call) in CALLS {
        // In a changing order, since a request runs beside what the one before it has left to do.
        let round = |number: usize| {
            let mut times = [0.0; 4];
            for side in (0..4).map(|turn| turn ^ (number % 4)) {
                times[side] = seconds(|| _ = call(&fixtures[side]).admitted());
            }
            times
        };
        let rounds: Vec<_> = (0..WARM_UP + SAMPLES).map(round).collect();
        let [p50, p99] = [0.5, 0.99].map(|share| {
            [0, 1, 2, 3].map(|side| quantile(rounds[WARM_UP..].iter().map(|round| round[side]), share) * 1e3)
        });
        let [[a, b, c, keys], [d, _, e, _]] = [p50, p99].map(|times| times.map(|time| format!("{time:.2}")));
        table.row([name.into(), a, keys, b, c, d, e]);
        if name == "Label a node" || name.starts_with("Evict") {
            let ratio = (p50[2] - p50[0]) / (p50[1] - p50[0]).max(0.0);
            targets.check(
                format!("{name}: latency added, over what the floor adds"),
                ratio,
                "×",
                Limit::AtMost(2.0),
            );
        }
    }
    Ok(table)
}
