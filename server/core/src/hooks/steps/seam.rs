//! What every step answers.

use jiff::Timestamp;

use crate::config::Hook;
use crate::engine::Context;
use crate::hold::{Progress, Request, WaitingFor};
use crate::k8s::object::Pod;

/// One pod's running hook.
#[derive(Clone, Copy)]
pub(crate) struct Running<'a> {
    pub(crate) pod: &'a Pod,
    pub(crate) hook: &'a Hook,
    pub(crate) request: &'a Request,
    pub(crate) progress: &'a Progress,
    /// The call has succeeded, or cannot be made to this pod.
    pub(crate) is_call_over: bool,
    /// Whether the pod's gate is to be closed.
    pub(crate) closes_gate: bool,
    pub(crate) cx: Context<'a>,
}

/// Where a step stands in relation to the one that the hold shows.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Place {
    Earlier,
    Present,
    Later,
}

pub(super) enum Status {
    Done,
    /// Until a change wakes the leader.
    Waits,
    WaitsUntil(Timestamp),
}

pub(super) trait HookStep {
    /// What a hold shows while it is at this step.
    fn waiting_for(&self, hook: &Hook) -> WaitingFor;

    fn status(&self, running: Running<'_>, place: Place) -> Status;
}
