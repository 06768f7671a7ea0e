//! Calls to a pod, by HTTP or as a command: its hook's step, the one that takes that step back, and `idle`.

use std::net::SocketAddr;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::hold::{Phase, Request, is_cancel_due};
use super::workload::{Workload, last_effective};
use crate::config::{ExecHook, Hook, HttpHook, Idle, Method, Reason, Scheme, Step, expand};
use crate::engine::Context;
use crate::k8s::labels::Labels;
use crate::k8s::names::CANCEL;
use crate::k8s::names::kubernetes::DEFAULT_CONTAINER;
use crate::k8s::object::{Key, Pod};
use crate::text::Duration;

/// How long a `cancel` is tried.
pub(super) const CANCEL_TIMEOUT: Duration = Duration::from_secs(60);
/// How long a scale-down waits to hear which pods are idle.
pub(super) const IDLE_TIMEOUT: Duration = Duration::from_secs(2);
/// A call is kept a little past its deadline, so that the plan at the deadline sees how it ended.
const TIME_TO_READ: Duration = Duration::from_secs(2);

/// One run of one pod's hook. A hook that is cancelled and started again is asked again.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct CallId {
    pub pod: Key,
    pub uid: String,
    pub(crate) since: Timestamp,
}

/// How the last attempt at a call has ended.
#[derive(Clone, Debug, PartialEq)]
pub enum CallOutcome {
    /// The first attempt is under way.
    Waiting,
    Succeeded,
    /// The pod had the call, and is not done.
    Failed(String),
    /// The call did not get as far as the pod.
    NotDelivered(String),
}

impl CallOutcome {
    pub fn error(&self) -> Option<&str> {
        if let Self::Failed(error) | Self::NotDelivered(error) = self { Some(error) } else { None }
    }
}

impl CallId {
    pub(super) fn new(pod: &Pod, since: Timestamp) -> Self {
        Self { pod: pod.key(), uid: pod.meta.uid.clone(), since }
    }
}

/// A call to repeat until the pod answers it.
#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    pub id: CallId,
    pub action: Action,
    purpose: Purpose,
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

#[derive(Clone, Debug, PartialEq)]
enum Purpose {
    /// It lasts while the hold is at one of these steps.
    Hook(Vec<Step>),
    Cancel,
    Idle,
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
        Some(match self {
            Self::Http(mut it) => {
                it.cancel.take().map(|to| Self::Http(HttpHook { path: to.path, method: to.method, ..it }))?
            }
            Self::Exec(mut it) => {
                it.cancel.take().map(|to| Self::Exec(ExecHook { command: to.command, ..it }))?
            }
        })
    }
}

/// The annotation `holdfast.dev/cancel`. It has all of a request, since the hook may be gone by then. It never has
/// a command, or whoever may patch the pod could choose one.
#[derive(Deserialize, Serialize)]
struct Told {
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<Reason>,
    #[serde(skip_serializing_if = "Option::is_none")]
    http: Option<HttpHook>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    exec: bool,
}

impl Told {
    fn of(pod: &Pod) -> Option<Self> {
        serde_json::from_str(pod.meta.annotation(CANCEL)?).ok()
    }
}

impl Call {
    /// `None` until the pod has an IP, and has on it what would take the call back.
    pub(super) fn of_hook(pod: &Pod, request: &Request, hook: &Hook) -> Option<Self> {
        let template = || Template::of(&hook.http, &hook.exec);
        (template()?.cancel().is_none() || pod.meta.annotation(CANCEL).is_some()).then_some(())?;
        let earlier = hook.steps().into_iter().take_while(|step| *step != Step::Call);
        let purpose = Purpose::Hook(earlier.chain([Step::Call]).collect());
        Self::new(pod, [request.since, request.deadline?], request.reason(), template()?, purpose)
    }

    /// The request in the pod's annotation, or the command that its workload has. `None` if there is neither.
    pub fn of_cancel(pod: &Pod, since: Timestamp, cx: Context<'_>) -> Option<Self> {
        let Told { reason, http, exec } = Told::of(pod)?;
        let template = if exec {
            let workload = Workload::of(pod, cx).ok().flatten()?;
            Template::Exec(last_effective(workload.meta)?.exec?).cancel()?
        } else {
            Template::Http(http.filter(|http| http.check().is_ok())?)
        };
        Self::new(pod, [since, since + CANCEL_TIMEOUT], reason, template, Purpose::Cancel)
    }

