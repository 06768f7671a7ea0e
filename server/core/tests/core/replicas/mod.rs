//! The hold's state machine for Deployments and StatefulSets, under random interleavings of scaling, rollouts,
//! evictions, forged requests, stale caches and changes of leader. The model's API server checks each write.

mod cluster;

use std::sync::Arc;

use fastrand::Rng;
use holdfast_core::admission::Route;
use holdfast_core::engine::Effect;
use holdfast_core::facts::{Cache, Snapshot, WatchKind};
use holdfast_core::hooks::{self, Memory};
use holdfast_core::k8s::object::{Key, Resource};
use holdfast_core::text::Duration;
use serde_json::Value;

use self::cluster::{Cluster, Kind};
use crate::world::{World, delete, evict, parse, read};

struct Simulation {
    random: Rng,
    cluster: Cluster,
    world: World,
    /// The first is the leader's.
    caches: [Cache; 2],
    memory: Memory,
}

impl Simulation {
    fn new(seed: u64, kind: Kind) -> Self {
        let mut random = Rng::with_seed(seed);
        let cluster = Cluster::new(kind, random.bool());
        let world = World::new("preDelete: {kinds: [Deployment, StatefulSet]}", &[]);
        Self { random, cluster, world, caches: Default::default(), memory: Memory::default() }
    }

    fn random_step(&mut self) {
        let pod = self.random.choice(self.cluster.pods.keys()).cloned();
        match (self.random.u8(..100), pod) {
            (0..5, _) => self.cluster.change(self.random.usize(..6), self.cluster.version),
            (5..8, _) => self.cluster.change(self.cluster.replicas, self.random.u8(..2)),
            (8..12, Some(pod)) => self.ask(&pod, evict, "operator"),
            // Nothing follows from a forged review but what Holdfast does itself.
            (12..15, Some(pod)) => {
                _ = self.review(&delete(&self.cluster.pods[&pod], self.cluster.controller()))
            }
            (15..17, _) => {
                self.caches.swap(0, 1);
                self.memory = Memory::default();
            }
            (17..35, _) => self.run_controller(),
            (35..45, _) => self.cluster.run_kubelets(),
            (45..62, _) => {
                let replica = self.random.usize(..3) / 2;
                self.catch_up(replica)
            }
            (62..72, _) => self.pass_time(),
            _ => self.lead(),
        }
    }

    fn calm_down(&mut self) {
        for _ in 0..100 {
            self.run_controller();
            self.cluster.run_kubelets();
            (0..2).for_each(|replica| self.catch_up(replica));
            self.lead();
            self.pass_time();
            if self.cluster.is_at_rest() {
                return;
            }
        }
        panic!("it never came to rest: {:#?}", self.cluster);
    }

    fn pass_time(&mut self) {
        self.world.now = self.world.now + Duration::from_secs(2);
    }

    fn catch_up(&mut self, replica: usize) {
        self.caches[replica] = self.cluster.snapshot().cache().clone();
        self.cluster.is_leader_behind &= replica != 0;
    }

    fn apply(&mut self, replica: usize, effect: &Effect) {
        if let Some(pod) = self.cluster.apply(effect) {
            self.caches[replica][WatchKind::HookedPods]
                .show_write(&effect.target.key, Arc::new(read(&pod).1));
        }
    }

    fn review(&mut self, review: &Value) -> bool {
        let (review, replica, live): (_, _, Snapshot) =
            (parse(review), self.random.usize(..2), self.cluster.snapshot());
        let decision = live.settle_behind(&self.caches[replica], |facts| {
            review.decide(Route::Validate, self.world.context(facts))
        });
        decision.effects.iter().for_each(|effect| self.apply(replica, effect));
        decision.refusal().is_none()
    }

    fn ask(&mut self, pod: &str, how: fn(&Value, &str) -> Value, user: &str) {
        if self.review(&how(&self.cluster.pods[pod], user)) {
            self.cluster.remove(pod);
        }
    }

    fn run_controller(&mut self) {
        for victim in self.cluster.sync(&mut self.random) {
            self.ask(&victim, delete, self.cluster.controller());
        }
    }

    fn lead(&mut self) {
        let kind =
            if self.cluster.kind == Kind::Deployment { Resource::Deployment } else { Resource::StatefulSet };
        let unit = Key::new(kind, "apps", "app");
        let plan = self.cluster.snapshot().settle_behind(&self.caches[0], |facts| {
            hooks::plan(&unit, &self.memory, self.world.context(facts))
        });
        self.memory = plan.memory;
        plan.effects.iter().for_each(|effect| self.apply(0, effect));
    }
}

#[test]
fn no_pod_goes_before_its_hook_none_prepares_that_its_controller_would_keep_and_every_hold_ends() {
    for kind in [Kind::Deployment, Kind::OrderedSet, Kind::ParallelSet] {
        let (mut removed, mut cancelled) = (0, 0);
        for seed in 0..15 {
            println!("{kind:?}, seed {seed}");
            let mut simulation = Simulation::new(seed, kind);
            simulation.calm_down();
            (0..150).for_each(|_| simulation.random_step());
            simulation.calm_down();
            (removed, cancelled) =
                (removed + simulation.cluster.removed, cancelled + simulation.cluster.cancelled);
        }
        assert!(removed > 30 && cancelled > 3, "too tame for {kind:?}: {removed} {cancelled}");
    }
}
