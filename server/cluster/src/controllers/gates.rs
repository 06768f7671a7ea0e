//! Opens the gates of new pods. Every replica does, so that no pod's readiness waits for an election.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::{StreamExt, stream};
use holdfast_core::engine::Effect;
use holdfast_core::facts::{Cache, WatchKind};
use holdfast_core::hooks::open_new_gate;
use holdfast_core::k8s::object::{Key, Object, Resource};
use tokio::time::{Instant, sleep_until};
use tracing::warn;

use super::replica::Replica;
use crate::Outcome;
use crate::cluster::Change;
use crate::retry::Backoff;

/// A follower leaves the write to the leader for this long, so that it is usually made once.
const FOLLOWERS_WAIT: Duration = Duration::from_secs(1);
const AFTER_CONFLICT: Duration = Duration::from_millis(100);
const WRITES_AT_ONCE: usize = 16;

pub(super) async fn run(replica: &Replica) {
    let cluster = &replica.cluster;
    let mut changes = cluster.changes.subscribe();
    let (mut due, mut backoff) = (BTreeMap::<Key, Instant>::new(), Backoff::default());
    let mut found = cluster.with_cache(all_closed);
    loop {
        let turn = Instant::now() + if replica.is_leading() { Duration::ZERO } else { FOLLOWERS_WAIT };
        found.drain(..).for_each(|effect| _ = due.entry(effect.target.key).or_insert(turn));
        let next = due.values().min().copied();
        tokio::select! {
            // The changes that have come are taken in first, so that their writes are made together.
            biased;
            change = changes.recv() => {
                found = match change {
                    Ok(Change { feed: WatchKind::HookedPods, new: Some(pod), .. }) => Vec::from_iter(closed(&pod)),
                    Ok(_) => Vec::new(),
                    Err(_) => cluster.with_cache(all_closed),
                };
                continue;
            }
            () = sleep_until(next.unwrap_or(turn)), if next.is_some() => {}
        }
        let now = Instant::now();
        let keys: Vec<_> = due.extract_if(.., |_, time| *time <= now).map(|(key, _)| key).collect();
        let writes = stream::iter(keys).map(|key| async move { (open(replica, &key).await, key) });
        for (outcome, key) in writes.buffer_unordered(WRITES_AT_ONCE).collect::<Vec<_>>().await {
            let pause = match outcome {
                Some(Outcome::Done | Outcome::Gone) => {
                    backoff.reset();
                    continue;
                }
                Some(Outcome::Stale) => AFTER_CONFLICT,
                None => backoff.fail(),
            };
            due.insert(key, Instant::now() + pause);
        }
    }
}

/// `None` if the write failed.
async fn open(replica: &Replica, pod: &Key) -> Option<Outcome> {
    let Some(mut effect) = replica.cluster.with_cache(|cache| closed(cache[WatchKind::HookedPods].get(pod)?))
    else {
        return Some(Outcome::Done);
    };
    // The scheduler and the kubelet are writing to the pod too, and only a leader closes gates.
    if replica.is_leading() {
        effect.target.resource_version.clear();
    }
    replica
        .cluster
        .apply(&effect)
        .await
        .inspect_err(|error| warn!(%pod, %error, "a gate cannot be opened"))
        .ok()
}

fn closed(pod: &Object) -> Option<Effect> {
    open_new_gate(pod.view()?)
}

fn all_closed(cache: &Cache) -> Vec<Effect> {
    cache[WatchKind::HookedPods].range(Resource::Pod, None).filter_map(|pod| closed(pod)).collect()
}
