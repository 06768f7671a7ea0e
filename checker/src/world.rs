//! One state of the whole cluster: the store, the caches, Holdfast's memory, the callers and the faults.

use std::collections::{BTreeMap, BTreeSet};

use holdfast_core::engine::{Code, Decision, Effect, Finding, PodEdit, Write};
use holdfast_core::hooks::Call;
use holdfast_core::k8s::object::{Key, Resource, Target};

use crate::case::{Case, Time, Verb};
use crate::holdfast::{self, Changes, FailedWrites, Kept, Replica};
use crate::manifests;
use crate::memo::Shared;
use crate::properties::{Remover, Truth};
use crate::store::{Condition, Owner, Pod, PodId, Store, edited};

static NONE_FAILED: FailedWrites = FailedWrites::new();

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
    pub(crate) faults: BTreeMap<Fault, Time>,
    /// A request whose sender has given up on it, and that may yet be carried out.
    pub(crate) late: Option<Shared<Request>>,
    /// How many pods each place has had.
    pub(crate) serials: BTreeMap<u8, u8>,
    /// One bit for each of the case's events that has happened.
    pub(crate) events: u16,
    pub(crate) faults_had: u8,
    pub(crate) truth: Truth,
}

#[derive(Clone, Debug, PartialEq, Hash)]
pub(crate) struct Behind {
    pub(crate) store: Shared<Store>,
    pub(crate) author: Author,
}

/// Who made the last change. Nobody's cache lags behind their own write.
#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub(crate) enum Author {
    Leader,
    Controller,
    Other,
}

#[derive(Clone, Debug, Default, PartialEq, Hash)]
pub(crate) struct Leader {
    pub(crate) woken: BTreeSet<Key>,
    pub(crate) timers: BTreeMap<Key, Time>,
    pub(crate) kept: BTreeMap<Key, Shared<Kept>>,
    /// The calls under way, and whether each has had its answer.
    pub(crate) calls: Vec<(Shared<Call>, bool)>,
    pub(crate) failed: FailedWrites,
}

#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub(crate) enum Caller {
    Of(PodId, Verb),
    OfMarker(u8),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Fault {
    FailedReads,
    /// Of pods' labels and annotations.
    RefusedWrites,
    NoLeader,
    /// No replica runs, and the webhooks fail open.
    Outage,
}

/// One request to the API server. An edit of a pod takes up to two.
#[derive(Clone, Debug)]
pub(crate) struct Request {
    pub(crate) target: Target,
    write: Write,
    is_conditional: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Outcome {
    Done,
    Stale,
    Refused,
    /// One of its requests is late.
    Lost,
}

impl World {
    pub(crate) fn new(case: &Case) -> Self {
        let store = Shared::new(Store::new(case, |store, pod| {
            let store = &Shared::new(store.clone());
            Replica {
                case,
                live: store,
                before: store,
                cached: store,
                now: 0,
                reads_fail: false,
                failed: &NONE_FAILED,
            }
            .admit(&pod)
        }));
        let mut world = Self {
            now: 0,
            serials: store.pods.iter().map(|pod| (pod.id.place, pod.id.serial + 1)).collect(),
            leader: Leader { woken: holdfast::all_units(case, &store), ..Leader::default() },
            store,
            behind: None,
            callers: Vec::new(),
            faults: BTreeMap::new(),
            late: None,
            events: 0,
            faults_had: 0,
            truth: Truth::default(),
        };
        world.truth.observe(case, &world.store, 0);
        world
    }

    pub(crate) fn has(&self, fault: Fault) -> bool {
        self.faults.contains_key(&fault)
    }

    pub(crate) fn has_leader(&self) -> bool {
        !self.has(Fault::NoLeader) && !self.has(Fault::Outage)
    }

