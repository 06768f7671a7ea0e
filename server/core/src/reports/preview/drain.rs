//! `kubectl drain --ignore-daemonsets`: which pods it skips, which stop it, and which it evicts.

use super::{Budgets, Fate, Outcome, Total, fate, total};
use crate::engine::{Code, Context, Finding, Refusal, Removal, Subject, decide_by};
use crate::facts::{Query, Unknown};
use crate::hooks;
use crate::k8s::caller::Caller;
use crate::k8s::object::{DaemonSet, Key, Name, Node, Pod, Resource};
use crate::k8s::taint;
use crate::reports::availability::Availability;
use crate::reports::outage;
use crate::rules::protect;
use crate::text::Quoted;

pub struct Drain {
    pub fates: Vec<Fate>,
    pub total: Option<Total>,
}

/// The fate of each pod on `node`, if `caller` drained it now.
pub fn drain(
    node: &Node,
    caller: &Caller,
    holdfast: Option<Availability>,
    cx: Context<'_>,
) -> Result<Drain, Unknown> {
    let is_down = holdfast == Some(Availability::Down);
    let mut budgets = Budgets::default();
    let pods = cx.facts.list::<Pod>(Query::all(Resource::Pod).on_node(&node.meta.name))?;
    let fates = pods.iter().copied().map(|pod| {
        let removal = Removal { pod, caller, is_eviction: true };
        // kubectl skips only the running pods of Kubernetes' own DaemonSets, and only while their owner exists.
        let owner =
            pod.daemon_set().filter(|owner| owner.resource == Resource::DaemonSet && !pod.is_finished());
        let is_abandoned = owner.as_ref().map(|owner| matches!(cx.facts.get::<DaemonSet>(owner), Ok(None)));
        let has_drain_hook = || hooks::drain_hook(pod, false, cx).is_some();
        let mut fate = match is_abandoned {
            Some(false) if is_down && has_drain_hook() => {
                skipped(pod, "it belongs to a DaemonSet", Some(outage::drain_does_not_wait(pod)))
            }
            Some(false) if has_drain_hook() => {
                Fate { outcome: Outcome::Held, ..skipped(pod, "the drain waits for its hook", None) }
            }
            Some(false) => skipped(pod, "it belongs to a DaemonSet", unstarted_hook(removal, cx)),
            _ if cx.is_marker(pod) && is_down => {
                skipped(pod, "it is the marker, which would go at once", None)
            }
            _ if cx.is_marker(pod) => {
                skipped(pod, "it is the marker, which goes once the hooks have ended", None)
            }
            _ if pod.is_mirror() => skipped(pod, "it is a static pod", None),
            _ => {
                let found = [
                    unmanaged(pod, is_abandoned == Some(true)),
                    local_data(pod),
                    lingering(pod, node),
                    homeless(pod, cx),
                ];
                fate(removal, holdfast, found.into_iter().flatten().collect(), &mut budgets, cx)
            }
        };
        for finding in fate.findings.iter_mut().filter(|finding| finding.code == Code::PodProtected) {
            finding.until = finding.until.into_iter().chain(protect::end_in_a_drain(pod, node, cx)).min();
        }
        let is_held = fate.findings.iter().any(|finding| finding.code == Code::PodHeld);
        Fate { hook: hooks::drain_hook(pod, is_held, cx).filter(|_| !is_down), ..fate }
    });
    let fates: Vec<_> = fates.collect();
    let total = total::of(&pods, &fates, node, cx).filter(|_| !is_down);
    Ok(Drain { fates, total })
}

fn skipped(pod: &Pod, why: &str, finding: Option<Finding>) -> Fate {
    Fate {
        pod: pod.key(),
        outcome: Outcome::Skipped,
        note: Some(why.into()),
        findings: Vec::from_iter(finding),
        hook: None,
    }
}

