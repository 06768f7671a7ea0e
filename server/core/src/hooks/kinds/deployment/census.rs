//! One ReplicaSet's pods, in the order in which a surplus takes them.

use std::cmp::Reverse;

use foldhash::HashMap;
use jiff::Timestamp;

use super::ownership::replica_set_uid;
use crate::config::Reason;
use crate::engine::Context;
use crate::facts::Precedence;
use crate::hold::{State, Via, WaitingFor};
use crate::hooks::kinds::seam::Preference;
use crate::k8s::names::{HOOKED, REPLICAS};
use crate::k8s::object::{Pod, ReplicaSet};
use crate::rules::protect::is_protected;

#[derive(Default)]
pub(super) struct Census<'a> {
    /// By UID, how many members go before each.
    ranks: HashMap<&'a str, usize>,
    /// The ranks of the members that are restoring and do not serve yet, in order.
    coming_back: Vec<usize>,
    pub(super) has_restoring: bool,
    /// The controller has asked for a pod that goes last because it is protected.
    pub(super) spares_a_pod: bool,
    pub(super) newest: NewestPod,
    /// Why a surplus has left, if one has.
    pub(super) left_for: Option<Reason>,
}

/// Of pods that were made in the same second, the one made for the smaller Deployment counts as newer.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct NewestPod {
    created: Option<Timestamp>,
    deployment_size: Reverse<Option<usize>>,
}

impl NewestPod {
    fn of(pod: &Pod) -> Self {
        let size = pod.meta.annotation(REPLICAS).and_then(|size| size.parse().ok());
        Self { created: pod.meta.creation_timestamp, deployment_size: Reverse(size) }
    }

    /// How many replicas the Deployment had when the pod was made.
    pub(super) fn deployment_size(self) -> Option<usize> {
        self.deployment_size.0
    }
}

/// The first goes first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Order {
    HookHasBegun {
        state: Reverse<State>,
        since: Timestamp,
    },
    /// A write to it has failed. That write may yet start its hook, or Holdfast may have gone on to delete it.
    MayHaveBeenTaken(Precedence),
    /// The controller takes such a pod first, and a rollout counts on that.
    Unready {
        is_unasked: bool,
    },
    /// Where a pod has come back, the one that was made meanwhile is to go.
    Newest {
        created: Reverse<Option<Timestamp>>,
        has_come_back: bool,
    },
    Idle {
        is_unasked: bool,
    },
    /// The controller's choice, and then the pods whose request may hide that. Blocked pods go last.
    Asked {
        is_someone_elses: bool,
        waiting_for: WaitingFor,
        since: Timestamp,
    },
    Unasked,
    Protected {
        is_busy: bool,
        is_unasked: bool,
    },
    /// Its hook is overridden, so Holdfast cannot pick it. The controller still can.
    Overridden,
}

/// What the order of one ReplicaSet's pods depends on, besides each pod.
struct Ranking<'a> {
    preference: &'a Preference,
    has_restoring: bool,
    is_in_rollout: bool,
    cx: Context<'a>,
}

impl Ranking<'_> {
    fn order(&self, pod: &Pod) -> Order {
        let phase = pod.hold();
        let is_unasked = phase.request().is_none();
        let is_unready = !pod.is_ready && !phase.hook_has_begun_or_is_restoring();
        let is_spared = !self.preference.controller_chooses && is_protected(pod, self.cx).unwrap_or(true);
        match phase.held() {
            Some((request, state, _)) if phase.hook_has_begun() => {
                Order::HookHasBegun { state: Reverse(state), since: request.since }
            }
            Some(_) if let Some(failure) = self.cx.facts.failed_write(pod, self.cx.now) => {
                Order::MayHaveBeenTaken(failure.precedence(self.cx.now))
            }
            _ if is_unready && (self.is_in_rollout || !is_spared) => Order::Unready { is_unasked },
            _ if is_spared => Order::Protected { is_busy: !self.is_idle(pod), is_unasked },
            None if pod.meta.label(HOOKED) == Some("false") => Order::Overridden,
            _ if self.has_restoring => Order::Newest {
                created: Reverse(pod.meta.creation_timestamp),
                has_come_back: phase.restoring().is_some(),
            },
            _ if self.is_idle(pod) => Order::Idle { is_unasked },
            Some((request, _, waiting_for)) => Order::Asked {
                is_someone_elses: request.via != Via::Controller || request.is_holdfasts_own(),
                waiting_for,
                since: request.since,
            },
            None => Order::Unasked,
        }
    }

    fn is_idle(&self, pod: &Pod) -> bool {
        !self.preference.controller_chooses && self.preference.idle.contains(&pod.meta.uid)
    }
}

