//! What the API server has.

use std::collections::BTreeMap;
use std::fmt;

use holdfast_core::k8s::names::{HOOKED, PRE_DELETE, PROTECT, STATE, kruise};

use crate::case::{BROKEN, Case, Kind, Neighbour, Network, PEER, Time};
use crate::memo::Shared;

/// The label by which the chart's webhook entries tell whether a deletion fails closed.
pub(crate) const FAILURE_POLICY: &str = "holdfast.dev/failure-policy";
/// `terminationGracePeriodSeconds` in the pod template.
pub(crate) const AUTHORS_GRACE_PERIOD: u32 = 30;
/// When the first pods were made.
const LONG_AGO: Time = -1000;

#[derive(Clone, Debug, Hash)]
pub(crate) struct Store {
    pub(crate) workload: Workload,
    /// By version. `None` before a version has one, and once its history limit of 0 has removed it.
    pub(crate) replica_sets: [Option<ReplicaSet>; 3],
    pub(crate) nodes: Vec<Node>,
    /// In order of their ids, so the peer's is last.
    pub(crate) pods: Vec<Pod>,
    /// By place.
    pub(crate) pods_made: [u8; PEER as usize + 1],
}

#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub(crate) struct Workload {
    /// How many workloads have had its name before, or `None` while there is none.
    pub(crate) uid: Option<u8>,
    pub(crate) is_opted_in: bool,
    /// It has what Holdfast adds to a workload.
    pub(crate) is_injected: bool,
    pub(crate) replicas: u8,
    /// It is a Deployment with the strategy `Recreate`.
    pub(crate) recreates: bool,
    pub(crate) template: Template,
    pub(crate) generation: u8,
    /// What its controller has written in its status.
    pub(crate) observed_generation: u8,
    pub(crate) observed_template: Template,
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
    pub(crate) is_edge: bool,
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

impl PodId {
    pub(crate) fn uid(self) -> String {
        format!("{self:?}")
    }

    /// `None` if `uid` is not a pod's.
    pub(crate) fn of_uid(uid: &str) -> Option<Self> {
        let (place, serial) = uid.strip_prefix("pod-")?.split_once('.')?;
        Some(Self { place: place.parse().ok()?, serial: serial.parse().ok()? })
    }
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
    /// The second workload.
    Peer,
    Nobody,
}

#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub(crate) struct Condition {
    pub(crate) is_true: bool,
    pub(crate) since: Time,
}

