//! What each of a case's events does.

use holdfast_core::k8s::names::{HOOKED, PRE_DELETE, PROTECT};

use super::admission::OPERATOR;
use super::writes::Outcome;
use super::{Caller, Lag, World};
use crate::case::{Case, Event, Fault, Time, Verb};
use crate::holdfast::{Proof, Purpose, Replica};
use crate::kubernetes::store::{Owner, PodId, Template, edited};
use crate::promises::{Happening, PodEvent, Remover};

/// How long a caller keeps asking.
const PATIENCE: Time = 150;

impl Event {
    /// Whether it sends the webhook a review.
    pub(super) fn is_reviewed(self) -> bool {
        matches!(self, Self::AskOnce(..) | Self::Forge(..) | Self::Cordon(_) | Self::Drain(_))
    }
}

impl World {
    /// `None` if `event` cannot happen now.
    pub(super) fn happen(&mut self, case: &Case, event: Event, lag: Lag) -> Option<()> {
        let (before, workload) = (self.store.clone(), self.store.workload);
        let first_at = |place| before.at(place).next();
        self.observe(case, Happening::Event(event));
        match event {
            Event::Roll(version) if workload.uid.is_some() && version != workload.template.version => self
                .change(|store| {
                    store.workload.template =
                        Template { version, generation: workload.template.generation + 1 };
                    store.workload.generation += 1;
                }),
            Event::Recreate(version) if workload.uid.is_some() && version != workload.template.version => {
                self.change(|store| {
                    store.workload.recreates = true;
                    store.workload.replicas += 1;
                    store.workload.template =
                        Template { version, generation: workload.template.generation + 1 };
                    store.workload.generation += 1;
                })
            }
            Event::Scale(replicas) if workload.uid.is_some() && replicas != workload.replicas => {
                self.change(|store| {
                    store.workload.replicas = replicas;
                    store.workload.generation += 1;
                })
            }
            Event::AskOnce(verb, place) => self.ask(case, Caller::OfPod(first_at(place)?.id, verb), lag)?,
            Event::KeepAsking(verb, place) => self.keep_asking(Caller::OfPod(first_at(place)?.id, verb)),
            Event::Forge(verb, place) if !self.has(Fault::Outage) => {
                let pod = first_at(place)?;
                let review = |replica: Replica<'_>, proof| replica.review_removal(pod, verb, OPERATOR, proof);
                if !self.review(case, lag, Proof::Absent, review).is_admitted {
                    self.observe(case, Happening::To(pod.id, PodEvent::StrangerIsRefused));
                }
            }
            Event::Cordon(node) if !before.node(node).is_cordoned => self.cordon(case, node, lag),
            Event::Drain(node) if !before.node(node).is_cordoned => {
                self.cordon(case, node, lag);
                if case.kind.is_daemon_set() {
                    self.keep_asking(Caller::Drainer(node));
                    // A drainer that lists no marker has nothing to wait for.
                    if self.store.node(node).marker.is_none() {
                        self.ask(case, Caller::Drainer(node), lag);
                    }
                } else if let Some(pod) = first_at(node) {
                    self.keep_asking(Caller::OfPod(pod.id, Verb::Evict));
                }
            }
            Event::DrainAgain(node) if before.node(node).is_cordoned && self.callers.is_empty() => {
                before.node(node).marker?;
                self.keep_asking(Caller::Drainer(node));
            }
            Event::Uncordon(node) if before.node(node).is_cordoned => {
                self.callers.retain(|(caller, _)| match *caller {
                    Caller::Drainer(place) | Caller::OfPod(PodId { place, .. }, _) => place != node,
                });
                self.change(|store| store.node_mut(node).is_cordoned = false);
            }
            Event::Unlabel(node) => self.change(|store| store.node_mut(node).matches = false),
            Event::Relabel(node) if !before.node(node).matches => {
                self.change(|store| store.node_mut(node).matches = true)
            }
            Event::Lose(place) => {
                let pod = first_at(place)?;
                self.remove(case, pod.id, Remover::Nobody, pod.grace_period);
            }
            Event::CreateTwice(place) => self.create_pod(case, place, workload.template.version)?,
            Event::Restart(place) => self.restart(case, first_at(place).filter(|pod| pod.is_running)?.id),
            Event::Protect(place) => self.label(first_at(place)?.id, PROTECT, "true"),
            Event::Cancel(place) => {
                let pod = first_at(place)?;
                let effect = self.replica(case, Lag::Current).cancel_by_hand(pod, OPERATOR)?;
                (self.apply(case, &effect, None) == Outcome::Done).then_some(())?;
                self.observe(case, Happening::To(pod.id, PodEvent::CancelledByHand));
            }
            Event::Skip(place) => {
                self.label(first_at(place).filter(|pod| pod.is_hooked())?.id, HOOKED, "false")
            }
            Event::NeighbourLeaves => self.change(|store| store.node_mut(0).neighbour = None),
            Event::OptOut => self.change(|store| {
                store.workload.is_opted_in = false;
                for pod in store.pods.iter_mut().filter(|_| case.kind.is_pods()) {
                    pod.labels = edited(&pod.labels, &[(PRE_DELETE, None)]);
                }
            }),
            Event::Orphan => self.change(|store| {
                store.workload.uid = None;
                let owned = store.pods.iter_mut().filter(|pod| matches!(pod.owner, Owner::Workload(_)));
                owned.for_each(|pod| pod.owner = Owner::Nobody);
            }),
            Event::Remake(replicas) if workload.uid.is_none() => self.change(|store| {
                (store.workload.uid, store.workload.replicas) = (Some(1), replicas);
                store.workload.generation += 1;
            }),
            _ => return None,
        }
        Some(())
    }

    fn keep_asking(&mut self, caller: Caller) {
        self.callers.push((caller, self.now + PATIENCE));
    }

    fn cordon(&mut self, case: &Case, node: u8, lag: Lag) {
        if !self.has(Fault::Outage) {
            self.review(case, lag, self.proof(), |replica, proof| replica.review_cordon(node, proof));
        }
        self.change(|store| store.node_mut(node).is_cordoned = true);
    }

    fn label(&mut self, id: PodId, key: &str, value: &str) {
        self.change(|store| {
            let pod = store.pod_mut(id);
            pod.labels = edited(&pod.labels, &[(key, Some(value.into()))]);
        });
    }

    /// The new container has yet to pass its probe, and has not had the call that the old one was working on.
    fn restart(&mut self, case: &Case, id: PodId) {
        let now = self.now;
        self.change(|store| {
            let pod = store.pod_mut(id);
            (pod.started, pod.restarts) = (now, pod.restarts + 1);
            pod.containers_ready.set(false, now);
            pod.ready.set(false, now);
        });
        self.observe(case, Happening::To(id, PodEvent::Restarts));
        let is_broken_off = |call: usize| {
            let running = &self.leader.calls[call];
            running.call.pod == id
                && matches!(running.call.purpose, Purpose::Hook(_))
                && running.is_success.is_none()
        };
        if let Some(call) = (0..self.leader.calls.len()).find(|call| is_broken_off(*call)) {
            self.answer(case, call, false);
        }
    }
}
