//! Running a rule against a live cluster: the cache first, then whatever else it asks for.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures::{StreamExt, stream};
use holdfast_core::facts::{Answer, Answers, Cache, Facts, Need, Unknown, consult};
use parking_lot::RwLock;
use tokio::sync::{Semaphore, broadcast};
use tokio::time::{Instant, timeout_at};

use crate::api::{Api, Error};
use crate::metrics::Metrics;
use crate::watch::Change;

/// Live reads for one decision, and how many of them run at once.
const READS_PER_DECISION: usize = 256;
const READS_AT_ONCE_PER_DECISION: usize = 8;
/// Live reads and writes in flight, for all reviews together and again for all reconcilers.
const REQUESTS_AT_ONCE: usize = 64;
const CHANGES_QUEUED: usize = 1024;

#[derive(Clone)]
pub struct Cluster {
    pub(crate) api: Api,
    pub(crate) metrics: Metrics,
    pub(crate) cache: Arc<RwLock<Cache>>,
    pub(crate) changes: broadcast::Sender<Change>,
    pub(crate) permits: Arc<Semaphore>,
}

impl Cluster {
    /// Its cache is empty, so every fact is read live, until it is filled by [`crate::watch`].
    pub fn new(client: kube::Client, metrics: Metrics) -> Self {
        Self {
            api: Api::new(client, metrics.clone()),
            metrics,
            cache: Arc::default(),
            changes: broadcast::Sender::new(CHANGES_QUEUED),
            permits: Arc::new(Semaphore::new(REQUESTS_AT_ONCE)),
        }
    }

    /// The same cluster and cache with a limit of its own, so that a flood of reviews cannot stall the hooks.
    pub(crate) fn with_own_limit(&self) -> Self {
        Self { permits: Arc::new(Semaphore::new(REQUESTS_AT_ONCE)), ..self.clone() }
    }

    pub fn api(&self) -> &Api {
        &self.api
    }

    pub fn with_cache<T>(&self, read: impl FnOnce(&Cache) -> T) -> T {
        read(&self.cache.read())
    }

    /// Runs `rule` until it has every fact that it asks for. What has not come by `deadline` is unknown.
    pub async fn settle<T>(&self, deadline: Instant, rule: impl Fn(Facts<'_>) -> T) -> T {
        self.settle_from(&mut Answers::new(), deadline, rule).await
    }

    /// The same, but a result that `is_grave` stands only if it holds with all of its facts read again
    /// together. They were read one after another, and the first may be stale by the last.
    pub(crate) async fn settle_twice<T>(
        &self,
        deadline: Instant,
        rule: impl Fn(Facts<'_>) -> T,
        is_grave: impl Fn(&T) -> bool,
    ) -> T {
        let mut answers = Answers::new();
        let result = self.settle_from(&mut answers, deadline, &rule).await;
        if !is_grave(&result) {
            return result;
        }
        let needs = std::mem::take(&mut answers).into_keys().collect();
        self.fetch_all(needs, &mut answers, deadline).await;
        self.settle_from(&mut answers, deadline, rule).await
    }

    async fn settle_from<T>(
        &self,
        answers: &mut Answers,
        deadline: Instant,
        rule: impl Fn(Facts<'_>) -> T,
    ) -> T {
        loop {
            let (result, needs) = self.with_cache(|cache| consult(cache, answers, &rule));
            // To a rule, a need that is never fetched is unknown, which is just what it is.
            if needs.is_empty() || answers.len() >= READS_PER_DECISION || Instant::now() >= deadline {
                return result;
            }
            // Boxed, so that the many reviews that need no read do not carry its state around.
            Box::pin(self.fetch_all(needs, answers, deadline)).await;
        }
    }

    async fn fetch_all(&self, needs: BTreeSet<Need>, answers: &mut Answers, deadline: Instant) {
        let needs = needs.into_iter().take(READS_PER_DECISION.saturating_sub(answers.len()));
        let fetches = stream::iter(needs).map(|need| async move {
            let answer = timeout_at(deadline, self.answer(&need)).await;
            (need, answer.unwrap_or(Answer::Unknown(Unknown::Unanswered)))
        });
        answers.extend(fetches.buffer_unordered(READS_AT_ONCE_PER_DECISION).collect::<Vec<_>>().await);
    }

    /// Asks the API server for one fact.
    pub async fn answer(&self, need: &Need) -> Answer {
        let _permit = self.permits.acquire().await;
        let objects = match need {
            Need::Get(key) => self.api.get(key).await.map(|found| found.map(Arc::new).into_iter().collect()),
            Need::List(query) => self.api.list(query).await,
            Need::DryRun { pod, is_eviction } => match self.dry_run(pod, *is_eviction).await {
                // A broken webhook or two budgets on one pod give a 500, and would refuse the real removal too.
                Err(Error::Status { code, message }) if !matches!(code, 401 | 404 | 409 | 502..) => {
                    return Answer::Refused(message);
                }
                result => result.map(|()| Vec::new()),
            },
        };
        objects.map_or_else(|error| Answer::Unknown(Unknown::failed(error)), Answer::Objects)
    }
}
