//! What the kubelets and the controllers do to the store.

use holdfast_core::hooks;
use holdfast_core::k8s::names::{PRE_DELETE, kruise};

use super::{Author, Lag, World};
use crate::case::{BROKEN, Case, Fault, PEER, Program};
use crate::holdfast::with_view;
use crate::kubernetes::controllers::{self, Request};
use crate::kubernetes::store::{Condition, Owner, Pod, PodId, Template, edited};
use crate::promises::{Happening, PodEvent, Remover};

impl World {
    /// The pod as its kubelet reports it next. Any replica opens a new pod's gate.
    pub(super) fn reported(&self, case: &Case, pod: &Pod) -> Pod {
        let mut pod = Pod { is_running: true, ..pod.clone() };
        if pod.has_gate && pod.gate.is_none() && !self.has(Fault::Outage) {
            pod.gate = with_view(case, &pod, hooks::open_new_gate)
                .map(|_| Condition { is_true: true, since: self.now });
        }
        let fails_probe = pod.version() == BROKEN
            || (case.program == Program::FailsProbe && self.history.life(pod.id).is_told_to_drain);
        pod.containers_ready.set(!fails_probe, self.now);
        pod.ready.set(!fails_probe && pod.is_gate_open(), self.now);
        pod
    }

    /// `None` if the request is about a pod that is gone.
    pub(super) fn control(&mut self, case: &Case, request: Request, lag: Lag) -> Option<Author> {
        match request {
            Request::WriteStatus => self.change(|store| {
                store.workload.observed_generation = store.workload.generation;
                store.workload.observed_template = store.workload.template;
            }),
            Request::Adopt => {
                let before = self.store.clone();
                self.change(|store| {
                    for pod in &mut store.pods {
                        pod.owner = controllers::adopter(case, &before, pod).unwrap_or(pod.owner);
                    }
                });
            }
            Request::ScaleReplicaSets(sets) => self.change(|store| store.replica_sets = sets),
            Request::Create { place, version } => self.create_pod(case, place, version)?,
            Request::Mark(id) => {
                let mark = [(kruise::STATE, Some(kruise::PREPARING_DELETE.into()))];
                let labels = edited(&self.store.pod(id)?.labels, &mark);
                self.observe(case, Happening::To(id, PodEvent::KruiseMarks));
                self.change(|store| store.pod_mut(id).labels = labels);
            }
            Request::Delete(id) => {
                if !self.try_removal(case, id, Remover::Controller, lag)? {
                    // Whatever has changed, the webhook wrote it.
                    return Some(Author::Other);
                }
            }
        }
        Some(Author::Controller)
    }

    pub(super) fn create_pod(&mut self, case: &Case, place: u8, version: u8) -> Option<()> {
        let id = PodId { place, serial: self.store.pods_made[usize::from(place)] };
        let (owner, template) = if place == PEER {
            (Owner::Peer, Template::default())
        } else if case.kind.is_deployment() {
            (Owner::ReplicaSet, Template { version, generation: 0 })
        } else {
            (Owner::Workload(self.store.workload.uid?), self.store.workload.template)
        };
        let mut pod = Pod::new(case, id, template, owner, self.now);
        if case.kind.is_pods() && !self.store.workload.is_opted_in {
            pod.labels = edited(&pod.labels, &[(PRE_DELETE, None)]);
        }
        if !self.has(Fault::Outage) {
            pod = self.replica(case, Lag::Current).admit(&pod);
        }
        self.change(|store| store.add(pod));
        self.observe(case, Happening::To(id, PodEvent::Created));
        Some(())
    }
}
