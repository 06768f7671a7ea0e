//! What a Deployment's ReplicaSets want of its pods.

use std::cell::OnceCell;

use foldhash::HashMap;

use super::census::{Census, censuses};
use super::ownership::{find_replica_set, live_replica_set, replica_set_uid};
use crate::config::{Hook, Reason};
use crate::engine::Context;
use crate::facts::{Lookup, Query, Unknown};
use crate::hold::{Membership, Request, Via};
use crate::hooks::kinds::seam::{Assessment, Choice, Deleter, Preference};
use crate::k8s::object::{Deployment, Pod, ReplicaSet, Resource};

/// What takes a read or a count is worked out when it is first needed.
pub(super) struct ReplicaSets<'v> {
    deployment: &'v Deployment,
    pods: &'v [&'v Pod],
    preference: &'v Preference,
    cx: Context<'v>,
    sets: OnceCell<Result<Vec<&'v ReplicaSet>, Unknown>>,
    censuses: OnceCell<HashMap<&'v str, Census<'v>>>,
    listed_censuses: OnceCell<Result<HashMap<&'v str, Census<'v>>, Unknown>>,
    /// By the UID of their ReplicaSet, how many members are available and have no hook under way.
    serving: OnceCell<HashMap<&'v str, usize>>,
}

impl Assessment for ReplicaSets<'_> {
    fn wants_gone(&self, pod: &Pod) -> Result<Option<Reason>, Unknown> {
        let set = self.replica_set(pod)?;
        let request = pod.hold().request();
        let told =
            request.filter(|request| request.via == Via::Controller).and_then(|request| request.reason);
        if let Some(Membership::Surplus { place }) = request.map(|request| request.membership) {
            let is_wanted_back = set.is_some_and(|set| set.spec.replicas() >= place);
            return Ok(told.filter(|_| !is_wanted_back));
        }
        let set = set.filter(|_| !pod.has_left_replica_set());
        let Some((set, cached)) = set.zip(self.census(pod)) else { return Ok(None) };
        // The cache lacks pods that Holdfast has yet to label. And where holds cannot be written, it does not show which
        // pods Holdfast has picked already.
        let is_live = self.cx.facts.is_live();
        let is_unrecorded = is_live && self.cx.facts.failed_write(pod, self.cx.now).is_some();
        let is_short = is_live && cached.members() < set.status.replicas;
        let census =
            if is_short || is_unrecorded { self.listed_census(set)?.unwrap_or(cached) } else { cached };
        // A request beyond the surplus only waits. To cancel it would wake the controller, which would ask again.
        let waits = census.surplus(set) > 0 && !pod.hold().hook_has_begun() && !is_unrecorded;
        match told {
            _ if !waits && census.place(pod, set).is_none() => Ok(None),
            Some(told) => Ok(Some(told)),
            None => self.reason(set, census).map(Some),
        }
    }

    /// The controller would pick a pod that has come back, as the one that has been Ready for the least time. And it
    /// does not know which pods are idle or protected.
    fn wants_gone_unasked(&self, pod: &Pod) -> bool {
        let is_idle = !self.preference.controller_chooses && self.preference.idle.contains(&pod.meta.uid);
        let knows_better =
            self.census(pod).is_some_and(|census| is_idle || census.has_restoring || census.spares_a_pod);
        knows_better && self.place(pod).is_some()
    }

    fn has_room_for(&self, pod: &Pod, starting: &[&Pod]) -> bool {
        match self.replica_set(pod) {
            _ if pod.has_left_replica_set() => true,
            Ok(_) => self.place(pod).is_some(),
            Err(_) => starting.is_empty() && self.can_spare_unchecked(pod),
        }
    }

    /// Until the ReplicaSet has counted its pods without one that has left, it may have a deletion of that pod on the
    /// way. That would succeed on a terminating pod, and the ReplicaSet would then do nothing for 5 minutes.
    fn deleter(&self, pod: &Pod) -> Result<Deleter, Unknown> {
        let members = self.census(pod).map_or(0, Census::members);
        let may_still_ask = pod.has_left_replica_set()
            && matches!(self.replica_set(pod), Ok(Some(set)) if set.status.replicas > members);
        Ok(if may_still_ask { Deleter::HoldfastAfterController } else { Deleter::Holdfast })
    }

    fn membership_in_hook(&self, pod: &Pod, request: &Request, hook: &Hook) -> Result<Membership, Unknown> {
        if request.has_left_replica_set() || !self.lets_pods_leave() {
            return Ok(request.membership);
        }
        if request.via == Via::Controller {
            return Ok(self.place(pod).map_or(Membership::Member, |place| Membership::Surplus { place }));
        }
        // The scheduler would count the pod in its zone, and place the replacement in another.
        if pod.has_spread_constraint && !hook.replace_first {
            return Ok(Membership::Member);
        }
        let can_run_twice = !self.cx.claims_of(pod)?.iter().any(|claim| claim.is_for_one_node());
        Ok(if can_run_twice { Membership::Replaced } else { Membership::Member })
    }

    fn needs_back(&self, pod: &Pod) -> bool {
        pod.has_left_replica_set() && !self.lets_pods_leave() && matches!(self.replica_set(pod), Ok(Some(_)))
    }

    /// In a halted rollout it is enough that the pod's own ReplicaSet has all that it had.
    fn has_replaced(&self, pod: &Pod) -> Result<bool, Unknown> {
        let serving = self.serving();
        if serving.values().sum::<usize>() >= self.deployment.spec.replicas() {
            return Ok(true);
        }
        let serving_in = |set: &ReplicaSet| serving.get(set.meta.uid.as_str()).copied().unwrap_or(0);
        Ok(self.replica_set(pod)?.is_none_or(|set| serving_in(set) >= set.spec.replicas()))
    }

    fn choice(&self) -> Choice<'_> {
        let is_candidate = |pod: &&Pod| pod.is_active() && !pod.hold().hook_has_begun_or_is_surplus();
        let candidates = Vec::from_iter(self.pods.iter().copied().filter(is_candidate));
        let Some(surplus) = candidates.iter().find(|pod| self.place(pod).is_some()) else {
            return Choice::NothingToRemove;
        };
        let is_scale_down = matches!(self.wants_gone(surplus), Ok(Some(Reason::ScaleDown)));
        let has_alternative = candidates.iter().any(|pod| pod.is_ready && self.place(pod).is_none());
        // Where a pod is coming back, the one that was made meanwhile is to go.
        let has_restoring = candidates.iter().any(|pod| pod.hold().restoring().is_some());
        if is_scale_down && has_alternative && !has_restoring {
            Choice::Among(candidates.into_iter().filter(|pod| pod.is_ready).collect())
        } else {
            Choice::Settled
        }
    }

    fn overrules_controller(&self) -> bool {
        let has_idle_pods = !self.preference.controller_chooses && !self.preference.idle.is_empty();
        has_idle_pods || self.censuses().values().any(|census| census.spares_a_pod)
    }
}

