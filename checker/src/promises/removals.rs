//! What Holdfast may remove, and what it may let others remove.

use holdfast_core::config::Reason;

use super::{Exception, Happening, PodEvent, Property, Remover, Scene};
use crate::case::{Kind, Verb};
use crate::kubernetes::store::{Pod, Store};

/// Holdfast removes only a pod that its controller wants gone, that a caller asked for, or that cannot stay.
pub(super) const REMOVAL_IS_JUSTIFIED: Property = Property {
    name: "RemovalIsJustified",
    holds: |scene, pod, happening| {
        let Happening::To(_, PodEvent::HoldfastAsks(verb)) = happening else { return true };
        if scene.case.kind == (Kind::Pods { have_owner: false }) {
            // Nothing would replace it.
            return false;
        }
        controller_wants_it_gone(scene, pod)
            || stands_in_for_caller(scene, pod, verb)
            || cannot_stay(scene, pod)
    },
    exceptions: &[Exception::ScaleUpUnread, Exception::ForgottenWrite],
};

/// No caller gets a protected pod, even one whose hook had begun before it was protected.
pub(super) const PROTECTED_POD_STAYS: Property = Property {
    name: "ProtectedPodStays",
    holds: |_, pod, happening| {
        !matches!(happening, Happening::To(_, PodEvent::Removed(Remover::Caller(_)))) || !pod.is_protected()
    },
    exceptions: &[Exception::EvictionInOutage, Exception::ProtectedInFailedReads],
};

/// With no fault, a scale-down takes a protected pod only if it has no other to take.
pub(super) const PROTECTED_POD_GOES_LAST: Property = Property {
    name: "ProtectedPodGoesLast",
    holds: |scene, pod, happening| {
        let life = scene.life(pod);
        let is_taken = happening == Happening::To(pod.id, PodEvent::Called(Some(Reason::ScaleDown)));
        let could_go_instead = |other: &Pod| {
            other.version() == pod.version()
                && !other.is_protected()
                && other.is_hooked()
                && other.state().is_none()
        };
        let has_choice = scene.case.kind.is_deployment() && scene.siblings(pod).any(could_go_instead);
        !is_taken || !life.was_protected_in_service || !has_choice || life.has_met_fault
    },
    exceptions: &[],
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
        Kind::Kruise | Kind::Pods { .. } => false,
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

/// It repeats the caller's own request.
fn stands_in_for_caller(scene: Scene<'_>, pod: &Pod, verb: Verb) -> bool {
    let life = scene.life(pod);
    let is_repeated = life.request.is_some_and(|request| match verb {
        Verb::Delete => request.verb == Verb::Delete,
        Verb::Evict => request.has_eviction,
    });
    is_repeated && !pod.is_protected() && (scene.hook().remove_after_hook || life.is_replaced)
}

/// It has been drained for good, or has left a ReplicaSet that is gone.
fn cannot_stay(scene: Scene<'_>, pod: &Pod) -> bool {
    let has_lost_its_set = pod.has_left_replica_set(scene.case)
        && scene.store().replica_sets[usize::from(pod.version())].is_none();
    let is_protected_by_hand = pod.is_protected() && !scene.case.is_protected;
    (scene.life(pod).has_no_way_back || has_lost_its_set) && !is_protected_by_hand
}
