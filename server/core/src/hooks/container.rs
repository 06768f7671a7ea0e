//! Whether a pod has a container for its hook to run in.
//!
//! The pod's phase and readiness do not decide that: a status lags, a sidecar can keep a pod Pending, and a busy worker
//! can be unready.

use std::fmt;

use super::kinds::Workload;
use crate::config::{ExecHook, Hook, OnTimeout};
use crate::engine::Context;
use crate::hold::Unready;
use crate::k8s::names::HOOKED;
use crate::k8s::object::{Container, ContainerStatus, Pod, PodPhase, Role, Run};

/// The container that a hook's call goes to. For a hook with no call, any main container stands for it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum HookContainer {
    Running { restarts: u32, unready: Option<Unready> },
    BeingCreated,
    Absent(Absence),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Absence {
    NodeIsDown,
    NotRunning,
    /// The hook has no call by which the pod could show that it does any work.
    NeverReady,
}

impl fmt::Display for Absence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NodeIsDown => "its node is down",
            Self::NotRunning => "its container is not running",
            Self::NeverReady => "its containers have never been ready",
        })
    }
}

impl HookContainer {
    pub(crate) fn of(pod: &Pod, hook: &Hook, cx: Context<'_>) -> Self {
        if !has_working_node(pod, cx) {
            return Self::Absent(Absence::NodeIsDown);
        }
        let called = called_container(pod, hook, cx);
        let status = match called {
            Some(container) => status_of(container, pod),
            None => ContainerStatus { run: best_run(pod, &[Role::Main]), is_ready: false, restarts: 0 },
        };
        let is_ready = status.is_ready || pod.containers_are_ready;
        // A pod may well fail its own readiness probe as a part of its hook.
        let unready = (!is_ready && !pod.hold().hook_has_begun_or_is_restoring())
            .then(|| pod.lost_readiness_at.map_or(Unready::SinceItsStart, |_| Unready::Lately));
        let needs_sign_of_work = !hook.has_call() && hook.on_timeout == OnTimeout::Proceed;
        match status.run {
            Run::Stopped => Self::Absent(Absence::NotRunning),
            _ if needs_sign_of_work && unready == Some(Unready::SinceItsStart) => {
                Self::Absent(Absence::NeverReady)
            }
            Run::BeingCreated => Self::BeingCreated,
            Run::Running => Self::Running { restarts: status.restarts, unready },
        }
    }

    pub(crate) fn is_absent(self) -> bool {
        matches!(self, Self::Absent(_))
    }
}

/// Whether a removal of `pod` may have to wait, as far as that can be told without its hook.
pub(crate) fn may_be_held(pod: &Pod, cx: Context<'_>) -> bool {
    let may_run = || best_run(pod, &[Role::Main, Role::Sidecar]) != Run::Stopped;
    pod.meta.label(HOOKED) == Some("true")
        && pod.is_active()
        && (pod.hold().hook_has_begun() || may_run())
        && has_working_node(pod, cx)
}

/// Whether the hook of `pod` has begun, or could.
pub(crate) fn can_have_hook(pod: &Pod, hook: &Hook, cx: Context<'_>) -> bool {
    may_be_held(pod, cx) && (pod.hold().hook_has_begun() || !HookContainer::of(pod, hook, cx).is_absent())
}

/// The container that a command runs in.
pub(crate) fn container_for_command<'p>(
    pod: &'p Pod,
    exec: &'p ExecHook,
    cx: Context<'_>,
) -> Option<&'p str> {
    if let Some(name) = &exec.container {
        return Some(name);
    }
    // A pod with one container is not worth a look at its workload.
    let has_a_choice = pod.ports.containers().len() > 1;
    let workload = if has_a_choice { Workload::of(pod, cx).ok().flatten() } else { None };
    Some(&pod.default_container(workload.map(|workload| workload.template.ports))?.name)
}

/// True as well if the node cannot be read.
fn has_working_node(pod: &Pod, cx: Context<'_>) -> bool {
    match cx.node_of(pod) {
        Ok(node) => node.is_some_and(|node| node.is_ready || node.is_kubelet_starting),
        Err(_) => true,
    }
}

fn called_container<'p>(pod: &'p Pod, hook: &Hook, cx: Context<'_>) -> Option<&'p Container> {
    match (&hook.http, &hook.exec) {
        (Some(http), _) => pod.ports.container_with(&http.port),
        (None, Some(exec)) => pod.ports.container(container_for_command(pod, exec, cx)?),
        (None, None) => None,
    }
}

fn best_run(pod: &Pod, roles: &[Role]) -> Run {
    let containers = pod.ports.containers().iter().filter(|container| roles.contains(&container.role));
    containers.map(|container| status_of(container, pod).run).max().unwrap_or_else(|| unreported_run(pod))
}

fn status_of(container: &Container, pod: &Pod) -> ContainerStatus {
    container.status.unwrap_or(ContainerStatus { run: unreported_run(pod), is_ready: false, restarts: 0 })
}

/// Some node agents report only the pod's phase.
fn unreported_run(pod: &Pod) -> Run {
    if pod.phase == PodPhase::Running { Run::Running } else { Run::BeingCreated }
}
