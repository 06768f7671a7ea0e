//! What is wrong with the hooks and holds that are in the cluster.

use crate::config::Mode;
use crate::engine::{Code, Context, Decision, Finding};
use crate::hold::Phase;
use crate::hooks::kinds::Workload;
use crate::hooks::spec::validation;
use crate::hooks::{findings, gate, pre_stop};
use crate::k8s::object::Pod;

pub(crate) fn workload<'a>(workload: &Workload<'a>, cx: Context<'a>, out: &mut Decision) {
    let resolution = match workload.resolve(Some(workload.meta), cx) {
        Ok(resolution) => resolution,
        Err(unknown) => return out.report(validation::could_not_check(workload, &unknown)),
    };
    // `pod_keys` reports those of a pod once, where its template has them too.
    if !workload.traits.keeps_hook_on_pod {
        out.findings.extend(validation::problems(workload, &resolution));
    }
    let Some(hook) = resolution.hook else { return };
    let pods = workload.cached_pods(cx);
    let gateless = pods.iter().filter(|pod| !pod.has_gate).count();
    out.findings.extend(validation::gate_missing(workload, &hook, gateless));
    out.findings.extend(pre_stop::findings::of_stored(workload, &hook, &pods));
    out.findings.extend(gate::local_service(workload, &hook, cx));
    out.findings.extend(validation::endless_dependents(workload, &hook, cx));
    let lack = match workload.pods_missing_from(&pods) {
        _ if cx.config.pre_delete.mode != Mode::Enforce => return,
        _ if !workload.additions(&hook).is_empty() => "it is not injected".into(),
        0 => return,
        unmarked => format!("{unmarked} of its {} pods lack it", workload.pod_count),
    };
    let remedy = "Holdfast's leader repairs this in seconds: check that it is running";
    let message = format!("{workload} has opted in to a preDelete hook, but {lack}");
    out.report(Finding::warning(Code::HookMissing, message).remedy(remedy));
}

pub(crate) fn pod(pod: &Pod, cx: Context<'_>, out: &mut Decision) {
    out.findings.extend(pre_stop::findings::of_unhooked_pod(pod));
    if let Some(itself) = Workload::carried_by(pod) {
        workload(&itself, cx, out);
    }
    match pod.checked_hold(cx.now) {
        Err(error) => out.report(findings::unreadable(pod, &error)),
        Ok(Phase::Preparing { request, waiting_for, .. }) if request.is_due(cx.now) => {
            out.report(findings::overdue(pod, *waiting_for))
        }
        Ok(_) => {}
    }
}
