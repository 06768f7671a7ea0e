//! Pods.

use std::net::IpAddr;

use compact_str::CompactString;
use foldhash::HashMap;
use jiff::Timestamp;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::container::{Container, ContainerSpec, ContainerStatus, Run};
use super::readiness_gate::{ReadinessGate, is_load_balanced};
use super::{Condition, Key, Meta, Ports, Resource, Target};
use crate::hold::{Marks, Phase, StoredHold, Unreadable};
use crate::k8s::affinity::{Affinity, Placement};
use crate::k8s::labels::Labels;
use crate::k8s::names::autoscalers::KARPENTER_TAINT;
use crate::k8s::names::{self, kubernetes};
use crate::k8s::taint::Toleration;
use crate::text::Duration;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(from = "Wire")]
pub struct Pod {
    pub meta: Meta,
    pub node: Option<CompactString>,
    pub placement: Placement,
    pub(crate) ports: Ports,
    pub(crate) claims: Box<[ClaimVolume]>,
    pub(crate) has_empty_dir: bool,
    pub(crate) has_spread_constraint: bool,
    /// Whether it has a list of readiness gates, and whether Holdfast's is in it.
    pub(crate) lists_gates: bool,
    pub(crate) has_gate: bool,
    pub(crate) gate_index: Option<u16>,
    /// Whether it has the readiness gate of AWS's or GKE's load balancer.
    pub(crate) is_load_balanced: bool,
    pub(crate) grace_period_seconds: u32,
    pub(crate) phase: PodPhase,
    pub(crate) ip: Option<IpAddr>,
    pub(crate) started_at: Option<Timestamp>,
    /// Whether any of its containers has ever run.
    pub(crate) has_run: bool,
    pub(crate) containers_are_ready: bool,
    /// When containers that were ready, and that all still run, stopped being ready.
    pub(crate) lost_readiness_at: Option<Timestamp>,
    pub(crate) is_ready: bool,
    /// Ready, or kept from that by nothing but Holdfast's gate.
    pub(crate) is_ready_but_for_gate: bool,
    pub(crate) readiness_changed_at: Option<Timestamp>,
    /// The condition behind Holdfast's gate, once it has been set.
    pub(crate) in_service: Option<bool>,
    pub(crate) gate_changed_at: Option<Timestamp>,
    /// Since when the scheduler has found no node for it.
    pub(crate) unschedulable_since: Option<Timestamp>,
    /// Whether a scheduler, taint eviction or the pod garbage collector has said that it is about to delete it.
    pub(crate) is_marked_for_clean_up: bool,
    pub(crate) is_evicted: bool,
    /// Of one of Kubernetes' two critical priority classes.
    pub(crate) is_critical: bool,
    /// On the host network, or of class `system-node-critical`: other pods may need it in order to start.
    pub(crate) is_node_critical: bool,
    pub(crate) tolerates_karpenters_taint: bool,
    pub(crate) tolerates_a_cordon: bool,
    /// Kept only for Holdfast's own pods, to tell where else they could run.
    pub(crate) own_tolerations: Box<[Toleration]>,
    /// Of all its containers together.
    pub(crate) restarts: u32,
    /// When a container that runs was last restarted, by its node's clock.
    pub(crate) restarted_at: Option<Timestamp>,
    /// `None` if it has none of the marks of a hold.
    hold: Option<Box<StoredHold>>,
}

const DEFAULT_GRACE_PERIOD_SECONDS: u32 = 30;

/// The reasons of the condition `DisruptionTarget` that come before a DELETE. The chart's `holdfast.podDeletion`
/// has the same list. They tell clean-up whatever user it runs as, and a second scheduler can run as any.
const CLEAN_UP_REASONS: [&str; 4] =
    ["PreemptionByScheduler", "DeletionByTaintManager", "DeletionByDeviceTaintManager", "DeletionByPodGC"];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub enum PodPhase {
    #[default]
    Pending,
    Running,
    Succeeded,
    Failed,
    #[serde(other)]
    Unknown,
}

/// A volume that mounts a PersistentVolumeClaim.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ClaimVolume {
    pub(crate) volume: CompactString,
    pub(crate) claim: CompactString,
}

impl Pod {
    pub fn key(&self) -> Key {
        self.meta.key(Resource::Pod)
    }

    pub fn target(&self) -> Target {
        Target::new(Resource::Pod, &self.meta)
    }

    /// Where it stands with its hook. A hold that cannot be read counts as none.
    pub fn hold(&self) -> &Phase {
        self.hold.as_ref().map_or(&Phase::InService, |stored| &stored.phase)
    }

    /// The same, for code that has to notice such a hold.
    pub(crate) fn checked_hold(&self, now: Timestamp) -> Result<&Phase, Unreadable> {
        self.hold.as_ref().map_or(Ok(&Phase::InService), |stored| stored.checked(now))
    }

    pub(crate) fn has_unreadable_hold(&self) -> bool {
        self.hold.as_ref().is_some_and(|stored| stored.unreadable.is_some())
    }

