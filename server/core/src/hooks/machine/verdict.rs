//! Whether a held pod may go. Any replica can tell, from the pod alone.

use jiff::Timestamp;

use super::asking::replaces_present_request;
use crate::config::OnTimeout;
use crate::hold::{Finish, Phase, Request, TIME_TO_RESTORE, Via};
use crate::text::Duration;

/// How long past a deadline the leader has to act on it, before any replica admits the removal.
pub(crate) const TIME_TO_END_A_HOOK: Duration = Duration::from_secs(1);
/// Longer, for a removal that would skip a whole hook: it covers a change of leader.
const TIME_TO_DROP_A_REQUEST: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Asker {
    /// The pod's own controller.
    Controller,
    /// A drain, by evicting its marker.
    Drain,
    Deletion,
    Eviction,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Verdict {
    Admit,
    Refuse,
    /// The leader has to learn of this request.
    RefuseAndRecord,
    /// No hook has begun, so it depends on whether this removal needs one.
    AskTheHook,
}

/// `hooks_on_timeout` reads the hook's `onTimeout`. It is called only for a hold that the first release stored.
pub(crate) fn admits(
    phase: &Phase,
    asker: Asker,
    hooks_on_timeout: &dyn Fn() -> OnTimeout,
    now: Timestamp,
) -> Verdict {
    let has_run_out = |request: &Request, time: Duration| {
        request.is_overdue_by(time, now)
            && request.on_timeout.unwrap_or_else(hooks_on_timeout) == OnTimeout::Proceed
    };
    if let Some(verdict) = whatever_the_hook_has_done(phase, asker, now) {
        return verdict;
    }
    match phase {
        Phase::InService | Phase::Restoring(_) => Verdict::AskTheHook,
        Phase::Requested { request, .. } => {
            if !needs_grant(request, asker) && has_run_out(request, TIME_TO_DROP_A_REQUEST) {
                Verdict::Admit
            } else if request.is_surplus() {
                Verdict::Refuse
            } else {
                Verdict::AskTheHook
            }
        }
        Phase::Preparing { request, .. } => {
            let time_for_leader =
                if needs_grant(request, asker) { TIME_TO_RESTORE } else { TIME_TO_END_A_HOOK };
            if has_run_out(request, time_for_leader) {
                Verdict::Admit
            } else if asker == Asker::Deletion && replaces_present_request(phase, Via::Delete) {
                Verdict::RefuseAndRecord
            } else {
                Verdict::Refuse
            }
        }
        Phase::Finished { request, finish } | Phase::Drained { request, finish, .. } => {
            if is_free_to_go(request, *finish, asker, now) { Verdict::Admit } else { Verdict::Refuse }
        }
    }
}

fn whatever_the_hook_has_done(phase: &Phase, asker: Asker, now: Timestamp) -> Option<Verdict> {
    match asker {
        // The pod may look unavailable though it is sound, so only the leader can tell whether there is room for it.
        Asker::Controller if phase.restoring().is_some_and(|restoring| now < restoring.deadline) => {
            Some(Verdict::RefuseAndRecord)
        }
        // A ReplicaSet that deleted a pod that has left it would wait 5 minutes to see one of its own go.
        Asker::Controller if phase.request().is_some_and(Request::has_left_replica_set) => {
            Some(Verdict::Refuse)
        }
        Asker::Drain if phase.runs_again() => Some(Verdict::RefuseAndRecord),
        _ => None,
    }
}

/// A controller replaces unready pods whatever its budget, even one that someone else's hook has made so.
fn needs_grant(request: &Request, asker: Asker) -> bool {
    asker == Asker::Controller && request.via != Via::Controller
}

fn is_free_to_go(request: &Request, finish: Finish, asker: Asker, now: Timestamp) -> bool {
    match asker {
        _ if request.must_go => true,
        Asker::Controller if needs_grant(request, asker) => {
            finish.controller_may_take || request.is_overdue_by(TIME_TO_RESTORE, now)
        }
        // Someone else's hook could yet be taken back.
        Asker::Drain => request.via == Via::Drain || request.is_overdue_by(TIME_TO_DROP_A_REQUEST, now),
        Asker::Controller | Asker::Deletion | Asker::Eviction => true,
    }
}
