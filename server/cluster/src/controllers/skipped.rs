//! Reports the pods that go with their hook not run. Every replica does, since the leader may be the cause.

use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, future, stream};
use holdfast_core::engine::Context;
use holdfast_core::facts::WatchKind;
use holdfast_core::hooks;
use holdfast_core::k8s::object::Object;
use jiff::Timestamp;
use tokio::time::{Instant, sleep};
use tracing::warn;

use super::replica::Replica;
use crate::cluster::Change;

/// For the other watches to show that the pod's workload, namespace or node has gone too.
const SETTLING_TIME: Duration = Duration::from_secs(1);
const READ_TIMEOUT: Duration = Duration::from_secs(15);

pub(super) async fn run(replica: &Replica) {
    let changes = replica.cluster.changes.subscribe();
    let changes = stream::unfold(changes, |mut changes| async { Some((changes.recv().await, changes)) });
    let going = changes.filter_map(|change| {
        future::ready(match change {
            Ok(Change { feed: WatchKind::HookedPods, old: Some(old), new: Some(new) }) => {
                (new.meta().is_terminating() && !old.meta().is_terminating()).then_some(new)
            }
            // It went while the watch was down. Only the leader's cache is sure to show how far its hook had come.
            Ok(Change { feed: WatchKind::HookedPods, old: Some(old), new: None }) => {
                (replica.is_leading() && !old.meta().is_terminating()).then_some(old)
            }
            Ok(_) => None,
            Err(error) => {
                warn!(%error, "changes were missed, so a skipped hook may not be reported");
                None
            }
        })
    });
    going.for_each_concurrent(None, |pod| report(replica, pod)).await;
}

async fn report(Replica { cluster, recorder, identity, config, .. }: &Replica, pod: Arc<Object>) {
    sleep(SETTLING_TIME).await;
    let config = Arc::clone(&config.borrow());
    let found = cluster.settle(Instant::now() + READ_TIMEOUT, |facts| {
        hooks::skipped(pod.view()?, Context { config: &config, identity, facts, now: Timestamp::now() })
    });
    if let Some((workload, finding)) = found.await {
        recorder.once_for_all_replicas(&pod.meta().uid, &workload, &finding);
    }
}
