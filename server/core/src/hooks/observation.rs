//! All that the leader has read about one held pod. It is plain data, in which "unknown" is a value.

use jiff::Timestamp;

use super::hold::{Membership, WaitingFor};
use crate::config::Reason;
use crate::text::Duration;

/// A fact that the pod's phase has no use for is not read, and keeps its default.
#[derive(Default)]
pub(super) struct Observation {
    pub(super) min_ready: Duration,
    pub(super) max_timeout: Duration,
    pub(super) demand: Demand,
    pub(super) cannot_answer: bool,
    /// Writes to the pod keep failing, so the phase that is due cannot be recorded.
    pub(super) is_stuck: bool,
    pub(super) turn: Turn,
    /// The step that its hook waits for, and how that last failed. `None` once all are done.
    pub(super) step: Option<(WaitingFor, Option<String>)>,
    /// Why its call has been given up, if it has. The other steps still run.
    pub(super) failed_call: Option<String>,
    /// Its hook's call has been made, and nothing says that it did not arrive.
    pub(super) was_called: bool,
    /// A closed gate would stall its controller, or hand the pod to a rollout that has no room for it.
    pub(super) must_stay_ready: bool,
    /// Of its node, if its hook runs for one.
    pub(super) drain: Option<Drain>,
    /// Its caller waits for other hooks, and has until then to come back.
    pub(super) caller_is_expected_by: Option<Timestamp>,
    /// Its controller wants it gone too, and has room for that.
    pub(super) controller_may_take: bool,
    pub(super) removal: Option<Removal>,
}

/// How Holdfast may remove a pod now. A deletion comes with its cause.
#[derive(Clone, Copy)]
pub(super) enum Removal {
    Delete(&'static str),
    Evict,
}

/// Whether the removal is still wanted.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) enum Demand {
    #[default]
    Unknown,
    Hook(Reason),
    /// It is wanted, for a reason that cannot be told.
    Untold,
    /// It needs no hook, but only the leader can tell when there is room for it.
    NoHook(Option<Reason>),
    Withdrawn(String),
}

/// What the other pods leave for one that is `Requested`.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) enum Turn {
    /// Nothing changes.
    #[default]
    NotYet,
    /// `onDrain: last` has nothing more to wait for.
    OthersHaveLeft,
    /// It goes on waiting for them, with this deadline.
    WaitUntil(Timestamp),
    /// It has given up waiting for these.
    OrderLost(String),
    /// It leaves its ReplicaSet now, and its hook waits.
    Leave(Membership),
    /// The replacement that it waits for is not going to come, and why.
    NoReplacement(String),
    /// The removal would be refused after the hook.
    Blocked(WaitingFor, String),
    /// Its eviction is blocked, but its controller wants it too, which nothing that refuses evictions holds up.
    YieldToController,
    /// `stays` is why the pod stays in service, if its hook would take it out.
    Start { membership: Membership, controller_deletes: bool, stays: Option<&'static str> },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Drain {
    UnderWay,
    /// The node is out of service, and has no marker left.
    Over,
}

impl Demand {
    pub(super) fn reason(&self) -> Option<Reason> {
        if let Self::Hook(reason) | Self::NoHook(Some(reason)) = self { Some(*reason) } else { None }
    }
}
