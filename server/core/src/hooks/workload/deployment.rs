//! Kubernetes' ReplicaSet controller, as a Deployment drives it.
//!
//! It picks other pods each time that a deletion is refused, and counts a held pod as one that stays. So the
//! leader picks each ReplicaSet's surplus, takes it out of the ReplicaSet, and deletes each pod after its hook.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};

use super::census::Census;
use super::controller::{Budget, Controller};
use super::deployment_pod::home;
use crate::config::Reason;
use crate::engine::Context;
use crate::facts::{Lookup, Query, Unknown};
use crate::hooks::hold::{self, Membership, Phase, Via};
use crate::k8s::object::{Deployment, Key, Pod, ReplicaSet, Resource};

/// With a census of the cached pods of each ReplicaSet, and the UIDs of the pods that have said that they are idle.
pub(crate) struct Replicas<'a>(
    pub(crate) &'a Deployment,
    pub(super) OnceCell<BTreeMap<Key, Census>>,
    pub(super) BTreeSet<String>,
);

impl<'a> Controller<'a> for Replicas<'a> {
    fn removal_reason(&self, pod: &Pod, cx: Context<'_>) -> Result<Option<Reason>, Unknown> {
        let (set, phase) = (self.replica_set(pod, cx)?, Phase::of(pod, cx.now));
        let told = phase.request().filter(|request| request.via == Via::Controller).and_then(|it| it.reason);
        if let Some(Membership::Surplus(place)) = phase.request().map(|request| request.membership) {
            return Ok(told.filter(|_| set.is_none_or(|set| set.spec.replicas() < place)));
        }
        let set = set.filter(|_| !hold::has_left_replica_set(pod));
        let Some((set, cached)) = set.zip(self.census(pod, cx)) else { return Ok(None) };
        // Pods that Holdfast has yet to mark are in no cache.
        let is_short = cx.facts.is_live() && cached.ranks.len() < set.status.replicas;
        let all = Query::selected(Resource::Pod, &pod.meta.namespace, &self.0.spec.selector);
        let listed =
            is_short.then(|| cx.facts.list(all).map(|pods| censuses(pods, &self.2, cx))).transpose()?;
        let census = listed.as_ref().and_then(|all| all.get(&home(pod)?.0)).unwrap_or(cached);
        // A request beyond the surplus only waits. To cancel it would wake the controller, which would ask again.
        let waits = census.surplus(set) > 0 && !hold::has_begun(pod);
        let is_wanted = waits || census.place(pod, set).is_some();
        is_wanted.then(|| told.map_or_else(|| self.reason(set, census, cx), Ok)).transpose()
    }

    fn reason_for_asking(&self, pod: &Pod, cx: Context<'_>) -> Result<Option<Reason>, Unknown> {
        let (set, none) = (self.replica_set(pod, cx.live())?, Census::default());
        let census = self.census(pod, cx).unwrap_or(&none);
        // With no surplus left, it has yet to see the last one leave.
        let repeated = |set| census.left_for.filter(|_| census.surplus(set) == 0);
        set.map(|set| repeated(set).map_or_else(|| self.reason(set, census, cx.live()), Ok)).transpose()
    }

    /// A PodDisruptionBudget counts a pod that is leaving as healthy for as long as it is Ready.
    fn needs_leader(&self, pod: &Pod, via: Via, cx: Context<'_>) -> bool {
        let is_miscounted = |it: &Pod| it.is_ready && hold::is_leaving(it) && it.meta.uid != pod.meta.uid;
        via == Via::Eviction && self.pods(cx).any(is_miscounted)
    }

    /// The controller would pick the pod that has come back, as the one that has been Ready for the least time.
    /// And it knows nothing of which pods are idle.
    fn is_unasked_surplus(&self, pod: &Pod, _: &[&Pod], cx: Context<'_>) -> bool {
        let is_better = |census: &Census| census.has_restoring || self.2.contains(&pod.meta.uid);
        self.census(pod, cx).is_some_and(is_better) && self.place(pod, cx).is_some()
    }

    fn budget<'s>(&'s self, pods: &'s [&'a Pod], cx: Context<'a>) -> Budget<'s> {
        Box::new(move |pod, starting| match self.replica_set(pod, cx) {
            _ if hold::has_left_replica_set(pod) => true,
            Ok(_) => self.place(pod, cx).is_some(),
            Err(_) => starting.is_empty() && !pods.iter().any(|pod| pod.is_active() && hold::has_begun(pod)),
        })
    }
}

