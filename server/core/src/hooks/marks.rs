//! Writes that take a pod's marks from what they are to what they should be.

use super::hold::Hold;
use super::workload::{Workload, edit_for_controller, is_marked_for_deletion};
use crate::config::{Hook, OnTimeout};
use crate::engine::{Code, Context, Effect, Finding, PodEdit, Write};
use crate::k8s::names::{CANCEL, EFFECTIVE, HELD_SINCE, HOLD, HOOKED, STATE};
use crate::k8s::object::{Meta, Object, Pod, Resource, Target};
use crate::k8s::patch::remove;
use crate::rules::protect;

/// All that Holdfast keeps on a pod for its hook.
#[derive(Clone, Copy)]
pub(super) struct Marks<'a> {
    pub(super) hooked: Option<&'a str>,
    pub(super) hold: Option<&'a Hold>,
    pub(super) in_service: bool,
    /// The annotation for `http.cancel`. It outlasts the hold, so `None` leaves it as it is.
    pub(super) cancel: Option<&'a str>,
    pub(super) workload: Option<&'a Meta>,
}

impl<'a> Marks<'a> {
    /// No hold, and in service.
    pub(super) fn at_rest(hooked: Option<&'a str>) -> Self {
        Self { hooked, hold: None, in_service: true, cancel: None, workload: None }
    }

    pub(super) fn held(hold: &'a Hold, in_service: bool) -> Self {
        Self { hold: Some(hold), in_service, ..Self::at_rest(Some("true")) }
    }

    /// The write that gives `pod` these marks, if it lacks any.
    pub(super) fn put_on(self, pod: &Pod) -> Option<Effect> {
        into_effect(self.edit(pod), pod)
    }

    fn edit(self, pod: &Pod) -> PodEdit {
        let labels = [(HOOKED, self.hooked), (STATE, self.hold.map(|hold| hold.state.into()))];
        let changed = labels.into_iter().filter(|(key, value)| pod.meta.label(key) != *value);
        let json = self.hold.map(Hold::to_json);
        let is_rewritten = pod.meta.annotation(HOLD) != json.as_deref();
        let cancel = self.cancel.filter(|_| pod.meta.annotation(CANCEL).is_none());
        let cancel = cancel.map(|cancel| (CANCEL, Some(cancel.into())));
        let mut edit = PodEdit {
            labels: changed.map(|(key, value)| (key, value.map(String::from))).collect(),
            annotations: is_rewritten.then_some((HOLD, json)).into_iter().chain(cancel).collect(),
            in_service: (pod.has_gate && pod.in_service != Some(self.in_service)).then_some(self.in_service),
            controller: None,
        };
        edit_for_controller(pod, self.hold, self.workload, &mut edit);
        edit
    }
}

fn into_effect(edit: PodEdit, pod: &Pod) -> Option<Effect> {
    (edit != PodEdit::default()).then(|| Effect::new(pod.target(), Write::EditPod(edit)))
}

/// The write that lets a new pod become Ready, which every replica may make. `None` if that is not all it lacks.
pub fn open_new_gate(pod: &Pod) -> Option<Effect> {
    let is_new =
        pod.has_gate && pod.in_service.is_none() && pod.is_active() && pod.meta.label(STATE).is_none();
    let edit = PodEdit { in_service: Some(true), ..PodEdit::default() };
    is_new.then(|| Effect::new(pod.target(), Write::EditPod(edit)))
}

/// A write that changes nothing, to learn whether the pod can be written.
pub(super) fn probe(pod: &Pod) -> Effect {
    let edit = PodEdit { labels: vec![(HOOKED, Some("true".into()))], ..PodEdit::default() };
    Effect::new(pod.target(), Write::EditPod(edit))
}

/// The finding, if the pod's marks cannot be written and so it must not be held. A write that fails, and is
/// not refused, gets as long as the hook would have had.
pub(super) fn not_recorded(pod: &Pod, hook: &Hook, cx: Context<'_>) -> Option<Finding> {
    let recent = cx.facts.failed_write(pod, cx.now);
    let recent = recent.filter(|failure| failure.is_refusal || failure.since + hook.timeout <= cx.now);
    let failure = recent.or_else(|| cx.facts.lasting_failed_write(pod, hook.timeout, cx.now))?;
    (hook.on_timeout == OnTimeout::Proceed).then(|| {
        let message = format!(
            "pod {} may go with its preDelete hook not run, as its hold cannot be recorded: {}",
            pod.key(),
            failure.cause
        );
        Finding::warning(Code::HoldNotRecorded, message).remedy("Let Holdfast's account update pods")
    })
}

/// The label `hooked`, if `pod` has to keep it: a pod that stops matching its owner's selector is replaced.
pub(super) fn needed_label<'a>(pod: &'a Pod, workload: Option<&Workload<'_>>) -> Option<&'a str> {
    let may_be_selected = match workload {
        Some(Workload { selector, .. }) => {
            selector.matches(&pod.meta.labels) && !selector.matches(&pod.meta.labels.with(HOOKED, None))
        }
        None => pod.meta.controller.is_some() && pod.daemon_set().is_none(),
    };
    pod.meta.label(HOOKED).filter(|_| may_be_selected)
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("Kruise has marked this pod for deletion, and that has no way back")]
pub struct CannotCancel;

/// Withdraws the pod's hold for `holdfast cancel`. `None` if it has none.
pub fn cancel(pod: &Pod, by: &str) -> Result<Option<Effect>, CannotCancel> {
    if is_marked_for_deletion(pod) {
        return Err(CannotCancel);
    }
    let event =
        Finding::progress(Code::HoldCancelled, format!("{} withdrew the hold", crate::text::Quoted(by)));
    let event = Finding { rule: super::RULE.name, ..event };
    Ok(Marks::at_rest(pod.meta.label(HOOKED)).put_on(pod).map(|effect| effect.with_event(event)))
}

/// Sets the override, for `holdfast delete --now`. `None` if the pod has no hook to skip.
pub fn skip(pod: &Pod) -> Option<Effect> {
    let edit = PodEdit { labels: vec![(HOOKED, Some("false".into()))], ..PodEdit::default() };
    into_effect(edit, pod).filter(|_| pod.meta.label(HOOKED) == Some("true"))
}

/// Removes all that Holdfast has put on a workload, or on a pod of `workload`.
pub fn erase(object: &Object, workload: Option<&Object>) -> Option<Effect> {
    let (target, edits) = match object {
        Object::Pod(pod) => {
            let mut edit =
                Marks::at_rest(needed_label(pod, workload.and_then(Workload::of_object).as_ref())).edit(pod);
            let others = [HELD_SINCE, CANCEL].into_iter().filter(|key| pod.meta.annotation(key).is_some());
            edit.annotations.extend(others.map(|key| (key, None)));
            protect::erase(pod, &mut edit);
            return into_effect(edit, pod);
        }
        // It has a copy of its Deployment's annotations.
        Object::ReplicaSet(set) => {
            let edit = set.meta.annotation(EFFECTIVE).map(|_| remove(["metadata", "annotations", EFFECTIVE]));
            (Target::new(Resource::ReplicaSet, &set.meta), Vec::from_iter(edit))
        }
        _ => Workload::of_object(object).map(|workload| (workload.target(), workload.removals(None)))?,
    };
    (!edits.is_empty()).then(|| Effect::new(target, Write::Patch(edits)))
}
