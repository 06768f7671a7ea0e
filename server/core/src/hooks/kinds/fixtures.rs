//! Small clusters for each kind's table of cases. An object's UID is its name.

use serde_json::{Value, json};

use super::seam::{Assessment, Deleter, Preference, Workload};
use crate::config::{Config, Reason};
use crate::engine::{Context, Identity};
use crate::facts::{Facts, Snapshot, Unknown, consult, read_manifest};
use crate::hold::Phase;
use crate::hooks::fixtures::at;
use crate::input;
use crate::k8s::names::{CANCEL, HOLD, HOOKED, RESTORING, STATE};
use crate::k8s::object::{Key, Pod};

/// When every cluster is looked at.
const NOW: i64 = 5;

#[derive(Clone)]
pub(super) struct Manifest(Value);

impl Manifest {
    pub(super) fn new(api_version: &str, kind: &str, name: &str) -> Self {
        let metadata = json!({"namespace": "apps", "name": name, "uid": name, "labels": {"app": "web"}});
        Self(json!({"apiVersion": api_version, "kind": kind, "metadata": metadata}))
    }

    /// A workload named `web`, whose controller has acted on its spec.
    pub(super) fn workload(api_version: &str, kind: &str) -> Self {
        Self::new(api_version, kind, "web").with(json!({
            "metadata": {"generation": 1},
            "spec": {"selector": {"matchLabels": {"app": "web"}}},
            "status": {"observedGeneration": 1},
        }))
    }

    pub(super) fn node(name: &str) -> Self {
        Self::new("v1", "Node", name).with(json!({"metadata": {"namespace": null}}))
    }

    /// A hooked pod that has long been Ready.
    pub(super) fn pod(name: &str, owner: &Self) -> Self {
        let pod = Self::new("v1", "Pod", name).controlled_by(owner).label(HOOKED, "true");
        pod.with(json!({"status": {"phase": "Running"}})).created(-1000).ready_since(-1000)
    }

    pub(super) fn with(mut self, changes: Value) -> Self {
        json_patch::merge(&mut self.0, &changes);
        self
    }

    pub(super) fn spec(self, changes: Value) -> Self {
        self.with(json!({"spec": changes}))
    }

    pub(super) fn status(self, changes: Value) -> Self {
        self.with(json!({"status": changes}))
    }

    pub(super) fn label(self, key: &str, value: &str) -> Self {
        self.with(json!({"metadata": {"labels": {key: value}}}))
    }

    pub(super) fn annotation(self, key: &str, value: impl ToString) -> Self {
        self.with(json!({"metadata": {"annotations": {key: value.to_string()}}}))
    }

    pub(super) fn controlled_by(self, Self(owner): &Self) -> Self {
        let name = &owner["metadata"]["name"];
        let reference = json!({
            "apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": name, "uid": name, "controller": true,
        });
        self.with(json!({"metadata": {"ownerReferences": [reference]}}))
    }

    pub(super) fn unobserved(self) -> Self {
        self.with(json!({"metadata": {"generation": 2}}))
    }

    pub(super) fn created(self, time: i64) -> Self {
        self.with(json!({"metadata": {"creationTimestamp": at(time)}}))
    }

    pub(super) fn terminating(self) -> Self {
        self.with(json!({"metadata": {"deletionTimestamp": at(30)}}))
    }

    pub(super) fn ready_since(self, time: i64) -> Self {
        self.status(
            json!({"conditions": [{"type": "Ready", "status": "True", "lastTransitionTime": at(time)}]}),
        )
    }

    pub(super) fn unready(self) -> Self {
        self.status(json!({"conditions": [{"type": "Ready", "status": "False"}]}))
    }

    pub(super) fn held(self, phase: &Phase) -> Self {
        let cancel = phase.cancel().map(|cancel| &cancel.json);
        let annotations = json!({HOLD: phase.hold_json(), RESTORING: phase.restoring_json(), CANCEL: cancel});
        self.with(json!({"metadata": {"labels": {STATE: phase.state()}, "annotations": annotations}}))
    }
}

/// A workload, its pods, and what else its controller reads.
#[derive(Clone)]
pub(super) struct Cluster {
    snapshot: Snapshot,
    workload: Key,
    pods: Vec<Key>,
    preference: Preference,
    is_live: bool,
    has_only_its_cache: bool,
}

/// What a question is put to.
pub(super) struct Answers<'a> {
    pub(super) workload: &'a Workload<'a>,
    pub(super) wants: &'a dyn Assessment,
    pub(super) pods: &'a [&'a Pod],
    pub(super) cx: Context<'a>,
}

