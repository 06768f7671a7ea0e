//! The loop behind preDelete: a queue of workloads, each planned by the core when it changes or is due.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures::{FutureExt, StreamExt, future, stream};
use holdfast_core::engine::Effect;
use holdfast_core::facts::{Facts, Feed, ListsRead};
use holdfast_core::hooks::wake::{self, Wakes};
use holdfast_core::hooks::{self, Changed, Inputs, Memory, Plan};
use holdfast_core::k8s::object::Key;
use holdfast_core::text;
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::time::{Instant, MissedTickBehavior, interval};
use tokio_util::task::AbortOnDropHandle;
use tracing::{Instrument, error_span, warn};

use super::calls::Calls;
use super::lists::Lists;
use super::memories::Memories;
use super::queue::{AtOnce, Merge, Next, WorkQueue};
use super::replica::Leader;
use crate::Outcome;
use crate::changes::Change;
use crate::client::Error;

/// Passes in one namespace take turns, since one PodDisruptionBudget can cover several workloads.
const PASSES: AtOnce = AtOnce { in_all: 16, in_one_namespace: 1 };
const WRITES_AT_ONCE: usize = 8;
const READ_TIMEOUT: Duration = Duration::from_secs(12);
/// A pass that has written for this long leaves the rest to the next, so that adopting thousands of
/// pods holds up no deadline.
const WRITING_TIME: Duration = Duration::from_secs(2);
/// The shortest pause after a pass that failed or ran out of time, however much work it has left.
const AFTER_FAILURE: Duration = Duration::from_millis(500);
/// Between two repeated dry runs, for all holds together.
const DRY_RUN_PACE: Duration = Duration::from_secs(4);
/// For a list that cannot be watched.
const LIST_POLL: Duration = Duration::from_secs(5);
/// A safety net. Nothing is known to need it.
const RESYNC: Duration = Duration::from_secs(5 * 60);

struct Holds {
    leader: Arc<Leader>,
    calls: Calls,
    lists: Lists,
    memories: Mutex<Memories>,
    queue: WorkQueue<Key, Changed>,
}

impl Merge for Changed {
    fn merge(&mut self, other: Self) {
        Changed::merge(self, other);
    }
}

struct Planned {
    plan: Plan,
    /// The plan rests on a list that no watch follows.
    is_polling: bool,
}

pub(super) async fn run(leader: &Arc<Leader>, calls: &Calls) {
    let holds = Arc::new(Holds {
        leader: Arc::clone(leader),
        calls: calls.clone(),
        lists: Lists::new(&leader.cluster),
        memories: Mutex::default(),
        queue: WorkQueue::new(PASSES),
    });
    // Each pass is a task of its own, so that a long plan delays neither the others nor the Lease.
    let pass = |unit: Key, changed: Changed| {
        let span = error_span!("reconcile", kind = unit.resource.endpoint().kind, workload = %unit);
        let task =
            AbortOnDropHandle::new(tokio::spawn(Arc::clone(&holds).pass(unit, changed).instrument(span)));
        task.map(|ended| ended.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))).boxed()
    };
    tokio::join!(holds.listen(), holds.queue.run(&pass));
}

