//! The arrows that leave `Preparing`.

use jiff::Timestamp;

use super::entering::{begin_call, end_hook, has_restarted_since_call};
use super::next::Next;
use super::observation::{Observation, Steps};
use crate::config::OnTimeout;
use crate::engine::{Code, Finding};
use crate::hold::{Finish, Phase, Progress, Request, Unready, Via, WaitingFor};
use crate::hooks::call::CallOutcome;
use crate::hooks::container::{Absence, HookContainer};
use crate::hooks::pre_stop::LeaveToKubelet;
use crate::hooks::steps;

pub(super) fn next(
    mut request: Request,
    shown: WaitingFor,
    progress: Progress,
    seen: &Observation<'_>,
    now: Timestamp,
) -> Next {
    if let Some(CallOutcome::NoWay(error)) = &seen.call
        && seen.leave_to_kubelet != LeaveToKubelet::Never
        && !progress.was_reached
    {
        request.left_to_kubelet.get_or_insert_with(|| format!("Holdfast cannot make it ({error})"));
    }
    let was_called = was_called(&request, shown, seen);
    let finish = |request, cut_short| {
        end_hook(request, Finish { cut_short, was_called, controller_may_take: false }, seen, now)
    };
    let pending = match &seen.steps {
        Steps::Done if let Some(event) = left_to_kubelet(&request) => {
            return finish(request, false).with(event);
        }
        Steps::Done => return finish(request, false).note(Code::HookFinished, "the preDelete hook is done"),
        Steps::DoneWithoutCall(why) => {
            return finish(request, true).warn(Code::HookFailed, format!("the hook's call failed, as {why}"));
        }
        Steps::Lost => {
            return finish(request, true)
                .warn(Code::HookCutShort, "the hook is over, as its workload is gone");
        }
        Steps::WaitFor(step) => *step,
        Steps::Unknown => shown,
    };
    if let Some((code, why)) = early_end(&request, &progress, seen) {
        return finish(request, true)
            .warn(code, format!("the hook is over, as {why}; the removal goes ahead"));
    }
    if has_restarted_since_call(&request, seen) {
        begin_call(&mut request, seen);
        let phase = Phase::Preparing {
            request,
            waiting_for: steps::call_step(seen.hook),
            progress: Progress::default(),
        };
        return Next::to(phase).note(Code::HookWaiting, "its container has restarted, so it is called again");
    }

    let had_error = pending == shown && progress.last_error.is_some();
    let progress = advance(progress, shown, pending, seen, now);
    let awaited = progress.awaited(pending);
    if request.is_due(now) && seen.hook.on_timeout == OnTimeout::Proceed {
        let message = format!("the hook reached its deadline waiting for {awaited}; the removal goes ahead");
        return finish(Request { timed_out: Some(awaited), ..request }, false)
            .warn(Code::HookTimedOut, message);
    }
    if pending.is_call() && !request.call_has_begun() {
        begin_call(&mut request, seen);
    }
    // An ordinary hook's delay and call need no Event.
    let has_begun_to_fail = progress.last_error.is_some() && !had_error;
    let waits_for_others =
        pending != shown && matches!(pending, WaitingFor::Dependents | WaitingFor::Handlers);
    let next = Next::to(Phase::Preparing { request, waiting_for: pending, progress });
    if has_begun_to_fail || waits_for_others {
        next.note(Code::HookWaiting, format!("the hook waits for {awaited}"))
    } else {
        next
    }
}

/// The Event for a hook whose other steps are done, if its call is the kubelet's.
fn left_to_kubelet(request: &Request) -> Option<Finding> {
    let why = request.left_to_kubelet.as_ref()?;
    let message =
        format!("the hook's call is left to the kubelet, which makes it when it stops the pod, as {why}");
    // At the edge that is as it should be, unless it is for a drain, which does not stop this pod.
    let is_expected = !request.call_has_begun() && request.via != Via::Drain;
    Some(if is_expected {
        Finding::progress(Code::HookLeftToKubelet, message)
    } else {
        Finding::warning(Code::HookLeftToKubelet, message)
    })
}

/// What ends a hook before its steps are done. Under `onTimeout: hold` only the loss of its node does.
fn early_end(request: &Request, progress: &Progress, seen: &Observation<'_>) -> Option<(Code, String)> {
    let may_end_early = seen.hook.on_timeout == OnTimeout::Proceed;
    match seen.container {
        HookContainer::Absent(absence @ Absence::NodeIsDown) => {
            Some((Code::HookCutShort, absence.to_string()))
        }
        _ if !may_end_early => None,
        HookContainer::Absent(_) => Some((Code::HookCutShort, "its container has exited".into())),
        _ if has_restarted_since_call(request, seen) => {
            Some((Code::HookCutShort, "its container has restarted".into()))
        }
        _ => {
            let (unready, outcome) = progress.unready.zip(seen.call.as_ref())?;
            let error = outcome.error().filter(|_| !is_answer(outcome, unready))?;
            Some((Code::HookFailed, format!("its container was not ready, and its call failed ({error})")))
        }
    }
}

/// Whether `outcome` shows that an unready container is at work. A broken version may well fail every request.
fn is_answer(outcome: &CallOutcome, unready: Unready) -> bool {
    match outcome {
        CallOutcome::Succeeded | CallOutcome::NotYet(_) => true,
        CallOutcome::Failed(_) => unready == Unready::Lately,
        CallOutcome::Waiting
        | CallOutcome::Unanswered(_)
        | CallOutcome::NotDelivered(_)
        | CallOutcome::NoWay(_) => false,
    }
}

/// Whether the call has been made to the container that runs now, and nothing says that it did not arrive.
fn was_called(request: &Request, shown: WaitingFor, seen: &Observation<'_>) -> bool {
    match &seen.call {
        _ if has_restarted_since_call(request, seen) => false,
        _ if request.left_to_kubelet.is_some() => false,
        Some(outcome) => !matches!(outcome, CallOutcome::NotDelivered(_) | CallOutcome::NoWay(_)),
        None => request.call_has_begun() && !shown.is_call(),
    }
}

fn advance(
    before: Progress,
    shown: WaitingFor,
    pending: WaitingFor,
    seen: &Observation<'_>,
    now: Timestamp,
) -> Progress {
    let new_error = seen.call.as_ref().and_then(CallOutcome::error).filter(|_| pending.is_call());
    let has_answered =
        |unready: &Unready| seen.call.as_ref().is_some_and(|outcome| is_answer(outcome, *unready));
    Progress {
        last_error: new_error.map(String::from).or(before.last_error.filter(|_| pending == shown)),
        delay_since: before.delay_since.or((pending != shown && pending == WaitingFor::Delay).then_some(now)),
        unready: before.unready.filter(|unready| !has_answered(unready)),
        was_reached: pending.is_call()
            && (before.was_reached || seen.call.as_ref().is_some_and(CallOutcome::has_reached_pod)),
    }
}
