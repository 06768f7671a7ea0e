//! What each step does to the world.

use std::sync::Arc;

use holdfast_core::engine::Write;
use holdfast_core::hooks::{self, Action, Call, Command};
use holdfast_core::k8s::names::kruise;
use holdfast_core::k8s::object::Key;

use crate::case::{BROKEN, Case, Event, Kind, Time, Verb};
use crate::controllers::{self, Request};
use crate::holdfast::{self, Kept, Planned};
use crate::manifests;
use crate::memo::Shared;
use crate::properties::Remover;
use crate::steps::Step;
use crate::store::{Condition, Owner, Pod, PodId, Template, edited};
use crate::world::{Author, Behind, Caller, Fault, Leader, Outcome, World};

/// How long a caller keeps asking.
const PATIENCE: Time = 150;
/// How long a fault lasts at most, which is past each of a hook's deadlines, and how long a Lease does.
const FAULT_LENGTH: Time = 130;
const LEASE: Time = 15;
/// The leader's backoff after a failure.
const RETRY: Time = 40;

impl World {
    /// The world after `step`, unless that changes nothing or cannot happen.
    pub(crate) fn after(&self, case: &Case, step: &Step) -> Option<Self> {
        let mut next = self.clone();
        let author = next.take(case, step)?;
        if next.store != self.store {
            // No cache is more than one step behind.
            let store = std::mem::replace(&mut next.store, self.store.clone());
            next.catch_up(case);
            next.behind = Some(Behind { store: std::mem::replace(&mut next.store, store), author });
        }
        next.truth.observe(case, &next.store, next.now);
        next.skip_idle_passes(case);
        (next != *self).then_some(next)
    }

    /// A pass that does nothing is made at once. That saves states, and can only make the leader miss more.
    fn skip_idle_passes(&mut self, case: &Case) {
        for unit in self.leader.woken.clone() {
            let Planned { plan, calls, .. } = &*self.plan(case, &unit);
            let is_known = |call| self.leader.calls.iter().any(|(running, _)| running == call);
            if plan.effects.is_empty() && calls.iter().all(is_known) {
                self.lead(case, &unit, None);
            }
        }
    }

    fn plan(&mut self, case: &Case, unit: &Key) -> Arc<Planned> {
        self.end_calls(case);
        let answered = self.leader.calls.iter().filter(|(_, is_answered)| *is_answered).map(|(call, _)| call);
        self.leading_replica(case).plan(unit, self.leader.kept.get(unit), &answered.collect::<Vec<_>>())
    }

    fn take(&mut self, case: &Case, step: &Step) -> Option<Author> {
        match *step {
            Step::CatchUp => self.catch_up(case),
            Step::Lead { ref unit, late } => return self.lead(case, unit, late),
            Step::Kubelet(id) => {
                let reported = self.reported(case, self.store.pod(id)?);
                self.change(|store| *store.pod_mut(id) = reported);
            }
            Step::Controller { request, webhook_is_behind } => {
                return self.control(case, request, webhook_is_behind);
            }
            Step::AskAgain { caller, webhook_is_behind } => self.ask(case, caller, webhook_is_behind)?,
            Step::Answer(call) => {
                let pod = self.find(&self.leader.calls[call].0.id.uid)?;
                let (id, unit) = (pod.id, hooks::unit_of(&holdfast::view(case, pod)));
                match told(&self.leader.calls[call].0).0 {
                    // Only the last pod is idle. The others are silent.
                    "/idle" if id.place != case.pods - 1 => return None,
                    "/idle" => {}
                    path => self.truth.note_answer(id, path == "/cancel"),
                }
                self.leader.calls[call].1 = true;
                self.leader.woken.insert(unit);
            }
            Step::LateWriteLands => {
                let request = self.late.take()?;
                self.send(case, &request);
            }
            Step::Recover(fault) => self.recover(case, fault),
            Step::Wait(time) => self.wait(case, time),
            Step::Happen { event, webhook_is_behind } => {
                self.events |= 1 << case.events.iter().position(|it| *it == event)?;
                self.happen(case, event, webhook_is_behind)?;
            }
            Step::Fail(fault) => {
                self.faults
                    .insert(fault, self.now + if fault == Fault::NoLeader { LEASE } else { FAULT_LENGTH });
                self.faults_had += 1;
                if !self.has_leader() {
                    self.leader = Leader::default();
                    self.forget_late_write();
                }
            }
        }
        Some(Author::Other)
    }

