//! What keeps a workload's hook from working as its author meant.

use super::profile::HookResolution;
use super::workload::Workload;
use crate::config::{Hook, Reason};
use crate::engine::{Code, Context, Finding};
use crate::facts::Unknown;
use crate::k8s::object::{Claim, Key, Pod, Ports, Resource};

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
    let deadline =
        workload.progress_deadline.filter(|it| *it <= hook.timeout && hook.runs_for(Reason::Rollout));
    let too_long = deadline.map(|deadline| {
        let message =
            format!("the hook may take {}, and a rollout counts as failed after {deadline}", hook.timeout);
        Finding::warning(Code::TimeoutExceedsProgressDeadline, message)
            .remedy("Raise spec.progressDeadlineSeconds")
    });
    undeclared_port(hook, workload.ports)
        .into_iter()
        .chain(too_slow)
        .chain(too_long)
        .chain(replacement_skipped(workload, hook, &[]))
}

pub(super) fn replacement_skipped(
    workload: &Workload<'_>,
    hook: &Hook,
    claims: &[&Claim],
) -> Option<Finding> {
    let why = match hook.runs_for(Reason::Eviction) || hook.runs_for(Reason::Delete) {
        _ if !hook.replace_first => return None,
        true => workload.controller.obstacle_to_replacement(claims)?,
        false => "reasons has neither eviction nor delete".into(),
    };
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

pub(super) fn claims<'a>(pod: &Pod, cx: Context<'a>) -> Result<Vec<&'a Claim>, Unknown> {
    let keys =
        pod.claims.iter().map(|it| Key::new(Resource::PersistentVolumeClaim, &pod.meta.namespace, &it.claim));
    let claims: Vec<_> = keys.map(|key| cx.facts.get(&key)).collect::<Result<_, _>>()?;
    Ok(claims.into_iter().flatten().collect())
}

/// Whether a removal of `pod` would wait for its replacement.
pub(crate) fn is_replaced_first(pod: &Pod, cx: Context<'_>) -> bool {
    let Ok(Some(workload)) = Workload::of(pod, cx) else {
        return false;
    };
    let hook =
        workload.hook(cx).ok().and_then(|resolution| resolution.hook).filter(|hook| hook.replace_first);
    hook.is_some_and(|hook| {
        claims(pod, cx).is_ok_and(|claims| replacement_skipped(&workload, &hook, &claims).is_none())
    })
}
