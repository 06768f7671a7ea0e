//! Kubernetes' DaemonSet controller.
//!
//! It cannot keep its own budget here: it picks another pod each time that a deletion is refused, and it takes a
//! preparing pod for an available one unless a gate says otherwise. So Holdfast keeps the budget, and deletes each pod
//! once its hook is done.

#[cfg(test)]
mod tests;

use std::cell::OnceCell;

use foldhash::{HashMap, HashSet};

use super::generated_names::{Infix, is_generated};
use super::seam::{Assessment, Controller, Kind, LonePods, Preference, Template, Traits, Workload};
use crate::config::Reason;
use crate::engine::Context;
use crate::facts::{Query, Unknown};
use crate::hold::{Phase, Request, Via};
use crate::k8s::names::kubernetes::{REVISION_HASH, TEMPLATE_GENERATION};
use crate::k8s::object::{DaemonSet, Object, Pod, Resource, Revision, Strategy};

pub(super) const TRAITS: Traits = Traits {
    resource: Resource::DaemonSet,
    controller_account: "daemon-set-controller",
    fate: Reason::NodeChange,
    opts_in_by_namespace: true,
    is_skipped_by_drains: true,
    has_interchangeable_pods: false,
    controller_takes_turns: true,
    has_known_controller: true,
    keeps_hook_on_pod: false,
};

pub(super) struct DaemonSets;

impl Kind for DaemonSets {
    fn traits(&self) -> &'static Traits {
        &TRAITS
    }

    fn read<'a>(&self, object: &'a Object) -> Option<Workload<'a>> {
        let set = object.view::<DaemonSet>().filter(|set| set.resource == TRAITS.resource)?;
        Some(workload(set, &TRAITS, Box::new(DaemonSetController { set })))
    }
}

pub(super) fn workload<'a>(
    set: &'a DaemonSet,
    traits: &'static Traits,
    controller: Box<dyn Controller + 'a>,
) -> Workload<'a> {
    Workload {
        traits,
        meta: &set.meta,
        selector: &set.selector,
        template: Template {
            ports: &set.ports,
            default_container: set.pod_template.default_container(),
            is_load_balanced: set.is_load_balanced,
        },
        desired: set.desired,
        pod_count: set.scheduled,
        is_observed: set.is_observed,
        concurrency: match set.strategy {
            Strategy::OnDelete => 1,
            Strategy::Replace { max_unavailable } => max_unavailable,
            Strategy::Surge { max_surge } => max_surge,
        },
        min_ready: set.min_ready,
        controller,
    }
}

#[derive(Clone, Copy)]
pub(super) struct DaemonSetController<'a> {
    pub(super) set: &'a DaemonSet,
}

impl Controller for DaemonSetController<'_> {
    fn assess<'v>(&self, pods: &'v [&'v Pod], _: &'v Preference, cx: Context<'v>) -> Box<dyn Assessment + 'v>
    where
        Self: 'v,
    {
        Box::new(Daemons::new(self.set, pods, cx))
    }

    fn fate(&self, pod: &Pod, cx: Context<'_>) -> Result<Option<Reason>, Unknown> {
        let has_lost_its_node = cx.node_of(pod)?.is_some_and(|node| !self.set.fits(node));
        Ok(has_lost_its_node.then_some(Reason::NodeChange))
    }

    /// Its cache may lag. It may be acting on the spec before this one, as when `OnDelete` pauses a rollout, or on a
    /// node's labels of a moment ago.
    fn reason_for_asking(&self, pod: &Pod, cx: Context<'_>) -> Result<Option<Reason>, Unknown> {
        let may_roll = !self.set.is_observed || may_be_outdated(self.set, pod);
        let likely_reason = if may_roll { Reason::Rollout } else { Reason::NodeChange };
        Ok(Some(self.fate(pod, cx)?.unwrap_or(likely_reason)))
    }

    /// It removes the younger of two like pods on a node, though the elder may be preparing.
    fn needs_leader(&self, pod: &Pod, via: Via, cx: Context<'_>) -> bool {
        let on_its_node = cx.facts.hooked_pods_on(pod.node_name());
        via == Via::Controller && Daemons::new(self.set, &[], cx).kept_instead_of(pod, on_its_node).is_some()
    }

    /// It counts nodes.
    fn count(&self, pods: &[&Pod]) -> usize {
        pods.iter().map(|pod| pod.node_name()).collect::<HashSet<_>>().len()
    }

    fn makes_uncounted_pods(&self) -> bool {
        self.set.surges()
    }

    fn may_have_made(&self, pod: &Pod) -> bool {
        self.set.has_made(pod)
    }

    fn lone_pods(&self) -> Option<LonePods<'_>> {
        (!self.set.surges()).then(|| LonePods {
            labels: self.set.pod_template.labels(),
            outcome: "markPodNotReady would drop that node's traffic, and the pod stays in service instead",
        })
    }

    fn reasons_by_name(&self, pod_name: &str) -> &'static [Reason] {
        if is_generated(pod_name, &self.set.meta.name, Infix::None) {
            &[Reason::Rollout, Reason::NodeChange, Reason::Eviction, Reason::Delete]
        } else {
            &[]
        }
    }
}

