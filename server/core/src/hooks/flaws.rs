//! What keeps a DaemonSet's hook from working as its author meant.

use super::inject;
use super::profile::{self, Standing};
use crate::config::{Hook, Mode};
use crate::engine::{Code, Context, Decision, Finding};
use crate::facts::{Unknown, WatchKind};
use crate::k8s::object::{DaemonSet, Pod, Ports};

pub(super) fn audit(set: &DaemonSet, cx: Context<'_>, out: &mut Decision) {
    let standing = match profile::resolve(&set.meta, Some(&set.meta), cx) {
        Ok(standing) => standing,
        Err(unknown) => return out.report(could_not_check(set, &unknown)),
    };
    out.findings.extend(problems(set, &standing));
    let Some(hook) = standing.hook else {
        return;
    };
    let pods = cx.facts.all_cached::<Pod>(WatchKind::HookedPods, Some(&set.meta.namespace));
    let pods: Vec<_> = pods.filter(|pod| pod.meta.is_controlled_by(&set.meta)).collect();
    out.findings.extend(gateless(set, &hook, pods.iter().filter(|pod| !pod.has_gate).count()));
    let unmarked = set.scheduled.saturating_sub(pods.len());
    let lack = match unmarked {
        _ if !inject::additions(set, &hook).is_empty() => "it is not injected".into(),
        0 => return,
        _ => format!("{unmarked} of its {} pods lack it", set.scheduled),
    };
    let remedy = match cx.config.pre_delete.mode {
        Mode::Enforce => "Holdfast's leader repairs this in seconds: check that it is running",
        _ => "Hooks run only with preDelete.mode: enforce",
    };
    let message = format!("DaemonSet {} has opted in to a preDelete hook, but {lack}", set.key());
    out.report(Finding::warning(Code::HookMissing, message).remedy(remedy));
}

/// Those of a stored DaemonSet.
pub(super) fn problems(set: &DaemonSet, Standing { hook, fault }: &Standing) -> Vec<Finding> {
    let fault = fault.clone().map(|fault| standing_fault(fault, hook.is_some()));
    fault.into_iter().chain(hook.iter().flat_map(|hook| of_hook(hook, &set.ports))).collect()
}

pub(super) fn standing_fault(fault: Finding, has_hook: bool) -> Finding {
    let outcome = if has_hook { "the last effective hook stays" } else { "the DaemonSet has no hook" };
    Finding { message: format!("{}; {outcome}", fault.message), ..fault }
}

/// Only warnings: another webhook may yet add the sidecar that declares the port.
pub(super) fn of_hook(hook: &Hook, ports: &Ports) -> impl Iterator<Item = Finding> {
    let too_slow = (hook.delay >= hook.timeout).then(|| {
        let message = format!("the hook's delay ({}) uses up its timeout ({})", hook.delay, hook.timeout);
        Finding::warning(Code::DelayExceedsTimeout, message).remedy("Shorten the delay or raise the timeout")
    });
    undeclared_port(hook, ports).into_iter().chain(too_slow)
}

pub(super) fn gateless(set: &DaemonSet, hook: &Hook, pods: usize) -> Option<Finding> {
    (hook.mark_pod_not_ready && pods > 0).then(|| {
        let message = format!(
            "{pods} running pod(s) of DaemonSet {} cannot be given a readiness gate, so they stay in their \
             Services during their hook",
            set.key()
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

pub(super) fn could_not_check(set: &DaemonSet, unknown: &Unknown) -> Finding {
    Finding::could_not_check(
        format_args!("whether the namespace of DaemonSet {} has opted in", set.key()),
        unknown,
    )
}
