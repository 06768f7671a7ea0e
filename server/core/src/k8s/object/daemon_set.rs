//! Kubernetes' and Kruise's DaemonSets, which share one view, and their revisions.

use std::collections::BTreeMap;

use compact_str::CompactString;
use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer};

use super::container::ContainerSpec;
use super::readiness_gate::{ReadinessGate, is_load_balanced};
use super::template::TemplateMeta;
use super::{Key, Meta, Node, Pod, Ports, Resource};
use crate::k8s::affinity::{Affinity, Placement};
use crate::k8s::labels::Labels;
use crate::k8s::names::kubernetes::{POD_TEMPLATE_GENERATION, TEMPLATE_GENERATION};
use crate::k8s::selector::Selector;
use crate::k8s::taint::{self, Toleration};
use crate::text::Duration;

#[derive(Clone, Debug, PartialEq)]
pub struct DaemonSet {
    pub(crate) resource: Resource,
    pub(crate) meta: Meta,
    pub(crate) selector: Selector,
    /// The template's. The controller overwrites a pod's own affinity with its node's name.
    pub(crate) placement: Placement,
    pub(crate) ports: Ports,
    pub(crate) is_load_balanced: bool,
    pub(crate) strategy: Strategy,
    pub(crate) min_ready: Duration,
    /// Kruise's `spec.lifecycle`.
    pub(crate) lifecycle: Option<Lifecycle>,
    /// Whether its controller has acted on this spec.
    pub(crate) is_observed: bool,
    /// The nodes that should run a pod, and the nodes that have one, by its controller's last count.
    pub(crate) desired: usize,
    pub(crate) scheduled: usize,
    pub(crate) pod_template: TemplateMeta,
    /// The hash of the present template, in Kruise's status.
    pub(crate) update_revision: CompactString,
    node_name: CompactString,
    tolerations: Vec<Toleration>,
    is_on_host_network: bool,
}

