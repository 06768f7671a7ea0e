//! OpenKruise's DaemonSet controller.
//!
//! It keeps its own budget, and asks by marking a pod. It deletes the pod once the handlers in its
//! `spec.lifecycle.preDelete` are gone, one of which is Holdfast's label.

use json_patch::PatchOperation;
use serde_json::json;

use super::Controller;
use super::daemon_set::DaemonSetController;
use crate::config::{Hook, Reason};
use crate::engine::{Context, Removal};
use crate::facts::Unknown;
use crate::hooks::hold::Via;
use crate::hooks::profile;
use crate::k8s::names::{HOOKED, INJECTED, kruise};
use crate::k8s::object::{DaemonSet, Pod};
use crate::k8s::patch::{add, remove};

pub(super) const MARK_POD_NOT_READY: &str = "markPodNotReady";

pub(super) struct Kruise<'a>(pub(super) &'a DaemonSet);

/// Kruise's mark has no way back.
pub(in crate::hooks) fn has_marked(pod: &Pod) -> bool {
    pod.meta.label(kruise::STATE) == Some(kruise::PREPARING_DELETE)
        && pod.daemon_set().is_some_and(|set| set.resource.is_custom())
}

impl Controller<'_> for Kruise<'_> {
    fn via(&self) -> Via {
        Via::Kruise
    }

    fn has_sent(&self, removal: Removal<'_>, cx: Context<'_>) -> bool {
        removal.caller.is_any_of(&cx.config.protect.controllers) || removal.caller.is_controller_manager()
    }

    fn reasons(&self) -> [Reason; 2] {
        DaemonSetController(self.0).reasons()
    }

    fn reason_for_asking(&self, pod: &Pod, cx: Context<'_>) -> Result<Reason, Unknown> {
        DaemonSetController(self.0).reason_for_asking(pod, cx)
    }

    fn is_clean_up(&self, pod: &Pod, cx: Context<'_>) -> bool {
        DaemonSetController(self.0).is_clean_up(pod, cx)
    }

    fn add_to_spec(&self, hook: &Hook, edits: &mut Vec<PatchOperation>) -> bool {
        let Self(set) = self;
        let pre_delete = set.lifecycle.as_ref().and_then(|lifecycle| lifecycle.pre_delete.as_ref());
        let handler = pre_delete.and_then(|pre_delete| pre_delete.labels_handler.as_ref());
        let has_handler = handler.is_some_and(|handler| handler.get(HOOKED).is_some());
        if set.lifecycle.is_none() {
            edits.push(add(["spec", "lifecycle"], json!({})));
        }
        if pre_delete.is_none() {
            edits.push(add(["spec", "lifecycle", "preDelete"], json!({})));
        }
        if handler.is_none() {
            edits.push(add(["spec", "lifecycle", "preDelete", "labelsHandler"], json!({})));
        }
        if !has_handler {
            edits.push(add(["spec", "lifecycle", "preDelete", "labelsHandler", HOOKED], "true".into()));
        }
        // Kruise drops a false. So none is written, and an author's is known by what an earlier pass left unset.
        let was_declined = has_handler
            && set.meta.annotation(INJECTED).is_none()
            && profile::last_effective(&set.meta).is_some_and(|last| last.mark_pod_not_ready);
        let is_unset = pre_delete.is_none_or(|pre_delete| pre_delete.mark_pod_not_ready.is_none());
        let adds_field = hook.mark_pod_not_ready && is_unset && !was_declined;
        if adds_field {
            edits.push(add(["spec", "lifecycle", "preDelete", MARK_POD_NOT_READY], true.into()));
        }
        adds_field
    }

    fn remove_from_spec(&self, field: bool, rest: bool) -> Vec<PatchOperation> {
        let Some((lifecycle, pre_delete)) =
            self.0.lifecycle.as_ref().and_then(|all| Some((all, all.pre_delete.as_ref()?)))
        else {
            return Vec::new();
        };
        let handlers = || pre_delete.labels_handler.iter().flat_map(|handler| handler.iter());
        let drops_field = field && pre_delete.mark_pod_not_ready == Some(true);
        let drops_handler = rest && handlers().any(|handler| handler == (HOOKED, "true"));
        let is_only_handler = drops_handler && handlers().count() == 1;
        // A map that holds nothing of the author's goes with its contents.
        if is_only_handler
            && pre_delete.others.is_empty()
            && (drops_field || pre_delete.mark_pod_not_ready.is_none())
        {
            return vec![match lifecycle.others.is_empty() {
                true => remove(["spec", "lifecycle"]),
                false => remove(["spec", "lifecycle", "preDelete"]),
            }];
        }
        let field = drops_field.then(|| remove(["spec", "lifecycle", "preDelete", MARK_POD_NOT_READY]));
        let handler = drops_handler.then(|| match is_only_handler {
            true => remove(["spec", "lifecycle", "preDelete", "labelsHandler"]),
            false => remove(["spec", "lifecycle", "preDelete", "labelsHandler", HOOKED]),
        });
        field.into_iter().chain(handler).collect()
    }
}
