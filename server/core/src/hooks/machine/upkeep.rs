//! What follows the cluster within a phase.

use jiff::Timestamp;

use super::entering::{TIME_TO_CARRY_OUT, begin_call};
use super::observation::Observation;
use crate::config::Reason;
use crate::hold::{Cancel, Membership, Phase, Request, Restoring, TIME_TO_RESTORE, WaitingFor};
use crate::hooks::call::StoredCancel;
use crate::hooks::steps;

pub(super) fn follow_cluster(phase: &Phase, seen: &Observation<'_>, now: Timestamp) -> Phase {
    let latest_deadline = latest_deadline(phase, seen, now);
    let has_unrecorded_call = has_unrecorded_call(phase, seen);
    let mut phase = phase.clone();
    match &mut phase {
        Phase::InService => {}
        Phase::Restoring(restoring) => follow_way_back(restoring, seen),
        Phase::Requested { restoring, .. } => {
            restoring.iter_mut().for_each(|left| follow_way_back(left, seen))
        }
        Phase::Preparing { request, .. } => follow_hook(request, seen),
        Phase::Finished { request, finish } | Phase::Drained { request, finish, .. } => {
            follow_hook(request, seen);
            finish.controller_may_take = seen.controller_may_take;
        }
    }
    if let Some(request) = phase.request_mut() {
        request.deadline = request.deadline.map(|deadline| deadline.min(latest_deadline.unwrap_or(deadline)));
        if seen.must_rejoin {
            request.membership = Membership::Member;
        }
        if has_unrecorded_call {
            begin_call(request, seen);
        }
    }
    phase
}

/// Whoever may patch a pod can write its hold, so a deadline is cut to what the administrator allows.
fn latest_deadline(phase: &Phase, seen: &Observation<'_>, now: Timestamp) -> Option<Timestamp> {
    let longest_hook = seen.hook.timeout.max(seen.max_timeout);
    match phase {
        Phase::Preparing { request, .. }
        | Phase::Requested { request, waiting_for: WaitingFor::Replacement, .. } => {
            Some(request.since + longest_hook)
        }
        Phase::Requested { .. } => Some(now + longest_hook.max(seen.hook.abandon_after)),
        Phase::Finished { .. } => {
            Some(now + longest_hook.max(seen.hook.abandon_after).max(TIME_TO_CARRY_OUT))
        }
        Phase::InService | Phase::Restoring(_) | Phase::Drained { .. } => None,
    }
}

/// Earlier releases did not store that a call had begun. In doubt the pod counts as called, which at worst replaces it.
fn has_unrecorded_call(phase: &Phase, seen: &Observation<'_>) -> bool {
    let hook = seen.hook;
    match phase {
        _ if phase.request().is_none_or(Request::call_has_begun) => false,
        Phase::Preparing { waiting_for, .. } => {
            hook.has_call() && steps::has_reached_call(*waiting_for, hook)
        }
        Phase::Finished { request, finish } | Phase::Drained { request, finish, .. } => {
            // The first release stored neither a controller's reason nor `onTimeout`, and its hooks ran for any reason.
            let was_due =
                request.reason().map_or(request.on_timeout.is_none(), |reason| hook.runs_for(reason));
            let hook_has_run = !finish.cut_short && was_due;
            let was_stored_with_call = finish.was_called || request.cancel.is_some();
            was_stored_with_call || (hook.has_call() && hook_has_run)
        }
        _ => false,
    }
}

fn follow_way_back(restoring: &mut Restoring, seen: &Observation<'_>) {
    restoring.deadline = restoring.since + TIME_TO_RESTORE + seen.min_ready;
    if let Some(stored) = restoring.cancel.take() {
        restoring.cancel = present_cancel(StoredCancel::reason_in(&stored), seen).or(Some(stored));
    }
}

/// An author may correct the hook's `cancel`, or add one just in order to get this pod back. But one for a port that
/// the pod lacks is for later pods, and could not take this pod's call back.
fn present_cancel(told: Option<Reason>, seen: &Observation<'_>) -> Option<Cancel> {
    StoredCancel::for_hook(seen.hook, told).filter(|_| !seen.lacks_port)
}

fn follow_hook(request: &mut Request, seen: &Observation<'_>) {
    request.on_timeout = request.on_timeout.and(Some(seen.hook.on_timeout));
    request.gate_open |= seen.must_stay_ready;
    if request.reason().is_none() {
        request.reason = seen.demand.reason();
    }
    if request.call_has_begun() && !request.must_go {
        request.cancel = present_cancel(request.reason(), seen).or(request.cancel.take());
    }
}
