//! The kind Deployment, and one Deployment's controller.

use super::ownership::{self, deployment_name, find_replica_set, live_replica_set, sets_with_hash_of};
use super::replica_sets::ReplicaSets;
use crate::config::{Hook, Reason};
use crate::engine::{Code, Context, Finding, PodEdit};
use crate::facts::Unknown;
use crate::hold::{Membership, Via};
use crate::hooks::kinds::generated_names::{Infix, is_generated};
use crate::hooks::kinds::seam::{Assessment, Controller, Kind, Preference, Template, Traits, Workload};
use crate::k8s::names::REPLICAS;
use crate::k8s::object::{Deployment, Meta, Object, Pod, Resource};

const TRAITS: Traits = Traits {
    resource: Resource::Deployment,
    controller_account: "replicaset-controller",
    fate: Reason::ScaleDown,
    opts_in_by_namespace: false,
    is_skipped_by_drains: false,
    has_interchangeable_pods: true,
    controller_takes_turns: false,
    has_known_controller: true,
    keeps_hook_on_pod: false,
};

pub(crate) struct Deployments;

impl Kind for Deployments {
    fn traits(&self) -> &'static Traits {
        &TRAITS
    }

    fn read<'a>(&self, object: &'a Object) -> Option<Workload<'a>> {
        let deployment = object.view::<Deployment>()?;
        let template = &deployment.spec.template;
        Some(Workload {
            traits: &TRAITS,
            meta: &deployment.meta,
            selector: &deployment.spec.selector,
            template: Template {
                ports: &template.ports,
                default_container: template.metadata.default_container(),
                is_load_balanced: template.is_load_balanced,
            },
            desired: deployment.spec.replicas(),
            pod_count: deployment.status.replicas,
            // What its controller wants is all in the spec of each ReplicaSet.
            is_observed: true,
            concurrency: deployment.max_unavailable().max(1),
            min_ready: deployment.spec.min_ready(),
            controller: Box::new(DeploymentController { deployment }),
        })
    }

    fn workload_name<'p>(&self, pod: &'p Pod) -> Option<&'p str> {
        deployment_name(pod)
    }

    fn has_pod(&self, pod: &Pod) -> bool {
        deployment_name(pod).is_some() || pod.has_left_replica_set()
    }

    fn has_lost_its_set(&self, pod: &Pod, cx: Context<'_>) -> Result<bool, Unknown> {
        Ok(live_replica_set(pod, cx)?.is_none())
    }

    /// An orphaned ReplicaSet keeps its pods, and they keep the Deployment's name in its own.
    fn is_orphaned(&self, pod: &Pod, cx: Context<'_>) -> Result<bool, Unknown> {
        let sets = cx.facts.watched(sets_with_hash_of(pod))?;
        Ok(find_replica_set(pod, &sets).is_some_and(|set| set.meta.controller.is_none()))
    }

    fn edit_owners(&self, pod: &Pod, membership: Membership, deployment: Option<&Meta>, edit: &mut PodEdit) {
        if membership == Membership::Member {
            ownership::hand_back(pod, edit);
        } else if let Some(deployment) = deployment.filter(|_| !pod.has_left_replica_set()) {
            ownership::leave(pod, deployment, edit);
        }
        ownership::restore_deletion_cost(pod, edit);
    }
}

struct DeploymentController<'a> {
    deployment: &'a Deployment,
}

impl DeploymentController<'_> {
    fn cached_pods<'p>(&self, cx: Context<'p>) -> impl Iterator<Item = &'p Pod> {
        let Meta { namespace, name, .. } = &self.deployment.meta;
        let is_own = move |pod: &&Pod| deployment_name(pod) == Some(name);
        cx.facts.hooked_pods_controlled_by(namespace, name).filter(is_own)
    }
}

impl Controller for DeploymentController<'_> {
    fn assess<'v>(
        &self,
        pods: &'v [&'v Pod],
        preference: &'v Preference,
        cx: Context<'v>,
    ) -> Box<dyn Assessment + 'v>
    where
        Self: 'v,
    {
        Box::new(ReplicaSets::new(self.deployment, pods, preference, cx))
    }

    /// A cached ReplicaSet may not show yet which of its two reasons it has, so this reads live.
    fn reason_for_asking(&self, pod: &Pod, cx: Context<'_>) -> Result<Option<Reason>, Unknown> {
        let pods = Vec::from_iter(self.cached_pods(cx));
        ReplicaSets::new(self.deployment, &pods, &Preference::default(), cx.live()).reason_for_asking(pod)
    }

    /// A PodDisruptionBudget counts a pod that is leaving as healthy for as long as it is Ready.
    fn needs_leader(&self, pod: &Pod, via: Via, cx: Context<'_>) -> bool {
        let is_miscounted = |other: &Pod| {
            let is_healthy = other.is_active() && other.is_ready;
            is_healthy && other.hold().hook_has_begun_or_is_surplus() && other.meta.uid != pod.meta.uid
        };
        via == Via::Eviction && self.cached_pods(cx).any(is_miscounted)
    }

    /// A Deployment adopts every ReplicaSet that it selects, so this needs no read of one.
    fn owns_indirectly(&self, pod: &Pod) -> bool {
        !pod.has_left_replica_set()
            && deployment_name(pod) == Some(&self.deployment.meta.name)
            && self.deployment.spec.selector.matches(&pod.meta.labels)
    }

    fn count(&self, pods: &[&Pod]) -> usize {
        pods.iter().filter(|pod| pod.is_active() && !pod.has_left_replica_set()).count()
    }

    /// The Deployment's size tells a scale-down from a rollout, where both go on at once.
    fn annotation_for_new_pod(&self) -> Option<(&'static str, String)> {
        Some((REPLICAS, self.deployment.spec.replicas().to_string()))
    }

    fn obstacle_to_replacement(&self) -> Option<&'static str> {
        self.deployment.recreates().then_some("the Deployment's strategy is Recreate")
    }

    /// Under any other strategy than `Recreate`, a rollout waits for no hook.
    fn warning_about(&self, hook: &Hook) -> Option<Finding> {
        let limit = self.deployment.progress_deadline();
        let rollout_waits = self.deployment.recreates() && hook.runs_for(Reason::Rollout);
        (rollout_waits && limit <= hook.timeout).then(|| {
            let message =
                format!("the hook may take {}, and a rollout counts as failed after {limit}", hook.timeout);
            Finding::warning(Code::TimeoutExceedsProgressDeadline, message)
                .remedy("Raise progressDeadlineSeconds")
        })
    }

    fn reasons_by_name(&self, pod_name: &str) -> &'static [Reason] {
        if is_generated(pod_name, &self.deployment.meta.name, Infix::TemplateHash) {
            &[Reason::Rollout, Reason::ScaleDown, Reason::Eviction, Reason::Delete]
        } else {
            &[]
        }
    }
}
