//! What must hold. It is judged from what happens to the pods and what they are told, and never from a hold.

use std::collections::BTreeMap;

use holdfast_core::config::Reason;
use holdfast_core::engine::Code;
use holdfast_core::k8s::names::{HOOKED, REPLICAS, STATE};

use crate::case::{BROKEN, Case, Kind, TIMEOUT, Time, Verb};
use crate::store::{Owner, Pod, PodId, Store};
use crate::world::Fault;

#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub(crate) enum Property {
    /// No rollout takes a sound pod that it would not take with a `preStop` hook.
    RolloutKeepsItsBudget,
    /// A pod that goes has run its hook, or is reported.
    HookRunsOrIsReported,
    /// No hook is called for a reason outside `reasons`, or with one that is not true.
    ReasonIsTrue,
    /// Once the world is quiet, every hold ends, every pod that stays is in service, and a sound rollout ends.
    ComesToRest,
    /// No hook keeps a controller from replacing a lost pod.
    LostPodIsReplaced,
    /// No pod that has left its ReplicaSet outlives its hold, and under `Recreate` two versions never run at once.
    NoStrayPod,
    /// A drain's `last` hook is called after the node's other pods have gone, or an Event says that it was not.
    LastIsLast,
}

/// Where a property cannot hold. `docs/faults.md` has a line for each.
mod except {
    use super::*;

    /// While no replica runs, or none can read or write, nothing can refuse a removal.
    pub(super) fn holdfast_is_down(faults: &[Fault]) -> bool {
        faults.contains(&Fault::Outage)
            || [Fault::FailedReads, Fault::RefusedWrites].iter().all(|it| faults.contains(it))
    }

    /// A pod that was made in an outage has no hook until the leader has labelled it.
    pub(super) fn not_labelled_yet(life: Life) -> bool {
        !life.has_been_labelled
    }

    /// The leader allows for a write that got no answer for 30 s, and the next leader knows nothing of it.
    pub(super) fn forgotten_write(life: Life) -> bool {
        life.awaits_forgotten_write
    }

    /// The controller removes the younger of two like pods on a node.
    pub(super) fn duplicate(case: &Case, store: &Store, pod: &Pod) -> bool {
        case.kind.is_daemon_set()
            && store.at(pod.id.place).any(|other| (other.created, other.id) < (pod.created, pod.id))
    }

    /// Kruise cannot be refused, and may mark a pod whose gate was closed before its rollout began.
    pub(super) fn kruise_marks_first(case: &Case, pod: &Pod) -> bool {
        case.kind == Kind::Kruise && !case.is_halted && pod.gate.is_some_and(|gate| gate.1 >= 0)
    }

    /// If the end of its hook cannot be recorded for 5 minutes, a pod that the hook keeps unready is left to its controller.
    pub(super) fn long_fault(case: &Case, now: Time, faults_had: u8) -> bool {
        case.fails_probe && faults_had > 0 && now >= TIMEOUT + 5 * 60
    }

    /// A drained pod waits for its node to go.
    pub(super) fn drained(case: &Case, store: &Store, pod: &Pod) -> bool {
        case.is_hook_for(Reason::Drain) && store.nodes[usize::from(pod.id.place)].is_cordoned
    }

    /// Holdfast can open its own gate, but cannot make a pod pass its probe.
    pub(super) fn pod_fails_its_own_probe(case: &Case) -> bool {
        case.fails_probe
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Remover {
    Controller,
    Holdfast,
    Caller(Verb),
    /// It is lost.
    Nobody,
}

/// What has really happened, of which the API server has no record.
#[derive(Clone, Debug, Default, PartialEq, Hash)]
pub(crate) struct Truth {
    pods: BTreeMap<PodId, Life>,
    was_scaled_down: bool,
    most_replicas: u8,
    pub(crate) broken: Option<(Property, PodId)>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Hash)]
struct Life {
    has_been_available: bool,
    has_been_labelled: bool,
    awaits_forgotten_write: bool,
    hook: Progress,
    /// An Event says that its hook has run out of time, or cannot run.
    is_reported: bool,
    is_overridden: bool,
    is_reported_early: bool,
    /// A rollout has told it to prepare, or marked it. With a `preStop` hook it would be terminating.
    is_taken: bool,
    /// The most pods that a rollout could have taken at once with this one, less those that it has taken since.
    room: u8,
    /// One bit for each reason that has been true of it.
    reasons: u8,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Hash)]
