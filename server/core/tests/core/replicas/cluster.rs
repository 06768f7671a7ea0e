//! A model of the store and the controller for one Deployment or StatefulSet, which watches that the promises are kept.

use std::collections::BTreeMap;

use fastrand::Rng;
use holdfast_core::engine::{Effect, Write};
use holdfast_core::facts::Snapshot;
use holdfast_core::k8s::names::kubernetes::{
    DELETION_COST, DESIRED_REPLICAS, POD_TEMPLATE_HASH, REVISION_HASH,
};
use holdfast_core::k8s::names::{HOLD, HOOKED, IN_SERVICE, OVERRIDES, PRE_DELETE, STATE};
use serde_json::{Value, json};

use crate::world::{self, merged, node, object, owned_by};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    Deployment,
    OrderedSet,
    ParallelSet,
}

#[derive(Debug)]
pub(super) struct Cluster {
    pub(super) kind: Kind,
    pub(super) replicas: usize,
    pub(super) version: u8,
    pub(super) pods: BTreeMap<String, Value>,
    pub(super) removed: usize,
    pub(super) cancelled: usize,
    /// A spec has changed or a pod has gone since the leader's watch last caught up.
    pub(super) is_leader_behind: bool,
    has_gates: bool,
    generation: u32,
    /// The generation and the version that the controller last saw.
    observed: (u32, u8),
    /// The replicas of each version's ReplicaSet.
    sets: [usize; 2],
    writes: u64,
}

fn label<'a>(pod: &'a Value, key: &str) -> Option<&'a str> {
    pod["metadata"]["labels"][key].as_str()
}

fn version(pod: &Value) -> u8 {
    label(pod, REVISION_HASH).and_then(|version| version.parse().ok()).expect("a version")
}

fn has_begun(pod: &Value) -> bool {
    label(pod, STATE).is_some_and(|state| state != "DeleteRequested")
}

