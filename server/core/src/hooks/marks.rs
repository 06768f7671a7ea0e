//! Writes that take a pod's marks from what they are to what they should be.

use jiff::Timestamp;

use super::call::cancel_annotation;
use super::hold::{Membership, Phase, RULE_NAME, Via};
use super::transition::{Input, next};
use super::workload::{Workload, edit_for_controller, is_marked_by_kruise};
use crate::config::{FailurePolicy, Hook, OnTimeout};
use crate::engine::{Code, Context, Effect, Finding, PodEdit, Write};
use crate::k8s::names::{
    CANCEL, EFFECTIVE, FAILURE_POLICY, HELD_SINCE, HOLD, HOOKED, PRE_STOP, REPLICAS, RESTORING, STATE,
};
use crate::k8s::object::{Meta, Object, Pod, Resource, Target};
use crate::k8s::patch::remove;
use crate::rules::protect;
use crate::text::Quoted;

/// What takes `pod` from the marks of `before` to those of `phase`, with this value of the label `hooked`. Only the
/// leader gives the hook and its workload, which it takes to close a gate or to leave a ReplicaSet.
pub(super) fn edit(
    pod: &Pod,
    before: &Phase,
    phase: &Phase,
    hooked: Option<&str>,
    of: Option<(&Hook, &Meta)>,
) -> PodEdit {
    let kept = |key| pod.meta.annotation(key).map(String::from);
    let labels = [(HOOKED, hooked.map(String::from)), (STATE, phase.held().map(|it| it.1.to_string()))];
    // An earlier release spells the same hold in its own way.
    let is_same = phase == before && phase.held().is_some();
    let annotations = [
        (HOLD, if is_same { kept(HOLD) } else { phase.to_json() }),
        (RESTORING, phase.restoring().and_then(|it| serde_json::to_string(&it).ok())),
        (CANCEL, kept(CANCEL).or_else(|| cancel_annotation(phase, of?.0))),
        (REPLICAS, hooked.and(kept(REPLICAS))),
    ];
    let in_service = !of.is_some_and(|(hook, _)| phase.closes_gate(hook));
    let mut edit = PodEdit {
        labels: labels.into_iter().filter(|(key, new)| pod.meta.label(key) != new.as_deref()).collect(),
        annotations: annotations.into_iter().filter(|(key, new)| kept(key) != *new).collect(),
        in_service: (pod.has_gate && pod.in_service != Some(in_service)).then_some(in_service),
        controller: None,
    };
    let leaves = phase.request().is_some_and(|request| request.membership != Membership::Member);
    edit_for_controller(pod, leaves, of.map(|(_, workload)| workload), &mut edit);
    edit
}

/// The change, if any, to the label by which the API server knows the `failurePolicy` of the pod's profile.
pub(super) fn failure_policy(pod: &Pod, hook: Option<&Hook>) -> Option<(&'static str, Option<String>)> {
    let value = hook.and_then(|hook| hook.failure_policy).map(|policy| policy.to_string());
    (pod.meta.label(FAILURE_POLICY) != value.as_deref()).then_some((FAILURE_POLICY, value))
}

/// Whether a hooked pod stays while Holdfast is down, under the chart's default. `_pre-delete.tpl` has the same test.
pub(crate) fn fails_closed(pod: &Pod) -> bool {
    let policy = pod.meta.label(FAILURE_POLICY).and_then(|label| label.parse::<FailurePolicy>().ok());
    policy.map_or(!pod.is_node_critical, |policy| policy == FailurePolicy::Fail)
}

pub(super) fn open_gate(pod: &Pod) -> Option<Effect> {
    PodEdit { in_service: Some(true), ..PodEdit::default() }.on(pod)
}

/// The write that lets a new pod become Ready, which every replica may make. `None` if that is not all it lacks.
pub fn open_new_gate(pod: &Pod) -> Option<Effect> {
    let is_new = pod.has_gate && pod.in_service.is_none() && pod.meta.label(STATE).is_none();
    (is_new && pod.is_active()).then(|| open_gate(pod))?
}

/// Labels the pod as hooked. For one that is, that only shows whether it can be written.
pub(super) fn probe(pod: &Pod) -> Option<Effect> {
    PodEdit::label(HOOKED, "true").on(pod)
}

/// Sets the override, for `holdfast delete --now`. `None` if the pod has no hook to skip.
pub fn skip(pod: &Pod) -> Option<Effect> {
    PodEdit::label(HOOKED, "false").on(pod).filter(|_| pod.meta.label(HOOKED) == Some("true"))
}

