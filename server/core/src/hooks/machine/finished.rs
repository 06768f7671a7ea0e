//! The arrows that leave `Finished` and `Drained`. `removal` decides when the pod goes.

use jiff::Timestamp;

use super::entering::{TIME_TO_CARRY_OUT, is_carried_out};
use super::next::Next;
use super::observation::{Drain, Observation, Withdrawal};
use super::way_back;
use crate::hold::{Finish, Phase, Request, Via, WaitingFor};
use crate::text::Duration;

pub(super) fn next(request: Request, finish: Finish, seen: &Observation<'_>, now: Timestamp) -> Next {
    let phase = Phase::Finished { request: request.clone(), finish };
    if request.must_go {
        return Next::to(phase);
    }
    // The node may stay out of service for days, and needs no second hook.
    if request.via == Via::Drain && seen.drain == Some(Drain::Over) {
        return Next::to(Phase::Drained {
            request: Request { deadline: None, ..request },
            finish,
            restarts: seen.restarts,
        });
    }
    if takeover_by_drain(&phase, seen).is_some_and(|time| time <= now) {
        return Next::to(Phase::Finished { request: Request { via: Via::Drain, ..request }, finish });
    }
    match seen.caller_is_expected_by {
        _ if !request.is_due(now) => Next::to(phase),
        Some(later) if now < later => {
            Next::to(Phase::Finished { request: Request { deadline: Some(later), ..request }, finish })
        }
        _ => way_back::abandon(phase, WaitingFor::Caller, seen, now),
    }
}

pub(super) fn next_if_drained(phase: Phase, seen: &Observation<'_>, now: Timestamp) -> Next {
    let has_restarted = matches!(phase, Phase::Drained { restarts, .. } if restarts != seen.restarts);
    let withdrawn =
        has_restarted.then(|| way_back::withdraw(&phase, &Withdrawal::RestartedSinceDrain, seen, now));
    withdrawn.flatten().unwrap_or(Next::to(phase))
}

/// When a drain takes over another caller's finished hook, so that the hook is not taken back in mid-drain. Holdfast
/// first has its time to carry that caller's request out.
pub(super) fn takeover_by_drain(phase: &Phase, seen: &Observation<'_>) -> Option<Timestamp> {
    let Phase::Finished { request, .. } = phase else { return None };
    let wait = if is_carried_out(request, seen.hook) { TIME_TO_CARRY_OUT } else { Duration::ZERO };
    (seen.drain.is_some() && request.via.is_one_callers() && !request.must_go).then(|| request.since + wait)
}