fn may_be_outdated(set: &DaemonSet, pod: &Pod) -> bool {
    let is_of_this_template = set.template_generation().is_some() && set.has_made(pod);
    set.strategy != Strategy::OnDelete && !is_of_this_template
}

/// A DaemonSet's pods. What takes a read or a count is worked out when it is first needed.
struct Daemons<'v> {
    set: &'v DaemonSet,
    pods: &'v [&'v Pod],
    cx: Context<'v>,
    current_revision: OnceCell<Result<Option<&'v Revision>, Unknown>>,
    pods_per_node: OnceCell<HashMap<&'v str, usize>>,
    serving_pods: OnceCell<usize>,
    /// The nodes that should run a pod, and have one that serves.
    served_nodes: OnceCell<HashSet<&'v str>>,
    has_outdated_pods: OnceCell<bool>,
}

impl Assessment for Daemons<'_> {
    fn wants_gone(&self, pod: &Pod) -> Result<Option<Reason>, Unknown> {
        // Where a rollout settles it, the node is not read.
        let seems_to_fit = self.cx.cached_node_of(pod).is_none_or(|node| self.set.fits(node));
        if seems_to_fit && self.is_outdated(pod)? {
            return Ok(Some(Reason::Rollout));
        }
        match (DaemonSetController { set: self.set }).fate(pod, self.cx)? {
            Some(fate) => Ok(Some(fate)),
            None => Ok(self.is_outdated(pod)?.then_some(Reason::Rollout)),
        }
    }

    fn has_room_for(&self, pod: &Pod, starting: &[&Pod]) -> bool {
        let stays = |other: &Pod| starting.iter().all(|started| started.meta.uid != other.meta.uid);
        let beside = self.others_on_node_of(pod);
        // The controller does nothing else until a duplicate is gone, so that must not wait on the rollout.
        if let Some(elder) = self.kept_instead_of(pod, beside.iter().copied()) {
            return !elder.hold().hook_has_begun_or_is_restoring() && stays(elder);
        }
        // As with the controller, replacing a pod that is unready anyway costs nothing.
        if !pod.is_ready && !pod.hold().hook_has_begun_or_is_restoring() {
            return true;
        }
        if let Strategy::Replace { max_unavailable } = self.set.strategy {
            return self.has_fewer_unserved_nodes_than(max_unavailable, pod, starting);
        }
        // No replacement will come to a node that takes no new pod. The old one goes once it is spare.
        if self.cx.cached_node_of(pod).is_some_and(|node| !self.set.wants(node)) {
            let serving_with_pod = self.serving_pods() + usize::from(!self.serves(pod));
            return serving_with_pod > self.set.desired + starting.len();
        }
        beside
            .into_iter()
            .any(|new| self.serves(new) && stays(new) && matches!(self.is_outdated(new), Ok(false)))
    }

    /// A drained pod would count against a rollout's budget until its node is back or gone.
    fn needs_ready(&self, pod: &Pod, _: &Request) -> bool {
        let is_outdated = |other: &&Pod| other.is_active() && matches!(self.is_outdated(other), Ok(true));
        matches!(pod.hold(), Phase::Drained { .. })
            && *self.has_outdated_pods.get_or_init(|| self.pods.iter().any(is_outdated))
    }
}

