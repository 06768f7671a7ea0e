//! Requests to a pod: its hook's HTTP step, and the one that takes that step back.

use std::net::IpAddr;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::hold::{self, Hold, State, WaitingFor};
use crate::config::{Hook, HttpHook, Reason, Step};
use crate::k8s::names::CANCEL;
use crate::k8s::object::{Key, Pod};
use crate::text::Duration;

/// How long `http.cancel` is tried.
pub(super) const CANCEL_TIMEOUT: Duration = Duration::from_secs(60);

/// One run of one pod's hook. A hook that is cancelled and started again is asked again.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct CallId {
    pub pod: Key,
    pub uid: String,
    pub since: Timestamp,
}

impl CallId {
    pub(super) fn new(pod: &Pod, since: Timestamp) -> Self {
        Self { pod: pod.key(), uid: pod.meta.uid.clone(), since }
    }
}

/// A request to repeat until the pod answers it. It can only go to the pod's own IP and a declared port.
#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    pub id: CallId,
    pub ip: IpAddr,
    pub port: u16,
    /// With Holdfast's own headers among its `headers`.
    pub http: HttpHook,
    purpose: Purpose,
}

#[derive(Clone, Debug, PartialEq)]
enum Purpose {
    Hook { later_steps: Vec<WaitingFor> },
    Cancel,
}

/// The annotation `holdfast.dev/cancel`. It has the whole request, since the hook itself may be gone by then.
#[derive(Deserialize, Serialize)]
struct Cancel {
    reason: Reason,
    http: HttpHook,
}

impl Call {
    /// `None` until the pod has an IP, and has on it what would take the call back.
    pub(super) fn of_hook(pod: &Pod, hold: &Hold, hook: &Hook) -> Option<Self> {
        let http = hook
            .http
            .as_ref()
            .filter(|http| http.cancel.is_none() || pod.meta.annotation(CANCEL).is_some())?;
        let later = hook.steps().into_iter().skip_while(|step| *step != Step::Http).skip(1);
        let purpose = Purpose::Hook { later_steps: later.map(WaitingFor::from).collect() };
        Self::new(pod, hold.since, http, reason(hold), hold.deadline?, purpose)
    }

    /// `None` if the pod's annotation names no request that could be made.
    pub fn of_cancel(pod: &Pod, since: Timestamp) -> Option<Self> {
        let Cancel { reason, http } = serde_json::from_str(pod.meta.annotation(CANCEL)?).ok()?;
        http.check().ok()?;
        Self::new(pod, since, &http, reason, since + CANCEL_TIMEOUT, Purpose::Cancel)
    }

    fn new(
        pod: &Pod,
        since: Timestamp,
        http: &HttpHook,
        reason: Reason,
        deadline: Timestamp,
        purpose: Purpose,
    ) -> Option<Self> {
        let own = [
            ("Holdfast-Reason", reason.to_string()),
            ("Holdfast-Pod", pod.key().to_string()),
            ("Holdfast-Deadline", format!("{deadline:.0}")),
        ];
        let headers =
            http.headers.iter().chain(own.iter().map(|(name, value)| (*name, value.as_str()))).collect();
        let (ip, port) = (pod.ip?, pod.ports.find(&http.port)?);
        Some(Self {
            id: CallId::new(pod, since),
            ip,
            port,
            http: HttpHook { headers, ..http.clone() },
            purpose,
        })
    }

    /// Whether `pod` still waits for this call.
    pub fn is_awaited(&self, pod: &Pod, now: Timestamp) -> bool {
        let is_same = pod.meta.uid == self.id.uid && pod.is_active();
        match &self.purpose {
            Purpose::Hook { later_steps } => {
                let waits = |hold: Hold| {
                    (hold.state, hold.since) == (State::PreparingDelete, self.id.since)
                        && !later_steps.contains(&hold.waiting_for)
                };
                is_same && Hold::read(pod, now).ok().flatten().is_some_and(waits)
            }
            // Held a little longer, so that the plan at the deadline sees how the last attempt ended.
            Purpose::Cancel => {
                is_same && is_cancel_due(pod) && now < self.id.since + CANCEL_TIMEOUT + Duration::from_secs(2)
            }
        }
    }
}

/// Whether the pod has been told to prepare, and no hook of its is under way any more.
pub(super) fn is_cancel_due(pod: &Pod) -> bool {
    pod.meta.annotation(CANCEL).is_some() && !hold::has_begun(pod)
}

/// The annotation that a pod needs before this hold's HTTP step may begin.
pub(super) fn cancel_annotation(hold: &Hold, hook: &Hook) -> Option<String> {
    let mut http = hook.http.clone().filter(|_| hold.waiting_for == WaitingFor::Http)?;
    let cancel = http.cancel.take()?;
    let http = HttpHook { path: cancel.path, method: cancel.method, ..http };
    serde_json::to_string(&Cancel { reason: reason(hold), http }).ok()
}

/// The holds of the first release have none.
fn reason(hold: &Hold) -> Reason {
    hold.reason.or(hold.via.reason()).unwrap_or(Reason::Rollout)
}
