//! Keeps what `protect` puts on pods and nodes up to date, one object at a time as they change.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use holdfast_core::facts::{Cache, Feed, Query, WatchKind};
use holdfast_core::k8s::names::TOLD_AUTOSCALERS;
use holdfast_core::k8s::object::{Key, Node, Object, Pod, Resource};
use holdfast_core::k8s::selector::Selector;
use holdfast_core::rules::protect::{self, Upkeep};
use holdfast_core::text;
use jiff::Timestamp;
use tokio::time::{Instant, sleep};
use tracing::warn;

use super::queue::{AtOnce, Next, WorkQueue};
use super::replica::Leader;
use crate::Outcome;
use crate::changes::Change;
use crate::retry::Backoff;

const READ_TIMEOUT: Duration = Duration::from_secs(15);
const AFTER_CONFLICT: Duration = Duration::from_millis(500);
const AFTER_FAILURE: Duration = Duration::from_secs(15);
const LONGEST_WAIT: Duration = Duration::from_secs(60 * 60);
const PASSES: AtOnce = AtOnce { in_all: 16, in_one_namespace: 8 };

pub(super) async fn run(leader: &Leader) {
    let queue = WorkQueue::new(PASSES);
    let pass = |key, ()| keep_up(leader, key).boxed();
    tokio::join!(listen(leader, &queue), queue.run(&pass));
}

async fn listen(leader: &Leader, queue: &WorkQueue<Key>) {
    let mut changes = leader.cluster.changes.subscribe();
    let mut keys = everything(leader).await;
    loop {
        queue.wake(keys, Duration::ZERO);
        keys = match changes.recv().await {
            Ok(change) => concerned(&change, leader),
            Err(_) if leader.config.protect.tell_autoscalers => everything(leader).await,
            Err(_) => all_cached(leader),
        };
    }
}

/// `key` is a pod's or a node's.
async fn keep_up(leader: &Leader, key: Key) -> Next {
    let planned =
        leader.cluster.settle(Instant::now() + READ_TIMEOUT, |facts| match facts.get::<Object>(&key)? {
            Some(Object::Pod(pod)) => protect::upkeep(pod, leader.context(facts)),
            Some(Object::Node(node)) => Ok(protect::upkeep_of_node(node, leader.context(facts))),
            _ => Ok(Upkeep::default()),
        });
    let Ok(Upkeep { effect, recheck }) = planned.await else {
        return Next::After(AFTER_FAILURE);
    };
    match (effect, recheck) {
        (Some(effect), _) => match leader.apply(&effect).await {
            Ok(Outcome::Gone) => Next::Rest,
            Ok(Outcome::Done | Outcome::Stale) => Next::After(AFTER_CONFLICT),
            Err(_) => Next::After(AFTER_FAILURE),
        },
        (None, Some(time)) => {
            Next::After(LONGEST_WAIT.min(text::Duration::between(Timestamp::now(), time).into()))
        }
        (None, None) => Next::Rest,
    }
}

fn concerned(Change { feed, old, new }: &Change, leader: &Leader) -> Vec<Key> {
    let (Feed::Kind(kind), Some(object)) = (feed, new.as_ref().or(old.as_ref())) else {
        return Vec::new();
    };
    let is_out_of_service =
        |node: Option<&Object>| node.and_then(Object::view).is_some_and(Node::is_out_of_service);
    let name = &object.meta().name;
    match kind {
        WatchKind::ProtectedPods => needing_upkeep([object], leader),
        WatchKind::Nodes => {
            let mut keys = Vec::from_iter(marked_node(object));
            if is_out_of_service(old.as_deref()) != is_out_of_service(new.as_deref()) {
                let on_node =
                    |cache: &Cache| needing_upkeep(cache[WatchKind::ProtectedPods].on_node(name), leader);
                keys.extend(leader.cluster.with_cache(on_node));
            }
            keys
        }
        WatchKind::Namespaces => cached(leader, Some(name)),
        _ => Vec::new(),
    }
}

fn marked_node(node: &Object) -> Option<Key> {
    protect::has_marks(node.meta()).then(|| node.meta().key(Resource::Node))
}

/// The pods and the nodes.
fn all_cached(leader: &Leader) -> Vec<Key> {
    let mut keys = cached(leader, None);
    leader.cluster.with_cache(|cache| {
        keys.extend(cache[WatchKind::Nodes].range(Resource::Node, None).filter_map(|node| marked_node(node)))
    });
    keys
}

fn needing_upkeep<'a>(pods: impl IntoIterator<Item = &'a Arc<Object>>, leader: &Leader) -> Vec<Key> {
    let may_need_it = |pod: &&Pod| {
        pod.is_active() && (leader.config.protect.tell_autoscalers || protect::has_marks(&pod.meta))
    };
    pods.into_iter().filter_map(|pod| pod.view()).filter(may_need_it).map(Pod::key).collect()
}

/// In one namespace or in all.
fn cached(leader: &Leader, namespace: Option<&str>) -> Vec<Key> {
    leader.cluster.with_cache(|cache| {
        needing_upkeep(cache[WatchKind::ProtectedPods].range(Resource::Pod, namespace), leader)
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
