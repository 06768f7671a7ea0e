//! The edit that takes a pod's marks from what they are to what a phase calls for.

use super::kinds::{Workload, carries_its_hook, has_unknown_controller, kind_of};
use crate::config::{FailurePolicy, Hook, OnTimeout};
use crate::engine::{Code, Context, Effect, Finding, PodEdit, Removal};
use crate::hold::{Membership, Phase};
use crate::k8s::names::{CANCEL, FAILURE_POLICY, HOLD, HOOKED, PRE_DELETE, REPLICAS, RESTORING, STATE};
use crate::k8s::object::{Meta, Pod};

/// What a pod's marks should say.
#[derive(Clone, Copy)]
pub(super) struct Wanted<'a> {
    pub(super) phase: &'a Phase,
    /// The value of the label `hooked`.
    pub(super) hooked: Option<&'a str>,
    /// Without it, the gate of a pod whose hook has begun stays as it is.
    pub(super) hook: Option<&'a Hook>,
    /// It takes this for a pod to leave its ReplicaSet.
    pub(super) workload: Option<&'a Meta>,
}

impl<'a> Wanted<'a> {
    /// For anyone but the leader, who alone closes gates and moves pods.
    pub(super) fn only(phase: &'a Phase, hooked: Option<&'a str>) -> Self {
        Self { phase, hooked, hook: None, workload: None }
    }
}

pub(super) fn edit(pod: &Pod, wanted: Wanted<'_>) -> PodEdit {
    let Wanted { phase, hooked, .. } = wanted;
    let mut edit = PodEdit::default();
    for (key, value) in [(HOOKED, hooked), (STATE, phase.state().map(<&str>::from))] {
        if pod.meta.label(key) != value {
            edit.labels.push((key, value.map(String::from)));
        }
    }
    // An earlier release spells the same hold in its own way, which is no cause for a write.
    if phase != pod.hold() || pod.has_unreadable_hold() {
        let cancel = phase.cancel().map(|cancel| cancel.json.clone());
        let annotations = [(HOLD, phase.hold_json()), (RESTORING, phase.restoring_json()), (CANCEL, cancel)];
        edit.annotations.extend(
            annotations.into_iter().filter(|(key, value)| pod.meta.annotation(key) != value.as_deref()),
        );
    }
    if hooked.is_none() && pod.meta.annotation(REPLICAS).is_some() {
        edit.annotations.push((REPLICAS, None));
    }
    edit.in_service =
        in_service(pod, wanted).filter(|in_service| pod.has_gate && pod.in_service != Some(*in_service));
    if let Some(kind) = kind_of(pod) {
        let membership = phase.request().map_or(Membership::Member, |request| request.membership);
        kind.edit_owners(pod, membership, wanted.workload, &mut edit);
    }
    edit
}

/// What the gate should say. `None` leaves it as it is.
fn in_service(pod: &Pod, Wanted { phase, hook, .. }: Wanted<'_>) -> Option<bool> {
    let is_still_drained =
        phase.awaits_cancel() && phase.restoring().is_some_and(|left| left.cancel_must_succeed);
    match phase.request().filter(|_| phase.hook_has_begun()) {
        Some(request) => hook.map(|hook| !hook.mark_pod_not_ready || request.gate_open),
        None if is_still_drained && pod.in_service == Some(false) => None,
        None => Some(true),
    }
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

/// Whether the entry that fails closed lets this caller through. `_pre-delete.tpl` has the same test.
pub(crate) fn passes_in_an_outage(removal: Removal<'_>, cx: Context<'_>) -> bool {
    has_unknown_controller(removal.pod) && removal.caller.is_any_of(&cx.config.protect.controllers)
}

pub(super) fn open_gate(pod: &Pod) -> Option<Effect> {
    PodEdit { in_service: Some(true), ..PodEdit::default() }.on(pod)
}

/// The write that lets a new pod become Ready, which every replica may make. `None` if that is not all it lacks.
pub fn open_new_gate(pod: &Pod) -> Option<Effect> {
    let is_new = pod.has_gate && pod.in_service.is_none() && pod.meta.label(STATE).is_none();
    if is_new && pod.is_active() { open_gate(pod) } else { None }
}

/// Labels the pod as hooked. For one that is, that only shows whether it can be written.
pub(super) fn label_as_hooked(pod: &Pod) -> Option<Effect> {
    PodEdit::label(HOOKED, "true").on(pod)
}

/// Sets the override. `None` if the pod has no hook to skip.
pub fn skip(pod: &Pod) -> Option<Effect> {
    PodEdit::label(HOOKED, "false").on(pod).filter(|_| pod.meta.label(HOOKED) == Some("true"))
}

/// The finding, if the pod's marks cannot be written and so it must not be held. A write that fails, and is not
/// refused, gets as long as the hook would have had.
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
    let is_needed = match workload {
        // Only the author's own `"false"` can be in the selector of a controller that has made such a pod.
        _ if carries_its_hook(pod) && pod.meta.label(PRE_DELETE).is_some() => {
            pod.meta.controller.is_some() && pod.meta.label(HOOKED) == Some("false")
        }
        Some(workload) => {
            workload.selector.matches(labels) && !workload.selector.matches(&labels.with(HOOKED, None))
        }
        // The owner may be one whose selector Holdfast has no right to read.
        None => {
            pod.meta.controller.is_some()
                && !kind_of(pod).is_some_and(|kind| kind.traits().opts_in_by_namespace)
        }
    };
    pod.meta.label(HOOKED).filter(|_| is_needed)
}
