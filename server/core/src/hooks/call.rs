//! Calls to a pod, by HTTP or as a command: its hook's step, the one that takes that step back, and `idle`.

use std::net::SocketAddr;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::container::container_for_command;
use super::kinds::Workload;
use crate::config::{ExecHook, Hook, HttpHook, Idle, Method, Reason, Scheme, expand};
use crate::engine::Context;
use crate::hold::{Cancel, Phase, Request};
use crate::k8s::labels::Labels;
use crate::k8s::object::{Key, Pod};
use crate::text::Duration;

/// How long a `cancel` is tried.
pub(super) const CANCEL_TIMEOUT: Duration = Duration::from_secs(60);
/// How long a scale-down waits to hear which pods are idle.
pub(super) const IDLE_TIMEOUT: Duration = Duration::from_secs(2);
/// A call is kept a little past its deadline, so that the plan at the deadline sees how it ended.
const TIME_TO_READ: Duration = Duration::from_secs(2);

/// One run of one call. A hook that is cancelled and started again is called again.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct CallId {
    pub pod: Key,
    pub uid: String,
    since: Timestamp,
    purpose: Purpose,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Purpose {
    /// For the container as it was after so many restarts.
    Hook {
        restarts: u32,
    },
    Cancel,
    Idle,
}

impl CallId {
    fn new(pod: &Pod, since: Timestamp, purpose: Purpose) -> Self {
        Self { pod: pod.key(), uid: pod.meta.uid.clone(), since, purpose }
    }

    /// `None` until the pod's hold says that its call has begun.
    pub(super) fn of_hook(pod: &Pod, request: &Request) -> Option<Self> {
        Some(Self::new(pod, request.since, Purpose::Hook { restarts: request.restarts_at_call? }))
    }
}

/// How the last attempt at a call has ended.
#[derive(Clone, Debug, PartialEq)]
pub enum CallOutcome {
    /// The first attempt is under way.
    Waiting,
    Succeeded,
    /// The pod has answered 503, which asks for more time.
    NotYet(String),
    /// The pod has answered with another status, or the command has exited with another code than 0.
    Failed(String),
    /// The call got as far as the pod, and no answer came back.
    Unanswered(String),
    /// The call did not get as far as the pod.
    NotDelivered(String),
    /// The same, for lack of a route or of a right. See [`super::Delivery`].
    NoWay(String),
}

impl CallOutcome {
    pub fn error(&self) -> Option<&str> {
        match self {
            Self::Waiting | Self::Succeeded => None,
            Self::NotYet(error)
            | Self::Failed(error)
            | Self::Unanswered(error)
            | Self::NotDelivered(error)
            | Self::NoWay(error) => Some(error),
        }
    }

    pub(super) fn has_reached_pod(&self) -> bool {
        !matches!(self, Self::Waiting | Self::NotDelivered(_) | Self::NoWay(_))
    }
}

/// A call to repeat until it succeeds.
#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    pub id: CallId,
    pub action: Action,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Http(HttpRequest),
    Exec(Command),
}

#[derive(Clone, Debug, PartialEq)]
pub struct HttpRequest {
    /// Always the pod's own IP, and a port that the pod declares.
    pub address: SocketAddr,
    pub scheme: Scheme,
    pub method: Method,
    pub path: String,
    /// The hook's headers, and Holdfast's own.
    pub headers: Labels,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Command {
    pub container: String,
    pub arguments: Vec<String>,
}

/// An action as a hook spells it, before it is addressed to a pod.
enum Template {
    Http(HttpHook),
    Exec(ExecHook),
}

impl Template {
    fn of(http: &Option<HttpHook>, exec: &Option<ExecHook>) -> Option<Self> {
        http.clone().map(Self::Http).or(exec.clone().map(Self::Exec))
    }

    /// The one that takes it back.
    fn cancel(self) -> Option<Self> {
        match self {
            Self::Http(mut http) => {
                let cancel = http.cancel.take()?;
                Some(Self::Http(HttpHook { path: cancel.path, method: cancel.method, ..http }))
            }
            Self::Exec(mut exec) => {
                let cancel = exec.cancel.take()?;
                Some(Self::Exec(ExecHook { command: cancel.command, ..exec }))
            }
        }
    }

