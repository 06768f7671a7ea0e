//! The world as the properties read it.

use holdfast_core::config::{OnTimeout, Reason};

use super::Remover;
use super::life::{HookProgress, Life};
use crate::case::{Case, Fault, Hook, Kind, Network, Time, Verb};
use crate::kubernetes::store::{Node, Pod, Store};
use crate::world::{Caller, World};

#[derive(Clone, Copy)]
pub(crate) struct Scene<'a> {
    pub(crate) case: &'a Case,
    pub(crate) world: &'a World,
}

impl<'a> Scene<'a> {
    pub(super) fn store(self) -> &'a Store {
        &self.world.store
    }

    /// What a cache may still show.
    pub(super) fn lagging_store(self) -> &'a Store {
        self.world.behind.as_ref().map_or(self.store(), |behind| &behind.store)
    }

    pub(super) fn hook(self) -> &'a Hook {
        &self.case.hook
    }

    pub(super) fn now(self) -> Time {
        self.world.now
    }

    pub(super) fn has(self, fault: Fault) -> bool {
        self.world.has(fault)
    }

    pub(super) fn life(self, pod: &Pod) -> Life {
        self.world.history.life(pod.id)
    }

    pub(super) fn node_of(self, pod: &Pod) -> Node {
        self.store().node(self.case.node_of(pod.id.place))
    }

    /// All pods but `pod`, of either workload.
    pub(super) fn others(self, pod: &Pod) -> impl Iterator<Item = &'a Pod> + use<'a> {
        let id = pod.id;
        self.store().pods.iter().filter(move |other| other.id != id)
    }

    /// The other pods of the same workload.
    pub(super) fn siblings(self, pod: &Pod) -> impl Iterator<Item = &'a Pod> + use<'a> {
        let (is_peer, has_workload) = (pod.is_peer(), !self.case.kind.is_pods());
        self.others(pod).filter(move |other| has_workload && other.is_peer() == is_peer)
    }

    /// Whether the pod's workload asks for a hook, and nobody has overridden that.
    pub(super) fn has_hook(self, pod: &Pod) -> bool {
        let workload = self.store().workload;
        let is_opted_in = pod.is_peer() || (workload.is_opted_in && workload.uid.is_some());
        is_opted_in && !self.life(pod).is_overridden
    }

    /// Whether the pod has answered its hook, or has had all the time that the hook gives it.
    pub(super) fn is_hook_over(self, pod: &Pod) -> bool {
        match self.life(pod).hook {
            HookProgress::NotCalled => false,
            HookProgress::Called { deadline } => {
                deadline <= self.now() && self.hook().on_timeout == OnTimeout::Proceed
            }
            HookProgress::Answered { .. } | HookProgress::CutShort { .. } => true,
        }
    }

    /// Whether its hook has ended with its container, which the kubelet's call then has to make up for.
    pub(super) fn is_hook_cut_short(self, pod: &Pod) -> bool {
        let life = self.life(pod);
        matches!(life.hook, HookProgress::CutShort { .. })
            || (life.has_restarted_before_call
                && !matches!(life.hook, HookProgress::Answered { .. })
                && self.hook().on_timeout == OnTimeout::Proceed)
    }

    /// Whether the kubelet may be left to make a call that Holdfast cannot.
    pub(super) fn has_kubelet_to_fall_back_on(self, pod: &Pod) -> bool {
        self.case.network != Network::Open
            && pod.has_pre_stop()
            && self.hook().on_timeout == OnTimeout::Proceed
    }

    /// Why the pod would not come back, if it would not.
    pub(super) fn fate(self, pod: &Pod) -> Option<Reason> {
        match self.case.kind {
            _ if pod.is_peer() => None,
            Kind::StatefulSet { .. } => {
                (pod.id.place >= self.store().workload.replicas).then_some(Reason::ScaleDown)
            }
            Kind::DaemonSet { .. } | Kind::Kruise => {
                (!self.node_of(pod).matches).then_some(Reason::NodeChange)
            }
            Kind::Deployment { .. } | Kind::RecreatedDeployment | Kind::Pods { .. } => None,
        }
    }

    /// Whether its Deployment wants fewer pods than there are of its version alone.
    pub(super) fn is_beyond_deployments_size(self, pod: &Pod) -> bool {
        let of_its_version = self.store().own_pods().filter(|other| other.version() == pod.version());
        let staying = of_its_version.filter(|other| other.id == pod.id || !self.life(other).is_replaced);
        self.case.kind.is_deployment()
            && !pod.is_peer()
            && staying.count() > self.store().workload.replicas.into()
    }

    /// What the pod goes for. `None` if it is lost, or is taken by a controller whose deletions are never held.
    pub(super) fn reason_for_removal(self, pod: &Pod, remover: Remover) -> Option<Reason> {
        let life = self.life(pod);
        let is_for_caller = life.is_replaced || self.hook().remove_after_hook;
        Some(match (remover, self.fate(pod), life.request) {
            (Remover::Nobody, ..) => return None,
            (Remover::Controller, ..) if self.case.kind.is_pods() => return None,
            (_, Some(fate), _) => fate,
            (Remover::Caller(verb), ..) => verb.reason(),
            (Remover::Holdfast(_), _, Some(request)) if is_for_caller => request.verb.reason(),
            _ if self.is_beyond_deployments_size(pod) => Reason::ScaleDown,
            _ => Reason::Rollout,
        })
    }

    /// Where `docs/pre-delete.md` says that the gate stays open.
    pub(super) fn needs_open_gate(self, pod: &Pod) -> bool {
        let (case, store) = (self.case, self.store());
        let budget_keeps_unready_pods = case.has_budget && store.budget(case).desired == 0;
        let would_mislead_controller = match case.kind {
            _ if pod.is_peer() => false,
            // It marks an outdated pod that is not Ready.
            Kind::Kruise => {
                store.is_outdated(pod) || store.workload.observed_generation != store.workload.generation
            }
            // It does nothing past a pod that is not Ready.
            Kind::StatefulSet { is_ordered: true } => {
                let has_pod_to_remove = self.siblings(pod).any(|other| self.fate(other).is_some());
                let has_pod_to_make =
                    (pod.id.place..store.workload.replicas).any(|place| store.at(place).next().is_none());
                has_pod_to_remove || has_pod_to_make || case.policy_refuses_holdfast
            }
            _ => false,
        };
        budget_keeps_unready_pods || would_mislead_controller
    }

    /// How the caller that keeps asking for the pod does so, if there is one.
    pub(super) fn persistent_caller(self, pod: &Pod) -> Option<Verb> {
        self.world.callers.iter().find_map(|(caller, _)| match *caller {
            Caller::OfPod(id, verb) if id == pod.id => Some(verb),
            _ => None,
        })
    }

    /// Whether a drainer waits for the marker on the pod's node.
    pub(super) fn has_drainer(self, pod: &Pod) -> bool {
        let drainer = Caller::Drainer(self.case.node_of(pod.id.place));
        self.world.callers.iter().any(|(caller, _)| *caller == drainer)
    }

    /// Whether a Deployment has all that it needs without `pod`, which has left its ReplicaSet.
    pub(super) fn has_replacement(self, pod: &Pod) -> bool {
        let serves = |other: &&Pod| {
            !other.has_left_replica_set(self.case) && other.is_available(self.case, self.now())
        };
        let serving = || self.siblings(pod).filter(serves);
        serving().count() >= self.store().workload.replicas.into()
            || serving().filter(|other| other.version() == pod.version()).count()
                >= self.store().replicas_of(pod.version())
    }
}
