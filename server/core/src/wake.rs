//! Which workloads and nodes the leader plans again when its cache changes.

use std::collections::BTreeSet;

use crate::facts::{Cache, WatchKind};
use crate::hooks::hold::WaitingFor;
use crate::hooks::unit_of;
use crate::k8s::names::{EFFECTIVE, HOLD, RELEASE_AT, STATE};
use crate::k8s::object::{Key, Node, Object, Pod, Resource};

/// `old` has become `new` in the watch `feed`. With neither, the watch has listed again.
pub fn concerned(
    feed: WatchKind,
    old: Option<&Object>,
    new: Option<&Object>,
    cache: &Cache,
) -> BTreeSet<Key> {
    let versions = || old.into_iter().chain(new);
    let Some(meta) = versions().next().map(Object::meta) else {
        // The new list may have taken the place of the events for the leader's own writes.
        return all(cache, None);
    };
    let nodes = || versions().filter_map(|pod| pod.view::<Pod>()?.node.as_deref());
    match feed {
        WatchKind::HookedPods => {
            let mut units: BTreeSet<_> = versions().filter_map(Object::view).map(unit_of).collect();
            units
                .extend(nodes().map(Key::node).filter(|node| cache.get(node).is_some_and(is_out_of_service)));
            // One PodDisruptionBudget can cover several workloads, and its status knows nothing of hooks.
            let is_held = |pod: &Object| pod.meta().label(STATE).is_some();
            if old.is_some_and(is_held) && !new.is_some_and(is_held) {
                units.extend(hooked_pods(cache, Some(&meta.namespace)).filter(waits_for_budget).map(unit_of));
            }
            units
        }
        WatchKind::Markers => {
            nodes().flat_map(|node| held_on(node, cache).chain([Key::node(node)])).collect()
        }
        WatchKind::Namespaces if old.map(|it| &it.meta().labels) != new.map(|it| &it.meta().labels) => {
            all(cache, Some(&meta.name))
        }
        WatchKind::Nodes if !is_heartbeat(old, new) => {
            let node = (new.is_none() || versions().any(is_out_of_service)).then(|| Key::node(&meta.name));
            held_on(&meta.name, cache).chain(node).collect()
        }
        WatchKind::Namespaces | WatchKind::Nodes | WatchKind::ProtectedPods => BTreeSet::new(),
        WatchKind::DaemonSets
        | WatchKind::KruiseDaemonSets
        | WatchKind::Deployments
        | WatchKind::StatefulSets => {
            let [before, after] = [old, new].map(|it| it?.meta().annotation(EFFECTIVE));
            let may_need_markers = before != after && Resource::DAEMON_SETS.contains(&feed.resource());
            let nodes = may_need_markers.then(|| drained_nodes(cache));
            nodes.into_iter().flatten().chain([meta.key(feed.resource())]).collect()
        }
    }
}

/// Every workload in the cache and every hooked pod that has none, in one namespace or in all, and every node that
/// may need a marker or has one.
pub fn all(cache: &Cache, namespace: Option<&str>) -> BTreeSet<Key> {
    let workloads = WatchKind::WORKLOADS.into_iter().flat_map(|feed| {
        cache[feed].range(feed.resource(), namespace).map(move |it| it.meta().key(feed.resource()))
    });
    let markers = cache[WatchKind::Markers].range(Resource::Pod, None);
    let marked = markers.filter_map(|marker| marker.view::<Pod>()?.node.as_deref().map(Key::node));
    workloads
        .chain(hooked_pods(cache, namespace).map(unit_of))
        .chain(drained_nodes(cache))
        .chain(marked)
        .collect()
}

fn hooked_pods<'a>(cache: &'a Cache, namespace: Option<&str>) -> impl Iterator<Item = &'a Pod> {
    cache[WatchKind::HookedPods].range(Resource::Pod, namespace).filter_map(|pod| pod.view())
}

fn held_on(node: &str, cache: &Cache) -> impl Iterator<Item = Key> {
    let is_held_there =
        move |pod: &&Pod| pod.node.as_deref() == Some(node) && pod.meta.label(STATE).is_some();
    hooked_pods(cache, None).filter(is_held_there).map(unit_of)
}

fn drained_nodes(cache: &Cache) -> impl Iterator<Item = Key> {
    let nodes = cache[WatchKind::Nodes].range(Resource::Node, None);
    nodes.filter(|node| is_out_of_service(node)).map(|node| Key::node(&node.meta().name))
}

fn is_out_of_service(node: &Object) -> bool {
    node.view().is_some_and(Node::is_out_of_service)
}

fn waits_for_budget(pod: &&Pod) -> bool {
    pod.meta.annotation(HOLD).is_some_and(|hold| hold.contains(<&str>::from(WaitingFor::DisruptionBudget)))
}

fn is_heartbeat(old: Option<&Object>, new: Option<&Object>) -> bool {
    let [old, new] = [old, new].map(|node| {
        let Node { meta, is_ready, is_kubelet_starting, is_cordoned, taints } = node?.view()?;
        Some((is_ready, is_kubelet_starting, is_cordoned, taints, &meta.labels, meta.annotation(RELEASE_AT)))
    });
    old.is_some() && old == new
}
