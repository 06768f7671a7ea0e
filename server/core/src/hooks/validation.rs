//! What keeps a workload's hook from working as its author meant.

use super::limits::MAX_TIMEOUT;
use super::profile::HookResolution;
use super::workload::Workload;
use crate::config::{Hook, Reason};
use crate::engine::{Code, Context, Finding};
use crate::facts::{Query, Unknown};
use crate::k8s::names::MARKER;
use crate::k8s::object::{Claim, DaemonSet, Key, Name, Pod, Ports, Resource};
use crate::text::Quoted;

/// Those of a stored workload.
pub(super) fn problems(workload: &Workload<'_>, found: &HookResolution) -> impl Iterator<Item = Finding> {
    let fault = found.fault.clone().map(|fault| stored_fault(fault, workload, found.hook.is_some()));
    fault.into_iter().chain(found.hook.iter().flat_map(|hook| of_hook(hook, workload)))
}

pub(super) fn stored_fault(fault: Finding, workload: &Workload<'_>, has_hook: bool) -> Finding {
    let outcome = match has_hook {
        _ if matches!(fault.code, Code::FieldNotForKind | Code::UnknownContainer | Code::KeyHasNoEffect) => {
            return fault;
        }
        true if fault.message.contains(MAX_TIMEOUT) => "it is cut to that".into(),
        true => "the last effective hook stays".into(),
        false => format!("the {} has no hook", workload.kind()),
    };
    Finding { message: format!("{}; {outcome}", fault.message), ..fault }
}

/// The warnings about a hook that is in force.
pub(super) fn of_hook(hook: &Hook, workload: &Workload<'_>) -> impl Iterator<Item = Finding> + use<> {
    let too_slow = (hook.delay >= hook.timeout).then(|| {
        let message = format!("the hook's delay ({}) uses up its timeout ({})", hook.delay, hook.timeout);
        Finding::warning(Code::DelayExceedsTimeout, message).remedy("Shorten the delay or raise the timeout")
    });
    // Under any other strategy a rollout waits for no hook.
    let recreated = workload.replicas().filter(|it| it.0.recreates() && hook.runs_for(Reason::Rollout));
    let too_long = recreated.map(|it| it.0.progress_deadline()).filter(|it| *it <= hook.timeout).map(|end| {
        let text = format!("the hook may take {}, and a rollout counts as failed after {end}", hook.timeout);
        Finding::warning(Code::TimeoutExceedsProgressDeadline, text).remedy("Raise progressDeadlineSeconds")
    });
    let port = undeclared_port(hook, workload.ports);
    [port, too_slow, too_long, replacement_skipped(workload, hook, &[])].into_iter().flatten()
}

pub(super) fn replacement_skipped(of: &Workload<'_>, hook: &Hook, claims: &[&Claim]) -> Option<Finding> {
    let is_for_callers = hook.runs_for(Reason::Eviction) || hook.runs_for(Reason::Delete);
    let why = match claims.iter().find(|claim| claim.is_for_one_node()) {
        _ if !hook.replace_first => return None,
        _ if !is_for_callers => "reasons has neither eviction nor delete".into(),
        _ if of.replicas()?.0.recreates() => "the Deployment's strategy is Recreate".into(),
        claim => format!("only one node can mount the claim {}", Name(&claim?.meta.name)),
    };
    Some(Finding::warning(Code::ReplacementSkipped, format!("replaceFirst is skipped, as {why}")))
}

pub(super) fn gate_missing(workload: &Workload<'_>, hook: &Hook, pods: usize) -> Option<Finding> {
    let lack = format!("{pods} running pod(s) of {workload} cannot be given a readiness gate");
    let message = format!("{lack}, so they stay in their Services during their hook");
    let warning = Finding::warning(Code::GateMissing, message);
    (hook.mark_pod_not_ready && pods > 0).then(|| warning.remedy("The pods that replace them get one"))
}

pub(super) fn undeclared_port(hook: &Hook, ports: &Ports) -> Option<Finding> {
    let (field, http) = hook.requests().find(|(_, http)| ports.find(&http.port).is_none())?;
    let outcome = if field == "http" { "its call fails" } else { "no pod counts as idle" };
    let message = format!("no container declares the hook's TCP port {}, so {outcome}", http.port);
    let remedy = format!("Add it to a container's ports, or correct {field}.port");
    Some(Finding::warning(Code::UndeclaredPort, message).remedy(remedy))
}

pub(super) fn unknown_container(hook: &Hook, ports: &Ports) -> Option<Finding> {
    let mut named = hook.commands().filter_map(|(field, exec)| Some((field, exec.container.as_ref()?)));
    let (field, name) = named.find(|(_, name)| !ports.has_container(name))?;
    let message = format!("{field}.container: the pod has no container {}", Quoted(name));
    Some(
        Finding::warning(Code::UnknownContainer, message)
            .remedy("Name one of its containers, or leave that out"),
    )
}

/// A drain leaves DaemonSets' pods and its own marker on the node until the hook has ended.
pub(super) fn endless_dependents(workload: &Workload<'_>, hook: &Hook, cx: Context<'_>) -> Option<Finding> {
    let selector = hook.dependents.as_ref().filter(|_| !hook.on_drain.is_skip())?;
    let is_selected = |it: &&DaemonSet| {
        it.meta.key(it.resource) != workload.key() && selector.matches(it.pod_template.labels())
    };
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

pub(super) fn could_not_check(workload: &Workload<'_>, unknown: &Unknown) -> Finding {
    Finding::could_not_check(format!("whether the namespace of {workload} has opted in"), unknown)
}

pub(super) fn claims<'a>(pod: &Pod, cx: Context<'a>) -> Result<Vec<&'a Claim>, Unknown> {
    let key = |name| Key::new(Resource::PersistentVolumeClaim, &pod.meta.namespace, name);
    pod.claims.iter().filter_map(|it| cx.facts.get(&key(&it.claim)).transpose()).collect()
}

/// Whether a removal of `pod` would wait for its replacement.
pub(crate) fn is_replaced_first(pod: &Pod, cx: Context<'_>) -> bool {
    let Some((workload, hook)) = Workload::hooked(pod, cx) else { return false };
    hook.replace_first && claims(pod, cx).is_ok_and(|it| replacement_skipped(&workload, &hook, &it).is_none())
}
