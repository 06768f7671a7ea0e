//! All that differs between the kinds whose pods can have hooks. The rest of `hooks` knows no kind.

mod daemon_set;
mod kruise;

use std::fmt;

use json_patch::PatchOperation;
use serde_json::json;

pub(super) use self::kruise::has_marked as is_marked_for_deletion;
use super::hold::Via;
use super::profile::{self, HookResolution};
use crate::config::{Hook, Mode};
use crate::engine::{Context, Removal};
use crate::facts::{Unknown, WatchKind};
use crate::k8s::labels::Labels;
use crate::k8s::names::{EFFECTIVE, INJECTED};
use crate::k8s::object::{DaemonSet, Key, Meta, Pod, Ports, Resource, Strategy, Target};
use crate::k8s::patch::{add, remove};
use crate::k8s::selector::Selector;
use crate::text::Duration;

pub(crate) struct Workload<'a> {
    pub(super) resource: Resource,
    pub(super) meta: &'a Meta,
    pub(super) selector: &'a Selector,
    pub(super) pod_labels: &'a Labels,
    pub(super) ports: &'a Ports,
    /// How many pods it has, by its controller's last count.
    pub(super) pod_count: usize,
    /// Whether its controller has acted on this spec.
    pub(super) is_observed: bool,
    /// How many hooks may run at once, unless the hook has `maxConcurrent`.
    pub(super) concurrency: usize,
    /// Whether a rollout starts a pod's replacement before it removes the pod.
    pub(super) surges: bool,
    pub(super) min_ready: Duration,
    pub(super) controller: Box<dyn Controller<'a> + 'a>,
}

/// How a kind's controller behaves. The defaults suit one that asks by marking a pod, and keeps its own budget.
pub(super) trait Controller<'a> {
    /// How it asks for a removal.
    fn via(&self) -> Via;

    /// Whether `removal` comes from it.
    fn has_sent(&self, removal: Removal<'_>, cx: Context<'_>) -> bool;

    /// Whether its deletion of `pod` waits for the hook. Some are only clean-up.
    fn waits_for_hook(&self, _pod: &Pod, _cx: Context<'_>) -> Result<bool, Unknown> {
        Ok(false)
    }

    /// Why it wants `pod` gone, if it does and leaves the deletion to Holdfast. This rests on the cluster's
    /// state, never on a request, and is certain if both the workload and `cx` are live.
    fn removal_reason(&self, _pod: &Pod, _cx: Context<'_>) -> Result<Option<RemovalReason>, Unknown> {
        Ok(None)
    }

    /// The room that a rollout has, with these pods.
    fn rollout_budget(&self, _pods: &[&'a Pod], _cx: Context<'a>) -> RolloutBudget<'a> {
        Box::new(|_, _| true)
    }

    /// Whether `pod` was made from this version of the workload, as far as the pod tells.
    fn has_made(&self, _pod: &Pod) -> bool {
        true
    }

    /// Adds what the controller needs of `hook` in the spec. True if that has a field that an author may set too.
    fn add_to_spec(&self, _hook: &Hook, _edits: &mut Vec<PatchOperation>) -> bool {
        false
    }

    /// Takes back what [`Self::add_to_spec`] added: that field, the rest, or both.
    fn remove_from_spec(&self, _field: bool, _rest: bool) -> Vec<PatchOperation> {
        Vec::new()
    }
}

/// Whether a rollout can do without one more pod, besides those whose hooks are just starting.
pub(super) type RolloutBudget<'a> = Box<dyn Fn(&Pod, &[&Pod]) -> bool + 'a>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum RemovalReason {
    Rollout,
    NodeChange,
}

impl fmt::Display for RemovalReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Rollout => "a rolling update has outdated it",
            Self::NodeChange => "its node no longer fits the DaemonSet",
        })
    }
}

impl<'a> From<&'a DaemonSet> for Workload<'a> {
    fn from(set: &'a DaemonSet) -> Self {
        Self {
            resource: set.resource,
            meta: &set.meta,
            selector: &set.selector,
            pod_labels: set.pod_template.labels(),
            ports: &set.ports,
            pod_count: set.scheduled,
            is_observed: set.is_observed,
            concurrency: match set.strategy {
                Strategy::OnDelete => 1,
                Strategy::Replace { max_unavailable: most } | Strategy::Surge { max_surge: most } => most,
            },
            surges: matches!(set.strategy, Strategy::Surge { .. }),
            min_ready: set.min_ready,
            controller: match set.is_kruise() {
                true => Box::new(kruise::Kruise(set)),
                false => Box::new(daemon_set::DaemonSetController(set)),
            },
        }
    }
}

