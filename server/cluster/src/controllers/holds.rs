//! The loop behind preDelete: a queue of workloads, each planned by the core when it changes or is due.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures::{StreamExt, future, stream};
use holdfast_core::facts::Facts;
use holdfast_core::hooks::{self, Memory, Plan};
use holdfast_core::k8s::object::Key;
use holdfast_core::wake;
use jiff::Timestamp;
use tokio::task::JoinSet;
use tokio::time::{Instant, MissedTickBehavior, interval, sleep_until};
use tracing::{Instrument, error_span, warn};

use super::calls::Calls;
use super::lists::Lists;
use super::replica::Leader;
use crate::Outcome;
use crate::cluster::Change;
use crate::retry::Backoff;

const PASSES_AT_ONCE: usize = 16;
const WRITES_AT_ONCE: usize = 8;
const READ_TIMEOUT: Duration = Duration::from_secs(12);
/// A pass that has written for this long leaves the rest to the next, so that adopting thousands of
/// pods holds up no deadline.
const WRITING_TIME: Duration = Duration::from_secs(2);
/// The shortest pause after a pass that failed, however much work it has left.
const AFTER_FAILURE: Duration = Duration::from_millis(500);
/// Between two repeated dry runs, for all holds together.
const DRY_RUN_PACE: Duration = Duration::from_secs(4);
/// For a list that cannot be watched.
const LIST_POLL: Duration = Duration::from_secs(5);
/// A safety net. Nothing is known to need it.
const RESYNC: Duration = Duration::from_secs(5 * 60);

struct Passed {
    unit: Key,
    memory: Memory,
    recheck: Option<Instant>,
    has_failed: bool,
    /// A write got no clear answer, so it may have been made though the cache does not show it.
    may_have_lost_a_write: bool,
}

#[derive(Default)]
struct Queue {
    due: BTreeMap<Key, Instant>,
    failing: BTreeMap<Key, Backoff>,
    /// Passes in one namespace take turns, since one PodDisruptionBudget can cover several workloads.
    running: BTreeSet<Key>,
    /// Of the workloads that are not being planned.
    memories: BTreeMap<Key, Memory>,
    /// The namespaces for which [`Memory::is_cache_current`] holds, which one workload checks for all.
    checked_namespaces: BTreeSet<String>,
}

impl Queue {
    fn schedule(&mut self, units: impl IntoIterator<Item = Key>, time: Instant) {
        for unit in units {
            self.due.entry(unit).and_modify(|due| *due = time.min(*due)).or_insert(time);
        }
    }

    /// The unit that has been due longest, or is due next, among those that could run.
    fn first(&self) -> Option<(&Key, Instant)> {
        let has_room = self.running.len() < PASSES_AT_ONCE;
        let is_free =
            |unit: &Key| has_room && self.running.iter().all(|other| other.namespace != unit.namespace);
        self.due
            .iter()
            .filter(|(unit, _)| is_free(unit))
            .map(|(unit, due)| (unit, *due))
            .min_by_key(|(_, due)| *due)
    }

    fn start_next(&mut self, now: Instant) -> Option<Key> {
        let unit = self.first().filter(|(_, due)| *due <= now)?.0.clone();
        self.due.remove(&unit);
        self.running.insert(unit.clone());
        Some(unit)
    }

    fn take_memory(&mut self, unit: &Key) -> Memory {
        let mut memory = self.memories.remove(unit).unwrap_or_default();
        memory.is_cache_current = self.checked_namespaces.contains(&*unit.namespace);
        memory
    }

    fn finish(&mut self, Passed { unit, mut memory, recheck, has_failed, may_have_lost_a_write }: Passed) {
        self.running.remove(&unit);
        let retry = has_failed.then(|| Instant::now() + self.failing.entry(unit.clone()).or_default().fail());
        if retry.is_none() {
            self.failing.remove(&unit);
        }
        let recheck =
            recheck.map(|time| if has_failed { time.max(Instant::now() + AFTER_FAILURE) } else { time });
        for time in retry.into_iter().chain(recheck) {
            self.schedule([unit.clone()], time);
        }
        if std::mem::take(&mut memory.is_cache_current) && !may_have_lost_a_write {
            self.checked_namespaces.insert(unit.namespace.to_string());
        } else {
            self.checked_namespaces.remove(&*unit.namespace);
        }
        if memory != Memory::default() {
            self.memories.insert(unit, memory);
        }
    }

    /// The workload whose dry run has been due longest, which may now repeat it.
    fn allow_dry_run(&mut self) -> Option<Key> {
        let due = self
            .memories
            .iter_mut()
            .filter_map(|(unit, memory)| Some((memory.next_dry_run()?, unit, memory)));
        let (_, unit, memory) =
            due.filter(|(time, ..)| *time <= Timestamp::now()).min_by_key(|(time, ..)| *time)?;
        memory.allow_dry_run();
        Some(unit.clone())
    }
}

