//! Calls under way. Each is a task of its own, so a slow or silent pod delays no other.

use std::collections::{BTreeMap, BTreeSet};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use holdfast_core::hooks::{Call, CallId, CallOutcome, Delivery};
use holdfast_core::k8s::object::{Key, Pod};
use holdfast_core::text;
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::broadcast;
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tokio_util::sync::CancellationToken;
use tracing::{Instrument, info};

use super::questions::Questions;
use super::replica::Replica;
use crate::places::Places;

const ASK_AGAIN_AFTER: Duration = Duration::from_secs(1);
/// An attempt that is younger than this may still be on its way to the pod, so it is not broken off.
const TIME_TO_LAND: Duration = Duration::from_secs(2);
/// Between breaking an attempt off and the pod's next call, for what the attempt has just sent to arrive.
const TIME_TO_HANG_UP: Duration = Duration::from_millis(500);

#[derive(Clone)]
pub(super) struct Calls(Arc<Shared>);

struct Shared {
    replica: Replica,
    running: Mutex<Running>,
    /// One for each pod's UID, which the task of a hook or a `cancel` keeps until it has ended.
    pods: Places,
    questions: Questions,
    /// Names the workload of each call that has a new outcome.
    answers: broadcast::Sender<Key>,
}

#[derive(Default)]
struct Running {
    by_slot: BTreeMap<Slot, Started>,
    by_unit: BTreeMap<Key, BTreeSet<Slot>>,
}

/// A new call ends the earlier one in its slot. `idle` changes nothing in a pod, so it has a slot of its own.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Slot {
    uid: String,
    is_question: bool,
}

struct Started {
    unit: Key,
    call: Call,
    outcome: CallOutcome,
    /// Cancelled, with [`Running`] locked, when the call is ended.
    ended: CancellationToken,
}

impl Slot {
    fn of(call: &Call) -> Self {
        Self { uid: call.id.uid.clone(), is_question: call.only_attempt_until().is_some() }
    }
}

impl Running {
    fn insert(&mut self, slot: Slot, started: Started) {
        self.by_unit.entry(started.unit.clone()).or_default().insert(slot.clone());
        self.by_slot.insert(slot, started);
    }

    fn remove(&mut self, slot: &Slot) -> Option<Started> {
        let started = self.by_slot.remove(slot)?;
        if let Some(slots) = self.by_unit.get_mut(&started.unit) {
            slots.remove(slot);
            if slots.is_empty() {
                self.by_unit.remove(&started.unit);
            }
        }
        Some(started)
    }
}

impl Calls {
    pub(super) fn new(replica: Replica) -> Self {
        Self(Arc::new(Shared {
            replica,
            running: Mutex::default(),
            pods: Places::new(1),
            questions: Questions::new(),
            answers: broadcast::Sender::new(1024),
        }))
    }

    /// Names the workload of each call that has a new outcome.
    pub(super) fn subscribe(&self) -> broadcast::Receiver<Key> {
        self.0.answers.subscribe()
    }

    pub(super) fn outcomes(&self, unit: &Key) -> BTreeMap<CallId, CallOutcome> {
        let Running { by_slot, by_unit } = &*self.0.running.lock();
        let own = by_unit.get(unit).into_iter().flatten().filter_map(|slot| by_slot.get(slot));
        own.map(|started| (started.call.id.clone(), started.outcome.clone())).collect()
    }

    /// Starts `call`, unless it is under way or answered. The pod's earlier call is over before it is made.
    pub(super) fn start(&self, unit: &Key, call: Call) {
        let (mut running, slot) = (self.0.running.lock(), Slot::of(&call));
        match running.remove(&slot) {
            // A pod that loses its workload keeps its call.
            Some(same) if same.call == call => {
                return running.insert(slot, Started { unit: unit.clone(), ..same });
            }
            Some(earlier) => earlier.ended.cancel(),
            None => {}
        }
        let ended = CancellationToken::new();
        let task = Task { shared: Arc::clone(&self.0), call: call.clone(), ended: ended.clone() };
        tokio::spawn(task.run(unit.clone()).in_current_span());
        running.insert(slot, Started { unit: unit.clone(), call, outcome: CallOutcome::Waiting, ended });
    }
}

