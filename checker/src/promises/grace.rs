//! How long a pod has after its removal, if Holdfast gave it a `preStop` and the time to run that.

use super::life::HookProgress;
use super::{Exception, Happening, PodEvent, Property};
use crate::kubernetes::store::AUTHORS_GRACE_PERIOD;

/// A pod loses the time for its `preStop` only if its container has had its call, or after an override or an opt-out.
pub(super) const KUBELET_HAS_TIME_TO_CALL: Property = Property {
    name: "KubeletHasTimeToCall",
    holds: |scene, pod, happening| {
        let Happening::To(_, PodEvent::Terminates { grace_period }) = happening else { return true };
        let life = scene.life(pod);
        // A fault can delay the call, but not the deadline.
        let was_called_late = life.has_met_fault && life.hook != HookProgress::NotCalled;
        let has_had_call = (scene.is_hook_over(pod) || was_called_late)
            && !life.has_restarted_since_hook
            && !matches!(life.hook, HookProgress::CutShort { .. });
        grace_period == pod.grace_period
            || (grace_period == AUTHORS_GRACE_PERIOD && (!scene.has_hook(pod) || has_had_call))
    },
    exceptions: &[],
};

/// With no fault, a pod whose hook is over or overridden does not get the hook's `timeout` a second time.
pub(super) const TIMEOUT_IS_GIVEN_ONCE: Property = Property {
    name: "TimeoutIsGivenOnce",
    holds: |scene, pod, happening| {
        let Happening::To(_, PodEvent::Terminates { grace_period }) = happening else { return true };
        let life = scene.life(pod);
        // A controller that is never held may come before the leader has recorded the end.
        let is_recorded = !scene.case.kind.is_pods() || pod.state() == Some("ReadyToDelete");
        let is_over = scene.has_hook(pod)
            && is_recorded
            && scene.is_hook_over(pod)
            && pod.restarts == 0
            && !scene.is_hook_cut_short(pod);
        grace_period == AUTHORS_GRACE_PERIOD || life.has_met_fault || !(is_over || life.is_overridden)
    },
    exceptions: &[Exception::HoldfastMayNotRemove],
};
