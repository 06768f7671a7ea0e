//! Kubernetes' StatefulSet controller.
//!
//! It keeps to one pod, but in a rollout it stops at a pod that is not Ready, and so never asks again for one
//! whose gate is closed. Holdfast deletes that pod for it. Scale-downs stay its own, since it hands over claims first.

use super::{Budget, Controller, Workload};
use crate::config::Reason;
use crate::engine::{Context, Removal};
use crate::facts::{Query, Unknown};
use crate::hooks::hold;
use crate::k8s::object::{Pod, Resource, StatefulSet};

#[derive(Clone, Copy)]
struct StatefulSetController<'a>(&'a StatefulSet);

impl<'a> From<&'a StatefulSet> for Workload<'a> {
    fn from(set: &'a StatefulSet) -> Self {
        Self {
            resource: Resource::StatefulSet,
            meta: &set.meta,
            selector: set.selector(),
            pod_labels: set.template().metadata.labels(),
            ports: &set.template().ports,
            pod_count: set.pod_count(),
            is_observed: set.is_observed(),
            concurrency: set.max_unavailable(),
            surges: false,
            min_ready: set.min_ready(),
            progress_deadline: None,
            controller: Box::new(StatefulSetController(set)),
        }
    }
}

impl<'a> Controller<'a> for StatefulSetController<'a> {
    fn has_sent(&self, removal: Removal<'_>, _: Context<'_>) -> bool {
        removal.caller.may_be("statefulset-controller") && !removal.is_eviction
    }

    /// It asks before it writes its status, so a status that lags is no proof that it has no reason.
    fn waits_for_hook(&self, Removal { pod, .. }: Removal<'_>, cx: Context<'_>) -> Result<bool, Unknown> {
        let may_want =
            |set: &StatefulSet| !set.is_observed() || StatefulSetController(set).reason(pod).is_some();
        Ok(may_want(self.0)
            || cx.facts.live().get(&self.0.meta.key(Resource::StatefulSet))?.is_some_and(may_want))
    }

    fn reason_for_asking(&self, pod: &Pod, _: Context<'_>) -> Result<Reason, Unknown> {
        Ok(self.reason(pod).unwrap_or(Reason::Rollout))
    }

    fn removal_reason(&self, pod: &Pod, _: Context<'_>) -> Result<Option<Reason>, Unknown> {
        Ok(self.reason(pod))
    }

    /// Only what the controller asks for next, whatever a review claims.
    fn budget(&self, pods: &[&'a Pod], cx: Context<'a>) -> Budget<'a> {
        let (this, pods) = (*self, pods.to_vec());
        Box::new(move |pod, _| match this.0.position(pod) {
            Some(position) => {
                this.condemned(&pods).next().is_none()
                    && this.not_done_after(position, &pods, cx) < this.0.max_unavailable()
            }
            None if this.0.is_ordered() => {
                this.condemned(&pods).all(|other| StatefulSet::ordinal(other) <= StatefulSet::ordinal(pod))
            }
            None => true,
        })
    }

    fn leaves_deletion_to_holdfast(&self, reason: Reason) -> bool {
        reason == Reason::Rollout
    }

    fn would_delete_now(&self, pod: &Pod, cx: Context<'_>) -> Result<bool, Unknown> {
        let Self(set) = self;
        let query = Query::all(Resource::Pod).in_namespace(&set.meta.namespace).matching(set.selector());
        let mut pods = cx.facts.list::<Pod>(query)?;
        pods.retain(|other| other.meta.is_controlled_by(&set.meta));
        let Some(position) = set.position(pod).filter(|_| self.condemned(&pods).next().is_none()) else {
            return Ok(false);
        };
        let is_serving_before = |other: &&&Pod| {
            set.position(other).is_some_and(|its| its < position) && self.is_serving(other, cx)
        };
        let missing_before =
            (position as usize).saturating_sub(pods.iter().filter(is_serving_before).count());
        Ok(missing_before + self.not_done_after(position, &pods, cx) < set.max_unavailable())
    }

    /// In order, it does nothing past an unready pod. In a scale-down it takes one only if that is the first such.
    fn needs_it_ready(&self, pod: &Pod, pods: &[&Pod], cx: Context<'_>) -> bool {
        let mut others = self.condemned(pods).filter(|other| other.meta.uid != pod.meta.uid);
        self.0.is_ordered()
            && match self.0.position(pod) {
                None => others.any(|other| !self.is_serving(other, cx)),
                Some(position) => {
                    let later =
                        pods.iter().filter(|it| it.is_active() && self.0.position(it) > Some(position));
                    others.next().is_some() || position + 1 + (later.count() as u64) < self.0.replicas()
                }
            }
    }
}

impl StatefulSetController<'_> {
    fn reason(self, pod: &Pod) -> Option<Reason> {
        match self.0.position(pod) {
            None => StatefulSet::ordinal(pod).map(|_| Reason::ScaleDown),
            Some(_) => self.0.is_outdated(pod).then_some(Reason::Rollout),
        }
    }

    fn condemned<'p>(self, pods: &[&'p Pod]) -> impl Iterator<Item = &'p Pod> {
        pods.iter().copied().filter(move |pod| pod.is_active() && self.reason(pod) == Some(Reason::ScaleDown))
    }

    fn is_serving(self, pod: &Pod, cx: Context<'_>) -> bool {
        pod.is_available(self.0.min_ready(), cx.now) && !hold::has_begun(pod)
    }

    /// How many of the places after `position` have no updated pod that serves.
    fn not_done_after(self, position: u64, pods: &[&Pod], cx: Context<'_>) -> usize {
        let is_done = |pod: &&&Pod| {
            self.0.position(pod) > Some(position) && !self.0.is_outdated(pod) && self.is_serving(pod, cx)
        };
        ((self.0.replicas() - 1 - position) as usize).saturating_sub(pods.iter().filter(is_done).count())
    }
}
