//! The hold's state machine. A pod's phase changes in [`next`] and nowhere else.
//!
//! `docs/hold.md` has the diagram. The words in quotes are its arrows.

use jiff::Timestamp;

use super::hold::Phase::{self, Drained, Finished, InService, Preparing, Requested};
use super::hold::{self, Finish, Membership, Progress, Replacement, Request, Restoring, Via, WaitingFor};
use super::observation::{Demand, Drain, Observation, Removal, Turn};
use super::steps;
use crate::config::{Hook, OnTimeout};
use crate::engine::{Code, Finding};
use crate::k8s::object::Pod;
use crate::text::{Duration, Quoted};

/// How long a controller's cache may take to show that a pod is available again.
const TIME_TO_BE_SEEN: Duration = Duration::from_secs(10);

pub(super) enum Input<'a> {
    /// A removal was asked for. It first waits for this.
    Asked(Request, WaitingFor),
    /// The hold is withdrawn, or cannot be read.
    Dropped(Finding),
    Seen(&'a Pod, &'a Hook, &'a Observation),
}

pub(super) struct Next {
    pub(super) phase: Phase,
    pub(super) event: Option<Finding>,
    /// Made once the pod has its phase on it, or if that cannot be written.
    pub(super) removal: Option<Removal>,
}

