//! Memory for hooked pods in very many namespaces, with a hold in a fifth of them, behind a real API server.

use std::thread::{self, sleep};
use std::time::Duration;

use anyhow::{Context, ensure};
use holdfast_tests::kind::{DEPLOYMENT, NAMESPACE};
use holdfast_tests::{Object, Scenario, User, Value, eventually, json, require};

use super::Args;
use crate::process::Process;
use crate::report::{Limit, Table, Targets};

const NAMESPACES: usize = 1000;
const PODS_EACH: usize = 10;
const PODS_ON_A_NODE: usize = 100;
const WRITERS: usize = 4;
/// Longer than the slowest of the leader's periodic sweeps.
const HOLDING_TIME: Duration = Duration::from_secs(65);

pub(crate) fn run(args: &Args) -> anyhow::Result<()> {
    let count = args.count(NAMESPACES);
    let s = Scenario::private().replicas(1).start();
    s.add_nodes((count * PODS_EACH).div_ceil(PODS_ON_A_NODE));
    let teams = Vec::from_iter((0..count).map(|number| s.within(&format!("team-{number}"))));
    thread::scope(|scope| {
        for share in teams.chunks(count.div_ceil(WRITERS)) {
            scope.spawn(|| share.iter().for_each(|team| deploy(&s, team)));
        }
    });
    let process = Process(s.holdfast().replica(0).pid().context("Holdfast has ended")?);
    let hooked = s.holdfast().metric("holdfast_cache_objects", &[("feed", "hookedPods")]);
    ensure!(hooked == (count * PODS_EACH) as f64, "{hooked} pods are hooked");
    let at_rest = process.resident_mib()?;

    let holding = Vec::from_iter(teams.iter().step_by(5));
    let first_pod = |team: &&User| team.list(holdfast_tests::kind::POD, "").remove(0);
    let pods = Vec::from_iter(holding.iter().map(first_pod));
    s.evict_at_once(&pods);
    let waits =
        |pod: &Object| pod.annotation("holdfast.dev/hold").is_some_and(|hold| hold.contains("dependents"));
    for (team, pod) in holding.iter().zip(&pods) {
        // As a drainer does, since a burst may be answered before its holds are recorded.
        eventually("the pod's hook waits", || {
            require(waits(&team.get(pod)), format_args!("{}", team.try_evict(pod)))
        });
    }
    sleep(HOLDING_TIME);
    ensure!(holding.iter().zip(&pods).all(|(team, pod)| waits(&team.get(pod))), "some hold has ended");
    let peak = process.peak_mib()?;

    let mut table = Table::new(["Hooked pods", "Namespaces", "Holds", "At rest, MiB", "Peak, MiB"]);
    table.row([
        hooked.to_string(),
        count.to_string(),
        pods.len().to_string(),
        format!("{at_rest:.1}"),
        format!("{peak:.1}"),
    ]);
    let mut targets = Targets::default();
    targets.check("The peak, against the chart's memory limit", peak, " MiB", Limit::Under(charts_limit()?));
    println!("## Memory with holds in many namespaces\n\n{table}\n{targets}");
    Ok(())
}

/// A Deployment with a Service and a budget. Its hook waits for its namespace's other pods to leave the node, and
/// they have no other, so each hold needs lists of its own.
fn deploy(s: &Scenario, team: &User) {
    let namespace = team.namespace();
    team.create(&Object::new(NAMESPACE, namespace));
    let selector = json!({"team": namespace});
    let hook = json!({"delay": "0s", "timeout": "1h", "dependents": {"matchLabels": selector}});
    let together =
        json!([{"labelSelector": {"matchLabels": selector}, "topologyKey": "kubernetes.io/hostname"}]);
    let affinity = json!({"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": together}});
    let template = json!({"metadata": {"labels": selector}, "spec": {"affinity": affinity}});
    let web = s
        .workload(DEPLOYMENT, "web")
        .in_namespace(namespace)
        .labelled("holdfast.dev/pre-delete", "default")
        .annotated("holdfast.dev/pre-delete-overrides", &hook.to_string())
        .with(json!({"spec": {"replicas": PODS_EACH, "template": template}}));
    for (api_version, kind, spec) in [
        ("v1", "Service", json!({"clusterIP": "None", "selector": selector})),
        (
            "policy/v1",
            "PodDisruptionBudget",
            json!({"maxUnavailable": 2, "selector": {"matchLabels": selector}}),
        ),
    ] {
        team.create(&Object(
            json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "web"}, "spec": spec}),
        ));
    }
    team.wait_until(&team.create(&web), "is available", |web| {
        web["status"]["availableReplicas"] == PODS_EACH
    });
}

fn charts_limit() -> anyhow::Result<f64> {
    let values: Value = serde_saphyr::from_str(include_str!("../../../charts/holdfast/values.yaml"))?;
    let limit = values["resources"]["limits"]["memory"].as_str().and_then(|text| text.strip_suffix("Mi"));
    Ok(limit.context("the chart has no limit in MiB")?.parse()?)
}
