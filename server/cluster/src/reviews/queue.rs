//! The bounded queue from which reviews' writes are made, so that no answer has to wait for them.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use backon::BackoffBuilder;
use holdfast_core::engine::Effect;
use holdfast_core::k8s::object::Target;
use parking_lot::Mutex;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};
use tracing::{Instrument, warn};

use crate::client::Error;
use crate::events::Recorder;
use crate::places::{Quota, SharedPlaces};
use crate::retry::PAUSES;
use crate::{Cluster, Outcome};

/// Past this many, a write is dropped. The caller was refused, so its next try brings the write back.
const MOST_QUEUED: usize = 6144;
const MOST_OF_ONE_NAMESPACE: usize = 4096;
/// Few enough to leave the API server to the requests that are being judged.
const AT_ONCE: usize = 8;
const RETRIES: usize = 5;
/// How long a trial waits to see the real write, which then saves its request.
const TIME_TO_SEE_THE_WRITE: Duration = Duration::from_millis(100);
const CACHE_POLL: Duration = Duration::from_millis(5);

/// What a queue does with each effect.
#[derive(Clone)]
pub(super) enum Attempt {
    Write(Recorder),
    /// See [`holdfast_core::engine::Decision::trials`].
    Trial,
}

#[derive(Clone)]
pub(super) struct Queue {
    cluster: Cluster,
    attempt: Attempt,
    queued: Arc<Mutex<BTreeSet<Target>>>,
    turns: Arc<SharedPlaces>,
    waiting: Quota,
    repeating: Quota,
}

impl Queue {
    pub(super) fn new(cluster: &Cluster, attempt: Attempt) -> Self {
        Self {
            cluster: cluster.clone(),
            attempt,
            queued: Arc::default(),
            turns: Arc::new(SharedPlaces::new(AT_ONCE, AT_ONCE)),
            waiting: Quota::new(MOST_QUEUED, MOST_OF_ONE_NAMESPACE),
            repeating: Quota::new(MOST_QUEUED, MOST_OF_ONE_NAMESPACE),
        }
    }

    /// `None` if an effect on the same version is queued already, or the queue is full.
    pub(super) fn push(&self, effect: Effect) -> Option<JoinHandle<(Effect, Result<Outcome, Error>)>> {
        let share = self.waiting.try_take(&effect.target.key.namespace)?;
        if !self.queued.lock().insert(effect.target.clone()) {
            return None;
        }
        let queue = self.clone();
        let task = async move {
            let outcome = match &queue.attempt {
                Attempt::Write(recorder) => queue.write_or_repeat_later(&effect, recorder).await,
                Attempt::Trial => queue.try_out(&effect).await,
            };
            queue.queued.lock().remove(&effect.target);
            drop(share);
            (effect, outcome)
        };
        Some(tokio::spawn(task.in_current_span()))
    }

    async fn write_or_repeat_later(&self, effect: &Effect, recorder: &Recorder) -> Result<Outcome, Error> {
        let outcome = self.write(effect, recorder).await;
        if outcome.as_ref().is_err_and(Error::is_throttled) {
            tokio::spawn(self.clone().repeat(effect.clone(), recorder.clone()).in_current_span());
        }
        outcome
    }

    /// A busy API server turns requests away, and the caller may be slow to ask again.
    async fn repeat(self, effect: Effect, recorder: Recorder) {
        let Some(_share) = self.repeating.try_take(&effect.target.key.namespace) else {
            return;
        };
        for pause in PAUSES.with_max_times(RETRIES).build() {
            sleep(pause).await;
            if !self.write(&effect, &recorder).await.as_ref().is_err_and(Error::is_throttled) {
                return;
            }
        }
    }

    async fn write(&self, effect: &Effect, recorder: &Recorder) -> Result<Outcome, Error> {
        let _turn = self.turns.take(&effect.target.key.namespace).await;
        let outcome = self.cluster.apply(effect).await;
        match &outcome {
            Ok(Outcome::Done) => recorder.done(effect),
            Ok(Outcome::Gone | Outcome::Stale) => {}
            Err(error) => warn!(object = %effect.target.key, %error, "a write failed"),
        }
        outcome
    }

    async fn try_out(&self, effect: &Effect) -> Result<Outcome, Error> {
        let seen = async {
            while !self.has_changed(&effect.target) {
                sleep(CACHE_POLL).await;
            }
        };
        if timeout(TIME_TO_SEE_THE_WRITE, seen).await.is_ok() {
            return Ok(Outcome::Done);
        }
        let _turn = self.turns.take(&effect.target.key.namespace).await;
        if self.has_changed(&effect.target) { Ok(Outcome::Done) } else { self.cluster.dry_run(effect).await }
    }

    fn has_changed(&self, target: &Target) -> bool {
        self.cluster.with_cache(|cache| {
            cache
                .get(&target.key)
                .is_some_and(|cached| cached.meta().resource_version != target.resource_version)
        })
    }
}
