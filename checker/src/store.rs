//! What the API server has.

use std::collections::BTreeMap;
use std::fmt;

use holdfast_core::k8s::names::{HOOKED, kruise};

use crate::case::{BROKEN, Case, Kind, Neighbour, Time};
use crate::memo::Shared;

/// When the first pods were made.
const LONG_AGO: Time = -1000;

#[derive(Clone, Debug, Hash)]
pub(crate) struct Store {
    pub(crate) workload: Workload,
    /// By version. `None` before a version has one, and once its history limit of 0 has removed it.
    pub(crate) replica_sets: [Option<ReplicaSet>; 3],
    pub(crate) nodes: Vec<Node>,
    /// In order of their ids.
    pub(crate) pods: Vec<Pod>,
}

#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub(crate) struct Workload {
    /// Which of its name this is, or `None` while there is none.
    pub(crate) uid: Option<u8>,
    pub(crate) is_opted_in: bool,
    /// It has what Holdfast adds to a workload.
    pub(crate) is_injected: bool,
    pub(crate) replicas: u8,
    pub(crate) template: Template,
    pub(crate) generation: u8,
    /// What its controller has written in its status.
    pub(crate) observed: (u8, Template),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Hash)]
pub(crate) struct Template {
    pub(crate) version: u8,
    pub(crate) generation: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub(crate) struct ReplicaSet {
    pub(crate) replicas: u8,
    /// Its Deployment's replicas when it was last scaled.
    pub(crate) desired: u8,
    pub(crate) revision: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub(crate) struct Node {
    pub(crate) matches: bool,
    pub(crate) is_cordoned: bool,
    /// When its marker pod was made.
    pub(crate) marker: Option<Time>,
    pub(crate) neighbour: Option<Neighbour>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct PodId {
    /// Its node, and in a StatefulSet its ordinal.
    pub(crate) place: u8,
    /// How many pods that place has had before.
    pub(crate) serial: u8,
}

impl fmt::Debug for PodId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "pod-{}.{}", self.place, self.serial)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub(crate) enum Owner {
    Workload(u8),
    ReplicaSet,
    Nobody,
}

/// A condition, and since when it has had that value.
#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub(crate) struct Condition(pub(crate) bool, pub(crate) Time);

impl Condition {
    pub(crate) fn set(&mut self, holds: bool, now: Time) {
        if self.0 != holds {
            *self = Self(holds, now);
        }
    }
}

pub(crate) type Marks = Shared<BTreeMap<String, String>>;

#[derive(Clone, Debug, PartialEq, Hash)]
pub(crate) struct Pod {
    pub(crate) id: PodId,
    pub(crate) template: Template,
    pub(crate) owner: Owner,
    pub(crate) created: Time,
    pub(crate) labels: Marks,
    pub(crate) annotations: Marks,
    pub(crate) has_gate: bool,
    pub(crate) gate: Option<Condition>,
    pub(crate) is_running: bool,
    pub(crate) containers_ready: Condition,
    pub(crate) ready: Condition,
}

impl Pod {
    pub(crate) fn new(id: PodId, template: Template, owner: Owner, now: Time) -> Self {
        let (none, no) = (Shared::new(BTreeMap::new()), Condition(false, now));
        Self {
            id,
            template,
            owner,
            created: now,
            labels: none.clone(),
            annotations: none,
            has_gate: false,
            gate: None,
            is_running: false,
            containers_ready: no,
            ready: no,
        }
    }

    pub(crate) fn version(&self) -> u8 {
        self.template.version
    }

    pub(crate) fn is_available(&self, case: &Case, now: Time) -> bool {
        self.ready.0 && (case.min_ready == 0 || self.ready.1 + case.min_ready < now)
    }

    pub(crate) fn is_gate_open(&self) -> bool {
        !self.has_gate || self.gate.is_some_and(|gate| gate.0)
    }

    pub(crate) fn is_hooked(&self) -> bool {
        self.labels.get(HOOKED).is_some_and(|value| value == "true")
    }

    pub(crate) fn is_marked_by_kruise(&self) -> bool {
        self.labels.contains_key(kruise::STATE)
    }
}

pub(crate) fn edited<'a>(
    marks: &Marks,
    edits: impl IntoIterator<Item = &'a (&'a str, Option<String>)>,
) -> Marks {
    let mut marks = BTreeMap::clone(marks);
    for (key, value) in edits {
        match value {
            Some(value) => marks.insert((*key).into(), value.clone()),
            None => marks.remove(*key),
        };
    }
    Shared::new(marks)
}