    /// A replica that does not lead.
    pub(crate) fn replica<'a>(&'a self, case: &'a Case, is_behind: bool) -> Replica<'a> {
        let cached = self.behind.as_ref().filter(|_| is_behind).map_or(&self.store, |behind| &behind.store);
        let reads_fail = self.has(Fault::FailedReads);
        let before = self.behind.as_ref().map_or(&self.store, |behind| &behind.store);
        Replica { case, live: &self.store, before, cached, now: self.now, reads_fail, failed: &NONE_FAILED }
    }

    pub(crate) fn leading_replica<'a>(&'a self, case: &'a Case) -> Replica<'a> {
        let is_behind = self.behind.as_ref().is_some_and(|behind| behind.author != Author::Leader);
        Replica { failed: &self.leader.failed, ..self.replica(case, is_behind) }
    }

    /// Every watch delivers the last change.
    pub(crate) fn catch_up(&mut self, case: &Case) {
        if let Some(behind) = self.behind.take().filter(|_| self.has_leader()) {
            let changes = Changes::between(case, &behind.store, &self.store);
            self.leader.woken.extend(changes.woken(self.leader.kept.iter()).cloned());
        }
        self.end_calls(case);
    }

    /// A call lasts as long as its pod waits for it.
    pub(crate) fn end_calls(&mut self, case: &Case) {
        let (store, now) = (&self.store, manifests::timestamp(self.now));
        self.leader.calls.retain(|(call, _)| {
            let pod = store.pods.iter().find(|pod| manifests::uid(pod) == call.id.uid);
            pod.is_some_and(|pod| call.is_awaited(&holdfast::view(case, pod), now))
        });
    }

    pub(crate) fn change(&mut self, edit: impl FnOnce(&mut Store)) {
        let mut store = Store::clone(&self.store);
        edit(&mut store);
        self.store = Shared::new(store);
    }