impl<'v> ReplicaSets<'v> {
    pub(super) fn new(
        deployment: &'v Deployment,
        pods: &'v [&'v Pod],
        preference: &'v Preference,
        cx: Context<'v>,
    ) -> Self {
        let (sets, censuses, listed_censuses, serving) = Default::default();
        Self { deployment, pods, preference, cx, sets, censuses, listed_censuses, serving }
    }

    /// `Recreate` waits only for the pods that a ReplicaSet controls. With no replicas there may be no such pod left, and
    /// the next update can bring `Recreate` and a new template at once, before any pod could be handed back.
    fn lets_pods_leave(&self) -> bool {
        !self.deployment.recreates() && self.deployment.spec.replicas() > 0
    }

    /// The reason of a ReplicaSet that asks for `pod`.
    pub(super) fn reason_for_asking(&self, pod: &Pod) -> Result<Option<Reason>, Unknown> {
        let Some(set) = self.replica_set(pod)? else { return Ok(None) };
        let no_pods = Census::default();
        let census = self.census(pod).unwrap_or(&no_pods);
        match census.left_for {
            // With no surplus left, it has yet to see the last one leave.
            Some(reason) if census.surplus(set) == 0 => Ok(Some(reason)),
            _ => self.reason(set, census).map(Some),
        }
    }

    /// A rollout scales a ReplicaSet to less than the whole, but so does a scale-down in mid-rollout. That one shows
    /// in more pods than the Deployment may now have, none of which was made at its present size.
    fn reason(&self, set: &ReplicaSet, census: &Census<'_>) -> Result<Reason, Unknown> {
        let desired = self.deployment.spec.replicas();
        let all = self.censuses().values();
        let has_too_many =
            all.clone().map(Census::members).sum::<usize>() > desired + self.deployment.max_surge();
        let newest = all.map(|census| census.newest).max().unwrap_or_default();
        let has_shrunk = has_too_many && newest.deployment_size() > Some(desired);
        let may_roll = set.is_being_replaced() && !self.deployment.spec.paused && census.members() <= desired;
        if has_shrunk || !may_roll {
            return Ok(Reason::ScaleDown);
        }
        // A rollback makes an old ReplicaSet the newest, and `Recreate` makes no new one until the old is empty.
        let is_unscaled = self.deployment.recreates() || census.newest.deployment_size() == Some(desired);
        Ok(if is_unscaled || !set.is_newest_of(self.sets()?) { Reason::Rollout } else { Reason::ScaleDown })
    }

    /// With its ReplicaSet unknown, a request may be out of date. So pods go one at a time, within the Deployment's budget.
    fn can_spare_unchecked(&self, pod: &Pod) -> bool {
        let is_another_going =
            self.pods.iter().any(|other| other.is_active() && other.hold().hook_has_begun());
        let needed = self.deployment.spec.replicas().saturating_sub(self.deployment.max_unavailable());
        let serving: usize = self.serving().values().sum();
        !is_another_going && (!pod.is_ready || self.deployment.recreates() || serving > needed)
    }

    fn serving(&self) -> &HashMap<&'v str, usize> {
        self.serving.get_or_init(|| self.count_serving())
    }

    fn place(&self, pod: &Pod) -> Option<usize> {
        let Ok(Some(set)) = self.replica_set(pod) else { return None };
        self.census(pod)?.place(pod, set)
    }

    fn replica_set(&self, pod: &Pod) -> Lookup<'v, ReplicaSet> {
        if self.cx.facts.is_live() {
            live_replica_set(pod, self.cx)
        } else {
            Ok(find_replica_set(pod, self.sets()?))
        }
    }

    fn sets(&self) -> Result<&[&'v ReplicaSet], Unknown> {
        let sets = self.sets.get_or_init(|| {
            let query = self.selected(Resource::ReplicaSet);
            if self.cx.facts.is_live() { self.cx.facts.list(query) } else { self.cx.facts.watched(query) }
        });
        sets.as_deref().map_err(Unknown::clone)
    }

    fn selected(&self, resource: Resource) -> Query {
        Query::selected(resource, &self.deployment.meta.namespace, &self.deployment.spec.selector)
    }

    fn censuses(&self) -> &HashMap<&'v str, Census<'v>> {
        self.censuses.get_or_init(|| censuses(self.pods, self.preference, self.cx))
    }

    fn census(&self, pod: &Pod) -> Option<&Census<'v>> {
        self.censuses().get(replica_set_uid(pod)?)
    }

    fn listed_census(&self, set: &ReplicaSet) -> Result<Option<&Census<'v>>, Unknown> {
        let listed = self.listed_censuses.get_or_init(|| {
            Ok(censuses(&self.cx.facts.list(self.selected(Resource::Pod))?, self.preference, self.cx))
        });
        Ok(listed.as_ref().map_err(Unknown::clone)?.get(set.meta.uid.as_str()))
    }

    fn count_serving(&self) -> HashMap<&'v str, usize> {
        let mut counts = HashMap::default();
        for pod in self.pods {
            let stays = !pod.has_left_replica_set() && !pod.hold().hook_has_begun();
            if stays && pod.is_available(self.deployment.spec.min_ready(), self.cx.now) {
                *counts.entry(replica_set_uid(pod).unwrap_or_default()).or_default() += 1;
            }
        }
        counts
    }
}