pub(super) async fn run(leader: &Arc<Leader>, calls: &Calls) {
    let cluster = &leader.cluster;
    let (mut changes, mut wakes) = (cluster.changes.subscribe(), calls.wake.subscribe());
    let lists = Arc::new(Lists::new(cluster.api.clone(), calls.wake.clone()));
    let (mut queue, mut passes) = (Queue::default(), JoinSet::new());
    let (mut resync, mut dry_runs) = (interval(RESYNC), interval(DRY_RUN_PACE));
    dry_runs.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let all = || cluster.with_cache(|cache| wake::all(cache, None));
    let concerned = |Change { feed, old, new }| {
        cluster.with_cache(|cache| wake::concerned(feed, old.as_deref(), new.as_deref(), cache))
    };
    loop {
        while let Some(unit) = queue.start_next(Instant::now()) {
            let span = error_span!("reconcile", kind = unit.resource.endpoint().kind, workload = %unit);
            let memory = queue.take_memory(&unit);
            passes.spawn(
                pass(Arc::clone(leader), Arc::clone(&lists), calls.clone(), unit, memory).instrument(span),
            );
        }
        let next_due = queue.first().map_or_else(|| Instant::now() + RESYNC, |(_, due)| due);
        let woken = tokio::select! {
            change = changes.recv() => change.map_or_else(|_| all(), concerned),
            unit = wakes.recv() => unit.map_or_else(|_| all(), |unit| [unit].into()),
            Some(passed) = passes.join_next() => {
                queue.finish(passed.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic())));
                continue;
            }
            _ = dry_runs.tick() => BTreeSet::from_iter(queue.allow_dry_run()),
            _ = resync.tick() => {
                // This drops the namespaces that have been deleted. The others are checked again.
                queue.checked_namespaces.clear();
                all()
            }
            () = sleep_until(next_due) => continue,
        };
        queue.schedule(woken, Instant::now());
    }
}

async fn pass(leader: Arc<Leader>, lists: Arc<Lists>, calls: Calls, unit: Key, mut memory: Memory) -> Passed {
    (memory.calls, memory.starts_no_hooks) = (calls.outcomes(&unit), leader.is_winding_down());
    let (plan, is_polling) = plan(&leader, &lists, &unit, &memory).await;
    if let Some(error) = &plan.failure {
        warn!(%error, "a look-up failed, so some holds wait");
    }
    plan.notices.iter().for_each(|(about, finding)| leader.recorder.standing(about, finding));
    plan.calls.into_iter().for_each(|call| calls.start(&unit, call));

    let (leader, stop) = (&leader, Instant::now() + WRITING_TIME);
    let count = plan.effects.len();
    let writes = stream::iter(plan.effects).take_while(|_| future::ready(Instant::now() < stop));
    let writes = writes.map(|effect| async move { leader.apply(&effect).await });
    let outcomes: Vec<_> = writes.buffer_unordered(WRITES_AT_ONCE).collect().await;

    let until = |time| Duration::from(holdfast_core::text::Duration::between(Timestamp::now(), time));
    let waits = [
        plan.recheck.map(until),
        is_polling.then_some(LIST_POLL),
        (outcomes.len() < count).then_some(Duration::ZERO),
    ];
    Passed {
        unit,
        memory: plan.memory,
        recheck: waits.into_iter().flatten().min().map(|wait| Instant::now() + wait.min(RESYNC)),
        // A stale write's watch event usually comes first, but a pod that is not yet adopted may send none.
        has_failed: plan.failure.is_some()
            || outcomes.iter().any(|it| matches!(it, Err(_) | Ok(Outcome::Stale))),
        may_have_lost_a_write: outcomes.iter().any(|it| it.as_ref().is_err_and(|error| !error.is_refusal())),
    }
}

/// The plan, and whether it rests on a list that no watch follows.
async fn plan(leader: &Leader, lists: &Lists, unit: &Key, memory: &Memory) -> (Plan, bool) {
    lists.forget(unit);
    let is_polling = AtomicBool::new(false);
    let rule = |facts: Facts<'_>| {
        let reader = lists.reader(unit);
        let plan = hooks::plan(unit, memory, leader.context(facts.with_watches(&reader)));
        is_polling.fetch_or(reader.has_missed_a_list(), Ordering::Relaxed);
        plan
    };
    let plan = leader.cluster.settle(Instant::now() + READ_TIMEOUT, rule).await;
    (plan, is_polling.into_inner())
}
