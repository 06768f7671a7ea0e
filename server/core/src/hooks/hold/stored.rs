//! A phase as it is stored on its pod: the label `state`, and the annotations `hold` and `restoring`.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::phase::{Finish, Membership, Phase, Progress, Request, Restoring};
use super::terms::{State, Via, WaitingFor};
use crate::config::{Hook, Reason};
use crate::k8s::names::{CANCEL, HOLD, REPLICA_SET, RESTORING, STATE};
use crate::k8s::object::{Pod, Resource};
use crate::text::{one_line, time};

const VERSION: u64 = 1;
/// Far more than Holdfast writes.
const MOST_BYTES: usize = 8 << 10;

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct Stored {
    version: u64,
    waiting_for: String,
    place: Option<usize>,
    restarts: Option<u32>,
    #[serde(flatten)]
    request: Request,
    #[serde(flatten)]
    progress: Progress,
    #[serde(flatten)]
    finish: Finish,
    #[serde(flatten, skip_serializing)]
    unknown: Map<String, Value>,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Unreadable {
    #[error("it is of version {0}, and this Holdfast knows version {VERSION}")]
    Version(u64),
    #[error("it is damaged ({0})")]
    Damaged(String),
}

fn damaged(cause: impl ToString) -> Unreadable {
    Unreadable::Damaged(one_line(&cause.to_string(), 200).into_owned())
}

impl Phase {
    /// For a pod whose hold only counts if it can be read.
    pub fn of(pod: &Pod, now: Timestamp) -> Self {
        Self::read(pod, now).unwrap_or(Self::InService)
    }

    pub(crate) fn read(pod: &Pod, now: Timestamp) -> Result<Self, Unreadable> {
        let restoring = pod.meta.annotation(RESTORING).and_then(|json| serde_json::from_str(json).ok());
        let restoring = restoring.filter(|it: &Restoring| it.since <= now + time::CLOCK_SKEW);
        let (state, stored) = match (pod.meta.label(STATE), pod.meta.annotation(HOLD)) {
            (None, None) => return Ok(restoring.map_or(Self::InService, Self::Restoring)),
            (Some(state), Some(json)) => (state.parse(), Stored::parse(json)?),
            _ => return Err(damaged(format!("it needs both {STATE} and {HOLD}"))),
        };
        let state = state.map_err(|_| damaged(format!("{STATE} is not a state")))?;
        let Stored { waiting_for, place, restarts, mut request, progress, finish, .. } = stored;
        let (steps, may_be_endless): (_, &[_]) = match state {
            State::DeleteRequested => {
                (WaitingFor::Turn..=WaitingFor::DryRun, &[Via::Controller, Via::Kruise])
            }
            State::PreparingDelete => (WaitingFor::Delay..=WaitingFor::Handlers, &[]),
            State::ReadyToDelete => (WaitingFor::Caller..=WaitingFor::Caller, &[Via::Kruise, Via::Drain]),
        };
        // Where a later version waits for something else, this one goes through the state from its start.
        let step = waiting_for.parse().unwrap_or(*steps.start());
        let is_endless = request.deadline.is_none() && !may_be_endless.contains(&request.via);
        if !steps.contains(&step) || is_endless || request.since > now + time::CLOCK_SKEW {
            return Err(damaged(format!("its fields do not fit the state {state}")));
        } else if has_left_replica_set(pod) {
            request.membership = place.map_or(Membership::Replaced, Membership::Surplus);
        }
        Ok(match (state, restarts.filter(|_| request.via == Via::Drain)) {
            (State::DeleteRequested, _) => Self::Requested(request, step, restoring),
            (State::PreparingDelete, _) => Self::Preparing(request, step, progress),
            (State::ReadyToDelete, None) => Self::Finished(request, finish),
            (State::ReadyToDelete, Some(restarts)) => Self::Drained(request, finish, restarts),
        })
    }

    /// The annotation `hold`. A field that the first release lacks is left out while it has nothing to say.
    pub(crate) fn to_json(&self) -> Option<String> {
        let (request, _, waiting_for) = self.held()?;
        let stored = serde_json::to_value(Stored {
            version: VERSION,
            waiting_for: <&str>::from(waiting_for).into(),
            place: if let Membership::Surplus(place) = request.membership { Some(place) } else { None },
            restarts: if let Self::Drained(.., restarts) = self { Some(*restarts) } else { None },
            request: request.clone(),
            progress: self.progress(),
            finish: self.finish().unwrap_or_default(),
            unknown: Map::new(),
        });
        let (Ok(Value::Object(known)), mut fields) = (stored, request.unknown.clone()) else { return None };
        let later_via = fields.remove_entry("via").filter(|_| request.via == Via::Other);
        let is_set = |value: &Value| !value.is_null() && value != false;
        fields.extend(known.into_iter().filter(|(key, it)| key == "deadline" || is_set(it)).chain(later_via));
        Some(Value::Object(fields).to_string())
    }
}

impl Stored {
    fn parse(json: &str) -> Result<Self, Unreadable> {
        if json.len() > MOST_BYTES {
            return Err(damaged(format!("it is longer than {MOST_BYTES} bytes")));
        }
        let mut fields: Map<String, Value> = serde_json::from_str(json).map_err(damaged)?;
        if let Some(version) = fields.get("version").and_then(Value::as_u64).filter(|it| *it != VERSION) {
            return Err(Unreadable::Version(version));
        } else if !["requestedBy", "via", "since"].iter().all(|key| fields.contains_key(*key)) {
            return Err(damaged("it needs requestedBy, via and since"));
        }
        let later = [take_unknown::<Via>(&mut fields, "via"), take_unknown::<Reason>(&mut fields, "reason")];
        let mut stored: Self = serde_json::from_value(fields.into()).map_err(damaged)?;
        let Self { request, progress, unknown, .. } = &mut stored;
        request.unknown = std::mem::take(unknown).into_iter().chain(later.into_iter().flatten()).collect();
        for text in
            progress.last_error.iter_mut().chain(&mut request.timed_out).chain([&mut request.requested_by])
        {
            *text = one_line(text, 256).into_owned();
        }
        let default_deadline = request.since + Hook::default().abandon_after;
        request.deadline = request.deadline.or((request.via == Via::Other).then_some(default_deadline));
        Ok(stored)
    }
}

/// Takes out a field whose value is one that only a later version knows.
fn take_unknown<T: std::str::FromStr>(fields: &mut Map<String, Value>, key: &str) -> Option<(String, Value)> {
    fields.get(key)?.as_str()?.parse::<T>().err().and_then(|_| fields.remove_entry(key))
}

pub(crate) fn is_held(pod: &Pod) -> bool {
    pod.is_active() && pod.meta.label(STATE).is_some()
}

/// Whether the pod's hook has started, by its label alone, so that a damaged hold still counts.
pub(crate) fn has_begun(pod: &Pod) -> bool {
    pod.meta.label(STATE).is_some_and(|state| state != <&str>::from(State::DeleteRequested))
}

/// Whether a hook may be the reason if the pod is not available.
pub(crate) fn is_affected(pod: &Pod) -> bool {
    has_begun(pod) || pod.meta.annotation(RESTORING).is_some()
}

/// Whether it is as good as gone, though it may still be Ready.
pub(crate) fn is_leaving(pod: &Pod) -> bool {
    has_begun(pod) || (has_left_replica_set(pod) && Phase::of(pod, Timestamp::MAX).is_surplus())
}

/// Whether the pod has been told to prepare, and no hook of its is under way any more.
pub(crate) fn is_cancel_due(pod: &Pod) -> bool {
    pod.is_active() && pod.meta.annotation(CANCEL).is_some() && !has_begun(pod)
}

pub(crate) fn has_left_replica_set(pod: &Pod) -> bool {
    pod.meta.controller.as_ref().is_some_and(|owner| owner.resource == Some(Resource::Deployment))
        && pod.meta.annotation(REPLICA_SET).is_some()
}
