//! Whether a pod whose removal is withdrawn or abandoned returns to service.
//!
//! A drained pod never serves again. Once its call has begun, only a `cancel` that succeeds brings it back.

use jiff::Timestamp;

use super::entering::{begin_hook, has_restarted_since_call};
use super::next::Next;
use super::observation::{Home, Observation, Withdrawal};
use crate::engine::{Code, Finding};
use crate::hold::{Phase, Request, Restoring, TIME_TO_RESTORE, WaitingFor};

enum WayBack {
    /// It has not been told to drain, or its container has restarted since its drain.
    Free,
    ThroughCancel,
    /// There is none, and why.
    Blocked(&'static str),
    Unknown,
}

fn way_back(request: &Request, phase: &Phase, seen: &Observation<'_>) -> WayBack {
    match seen.home {
        Home::Unknown if request.has_left_replica_set() => WayBack::Unknown,
        Home::Gone => WayBack::Blocked("its ReplicaSet is gone"),
        _ if !request.call_has_begun() || has_forgotten_drain(phase, seen) => WayBack::Free,
        _ if request.cancel.is_some() => WayBack::ThroughCancel,
        _ => WayBack::Blocked("it has been told to drain, and its hook has no cancel"),
    }
}

/// Only a restart after the drain counts, since a container that restarted any earlier may have had the call again. If
/// the pod has been called, it has to be the hook's own container that has restarted.
pub(super) fn has_forgotten_drain(phase: &Phase, seen: &Observation<'_>) -> bool {
    let Phase::Drained { request, restarts, .. } = phase else { return false };
    *restarts != seen.restarts && (!request.call_has_begun() || has_restarted_since_call(request, seen))
}

/// `None` if the hold goes on as if nothing had been withdrawn.
pub(super) fn withdraw(
    phase: &Phase,
    why: &Withdrawal,
    seen: &Observation<'_>,
    now: Timestamp,
) -> Option<Next> {
    let request = phase.request()?;
    let may_return = !request.must_go && !matches!(way_back(request, phase, seen), WayBack::Blocked(_));
    // A pod that will not come back has to be told so, as it may have to hand over more.
    if let Withdrawal::OtherReason(reason) = why
        && !may_return
        && reason.is_fate()
        && seen.hook.runs_for(*reason)
    {
        let request = Request { reason: Some(*reason), timed_out: None, ..request.clone() };
        return Some(
            begin_hook(request, seen, now).note(Code::HookStarted, format!("{why}, so its hook runs again")),
        );
    }
    give_up(phase, Finding::progress(Code::HoldCancelled, why.to_string()), seen, now)
}

/// The hold has reached its deadline, waiting for `awaited`.
pub(super) fn abandon(phase: Phase, awaited: WaitingFor, seen: &Observation<'_>, now: Timestamp) -> Next {
    let event = Finding::warning(Code::HoldAbandoned, format!("gave up waiting for {awaited}"));
    give_up(&phase, event, seen, now).unwrap_or(Next::to(phase))
}

/// `event` says why, and is recorded if the pod stays.
fn give_up(phase: &Phase, event: Finding, seen: &Observation<'_>, now: Timestamp) -> Option<Next> {
    let request = phase.request().filter(|request| !request.must_go)?;
    match way_back(request, phase, seen) {
        WayBack::Unknown => None,
        WayBack::Free => Some(Next::to(restore(phase, Resume::Anyway, now)).with(event)),
        WayBack::ThroughCancel => Some(Next::to(restore(phase, Resume::IfCancelSucceeds, now)).with(event)),
        WayBack::Blocked(obstacle) => {
            let message =
                format!("{}, but the pod cannot stay, as {obstacle}; it goes after its hook", event.message);
            Some(Next::to(with_no_way_back(phase)).warn(Code::PodCannotStay, message))
        }
    }
}

/// Only a running hook keeps its deadline, since the other phases would end at theirs by a return to service.
fn with_no_way_back(phase: &Phase) -> Phase {
    let mut phase = match phase.clone() {
        Phase::Drained { request, finish, .. } => Phase::Finished { request, finish },
        phase => phase,
    };
    let is_running = matches!(phase, Phase::Preparing { .. });
    if let Some(request) = phase.request_mut() {
        request.must_go = true;
        request.deadline = request.deadline.filter(|_| is_running);
    }
    phase
}

/// The pod returns to service whatever it has been told. Its `cancel` is still called.
pub(super) fn keep_as_it_is(phase: &Phase, now: Timestamp) -> Phase {
    match restore(phase, Resume::Anyway, now) {
        Phase::Restoring(restoring) => {
            Phase::Restoring(Restoring { cancel_must_succeed: false, ..restoring })
        }
        phase => phase,
    }
}

#[derive(PartialEq)]
pub(super) enum Resume {
    Anyway,
    IfCancelSucceeds,
}

pub(super) fn restore(phase: &Phase, resume: Resume, now: Timestamp) -> Phase {
    match phase {
        // A request that has had no effect leaves only what was there before it.
        Phase::Requested { request, restoring, .. } if !request.has_left_replica_set() => {
            restoring.clone().map_or(Phase::InService, Phase::Restoring)
        }
        _ => Phase::Restoring(Restoring {
            since: now,
            deadline: now + TIME_TO_RESTORE,
            cancel: phase.cancel().cloned(),
            cancel_must_succeed: resume == Resume::IfCancelSucceeds,
        }),
    }
}
