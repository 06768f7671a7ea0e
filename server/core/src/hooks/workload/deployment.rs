//! Kubernetes' ReplicaSet controller, as a Deployment drives it.
//!
//! It picks other pods each time that a deletion is refused. So hooks start only for a ReplicaSet's surplus,
//! and `deployment_pod` makes the controller keep to those pods. Its next try then deletes them.

use std::cell::OnceCell;
use std::collections::BTreeMap;

use jiff::Timestamp;

use super::deployment_pod::is_being_replaced;
use super::{Budget, Controller, Workload};
use crate::config::Reason;
use crate::engine::{Context, Removal};
use crate::facts::{Lookup, Query, Unknown, WatchKind};
use crate::hooks::hold::{self, Hold, State, Via};
use crate::k8s::object::{Claim, Deployment, Name, Pod, ReplicaSet, Resource};

struct DeploymentController<'a> {
    deployment: &'a Deployment,
    /// Of the pods in the cache.
    census: OnceCell<Census>,
}

impl<'a> From<&'a Deployment> for Workload<'a> {
    fn from(deployment: &'a Deployment) -> Self {
        let Deployment { meta, spec, status } = deployment;
        Self {
            resource: Resource::Deployment,
            meta,
            selector: &spec.selector,
            pod_labels: spec.template.metadata.labels(),
            ports: &spec.template.ports,
            pod_count: status.replicas,
            // What its controller wants is all in the spec of each ReplicaSet.
            is_observed: true,
            concurrency: deployment.max_unavailable().max(1),
            surges: false,
            min_ready: spec.min_ready(),
            progress_deadline: Some(deployment.progress_deadline()),
            controller: Box::new(DeploymentController { deployment, census: OnceCell::new() }),
        }
    }
}

impl<'a> Controller<'a> for DeploymentController<'a> {
    fn has_sent(&self, removal: Removal<'_>, _: Context<'_>) -> bool {
        removal.caller.may_be("replicaset-controller") && !removal.is_eviction
    }

    /// Where all controllers share a user, it may be the garbage collector.
    fn waits_for_hook(
        &self,
        Removal { pod, caller, .. }: Removal<'_>,
        cx: Context<'_>,
    ) -> Result<bool, Unknown> {
        Ok(!caller.is_controller_manager() || replica_set(self.deployment, pod, cx.live())?.is_some())
    }

    fn reason_for_asking(&self, pod: &Pod, cx: Context<'_>) -> Result<Reason, Unknown> {
        Ok(replica_set(self.deployment, pod, cx)?.map_or(Reason::Rollout, reason))
    }

    fn removal_reason(&self, pod: &Pod, cx: Context<'_>) -> Result<Option<Reason>, Unknown> {
        let Some(set) = replica_set(self.deployment, pod, cx)? else {
            return Ok(None);
        };
        let (mut census, listed) = (self.census(cx), OnceCell::new());
        // Pods that Holdfast has yet to mark are in no cache.
        if cx.facts.is_live() && census.count(set) < set.status.replicas {
            let query =
                Query::all(Resource::Pod).in_namespace(&set.meta.namespace).matching(&set.spec.selector);
            let pods = cx.facts.list(query)?;
            census = listed.get_or_init(|| Census::of(pods, cx.now));
        }
        // A request beyond the surplus only waits. To cancel it would wake the controller, which would ask again.
        let rank = if hold::has_begun(pod) { census.rank(pod, set) } else { 0 };
        Ok((rank < census.surplus(set)).then(|| reason(set)))
    }

    fn budget(&self, pods: &[&'a Pod], cx: Context<'a>) -> Budget<'a> {
        let (deployment, census) = (self.deployment, Census::of(pods.iter().copied(), cx.now));
        let is_any_running = pods.iter().any(|pod| pod.is_active() && hold::has_begun(pod));
        Box::new(move |pod, starting| match replica_set(deployment, pod, cx) {
            Ok(set) => set.is_some_and(|set| census.rank(pod, set) < census.surplus(set)),
            Err(_) => !is_any_running && starting.is_empty(),
        })
    }

    fn is_clean_up(&self, pod: &Pod, cx: Context<'_>) -> bool {
        !is_being_replaced(pod) && matches!(replica_set(self.deployment, pod, cx.live()), Ok(None))
    }

    fn obstacle_to_replacement(&self, claims: &[&Claim]) -> Option<String> {
        if self.deployment.recreates() {
            return Some("the Deployment's strategy is Recreate".into());
        }
        let claim = claims.iter().find(|claim| claim.is_for_one_node())?;
        Some(format!("only one node can mount the claim {}", Name(&claim.meta.name)))
    }

    fn is_whole(&self, pods: &[&Pod], cx: Context<'_>) -> bool {
        let spec = &self.deployment.spec;
        let stays = |pod: &Pod| !is_being_replaced(pod) && !hold::has_begun(pod);
        pods.iter().filter(|pod| stays(pod) && pod.is_available(spec.min_ready(), cx.now)).count()
            >= spec.replicas()
    }
}

