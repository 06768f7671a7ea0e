//! Which workloads a change in the cache concerns.

use std::collections::BTreeSet;

use holdfast_core::facts::{Cache, WatchKind};
use holdfast_core::hooks::hold::{Hold, WaitingFor};
use holdfast_core::hooks::unit_of;
use holdfast_core::k8s::names::{PRE_DELETE, STATE};
use holdfast_core::k8s::object::{Key, Node, Object, Pod, Resource};
use jiff::Timestamp;

use crate::cluster::Change;

pub(super) fn concerned(Change { feed, old, new }: &Change, cache: &Cache) -> BTreeSet<Key> {
    let versions = || old.iter().chain(new).map(AsRef::as_ref);
    let Some(meta) = versions().next().map(Object::meta) else {
        // The new list may have taken the place of the events for the leader's own writes.
        return all(cache, None);
    };
    match feed {
        WatchKind::HookedPods => {
            // One PodDisruptionBudget can cover several workloads, and its status knows nothing of hooks.
            let has_ended = old.iter().any(|old| old.meta().label(STATE).is_some())
                && new.iter().all(|new| new.meta().label(STATE).is_none());
            let waits_for_budget = |pod: &&Pod| matches!(Hold::read(pod, Timestamp::now()), Ok(Some(hold)) if hold.waiting_for == WaitingFor::DisruptionBudget);
            let beside =
                has_ended.then(|| hooked_pods(cache, Some(&meta.namespace)).filter(waits_for_budget));
            versions().filter_map(Object::view).chain(beside.into_iter().flatten()).map(unit_of).collect()
        }
        WatchKind::DaemonSets
        | WatchKind::KruiseDaemonSets
        | WatchKind::Deployments
        | WatchKind::StatefulSets => [meta.key(feed.resource())].into(),
        WatchKind::Namespaces if versions().any(|namespace| namespace.meta().label(PRE_DELETE).is_some()) => {
            all(cache, Some(&meta.name))
        }
        WatchKind::Nodes if !is_heartbeat(old.as_deref(), new.as_deref()) => {
            let is_held_there =
                |pod: &&Pod| pod.node.as_ref() == Some(&meta.name) && pod.meta.label(STATE).is_some();
            hooked_pods(cache, None).filter(is_held_there).map(unit_of).collect()
        }
        WatchKind::Namespaces | WatchKind::Nodes | WatchKind::ProtectedPods => BTreeSet::new(),
    }
}

/// Every workload in the cache, and every hooked pod that has none, in one namespace or in all.
pub(super) fn all(cache: &Cache, namespace: Option<&str>) -> BTreeSet<Key> {
    let sets = [WatchKind::DaemonSets, WatchKind::KruiseDaemonSets]
        .into_iter()
        .chain(WatchKind::BY_CONFIG)
        .flat_map(|feed| {
            cache[feed].range(feed.resource(), namespace).map(move |set| set.meta().key(feed.resource()))
        });
    sets.chain(hooked_pods(cache, namespace).map(unit_of)).collect()
}

fn hooked_pods<'a>(cache: &'a Cache, namespace: Option<&str>) -> impl Iterator<Item = &'a Pod> {
    cache[WatchKind::HookedPods].range(Resource::Pod, namespace).filter_map(|pod| pod.view())
}

fn is_heartbeat(old: Option<&Object>, new: Option<&Object>) -> bool {
    let nodes = old.and_then(Object::view::<Node>).zip(new.and_then(Object::view::<Node>));
    nodes.is_some_and(|(old, new)| {
        (old.is_ready, old.is_kubelet_starting, &old.meta.labels, &old.taints)
            == (new.is_ready, new.is_kubelet_starting, &new.meta.labels, &new.taints)
    })
}
