//! The removal that Holdfast makes itself, just before it admits the caller's.

use super::Review;
use crate::engine::{Context, Effect, Removal, Subject};
use crate::hooks;
use crate::k8s::object::Pod;

impl Review {
    /// For a request that every rule admits.
    pub(super) fn short_removal(&self, cx: Context<'_>) -> Option<Effect> {
        let removal = match self.subject()? {
            Subject::Removal(removal) => removal,
            Subject::Eviction { pod, caller, .. } => {
                // Hooked pods are in the cache, so the eviction of any other costs no read here.
                cx.facts.cached::<Pod>(pod).filter(|cached| hooks::is_lengthened(cached))?;
                Removal { pod: cx.facts.live().get(pod).ok()??, caller, is_eviction: true }
            }
            _ => return None,
        };
        hooks::before_callers_removal(removal, self.delete_options.as_deref()?, cx)
    }
}
