//! PodDisruptionBudgets.

use compact_str::CompactString;
use serde::Deserialize;

use super::daemon_set::Amount;
use super::{Meta, Pod};
use crate::k8s::selector::Selector;

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct DisruptionBudget {
    #[serde(rename = "metadata")]
    pub(crate) meta: Meta,
    spec: Spec,
    status: Option<Room>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    selector: Option<Selector>,
    min_available: Option<Amount>,
    max_unavailable: Option<Amount>,
    unhealthy_pod_eviction_policy: CompactString,
}

/// A budget's status.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Room {
    pub(crate) current_healthy: usize,
    pub(crate) desired_healthy: usize,
    pub(crate) disruptions_allowed: usize,
}

impl Room {
    pub(crate) fn of(current_healthy: usize, desired_healthy: usize) -> Self {
        let disruptions_allowed = current_healthy.saturating_sub(desired_healthy);
        Self { current_healthy, desired_healthy, disruptions_allowed }
    }
}

impl DisruptionBudget {
    /// No selector covers no pod, and an empty one covers all.
    pub(crate) fn selector(&self) -> Option<&Selector> {
        self.spec.selector.as_ref()
    }

    pub(crate) fn covers(&self, pod: &Pod) -> bool {
        self.selector().is_some_and(|selector| selector.matches(&pod.meta.labels))
    }

    /// The API server's test of an eviction, after `taken` others.
    pub(crate) fn allows_evicting(&self, pod: &Pod, room: Room, taken: usize) -> bool {
        !self.counts_evicting(pod, room) || taken < room.disruptions_allowed
    }

    /// Whether evicting `pod` takes up room.
    pub(crate) fn counts_evicting(&self, pod: &Pod, room: Room) -> bool {
        pod.is_ready || !self.lets_unready_pods_go(room)
    }

    pub(crate) fn desired_healthy(&self) -> usize {
        self.status.map_or(0, |room| room.desired_healthy)
    }

    /// `None` in a manifest that has no status.
    pub(crate) fn room(&self) -> Option<Room> {
        self.status
    }

    /// The status that the disruption controller would write, if these were all the pods that it expects.
    pub(crate) fn room_among(&self, covered: &[&Pod]) -> Room {
        let total = covered.len();
        let current_healthy = covered.iter().filter(|pod| pod.is_active() && pod.is_ready).count();
        let desired_healthy = match (&self.spec.min_available, &self.spec.max_unavailable) {
            (Some(least), _) => least.of(total),
            (None, Some(most)) => total.saturating_sub(most.of(total)),
            (None, None) => 0,
        };
        Room::of(current_healthy, desired_healthy)
    }

    /// Whether the API server may evict a Ready pod, but not the same pod once it is unready.
    pub(crate) fn keeps_unready_pods(&self) -> bool {
        !self.lets_unready_pods_go(Room::of(self.desired_healthy(), self.desired_healthy()))
    }

    /// Whether a pod that is not Ready may be evicted without taking up room.
    pub(crate) fn lets_unready_pods_go(&self, room: Room) -> bool {
        self.spec.unhealthy_pod_eviction_policy == "AlwaysAllow"
            || (room.desired_healthy > 0 && room.current_healthy >= room.desired_healthy)
    }
}
