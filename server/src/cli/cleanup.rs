//! `holdfast cleanup`.

use anyhow::{Context, anyhow};
use holdfast_cluster::Cluster;
use holdfast_cluster::cleanup::{self, Cleaned};
use holdfast_cluster::metrics::Metrics;
use holdfast_cluster::wind_down::{FORCE_CLEANUP, WindDown};
use holdfast_core::config::Config;
use holdfast_core::hooks::{Action, Call};
use holdfast_core::k8s::object::{Name, Pod};
use holdfast_core::reports::uninstall::UnfinishedHook;

use super::installation::Installation;
use super::{Exit, output};
use crate::flags::{ClusterArgs, InstallationArgs};

/// Unregister and stop Holdfast, and remove all that it put on workloads
///
/// First it waits for the hooks that run. If one is still unfinished after that, it names the pod, removes nothing
/// and exits 1.
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// Call the cancel of the pods that were preparing, and stay. For http this needs a route to pod IPs, as the chart's Job has
    #[arg(long)]
    call_pods: bool,

    /// How long to wait for the hooks that run. No new one starts meanwhile
    #[arg(long, value_name = "DURATION", default_value = "2m")]
    wait: holdfast_core::text::Duration,

    /// Cut short the hooks that are unfinished after the wait
    #[arg(long)]
    force: bool,

    #[command(flatten)]
    installation: InstallationArgs,
    #[command(flatten)]
    cluster: ClusterArgs,
}

pub(crate) async fn run(args: Args) -> anyhow::Result<Exit> {
    let cluster = Cluster::new(args.cluster.connect().await?, Metrics::default(), None);
    let InstallationArgs { namespace, name } = &args.installation;
    let wind_down = WindDown::begin(&cluster, namespace, name, args.wait.into()).await;
    let wind_down = wind_down.context("could not ask the leader to start no new hook")?;
    let waited = tokio::select! {
        waited = wind_down.wait() => waited.context("could not wait for the hooks that run"),
        _ = tokio::signal::ctrl_c() => Err(anyhow!("interrupted, and nothing was removed")),
    };
    match waited {
        Ok(unfinished) if unfinished.is_empty() || args.force || wind_down.is_forced => {
            for (pod, _) in &unfinished {
                output::warn(format_args!("the hook of pod {} is cut short", pod.key()));
            }
            wind_down.report_cut_short(unfinished.iter().map(|(pod, _)| pod)).await;
            remove_holdfast(&cluster, &args).await.map(|()| Exit::Yes)
        }
        waited => {
            let has_leader = wind_down.has_leader;
            if let Err(error) = wind_down.call_off().await {
                output::warn(format_args!("no new hook starts until 30s after the end of --wait: {error}"));
            }
            explain_refusal(&waited?, has_leader, &args.installation);
            Ok(Exit::No)
        }
    }
}

fn explain_refusal(unfinished: &[(Pod, UnfinishedHook)], has_leader: bool, installation: &InstallationArgs) {
    let count = unfinished.len();
    output::error(format_args!(
        "nothing was removed, because that would cut {count} preDelete hook(s) short:"
    ));
    for (pod, hook) in unfinished {
        output::note(format_args!("  the hook of pod {} {hook}", pod.key()));
    }
    output::note(if has_leader {
        "Try again when `holdfast status -A` shows that they have ended."
    } else {
        "Holdfast has no leader, so they cannot end until it is running again."
    });
    let (namespace, name) = (Name(&installation.namespace), Name(&installation.name));
    output::note("To cut them short, run `holdfast cleanup` with --force, or repeat `helm uninstall` after:");
    output::note(format_args!("  kubectl annotate lease {name} -n {namespace} {FORCE_CLEANUP}=true"));
    output::note(
        "To keep Holdfast after a failed `helm uninstall`, run `helm rollback` to the release's last revision.",
    );
}

async fn remove_holdfast(cluster: &Cluster, args: &Args) -> anyhow::Result<()> {
    let cancel = async |call: Call| {
        let called = if args.call_pods {
            cleanup::call(cluster, &call).await
        } else {
            Err("--call-pods is not set".into())
        };
        if let Err(why) = called {
            let field = match call.action {
                Action::Http(_) => "http.cancel",
                Action::Exec(_) => "exec.cancel",
            };
            output::warn(format_args!(
                "pod {} was told to prepare, and has not got {field}: {why}",
                call.id.pod
            ));
        }
    };
    let installed =
        Installation::find(cluster.api(), Some(&args.installation.namespace)).await.ok().flatten();
    let installed = installed.and_then(|installation| installation.config().ok());
    let config = installed.map_or_else(Config::unknown, Config::unknown_but_for_profiles_of);
    let Cleaned { pods, daemon_sets, other_workloads, may_have_missed_some } =
        cleanup::run(cluster, &args.installation.namespace, &args.installation.name, &config, cancel).await?;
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
