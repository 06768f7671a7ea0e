//! Deployments and their ReplicaSets.

use compact_str::CompactString;
use serde::Deserialize;

use super::Meta;
use super::daemon_set::Amount;
use super::template::PodTemplate;
use crate::k8s::names::kubernetes::{DESIRED_REPLICAS, REVISION};
use crate::k8s::selector::Selector;
use crate::text::Duration;

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Deployment {
    #[serde(rename = "metadata")]
    pub(crate) meta: Meta,
    pub(crate) spec: Spec,
    pub(crate) status: Status,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct ReplicaSet {
    #[serde(rename = "metadata")]
    pub(crate) meta: Meta,
    pub(crate) spec: Spec,
    pub(crate) status: Status,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Spec {
    pub(crate) selector: Selector,
    pub(crate) template: PodTemplate,
    replicas: Option<usize>,
    min_ready_seconds: u64,
    progress_deadline_seconds: Option<u64>,
    strategy: Strategy,
    pub(crate) paused: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Strategy {
    r#type: CompactString,
    rolling_update: RollingUpdate,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RollingUpdate {
    max_unavailable: Option<Amount>,
    max_surge: Option<Amount>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub(crate) struct Status {
    /// The pods that are neither finished nor terminating, by the controller's last count.
    pub(crate) replicas: usize,
}

impl Spec {
    pub(crate) fn replicas(&self) -> usize {
        self.replicas.unwrap_or(1)
    }

    pub(crate) fn min_ready(&self) -> Duration {
        Duration::from_secs(self.min_ready_seconds)
    }
}

impl Deployment {
    pub(crate) fn recreates(&self) -> bool {
        self.spec.strategy.r#type == "Recreate"
    }

    pub(crate) fn progress_deadline(&self) -> Duration {
        Duration::from_secs(self.spec.progress_deadline_seconds.unwrap_or(600))
    }

    pub(crate) fn max_surge(&self) -> usize {
        match &self.spec.strategy.rolling_update.max_surge {
            _ if self.recreates() => 0,
            Some(most) => most.of(self.spec.replicas()),
            None => self.spec.replicas().div_ceil(4),
        }
    }

    pub(crate) fn max_unavailable(&self) -> usize {
        match &self.spec.strategy.rolling_update.max_unavailable {
            _ if self.recreates() => 0,
            Some(most) => most.rounded_down(self.spec.replicas()),
            None => self.spec.replicas() / 4,
        }
    }
}

impl ReplicaSet {
    /// Whether it has the present template, among the ReplicaSets of one Deployment.
    pub(crate) fn is_newest_of(&self, all: &[&Self]) -> bool {
        let revision = |set: &Self| set.meta.annotation(REVISION)?.parse::<u64>().ok();
        revision(self).is_some() && all.iter().all(|other| revision(other) <= revision(self))
    }

    /// Whether its Deployment last scaled it to less than the whole, as it does only in a rollout.
    pub(crate) fn is_being_replaced(&self) -> bool {
        let desired = self.meta.annotation(DESIRED_REPLICAS).and_then(|count| count.parse().ok());
        Some(self.spec.replicas()) < desired
    }
}
