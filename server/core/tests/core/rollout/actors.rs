//! Everyone who acts on the model: people, the DaemonSet controller, kubelets, two replicas and the clock.

use std::sync::Arc;

use fastrand::Rng;
use holdfast_core::admission::Route;
use holdfast_core::engine::{Decision, Effect, Write};
use holdfast_core::facts::{Answer, Answers, Cache, Facts, Need, Snapshot, Unknown, WatchKind, consult};
use holdfast_core::hooks::{self, Call, Memory};
use holdfast_core::k8s::object::{Key, Resource};
use holdfast_core::text::Duration;
use serde_json::Value;

use super::cluster::{Applied, BROKEN, Cluster, NODES, Pod, Tally};
use crate::world::{CONTROLLER, World, delete, evict, parse, read};

pub(super) struct Simulation {
    random: Rng,
    cluster: Cluster,
    world: World,
    /// The store as it is, and the state of the store that it was made from.
    fresh: ((u64, usize, u32, u32), Snapshot),
    /// The first one leads.
    replicas: [Replica; 2],
    /// The leader's memory, which a restart wipes.
    calls: Vec<Call>,
    memory: Memory,
    has_faults: bool,
}

#[derive(Default)]
struct Replica {
    /// What its watches have seen.
    seen: Snapshot,
    /// The same, with its own writes.
    cache: Cache,
}

