//! Walking through a hook's steps in its order.

use jiff::Timestamp;

use super::call::CallStep;
use super::delay::Delay;
use super::dependents::Dependents;
use super::handlers::Handlers;
use super::seam::{HookStep, Place, Running, Status};
use crate::config::{Hook, Step};
use crate::hold::WaitingFor;

fn implementation(step: Step) -> &'static dyn HookStep {
    match step {
        Step::Delay => &Delay,
        Step::Call => &CallStep,
        Step::Dependents => &Dependents,
        Step::Handlers => &Handlers,
    }
}

/// The first step that is not done.
pub(crate) struct Pending {
    /// What the hold is to show. That never goes back, so a new leader repeats no delay or call, and dependents that
    /// come and go cost no more writes.
    pub(crate) waiting_for: WaitingFor,
    pub(crate) until: Option<Timestamp>,
}

/// `None` if all steps are done. `shown` is what the hold shows now.
pub(crate) fn pending(running: Running<'_>, shown: WaitingFor) -> Option<Pending> {
    let steps = running.hook.steps();
    let present = position(shown, running.hook).unwrap_or(0);
    steps.iter().enumerate().find_map(|(index, step)| {
        let place = match index.cmp(&present) {
            std::cmp::Ordering::Less => Place::Earlier,
            std::cmp::Ordering::Equal => Place::Present,
            std::cmp::Ordering::Greater => Place::Later,
        };
        let until = match implementation(*step).status(running, place) {
            Status::Done => return None,
            Status::Waits => None,
            Status::WaitsUntil(end) => Some(end),
        };
        Some(Pending {
            waiting_for: implementation(steps[index.max(present)]).waiting_for(running.hook),
            until,
        })
    })
}

/// What a hook that starts now waits for first. Skipping a delay of nothing here saves a write.
pub(crate) fn first(hook: &Hook, closes_gate: bool) -> WaitingFor {
    let has_delay = !hook.delay.is_zero() || closes_gate;
    match hook.steps() {
        [Step::Delay, Step::Call, ..] if !has_delay && hook.has_call() => call_step(hook),
        [first, ..] => implementation(first).waiting_for(hook),
    }
}

pub(crate) fn call_step(hook: &Hook) -> WaitingFor {
    CallStep.waiting_for(hook)
}

/// Whether a hook that shows `shown` is at its call, or past it.
pub(crate) fn has_reached_call(shown: WaitingFor, hook: &Hook) -> bool {
    shown.is_call() || (hook.has_call() && position(call_step(hook), hook) < position(shown, hook))
}

fn position(shown: WaitingFor, hook: &Hook) -> Option<usize> {
    let is_shown = |step: &Step| match step {
        Step::Call => shown.is_call(),
        _ => implementation(*step).waiting_for(hook) == shown,
    };
    hook.steps().iter().position(is_shown)
}
