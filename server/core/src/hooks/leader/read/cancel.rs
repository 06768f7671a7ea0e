//! `cancel`: telling a pod that was asked to prepare that it stays, and reading how that has gone.

use crate::hooks::call::{CANCEL_TIMEOUT, Call, CallOutcome, StoredCancel};
use crate::hooks::leader::output::Plan;
use crate::hooks::leader::view::View;
use crate::hooks::machine::CancelState;
use crate::k8s::object::Pod;

/// Its time counts from this leader's first attempt, so that an outage does not make it fail.
pub(super) fn state(pod: &Pod, view: &View<'_>, plan: &mut Plan) -> CancelState {
    let since = *plan.memory.cancels.entry(pod.meta.uid.clone()).or_insert(view.cx.now);
    let stored = StoredCancel::of(pod);
    let call = Call::of_cancel(pod, since, view.cx);
    let is_command = stored.as_ref().is_some_and(|stored| stored.exec);
    let error = match call.as_ref().map(|call| view.inputs.calls.get(&call.id)) {
        None if is_command => "its workload has no such command",
        // A pod that lacks the port has not had the hook's call either.
        None => return CancelState::Succeeded,
        Some(Some(CallOutcome::Succeeded)) => return CancelState::Succeeded,
        Some(outcome) => outcome.and_then(CallOutcome::error).unwrap_or("no answer"),
    };
    let end = since + CANCEL_TIMEOUT;
    if view.cx.now < end {
        plan.recheck_by([end]);
        plan.calls.extend(call.clone());
        return CancelState::UnderWay;
    }
    let field = if is_command { "exec" } else { "http" };
    CancelState::Failed {
        message: format!("gave up calling {field}.cancel after {CANCEL_TIMEOUT} (last error: {error})"),
        told: stored.and_then(|stored| stored.reason),
    }
}
