//! Kubernetes' StatefulSet controller.
//!
//! It keeps to one pod, but in a rollout it stops at a pod that is not Ready, and so never asks again for one
//! whose gate is closed. Holdfast deletes that pod for it. Scale-downs stay its own, since it hands over claims first.

use super::controller::{Budget, Controller};
use crate::config::Reason;
use crate::engine::Context;
use crate::facts::{Query, Unknown};
use crate::hooks::hold::{self, Phase};
use crate::k8s::names::STATE;
use crate::k8s::object::{Pod, Resource, StatefulSet};

#[derive(Clone, Copy)]
pub(super) struct Members<'a>(pub(super) &'a StatefulSet);

impl<'a> Controller<'a> for Members<'a> {
    fn fate(&self, pod: &Pod, _: Context<'_>) -> Result<Option<Reason>, Unknown> {
        Ok(self.is_condemned(pod).then_some(Reason::ScaleDown))
    }

    fn removal_reason(&self, pod: &Pod, cx: Context<'_>) -> Result<Option<Reason>, Unknown> {
        Ok(self.fate(pod, cx)?.or(self.0.is_outdated(pod).then_some(Reason::Rollout)))
    }

    /// It asks before it writes its status, so a status that lags is no proof that it has no reason.
    fn reason_for_asking(&self, pod: &Pod, cx: Context<'_>) -> Result<Option<Reason>, Unknown> {
        Ok(self.removal_reason(pod, cx)?.or((!self.0.is_observed()).then_some(Reason::Rollout)))
    }

    /// In parallel it wants several pods gone at once, but stops at the first refusal.
    fn is_unasked_surplus(&self, pod: &Pod, pods: &[&Pod], cx: Context<'_>) -> bool {
        let (set, is_asked_for) = (self.0, |it: &Pod| it.meta.label(STATE).is_some());
        match set.position(pod) {
            _ if set.is_ordered() => false,
            None => self.is_condemned(pod) && self.condemned(pods).any(is_asked_for),
            Some(at) => {
                (set.max_unavailable() > 1 && set.is_outdated(pod))
                    && pods.iter().any(|it| is_asked_for(it) && set.is_outdated(it))
                    && self.has_room_beside(at, pods, cx)
            }
        }
    }

    /// Only what the controller asks for next, whatever a review claims.
    fn budget<'s>(&'s self, pods: &'s [&'a Pod], cx: Context<'a>) -> Budget<'s> {
        let set = self.0;
        Box::new(move |pod, starting| match set.position(pod) {
            Some(_) if self.condemned(pods).next().is_some() => false,
            // From Kubernetes 1.37 a parallel rollout asks first for an unavailable pod, whatever its ordinal.
            Some(_) if !set.is_ordered() && !self.is_serving(pod, cx) && !hold::is_affected(pod) => true,
            Some(at) if set.max_unavailable() > 1 => self.has_room_beside(at, pods, cx),
            Some(at) => set.recreates() || self.not_done_after(at, pods, cx) == 0,
            // It takes the highest first, so a lower one must not have that one's turn.
            None => self.next_above(pod, pods).is_none_or(|next| {
                let is_starting = starting.iter().any(|it| it.meta.uid == next.meta.uid);
                !set.is_ordered() && (hold::has_begun(next) || is_starting)
            }),
        })
    }

    /// In order, it does nothing past an unready pod. In a scale-down it takes one only if that is the first such.
    fn needs_pod_ready(&self, pod: &Pod, phase: &Phase, pods: &[&Pod], cx: Context<'_>) -> bool {
        let mut others = self.condemned(pods).filter(|other| other.meta.uid != pod.meta.uid);
        let later = pods.iter().filter(|it| it.is_active() && self.0.position(it) > self.0.position(pod));
        match self.0.position(pod) {
            _ if !self.0.is_ordered() => false,
            None => self.next_above(pod, pods).is_some() || others.any(|other| !self.is_serving(other, cx)),
            // It has a lost pod to replace.
            Some(position) if position + 1 + (later.count() as u64) < self.0.replicas() => true,
            Some(_) => others.next().is_some() || phase.request().is_some_and(|it| it.controller_deletes),
        }
    }

    fn waits_for_other_hook(&self, pod: &Pod, pods: &[&Pod]) -> bool {
        self.is_condemned(pod) && self.next_above(pod, pods).is_some_and(hold::has_begun)
    }

    /// Only if the controller would delete it right now, were it Ready.
    fn leaves_deletion_to_holdfast(&self, pod: &Pod, cx: Context<'_>) -> Result<bool, Unknown> {
        let Some(position) = self.0.position(pod) else { return Ok(false) };
        let query = Query::selected(Resource::Pod, &pod.meta.namespace, self.0.selector());
        let mut pods = cx.facts.list::<Pod>(query)?;
        pods.retain(|other| other.meta.is_controlled_by(&self.0.meta));
        Ok(self.has_room_beside(position, &pods, cx))
    }
}

impl Members<'_> {
    fn is_condemned(self, pod: &Pod) -> bool {
        self.0.position(pod).is_none() && StatefulSet::ordinal(pod).is_some()
    }

    fn condemned<'p>(self, pods: &[&'p Pod]) -> impl Iterator<Item = &'p Pod> {
        pods.iter().copied().filter(move |pod| pod.is_active() && self.is_condemned(pod))
    }

    fn next_above<'p>(self, pod: &Pod, pods: &[&'p Pod]) -> Option<&'p Pod> {
        let above = self.condemned(pods).filter(|it| StatefulSet::ordinal(it) > StatefulSet::ordinal(pod));
        above.min_by_key(|it| StatefulSet::ordinal(it))
    }

    fn is_serving(self, pod: &Pod, cx: Context<'_>) -> bool {
        pod.is_available(self.0.min_ready(), cx.now) && !hold::has_begun(pod)
    }

    /// Whether a rollout may take the pod at `position` too, with the later ones taken first.
    fn has_room_beside(self, position: u64, pods: &[&Pod], cx: Context<'_>) -> bool {
        let is_before = |it: &&&Pod| self.0.position(it).is_some_and(|its| its < position);
        let serves = |it: &&&Pod| self.is_serving(it, cx) && !hold::is_cancel_due(it);
        let serving = pods.iter().filter(is_before).filter(serves).count();
        let missing = (position as usize).saturating_sub(serving) + self.not_done_after(position, pods, cx);
        self.condemned(pods).next().is_none() && missing < self.0.max_unavailable()
    }

    /// How many of the places after `position` have no updated pod that serves.
    fn not_done_after(self, position: u64, pods: &[&Pod], cx: Context<'_>) -> usize {
        let later = pods.iter().filter(|pod| self.0.position(pod) > Some(position));
        let done = later.filter(|pod| !self.0.is_outdated(pod) && self.is_serving(pod, cx)).count();
        ((self.0.replicas() - 1 - position) as usize).saturating_sub(done)
    }
}
