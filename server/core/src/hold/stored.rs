//! A phase as it is stored on its pod: the label `state`, and the annotations `hold`, `restoring` and `cancel`.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::phase::{Finish, Phase, Progress, Restoring, TIME_TO_RESTORE};
use super::request::{Cancel, Membership, Request};
use super::terms::{Reason, State, Via, WaitingFor};
use crate::text::{one_line, time};

const VERSION: u64 = 1;
/// Far more than Holdfast writes.
const MOST_BYTES: usize = 8 << 10;

/// The values of a pod's marks.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Marks<'a> {
    pub(crate) state: Option<&'a str>,
    pub(crate) hold: Option<&'a str>,
    pub(crate) restoring: Option<&'a str>,
    pub(crate) cancel: Option<&'a str>,
}

/// What a pod's marks say.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct StoredHold {
    /// If the hold is unreadable, this is what the other marks say without it.
    pub(crate) phase: Phase,
    pub(crate) unreadable: Option<Unreadable>,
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

/// The annotation `hold`.
#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct HoldJson {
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

impl StoredHold {
    /// `None` for a pod with no marks, which most are.
    pub(crate) fn parse(marks: Marks<'_>, has_left_replica_set: bool) -> Option<Self> {
        if marks == Marks::default() {
            return None;
        }
        let held = match (marks.state, marks.hold) {
            (None, None) => Ok(None),
            (Some(state), Some(json)) => held_phase(state, json, marks, has_left_replica_set).map(Some),
            _ => Err(damaged("it needs both holdfast.dev/state and holdfast.dev/hold")),
        };
        let without_hold = || restoring(marks).map_or(Phase::InService, Phase::Restoring);
        Some(match held {
            Ok(phase) => Self { phase: phase.unwrap_or_else(without_hold), unreadable: None },
            Err(unreadable) => Self { phase: without_hold(), unreadable: Some(unreadable) },
        })
    }

    /// A phase that has yet to begin could last for ever, so that is damage too.
    pub(crate) fn checked(&self, now: Timestamp) -> Result<&Phase, Unreadable> {
        let starts = [
            self.phase.request().map(|request| request.since),
            self.phase.restoring().map(|restoring| restoring.since),
        ];
        match &self.unreadable {
            Some(unreadable) => Err(unreadable.clone()),
            None if starts.into_iter().flatten().any(|since| since > now + time::CLOCK_SKEW) => {
                Err(damaged("it begins in the future"))
            }
            None => Ok(&self.phase),
        }
    }
}

fn cancel(marks: Marks<'_>) -> Option<Cancel> {
    marks.cancel.map(|json| Cancel { json: json.into() })
}

/// A `cancel` with no `restoring` is what someone leaves who takes a hold off by hand.
fn restoring(marks: Marks<'_>) -> Option<Restoring> {
    let stored: Option<Restoring> = marks.restoring.and_then(|json| serde_json::from_str(json).ok());
    let stored = stored.or_else(|| marks.cancel.map(|_| Restoring::default()))?;
    Some(Restoring { cancel: cancel(marks), ..stored })
}

fn held_phase(state: &str, json: &str, marks: Marks<'_>, has_left: bool) -> Result<Phase, Unreadable> {
    let HoldJson { waiting_for, place, restarts, mut request, progress, finish, .. } = HoldJson::parse(json)?;
    let state: State = state.parse().map_err(|_| damaged("holdfast.dev/state is not a state"))?;
    let (possible_waits, may_have_no_deadline) = match state {
        State::DeleteRequested => {
            (WaitingFor::Turn..=WaitingFor::DryRun, request.must_go || request.via.is_controllers())
        }
        State::PreparingDelete => (WaitingFor::Delay..=WaitingFor::Handlers, false),
        State::ReadyToDelete => (
            WaitingFor::Caller..=WaitingFor::Caller,
            request.must_go || matches!(request.via, Via::Mark | Via::Drain),
        ),
    };
    // Where a later version waits for something else, this one goes through the state from its start.
    let waiting_for = waiting_for.parse().unwrap_or(*possible_waits.start());
    if !possible_waits.contains(&waiting_for) || (request.deadline.is_none() && !may_have_no_deadline) {
        return Err(damaged(format!("its fields do not fit the state {state}")));
    }
    if has_left {
        request.membership = place.map_or(Membership::Replaced, |place| Membership::Surplus { place });
    }
    if state != State::DeleteRequested {
        request.cancel = cancel(marks);
    }
    Ok(match (state, restarts.filter(|_| request.via == Via::Drain)) {
        (State::DeleteRequested, _) => Phase::Requested { request, waiting_for, restoring: restoring(marks) },
        (State::PreparingDelete, _) => Phase::Preparing { request, waiting_for, progress },
        (State::ReadyToDelete, None) => Phase::Finished { request, finish },
        (State::ReadyToDelete, Some(restarts)) => Phase::Drained { request, finish, restarts },
    })
}