pub(super) fn next(phase: Phase, input: Input<'_>, now: Timestamp) -> Next {
    let (pod, hook, seen) = match input {
        Input::Asked(request, waits_for) => return ask(phase, request, waits_for),
        Input::Dropped(event) => return Next { event: Some(event), ..restore(&phase, now) },
        Input::Seen(pod, hook, seen) => (pod, hook, seen),
    };
    let (phase, timeout) = (refresh(phase, pod, hook, seen, now), hook.timeout);
    let is_due = phase.request().is_some_and(|request| request.is_due(now));
    let reason = seen.demand.reason().or(phase.request().and_then(|request| request.reason));
    let wait = |request, waits_for| to(Requested(request, waits_for, phase.restoring()));
    let wait_anew = |it: Request| wait(it.lasting(Some(hook.abandon_after), now), WaitingFor::Turn);
    let finish = |request: Request, cut_short| {
        let longest_wait = (request.via != Via::Kruise).then_some(hook.abandon_after);
        let finish = Finish { cut_short, was_called: seen.was_called, controller_may_take: false };
        to(Finished(request.lasting(longest_wait, now), finish))
    };
    let withdraw = |why: &str| restore(&phase, now).with(Code::HoldCancelled, why);
    let abandon = |awaited: WaitingFor| {
        let message = format!("gave up waiting for {awaited}; the pod is in service");
        restore(&phase, now).warning(Code::HoldAbandoned, message)
    };

    match (phase.clone(), seen.turn.clone()) {
        // "withdrawn": someone has taken the hold off by hand, and left its effects.
        (InService, _) if pod.in_service == Some(false) || hold::is_cancel_due(pod) => restore(&phase, now),
        (InService | Phase::Restoring(_), _) => to(phase),
        // "removed". Before its hook has ended, only if that is skipped or cannot be recorded.
        _ if seen.removal.is_some() => Next { removal: seen.removal, ..to(phase) },
        // "withdrawn"
        _ if let Demand::Withdrawn(why) = &seen.demand => withdraw(why),
        (Drained(.., restarts), _) if restarts != pod.restarts => {
            withdraw("its containers have restarted since the hook")
        }
        (Requested(it, ..), _) if seen.cannot_answer && it.via != Via::Kruise && !phase.is_surplus() => {
            withdraw("the pod cannot answer a hook, so its next removal is admitted")
        }
        // "cannot answer"
        (Requested(it, ..) | Preparing(it, ..), _) if seen.cannot_answer => {
            finish(it, true).with(Code::HookFinished, "the pod cannot answer, so its hook is over")
        }

        (Requested(it, ..), Turn::OthersHaveLeft) => wait_anew(it),
        (Requested(it, waits_for, _), Turn::WaitUntil(end)) => {
            wait(Request { deadline: Some(end), ..it }, waits_for)
        }
        (Requested(it, ..), Turn::OrderLost(others)) => wait_anew(Request { order_lost: true, ..it })
            .warning(Code::DrainOrderLost, format!("the hook is not last, as the node still has {others}")),
        (Requested(it, ..), Turn::NoReplacement(why)) => {
            wait_anew(Request { replacement: Some(Replacement::GivenUp), ..it })
                .warning(Code::ReplacementGivenUp, format!("{why}; going on with no replacement"))
        }
        // "abandoned"
        (Requested(_, waits_for, _), _) if is_due => abandon(waits_for),
        (Requested(it, ..), Turn::Leave(membership @ Membership::Replaced)) => {
            let it = Request { membership, replacement: Some(Replacement::Requested), ..it };
            let note = format!("the pod serves on until its replacement is available, for up to {timeout}");
            wait(it.lasting(Some(timeout), now), WaitingFor::Replacement)
                .with(Code::ReplacementRequested, note)
        }
        (Requested(it, ..), Turn::Leave(membership)) => {
            wait(Request { membership, reason, ..it }, WaitingFor::Turn)
        }
        (Requested(it, ..), Turn::Blocked(waits_for, why)) => {
            wait(it, waits_for).warning(Code::RemovalBlocked, format!("the hook is not started, as {why}"))
        }
        (Requested(it, ..), Turn::YieldToController) => {
            wait(Request::new(&it.requested_by, Via::Controller, hook, it.since), WaitingFor::Turn)
        }
        (Requested(it, ..), Turn::Start { membership, controller_deletes, stays }) => {
            let (gate_open, on_timeout) = (stays.is_some() && pod.has_gate, Some(hook.on_timeout));
            let it = Request { membership, reason, on_timeout, gate_open, controller_deletes, ..it };
            let note = stays.map(|why| format!("; {why}, so it stays in its Services")).unwrap_or_default();
            let started = format!("started the preDelete hook, which has {timeout}{note}");
            let step = steps::first(hook, hook.mark_pod_not_ready && stays.is_none());
            match seen.demand {
                // "no hook to run"
                Demand::NoHook(_) => finish(it, false).with(Code::HookFinished, "this removal needs no hook"),
                Demand::Untold if hook.reasons.is_some() => finish(it, true)
                    .warning(Code::HookTimedOut, "the hook is not run, as its reason could not be read"),
                // "its turn"
                _ => to(Preparing(it.lasting(Some(timeout), now), step, Progress::default()))
                    .with(Code::HookStarted, started),
            }
        }

        (Preparing(it, last_step, before), _) if let Some((step, error)) = seen.step.clone() => {
            let is_news = step != last_step || (error.is_some() && before.last_error.is_none());
            let last_error = error.or(before.last_error.filter(|_| step == last_step));
            let delay_since = before.delay_since.or((is_news && step == WaitingFor::Delay).then_some(now));
            let progress = Progress { last_error, delay_since };
            let awaited = progress.awaited(step);
            // "hook ends"
            if is_due && hook.on_timeout == OnTimeout::Proceed {
                let note = format!("the hook reached its deadline waiting for {awaited}");
                let it = Request { timed_out: Some(awaited), ..it };
                return finish(it, false).warning(Code::HookTimedOut, note + "; the removal goes ahead");
            }
            let next = to(Preparing(it, step, progress));
            if is_news { next.with(Code::HookWaiting, format!("the hook waits for {awaited}")) } else { next }
        }
        // "hook ends"
        (Preparing(it, ..), _) if let Some(why) = &seen.failed_call => {
            finish(it, true).warning(Code::HookFailed, format!("the hook's call failed, as {why}"))
        }
        (Preparing(it, ..), _) => finish(it, false).with(Code::HookFinished, "the preDelete hook is done"),

        // "drain is over". The node may stay out of service for days, and needs no second hook.
        (Finished(it, finish), _) if it.via == Via::Drain && seen.drain == Some(Drain::Over) => {
            to(Drained(Request { deadline: None, ..it }, finish, pod.restarts))
        }
        // A drain takes over another caller's hook, so that it is not taken back in mid-drain.
        (Finished(it, finish), _) if it.via.is_one_callers() && seen.drain.is_some() => {
            to(Finished(Request { via: Via::Drain, ..it }, finish))
        }
        (Finished(it, finish), _) if is_due && Some(now) < seen.caller_is_expected_by => {
            to(Finished(Request { deadline: seen.caller_is_expected_by, ..it }, finish))
        }
        // "abandoned"
        (Finished(..), _) if is_due => abandon(WaitingFor::Caller),
        (Requested(..) | Finished(..) | Drained(..), _) => to(phase),
    }
}

