//! What keeps a workload's hook from working as its author meant.

use super::resolution::HookResolution;
use crate::config::{Hook, Reason};
use crate::engine::{Code, Context, Finding};
use crate::facts::{Query, Unknown};
use crate::hooks::kinds::Workload;
use crate::k8s::names::MARKER;
use crate::k8s::object::{Claim, DaemonSet, Name, Ports, Resource};
use crate::text::Quoted;

/// Those of a stored workload.
pub(crate) fn problems(workload: &Workload<'_>, found: &HookResolution) -> impl Iterator<Item = Finding> {
    stored_fault(found, workload)
        .into_iter()
        .chain(found.hook.iter().flat_map(|hook| of_hook(hook, workload)))
}

/// The fault of a workload that is admitted in spite of it, with what comes of that.
pub(crate) fn stored_fault(found: &HookResolution, workload: &Workload<'_>) -> Option<Finding> {
    let fault = found.fault.clone()?;
    if matches!(fault.code, Code::FieldNotForKind | Code::UnknownContainer | Code::KeyHasNoEffect) {
        return Some(fault);
    }
    let outcome = match found.hook {
        Some(_) if found.is_cut => "it is cut to that".into(),
        Some(_) if workload.traits.keeps_hook_on_pod => {
            "the pod has its last effective hook, or else its profile's".into()
        }
        Some(_) => "the last effective hook stays".into(),
        None => format!("the {} has no hook", workload.kind_name()),
    };
    Some(Finding { message: format!("{}; {outcome}", fault.message), ..fault })
}

/// The warnings about a hook that is in force.
pub(crate) fn of_hook(hook: &Hook, workload: &Workload<'_>) -> impl Iterator<Item = Finding> + use<> {
    let too_slow = (hook.delay >= hook.timeout).then(|| {
        let message = format!("the hook's delay ({}) uses up its timeout ({})", hook.delay, hook.timeout);
        Finding::warning(Code::DelayExceedsTimeout, message).remedy("Shorten the delay or raise the timeout")
    });
    let port = undeclared_port(hook, workload.template.ports);
    [port, too_slow, workload.controller.warning_about(hook), replacement_skipped(workload, hook, &[])]
        .into_iter()
        .flatten()
}

pub(crate) fn replacement_skipped(
    workload: &Workload<'_>,
    hook: &Hook,
    claims: &[&Claim],
) -> Option<Finding> {
    if !hook.replace_first {
        return None;
    }
    let why = if !hook.runs_for(Reason::Eviction) && !hook.runs_for(Reason::Delete) {
        "reasons has neither eviction nor delete".into()
    } else if let Some(obstacle) = workload.controller.obstacle_to_replacement() {
        obstacle.into()
    } else {
        let claim = claims.iter().find(|claim| claim.is_for_one_node())?;
        format!("only one node can mount the claim {}", Name(&claim.meta.name))
    };
    Some(Finding::warning(Code::ReplacementSkipped, format!("replaceFirst is skipped, as {why}")))
}

pub(crate) fn gate_missing(workload: &Workload<'_>, hook: &Hook, pods: usize) -> Option<Finding> {
    let lack = format!("{pods} running pod(s) of {workload} cannot be given a readiness gate");
    let message = format!("{lack}, so they stay in their Services during their hook");
    let warning = Finding::warning(Code::GateMissing, message);
    (hook.mark_pod_not_ready && pods > 0).then(|| warning.remedy("The pods that replace them get one"))
}

pub(crate) fn undeclared_port(hook: &Hook, ports: &Ports) -> Option<Finding> {
    let (field, http) = hook.requests().find(|(_, http)| ports.find(&http.port).is_none())?;
    let outcome = if field == "http" { "its call fails" } else { "no pod counts as idle" };
    let message = format!("no container declares the hook's TCP port {}, so {outcome}", http.port);
    let remedy = format!("Add it to a container's ports, or correct {field}.port");
    Some(Finding::warning(Code::UndeclaredPort, message).remedy(remedy))
}

pub(crate) fn unknown_container(hook: &Hook, ports: &Ports) -> Option<Finding> {
    let mut named = hook.commands().filter_map(|(field, exec)| Some((field, exec.container.as_ref()?)));
    let (field, name) = named.find(|(_, name)| !ports.has_container(name))?;
    let message = format!("{field}.container: the pod has no container {}", Quoted(name));
    Some(
        Finding::warning(Code::UnknownContainer, message)
            .remedy("Name one of its containers, or leave that out"),
    )
}

/// A drain leaves DaemonSets' pods and its own marker on the node until the hook has ended.
pub(crate) fn endless_dependents(workload: &Workload<'_>, hook: &Hook, cx: Context<'_>) -> Option<Finding> {
    let selector = hook.dependents.as_ref().filter(|_| !hook.on_drain.is_skip())?;
    let is_selected =
        |set: &&DaemonSet| set.key() != workload.key() && selector.matches(set.pod_template.labels());
    let what = if selector.matches(&[(MARKER, "true")].into_iter().collect()) {
        "the drain's own marker"
    } else {
        cx.facts.list_if_quick(Query::all(Resource::DaemonSet))?.into_iter().find(is_selected)?;
        "the pods of a DaemonSet, which a drain leaves on the node"
    };
    let message =
        format!("dependents selects {what}, so each drain waits the whole timeout ({})", hook.timeout);
    Some(
        Finding::warning(Code::DependentsNeverLeave, message)
            .remedy("Narrow it, or use onDrain: last in its place"),
    )
}

pub(crate) fn could_not_check(workload: &Workload<'_>, unknown: &Unknown) -> Finding {
    Finding::could_not_check(format!("whether the namespace of {workload} has opted in"), unknown)
}
