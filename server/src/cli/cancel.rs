//! `holdfast cancel`.

use anyhow::{Context, bail};
use holdfast_cluster::{Outcome, events};
use holdfast_core::hold::Via;
use holdfast_core::hooks::{Cancellation, cancel};
use holdfast_core::k8s::object::Pod;

use super::session::Session;
use super::target::{PodArgs, read_pod};
use super::{Exit, output};
use crate::flags::ClusterArgs;

/// How often a pod is read again because it changed before the write.
pub(super) const TRIES: usize = 8;

/// Withdraw a pod's hold, and put it back in service
///
/// This takes the right to patch pods. With that for pods/status too, it works while Holdfast is down. A caller that keeps
/// asking, such as a rollout, starts a new hold. A pod whose hook has no `cancel` is kept as it is, though it has been told to drain.
/// Exits 1 for a pod that cannot stay: Kruise has marked it, or it has left a ReplicaSet that is gone.
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:\n  holdfast cancel pod/agent-x7k2p -n logging")]
pub(crate) struct Args {
    #[command(flatten)]
    pod: PodArgs,
    #[command(flatten)]
    cluster: ClusterArgs,
}

pub(crate) async fn run(args: Args) -> anyhow::Result<Exit> {
    let (cluster, key) = args.pod.connect(&args.cluster).await?;
    let caller = cluster.api().whoami().await?;
    let session = Session::without_config(cluster.api());
    for _ in 0..TRIES {
        let pod = read_pod(&cluster, &key).await?;
        let Cancellation { effect, stays_drained } = match session
            .settle(|cx| cancel(&pod, &caller.username, cx))
            .await
        {
            _ if pod.meta.is_terminating() => {
                output::error(format_args!("pod {key} is terminating already, and that has no way back"));
                return Ok(Exit::No);
            }
            Ok(Some(cancellation)) => cancellation,
            Ok(None) => return output::print_line(format_args!("pod {key} is not held")).map(|()| Exit::Yes),
            Err(error) => {
                output::error(format_args!("cannot cancel the hold of pod {key}: {error}"));
                return Ok(Exit::No);
            }
        };
        let result = match cluster.apply(&effect).await {
            Ok(Outcome::Done) => "is back in service",
            Ok(_) => continue,
            // The gate is in the pod's status, which the role `edit` may not write.
            Err(error)
                if error.code() == Some(403) && is_withdrawn(&pod, &read_pod(&cluster, &key).await?) =>
            {
                "is no longer held, and Holdfast puts it back in its Services"
            }
            Err(error) => return Err(error).with_context(|| format!("cannot cancel the hold of pod {key}")),
        };
        // It fails quietly: an Event takes a right that the cancelling itself does not.
        events::record_once(&cluster, "cli", &effect).await;
        output::print_line(format_args!("pod {key} {result}"))?;
        if stays_drained {
            output::warn("it has been told to drain, and its hook has no cancel, so it may take no work");
        }
        if pod.hold().request().is_some_and(|request| request.via == Via::Controller) {
            output::warn("its controller will ask again, unless the change behind that is undone");
        }
        return Ok(Exit::Yes);
    }
    bail!("pod {key} kept changing: try again")
}

/// A caller that keeps asking may have begun a new hold already.
fn is_withdrawn(before: &Pod, after: &Pod) -> bool {
    let held_since = |pod: &Pod| pod.hold().request().map(|request| request.since);
    held_since(after).is_none() || held_since(after) != held_since(before)
}
