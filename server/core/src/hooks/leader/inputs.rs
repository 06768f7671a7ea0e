//! What the leader knows at the start of a plan, besides its cache and its memory.

use std::collections::{BTreeMap, BTreeSet};

use compact_str::CompactString;

use crate::hooks::call::{CallId, CallOutcome};
use crate::k8s::object::Pod;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Inputs {
    pub changed: Changed,
    /// The calls that have been started.
    pub calls: BTreeMap<CallId, CallOutcome>,
    /// The cache has been seen to show every hook that an earlier leader began in the namespace, and no write has been
    /// lost since.
    pub is_cache_current: bool,
    /// An uninstall waits for the hooks that run.
    pub starts_no_hooks: bool,
}

/// What has changed since the unit's last plan, if that was carried out in full. The default is nothing but the time.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Changed {
    everything: bool,
    /// By name.
    pods: BTreeSet<CompactString>,
    /// A held pod has left the cache without terminating, as when someone takes its label off.
    pub(super) has_lost_a_pod: bool,
}

impl Changed {
    pub fn everything() -> Self {
        Self { everything: true, ..Self::default() }
    }

    pub(super) fn pod(pod: &Pod) -> Self {
        Self { pods: [pod.meta.name.clone()].into(), ..Self::default() }
    }

    pub fn merge(&mut self, other: Self) {
        self.everything |= other.everything;
        self.has_lost_a_pod |= other.has_lost_a_pod;
        if self.everything {
            self.pods.clear();
        } else {
            self.pods.extend(other.pods);
        }
    }

    pub(super) fn includes(&self, pod: &Pod) -> bool {
        self.everything || self.pods.contains(&pod.meta.name)
    }
}
