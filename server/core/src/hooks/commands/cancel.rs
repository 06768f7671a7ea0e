//! `holdfast cancel`: the one way to keep a pod whatever it has been told.

use crate::engine::{Code, Context, Effect, Finding};
use crate::facts::Unknown;
use crate::hooks::findings::RULE_NAME;
use crate::hooks::kinds::{is_marked_by_controller, kind_of};
use crate::hooks::machine::{Input, next};
use crate::hooks::marks::{self, Wanted};
use crate::k8s::names::HOOKED;
use crate::k8s::object::Pod;
use crate::text::Quoted;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum CannotCancel {
    #[error("Kruise has marked this pod for deletion, and that has no way back")]
    Marked,
    #[error("the pod cannot stay, as its ReplicaSet is gone. Its hook goes on")]
    ReplicaSetIsGone,
    #[error("the pod can stay only if its ReplicaSet is still there, which cannot be read: {0}")]
    ReplicaSetIsUnknown(Unknown),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Cancellation {
    pub effect: Effect,
    /// The pod has been told to drain, and nothing will tell it that it stays.
    pub stays_drained: bool,
}

/// `None` if the pod has no hold.
pub fn cancel(pod: &Pod, by: &str, cx: Context<'_>) -> Result<Option<Cancellation>, CannotCancel> {
    if is_marked_by_controller(pod) {
        return Err(CannotCancel::Marked);
    }
    let phase = pod.hold();
    let is_gate_open = !pod.has_gate || pod.in_service == Some(true);
    let may_yet_go = phase.restoring().is_some_and(|restoring| restoring.cancel_must_succeed);
    if phase.request().is_none() && is_gate_open && !may_yet_go && pod.checked_hold(cx.now).is_ok() {
        return Ok(None);
    }
    if let Some(kind) = kind_of(pod).filter(|_| pod.has_left_replica_set())
        && kind.has_lost_its_set(pod, cx).map_err(CannotCancel::ReplicaSetIsUnknown)?
    {
        return Err(CannotCancel::ReplicaSetIsGone);
    }

    let stays_drained =
        phase.request().is_some_and(|request| request.call_has_begun() && request.cancel.is_none());
    let drained = if stays_drained { ", and kept a pod that has been told to drain" } else { "" };
    let event = Finding::progress(Code::HoldCancelled, format!("{} withdrew the hold{drained}", Quoted(by)));
    let next = next(phase, Input::Dropped(Finding { rule: RULE_NAME, ..event }), cx.now);
    let effect = marks::edit(pod, Wanted::only(&next.phase, pod.meta.label(HOOKED))).on(pod);
    Ok(effect.map(|effect| Cancellation { effect: Effect { event: next.event, ..effect }, stays_drained }))
}
