//! The table. Holdfast removes only what a controller wants gone, what a caller has asked for, or what cannot stay.

use std::fmt;

use jiff::Timestamp;

use crate::config::Reason;
use crate::hold::{Request, Via};
use crate::hooks::fact::Fact;
use crate::hooks::kinds::Deleter;
use crate::hooks::machine::{Demand, TIME_TO_COME_BACK};
use crate::text::Duration;

/// A ReplicaSet sends up to 500 deletions at once, at 20 a second.
const TIME_TO_STOP_ASKING: Duration = Duration::from_secs(30);

/// The first row that has an answer decides. If none has, the pod is kept.
const TABLE: [fn(&Situation<'_>) -> Option<Removal>; 9] = [
    deleted_pod_has_exited,
    pod_has_failed_outside_its_replica_set,
    surplus_is_overridden,
    pod_cannot_stay,
    hook_is_not_over_or_removal_is_not_holdfasts,
    pod_is_surplus,
    hold_is_being_abandoned,
    controller_wants_it,
    caller_has_not_come_back,
];

/// All that the table knows of one held pod.
#[derive(Clone, Debug)]
pub(crate) struct Situation<'a> {
    pub(crate) request: &'a Request,
    pub(crate) demand: &'a Demand,
    pub(crate) hook: HookState,
    pub(crate) now: Timestamp,
    /// Its containers will never run again.
    pub(crate) has_finished: bool,
    /// It has the label that skips its hook.
    pub(crate) is_overridden: bool,
    /// Something would replace it, or has.
    pub(crate) has_owner: bool,
    /// No controller is known to clean it up.
    pub(crate) has_unknown_controller: bool,
    /// Its controller has marked it, and waits for other handlers too.
    pub(crate) is_marked: bool,
    /// See `machine::is_carried_out`.
    pub(crate) is_carried_out: bool,
    /// Someone else has asked for it, and the leader has granted it to its controller too.
    pub(crate) is_granted_to_controller: bool,

    /// Another of Holdfast's guards, such as its protection, would refuse whoever asked.
    pub(crate) is_guarded: Fact<bool>,
    /// By the cache.
    pub(crate) deleter: Fact<Deleter>,
    /// By live reads: why its controller wants it gone, if it does and leaves the deletion to Holdfast.
    pub(crate) confirmed_reason: Fact<Option<Reason>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum HookState {
    NotOver,
    OverSince(Timestamp),
    /// Its time was up then, and that cannot be recorded on the pod.
    StuckSince(Timestamp),
}

/// One of a [`Situation`]'s facts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Question {
    IsGuarded,
    Deleter,
    ConfirmedReason,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Removal {
    Keep,
    KeepUntil(Timestamp),
    Delete(Cause),
    /// Through the Eviction API, so that PodDisruptionBudgets judge it.
    Evict(Cause),
    /// The table needs this fact, and is then to be asked again.
    Read(Question),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Cause {
    Controller(Reason),
    /// This takes no live read: a ReplicaSet cannot lose a pod that it no longer counts.
    Surplus,
    AbsentCaller,
    CannotStay,
    FailedOutsideReplicaSet,
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Controller(Reason::NodeChange) => "its node no longer fits its workload",
            Self::Controller(Reason::ScaleDown) | Self::Surplus => "its ReplicaSet has been scaled down",
            Self::Controller(_) => "a rolling update has outdated it",
            Self::AbsentCaller => "its caller has not come back",
            Self::CannotStay => "it has no way back into service",
            Self::FailedOutsideReplicaSet => "it has stopped for good, and has left its ReplicaSet",
        })
    }
}

pub(crate) fn decide(pod: &Situation<'_>) -> Removal {
    TABLE.iter().find_map(|row| row(pod)).unwrap_or(Removal::Keep)
}

/// A program may exit once it has drained, and an operator that has asked once waits for its pod to go.
fn deleted_pod_has_exited(pod: &Situation<'_>) -> Option<Removal> {
    let is_deleted = pod.request.via == Via::Delete && pod.is_carried_out && pod.has_owner;
    (pod.has_finished && is_deleted && pod.has_unknown_controller)
        .then_some(Removal::Delete(Cause::AbsentCaller))
}

