//! `http` or `exec`: the wait for the pod to say that it may go.

use super::seam::{HookStep, Place, Running, Status};
use crate::config::Hook;
use crate::hold::WaitingFor;
use crate::k8s::object::Ports;

pub(super) struct CallStep;

impl HookStep for CallStep {
    fn waiting_for(&self, hook: &Hook) -> WaitingFor {
        if hook.exec.is_some() { WaitingFor::Exec } else { WaitingFor::Http }
    }

    fn status(&self, running: Running<'_>, place: Place) -> Status {
        let is_done = place == Place::Earlier || running.is_call_over || !running.hook.has_call();
        if is_done { Status::Done } else { Status::Waits }
    }
}

/// Why the hook's call cannot be made to a pod with these ports, if it cannot.
pub(crate) fn missing_port(hook: &Hook, ports: &Ports) -> Option<String> {
    let http = hook.http.as_ref().filter(|http| ports.find(&http.port).is_none())?;
    Some(format!("the pod declares no TCP port {}", http.port))
}
