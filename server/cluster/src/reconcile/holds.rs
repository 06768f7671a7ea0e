//! The loop behind preDelete: a queue of DaemonSets, each planned by the core when it changes or is due.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, future, stream};
use holdfast_core::facts::Feed;
use holdfast_core::object::Key;
use holdfast_core::rules::pre_delete::hold::{Hold, WaitingFor};
use holdfast_core::rules::pre_delete::{self, Call, CallId};
use jiff::Timestamp;
use tokio::sync::broadcast::error::RecvError;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until, timeout};
use tracing::warn;

use super::calls::Calls;
use super::{Leader, wake};
use crate::Outcome;
use crate::retry::Backoff;

const PASSES_AT_ONCE: usize = 16;
const WRITES_AT_ONCE: usize = 8;
/// How long a pass may wait for its facts, and for any one write.
const PATIENCE: Duration = Duration::from_secs(12);
/// A pass that has written for this long leaves the rest to the next, so that adopting thousands of
/// pods holds up no deadline.
const WRITING_TIME: Duration = Duration::from_secs(2);
/// A safety net. Nothing is known to need it.
const RESYNC: Duration = Duration::from_secs(5 * 60);

struct Passed {
    unit: Key,
    calls: Vec<Call>,
    recheck: Option<Instant>,
    has_failed: bool,
}

#[derive(Default)]
struct Queue {
    due: BTreeMap<Key, Instant>,
    failing: BTreeMap<Key, Backoff>,
    /// Passes in one namespace take turns, since one PodDisruptionBudget can cover several DaemonSets.
    running: BTreeSet<Key>,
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

    fn finish(&mut self, Passed { unit, recheck, has_failed, .. }: &Passed) {
        self.running.remove(unit);
        let retry = has_failed.then(|| Instant::now() + self.failing.entry(unit.clone()).or_default().fail());
        if retry.is_none() {
            self.failing.remove(unit);
        }
        for time in retry.into_iter().chain(*recheck) {
            self.schedule([unit.clone()], time);
        }
    }
}

pub(super) async fn run(leader: &Arc<Leader>) {
    let cluster = &leader.cluster;
    let mut changes = cluster.changes.subscribe();
    let (mut queue, mut calls, mut passes) = (Queue::default(), Calls::default(), JoinSet::new());
    let mut resync = tokio::time::interval(RESYNC);
    loop {
        while let Some(unit) = queue.start_next(Instant::now()) {
            passes.spawn(pass(Arc::clone(leader), unit, calls.answered().clone()));
        }
        let next_due = queue.first().map_or_else(|| Instant::now() + RESYNC, |(_, due)| due);
        let woken = tokio::select! {
            change = changes.recv() => cluster.with_cache(|cache| match change {
                Ok(change) => wake::concerned(&change, cache),
                Err(RecvError::Lagged(_) | RecvError::Closed) => wake::all(cache, None),
            }),
            Some(unit) = calls.next_answer() => [unit].into(),
            Some(passed) = passes.join_next() => {
                let passed: Passed = passed.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()));
                queue.finish(&passed);
                calls.set(&passed.unit, passed.calls);
                calls.forget_unless(|id| is_awaited(leader, id));
                continue;
            }
            _ = resync.tick() => cluster.with_cache(|cache| wake::all(cache, None)),
            () = sleep_until(next_due) => continue,
        };
        queue.schedule(woken, Instant::now());
    }
}

fn is_awaited(leader: &Leader, id: &CallId) -> bool {
    leader.cluster.with_cache(|cache| {
        let pod = cache[Feed::HookedPods].get(&id.pod).and_then(|pod| pod.view());
        let hold = pod.and_then(|pod| Hold::read(pod, Timestamp::now()).ok()?);
        hold.is_some_and(|hold| hold.since == id.since && hold.waiting_for <= WaitingFor::Http)
    })
}

async fn pass(leader: Arc<Leader>, unit: Key, answered: BTreeSet<CallId>) -> Passed {
    let deadline = Instant::now() + PATIENCE;
    let plan = leader
        .cluster
        .settle(deadline, |facts| pre_delete::plan(&unit, &answered, leader.context(facts)))
        .await;
    if let Some(error) = &plan.failure {
        warn!(object = %unit, %error, "a look-up failed, so some holds wait");
    }
    for (about, finding) in &plan.notices {
        leader.recorder.standing(about, finding);
    }

    let (leader, stop) = (&leader, Instant::now() + WRITING_TIME);
    let count = plan.effects.len();
    let writes = stream::iter(plan.effects).take_while(|_| future::ready(Instant::now() < stop));
    let outcomes: Vec<_> = writes
        .map(|effect| async move { timeout(PATIENCE, leader.apply(&effect)).await.ok().and_then(Result::ok) })
        .buffer_unordered(WRITES_AT_ONCE)
        .collect()
        .await;

    let until = |time| Duration::from(holdfast_core::duration::Duration::between(Timestamp::now(), time));
    let wait = if outcomes.len() < count { Some(Duration::ZERO) } else { plan.recheck.map(until) };
    Passed {
        unit,
        calls: plan.calls,
        recheck: wait.map(|wait| Instant::now() + wait.min(RESYNC)),
        // A stale write's watch event usually comes first, but a pod that is not yet adopted sends none.
        has_failed: plan.failure.is_some()
            || outcomes.iter().any(|outcome| matches!(outcome, None | Some(Outcome::Stale))),
    }
}