    /// `None` if the pod has no address yet, or lacks the port.
    fn addressed_to(
        self,
        pod: &Pod,
        reason: Option<Reason>,
        deadline: Timestamp,
        cx: Context<'_>,
    ) -> Option<Action> {
        let ip = pod.ip?;
        let reason = reason.map(|reason| reason.to_string()).unwrap_or_default();
        let pod_name = pod.key().to_string();
        let deadline = format!("{deadline:.0}");
        Some(match self {
            Self::Http(HttpHook { port, path, method, scheme, headers, .. }) => {
                let own = [
                    ("Holdfast-Reason", &*reason),
                    ("Holdfast-Pod", &pod_name),
                    ("Holdfast-Deadline", &deadline),
                ];
                let own = own.into_iter().filter(|(_, value)| !value.is_empty());
                let address = SocketAddr::new(ip, pod.ports.find(&port)?);
                Action::Http(HttpRequest {
                    address,
                    scheme,
                    method,
                    path,
                    headers: headers.iter().chain(own).collect(),
                })
            }
            Self::Exec(exec) => {
                let own = [
                    ("HOLDFAST_REASON", &*reason),
                    ("HOLDFAST_POD", &pod_name),
                    ("HOLDFAST_DEADLINE", &deadline),
                ];
                Action::Exec(Command {
                    container: container_for_command(pod, &exec, cx)?.into(),
                    arguments: exec.command.iter().map(|argument| expand(argument, &own)).collect(),
                })
            }
        })
    }
}

/// The annotation `holdfast.dev/cancel`. It has all of a request, since the hook may be gone by then. It never has
/// a command, or whoever may patch the pod could choose one.
#[derive(Deserialize, Serialize)]
pub(super) struct StoredCancel {
    /// What the pod was told.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) reason: Option<Reason>,
    #[serde(skip_serializing_if = "Option::is_none")]
    http: Option<HttpHook>,
    /// It is the `exec.cancel` of the pod's workload.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) exec: bool,
}

impl StoredCancel {
    pub(super) fn of(pod: &Pod) -> Option<Self> {
        serde_json::from_str(&pod.hold().cancel()?.json).ok()
    }

    pub(super) fn reason_in(cancel: &Cancel) -> Option<Reason> {
        serde_json::from_str::<Self>(&cancel.json).ok()?.reason
    }

    /// What a pod needs to have on it before it gets the call of `hook`. `None` if that has no `cancel`.
    pub(super) fn for_hook(hook: &Hook, reason: Option<Reason>) -> Option<Cancel> {
        let stored = match Template::of(&hook.http, &hook.exec)?.cancel()? {
            Template::Http(http) => Self { reason, http: Some(http), exec: false },
            Template::Exec(_) => Self { reason, http: None, exec: true },
        };
        Some(Cancel { json: serde_json::to_string(&stored).ok()? })
    }
}

impl Call {
    /// `None` until the pod's hold says that the call has begun, so that no pod is drained without a record of it.
    pub(super) fn of_hook(pod: &Pod, request: &Request, hook: &Hook, cx: Context<'_>) -> Option<Self> {
        let id = CallId::of_hook(pod, request)?;
        let action = Template::of(&hook.http, &hook.exec)?.addressed_to(
            pod,
            request.reason(),
            request.deadline?,
            cx,
        )?;
        Some(Self { id, action })
    }

    /// The request in the pod's annotation, or the command that its workload has. `None` if there is neither.
    pub fn of_cancel(pod: &Pod, since: Timestamp, cx: Context<'_>) -> Option<Self> {
        let StoredCancel { reason, http, exec } = StoredCancel::of(pod)?;
        let template = if exec {
            let Ok(Some(workload)) = Workload::of(pod, cx) else { return None };
            Template::Exec(workload.last_hook(cx)?.exec?).cancel()?
        } else {
            Template::Http(http.filter(|http| http.check().is_ok())?)
        };
        let action = template.addressed_to(pod, reason, since + CANCEL_TIMEOUT, cx)?;
        Some(Self { id: CallId::new(pod, since, Purpose::Cancel), action })
    }

    pub(super) fn of_idle(pod: &Pod, since: Timestamp, idle: &Idle, cx: Context<'_>) -> Option<Self> {
        let template = Template::of(&idle.http, &idle.exec)?;
        let action = template.addressed_to(pod, Some(Reason::ScaleDown), since + IDLE_TIMEOUT, cx)?;
        Some(Self { id: CallId::new(pod, since, Purpose::Idle), action })
    }

    /// The hook's call and its `cancel`, for `holdfast try`. `None` if the pod has no IP, or lacks the port.
    pub(super) fn of_rehearsal(
        pod: &Pod,
        hook: &Hook,
        reason: Reason,
        cx: Context<'_>,
    ) -> Option<(Action, Option<Action>)> {
        let template = || Template::of(&hook.http, &hook.exec);
        let deadline = cx.now + hook.timeout;
        let cancel = template()?
            .cancel()
            .and_then(|cancel| cancel.addressed_to(pod, Some(reason), deadline + CANCEL_TIMEOUT, cx));
        Some((template()?.addressed_to(pod, Some(reason), deadline, cx)?, cancel))
    }

    /// For a call that is made only once: when it is given up.
    pub fn only_attempt_until(&self) -> Option<Timestamp> {
        (self.id.purpose == Purpose::Idle).then(|| self.id.since + IDLE_TIMEOUT)
    }

    /// Whether `pod` still waits for this call.
    pub fn is_awaited(&self, pod: &Pod, now: Timestamp) -> bool {
        let CallId { uid, since, purpose, .. } = &self.id;
        if pod.meta.uid != *uid || !pod.is_active() {
            return false;
        }
        match (*purpose, pod.hold()) {
            (Purpose::Hook { restarts }, Phase::Preparing { request, waiting_for, .. }) => {
                waiting_for.is_call() && request.since == *since && request.restarts_at_call == Some(restarts)
            }
            (Purpose::Hook { .. }, _) => false,
            (Purpose::Cancel, phase) => phase.awaits_cancel() && now < *since + CANCEL_TIMEOUT + TIME_TO_READ,
            (Purpose::Idle, _) => now < *since + IDLE_TIMEOUT + TIME_TO_READ,
        }
    }
}
