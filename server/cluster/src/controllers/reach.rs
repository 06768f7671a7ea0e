//! Tries each hook that is new or changed, so that one that cannot be reached is reported before it is needed.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use holdfast_core::config::Hook;
use holdfast_core::engine::Finding;
use holdfast_core::facts::WatchKind;
use holdfast_core::k8s::object::{Key, Object};
use holdfast_core::reach::{self, Trial};
use jiff::Timestamp;
use tokio::net::TcpStream;
use tokio::time::{Instant, sleep, timeout};

use super::replica::Leader;

/// The cache is looked at this often, which costs no request while no hook has changed.
const PAUSE: Duration = Duration::from_secs(2);
const READ_TIMEOUT: Duration = Duration::from_secs(15);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// An Event lasts an hour, so a hook that has failed is tried and reported again before that.
const REPEAT_AFTER: Duration = Duration::from_secs(30 * 60);
const TRIALS_AT_ONCE: usize = 16;

/// The last look at one workload.
struct Look {
    /// Of the workload and of its namespace. Whether it has a hook, and a Ready pod, changes with them.
    versions: String,
    tried: Option<Hook>,
    again_at: Option<Instant>,
}

pub(super) async fn run(leader: &Leader) {
    let mut looks = BTreeMap::<Key, Look>::new();
    loop {
        sleep(PAUSE).await;
        let next = stream::iter(workloads(leader)).map(|(key, workload, versions)| {
            let last = looks.remove(&key);
            async move {
                match last.filter(|last| last.again_at.is_none_or(|time| Instant::now() < time)) {
                    Some(last) if last.versions == versions => (key, last),
                    last => (key, look(leader, &workload, versions, last).await),
                }
            }
        });
        looks = next.buffer_unordered(TRIALS_AT_ONCE).collect().await;
    }
}

fn workloads(leader: &Leader) -> Vec<(Key, Arc<Object>, String)> {
    leader.cluster.with_cache(|cache| {
        let mut all = Vec::new();
        for feed in WatchKind::WORKLOADS {
            for workload in cache[feed].range(feed.resource(), None) {
                let namespace = cache.get(&Key::namespace(&workload.meta().namespace));
                let versions =
                    namespace.into_iter().chain([&**workload]).map(|it| &*it.meta().resource_version);
                all.push((workload.meta().key(feed.resource()), Arc::clone(workload), versions.collect()));
            }
        }
        all
    })
}

async fn look(leader: &Leader, workload: &Object, versions: String, last: Option<Look>) -> Look {
    let deadline = Instant::now() + READ_TIMEOUT;
    let hook = leader.cluster.settle(deadline, |facts| reach::hook_of(workload, leader.context(facts))).await;
    if let Some(last) = last.filter(|last| last.tried == hook) {
        return Look { versions, ..last };
    }
    let trial = leader
        .cluster
        .settle(deadline, |facts| reach::trial(workload, hook.as_ref()?, leader.context(facts)));
    let Some(trial) = trial.await else { return Look { versions, tried: None, again_at: None } };
    let Some(failures) = failures(leader, &trial).await else {
        return Look { versions, tried: None, again_at: Some(Instant::now()) };
    };
    for finding in &failures {
        leader.cluster.metrics.count_finding(finding);
        leader.recorder.event_only(&trial.workload, finding);
    }
    Look { versions, tried: hook, again_at: failures.first().map(|_| Instant::now() + REPEAT_AFTER) }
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
