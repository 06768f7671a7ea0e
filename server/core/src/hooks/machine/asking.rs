//! What a new request does to a hold.

use super::next::Next;
use super::way_back::{self, Resume};
use crate::engine::{Code, Finding};
use crate::hold::{Phase, Request, Via, WaitingFor};
use crate::text::Quoted;

/// From the request that has the most to wait for to the one that has the least.
const BY_URGENCY: [Via; 4] = [Via::Controller, Via::Eviction, Via::Drain, Via::Delete];

/// Whether a request that comes `via` this is recorded. Asking again costs no write.
pub(crate) fn replaces_present_request(phase: &Phase, via: Via) -> bool {
    let urgency = |via| BY_URGENCY.iter().position(|other| *other == via);
    match phase {
        Phase::InService | Phase::Restoring(_) => true,
        // A halted rollout or a full PodDisruptionBudget must not hold up a plain delete.
        Phase::Requested { request, .. } => {
            urgency(request.via).is_some_and(|present| Some(present) < urgency(via))
        }
        // An uncordon would withdraw these, and a drain removes no DaemonSet's pod. A delete is carried out all the same.
        Phase::Preparing { request, .. } => {
            via == Via::Delete && matches!(request.via, Via::Eviction | Via::Drain)
        }
        Phase::Finished { .. } | Phase::Drained { .. } => via == Via::Drain && phase.runs_again(),
    }
}

pub(super) fn ask(phase: &Phase, new: Request, waiting_for: WaitingFor) -> Next {
    let event = Finding::routine(Code::DeleteRequested, who_asked(&new));
    let mut phase = match new.via {
        Via::Drain if phase.runs_again() => way_back::restore(phase, Resume::IfCancelSucceeds, new.since),
        _ => phase.clone(),
    };
    match &mut phase {
        Phase::Preparing { request, .. } => take_over(request, new),
        Phase::Finished { request, .. } | Phase::Drained { request, .. } => {
            request.deadline = None;
            take_over(request, new);
        }
        // The wait for a replacement goes on, and so does a request that cannot be withdrawn.
        Phase::Requested { request, .. } if request.replacement.is_some() || request.must_go => {
            let Request { membership, replacement, since, deadline, must_go, .. } = *request;
            *request = Request { membership, replacement, since, deadline, must_go, ..new };
        }
        Phase::InService | Phase::Restoring(_) | Phase::Requested { .. } => {
            phase = Phase::Requested { request: new, waiting_for, restoring: phase.restoring().cloned() };
        }
    }
    Next::to(phase).with(event)
}

/// The hook goes on as it is, with the reason that the pod was told.
fn take_over(request: &mut Request, new: Request) {
    request.reason = request.reason();
    request.via = new.via;
    request.requested_by = new.requested_by;
    request.ends_at_uncordon = false;
}

pub(crate) fn who_asked(request: &Request) -> String {
    match request.via {
        Via::Mark => "Kruise has marked this pod for deletion".into(),
        via => format!("{} asked for this pod's removal (via {via})", Quoted(&request.requested_by)),
    }
}
