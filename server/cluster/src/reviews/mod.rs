//! Deciding a review against a live cluster, and carrying out what the decision asks for.

mod queue;
mod short_removal;

use backon::Retryable;
use holdfast_core::engine::{Code, Decision, Effect, Finding, Write};
use holdfast_core::facts::Facts;
use jiff::Timestamp;
use tokio::time::{Instant, timeout_at};

use self::queue::{Attempt, Queue};
use self::short_removal::is_short_removal;
use crate::client::Error;
use crate::events::Recorder;
use crate::retry::PAUSES;
use crate::{Cluster, Outcome};

/// How often a review is judged afresh because its pod changed before the write could be made.
const TRIES: usize = 3;

#[derive(Clone)]
pub struct Reviews {
    cluster: Cluster,
    recorder: Recorder,
    writes: Queue,
    /// With limits of their own, so that trials cannot take the places of real reads and writes.
    trials: Queue,
    trial_limits: Cluster,
}

impl Reviews {
    pub fn new(cluster: &Cluster, recorder: &Recorder) -> Self {
        let trial_limits = cluster.with_own_limits();
        Self {
            cluster: cluster.clone(),
            recorder: recorder.clone(),
            writes: Queue::new(cluster, Attempt::Write(recorder.clone())),
            trials: Queue::new(&trial_limits, Attempt::Trial),
            trial_limits,
        }
    }

    /// Runs `rule` once if the cache has all that it asks for, as it has for most reviews.
    pub async fn decide(&self, deadline: Instant, rule: impl Fn(Facts<'_>) -> Decision) -> Decision {
        self.cluster.settle(deadline, rule).await
    }

    /// Makes the writes and Events of `decision`. Where its pod has changed meanwhile, `rule` decides again.
    pub async fn carry_out(
        &self,
        mut decision: Decision,
        deadline: Instant,
        rule: impl Fn(Facts<'_>) -> Decision,
    ) -> Decision {
        if decision.effects.iter().any(is_short_removal) {
            decision = Box::pin(self.remove_first(decision, deadline, &rule)).await;
        }
        if let Some(marker) = decision.effects.pop_if(|effect| effect.write == Write::CreateMarker) {
            decision.findings.extend(Box::pin(self.create_marker(&marker, deadline)).await);
        }
        if !decision.effects.is_empty() || !decision.trials.is_empty() {
            // Boxed, so that the many reviews with no write do not carry its state around.
            decision = Box::pin(self.record(decision, deadline, rule)).await;
        }
        decision.notices.iter().for_each(|(about, finding)| self.recorder.event_only(about, finding));
        decision
    }

    /// Remembers the pods that `decision` admits unchecked, so that the report of a skipped hook can say why.
    pub fn note_unchecked(&self, decision: &Decision) {
        let is_unchecked =
            |finding: &&Finding| finding.code == Code::LookupFailed && finding.refuses().is_none();
        for finding in decision.findings.iter().filter(is_unchecked) {
            if let Some(pod) = &finding.related {
                let failed_reads = &mut self.cluster.cache.write().failed_reads;
                failed_reads.note_failure(&pod.to_string(), &finding.message, false, Timestamp::now());
            }
        }
    }

    /// The answer waits for this write, since the drainer lists the node's pods right after it.
    async fn create_marker(&self, marker: &Effect, deadline: Instant) -> Option<Finding> {
        let attempts = (|| self.cluster.apply(marker)).retry(PAUSES).when(Error::is_throttled);
        let created = timeout_at(deadline, attempts).await.unwrap_or(Err(Error::TimedOut));
        let finding =
            Finding::could_not_write(marker, created.inspect(|_| self.recorder.done(marker)).err()?);
        self.recorder.event_only(&marker.target, &finding);
        Some(finding)
    }

    /// The verdict does not depend on the writes. But where they end quickly, it can take their outcome in.
    async fn record(
        &self,
        mut decision: Decision,
        deadline: Instant,
        rule: impl Fn(Facts<'_>) -> Decision,
    ) -> Decision {
        for _ in 0..TRIES {
            let limits = if decision.trials.is_empty() { &self.cluster } else { &self.trial_limits };
            let Some(first) = decision.effects.iter().chain(&decision.trials).next() else { break };
            let namespace = first.target.key.namespace.clone();
            let writes = decision.effects.drain(..).filter_map(|effect| self.writes.push(effect));
            let trials = decision.trials.drain(..).filter_map(|effect| self.trials.push(effect));
            let attempts = futures::future::join_all(writes.chain(trials));
            let mut outcomes =
                limits.if_quick(&namespace, deadline, attempts).await.into_iter().flatten().flatten();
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
}
