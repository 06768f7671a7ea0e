//! The arrows that leave `Finished` and `Drained`. `removal` decides when the pod goes.

use jiff::Timestamp;

use super::entering::{begin_hook_again, is_carried_out};
use super::next::Next;
use super::observation::{Demand, Drain, Observation, Withdrawal};
use super::way_back;
use crate::engine::Code;
use crate::hold::{Finish, Phase, Request, Via, WaitingFor};
use crate::hooks::container::HookContainer;

pub(super) fn next(request: Request, finish: Finish, seen: &Observation<'_>, now: Timestamp) -> Next {
    let finished = |request| Next::to(Phase::Finished { request, finish });
    if is_owed_its_call(&request, finish, seen) {
        return begin_hook_again(request, seen, now)
            .note(Code::HookStarted, "the hook can run after all, so the pod gets its call");
    }
    if request.must_go {
        return finished(request);
    }
    // The node may stay out of service for days, and needs no second hook.
    if request.via == Via::Drain && seen.drain == Some(Drain::Over) {
        let request = Request { deadline: None, ..request };
        return Next::to(Phase::Drained { request, finish, restarts: seen.restarts });
    }
    // If nobody removes the pod, its hook must not be taken back in mid-drain.
    if seen.drain.is_some() && request.via.is_one_callers() && !is_carried_out(&request, seen.hook) {
        return finished(Request { via: Via::Drain, ..request });
    }
    match seen.caller_is_expected_by {
        _ if !request.is_due(now) => finished(request),
        Some(later) if now < later => finished(Request { deadline: Some(later), ..request }),
        _ => way_back::abandon(Phase::Finished { request, finish }, WaitingFor::Caller, seen, now),
    }
}

pub(super) fn next_if_drained(phase: Phase, seen: &Observation<'_>, now: Timestamp) -> Next {
    let withdrawn = way_back::has_forgotten_drain(&phase, seen)
        .then(|| way_back::withdraw(&phase, &Withdrawal::RestartedSinceDrain, seen, now));
    withdrawn.flatten().unwrap_or(Next::to(phase))
}

/// The hook ended before its call, as for want of a container, and the pod has not gone since.
fn is_owed_its_call(request: &Request, finish: Finish, seen: &Observation<'_>) -> bool {
    let has_missed_call = finish.cut_short && seen.hook.has_call() && !request.call_has_begun();
    has_missed_call
        && matches!(seen.container, HookContainer::Running { .. })
        && matches!(seen.demand, Demand::Hook(_))
}