enum Progress {
    #[default]
    NotCalled,
    Called,
    Done,
}

fn bit(reason: Reason) -> u8 {
    1 << reason as u8
}

fn of_verb(verb: Verb) -> Reason {
    if verb == Verb::Evict { Reason::Eviction } else { Reason::Delete }
}

/// Why the pod would not come back, if it would not.
fn fate(case: &Case, store: &Store, pod: &Pod) -> Option<Reason> {
    match case.kind {
        Kind::StatefulSet { .. } => (pod.id.place >= store.workload.replicas).then_some(Reason::ScaleDown),
        kind if kind.is_deployment() => None,
        _ => (!store.nodes[usize::from(pod.id.place)].matches).then_some(Reason::NodeChange),
    }
}

impl Truth {
    fn life(&mut self, id: PodId) -> &mut Life {
        self.pods.entry(id).or_default()
    }

    fn require(&mut self, property: Property, pod: &Pod, holds: bool) {
        self.broken = self.broken.or((!holds).then_some((property, pod.id)));
    }

    pub(crate) fn is_preparing(&self, id: PodId) -> bool {
        self.pods.get(&id).is_some_and(|life| life.hook != Progress::NotCalled)
    }

    /// After each step.
    pub(crate) fn observe(&mut self, case: &Case, store: &Store, now: Time) {
        self.most_replicas = self.most_replicas.max(store.workload.replicas);
        self.was_scaled_down |= store.workload.replicas < self.most_replicas;
        for pod in &store.pods {
            let is_surplus = case.kind.is_deployment()
                && (self.was_scaled_down
                    || store.in_replica_set(pod.version()).count() > store.workload.replicas.into());
            let is_drained = store.nodes[usize::from(pod.id.place % case.pods)].is_cordoned;
            let reasons = [
                (store.is_outdated(pod), Reason::Rollout),
                (is_surplus, Reason::ScaleDown),
                (is_drained, Reason::Drain),
            ];
            let reasons = reasons.into_iter().filter_map(|(is_true, reason)| is_true.then_some(reason));
            let life = self.life(pod.id);
            life.has_been_labelled |= pod.is_hooked();
            life.has_been_available |= pod.is_available(case, now);
            life.reasons |= reasons.chain(fate(case, store, pod)).map(bit).fold(0, |all, bit| all | bit);
            let has_left = case.kind.is_deployment() && pod.owner != Owner::ReplicaSet;
            let is_mixed = case.kind == Kind::RecreatedDeployment && pod.version() != store.pods[0].version();
            self.require(
                Property::NoStrayPod,
                pod,
                !is_mixed && (!has_left || pod.labels.contains_key(STATE)),
            );
        }
        for pod in store.pods.iter().filter(|pod| store.is_outdated(pod)) {
            let (room, life) = (self.room(case, store, pod), self.life(pod.id));
            life.room = life.room.max(room);
        }
    }

    /// How many pods a rollout could take, with `pod` among them, if no hook made a pod unready.
    fn room(&self, case: &Case, store: &Store, pod: &Pod) -> u8 {
        let serves = |other: &Pod| self.pods[&other.id].has_been_available && !self.pods[&other.id].is_taken;
        let is_served = |place: u8| place == pod.id.place || store.at(place).any(serves);
        let replicas = store.workload.replicas;
        u8::from(match case.kind {
            Kind::DaemonSet { surges: true } => {
                let is_broken_elder =
                    |other: &Pod| other.version() == BROKEN && store.is_outdated(other) && other.id < pod.id;
                let stays = |other: &Pod| serves(other) && !self.is_preparing(other.id);
                store
                    .at(pod.id.place)
                    .any(|other| other.id != pod.id && (stays(other) || is_broken_elder(other)))
            }
            Kind::DaemonSet { .. } | Kind::Kruise => {
                (0..).zip(&store.nodes).all(|(place, node)| !node.matches || is_served(place))
            }
            Kind::StatefulSet { .. } if case.max_unavailable > 1 => {
                let missing = (0..replicas).filter(|place| !is_served(*place)).count();
                return case.max_unavailable.saturating_sub(missing as u8);
            }
            Kind::StatefulSet { is_ordered } => {
                (if is_ordered { 0 } else { pod.id.place }..replicas).all(is_served)
            }
            Kind::Deployment { surges } => {
                let others = store.pods.iter().filter(|other| other.id != pod.id && serves(other)).count();
                others + usize::from(!surges) >= replicas.into()
            }
            Kind::RecreatedDeployment => true,
        })
    }

