//! What a hook's author relies on.

use holdfast_core::engine::Code;

use super::life::HookProgress;
use super::{Exception, Happening, PodEvent, Property, Scene};
use crate::case::Fault;
use crate::kubernetes::store::Pod;

/// A pod goes only after its own answer, its deadline or the end of its container. After a fault it may instead be reported.
pub(super) const POD_OUTLASTS_ITS_HOOK: Property = Property {
    name: "PodOutlastsItsHook",
    holds: |scene, pod, happening| {
        let Happening::To(_, PodEvent::Removed(remover)) = happening else { return true };
        let has_reason =
            scene.reason_for_removal(pod, remover).is_some_and(|reason| scene.hook().is_for(reason));
        !has_reason
            || !pod.is_running
            || !scene.has_hook(pod)
            || scene.is_hook_over(pod)
            || scene.is_hook_cut_short(pod)
            || is_reported_after_fault(scene, pod)
    },
    exceptions: &[Exception::NotLabelledYet, Exception::Duplicate, Exception::EvictionInOutage],
};

/// No hook is called for a reason outside `reasons`, or with one that is not true. Only a fault leaves it out.
pub(super) const REASON_IS_TRUE: Property = Property {
    name: "ReasonIsTrue",
    holds: |scene, pod, happening| match happening {
        Happening::To(_, PodEvent::Called(Some(reason))) => {
            scene.hook().is_for(reason) && scene.life(pod).reasons.has(reason)
        }
        Happening::To(_, PodEvent::Called(None)) => {
            scene.hook().reasons.is_none() && scene.life(pod).has_met_fault
        }
        _ => true,
    },
    exceptions: &[],
};

/// With no fault, no hook is reported as timed out before its deadline, nor as skipped if it ran to its end.
pub(super) const REPORT_IS_TRUE: Property = Property {
    name: "ReportIsTrue",
    holds: |scene, pod, happening| {
        let life = scene.life(pod);
        match (happening, life.hook) {
            _ if life.has_met_fault => true,
            (Happening::To(_, PodEvent::Reported(Code::HookTimedOut)), progress) => {
                matches!(progress, HookProgress::Called { deadline } if deadline <= scene.now())
            }
            (Happening::To(_, PodEvent::Reported(Code::HookSkipped)), _) => {
                !scene.is_hook_over(pod) || scene.is_hook_cut_short(pod) || life.has_restarted_before_call
            }
            (Happening::To(_, PodEvent::Reported(Code::HoldNotRecorded)), _) => false,
            _ => true,
        }
    },
    exceptions: &[],
};

/// A call is left to the kubelet only if Holdfast cannot make it and the kubelet has it. Then Holdfast calls no edge pod.
pub(super) const KUBELET_IS_THE_LAST_RESORT: Property = Property {
    name: "KubeletIsTheLastResort",
    holds: |scene, pod, happening| match happening {
        Happening::To(_, PodEvent::Reported(Code::HookLeftToKubelet)) => {
            scene.has_kubelet_to_fall_back_on(pod)
        }
        Happening::To(_, PodEvent::Called(_)) => {
            !(scene.node_of(pod).is_edge && scene.has_kubelet_to_fall_back_on(pod))
        }
        _ => true,
    },
    exceptions: &[],
};

/// Under `markPodNotReady`, a pod is out of its Services for the hook's `delay` before it is first called.
pub(super) const GATE_CLOSES_FIRST: Property = Property {
    name: "GateClosesFirst",
    holds: |scene, pod, happening| {
        let life = scene.life(pod);
        let is_first_call = matches!(happening, Happening::To(_, PodEvent::Called(_)))
            && life.hook == HookProgress::NotCalled;
        // A leader whose cache lags may call a pod whose hold has just ended.
        let is_due =
            is_first_call && scene.hook().mark_pod_not_ready && pod.has_gate && pod.state().is_some();
        let has_waited =
            pod.gate.is_some_and(|gate| !gate.is_true && gate.since + scene.hook().delay <= scene.now());
        !is_due || has_waited || life.has_met_fault
    },
    exceptions: &[Exception::GateWouldDoHarm],
};

/// A report of a removal during an outage counts only under `failurePolicy: Ignore`.
fn is_reported_after_fault(scene: Scene<'_>, pod: &Pod) -> bool {
    let life = scene.life(pod);
    life.is_reported
        && life.has_met_fault
        && (scene.hook().fails_open() || !scene.has(Fault::Outage) || life.has_timed_out)
}
