//! Memory while objects near etcd's limit are watched, listed and read, behind a real API server.

use std::thread::sleep;
use std::time::Duration;

use anyhow::Context;
use holdfast_tests::kind::{DAEMON_SET, DEPLOYMENT};
use holdfast_tests::{Object, Scenario, Value, json};

use super::Args;
use crate::process::Process;
use crate::report::{Limit, Table, Targets};

/// As many as a node takes.
const OBJECTS: usize = 110;
const SIZE: usize = 1_000_000;
/// For the watches to bring the last objects, and for a new leader's first sweeps.
const SETTLING_TIME: Duration = Duration::from_secs(10);

type Make = fn(&Scenario, &str, &Object) -> Object;

const CASES: [(&str, Make); 6] = [
    ("None: small protected pods", protected),
    ("DaemonSets that have not opted in, with a large variable", |s, name, _| {
        with_variable(unscheduled(s.workload(DAEMON_SET, name)), "/spec/template/spec", "x")
    }),
    ("Deployments that have opted in, with many labels", |s, name, _| {
        let fields = json!({"metadata": {"labels": many_labels()}, "spec": {"replicas": 0}});
        s.workload(DEPLOYMENT, name).labelled("holdfast.dev/pre-delete", "default").with(fields)
    }),
    ("Protected pods with a large variable", |s, name, node| {
        with_variable(protected(s, name, node), "/spec", "x")
    }),
    ("The same, where JSON takes six bytes for each character", |s, name, node| {
        with_variable(protected(s, name, node), "/spec", "<")
    }),
    ("Protected pods with many labels", |s, name, node| {
        protected(s, name, node).with(json!({"metadata": {"labels": many_labels()}}))
    }),
];

pub(crate) fn run(args: &Args) -> anyhow::Result<()> {
    let count = args.count(OBJECTS);
    let mut table = Table::new([
        "Large objects",
        "Peak while watching, MiB",
        "Listing at a restart",
        "Reading them all at once",
    ]);
    let mut highest = 0.0_f64;
    for (name, make) in CASES {
        let peaks = peaks(make, count)?;
        highest = peaks.into_iter().fold(highest, f64::max);
        let [watching, listing, reading] = peaks.map(|mib| format!("{mib:.1}"));
        table.row([name.into(), watching, listing, reading]);
    }
    let mut targets = Targets::default();
    targets.check("The highest peak", highest, " MiB", Limit::Under(64.0));
    println!("## Memory with {count} objects of 1 MB\n\n{table}\n{targets}");
    Ok(())
}

fn peaks(make: Make, count: usize) -> anyhow::Result<[f64; 3]> {
    let s = Scenario::private().replicas(1).start();
    let replica = s.holdfast().replica(0);
    let peak = || {
        sleep(SETTLING_TIME);
        Process(replica.pid().context("Holdfast has ended")?).peak_mib()
    };
    // No kubelet has this node, so nothing but Holdfast reads the pods.
    let node = s.create(&Object::new(holdfast_tests::kind::NODE, "full"));
    let mut pods = Vec::new();
    for name in (0..count).map(|number| format!("large-{number}")) {
        if s.create(&make(&s, &name, &node))["kind"] == "Pod" {
            pods.push(s.pod(&name, &node));
        }
    }
    let watching = peak()?;
    replica.stop();
    s.holdfast().start();
    let listing = peak()?;
    // An eviction does not carry its pod, and the cache is not enough to admit one. So Holdfast reads each pod.
    for pod in &pods {
        s.label(pod, "holdfast.dev/protect", None);
    }
    s.evict_at_once(&pods);
    Ok([watching, listing, peak()?])
}

fn protected(s: &Scenario, name: &str, node: &Object) -> Object {
    s.pod(name, node).labelled("holdfast.dev/protect", "true")
}

fn unscheduled(set: Object) -> Object {
    set.with(json!({"spec": {"template": {"spec": {"nodeSelector": {"no": "node"}}}}}))
}

fn with_variable(mut object: Object, pod_spec: &str, character: &str) -> Object {
    let spec = object.0.pointer_mut(pod_spec).expect("a pod's spec");
    spec["containers"][0]["env"] = json!([{"name": "LARGE", "value": character.repeat(SIZE)}]);
    object
}

/// With their entries in `managedFields`, they take [`SIZE`].
fn many_labels() -> Value {
    (0..SIZE / 100).map(|number| (format!("label-{number}"), "v".repeat(63))).collect()
}
