//! Pods that go with their hook not run.
//!
//! This is judged from the pod once it is terminating, since the webhook may never have been asked.

use super::turned_off;
use crate::config::{Exempt, Hook, Reason};
use crate::engine::{Code, Context, Finding};
use crate::hold::{State, Via};
use crate::hooks::container::HookContainer;
use crate::hooks::findings::RULE_NAME;
use crate::hooks::kinds::{Preference, Workload, kind_of};
use crate::hooks::machine::TIME_TO_END_A_HOOK;
use crate::hooks::{pre_stop, steps};
use crate::k8s::names::HOOKED;
use crate::k8s::object::{Name, Node, Pod, Target};

/// The cause that is left when a replica knows of no other.
const FAILED_OPEN: &str = "the webhook call for its removal got no answer, and failed open";

/// What to record on the workload of a pod.
#[derive(Clone, Debug, PartialEq)]
pub struct Skipped {
    pub about: Target,
    pub finding: Finding,
    /// If this replica does not know why, another may.
    pub is_cause_known: bool,
}

impl From<(Target, Finding)> for Skipped {
    fn from((about, finding): (Target, Finding)) -> Self {
        Self { about, finding, is_cause_known: true }
    }
}

/// For a pod that is going or has gone. Clean-up and overrides get nothing.
pub fn skipped(pod: &Pod, cx: Context<'_>) -> Option<Skipped> {
    let outcome = outcome(pod).filter(|_| !pod.is_marked_for_clean_up && !pod.is_finished())?;
    // A pod also leaves the cache when it loses its label.
    let is_same = |live: &Pod| live.meta.uid == pod.meta.uid;
    if !pod.meta.is_terminating() && cx.facts.live().get(&pod.key()).ok()?.is_some_and(is_same) {
        return None;
    }
    if let Some(report) = turned_off::report(pod, cx) {
        return Some(report.into());
    }
    // Live, since a workload, a namespace or a node goes only a moment before its pods do.
    let cx = cx.live_if_quick();
    let (workload, hook) = Workload::hooked(pod, cx)?;
    let node = cx.node_of(pod).ok().flatten()?;
    let was_drained = pod.is_evicted && node.is_out_of_service() && hook.runs_for(Reason::Drain);
    let was_due = pod.hold().hook_has_begun() || was_drained || hook.reasons.is_none();
    if cx.namespace(&pod.meta.namespace).ok()?.is_none_or(|namespace| namespace.meta.is_terminating())
        || cx.has_released(node)
        || Workload::has_let_go(pod, cx)
        || workload.controller.needs_leader(pod, Via::Controller, cx)
        || !(was_due || was_surely_due(pod, &workload, &hook, cx))
    {
        return None;
    }
    let known_cause = cause(pod, &hook, node, cx);
    let is_cause_known = known_cause.is_some();
    // Its controller's removal is meant to pass. Only a call that the kubelet lacks is then lost.
    let may_have_passed = !workload.traits.has_known_controller && pod.meta.controller.is_some();
    let has_lost_nothing = !hook.has_call() || pre_stop::has_call_as_pre_stop(pod);
    let was_stuck = pod.hold().request().is_some_and(|request| {
        let has_no_recorded_end =
            pod.hold().finish().is_none() && request.is_overdue_by(TIME_TO_END_A_HOOK, cx.now);
        has_no_recorded_end || (request.is_due(cx.now) && !request.call_has_begun())
    });
    if may_have_passed && has_lost_nothing && !pod.is_evicted && !was_stuck {
        return None;
    }
    let cause = known_cause.unwrap_or_else(|| {
        let has_exemptions = cx.config.exempt != Exempt::default();
        if may_have_passed {
            format!("its controller or an exempt caller removed it, or {FAILED_OPEN}")
        } else if has_exemptions {
            format!("its caller is exempt, or {FAILED_OPEN}")
        } else {
            FAILED_OPEN.into()
        }
    });
    Some(Skipped { about: workload.target(), finding: finding(pod, outcome, &cause), is_cause_known })
}

