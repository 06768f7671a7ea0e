//! A removal that was asked for, and what the leader has settled about it.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::terms::{OnTimeout, Reason, Via};
use crate::text::{Duration, one_line};

/// The `requestedBy` of a request that Holdfast has made itself.
const HOLDFAST: &str = "holdfast";

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Request {
    pub(crate) requested_by: String,
    pub via: Via,
    pub(crate) reason: Option<Reason>,
    /// When the present phase began.
    pub since: Timestamp,
    /// When the present phase ends at the latest.
    pub deadline: Option<Timestamp>,
    /// The hook's, so that a verdict needs only the pod. The first release did not store it.
    pub(crate) on_timeout: Option<OnTimeout>,
    /// It is an eviction that came while the pod's node was out of service.
    pub(crate) ends_at_uncordon: bool,
    pub(crate) replacement: Option<Replacement>,
    /// Its controller has room for it and will take it, so its hook only waits for a turn.
    #[serde(rename = "queued")]
    pub(crate) is_queued: bool,
    /// Closing the gate would do harm.
    pub(crate) gate_open: bool,
    /// Holdfast may not be allowed to remove the pod, so that is left to whoever asked.
    #[serde(rename = "controllerDeletes")]
    pub(crate) is_left_to_caller: bool,
    /// `onDrain: last` gave up waiting for other pods.
    pub(crate) order_lost: bool,
    /// What the hook still waited for at its deadline.
    pub timed_out: Option<String>,
    /// Set just before the hook's call is made: how often the hook's container had restarted by then.
    pub(crate) restarts_at_call: Option<u32>,
    /// Why Holdfast does not make the hook's call, which the pod has as its `preStop`.
    pub(crate) left_to_kubelet: Option<String>,
    /// The pod has no way back into service, so the request can no longer be withdrawn.
    pub must_go: bool,
    /// What would take the hook's call back. It has an annotation of its own.
    #[serde(skip)]
    pub(crate) cancel: Option<Cancel>,
    /// The pod's owner references say this.
    #[serde(skip)]
    pub(crate) membership: Membership,
    /// What a later version wrote, which is written back as it was.
    #[serde(skip)]
    pub(crate) unknown: Map<String, Value>,
}

/// The annotation `holdfast.dev/cancel`. It is read only when the `cancel` is made.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Cancel {
    pub(crate) json: String,
}

/// Whether the pod's controller still counts it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Membership {
    #[default]
    Member,
    /// Its ReplicaSet had too many pods, and wants this one back if it grows to `place` replicas.
    Surplus { place: usize },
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

impl Request {
    /// A request that may wait for its turn for `abandon_after`, unless it is a controller's.
    pub(crate) fn new(
        by: &str,
        via: Via,
        on_timeout: OnTimeout,
        abandon_after: Duration,
        now: Timestamp,
    ) -> Self {
        let request = Self {
            requested_by: one_line(by, 256).into_owned(),
            via,
            reason: via.reason(),
            on_timeout: Some(on_timeout),
            ..Self::default()
        };
        request.lasting((!via.is_controllers()).then_some(abandon_after), now)
    }

    /// A request that no caller has made.
    pub(crate) fn holdfasts_own(via: Via, on_timeout: OnTimeout, now: Timestamp) -> Self {
        Self::new(HOLDFAST, via, on_timeout, Duration::ZERO, now).lasting(None, now)
    }

    pub(crate) fn is_holdfasts_own(&self) -> bool {
        self.requested_by == HOLDFAST
    }

    /// The same request in a phase that begins now. Times are stored in whole milliseconds.
    pub(crate) fn lasting(self, longest: Option<Duration>, now: Timestamp) -> Self {
        let since = now - SignedDuration::from_nanos((now.subsec_nanosecond() % 1_000_000).into());
        Self { since, deadline: longest.map(|longest| since + longest), ..self }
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

    /// Whether the pod may have been told to drain.
    pub(crate) fn call_has_begun(&self) -> bool {
        self.restarts_at_call.is_some()
    }

    pub(crate) fn has_left_replica_set(&self) -> bool {
        self.membership != Membership::Member
    }

    pub(crate) fn is_surplus(&self) -> bool {
        matches!(self.membership, Membership::Surplus { .. })
    }
}
