//! Running a rule against a live cluster: the cache first, then whatever else it asks for.

use std::sync::Arc;

use holdfast_core::facts::{Answer, Answers, Cache, Facts, Need, Unknown, WatchKind, consult};
use holdfast_core::k8s::object::Object;
use parking_lot::RwLock;
use tokio::sync::{Semaphore, broadcast};
use tokio::time::{Instant, timeout_at};

use crate::client::{ApiClient, Error};
use crate::metrics::Metrics;
use crate::settle::{fetch_all, settle};

const READS_PER_DECISION: usize = 256;
/// Live reads and writes in flight, for all reviews together and again for all reconcilers.
const REQUESTS_AT_ONCE: usize = 64;
const CHANGES_QUEUED: usize = 1024;

/// What a watch has changed in the cache.
#[derive(Clone, Debug)]
pub(crate) struct Change {
    pub(crate) feed: WatchKind,
    pub(crate) old: Option<Arc<Object>>,
    pub(crate) new: Option<Arc<Object>>,
}

#[derive(Clone)]
pub struct Cluster {
    pub(crate) api: ApiClient,
    pub(crate) metrics: Metrics,
    pub(crate) cache: Arc<RwLock<Cache>>,
    pub(crate) changes: broadcast::Sender<Change>,
    pub(crate) permits: Arc<Semaphore>,
}

impl Cluster {
    /// Its cache is empty, so every fact is read live, until it is filled by [`Self::watch_all`].
    pub fn new(client: kube::Client, metrics: Metrics) -> Self {
        Self {
            api: ApiClient::new(client, metrics.clone()),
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

    pub fn api(&self) -> &ApiClient {
        &self.api
    }

    pub fn with_cache<T>(&self, read: impl FnOnce(&Cache) -> T) -> T {
        read(&self.cache.read())
    }

    /// Runs `rule` until it has every fact that it asks for. What has not come by `deadline` is unknown.
    pub async fn settle<T>(&self, deadline: Instant, rule: impl Fn(Facts<'_>) -> T) -> T {
        self.settle_from(&mut Answers::new(), deadline, rule).await
    }

    /// The same, but a result that `needs_confirming` stands only if it holds with all of its facts read again
    /// together. They were read one after another, and the first may be stale by the last.
    pub(crate) async fn settle_twice<T>(
        &self,
        deadline: Instant,
        rule: impl Fn(Facts<'_>) -> T,
        needs_confirming: impl Fn(&T) -> bool,
    ) -> T {
        let mut answers = Answers::new();
        let result = self.settle_from(&mut answers, deadline, &rule).await;
        if !needs_confirming(&result) {
            return result;
        }
        let mut answers =
            fetch_all(answers.into_keys().collect(), |need| self.answer_by(deadline, need)).await;
        self.settle_from(&mut answers, deadline, rule).await
    }

    async fn settle_from<T>(
        &self,
        answers: &mut Answers,
        deadline: Instant,
        rule: impl Fn(Facts<'_>) -> T,
    ) -> T {
        let ask = |answers: &Answers| {
            let (result, needs) = self.with_cache(|cache| consult(cache, answers, &rule));
            // To a rule, a need that is never fetched is unknown, which is just what it is.
            let room = READS_PER_DECISION.saturating_sub(answers.len());
            (result, needs.into_iter().take(room).take_while(|_| Instant::now() < deadline).collect())
        };
        settle(answers, ask, |need| self.answer_by(deadline, need)).await
    }

    async fn answer_by(&self, deadline: Instant, need: Need) -> Answer {
        timeout_at(deadline, self.answer(&need)).await.unwrap_or(Answer::Unknown(Unknown::Unanswered))
    }

    /// Asks the API server for one fact.
    pub async fn answer(&self, need: &Need) -> Answer {
        let _permit = self.permits.acquire().await;
        let objects = match need {
            Need::Get(key) => self.api.get(key).await.map(|found| found.map(Arc::new).into_iter().collect()),
            Need::List(query) => self.api.list(query).await,
            Need::DryRun { pod, is_eviction: true } => {
                self.api.dry_run_eviction(&pod.key, &pod.uid).await.map(|()| Vec::new())
            }
            Need::DryRun { pod, .. } => {
                self.api.delete(&pod.key, &pod.uid, None, true).await.map(|()| Vec::new())
            }
        };
        match objects {
            Ok(objects) => Answer::Objects(objects),
            // A broken webhook or two budgets on one pod give a 500, and would refuse the real removal too.
            Err(Error::Status { code, message, .. })
                if matches!(need, Need::DryRun { .. }) && !matches!(code, 401 | 404 | 409 | 502..) =>
            {
                Answer::Refused(message)
            }
            Err(error) => Answer::Unknown(Unknown::failed(error)),
        }
    }
}