fn cause(pod: &Pod, hook: &Hook, node: &Node, cx: Context<'_>) -> Option<String> {
    if let Some(failure) = cx.facts.failed_write(pod, cx.now) {
        return Some(format!("its hold could not be recorded: {}", failure.cause));
    }
    if node.meta.is_terminating() && !pod.is_evicted {
        return Some("the time for its node's deletion was up".into());
    }
    if !node.is_ready {
        return Some("its node was not Ready".into());
    }
    if let Some(why) = steps::missing_port(hook, &pod.ports).filter(|_| pod.hold().hook_has_begun()) {
        return Some(why);
    }
    if let HookContainer::Absent(absence) = HookContainer::of(pod, hook, cx) {
        return Some(absence.to_string());
    }
    match pod.hold().held() {
        Some((request, State::ReadyToDelete, _)) if request.reason().is_none() => {
            Some("its reason could not be read".into())
        }
        Some((_, State::ReadyToDelete, _)) => Some("its container could not answer the hook".into()),
        Some((request, ..)) if request.is_due(cx.now) => {
            Some("its deadline had passed with no word from the leader".into())
        }
        _ => cx
            .facts
            .failed_read(pod, cx.now)
            .map(|failure| format!("its removal was admitted unchecked: {failure}")),
    }
}

/// For a held pod that has stopped for good, as when its kubelet has evicted it. Holdfast removes it.
pub(crate) fn with_stopped_pod(pod: &Pod, workload: Option<&Workload<'_>>) -> Option<(Target, Finding)> {
    let about = workload.map_or_else(|| pod.target(), Workload::target);
    Some((about, finding(pod, outcome(pod)?, "its containers had stopped for good")))
}

/// The same for a pod with `onDrain`, whose node has just gone.
pub fn skipped_with_node(pod: &Pod, node: &Node, cx: Context<'_>) -> Option<(Target, Finding)> {
    // A DaemonSet may make a pod again on a node that lingers after its drain.
    let is_remade = node.leaving_since().is_some_and(|since| Some(since) <= pod.meta.creation_timestamp);
    let is_skipped_by_drains = kind_of(pod).is_some_and(|kind| kind.traits().is_skipped_by_drains);
    let is_due = pod.is_active() && is_skipped_by_drains && !cx.has_released(node) && !is_remade;
    let (outcome, name) = (outcome(pod).filter(|_| is_due)?, Name(&node.meta.name));
    let (workload, _) = Workload::hooked(pod, cx).filter(|(_, hook)| hook.runs_for(Reason::Drain))?;
    let cause = format!("node {name} was deleted before a drain had seen the hook through");
    Some((workload.target(), finding(pod, outcome, &cause)))
}

/// `None` if the hook ran to its end, or the pod had no use for one.
fn outcome(pod: &Pod) -> Option<&'static str> {
    let phase = pod.hold();
    match phase.finish() {
        _ if pod.meta.label(HOOKED) != Some("true") || !(pod.has_run || phase.hook_has_begun()) => None,
        Some(finish) if !finish.cut_short => None,
        _ if phase.hook_has_begun() => Some("cut short"),
        _ => Some("not run"),
    }
}

fn finding(pod: &Pod, outcome: &str, cause: &str) -> Finding {
    let kubelet = pre_stop::what_the_kubelet_had(pod);
    let message = format!("pod {} went with its preDelete hook {outcome}, as {cause}; {kubelet}", pod.key());
    Finding { rule: RULE_NAME, ..Finding::warning(Code::HookSkipped, message).related(pod.key()) }
}

/// Whether the hook is for each reason that the pod may have gone for.
fn was_surely_due(pod: &Pod, workload: &Workload<'_>, hook: &Hook, cx: Context<'_>) -> bool {
    let controller = &workload.controller;
    let (pods, preference) = (workload.cached_pods(cx), Preference::default());
    let known = controller.fate(pod, cx).ok().flatten().or(pod.is_evicted.then_some(Reason::Eviction));
    match known.or_else(|| controller.assess(&pods, &preference, cx).wants_gone(pod).ok().flatten()) {
        Some(reason) => hook.runs_for(reason),
        // The controller may have had a reason that this very removal has ended.
        None => {
            let ended = controller.reason_for_asking(pod, cx).map(|reason| reason.unwrap_or(Reason::Rollout));
            hook.runs_for(Reason::Delete) && ended.is_ok_and(|reason| hook.runs_for(reason))
        }
    }
}
