//! Nodes and namespaces.

use jiff::Timestamp;
use serde::Deserialize;

use super::{Condition, Meta};
use crate::k8s::names::autoscalers::{CLUSTER_AUTOSCALER_TAINT, KARPENTER_TAINT};
use crate::k8s::names::{RELEASE_AT, kubeedge, openyurt};
use crate::k8s::taint::Taint;
use crate::text::time;

/// What a kubelet reports until it has first heard from its container runtime.
const FIRST_CHECKS: [&str; 2] = ["may not have completed yet", "pleg has yet to be successful"];

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(from = "Wire")]
pub struct Node {
    pub meta: Meta,
    pub(crate) is_ready: bool,
    /// Not Ready, but only until a kubelet that has just started has made its first checks.
    pub(crate) is_kubelet_starting: bool,
    pub(crate) is_cordoned: bool,
    pub(crate) taints: Box<[Taint]>,
}

impl Node {
    /// Cordoned, or tainted by an autoscaler that is about to remove it. The chart's `holdfast.isOutOfService` agrees.
    pub fn is_out_of_service(&self) -> bool {
        self.is_cordoned || self.has_taint(KARPENTER_TAINT) || self.has_taint(CLUSTER_AUTOSCALER_TAINT)
    }

    pub(crate) fn has_taint(&self, key: &str) -> bool {
        self.taints.iter().any(|taint| taint.key == key)
    }

    /// When its removal began. The value of the cluster autoscaler's taint is a Unix time.
    pub(crate) fn leaving_since(&self) -> Option<Timestamp> {
        let taint = self.taints.iter().find(|taint| taint.key == CLUSTER_AUTOSCALER_TAINT);
        let tainted = taint.and_then(|taint| Timestamp::from_second(taint.value.parse().ok()?).ok());
        tainted.or(self.meta.deletion_timestamp)
    }

    pub(crate) fn release_at(&self) -> Option<Result<Timestamp, time::Error>> {
        self.meta
            .annotation(RELEASE_AT)
            .map(|at| if at == "now" { Ok(Timestamp::MIN) } else { time::parse(at) })
    }

    /// KubeEdge wants the label to be empty: `"true"` does not make an edge node.
    pub(crate) fn is_edge(&self) -> bool {
        self.meta.label(kubeedge::EDGE) == Some("")
    }

    /// Whether KubeEdge or OpenYurt takes it for an edge node.
    pub(crate) fn is_at_the_edge(&self) -> bool {
        self.is_edge() || self.meta.label(openyurt::EDGE_WORKER) == Some("true")
    }

    /// Kruise makes no NodeImage for such a node, so its jobs pass over it.
    pub(crate) fn is_virtual(&self) -> bool {
        self.meta.label("type") == Some("virtual-kubelet")
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Namespace {
    #[serde(default, rename = "metadata")]
    pub(crate) meta: Meta,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Wire {
    metadata: Meta,
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    unschedulable: bool,
    taints: Box<[Taint]>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    conditions: Vec<Condition>,
}

impl From<Wire> for Node {
    fn from(Wire { metadata, spec, status }: Wire) -> Self {
        let ready = Condition::find(&status.conditions, "Ready");
        let is_starting = |ready: &Condition| {
            ready.status == "False" && FIRST_CHECKS.iter().any(|check| ready.message.contains(check))
        };
        Self {
            meta: metadata,
            is_ready: ready.is_some_and(Condition::is_true),
            is_kubelet_starting: ready.is_some_and(is_starting),
            is_cordoned: spec.unschedulable,
            taints: spec.taints,
        }
    }
}