    /// The pod as its kubelet reports it next. Any replica opens a new pod's gate.
    pub(crate) fn reported(&self, case: &Case, pod: &Pod) -> Pod {
        let mut pod = Pod { is_running: true, ..pod.clone() };
        if pod.has_gate && pod.gate.is_none() && !self.has(Fault::Outage) {
            pod.gate = hooks::open_new_gate(&holdfast::view(case, &pod)).map(|_| Condition(true, self.now));
        }
        let passes_probe = pod.version() != BROKEN && !(case.fails_probe && self.truth.is_preparing(pod.id));
        pod.containers_ready.set(passes_probe, self.now);
        pod.ready.set(passes_probe && pod.is_gate_open(), self.now);
        pod
    }

    fn lead(&mut self, case: &Case, unit: &Key, late: Option<usize>) -> Option<Author> {
        let planned = self.plan(case, unit);
        self.leader.woken.remove(unit);
        self.leader.timers.remove(unit);
        self.leader.kept.insert(unit.clone(), planned.kept.clone());
        for call in &planned.calls {
            if self.leader.calls.iter().all(|(running, _)| running != call)
                && let Some(pod) = self.find(&call.id.uid).cloned()
            {
                self.leader.calls.retain(|(running, _)| running.id != call.id);
                self.leader.calls.push((call.clone(), false));
                if let ("/", reason) = told(call) {
                    self.truth.note_call(case, &self.store, &pod, reason);
                }
            }
        }
        let (mut author, mut retry) =
            (Author::Other, planned.plan.failure.is_some().then_some(self.now + RETRY));
        self.note_notices(case, &planned.plan.notices);
        for (index, effect) in planned.plan.effects.iter().enumerate() {
            let is_edit = matches!(&effect.write, Write::EditPod(_));
            let is_marks = matches!(&effect.write, Write::EditPod(edit) if !edit.is_only_the_gate());
            match self.apply(case, effect, late.filter(|_| index == 0)) {
                Outcome::Done if is_edit => {
                    author = Author::Leader;
                    self.leader.failed.retain(|uid, _| !is_marks || *uid != effect.target.uid);
                }
                Outcome::Done => {}
                Outcome::Refused
                    if is_marks
                        && self.leader.failed.insert(effect.target.uid.clone(), true) != Some(true) =>
                {
                    retry = Some(self.now)
                }
                Outcome::Refused | Outcome::Stale => retry = retry.or(Some(self.now + RETRY)),
                Outcome::Lost => {
                    let mut kept = Kept::clone(&planned.kept);
                    kept.memory.is_cache_current = false;
                    if is_marks && late == Some(0) {
                        self.leader.failed.insert(effect.target.uid.clone(), false);
                    }
                    self.leader.kept.insert(unit.clone(), Shared::by_debug(kept));
                    (self.faults_had, retry) = (self.faults_had + 1, Some(self.now));
                }
            }
        }
        match planned.plan.recheck.map(manifests::time).into_iter().chain(retry).min() {
            Some(time) if time <= self.now => _ = self.leader.woken.insert(unit.clone()),
            time => self.leader.timers.extend(time.map(|time| (unit.clone(), time))),
        }
        (late.is_none() || self.late.is_some()).then_some(author)
    }

