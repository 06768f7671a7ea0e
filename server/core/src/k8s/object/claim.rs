//! PersistentVolumeClaims.

use compact_str::CompactString;
use serde::Deserialize;

use super::Meta;

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Claim {
    #[serde(rename = "metadata")]
    pub(crate) meta: Meta,
    spec: ClaimSpec,
    status: ClaimStatus,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ClaimSpec {
    access_modes: Vec<CompactString>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct ClaimStatus {
    phase: CompactString,
}

impl Claim {
    /// Whether a pod on another node has to wait for the one that mounts it.
    pub(crate) fn is_for_one_node(&self) -> bool {
        self.spec.access_modes.iter().any(|mode| mode.starts_with("ReadWriteOnce"))
    }

    pub(crate) fn has_lost_its_volume(&self) -> bool {
        self.status.phase == "Lost"
    }
}
