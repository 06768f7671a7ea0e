//! Calls to a pod, by HTTP or as a command: its hook's step, the one that takes that step back, and `idle`.

use std::net::IpAddr;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::hold::{Phase, Request, WaitingFor, is_cancel_due};
use super::workload::{Workload, last_effective};
use crate::config::{ExecHook, Hook, HttpHook, Idle, Reason, Step, expand};
use crate::engine::Context;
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
    pub since: Timestamp,
}

impl CallId {
    pub(super) fn new(pod: &Pod, since: Timestamp) -> Self {
        Self { pod: pod.key(), uid: pod.meta.uid.clone(), since }
    }
}

/// A call to repeat until the pod answers it. A request can only go to the pod's own IP and a declared port.
#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    pub id: CallId,
    pub ip: IpAddr,
    pub port: u16,
    /// With Holdfast's own headers among its `headers`.
    pub http: HttpHook,
    /// If there is one, it is run in the place of the request, whose port is then 0.
    pub command: Option<Command>,
    purpose: Purpose,
}

#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Command {
    pub container: String,
    pub arguments: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
enum Purpose {
    /// It lasts while the hold is at one of these steps.
    Hook(Vec<WaitingFor>),
    Cancel,
    Idle,
}

enum Action {
    Http(HttpHook),
    Exec(ExecHook),
}

impl Action {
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
        let action = || Action::of(&hook.http, &hook.exec);
        (action()?.cancel().is_none() || pod.meta.annotation(CANCEL).is_some()).then_some(())?;
        let earlier = hook.steps().into_iter().take_while(|step| *step != Step::Http);
        let purpose = Purpose::Hook(earlier.chain([Step::Http]).map(WaitingFor::from).collect());
        Self::new(pod, [request.since, request.deadline?], request.reason(), action()?, purpose)
    }

    /// `None` if the pod's annotation names no request that could be made.
    pub fn of_cancel(pod: &Pod, since: Timestamp) -> Option<Self> {
        let Told { reason, http, .. } = Told::of(pod)?;
        let action = Action::Http(http.filter(|http| http.check().is_ok())?);
        Self::new(pod, [since, since + CANCEL_TIMEOUT], reason, action, Purpose::Cancel)
    }

    /// The same, or the command that the pod's workload has for it.
    pub fn of_any_cancel(pod: &Pod, since: Timestamp, cx: Context<'_>) -> Option<Self> {
        let Some(told) = Told::of(pod).filter(|told| told.exec) else { return Self::of_cancel(pod, since) };
        let action = Action::Exec(last_effective(Workload::of(pod, cx).ok()??.meta)?.exec?).cancel()?;
        Self::new(pod, [since, since + CANCEL_TIMEOUT], told.reason, action, Purpose::Cancel)
    }

    pub(super) fn of_idle(pod: &Pod, since: Timestamp, idle: &Idle) -> Option<Self> {
        let action = Action::of(&idle.http, &idle.exec)?;
        Self::new(pod, [since, since + IDLE_TIMEOUT], Some(Reason::ScaleDown), action, Purpose::Idle)
    }

    fn new(
        pod: &Pod,
        times: [Timestamp; 2],
        reason: Option<Reason>,
        action: Action,
        purpose: Purpose,
    ) -> Option<Self> {
        let [reason, name, deadline] = [
            reason.map(|it| it.to_string()).unwrap_or_default(),
            pod.key().to_string(),
            format!("{:.0}", times[1]),
        ];
        let (port, http, command) = match action {
            Action::Http(mut http) => {
                let own = [
                    ("Holdfast-Reason", &*reason),
                    ("Holdfast-Pod", &name),
                    ("Holdfast-Deadline", &deadline),
                ];
                http.headers =
                    http.headers.iter().chain(own.into_iter().filter(|it| !it.1.is_empty())).collect();
                (pod.ports.find(&http.port)?, http, None)
            }
            Action::Exec(ExecHook { container, command, .. }) => {
                let own = [
                    ("HOLDFAST_REASON", &*reason),
                    ("HOLDFAST_POD", &name),
                    ("HOLDFAST_DEADLINE", &deadline),
                ];
                let named = pod.meta.annotation(DEFAULT_CONTAINER).filter(|it| pod.ports.has_container(it));
                let container = container.or(named.or(pod.ports.first_container()).map(String::from))?;
                let arguments = command.iter().map(|argument| expand(argument, &own)).collect();
                (0, HttpHook::none(), Some(Command { container, arguments }))
            }
        };
        Some(Self { id: CallId::new(pod, times[0]), ip: pod.ip?, port, http, command, purpose })
    }

    /// For a call that is made only once: when it is given up.
    pub fn only_attempt_until(&self) -> Option<Timestamp> {
        (self.purpose == Purpose::Idle).then(|| self.id.since + IDLE_TIMEOUT)
    }

    /// Whether `pod` still waits for this call.
    pub fn is_awaited(&self, pod: &Pod, now: Timestamp) -> bool {
        match (&self.purpose, Phase::of(pod, now).held()) {
            _ if pod.meta.uid != self.id.uid || !pod.is_active() => false,
            (Purpose::Hook(steps), Some((it, _, step))) => it.since == self.id.since && steps.contains(&step),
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
    let (request, ..) = phase.held().filter(|(.., step)| *step == WaitingFor::Http)?;
    let http = match Action::of(&hook.http, &hook.exec)?.cancel()? {
        Action::Http(http) => Some(http),
        Action::Exec(_) => None,
    };
    serde_json::to_string(&Told { reason: request.reason(), exec: http.is_none(), http }).ok()
}
