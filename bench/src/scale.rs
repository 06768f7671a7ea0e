//! Memory and writes in a cluster of the largest size that Kubernetes supports.

use std::thread::sleep;
use std::time::Duration;

use anyhow::ensure;

use crate::report::{Limit, Table, Targets};
use crate::servers::Servers;
use crate::size::{self, Size};

/// Longer than the slowest of the leader's periodic sweeps.
const IDLE: Duration = Duration::from_secs(65);
const RELISTS: usize = 3;

struct Footprint {
    resident: f64,
    after_relists: f64,
    peak: f64,
    other_writes: usize,
}

pub(crate) fn run() -> anyhow::Result<()> {
    let servers = Servers::new()?;
    let start = |pods| servers.holdfast(Size { nodes: 5000, pods, hooked: 5000 });
    let clusters = [("15,000", start(15_000)?), ("150,000", start(150_000)?)];
    let entries = Size::of_nodes(1000).entries().chain(size::deployments(2000, 10, 1000));
    let (many, many_api) = servers.holdfast_with(entries, "preDelete: {kinds: [DaemonSet, Deployment]}")?;
    sleep(IDLE);

    let mut table = Table::new([
        "Pods",
        "Resident, MiB",
        "After three relists, MiB",
        "Peak, MiB",
        "Lease writes",
        "Other writes",
    ]);
    let [small, large] = clusters.map(|(pods, (server, api))| {
        let resident = server.process().resident_mib()?;
        (0..RELISTS).for_each(|_| api.force_relist());
        let (after_relists, peak) = (server.process().resident_mib()?, server.process().peak_mib()?);
        let seen = api.seen();
        ensure!(seen.faults.is_empty(), "the stand-in API server could not answer {:?}", seen.faults);
        let [a, b, c] = [resident, after_relists, peak].map(|mib| format!("{mib:.1}"));
        table.row([pods.into(), a, b, c, seen.lease_writes.to_string(), seen.other_writes.to_string()]);
        Ok(Footprint { resident, after_relists, peak, other_writes: seen.other_writes })
    });
    let (small, large) = (small?, large?);

    let mut targets = Targets::default();
    let resident = large.resident.max(large.after_relists);
    targets.check("Resident memory, before or after relists", resident, " MiB", Limit::AtMost(32.0));
    targets.check("Memory at the peak of a relist", large.peak, " MiB", Limit::AtMost(48.0));
    targets.check_flat("Growth of memory from 15,000 pods to 150,000", small.resident, large.resident);
    targets.check("Idle writes other than the Lease's", large.other_writes as f64, "", Limit::AtMost(0.0));
    ensure!(
        many_api.sent("app-") >= 2000 && many_api.seen().other_writes == 0,
        "the Deployments are not at rest"
    );
    many_api.force_relist();
    let peak = many.process().peak_mib()?;
    targets.check(
        "Peak for 20,000 hooked pods in 2,000 Deployments, on 1,000 nodes",
        peak,
        " MiB",
        Limit::AtMost(64.0),
    );
    println!("## Memory at 5,000 nodes and 5,000 hooked pods\n\n{table}\n{targets}");
    Ok(())
}
