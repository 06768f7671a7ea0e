//! The caller's half of a hold: when `holdfast delete` asks again.

use jiff::Timestamp;

use crate::hold::Phase;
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

/// What a caller whose removal of `pod` was refused does next. `last` is the phase that it saw before.
pub fn next_try(pod: &Pod, last: &Phase, now: Timestamp) -> NextTry {
    let had_time_left = last.request().is_some_and(|request| !request.is_due(now));
    match pod.checked_hold(now) {
        _ if pod.meta.label(HOOKED) != Some("true") => NextTry::Ask,
        Ok(Phase::Requested { request, .. } | Phase::Preparing { request, .. }) if !request.is_due(now) => {
            NextTry::Wait
        }
        Ok(Phase::InService | Phase::Restoring(_)) if had_time_left || last.is_overdue(now) => {
            NextTry::AskIfFree
        }
        _ => NextTry::Ask,
    }
}
