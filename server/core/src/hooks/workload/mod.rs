//! All that differs between the kinds whose pods can have hooks.

mod census;
mod controller;
mod daemon_set;
mod deployment;
mod deployment_pod;
mod kruise;
mod stateful_set;

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::fmt;

use json_patch::PatchOperation;
use serde_json::json;

use self::controller::Controller;
use self::daemon_set::Daemons;
use self::deployment::Replicas;
pub(super) use self::deployment_pod::{deployment_name, edit as edit_for_controller};
pub(super) use self::kruise::has_marked as is_marked_by_kruise;
use self::stateful_set::Members;
use super::hold::{Via, has_begun, has_left_replica_set as has_left};
use super::pre_stop::PodLayout;
use crate::config::Hook;
use crate::engine::{Context, Removal};
use crate::facts::{Query, Unknown};
use crate::k8s::names::{EFFECTIVE, INJECTED};
use crate::k8s::object::{DaemonSet, Key, Meta, Object, Pod, Ports, ReplicaSet, Resource, Strategy, Target};
use crate::k8s::patch::{add, remove};
use crate::k8s::selector::Selector;
use crate::text::Duration;

pub(crate) struct Workload<'a> {
    pub(super) resource: Resource,
    pub(super) meta: &'a Meta,
    pub(super) selector: &'a Selector,
    pub(super) ports: &'a Ports,
    pub(super) template: PodLayout<'a>,
    /// How many pods it has, by its controller's last count.
    pub(super) pod_count: usize,
    /// Whether its controller has acted on this spec.
    pub(super) is_observed: bool,
    /// How many hooks may run at once, unless the hook has `maxConcurrent`.
    pub(super) concurrency: usize,
    pub(super) min_ready: Duration,
    kind: Kind<'a>,
}

enum Kind<'a> {
    DaemonSet(Daemons<'a>),
    StatefulSet(Members<'a>),
    Deployment(Replicas<'a>),
}

impl<'a> From<&'a DaemonSet> for Workload<'a> {
    fn from(set: &'a DaemonSet) -> Self {
        Self {
            resource: set.resource,
            meta: &set.meta,
            selector: &set.selector,
            ports: &set.ports,
            template: PodLayout::of_daemon_set(set),
            pod_count: set.scheduled,
            is_observed: set.is_observed,
            concurrency: match set.strategy {
                Strategy::OnDelete => 1,
                Strategy::Replace { max_unavailable: most } | Strategy::Surge { max_surge: most } => most,
            },
            min_ready: set.min_ready,
            kind: Kind::DaemonSet(Daemons(set)),
        }
    }
}

impl fmt::Display for Workload<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind(), self.key())
    }
}

pub(super) fn last_effective(meta: &Meta) -> Option<Hook> {
    serde_json::from_str(meta.annotation(EFFECTIVE)?).ok().filter(|hook: &Hook| hook.check().is_ok())
}

impl<'a> Workload<'a> {
    /// The name of the workload that `pod` belongs to, if that is of a kind that can have hooks.
    pub(super) fn key_of(pod: &Pod) -> Option<Key> {
        let owner = pod.meta.controller_key()?;
        match owner.resource {
            Resource::DaemonSet | Resource::KruiseDaemonSet | Resource::StatefulSet => Some(owner),
            _ => Some(Key::new(Resource::Deployment, &owner.namespace, deployment_name(pod)?)),
        }
    }

    pub(crate) fn of_object(object: &'a Object) -> Option<Self> {
        Some(match object {
            Object::DaemonSet(set) => set.as_ref().into(),
            Object::StatefulSet(set) => Self {
                resource: Resource::StatefulSet,
                meta: &set.meta,
                selector: set.selector(),
                ports: &set.template().ports,
                template: PodLayout::of_template(set.template()),
                pod_count: set.pod_count(),
                is_observed: set.is_observed(),
                concurrency: set.max_unavailable(),
                min_ready: set.min_ready(),
                kind: Kind::StatefulSet(Members(set)),
            },
            Object::Deployment(deployment) => Self {
                resource: Resource::Deployment,
                meta: &deployment.meta,
                selector: &deployment.spec.selector,
                ports: &deployment.spec.template.ports,
                template: PodLayout::of_template(&deployment.spec.template),
                pod_count: deployment.status.replicas,
                // What its controller wants is all in the spec of each ReplicaSet.
                is_observed: true,
                concurrency: deployment.max_unavailable().max(1),
                min_ready: deployment.spec.min_ready(),
                kind: Kind::Deployment(Replicas(deployment, OnceCell::new(), BTreeSet::new())),
            },
            _ => return None,
        })
    }

    /// Whether Holdfast has the right to read such a workload.
    pub(super) fn is_readable(resource: Resource, cx: Context<'_>) -> bool {
        Resource::DAEMON_SETS.contains(&resource) || cx.config.pre_delete.covers(resource)
    }

    pub(super) fn get(key: &Key, cx: Context<'a>) -> Result<Option<Self>, Unknown> {
        let found = if Self::is_readable(key.resource, cx) { cx.facts.get(key)? } else { None };
        Ok(found.and_then(Self::of_object))
    }

    /// The workload of `pod`, unless that is gone or going.
    pub(super) fn of(pod: &Pod, cx: Context<'a>) -> Result<Option<Self>, Unknown> {
        let Some(key) = Self::key_of(pod) else { return Ok(None) };
        let found = match Self::get(&key, cx)? {
            // The cache may still show an earlier one of the same name.
            Some(found) if !found.owns(pod) => Self::get(&key, cx.live())?,
            found => found,
        };
        Ok(found.filter(|found| found.owns(pod) && !found.meta.is_terminating()))
    }

