//! What all guards on pod removal share: finding the pod, and what always passes.

use super::context::Context;
use super::decision::Decision;
use super::finding::Finding;
use super::subject::{Removal, Subject};
use crate::config::Mode;
use crate::facts::Unknown;
use crate::k8s::caller::Caller;
use crate::k8s::object::{Key, Name, Pod};

pub(super) fn decide(
    removal: Removal<'_>,
    cx: Context<'_>,
    judge: impl Fn(Subject<'_>) -> Decision,
) -> Decision {
    let Removal { pod, caller, .. } = removal;
    if !pod.is_active() || pod.is_mirror() || pod.is_marked_for_clean_up || always_passes(caller, cx) {
        return Decision::default();
    }
    let decision = judge(Subject::Removal(removal));
    // Asked last, so that an unguarded pod costs no look-up.
    let passes = || is_left_over(pod, cx) || is_overruled(removal, cx);
    if !decision.findings.is_empty() && passes() { Decision::default() } else { decision }
}

/// In Holdfast's own namespace only a marker's eviction is judged, and that as the drain of its node.
pub(super) fn decide_marker_eviction(
    key: &Key,
    caller: &Caller,
    cx: Context<'_>,
    judge: impl Fn(Subject<'_>) -> Decision,
) -> Decision {
    if always_passes(caller, cx) {
        return Decision::default();
    }
    let node = cx.facts.get::<Pod>(key).and_then(|pod| {
        let node = pod.filter(|pod| cx.is_marker(pod)).and_then(|marker| marker.node.as_ref());
        node.map_or(Ok(None), |name| cx.node_in_a_drain(name))
    });
    match node {
        Ok(Some(node)) if node.is_out_of_service() && !cx.has_released(node) => {
            judge(Subject::Drain { node, caller })
        }
        Ok(_) => Decision::default(),
        Err(unknown) => unchecked(Decision::default(), key, &unknown),
    }
}

pub(super) fn decide_eviction(
    key: &Key,
    uid: Option<&str>,
    caller: &Caller,
    cx: Context<'_>,
    judge: impl Fn(Subject<'_>) -> Decision,
) -> Decision {
    if always_passes(caller, cx) {
        return Decision::default();
    }
    // The API server gives its own answer for a pod that is gone or is not the one meant.
    let decide = |pod: Option<&Pod>| match pod.filter(|pod| uid.is_none_or(|uid| uid == pod.meta.uid)) {
        Some(pod) => decide(Removal { pod, caller, is_eviction: true }, cx, &judge),
        None => Decision::default(),
    };
    // The cache is enough to refuse, but not to admit: it may not show a label that was set a moment ago.
    let cached = cx.facts.cached(key);
    let source = if decide(cached).refusal().is_some() { cx.live_if_quick() } else { cx.live() };
    match source.facts.get::<Pod>(key) {
        Ok(pod) => decide(pod),
        Err(_) if cx.facts.will_run_again() => Decision::default(),
        Err(unknown) => unchecked(decide(cached), key, &unknown),
    }
}

fn unchecked(mut decision: Decision, pod: &Key, unknown: &Unknown) -> Decision {
    decision.report(Finding::could_not_check(format_args!("pod {pod}"), unknown).related(pod.clone()));
    decision.attribute("eviction", Mode::Warn);
    decision
}

pub(crate) fn always_passes(caller: &Caller, cx: Context<'_>) -> bool {
    caller.is_cleaning_up() || cx.exempts(caller)
}

/// Whether the pod's node is gone or its namespace is going.
fn is_left_over(pod: &Pod, cx: Context<'_>) -> bool {
    let node_is_gone = pod.node.is_some() && matches!(cx.node_of(pod), Ok(None));
    let namespace = cx.namespace(&pod.meta.namespace);
    node_is_gone
        || namespace.is_ok_and(|found| found.is_some_and(|namespace| namespace.meta.is_terminating()))
}

/// Whether the administrator has released the pod's node, or an autoscaler's time for a deleted node is up.
fn is_overruled(Removal { pod, caller, is_eviction }: Removal<'_>, cx: Context<'_>) -> bool {
    let is_last_resort = !is_eviction && caller.is_service_account() && !caller.is_kubernetes_controller();
    let node = cx.node_of(pod).ok().flatten();
    node.is_some_and(|node| cx.has_released(node) || (is_last_resort && node.meta.is_terminating()))
}

/// A command that changes one of the pod's labels, for a refusal to offer as its override.
pub(crate) fn label_command(pod: &Pod, change: std::fmt::Arguments<'_>) -> String {
    format!("kubectl label pod {} -n {} {change}", Name(&pod.meta.name), Name(&pod.meta.namespace))
}