impl DeploymentController<'_> {
    fn census(&self, cx: Context<'_>) -> &Census {
        self.census.get_or_init(|| {
            let Deployment { meta, spec, .. } = self.deployment;
            let hooked = cx.facts.all_cached::<Pod>(WatchKind::HookedPods, Some(&meta.namespace));
            Census::of(hooked.filter(|pod| spec.selector.matches(&pod.meta.labels)), cx.now)
        })
    }
}

fn reason(set: &ReplicaSet) -> Reason {
    if set.is_being_replaced() { Reason::Rollout } else { Reason::ScaleDown }
}

/// The ReplicaSet that controls `pod`, unless it is going.
fn replica_set<'c>(deployment: &Deployment, pod: &Pod, cx: Context<'c>) -> Lookup<'c, ReplicaSet> {
    let Some(key) = pod.meta.controller_key().filter(|key| key.resource == Resource::ReplicaSet) else {
        return Ok(None);
    };
    let all = Query::all(key.resource).in_namespace(&key.namespace).matching(&deployment.spec.selector);
    let sets =
        if cx.facts.is_live() { Vec::from_iter(cx.facts.get(&key)?) } else { cx.facts.watched(all)? };
    let is_its = |set: &&ReplicaSet| pod.meta.is_controlled_by(&set.meta) && !set.meta.is_terminating();
    Ok(sets.into_iter().find(is_its))
}

/// Each ReplicaSet's active pods, by its name.
struct Census(BTreeMap<String, Members>);

#[derive(Default)]
struct Members {
    count: usize,
    /// The UIDs of those that are on their way out, in the order in which the surplus goes to them.
    leaving: Vec<String>,
}

impl Census {
    fn of<'p>(pods: impl IntoIterator<Item = &'p Pod>, now: Timestamp) -> Self {
        let (mut sets, mut leaving) = (BTreeMap::<_, Members>::new(), Vec::new());
        for pod in pods.into_iter().filter(|pod| pod.is_active()) {
            let Some(set) = &pod.meta.controller else { continue };
            sets.entry(set.name.to_string()).or_default().count += 1;
            let hold = Hold::read(pod, now).ok().flatten();
            if let Some(hold) = hold.filter(|hold| hold.via == Via::Controller || hold::has_begun(pod)) {
                // The controller takes unready pods first, whatever their cost.
                let is_out =
                    !pod.is_ready_but_for_gate || (hold::has_begun(pod) && pod.in_service == Some(false));
                let blocked = (hold.state == State::DeleteRequested).then_some(hold.waiting_for);
                let order = (!is_out, std::cmp::Reverse(hold.state), blocked, hold.since, &pod.meta.name);
                leaving.push((order, set.name.as_str(), &pod.meta.uid));
            }
        }
        leaving.sort();
        for (_, set, uid) in leaving {
            sets.entry(set.into()).or_default().leaving.push(uid.clone());
        }
        Self(sets)
    }

    fn count(&self, set: &ReplicaSet) -> usize {
        self.0.get(set.meta.name.as_str()).map_or(0, |members| members.count)
    }

    fn surplus(&self, set: &ReplicaSet) -> usize {
        self.count(set).saturating_sub(set.spec.replicas())
    }

    /// How many pods go before `pod`.
    fn rank(&self, pod: &Pod, set: &ReplicaSet) -> usize {
        let members = self.0.get(set.meta.name.as_str());
        members.map_or(0, |members| members.leaving.iter().take_while(|uid| **uid != pod.meta.uid).count())
    }
}
