//! Keeps what `protect` puts on pods and nodes up to date, one object at a time as they change.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::{StreamExt, stream};
use holdfast_core::facts::{Query, WatchKind};
use holdfast_core::k8s::names::TOLD_AUTOSCALERS;
use holdfast_core::k8s::object::{Key, Node, Object, Pod, Resource};
use holdfast_core::k8s::selector::Selector;
use holdfast_core::rules::protect::{self, Upkeep};
use holdfast_core::text;
use jiff::Timestamp;
use tokio::time::{Instant, sleep, sleep_until};
use tracing::warn;

use super::replica::Leader;
use crate::Outcome;
use crate::cluster::Change;
use crate::retry::Backoff;

const READ_TIMEOUT: Duration = Duration::from_secs(15);
const AFTER_CONFLICT: Duration = Duration::from_millis(500);
const AFTER_FAILURE: Duration = Duration::from_secs(15);
const LONGEST_WAIT: Duration = Duration::from_secs(60 * 60);
const WRITES_AT_ONCE: usize = 8;

pub(super) async fn run(leader: &Leader) {
    let mut changes = leader.cluster.changes.subscribe();
    let (mut found, mut due) = (everything(leader).await, BTreeMap::<Key, Instant>::new());
    loop {
        due.extend(found.drain(..).map(|pod| (pod, Instant::now())));
        let next = due.values().min().copied();
        tokio::select! {
            biased;
            change = changes.recv() => {
                found = match change {
                    Ok(change) => concerned(&change, leader),
                    Err(_) if leader.config.protect.tell_autoscalers => everything(leader).await,
                    Err(_) => all_cached(leader),
                };
                continue;
            }
            () = sleep_until(next.unwrap_or_else(Instant::now)), if next.is_some() => {}
        }
        let now = Instant::now();
        let pods: Vec<_> = due.extract_if(.., |_, time| *time <= now).map(|(pod, _)| pod).collect();
        let waits = stream::iter(pods).map(|pod| async move { (keep_up(leader, &pod).await, pod) });
        for (wait, pod) in waits.buffer_unordered(WRITES_AT_ONCE).collect::<Vec<_>>().await {
            due.extend(wait.map(|wait| (pod, Instant::now() + wait.min(LONGEST_WAIT))));
        }
    }
}

/// How long until the pod or the node needs another look, if it does.
async fn keep_up(leader: &Leader, key: &Key) -> Option<Duration> {
    let planned =
        leader.cluster.settle(Instant::now() + READ_TIMEOUT, |facts| match facts.get::<Object>(key)? {
            Some(Object::Pod(pod)) => protect::upkeep(pod, leader.context(facts)),
            Some(Object::Node(node)) => Ok(protect::upkeep_of_node(node, leader.context(facts))),
            _ => Ok(Upkeep::default()),
        });
    let Ok(Upkeep { effect, recheck }) = planned.await else {
        return Some(AFTER_FAILURE);
    };
    match effect {
        Some(effect) => match leader.apply(&effect).await {
            Ok(Outcome::Gone) => None,
            Ok(Outcome::Done | Outcome::Stale) => Some(AFTER_CONFLICT),
            Err(_) => Some(AFTER_FAILURE),
        },
        None => recheck.map(|time| text::Duration::between(Timestamp::now(), time).into()),
    }
}

fn concerned(Change { feed, old, new }: &Change, leader: &Leader) -> Vec<Key> {
    let Some(object) = new.as_ref().or(old.as_ref()) else {
        return Vec::new();
    };
    let is_out_of_service =
        |node: Option<&Object>| node.and_then(Object::view).is_some_and(Node::is_out_of_service);
    match feed {
        WatchKind::ProtectedPods => {
            Vec::from_iter(may_need_it(object, leader).then(|| object.meta().key(Resource::Pod)))
        }
        WatchKind::Nodes => {
            let mut keys = Vec::from_iter(marked_node(object));
            if is_out_of_service(old.as_deref()) != is_out_of_service(new.as_deref()) {
                keys.extend(cached(leader, |pod| pod.node.as_ref() == Some(&object.meta().name)));
            }
            keys
        }
        WatchKind::Namespaces => cached(leader, |pod| pod.meta.namespace == object.meta().name),
        _ => Vec::new(),
    }
}

fn marked_node(node: &Object) -> Option<Key> {
    protect::has_marks(node.meta()).then(|| node.meta().key(Resource::Node))
}

/// The pods and the nodes.
fn all_cached(leader: &Leader) -> Vec<Key> {
    let mut keys = cached(leader, |_| true);
    leader.cluster.with_cache(|cache| {
        keys.extend(cache[WatchKind::Nodes].range(Resource::Node, None).filter_map(|node| marked_node(node)))
    });
    keys
}

fn may_need_it(pod: &Object, leader: &Leader) -> bool {
    pod.view().is_some_and(Pod::is_active)
        && (leader.config.protect.tell_autoscalers || protect::has_marks(pod.meta()))
}

fn cached(leader: &Leader, is_concerned: impl Fn(&Pod) -> bool) -> Vec<Key> {
    leader.cluster.with_cache(|cache| {
        let pods =
            cache[WatchKind::ProtectedPods].range(Resource::Pod, None).filter(|pod| may_need_it(pod, leader));
        pods.filter_map(|pod| pod.view()).filter(|pod| is_concerned(pod)).map(Pod::key).collect()
    })
}

/// A pod that lost its protection while no leader looked is in no cache, and would pin its node for ever.
async fn everything(leader: &Leader) -> Vec<Key> {
    let (told, mut backoff) =
        (Query::all(Resource::Pod).matching(&Selector::has(TOLD_AUTOSCALERS)), Backoff::default());
    loop {
        match leader.cluster.api.list(&told).await {
            Ok(pods) => {
                return pods
                    .iter()
                    .map(|pod| pod.meta().key(Resource::Pod))
                    .chain(all_cached(leader))
                    .collect();
            }
            Err(error) => warn!(%error, "cannot list the pods that have annotations for autoscalers"),
        }
        sleep(backoff.fail()).await;
    }
}
