//! `holdfast cleanup`.

use holdfast_cluster::Cluster;
use holdfast_cluster::cleanup::{self, Cleaned};
use holdfast_cluster::metrics::Metrics;

use super::output;
use crate::flags::{ClusterArgs, InstallationArgs};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    installation: InstallationArgs,
    #[command(flatten)]
    cluster: ClusterArgs,
}

pub(crate) async fn run(Args { installation, cluster }: Args) -> anyhow::Result<()> {
    let cluster = Cluster::new(cluster.connect().await?, Metrics::default());
    let Cleaned { pods, daemon_sets, other_workloads, may_have_missed_some } =
        cleanup::run(&cluster, &installation.namespace, &installation.name).await?;
    println!("Holdfast is unregistered and stopped. Cleaned {pods} pod(s) and {daemon_sets} DaemonSet(s).");
    if other_workloads > 0 {
        println!("Cleaned {other_workloads} Deployment(s) and StatefulSet(s) too.");
    }
    if may_have_missed_some {
        output::warn(
            "you may not list Deployments, StatefulSets or ReplicaSets, so they keep their annotations",
        );
    }
    Ok(())
}
