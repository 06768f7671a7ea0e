//! The way back into service: first the `cancel`, and then the wait for the pod to be available.

use jiff::Timestamp;

use super::entering::begin_hook_again;
use super::next::Next;
use super::observation::{CancelState, Home, Observation};
use super::way_back;
use crate::config::Reason;
use crate::engine::Code;
use crate::hold::{Membership, Phase, Request, Restoring, TIME_TO_RESTORE, Via};
use crate::text::Duration;

/// How long a controller's cache may take to show that a pod is available again.
const TIME_TO_BE_SEEN: Duration = Duration::from_secs(10);

/// `None` if the way back changes nothing now. It also goes on beside a new request.
pub(super) fn follow(phase: &Phase, seen: &Observation<'_>, now: Timestamp) -> Option<Next> {
    if phase.request().is_none() && seen.home == Home::Gone {
        let message = "the pod has lost its hold, but it cannot stay, as its ReplicaSet is gone; it goes after its hook";
        return Some(replace(None, Membership::Replaced, seen, now).warn(Code::PodCannotStay, message));
    }
    let Some(restoring) = phase.restoring() else {
        // Someone has taken the hold off by hand, and left its gate closed.
        let has_effects = *phase == Phase::InService && seen.is_gate_closed;
        return has_effects.then(|| Next::to(way_back::keep_as_it_is(phase, now)));
    };
    if restoring.cancel.is_some() {
        return follow_cancel(phase, restoring, seen, now);
    }
    (end(restoring, seen) <= now).then(|| Next::to(with_restoring(phase, None)))
}

fn follow_cancel(
    phase: &Phase,
    restoring: &Restoring,
    seen: &Observation<'_>,
    now: Timestamp,
) -> Option<Next> {
    let from_now =
        Restoring { since: now, deadline: now + TIME_TO_RESTORE + seen.min_ready, ..Restoring::default() };
    match &seen.cancel {
        CancelState::UnderWay if now < restoring.deadline => None,
        CancelState::UnderWay => {
            let Restoring { cancel, cancel_must_succeed, .. } = restoring.clone();
            Some(Next::to(with_restoring(phase, Some(Restoring { cancel, cancel_must_succeed, ..from_now }))))
        }
        CancelState::Succeeded => Some(Next::to(with_restoring(phase, Some(from_now)))),
        CancelState::Failed { message, told, membership } if restoring.cancel_must_succeed => {
            let message = format!("{message}; the pod cannot stay, and goes after its hook");
            Some(replace(*told, *membership, seen, now).warn(Code::CancelFailed, message))
        }
        CancelState::Failed { message, .. } => {
            Some(Next::to(with_restoring(phase, Some(from_now))).warn(Code::CancelFailed, message))
        }
    }
}

/// Starts the hook of a pod that cannot stay, and that has no request any more.
fn replace(reason: Option<Reason>, membership: Membership, seen: &Observation<'_>, now: Timestamp) -> Next {
    // What began as an eviction is still for its PodDisruptionBudget to judge.
    let via = if reason == Some(Reason::Eviction) { Via::Eviction } else { Via::Delete };
    let request = Request::holdfasts_own(via, seen.hook.on_timeout, now);
    begin_hook_again(Request { reason, membership, must_go: true, ..request }, seen, now)
}

fn with_restoring(phase: &Phase, restoring: Option<Restoring>) -> Phase {
    match phase.clone() {
        Phase::Requested { request, waiting_for, .. } => Phase::Requested { request, waiting_for, restoring },
        _ => restoring.map_or(Phase::InService, Phase::Restoring),
    }
}

/// When the pod counts as in service again, if its `cancel` is done and it stays as it is.
pub(super) fn end(restoring: &Restoring, seen: &Observation<'_>) -> Timestamp {
    match seen.ready_since {
        Some(ready_since) => {
            let available_since = restoring.since.max(ready_since + seen.min_ready);
            restoring.deadline.min(available_since + TIME_TO_BE_SEEN)
        }
        None => restoring.deadline,
    }
}
