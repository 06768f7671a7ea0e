//! Requests to a pod: its hook's HTTP step, and the one that takes that step back.

use std::net::IpAddr;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::hold::{Phase, Request, WaitingFor, is_cancel_due};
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
    /// It lasts while the hold is at one of these steps.
    Hook(Vec<WaitingFor>),
    Cancel,
}

/// What a pod is told. The annotation `holdfast.dev/cancel` has all of it, since the hook may be gone by then.
#[derive(Deserialize, Serialize)]
struct Told {
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<Reason>,
    http: HttpHook,
}

impl Call {
    /// `None` until the pod has an IP, and has on it what would take the call back.
    pub(super) fn of_hook(pod: &Pod, request: &Request, hook: &Hook) -> Option<Self> {
        let http =
            hook.http.clone().filter(|it| it.cancel.is_none() || pod.meta.annotation(CANCEL).is_some())?;
        let earlier = hook.steps().into_iter().take_while(|step| *step != Step::Http);
        let purpose = Purpose::Hook(earlier.chain([Step::Http]).map(WaitingFor::from).collect());
        Self::new(pod, [request.since, request.deadline?], Told { reason: request.reason(), http }, purpose)
    }

    /// `None` if the pod's annotation names no request that could be made.
    pub fn of_cancel(pod: &Pod, since: Timestamp) -> Option<Self> {
        let told: Told = serde_json::from_str(pod.meta.annotation(CANCEL)?).ok()?;
        told.http.check().ok()?;
        Self::new(pod, [since, since + CANCEL_TIMEOUT], told, Purpose::Cancel)
    }

    fn new(pod: &Pod, [since, deadline]: [Timestamp; 2], told: Told, purpose: Purpose) -> Option<Self> {
        let Told { reason, mut http } = told;
        let own = [
            ("Holdfast-Reason", reason.map(|reason| reason.to_string())),
            ("Holdfast-Pod", Some(pod.key().to_string())),
            ("Holdfast-Deadline", Some(format!("{deadline:.0}"))),
        ];
        let own = own.iter().filter_map(|(name, value)| Some((*name, value.as_deref()?)));
        http.headers = http.headers.iter().chain(own).collect();
        let (ip, port) = (pod.ip?, pod.ports.find(&http.port)?);
        Some(Self { id: CallId::new(pod, since), ip, port, http, purpose })
    }

    /// Whether `pod` still waits for this call.
    pub fn is_awaited(&self, pod: &Pod, now: Timestamp) -> bool {
        // A little longer, so that the plan at the deadline sees how the last attempt ended.
        let end_of_cancel = self.id.since + CANCEL_TIMEOUT + Duration::from_secs(2);
        match (&self.purpose, Phase::of(pod, now).held()) {
            _ if pod.meta.uid != self.id.uid || !pod.is_active() => false,
            (Purpose::Hook(steps), Some((it, _, step))) => it.since == self.id.since && steps.contains(&step),
            (Purpose::Hook(_), None) => false,
            (Purpose::Cancel, _) => is_cancel_due(pod) && now < end_of_cancel,
        }
    }
}

/// The annotation that a pod needs before its HTTP step may begin.
pub(super) fn cancel_annotation(phase: &Phase, hook: &Hook) -> Option<String> {
    let (request, ..) = phase.held().filter(|(.., step)| *step == WaitingFor::Http)?;
    let mut http = hook.http.clone()?;
    let cancel = http.cancel.take()?;
    let http = HttpHook { path: cancel.path, method: cancel.method, ..http };
    serde_json::to_string(&Told { reason: request.reason(), http }).ok()
}