impl<'v> Daemons<'v> {
    fn new(set: &'v DaemonSet, pods: &'v [&'v Pod], cx: Context<'v>) -> Self {
        Self {
            set,
            pods,
            cx,
            current_revision: OnceCell::new(),
            pods_per_node: OnceCell::new(),
            serving_pods: OnceCell::new(),
            served_nodes: OnceCell::new(),
            has_outdated_pods: OnceCell::new(),
        }
    }

    fn serves(&self, pod: &Pod) -> bool {
        let is_taken = match pod.hold() {
            // A drained pod is Ready again during a rollout, and counts until the rollout is granted it.
            phase @ Phase::Drained { .. } => phase.is_granted_to_controller(),
            phase => phase.hook_has_begun() || phase.awaits_cancel(),
        };
        !is_taken && pod.is_available(self.set.min_ready, self.cx.now)
    }

    fn serving_pods(&self) -> usize {
        *self.serving_pods.get_or_init(|| self.pods.iter().filter(|pod| self.serves(pod)).count())
    }

    fn should_run_on_node_of(&self, pod: &Pod) -> bool {
        self.cx.cached_node_of(pod).is_some_and(|node| self.set.wants(node))
    }

    /// `pod` counts as serving, though someone else's hook may have taken it out of service.
    fn has_fewer_unserved_nodes_than(&self, limit: usize, pod: &Pod, starting: &[&Pod]) -> bool {
        // No more nodes are served than there are pods that serve, and that count takes no look at any node.
        if self.serves(pod) && self.set.desired.saturating_sub(self.serving_pods()) >= limit {
            return false;
        }
        let served = self.served_nodes.get_or_init(|| {
            let serving =
                self.pods.iter().filter(|other| self.serves(other) && self.should_run_on_node_of(other));
            serving.map(|other| other.node_name()).collect()
        });
        let losing: HashSet<_> = starting.iter().map(|other| other.node_name()).collect();
        let staying = served.len() - losing.iter().filter(|node| served.contains(*node)).count();
        let is_counted = served.contains(pod.node_name()) && !losing.contains(pod.node_name());
        let own = usize::from(!is_counted && self.should_run_on_node_of(pod));
        self.set.desired.saturating_sub(staying + own) < limit
    }

    fn others_on_node_of(&self, pod: &Pod) -> Vec<&'v Pod> {
        let counts = self.pods_per_node.get_or_init(|| {
            let mut counts = HashMap::with_capacity_and_hasher(self.pods.len(), Default::default());
            for other in self.pods {
                *counts.entry(other.node_name()).or_default() += 1;
            }
            counts
        });
        if counts.get(pod.node_name()) == Some(&1) {
            return Vec::new();
        }
        let is_other =
            |other: &&Pod| other.meta.uid != pod.meta.uid && other.meta.is_controlled_by(&self.set.meta);
        self.cx.facts.hooked_pods_on(pod.node_name()).filter(is_other).collect()
    }

    /// Of two pods on one node the controller keeps the elder, and under `maxSurge` one old and one new.
    fn kept_instead_of<'p>(
        &self,
        pod: &Pod,
        mut on_its_node: impl Iterator<Item = &'p Pod>,
    ) -> Option<&'p Pod> {
        let is_old = |pod| self.is_outdated(pod).unwrap_or(true);
        on_its_node.find(|other| {
            let is_own = other.is_active() && other.meta.is_controlled_by(&self.set.meta);
            let is_elder = (other.meta.creation_timestamp, &other.meta.name)
                < (pod.meta.creation_timestamp, &pod.meta.name);
            is_own
                && is_elder
                && (!self.set.surges() || !self.set.is_observed || is_old(other) == is_old(pod))
        })
    }

    /// The controller's own test: a pod is current if either its template generation or its hash is.
    fn is_outdated(&self, pod: &Pod) -> Result<bool, Unknown> {
        if !may_be_outdated(self.set, pod) {
            return Ok(false);
        }
        let revision = self.current_revision.get_or_init(|| self.read_current_revision()).clone()?;
        Ok(revision
            .is_some_and(|revision| revision.meta.label(REVISION_HASH) != pod.meta.label(REVISION_HASH)))
    }

    /// A rollback raises the generation but brings an old hash back, with the highest revision number.
    fn read_current_revision(&self) -> Result<Option<&'v Revision>, Unknown> {
        let query =
            Query::selected(Resource::ControllerRevision, &self.set.meta.namespace, &self.set.selector);
        let latest = |all: Vec<&'v Revision>| {
            let own = all.into_iter().filter(|revision| revision.meta.is_controlled_by(&self.set.meta));
            own.max_by_key(|revision| revision.revision)
        };
        // A revision has the annotations that its DaemonSet had then, so one of this generation is not stale.
        let generation = self.set.template_generation();
        let is_fresh = |revision: &Revision| {
            generation.is_some() && revision.meta.annotation(TEMPLATE_GENERATION) == generation
        };
        match latest(self.cx.facts.watched(query.clone())?) {
            watched if !self.cx.facts.is_live() || watched.is_some_and(is_fresh) => Ok(watched),
            _ => Ok(latest(self.cx.facts.list(query)?)),
        }
    }
}