/// A census for each ReplicaSet that has active pods among `pods`, by its UID.
pub(super) fn censuses<'a>(
    pods: &[&'a Pod],
    preference: &Preference,
    cx: Context<'_>,
) -> HashMap<&'a str, Census<'a>> {
    let mut by_set = HashMap::<&str, Vec<&Pod>>::default();
    for pod in pods.iter().filter(|pod| pod.is_active()) {
        by_set.entry(replica_set_uid(pod).unwrap_or_default()).or_default().push(pod);
    }
    let has_members = |pods: &&Vec<&Pod>| pods.iter().any(|pod| !pod.has_left_replica_set());
    let is_in_rollout = by_set.values().filter(has_members).count() > 1;
    let census = |pods: Vec<&'a Pod>| {
        let has_restoring = pods.iter().any(|pod| pod.hold().restoring().is_some());
        Census::new(&pods, &Ranking { preference, has_restoring, is_in_rollout, cx })
    };
    by_set.into_iter().map(|(uid, pods)| (uid, census(pods))).collect()
}

impl<'a> Census<'a> {
    /// `pods` are the ReplicaSet's members, and those that have left it.
    fn new(pods: &[&'a Pod], ranking: &Ranking<'_>) -> Self {
        let members = pods.iter().filter(|pod| !pod.has_left_replica_set());
        let mut members = Vec::from_iter(members.map(|pod| (ranking.order(pod), *pod)));
        members.sort_by(|(order, _), (other_order, _)| order.cmp(other_order));

        let mut census = Self {
            has_restoring: ranking.has_restoring,
            newest: pods.iter().map(|pod| NewestPod::of(pod)).max().unwrap_or_default(),
            left_for: pods
                .iter()
                .find_map(|pod| pod.hold().request().filter(|request| request.is_surplus())?.reason),
            ..Self::default()
        };
        for (rank, (order, pod)) in members.into_iter().enumerate() {
            census.ranks.insert(&pod.meta.uid, rank);
            census.spares_a_pod |= matches!(order, Order::Protected { is_unasked: false, .. });
            let serves = pod.is_ready && pod.in_service != Some(false) && !pod.hold().awaits_cancel();
            if pod.hold().restoring().is_some() && !serves {
                census.coming_back.push(rank);
            }
        }
        census
    }

    pub(super) fn members(&self) -> usize {
        self.ranks.len()
    }

    pub(super) fn surplus(&self, set: &ReplicaSet) -> usize {
        self.members().saturating_sub(set.spec.replicas())
    }

    /// The size that `set` would need in order to keep `pod`, if that is among its surplus.
    pub(super) fn place(&self, pod: &Pod, set: &ReplicaSet) -> Option<usize> {
        let rank = *self.ranks.get(pod.meta.uid.as_str())?;
        let surplus = self.surplus(set);
        // No pod gives way to one that stays and does not serve yet.
        let staying_and_not_serving =
            self.coming_back.len() - self.coming_back.partition_point(|rank| *rank < surplus);
        let must_wait_for = if pod.hold().hook_has_begun() { 0 } else { staying_and_not_serving };
        (rank + must_wait_for < surplus).then_some(self.members() - rank)
    }
}