impl Store {
    /// `admit` is the mutating webhook.
    pub(crate) fn new(case: &Case, admit: impl Fn(&Self, Pod) -> Pod) -> Self {
        let (first, replicas) = (Template::default(), case.pods);
        let template = if case.is_halted { Template { version: BROKEN, generation: 1 } } else { first };
        let mut store = Self {
            workload: Workload {
                uid: Some(0),
                is_opted_in: true,
                is_injected: true,
                replicas,
                template,
                generation: 1,
                observed: (1, template),
            },
            replica_sets: [None; 3],
            nodes: (0..replicas)
                .map(|place| Node {
                    matches: true,
                    is_cordoned: false,
                    marker: None,
                    neighbour: case.neighbour.filter(|_| place == 0),
                })
                .collect(),
            pods: Vec::new(),
        };
        let surges =
            matches!(case.kind, Kind::DaemonSet { surges: true } | Kind::Deployment { surges: true });
        let old = (0..replicas - u8::from(case.is_halted && !surges)).map(|place| (place, 0, first));
        for (place, serial, template) in old.chain(case.is_halted.then_some((replicas - 1, 1, template))) {
            let owner = if case.kind.is_deployment() { Owner::ReplicaSet } else { Owner::Workload(0) };
            let pod = Pod::new(PodId { place, serial }, template, owner, LONG_AGO + Time::from(serial));
            let (pod, is_sound) = (admit(&store, pod), Condition(template.version != BROKEN, LONG_AGO));
            let gate = pod.has_gate.then_some(Condition(true, LONG_AGO));
            store.pods.push(Pod {
                gate,
                is_running: true,
                containers_ready: is_sound,
                ready: is_sound,
                ..pod
            });
            if case.kind.is_deployment() {
                let set = &mut store.replica_sets[usize::from(template.version)];
                set.get_or_insert(ReplicaSet {
                    replicas: 0,
                    desired: replicas,
                    revision: template.generation,
                })
                .replicas += 1;
            }
        }
        store
    }

    pub(crate) fn pod(&self, id: PodId) -> Option<&Pod> {
        self.pods.iter().find(|pod| pod.id == id)
    }

    pub(crate) fn pod_mut(&mut self, id: PodId) -> &mut Pod {
        self.pods.iter_mut().find(|pod| pod.id == id).expect("the pod exists")
    }

    pub(crate) fn at(&self, place: u8) -> impl Iterator<Item = &Pod> {
        self.pods.iter().filter(move |pod| pod.id.place == place)
    }

    pub(crate) fn in_replica_set(&self, version: u8) -> impl Iterator<Item = &Pod> {
        self.pods.iter().filter(move |pod| pod.owner == Owner::ReplicaSet && pod.version() == version)
    }

    pub(crate) fn is_outdated(&self, pod: &Pod) -> bool {
        pod.version() != self.workload.template.version
    }

    /// How many pods the PodDisruptionBudget counts as healthy, and how many it wants.
    pub(crate) fn budget(&self, case: &Case) -> (usize, usize) {
        (self.pods.iter().filter(|pod| pod.ready.0).count(), usize::from(case.pods) - 1)
    }

    pub(crate) fn budget_admits(&self, case: &Case, pod: &Pod) -> bool {
        let (healthy, wanted) = self.budget(case);
        !case.has_budget || healthy >= wanted + usize::from(pod.ready.0)
    }
}
