//! Kubernetes' StatefulSet controller.
//!
//! It keeps to one pod, but in a rollout it stops at a pod that is not Ready, and so never asks again for one whose
//! gate is closed. Holdfast deletes that pod for it. Scale-downs stay its own, since it hands over claims first.

#[cfg(test)]
mod tests;

use std::cell::OnceCell;

use super::seam::{Assessment, Controller, Deleter, Kind, Preference, Template, Traits, Workload};
use crate::config::Reason;
use crate::engine::Context;
use crate::facts::{Query, Unknown};
use crate::hold::Request;
use crate::k8s::object::{Object, Pod, Resource, StatefulSet};

const TRAITS: Traits = Traits {
    resource: Resource::StatefulSet,
    controller_account: "statefulset-controller",
    fate: Reason::ScaleDown,
    opts_in_by_namespace: false,
    is_skipped_by_drains: false,
    has_interchangeable_pods: false,
    controller_takes_turns: false,
    has_known_controller: true,
    keeps_hook_on_pod: false,
};

pub(super) struct StatefulSets;

impl Kind for StatefulSets {
    fn traits(&self) -> &'static Traits {
        &TRAITS
    }

    fn read<'a>(&self, object: &'a Object) -> Option<Workload<'a>> {
        let set = object.view::<StatefulSet>()?;
        let template = set.template();
        Some(Workload {
            traits: &TRAITS,
            meta: &set.meta,
            selector: set.selector(),
            template: Template {
                ports: &template.ports,
                default_container: template.metadata.default_container(),
                is_load_balanced: template.is_load_balanced,
            },
            desired: set.replicas() as usize,
            pod_count: set.pod_count(),
            is_observed: set.is_observed(),
            concurrency: set.max_unavailable(),
            min_ready: set.min_ready(),
            controller: Box::new(StatefulSetController { set }),
        })
    }
}

struct StatefulSetController<'a> {
    set: &'a StatefulSet,
}

impl Controller for StatefulSetController<'_> {
    fn assess<'v>(&self, pods: &'v [&'v Pod], _: &'v Preference, cx: Context<'v>) -> Box<dyn Assessment + 'v>
    where
        Self: 'v,
    {
        Box::new(Members::new(self.set, pods, cx))
    }

    fn fate(&self, pod: &Pod, _: Context<'_>) -> Result<Option<Reason>, Unknown> {
        Ok(is_condemned(self.set, pod).then_some(Reason::ScaleDown))
    }

    /// It asks before it writes its status, so a status that lags is no proof that it has no reason.
    fn reason_for_asking(&self, pod: &Pod, _: Context<'_>) -> Result<Option<Reason>, Unknown> {
        Ok(removal_reason(self.set, pod).or((!self.set.is_observed()).then_some(Reason::Rollout)))
    }

    fn reasons_by_name(&self, pod_name: &str) -> &'static [Reason] {
        let suffix = pod_name.strip_prefix(&*self.set.meta.name).and_then(|rest| rest.strip_prefix('-'));
        match suffix.and_then(|ordinal| ordinal.parse().ok()) {
            Some(ordinal) if self.set.keeps(ordinal) => &[Reason::Rollout, Reason::Eviction, Reason::Delete],
            Some(_) => &[Reason::ScaleDown],
            None => &[],
        }
    }
}

/// Whether the set no longer has a place for the pod's ordinal.
fn is_condemned(set: &StatefulSet, pod: &Pod) -> bool {
    StatefulSet::ordinal(pod).is_some_and(|ordinal| !set.keeps(ordinal))
}

fn removal_reason(set: &StatefulSet, pod: &Pod) -> Option<Reason> {
    if is_condemned(set, pod) {
        Some(Reason::ScaleDown)
    } else {
        set.is_outdated(pod).then_some(Reason::Rollout)
    }
}

/// A StatefulSet's active pods. Each list is in order, so that a question about one pod costs only a search.
struct Members<'v> {
    set: &'v StatefulSet,
    cx: Context<'v>,
    /// The pods that a scale-down takes, by ordinal.
    condemned: Vec<&'v Pod>,
    has_asked_for_a_condemned_pod: bool,
    has_asked_for_an_outdated_pod: bool,
    /// The positions that have a pod.
    occupied: Vec<u64>,
    /// The positions whose pod serves.
    serving: Vec<u64>,
    /// The positions whose pod is up to date and available, and has no hook under way.
    updated: Vec<u64>,
    /// The same, of the pods that a live read lists.
    listed: OnceCell<Result<Box<Members<'v>>, Unknown>>,
}