    fn note_taken(&mut self, case: &Case, store: &Store, pod: &Pod, is_excepted: bool) {
        let life = *self.life(pod.id);
        let is_excepted = is_excepted || except::forgotten_write(life) || except::not_labelled_yet(life);
        let goes_anyway = life.reasons & (bit(Reason::ScaleDown) | bit(Reason::NodeChange)) != 0;
        if life.has_been_available && !life.is_taken && !goes_anyway {
            let has_room = life.room > 0 || self.room(case, store, pod) > 0;
            self.require(Property::RolloutKeepsItsBudget, pod, has_room || is_excepted || life.is_overridden);
            self.pods
                .values_mut()
                .for_each(|life| life.room = life.room.saturating_sub((!is_excepted).into()));
            self.life(pod.id).is_taken = true;
        }
    }

    pub(crate) fn note_mark(&mut self, case: &Case, store: &Store, pod: &Pod) {
        self.note_taken(case, store, pod, except::kruise_marks_first(case, pod));
    }

    pub(crate) fn note_forgotten_write(&mut self, id: PodId) {
        self.life(id).awaits_forgotten_write = true;
    }

    /// Before a removal.
    pub(crate) fn note_time(&mut self, case: &Case, id: PodId, now: Time, faults_had: u8) {
        let life = self.life(id);
        life.room = life.room.max(except::long_fault(case, now, faults_had).into());
    }

    pub(crate) fn note_override(&mut self, id: PodId) {
        self.life(id).is_overridden = true;
    }

    pub(crate) fn note_request(&mut self, id: PodId, verb: Verb) {
        self.life(id).reasons |= bit(of_verb(verb));
    }

    pub(crate) fn note_call(&mut self, case: &Case, store: &Store, pod: &Pod, reason: Option<&str>) {
        let (reason, life) = (reason.and_then(|reason| reason.parse().ok()), self.life(pod.id));
        if life.hook == Progress::NotCalled {
            life.hook = Progress::Called;
        }
        let is_true = match reason {
            Some(reason) => case.is_hook_for(reason) && life.reasons & bit(reason) != 0,
            None => !case.hook.contains("reasons"),
        };
        self.require(Property::ReasonIsTrue, pod, is_true);
        if reason == Some(Reason::Drain) && store.nodes[usize::from(pod.id.place)].neighbour.is_some() {
            let is_reported = self.life(pod.id).is_reported_early;
            self.require(Property::LastIsLast, pod, is_reported);
        }
        if reason == Some(Reason::Rollout) {
            self.note_taken(case, store, pod, false);
        }
    }

    pub(crate) fn note_answer(&mut self, id: PodId, is_cancel: bool) {
        let life = self.life(id);
        life.hook = if is_cancel { Progress::NotCalled } else { Progress::Done };
        life.is_taken &= !is_cancel;
        life.is_reported &= !is_cancel;
    }

    pub(crate) fn note_event(&mut self, id: PodId, code: Code) {
        self.life(id).is_reported_early |= code == Code::DrainOrderLost;
        if matches!(code, Code::HookTimedOut | Code::HoldNotRecorded) {
            self.life(id).is_reported = true;
        }
    }

