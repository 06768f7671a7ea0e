//! What the leader keeps on a protected pod: the annotations that turn autoscalers away from its node, and on its
//! node the clock of `protect.maxBlock` between two drains.

use jiff::Timestamp;

use super::drains::drained_node;
use super::{Protection, clock, protection};
use crate::config::Mode;
use crate::engine::{Context, Effect, PodEdit, Write};
use crate::facts::Unknown;
use crate::k8s::names::autoscalers::{DO_NOT_DISRUPT, SAFE_TO_EVICT};
use crate::k8s::names::{BLOCKED_SINCE, PROTECT, TOLD_AUTOSCALERS, UNBLOCKED_AT};
use crate::k8s::object::{Meta, Node, Pod};

/// Each autoscaler's name in the label, its annotation, and the value that keeps a pod.
const AUTOSCALERS: [(&str, &str, &str); 2] =
    [("karpenter", DO_NOT_DISRUPT, "true"), ("cluster-autoscaler", SAFE_TO_EVICT, "false")];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Upkeep {
    pub effect: Option<Effect>,
    /// When to look again, if nothing changes before.
    pub recheck: Option<Timestamp>,
}

/// Whether there may be something to take off a pod or a node.
pub fn has_marks(meta: &Meta) -> bool {
    meta.label(TOLD_AUTOSCALERS).or(meta.annotation(BLOCKED_SINCE)).is_some()
}

pub fn upkeep_of_node(node: &Node, cx: Context<'_>) -> Upkeep {
    // Only then does the chart grant the right to patch nodes.
    if cx.config.protect.max_block.is_none() || cx.config.protect.mode == Mode::Disabled {
        return Upkeep::default();
    }
    Upkeep { effect: clock::keep_up(node, cx), recheck: clock::end_of_pause(&node.meta, cx) }
}

pub fn upkeep(pod: &Pod, cx: Context<'_>) -> Result<Upkeep, Unknown> {
    let (config, is_drained) = (&cx.config.protect, drained_node(pod, cx).is_some());
    // In a drain they come off, so that the drainer evicts and the administrator's deadlines apply.
    let may_tell =
        config.tell_autoscalers && config.mode == Mode::Enforce && pod.daemon_set().is_none() && !is_drained;
    let (tells, recheck) = match may_tell.then(|| protection(pod, cx)).transpose()? {
        Some(Protection::Active { until }) => (true, until),
        _ => (false, None),
    };
    let mut edit = PodEdit::default();
    mark(pod, tells, &mut edit);
    // The clock that version 0.2.0 has left on the pod.
    let pause = clock::end_of_pause(&pod.meta, cx).filter(|end| cx.now < *end);
    match (clock::stored_on_pod(pod, cx).filter(|_| pod.meta.label(PROTECT).is_some()), is_drained, pause) {
        (None, ..) => forget_block(pod, &mut edit),
        (_, true, Some(_)) => edit.annotations.push((UNBLOCKED_AT, None)),
        (_, false, None) => edit.annotations.push((UNBLOCKED_AT, Some(format!("{:.0}", cx.now)))),
        _ => {}
    }
    let recheck = recheck.into_iter().chain(pause).min();
    let is_due = pod.is_active() && edit != PodEdit::default();
    Ok(Upkeep { effect: is_due.then(|| Effect::new(pod.target(), Write::EditPod(edit))), recheck })
}

pub(crate) fn erase(pod: &Pod, edit: &mut PodEdit) {
    mark(pod, false, edit);
    forget_block(pod, edit);
}

fn forget_block(pod: &Pod, edit: &mut PodEdit) {
    let present = [BLOCKED_SINCE, UNBLOCKED_AT].into_iter().filter(|key| pod.meta.annotation(key).is_some());
    edit.annotations.extend(present.map(|key| (key, None)));
}

/// What the pod's author wrote stays, before Holdfast's value or over it.
fn mark(pod: &Pod, tells: bool, edit: &mut PodEdit) {
    let (told, mut ours) = (pod.meta.label(TOLD_AUTOSCALERS), Vec::new());
    for (name, key, value) in AUTOSCALERS {
        let was_ours = told.is_some_and(|told| told.split('.').any(|each| each == name));
        match (pod.meta.annotation(key), tells) {
            (None, true) => edit.annotations.push((key, Some(value.into()))),
            (Some(found), true) if was_ours && found == value => {}
            (Some(found), false) if was_ours && found == value => {
                edit.annotations.push((key, None));
                continue;
            }
            _ => continue,
        }
        ours.push(name);
    }
    let label = Some(ours.join(".")).filter(|label| !label.is_empty());
    edit.labels.extend((label.as_deref() != told).then_some((TOLD_AUTOSCALERS, label)));
}
