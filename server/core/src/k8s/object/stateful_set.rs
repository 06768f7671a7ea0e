//! StatefulSets.

use compact_str::CompactString;
use serde::Deserialize;

use super::daemon_set::Amount;
use super::template::PodTemplate;
use super::{Claim, ClaimVolume, Meta, Pod};
use crate::k8s::names::kubernetes::REVISION_HASH;
use crate::k8s::selector::Selector;
use crate::text::Duration;

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct StatefulSet {
    #[serde(rename = "metadata")]
    pub(crate) meta: Meta,
    spec: Spec,
    status: Status,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    selector: Selector,
    template: PodTemplate,
    replicas: Option<u64>,
    ordinals: Ordinals,
    min_ready_seconds: u64,
    pod_management_policy: CompactString,
    update_strategy: UpdateStrategy,
    volume_claim_templates: Vec<Claim>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct Ordinals {
    start: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct UpdateStrategy {
    r#type: CompactString,
    rolling_update: RollingUpdate,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RollingUpdate {
    partition: u64,
    max_unavailable: Option<Amount>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    observed_generation: i64,
    replicas: usize,
    update_revision: CompactString,
}

impl StatefulSet {
    pub(crate) fn selector(&self) -> &Selector {
        &self.spec.selector
    }

    pub(crate) fn template(&self) -> &PodTemplate {
        &self.spec.template
    }

    /// Whether the controller makes this claim whenever it makes `pod`.
    pub(crate) fn makes_claim(&self, pod: &Pod, ClaimVolume { volume, claim }: &ClaimVolume) -> bool {
        self.spec.volume_claim_templates.iter().any(|template| template.meta.name == volume)
            && *claim == format!("{volume}-{}", pod.meta.name)
    }

    /// How many pods come before `pod`, or `None` if the set has no place for it.
    pub(crate) fn position(&self, pod: &Pod) -> Option<u64> {
        Self::ordinal(pod)
            .filter(|ordinal| self.keeps(*ordinal))
            .map(|ordinal| ordinal - self.spec.ordinals.start)
    }

    pub(crate) fn keeps(&self, ordinal: u64) -> bool {
        ordinal.checked_sub(self.spec.ordinals.start).is_some_and(|position| position < self.replicas())
    }

    pub(crate) fn ordinal(pod: &Pod) -> Option<u64> {
        pod.meta.name.rsplit_once('-')?.1.parse().ok()
    }

    /// Whether it makes a pod only once all those before it are Ready.
    pub(crate) fn is_ordered(&self) -> bool {
        self.spec.pod_management_policy != "Parallel"
    }

    /// Whether a rolling update is to replace `pod`, by the controller's last word on the template.
    pub(crate) fn is_outdated(&self, pod: &Pod) -> bool {
        let UpdateStrategy { r#type, rolling_update } = &self.spec.update_strategy;
        r#type != "OnDelete"
            && self.position(pod) >= Some(rolling_update.partition)
            && !self.status.update_revision.is_empty()
            && pod.meta.label(REVISION_HASH) != Some(&self.status.update_revision)
    }

    /// Whether an update removes all pods before it makes any.
    pub(crate) fn recreates(&self) -> bool {
        self.spec.update_strategy.r#type == "Recreate"
    }

    pub(crate) fn replicas(&self) -> u64 {
        self.spec.replicas.unwrap_or(1)
    }

    pub(crate) fn max_unavailable(&self) -> usize {
        let most = self.spec.update_strategy.rolling_update.max_unavailable.as_ref();
        most.map_or(1, |most| most.rounded_down(self.replicas() as usize).max(1))
    }

    pub(crate) fn min_ready(&self) -> Duration {
        Duration::from_secs(self.spec.min_ready_seconds)
    }

    /// Whether its controller has acted on this spec.
    pub(crate) fn is_observed(&self) -> bool {
        self.status.observed_generation >= self.meta.generation
    }

    /// By its controller's last count.
    pub(crate) fn pod_count(&self) -> usize {
        self.status.replicas
    }
}