    fn control(&mut self, case: &Case, request: Request, webhook_is_behind: bool) -> Option<Author> {
        let workload = self.store.workload;
        match request {
            Request::WriteStatus => {
                self.change(|store| store.workload.observed = (workload.generation, workload.template))
            }
            Request::Adopt => {
                let owner = Owner::Workload(workload.uid?);
                self.change(|store| store.pods.iter_mut().for_each(|pod| pod.owner = owner));
            }
            Request::ScaleReplicaSets(sets) => self.change(|store| store.replica_sets = sets),
            Request::Create { place, version } => {
                let serial = self.serials.entry(place).or_default();
                let id = PodId { place, serial: std::mem::replace(serial, *serial + 1) };
                let (owner, template) = match case.kind.is_deployment() {
                    true => (Owner::ReplicaSet, Template { version, generation: 0 }),
                    false => (Owner::Workload(workload.uid?), workload.template),
                };
                let pod = Pod::new(id, template, owner, self.now);
                let pod = if self.has(Fault::Outage) { pod } else { self.replica(case, false).admit(&pod) };
                self.change(|store| store.pods.insert(store.pods.partition_point(|pod| pod.id < id), pod));
            }
            Request::Mark(id) => {
                let pod = self.store.pod(id)?;
                self.truth.note_mark(case, &self.store, pod);
                let labels = edited(&pod.labels, &[(kruise::STATE, Some(kruise::PREPARING_DELETE.into()))]);
                self.change(|store| store.pod_mut(id).labels = labels);
            }
            Request::Delete(id) => {
                if !self.is_removal_admitted(
                    case,
                    id,
                    Verb::Delete,
                    controllers::user(case.kind),
                    webhook_is_behind,
                )? {
                    return Some(Author::Other);
                }
                self.remove(case, id, Remover::Controller);
            }
        }
        Some(Author::Controller)
    }

    fn is_removal_admitted(
        &mut self,
        case: &Case,
        id: PodId,
        verb: Verb,
        user: &str,
        is_behind: bool,
    ) -> Option<bool> {
        let pod = self.store.pod(id)?.clone();
        // The chart sends every eviction, and the deletions of hooked pods.
        let is_sent = verb == Verb::Evict || pod.is_hooked();
        let is_admitted =
            !is_sent || self.is_admitted(case, is_behind, |replica| replica.review_removal(&pod, verb, user));
        Some(is_admitted && (verb == Verb::Delete || self.store.budget_admits(case, &pod)))
    }

    fn ask(&mut self, case: &Case, caller: Caller, is_behind: bool) -> Option<()> {
        match caller {
            Caller::Of(id, verb) => {
                self.truth.note_request(id, verb);
                if self.is_removal_admitted(case, id, verb, "operator", is_behind)? {
                    self.remove(case, id, Remover::Caller(verb));
                }
            }
            Caller::OfMarker(place) => {
                if self.is_admitted(case, is_behind, |replica| replica.review_marker_eviction(place)) {
                    self.change(|store| store.nodes[usize::from(place)].marker = None);
                    self.callers.retain(|(other, _)| *other != caller);
                }
            }
        }
        Some(())
    }

