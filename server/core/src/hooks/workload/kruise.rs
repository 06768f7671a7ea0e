//! OpenKruise's own hook. Kruise marks a pod, and deletes it once the handlers in the DaemonSet's
//! `spec.lifecycle.preDelete` are gone, one of which is Holdfast's label.

use json_patch::PatchOperation;
use serde_json::json;

use crate::config::Hook;
use crate::k8s::names::{HOOKED, INJECTED, kruise};
use crate::k8s::object::{DaemonSet, Lifecycle, Pod};
use crate::k8s::patch::{add, remove};

pub(super) const MARK_POD_NOT_READY: &str = "markPodNotReady";

/// Kruise's mark has no way back.
pub(crate) fn has_marked(pod: &Pod) -> bool {
    pod.meta.label(kruise::STATE) == Some(kruise::PREPARING_DELETE)
        && pod.daemon_set().is_some_and(|set| set.resource.is_custom())
}

/// What Kruise needs of `hook`, and whether that has a field that an author may set too.
pub(super) fn add_to_spec(set: &DaemonSet, hook: &Hook, last: Option<Hook>) -> (Vec<PatchOperation>, bool) {
    let pre_delete = set.lifecycle.as_ref().and_then(|lifecycle| lifecycle.pre_delete.as_ref());
    let handler = pre_delete.and_then(|pre_delete| pre_delete.labels_handler.as_ref());
    let has_handler = handler.is_some_and(|handler| handler.get(HOOKED).is_some());
    // Kruise drops a false. So none is written, and an author's is known by what an earlier pass left unset.
    let was_left_unset = has_handler && set.meta.annotation(INJECTED).is_none();
    let was_declined = was_left_unset && last.is_some_and(|last| last.mark_pod_not_ready);
    let is_unset = pre_delete.is_none_or(|pre_delete| pre_delete.mark_pod_not_ready.is_none());
    let adds_field = hook.mark_pod_not_ready && is_unset && !was_declined;
    let edits = [
        (set.lifecycle.is_none(), add(["spec", "lifecycle"], json!({}))),
        (pre_delete.is_none(), add(["spec", "lifecycle", "preDelete"], json!({}))),
        (handler.is_none(), add(["spec", "lifecycle", "preDelete", "labelsHandler"], json!({}))),
        (!has_handler, add(["spec", "lifecycle", "preDelete", "labelsHandler", HOOKED], "true".into())),
        (adds_field, add(["spec", "lifecycle", "preDelete", MARK_POD_NOT_READY], true.into())),
    ];
    (edits.into_iter().filter_map(|(is_due, edit)| is_due.then_some(edit)).collect(), adds_field)
}

/// Takes back what [`add_to_spec`] added: that field, the rest, or both.
pub(super) fn remove_from_spec(set: &DaemonSet, field: bool, rest: bool) -> Vec<PatchOperation> {
    let Some(Lifecycle { pre_delete: Some(pre_delete), others }) = &set.lifecycle else { return Vec::new() };
    let handlers = || pre_delete.labels_handler.iter().flat_map(|handler| handler.iter());
    let drops_field = field && pre_delete.mark_pod_not_ready == Some(true);
    let drops_handler = rest && handlers().any(|handler| handler == (HOOKED, "true"));
    let is_bare = pre_delete.others.is_empty() && (drops_field || pre_delete.mark_pod_not_ready.is_none());
    // A map that holds nothing of the author's goes with its contents.
    let handler = match drops_handler.then(|| handlers().count()) {
        Some(1) if is_bare && others.is_empty() => return vec![remove(["spec", "lifecycle"])],
        Some(1) if is_bare => return vec![remove(["spec", "lifecycle", "preDelete"])],
        Some(1) => Some(remove(["spec", "lifecycle", "preDelete", "labelsHandler"])),
        count => count.map(|_| remove(["spec", "lifecycle", "preDelete", "labelsHandler", HOOKED])),
    };
    let field = drops_field.then(|| remove(["spec", "lifecycle", "preDelete", MARK_POD_NOT_READY]));
    field.into_iter().chain(handler).collect()
}
