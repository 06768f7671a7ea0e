//! What has really happened, of which the API server has no record.

use std::collections::BTreeMap;

use holdfast_core::config::OnDrain;

use super::life::{HookProgress, Life};
use super::{Happening, Judgement, PodEvent, Scene, budgets};
use crate::case::{Event, TIMEOUT, Time};
use crate::kubernetes::store::{Pod, PodId};

#[derive(Clone, Debug, Default, PartialEq, Hash)]
pub(crate) struct History {
    lives: BTreeMap<PodId, Life>,
    /// A Deployment has been scaled down, and still has more pods than it may.
    is_scaling_down: bool,
    /// A rollout has begun, and the leader has had no time to act on that.
    pub(super) is_rollout_new: bool,
    /// When the node was cordoned, under `onDrain: last`.
    pub(super) cordoned_at: Option<Time>,
    /// A pod has gone for a caller, and has yet to be replaced.
    vacancy: Option<Vacancy>,
}

#[derive(Clone, Copy, Debug, PartialEq, Hash)]
struct Vacancy {
    since: Time,
    /// How many of the workload's other pods were available then.
    available: usize,
}

/// The workload's pods that are available, and that no hook has begun for.
fn available_pods(scene: Scene<'_>) -> usize {
    let serves = |pod: &&Pod| {
        pod.is_available(scene.case, scene.now())
            && matches!(pod.state(), None | Some("DeleteRequested"))
            && !pod.has_left_replica_set(scene.case)
    };
    scene.store().own_pods().filter(serves).count()
}

impl History {
    pub(crate) fn life(&self, pod: PodId) -> Life {
        self.lives.get(&pod).copied().unwrap_or_default()
    }

    /// A vacancy counts for as long as `abandonAfter`.
    pub(super) fn has_vacancy(&self, now: Time) -> bool {
        self.vacancy.is_some_and(|vacancy| now < vacancy.since + TIMEOUT)
    }

    fn life_mut(&mut self, pod: PodId) -> &mut Life {
        self.lives.entry(pod).or_default()
    }

    /// The history once `happening` is a part of it.
    pub(crate) fn with(&self, scene: Scene<'_>, happening: Happening, judgement: &Judgement) -> Self {
        let mut history = self.clone();
        match happening {
            Happening::To(_, PodEvent::ForgottenStartLands) => {
                history.lives.values_mut().for_each(|life| life.has_met_forgotten_start = true)
            }
            Happening::To(id, event) => {
                let pod = scene.store().pod(id).expect("the pod exists");
                history.use_up_room(scene, pod, happening, judgement);
                history.life_mut(id).note(scene, pod, event);
                if matches!(event, PodEvent::Removed(_)) {
                    let life = scene.life(pod);
                    let has_had_turn =
                        budgets::takes_callers_turn(scene, pod) && life.hook != HookProgress::NotCalled;
                    if has_had_turn && !life.has_had_replacement && !life.is_taken {
                        history.vacancy =
                            Some(Vacancy { since: scene.now(), available: available_pods(scene) });
                    }
                    history.lives.remove(&id);
                }
            }
            Happening::Event(event) => history.note_event(scene, event),
            Happening::FaultBegins => history.lives.values_mut().for_each(|life| life.has_met_fault = true),
            Happening::StepEnds => history.follow_store(scene),
            Happening::TimePasses { .. } => history.forget_races(scene),
            Happening::DrainEnds { .. } | Happening::UnprovenReviewActs | Happening::Rest => {}
        }
        history
    }

    fn note_event(&mut self, scene: Scene<'_>, event: Event) {
        match event {
            Event::Roll(_) | Event::Recreate(_) => self.is_rollout_new = true,
            Event::Scale(replicas) => {
                self.is_scaling_down |=
                    scene.case.kind.is_deployment() && replicas < scene.store().workload.replicas
            }
            Event::Drain(_) | Event::Cordon(_) if scene.hook().on_drain == OnDrain::Last => {
                self.cordoned_at = Some(scene.now())
            }
            Event::Skip(place) => {
                scene.store().at(place).take(1).for_each(|pod| self.life_mut(pod.id).is_overridden = true)
            }
            _ => {}
        }
    }

    /// A pod that is taken leaves less room for the others, unless an exception has let it through.
    fn use_up_room(&mut self, scene: Scene<'_>, pod: &Pod, happening: Happening, judgement: &Judgement) {
        let used = u8::from(judgement.exceptions.is_empty());
        if budgets::rollout_takes(scene, pod, happening) {
            self.lives
                .values_mut()
                .for_each(|life| life.rollout_room = life.rollout_room.saturating_sub(used));
            self.life_mut(pod.id).is_taken = true;
        }
        if budgets::eviction_takes(scene, pod, happening) {
            self.lives
                .values_mut()
                .for_each(|life| life.eviction_room = life.eviction_room.saturating_sub(used));
        }
    }

    fn follow_store(&mut self, scene: Scene<'_>) {
        let is_open = self.has_vacancy(scene.now());
        self.vacancy.take_if(|vacancy| {
            !is_open
                || available_pods(scene)
                    >= (vacancy.available + 1).min(scene.store().workload.replicas.into())
        });
        for pod in &scene.store().pods {
            let is_scaling_down = self.is_scaling_down;
            let life = self.life_mut(pod.id);
            life.follow(scene, pod);
            life.add_true_reasons(scene, pod, is_scaling_down);
        }
        for pod in &scene.store().pods {
            let is_outdated = scene.store().is_outdated(pod);
            let rollout_room = if is_outdated { budgets::rollout_room(scene, self, pod) } else { 0 };
            let eviction_room = budgets::eviction_room(scene, self, pod);
            let life = self.life_mut(pod.id);
            life.rollout_room = life.rollout_room.max(rollout_room);
            life.eviction_room = life.eviction_room.max(eviction_room);
        }
    }

    /// A cache may lag within one moment, or in a fault. After that, what was true earlier excuses nothing.
    fn forget_races(&mut self, scene: Scene<'_>) {
        if scene.world.has_any_fault() {
            return;
        }
        let store = scene.store();
        let surge = scene.case.kind.surges() && store.pods.iter().any(|pod| store.is_outdated(pod));
        self.is_scaling_down &=
            store.own_pods().count() > usize::from(store.workload.replicas) + usize::from(surge);
        self.is_rollout_new &= self.lives.values().any(|life| life.has_met_fault);
        for pod in &store.pods {
            self.life_mut(pod.id).forget_races(scene, pod);
        }
    }
}
