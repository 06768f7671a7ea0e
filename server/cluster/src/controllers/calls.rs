//! Calls under way. Each is a task of its own, so a slow or silent pod delays no other.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use holdfast_core::hooks::{Call, CallId, CallOutcome};
use holdfast_core::k8s::object::Key;
use holdfast_core::text;
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::{Semaphore, broadcast};
use tokio::task::AbortHandle;
use tokio::time::{sleep, timeout};
use tracing::{Instrument, info};

use super::replica::Replica;

const ASK_AGAIN_AFTER: Duration = Duration::from_secs(1);
/// Of the calls that go to every pod of a workload.
const SINGLE_ATTEMPTS_AT_ONCE: usize = 128;

#[derive(Clone)]
pub(super) struct Calls {
    replica: Replica,
    running: Arc<Mutex<BTreeMap<CallId, Running>>>,
    single_attempts: Arc<Semaphore>,
    /// Names the workloads that have to be planned again.
    pub(super) wake: broadcast::Sender<Key>,
}

struct Running {
    unit: Key,
    call: Call,
    outcome: CallOutcome,
    task: AbortHandle,
}

impl Calls {
    pub(super) fn new(replica: Replica) -> Self {
        let single_attempts = Arc::new(Semaphore::new(SINGLE_ATTEMPTS_AT_ONCE));
        Self { replica, running: Arc::default(), single_attempts, wake: broadcast::Sender::new(1024) }
    }

    pub(super) fn outcomes(&self, unit: &Key) -> BTreeMap<CallId, CallOutcome> {
        let running = self.running.lock();
        let own = running.iter().filter(|(_, running)| running.unit == *unit);
        own.map(|(id, running)| (id.clone(), running.outcome.clone())).collect()
    }

    /// Starts `call`, unless it is under way or answered.
    pub(super) fn start(&self, unit: &Key, call: Call) {
        let mut running = self.running.lock();
        if running.get(&call.id).is_none_or(|running| running.call != call) {
            let task = tokio::spawn(self.clone().run(call.clone()).in_current_span()).abort_handle();
            let new = Running { unit: unit.clone(), call, outcome: CallOutcome::Waiting, task };
            running.insert(new.call.id.clone(), new).inspect(|replaced| replaced.task.abort());
        }
    }

    /// Lasts as long as the hold waits for the call, and no longer: the pod's IP may be someone else's soon.
    async fn run(self, call: Call) {
        let over = async {
            while self.is_awaited(&call) {
                sleep(ASK_AGAIN_AFTER).await;
            }
        };
        let ask = async {
            match call.only_attempt_until() {
                Some(end) => self.ask_once(&call, end).await,
                None => self.ask_until_answered(&call).await,
            }
            // The answer is kept until the hold shows it.
            std::future::pending().await
        };
        tokio::select! {
            () = over => {}
            () = ask => {}
        }
        self.running.lock().remove(&call.id);
    }

    async fn ask_once(&self, call: &Call, end: Timestamp) {
        let attempt = async {
            let _place = self.single_attempts.acquire().await;
            self.replica.cluster.attempt(call).await
        };
        if let Ok(outcome) = timeout(text::Duration::between(Timestamp::now(), end).into(), attempt).await {
            self.note(&call.id, outcome);
        }
    }

    async fn ask_until_answered(&self, call @ Call { id, .. }: &Call) {
        let mut last = CallOutcome::Waiting;
        while last != CallOutcome::Succeeded {
            if self.replica.is_leading() && self.is_awaited(call) {
                let outcome = self.replica.cluster.attempt(call).await;
                if outcome != last {
                    if let Some(error) = outcome.error() {
                        info!(pod = %id.pod, error, "a hook is not done yet");
                    }
                    self.note(id, outcome.clone());
                    last = outcome;
                }
            }
            sleep(ASK_AGAIN_AFTER).await;
        }
    }

    fn note(&self, id: &CallId, outcome: CallOutcome) {
        if let Some(running) = self.running.lock().get_mut(id) {
            running.outcome = outcome;
            // Only a leader listens.
            _ = self.wake.send(running.unit.clone());
        }
    }

    fn is_awaited(&self, call: &Call) -> bool {
        self.replica.cluster.with_cache(|cache| {
            let pod = cache.get(&call.id.pod).and_then(|pod| pod.view());
            pod.is_some_and(|pod| call.is_awaited(pod, Timestamp::now()))
        })
    }
}
