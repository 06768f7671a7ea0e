//! What a hook adds to a workload and to its new pods. The pod template is never touched.

use serde_json::json;

use crate::config::{Hook, Mode};
use crate::engine::{Code, Context, Decision, Finding, Refusal, Severity};
use crate::facts::Unknown;
use crate::hooks::kinds::{Workload, last_effective, traits_of};
use crate::hooks::pre_stop::findings::Change;
use crate::hooks::pre_stop::{self, PodLayout};
use crate::hooks::spec::{self, HookResolution, validation};
use crate::hooks::{gate, marks};
use crate::k8s::names::{
    self, CANCEL, EFFECTIVE, HOLD, HOOKED, OVERRIDES, PRE_DELETE, REPLICA_SET, RESTORING, STATE,
};
use crate::k8s::object::Pod;
use crate::k8s::patch::{add, remove};

pub(crate) fn workload(new: &Workload<'_>, old: Option<&Workload<'_>>, cx: Context<'_>, out: &mut Decision) {
    let (running, old_ports) = (old.map_or(0, |old| old.pod_count), old.map(|old| old.template.ports));
    let old = old.map(|old| old.meta);
    let resolve = |cx| new.resolve(old, cx);
    // The namespace may have been labelled a moment ago, by the same `kubectl apply`.
    let resolution = resolve(cx).map(|cached| match cached.fault.as_ref().map(|fault| fault.code) {
        None if cached.hook.is_none() => resolve(cx.live()).unwrap_or(cached),
        Some(Code::KeyHasNoEffect | Code::ProfileNotAllowed) => resolve(cx.live()).unwrap_or(cached),
        _ => cached,
    });
    let mut resolution = match resolution {
        Ok(resolution) => resolution,
        Err(unknown) => return out.report(validation::could_not_check(new, &unknown)),
    };
    // With no config, the new hook cannot be told from the stored one.
    resolution.hook.take_if(|_| !cx.config.pre_delete.is_known());
    let stored_fault = validation::stored_fault(&resolution, new);
    let HookResolution { hook, fault, .. } = resolution;
    let is_faulty = fault.is_some();
    let profile = new.meta.label(PRE_DELETE);
    let has_new_profile = profile.is_some() && profile != old.and_then(|old| old.label(PRE_DELETE));
    let has_new_overrides = new.meta.annotation(OVERRIDES) != old.and_then(|old| old.annotation(OVERRIDES));
    if let Some(fault) = fault {
        let is_introduced = match fault.code {
            Code::KeyHasNoEffect => false,
            Code::UnknownProfile | Code::ProfileNotAllowed => has_new_profile,
            Code::FieldNotForKind | Code::UnknownContainer => has_new_profile || has_new_overrides,
            _ => has_new_overrides,
        };
        if is_introduced {
            return out.report(Finding { severity: Severity::Refusal(Refusal::Invalid), ..fault });
        }
        out.findings.extend(stored_fault);
    }
    let last_hook = old.and_then(last_effective);
    if cx.config.pre_delete.is_known() {
        let change = Change { before: last_hook.as_ref(), after: hook.as_ref(), running };
        out.findings.extend(pre_stop::findings::of_write(new, change, cx));
    }
    if let Some(hook) = hook {
        if let Some(fault) = validation::undeclared_port(&hook, new.template.ports) {
            let had_the_port =
                old_ports.is_some_and(|ports| validation::undeclared_port(&hook, ports).is_none());
            if has_new_profile || has_new_overrides || had_the_port {
                return out.report(Finding { severity: Severity::Refusal(Refusal::Invalid), ..fault });
            }
        }
        out.findings.extend(validation::of_hook(&hook, new));
        if !last_hook.is_some_and(|last| last.mark_pod_not_ready) {
            out.findings.extend(validation::gate_missing(new, &hook, running));
        }
        out.findings.extend(gate::local_service(new, &hook, cx));
        out.findings.extend(validation::endless_dependents(new, &hook, cx));
        if cx.config.pre_delete.mode != Mode::Enforce {
            out.report(spec::would_be_held(format!("each pod of {new}"), &hook));
        }
        out.edits = new.additions(&hook);
    } else if is_faulty && new.meta.annotation(EFFECTIVE).is_some() {
        // It is output only. Left as written, it would pass for the last effective hook.
        out.edits.push(remove(["metadata", "annotations", EFFECTIVE]));
    }
}