/// How pods are replaced, with percentages already turned into counts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Strategy {
    OnDelete,
    /// An old pod goes, and then its replacement starts.
    Replace {
        max_unavailable: usize,
    },
    /// The replacement starts first.
    Surge {
        max_surge: usize,
    },
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Lifecycle {
    pub(crate) pre_delete: Option<PreDeleteLifecycle>,
    #[serde(flatten)]
    pub(crate) others: BTreeMap<String, IgnoredAny>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct PreDeleteLifecycle {
    pub(crate) labels_handler: Option<Labels>,
    pub(crate) mark_pod_not_ready: Option<bool>,
    #[serde(flatten)]
    pub(crate) others: BTreeMap<String, IgnoredAny>,
}

impl DaemonSet {
    pub(crate) fn key(&self) -> Key {
        self.meta.key(self.resource)
    }

    pub(crate) fn is_kruise(&self) -> bool {
        self.resource == Resource::KruiseDaemonSet
    }

    /// Whether a rollout starts a node's new pod before it removes the old one.
    pub(crate) fn surges(&self) -> bool {
        matches!(self.strategy, Strategy::Surge { .. })
    }

    pub(crate) fn template_generation(&self) -> Option<&str> {
        self.meta.annotation(TEMPLATE_GENERATION)
    }

    /// Whether `pod` was made from this version of the template, as far as the pod tells.
    pub(crate) fn has_made(&self, pod: &Pod) -> bool {
        self.is_kruise() || self.template_generation() == pod.meta.label(POD_TEMPLATE_GENERATION)
    }

    /// Whether the controller would keep a pod on `node`.
    pub(crate) fn fits(&self, node: &Node) -> bool {
        (self.node_name.is_empty() || self.node_name == node.meta.name)
            && self.placement.mismatch(&node.meta.name, &node.meta.labels).is_none()
            && !taint::evicts_daemon(&node.taints, &self.tolerations)
    }

    /// Whether the controller would also start one there, which is what [`Self::desired`] counts.
    pub(crate) fn wants(&self, node: &Node) -> bool {
        self.fits(node) && !taint::bars_daemon(&node.taints, &self.tolerations, self.is_on_host_network)
    }

    pub(super) fn read<'de, D: Deserializer<'de>>(resource: Resource, from: D) -> Result<Self, D::Error> {
        let Wire { metadata, spec, status } = Wire::deserialize(from)?;
        let pod = spec.template.spec;
        Ok(Self {
            resource,
            is_observed: status.observed_generation >= metadata.generation,
            meta: metadata,
            selector: spec.selector,
            placement: Placement::new(pod.node_selector, pod.affinity),
            ports: Ports::of(pod.containers, pod.init_containers),
            is_load_balanced: is_load_balanced(&pod.readiness_gates),
            strategy: spec.update_strategy.resolve(status.desired_number_scheduled),
            min_ready: Duration::from_secs(spec.min_ready_seconds.try_into().unwrap_or(0)),
            lifecycle: spec.lifecycle,
            desired: status.desired_number_scheduled,
            scheduled: status.current_number_scheduled.saturating_add(status.number_misscheduled),
            pod_template: spec.template.metadata,
            update_revision: status.update_revision.max(status.daemon_set_hash),
            node_name: pod.node_name,
            tolerations: pod.tolerations,
            is_on_host_network: pod.host_network,
        })
    }
}

/// A ControllerRevision: one version of a template.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Revision {
    #[serde(rename = "metadata")]
    pub(crate) meta: Meta,
    pub(crate) revision: i64,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Wire {
    metadata: Meta,
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    selector: Selector,
    template: Template,
    update_strategy: UpdateStrategy,
    min_ready_seconds: i64,
    lifecycle: Option<Lifecycle>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Template {
    metadata: TemplateMeta,
    spec: PodSpec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PodSpec {
    node_name: CompactString,
    node_selector: Labels,
    affinity: Option<Affinity>,
    tolerations: Vec<Toleration>,
    host_network: bool,
    containers: Vec<ContainerSpec>,
    init_containers: Vec<ContainerSpec>,
    readiness_gates: Vec<ReadinessGate>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    observed_generation: i64,
    desired_number_scheduled: usize,
    current_number_scheduled: usize,
    number_misscheduled: usize,
    /// Kruise has the first in v1beta1, and the second in v1alpha1.
    update_revision: CompactString,
    daemon_set_hash: CompactString,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct UpdateStrategy {
    r#type: CompactString,
    rolling_update: RollingUpdate,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RollingUpdate {
    max_unavailable: Option<Amount>,
    max_surge: Option<Amount>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(untagged, expecting = "expected a number or a percentage")]
pub(super) enum Amount {
    Count(i64),
    Percent(CompactString),
}

impl Amount {
    /// A percentage is rounded up.
    pub(super) fn of(&self, total: usize) -> usize {
        self.in_hundredths(total).div_ceil(100)
    }

    pub(super) fn rounded_down(&self, total: usize) -> usize {
        self.in_hundredths(total) / 100
    }

    fn in_hundredths(&self, total: usize) -> usize {
        match self {
            Self::Count(count) => usize::try_from(*count).unwrap_or(0).saturating_mul(100),
            Self::Percent(text) => {
                text.trim_end_matches('%').parse().unwrap_or(0_usize).saturating_mul(total)
            }
        }
    }
}

impl UpdateStrategy {
    fn resolve(&self, desired: usize) -> Strategy {
        let count = |amount: &Option<Amount>| amount.as_ref().map_or(0, |amount| amount.of(desired));
        match count(&self.rolling_update.max_surge) {
            _ if self.r#type == "OnDelete" => Strategy::OnDelete,
            0 => Strategy::Replace { max_unavailable: count(&self.rolling_update.max_unavailable).max(1) },
            max_surge => Strategy::Surge { max_surge },
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn budgets_round_up_and_are_at_least_one() {
        for (strategy, expected) in [
            (json!({}), Strategy::Replace { max_unavailable: 1 }),
            (json!({"type": "OnDelete"}), Strategy::OnDelete),
            (json!({"rollingUpdate": {"maxUnavailable": 3}}), Strategy::Replace { max_unavailable: 3 }),
            (json!({"rollingUpdate": {"maxUnavailable": "25%"}}), Strategy::Replace { max_unavailable: 3 }),
            (
                json!({"rollingUpdate": {"maxUnavailable": 0, "maxSurge": "1%"}}),
                Strategy::Surge { max_surge: 1 },
            ),
        ] {
            assert_eq!(UpdateStrategy::deserialize(&strategy).unwrap().resolve(10), expected, "{strategy}");
        }
    }
}
