//! Everyone who acts on the model: people, the DaemonSet controller, kubelets, two replicas and the clock.

use std::collections::BTreeSet;

use fastrand::Rng;
use holdfast_core::duration::Duration;
use holdfast_core::facts::Snapshot;
use holdfast_core::object::{Key, Resource};
use holdfast_core::review::Route;
use holdfast_core::rules::pre_delete::{self, Call, CallId};
use serde_json::Value;

use super::cluster::{BROKEN, Cluster, NODES, Pod, Tally};
use crate::world::{CONTROLLER, World, delete, evict, parse};

pub(super) struct Simulation {
    random: Rng,
    cluster: Cluster,
    world: World,
    /// The store as it is, and the state of the store that it was made from.
    fresh: ((u64, usize, u32, u32), Snapshot),
    /// What each replica's watches have seen. The first replica leads.
    caches: [Snapshot; 2],
    /// The leader's memory, which a restart wipes.
    calls: Vec<Call>,
    answered: BTreeSet<CallId>,
}

impl Simulation {
    pub(super) fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let (max_unavailable, is_surge) = (random.usize(1..4), random.u8(..4) == 0);
        let revisions = [(0, 1)].into();
        let mut cluster = Cluster {
            max_unavailable,
            is_surge,
            generation: 1,
            observed: 1,
            revisions,
            ..Cluster::default()
        };
        for node in 0..NODES {
            // Pods that were adopted have no gate, so the controller cannot see that they are preparing.
            cluster.add_pod(node, false);
            cluster.run_kubelet(node);
        }
        let caches = [cluster.snapshot(), cluster.snapshot()];
        let (calls, answered, fresh) = Default::default();
        Self { random, cluster, world: World::new("", &[]), fresh, caches, calls, answered }
    }

    pub(super) fn tally(&self) -> Tally {
        self.cluster.tally
    }

    pub(super) fn random_step(&mut self) {
        let pod = self.random.choice(&self.cluster.pods).cloned();
        match (self.random.u8(..100), pod) {
            (0..3, _) => {
                let version = self.random.u8(..=BROKEN);
                self.roll_out(version);
            }
            (3..6, Some(pod)) => self.ask(&pod, delete, "operator"),
            (6..9, Some(pod)) => self.ask(&pod, evict, "system:serviceaccount:tools:autoscaler"),
            // A forged review, or one from a controller whose own cache is stale, deletes nothing by itself.
            (9..12, Some(pod)) => _ = self.review(&delete(&self.cluster.manifest(&pod), CONTROLLER)),
            (12..14, _) => self.restart_leader(),
            (14..30, _) => self.run_controller(),
            (30..40, _) => self.run_kubelets(false),
            (40..50, _) => self.answer_a_call(),
            (50..65, _) => {
                let replica = self.random.usize(..3) / 2;
                self.catch_up(replica);
            }
            (65..76, _) => {
                let seconds = self.random.u64(1..6);
                self.pass_time(seconds);
            }
            _ => self.lead(true),
        }
    }

    /// With a sound version and no more faults or requests, the rollout finishes and every hold ends.
    pub(super) fn calm_down(&mut self) {
        self.roll_out(self.cluster.version % BROKEN);
        for _ in 0..200 {
            let is_settled =
                |pod: &Pod| pod.state().is_none() && pod.is_ready && pod.version == self.cluster.version;
            if self.cluster.pods.len() == NODES && self.cluster.pods.iter().all(is_settled) {
                return;
            }
            self.run_controller();
            self.run_kubelets(true);
            self.answer_a_call();
            (0..2).for_each(|replica| self.catch_up(replica));
            self.lead(false);
            self.pass_time(3);
        }
        panic!("it never came to rest: {:#?}", self.cluster);
    }

    fn refresh(&mut self) {
        let cluster = &self.cluster;
        let state = (cluster.writes, cluster.pods.len(), cluster.generation, cluster.observed);
        if self.fresh.0 != state {
            self.fresh = (state, cluster.snapshot());
        }
    }

    fn catch_up(&mut self, replica: usize) {
        self.refresh();
        self.caches[replica] = self.fresh.1.clone();
    }

    fn pass_time(&mut self, seconds: u64) {
        self.cluster.seconds += seconds.cast_signed();
        self.world.now = self.world.now + Duration::from_secs(seconds);
    }

    fn roll_out(&mut self, version: u8) {
        if version != self.cluster.version {
            (self.cluster.version, self.cluster.generation) = (version, self.cluster.generation + 1);
        }
    }

    /// Whether one of the replicas admits it.
    fn review(&mut self, review: &Value) -> bool {
        self.refresh();
        let (review, cache) = (parse(review), self.caches[self.random.usize(..2)].cache());
        let decision = self
            .fresh
            .1
            .settle_behind(cache, |facts| review.decide(Route::Validate, self.world.context(facts)));
        decision.effects.iter().for_each(|effect| self.cluster.apply(effect, false));
        decision.refusal().is_none()
    }

    fn ask(&mut self, pod: &Pod, how: fn(&Value, &str) -> Value, user: &str) {
        if self.review(&how(&self.cluster.manifest(pod), user)) {
            if user == CONTROLLER {
                self.cluster.check_takeover(pod);
            }
            self.cluster.remove(&pod.name);
        }
    }

    fn lead(&mut self, may_crash: bool) {
        self.refresh();
        let unit = Key::new(Resource::DaemonSet, "apps", "agent");
        let plan = self.fresh.1.settle_behind(self.caches[0].cache(), |facts| {
            pre_delete::plan(&unit, &self.answered, self.world.context(facts))
        });
        self.calls = plan.calls;
        for effect in &plan.effects {
            let crashes = may_crash && self.random.u8(..15) == 0;
            self.cluster.apply(effect, crashes);
            if crashes {
                return self.restart_leader();
            }
        }
    }

    fn restart_leader(&mut self) {
        self.caches.swap(0, 1);
        self.calls.clear();
        self.answered.clear();
    }

    fn answer_a_call(&mut self) {
        if let Some(call) = self.random.choice(&self.calls) {
            self.cluster.flushed.insert(call.id.pod.name.to_string());
            self.answered.insert(call.id.clone());
        }
    }

    fn run_kubelets(&mut self, all: bool) {
        for index in 0..self.cluster.pods.len() {
            if all || self.random.bool() {
                self.cluster.run_kubelet(index);
            }
        }
    }

    /// One sync of the DaemonSet controller, which picks its victims at random and knows nothing of hooks.
    fn run_controller(&mut self) {
        let cluster = &mut self.cluster;
        cluster.revisions.insert(cluster.version, cluster.generation);
        cluster.observed = cluster.generation;
        let (version, budget) = (cluster.version, cluster.max_unavailable);
        for node in 0..NODES {
            let on_node = |pod: &&Pod| pod.node == node;
            let surging = cluster.pods.len().saturating_sub(NODES);
            let may_surge = cluster.is_surge
                && surging < budget
                && cluster.pods.iter().filter(on_node).all(|pod| pod.version != version);
            if may_surge || cluster.pods.iter().filter(on_node).count() == 0 {
                cluster.add_pod(node, true);
            }
        }
        let mut old: Vec<_> = cluster.pods.iter().filter(|pod| pod.version != version).cloned().collect();
        self.random.shuffle(&mut old);
        let mut room = budget.saturating_sub(cluster.pods.iter().filter(|pod| !pod.is_ready).count());
        old.retain(|pod| match cluster.is_surge {
            _ if !pod.is_ready || cluster.is_duplicate(pod) => true,
            true => {
                cluster.pods.iter().any(|new| new.node == pod.node && new.version == version && new.is_ready)
            }
            false => room.checked_sub(1).map(|left| room = left).is_some(),
        });
        old.iter().for_each(|pod| self.ask(pod, delete, CONTROLLER));
    }
}