pub(crate) fn new_pod(pod: &Pod, cx: Context<'_>, out: &mut Decision) {
    // If the hook is unknown, the pod is let through for the reconciler to adopt.
    let Ok(hook) = hook_of_new_pod(pod, cx) else { return };
    // A copy of a pod, such as `kubectl debug` makes, does not take over its hold.
    out.edits.extend(pod.meta.label(STATE).map(|_| remove(["metadata", "labels", STATE])));
    let copied =
        [HOLD, RESTORING, CANCEL, REPLICA_SET].into_iter().filter(|key| pod.meta.annotation(key).is_some());
    out.edits.extend(copied.map(|key| remove(["metadata", "annotations", key])));
    let Some((hook, workload)) = hook else {
        // Nothing would ever open the gate.
        out.edits.extend(pod.gate_index.map(|index| remove(["spec", "readinessGates", &index.to_string()])));
        return;
    };
    if pod.meta.labels.is_empty() {
        out.edits.push(add(["metadata", "labels"], json!({HOOKED: "true"})));
    } else if pod.meta.label(HOOKED) != Some("true") {
        out.edits.push(add(["metadata", "labels", HOOKED], "true".into()));
    }
    out.edits.extend(marks::failure_policy(pod, Some(&hook)).map(|(key, value)| match value {
        Some(value) => add(["metadata", "labels", key], value.into()),
        None => remove(["metadata", "labels", key]),
    }));
    let for_kind = workload.controller.annotation_for_new_pod();
    let for_kind = for_kind.filter(|(key, value)| pod.meta.annotation(key) != Some(value));
    let mut edits = pre_stop::edits(pod, PodLayout::of_pod(pod, Some(workload.template.ports)), &hook);
    edits.extend(for_kind.map(|(key, value)| add(["metadata", "annotations", key], value.into())));
    if workload.traits.keeps_hook_on_pod {
        // This adds the map of annotations too.
        out.edits.extend(workload.additions(&hook));
    } else if !edits.is_empty() && pod.meta.annotations.is_none() {
        out.edits.push(add(["metadata", "annotations"], json!({})));
    }
    out.edits.extend(edits);
    let gate = json!({"conditionType": names::IN_SERVICE});
    match (hook.mark_pod_not_ready && !pod.has_gate, pod.lists_gates) {
        (true, true) => out.edits.push(add(["spec", "readinessGates", "-"], gate)),
        (true, false) => out.edits.push(add(["spec", "readinessGates"], json!([gate]))),
        (false, _) => {}
    }
}

fn hook_of_new_pod<'a>(pod: &'a Pod, cx: Context<'a>) -> Result<Option<(Hook, Workload<'a>)>, Unknown> {
    let Some(key) = Workload::key_of(pod).filter(|_| pod.meta.label(HOOKED) != Some("false")) else {
        return Ok(None);
    };
    let caches_all = traits_of(key.resource).is_some_and(|traits| traits.opts_in_by_namespace);
    let workload = match cx.facts.cached(&key).and_then(Workload::of_object) {
        _ if !Workload::is_readable(key.resource, cx) => None,
        _ if let Some(itself) = Workload::carried_by(pod) => Some(itself),
        // Of other kinds, the cache has only those that have opted in. The rest must not wait for a read in a burst.
        None if !caches_all => cx.facts.get_if_quick(&key).and_then(Workload::of_object),
        Some(cached) if cached.owns(pod) && cached.controller.may_have_made(pod) => Some(cached),
        // One update can both opt in and start a rollout, whose first pod may then beat the watch.
        _ => Workload::get(&key, cx.live())?,
    };
    let Some(workload) = workload.filter(|workload| workload.owns(pod)) else { return Ok(None) };
    Ok(workload.hook(cx)?.hook.map(|hook| (hook, workload)))
}
