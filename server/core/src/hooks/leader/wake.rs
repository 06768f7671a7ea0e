//! Which units the leader plans again when its cache changes, and which of their pods that concerns.

use std::collections::BTreeMap;

use super::inputs::Changed;
use super::unit::unit_of;
use crate::facts::{Cache, WatchKind};
use crate::hold::{Phase, WaitingFor};
use crate::hooks::kinds::{carries_its_hook, traits_of};
use crate::k8s::names::{EFFECTIVE, RELEASE_AT};
use crate::k8s::object::{Key, Meta, Node, Object, Pod, Resource};

pub type Wakes = BTreeMap<Key, Changed>;

/// `old` has become `new` in the watch `feed`. With neither, the watch has listed again.
pub fn concerned(feed: WatchKind, old: Option<&Object>, new: Option<&Object>, cache: &Cache) -> Wakes {
    let Some(meta) = old.or(new).map(Object::meta) else {
        // The new list may have taken the place of the events for the leader's own writes.
        return all(cache, None);
    };
    let mut wakes = Wakes::new();
    match feed {
        WatchKind::HookedPods => {
            for_pod(old.and_then(Object::view), new.and_then(Object::view), cache, &mut wakes)
        }
        WatchKind::UnmarkedPods => wakes.extend(
            new.and_then(Object::view)
                .filter(|pod| carries_its_hook(pod))
                .map(|pod| (pod.key(), Changed::pod(pod))),
        ),
        WatchKind::Markers => {
            for node in old.into_iter().chain(new).filter_map(|marker| marker.view::<Pod>()?.node.as_deref())
            {
                held_pods_on(node, cache, &mut wakes);
                wake(&mut wakes, Key::node(node), Changed::default());
            }
        }
        WatchKind::Namespaces if old.map(|old| &old.meta().labels) != new.map(|new| &new.meta().labels) => {
            return all(cache, Some(&meta.name));
        }
        WatchKind::Nodes if !is_heartbeat(old, new) => {
            held_pods_on(&meta.name, cache, &mut wakes);
            if new.is_none() || old.into_iter().chain(new).any(is_out_of_service) {
                wake(&mut wakes, Key::node(&meta.name), Changed::default());
            }
        }
        _ if WatchKind::WORKLOADS.contains(&feed) => for_workload(
            meta.key(feed.resource()),
            old.map(Object::meta),
            new.map(Object::meta),
            cache,
            &mut wakes,
        ),
        _ => {}
    }
    wakes
}

/// Every workload in the cache and every hooked pod that has none, in one namespace or in all, and every node that
/// may need a marker or has one.
pub fn all(cache: &Cache, namespace: Option<&str>) -> Wakes {
    let workloads = WatchKind::WORKLOADS.into_iter().flat_map(|feed| {
        cache[feed]
            .range(feed.resource(), namespace)
            .map(move |workload| workload.meta().key(feed.resource()))
    });
    let markers = cache[WatchKind::Markers].range(Resource::Pod, None);
    let marked_nodes = markers.filter_map(|marker| marker.view::<Pod>()?.node.as_deref().map(Key::node));
    let unmarked =
        cache[WatchKind::UnmarkedPods].range(Resource::Pod, namespace).filter_map(|pod| pod.view());
    let units = workloads
        .chain(unmarked.filter(|pod| carries_its_hook(pod)).map(Pod::key))
        .chain(hooked_pods(cache, namespace).map(unit_of))
        .chain(drained_nodes(cache))
        .chain(marked_nodes);
    units.map(|unit| (unit, Changed::everything())).collect()
}

fn wake(wakes: &mut Wakes, unit: Key, changed: Changed) {
    wakes.entry(unit).or_default().merge(changed);
}

fn for_pod(old: Option<&Pod>, new: Option<&Pod>, cache: &Cache, wakes: &mut Wakes) {
    let has_vanished = new.is_none() && old.is_some_and(Pod::is_held);
    for pod in old.into_iter().chain(new) {
        let mut changed = Changed::pod(pod);
        changed.has_lost_a_pod = has_vanished && pod.has_left_replica_set();
        wake(wakes, unit_of(pod), changed);
        let node = Key::node(pod.node_name());
        if cache.get(&node).is_some_and(is_out_of_service) {
            wake(wakes, node, Changed::default());
        }
    }
    // One PodDisruptionBudget can cover several workloads, and its status knows nothing of hooks.
    let takes_room = |pod: &Pod| pod.hold().hook_has_begun_or_is_surplus();
    if let Some(old) = old.filter(|old| takes_room(old) && !new.is_some_and(takes_room)) {
        for other in hooked_pods(cache, Some(&old.meta.namespace)).filter(waits_for_budget) {
            wake(wakes, unit_of(other), Changed::default());
        }
    }
}

/// A change of its status alone concerns no pod that only waits, since each plan asks what the controller wants.
fn for_workload(key: Key, old: Option<&Meta>, new: Option<&Meta>, cache: &Cache, wakes: &mut Wakes) {
    let is_same_spec = old.zip(new).is_some_and(|(old, new)| {
        *old == Meta { resource_version: old.resource_version.clone(), ..new.clone() }
    });
    let [hook_before, hook_after] = [old, new].map(|meta| meta?.annotation(EFFECTIVE));
    if hook_before != hook_after && traits_of(key.resource).is_some_and(|traits| traits.is_skipped_by_drains)
    {
        drained_nodes(cache).for_each(|node| wake(wakes, node, Changed::default()));
    }
    wake(wakes, key, if is_same_spec { Changed::default() } else { Changed::everything() });
}

fn hooked_pods<'a>(cache: &'a Cache, namespace: Option<&str>) -> impl Iterator<Item = &'a Pod> {
    cache[WatchKind::HookedPods].range(Resource::Pod, namespace).filter_map(|pod| pod.view())
}

fn held_pods_on(node: &str, cache: &Cache, wakes: &mut Wakes) {
    let pods = cache[WatchKind::HookedPods].on_node(node).filter_map(|pod| pod.view::<Pod>());
    for pod in pods.filter(|pod| pod.is_held()) {
        wake(wakes, unit_of(pod), Changed::pod(pod));
    }
}

fn drained_nodes(cache: &Cache) -> impl Iterator<Item = Key> {
    let nodes = cache[WatchKind::Nodes].range(Resource::Node, None);
    nodes.filter(|node| is_out_of_service(node)).map(|node| Key::node(&node.meta().name))
}

fn is_out_of_service(node: &Object) -> bool {
    node.view().is_some_and(Node::is_out_of_service)
}

fn waits_for_budget(pod: &&Pod) -> bool {
    matches!(pod.hold(), Phase::Requested { waiting_for: WaitingFor::DisruptionBudget, .. })
}

fn is_heartbeat(old: Option<&Object>, new: Option<&Object>) -> bool {
    let [old, new] = [old, new].map(|node| {
        let Node { meta, is_ready, is_kubelet_starting, is_cordoned, taints } = node?.view()?;
        Some((is_ready, is_kubelet_starting, is_cordoned, taints, &meta.labels, meta.annotation(RELEASE_AT)))
    });
    old.is_some() && old == new
}