/// The finding, if the pod's marks cannot be written and so it must not be held. A write that fails, and is
/// not refused, gets as long as the hook would have had.
pub(super) fn not_recorded(pod: &Pod, hook: &Hook, cx: Context<'_>) -> Option<Finding> {
    let recent = cx.facts.failed_write(pod, cx.now);
    let recent = recent.filter(|failure| failure.is_refusal || failure.since + hook.timeout <= cx.now);
    let failure = recent.or_else(|| cx.facts.lasting_failed_write(pod, hook.timeout, cx.now))?;
    let cause = format!("its hold cannot be recorded: {}", failure.cause);
    let message = format!("pod {} may go with its preDelete hook not run, as {cause}", pod.key());
    let finding = Finding::warning(Code::HoldNotRecorded, message);
    (hook.on_timeout == OnTimeout::Proceed).then(|| finding.remedy("Let Holdfast's account update pods"))
}

/// The label `hooked`, if `pod` has to keep it: a pod that stops matching its owner's selector is replaced.
pub(super) fn needed_label<'a>(pod: &'a Pod, workload: Option<&Workload<'_>>) -> Option<&'a str> {
    let labels = &pod.meta.labels;
    pod.meta.label(HOOKED).filter(|_| match workload {
        Some(it) => it.selector.matches(labels) && !it.selector.matches(&labels.with(HOOKED, None)),
        None => pod.meta.controller.is_some() && pod.daemon_set().is_none(),
    })
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("Kruise has marked this pod for deletion, and that has no way back")]
pub struct CannotCancel;

/// Withdraws the pod's hold for `holdfast cancel`. `None` if it has none.
pub fn cancel(pod: &Pod, by: &str, now: Timestamp) -> Result<Option<Effect>, CannotCancel> {
    let is_open = !pod.has_gate || pod.in_service == Some(true);
    if is_marked_by_kruise(pod) {
        return Err(CannotCancel);
    } else if is_open && Phase::read(pod, now).is_ok_and(|phase| phase.request().is_none()) {
        return Ok(None);
    }
    let event = Finding::progress(Code::HoldCancelled, format!("{} withdrew the hold", Quoted(by)));
    let before = Phase::of(pod, now);
    let next = next(before.clone(), Input::Dropped(Finding { rule: RULE_NAME, ..event }), now);
    let effect = edit(pod, &before, &next.phase, pod.meta.label(HOOKED), None).on(pod);
    Ok(effect.map(|effect| Effect { event: next.event, ..effect }))
}

/// For `cleanup`: whether the pod's controller takes it once Holdfast has gone, so that it must not be told that it stays.
pub fn is_still_to_go(pod: &Pod, cx: Context<'_>) -> bool {
    let (phase, cx) = (Phase::of(pod, cx.now), cx.live());
    // Which pods a ReplicaSet has too many of takes a cache, so there the leader's last word stands.
    let workload = || Workload::of(pod, cx).ok()?.filter(|workload| workload.replicas().is_none());
    let is_withdrawn = || workload().is_some_and(|it| it.controller().removal_reason(pod, cx) == Ok(None));
    is_marked_by_kruise(pod)
        || (phase.request().is_some_and(|it| it.via == Via::Controller) && !is_withdrawn())
}

/// For `cleanup`. If the pod were handed back, its ReplicaSet could take another in its place.
pub fn delete_surplus(pod: &Pod) -> Option<Effect> {
    Phase::of(pod, Timestamp::MAX).is_surplus().then(|| Effect::new(pod.target(), Write::Delete))
}

/// Removes all that Holdfast has put on a workload, or on a pod of `workload`.
pub fn erase(object: &Object, workload: Option<&Object>) -> Option<Effect> {
    let (target, edits) = match object {
        Object::Pod(pod) => {
            let hooked = needed_label(pod, workload.and_then(Workload::of_object).as_ref());
            let mut edit = edit(pod, &Phase::of(pod, Timestamp::MAX), &Phase::InService, hooked, None);
            let drop = |key| pod.meta.annotation(key).map(|_| (key, None));
            edit.annotations.extend([HELD_SINCE, CANCEL, PRE_STOP, REPLICAS].into_iter().filter_map(drop));
            edit.labels.extend(failure_policy(pod, None));
            protect::erase(pod, &mut edit);
            return edit.on(pod);
        }
        Object::Node(node) => return protect::erase_from_node(node),
        // It has a copy of its Deployment's annotations.
        Object::ReplicaSet(set) => {
            let edit = set.meta.annotation(EFFECTIVE).map(|_| remove(["metadata", "annotations", EFFECTIVE]));
            (Target::new(Resource::ReplicaSet, &set.meta), Vec::from_iter(edit))
        }
        _ => Workload::of_object(object).map(|workload| (workload.target(), workload.removals(None)))?,
    };
    (!edits.is_empty()).then(|| Effect::new(target, Write::Patch(edits)))
}
