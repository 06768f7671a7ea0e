//! Whether a held pod may go. Any replica can tell, from the pod alone.

use jiff::Timestamp;

use super::hold::{Membership, Phase, Request, TIME_TO_RESTORE, Via};
use crate::config::OnTimeout;
use crate::text::Duration;

/// How long past a deadline the leader has to act on it, before any replica admits the removal.
const TIME_TO_END_A_HOOK: Duration = Duration::from_secs(1);
/// Longer, for a removal that would skip a whole hook: it covers a change of leader.
const TIME_TO_DROP_A_REQUEST: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Asker {
    /// The pod's own controller.
    Controller,
    /// A drain, by evicting its marker.
    Drain,
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Verdict {
    Admit,
    Refuse,
    /// The leader has to decide: the pod may look unavailable though it is sound, or its hook has to run again.
    RefuseAndRecord,
    /// No hook has begun, so it depends on whether this removal needs one.
    AskTheHook,
}

/// `hooks` gives the hook's `onTimeout`. It is asked only for a hold that an earlier release stored.
pub(super) fn admits(phase: &Phase, by: Asker, hooks: &dyn Fn() -> OnTimeout, now: Timestamp) -> Verdict {
    let has_run_out = |it: &Request, time| {
        it.is_overdue_by(time, now) && it.on_timeout.unwrap_or_else(hooks) == OnTimeout::Proceed
    };
    // A controller replaces unready pods whatever its budget, even one that someone else's hook made so.
    let needs_grant = |it: &Request| by == Asker::Controller && it.via != Via::Controller;
    let is_restoring = phase.restoring().is_some_and(|restoring| now < restoring.deadline);
    let is_admitted = match phase {
        _ if by == Asker::Controller && is_restoring => return Verdict::RefuseAndRecord,
        // A ReplicaSet that deleted a pod that has left it would wait 5 minutes to see one of its own go.
        _ if by == Asker::Controller
            && phase.request().is_some_and(|it| it.membership != Membership::Member) =>
        {
            false
        }
        _ if by == Asker::Drain && phase.runs_again() => return Verdict::RefuseAndRecord,
        Phase::Requested(it, ..) if !needs_grant(it) && has_run_out(it, TIME_TO_DROP_A_REQUEST) => true,
        Phase::Requested(..) if phase.is_surplus() => false,
        Phase::InService | Phase::Restoring(_) | Phase::Requested(..) => return Verdict::AskTheHook,
        Phase::Preparing(it, ..) if needs_grant(it) => has_run_out(it, TIME_TO_RESTORE),
        Phase::Preparing(it, ..) => has_run_out(it, TIME_TO_END_A_HOOK),
        Phase::Finished(it, finish) | Phase::Drained(it, finish, _) => match by {
            _ if needs_grant(it) => finish.controller_may_take || it.is_overdue_by(TIME_TO_RESTORE, now),
            // Someone else's hook could yet be taken back.
            Asker::Drain => it.via == Via::Drain || it.is_overdue_by(TIME_TO_DROP_A_REQUEST, now),
            Asker::Controller | Asker::Other => true,
        },
    };
    if is_admitted { Verdict::Admit } else { Verdict::Refuse }
}
