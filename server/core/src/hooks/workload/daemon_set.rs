//! Kubernetes' DaemonSet controller.
//!
//! It cannot keep its own budget here: it picks another pod each time that a deletion is refused, and it
//! takes a preparing pod for an available one unless a gate says otherwise. So Holdfast keeps the budget,
//! and deletes each pod once its hook is done.

use std::collections::{BTreeMap, BTreeSet};

use super::kruise::Kruise;
use super::{Budget, Controller, Workload};
use crate::config::Reason;
use crate::engine::{Context, Removal};
use crate::facts::{Query, Unknown, WatchKind};
use crate::hooks::hold;
use crate::k8s::names::kubernetes::{POD_TEMPLATE_GENERATION, REVISION_HASH, TEMPLATE_GENERATION};
use crate::k8s::object::{DaemonSet, Key, Node, Pod, Resource, Revision, Strategy};

#[derive(Clone, Copy)]
pub(super) struct DaemonSetController<'a>(pub(super) &'a DaemonSet);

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
            progress_deadline: None,
            controller: match set.is_kruise() {
                true => Box::new(Kruise(set)),
                false => Box::new(DaemonSetController(set)),
            },
        }
    }
}

impl<'a> Controller<'a> for DaemonSetController<'a> {
    fn has_sent(&self, removal: Removal<'_>, _: Context<'_>) -> bool {
        removal.caller.may_be_daemon_set_controller() && !removal.is_eviction
    }

    /// Its other deletions pass, such as that of the younger of two like pods on one node.
    fn waits_for_hook(&self, Removal { pod, .. }: Removal<'_>, cx: Context<'_>) -> Result<bool, Unknown> {
        let hooked = cx.facts.all_cached::<Pod>(WatchKind::HookedPods, Some(&pod.meta.namespace));
        let elders: Vec<_> = hooked.filter(|other| self.is_elder(other, pod)).collect();
        // The cache is enough to hold a pod: the leader cancels a hold that has no reason.
        if !self.seems_to_fit(pod, cx) || (self.may_be_outdated(pod) && elders.is_empty()) {
            return Ok(true);
        }
        let live = cx.facts.live().get::<DaemonSet>(&self.0.key())?;
        let Some(live) =
            live.filter(|set| pod.meta.is_controlled_by(&set.meta) && !set.meta.is_terminating())
        else {
            return Ok(false);
        };
        let (is_observed, live) = (live.is_observed, DaemonSetController(live));
        let reason = live.removal_reason(pod, cx.live())?;
        if reason != Some(Reason::Rollout) {
            // It may be acting on the spec before this one, as when `OnDelete` pauses a rollout.
            return Ok(reason.is_some() || !is_observed);
        }
        for other in elders {
            if live.keeps_instead(other, pod, cx.live())? {
                // The cache may still show the pod that this one replaced.
                return Ok(!cx.facts.live().get::<Pod>(&other.key())?.is_some_and(Pod::is_active));
            }
        }
        Ok(true)
    }

    fn reasons(&self) -> [Reason; 2] {
        [Reason::Rollout, Reason::NodeChange]
    }

    fn reason_for_asking(&self, pod: &Pod, cx: Context<'_>) -> Result<Reason, Unknown> {
        let fits = cx.node_of(pod)?.is_none_or(|node| self.0.fits(node));
        Ok(if fits { Reason::Rollout } else { Reason::NodeChange })
    }

    fn removal_reason(&self, pod: &Pod, cx: Context<'_>) -> Result<Option<Reason>, Unknown> {
        // Where a rollout settles it, the node is not read.
        let is_rollout_enough = self.seems_to_fit(pod, cx) && self.is_outdated(pod, cx)?;
        if !is_rollout_enough && cx.node_of(pod)?.is_some_and(|node| !self.0.fits(node)) {
            return Ok(Some(Reason::NodeChange));
        }
        Ok(self.is_outdated(pod, cx)?.then_some(Reason::Rollout))
    }

    fn budget(&self, pods: &[&'a Pod], cx: Context<'a>) -> Budget<'a> {
        let (this, set) = (*self, self.0);
        let is_serving = move |pod: &Pod| pod.is_available(set.min_ready, cx.now) && !hold::has_begun(pod);
        let is_wanted = move |pod: &Pod| cached_node(pod, cx).map(|node| set.wants(node));
        let serves_node = move |pod: &Pod| is_serving(pod) && is_wanted(pod) == Some(true);
        let mut by_node = BTreeMap::<_, Vec<_>>::new();
        pods.iter().for_each(|pod| by_node.entry(node_name(pod)).or_default().push(*pod));
        let serving = pods.iter().filter(|pod| is_serving(pod)).count();
        let served: BTreeSet<_> =
            pods.iter().filter(|pod| serves_node(pod)).map(|pod| node_name(pod)).collect();

        Box::new(move |pod, starting| {
            let beside = || by_node.get(node_name(pod)).into_iter().flatten();
            match set.strategy {
                // It does nothing else until a duplicate is gone, so that must not wait on the rollout.
                _ if beside().any(|other| this.keeps_instead(other, pod, cx) == Ok(true)) => true,
                Strategy::Replace { max_unavailable } => {
                    let lost: BTreeSet<_> = starting.iter().map(|pod| node_name(pod)).collect();
                    let others = served.len() - lost.intersection(&served).count();
                    // `pod` counts as available, though someone else's hook may have taken it out of service.
                    let is_counted = served.contains(node_name(pod)) && !lost.contains(node_name(pod));
                    let own = usize::from(!is_counted && is_wanted(pod) == Some(true));
                    set.desired.saturating_sub(others + own) < max_unavailable
                }
                // No replacement will come to a node that takes no new pod. The old one goes once it is spare.
                _ if is_wanted(pod) == Some(false) => {
                    serving + usize::from(!is_serving(pod)) > set.desired + starting.len()
                }
                _ => beside().any(|new| is_serving(new) && this.is_outdated(new, cx) == Ok(false)),
            }
        })
    }

    fn limits_itself(&self) -> bool {
        false
    }

    fn leaves_deletion_to_holdfast(&self, _: Reason) -> bool {
        true
    }

    fn is_clean_up(&self, pod: &Pod, cx: Context<'_>) -> bool {
        let mut hooked = cx.facts.all_cached::<Pod>(WatchKind::HookedPods, Some(&pod.meta.namespace));
        hooked.any(|other| self.is_elder(other, pod))
    }

    fn has_made(&self, pod: &Pod) -> bool {
        self.generation() == pod.meta.label(POD_TEMPLATE_GENERATION)
    }
}

