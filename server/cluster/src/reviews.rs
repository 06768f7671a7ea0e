//! Deciding a review against a live cluster, and making its writes from a bounded queue.

use std::collections::BTreeSet;
use std::sync::Arc;

use backon::Retryable;
use holdfast_core::engine::{Decision, Effect, Finding};
use holdfast_core::facts::Facts;
use holdfast_core::k8s::object::Target;
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::time::Instant;
use tracing::{Instrument, warn};

use crate::client::Error;
use crate::events::Recorder;
use crate::retry::PAUSES;
use crate::{Cluster, Outcome};

/// Past this many, a write is dropped. The caller was refused, so its next try brings the write back.
const WRITES_QUEUED: usize = 4096;
/// Few enough to leave the API server to the requests that are being judged.
const WRITES_AT_ONCE: usize = 8;
/// How often a review is judged afresh because its pod changed before the hold could be recorded.
const TRIES: usize = 3;
const RETRIES: usize = 5;

#[derive(Clone)]
pub struct Reviews {
    cluster: Cluster,
    recorder: Recorder,
    queued: Arc<Mutex<BTreeSet<Target>>>,
    writing: Arc<Semaphore>,
}

impl Reviews {
    pub fn new(cluster: &Cluster, recorder: &Recorder) -> Self {
        let writing = Arc::new(Semaphore::new(WRITES_AT_ONCE));
        Self { cluster: cluster.clone(), recorder: recorder.clone(), queued: Arc::default(), writing }
    }

    pub async fn decide(&self, deadline: Instant, rule: impl Fn(Facts<'_>) -> Decision) -> Decision {
        let mut decision = self.cluster.settle(deadline, &rule).await;
        if !decision.effects.is_empty() {
            // Boxed, so that the many reviews with no write do not carry its state around.
            decision = Box::pin(self.record(decision, deadline, rule)).await;
        }
        decision.notices.iter().for_each(|(about, finding)| self.recorder.event_only(about, finding));
        decision
    }

    /// The verdict does not depend on the writes. But where they end quickly, it can take their outcome in.
    async fn record(
        &self,
        mut decision: Decision,
        deadline: Instant,
        rule: impl Fn(Facts<'_>) -> Decision,
    ) -> Decision {
        for _ in 0..TRIES {
            let writes: Vec<_> = decision.effects.drain(..).filter_map(|effect| self.queue(effect)).collect();
            let outcomes = self.cluster.if_quick(deadline, futures::future::join_all(writes)).await;
            let mut outcomes = outcomes.into_iter().flatten().flatten();
            match outcomes.find(|(_, outcome)| !matches!(outcome, Ok(Outcome::Done | Outcome::Gone))) {
                None => break,
                Some((_, Ok(_))) => decision = self.cluster.settle(deadline, &rule).await,
                // A hold that cannot be recorded may not hold.
                Some((effect, Err(error))) => {
                    let mut decision = self.cluster.settle(deadline, &rule).await;
                    decision
                        .findings
                        .extend(decision.refusal().map(|_| Finding::could_not_write(&effect, error)));
                    return decision;
                }
            }
        }
        decision
    }

    /// `None` if a write to the same version is queued already, or the queue is full.
    fn queue(&self, effect: Effect) -> Option<tokio::task::JoinHandle<(Effect, Result<Outcome, Error>)>> {
        let mut queued = self.queued.lock();
        if queued.len() >= WRITES_QUEUED || !queued.insert(effect.target.clone()) {
            return None;
        }
        let this = self.clone();
        let write = async move {
            // A busy API server turns requests away, and the caller may be slow to ask again.
            let attempts = (|| this.write(&effect)).retry(PAUSES.with_max_times(RETRIES));
            let outcome = attempts.when(|error| error.code() == Some(429)).await;
            this.queued.lock().remove(&effect.target);
            (effect, outcome)
        };
        Some(tokio::spawn(write.in_current_span()))
    }

    async fn write(&self, effect: &Effect) -> Result<Outcome, Error> {
        let _turn = self.writing.acquire().await;
        let outcome = self.cluster.apply(effect).await;
        match &outcome {
            Ok(Outcome::Done) => self.recorder.done(effect),
            Ok(Outcome::Gone | Outcome::Stale) => {}
            Err(error) => warn!(object = %effect.target.key, %error, "a write failed"),
        }
        outcome
    }
}
