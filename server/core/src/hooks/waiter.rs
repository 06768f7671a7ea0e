//! The caller's half of a hold: when `holdfast delete` asks again.

use jiff::Timestamp;

use super::hold::{Hold, State};
use crate::k8s::names::HOOKED;
use crate::k8s::object::Pod;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum NextTry {
    /// Asking gains nothing, and would cut the hook short if Holdfast were down for a moment.
    Wait,
    Ask,
    /// The hold was withdrawn. If that did not free the pod, asking would undo someone's `holdfast cancel`.
    AskIfFree,
}

/// What a caller whose removal of `pod` was refused does next. `last` is the hold that it saw before.
pub fn next_try(pod: &Pod, last: Option<&Hold>, now: Timestamp) -> NextTry {
    match Hold::read(pod, now) {
        _ if pod.meta.label(HOOKED) != Some("true") => NextTry::Ask,
        Ok(Some(hold)) if hold.state != State::ReadyToDelete && !hold.is_due(now) => NextTry::Wait,
        Ok(None) if last.is_some_and(|last| !last.is_due(now) || last.is_overdue(now)) => NextTry::AskIfFree,
        _ => NextTry::Ask,
    }
}
