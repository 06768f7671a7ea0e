//! All that differs between the kinds whose pods can have hooks. The rest of `hooks` knows no kind.

mod daemon_set;
mod deployment;
mod deployment_pod;
mod kruise;
mod stateful_set;

use json_patch::PatchOperation;
use serde_json::json;

pub(super) use self::deployment_pod::{edit as edit_for_controller, is_being_replaced};
pub(super) use self::kruise::has_marked as is_marked_for_deletion;
use super::hold::Via;
use super::profile::{self, HookResolution};
use crate::config::{Hook, Mode, Reason};
use crate::engine::{Context, Removal};
use crate::facts::{Unknown, WatchKind};
use crate::k8s::labels::Labels;
use crate::k8s::names::{EFFECTIVE, INJECTED};
use crate::k8s::object::{Claim, Key, Meta, Object, Pod, Ports, Resource, Target};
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
    /// How long a rollout may make no progress before it counts as failed.
    pub(super) progress_deadline: Option<Duration>,
    pub(super) controller: Box<dyn Controller<'a> + 'a>,
}

/// How a kind's controller behaves.
pub(super) trait Controller<'a> {
    /// How it asks for a removal.
    fn via(&self) -> Via {
        Via::Controller
    }

    /// Whether `removal` comes from it.
    fn has_sent(&self, removal: Removal<'_>, cx: Context<'_>) -> bool;

    /// Whether its deletion waits for the hook. Some are only clean-up.
    fn waits_for_hook(&self, _removal: Removal<'_>, _cx: Context<'_>) -> Result<bool, Unknown> {
        Ok(false)
    }

    /// The reasons that it can have.
    fn reasons(&self) -> [Reason; 2] {
        [Reason::Rollout, Reason::ScaleDown]
    }

    /// Which of them it has, given that it asks for `pod`.
    fn reason_for_asking(&self, pod: &Pod, cx: Context<'_>) -> Result<Reason, Unknown>;

    /// Why it wants `pod` gone, if it does and asks by deleting. This rests on the cluster's state, never on a
    /// request, and is certain if both the workload and `cx` are live.
    fn removal_reason(&self, _pod: &Pod, _cx: Context<'_>) -> Result<Option<Reason>, Unknown> {
        Ok(None)
    }

    /// The room that its rollout or scale-down has, with these pods.
    fn budget(&self, _pods: &[&'a Pod], _cx: Context<'a>) -> Budget<'a> {
        Box::new(|_, _| true)
    }

    /// Whether it gets only as many pods as it would without hooks, so that its requests need take no turns.
    fn limits_itself(&self) -> bool {
        true
    }

    /// Whether Holdfast deletes the pod after such a hook, since the controller may not ask for it again.
    fn leaves_deletion_to_holdfast(&self, _reason: Reason) -> bool {
        false
    }

    /// Whether it would delete `pod`, which it wants gone, right now if the pod were Ready. `cx` is live.
    fn would_delete_now(&self, _pod: &Pod, _cx: Context<'_>) -> Result<bool, Unknown> {
        Ok(true)
    }

    /// Whether it would be stuck, if `pod`, which it wants gone, were not Ready.
    fn needs_it_ready(&self, _pod: &Pod, _pods: &[&Pod], _cx: Context<'_>) -> bool {
        false
    }

    /// Whether the removal of `pod`, which is going, was only clean-up.
    fn is_clean_up(&self, _pod: &Pod, _cx: Context<'_>) -> bool {
        false
    }

    /// Why no replacement could run beside a pod with these claims, if none could.
    fn obstacle_to_replacement(&self, _claims: &[&Claim]) -> Option<String> {
        None
    }

    /// Whether all its replicas are available among `pods`, without those that are being replaced or preparing.
    fn is_whole(&self, _pods: &[&Pod], _cx: Context<'_>) -> bool {
        true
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

/// Whether the controller can do without one more pod, besides those whose hooks are just starting.
pub(super) type Budget<'a> = Box<dyn Fn(&Pod, &[&Pod]) -> bool + 'a>;

impl<'a> Workload<'a> {
    /// The name of the workload that `pod` belongs to, if that is of a kind that can have hooks.
    pub(super) fn key_of(pod: &Pod) -> Option<Key> {
        match pod.meta.controller.as_ref()?.resource? {
            Resource::DaemonSet | Resource::KruiseDaemonSet | Resource::StatefulSet => {
                pod.meta.controller_key()
            }
            _ => Some(Key::new(
                Resource::Deployment,
                &pod.meta.namespace,
                deployment_pod::deployment_name(pod)?,
            )),
        }
    }

    pub(super) fn of_object(object: &'a Object) -> Option<Self> {
        match object {
            Object::DaemonSet(set) => Some(set.as_ref().into()),
            Object::Deployment(deployment) => Some(deployment.as_ref().into()),
            Object::StatefulSet(set) => Some(set.as_ref().into()),
            _ => None,
        }
    }

    /// Whether Holdfast has the right to read such a workload.
    pub(super) fn is_readable(resource: Resource, cx: Context<'_>) -> bool {
        Resource::DAEMON_SETS.contains(&resource) || cx.config.pre_delete.covers(resource)
    }

    pub(super) fn get(key: &Key, cx: Context<'a>) -> Result<Option<Self>, Unknown> {
        if !Self::is_readable(key.resource, cx) {
            return Ok(None);
        }
        Ok(cx.facts.get(key)?.and_then(Self::of_object))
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

    pub(super) fn kind(&self) -> &'static str {
        self.resource.endpoint().kind
    }

    pub(super) fn is_daemon_set(&self) -> bool {
        Resource::DAEMON_SETS.contains(&self.resource)
    }

    pub(super) fn target(&self) -> Target {
        Target::new(self.resource, self.meta)
    }

    pub(super) fn owns(&self, pod: &Pod) -> bool {
        match pod.meta.controller.as_ref().and_then(|owner| owner.resource) {
            // A Deployment adopts every ReplicaSet that it selects, so this needs no read of one.
            Some(Resource::ReplicaSet) => {
                self.resource == Resource::Deployment
                    && deployment_pod::deployment_name(pod) == Some(&self.meta.name)
                    && self.selector.matches(&pod.meta.labels)
            }
            _ => pod.meta.is_controlled_by(self.meta),
        }
    }

    /// How many of the pods that its controller counts are not among `pods`.
    pub(super) fn pods_missing_from(&self, pods: &[&Pod]) -> usize {
        let is_counted =
            |pod: &Pod| self.resource != Resource::Deployment || (pod.is_active() && !is_being_replaced(pod));
        self.pod_count.saturating_sub(pods.iter().filter(|pod| is_counted(pod)).count())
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
        profile::resolve(self, Some(self.meta), cx)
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
