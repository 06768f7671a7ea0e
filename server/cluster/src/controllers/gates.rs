//! Opens the gates of new pods. Every replica does, so that no pod's readiness waits for an election.

use std::time::Duration;

use futures::FutureExt;
use holdfast_core::engine::Effect;
use holdfast_core::facts::{Cache, Feed, WatchKind};
use holdfast_core::hooks::open_new_gate;
use holdfast_core::k8s::object::{Key, Object, Resource};
use tracing::warn;

use super::queue::{AtOnce, Next, WorkQueue};
use super::replica::Replica;
use crate::Outcome;
use crate::changes::Change;

/// A follower leaves the write to the leader for this long, so that it is usually made once.
const FOLLOWERS_WAIT: Duration = Duration::from_secs(1);
const AFTER_CONFLICT: Duration = Duration::from_millis(100);
const WRITES: AtOnce = AtOnce { in_all: 32, in_one_namespace: 16 };

pub(super) async fn run(replica: &Replica) {
    let queue = WorkQueue::new(WRITES);
    let pass = |pod, ()| open(replica, pod).boxed();
    tokio::join!(listen(replica, &queue), queue.run(&pass));
}

async fn listen(replica: &Replica, queue: &WorkQueue<Key>) {
    let cluster = &replica.cluster;
    let mut changes = cluster.changes.subscribe();
    let mut pods = cluster.with_cache(all_closed);
    loop {
        queue.wake(pods, if replica.is_leading() { Duration::ZERO } else { FOLLOWERS_WAIT });
        pods = match changes.recv().await {
            Ok(Change { feed: Feed::Kind(WatchKind::HookedPods), new: Some(pod), .. }) => {
                Vec::from_iter(opening(&pod).map(|effect| effect.target.key))
            }
            Ok(_) => Vec::new(),
            Err(_) => cluster.with_cache(all_closed),
        };
    }
}

async fn open(replica: &Replica, pod: Key) -> Next {
    let effect = replica.cluster.with_cache(|cache| opening(cache[WatchKind::HookedPods].get(&pod)?));
    let Some(mut effect) = effect else { return Next::Rest };
    // The scheduler and the kubelet are writing to the pod too, and only a leader closes gates.
    if replica.is_leading() {
        effect.target.resource_version.clear();
    }
    match replica.cluster.apply(&effect).await {
        Ok(Outcome::Done | Outcome::Gone) => Next::Rest,
        Ok(Outcome::Stale) => Next::After(AFTER_CONFLICT),
        Err(error) => {
            warn!(%pod, %error, "a gate cannot be opened");
            Next::Retry
        }
    }
}

/// The write that opens the pod's gate, if that is new and closed.
fn opening(pod: &Object) -> Option<Effect> {
    open_new_gate(pod.view()?)
}

fn all_closed(cache: &Cache) -> Vec<Key> {
    let pods = cache[WatchKind::HookedPods].range(Resource::Pod, None);
    pods.filter_map(|pod| opening(pod)).map(|effect| effect.target.key).collect()
}