    /// `store` still has the pod.
    pub(crate) fn note_removal(
        &mut self,
        case: &Case,
        store: &Store,
        pod: &Pod,
        remover: Remover,
        is_reported: bool,
        faults: &[Fault],
    ) {
        let (life, is_down) = (*self.life(pod.id), except::holdfast_is_down(faults));
        let was_asked_for = life.reasons & (bit(Reason::Delete) | bit(Reason::Eviction)) != 0;
        let of_its_version =
            store.pods.iter().filter(|other| other.owner == pod.owner && other.version() == pod.version());
        let reason = match remover {
            Remover::Nobody => None,
            _ if fate(case, store, pod).is_some() => fate(case, store, pod),
            Remover::Caller(verb) => Some(of_verb(verb)),
            // It stands in for a caller that has left.
            Remover::Holdfast
                if was_asked_for && (case.kind.is_deployment() || case.hook.contains("removeAfterHook")) =>
            {
                Some(Reason::Eviction)
            }
            _ if case.kind.is_deployment() && of_its_version.count() > store.workload.replicas.into() => {
                Some(Reason::ScaleDown)
            }
            _ => Some(Reason::Rollout),
        };
        if reason == Some(Reason::Rollout) {
            self.note_taken(case, store, pod, is_down || except::kruise_marks_first(case, pod));
        }
        let is_due = reason.is_some_and(|reason| case.is_hook_for(reason))
            && life.has_been_available
            && store.workload.is_opted_in
            && store.workload.uid.is_some();
        let is_excepted = is_down || except::not_labelled_yet(life) || except::duplicate(case, store, pod);
        self.require(
            Property::HookRunsOrIsReported,
            pod,
            !is_due
                || life.hook == Progress::Done
                || life.is_reported
                || is_reported
                || life.is_overridden
                || is_excepted,
        );
        self.pods.remove(&pod.id);
    }

    /// Before time passes, when everyone has done all that they would.
    pub(crate) fn note_wait(&mut self, case: &Case, store: &Store, now: Time, faults: &[Fault]) {
        let lost = (0..store.workload.replicas).find(|place| store.at(*place).count() == 0);
        let is_excepted = except::holdfast_is_down(faults) || except::pod_fails_its_own_probe(case);
        if let (Kind::StatefulSet { .. }, Some(lost), Some(_), false) =
            (case.kind, lost, store.workload.uid, is_excepted)
        {
            let mut before = store.pods.iter().filter(|pod| pod.id.place < lost);
            if let Some(pod) = before.find(|pod| !pod.is_available(case, now)) {
                self.require(
                    Property::LostPodIsReplaced,
                    pod,
                    pod.is_gate_open() || faults.contains(&Fault::NoLeader),
                );
            }
        }
    }

    /// When nothing is left to happen.
    pub(crate) fn note_rest(&mut self, case: &Case, store: &Store) {
        let is_halted = store.pods.iter().any(|pod| pod.version() == BROKEN) || store.workload.uid.is_none();
        let has_drained_pod = store.pods.iter().any(|pod| except::drained(case, store, pod));
        let may_stall = is_halted || (has_drained_pod && except::pod_fails_its_own_probe(case));
        for pod in store.pods.iter().filter(|pod| pod.version() != BROKEN) {
            let is_wanted_gone = store.is_outdated(pod) || fate(case, store, pod).is_some();
            // A halted rollout goes on asking for its pods, so their requests stand.
            let has_marks = pod
                .labels
                .keys()
                .chain(pod.annotations.keys())
                .any(|key| ![HOOKED, REPLICAS, "holdfast.dev/failure-policy"].contains(&&**key))
                && !is_wanted_gone;
            let is_missed = store.workload.is_opted_in
                && store.workload.uid.is_some()
                && !pod.labels.contains_key(HOOKED);
            let is_in_service = pod.ready.0 && !self.is_preparing(pod.id) && !has_marks && !is_missed;
            let has_left = case.kind.is_deployment() && pod.owner != Owner::ReplicaSet;
            let is_at_rest = (is_in_service || except::drained(case, store, pod)) && !has_left;
            self.require(Property::ComesToRest, pod, is_at_rest && (may_stall || !is_wanted_gone));
        }
        let is_whole = may_stall
            || case.kind.is_daemon_set()
            || store.pods.len() == usize::from(store.workload.replicas);
        if let Some(pod) = store.pods.last() {
            self.require(Property::ComesToRest, pod, is_whole);
        }
    }
}
