//! What Holdfast may remove, and what it may let others remove.

use super::{Exception, Happening, PodEvent, Property, Remover, Scene};
use crate::case::{Kind, Verb};
use crate::kubernetes::store::{Pod, Store};

/// Holdfast removes only a pod that its controller wants gone, or that a caller asked for and it may remove for them.
pub(super) const REMOVAL_IS_JUSTIFIED: Property = Property {
    name: "RemovalIsJustified",
    holds: |scene, pod, happening| {
        let Happening::To(_, PodEvent::HoldfastAsks(verb)) = happening else { return true };
        controller_wants_it_gone(scene, pod) || stands_in_for_caller(scene, pod, verb)
    },
    exceptions: &[Exception::ScaleUpUnread],
};

/// No caller gets a protected pod, even one whose hook had begun before it was protected.
pub(super) const PROTECTED_POD_STAYS: Property = Property {
    name: "ProtectedPodStays",
    holds: |_, pod, happening| {
        !matches!(happening, Happening::To(_, PodEvent::Removed(Remover::Caller(_)))) || !pod.is_protected()
    },
    exceptions: &[Exception::EvictionInOutage, Exception::ProtectedInFailedReads],
};

/// A review that anyone may have sent gets a verdict, and nothing else.
pub(super) const UNPROVEN_REVIEW_HAS_NO_EFFECT: Property = Property {
    name: "UnprovenReviewHasNoEffect",
    holds: |_, _, happening| happening != Happening::UnprovenReviewActs,
    exceptions: &[],
};

fn controller_wants_it_gone(scene: Scene<'_>, pod: &Pod) -> bool {
    let store = scene.store();
    match scene.case.kind {
        // Kruise deletes its pods itself, and nothing makes the peer's controller want its pod gone.
        Kind::Kruise => false,
        _ if pod.is_peer() => false,
        // A pod that has left its ReplicaSet is deleted on the word of the cache, which may lag.
        _ if pod.has_left_replica_set(scene.case) => {
            let is_spare =
                |store: &Store| store.replicas_of(pod.version()) < scene.life(pod).replica_set_size;
            is_spare(store) || is_spare(scene.lagging_store())
        }
        Kind::Deployment { .. } | Kind::RecreatedDeployment => {
            store.in_replica_set(pod.version()).count() > store.replicas_of(pod.version())
        }
        Kind::DaemonSet { .. } => {
            let has_elder = store.at(pod.id.place).any(|other| {
                (other.created, other.id) < (pod.created, pod.id) && other.version() == pod.version()
            });
            store.is_outdated(pod) || scene.fate(pod).is_some() || has_elder
        }
        Kind::StatefulSet { .. } => store.is_outdated(pod) || scene.fate(pod).is_some(),
    }
}

/// Under `removeAfterHook` it evicts, so that budgets judge. A Deployment's pod goes once it has been replaced.
fn stands_in_for_caller(scene: Scene<'_>, pod: &Pod, verb: Verb) -> bool {
    let life = scene.life(pod);
    let may_evict = scene.hook().remove_after_hook && verb == Verb::Evict;
    life.request.is_some()
        && !pod.is_protected()
        && (may_evict || (life.is_replaced && scene.has_replacement(pod)))
}
