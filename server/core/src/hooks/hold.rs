//! A hold, as it is stored on its pod: the label `holdfast.dev/state` and the annotation `holdfast.dev/hold`.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use strum::{Display, EnumIter, EnumString, IntoStaticStr};

use crate::config::{Hook, Reason, Step};
use crate::engine::{Code, Finding};
use crate::k8s::names::{HOLD, HOOKED, STATE};
use crate::k8s::object::{Name, Pod};
use crate::text::time::CLOCK_SKEW;
use crate::text::{Duration, one_line};

const VERSION: u64 = 1;
/// Far more than Holdfast writes.
const MOST_BYTES: usize = 8 << 10;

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
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, Display, EnumString)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Via {
    Delete,
    Eviction,
    Controller,
    Kruise,
    /// Its node is being drained. Nobody may ever ask for the pod itself.
    Drain,
    /// A way that a later version knows. Its caller is taken to ask again, as for `Delete`.
    Other,
}

impl Via {
    /// `None` for a controller, which has more than one.
    pub(super) fn reason(self) -> Option<Reason> {
        match self {
            Self::Delete => Some(Reason::Delete),
            Self::Eviction => Some(Reason::Eviction),
            Self::Drain => Some(Reason::Drain),
            Self::Controller | Self::Kruise | Self::Other => None,
        }
    }
}

/// In the order that a hold meets them, unless its hook has an `order`.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize, EnumString, IntoStaticStr,
)]
#[serde(rename_all = "camelCase")]
#[strum(serialize_all = "camelCase")]
pub enum WaitingFor {
    Turn,
    OtherPods,
    Replacement,
    DisruptionBudget,
    DryRun,
    Delay,
    Http,
    Dependents,
    Handlers,
    Caller,
}

impl From<Step> for WaitingFor {
    fn from(step: Step) -> Self {
        match step {
            Step::Delay => Self::Delay,
            Step::Http => Self::Http,
            Step::Dependents => Self::Dependents,
            Step::Handlers => Self::Handlers,
        }
    }
}

impl fmt::Display for WaitingFor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Turn => "its turn",
            Self::OtherPods => "the pods that the drain evicts to leave the node",
            Self::Replacement => "its replacement to be available",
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

/// How far `replaceFirst` has come.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Replacement {
    Requested,
    GivenUp,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Hold {
    pub state: State,
    pub requested_by: String,
    pub via: Via,
    /// A controller's is known only once the hook starts.
    pub reason: Option<Reason>,
    /// When it entered `state`.
    pub since: Timestamp,
    /// When `state` ends at the latest. A controller's request waits for as long as it is wanted.
    pub deadline: Option<Timestamp>,
    pub waiting_for: WaitingFor,
    /// How the step that it waits for last failed.
    pub last_error: Option<String>,
    /// Closing the gate would have done harm, so this hook leaves it open.
    pub(super) keeps_gate_open: bool,
    /// The hook ended because the pod could no longer answer.
    pub(super) is_cut_short: bool,
    /// When a delay began that is not the first step.
    pub(super) delay_since: Option<Timestamp>,
    pub(super) replacement: Option<Replacement>,
    /// How often the pod's containers had restarted when its node's drain was over.
    pub(super) restarts: Option<u32>,
    /// What a later version wrote, which is written back as it was.
    pub(super) unknown: Map<String, Value>,
}

/// A field that the first version lacks is left out while it has nothing to say.
#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct Stored {
    version: u64,
    requested_by: String,
    via: String,
    since: Timestamp,
    deadline: Option<Timestamp>,
    waiting_for: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    delay_since: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    replacement: Option<Replacement>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    restarts: Option<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    last_error: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    gate_open: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    cut_short: bool,
    #[serde(flatten)]
    unknown: Map<String, Value>,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Unreadable {
    #[error("it is of version {0}, and this Holdfast knows version {VERSION}")]
    Version(u64),
    #[error("it is damaged ({0})")]
    Damaged(String),
}

impl Hold {
    pub(crate) fn requested(by: &str, via: Via, abandon_after: Duration, now: Timestamp) -> Self {
        let since = to_millisecond(now);
        Self {
            state: State::DeleteRequested,
            requested_by: one_line(by, 256).into_owned(),
            via,
            reason: via.reason(),
            since,
            deadline: matches!(via, Via::Delete | Via::Eviction | Via::Drain).then(|| since + abandon_after),
            waiting_for: WaitingFor::Turn,
            last_error: None,
            keeps_gate_open: false,
            is_cut_short: false,
            delay_since: None,
            replacement: None,
            restarts: None,
            unknown: Map::new(),
        }
    }

