//! OpenKruise's DaemonSet controller.
//!
//! It keeps its own budget, and asks by marking a pod. It deletes the pod once the handlers in the DaemonSet's
//! `spec.lifecycle.preDelete` are gone, one of which is Holdfast's label. In all else it is like Kubernetes'.

#[cfg(test)]
mod tests;

use std::cell::OnceCell;

use json_patch::PatchOperation;
use serde_json::json;

use super::daemon_set::{self, DaemonSetController};
use super::seam::{
    Assessment, Controller, Kind, LonePods, Preference, Sender, SpecAdditions, Traits, Workload,
};
use crate::config::{Config, Hook, Reason};
use crate::engine::Context;
use crate::facts::Unknown;
use crate::hold::{Phase, Request, Via};
use crate::k8s::caller::Caller;
use crate::k8s::names::kubernetes::REVISION_HASH;
use crate::k8s::names::{EFFECTIVE, HOOKED, INJECTED, kruise};
use crate::k8s::object::{DaemonSet, Lifecycle, Object, Pod, Resource, Strategy};
use crate::k8s::patch::{add, remove};

const TRAITS: Traits =
    Traits { resource: Resource::KruiseDaemonSet, controller_takes_turns: false, ..daemon_set::TRAITS };

const MARK_POD_NOT_READY: &str = "markPodNotReady";

pub(super) struct KruiseDaemonSets;

impl Kind for KruiseDaemonSets {
    fn traits(&self) -> &'static Traits {
        &TRAITS
    }

    fn read<'a>(&self, object: &'a Object) -> Option<Workload<'a>> {
        let set = object.view::<DaemonSet>().filter(|set| set.resource == TRAITS.resource)?;
        Some(daemon_set::workload(set, &TRAITS, Box::new(Kruise { set })))
    }

    /// What Kruise deletes outright, it has decided not to hook.
    fn sender(&self, caller: &Caller, config: &Config) -> Sender {
        if caller.is_controller_manager() || caller.is_any_of(&config.protect.controllers) {
            Sender::PassingController
        } else {
            Sender::Other
        }
    }

    fn has_marked(&self, pod: &Pod) -> bool {
        pod.meta.label(kruise::STATE) == Some(kruise::PREPARING_DELETE)
    }
}

struct Kruise<'a> {
    set: &'a DaemonSet,
}

impl Kruise<'_> {
    fn like_kubernetes(&self) -> DaemonSetController<'_> {
        DaemonSetController { set: self.set }
    }
}

impl Controller for Kruise<'_> {
    fn assess<'v>(&self, pods: &'v [&'v Pod], _: &'v Preference, _: Context<'v>) -> Box<dyn Assessment + 'v>
    where
        Self: 'v,
    {
        Box::new(KruiseDaemons { set: self.set, pods, has_outdated_pods: OnceCell::new() })
    }

    fn fate(&self, pod: &Pod, cx: Context<'_>) -> Result<Option<Reason>, Unknown> {
        self.like_kubernetes().fate(pod, cx)
    }

    fn reason_for_asking(&self, pod: &Pod, cx: Context<'_>) -> Result<Option<Reason>, Unknown> {
        Ok(self.fate(pod, cx)?.or(Some(Reason::Rollout)))
    }

    fn count(&self, pods: &[&Pod]) -> usize {
        self.like_kubernetes().count(pods)
    }

    fn makes_uncounted_pods(&self) -> bool {
        self.set.surges()
    }

    fn lone_pods(&self) -> Option<LonePods<'_>> {
        (!self.set.surges()).then(|| LonePods {
            labels: self.set.pod_template.labels(),
            outcome: "Kruise drops that node's traffic when it takes the pod out of service",
        })
    }

    fn spec_additions(&self, hook: &Hook, last: Option<&Hook>) -> SpecAdditions {
        let pre_delete = self.set.lifecycle.as_ref().and_then(|lifecycle| lifecycle.pre_delete.as_ref());
        let handlers = pre_delete.and_then(|pre_delete| pre_delete.labels_handler.as_ref());
        let has_handler = handlers.is_some_and(|handlers| handlers.get(HOOKED).is_some());
        // Kruise drops a false. So none is written, and an author's is known by what an earlier pass left unset.
        let was_left_unset = has_handler && self.set.meta.annotation(INJECTED).is_none();
        let was_declined = was_left_unset && last.is_some_and(|last| last.mark_pod_not_ready);
        let is_unset = pre_delete.is_none_or(|pre_delete| pre_delete.mark_pod_not_ready.is_none());
        let adds_field = hook.mark_pod_not_ready && is_unset && !was_declined;
        let edits = [
            (self.set.lifecycle.is_none(), add(["spec", "lifecycle"], json!({}))),
            (pre_delete.is_none(), add(["spec", "lifecycle", "preDelete"], json!({}))),
            (handlers.is_none(), add(["spec", "lifecycle", "preDelete", "labelsHandler"], json!({}))),
            (!has_handler, add(["spec", "lifecycle", "preDelete", "labelsHandler", HOOKED], "true".into())),
            (adds_field, add(["spec", "lifecycle", "preDelete", MARK_POD_NOT_READY], true.into())),
        ];
        SpecAdditions {
            edits: edits.into_iter().filter_map(|(is_due, edit)| is_due.then_some(edit)).collect(),
            annotation: adds_field.then_some((INJECTED, MARK_POD_NOT_READY)),
        }
    }

    fn spec_removals(&self, hook: Option<&Hook>) -> Vec<PatchOperation> {
        let has = |key| self.set.meta.annotation(key).is_some();
        let drops_field = has(INJECTED) && hook.is_none_or(|hook| !hook.mark_pod_not_ready);
        let drops_handler = has(EFFECTIVE) && hook.is_none();
        let mut edits = Vec::from_iter(drops_field.then(|| remove(["metadata", "annotations", INJECTED])));
        if let Some(lifecycle) = &self.set.lifecycle {
            edits.extend(lifecycle_removals(lifecycle, drops_field, drops_handler));
        }
        edits
    }

    fn reasons_by_name(&self, pod_name: &str) -> &'static [Reason] {
        self.like_kubernetes().reasons_by_name(pod_name)
    }
}

