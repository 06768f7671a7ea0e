//! How a hold enters `Preparing` and `Finished`, from whichever phase.

use jiff::Timestamp;

use super::next::Next;
use super::observation::Observation;
use crate::config::Hook;
use crate::hold::{Finish, Phase, Progress, Request, Via};
use crate::hooks::call::StoredCancel;
use crate::hooks::container::HookContainer;
use crate::hooks::pre_stop::LeaveToKubelet;
use crate::hooks::steps;
use crate::text::Duration;

/// How long a caller has to come back, before Holdfast removes the pod for it.
pub(crate) const TIME_TO_COME_BACK: Duration = Duration::from_secs(10);
/// By then Holdfast has removed the pod for its caller, unless something blocks that.
pub(super) const TIME_TO_CARRY_OUT: Duration = Duration::from_secs(20);

/// Whether Holdfast repeats this request if its caller does not come back.
pub(crate) fn is_carried_out(request: &Request, hook: &Hook) -> bool {
    let may_remove = hook.remove_after_hook || request.has_left_replica_set();
    request.via.is_one_callers() && may_remove && !request.is_left_to_caller
}

pub(super) fn begin_hook(request: Request, seen: &Observation<'_>, now: Timestamp) -> Next {
    let closes_gate = seen.hook.mark_pod_not_ready && seen.has_gate && !request.gate_open;
    let waiting_for = steps::first(seen.hook, closes_gate);
    let unready = if let HookContainer::Running { unready, .. } = seen.container { unready } else { None };
    let mut request = request.lasting(Some(seen.hook.timeout), now);
    if waiting_for.is_call() && seen.hook.has_call() {
        begin_call(&mut request, seen);
    }
    Next::to(Phase::Preparing { request, waiting_for, progress: Progress { unready, ..Progress::default() } })
}

/// The call is made only once this is on the pod.
pub(super) fn begin_call(request: &mut Request, seen: &Observation<'_>) {
    if seen.leave_to_kubelet == LeaveToKubelet::AtOnce && !request.call_has_begun() {
        request.left_to_kubelet = Some("the pod is on an edge node".into());
    }
    if request.left_to_kubelet.is_some() {
        return;
    }
    let restarts =
        if let HookContainer::Running { restarts, .. } = seen.container { Some(restarts) } else { None };
    request.restarts_at_call = Some(restarts.or(request.restarts_at_call).unwrap_or(0));
    if request.cancel.is_none() && !request.must_go {
        request.cancel = StoredCancel::for_hook(seen.hook, request.reason());
    }
}

/// Starts the hook of a pod that has had its start checks before. Its gate stays as they have left it.
pub(super) fn begin_hook_again(request: Request, seen: &Observation<'_>, now: Timestamp) -> Next {
    begin_hook(Request { gate_open: seen.has_gate && !seen.is_gate_closed, ..request }, seen, now)
}

/// False if the hook has since lost its call, as nothing then says which container that went to.
pub(crate) fn has_restarted_since_call(request: &Request, seen: &Observation<'_>) -> bool {
    match (seen.container, request.restarts_at_call) {
        (HookContainer::Running { restarts, .. }, Some(at_call)) => {
            seen.hook.has_call() && restarts != at_call
        }
        _ => false,
    }
}

pub(super) fn end_hook(request: Request, finish: Finish, seen: &Observation<'_>, now: Timestamp) -> Next {
    let longest_wait = if request.must_go || request.via == Via::Mark {
        None
    } else if is_carried_out(&request, seen.hook) {
        Some(seen.hook.abandon_after.max(TIME_TO_CARRY_OUT))
    } else {
        Some(seen.hook.abandon_after)
    };
    Next::to(Phase::Finished { request: request.lasting(longest_wait, now), finish })
}
