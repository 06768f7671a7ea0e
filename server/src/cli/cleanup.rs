//! `holdfast cleanup`.

use anyhow::Context;
use holdfast_cluster::Cluster;
use holdfast_cluster::cleanup::{self, Cleaned};
use holdfast_cluster::metrics::Metrics;

use holdfast_core::hooks::{Action, Call};

use super::output;
use crate::flags::{ClusterArgs, InstallationArgs};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// Call the cancel of the pods that were preparing, and stay. For http this needs a route to pod IPs, as the chart's Job has
    #[arg(long)]
    call_pods: bool,

    /// How long to wait for the hooks that run. No new one starts meanwhile
    #[arg(long, value_name = "DURATION", default_value = "2m")]
    wait: holdfast_core::text::Duration,

    #[command(flatten)]
    installation: InstallationArgs,
    #[command(flatten)]
    cluster: ClusterArgs,
}

pub(crate) async fn run(Args { call_pods, wait, installation, cluster }: Args) -> anyhow::Result<()> {
    let cluster = Cluster::new(cluster.connect().await?, Metrics::default(), None);
    let running = cluster.wind_down(&installation.namespace, &installation.name, wait.into()).await;
    for pod in running.context("could not wait for the hooks that run")? {
        output::warn(format_args!("the hook of pod {pod} is cut short"));
    }
    let cancel = async |call: Call| {
        let called = if call_pods {
            cleanup::call(&cluster, &call).await
        } else {
            Err("--call-pods is not set".into())
        };
        if let Err(why) = called {
            output::warn(format_args!(
                "pod {} was told to prepare, and has not got {}.cancel: {why}",
                call.id.pod,
                match call.action {
                    Action::Http(_) => "http",
                    Action::Exec(_) => "exec",
                }
            ));
        }
    };
    let Cleaned { pods, daemon_sets, other_workloads, may_have_missed_some } =
        cleanup::run(&cluster, &installation.namespace, &installation.name, cancel).await?;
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
