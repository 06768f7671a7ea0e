//! One ReplicaSet's pods, in the order in which a surplus takes them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use crate::config::Reason;
use crate::engine::Context;
use crate::hooks::hold::{self, Phase, State, Via, WaitingFor};
use crate::k8s::names::REPLICAS;
use crate::k8s::object::{Pod, ReplicaSet};

#[derive(Default)]
pub(super) struct Census {
    pub(super) has_restoring: bool,
    /// When its newest pod was made, and its Deployment's size then.
    pub(super) newest: (Option<Timestamp>, Reverse<Option<usize>>),
    /// Why a surplus has left, if one has.
    pub(super) left_for: Option<Reason>,
    /// By UID, how many pods go before each.
    pub(super) ranks: BTreeMap<String, usize>,
    /// The ranks of those that are restoring and do not serve yet.
    coming_back: Vec<usize>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Order {
    Begun(Reverse<State>, Timestamp),
    /// The write that starts its hook may yet be made.
    MayHaveBegun,
    /// The controller takes such a pod first, whatever Holdfast does. Of those, its own choice goes first.
    Unready(Reverse<bool>),
    /// Where a pod has come back, the one that was made meanwhile is to go.
    Newest(Reverse<Option<Timestamp>>, bool),
    /// Of those too, the controller's choice goes first.
    Idle(Reverse<bool>),
    /// The controller's choice, and then those whose request may hide that. Blocked pods go last.
    Asked(bool, WaitingFor, Timestamp),
    Other,
}

impl Census {
    /// Of the active pods that the ReplicaSet has, or that have left it.
    pub(super) fn new(pods: Vec<&Pod>, idle: &BTreeSet<String>, cx: Context<'_>) -> Self {
        let size = |pod: &Pod| Reverse(pod.meta.annotation(REPLICAS).and_then(|size| size.parse().ok()));
        let newest = pods.iter().map(|it| (it.meta.creation_timestamp, size(it))).max().unwrap_or_default();
        let mut pods: Vec<_> = pods.into_iter().map(|pod| (pod, Phase::of(pod, cx.now))).collect();
        let has_restoring = pods.iter().any(|(_, phase)| phase.restoring().is_some());
        let left_for = pods.iter().find_map(|(_, it)| it.request().filter(|_| it.is_surplus())?.reason);
        pods.retain(|(pod, _)| !hold::has_left_replica_set(pod));
        pods.sort_by_key(|(pod, phase)| match phase.held() {
            Some((it, state, _)) if phase.begun().is_some() => Order::Begun(Reverse(state), it.since),
            Some(_) if cx.facts.failed_write(pod, cx.now).is_some() => Order::MayHaveBegun,
            _ if !pod.is_ready && !hold::is_affected(pod) => Order::Unready(Reverse(hold::is_held(pod))),
            _ if has_restoring => Order::Newest(Reverse(pod.meta.creation_timestamp), hold::is_affected(pod)),
            _ if idle.contains(&pod.meta.uid) => Order::Idle(Reverse(hold::is_held(pod))),
            Some((it, _, waits_for)) => Order::Asked(it.via != Via::Controller, waits_for, it.since),
            None => Order::Other,
        });
        let serves = |pod: &Pod| pod.is_ready && pod.in_service != Some(false) && !hold::is_cancel_due(pod);
        let coming = (0..pods.len()).filter(|at| pods[*at].1.restoring().is_some() && !serves(pods[*at].0));
        let ranks = pods.iter().enumerate().map(|(rank, (pod, _))| (pod.meta.uid.clone(), rank)).collect();
        Self { has_restoring, newest, left_for, ranks, coming_back: coming.collect() }
    }

    pub(super) fn surplus(&self, set: &ReplicaSet) -> usize {
        self.ranks.len().saturating_sub(set.spec.replicas())
    }

    /// The size that `set` would need in order to keep `pod`, if that is among its surplus. No pod gives way to
    /// one that does not serve yet.
    pub(super) fn place(&self, pod: &Pod, set: &ReplicaSet) -> Option<usize> {
        let (rank, surplus) = (*self.ranks.get(&pod.meta.uid)?, self.surplus(set));
        let awaited = self.coming_back.len() - self.coming_back.partition_point(|rank| *rank < surplus);
        (rank + if hold::has_begun(pod) { 0 } else { awaited } < surplus).then_some(self.ranks.len() - rank)
    }
}