impl Assessment for Members<'_> {
    fn wants_gone(&self, pod: &Pod) -> Result<Option<Reason>, Unknown> {
        Ok(removal_reason(self.set, pod))
    }

    /// In parallel it wants several pods gone at once, but stops at the first refusal.
    fn wants_gone_unasked(&self, pod: &Pod) -> bool {
        if self.set.is_ordered() {
            return false;
        }
        match self.set.position(pod) {
            None => self.has_asked_for_a_condemned_pod && is_condemned(self.set, pod),
            Some(position) => {
                self.has_asked_for_an_outdated_pod
                    && self.set.max_unavailable() > 1
                    && self.set.is_outdated(pod)
                    && self.rollout_has_room_at(position)
            }
        }
    }

    /// Only what the controller asks for next, whatever a review claims.
    fn has_room_for(&self, pod: &Pod, starting: &[&Pod]) -> bool {
        let Some(position) = self.set.position(pod) else {
            // It takes the highest first, so a lower one must not have that one's turn.
            return self.condemned_above(pod).is_none_or(|higher| {
                let is_starting = starting.iter().rev().any(|started| started.meta.uid == higher.meta.uid);
                !self.set.is_ordered() && (higher.hold().hook_has_begun() || is_starting)
            });
        };
        let is_broken = !self.is_available(pod) && !pod.hold().hook_has_begun_or_is_restoring();
        if !self.condemned.is_empty() {
            false
        } else if is_broken && !self.set.is_ordered() {
            // From Kubernetes 1.37 a parallel rollout asks first for an unavailable pod, whatever its ordinal.
            true
        } else if self.set.max_unavailable() > 1 {
            self.rollout_has_room_at(position)
        } else {
            self.set.recreates() || self.not_updated_after(position) == 0
        }
    }

    /// In order, it does nothing past an unready pod. In a scale-down it takes one only if that is the first such.
    fn needs_ready(&self, pod: &Pod, request: &Request) -> bool {
        if !self.set.is_ordered() {
            return false;
        }
        match self.set.position(pod) {
            None => {
                let is_other_unready =
                    |other: &&Pod| other.meta.uid != pod.meta.uid && !self.is_available(other);
                self.condemned_above(pod).is_some() || self.condemned.iter().any(is_other_unready)
            }
            Some(position) => {
                let has_lost_a_later_pod =
                    count_after(&self.occupied, position) < self.places_after(position);
                let must_ask_again = request.is_left_to_caller && request.via.is_controllers();
                has_lost_a_later_pod || !self.condemned.is_empty() || must_ask_again
            }
        }
    }

    /// Holdfast deletes a pod only if the controller would do so right now, were the pod Ready.
    fn deleter(&self, pod: &Pod) -> Result<Deleter, Unknown> {
        let Some(position) = self.set.position(pod) else {
            let waits = self.condemned_above(pod).is_some_and(|higher| higher.hold().hook_has_begun());
            return Ok(if waits { Deleter::ControllerAfterOtherHook } else { Deleter::Controller });
        };
        if !self.cx.facts.is_live() {
            // The cache may lack a pod that has yet to be labelled, so only the live assessment says no.
            return Ok(Deleter::Holdfast);
        }
        let listed = self.listed.get_or_init(|| self.list().map(Box::new));
        let has_room = listed.as_ref().map_err(Unknown::clone)?.rollout_has_room_at(position);
        Ok(if has_room { Deleter::Holdfast } else { Deleter::Controller })
    }
}

impl<'v> Members<'v> {
    fn new(set: &'v StatefulSet, pods: &[&'v Pod], cx: Context<'v>) -> Self {
        let mut members = Self {
            set,
            cx,
            condemned: Vec::new(),
            has_asked_for_a_condemned_pod: false,
            has_asked_for_an_outdated_pod: false,
            occupied: Vec::new(),
            serving: Vec::new(),
            updated: Vec::new(),
            listed: OnceCell::new(),
        };
        for pod in pods {
            members.add(pod);
        }
        members.condemned.sort_by_cached_key(|pod| StatefulSet::ordinal(pod));
        for positions in [&mut members.occupied, &mut members.serving, &mut members.updated] {
            positions.sort_unstable();
        }
        members
    }

    fn list(&self) -> Result<Self, Unknown> {
        let query = Query::selected(Resource::Pod, &self.set.meta.namespace, self.set.selector());
        let mut pods = self.cx.facts.list::<Pod>(query)?;
        pods.retain(|pod| pod.meta.is_controlled_by(&self.set.meta));
        Ok(Self::new(self.set, &pods, self.cx))
    }

    fn add(&mut self, pod: &'v Pod) {
        let is_asked_for = pod.hold().request().is_some();
        let is_outdated = self.set.is_outdated(pod);
        self.has_asked_for_an_outdated_pod |= is_asked_for && is_outdated;
        if !pod.is_active() {
            return;
        }
        if let Some(position) = self.set.position(pod) {
            let is_available = self.is_available(pod);
            self.occupied.push(position);
            self.serving.extend((is_available && !pod.hold().awaits_cancel()).then_some(position));
            self.updated.extend((is_available && !is_outdated).then_some(position));
        } else if is_condemned(self.set, pod) {
            self.condemned.push(pod);
            self.has_asked_for_a_condemned_pod |= is_asked_for;
        }
    }

    fn is_available(&self, pod: &Pod) -> bool {
        pod.is_available(self.set.min_ready(), self.cx.now) && !pod.hold().hook_has_begun()
    }

    /// The pod that a scale-down takes just before `pod`.
    fn condemned_above(&self, pod: &Pod) -> Option<&'v Pod> {
        let ordinal = StatefulSet::ordinal(pod);
        let index = self.condemned.partition_point(|other| StatefulSet::ordinal(other) <= ordinal);
        self.condemned.get(index).copied()
    }

    /// Whether a rollout may take the pod at `position` too, with the later ones taken first.
    fn rollout_has_room_at(&self, position: u64) -> bool {
        let serving_before = self.serving.partition_point(|other| *other < position);
        let missing = (position as usize).saturating_sub(serving_before) + self.not_updated_after(position);
        self.condemned.is_empty() && missing < self.set.max_unavailable()
    }

    fn not_updated_after(&self, position: u64) -> usize {
        self.places_after(position).saturating_sub(count_after(&self.updated, position))
    }

    fn places_after(&self, position: u64) -> usize {
        (self.set.replicas() - 1 - position) as usize
    }
}

fn count_after(positions: &[u64], position: u64) -> usize {
    positions.len() - positions.partition_point(|other| *other <= position)
}