fn unstarted_hook(removal: Removal<'_>, cx: Context<'_>) -> Option<Finding> {
    let decision = decide_by(&[hooks::RULE], Subject::Removal(removal), cx);
    let held = decision.findings.into_iter().find(|finding| finding.code == Code::PodHeld)?;
    let key = removal.pod.key();
    let message = format!("pod {key} has a preDelete hook, which a drain does not start");
    let remedy = format!(
        "Give the hook onDrain. Or, to run it after the drain (the DaemonSet then replaces the pod): holdfast delete pod/{} -n {}",
        Name(&key.name),
        Name(&key.namespace)
    );
    Some(Finding { rule: held.rule, ..Finding::warning(Code::HookNotStarted, message).remedy(remedy) })
}

fn unmanaged(pod: &Pod, has_lost_its_daemon_set: bool) -> Option<Finding> {
    let why = match &pod.meta.controller {
        _ if pod.is_finished() => return None,
        None => "has no controller to replace it",
        Some(_) if has_lost_its_daemon_set => "belongs to a DaemonSet that is gone",
        Some(_) => return None,
    };
    let message = format!("pod {} {why}, so kubectl drain stops before it evicts any pod", pod.key());
    let finding = Finding::refusal(Code::PodUnmanaged, Refusal::Forbidden, message);
    Some(finding.remedy("To override: drain with --force"))
}

fn local_data(pod: &Pod) -> Option<Finding> {
    (pod.has_empty_dir && !pod.is_finished()).then(|| {
        let message = format!(
            "pod {} has an emptyDir volume, so kubectl drain stops before it evicts any pod",
            pod.key()
        );
        Finding::refusal(Code::PodHasLocalData, Refusal::Forbidden, message)
            .remedy("To override: drain with --delete-emptydir-data")
    })
}

/// One of Holdfast's replicas, if it could not be replaced.
fn homeless(pod: &Pod, cx: Context<'_>) -> Option<Finding> {
    let nodes =
        (cx.is_replica(pod) && !pod.tolerates_a_cordon).then(|| cx.facts.list(Query::all(Resource::Node)))?;
    let is_other = |node: &&Node| {
        node.meta.name != pod.node_name()
            && node.is_ready
            && !node.is_out_of_service()
            && pod.placement.mismatch(&node.meta.name, &node.meta.labels).is_none()
            && !taint::bars_pod(&node.taints, &pod.own_tolerations)
    };
    let message = format!(
        "Holdfast's pod {} has no other node that it may run on, so the drain would not end, or skip hooks",
        pod.key()
    );
    let remedy =
        "Give it one. On a cluster of one node, install Holdfast with examples/values/single-node.yaml";
    (!nodes.ok()?.iter().any(is_other)).then(|| Finding::warning(Code::NoOtherNode, message).remedy(remedy))
}

/// A node whose drain would need a marker, among those of the hooked pods in the cache.
pub fn node_with_drain_hook(cx: Context<'_>) -> Option<Key> {
    let pod = cx.hooked_pods(None).find(|pod| hooks::drain_hook(pod, false, cx).is_some())?;
    Some(Key::node(pod.node_name()))
}

/// A drain waits until each pod that it has evicted is gone.
fn lingering(pod: &Pod, node: &Node) -> Option<Finding> {
    let (why, remedy) = match pod.meta.finalizers.first() {
        Some(finalizer) if pod.meta.is_terminating() => (
            format!("is terminating, and waits for the finalizer {}", Quoted(finalizer)),
            "Check the controller that is to remove it",
        ),
        _ if !node.is_ready && !pod.is_finished() => (
            "stays until its kubelet confirms that it has stopped, and the node is not Ready".into(),
            "Bring the node back. To override: drain with --skip-wait-for-delete-timeout=1",
        ),
        _ => return None,
    };
    Some(
        Finding::refusal(Code::PodLingers, Refusal::NotYet, format!("pod {} {why}", pod.key()))
            .remedy(remedy),
    )
}
