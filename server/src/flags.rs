//! The flags that `serve` shares with other commands.

use std::path::PathBuf;

/// How to reach the cluster.
#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Cluster")]
pub(crate) struct ClusterArgs {
    /// The kubeconfig to use [default: $KUBECONFIG, ~/.kube/config, or the pod's account]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,

    /// The kubeconfig context to use
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
}

impl ClusterArgs {
    pub(crate) async fn connect(&self) -> anyhow::Result<kube::Client> {
        Ok(holdfast_cluster::client::connect::client(self.kubeconfig.as_deref(), self.context.as_deref())
            .await?)
    }
}

/// Which installation of Holdfast is meant.
#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Installation")]
pub(crate) struct InstallationArgs {
    /// Holdfast's own namespace
    #[arg(short, long, env = "POD_NAMESPACE", default_value = "holdfast")]
    pub(crate) namespace: String,

    /// The name of its Deployment, Service, Lease and webhook configurations
    #[arg(long, default_value = "holdfast")]
    pub(crate) name: String,
}
