//! Where a pod stands with its hook, as one value.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::terms::{State, Via, WaitingFor};
use crate::config::{Hook, OnTimeout, Reason};
use crate::text::{Duration, one_line};

#[derive(Clone, Debug, PartialEq)]
pub enum Phase {
    InService,
    /// With what is left of the hold before this one.
    Requested(Request, WaitingFor, Option<Restoring>),
    Preparing(Request, WaitingFor, Progress),
    Finished(Request, Finish),
    /// Its node's drain is over. With how often its containers had restarted by then.
    Drained(Request, Finish, u32),
    Restoring(Restoring),
}

/// A removal that was asked for, and what the leader has settled about it.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Request {
    pub(crate) requested_by: String,
    pub via: Via,
    pub(crate) reason: Option<Reason>,
    /// When the present phase began, and when it ends at the latest.
    pub since: Timestamp,
    pub deadline: Option<Timestamp>,
    /// The hook's, so that a verdict needs only the pod. Earlier releases did not store it.
    pub(crate) on_timeout: Option<OnTimeout>,
    /// It is an eviction that came while the pod's node was out of service.
    pub(crate) ends_at_uncordon: bool,
    pub(crate) replacement: Option<Replacement>,
    /// Closing the gate would do harm.
    pub(crate) gate_open: bool,
    /// Holdfast may not be allowed to delete the pod, so that is left to its controller.
    pub(crate) controller_deletes: bool,
    /// `onDrain: last` gave up waiting for other pods.
    pub(crate) order_lost: bool,
    /// What its hook still waited for at the deadline.
    pub timed_out: Option<String>,
    #[serde(skip)]
    pub(crate) membership: Membership,
    /// What a later version wrote, which is written back as it was.
    #[serde(skip)]
    pub(crate) unknown: Map<String, Value>,
}

/// Whether the pod's controller still counts it. Only a Deployment's pod ever leaves.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Membership {
    #[default]
    Member,
    /// Its ReplicaSet had too many pods, and wants this one back if it grows to this many replicas.
    Surplus(usize),
    /// It has left for a delete or an eviction, and its ReplicaSet makes another.
    Replaced,
}

/// How far `replaceFirst` has come.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Replacement {
    Requested,
    GivenUp,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Progress {
    pub last_error: Option<String>,
    /// When a delay began that is not the first step.
    pub(crate) delay_since: Option<Timestamp>,
}

impl Progress {
    /// The step in words, with how it last failed.
    pub fn awaited(&self, step: WaitingFor) -> String {
        let error = self.last_error.as_ref().map(|error| format!(" (last error: {error})"));
        step.to_string() + &error.unwrap_or_default()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Finish {
    /// The hook neither ended nor timed out.
    pub(crate) cut_short: bool,
    /// The pod had the hook's call, whether or not it answered in time.
    pub(crate) was_called: bool,
    /// The leader's grant of a pod that someone else asked for: its controller wants it, and has room for it.
    pub(crate) controller_may_take: bool,
}

/// The pod stays after all, and is on its way back into service.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
pub struct Restoring {
    pub(crate) since: Timestamp,
    pub(crate) deadline: Timestamp,
}

pub(crate) const TIME_TO_RESTORE: Duration = Duration::from_secs(5 * 60);

impl Request {
    pub(crate) fn new(by: &str, via: Via, hook: &Hook, now: Timestamp) -> Self {
        let (requested_by, on_timeout) = (one_line(by, 256).into_owned(), Some(hook.on_timeout));
        let longest_wait = (!matches!(via, Via::Controller | Via::Kruise)).then_some(hook.abandon_after);
        let request = Self { requested_by, via, reason: via.reason(), on_timeout, ..Self::default() };
        request.lasting(longest_wait, now)
    }

    /// The same request in a phase that begins now.
    pub(crate) fn lasting(self, most: Option<Duration>, now: Timestamp) -> Self {
        let since = now - SignedDuration::from_nanos((now.subsec_nanosecond() % 1_000_000).into());
        Self { since, deadline: most.map(|most| since + most), ..self }
    }

    /// The holds of the first release store no reason.
    pub(crate) fn reason(&self) -> Option<Reason> {
        self.reason.or(self.via.reason())
    }

    pub(crate) fn is_overdue_by(&self, time: Duration, now: Timestamp) -> bool {
        self.deadline.is_some_and(|deadline| deadline + time <= now)
    }

    pub(crate) fn is_due(&self, now: Timestamp) -> bool {
        self.is_overdue_by(Duration::ZERO, now)
    }
}

impl Phase {
    /// The request, with the value of the label `state` and what it waits for.
    pub fn held(&self) -> Option<(&Request, State, WaitingFor)> {
        Some(match self {
            Self::InService | Self::Restoring(_) => return None,
            Self::Requested(request, waits_for, _) => (request, State::DeleteRequested, *waits_for),
            Self::Preparing(request, step, _) => (request, State::PreparingDelete, *step),
            Self::Finished(it, _) | Self::Drained(it, ..) => (it, State::ReadyToDelete, WaitingFor::Caller),
        })
    }

    pub fn request(&self) -> Option<&Request> {
        self.held().map(|(request, ..)| request)
    }

    /// The value of the label `state`.
    pub fn state(&self) -> Option<State> {
        self.held().map(|(_, state, _)| state)
    }

    /// Whether its hook is still running past its deadline.
    pub fn is_overdue(&self, now: Timestamp) -> bool {
        matches!(self, Self::Preparing(request, ..) if request.is_due(now))
    }

    /// The request, once its hook has begun.
    pub(crate) fn begun(&self) -> Option<&Request> {
        self.request().filter(|_| !matches!(self, Self::Requested(..)))
    }

    pub(crate) fn is_surplus(&self) -> bool {
        self.request().is_some_and(|request| matches!(request.membership, Membership::Surplus(_)))
    }

    /// Its hook ran too early in a drain that is over, so the next drain runs it again.
    pub(crate) fn runs_again(&self) -> bool {
        matches!(self, Self::Drained(request, ..) if request.order_lost)
    }

    pub fn progress(&self) -> Progress {
        if let Self::Preparing(.., progress) = self { progress.clone() } else { Progress::default() }
    }

    pub(crate) fn finish(&self) -> Option<Finish> {
        if let Self::Finished(_, finish) | Self::Drained(_, finish, _) = self { Some(*finish) } else { None }
    }

    pub(crate) fn is_granted(&self) -> bool {
        self.finish().is_some_and(|finish| finish.controller_may_take)
    }

    pub(crate) fn restoring(&self) -> Option<Restoring> {
        if let Self::Restoring(it) | Self::Requested(.., Some(it)) = self { Some(*it) } else { None }
    }

    pub(crate) fn closes_gate(&self, hook: &Hook) -> bool {
        hook.mark_pod_not_ready && self.begun().is_some_and(|request| !request.gate_open)
    }
}
