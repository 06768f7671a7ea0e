//! Claims, and the StatefulSets that make them.

use compact_str::CompactString;
use serde::Deserialize;

use super::template::PodTemplate;
use super::{ClaimVolume, Meta, Pod};
use crate::k8s::selector::Selector;

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Claim {
    #[serde(rename = "metadata")]
    pub meta: Meta,
    status: ClaimStatus,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct ClaimStatus {
    phase: CompactString,
}

impl Claim {
    pub fn has_lost_its_volume(&self) -> bool {
        self.status.phase == "Lost"
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct StatefulSet {
    #[serde(rename = "metadata")]
    pub meta: Meta,
    spec: Spec,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    selector: Selector,
    template: PodTemplate,
    replicas: Option<u64>,
    ordinals: Ordinals,
    pod_management_policy: CompactString,
    volume_claim_templates: Vec<Claim>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct Ordinals {
    start: u64,
}

impl StatefulSet {
    pub fn selector(&self) -> &Selector {
        &self.spec.selector
    }

    pub(super) fn pod_template(&self) -> Option<&Meta> {
        self.spec.template.metadata.get()
    }

    /// Whether the controller makes this claim whenever it makes `pod`.
    pub fn makes_claim(&self, pod: &Pod, ClaimVolume { volume, claim }: &ClaimVolume) -> bool {
        self.spec.volume_claim_templates.iter().any(|template| template.meta.name == volume)
            && *claim == format!("{volume}-{}", pod.meta.name)
    }

    /// How many pods come before `pod`, or `None` if the set has no place for it.
    pub fn position(&self, pod: &Pod) -> Option<u64> {
        let ordinal: u64 = pod.meta.name.rsplit_once('-')?.1.parse().ok()?;
        let position = ordinal.checked_sub(self.spec.ordinals.start)?;
        (position < self.spec.replicas.unwrap_or(1)).then_some(position)
    }

    /// Whether it makes a pod only once all those before it are Ready.
    pub fn is_ordered(&self) -> bool {
        self.spec.pod_management_policy != "Parallel"
    }
}