/// Makes one call.
struct Task {
    shared: Arc<Shared>,
    call: Call,
    ended: CancellationToken,
}

impl Task {
    async fn run(self, unit: Key) {
        let ask = async {
            match self.call.only_attempt_until() {
                Some(end) => _ = self.ended.run_until_cancelled(self.ask_once(&unit, end)).await,
                None => self.ask_until_answered().await,
            }
        };
        tokio::join!(ask, self.ended.run_until_cancelled(self.end_once_not_awaited()));
    }

    /// The answer is kept until the hold shows it. The call lasts no longer: the pod's IP may be someone else's soon.
    async fn end_once_not_awaited(&self) {
        while self.is_awaited() {
            sleep(ASK_AGAIN_AFTER).await;
        }
        let mut running = self.shared.running.lock();
        if !self.ended.is_cancelled() {
            running.remove(&Slot::of(&self.call));
            self.ended.cancel();
        }
    }

    async fn ask_once(&self, unit: &Key, end: Timestamp) {
        let attempt = async {
            let _place = self.shared.questions.take_place(unit).await;
            self.shared.replica.cluster.attempt(&self.call).await
        };
        if let Ok(outcome) = timeout(text::Duration::between(Timestamp::now(), end).into(), attempt).await {
            self.note(outcome);
        }
    }

    async fn ask_until_answered(&self) {
        let replica = &self.shared.replica;
        let _pod = self.shared.pods.take(&self.call.id.uid).await;
        let (mut last, mut delivery) = (CallOutcome::Waiting, Delivery::beginning_at(Timestamp::now()));
        while last != CallOutcome::Succeeded && !self.ended.is_cancelled() {
            if replica.is_leading() && self.is_awaited() {
                let Some(outcome) = self.attempt().await else { return };
                let outcome = delivery.judge(outcome, Timestamp::now());
                if outcome != last {
                    if let Some(error) = outcome.error() {
                        info!(pod = %self.call.id.pod, error, "a hook is not done yet");
                    }
                    self.note(outcome.clone());
                    last = outcome;
                }
            }
            self.ended.run_until_cancelled(sleep(ASK_AGAIN_AFTER)).await;
        }
    }

    /// `None` if the call was ended meanwhile. Either way, nothing of the attempt is on its way any more.
    async fn attempt(&self) -> Option<CallOutcome> {
        let began = Instant::now();
        {
            let mut attempt = pin!(self.shared.replica.cluster.attempt(&self.call));
            if let Some(outcome) = self.ended.run_until_cancelled(&mut attempt).await {
                return Some(outcome);
            }
            // A pod that has gone gets no other call, and its IP may be someone else's.
            if !self.pod_is(Pod::is_active) || timeout_at(began + TIME_TO_LAND, attempt).await.is_ok() {
                return None;
            }
        }
        sleep(TIME_TO_HANG_UP).await;
        None
    }

    fn note(&self, outcome: CallOutcome) {
        let mut running = self.shared.running.lock();
        if let Some(started) =
            running.by_slot.get_mut(&Slot::of(&self.call)).filter(|_| !self.ended.is_cancelled())
        {
            started.outcome = outcome;
            // Only a leader listens.
            _ = self.shared.answers.send(started.unit.clone());
        }
    }

    fn is_awaited(&self) -> bool {
        self.pod_is(|pod| self.call.is_awaited(pod, Timestamp::now()))
    }

    fn pod_is(&self, test: impl Fn(&Pod) -> bool) -> bool {
        let CallId { pod, uid, .. } = &self.call.id;
        self.shared.replica.cluster.with_cache(|cache| {
            cache
                .get(pod)
                .and_then(|pod| pod.view::<Pod>())
                .is_some_and(|pod| pod.meta.uid == *uid && test(pod))
        })
    }
}
