//! What the leader plans at a time: a workload with its pods, a pod that has no workload, or a node.

use crate::engine::Context;
use crate::hooks::kinds::Workload;
use crate::k8s::names::HOOKED;
use crate::k8s::object::{Key, Pod, Resource};

/// The unit that takes care of `pod`.
pub fn unit_of(pod: &Pod) -> Key {
    Workload::key_of(pod).unwrap_or_else(|| pod.key())
}

/// The hooked pods in the cache that `unit` takes care of.
pub(super) fn pods_of<'a>(unit: &Key, cx: Context<'a>) -> Vec<&'a Pod> {
    if unit.resource == Resource::Pod {
        return Vec::from_iter(
            cx.facts
                .cached(unit)
                .filter(|pod: &&Pod| pod.meta.label(HOOKED).is_some() && unit_of(pod) == *unit),
        );
    }
    let controlled = cx.facts.hooked_pods_controlled_by(&unit.namespace, &unit.name);
    controlled.filter(|pod| Workload::is_named_by(pod, unit)).collect()
}
