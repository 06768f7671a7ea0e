//! Tries each hook that is new or changed, so that one that cannot be reached is reported before it is needed.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::FutureExt;
use holdfast_core::config::Hook;
use holdfast_core::engine::Finding;
use holdfast_core::facts::{Feed, WatchKind};
use holdfast_core::hooks::reach::{self, Trial};
use holdfast_core::k8s::object::{Key, Object};
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::net::TcpStream;
use tokio::time::{Instant, timeout};

use super::queue::{AtOnce, Next, WorkQueue};
use super::replica::Leader;
use crate::changes::Change;

/// A workload is looked at no more often than this, however fast its status changes.
const PAUSE: Duration = Duration::from_secs(2);
const READ_TIMEOUT: Duration = Duration::from_secs(15);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// An Event lasts an hour, so a hook that has failed is tried and reported again before that.
const REPEAT_AFTER: Duration = Duration::from_secs(30 * 60);
const TRIALS: AtOnce = AtOnce { in_all: 16, in_one_namespace: 8 };

/// The last trial of one workload's hook.
struct Tried {
    hook: Hook,
    /// `None` if the hook could be reached.
    again_at: Option<Instant>,
}

pub(super) async fn run(leader: &Leader) {
    let (queue, tried) = (WorkQueue::new(TRIALS), Mutex::default());
    let pass = |workload, ()| look(leader, workload, &tried).boxed();
    tokio::join!(listen(leader, &queue), queue.run(&pass));
}

/// Whether a workload has a hook, and a Ready pod, changes only with the workload or its namespace.
async fn listen(leader: &Leader, queue: &WorkQueue<Key>) {
    let mut changes = leader.cluster.changes.subscribe();
    queue.wake(workloads(leader, None), PAUSE);
    loop {
        let Ok(Change { feed, old, new }) = changes.recv().await else {
            queue.wake(workloads(leader, None), PAUSE);
            continue;
        };
        let (Feed::Kind(kind), Some(object)) = (feed, new.or(old)) else { continue };
        if kind == WatchKind::Namespaces {
            queue.wake(workloads(leader, Some(&object.meta().name)), PAUSE);
        } else if WatchKind::WORKLOADS.contains(&kind) {
            queue.wake([object.meta().key(kind.resource())], PAUSE);
        }
    }
}

/// In one namespace or in all.
fn workloads(leader: &Leader, namespace: Option<&str>) -> Vec<Key> {
    leader.cluster.with_cache(|cache| {
        let of_kind = |kind: WatchKind| {
            cache[kind]
                .range(kind.resource(), namespace)
                .map(move |workload| workload.meta().key(kind.resource()))
        };
        WatchKind::WORKLOADS.into_iter().flat_map(of_kind).collect()
    })
}

async fn look(leader: &Leader, key: Key, tried: &Mutex<BTreeMap<Key, Tried>>) -> Next {
    let last = tried.lock().remove(&key);
    let workload = leader
        .cluster
        .with_cache(|cache| WatchKind::of(key.resource).find_map(|kind| cache[kind].get(&key).cloned()));
    let Some(workload) = workload else { return Next::Rest };
    let workload: &Object = &workload;
    let deadline = Instant::now() + READ_TIMEOUT;
    let hook = leader.cluster.settle(deadline, |facts| reach::hook_of(workload, leader.context(facts))).await;
    let Some(hook) = hook else { return Next::Rest };

    let still_stands =
        |last: &Tried| last.hook == hook && last.again_at.is_none_or(|time| Instant::now() < time);
    let again_at = match last.filter(still_stands) {
        Some(last) => last.again_at,
        None => {
            let trial =
                leader.cluster.settle(deadline, |facts| reach::trial(workload, &hook, leader.context(facts)));
            let Some(trial) = trial.await else { return Next::Rest };
            let Some(failures) = failures(leader, &trial).await else { return Next::After(PAUSE) };
            for finding in &failures {
                leader.cluster.metrics.count_finding(finding);
                leader.recorder.event_only(&trial.workload, finding);
            }
            failures.first().map(|_| Instant::now() + REPEAT_AFTER)
        }
    };
    tried.lock().insert(key, Tried { hook, again_at });
    again_at.map_or(Next::Rest, |time| Next::After(time - Instant::now()))
}

/// `None` if that cannot be told yet.
async fn failures(leader: &Leader, trial: &Trial) -> Option<Vec<Finding>> {
    let mut failures = Vec::new();
    if trial.needs_exec && !leader.cluster.api.may_exec(&trial.workload.key.namespace).await.ok()? {
        failures.push(trial.may_not_exec());
    }
    for &address in &trial.addresses {
        let connected = timeout(CONNECT_TIMEOUT, TcpStream::connect(address)).await;
        match connected.unwrap_or_else(|elapsed| Err(elapsed.into())) {
            Ok(_) => {}
            Err(_) if Some(Timestamp::now()) < trial.may_be_starting_until => return None,
            Err(error) => failures.push(trial.cannot_connect(address, error.kind())),
        }
    }
    Some(failures)
}
