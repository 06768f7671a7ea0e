//! What a hook adds to a DaemonSet and to its new pods. The pod template is never touched.

use json_patch::PatchOperation;
use serde_json::json;

use super::flaws;
use super::profile::{self, Standing};
use crate::config::Hook;
use crate::engine::{Code, Context, Decision, Finding, Refusal, Severity};
use crate::k8s::names::{EFFECTIVE, HOOKED, IN_SERVICE, INJECTED, OVERRIDES, PRE_DELETE, kubernetes};
use crate::k8s::object::{DaemonSet, Pod};
use crate::k8s::patch::{add, remove};

const MARK_POD_NOT_READY: &str = "markPodNotReady";

pub(super) fn daemon_set(new: &DaemonSet, old: Option<&DaemonSet>, cx: Context<'_>, out: &mut Decision) {
    let running = old.map_or(0, |old| old.scheduled);
    let old = old.map(|old| &old.meta);
    let resolve = |cx| profile::resolve(&new.meta, old, cx);
    // The namespace may have been labelled a moment ago, by the same `kubectl apply`.
    let standing = resolve(cx).map(|cached| match cached.hook {
        None if cached.fault.is_none() => resolve(cx.live()).unwrap_or(cached),
        _ => cached,
    });
    let Standing { hook, fault } = match standing {
        Ok(standing) => standing,
        Err(unknown) => return out.report(flaws::could_not_check(new, &unknown)),
    };
    let is_faulty = fault.is_some();
    if let Some(fault) = fault {
        let is_introduced = match fault.code {
            Code::UnknownProfile => new
                .meta
                .label(PRE_DELETE)
                .is_some_and(|name| old.and_then(|old| old.label(PRE_DELETE)) != Some(name)),
            _ => new.meta.annotation(OVERRIDES) != old.and_then(|old| old.annotation(OVERRIDES)),
        };
        if is_introduced {
            return out.report(Finding { severity: Severity::Refusal(Refusal::Invalid), ..fault });
        }
        out.report(flaws::standing_fault(fault, hook.is_some()));
    }
    if let Some(hook) = hook {
        out.findings.extend(flaws::of_hook(&hook, &new.ports));
        if !old.and_then(profile::last_effective).is_some_and(|last| last.mark_pod_not_ready) {
            out.findings.extend(flaws::gateless(new, &hook, running));
        }
        out.edits = additions(new, &hook);
    } else if is_faulty && new.meta.annotation(EFFECTIVE).is_some() {
        // It is output only. Left as written, it would pass for the last effective hook.
        out.edits.push(remove(["metadata", "annotations", EFFECTIVE]));
    }
}

pub(super) fn new_pod(pod: &Pod, cx: Context<'_>, out: &mut Decision) {
    let Some(key) = pod.daemon_set().filter(|_| pod.meta.label(HOOKED) != Some("false")) else {
        return;
    };
    // One update can both opt in and start a rollout, whose first pod may then beat the watch.
    let made_from = pod.meta.label(kubernetes::POD_TEMPLATE_GENERATION);
    let is_current = |set: &&DaemonSet| {
        pod.meta.is_controlled_by(&set.meta)
            && (set.is_kruise() || set.meta.annotation(kubernetes::TEMPLATE_GENERATION) == made_from)
    };
    let set = cx.facts.cached(&key).filter(is_current).or_else(|| cx.facts.live().get(&key).ok()?);
    // If the hook is unknown, the pod is let through for the reconciler to adopt.
    let Some(hook) = set.and_then(|set| profile::standing(set, cx).ok()?.hook) else {
        return;
    };
    if pod.meta.labels.is_empty() {
        out.edits.push(add(["metadata", "labels"], json!({HOOKED: "true"})));
    } else if pod.meta.label(HOOKED) != Some("true") {
        out.edits.push(add(["metadata", "labels", HOOKED], "true".into()));
    }
    let gate = json!({"conditionType": IN_SERVICE});
    match (hook.mark_pod_not_ready && !pod.has_gate, pod.lists_gates) {
        (true, true) => out.edits.push(add(["spec", "readinessGates", "-"], gate)),
        (true, false) => out.edits.push(add(["spec", "readinessGates"], json!([gate]))),
        (false, _) => {}
    }
}

