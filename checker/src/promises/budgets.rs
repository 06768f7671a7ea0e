//! How many pods hooks may take out of service at once.
//!
//! The measure is a `preStop` hook: a pod that is told to drain counts as one that is terminating. No second
//! cluster runs with `preStop`. The functions below say how many pods it would let go.

use holdfast_core::config::Reason;

use super::life::HookProgress;
use super::{Exception, Happening, History, PodEvent, Property, Scene};
use crate::case::{BROKEN, Kind};
use crate::holdfast::Purpose;
use crate::kubernetes::store::Pod;

/// No rollout takes a sound pod that it would not take with a `preStop` hook.
pub(super) const ROLLOUT_KEEPS_ITS_BUDGET: Property = Property {
    name: "RolloutKeepsItsBudget",
    holds: |scene, pod, happening| {
        let has_room =
            || scene.life(pod).rollout_room > 0 || rollout_room(scene, &scene.world.history, pod) > 0;
        !rollout_takes(scene, pod, happening) || scene.life(pod).is_overridden || has_room()
    },
    exceptions: &[
        Exception::RolloutInOutage,
        Exception::ForgottenWrite,
        Exception::KruiseMarksFirst,
        Exception::LongFault,
        Exception::KeptByHand,
    ],
};

/// A hook starts for an eviction only if the PodDisruptionBudget has room beside the pods that are in a hook.
pub(super) const DISRUPTION_BUDGET_HOLDS: Property = Property {
    name: "DisruptionBudgetHolds",
    holds: |scene, pod, happening| {
        !eviction_takes(scene, pod, happening) || scene.life(pod).eviction_room > 0
    },
    exceptions: &[Exception::BudgetUnread],
};

/// No more hooks run at once than `maxConcurrent`. Without it, deletes and evictions from nodes in service keep to
/// `maxUnavailable`.
pub(super) const HOOKS_TAKE_TURNS: Property = Property {
    name: "HooksTakeTurns",
    holds: |scene, pod, happening| {
        let Happening::To(_, PodEvent::Called(reason)) = happening else { return true };
        let is_callers = |reason| matches!(reason, Some(Reason::Delete | Reason::Eviction));
        let takes_turn = |pod: &Pod, reason| {
            let life = scene.life(pod);
            let is_from_node_in_service = life.request.is_some_and(|request| !request.is_drains);
            scene.hook().max_concurrent.is_some()
                || (is_callers(reason)
                    && is_from_node_in_service
                    && life.has_been_available
                    && !life.has_had_replacement)
        };
        let is_running = |other: &&Pod| {
            let mut calls = scene.world.leader.calls.iter().filter(|running| running.call.pod == other.id);
            let has_call = calls.any(
                |running| matches!(running.call.purpose, Purpose::Hook(reason) if takes_turn(other, reason)),
            );
            has_call && !scene.is_hook_over(other)
        };
        let most = scene.hook().max_concurrent.unwrap_or(scene.case.max_unavailable);
        !takes_turn(pod, reason) || scene.siblings(pod).filter(is_running).count() < most.into()
    },
    exceptions: &[Exception::ForgottenWrite],
};

/// With no fault, a caller's hook does not start while the pod that the last caller took has no available replacement.
pub(super) const CALLERS_WAIT_FOR_REPLACEMENTS: Property = Property {
    name: "CallersWaitForReplacements",
    holds: |scene, pod, happening| {
        let life = scene.life(pod);
        let is_first_call =
            matches!(happening, Happening::To(_, PodEvent::Called(Some(Reason::Delete | Reason::Eviction))))
                && life.hook == HookProgress::NotCalled;
        let takes_turn = takes_callers_turn(scene, pod) && scene.case.max_unavailable == 1;
        !is_first_call || !takes_turn || life.has_met_fault || !scene.world.history.has_vacancy(scene.now())
    },
    exceptions: &[],
};