impl HoldJson {
    fn parse(json: &str) -> Result<Self, Unreadable> {
        if json.len() > MOST_BYTES {
            return Err(damaged(format!("it is longer than {MOST_BYTES} bytes")));
        }
        let mut fields: Map<String, Value> = serde_json::from_str(json).map_err(damaged)?;
        let version = fields.get("version").and_then(Value::as_u64);
        if let Some(version) = version.filter(|version| *version != VERSION) {
            return Err(Unreadable::Version(version));
        }
        if !["requestedBy", "via", "since"].iter().all(|key| fields.contains_key(*key)) {
            return Err(damaged("it needs requestedBy, via and since"));
        }
        let later_values =
            [take_unknown::<Via>(&mut fields, "via"), take_unknown::<Reason>(&mut fields, "reason")];
        let mut hold: Self = serde_json::from_value(fields.into()).map_err(damaged)?;
        let Self { request, progress, unknown, .. } = &mut hold;
        request.unknown =
            std::mem::take(unknown).into_iter().chain(later_values.into_iter().flatten()).collect();
        let texts =
            progress.last_error.iter_mut().chain(&mut request.timed_out).chain(&mut request.left_to_kubelet);
        for text in texts.chain([&mut request.requested_by]) {
            *text = one_line(text, 256).into_owned();
        }
        // A later version's way of asking may have no deadline. Here every wait for a caller needs one.
        if request.via == Via::Other && !request.must_go {
            request.deadline.get_or_insert(request.since + TIME_TO_RESTORE);
        }
        Ok(hold)
    }
}

/// Takes out a field whose value is one that only a later version knows.
fn take_unknown<T: std::str::FromStr>(fields: &mut Map<String, Value>, key: &str) -> Option<(String, Value)> {
    let is_unknown = fields.get(key)?.as_str()?.parse::<T>().is_err();
    if is_unknown { fields.remove_entry(key) } else { None }
}

impl Phase {
    /// The annotation `hold`. A field that the first release lacks is left out while it has nothing to say.
    pub(crate) fn hold_json(&self) -> Option<String> {
        let (request, _, waiting_for) = self.held()?;
        let hold = HoldJson {
            version: VERSION,
            waiting_for: <&str>::from(waiting_for).into(),
            place: if let Membership::Surplus { place } = request.membership { Some(place) } else { None },
            restarts: if let Self::Drained { restarts, .. } = self { Some(*restarts) } else { None },
            request: request.clone(),
            progress: self.progress(),
            finish: self.finish().unwrap_or_default(),
            unknown: Map::new(),
        };
        let Ok(Value::Object(known)) = serde_json::to_value(hold) else { return None };
        let mut fields = request.unknown.clone();
        let later_via = fields.remove_entry("via").filter(|_| request.via == Via::Other);
        let is_written =
            |(key, value): &(String, Value)| key == "deadline" || !(value.is_null() || value == false);
        fields.extend(known.into_iter().filter(is_written).chain(later_via));
        Some(Value::Object(fields).to_string())
    }

    /// The annotation `restoring`.
    pub(crate) fn restoring_json(&self) -> Option<String> {
        serde_json::to_string(self.restoring()?).ok()
    }
}
