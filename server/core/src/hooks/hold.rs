//! A hold, as it is stored on its pod: the label `holdfast.dev/state` and the annotation `holdfast.dev/hold`.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumIter, EnumString, IntoStaticStr};

use crate::engine::{Code, Finding};
use crate::k8s::names::{HOLD, HOOKED, STATE, kruise};
use crate::k8s::object::{Name, Pod};
use crate::text::time::CLOCK_SKEW;
use crate::text::{Duration, one_line};

const VERSION: u64 = 1;

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Display,
    EnumIter,
    EnumString,
    IntoStaticStr,
)]
pub enum State {
    DeleteRequested,
    PreparingDelete,
    ReadyToDelete,
}

/// How the removal was asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Via {
    Delete,
    Eviction,
    Controller,
    Kruise,
}

/// In the order that a hold meets them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize, IntoStaticStr)]
#[serde(rename_all = "camelCase")]
#[strum(serialize_all = "camelCase")]
pub enum WaitingFor {
    Turn,
    DisruptionBudget,
    DryRun,
    Delay,
    Http,
    Dependents,
    Handlers,
    Caller,
}

impl fmt::Display for WaitingFor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Turn => "its turn",
            Self::DisruptionBudget => "room in its PodDisruptionBudget",
            Self::DryRun => "a dry run of its removal to pass",
            Self::Delay => "the hook's delay",
            Self::Http => "the pod to answer the HTTP hook",
            Self::Dependents => "its dependents to leave the node",
            Self::Handlers => "its handler labels and finalizers to be removed",
            Self::Caller => "the caller to ask again",
        })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Hold {
    pub state: State,
    pub requested_by: String,
    pub via: Via,
    /// When it entered `state`.
    pub since: Timestamp,
    /// When `state` ends at the latest. A controller's request waits for as long as it is wanted.
    pub deadline: Option<Timestamp>,
    pub waiting_for: WaitingFor,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct Stored {
    version: u64,
    requested_by: String,
    via: Via,
    since: Timestamp,
    deadline: Option<Timestamp>,
    waiting_for: WaitingFor,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Unreadable {
    #[error("it is of version {0}, and this Holdfast knows version {VERSION}")]
    Version(u64),
    #[error("it is damaged ({0})")]
    Damaged(String),
}

impl Hold {
    pub(super) fn requested(by: &str, via: Via, abandon_after: Duration, now: Timestamp) -> Self {
        let since = to_millisecond(now);
        Self {
            state: State::DeleteRequested,
            requested_by: one_line(by, 256).into_owned(),
            via,
            since,
            deadline: matches!(via, Via::Delete | Via::Eviction).then(|| since + abandon_after),
            waiting_for: WaitingFor::Turn,
        }
    }

    pub(super) fn enter(
        &self,
        state: State,
        waiting_for: WaitingFor,
        most: Option<Duration>,
        now: Timestamp,
    ) -> Self {
        let since = to_millisecond(now);
        Self { state, since, deadline: most.map(|most| since + most), waiting_for, ..self.clone() }
    }

    pub fn read(pod: &Pod, now: Timestamp) -> Result<Option<Self>, Unreadable> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u64,
        }
        let damaged =
            |cause: &dyn fmt::Display| Unreadable::Damaged(one_line(&cause.to_string(), 200).into_owned());
        let (state, json) = match (pod.meta.label(STATE), pod.meta.annotation(HOLD)) {
            (None, None) => return Ok(None),
            (Some(state), Some(json)) => (state, json),
            _ => return Err(damaged(&format_args!("it needs both {STATE} and {HOLD}"))),
        };
        match serde_json::from_str(json).map_err(|error| damaged(&error))? {
            Versioned { version: VERSION } => {}
            Versioned { version } => return Err(Unreadable::Version(version)),
        }
        let Stored { requested_by, via, since, deadline, waiting_for, .. } =
            serde_json::from_str(json).map_err(|error| damaged(&error))?;
        let state = state.parse().map_err(|_| damaged(&format_args!("{STATE} is not a state")))?;

        let fits_state = match state {
            State::DeleteRequested => waiting_for < WaitingFor::Delay,
            State::PreparingDelete => (WaitingFor::Delay..WaitingFor::Caller).contains(&waiting_for),
            State::ReadyToDelete => waiting_for == WaitingFor::Caller,
        };
        let may_be_endless = matches!(
            (state, via),
            (State::DeleteRequested, Via::Controller | Via::Kruise) | (State::ReadyToDelete, Via::Kruise)
        );
        if !fits_state || (deadline.is_none() && !may_be_endless) || since > now + CLOCK_SKEW {
            return Err(damaged(&format_args!("its fields do not fit the state {state}")));
        }
        let requested_by = one_line(&requested_by, 256).into_owned();
        Ok(Some(Self { state, requested_by, via, since, deadline, waiting_for }))
    }

    pub(super) fn to_json(&self) -> String {
        let Self { requested_by, via, since, deadline, waiting_for, .. } = self.clone();
        let stored = Stored { version: VERSION, requested_by, via, since, deadline, waiting_for };
        serde_json::to_string(&stored).unwrap_or_default()
    }

    pub fn is_due(&self, now: Timestamp) -> bool {
        self.deadline.is_some_and(|deadline| deadline <= now)
    }

    /// A running hook that is past its deadline.
    pub fn is_overdue(&self, now: Timestamp) -> bool {
        self.state == State::PreparingDelete && self.is_due(now)
    }
}

fn to_millisecond(time: Timestamp) -> Timestamp {
    Timestamp::from_millisecond(time.as_millisecond()).unwrap_or(time)
}

/// Whether the pod's hook has started, by its label alone, so that a damaged hold still counts.
pub(super) fn has_begun(pod: &Pod) -> bool {
    pod.meta.label(STATE).is_some_and(|state| state != <&str>::from(State::DeleteRequested))
}

/// Kruise's own mark, which has no way back.
pub fn is_marked_by_kruise(pod: &Pod) -> bool {
    pod.meta.label(kruise::STATE) == Some(kruise::PREPARING_DELETE)
        && pod.daemon_set().is_some_and(|set| set.resource.is_custom())
}

/// What an operator should know about this pod's hold.
pub(super) fn trouble(pod: &Pod, now: Timestamp) -> Option<Finding> {
    match Hold::read(pod, now) {
        Err(error) => Some(unreadable(pod, &error)),
        Ok(hold) => hold.filter(|hold| hold.is_overdue(now)).map(|hold| overdue(pod, &hold)),
    }
}

pub(super) fn unreadable(pod: &Pod, error: &Unreadable) -> Finding {
    let message = format!("the hold of pod {} cannot be read, and is dropped: {error}", pod.key());
    Finding::warning(Code::HoldUnreadable, message).remedy("Ask for the removal again")
}

pub(super) fn overdue(pod: &Pod, hold: &Hold) -> Finding {
    let message = format!(
        "the hook of pod {} is past its deadline, and still waits for {}",
        pod.key(),
        hold.waiting_for
    );
    let pod = format!("pod/{} -n {}", Name(&pod.meta.name), Name(&pod.meta.namespace));
    Finding::warning(Code::HookOverdue, message)
        .remedy(format!("To let it go: kubectl label {pod} {HOOKED}=false --overwrite"))
}
