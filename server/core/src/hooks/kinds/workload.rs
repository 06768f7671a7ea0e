//! Finding a pod's workload, and a workload's pods.

use std::fmt;

use super::registry::{KINDS, kind_of, traits_of};
use super::seam::{Sender, Workload};
use crate::engine::{Context, Removal};
use crate::facts::{Query, Unknown};
use crate::k8s::names::HOOKED;
use crate::k8s::object::{Key, Object, Pod, Resource, Target};

impl fmt::Display for Workload<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind_name(), self.key())
    }
}

impl<'a> Workload<'a> {
    /// The name of the workload that `pod` belongs to, if that is of a kind that can have hooks.
    pub(crate) fn key_of(pod: &Pod) -> Option<Key> {
        let kind = kind_of(pod)?;
        Some(Key::new(kind.traits().resource, &pod.meta.namespace, kind.workload_name(pod)?))
    }

    /// Whether that is `key`, for a pod in its namespace.
    pub(crate) fn is_named_by(pod: &Pod, key: &Key) -> bool {
        kind_of(pod).is_some_and(|kind| {
            kind.traits().resource == key.resource && kind.workload_name(pod) == Some(&key.name)
        })
    }

    pub(crate) fn of_object(object: &'a Object) -> Option<Self> {
        match object.view() {
            Some(pod) => Self::carried_by(pod),
            None => KINDS.iter().find_map(|kind| kind.read(object)),
        }
    }

    /// `None` unless `pod` carries its own hook.
    pub(crate) fn carried_by(pod: &'a Pod) -> Option<Self> {
        kind_of(pod)?.read_from_pod(pod)
    }

    /// Whether Holdfast has the right to read such a workload.
    pub(crate) fn is_readable(resource: Resource, cx: Context<'_>) -> bool {
        traits_of(resource)
            .is_some_and(|traits| traits.opts_in_by_namespace || cx.config.pre_delete.covers(resource))
    }

    pub(crate) fn get(key: &Key, cx: Context<'a>) -> Result<Option<Self>, Unknown> {
        let found = match key.resource {
            _ if !Self::is_readable(key.resource, cx) => None,
            // A pod that is in no cache has no hold, and no label to be given.
            Resource::Pod if !cx.facts.is_live() => cx.facts.cached(key),
            _ => cx.facts.get(key)?,
        };
        Ok(found.and_then(Self::of_object))
    }

    /// The workload of `pod`, unless that is gone or going.
    pub(crate) fn of(pod: &'a Pod, cx: Context<'a>) -> Result<Option<Self>, Unknown> {
        if let Some(itself) = Self::carried_by(pod) {
            return Ok(Some(itself));
        }
        let Some(key) = Self::key_of(pod) else { return Ok(None) };
        let found = match Self::get(&key, cx)? {
            // The cache may still show an earlier one of the same name.
            Some(found) if !found.owns(pod) => Self::get(&key, cx.live())?,
            found => found,
        };
        Ok(found.filter(|found| found.owns(pod) && !found.meta.is_terminating()))
    }

    /// Whether `pod` is only garbage: the object that controls it is known to be gone or going.
    pub(crate) fn has_let_go(pod: &'a Pod, cx: Context<'a>) -> bool {
        let has_lost_its_set =
            || kind_of(pod).is_some_and(|kind| matches!(kind.has_lost_its_set(pod, cx), Ok(true)));
        match Self::of(pod, cx) {
            Ok(Some(_)) => !pod.has_left_replica_set() && has_lost_its_set(),
            Ok(None) => true,
            Err(_) => false,
        }
    }

    pub(crate) fn sender(removal: Removal<'_>, cx: Context<'_>) -> Sender {
        match kind_of(removal.pod) {
            Some(kind) if removal.is_eviction => kind.evictor(removal.caller, cx.config),
            Some(kind) => kind.sender(removal.caller, cx.config),
            None => Sender::Other,
        }
    }

    pub(crate) fn key(&self) -> Key {
        self.meta.key(self.traits.resource)
    }

    pub(crate) fn kind_name(&self) -> &'static str {
        self.traits.resource.endpoint().kind
    }

    pub(crate) fn target(&self) -> Target {
        Target::new(self.traits.resource, self.meta)
    }

    pub(crate) fn owns(&self, pod: &Pod) -> bool {
        pod.meta.is_controlled_by(self.meta) || self.controller.owns_indirectly(pod)
    }

    /// How many of the pods that its controller counts are not among `pods`.
    pub(crate) fn pods_missing_from(&self, pods: &[&Pod]) -> usize {
        self.pod_count.saturating_sub(self.controller.count(pods))
    }

    pub(crate) fn own<'p>(&self, pods: impl IntoIterator<Item = &'p Pod>) -> Vec<&'p Pod> {
        pods.into_iter().filter(|pod| self.owns(pod)).collect()
    }

    pub(crate) fn cached_pods<'p>(&self, cx: Context<'p>) -> Vec<&'p Pod> {
        if self.traits.keeps_hook_on_pod {
            return self
                .own(cx.facts.cached(&self.key()).filter(|pod: &&Pod| pod.meta.label(HOOKED).is_some()));
        }
        self.own(cx.facts.hooked_pods_controlled_by(&self.meta.namespace, &self.meta.name))
    }

    pub(crate) fn live_pods<'p>(&self, cx: Context<'p>) -> Result<Vec<&'p Pod>, Unknown> {
        if self.traits.keeps_hook_on_pod {
            return Ok(self.own(cx.facts.live().get(&self.key())?));
        }
        Ok(self.own(cx.facts.list(Query::selected(Resource::Pod, &self.meta.namespace, self.selector))?))
    }
}