    pub(super) fn enter(
        self,
        state: State,
        waiting_for: WaitingFor,
        most: Option<Duration>,
        now: Timestamp,
    ) -> Self {
        let since = to_millisecond(now);
        Self { state, since, deadline: most.map(|most| since + most), waiting_for, last_error: None, ..self }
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
            (_, Some(json)) if json.len() > MOST_BYTES => {
                return Err(damaged(&format_args!("it is longer than {MOST_BYTES} bytes")));
            }
            (Some(state), Some(json)) => (state, json),
            _ => return Err(damaged(&format_args!("it needs both {STATE} and {HOLD}"))),
        };
        match serde_json::from_str(json).map_err(|error| damaged(&error))? {
            Versioned { version: VERSION } => {}
            Versioned { version } => return Err(Unreadable::Version(version)),
        }
        let mut stored: Stored = serde_json::from_str(json).map_err(|error| damaged(&error))?;
        let state = state.parse().map_err(|_| damaged(&format_args!("{STATE} is not a state")))?;
        let via = stored.via.parse().unwrap_or(Via::Other);
        if via == Via::Other {
            stored.unknown.insert("via".into(), stored.via.into());
            stored.deadline.get_or_insert(stored.since + Hook::default().abandon_after);
        }
        let reason = stored.reason.as_ref().and_then(|reason| reason.parse().ok());
        stored
            .unknown
            .extend(stored.reason.filter(|_| reason.is_none()).map(|it| ("reason".into(), it.into())));
        let steps = match state {
            State::DeleteRequested => WaitingFor::Turn..=WaitingFor::DryRun,
            State::PreparingDelete => WaitingFor::Delay..=WaitingFor::Handlers,
            State::ReadyToDelete => WaitingFor::Caller..=WaitingFor::Caller,
        };
        // Where a later version waits for something else, this one goes through the state from its start.
        let waiting_for = stored.waiting_for.parse().unwrap_or(*steps.start());
        let may_be_endless = matches!(
            (state, via),
            (State::DeleteRequested, Via::Controller | Via::Kruise)
                | (State::ReadyToDelete, Via::Kruise | Via::Drain)
        );
        let is_endless = stored.deadline.is_none() && !may_be_endless;
        if !steps.contains(&waiting_for) || is_endless || stored.since > now + CLOCK_SKEW {
            return Err(damaged(&format_args!("its fields do not fit the state {state}")));
        }
        Ok(Some(Self {
            state,
            requested_by: one_line(&stored.requested_by, 256).into_owned(),
            via,
            reason,
            since: stored.since,
            deadline: stored.deadline,
            waiting_for,
            last_error: stored.last_error.map(|error| one_line(&error, 256).into_owned()),
            keeps_gate_open: stored.gate_open,
            is_cut_short: stored.cut_short,
            delay_since: stored.delay_since,
            replacement: stored.replacement,
            restarts: stored.restarts,
            unknown: stored.unknown,
        }))
    }

    pub(super) fn to_json(&self) -> String {
        let Self { requested_by, since, deadline, last_error, mut unknown, .. } = self.clone();
        let via = match (self.via, unknown.remove("via")) {
            (Via::Other, Some(Value::String(via))) => via,
            (via, _) => via.to_string(),
        };
        let reason = self.reason.map(|reason| reason.to_string()).inspect(|_| _ = unknown.remove("reason"));
        let stored = Stored {
            reason,
            delay_since: self.delay_since,
            replacement: self.replacement,
            restarts: self.restarts,
            version: VERSION,
            requested_by,
            via,
            since,
            deadline,
            waiting_for: <&str>::from(self.waiting_for).into(),
            last_error,
            gate_open: self.keeps_gate_open,
            cut_short: self.is_cut_short,
            unknown,
        };
        serde_json::to_string(&stored).unwrap_or_default()
    }

    /// What it waits for, with how that last failed.
    pub fn awaited(&self) -> String {
        let error = self.last_error.as_ref().map(|error| format!(" (last error: {error})"));
        format!("{}{}", self.waiting_for, error.unwrap_or_default())
    }

    pub(super) fn closes_gate(&self, hook: &Hook) -> bool {
        self.state != State::DeleteRequested && hook.mark_pod_not_ready && !self.keeps_gate_open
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
