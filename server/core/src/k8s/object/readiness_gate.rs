//! The readiness gates of a pod or of a pod template.

use compact_str::CompactString;
use serde::Deserialize;

use crate::k8s::names::load_balancers::{AWS_GATE_PREFIX, GKE_GATE};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct ReadinessGate {
    pub(super) condition_type: CompactString,
}

/// Whether AWS's or GKE's load balancer sends requests to the pod's own address.
pub(super) fn is_load_balanced(gates: &[ReadinessGate]) -> bool {
    gates
        .iter()
        .any(|gate| gate.condition_type.starts_with(AWS_GATE_PREFIX) || gate.condition_type == GKE_GATE)
}