fn is_for_controller(pod: &Value) -> bool {
    pod["metadata"]["annotations"][HOLD].as_str().is_some_and(|hold| hold.contains(r#""via":"controller""#))
}

fn is_ready(pod: &Value) -> bool {
    pod["status"]["conditions"][0]["status"] == "True"
}

fn status(holds: bool) -> Value {
    if holds { "True" } else { "False" }.into()
}

impl Cluster {
    pub(super) fn new(kind: Kind, has_gates: bool) -> Self {
        Self {
            kind,
            has_gates,
            replicas: 4,
            version: 0,
            pods: BTreeMap::new(),
            removed: 0,
            cancelled: 0,
            is_leader_behind: true,
            generation: 1,
            observed: (1, 0),
            sets: [4, 0],
            writes: 0,
        }
    }

    pub(super) fn controller(&self) -> &'static str {
        match self.kind {
            Kind::Deployment => "system:serviceaccount:kube-system:replicaset-controller",
            _ => "system:serviceaccount:kube-system:statefulset-controller",
        }
    }

    pub(super) fn change(&mut self, replicas: usize, version: u8) {
        (self.replicas, self.version, self.generation, self.is_leader_behind) =
            (replicas, version, self.generation + 1, true);
    }

    pub(super) fn is_at_rest(&self) -> bool {
        let is_settled = |pod: &Value| {
            is_ready(pod)
                && version(pod) == self.version
                && label(pod, STATE).is_none()
                && pod["metadata"]["annotations"][DELETION_COST].is_null()
        };
        self.pods.len() == self.replicas && self.pods.values().all(is_settled)
    }

    pub(super) fn run_kubelets(&mut self) {
        for pod in self.pods.values_mut() {
            let is_open = pod["status"]["conditions"][2]["status"] == "True";
            if is_ready(pod) != is_open {
                self.writes += 1;
                pod["status"]["conditions"][0]["status"] = status(is_open);
                pod["metadata"]["resourceVersion"] = self.writes.to_string().into();
            }
        }
    }

    /// One sync of the controllers, which know nothing of hooks. Returns the pods that they ask to delete.
    pub(super) fn sync(&mut self, random: &mut Rng) -> Vec<String> {
        self.observed = (self.generation, self.version);
        if self.kind == Kind::Deployment {
            self.sync_deployment(random)
        } else {
            Vec::from_iter(self.sync_stateful_set())
        }
    }

    /// With `maxSurge: 1` and `maxUnavailable: 0`.
    fn sync_deployment(&mut self, random: &mut Rng) -> Vec<String> {
        let (new, before) = (usize::from(self.version), self.sets);
        let available = self.of_version(new).filter(|(_, pod)| is_ready(pod)).count().min(self.sets[new]);
        self.sets[1 - new] = self.sets[1 - new].min(self.replicas.saturating_sub(available));
        self.sets[new] = (self.replicas + 1).saturating_sub(self.sets[1 - new]).min(self.replicas);
        self.is_leader_behind |= self.sets != before;
        let mut victims = Vec::new();
        for (set, replicas) in self.sets.into_iter().enumerate() {
            while self.of_version(set).count() < replicas {
                self.add(format!("app-{set}-{}", self.writes), set as u8);
            }
            let mut pods: Vec<_> = self.of_version(set).collect();
            random.shuffle(&mut pods);
            pods.sort_by_key(|(_, pod)| {
                (is_ready(pod), pod["metadata"]["annotations"][DELETION_COST].is_null())
            });
            victims.extend(pods[..pods.len() - replicas].iter().map(|(name, _)| (*name).clone()));
        }
        victims
    }

    fn sync_stateful_set(&mut self) -> Option<String> {
        for name in (0..self.replicas).map(|ordinal| format!("app-{ordinal}")) {
            if !self.pods.contains_key(&name) {
                self.add(name.clone(), self.version);
            }
            if self.kind == Kind::OrderedSet && !is_ready(&self.pods[&name]) {
                return None;
            }
        }
        if let Some((name, pod)) = self.condemned().last() {
            let is_first_unready =
                self.condemned().find(|(_, pod)| !is_ready(pod)).is_some_and(|(first, _)| first == name);
            return (self.kind == Kind::ParallelSet || is_ready(pod) || is_first_unready)
                .then(|| name.clone());
        }
        let (name, pod) =
            self.pods.iter().rfind(|(_, pod)| version(pod) != self.version || !is_ready(pod))?;
        (version(pod) != self.version).then(|| name.clone())
    }

    fn condemned(&self) -> impl Iterator<Item = (&String, &Value)> {
        self.pods.iter().filter(|(name, _)| **name >= format!("app-{}", self.replicas))
    }

    fn of_version(&self, set: usize) -> impl Iterator<Item = (&String, &Value)> {
        self.pods.iter().filter(move |(_, pod)| usize::from(version(pod)) == set)
    }

    fn add(&mut self, name: String, version: u8) {
        self.writes += 1;
        let owner =
            if self.kind == Kind::Deployment { self.replica_set(version.into()) } else { self.workload() };
        let condition = |r#type, holds| json!({"type": r#type, "status": status(holds)});
        let hash = version.to_string();
        let pod = json!({
            "metadata": {
                "uid": format!("uid-{}", self.writes), "resourceVersion": self.writes.to_string(), "ownerReferences": owned_by(&owner),
                "labels": {"app": "app", HOOKED: "true", REVISION_HASH: hash, POD_TEMPLATE_HASH: hash},
            },
            "spec": {"readinessGates": self.has_gates.then(|| json!([{"conditionType": IN_SERVICE}]))},
            "status": {"conditions": [condition("Ready", false), condition("ContainersReady", true), condition(IN_SERVICE, true)]},
        });
        self.pods.insert(name.clone(), world::pod(&name, pod));
    }

    pub(super) fn remove(&mut self, name: &str) {
        let pod = self.pods.remove(name).expect("a pod");
        assert!(label(&pod, STATE) == Some("ReadyToDelete"), "{pod} went before its hook: {self:#?}");
        (self.removed, self.is_leader_behind) = (self.removed + 1, true);
    }

    /// Applies a write if its precondition holds, and returns the pod that it has edited.
    pub(super) fn apply(&mut self, Effect { target, write, .. }: &Effect) -> Option<Value> {
        let name = target.key.name.as_str();
        let before = self
            .pods
            .get(name)
            .filter(|pod| pod["metadata"]["resourceVersion"] == *target.resource_version)?
            .clone();
        let Write::EditPod(edit) = write else {
            let is_served = |ordinal| {
                self.pods.get(&format!("app-{ordinal}")).is_some_and(|pod| *pod == before || is_ready(pod))
            };
            let next = self.pods.values().rfind(|pod| version(pod) != self.version);
            let is_due = self.kind != Kind::Deployment
                && self.condemned().count() == 0
                && (0..self.replicas).all(is_served);
            assert!(
                is_due && next == Some(&before),
                "deleted {name}, which is not its controller's next pod: {self:#?}"
            );
            self.remove(name);
            return None;
        };
        self.writes += 1;
        let [labels, annotations] =
            [&edit.labels, &edit.annotations].map(|pairs| BTreeMap::from_iter(pairs.iter().cloned()));
        let metadata =
            json!({"labels": labels, "annotations": annotations, "resourceVersion": self.writes.to_string()});
        let mut after = merged(before.clone(), json!({"metadata": metadata}));
        edit.in_service
            .inspect(|in_service| after["status"]["conditions"][2]["status"] = status(*in_service));
        self.pods.insert(name.into(), after.clone());
        self.cancelled += usize::from(has_begun(&before) && !has_begun(&after));
        if !has_begun(&before) && has_begun(&after) && is_for_controller(&after) && !self.is_leader_behind {
            self.check_start(name, &after);
        }
        Some(after)
    }

    fn check_start(&self, name: &str, pod: &Value) {
        let has_room = if self.kind == Kind::Deployment {
            let set = usize::from(version(pod));
            self.of_version(set).filter(|(_, pod)| !has_begun(pod) || !is_for_controller(pod)).count()
                >= self.sets[set]
        } else if self.condemned().any(|(condemned, _)| condemned == name) {
            self.kind == Kind::ParallelSet || self.condemned().last().is_some_and(|(last, _)| last == name)
        } else {
            let mut later = self
                .pods
                .iter()
                .take(self.pods.len() - self.condemned().count())
                .filter(|(other, _)| other.as_str() > name);
            version(pod) != self.version
                && later.all(|(_, pod)| version(pod) == self.version && is_ready(pod))
        };
        assert!(has_room, "{name} prepares, though its controller would keep it: {self:#?}");
    }

    fn workload(&self) -> Value {
        let overrides = json!({"markPodNotReady": self.has_gates, "delay": "3s", "abandonAfter": "30s"});
        let policy = if self.kind == Kind::ParallelSet { "Parallel" } else { "OrderedReady" };
        let workload = json!({
            "metadata": {"generation": self.generation, "labels": {PRE_DELETE: "default"}, "annotations": {OVERRIDES: overrides.to_string()}},
            "spec": {"replicas": self.replicas, "selector": {"matchLabels": {"app": "app"}}, "podManagementPolicy": policy},
            "status": {"observedGeneration": self.observed.0, "updateRevision": self.observed.1.to_string(), "replicas": self.pods.len()},
        });
        object(
            "apps/v1",
            if self.kind == Kind::Deployment { "Deployment" } else { "StatefulSet" },
            "app",
            workload,
        )
    }

    fn replica_set(&self, set: usize) -> Value {
        let labels = json!({"app": "app", POD_TEMPLATE_HASH: set.to_string()});
        let fields = json!({
            "metadata": {"labels": labels, "annotations": {DESIRED_REPLICAS: self.replicas.to_string()}},
            "spec": {"replicas": self.sets[set], "selector": {"matchLabels": labels}},
            "status": {"replicas": self.of_version(set).count()},
        });
        object("apps/v1", "ReplicaSet", &format!("app-{set}"), fields)
    }

    pub(super) fn snapshot(&self) -> Snapshot {
        let others = [self.workload(), self.replica_set(0), self.replica_set(1), node("n1", json!({}), true)];
        world::snapshot(self.pods.values().chain(&others))
    }
}
