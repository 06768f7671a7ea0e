//! HTTP hooks under way. Each is a task of its own, so a slow or silent pod delays no other.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use holdfast_core::hooks::{Call, CallId};
use holdfast_core::k8s::object::Key;
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::broadcast;
use tokio::task::AbortHandle;
use tokio::time::sleep;
use tracing::{Instrument, info};

use super::replica::Replica;
use crate::hook_client::{HookRequest, ask};

const ASK_AGAIN_AFTER: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub(super) struct Calls {
    replica: Replica,
    running: Arc<Mutex<BTreeMap<CallId, Running>>>,
    /// Names the workloads that have to be planned again.
    pub(super) wake: broadcast::Sender<Key>,
}

struct Running {
    unit: Key,
    call: Call,
    /// Of the last attempt.
    outcome: Option<Result<(), String>>,
    task: AbortHandle,
}

impl Calls {
    pub(super) fn new(replica: Replica) -> Self {
        Self { replica, running: Arc::default(), wake: broadcast::Sender::new(1024) }
    }

    pub(super) fn outcomes(&self, unit: &Key) -> BTreeMap<CallId, Result<(), String>> {
        let running = self.running.lock();
        let own = running.iter().filter(|(_, running)| running.unit == *unit);
        own.filter_map(|(id, running)| Some((id.clone(), running.outcome.clone()?))).collect()
    }

    /// Starts `call`, unless it is under way or answered.
    pub(super) fn start(&self, unit: &Key, call: Call) {
        let mut running = self.running.lock();
        if running.get(&call.id).is_none_or(|running| running.call != call) {
            let task = tokio::spawn(self.clone().run(call.clone()).in_current_span()).abort_handle();
            let new = Running { unit: unit.clone(), call, outcome: None, task };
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
        tokio::select! {
            () = over => {}
            () = self.ask_until_answered(&call) => {}
        }
        self.running.lock().remove(&call.id);
    }

    /// Never returns, so that the answer is kept until the hold shows it.
    async fn ask_until_answered(&self, call @ Call { id, .. }: &Call) {
        let (request, mut last) = (HookRequest::from(call), None);
        while last != Some(Ok(())) {
            if self.replica.is_leading() && self.is_awaited(call) {
                let outcome = ask(&request).await;
                if last.replace(outcome) != Some(outcome) {
                    _ = outcome
                        .inspect_err(|error| info!(pod = %id.pod, %error, "an HTTP hook is not done yet"));
                    self.note(id, outcome.map_err(|error| error.to_string()));
                }
            }
            sleep(ASK_AGAIN_AFTER).await;
        }
        std::future::pending().await
    }

    fn note(&self, id: &CallId, outcome: Result<(), String>) {
        if let Some(running) = self.running.lock().get_mut(id) {
            running.outcome = Some(outcome);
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
