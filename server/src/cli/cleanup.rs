//! `holdfast cleanup`.

use holdfast_cluster::Cluster;
use holdfast_cluster::cleanup::{self, Cleaned};
use holdfast_cluster::metrics::Metrics;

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
    let Cleaned { pods, daemon_sets } =
        cleanup::run(&cluster, &installation.namespace, &installation.name).await?;
    println!("Holdfast is unregistered and stopped. Cleaned {pods} pod(s) and {daemon_sets} DaemonSet(s).");
    Ok(())
}
