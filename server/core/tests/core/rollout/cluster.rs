//! A model of the API server's store for one DaemonSet, which also watches that the promises are kept.

use std::collections::{BTreeMap, BTreeSet};

use holdfast_core::engine::{Effect, Write};
use holdfast_core::facts::Snapshot;
use holdfast_core::k8s::names::{HOLD, HOOKED, IN_SERVICE, OVERRIDES, PRE_DELETE, STATE};
use holdfast_core::text::Duration;
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::world::{self, merged, node, object, owned_by};

pub(super) const NODES: usize = 5;
pub(super) const DELAY: i64 = 2;
pub(super) const TIMEOUT: i64 = 20;
/// The version whose pods never get ready.
pub(super) const BROKEN: u8 = 3;

#[derive(Clone, Debug)]
pub(super) struct Pod {
    pub(super) name: String,
    pub(super) node: usize,
    pub(super) version: u8,
    pub(super) generation: u32,
    pub(super) has_gate: bool,
    pub(super) is_running: bool,
    /// The kubelet's report, which lags behind the gate.
    pub(super) is_ready: bool,
    pub(super) in_service: Option<bool>,
    marks: BTreeMap<&'static str, String>,
    resource_version: u64,
    hook_began: Option<i64>,
    waits_since: i64,
    was_refused: bool,
}

pub(super) enum Applied {
    Edited(Value),
    Refused,
    Otherwise,
}

impl Pod {
    pub(super) fn state(&self) -> Option<&str> {
        self.marks.get(STATE).map(String::as_str)
    }

    pub(super) fn deadline(&self) -> Option<Timestamp> {
        serde_json::from_str::<Value>(self.marks.get(HOLD)?).ok()?["deadline"].as_str()?.parse().ok()
    }

    fn has_timed_out(&self, seconds: i64) -> bool {
        self.has_begun() && self.hook_began.is_some_and(|began| seconds - began >= TIMEOUT)
    }

    fn has_begun(&self) -> bool {
        self.state().is_some_and(|state| state != "DeleteRequested")
    }