impl Holds {
    /// Wakes the workloads that have to be planned again.
    async fn listen(&self) {
        let mut changes = self.leader.cluster.changes.subscribe();
        let mut answers = self.calls.subscribe();
        let (mut resync, mut dry_runs) = (interval(RESYNC), interval(DRY_RUN_PACE));
        dry_runs.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                change = changes.recv() => match change {
                    Ok(change) => self.wake_concerned(change),
                    Err(_) => self.wake_all(),
                },
                unit = answers.recv() => match unit {
                    Ok(unit) => self.queue.wake([unit], Duration::ZERO),
                    Err(_) => self.wake_all(),
                },
                _ = dry_runs.tick() => {
                    let unit = self.memories.lock().allow_dry_run(Timestamp::now());
                    self.queue.wake(unit, Duration::ZERO);
                    self.lists.stop_unused_watches();
                }
                _ = resync.tick() => {
                    self.memories.lock().forget_checks();
                    self.wake_all();
                }
            }
        }
    }

    fn wake_concerned(&self, Change { feed, old, new }: Change) {
        let (old, new) = (old.as_deref(), new.as_deref());
        match feed {
            Feed::Kind(kind) => {
                self.wake(self.leader.cluster.with_cache(|cache| wake::concerned(kind, old, new, cache)))
            }
            Feed::List(list) => self.queue.wake(self.lists.readers_of(&list, old, new), Duration::ZERO),
        }
    }

    fn wake_all(&self) {
        self.wake(self.leader.cluster.with_cache(|cache| wake::all(cache, None)));
    }

    fn wake(&self, wakes: Wakes) {
        wakes.into_iter().for_each(|(unit, changed)| self.queue.wake_with(unit, changed, Duration::ZERO));
    }

    async fn pass(self: Arc<Self>, unit: Key, changed: Changed) -> Next {
        let memory = self.memories.lock().take(&unit);
        let inputs = Inputs {
            changed,
            calls: self.calls.outcomes(&unit),
            is_cache_current: self.memories.lock().is_cache_current(&unit),
            starts_no_hooks: self.leader.is_winding_down(),
        };
        let Planned { mut plan, is_polling } = self.plan(&unit, &inputs, &memory).await;
        if let Some(error) = &plan.failure {
            warn!(%error, "a look-up failed, so some holds wait");
        }
        plan.notices.iter().for_each(|(about, finding)| self.leader.recorder.standing(about, finding));
        plan.calls.into_iter().for_each(|call| self.calls.start(&unit, call));
        let planned_writes = plan.effects.len();
        let outcomes = self.write(plan.effects).await;

        // A write that got no clear answer may have been made, though the cache does not show it.
        if outcomes.iter().any(|outcome| outcome.as_ref().is_err_and(|error| !error.is_refusal())) {
            plan.is_cache_current = false;
        }
        self.memories.lock().keep(&unit, plan.memory, plan.is_cache_current);
        if outcomes.len() < planned_writes {
            self.queue.wake_with(unit.clone(), inputs.changed, AFTER_FAILURE);
        }

        let waits = [
            plan.recheck.map(|time| text::Duration::between(Timestamp::now(), time).into()),
            is_polling.then_some(LIST_POLL),
        ];
        let wait = waits.into_iter().flatten().min().map(|wait| wait.min(RESYNC));
        // A stale write's watch event usually comes first, but a pod that is not yet adopted may send none.
        let has_failed_writes = outcomes.iter().any(|outcome| matches!(outcome, Err(_) | Ok(Outcome::Stale)));
        if plan.failure.is_none() && !has_failed_writes {
            return wait.map_or(Next::Rest, Next::After);
        }
        if let Some(wait) = wait {
            self.queue.wake([unit], wait.max(AFTER_FAILURE));
        }
        Next::Retry
    }

    async fn plan(&self, unit: &Key, inputs: &Inputs, memory: &Memory) -> Planned {
        self.lists.forget_reads(unit);
        let is_polling = AtomicBool::new(false);
        let rule = |facts: Facts<'_>| {
            let read = ListsRead::default();
            let plan =
                hooks::plan(unit, inputs, memory, self.leader.context(facts.with_watched_lists(&read)));
            is_polling.fetch_or(read.has_missed_one(), Ordering::Relaxed);
            self.lists.note_reads(unit, read.into_queries());
            plan
        };
        let plan = self.leader.cluster.settle(Instant::now() + READ_TIMEOUT, rule).await;
        self.lists.watch_for(unit);
        Planned { plan, is_polling: is_polling.into_inner() }
    }

    /// The outcomes of the writes that there was time for.
    async fn write(&self, effects: Vec<Effect>) -> Vec<Result<Outcome, Error>> {
        let stop = Instant::now() + WRITING_TIME;
        let in_time = stream::iter(effects).take_while(|_| future::ready(Instant::now() < stop));
        let writes = in_time.map(|effect| async move { self.leader.apply(&effect).await });
        writes.buffer_unordered(WRITES_AT_ONCE).collect().await
    }
}
