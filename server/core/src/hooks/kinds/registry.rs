//! The kinds that can have hooks.

use super::seam::{Kind, Traits};
use super::{daemon_set, deployment, kruise, pod, stateful_set};
use crate::k8s::object::{Pod, Resource};

/// A pod is of the first kind that has it.
pub(super) const KINDS: &[&dyn Kind] = &[
    &daemon_set::DaemonSets,
    &deployment::Deployments,
    &stateful_set::StatefulSets,
    &kruise::KruiseDaemonSets,
    &pod::Pods,
];

pub(crate) fn kind_of(pod: &Pod) -> Option<&'static dyn Kind> {
    KINDS.iter().copied().find(|kind| kind.has_pod(pod))
}

pub(crate) fn traits_of(resource: Resource) -> Option<&'static Traits> {
    KINDS.iter().map(|kind| kind.traits()).find(|traits| traits.resource == resource)
}

/// See `Traits::keeps_hook_on_pod`.
pub(crate) fn carries_its_hook(pod: &Pod) -> bool {
    kind_of(pod).is_some_and(|kind| kind.traits().keeps_hook_on_pod)
}

/// See `Traits::has_known_controller`.
pub(crate) fn has_unknown_controller(pod: &Pod) -> bool {
    kind_of(pod).is_some_and(|kind| !kind.traits().has_known_controller)
}

pub(crate) fn is_marked_by_controller(pod: &Pod) -> bool {
    kind_of(pod).is_some_and(|kind| kind.has_marked(pod))
}
