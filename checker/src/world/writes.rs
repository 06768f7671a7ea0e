//! Holdfast's writes, as `holdfast-cluster` sends them and the API server carries them out.

use holdfast_core::engine::{Code, Effect, Finding, PodEdit, Write};
use holdfast_core::k8s::names::STATE;
use holdfast_core::k8s::object::{Resource, Target};

use super::World;
use crate::case::{Case, Fault, Time, Verb};
use crate::kubernetes::manifests;
use crate::kubernetes::store::{Condition, Owner, Pod, PodId, edited};
use crate::memo::Shared;
use crate::promises::{Happening, PodEvent, Remover};

/// How long the leader allows for a write that got no answer.
const TIME_TO_LAND: Time = 30;

/// One request to the API server. An edit of a pod takes up to two.
#[derive(Debug)]
struct Request {
    target: Target,
    write: Write,
    is_conditional: bool,
}

/// A request whose sender has given up on it, and that may yet be carried out.
#[derive(Clone, Debug, PartialEq, Hash)]
pub(super) struct LateWrite {
    request: Shared<Request>,
    /// Until when the leader allows for it. `None` once its sender no longer leads.
    pub(super) remembered_until: Option<Time>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Outcome {
    Done,
    Stale,
    Refused,
    /// One of its requests is late.
    Lost {
        are_marks_lost: bool,
    },
}

impl World {
    /// Carries out an effect. Its request with the number `lost` gets no answer.
    pub(super) fn apply(&mut self, case: &Case, effect: &Effect, lost: Option<usize>) -> Outcome {
        let mut target = effect.target.clone();
        for (number, (write, is_conditional)) in requests(&effect.write).into_iter().enumerate() {
            let request = Request { target: target.clone(), write, is_conditional };
            if let (Some(verb), Some(pod)) = (request.removal(), self.pod_for(&request)) {
                self.observe(case, Happening::To(pod.id, PodEvent::HoldfastAsks(verb)));
            }
            if lost == Some(number) {
                let are_marks_lost = request.marks().is_some();
                let remembered_until = Some(self.now + TIME_TO_LAND);
                self.late_write = Some(LateWrite { request: Shared::by_debug(request), remembered_until });
                self.begin_fault(case);
                self.record_event(case, &target, effect.event_if_unanswered());
                return Outcome::Lost { are_marks_lost };
            }
            match self.send(case, &request) {
                Outcome::Done => {}
                Outcome::Stale if number > 0 => break,
                failure => return failure,
            }
            if let Some(pod) = self.pod_of(&target) {
                target.resource_version = manifests::resource_version(pod);
            }
        }
        self.record_event(case, &target, effect.event.as_ref());
        Outcome::Done
    }

    pub(super) fn land_late_write(&mut self, case: &Case) {
        let Some(LateWrite { request, remembered_until }) = self.late_write.take() else { return };
        let is_forgotten = remembered_until.is_none_or(|until| until <= self.now);
        if let Some(pod) = self.pod_for(&request).filter(|_| is_forgotten && request.starts_hook()) {
            self.observe(case, Happening::To(pod.id, PodEvent::ForgottenStartLands));
        }
        self.send(case, &request);
    }

    /// A real resourceVersion never comes back, though the store's stands for the pod's content, which may.
    pub(super) fn drop_stale_late_write(&mut self) {
        let is_stale = |request: &Request| {
            PodId::of_uid(&request.target.uid).is_some() && self.pod_for(request).is_none()
        };
        if self.late_write.as_ref().is_some_and(|late| is_stale(&late.request)) {
            self.late_write = None;
        }
    }

    /// `HoldNotRecorded` is recorded on the workload, and names its pod.
    pub(super) fn record_notices(&mut self, case: &Case, notices: &[(Target, Finding)]) {
        for (target, notice) in notices {
            let is_named =
                |pod: &&Pod| notice.message.contains(&format!("apps/{} ", manifests::name(case, pod)));
            let pod = match notice.code {
                Code::HoldNotRecorded => self.store.pods.iter().find(is_named),
                _ => self.pod_of(target),
            };
            if let Some(pod) = pod {
                self.observe(case, Happening::To(pod.id, PodEvent::Reported(notice.code)));
            }
        }
    }