    fn happen(&mut self, case: &Case, event: Event, is_behind: bool) -> Option<()> {
        let (store, until) = (self.store.clone(), self.now + PATIENCE);
        let (workload, first_at) = (store.workload, |place| store.at(place).next());
        let node = |place: u8| store.nodes[usize::from(place)];
        match event {
            Event::Roll(version) if version != workload.template.version => self.change(|store| {
                store.workload.template = Template { version, generation: workload.template.generation + 1 };
                store.workload.generation += 1;
            }),
            Event::Scale(replicas) if replicas != workload.replicas => {
                self.change(|store| {
                    (store.workload.replicas, store.workload.generation) = (replicas, workload.generation + 1)
                });
            }
            Event::AskOnce(verb, place) => {
                self.ask(case, Caller::Of(first_at(place)?.id, verb), is_behind)?
            }
            Event::KeepAsking(verb, place) => {
                self.callers.push((Caller::Of(first_at(place)?.id, verb), until))
            }
            Event::Drain(place) if !node(place).is_cordoned => {
                self.is_admitted(case, is_behind, |replica| replica.review_cordon(place));
                self.change(|store| store.nodes[usize::from(place)].is_cordoned = true);
                let evicted = first_at(place)
                    .filter(|_| !case.kind.is_daemon_set())
                    .map(|pod| Caller::Of(pod.id, Verb::Evict));
                let marker = self.store.nodes[usize::from(place)].marker.map(|_| Caller::OfMarker(place));
                self.callers.extend(evicted.into_iter().chain(marker).map(|caller| (caller, until)));
            }
            Event::DrainAgain(place) if node(place).marker.is_some() && self.callers.is_empty() => {
                self.callers.push((Caller::OfMarker(place), until))
            }
            Event::Uncordon(place) if node(place).is_cordoned => {
                self.callers.retain(|(caller, _)| !matches!(caller, Caller::OfMarker(at) | Caller::Of(PodId { place: at, .. }, _) if *at == place));
                self.change(|store| store.nodes[usize::from(place)].is_cordoned = false);
            }
            Event::Unlabel(place) => self.change(|store| store.nodes[usize::from(place)].matches = false),
            Event::Relabel(place) if !node(place).matches => {
                self.change(|store| store.nodes[usize::from(place)].matches = true)
            }
            Event::Lose(place) => self.remove(case, first_at(place)?.id, Remover::Nobody),
            Event::Cancel(place) => {
                let effect = hooks::cancel(
                    &holdfast::view(case, first_at(place)?),
                    "operator",
                    manifests::timestamp(self.now),
                )
                .ok()??;
                self.apply(case, &effect, None);
            }
            Event::Skip(place) => {
                let pod = first_at(place)?;
                self.truth.note_override(pod.id);
                self.apply(case, &hooks::skip(&holdfast::view(case, pod))?, None);
            }
            Event::NeighbourLeaves => self.change(|store| store.nodes[0].neighbour = None),
            Event::OptOut => self.change(|store| store.workload.is_opted_in = false),
            Event::Orphan => self.change(|store| {
                store.workload.uid = None;
                store.pods.iter_mut().for_each(|pod| pod.owner = Owner::Nobody);
            }),
            Event::Remake(replicas)
                if workload.uid.is_none() && matches!(case.kind, Kind::StatefulSet { .. }) =>
            {
                self.change(|store| {
                    store.workload = crate::store::Workload {
                        uid: Some(1),
                        replicas,
                        generation: workload.generation + 1,
                        ..workload
                    };
                })
            }
            _ => return None,
        }
        Some(())
    }

    fn forget_late_write(&mut self) {
        if let Some(pod) = self.late.as_ref().and_then(|late| self.find(&late.target.uid)) {
            self.truth.note_forgotten_write(pod.id);
        }
    }

    fn recover(&mut self, case: &Case, fault: Fault) {
        self.faults.remove(&fault);
        if self.has_leader() {
            let has_begun = matches!(fault, Fault::NoLeader | Fault::Outage);
            self.leader
                .woken
                .extend(has_begun.then(|| holdfast::all_units(case, &self.store)).into_iter().flatten());
        }
    }

    fn wait(&mut self, case: &Case, time: Time) {
        self.truth.note_wait(case, &self.store, self.now, &Vec::from_iter(self.faults.keys().copied()));
        if !self.has(Fault::RefusedWrites) {
            self.leader.failed.clear();
        }
        self.forget_late_write();
        self.now = time;
        self.callers.retain(|(_, until)| time < *until);
        self.leader
            .woken
            .extend(self.leader.timers.extract_if(.., |_, due| *due <= time).map(|(unit, _)| unit));
        for (fault, _) in self.faults.clone().into_iter().filter(|(_, until)| *until <= time) {
            self.recover(case, fault);
        }
    }
}

/// The path or the program of a call, and the reason that it gives.
pub(crate) fn told(call: &Call) -> (&str, Option<&str>) {
    match &call.action {
        Action::Exec(Command { arguments, .. }) => {
            (&arguments[0], arguments.get(1).map(String::as_str).filter(|it| !it.is_empty()))
        }
        Action::Http(request) => (&request.path, request.headers.get("Holdfast-Reason")),
    }
}