/// Brings up to date what follows the cluster within a phase, and ends `Restoring` ("available again").
fn refresh(mut phase: Phase, pod: &Pod, hook: &Hook, seen: &Observation, now: Timestamp) -> Phase {
    let goes_on = |it: Restoring| {
        let it = Restoring { deadline: it.since + hold::TIME_TO_RESTORE + seen.min_ready, ..it };
        (hold::is_cancel_due(pod) || now < end_of(it, pod, seen)).then_some(it)
    };
    let cut = |it: &mut Request, from, most: Duration| {
        it.deadline = it.deadline.min(Some(from + most.max(seen.max_timeout)))
    };
    match &mut phase {
        Preparing(it, ..) | Requested(it, WaitingFor::Replacement, _) => cut(it, it.since, hook.timeout),
        Requested(it, ..) | Finished(it, _) => cut(it, now, hook.abandon_after.max(hook.timeout)),
        _ => {}
    }
    match &mut phase {
        InService => {}
        Phase::Restoring(restoring) => return goes_on(*restoring).map_or(InService, Phase::Restoring),
        Requested(.., restoring) => *restoring = restoring.and_then(goes_on),
        Preparing(it, ..) | Finished(it, _) | Drained(it, ..) => {
            it.on_timeout = it.on_timeout.and(Some(hook.on_timeout));
            it.reason = it.reason.or(seen.demand.reason().filter(|_| it.via.reason().is_none()));
            it.gate_open |= seen.must_stay_ready;
        }
    }
    if let Finished(_, finish) | Drained(_, finish, _) = &mut phase {
        finish.controller_may_take = seen.controller_may_take;
    }
    phase
}

/// When it ends, if its `cancel` is done and the pod stays as it is.
pub(super) fn end_of(Restoring { since, deadline }: Restoring, pod: &Pod, seen: &Observation) -> Timestamp {
    let changed = pod.readiness_changed_at.max(pod.gate_changed_at);
    let seen_by = changed.map_or(since, |at| since.max(at + seen.min_ready)) + TIME_TO_BE_SEEN;
    if pod.is_ready && pod.in_service != Some(false) { deadline.min(seen_by) } else { deadline }
}

/// "asked". Kruise's mark also takes over a hook that someone else began.
fn ask(mut phase: Phase, new: Request, waits_for: WaitingFor) -> Next {
    let message = match new.via {
        Via::Kruise => "Kruise has marked this pod for deletion".into(),
        via => format!("{} asked for this pod's removal (via {via})", Quoted(&new.requested_by)),
    };
    // "asked again"
    if new.via == Via::Drain && phase.runs_again() {
        phase = restore(&phase, new.since).phase;
    }
    match &mut phase {
        Preparing(it, ..) => it.via = new.via,
        Finished(it, _) | Drained(it, ..) => (it.via, it.deadline) = (new.via, None),
        // The wait for a replacement goes on.
        Requested(it, ..) if it.replacement.is_some() => {
            let Request { membership, replacement, since, deadline, .. } = *it;
            *it = Request { membership, replacement, since, deadline, ..new }
        }
        _ => phase = Requested(new, waits_for, phase.restoring()),
    }
    to(phase).with(Code::DeleteRequested, message)
}

fn restore(phase: &Phase, now: Timestamp) -> Next {
    to(match phase {
        // A request that has had no effect leaves nothing to restore.
        Requested(it, _, None) if it.membership == Membership::Member => InService,
        Requested(it, _, Some(left)) if it.membership == Membership::Member => Phase::Restoring(*left),
        _ => Phase::Restoring(Restoring { since: now, deadline: now + hold::TIME_TO_RESTORE }),
    })
}

fn to(phase: Phase) -> Next {
    Next { phase, event: None, removal: None }
}

impl Next {
    fn with(self, code: Code, message: impl Into<String>) -> Self {
        Self { event: Some(Finding::progress(code, message)), ..self }
    }

    fn warning(self, code: Code, message: impl Into<String>) -> Self {
        Self { event: Some(Finding::warning(code, message)), ..self }
    }
}
