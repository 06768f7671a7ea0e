//! The nodes that a job's selector takes in.

use super::shape;
use crate::engine::{Code, Context, Decision, Finding, Refusal, Severity};
use crate::facts::{Query, WatchKind};
use crate::k8s::object::{Name, Node, NodeJob, Resource};

pub(super) fn check(job: &NodeJob, old: Option<&NodeJob>, cx: Context<'_>, out: &mut Decision) {
    let Some(selector) =
        job.selector.as_ref().filter(|selector| job.names().is_empty() && selector.check().is_ok())
    else {
        return;
    };
    let is_new = old.is_none_or(|old| old.selector != job.selector || !old.names().is_empty());
    if !is_new && old.is_some_and(|old| old.failure_tolerate == job.failure_tolerate) {
        return;
    }
    let is_kubeedge = job.resource.is_kubeedge();
    let cached = cx.facts.all_cached::<Node>(WatchKind::Nodes, None);
    let mut nodes: Vec<_> = cached.filter(|node| selector.matches(&node.meta.labels)).collect();
    if nodes.is_empty() && is_new {
        match cx.facts.list_to_prove_none(Query::all(Resource::Node).matching(selector)) {
            Ok(listed) if listed.is_empty() => {
                let severity =
                    if is_kubeedge { Severity::Refusal(Refusal::Invalid) } else { Severity::Warning };
                let finding =
                    Finding::new(Code::SelectorMatchesNothing, severity, "the selector matches no node");
                out.report(
                    finding
                        .at(job.selector_path())
                        .remedy("Compare it with: kubectl get nodes --show-labels"),
                );
            }
            Ok(listed) => nodes = listed,
            Err(_) if cx.facts.will_run_again() => return,
            Err(unknown) => {
                let finding = Finding::could_not_check("which nodes match", &unknown).at(job.selector_path());
                out.report(if is_kubeedge { finding.refusing() } else { finding });
            }
        }
    }
    out.findings.extend(if is_kubeedge { unusable(job, &nodes) } else { skipped(job, &nodes) });
}

fn skipped(job: &NodeJob, nodes: &[&Node]) -> Option<Finding> {
    let mut skipped = nodes.iter().filter(|node| node.is_virtual());
    let example = Name(&skipped.next()?.meta.name);
    let (count, total) = (skipped.count() + 1, nodes.len());
    let message = format!(
        "{count} of {total} selected nodes, such as {example}, are virtual kubelets, which Kruise skips"
    );
    Some(Finding::warning(Code::VirtualNode, message).at(job.selector_path()).remedy("Narrow the selector"))
}

/// KubeEdge counts each selected node that it cannot use as a failure.
fn unusable(job: &NodeJob, nodes: &[&Node]) -> Option<Finding> {
    let mut unusable = nodes.iter().filter(|node| !node.is_edge() || !node.is_ready);
    let example = Name(&unusable.next()?.meta.name);
    let (count, total) = (unusable.count() + 1, nodes.len());
    // KubeEdge rounds the share to two places before it compares.
    let share = (count as f64 / total as f64 * 100.0).round() / 100.0;
    let outcome = match shape::tolerated(job) {
        Some(most) if share > most => {
            format!("; that exceeds failureTolerate ({most}), so the job will fail")
        }
        Some(most) => format!("; that is within failureTolerate ({most})"),
        None => String::new(),
    };
    let message =
        format!("{count} of {total} selected nodes, such as {example}, are not Ready edge nodes{outcome}");
    Some(Finding::warning(Code::UnusableNodes, message).at(job.selector_path()).remedy("Narrow the selector"))
}
