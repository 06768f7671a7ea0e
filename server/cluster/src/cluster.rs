//! Running a rule against a live cluster: the cache first, then whatever else it asks for.

use std::sync::Arc;

use holdfast_core::facts::{Answer, Answers, Cache, Facts, Need, Unknown, consult};
use parking_lot::RwLock;
use tokio::time::{Instant, timeout, timeout_at};

use crate::changes::Changes;
use crate::client::{ApiClient, Error};
use crate::marker_template::MarkerTemplate;
use crate::metrics::Metrics;
use crate::places::{Quota, SharedPlaces};
use crate::settle::{fetch_all, settle};

/// Reads for one review, and for one pass of a controller, which may be about thousands of pods.
const READS_PER_REVIEW: usize = 256;
const READS_PER_PASS: usize = 8192;
/// How many reviews may wait for something that their verdict can do without, and for what part of their time.
const QUICK_AT_ONCE: usize = 16;
const QUICK_OF_ONE_NAMESPACE: usize = 8;
const QUICK_SHARE: u32 = 8;
/// Live reads and writes in flight, for all reviews together and again for all reconcilers.
const REQUESTS_AT_ONCE: usize = 64;
const REQUESTS_OF_ONE_NAMESPACE: usize = 48;
/// Each has a WebSocket, whose buffer alone takes 128 KiB.
const COMMANDS_AT_ONCE: usize = 512;
const COMMANDS_OF_ONE_NAMESPACE: usize = 320;

#[derive(Clone)]
pub struct Cluster {
    pub(crate) api: ApiClient,
    pub(crate) metrics: Metrics,
    pub(crate) cache: Arc<RwLock<Cache>>,
    pub(crate) changes: Changes,
    pub(crate) requests: Arc<SharedPlaces>,
    /// `None` where no installation is known, and so no marker can be made.
    pub(crate) marker: Option<MarkerTemplate>,
    pub(crate) quick: Quota,
    /// For commands that run in pods.
    pub(crate) commands: Quota,
    pub(crate) most_reads: usize,
}

impl Cluster {
    /// Its cache is empty, so every fact is read live, until it is filled by [`Self::watch_all`].
    pub fn new(client: kube::Client, metrics: Metrics, marker: Option<MarkerTemplate>) -> Self {
        Self {
            api: ApiClient::new(client, metrics.clone()),
            metrics,
            cache: Arc::default(),
            changes: Changes::new(),
            requests: Arc::new(SharedPlaces::new(REQUESTS_AT_ONCE, REQUESTS_OF_ONE_NAMESPACE)),
            quick: Quota::new(QUICK_AT_ONCE, QUICK_OF_ONE_NAMESPACE),
            commands: Quota::new(COMMANDS_AT_ONCE, COMMANDS_OF_ONE_NAMESPACE),
            most_reads: READS_PER_REVIEW,
            marker,
        }
    }

    /// The same cluster and cache with limits of its own, so that a flood of reviews cannot stall the hooks.
    pub(crate) fn with_own_limits(&self) -> Self {
        Self {
            requests: Arc::new(SharedPlaces::new(REQUESTS_AT_ONCE, REQUESTS_OF_ONE_NAMESPACE)),
            quick: Quota::new(QUICK_AT_ONCE, QUICK_OF_ONE_NAMESPACE),
            most_reads: READS_PER_PASS,
            ..self.clone()
        }
    }

    pub fn api(&self) -> &ApiClient {
        &self.api
    }

    pub(crate) fn with_cache<T>(&self, read: impl FnOnce(&Cache) -> T) -> T {
        read(&self.cache.read())
    }

    /// Runs `rule` until it has every fact that it asks for. What has not come by `deadline` is unknown.
    pub(crate) async fn settle<T>(&self, deadline: Instant, rule: impl Fn(Facts<'_>) -> T) -> T {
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
            // To a rule, a need that is never fetched is unknown, which is just what it is.
            let room =
                if Instant::now() < deadline { self.most_reads.saturating_sub(answers.len()) } else { 0 };
            let rule = |facts: Facts<'_>| rule(if room > 0 { facts.fetching_needs() } else { facts });
            let (result, mut needs) = self.with_cache(|cache| consult(cache, answers, rule));
            while needs.len() > room {
                needs.pop_last();
            }
            (result, needs)
        };
        settle(answers, ask, |need| self.answer_by(deadline, need)).await
    }

    async fn answer_by(&self, deadline: Instant, need: Need) -> Answer {
        let answer = match need {
            Need::IfQuick(_) => self.if_quick(need.namespace(), deadline, self.answer(&need)).await,
            _ => timeout_at(deadline, self.answer(&need)).await.ok(),
        };
        answer.unwrap_or(Answer::Unknown(Unknown::Unanswered))
    }

    /// Waits a short while for `work`, and in a burst not at all.
    pub(crate) async fn if_quick<T>(
        &self,
        namespace: &str,
        deadline: Instant,
        work: impl Future<Output = T>,
    ) -> Option<T> {
        let _share = self.quick.try_take(namespace)?;
        timeout(deadline.saturating_duration_since(Instant::now()) / QUICK_SHARE, work).await.ok()
    }

    /// Asks the API server for one fact.
    pub async fn answer(&self, need: &Need) -> Answer {
        let _place = self.requests.take(need.namespace()).await;
        match self.fetch(need).await {
            Ok(answer) => answer,
            Err(error) => match error.objection() {
                Some(objection) if matches!(need, Need::DryRun { .. }) => Answer::Refused(objection),
                _ if error.code() == Some(403) => Answer::Unknown(Unknown::forbidden(error)),
                _ => Answer::Unknown(Unknown::failed(error)),
            },
        }
    }

    async fn fetch(&self, need: &Need) -> Result<Answer, Error> {
        let admitted = |()| Answer::Objects(Vec::new());
        match need {
            Need::IfQuick(need) => Box::pin(self.fetch(need)).await,
            Need::Get(key) => Ok(Answer::Objects(Vec::from_iter(self.api.get(key).await?.map(Arc::new)))),
            Need::List(query) | Need::Watched(query) => self.api.list(query).await.map(Answer::Objects),
            Need::DryRun { pod, is_eviction: true } => {
                self.api.evict(&pod.key, &pod.uid, None, true).await.map(admitted)
            }
            Need::DryRun { pod, .. } => self.api.delete(&pod.key, &pod.uid, None, true).await.map(admitted),
            Need::NodePromise(pod) => self.api.is_node_promised(pod).await.map(Answer::IsNodePromised),
        }
    }
}