impl Simulation {
    pub(super) fn new(seed: u64, has_faults: bool) -> Self {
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
        let (calls, memory, fresh, replicas) = Default::default();
        let mut new =
            Self { random, cluster, world: World::new("", &[]), fresh, replicas, calls, memory, has_faults };
        (0..2).for_each(|replica| new.catch_up(replica));
        new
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
            (3..6, Some(pod)) => _ = self.ask(&pod, delete, "operator"),
            (6..9, Some(pod)) => _ = self.ask(&pod, evict, "system:serviceaccount:tools:autoscaler"),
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
            (76..79, _) if self.has_faults => self.change_faults(),
            _ => self.lead(true),
        }
    }

    /// With a sound version and no more faults or requests, the rollout finishes and every hold ends.
    pub(super) fn calm_down(&mut self) {
        (self.cluster.frozen_nodes, self.cluster.fails_reads) = (0, false);
        self.roll_out(self.cluster.version % BROKEN);
        for _ in 0..200 {
            let is_settled =
                |pod: &Pod| pod.state().is_none() && pod.is_ready && pod.version == self.cluster.version;
            if self.cluster.pods.len() == NODES && self.cluster.pods.iter().all(is_settled) {
                return;
            }
            self.round();
        }
        panic!("it never came to rest: {:#?}", self.cluster);
    }

    /// The faults stay. Callers who keep asking get their pods, and no pod stays out of service past its deadline.
    pub(super) fn outlast_faults(&mut self) {
        self.change_faults();
        let asked: Vec<_> =
            self.cluster.pods.iter().filter(|_| self.random.bool()).map(|pod| pod.name.clone()).collect();
        for round in 0.. {
            let left: Vec<_> =
                self.cluster.pods.iter().filter(|pod| asked.contains(&pod.name)).cloned().collect();
            if left.is_empty() && round > 20 {
                return;
            }
            assert!(round < 100, "{left:#?} were kept: {:#?}", self.cluster);
            for pod in &left {
                let has_run_out =
                    pod.deadline().is_some_and(|it| it + Duration::from_secs(30) <= self.world.now);
                let is_gone = self.ask(pod, [delete, evict][pod.node % 2], "operator");
                assert!(
                    is_gone || !has_run_out,
                    "{} was kept past its deadline: {:#?}",
                    pod.name,
                    self.cluster
                );
            }
            let now = self.world.now;
            self.round();
            // The write that fails is followed by the one that opens the gate.
            self.lead(false);
            for pod in self.cluster.pods.iter().filter(|pod| pod.in_service == Some(false)) {
                assert!(
                    pod.deadline() > Some(now),
                    "{} is left out of service: {:#?}",
                    pod.name,
                    self.cluster
                );
            }
        }
    }

    fn round(&mut self) {
        self.run_controller();
        self.run_kubelets(true);
        self.answer_a_call();
        (0..2).for_each(|replica| self.catch_up(replica));
        self.lead(false);
        self.pass_time(3);
    }

    fn change_faults(&mut self) {
        (self.cluster.frozen_nodes, self.cluster.fails_reads) =
            (self.random.usize(..=NODES), self.random.bool());
    }

    fn settle<T>(&self, replica: usize, rule: impl Fn(Facts<'_>) -> T) -> T {
        let (Replica { seen, cache }, mut answers) = (&self.replicas[replica], Answers::new());
        loop {
            let (result, needs) = consult(cache, &answers, &rule);
            if needs.is_empty() {
                return result;
            }
            for need in needs {
                let answer = match &need {
                    _ if self.cluster.fails_reads => Answer::Unknown(Unknown::failed("500")),
                    Need::Watched(_) if replica == 0 => seen.answer(&need),
                    _ => self.fresh.1.answer(&need),
                };
                answers.insert(need, answer);
            }
        }
    }

    /// False if the write was refused.
    fn apply(&mut self, replica: usize, effect: &Effect, crashes: bool) -> bool {
        let (cache, target) = (&mut self.replicas[replica].cache, &effect.target);
        match self.cluster.apply(effect, crashes) {
            Applied::Refused => {
                cache.failed_writes.note_failure(&target.uid, "frozen", true, self.world.now);
                return false;
            }
            Applied::Edited(pod) => {
                if matches!(&effect.write, Write::EditPod(edit) if !edit.annotations.is_empty()) {
                    cache.failed_writes.note_success(&target.uid);
                }
                cache[WatchKind::HookedPods].show_write(&target.key, Arc::new(read(&pod).1));
            }
            Applied::Otherwise => {}
        }
        true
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
        let (seen, mut cache) = (self.fresh.1.clone(), self.fresh.1.cache().clone());
        cache.failed_writes = std::mem::take(&mut self.replicas[replica].cache.failed_writes);
        self.replicas[replica] = Replica { seen, cache };
        self.cluster.has_unseen_loss &= replica != 0;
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
        let (review, replica) = (parse(review), self.random.usize(..2));
        let decide = |this: &Self| -> Decision {
            this.settle(replica, |facts| review.decide(Route::Validate, this.world.context(facts)))
        };
        let decision = decide(self);
        let is_written = decision.effects.iter().all(|effect| self.apply(replica, effect, false));
        let decision = if is_written { decision } else { decide(self) };
        self.cluster.is_unchecked = decision.is_admitted_unchecked();
        assert!(self.cluster.fails_reads || !self.cluster.is_unchecked, "{decision:#?}");
        decision.refusal().is_none()
    }

    fn ask(&mut self, pod: &Pod, how: fn(&Value, &str) -> Value, user: &str) -> bool {
        let is_admitted = self.review(&how(&self.cluster.manifest(pod), user));
        if is_admitted {
            if user == CONTROLLER {
                self.cluster.check_takeover(pod, self.world.now);
            }
            self.cluster.remove(&pod.name);
        }
        is_admitted
    }

    fn lead(&mut self, may_crash: bool) {
        self.refresh();
        let unit = Key::new(Resource::DaemonSet, "apps", "agent");
        let plan = self.settle(0, |facts| hooks::plan(&unit, &self.memory, self.world.context(facts)));
        (self.calls, self.memory) = (plan.calls, plan.memory);
        self.memory.allow_dry_run();
        let pods = self.replicas[0].cache[WatchKind::HookedPods].range(Resource::Pod, None);
        let gates: Vec<_> = pods.filter_map(|pod| hooks::open_new_gate(pod.view()?)).collect();
        for effect in plan.effects.iter().chain(&gates) {
            let crashes = may_crash && self.random.u8(..15) == 0;
            self.apply(0, effect, crashes);
            if crashes {
                return self.restart_leader();
            }
        }
    }

    fn restart_leader(&mut self) {
        self.replicas.swap(0, 1);
        (self.calls, self.memory) = Default::default();
    }

    fn answer_a_call(&mut self) {
        if let Some(call) = self.random.choice(&self.calls) {
            self.cluster.flushed.insert(call.id.pod.name.to_string());
            self.memory.calls.insert(call.id.clone(), Ok(()));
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
        old.iter().for_each(|pod| _ = self.ask(pod, delete, CONTROLLER));
    }
}
