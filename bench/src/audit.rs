//! `holdfast audit` on a large dump, against Python only reading it.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::ensure;
use holdfast_bench::objects;
use holdfast_tests::{Sandbox, Tool};
use serde_json::{Value, json};

use crate::process::Process;
use crate::report::{Limit, Table, Targets, median};

const NODES: usize = 500;
const PODS: usize = 15_000;
const ROUNDS: usize = 3;
const MIB: f64 = 1024.0 * 1024.0;

pub(crate) fn run() -> anyhow::Result<()> {
    let pods = (0..PODS).map(|number| objects::hooked_pod(number, number % NODES));
    let mut items: Vec<_> =
        (0..NODES).map(objects::node).chain([objects::daemon_set()]).chain(pods).collect();
    for item in &mut items {
        item["metadata"]["resourceVersion"] = "1".into();
        // kubectl leaves these out.
        item["metadata"].as_object_mut().map(|metadata| metadata.remove("managedFields"));
    }
    let pod_list = json!({"apiVersion": "v1", "items": items[NODES + 1..], "kind": "PodList"});
    let dump = json!({"apiVersion": "v1", "items": Value::from(items), "kind": "List", "metadata": {}});
    let sandbox = Sandbox::default();
    let json = sandbox.write("dump.json", format!("{dump:#}"));
    let pods = sandbox.write("pods.json", format!("{pod_list:#}"));
    let yaml = sandbox.write("dump.yaml", serde_saphyr::to_string(&dump)?);

    let (mut table, mut targets) =
        (Table::new(["Reading", "File, MiB", "Time, s", "Peak, MiB"]), Targets::default());
    let mut row = |name: &str, program: &Path, arguments: &[&str], file: &str| {
        let rounds: Vec<_> = (0..ROUNDS)
            .map(|_| measure(Command::new(program).args(arguments).arg(file)))
            .collect::<Result<_, _>>()?;
        let size = std::fs::metadata(file)?.len() as f64 / MIB;
        let (seconds, peak) = (median(rounds.iter().map(|it| it.0)), median(rounds.iter().map(|it| it.1)));
        table.row([name.into(), format!("{size:.0}"), format!("{seconds:.2}"), format!("{peak:.0}")]);
        anyhow::Ok((seconds, peak / size))
    };
    let load = ["-c", "import json, sys; json.load(open(sys.argv[1]))"];
    let (python, _) = row("Python's `json.load`", Path::new("python3"), &load, &json)?;
    let (seconds, of_json) = row("`audit`, JSON", &Tool::Holdfast.path(), &["audit", "--snapshot"], &json)?;
    let (_, of_yaml) = row("`audit`, YAML", &Tool::Holdfast.path(), &["audit", "--snapshot"], &yaml)?;
    let (_, of_pods) = row(
        "`audit`, a `PodList` with no `metadata`",
        &Tool::Holdfast.path(),
        &["audit", "--snapshot"],
        &pods,
    )?;
    targets.check("Time for JSON, over `json.load`'s", seconds / python, "×", Limit::Under(1.0));
    targets.check("Memory for JSON, over the file's size", of_json, "×", Limit::Under(3.0));
    targets.check("Memory for YAML, over the file's size", of_yaml, "×", Limit::Under(3.0));
    targets.check("Memory for a `PodList`, over the file's size", of_pods, "×", Limit::Under(3.0));
    println!("## `audit` on a dump of 15,000 pods\n\n{table}\n{targets}");
    Ok(())
}

/// Its seconds, and its peak in MiB as last seen before it ended.
fn measure(command: &mut Command) -> anyhow::Result<(f64, f64)> {
    let (start, mut child, mut peak) = (Instant::now(), command.stdout(Stdio::null()).spawn()?, 0.0);
    loop {
        peak = Process(child.id()).peak_mib().unwrap_or(peak);
        if let Some(status) = child.try_wait()? {
            ensure!(status.success(), "{command:?} ended with {status}");
            return Ok((start.elapsed().as_secs_f64(), peak));
        }
        std::thread::sleep(Duration::from_millis(5));
    }
}