    /// Whether the webhook admits a request, once it has made the writes that it decided on.
    pub(crate) fn is_admitted(
        &mut self,
        case: &Case,
        is_behind: bool,
        review: impl Fn(Replica<'_>) -> std::sync::Arc<Decision>,
    ) -> bool {
        if self.has(Fault::Outage) {
            return true;
        }
        let mut decision = review(self.replica(case, is_behind));
        let mut failed = FailedWrites::new();
        for effect in &decision.effects {
            if self.apply(case, effect, None) == Outcome::Refused {
                failed.insert(effect.target.uid.clone(), true);
            }
        }
        if !failed.is_empty() {
            decision = review(Replica { failed: &failed, ..self.replica(case, is_behind) });
        }
        self.note_notices(case, &decision.notices);
        decision.refusal().is_none()
    }

    pub(crate) fn note_notices(&mut self, case: &Case, notices: &[(Target, Finding)]) {
        for (_, notice) in notices.iter().filter(|(_, notice)| notice.code == Code::HoldNotRecorded) {
            let is_named =
                |pod: &&Pod| notice.message.contains(&format!("apps/{} ", manifests::name(case, pod)));
            self.store
                .pods
                .iter()
                .filter(is_named)
                .for_each(|pod| self.truth.note_event(pod.id, notice.code));
        }
    }

    /// Carries out an effect as `holdfast-cluster` does. Its request number `late` gets no answer.
    pub(crate) fn apply(&mut self, case: &Case, effect: &Effect, late: Option<usize>) -> Outcome {
        let mut target = effect.target.clone();
        for (number, (write, is_conditional)) in requests(&effect.write).into_iter().enumerate() {
            let request = Request { target: target.clone(), write, is_conditional };
            if late == Some(number) {
                self.late = Some(Shared::by_debug(request));
                self.note_event(&target.uid, effect.event_if_unanswered());
                return Outcome::Lost;
            }
            match self.send(case, &request) {
                Outcome::Done => {}
                Outcome::Stale if number > 0 => break,
                other => return other,
            }
            if let Some(pod) = self.find(&target.uid) {
                target.resource_version = manifests::resource_version(pod);
            }
        }
        self.note_event(&target.uid, effect.event.as_ref());
        Outcome::Done
    }

    fn note_event(&mut self, uid: &str, event: Option<&Finding>) {
        if let Some((pod, event)) = self.find(uid).map(|pod| pod.id).zip(event) {
            self.truth.note_event(pod, event.code);
        }
    }

    pub(crate) fn find(&self, uid: &str) -> Option<&Pod> {
        self.store.pods.iter().find(|pod| manifests::uid(pod) == uid)
    }

    pub(crate) fn send(
        &mut self,
        case: &Case,
        Request { target, write, is_conditional }: &Request,
    ) -> Outcome {
        let (now, place) =
            (self.now, target.key.name.trim_start_matches(|c: char| !c.is_ascii_digit()).parse::<usize>());
        let pod = self.find(&target.uid);
        let pod =
            pod.filter(|pod| !is_conditional || manifests::resource_version(pod) == target.resource_version);
        match (write, pod.map(|pod| pod.id), place) {
            (Write::Patch(_), ..) => {
                self.change(|store| store.workload.is_injected = store.workload.is_opted_in)
            }
            (Write::CreateMarker, _, Ok(place)) => self.change(|store| store.nodes[place].marker = Some(now)),
            (Write::Delete, _, Ok(place)) if target.key.namespace == "holdfast" => {
                self.change(|store| store.nodes[place].marker = None)
            }
            (Write::Delete, Some(_), _) if case.only_controllers_delete => return Outcome::Refused,
            (Write::Delete, Some(id), _) => self.remove(case, id, Remover::Holdfast),
            (Write::Evict, Some(_), _) if pod.is_some_and(|pod| !self.store.budget_admits(case, pod)) => {
                return Outcome::Refused;
            }
            (Write::Evict, Some(id), _) => self.remove(case, id, Remover::Caller(Verb::Evict)),
            (Write::EditPod(edit), Some(_), _)
                if !edit.is_only_the_gate() && self.has(Fault::RefusedWrites) =>
            {
                return Outcome::Refused;
            }
            (Write::EditPod(edit), Some(id), _) => {
                self.change(|store| edit_pod(store.pod_mut(id), edit, now))
            }
            _ => return Outcome::Stale,
        }
        Outcome::Done
    }

    pub(crate) fn remove(&mut self, case: &Case, id: PodId, remover: Remover) {
        let (before, pod) = (self.store.clone(), self.store.pod(id).expect("the pod exists").clone());
        self.change(|store| store.pods.retain(|pod| pod.id != id));
        self.callers.retain(|(caller, _)| !matches!(caller, Caller::Of(pod, _) if *pod == id));
        let verb = if let Remover::Caller(verb) = remover { verb } else { Verb::Delete };
        let is_reported = !self.has(Fault::Outage) && self.replica(case, false).reports_skipped(&pod, verb);
        let faults = Vec::from_iter(self.faults.keys().copied());
        self.truth.note_time(case, id, self.now, self.faults_had);
        self.truth.note_removal(case, &before, &pod, remover, is_reported, &faults);
    }
}

fn requests(write: &Write) -> Vec<(Write, bool)> {
    let Write::EditPod(edit) = write else {
        return vec![(write.clone(), true)];
    };
    let marks = (!edit.is_only_the_gate())
        .then(|| (Write::EditPod(PodEdit { in_service: None, ..edit.clone() }), true));
    let gate = edit.in_service.map(|in_service| {
        (
            Write::EditPod(PodEdit { in_service: Some(in_service), ..PodEdit::default() }),
            edit.gate_needs_version(),
        )
    });
    if edit.gate_goes_first() { [gate, marks] } else { [marks, gate] }.into_iter().flatten().collect()
}

fn edit_pod(pod: &mut Pod, edit: &PodEdit, now: Time) {
    (pod.labels, pod.annotations) =
        (edited(&pod.labels, &edit.labels), edited(&pod.annotations, &edit.annotations));
    pod.gate = edit.in_service.map(|in_service| Condition(in_service, now)).or(pod.gate);
    if let Some(change) = &edit.controller {
        pod.owner = if change.to.resource == Some(Resource::ReplicaSet) {
            Owner::ReplicaSet
        } else {
            Owner::Workload(0)
        };
    }
}
