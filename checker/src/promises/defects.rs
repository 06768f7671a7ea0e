//! Faults of today's hold, which the checker finds and the tests expect.
//!
//! A run that meets one ends there. Each is the `expected_failure` of a case, whose test fails once the defect is
//! mended. Then delete it here, and its row in `docs/faults.md`.

use holdfast_core::config::Reason;
use strum::{Display, EnumIter, IntoEnumIterator};

use super::{Property, Scene, budgets, hooks, progress, service};
use crate::case::{Fault, Kind, Program, Verb};
use crate::kubernetes::controllers::{self, Request};
use crate::kubernetes::store::Pod;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Display, EnumIter)]
pub enum Defect {
    /// A hold is withdrawn or abandoned after its call, and the hook has no `cancel`.
    DrainedPodServesWithNoCancel,
    DrainedPodServesThoughCancelFails,
    /// A container that has restarted counts as unable to answer until it is ready.
    RestartedContainerGetsNoCall,
    /// A DaemonSet whose cache lags deletes a pod whose node has just come to match again, and that is admitted.
    LaggingControllerGetsPodWithNoHook,
    /// A replica that cannot read, and has yet to see a second rollout, lets a surging DaemonSet take its new pod.
    FailedReadLetsSurgeTakeNewPod,
    /// The leader allows for a write that got no answer only within that write's own workload.
    LateWriteOverrunsSharedBudget,
    /// The leader's own request for an idle pod is refused as if a stranger had made it.
    ProtectedIdlePodStallsScaleDown,
    /// The leader's dry run is refused, and only a controller's request is forgiven that.
    PolicyAgainstHoldfastBlocksCaller,
    /// The watch event for the leader's own write finds the cache up to date, so it wakes no other workload.
    OwnWriteWakesNoOtherWorkload,
    /// The holds of a Deployment that was deleted with `--cascade=orphan` are not withdrawn.
    OrphanedDeploymentKeepsHolds,
    /// A cordon makes a finished hook a drain's, which Holdfast never removes.
    CordonDisablesRemoveAfterHook,
}

impl Defect {
    /// The defect that is known to break `property` for `pod` in this very situation.
    pub(super) fn explaining(property: &Property, scene: Scene<'_>, pod: &Pod) -> Option<Self> {
        let breaks_it = |defect: &Self| defect.breaks().iter().any(|broken| broken.name == property.name);
        Self::iter().filter(breaks_it).find(|defect| defect.applies(scene, pod))
    }

    fn breaks(self) -> &'static [Property] {
        match self {
            Self::DrainedPodServesWithNoCancel | Self::DrainedPodServesThoughCancelFails => {
                &[service::SERVING_POD_IS_NOT_DRAINED, budgets::ROLLOUT_KEEPS_ITS_BUDGET]
            }
            Self::RestartedContainerGetsNoCall | Self::LaggingControllerGetsPodWithNoHook => {
                &[hooks::POD_OUTLASTS_ITS_HOOK]
            }
            Self::FailedReadLetsSurgeTakeNewPod => {
                &[hooks::POD_OUTLASTS_ITS_HOOK, budgets::ROLLOUT_KEEPS_ITS_BUDGET]
            }
            Self::LateWriteOverrunsSharedBudget => &[budgets::DISRUPTION_BUDGET_HOLDS],
            Self::ProtectedIdlePodStallsScaleDown => &[progress::COMES_TO_REST],
            Self::OrphanedDeploymentKeepsHolds => &[progress::HOOK_ENDS, progress::COMES_TO_REST],
            Self::PolicyAgainstHoldfastBlocksCaller | Self::OwnWriteWakesNoOtherWorkload => {
                &[progress::HOOK_STARTS]
            }
            Self::CordonDisablesRemoveAfterHook => &[progress::REQUEST_IS_CARRIED_OUT],
        }
    }

    fn applies(self, scene: Scene<'_>, pod: &Pod) -> bool {
        let (case, hook, life) = (scene.case, scene.hook(), scene.life(pod));
        match self {
            Self::DrainedPodServesWithNoCancel => !hook.has_cancel && has_drained_pod_in_service(scene),
            Self::DrainedPodServesThoughCancelFails => {
                case.program == Program::FailsCancel && has_drained_pod_in_service(scene)
            }
            Self::RestartedContainerGetsNoCall => pod.restarts > 0 && !life.has_been_available,
            Self::LaggingControllerGetsPodWithNoHook => {
                let wants_it_gone = |store| {
                    controllers::requests(case, store, scene.now()).contains(&Request::Delete(pod.id))
                };
                life.reasons.has(Reason::NodeChange)
                    && pod.state().is_none()
                    && wants_it_gone(scene.lagging_store())
                    && !wants_it_gone(scene.store())
            }
            Self::FailedReadLetsSurgeTakeNewPod => {
                let is_just_outdated =
                    scene.store().is_outdated(pod) && !scene.lagging_store().is_outdated(pod);
                case.kind == Kind::DaemonSet { surges: true }
                    && scene.has(Fault::FailedReads)
                    && is_just_outdated
            }
            Self::LateWriteOverrunsSharedBudget => case.has_peer && life.has_met_late_write,
            Self::ProtectedIdlePodStallsScaleDown => hook.asks_if_idle && case.is_protected,
            Self::PolicyAgainstHoldfastBlocksCaller => case.policy_refuses_holdfast && life.request.is_some(),
            Self::OwnWriteWakesNoOtherWorkload => {
                case.has_peer
                    && !hook.mark_pod_not_ready
                    && life.request.is_some_and(|request| request.verb == Verb::Evict)
            }
            Self::OrphanedDeploymentKeepsHolds => {
                case.kind.is_deployment() && scene.store().workload.uid.is_none()
            }
            Self::CordonDisablesRemoveAfterHook => {
                hook.remove_after_hook && hook.is_for(Reason::Drain) && life.reasons.has(Reason::Drain)
            }
        }
    }
}

/// A rollout counts such a pod as one that serves.
fn has_drained_pod_in_service(scene: Scene<'_>) -> bool {
    let is_in_service = |pod: &&Pod| matches!(pod.state(), None | Some("DeleteRequested"));
    scene.store().pods.iter().filter(is_in_service).any(|pod| scene.life(pod).is_told_to_drain)
}