impl Replicas<'_> {
    /// See [`Census::place`].
    pub(crate) fn place(&self, pod: &Pod, cx: Context<'_>) -> Option<usize> {
        self.census(pod, cx)?.place(pod, self.replica_set(pod, cx).ok()??)
    }

    /// Whether the ReplicaSet has yet to count its pods without `pod`, and so may have a deletion of it on the way.
    /// That would succeed on a terminating pod, and the ReplicaSet would then do nothing for 5 minutes.
    pub(crate) fn may_still_ask_for(&self, pod: &Pod, cx: Context<'_>) -> bool {
        let members = self.census(pod, cx).map_or(0, |census| census.ranks.len());
        self.replica_set(pod, cx).ok().flatten().is_some_and(|set| set.status.replicas > members)
    }

    /// The one that controls `pod` or that it has left, unless that is going.
    pub(super) fn replica_set<'c>(&self, pod: &Pod, cx: Context<'c>) -> Lookup<'c, ReplicaSet> {
        let Some((key, uid)) = home(pod) else { return Ok(None) };
        let sets = if cx.facts.is_live() { Vec::from_iter(cx.facts.get(&key)?) } else { self.sets(cx)? };
        let found = sets.into_iter().find(|set| set.meta.name == key.name && set.meta.uid == uid);
        Ok(found.filter(|set| !set.meta.is_terminating()))
    }

    /// A rollout scales a ReplicaSet to less than the whole, but so does a scale-down in mid-rollout. That one
    /// shows in more pods than the Deployment may now have, none of which was made at its present size.
    fn reason(&self, set: &ReplicaSet, census: &Census, cx: Context<'_>) -> Result<Reason, Unknown> {
        let (all, desired) = (|| self.1.get().into_iter().flat_map(BTreeMap::values), self.0.spec.replicas());
        let has_too_many = all().map(|it| it.ranks.len()).sum::<usize>() > desired + self.0.max_surge();
        let has_shrunk =
            has_too_many && all().map(|it| it.newest).max().and_then(|it| it.1.0) > Some(desired);
        // A rollback makes an old ReplicaSet the newest, and `Recreate` makes no new one until the old is empty.
        let is_unscaled = self.0.recreates() || census.newest.1.0 == Some(desired);
        let may_roll = set.is_being_replaced() && !self.0.spec.paused && census.ranks.len() <= desired;
        let rolls = may_roll && !has_shrunk && (is_unscaled || !set.is_newest_of(&self.sets(cx)?));
        Ok(if rolls { Reason::Rollout } else { Reason::ScaleDown })
    }

    fn sets<'c>(&self, cx: Context<'c>) -> Result<Vec<&'c ReplicaSet>, Unknown> {
        let query = Query::selected(Resource::ReplicaSet, &self.0.meta.namespace, &self.0.spec.selector);
        if cx.facts.is_live() { cx.facts.list(query) } else { cx.facts.watched(query) }
    }

    fn pods<'c>(&self, cx: Context<'c>) -> impl Iterator<Item = &'c Pod> {
        let hooked = cx.hooked_pods(Some(&self.0.meta.namespace));
        hooked.filter(|pod| pod.is_active() && self.0.spec.selector.matches(&pod.meta.labels))
    }

    fn census(&self, pod: &Pod, cx: Context<'_>) -> Option<&Census> {
        self.1.get_or_init(|| censuses(self.pods(cx).collect(), &self.2, cx)).get(&home(pod)?.0)
    }
}

fn censuses(pods: Vec<&Pod>, idle: &BTreeSet<String>, cx: Context<'_>) -> BTreeMap<Key, Census> {
    let mut sets = BTreeMap::<_, Vec<_>>::new();
    let homes = pods.into_iter().filter(|pod| pod.is_active()).filter_map(|pod| Some((home(pod)?.0, pod)));
    homes.for_each(|(set, pod)| sets.entry(set).or_default().push(pod));
    sets.into_iter().map(|(set, pods)| (set, Census::new(pods, idle, cx))).collect()
}
