//! The annotation `holdfast.dev/pre-stop`, by which a pod says what Holdfast has added to its spec.
//!
//! The spec alone does not tell Holdfast's `preStop` from the author's, nor what the author's grace period was. A pod's
//! spec cannot be changed, so the annotation stays after an opt-out too.

use compact_str::CompactString;
use serde::{Deserialize, Serialize};

use crate::k8s::names::PRE_STOP;
use crate::k8s::object::Pod;

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Record {
    pub(super) action: ActionKind,
    /// See `Action::digest`.
    pub(super) digest: CompactString,
    /// The grace period that the pod had, and what Holdfast added to it.
    pub(super) own_seconds: u32,
    pub(super) added_seconds: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum ActionKind {
    Call,
    Sleep,
}

impl Record {
    pub(super) fn of(pod: &Pod) -> Option<Self> {
        serde_json::from_str(pod.meta.annotation(PRE_STOP)?).ok()
    }

    /// The author's grace period, unless something else has changed the pod's since this was written.
    pub(super) fn own_grace_period(&self, pod: &Pod) -> Option<u32> {
        let grown = self.own_seconds.saturating_add(self.added_seconds);
        (pod.grace_period_seconds == grown).then_some(self.own_seconds)
    }
}