impl Cluster {
    pub(super) fn new(workload: Manifest, pods: impl IntoIterator<Item = Manifest>) -> Self {
        let mut snapshot = Snapshot::default();
        let workload = insert(&mut snapshot, &workload);
        let pods = pods.into_iter().map(|pod| insert(&mut snapshot, &pod)).collect();
        Self {
            snapshot,
            workload,
            pods,
            preference: Preference::default(),
            is_live: false,
            has_only_its_cache: false,
        }
    }

    /// Adds objects that are not asked about, or replaces those of their names.
    pub(super) fn with(&self, others: impl IntoIterator<Item = Manifest>) -> Self {
        let mut cluster = self.clone();
        for other in others {
            insert(&mut cluster.snapshot, &other);
        }
        cluster
    }

    pub(super) fn preferring(&self, preference: Preference) -> Self {
        Self { preference, ..self.clone() }
    }

    pub(super) fn live(&self) -> Self {
        Self { is_live: true, ..self.clone() }
    }

    pub(super) fn with_no_read_answered(&self) -> Self {
        Self { has_only_its_cache: true, ..self.clone() }
    }

    pub(super) fn ask<T>(&self, question: impl Fn(&Answers<'_>) -> T) -> T {
        let (config, identity) = (Config::default(), Identity::default());
        let object = |key| self.snapshot.objects().get(key).expect("an object");
        let pods = Vec::from_iter(self.pods.iter().filter_map(|key| object(key).view::<Pod>()));
        let decide = |facts: Facts<'_>| {
            let facts = if self.is_live { facts.live() } else { facts };
            let cx = Context { config: &config, identity: &identity, facts, now: at(NOW) };
            let workload = Workload::of_object(object(&self.workload)).expect("a workload");
            let wants = workload.controller.assess(&pods, &self.preference, cx);
            question(&Answers { workload: &workload, wants: &*wants, pods: &pods, cx })
        };
        if self.has_only_its_cache {
            consult(self.snapshot.cache(), &Default::default(), decide).0
        } else {
            self.snapshot.settle(decide)
        }
    }

    /// The answer for each pod, in order.
    pub(super) fn each<T>(&self, question: impl Fn(&Answers<'_>, &Pod) -> T) -> Vec<T> {
        self.ask(|answers| answers.pods.iter().map(|pod| question(answers, pod)).collect())
    }

    /// The names of the pods for which the answer is yes, with spaces between them.
    pub(super) fn pods_where(&self, question: impl Fn(&Answers<'_>, &Pod) -> bool) -> String {
        let names = self.each(|answers, pod| question(answers, pod).then(|| pod.meta.name.to_string()));
        Vec::from_iter(names.into_iter().flatten()).join(" ")
    }

    /// The pods that there is room for, once the hooks of the pods at `starting` are starting.
    pub(super) fn room_beside(&self, starting: &[usize]) -> String {
        self.pods_where(|answers, pod| {
            let starting = Vec::from_iter(starting.iter().map(|index| answers.pods[*index]));
            !starting.contains(&pod) && answers.wants.has_room_for(pod, &starting)
        })
    }

    pub(super) fn room(&self) -> String {
        self.room_beside(&[])
    }

    /// Of the pods that are held.
    pub(super) fn needed_ready(&self) -> String {
        self.pods_where(|answers, pod| {
            pod.hold().request().is_some_and(|request| answers.wants.needs_ready(pod, request))
        })
    }

    pub(super) fn wanted_unasked(&self) -> String {
        self.pods_where(|answers, pod| answers.wants.wants_gone_unasked(pod))
    }

    pub(super) fn wanted_gone(&self) -> Vec<Option<Reason>> {
        self.each_known(|answers, pod| answers.wants.wants_gone(pod))
    }

    pub(super) fn reasons_for_asking(&self) -> Vec<Option<Reason>> {
        self.each_known(|answers, pod| answers.workload.controller.reason_for_asking(pod, answers.cx))
    }

    pub(super) fn fates(&self) -> Vec<Option<Reason>> {
        self.each_known(|answers, pod| answers.workload.controller.fate(pod, answers.cx))
    }

    pub(super) fn deleters(&self) -> Vec<Deleter> {
        self.each_known(|answers, pod| answers.wants.deleter(pod))
    }

    /// The same as `each`, for a question that may take a read.
    pub(super) fn each_known<T>(
        &self,
        question: impl Fn(&Answers<'_>, &Pod) -> Result<T, Unknown>,
    ) -> Vec<T> {
        self.each(question).into_iter().map(|answer| answer.expect("an answer")).collect()
    }
}

fn insert(snapshot: &mut Snapshot, Manifest(manifest): &Manifest) -> Key {
    let documents = input::documents(manifest.to_string().as_bytes()).expect("JSON");
    let (resource, object) = read_manifest(&documents[0], "apps").expect("a manifest").expect("a known kind");
    let key = object.meta().key(resource);
    snapshot.insert(resource, object);
    key
}
