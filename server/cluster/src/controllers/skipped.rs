//! Reports the pods that go with their hook not run, or with their node though they are protected.
//! Every replica does, since the leader may be the cause.

use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use holdfast_core::engine::Context;
use holdfast_core::facts::{Feed, WatchKind};
use holdfast_core::hooks::{self, Skipped};
use holdfast_core::k8s::object::Object;
use holdfast_core::rules::protect;
use jiff::Timestamp;
use tokio::time::{Instant, sleep};
use tracing::warn;

use super::replica::Replica;
use crate::changes::Change;

/// For the other watches to show that the pod's workload, namespace or node has gone too.
const SETTLING_TIME: Duration = Duration::from_secs(1);
const READ_TIMEOUT: Duration = Duration::from_secs(15);

/// A pod, the watch that has it, and its node if that is what has gone.
type Going = (Arc<Object>, WatchKind, Option<Arc<Object>>);

pub(super) async fn run(replica: &Replica) {
    let changes = replica.cluster.changes.subscribe();
    let changes = stream::unfold(changes, |mut changes| async { Some((changes.recv().await, changes)) });
    let going = changes.flat_map(|change| {
        let change = change
            .inspect_err(|error| warn!(%error, "changes were missed, so a skipped hook may not be reported"));
        stream::iter(change.map_or(Vec::new(), |change| going(change, replica)))
    });
    going.for_each_concurrent(None, |going| report(replica, going)).await;
}

fn going(change: Change, replica: &Replica) -> Vec<Going> {
    match change {
        Change { feed: Feed::Kind(feed @ WatchKind::HookedPods), old: Some(old), new }
            if !old.meta().is_terminating() =>
        {
            match new {
                Some(new) if new.meta().is_terminating() => vec![(new, feed, None)],
                // It went while the watch was down. Only the leader's cache is sure to show how far its hook had come.
                None if replica.is_leading() => vec![(old, feed, None)],
                _ => Vec::new(),
            }
        }
        Change { feed: Feed::Kind(WatchKind::Nodes), old: Some(node), new: None } => {
            replica.cluster.with_cache(|cache| {
                let node = &node;
                let going = |feed| {
                    let pods = cache[feed].on_node(&node.meta().name);
                    pods.map(move |pod| (Arc::clone(pod), feed, Some(Arc::clone(node))))
                };
                [WatchKind::HookedPods, WatchKind::ProtectedPods].into_iter().flat_map(going).collect()
            })
        }
        _ => Vec::new(),
    }
}

async fn report(Replica { cluster, recorder, identity, config, .. }: &Replica, (pod, feed, node): Going) {
    let config = Arc::clone(&config.borrow());
    let judge = || {
        cluster.settle(Instant::now() + READ_TIMEOUT, |facts| {
            let cx = Context { config: &config, identity, facts, now: Timestamp::now() };
            match &node {
                Some(node) if feed == WatchKind::ProtectedPods => {
                    protect::lost_with_node(pod.view()?, node.view()?, cx).map(Skipped::from)
                }
                Some(node) => hooks::skipped_with_node(pod.view()?, node.view()?, cx).map(Skipped::from),
                None => hooks::skipped(pod.view()?, cx),
            }
        })
    };
    // At once too, since a change that follows could make it look like a removal for another reason.
    let Some(first) = judge().await else { return };
    // The first report counts, so a replica that knows no cause of its own lets the others go first.
    sleep(if first.is_cause_known { SETTLING_TIME } else { SETTLING_TIME * 2 }).await;
    if let Some(Skipped { about, finding, .. }) = judge().await {
        recorder.once_for_all_replicas(&pod.meta().uid, &about, &finding);
    }
}
