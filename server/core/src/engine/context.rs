//! Everything that a rule is given besides its subject.

use jiff::Timestamp;

use crate::config::{Config, Mode};
use crate::facts::{Facts, Lookup, Unknown, WatchKind};
use crate::k8s::caller::Caller;
use crate::k8s::names::MARKER;
use crate::k8s::object::{Claim, Key, Namespace, Node, Pod, Resource};
use crate::k8s::selector::Selector;

/// Where Holdfast runs, and as whom.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Identity {
    pub namespace: Option<String>,
    pub username: Option<String>,
}

#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub config: &'a Config,
    pub identity: &'a Identity,
    pub facts: Facts<'a>,
    pub now: Timestamp,
}

impl<'a> Context<'a> {
    /// The same context, for confirming what the cache said.
    pub(crate) fn live(self) -> Self {
        Self { facts: self.facts.live(), ..self }
    }

    /// The same, for confirming a refusal that the cache alone would justify.
    pub(crate) fn live_if_quick(self) -> Self {
        Self { facts: self.facts.live_if_quick(), ..self }
    }

    pub(crate) fn excludes(self, namespace: &str) -> bool {
        self.identity.namespace.as_deref() == Some(namespace)
            || self.config.exclude.namespaces.iter().any(|excluded| excluded == namespace)
    }

    /// Whether `caller` passes every guard: Holdfast itself, and whom the config exempts.
    pub(crate) fn exempts(self, caller: &Caller) -> bool {
        let exempt = &self.config.exempt;
        self.identity.username.as_deref() == Some(&caller.username)
            || caller.is_any_of(&exempt.users)
            || exempt.groups.iter().any(|group| caller.is_in(group))
    }

    pub(crate) fn namespace(self, name: &str) -> Lookup<'a, Namespace> {
        self.facts.get(&Key::namespace(name))
    }

    /// An empty selector selects every namespace, with no look-up.
    pub(crate) fn selects_namespace(self, selector: &Selector, name: &str) -> Result<bool, Unknown> {
        Ok(selector.is_empty()
            || self.namespace(name)?.is_some_and(|found| selector.matches(&found.meta.labels)))
    }

    /// A node that may have been cordoned a moment ago: "in service" is confirmed live.
    pub(crate) fn node_in_a_drain(self, name: &str) -> Lookup<'a, Node> {
        let key = Key::node(name);
        let cached = self.facts.cached::<Node>(&key).filter(|node| node.is_out_of_service());
        cached.map_or_else(|| self.facts.live().get(&key), |node| Ok(Some(node)))
    }

    /// Whether the administrator has ended all protection and holds on `node`.
    pub(crate) fn has_released(self, node: &Node) -> bool {
        node.is_out_of_service() && self.release_time(node).is_some_and(|time| time <= self.now)
    }

    /// When they end, if `node` is out of service by then.
    pub(crate) fn release_time(self, node: &Node) -> Option<Timestamp> {
        node.release_at()?.ok().filter(|_| self.config.node_release.mode == Mode::Enforce)
    }

    /// Anyone can use the label, but only Holdfast makes pods in its namespace.
    pub(crate) fn is_marker(self, pod: &Pod) -> bool {
        pod.meta.label(MARKER).is_some() && self.identity.namespace.as_deref() == Some(&pod.meta.namespace)
    }

    /// One of Holdfast's own, as the chart labels them.
    pub(crate) fn is_replica(self, pod: &Pod) -> bool {
        let labels = ["app.kubernetes.io/name", "app.kubernetes.io/component"].map(|key| pod.meta.label(key));
        labels == [Some("holdfast"), Some("webhook")]
            && self.identity.namespace.as_deref() == Some(&pod.meta.namespace)
    }

    /// Those in the cache, in one namespace or in all.
    pub(crate) fn hooked_pods(self, namespace: Option<&str>) -> impl Iterator<Item = &'a Pod> + use<'a> {
        self.facts.all_cached(WatchKind::HookedPods, namespace)
    }

    /// Those of the pod's PersistentVolumeClaims that exist.
    pub(crate) fn claims_of(self, pod: &Pod) -> Result<Vec<&'a Claim>, Unknown> {
        let key = |name| Key::new(Resource::PersistentVolumeClaim, &pod.meta.namespace, name);
        pod.claims.iter().filter_map(|volume| self.facts.get(&key(&volume.claim)).transpose()).collect()
    }

    /// Whether the pod's address may belong to another machine in the cloud's network.
    pub(crate) fn is_at_the_edge(self, pod: &Pod) -> bool {
        self.node_of(pod).is_ok_and(|node| node.is_some_and(Node::is_at_the_edge))
    }

    /// `None` proves nothing.
    pub(crate) fn cached_node_of(self, pod: &Pod) -> Option<&'a Node> {
        self.facts.cached(&Key::node(pod.node.as_ref()?))
    }

    /// Missing for a pod that has no node yet, too.
    pub(crate) fn node_of(self, pod: &Pod) -> Lookup<'a, Node> {
        pod.node.as_ref().map_or(Ok(None), |name| self.facts.get(&Key::node(name)))
    }
}
