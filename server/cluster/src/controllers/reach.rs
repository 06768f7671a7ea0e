//! Tries each hook that is new or changed, so that one that cannot be reached is reported before it is needed.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::{StreamExt, stream};
use holdfast_core::config::Hook;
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
const TRIALS_AT_ONCE: usize = 16;

#[derive(Clone)]
enum Progress {
    Tried(Box<Hook>),
    /// It has no hook to try, or no Ready pod. Either changes with the workload's version.
    NothingToTry,
    Again,
}

pub(super) async fn run(leader: &Leader) {
    let mut seen = BTreeMap::<Key, (String, Progress)>::new();
    loop {
        sleep(PAUSE).await;
        let mut before = std::mem::take(&mut seen);
        let workloads = leader.cluster.with_cache(|cache| {
            let of = |feed: WatchKind| {
                cache[feed]
                    .range(feed.resource(), None)
                    .map(move |it| (it.meta().key(feed.resource()), it.clone()))
            };
            Vec::from_iter(WatchKind::WORKLOADS.into_iter().flat_map(of))
        });
        let looks = stream::iter(workloads).map(|(key, workload)| {
            let (last, version) = (before.remove(&key), workload.meta().resource_version.to_string());
            async move {
                let progress = match last {
                    Some((same, done @ (Progress::Tried(_) | Progress::NothingToTry))) if same == version => {
                        done
                    }
                    last => look(leader, &workload, last.map(|(_, progress)| progress)).await,
                };
                (key, (version, progress))
            }
        });
        seen = looks.buffer_unordered(TRIALS_AT_ONCE).collect().await;
    }
}

async fn look(leader: &Leader, workload: &Object, last: Option<Progress>) -> Progress {
    let is_tried = |hook: &Hook| matches!(&last, Some(Progress::Tried(tried)) if **tried == *hook);
    let found = leader.cluster.settle(Instant::now() + READ_TIMEOUT, |facts| {
        let hook = reach::hook_of(workload, leader.context(facts))?;
        Some((
            (!is_tried(&hook)).then(|| reach::trial(workload, &hook, leader.context(facts))).flatten(),
            hook,
        ))
    });
    match found.await {
        Some((_, hook)) if is_tried(&hook) => Progress::Tried(hook.into()),
        Some((Some(trial), hook)) if is_settled(leader, &trial).await => Progress::Tried(hook.into()),
        Some((Some(_), _)) => Progress::Again,
        _ => Progress::NothingToTry,
    }
}

/// Reports what fails. False if that cannot be told yet.
async fn is_settled(leader: &Leader, trial: &Trial) -> bool {
    if trial.needs_exec {
        match leader.cluster.api.may_exec(&trial.workload.key.namespace).await {
            Ok(true) => {}
            Ok(false) => leader.recorder.standing(&trial.workload, &trial.may_not_exec()),
            Err(_) => return false,
        }
    }
    for &address in &trial.addresses {
        let connected = timeout(CONNECT_TIMEOUT, TcpStream::connect(address)).await;
        match connected.unwrap_or_else(|elapsed| Err(elapsed.into())) {
            Ok(_) => {}
            Err(_) if Some(Timestamp::now()) < trial.may_be_starting_until => return false,
            Err(error) => {
                leader.recorder.standing(&trial.workload, &trial.cannot_connect(address, error.kind()))
            }
        }
    }
    true
}