/// What `set` lacks of `hook`. It only adds, and what the author wrote stays.
pub(super) fn additions(set: &DaemonSet, hook: &Hook) -> Vec<PatchOperation> {
    let mut edits = Vec::new();
    let mut annotations = vec![(EFFECTIVE, serde_json::to_string(hook).unwrap_or_default())];
    if set.is_kruise() {
        let pre_delete = set.lifecycle.as_ref().and_then(|lifecycle| lifecycle.pre_delete.as_ref());
        let handler = pre_delete.and_then(|pre_delete| pre_delete.labels_handler.as_ref());
        if set.lifecycle.is_none() {
            edits.push(add(["spec", "lifecycle"], json!({})));
        }
        if pre_delete.is_none() {
            edits.push(add(["spec", "lifecycle", "preDelete"], json!({})));
        }
        if handler.is_none() {
            edits.push(add(["spec", "lifecycle", "preDelete", "labelsHandler"], json!({})));
        }
        if handler.is_none_or(|handler| handler.get(HOOKED).is_none()) {
            edits.push(add(["spec", "lifecycle", "preDelete", "labelsHandler", HOOKED], "true".into()));
        }
        // Kruise drops a false. So none is written, and an author's is known by what an earlier pass left unset.
        let was_declined = handler.is_some_and(|handler| handler.get(HOOKED).is_some())
            && set.meta.annotation(INJECTED).is_none()
            && profile::last_effective(&set.meta).is_some_and(|last| last.mark_pod_not_ready);
        let is_unset = pre_delete.is_none_or(|pre_delete| pre_delete.mark_pod_not_ready.is_none());
        if hook.mark_pod_not_ready && is_unset && !was_declined {
            edits.push(add(["spec", "lifecycle", "preDelete", MARK_POD_NOT_READY], true.into()));
            annotations.push((INJECTED, MARK_POD_NOT_READY.into()));
        }
    }
    if set.meta.annotations.is_none() {
        edits.push(add(["metadata", "annotations"], json!({})));
    }
    let lacking = annotations.into_iter().filter(|(key, value)| set.meta.annotation(key) != Some(value));
    edits.extend(lacking.map(|(key, value)| add(["metadata", "annotations", key], value.into())));
    edits
}

/// What Holdfast once added to `set` and `hook` no longer calls for.
pub(super) fn removals(set: &DaemonSet, hook: Option<&Hook>) -> Vec<PatchOperation> {
    let has = |key| set.meta.annotation(key).is_some();
    let drops_mark = has(INJECTED) && hook.is_none_or(|hook| !hook.mark_pod_not_ready);
    let drops_hook = has(EFFECTIVE) && hook.is_none();
    let annotations =
        [(INJECTED, drops_mark), (EFFECTIVE, drops_hook)].into_iter().filter(|(_, drops)| *drops);
    let mut edits: Vec<_> = annotations.map(|(key, _)| remove(["metadata", "annotations", key])).collect();

    let Some((lifecycle, pre_delete)) =
        set.lifecycle.as_ref().and_then(|all| Some((all, all.pre_delete.as_ref()?)))
    else {
        return edits;
    };
    let handlers = || pre_delete.labels_handler.iter().flat_map(|handler| handler.iter());
    let drops_mark = drops_mark && pre_delete.mark_pod_not_ready == Some(true);
    let drops_handler = drops_hook && handlers().any(|handler| handler == (HOOKED, "true"));
    let is_only_handler = drops_handler && handlers().count() == 1;
    // A map that holds nothing of the author's goes with its contents.
    if is_only_handler
        && pre_delete.others.is_empty()
        && (drops_mark || pre_delete.mark_pod_not_ready.is_none())
    {
        let is_only_hook = lifecycle.others.is_empty();
        edits.push(if is_only_hook {
            remove(["spec", "lifecycle"])
        } else {
            remove(["spec", "lifecycle", "preDelete"])
        });
        return edits;
    }
    if drops_mark {
        edits.push(remove(["spec", "lifecycle", "preDelete", MARK_POD_NOT_READY]));
    }
    if is_only_handler {
        edits.push(remove(["spec", "lifecycle", "preDelete", "labelsHandler"]));
    } else if drops_handler {
        edits.push(remove(["spec", "lifecycle", "preDelete", "labelsHandler", HOOKED]));
    }
    edits
}
