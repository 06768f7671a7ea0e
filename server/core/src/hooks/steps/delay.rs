//! `markPodNotReady` and `delay`: the wait for traffic to move away.

use jiff::Timestamp;

use super::seam::{HookStep, Place, Running, Status};
use crate::config::Hook;
use crate::engine::Context;
use crate::hold::{Phase, Progress, Request, Unready, WaitingFor};
use crate::hooks::kinds::{Workload, last_effective};
use crate::k8s::object::Pod;
use crate::text::Duration;

/// How long the kubelet is given to report a closed gate, before the delay starts without it.
const GATE_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) struct Delay;

impl HookStep for Delay {
    fn waiting_for(&self, _: &Hook) -> WaitingFor {
        WaitingFor::Delay
    }

    fn status(&self, running: Running<'_>, place: Place) -> Status {
        let Running { pod, hook, request, progress, closes_gate, cx, .. } = running;
        let has_never_had_traffic =
            hook.mark_pod_not_ready && progress.unready == Some(Unready::SinceItsStart);
        if place == Place::Earlier || has_never_had_traffic {
            return Status::Done;
        }
        let has_yet_to_begin = place == Place::Later && !hook.delay.is_zero();
        let gate_has_yet_to_close = closes_gate && pod.in_service != Some(false);
        if has_yet_to_begin || gate_has_yet_to_close {
            return Status::Waits;
        }
        let end = start(pod, request, progress, closes_gate) + hook.delay;
        if cx.now < end { Status::WaitsUntil(end) } else { Status::Done }
    }
}

/// With a gate, the delay counts from when the pod really stopped being Ready.
fn start(pod: &Pod, request: &Request, progress: &Progress, closes_gate: bool) -> Timestamp {
    let (earliest, latest) = (request.since, request.since + GATE_TIMEOUT);
    let out_of_service_since = match pod.readiness_changed_at {
        _ if !closes_gate => earliest,
        _ if pod.is_ready => latest,
        // That time is by the node's clock.
        Some(changed) => changed.clamp(earliest, latest),
        None => earliest,
    };
    out_of_service_since.max(progress.delay_since.unwrap_or(earliest))
}

/// For `status`: when the pod's present step ends, if that is by the clock and before the deadline.
pub(crate) fn step_end(pod: &Pod, cx: Context<'_>) -> Option<Timestamp> {
    let Phase::Preparing { request, waiting_for: WaitingFor::Delay, progress } = pod.hold() else {
        return None;
    };
    let Ok(Some(workload)) = Workload::of(pod, cx) else { return None };
    let hook = last_effective(workload.meta)?;
    let closes_gate = hook.mark_pod_not_ready && pod.has_gate && !request.gate_open;
    let end = start(pod, request, progress, closes_gate) + hook.delay;
    (Some(end) < request.deadline).then_some(end)
}