/// A map that holds nothing of the author's goes with its contents.
fn lifecycle_removals(lifecycle: &Lifecycle, drops_field: bool, drops_handler: bool) -> Vec<PatchOperation> {
    let Some(pre_delete) = &lifecycle.pre_delete else { return Vec::new() };
    let handlers = Vec::from_iter(pre_delete.labels_handler.iter().flat_map(|handlers| handlers.iter()));
    let drops_field = drops_field && pre_delete.mark_pod_not_ready == Some(true);
    let drops_handler = drops_handler && handlers.contains(&(HOOKED, "true"));
    let drops_all_handlers = drops_handler && handlers.len() == 1;
    let has_nothing_else =
        pre_delete.others.is_empty() && (drops_field || pre_delete.mark_pod_not_ready.is_none());
    if drops_all_handlers && has_nothing_else {
        let whole = if lifecycle.others.is_empty() {
            remove(["spec", "lifecycle"])
        } else {
            remove(["spec", "lifecycle", "preDelete"])
        };
        return vec![whole];
    }
    let mut edits =
        Vec::from_iter(drops_field.then(|| remove(["spec", "lifecycle", "preDelete", MARK_POD_NOT_READY])));
    if drops_all_handlers {
        edits.push(remove(["spec", "lifecycle", "preDelete", "labelsHandler"]));
    } else if drops_handler {
        edits.push(remove(["spec", "lifecycle", "preDelete", "labelsHandler", HOOKED]));
    }
    edits
}

struct KruiseDaemons<'v> {
    set: &'v DaemonSet,
    pods: &'v [&'v Pod],
    has_outdated_pods: OnceCell<bool>,
}

impl Assessment for KruiseDaemons<'_> {
    fn wants_gone(&self, _: &Pod) -> Result<Option<Reason>, Unknown> {
        Ok(None)
    }

    fn has_room_for(&self, _: &Pod, _: &[&Pod]) -> bool {
        true
    }

    fn needs_ready(&self, pod: &Pod, request: &Request) -> bool {
        match pod.hold() {
            _ if request.via == Via::Mark => false,
            // A drained pod would count against a rollout's budget until its node is back or gone.
            Phase::Drained { .. } => {
                *self.has_outdated_pods.get_or_init(|| self.pods.iter().any(|other| self.is_outdated(other)))
            }
            // Kruise marks an outdated pod that is not Ready, and that cannot be refused.
            _ => !self.set.is_observed || self.is_outdated(pod),
        }
    }
}

impl KruiseDaemons<'_> {
    fn is_outdated(&self, pod: &Pod) -> bool {
        let latest = &self.set.update_revision;
        let has_other_hash =
            pod.meta.label(REVISION_HASH).is_some_and(|hash| !latest.is_empty() && hash != latest);
        pod.is_active() && has_other_hash && self.set.strategy != Strategy::OnDelete
    }
}
