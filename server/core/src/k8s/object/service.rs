//! Services.

use compact_str::CompactString;
use serde::Deserialize;

use super::{Meta, Pod, PortRef};
use crate::k8s::labels::Labels;
use crate::k8s::selector::Selector;

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Service {
    #[serde(rename = "metadata")]
    pub(crate) meta: Meta,
    spec: Spec,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    r#type: CompactString,
    #[serde(rename = "clusterIP")]
    cluster_ip: CompactString,
    selector: Labels,
    ports: Vec<Port>,
    publish_not_ready_addresses: bool,
    external_traffic_policy: CompactString,
    internal_traffic_policy: CompactString,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Port {
    target_port: Option<PortRef>,
    protocol: CompactString,
}

impl Service {
    pub(crate) fn selector(&self) -> Selector {
        Selector::new(self.spec.selector.clone(), Vec::new())
    }

    /// Whether a pod with these labels gets this Service's traffic, and only while it is Ready.
    pub(crate) fn routes_by_readiness(&self, labels: &Labels) -> bool {
        !self.spec.selector.is_empty()
            && self.spec.r#type != "ExternalName"
            && !self.spec.publish_not_ready_addresses
            && self.spec.selector.iter().all(|(key, value)| labels.get(key) == Some(value))
    }

    /// Whether kube-proxy carries UDP for it. It does nothing for a headless Service.
    pub(crate) fn proxies_udp(&self) -> bool {
        self.spec.cluster_ip != "None" && self.spec.ports.iter().any(|port| port.protocol == "UDP")
    }

    /// Whether some of its traffic goes only to the pods of the node that it arrives at.
    pub(crate) fn is_local(&self) -> bool {
        self.spec.external_traffic_policy == "Local" || self.spec.internal_traffic_policy == "Local"
    }

    /// Whether `other` is a ready endpoint for all of the traffic that `pod` gets.
    pub(crate) fn can_take_over(&self, other: &Pod, pod: &Pod) -> bool {
        // A pod is an endpoint for a named port only if it declares that name.
        let targets = self.spec.ports.iter().filter_map(|port| port.target_port.as_ref());
        let mut named = targets.filter(|port| port.number().is_none() && pod.ports.find(port).is_some());
        other.is_active()
            && other.is_ready
            && (!self.is_local() || other.node == pod.node)
            && self.routes_by_readiness(&other.meta.labels)
            && named.all(|port| other.ports.find(port).is_some())
    }
}