    pub(super) fn of_idle(pod: &Pod, since: Timestamp, idle: &Idle) -> Option<Self> {
        let template = Template::of(&idle.http, &idle.exec)?;
        Self::new(pod, [since, since + IDLE_TIMEOUT], Some(Reason::ScaleDown), template, Purpose::Idle)
    }

    /// The hook's call and its `cancel`, for `holdfast try`. `None` if the pod has no IP, or lacks the port.
    pub(super) fn of_rehearsal(
        pod: &Pod,
        hook: &Hook,
        reason: Reason,
        now: Timestamp,
    ) -> Option<(Action, Option<Action>)> {
        let template = || Template::of(&hook.http, &hook.exec);
        let deadline = now + hook.timeout;
        let action = |template, deadline| {
            Self::new(pod, [now, deadline], Some(reason), template, Purpose::Cancel).map(|call| call.action)
        };
        let cancel = template()?.cancel().and_then(|cancel| action(cancel, deadline + CANCEL_TIMEOUT));
        Some((action(template()?, deadline)?, cancel))
    }

    fn new(
        pod: &Pod,
        times: [Timestamp; 2],
        reason: Option<Reason>,
        template: Template,
        purpose: Purpose,
    ) -> Option<Self> {
        let [reason, name, deadline] = [
            reason.map(|it| it.to_string()).unwrap_or_default(),
            pod.key().to_string(),
            format!("{:.0}", times[1]),
        ];
        let ip = pod.ip?;
        let action = match template {
            Template::Http(HttpHook { port, path, method, scheme, headers, .. }) => {
                let own = [
                    ("Holdfast-Reason", &*reason),
                    ("Holdfast-Pod", &name),
                    ("Holdfast-Deadline", &deadline),
                ];
                let own = own.into_iter().filter(|(_, value)| !value.is_empty());
                Action::Http(HttpRequest {
                    address: SocketAddr::new(ip, pod.ports.find(&port)?),
                    scheme,
                    method,
                    path,
                    headers: headers.iter().chain(own).collect(),
                })
            }
            Template::Exec(ExecHook { container, command, .. }) => {
                let own = [
                    ("HOLDFAST_REASON", &*reason),
                    ("HOLDFAST_POD", &name),
                    ("HOLDFAST_DEADLINE", &deadline),
                ];
                let named = pod.meta.annotation(DEFAULT_CONTAINER).filter(|it| pod.ports.has_container(it));
                let container = container.or(named.or(pod.ports.first_container()).map(String::from))?;
                let arguments = command.iter().map(|argument| expand(argument, &own)).collect();
                Action::Exec(Command { container, arguments })
            }
        };
        Some(Self { id: CallId::new(pod, times[0]), action, purpose })
    }

    /// For a call that is made only once: when it is given up.
    pub fn only_attempt_until(&self) -> Option<Timestamp> {
        (self.purpose == Purpose::Idle).then(|| self.id.since + IDLE_TIMEOUT)
    }

    /// Whether `pod` still waits for this call.
    pub fn is_awaited(&self, pod: &Pod, now: Timestamp) -> bool {
        match (&self.purpose, Phase::of(pod, now).held()) {
            _ if pod.meta.uid != self.id.uid || !pod.is_active() => false,
            (Purpose::Hook(steps), Some((request, _, waiting_for))) => {
                request.since == self.id.since && waiting_for.step().is_some_and(|step| steps.contains(&step))
            }
            (Purpose::Hook(_), None) => false,
            (Purpose::Cancel, _) => is_cancel_due(pod) && now < self.id.since + CANCEL_TIMEOUT + TIME_TO_READ,
            (Purpose::Idle, _) => now < self.id.since + IDLE_TIMEOUT + TIME_TO_READ,
        }
    }
}

/// Whether the pod may yet need its workload's `exec.cancel`.
pub(super) fn needs_cancel_command(pod: &Pod) -> bool {
    pod.is_active() && Told::of(pod).is_some_and(|told| told.exec)
}

/// The annotation that a pod needs before it may be called.
pub(super) fn cancel_annotation(phase: &Phase, hook: &Hook) -> Option<String> {
    let (request, ..) = phase.held().filter(|(.., waiting_for)| waiting_for.step() == Some(Step::Call))?;
    let http = match Template::of(&hook.http, &hook.exec)?.cancel()? {
        Template::Http(http) => Some(http),
        Template::Exec(_) => None,
    };
    serde_json::to_string(&Told { reason: request.reason(), exec: http.is_none(), http }).ok()
}