    fn record_event(&mut self, case: &Case, target: &Target, event: Option<&Finding>) {
        if let Some((pod, event)) = self.pod_of(target).zip(event) {
            self.observe(case, Happening::To(pod.id, PodEvent::Reported(event.code)));
        }
    }

    fn pod_of(&self, target: &Target) -> Option<&Pod> {
        self.store.pod(PodId::of_uid(&target.uid)?)
    }

    /// The pod that `request` is about, if its precondition holds.
    fn pod_for(&self, Request { target, is_conditional, .. }: &Request) -> Option<&Pod> {
        self.pod_of(target)
            .filter(|pod| !is_conditional || manifests::resource_version(pod) == target.resource_version)
    }

    fn send(&mut self, case: &Case, request: &Request) -> Outcome {
        let (now, key) = (self.now, &request.target.key);
        match &request.write {
            Write::Patch(_) => self.change(|store| store.workload.is_injected = store.workload.is_opted_in),
            Write::CreateMarker => {
                self.change(|store| store.node_mut(manifests::node_number(&key.name)).marker = Some(now))
            }
            Write::Delete if key.namespace == "holdfast" => {
                self.change(|store| store.node_mut(manifests::node_number(&key.name)).marker = None)
            }
            _ => return self.send_to_pod(case, request),
        }
        Outcome::Done
    }

    fn send_to_pod(&mut self, case: &Case, request: &Request) -> Outcome {
        let Some(pod) = self.pod_for(request) else { return Outcome::Stale };
        let (id, now) = (pod.id, self.now);
        if let Some(verb) = request.removal() {
            if case.policy_refuses_holdfast || (verb == Verb::Evict && !self.store.budget_admits(case, pod)) {
                return Outcome::Refused;
            }
            let grace_period = match request.write {
                Write::ShortRemoval(removal) => removal.grace_period_seconds,
                _ => pod.grace_period,
            };
            self.remove(case, id, Remover::Holdfast(verb), grace_period);
        } else if request.marks().is_some() && self.has(Fault::RefusedWrites) {
            return Outcome::Refused;
        } else if let Write::EditPod(edit) = &request.write {
            self.change(|store| edit_pod(store.pod_mut(id), edit, now));
        }
        Outcome::Done
    }
}

impl Request {
    fn removal(&self) -> Option<Verb> {
        match self.write {
            Write::Delete => Some(Verb::Delete),
            Write::Evict => Some(Verb::Evict),
            Write::ShortRemoval(removal) => {
                Some(if removal.is_eviction { Verb::Evict } else { Verb::Delete })
            }
            _ => None,
        }
    }

    /// The edit, if it is of the pod's labels and annotations.
    fn marks(&self) -> Option<&PodEdit> {
        match &self.write {
            Write::EditPod(edit) if !edit.is_only_the_gate() => Some(edit),
            _ => None,
        }
    }

    fn starts_hook(&self) -> bool {
        self.marks().is_some_and(|edit| edit.labels.contains(&(STATE, Some("PreparingDelete".into()))))
    }
}

/// Each with whether it is conditional on the object's version.
fn requests(write: &Write) -> Vec<(Write, bool)> {
    let Write::EditPod(edit) = write else {
        return vec![(write.clone(), true)];
    };
    let marks = (!edit.is_only_the_gate())
        .then(|| (Write::EditPod(PodEdit { in_service: None, ..edit.clone() }), true));
    let gate = PodEdit { in_service: edit.in_service, ..PodEdit::default() };
    let gate = edit.in_service.map(|_| (Write::EditPod(gate), edit.gate_needs_version()));
    if edit.gate_goes_first() { [gate, marks] } else { [marks, gate] }.into_iter().flatten().collect()
}

fn edit_pod(pod: &mut Pod, edit: &PodEdit, now: Time) {
    pod.labels = edited(&pod.labels, &edit.labels);
    pod.annotations = edited(&pod.annotations, &edit.annotations);
    pod.gate = edit.in_service.map(|is_true| Condition { is_true, since: now }).or(pod.gate);
    if let Some(change) = &edit.controller {
        let is_handed_back = change.to.resource == Some(Resource::ReplicaSet);
        pod.owner = if is_handed_back { Owner::ReplicaSet } else { Owner::Workload(0) };
    }
}
