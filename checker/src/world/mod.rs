//! One state of the whole cluster: the store, the caches, the leader's memory, the callers and the faults.

mod admission;
mod cluster;
mod events;
mod leader;
mod removal;
mod steps;
mod time;
mod writes;

use std::collections::BTreeMap;

pub(crate) use self::leader::Leader;
pub(crate) use self::steps::Step;
use self::writes::LateWrite;
use crate::case::{Case, Event, Fault, Time, Verb};
use crate::goal::Sign;
use crate::holdfast::{FailedWrites, Replica};
use crate::kubernetes::store::{PodId, Store};
use crate::memo::Shared;
use crate::promises::{self, Happening, History, Scene, Violation};

static NO_FAILED_WRITES: FailedWrites = FailedWrites::new();

#[derive(Clone, Debug, PartialEq, Hash)]
pub(crate) struct World {
    pub(crate) now: Time,
    pub(crate) store: Shared<Store>,
    /// The store before its last change, while a cache may still show that.
    pub(crate) behind: Option<Behind>,
    pub(crate) leader: Leader,
    /// Those that keep asking, and until when.
    pub(crate) callers: Vec<(Caller, Time)>,
    /// The faults that last, and until when at most.
    faults: BTreeMap<Fault, Time>,
    late_write: Option<LateWrite>,
    /// In an outage: the last leader had listed the namespace among those whose evictions fail closed.
    is_namespace_guarded: bool,
    /// One bit for each of the case's events that has happened.
    events: u16,
    fault_count: u8,
    pub(crate) history: History,
    /// A property that the last step broke, which ends the run.
    pub(crate) violation: Option<Violation>,
    /// The run is over.
    pub(crate) is_at_rest: bool,
    /// Whether the last step reached the case's goal.
    pub(crate) is_at_goal: bool,
}

#[derive(Clone, Debug, PartialEq, Hash)]
pub(crate) struct Behind {
    pub(crate) store: Shared<Store>,
    author: Author,
}

/// Who made the last change. Nobody's cache lags behind their own write.
#[derive(Clone, Copy, Debug, PartialEq, Hash)]
enum Author {
    Leader,
    Controller,
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub(crate) enum Caller {
    OfPod(PodId, Verb),
    /// It evicts the marker of this node.
    Drainer(u8),
}

/// What the cache of the replica that answers a review shows.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Lag {
    Current,
    Behind,
}

impl World {
    pub(crate) fn new(case: &Case) -> Self {
        let store = Shared::new(Store::new(case, |store, pod| {
            let store = &Shared::new(store.clone());
            let (now, reads_fail, failed_writes) = (0, false, &NO_FAILED_WRITES);
            Replica { case, live: store, before: store, cached: store, now, reads_fail, failed_writes }
                .admit(&pod)
        }));
        let mut world = Self {
            now: 0,
            leader: Leader::new(case, &store),
            store,
            behind: None,
            callers: Vec::new(),
            faults: BTreeMap::new(),
            late_write: None,
            is_namespace_guarded: false,
            events: 0,
            fault_count: 0,
            history: History::default(),
            violation: None,
            is_at_rest: false,
            is_at_goal: false,
        };
        world.observe(case, Happening::StepEnds);
        world
    }

    pub(crate) fn has(&self, fault: Fault) -> bool {
        match fault {
            Fault::LateWrite => self.late_write.is_some(),
            _ => self.faults.contains_key(&fault),
        }
    }

    pub(crate) fn has_any_fault(&self) -> bool {
        !self.faults.is_empty() || self.late_write.is_some()
    }

    pub(crate) fn has_leader(&self) -> bool {
        !self.has(Fault::NoLeader) && !self.has(Fault::Outage)
    }

    fn has_happened(&self, case: &Case, event: Event) -> bool {
        self.events & event_bit(case, event) != 0
    }

    /// Judges `happening` by every property, and then adds it to the history.
    fn observe(&mut self, case: &Case, happening: Happening) {
        let scene = Scene { case, world: self };
        let judgement = promises::judge(scene, happening);
        let history = self.history.with(scene, happening, &judgement);
        let mut signs = judgement.exceptions.into_iter().map(Sign::Excused).chain(Sign::of(happening));
        self.is_at_goal |= signs.any(|sign| sign == case.goal.sign)
            && case.goal.after.iter().all(|event| self.has_happened(case, *event));
        self.violation = Violation::worse(self.violation, judgement.violation);
        self.history = history;
    }

    /// A replica that does not lead.
    fn replica<'a>(&'a self, case: &'a Case, lag: Lag) -> Replica<'a> {
        let before = self.behind.as_ref().map_or(&self.store, |behind| &behind.store);
        Replica {
            case,
            live: &self.store,
            before,
            cached: if lag == Lag::Behind { before } else { &self.store },
            now: self.now,
            reads_fail: self.has(Fault::FailedReads),
            failed_writes: &NO_FAILED_WRITES,
        }
    }

    fn change(&mut self, edit: impl FnOnce(&mut Store)) {
        let mut store = Store::clone(&self.store);
        edit(&mut store);
        self.store = Shared::new(store);
    }
}

fn event_bit(case: &Case, event: Event) -> u16 {
    1 << case.events.iter().position(|other| *other == event).expect("one of the case's events")
}
