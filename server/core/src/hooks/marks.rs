//! Writes that take a pod's marks from what they are to what they should be.

use super::hold::{self, Hold};
use super::inject;
use crate::engine::{Code, Effect, Finding, PodEdit, Write};
use crate::k8s::names::{HELD_SINCE, HOLD, HOOKED, STATE};
use crate::k8s::object::{DaemonSet, Object, Pod};

/// All that Holdfast keeps on a pod for its hook.
#[derive(Clone, Copy)]
pub(super) struct Marks<'a> {
    pub(super) hooked: Option<&'a str>,
    pub(super) hold: Option<&'a Hold>,
    pub(super) in_service: bool,
}

impl<'a> Marks<'a> {
    /// No hold, and in service.
    pub(super) fn at_rest(hooked: Option<&'a str>) -> Self {
        Self { hooked, hold: None, in_service: true }
    }

    pub(super) fn held(hold: &'a Hold, in_service: bool) -> Self {
        Self { hooked: Some("true"), hold: Some(hold), in_service }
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
        PodEdit {
            labels: changed.map(|(key, value)| (key, value.map(String::from))).collect(),
            annotations: is_rewritten.then_some((HOLD, json)).into_iter().collect(),
            in_service: (pod.has_gate && pod.in_service != Some(self.in_service)).then_some(self.in_service),
        }
    }
}

fn into_effect(edit: PodEdit, pod: &Pod) -> Option<Effect> {
    (edit != PodEdit::default()).then(|| Effect::new(pod.target(), Write::EditPod(edit)))
}

/// The label `hooked`, if `pod` has to keep it: a pod that stops matching its owner's selector is replaced.
pub(super) fn needed_label<'a>(pod: &'a Pod, set: Option<&DaemonSet>) -> Option<&'a str> {
    let may_be_selected = match set {
        Some(set) => {
            set.selector.matches(&pod.meta.labels)
                && !set.selector.matches(&pod.meta.labels.with(HOOKED, None))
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
    if hold::is_marked_by_kruise(pod) {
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

/// Removes all that Holdfast has put on a pod, whose DaemonSet is `set`, or on a DaemonSet.
pub fn erase(object: &Object, set: Option<&DaemonSet>) -> Option<Effect> {
    match object {
        Object::Pod(pod) => {
            let mut edit = Marks::at_rest(needed_label(pod, set)).edit(pod);
            edit.annotations.extend(pod.meta.annotation(HELD_SINCE).map(|_| (HELD_SINCE, None)));
            into_effect(edit, pod)
        }
        Object::DaemonSet(set) => {
            let edits = inject::removals(set, None);
            (!edits.is_empty()).then(|| Effect::new(set.target(), Write::Patch(edits)))
        }
        _ => None,
    }
}