/// No controller cleans up a pod that has left its ReplicaSet.
fn pod_has_failed_outside_its_replica_set(pod: &Situation<'_>) -> Option<Removal> {
    let has_left = pod.request.has_left_replica_set();
    pod.has_finished.then_some(if has_left {
        Removal::Delete(Cause::FailedOutsideReplicaSet)
    } else {
        Removal::Keep
    })
}

/// Its ReplicaSet will not ask for it again.
fn surplus_is_overridden(pod: &Situation<'_>) -> Option<Removal> {
    (pod.request.is_surplus() && pod.is_overridden).then_some(Removal::Delete(Cause::Surplus))
}

fn pod_cannot_stay(pod: &Situation<'_>) -> Option<Removal> {
    if !pod.request.must_go {
        return None;
    }
    let is_hook_done_with = pod.hook != HookState::NotOver || pod.is_overridden;
    Some(match pod.is_guarded {
        _ if !is_hook_done_with || !pod.has_owner || pod.is_marked => Removal::Keep,
        Fact::Unread => Removal::Read(Question::IsGuarded),
        Fact::Known(false) => repeat(pod.request, Cause::CannotStay),
        Fact::Known(true) | Fact::Unknown => Removal::Keep,
    })
}

fn hook_is_not_over_or_removal_is_not_holdfasts(pod: &Situation<'_>) -> Option<Removal> {
    let is_wanted = !matches!(pod.demand, Demand::Withdrawn(_) | Demand::Unknown);
    (pod.hook == HookState::NotOver || !is_wanted || pod.request.is_left_to_caller).then_some(Removal::Keep)
}

fn pod_is_surplus(pod: &Situation<'_>) -> Option<Removal> {
    if !pod.request.is_surplus() {
        return None;
    }
    let latest = pod.request.since + TIME_TO_STOP_ASKING;
    Some(match pod.deleter {
        _ if latest <= pod.now || pod.request.is_due(pod.now) => Removal::Delete(Cause::Surplus),
        Fact::Unread => Removal::Read(Question::Deleter),
        Fact::Known(Deleter::HoldfastAfterController) => Removal::KeepUntil(latest),
        Fact::Known(_) | Fact::Unknown => Removal::Delete(Cause::Surplus),
    })
}

fn hold_is_being_abandoned(pod: &Situation<'_>) -> Option<Removal> {
    let can_be_abandoned = matches!(pod.hook, HookState::OverSince(_));
    (can_be_abandoned && pod.request.is_due(pod.now)).then_some(Removal::Keep)
}

/// A controller may not ask again, so Holdfast deletes the pod for it.
fn controller_wants_it(pod: &Situation<'_>) -> Option<Removal> {
    let told = match pod.request.via {
        Via::Controller => pod.demand.reason(),
        _ if pod.is_granted_to_controller => None,
        _ => return None,
    };
    match (&pod.deleter, &pod.confirmed_reason) {
        (Fact::Unread, _) => Some(Removal::Read(Question::Deleter)),
        (Fact::Known(Deleter::Controller | Deleter::ControllerAfterOtherHook), _) => None,
        (_, Fact::Unread) => Some(Removal::Read(Question::ConfirmedReason)),
        (_, Fact::Known(Some(reason))) if told.is_none_or(|told| told == *reason) => {
            Some(Removal::Delete(Cause::Controller(*reason)))
        }
        _ => None,
    }
}

/// One request is enough.
fn caller_has_not_come_back(pod: &Situation<'_>) -> Option<Removal> {
    let (HookState::OverSince(end) | HookState::StuckSince(end)) = pod.hook else { return None };
    if !pod.is_carried_out || !pod.has_owner {
        return None;
    }
    let due = end + TIME_TO_COME_BACK;
    Some(if pod.now < due { Removal::KeepUntil(due) } else { repeat(pod.request, Cause::AbsentCaller) })
}

/// A way of asking that only a later version knows is repeated as an eviction, which is the more careful.
fn repeat(request: &Request, cause: Cause) -> Removal {
    if matches!(request.via, Via::Eviction | Via::Other) {
        Removal::Evict(cause)
    } else {
        Removal::Delete(cause)
    }
}
