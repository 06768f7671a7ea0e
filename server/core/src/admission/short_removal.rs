//! The removal that Holdfast makes itself, just before it admits the caller's.

use super::Review;
use crate::engine::{Context, Effect, Removal, Subject};
use crate::hooks;
use crate::k8s::object::Pod;

impl Review {
    /// For a request that every rule admits.
    pub(super) fn short_removal(&self, cx: Context<'_>) -> Option<Effect> {
        let removal = match self.subject()? {
            Subject::Removal(removal) if hooks::is_lengthened(removal.pod) => {
                Removal { pod: as_stored(removal.pod, cx)?, ..removal }
            }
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

/// The reviewed pod is only the caller's word, so the removal is made only if the API server has shown the same pod.
fn as_stored<'a>(reviewed: &Pod, cx: Context<'a>) -> Option<&'a Pod> {
    let is_same = |stored: &&Pod| *stored == reviewed;
    let cached = cx.facts.cached(&reviewed.key()).filter(is_same);
    cached.or_else(|| cx.facts.live().get(&reviewed.key()).ok()?.filter(is_same))
}
