//! What keeps a workload's hook from working as its author meant.

use super::profile::HookResolution;
use super::workload::Workload;
use crate::config::Hook;
use crate::engine::{Code, Finding};
use crate::facts::Unknown;
use crate::k8s::object::{Claim, Ports};

/// Those of a stored workload.
pub(super) fn problems(
    workload: &Workload<'_>,
    HookResolution { hook, fault }: &HookResolution,
) -> Vec<Finding> {
    let fault = fault.clone().map(|fault| stored_fault(fault, workload, hook.is_some()));
    fault.into_iter().chain(hook.iter().flat_map(|hook| of_hook(hook, workload))).collect()
}

pub(super) fn stored_fault(fault: Finding, workload: &Workload<'_>, has_hook: bool) -> Finding {
    let outcome = match has_hook {
        _ if fault.code == Code::FieldNotForKind => return fault,
        true => "the last effective hook stays".into(),
        false => format!("the {} has no hook", workload.kind()),
    };
    Finding { message: format!("{}; {outcome}", fault.message), ..fault }
}

/// Only warnings: another webhook may yet add the sidecar that declares the port.
pub(super) fn of_hook(hook: &Hook, workload: &Workload<'_>) -> impl Iterator<Item = Finding> + use<> {
    let too_slow = (hook.delay >= hook.timeout).then(|| {
        let message = format!("the hook's delay ({}) uses up its timeout ({})", hook.delay, hook.timeout);
        Finding::warning(Code::DelayExceedsTimeout, message).remedy("Shorten the delay or raise the timeout")
    });
    undeclared_port(hook, workload.ports).into_iter().chain(too_slow).chain(replacement_skipped(
        workload,
        hook,
        &[],
    ))
}

pub(super) fn replacement_skipped(
    workload: &Workload<'_>,
    hook: &Hook,
    claims: &[&Claim],
) -> Option<Finding> {
    let why = workload.controller.obstacle_to_replacement(claims).filter(|_| hook.replace_first)?;
    Some(Finding::warning(Code::ReplacementSkipped, format!("replaceFirst is skipped, as {why}")))
}

pub(super) fn gate_missing(workload: &Workload<'_>, hook: &Hook, pods: usize) -> Option<Finding> {
    (hook.mark_pod_not_ready && pods > 0).then(|| {
        let message = format!(
            "{pods} running pod(s) of {} {} cannot be given a readiness gate, so they stay in their \
             Services during their hook",
            workload.kind(),
            workload.key()
        );
        Finding::warning(Code::GateMissing, message).remedy("The pods that replace them get one")
    })
}

pub(super) fn undeclared_port(hook: &Hook, ports: &Ports) -> Option<Finding> {
    let port = &hook.http.as_ref().filter(|http| ports.find(&http.port).is_none())?.port;
    let message = format!("no container declares the hook's TCP port {port}, so its HTTP step is skipped");
    Some(
        Finding::warning(Code::UndeclaredPort, message)
            .remedy("Add it to a container's ports, or correct http.port"),
    )
}

pub(super) fn could_not_check(workload: &Workload<'_>, unknown: &Unknown) -> Finding {
    let what = format_args!("whether the namespace of DaemonSet {} has opted in", workload.key());
    Finding::could_not_check(what, unknown)
}
