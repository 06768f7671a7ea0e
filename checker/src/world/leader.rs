//! The leader's loop, as `holdfast-cluster` runs it around the core's plans.

use std::collections::BTreeMap;
use std::sync::Arc;

use holdfast_core::engine::{Effect, Write};
use holdfast_core::hooks::wake::Wakes;
use holdfast_core::hooks::{Changed, unit_of};
use holdfast_core::k8s::object::Key;

use super::writes::Outcome;
use super::{Author, Lag, World};
use crate::case::{Case, Time};
use crate::holdfast::{
    Changes, FailedWrite, FailedWrites, Kept, Planned, PodCall, Purpose, Replica, all_units, with_view,
};
use crate::kubernetes::manifests;
use crate::kubernetes::store::{PodId, Store};
use crate::memo::Shared;
use crate::promises::{Happening, PodEvent};

/// The leader's backoff after a failure. It is longer than the real one, which would only add states.
const RETRY: Time = 40;

#[derive(Clone, Debug, Default, PartialEq, Hash)]
pub(crate) struct Leader {
    /// The workloads and nodes that it has to plan now, and those that it has to plan later.
    pub(super) woken: Wakes,
    pub(super) timers: BTreeMap<Key, Time>,
    /// The units whose last plan was not carried out in full, with what had changed before it.
    unfinished: Wakes,
    /// For the one namespace that has workloads.
    is_cache_current: bool,
    kept: BTreeMap<Key, Shared<Kept>>,
    /// In order of their pods.
    pub(crate) calls: Vec<RunningCall>,
    pub(super) failed_writes: FailedWrites,
}

#[derive(Clone, Debug, PartialEq, Hash)]
pub(crate) struct RunningCall {
    pub(crate) call: Shared<PodCall>,
    /// Of its last answer.
    pub(crate) is_success: Option<bool>,
}

impl Leader {
    pub(super) fn new(case: &Case, store: &Shared<Store>) -> Self {
        Self { woken: Wakes::clone(&all_units(case, store)), ..Self::default() }
    }

    /// Wakes the units whose timers have run out, and those that may repeat a dry run.
    pub(super) fn wake_at(&mut self, now: Time) {
        for (unit, _) in self.timers.extract_if(.., |_, due| *due <= now) {
            self.woken.entry(unit).or_default();
        }
        for (unit, kept) in &mut self.kept {
            if kept.memory.next_dry_run().is_some_and(|due| manifests::time(due) <= now) {
                let mut allowed = Kept::clone(kept);
                allowed.memory.allow_dry_run();
                *kept = Shared::by_debug(allowed);
                self.woken.entry(unit.clone()).or_default();
            }
        }
    }

    fn changes_for(&self, unit: &Key) -> Changed {
        let mut changed = self.woken.get(unit).cloned().unwrap_or_default();
        changed.merge(self.unfinished.get(unit).cloned().unwrap_or_default());
        changed
    }

    fn is_running(&self, call: &Shared<PodCall>) -> bool {
        self.calls.iter().any(|running| running.call == *call)
    }
}

impl World {
    /// Every watch delivers the last change.
    pub(super) fn catch_up(&mut self, case: &Case) {
        if let Some(behind) = self.behind.take().filter(|_| self.has_leader()) {
            let changes = Changes::between(case, &behind.store, &self.store);
            let watching = self
                .leader
                .kept
                .iter()
                .filter(|(_, kept)| kept.watched.iter().any(|query| changes.affect(query)));
            for (unit, _) in watching {
                self.leader.woken.entry(unit.clone()).or_default();
            }
            for (unit, changed) in &changes.units {
                self.leader.woken.entry(unit.clone()).or_default().merge(changed.clone());
            }
        }
        self.end_calls(case);
    }

    /// A call lasts as long as its pod waits for it.
    fn end_calls(&mut self, case: &Case) {
        self.leader.calls.retain(|RunningCall { call, .. }| {
            self.store.pod(call.pod).is_some_and(|pod| call.is_awaited(case, pod, self.now))
        });
    }

    /// A pass that does nothing is made at once. That saves states, and can only make the leader miss more.
    pub(super) fn make_idle_passes(&mut self, case: &Case) {
        for unit in self.leader.woken.clone().into_keys() {
            let planned = self.plan(case, &unit);
            if planned.plan.effects.is_empty()
                && planned.calls.iter().all(|call| self.leader.is_running(call))
            {
                self.lead(case, &unit, None);
            }
        }
    }

