//! Each of Holdfast's keys, and where it belongs.

use crate::k8s::names::{
    ALLOW_MISSING_NODES, AUTHORS_COST, BLOCKED_SINCE, CANCEL, EFFECTIVE, EVICTIONS, FAILURE_POLICY,
    HELD_SINCE, HOLD, HOOKED, INJECTED, MARKER, OVERRIDES, PRE_DELETE, PRE_STOP, PROTECT, PROTECT_REASON,
    PROTECT_UNTIL, RELEASE_AT, REPLICA_SET, REPLICAS, RESTORING, STATE, TOLD_AUTOSCALERS, UNBLOCKED_AT,
};
use crate::k8s::object::Meta;

#[derive(Clone, Copy, Debug, PartialEq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub(super) enum Map {
    Labels,
    Annotations,
}

impl Map {
    pub(super) fn of(self, meta: &Meta) -> impl Iterator<Item = (&str, &str)> {
        let map = match self {
            Self::Labels => Some(&meta.labels),
            Self::Annotations => meta.annotations.as_ref().map(|annotations| &annotations.0),
        };
        map.into_iter().flat_map(|map| map.iter())
    }

    pub(super) fn has(self, meta: &Meta, key: &str, value: &str) -> bool {
        self.of(meta).any(|pair| pair == (key, value))
    }
}

/// What a piece of metadata describes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Place {
    /// A pod or a pod template whose hook is its workload's.
    PodOfWorkload,
    /// Any other pod or pod template.
    Pod,
    Workload,
    Namespace,
    Node,
    PrepullJob,
}

pub(super) struct Known {
    pub(super) key: &'static str,
    pub(super) map: Map,
    pub(super) places: &'static [Place],
    /// The same, for a message.
    pub(super) home: &'static str,
    /// The chart's `_keys.tpl` sends no request for these, and none is suggested.
    pub(super) is_output: bool,
}

const fn on_pods(key: &'static str, map: Map) -> Known {
    Known {
        key,
        map,
        places: &[Place::Pod, Place::PodOfWorkload],
        home: "a pod or a pod template",
        is_output: false,
    }
}

const fn on_workloads(key: &'static str, map: Map) -> Known {
    Known {
        key,
        map,
        places: &[Place::Workload],
        home: "a DaemonSet, Deployment or StatefulSet",
        is_output: false,
    }
}

pub(super) const KNOWN: &[Known] = &[
    on_pods(PROTECT, Map::Labels),
    on_pods(PROTECT_REASON, Map::Annotations),
    on_pods(PROTECT_UNTIL, Map::Annotations),
    // Holdfast writes "true", and a user writes "false".
    on_pods(HOOKED, Map::Labels),
    Known {
        places: &[Place::Workload, Place::Namespace, Place::Pod],
        home: "a DaemonSet, Deployment, StatefulSet or namespace, or of another owner's pod",
        ..on_workloads(PRE_DELETE, Map::Labels)
    },
    Known {
        places: &[Place::Workload, Place::Pod],
        home: "a DaemonSet, Deployment or StatefulSet, or of another owner's pod",
        ..on_workloads(OVERRIDES, Map::Annotations)
    },
    Known {
        key: ALLOW_MISSING_NODES,
        map: Map::Annotations,
        places: &[Place::PrepullJob],
        home: "one of Kruise's prepull jobs",
        is_output: false,
    },
    Known { places: &[Place::Namespace], home: "a namespace", ..on_pods(EVICTIONS, Map::Labels) },
    Known { places: &[Place::Node], home: "a node", ..on_pods(RELEASE_AT, Map::Annotations) },
    Known { is_output: true, places: &[Place::Node, Place::Pod], ..on_pods(BLOCKED_SINCE, Map::Annotations) },
    Known { is_output: true, places: &[Place::Node, Place::Pod], ..on_pods(UNBLOCKED_AT, Map::Annotations) },
    Known { is_output: true, ..on_pods(TOLD_AUTOSCALERS, Map::Labels) },
    Known { is_output: true, ..on_pods(FAILURE_POLICY, Map::Labels) },
    Known { is_output: true, ..on_pods(MARKER, Map::Labels) },
    Known { is_output: true, ..on_pods(STATE, Map::Labels) },
    Known { is_output: true, ..on_pods(HOLD, Map::Annotations) },
    Known { is_output: true, ..on_pods(RESTORING, Map::Annotations) },
    Known { is_output: true, ..on_pods(REPLICAS, Map::Annotations) },
    Known { is_output: true, ..on_pods(PRE_STOP, Map::Annotations) },
    Known { is_output: true, ..on_pods(CANCEL, Map::Annotations) },
    Known { is_output: true, ..on_pods(AUTHORS_COST, Map::Annotations) },
    Known { is_output: true, ..on_pods(REPLICA_SET, Map::Annotations) },
    Known { is_output: true, ..on_pods(HELD_SINCE, Map::Annotations) },
    Known {
        is_output: true,
        places: &[Place::Workload, Place::Pod],
        ..on_workloads(EFFECTIVE, Map::Annotations)
    },
    Known { is_output: true, ..on_workloads(INJECTED, Map::Annotations) },
];

#[cfg(test)]
mod tests {
    use super::*;
    use crate::k8s::names::{IN_SERVICE, PREFIX};

    #[test]
    fn every_key_that_holdfast_names_is_known() {
        let texts = include_str!("../../k8s/names.rs").split('"');
        let keys = texts.filter(|text| text.starts_with(PREFIX) && ![PREFIX, IN_SERVICE].contains(text));
        let mut named: Vec<_> = keys.collect();
        let mut known: Vec<_> = KNOWN.iter().map(|known| known.key).collect();
        named.sort_unstable();
        known.sort_unstable();
        assert_eq!(named, known);
    }
}
