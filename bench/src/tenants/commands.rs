//! How the time of each command grows with the Deployments in one namespace.

use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::ensure;
use holdfast_bench::objects;
use holdfast_tests::{Object, Sandbox, Tool};
use serde_json::{Value, json};

use super::Args;
use crate::report::{Limit, Table, Targets, median};
use crate::size;

const DEPLOYMENTS: usize = 3000;
const PODS_EACH: usize = 2;
/// The same at both sizes, so that a node's pods grow too.
const NODES: usize = 2;
const ROUNDS: usize = 3;
const COMMANDS: [&str; 6] = [
    "audit -A",
    "status -A",
    "explain node/edge-00000",
    "explain deployment/app-0",
    "explain pod/collector-000000 --eviction",
    "check -f",
];

pub(crate) fn run(args: &Args) -> anyhow::Result<()> {
    let sandbox = Sandbox::default();
    let counts = [args.count(DEPLOYMENTS / 10), args.count(DEPLOYMENTS / 10) * 10];
    let files = counts.map(|count| sandbox.write(&format!("{count}.json"), cluster(count).to_string()));
    let (mut table, mut targets) = (Table::new(["Command", "Fewer, s", "More, s"]), Targets::default());
    for command in COMMANDS {
        let (fewer, more) = (seconds(command, &files[0])?, seconds(command, &files[1])?);
        table.row([format!("`{command}`"), format!("{fewer:.2}"), format!("{more:.2}")]);
        targets.check(format!("Growth of `{command}`"), more / fewer, "×", Limit::AtMost(15.0));
    }
    println!(
        "## Commands on {} and on {} Deployments in one namespace\n\n{table}\n{targets}",
        counts[0], counts[1]
    );
    Ok(())
}

/// Each Deployment has a ReplicaSet, a Service and a budget, and one of its pods is held until that has room.
fn cluster(count: usize) -> Value {
    let mut items = Vec::from_iter((0..NODES).map(objects::node));
    for number in 0..count {
        let name = format!("app-{number}");
        let beside = |api_version: &str, kind: &str, spec: Value| {
            let metadata = json!({"name": name, "namespace": objects::NAMESPACE});
            json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec})
        };
        let deployment = size::deployment(number, PODS_EACH);
        let owner = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": name, "uid": name, "controller": true});
        let metadata = json!({"name": format!("{name}-{}", size::TEMPLATE_HASH), "labels": {"app": name}, "ownerReferences": [owner]});
        items.extend([
            Object(beside("apps/v1", "ReplicaSet", deployment["spec"].clone()))
                .with(json!({"metadata": metadata}))
                .0,
            deployment,
            beside("v1", "Service", json!({"selector": {"app": name}})),
            beside(
                "policy/v1",
                "PodDisruptionBudget",
                json!({"maxUnavailable": 1, "selector": {"matchLabels": {"app": name}}}),
            ),
            size::deployments_pod(number * PODS_EACH, PODS_EACH, NODES),
            held(size::deployments_pod(number * PODS_EACH + 1, PODS_EACH, NODES)),
        ]);
    }
    for item in &mut items {
        item["metadata"]["resourceVersion"] = "1".into();
        // kubectl leaves these out.
        item["metadata"].as_object_mut().map(|metadata| metadata.remove("managedFields"));
    }
    json!({"apiVersion": "v1", "kind": "List", "items": items})
}

fn held(pod: Value) -> Value {
    let hold = json!({
        "version": 1, "requestedBy": "drainer", "via": "eviction", "waitingFor": "disruptionBudget",
        "since": holdfast_tests::in_seconds(0), "deadline": holdfast_tests::in_seconds(3600),
    });
    Object(pod)
        .labelled("holdfast.dev/state", "DeleteRequested")
        .annotated("holdfast.dev/hold", &hold.to_string())
        .0
}

fn seconds(line: &str, file: &str) -> anyhow::Result<f64> {
    let mut command = Command::new(Tool::Holdfast.path());
    command.args(line.split(' ')).args(line.ends_with("-f").then_some(file)).args(["--snapshot", file]);
    let mut round = || {
        let start = Instant::now();
        let output = command.stdout(Stdio::null()).output()?;
        // 1 says that something is in the way.
        ensure!(
            matches!(output.status.code(), Some(0 | 1)),
            "`{line}` failed: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        Ok(start.elapsed().as_secs_f64())
    };
    Ok(median((0..ROUNDS).map(|_| round()).collect::<anyhow::Result<Vec<_>>>()?))
}
