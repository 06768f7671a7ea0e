//! `cancel`: telling a pod that was asked to prepare that it stays, and reading how that has gone.

use crate::engine::{Code, Finding};
use crate::hold::{Membership, Request, Via};
use crate::hooks::call::{CANCEL_TIMEOUT, Call, CallOutcome, StoredCancel};
use crate::hooks::leader::memory::CancelProgress;
use crate::hooks::leader::output::Plan;
use crate::hooks::leader::view::View;
use crate::hooks::machine::CancelState;
use crate::k8s::object::Pod;

/// A `cancel` that fails costs the pod. So its time counts from this leader's first attempt, and it has failed only if
/// this leader has seen it fail.
pub(super) fn state(pod: &Pod, view: &View<'_>, plan: &mut Plan) -> CancelState {
    let now = view.cx.now;
    let since =
        match *plan.memory.cancels.entry(pod.meta.uid.clone()).or_insert(CancelProgress::TriedSince(now)) {
            CancelProgress::TriedSince(since) => since,
            CancelProgress::Succeeded => return CancelState::Succeeded,
        };
    let end = since + CANCEL_TIMEOUT;
    let stored = StoredCancel::of(pod);
    let is_command = stored.as_ref().is_some_and(|stored| stored.exec);
    let call = Call::of_cancel(pod, since, view.cx);
    let error = match call.as_ref().map(|call| view.inputs.calls.get(&call.id)) {
        None if is_command => "its workload has no such command",
        // A pod that lacks the port has not had the hook's call either.
        None | Some(Some(CallOutcome::Succeeded)) => {
            plan.memory.cancels.insert(pod.meta.uid.clone(), CancelProgress::Succeeded);
            return CancelState::Succeeded;
        }
        // No plan came in time to read the outcome.
        Some(None) if end <= now => {
            plan.memory.cancels.remove(&pod.meta.uid);
            return state(pod, view, plan);
        }
        Some(outcome) => outcome.and_then(CallOutcome::error).unwrap_or("no answer"),
    };
    if now < end {
        plan.recheck_by([end]);
        let failure = call.as_ref().and_then(|call| view.inputs.calls.get(&call.id)?.error());
        let message = failure.map(|error| {
            format!(
                "the pod's cancel has yet to succeed, and is tried for {CANCEL_TIMEOUT} (last error: {error})"
            )
        });
        plan.notice(pod, message.map(|message| Finding::progress(Code::HookWaiting, message)));
        plan.calls.extend(call);
        return CancelState::UnderWay;
    }
    let field = if is_command { "exec" } else { "http" };
    CancelState::Failed {
        message: format!("gave up calling {field}.cancel after {CANCEL_TIMEOUT} (last error: {error})"),
        told: stored.and_then(|stored| stored.reason),
        membership: membership_if_replaced(pod, view),
    }
}

/// The pod is replaced as for a delete, so that its workload is not a pod short for a whole hook. But a pod that its
/// controller is asking for needs no replacement, and the controller's deletion may be on the way.
fn membership_if_replaced(pod: &Pod, view: &View<'_>) -> Membership {
    if pod.hold().request().is_some_and(|request| request.via == Via::Controller) {
        return Membership::Member;
    }
    let delete = Request::holdfasts_own(Via::Delete, view.hook.on_timeout, view.cx.now);
    view.controller.membership_in_hook(pod, &delete, view.hook).unwrap_or(Membership::Member)
}
