//! What Holdfast keeps on a workload: its effective hook, and whatever its kind needs in the spec.

use json_patch::PatchOperation;
use serde_json::json;

use super::seam::Workload;
use crate::config::Hook;
use crate::engine::Context;
use crate::k8s::names::EFFECTIVE;
use crate::k8s::object::Meta;
use crate::k8s::patch::{add, remove};

/// The hook that the workload had when Holdfast last wrote to it.
pub(crate) fn last_effective(meta: &Meta) -> Option<Hook> {
    serde_json::from_str(meta.annotation(EFFECTIVE)?).ok().filter(|hook: &Hook| hook.check().is_ok())
}

impl Workload<'_> {
    /// Its [`last_effective`] hook, as far as that may be believed. No command may be run from any other reading of it.
    pub(crate) fn last_hook(&self, cx: Context<'_>) -> Option<Hook> {
        Some(self.controller.trusted_part_of(last_effective(self.meta)?, cx))
    }

    /// What it lacks of `hook`. This only adds, and what the author wrote stays.
    pub(crate) fn additions(&self, hook: &Hook) -> Vec<PatchOperation> {
        let effective = serde_json::to_string(hook).unwrap_or_default();
        let has_changed = self.meta.annotation(EFFECTIVE) != Some(&effective);
        let earlier_hook = if has_changed { last_effective(self.meta) } else { None };
        let last = if has_changed { earlier_hook.as_ref() } else { Some(hook) };
        let additions = self.controller.spec_additions(hook, last);

        let mut edits = additions.edits;
        if self.meta.annotations.is_none() {
            edits.push(add(["metadata", "annotations"], json!({})));
        }
        for (key, value) in [(EFFECTIVE, &*effective)].into_iter().chain(additions.annotation) {
            if self.meta.annotation(key) != Some(value) {
                edits.push(add(["metadata", "annotations", key], value.into()));
            }
        }
        edits
    }

    /// What Holdfast once added to it, and `hook` no longer calls for.
    pub(crate) fn removals(&self, hook: Option<&Hook>) -> Vec<PatchOperation> {
        let mut edits = self.controller.spec_removals(hook);
        if hook.is_none() && self.meta.annotation(EFFECTIVE).is_some() {
            edits.push(remove(["metadata", "annotations", EFFECTIVE]));
        }
        edits
    }
}