    /// Whether `pod` is only garbage: its workload or its ReplicaSet is gone or going.
    pub(super) fn has_let_go(pod: &Pod, cx: Context<'a>) -> bool {
        let has_lost_set = |it: &Replicas<'_>| matches!(it.replica_set(pod, cx.live()), Ok(None));
        let is_stray = |it: Self| !has_left(pod) && it.replicas().is_some_and(has_lost_set);
        Self::of(pod, cx).is_ok_and(|workload| workload.is_none_or(is_stray))
    }

    /// Whether all replicas are available without `pod`, which has left, or a halted rollout has all that it had.
    pub(super) fn has_replaced(&self, pod: &Pod, pods: &[&Pod], cx: Context<'_>) -> Result<bool, Unknown> {
        let Some(replicas) = self.replicas() else { return Ok(false) };
        let stays = |it: &&&Pod| !has_left(it) && !has_begun(it);
        let serving = || pods.iter().filter(stays).filter(|it| it.is_available(self.min_ready, cx.now));
        let count_in = |set: &ReplicaSet| serving().filter(|it| it.meta.is_controlled_by(&set.meta)).count();
        let has_all = serving().count() >= replicas.0.spec.replicas();
        Ok(has_all || replicas.replica_set(pod, cx)?.is_none_or(|set| count_in(set) >= set.spec.replicas()))
    }

    /// How `removal` is asked for, if it comes from the pod's own controller.
    pub(super) fn sender(Removal { pod, caller, is_eviction }: Removal<'_>, cx: Context<'_>) -> Option<Via> {
        let account = match Self::key_of(pod).filter(|_| !is_eviction)?.resource {
            Resource::DaemonSet => "daemon-set-controller",
            Resource::StatefulSet => "statefulset-controller",
            Resource::Deployment => "replicaset-controller",
            _ if caller.is_controller_manager() => return Some(Via::Kruise),
            _ => return caller.is_any_of(&cx.config.protect.controllers).then_some(Via::Kruise),
        };
        caller.may_be(account).then_some(Via::Controller)
    }

    pub(super) fn controller(&self) -> &dyn Controller<'a> {
        match &self.kind {
            Kind::DaemonSet(it) => it,
            Kind::StatefulSet(it) => it,
            Kind::Deployment(it) => it,
        }
    }

    pub(super) fn replicas(&self) -> Option<&Replicas<'a>> {
        if let Kind::Deployment(replicas) = &self.kind { Some(replicas) } else { None }
    }

    /// The same Deployment, whose surplus takes the pods with these UIDs first.
    pub(super) fn with_idle_pods(&self, idle: BTreeSet<String>) -> Option<Self> {
        Some(Self { kind: Kind::Deployment(Replicas(self.replicas()?.0, OnceCell::new(), idle)), ..*self })
    }

    pub(super) fn daemon_set(&self) -> Option<&'a DaemonSet> {
        if let Kind::DaemonSet(Daemons(set)) = self.kind { Some(set) } else { None }
    }

    pub(crate) fn key(&self) -> Key {
        self.meta.key(self.resource)
    }

    pub(super) fn kind(&self) -> &'static str {
        self.resource.endpoint().kind
    }

    pub(crate) fn target(&self) -> Target {
        Target::new(self.resource, self.meta)
    }

    pub(super) fn owns(&self, pod: &Pod) -> bool {
        // A Deployment adopts every ReplicaSet that it selects, so this needs no read of one.
        let is_of_set = self.replicas().is_some() && !has_left(pod);
        let is_named = is_of_set && deployment_name(pod) == Some(&self.meta.name);
        (is_named && self.selector.matches(&pod.meta.labels)) || pod.meta.is_controlled_by(self.meta)
    }

    /// How many of the pods that its controller counts are not among `pods`.
    pub(super) fn pods_missing_from(&self, pods: &[&Pod]) -> usize {
        self.pod_count.saturating_sub(match self.kind {
            Kind::DaemonSet(_) => BTreeSet::from_iter(pods.iter().map(|pod| pod.node_name())).len(),
            Kind::StatefulSet(_) => pods.len(),
            Kind::Deployment(_) => pods.iter().filter(|it| it.is_active() && !has_left(it)).count(),
        })
    }

    pub(super) fn own(&self, pods: impl IntoIterator<Item = &'a Pod>) -> Vec<&'a Pod> {
        pods.into_iter().filter(|pod| self.owns(pod)).collect()
    }

    pub(crate) fn cached_pods(&self, cx: Context<'a>) -> Vec<&'a Pod> {
        self.own(cx.hooked_pods(Some(&self.meta.namespace)))
    }

    pub(crate) fn live_pods(&self, cx: Context<'a>) -> Result<Vec<&'a Pod>, Unknown> {
        Ok(self.own(cx.facts.list(Query::selected(Resource::Pod, &self.meta.namespace, self.selector))?))
    }

    /// What it lacks of `hook`. This only adds, and what the author wrote stays.
    pub(super) fn additions(&self, hook: &Hook) -> Vec<PatchOperation> {
        let kruise = self.daemon_set().filter(|set| set.is_kruise());
        let spec = kruise.map(|set| kruise::add_to_spec(set, hook, last_effective(self.meta)));
        let (mut edits, adds_field) = spec.unwrap_or_default();
        let mut annotations = vec![(EFFECTIVE, serde_json::to_string(hook).unwrap_or_default())];
        annotations.extend(adds_field.then(|| (INJECTED, kruise::MARK_POD_NOT_READY.into())));
        edits.extend(self.meta.annotations.is_none().then(|| add(["metadata", "annotations"], json!({}))));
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
        let spec = self.daemon_set().map(|it| kruise::remove_from_spec(it, drops_field, drops_hook));
        annotations.chain(spec.into_iter().flatten()).collect()
    }
}