impl<'a> Workload<'a> {
    /// The name of the workload that `pod` belongs to, if that is of a kind that can have hooks.
    pub(super) fn key_of(pod: &Pod) -> Option<Key> {
        pod.daemon_set()
    }

    pub(super) fn get(key: &Key, cx: Context<'a>) -> Result<Option<Self>, Unknown> {
        Ok(cx.facts.get::<DaemonSet>(key)?.map(Self::from))
    }

    /// The workload of `pod`, unless that is gone or going.
    pub(super) fn of(pod: &Pod, cx: Context<'a>) -> Result<Option<Self>, Unknown> {
        let Some(key) = Self::key_of(pod) else {
            return Ok(None);
        };
        let found = match Self::get(&key, cx)? {
            // The cache may still show an earlier one of the same name.
            Some(found) if !found.owns(pod) => Self::get(&key, cx.live())?,
            found => found,
        };
        Ok(found.filter(|found| found.owns(pod) && !found.meta.is_terminating()))
    }

    pub(super) fn key(&self) -> Key {
        self.meta.key(self.resource)
    }

    pub(super) fn target(&self) -> Target {
        Target::new(self.resource, self.meta)
    }

    pub(super) fn owns(&self, pod: &Pod) -> bool {
        pod.meta.is_controlled_by(self.meta)
    }

    pub(super) fn cached_pods(&self, cx: Context<'a>) -> Vec<&'a Pod> {
        let hooked = cx.facts.all_cached(WatchKind::HookedPods, Some(&self.meta.namespace));
        hooked.filter(|pod| self.owns(pod)).collect()
    }

    /// The hook that Holdfast runs for its pods, if any.
    pub(crate) fn hook(&self, cx: Context<'_>) -> Result<HookResolution, Unknown> {
        if cx.config.pre_delete.mode != Mode::Enforce || cx.excludes(&self.meta.namespace) {
            return Ok(HookResolution::default());
        }
        profile::resolve(self.meta, Some(self.meta), cx)
    }

    /// The same, but "no hook" is confirmed live: it lets pods go, and takes their marks away.
    pub(super) fn confirmed_hook(&self, cx: Context<'_>) -> Result<HookResolution, Unknown> {
        match self.hook(cx)? {
            HookResolution { hook: None, .. } => Workload::get(&self.key(), cx.live())?
                .map_or(Ok(HookResolution::default()), |live| live.hook(cx.live())),
            hooked => Ok(hooked),
        }
    }

    /// What it lacks of `hook`. This only adds, and what the author wrote stays.
    pub(super) fn additions(&self, hook: &Hook) -> Vec<PatchOperation> {
        let mut edits = Vec::new();
        let mut annotations = vec![(EFFECTIVE, serde_json::to_string(hook).unwrap_or_default())];
        if self.controller.add_to_spec(hook, &mut edits) {
            annotations.push((INJECTED, kruise::MARK_POD_NOT_READY.into()));
        }
        if self.meta.annotations.is_none() {
            edits.push(add(["metadata", "annotations"], json!({})));
        }
        let lacking = annotations.into_iter().filter(|(key, value)| self.meta.annotation(key) != Some(value));
        edits.extend(lacking.map(|(key, value)| add(["metadata", "annotations", key], value.into())));
        edits
    }

    /// What Holdfast once added to it and `hook` no longer calls for.
    pub(super) fn removals(&self, hook: Option<&Hook>) -> Vec<PatchOperation> {
        let has = |key| self.meta.annotation(key).is_some();
        let drops_field = has(INJECTED) && hook.is_none_or(|hook| !hook.mark_pod_not_ready);
        let drops_hook = has(EFFECTIVE) && hook.is_none();
        let dropped = [(INJECTED, drops_field), (EFFECTIVE, drops_hook)].into_iter().filter(|(_, is)| *is);
        let annotations = dropped.map(|(key, _)| remove(["metadata", "annotations", key]));
        annotations.chain(self.controller.remove_from_spec(drops_field, drops_hook)).collect()
    }
}
