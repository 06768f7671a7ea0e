//! Removing a pod with its author's grace period, before the answer that admits the caller's own removal.

use backon::Retryable;
use holdfast_core::engine::{Decision, Effect, Finding, Write};
use holdfast_core::facts::Facts;
use tokio::time::{Instant, timeout_at};
use tracing::{Instrument, warn};

use super::{Reviews, TRIES};
use crate::Outcome;
use crate::client::Error;
use crate::retry::PAUSES;

pub(super) fn is_short_removal(effect: &Effect) -> bool {
    matches!(effect.write, Write::ShortRemoval(_))
}

impl Reviews {
    /// If the removal fails, the caller's is admitted all the same, and the pod has the longer grace period.
    pub(super) async fn remove_first(
        &self,
        mut decision: Decision,
        deadline: Instant,
        rule: impl Fn(Facts<'_>) -> Decision,
    ) -> Decision {
        let mut tried = Vec::new();
        while let Some(removal) = decision.effects.pop_if(|effect| is_short_removal(effect)) {
            // The review of a delete carries its pod. If that has changed, the API server sends another review.
            if tried.len() == TRIES || tried.contains(&removal.target) {
                break;
            }
            let attempts = (|| self.apply_to_its_end(&removal))
                .retry(PAUSES)
                .when(|error| error.is_throttled() && !is_refused_for_now(error));
            match timeout_at(deadline, attempts).await.unwrap_or(Err(Error::TimedOut)) {
                Ok(Outcome::Done | Outcome::Gone) => {}
                Ok(Outcome::Stale) => decision = self.cluster.settle(deadline, &rule).await,
                // The caller is about to get the same answer.
                Err(error) if is_refused_for_now(&error) => {}
                Err(error) => {
                    warn!(pod = %removal.target.key, %error, "a removal with the author's grace period failed");
                    decision.report(Finding::could_not_write(&removal, error));
                }
            }
            tried.push(removal.target);
        }
        decision
    }

    /// The request outlives the review. An eviction that is broken off may have been charged to its
    /// PodDisruptionBudget with the pod still there, and the budget then refuses the caller for two minutes.
    async fn apply_to_its_end(&self, removal: &Effect) -> Result<Outcome, Error> {
        let (cluster, removal) = (self.cluster.clone(), removal.clone());
        let request = tokio::spawn(async move { cluster.apply(&removal).await }.in_current_span());
        request.await.unwrap_or(Err(Error::TimedOut))
    }
}

/// Whether a 429 is that of a PodDisruptionBudget or another webhook, and not that of a busy API server.
fn is_refused_for_now(error: &Error) -> bool {
    error.is_throttled() && error.refuser().is_some()
}