impl<'a> DaemonSetController<'a> {
    fn generation(self) -> Option<&'a str> {
        self.0.meta.annotation(TEMPLATE_GENERATION)
    }

    fn seems_to_fit(self, pod: &Pod, cx: Context<'_>) -> bool {
        cached_node(pod, cx).is_none_or(|node| self.0.fits(node))
    }

    fn is_elder(self, other: &Pod, pod: &Pod) -> bool {
        other.node == pod.node
            && other.is_active()
            && other.meta.is_controlled_by(&self.0.meta)
            && (other.meta.creation_timestamp, &other.meta.name)
                < (pod.meta.creation_timestamp, &pod.meta.name)
    }

    /// Of two pods on one node it keeps the elder, and under `maxSurge` one old and one new. `pod` is old.
    fn keeps_instead(self, other: &Pod, pod: &Pod, cx: Context<'_>) -> Result<bool, Unknown> {
        let surges = matches!(self.0.strategy, Strategy::Surge { .. });
        Ok(self.is_elder(other, pod) && (!surges || self.is_outdated(other, cx)?))
    }

    fn may_be_outdated(self, pod: &Pod) -> bool {
        self.0.strategy != Strategy::OnDelete && !(self.generation().is_some() && self.has_made(pod))
    }

    /// The controller's own test: a pod is current if either its template generation or its hash is.
    fn is_outdated(self, pod: &Pod, cx: Context<'_>) -> Result<bool, Unknown> {
        let has_other_hash = |it: &Revision| it.meta.label(REVISION_HASH) != pod.meta.label(REVISION_HASH);
        Ok(self.may_be_outdated(pod) && self.current_revision(cx)?.is_some_and(has_other_hash))
    }

    /// A rollback raises the generation but brings an old hash back, with the highest revision number.
    fn current_revision<'c>(self, cx: Context<'c>) -> Result<Option<&'c Revision>, Unknown> {
        let Self(set) = self;
        let query = Query::all(Resource::ControllerRevision)
            .in_namespace(&set.meta.namespace)
            .matching(&set.selector);
        let latest = |revisions: Vec<&'c Revision>| {
            let own = revisions.into_iter().filter(|each| each.meta.is_controlled_by(&set.meta));
            own.max_by_key(|each| each.revision)
        };
        // A revision has the annotations that its DaemonSet had then, so one of this generation is not stale.
        let is_of_this_generation = |it: &Revision| {
            self.generation().is_some() && it.meta.annotation(TEMPLATE_GENERATION) == self.generation()
        };
        match latest(cx.facts.watched(query.clone())?) {
            watched if !cx.facts.is_live() || watched.is_some_and(is_of_this_generation) => Ok(watched),
            _ => Ok(latest(cx.facts.list(query)?)),
        }
    }
}

fn node_name(pod: &Pod) -> &str {
    pod.node.as_deref().unwrap_or_default()
}

fn cached_node<'c>(pod: &Pod, cx: Context<'c>) -> Option<&'c Node> {
    cx.facts.cached(&Key::node(node_name(pod)))
}