    fn plan(&mut self, case: &Case, unit: &Key) -> Arc<Planned> {
        self.end_calls(case);
        let outcomes = self.leader.calls.iter().map(|running| (&running.call, running.is_success));
        let is_behind = self.behind.as_ref().is_some_and(|behind| behind.author != Author::Leader);
        let replica = self.replica(case, if is_behind { Lag::Behind } else { Lag::Current });
        let replica = Replica { failed_writes: &self.leader.failed_writes, ..replica };
        replica.plan(
            unit,
            &self.leader.changes_for(unit),
            self.leader.is_cache_current,
            self.leader.kept.get(unit),
            &Vec::from_iter(outcomes),
        )
    }

    /// One pass over `unit`. The request of its first write with the number `lost` gets no answer.
    pub(super) fn lead(&mut self, case: &Case, unit: &Key, lost: Option<usize>) -> Author {
        let planned = self.plan(case, unit);
        let changed = self.leader.changes_for(unit);
        self.leader.woken.remove(unit);
        self.leader.timers.remove(unit);
        self.leader.kept.insert(unit.clone(), planned.kept.clone());
        self.leader.is_cache_current = planned.plan.is_cache_current;
        planned.calls.iter().for_each(|call| self.start_call(case, call));
        self.record_notices(case, &planned.plan.notices);

        let mut author = Author::Other;
        let mut retries = Vec::from_iter(planned.plan.failure.is_some().then_some(self.now + RETRY));
        for (index, effect) in planned.plan.effects.iter().enumerate() {
            let outcome = self.apply(case, effect, lost.filter(|_| index == 0));
            if outcome == Outcome::Done && matches!(effect.write, Write::EditPod(_)) {
                author = Author::Leader;
            }
            retries.extend(self.learn_from_write(effect, outcome));
        }
        self.leader.unfinished.remove(unit);
        self.leader.unfinished.extend(retries.first().map(|_| (unit.clone(), changed)));
        match retries.into_iter().chain(planned.plan.recheck.map(manifests::time)).min() {
            Some(time) if time <= self.now => _ = self.leader.woken.entry(unit.clone()).or_default(),
            Some(time) => _ = self.leader.timers.insert(unit.clone(), time),
            None => {}
        }
        author
    }

    /// Remembers how a write ended, and returns when to try again.
    fn learn_from_write(&mut self, effect: &Effect, outcome: Outcome) -> Option<Time> {
        let marked_pod = match &effect.write {
            Write::EditPod(edit) if !edit.is_only_the_gate() => PodId::of_uid(&effect.target.uid),
            _ => None,
        };
        let failed_writes = &mut self.leader.failed_writes;
        match outcome {
            Outcome::Done => {
                failed_writes.retain(|pod, _| Some(*pod) != marked_pod);
                None
            }
            Outcome::Stale => Some(self.now + RETRY),
            Outcome::Refused => {
                let is_news = marked_pod.is_some_and(|pod| {
                    let refused = match failed_writes.get(&pod) {
                        Some(
                            &(FailedWrite::Unanswered { at } | FailedWrite::RefusedAfterUnanswered { at }),
                        ) => FailedWrite::RefusedAfterUnanswered { at },
                        Some(FailedWrite::Refused) | None => FailedWrite::Refused,
                    };
                    failed_writes.insert(pod, refused) != Some(refused)
                });
                Some(if is_news { self.now } else { self.now + RETRY })
            }
            Outcome::Lost { are_marks_lost } => {
                let failure = FailedWrite::Unanswered { at: self.now };
                failed_writes.extend(marked_pod.filter(|_| are_marks_lost).map(|pod| (pod, failure)));
                self.leader.is_cache_current = false;
                Some(self.now)
            }
        }
    }

    fn start_call(&mut self, case: &Case, call: &Shared<PodCall>) {
        if self.leader.is_running(call) || self.store.pod(call.pod).is_none() {
            return;
        }
        let calls = &mut self.leader.calls;
        calls.retain(|running| running.call.id() != call.id());
        let place = calls.partition_point(|running| running.call.id() < call.id());
        calls.insert(place, RunningCall { call: call.clone(), is_success: None });
        if let Purpose::Hook(reason) = call.purpose {
            self.observe(case, Happening::To(call.pod, PodEvent::Called(reason)));
        }
    }

    /// A pod answers the leader's call with the number `call`.
    pub(super) fn answer(&mut self, case: &Case, call: usize, is_success: bool) -> Option<()> {
        let PodCall { pod, purpose, .. } = *self.leader.calls[call].call;
        self.leader.woken.entry(with_view(case, self.store.pod(pod)?, unit_of)).or_default();
        self.leader.calls[call].is_success = Some(is_success);
        let event = match purpose {
            _ if !is_success => PodEvent::AnswersWithError,
            Purpose::Hook(_) => PodEvent::Answers,
            Purpose::Cancel => PodEvent::Resumes,
            Purpose::Idle => PodEvent::SaysIdle,
        };
        self.observe(case, Happening::To(pod, event));
        Some(())
    }
}
