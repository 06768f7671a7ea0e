//! `cancel`: telling a pod that was asked to prepare that it stays.
//!
//! This goes by the pod's annotation alone, so it follows however the hold ended, and whoever ended it.

use super::pass::Plan;
use crate::engine::{Code, Context, Effect, Finding, PodEdit};
use crate::hooks::call::{CANCEL_TIMEOUT, Call, CallOutcome, needs_cancel_command};
use crate::hooks::hold::is_cancel_due;
use crate::k8s::names::CANCEL;
use crate::k8s::object::Pod;

pub(super) fn calls(pods: &[&Pod], cx: Context<'_>, plan: &mut Plan) {
    let began = std::mem::take(&mut plan.memory.cancels);
    for pod in pods.iter().filter(|pod| is_cancel_due(pod)) {
        let since = began.get(&pod.meta.uid).copied().unwrap_or(cx.now);
        plan.memory.cancels.insert(pod.meta.uid.clone(), since);
        let call = Call::of_cancel(pod, since, cx);
        let error = match call.as_ref().map(|call| plan.memory.calls.get(&call.id)) {
            None => needs_cancel_command(pod).then_some("its workload has no such command"),
            Some(None | Some(CallOutcome::Waiting)) => Some("no answer"),
            Some(Some(outcome)) => outcome.error(),
        };
        if error.is_some() && cx.now < since + CANCEL_TIMEOUT {
            plan.calls.extend(call);
            plan.recheck_by(Some(since + CANCEL_TIMEOUT), cx.now);
        } else if plan.effects.iter().all(|effect| effect.target.uid != pod.meta.uid) {
            let field = if needs_cancel_command(pod) { "exec" } else { "http" };
            let text =
                |it| format!("gave up calling {field}.cancel after {CANCEL_TIMEOUT} (last error: {it})");
            let event = error.map(|error| Finding::warning(Code::CancelFailed, text(error)));
            let edit = PodEdit { annotations: vec![(CANCEL, None)], ..PodEdit::default() };
            plan.effects.extend(edit.on(pod).map(|effect| Effect { event, ..effect }));
        }
    }
}