    /// Whether a removal of it waits, or has been let through and has yet to come.
    pub(crate) fn is_held(&self) -> bool {
        self.is_active() && self.hold().request().is_some()
    }

    /// Whether it is held, or has yet to be told that it stays.
    pub(crate) fn has_unfinished_hold(&self) -> bool {
        self.is_held() || (self.is_active() && self.hold().awaits_cancel())
    }

    pub(crate) fn has_left_replica_set(&self) -> bool {
        has_left_replica_set(&self.meta)
    }

    /// The first few, for a message.
    pub(crate) fn names(pods: &[&Self]) -> String {
        const MOST: usize = 5;
        let names = Vec::from_iter(pods.iter().take(MOST).map(|pod| pod.key().to_string())).join(", ");
        if pods.len() > MOST { format!("{names} and {} more", pods.len() - MOST) } else { names }
    }

    /// See [`Ports::default_container`].
    pub(crate) fn default_container(&self, template: Option<&Ports>) -> Option<&Container> {
        self.ports.default_container(self.meta.annotation(kubernetes::DEFAULT_CONTAINER), template)
    }

    /// Empty until it has one.
    pub(crate) fn node_name(&self) -> &str {
        self.node.as_deref().unwrap_or_default()
    }

    pub fn is_finished(&self) -> bool {
        matches!(self.phase, PodPhase::Succeeded | PodPhase::Failed)
    }

    /// Neither finished nor on its way out.
    pub fn is_active(&self) -> bool {
        !self.is_finished() && !self.meta.is_terminating()
    }

    /// Whether this only shows a static pod, which the kubelet runs from a file.
    pub(crate) fn is_mirror(&self) -> bool {
        self.meta.annotation(kubernetes::MIRROR).is_some()
    }

    /// Available as a rollout counts it.
    pub(crate) fn is_available(&self, min_ready: Duration, now: Timestamp) -> bool {
        let has_settled = || self.readiness_changed_at.is_some_and(|since| since + min_ready < now);
        self.is_active() && self.is_ready && (min_ready.is_zero() || has_settled())
    }

    pub(crate) fn daemon_set(&self) -> Option<Key> {
        self.meta.controller_key().filter(|key| Resource::DAEMON_SETS.contains(&key.resource))
    }
}

/// Its Deployment controls it, or did until that was deleted with `--cascade=orphan`.
fn has_left_replica_set(meta: &Meta) -> bool {
    meta.controller.as_ref().is_none_or(|owner| owner.resource == Some(Resource::Deployment))
        && meta.annotation(names::REPLICA_SET).is_some()
}