impl Condition {
    pub(crate) fn set(&mut self, is_true: bool, now: Time) {
        if self.is_true != is_true {
            *self = Self { is_true, since: now };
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
    pub(crate) grace_period: u32,
    pub(crate) has_gate: bool,
    pub(crate) gate: Option<Condition>,
    pub(crate) is_running: bool,
    /// When its container last started.
    pub(crate) started: Time,
    pub(crate) restarts: u8,
    pub(crate) containers_ready: Condition,
    pub(crate) ready: Condition,
}

impl Pod {
    pub(crate) fn new(case: &Case, id: PodId, template: Template, owner: Owner, now: Time) -> Self {
        let protection = case.is_protected.then(|| (PROTECT.into(), "true".into()));
        let opt_in = case.kind.is_pods().then(|| (PRE_DELETE.into(), "default".into()));
        let not_yet = Condition { is_true: false, since: now };
        Self {
            id,
            template,
            owner,
            created: now,
            labels: Shared::new(protection.into_iter().chain(opt_in).collect()),
            annotations: Shared::new(BTreeMap::new()),
            grace_period: AUTHORS_GRACE_PERIOD,
            has_gate: false,
            gate: None,
            is_running: false,
            started: now,
            restarts: 0,
            containers_ready: not_yet,
            ready: not_yet,
        }
    }

    pub(crate) fn version(&self) -> u8 {
        self.template.version
    }

    pub(crate) fn is_peer(&self) -> bool {
        self.owner == Owner::Peer
    }

    pub(crate) fn is_ready(&self) -> bool {
        self.ready.is_true
    }

    pub(crate) fn is_available(&self, case: &Case, now: Time) -> bool {
        self.is_ready() && (case.min_ready == 0 || self.ready.since + case.min_ready < now)
    }

    pub(crate) fn is_gate_open(&self) -> bool {
        !self.has_gate || self.gate.is_some_and(|gate| gate.is_true)
    }

    pub(crate) fn is_hooked(&self) -> bool {
        self.labels.get(HOOKED).is_some_and(|value| value == "true")
    }

    /// The label by which users see that the pod is held.
    pub(crate) fn state(&self) -> Option<&str> {
        self.labels.get(STATE).map(String::as_str)
    }

    /// Whether Holdfast gave it a `preStop` when it was made.
    pub(crate) fn has_pre_stop(&self) -> bool {
        self.grace_period > AUTHORS_GRACE_PERIOD
    }

    pub(crate) fn is_protected(&self) -> bool {
        self.labels.contains_key(PROTECT)
    }

    /// Whether it is a Deployment's pod that its ReplicaSet no longer controls.
    pub(crate) fn has_left_replica_set(&self, case: &Case) -> bool {
        case.kind.is_deployment() && matches!(self.owner, Owner::Workload(_) | Owner::Nobody)
    }

    pub(crate) fn is_marked_by_kruise(&self) -> bool {
        self.labels.contains_key(kruise::STATE)
    }
}

impl fmt::Display for Pod {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let readiness = if self.is_ready() { "Ready" } else { "not Ready" };
        let gate = if self.is_gate_open() { "open" } else { "closed" };
        write!(
            f,
            "{:?}: version {}, of {:?}, {readiness}, gate {gate}",
            self.id,
            self.version(),
            self.owner
        )?;
        self.labels
            .iter()
            .chain(self.annotations.iter())
            .try_for_each(|(key, value)| write!(f, "\n    {key}: {value}"))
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
                recreates: case.kind == Kind::RecreatedDeployment,
                replicas,
                template,
                generation: 1,
                observed_generation: 1,
                observed_template: template,
            },
            replica_sets: [None; 3],
            nodes: (0..replicas + u8::from(case.has_peer))
                .map(|place| Node {
                    matches: place < replicas,
                    is_cordoned: false,
                    is_edge: case.network == Network::Edge,
                    marker: None,
                    neighbour: case.neighbour.filter(|_| place == 0),
                })
                .collect(),
            pods: Vec::new(),
            pods_made: Default::default(),
        };
        let mut add = |id: PodId, template: Template, owner| {
            let pod = admit(&store, Pod::new(case, id, template, owner, LONG_AGO + Time::from(id.serial)));
            let ready = Condition { is_true: template.version != BROKEN, since: LONG_AGO };
            let gate = pod.has_gate.then_some(Condition { is_true: true, since: LONG_AGO });
            store.add(Pod { gate, is_running: true, containers_ready: ready, ready, ..pod });
            if owner == Owner::ReplicaSet {
                let empty = ReplicaSet { replicas: 0, desired: replicas, revision: template.generation };
                store.replica_sets[usize::from(template.version)].get_or_insert(empty).replicas += 1;
            }
        };
        let owner = match case.kind {
            Kind::Pods { have_owner: false } => Owner::Nobody,
            kind if kind.is_deployment() => Owner::ReplicaSet,
            _ => Owner::Workload(0),
        };
        for place in 0..replicas - u8::from(case.is_halted && !case.kind.surges()) {
            add(PodId { place, serial: 0 }, first, owner);
        }
        if case.is_halted {
            add(PodId { place: replicas - 1, serial: 1 }, template, owner);
        }
        if case.has_peer {
            add(PodId { place: PEER, serial: 0 }, first, Owner::Peer);
        }
        store
    }

    pub(crate) fn add(&mut self, pod: Pod) {
        self.pods_made[usize::from(pod.id.place)] = pod.id.serial + 1;
        self.pods.insert(self.pods.partition_point(|other| other.id < pod.id), pod);
    }

    pub(crate) fn pod(&self, id: PodId) -> Option<&Pod> {
        self.pods.iter().find(|pod| pod.id == id)
    }

    pub(crate) fn pod_mut(&mut self, id: PodId) -> &mut Pod {
        self.pods.iter_mut().find(|pod| pod.id == id).expect("the pod exists")
    }

    /// The pods of the case's workload, which are all but the peer's.
    pub(crate) fn own_pods(&self) -> impl Iterator<Item = &Pod> {
        self.pods.iter().filter(|pod| !pod.is_peer())
    }

    pub(crate) fn node(&self, number: u8) -> Node {
        self.nodes[usize::from(number)]
    }

    pub(crate) fn node_mut(&mut self, number: u8) -> &mut Node {
        &mut self.nodes[usize::from(number)]
    }

    /// How many pods the ReplicaSet of `version` wants.
    pub(crate) fn replicas_of(&self, version: u8) -> usize {
        self.replica_sets[usize::from(version)].map_or(0, |set| set.replicas.into())
    }

    pub(crate) fn at(&self, place: u8) -> impl Iterator<Item = &Pod> {
        self.pods.iter().filter(move |pod| pod.id.place == place)
    }

    pub(crate) fn in_replica_set(&self, version: u8) -> impl Iterator<Item = &Pod> {
        self.pods.iter().filter(move |pod| pod.owner == Owner::ReplicaSet && pod.version() == version)
    }

    pub(crate) fn is_outdated(&self, pod: &Pod) -> bool {
        !pod.is_peer() && pod.version() != self.workload.template.version
    }

    /// The status of the PodDisruptionBudget.
    pub(crate) fn budget(&self, case: &Case) -> Budget {
        Budget {
            healthy: self.pods.iter().filter(|pod| pod.is_ready()).count(),
            desired: usize::from(case.pods) + usize::from(case.has_peer) - 1,
        }
    }

    /// Whether the API server would evict `pod`.
    pub(crate) fn budget_admits(&self, case: &Case, pod: &Pod) -> bool {
        let Budget { healthy, desired } = self.budget(case);
        !case.has_budget || healthy >= desired + usize::from(pod.is_ready())
    }
}

#[derive(Clone, Copy, Hash)]
pub(crate) struct Budget {
    pub(crate) healthy: usize,
    pub(crate) desired: usize,
}