    fn is_for_controller(&self) -> bool {
        self.marks.get(HOLD).is_some_and(|hold| hold.contains(r#""via":"controller""#))
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Tally {
    pub(super) removed: usize,
    pub(super) timed_out: usize,
    pub(super) cancelled: usize,
    pub(super) not_recorded: usize,
}

#[derive(Debug, Default)]
pub(super) struct Cluster {
    pub(super) seconds: i64,
    pub(super) max_unavailable: usize,
    pub(super) is_surge: bool,
    pub(super) version: u8,
    pub(super) generation: u32,
    /// The controller's bookkeeping, which lags behind the spec.
    pub(super) observed: u32,
    pub(super) revisions: BTreeMap<u8, u32>,
    pub(super) pods: Vec<Pod>,
    /// Pods that have answered the hook that they are in.
    pub(super) flushed: BTreeSet<String>,
    pub(super) tally: Tally,
    pub(super) writes: u64,
    /// A policy refuses writes to the labels and annotations of the pods on this many nodes.
    pub(super) frozen_nodes: usize,
    pub(super) fails_reads: bool,
    /// The last review was admitted with a warning that its pod could not be read.
    pub(super) is_unchecked: bool,
    /// A serving pod has gone with no hook since the leader's watch last caught up, so no cache could count it.
    pub(super) has_unseen_loss: bool,
}

impl Cluster {
    pub(super) fn add_pod(&mut self, node: usize, has_gate: bool) {
        self.writes += 1;
        self.pods.push(Pod {
            name: format!("agent-{:04}", self.writes),
            node,
            version: self.version,
            generation: self.generation,
            has_gate,
            is_running: false,
            is_ready: false,
            in_service: None,
            marks: [(HOOKED, "true".into())].into(),
            resource_version: self.writes,
            hook_began: None,
            waits_since: 0,
            was_refused: false,
        });
    }

    pub(super) fn run_kubelet(&mut self, index: usize) {
        let pod = &mut self.pods[index];
        let is_running = pod.version != BROKEN;
        let is_ready = is_running && (!pod.has_gate || pod.in_service == Some(true));
        if (pod.is_running, pod.is_ready) != (is_running, is_ready) {
            self.writes += 1;
            (pod.is_running, pod.is_ready, pod.resource_version) = (is_running, is_ready, self.writes);
        }
    }

    /// A second rollout during a surge leaves two old pods on a node, and the controller keeps the elder.
    pub(super) fn is_duplicate(&self, pod: &Pod) -> bool {
        self.pods
            .iter()
            .any(|other| other.node == pod.node && other.name < pod.name && other.version != self.current())
    }

    /// The version that the controller last saw.
    fn current(&self) -> u8 {
        self.revisions.iter().max_by_key(|(_, revision)| **revision).map_or(0, |(version, _)| *version)
    }

    pub(super) fn remove(&mut self, name: &str) {
        let pod = self.pods.remove(self.pods.iter().position(|pod| pod.name == name).expect("a pod"));
        let is_done = pod.state() == Some("ReadyToDelete") || pod.has_timed_out(self.seconds);
        // No leader has acted on the request for 30 s past `abandonAfter`.
        let is_forgotten = pod.deadline().is_some() && self.seconds - pod.waits_since >= 60;
        let may_skip = !pod.has_begun() && (pod.was_refused || is_forgotten || self.is_unchecked);
        assert!(
            !pod.is_running || is_done || may_skip || self.is_duplicate(&pod),
            "{pod:?} went before its hook: {self:#?}"
        );
        self.has_unseen_loss |= may_skip;
        self.tally.not_recorded += usize::from(may_skip && pod.was_refused);
        self.tally.removed += usize::from(pod.is_running);
    }

    /// Applies a write if its precondition holds. With `crashes`, the gate's request is lost.
    pub(super) fn apply(&mut self, Effect { target, write, .. }: &Effect, crashes: bool) -> Applied {
        let is_target = |pod: &Pod| {
            pod.name == target.key.name && pod.resource_version.to_string() == target.resource_version
        };
        let Some(index) = self.pods.iter().position(is_target) else { return Applied::Otherwise };
        let before = self.pods[index].clone();
        let Write::EditPod(edit) = write else {
            assert!(
                before.version != self.version,
                "deleted a pod that its controller would keep: {self:#?}"
            );
            self.remove(&before.name);
            return Applied::Otherwise;
        };
        if before.node < self.frozen_nodes && !(edit.labels.is_empty() && edit.annotations.is_empty()) {
            self.pods[index].was_refused = true;
            return Applied::Refused;
        }
        self.writes += 1;
        let pod = &mut self.pods[index];
        pod.resource_version = self.writes;
        for (key, value) in edit.labels.iter().chain(&edit.annotations) {
            _ = match value {
                Some(value) => pod.marks.insert(key, value.clone()),
                None => pod.marks.remove(key),
            };
        }
        if !crashes {
            pod.in_service = edit.in_service.or(pod.in_service);
        }
        self.check_transition(&before, index);
        Applied::Edited(self.manifest(&self.pods[index]))
    }

    /// Someone else's hook has closed this pod's gate, which must not let the controller take it out of turn.
    pub(super) fn check_takeover(&self, pod: &Pod, now: Timestamp) {
        // Unless no leader has acted on its deadline for 30 s.
        let is_forgotten = pod.deadline().is_some_and(|deadline| deadline + Duration::from_secs(30) <= now);
        if pod.has_begun() && !pod.is_for_controller() && !pod.is_ready && !is_forgotten {
            self.check_budget(pod);
        }
    }

    /// That the rollout can do without `pod`, whose hook has begun.
    fn check_budget(&self, pod: &Pod) {
        let is_served =
            |node| self.pods.iter().any(|pod| pod.node == node && pod.is_ready && !pod.has_begun());
        let most = if self.is_surge { NODES } else { self.max_unavailable };
        if pod.is_running && !self.is_duplicate(pod) && !self.has_unseen_loss && !self.fails_reads {
            assert!((0..NODES).filter(|node| !is_served(*node)).count() <= most, "over budget: {self:#?}");
            assert!(!self.is_surge || is_served(pod.node), "no replacement yet: {self:#?}");
        }
    }

    fn check_transition(&mut self, before: &Pod, index: usize) {
        let after = self.pods[index].clone();
        match (before.state(), after.state()) {
            (from, to) if from == to => {}
            (None, Some("DeleteRequested")) => self.pods[index].waits_since = self.seconds,
            (Some(_), None) => self.tally.cancelled += 1,
            (Some("DeleteRequested"), Some("PreparingDelete")) => {
                self.pods[index].hook_began = Some(self.seconds);
                self.flushed.remove(&after.name);
                let is_stuck = |pod: &Pod| pod.was_refused && pod.has_timed_out(self.seconds);
                let begun = self.pods.iter().filter(|pod| pod.has_begun() && !is_stuck(pod)).count();
                assert!(
                    begun <= self.max_unavailable || self.fails_reads,
                    "too many hooks at once: {self:#?}"
                );
                if after.is_for_controller() {
                    self.check_budget(&after);
                }
            }
            (Some("PreparingDelete"), Some("ReadyToDelete")) => {
                self.pods[index].waits_since = self.seconds;
                let took = self.seconds - before.hook_began.expect("a start");
                let is_done = took >= DELAY && self.flushed.contains(&after.name);
                assert!(is_done || took >= TIMEOUT, "{} was let go early: {self:#?}", after.name);
                self.tally.timed_out += usize::from(!is_done);
            }
            other => panic!("no such transition {other:?}: {self:#?}"),
        }
    }

    fn daemon_set(&self) -> Value {
        let budget = if self.is_surge { "maxSurge" } else { "maxUnavailable" };
        let overrides =
            format!("{{delay: {DELAY}s, timeout: {TIMEOUT}s, abandonAfter: 30s, http: {{port: 80}}}}");
        object(
            "apps/v1",
            "DaemonSet",
            "agent",
            json!({
                "metadata": {
                    "generation": self.generation,
                    "labels": {PRE_DELETE: "default"},
                    "annotations": {OVERRIDES: overrides, "deprecated.daemonset.template.generation": self.generation.to_string()},
                },
                "spec": {"updateStrategy": {"rollingUpdate": {budget: self.max_unavailable}}},
                "status": {"observedGeneration": self.observed, "desiredNumberScheduled": NODES, "currentNumberScheduled": NODES},
            }),
        )
    }

    pub(super) fn manifest(&self, pod: &Pod) -> Value {
        let condition =
            |r#type, holds| json!({"type": r#type, "status": if holds { "True" } else { "False" }});
        let mut conditions =
            vec![condition("ContainersReady", pod.is_running), condition("Ready", pod.is_ready)];
        conditions.extend(pod.in_service.map(|in_service| condition(IN_SERVICE, in_service)));
        let labels = json!({"controller-revision-hash": pod.version.to_string(), "pod-template-generation": pod.generation.to_string()});
        world::pod(
            &pod.name,
            json!({
                "metadata": {
                    "resourceVersion": pod.resource_version.to_string(),
                    "labels": merged(labels, json!({HOOKED: pod.marks.get(HOOKED), STATE: pod.state()})),
                    "annotations": {HOLD: pod.marks.get(HOLD)},
                    "ownerReferences": owned_by(&object("apps/v1", "DaemonSet", "agent", json!({}))),
                },
                "spec": {
                    "nodeName": format!("n{}", pod.node),
                    "containers": [{"ports": [{"containerPort": 80}]}],
                    "readinessGates": pod.has_gate.then(|| json!([{"conditionType": IN_SERVICE}])),
                },
                "status": {"podIP": "127.0.0.2", "conditions": conditions},
            }),
        )
    }

    pub(super) fn snapshot(&self) -> Snapshot {
        let set = self.daemon_set();
        let revisions = self.revisions.iter().map(|(version, revision)| {
            let metadata = json!({"labels": {"controller-revision-hash": version.to_string()}, "ownerReferences": owned_by(&set)});
            object("apps/v1", "ControllerRevision", &format!("agent-{version}"), json!({"metadata": metadata, "revision": revision}))
        });
        let nodes = (0..NODES).map(|number| node(&format!("n{number}"), json!({}), true));
        let objects: Vec<_> = self
            .pods
            .iter()
            .map(|pod| self.manifest(pod))
            .chain(nodes)
            .chain(revisions)
            .chain([set.clone()])
            .collect();
        world::snapshot(&objects)
    }
}
