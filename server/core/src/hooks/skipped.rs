//! Pods that go with their hook not run.
//!
//! This is judged from the pod once it is terminating, since the webhook may never have been asked.

use super::hold::{self, Hold, State};
use super::steps;
use super::workload::Workload;
use crate::config::{Hook, Reason};
use crate::engine::{Code, Context, Finding};
use crate::k8s::names::HOOKED;
use crate::k8s::object::{Name, Node, Pod, Target};

/// What to record on the workload of a pod that is going or has gone. Clean-up and overrides get nothing.
pub fn skipped(pod: &Pod, cx: Context<'_>) -> Option<(Target, Finding)> {
    if pod.meta.label(HOOKED) != Some("true")
        || !pod.has_run
        || pod.is_finished()
        || pod.is_marked_for_clean_up
    {
        return None;
    }
    let outcome = outcome(pod, cx)?;
    // A pod also leaves the cache when it loses its label.
    let is_same = |live: &Pod| live.meta.uid == pod.meta.uid;
    if !pod.meta.is_terminating() && cx.facts.live().get(&pod.key()).ok()?.is_some_and(is_same) {
        return None;
    }
    // Live, since a workload, a namespace or a node goes only a moment before its pods do.
    let cx = cx.live_if_quick();
    let workload = Workload::of(pod, cx).ok()??;
    let hook = workload.hook(cx).ok()?.hook?;
    let namespace = cx.namespace(&pod.meta.namespace).ok()?;
    let node = cx.node_of(pod).ok()??;
    let was_drained = pod.is_evicted && node.is_out_of_service() && hook.runs_for(Reason::Drain);
    if namespace.is_none_or(|it| it.meta.is_terminating())
        || cx.has_released(node)
        || workload.controller.is_clean_up(pod, cx)
        || !(hold::has_begun(pod) || was_drained || was_surely_due(pod, &workload, &hook, cx))
    {
        return None;
    }
    let cause = match cx.facts.failed_write(pod, cx.now) {
        Some(failure) => format!("its hold could not be recorded: {}", failure.cause),
        None if node.meta.is_terminating() && !pod.is_evicted => "the time for its node's deletion was up".into(),
        None if !node.is_ready => "its node was not Ready".into(),
        None if !steps::can_answer(pod, cx) || !pod.containers_are_ready => "its containers were not ready".into(),
        None => match Hold::read(pod, cx.now) {
            Ok(Some(hold)) if hold.is_cut_short => "it could not answer the hook".into(),
            Ok(Some(hold)) if hold.is_due(cx.now) => "its deadline had passed with no word from the leader".into(),
            _ => "its removal was not held: the webhook call failed open, Holdfast could not read or write what \
                  it needed, or the caller is exempt"
                .into(),
        },
    };
    Some((workload.target(), finding(pod, outcome, &cause)))
}

/// The same for a pod with `onDrain`, whose node has just gone.
pub fn skipped_with_node(pod: &Pod, node: &Node, cx: Context<'_>) -> Option<(Target, Finding)> {
    let is_due =
        pod.meta.label(HOOKED) == Some("true") && pod.is_active() && pod.has_run && !cx.has_released(node);
    let outcome = outcome(pod, cx).filter(|_| is_due && pod.daemon_set().is_some())?;
    let workload = Workload::of(pod, cx).ok()??;
    workload.hook(cx).ok()?.hook.filter(|hook| hook.runs_for(Reason::Drain))?;
    let cause =
        format!("node {} was deleted before a drain had seen the hook through", Name(&node.meta.name));
    Some((workload.target(), finding(pod, outcome, &cause)))
}

/// `None` if the hook ran to its end.
fn outcome(pod: &Pod, cx: Context<'_>) -> Option<&'static str> {
    match Hold::read(pod, cx.now) {
        Ok(Some(Hold { state: State::ReadyToDelete, is_cut_short: false, .. })) => None,
        _ if hold::has_begun(pod) => Some("cut short"),
        _ => Some("not run"),
    }
}

fn finding(pod: &Pod, outcome: &str, cause: &str) -> Finding {
    let message = format!("pod {} went with its preDelete hook {outcome}, as {cause}", pod.key());
    Finding { rule: super::RULE.name, ..Finding::warning(Code::HookSkipped, message).related(pod.key()) }
}

/// Whether the hook is for each reason that the pod may have gone for.
fn was_surely_due(pod: &Pod, workload: &Workload<'_>, hook: &Hook, cx: Context<'_>) -> bool {
    if hook.reasons.is_none() || pod.is_evicted {
        return hook.runs_for(Reason::Eviction);
    }
    match workload.controller.removal_reason(pod, cx) {
        Ok(Some(reason)) => hook.runs_for(reason),
        // The controller may have had a reason that this very removal has ended.
        _ => {
            let controllers = workload.controller.reason_for_asking(pod, cx);
            hook.runs_for(Reason::Delete) && controllers.is_ok_and(|reason| hook.runs_for(reason))
        }
    }
}