fn parse_hold(meta: &Meta) -> Option<Box<StoredHold>> {
    let marks = Marks {
        state: meta.label(names::STATE),
        hold: meta.annotation(names::HOLD),
        restoring: meta.annotation(names::RESTORING),
        cancel: meta.annotation(names::CANCEL),
    };
    StoredHold::parse(marks, has_left_replica_set(meta)).map(Box::new)
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Wire {
    metadata: Meta,
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    node_name: CompactString,
    node_selector: Labels,
    affinity: Option<Affinity>,
    containers: Vec<ContainerSpec>,
    init_containers: Vec<ContainerSpec>,
    termination_grace_period_seconds: Option<i64>,
    volumes: Vec<Volume>,
    readiness_gates: Option<Vec<ReadinessGate>>,
    priority_class_name: CompactString,
    host_network: bool,
    tolerations: Vec<Toleration>,
    topology_spread_constraints: Vec<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Volume {
    name: CompactString,
    persistent_volume_claim: Option<ClaimSource>,
    empty_dir: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ClaimSource {
    claim_name: CompactString,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    phase: PodPhase,
    #[serde(rename = "podIP")]
    pod_ip: CompactString,
    start_time: Option<Timestamp>,
    conditions: Vec<Condition>,
    container_statuses: Vec<ReportedContainer>,
    init_container_statuses: Vec<ReportedContainer>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ReportedContainer {
    name: CompactString,
    ready: bool,
    state: ContainerState,
    last_state: ContainerState,
    restart_count: u32,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ContainerState {
    running: Option<Running>,
    terminated: Option<IgnoredAny>,
    waiting: Option<Waiting>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Waiting {
    reason: CompactString,
}

impl ReportedContainer {
    fn status(&self) -> ContainerStatus {
        let is_blocked =
            |waiting: &Waiting| !matches!(&*waiting.reason, "" | "ContainerCreating" | "PodInitializing");
        let run = if self.state.running.is_some() {
            Run::Running
        } else if self.state.terminated.is_some() || self.state.waiting.as_ref().is_some_and(is_blocked) {
            Run::Stopped
        } else {
            Run::BeingCreated
        };
        ContainerStatus { run, is_ready: self.ready, restarts: self.restart_count }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Running {
    started_at: Option<Timestamp>,
}

impl From<Wire> for Pod {
    fn from(Wire { metadata, spec, status }: Wire) -> Self {
        let condition = |r#type| Condition::find(&status.conditions, r#type);
        let ready = condition("Ready");
        let containers = status.container_statuses.iter().chain(&status.init_container_statuses);
        let mut states = containers.flat_map(|container| [&container.state, &container.last_state]);
        let claim = |volume: Volume| {
            Some(ClaimVolume { claim: volume.persistent_volume_claim?.claim_name, volume: volume.name })
        };
        let is_ready = ready.is_some_and(Condition::is_true);
        // Some node agents report only Ready.
        let containers_are_ready = condition("ContainersReady").map_or(is_ready, Condition::is_true);
        let gates = || spec.readiness_gates.iter().flatten().map(|gate| gate.condition_type.as_str());
        let gate_index = gates().position(|gate| gate == names::IN_SERVICE);
        let has_gate = gate_index.is_some();
        let all_ran_before = |time: &Timestamp| {
            let start = |container: &ReportedContainer| container.state.running.as_ref()?.started_at;
            let mut starts = status.container_statuses.iter().map(start).peekable();
            starts.peek().is_some() && starts.all(|start| start.is_some_and(|start| start < *time))
        };
        let restarted = status.container_statuses.iter().chain(&status.init_container_statuses);
        let restarted = restarted.filter(|container| container.restart_count > 0);
        let restarted_at =
            restarted.filter_map(|container| container.state.running.as_ref()?.started_at).max();
        let unready = condition("ContainersReady").filter(|ready| !ready.is_true());
        let disruption = condition("DisruptionTarget").filter(|it| it.is_true()).map(|it| it.reason.as_str());
        let is_open = |gate| gate == names::IN_SERVICE || condition(gate).is_some_and(Condition::is_true);
        let tolerates = |taint| spec.tolerations.iter().any(|it| it.allows_scheduling_despite(taint));
        let reported = status.container_statuses.iter().chain(&status.init_container_statuses);
        let statuses: HashMap<_, _> =
            reported.map(|container| (&*container.name, container.status())).collect();
        Self {
            hold: parse_hold(&metadata),
            has_spread_constraint: !spec.topology_spread_constraints.is_empty(),
            is_ready_but_for_gate: is_ready || (has_gate && containers_are_ready && gates().all(is_open)),
            is_critical: matches!(
                &*spec.priority_class_name,
                "system-node-critical" | "system-cluster-critical"
            ),
            is_node_critical: spec.host_network || spec.priority_class_name == "system-node-critical",
            tolerates_karpenters_taint: tolerates(KARPENTER_TAINT),
            tolerates_a_cordon: tolerates("node.kubernetes.io/unschedulable"),
            restarts: status.container_statuses.iter().fold(0, |sum, it| sum.wrapping_add(it.restart_count)),
            restarted_at,
            own_tolerations: match metadata.label("app.kubernetes.io/name") {
                Some("holdfast") => spec.tolerations.as_slice().into(),
                _ => Box::default(),
            },
            meta: metadata,
            node: Some(spec.node_name).filter(|name| !name.is_empty()),
            placement: Placement::new(spec.node_selector, spec.affinity),
            ports: Ports::of(spec.containers, spec.init_containers)
                .with_statuses(|name| statuses.get(name).copied()),
            has_empty_dir: spec.volumes.iter().any(|volume| volume.empty_dir.is_some()),
            claims: spec.volumes.into_iter().filter_map(claim).collect(),
            lists_gates: spec.readiness_gates.is_some(),
            has_gate,
            gate_index: gate_index.and_then(|index| index.try_into().ok()),
            is_load_balanced: spec.readiness_gates.as_deref().is_some_and(is_load_balanced),
            grace_period_seconds: spec
                .termination_grace_period_seconds
                .map_or(DEFAULT_GRACE_PERIOD_SECONDS, |seconds| {
                    seconds.max(0).try_into().unwrap_or(u32::MAX)
                }),
            phase: status.phase,
            ip: status.pod_ip.parse().ok(),
            started_at: status.start_time,
            has_run: states.any(|state| state.running.is_some() || state.terminated.is_some()),
            containers_are_ready,
            lost_readiness_at: unready.and_then(|it| it.last_transition_time).filter(all_ran_before),
            is_ready,
            readiness_changed_at: ready.and_then(|ready| ready.last_transition_time),
            in_service: condition(names::IN_SERVICE).map(Condition::is_true),
            gate_changed_at: condition(names::IN_SERVICE).and_then(|gate| gate.last_transition_time),
            unschedulable_since: condition("PodScheduled")
                .filter(|it| it.reason == "Unschedulable")
                .and_then(|it| it.last_transition_time),
            is_marked_for_clean_up: disruption.is_some_and(|reason| CLEAN_UP_REASONS.contains(&reason)),
            is_evicted: disruption == Some("EvictionByEvictionAPI"),
        }
    }
}
