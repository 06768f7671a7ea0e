//! The nodes that a job names.

use std::collections::{HashMap, HashSet};

use super::near::nearest;
use crate::config::NotReady;
use crate::engine::{Code, Context, Decision, Finding, Refusal, Severity};
use crate::facts::{Lookup, Query, Unknown, WatchKind};
use crate::k8s::names::{ALLOW_MISSING_NODES, kubeedge};
use crate::k8s::object::{Key, Malformed, Node, NodeJob, Resource};
use crate::text::Quoted;

/// Past this many nodes to confirm, one list is cheaper than a read of each.
const MOST_READS: usize = 32;
const INVALID: Severity = Severity::Refusal(Refusal::Invalid);

#[derive(Clone, Copy, PartialEq)]
enum Fault {
    Missing,
    NotEdge,
    Virtual,
    NotReady,
}

/// A name that is not plainly fine.
struct Case<'a> {
    index: usize,
    name: &'a str,
    fault: Result<Fault, Unknown>,
}

pub(super) fn check(job: &NodeJob, old: Option<&NodeJob>, cx: Context<'_>, out: &mut Decision) {
    // To refuse a scheduled job for one node would stop it on all, and nobody is there to read the refusal.
    let is_scheduled = job.cron_parent().is_some();
    let may_wait = may_wait(job) || is_scheduled;
    let severity = |fault| match fault {
        Fault::Virtual => Severity::Warning,
        _ if is_scheduled => Severity::Warning,
        Fault::Missing if may_wait => Severity::Warning,
        Fault::NotReady if cx.config.prepull.not_ready == NotReady::Warn => Severity::Warning,
        _ => INVALID,
    };
    let needs_proof = |fault| fault == Fault::Missing || severity(fault) == INVALID;
    let cases = examine(job, old.map(NodeJob::names).unwrap_or_default(), needs_proof, cx);
    if cx.facts.will_run_again() {
        return;
    }

    for fault in [Fault::Missing, Fault::NotEdge, Fault::Virtual, Fault::NotReady] {
        out.report_each(cases.iter().filter(|case| case.fault == Ok(fault)), |case| Finding {
            severity: severity(fault),
            ..describe(job, case, fault, cx)
        });
    }
    out.report_each(unknown(job, &cases), |finding| if may_wait { finding } else { finding.refusing() });
}

/// Names whose nodes are gone, in a job that is still running or will run again.
pub(super) fn audit(job: &NodeJob, cx: Context<'_>, out: &mut Decision) {
    if may_wait(job) {
        return;
    }
    let cases = examine(job, &[], |fault| fault == Fault::Missing, cx);
    out.report_each(cases.iter().filter(|case| case.fault == Ok(Fault::Missing)), |case| {
        let (outcome, remedy) = match job.resource {
            Resource::AdvancedCronJob => ("so each run skips it", "Bring the node back, or remove its name"),
            _ => ("and the job has not finished", "Bring the node back, or make the job again without it"),
        };
        let message = format!("node {} does not exist, {outcome}", Quoted(case.name));
        let finding = Finding::warning(Code::NodeNotFound, message).related(Key::node(case.name));
        finding.at(job.name_path(case.index)).remedy(remedy)
    });
    out.report_each(unknown(job, &cases), |finding| finding);
}

/// Whether the job is meant to wait for nodes that have yet to join.
fn may_wait(job: &NodeJob) -> bool {
    job.never_completes && job.meta.annotation(ALLOW_MISSING_NODES) == Some("true")
}

/// Looks each new name up in the cache, and rereads those whose fault `needs_proof`.
fn examine<'a>(
    job: &'a NodeJob,
    known: &'a [compact_str::CompactString],
    needs_proof: impl Fn(Fault) -> bool,
    cx: Context<'_>,
) -> Vec<Case<'a>> {
    let fault_of = |node: Option<&Node>| match node {
        None => Some(Fault::Missing),
        Some(node) if job.resource.is_kubeedge() && !node.is_edge() => Some(Fault::NotEdge),
        Some(node) if !job.resource.is_kubeedge() && node.is_virtual() => Some(Fault::Virtual),
        Some(node) => (!node.is_ready).then_some(Fault::NotReady),
    };
    let mut seen: HashSet<&str> = known.iter().map(AsRef::as_ref).collect();
    let names = job.names().iter().enumerate();
    let suspects: Vec<_> = names
        .filter_map(|(index, name)| {
            Some((index, name.as_str(), fault_of(cx.facts.cached(&Key::node(name)))?))
        })
        .filter(|(_, name, _)| seen.insert(name))
        .collect();

    let to_prove = suspects.iter().filter(|(_, _, fault)| needs_proof(*fault)).count();
    let listed: Option<Result<HashMap<&str, Lookup<'_, Node>>, Unknown>> =
        (to_prove > MOST_READS).then(|| {
            let nodes = cx.facts.list::<Node>(Query::all(Resource::Node))?;
            let malformed = cx.facts.list::<Malformed>(Query::all(Resource::Node))?.into_iter();
            let unknown =
                malformed.map(|node| (node.meta.name.as_str(), Err(Unknown::Malformed(node.cause.clone()))));
            Ok(nodes
                .into_iter()
                .map(|node| (node.meta.name.as_str(), Ok(Some(node))))
                .chain(unknown)
                .collect())
        });
    let reread = |name: &str| match &listed {
        Some(nodes) => nodes.as_ref().map_err(Unknown::clone)?.get(name).cloned().unwrap_or(Ok(None)),
        None => cx.facts.live().get(&Key::node(name)),
    };
    let confirmed = suspects.into_iter().filter_map(|(index, name, fault)| {
        let fault = if needs_proof(fault) { reread(name).map(fault_of).transpose()? } else { Ok(fault) };
        Some(Case { index, name, fault })
    });
    confirmed.collect()
}

fn describe(job: &NodeJob, case: &Case<'_>, fault: Fault, cx: Context<'_>) -> Finding {
    let name = Quoted(case.name);
    let finding = match fault {
        Fault::Missing => {
            let nodes = |after: &str| cx.facts.cached_names_after(WatchKind::Nodes, Key::node(after));
            let hint = nearest(case.name, nodes).map(|real| format!("; did you mean {}?", Quoted(real)));
            let remedy = match job.never_completes {
                true => format!(
                    "Correct the name, or wait for the node with the annotation {ALLOW_MISSING_NODES}: \"true\""
                ),
                false => "Correct or remove the name".into(),
            };
            Finding::warning(
                Code::NodeNotFound,
                format!("node {name} does not exist{}", hint.unwrap_or_default()),
            )
            .remedy(remedy)
        }
        Fault::NotEdge => Finding::warning(Code::NodeNotEdge, format!("node {name} is not an edge node"))
            .remedy(format!("KubeEdge runs jobs only where the label {} is set and empty", kubeedge::EDGE)),
        Fault::Virtual => Finding::warning(
            Code::VirtualNode,
            format!("node {name} is a virtual kubelet, which Kruise skips"),
        )
        .remedy("Remove its name"),
        Fault::NotReady => Finding::warning(Code::NodeNotReady, format!("node {name} is not Ready"))
            .remedy("Wait for the node, or remove its name"),
    };
    finding.at(job.name_path(case.index))
}

fn unknown<'a>(job: &'a NodeJob, cases: &'a [Case<'_>]) -> impl Iterator<Item = Finding> {
    cases.iter().filter_map(|case| {
        let finding =
            Finding::could_not_check(format_args!("node {}", Quoted(case.name)), case.fault.as_ref().err()?);
        Some(finding.at(job.name_path(case.index)))
    })
}