/// Whether `pod` has served, and a caller has asked for it on a node that is in service.
pub(super) fn takes_callers_turn(scene: Scene<'_>, pod: &Pod) -> bool {
    let life = scene.life(pod);
    !pod.is_peer()
        && !scene.case.kind.is_pods()
        && life.has_been_available
        && life.request.is_some_and(|request| !request.is_drains)
}

/// Whether a rollout now takes a pod that has served, and that it had not taken before.
pub(super) fn rollout_takes(scene: Scene<'_>, pod: &Pod, happening: Happening) -> bool {
    let is_rollouts = match happening {
        Happening::To(_, PodEvent::Called(reason)) => reason == Some(Reason::Rollout),
        Happening::To(_, PodEvent::KruiseMarks) => true,
        Happening::To(_, PodEvent::Removed(remover)) => {
            scene.reason_for_removal(pod, remover) == Some(Reason::Rollout)
        }
        _ => return false,
    };
    let life = scene.life(pod);
    let goes_anyway = life.reasons.has(Reason::ScaleDown) || life.reasons.has(Reason::NodeChange);
    let has_workload = scene.store().workload.uid.is_some();
    is_rollouts && has_workload && life.has_been_available && !life.is_taken && !goes_anyway
}

/// How many pods a rollout could take, with `pod` among them, if no hook made a pod unready.
pub(super) fn rollout_room(scene: Scene<'_>, history: &History, pod: &Pod) -> u8 {
    let (case, store) = (scene.case, scene.store());
    let serves = |other: &Pod| {
        let life = history.life(other.id);
        life.has_been_available && !life.is_taken
    };
    let is_served = |place: u8| place == pod.id.place || store.at(place).any(serves);
    let replicas = store.workload.replicas;
    match case.kind {
        Kind::DaemonSet { surges: true } => {
            let stays = |other: &Pod| serves(other) && !history.life(other.id).is_told_to_drain;
            let is_broken_elder =
                |other: &Pod| other.version() == BROKEN && store.is_outdated(other) && other.id < pod.id;
            let mut beside = store.at(pod.id.place).filter(|other| other.id != pod.id);
            beside.any(|other| stays(other) || is_broken_elder(other)).into()
        }
        Kind::DaemonSet { .. } | Kind::Kruise => {
            (0..).zip(&store.nodes).all(|(place, node)| !node.matches || is_served(place)).into()
        }
        Kind::StatefulSet { .. } if case.max_unavailable > 1 => {
            let missing = (0..replicas).filter(|place| !is_served(*place)).count();
            case.max_unavailable.saturating_sub(missing as u8)
        }
        Kind::StatefulSet { is_ordered } => {
            (if is_ordered { 0 } else { pod.id.place }..replicas).all(is_served).into()
        }
        Kind::Deployment { .. } if store.workload.recreates => 1,
        Kind::Deployment { surges } => {
            let others = scene.siblings(pod).filter(|other| serves(other)).count();
            (others + usize::from(!surges) >= replicas.into()).into()
        }
        Kind::RecreatedDeployment | Kind::Pods { .. } => 1,
    }
}

/// Whether a pod under the PodDisruptionBudget is now first told to drain for an eviction.
pub(super) fn eviction_takes(scene: Scene<'_>, pod: &Pod, happening: Happening) -> bool {
    scene.case.has_budget
        && happening == Happening::To(pod.id, PodEvent::Called(Some(Reason::Eviction)))
        && scene.life(pod).hook == HookProgress::NotCalled
}

/// How many pods the PodDisruptionBudget would let go, with `pod` among them, if those in a hook had gone.
pub(super) fn eviction_room(scene: Scene<'_>, history: &History, pod: &Pod) -> u8 {
    if !scene.case.has_budget {
        return 0;
    }
    let healthy = scene
        .others(pod)
        .filter(|other| other.is_ready() && history.life(other.id).hook == HookProgress::NotCalled);
    (healthy.count() + 1).saturating_sub(scene.store().budget(scene.case).desired) as u8
}
