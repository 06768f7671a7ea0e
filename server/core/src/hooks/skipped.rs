//! Pods that go with their hook not run.
//!
//! This is judged from the pod once it is terminating, since the webhook may never have been asked.

use super::hold::{self, Phase, RULE_NAME, State, Via};
use super::workload::Workload;
use super::{pre_stop, steps, turned_off};
use crate::config::{Exempt, Hook, Reason};
use crate::engine::{Code, Context, Finding};
use crate::k8s::names::HOOKED;
use crate::k8s::object::{Name, Node, Pod, Target};

/// The cause that is left when a replica knows of no other.
pub const FAILED_OPEN: &str = "the webhook call for its removal got no answer, and failed open";

/// What to record on the workload of a pod that is going or has gone. Clean-up and overrides get nothing.
pub fn skipped(pod: &Pod, cx: Context<'_>) -> Option<(Target, Finding)> {
    let outcome = outcome(pod, cx).filter(|_| !pod.is_marked_for_clean_up)?;
    // A pod also leaves the cache when it loses its label.
    let is_same = |live: &Pod| live.meta.uid == pod.meta.uid;
    if !pod.meta.is_terminating() && cx.facts.live().get(&pod.key()).ok()?.is_some_and(is_same) {
        return None;
    }
    if let Some(report) = turned_off::report(pod, cx) {
        return Some(report);
    }
    // Live, since a workload, a namespace or a node goes only a moment before its pods do.
    let cx = cx.live_if_quick();
    let ((workload, hook), node) = (Workload::hooked(pod, cx)?, cx.node_of(pod).ok()??);
    let was_drained = pod.is_evicted && node.is_out_of_service() && hook.runs_for(Reason::Drain);
    let was_due = hold::has_begun(pod) || was_drained || hook.reasons.is_none();
    if cx.namespace(&pod.meta.namespace).ok()?.is_none_or(|it| it.meta.is_terminating())
        || cx.has_released(node)
        || Workload::has_let_go(pod, cx)
        || workload.controller().needs_leader(pod, Via::Controller, cx)
        || !(was_due || was_surely_due(pod, &workload, &hook, cx))
    {
        return None;
    }
    let cause = match (cx.facts.failed_write(pod, cx.now), Phase::of(pod, cx.now).held()) {
        (Some(failure), _) => &format!("its hold could not be recorded: {}", failure.cause),
        _ if node.meta.is_terminating() && !pod.is_evicted => "the time for its node's deletion was up",
        _ if !node.is_ready => "its node was not Ready",
        _ if let Some(why) = steps::missing_port(&hook, &pod.ports).filter(|_| hold::has_begun(pod)) => {
            &{ why }
        }
        _ if !steps::can_answer(pod, cx) || !pod.containers_are_ready => "its containers were not ready",
        (_, Some((it, State::ReadyToDelete, _))) if it.reason().is_none() => "its reason could not be read",
        (_, Some((_, State::ReadyToDelete, _))) => "it could not answer the hook",
        (_, Some((it, ..))) if it.is_due(cx.now) => "its deadline had passed with no word from the leader",
        _ if let Some(failure) = cx.facts.failed_read(pod, cx.now) => {
            &format!("its removal was admitted unchecked: {failure}")
        }
        _ if cx.config.exempt == Exempt::default() => FAILED_OPEN,
        _ => &format!("its caller is exempt, or {FAILED_OPEN}"),
    };
    Some((workload.target(), finding(pod, outcome, cause)))
}

/// The same for a pod with `onDrain`, whose node has just gone.
pub fn skipped_with_node(pod: &Pod, node: &Node, cx: Context<'_>) -> Option<(Target, Finding)> {
    // A DaemonSet may make a pod again on a node that lingers after its drain.
    let is_remade = node.leaving_since().is_some_and(|since| Some(since) <= pod.meta.creation_timestamp);
    let is_due = pod.is_active() && pod.daemon_set().is_some() && !cx.has_released(node) && !is_remade;
    let (outcome, name) = (outcome(pod, cx).filter(|_| is_due)?, Name(&node.meta.name));
    let (workload, _) = Workload::hooked(pod, cx).filter(|(_, hook)| hook.runs_for(Reason::Drain))?;
    let cause = format!("node {name} was deleted before a drain had seen the hook through");
    Some((workload.target(), finding(pod, outcome, &cause)))
}

/// `None` if the hook ran to its end, or the pod had no use for one.
fn outcome(pod: &Pod, cx: Context<'_>) -> Option<&'static str> {
    match Phase::of(pod, cx.now).finish() {
        _ if pod.meta.label(HOOKED) != Some("true") || !pod.has_run || pod.is_finished() => None,
        Some(finish) if !finish.cut_short => None,
        _ if hold::has_begun(pod) => Some("cut short"),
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
    let controller = workload.controller();
    let known = controller.fate(pod, cx).ok().flatten().or(pod.is_evicted.then_some(Reason::Eviction));
    let known = known.or_else(|| controller.removal_reason(pod, cx).ok()?);
    // The controller may have had a reason that this very removal has ended.
    let ended = || controller.reason_for_asking(pod, cx).map(|reason| reason.unwrap_or(Reason::Rollout));
    let runs_for = |reason| hook.runs_for(reason);
    known.map_or_else(|| runs_for(Reason::Delete) && ended().is_ok_and(runs_for), runs_for)
}
