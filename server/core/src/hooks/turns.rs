//! Whose hook may start now.
//!
//! The DaemonSet controller cannot keep its own budget here: it picks another victim each time one is
//! refused, and it takes a preparing pod for an available one unless a gate says otherwise.

use std::collections::{BTreeMap, BTreeSet};

use super::hold::{self, Hold, Via, WaitingFor};
use super::motive::{self, Motive};
use crate::config::Hook;
use crate::engine::Context;
use crate::facts::{Query, Unknown};
use crate::k8s::object::{DaemonSet, DisruptionBudget, Key, Name, Node, Pod, Resource, Strategy};
use crate::text::one_line;

/// A pod in `DeleteRequested` whose request still stands.
pub(super) struct Waiting<'a> {
    pub(super) pod: &'a Pod,
    pub(super) hold: Hold,
    pub(super) motive: Option<Motive>,
}

/// Why a removal would be refused after its hook.
pub(super) struct Obstacle {
    pub(super) waiting_for: WaitingFor,
    pub(super) reason: String,
}

/// The room that a DaemonSet's pods leave for more hooks.
pub(super) struct Turns<'a> {
    set: &'a DaemonSet,
    by_node: BTreeMap<&'a str, Vec<&'a Pod>>,
    cx: Context<'a>,
    slots: usize,
    /// Nodes that should run a pod, and have one that is available and not preparing.
    served: BTreeSet<&'a str>,
    /// Pods whose hooks start in this same pass.
    taken: Vec<&'a Pod>,
}

impl<'a> Turns<'a> {
    pub(super) fn new(set: &'a DaemonSet, hook: &Hook, pods: &[&'a Pod], cx: Context<'a>) -> Self {
        let by_strategy = match set.strategy {
            Strategy::OnDelete => 1,
            Strategy::Replace { max_unavailable: most } | Strategy::Surge { max_surge: most } => most,
        };
        let most = hook.max_concurrent.map_or(by_strategy, |most| most.get() as usize);
        let begun = pods.iter().filter(|pod| pod.is_active() && hold::has_begun(pod)).count();
        let serving = pods.iter().filter(|pod| is_serving(pod, set, cx));
        let served =
            serving.filter_map(|pod| pod.node.as_deref()).filter(|node| is_wanted(node, set, cx)).collect();
        let mut by_node = BTreeMap::<_, Vec<_>>::new();
        for pod in pods {
            by_node.entry(pod.node.as_deref().unwrap_or_default()).or_default().push(*pod);
        }
        Self { set, by_node, cx, slots: most.saturating_sub(begun), served, taken: Vec::new() }
    }

    pub(super) fn has_room_for(&self, Waiting { pod, motive, .. }: &Waiting<'_>) -> bool {
        match motive {
            Some(Motive::NodeNoLongerFits) => true,
            _ if self.slots == 0 => false,
            // As with the controller, replacing a pod that is unready already costs nothing. But a hold that has
            // just ended leaves a sound pod unready for a moment.
            Some(Motive::Outdated) => !pod.is_ready_but_for_gate || self.rollout_can_spare(pod),
            None => true,
        }
    }

    /// Whether the controller would replace the outdated `pod` now, if that pod were available.
    pub(super) fn rollout_can_spare(&self, pod: &Pod) -> bool {
        match self.set.strategy {
            // The controller does nothing else until a duplicate is gone, so that must not wait on the rollout.
            _ if self.is_duplicate(pod) => true,
            Strategy::Replace { max_unavailable } => {
                let node = pod.node.as_deref().unwrap_or_default();
                let own = usize::from(!self.served.contains(node) && is_wanted(node, self.set, self.cx));
                self.set.desired.saturating_sub(self.served.len() + own) < max_unavailable
            }
            _ => self.is_replaced(pod),
        }
    }

    pub(super) fn take(&mut self, pod: &'a Pod) {
        self.slots = self.slots.saturating_sub(1);
        self.served.remove(pod.node.as_deref().unwrap_or_default());
        self.taken.push(pod);
    }

    /// No hook starts for a removal that would then be refused.
    pub(super) fn obstacle(
        &self,
        Waiting { pod, hold, .. }: &Waiting<'_>,
    ) -> Result<Option<Obstacle>, Unknown> {
        if hold.via == Via::Kruise {
            return Ok(None);
        }
        let is_eviction = hold.via == Via::Eviction;
        // Asked for first, so that it is fetched together with the budgets.
        let objection = self.cx.facts.objection(pod, is_eviction);
        if is_eviction && let Some(budget) = self.full_budget(pod)? {
            let reason = format!("PodDisruptionBudget {} has no room for it", Name(&budget.meta.name));
            return Ok(Some(Obstacle { waiting_for: WaitingFor::DisruptionBudget, reason }));
        }
        Ok(objection?.map(|message| Obstacle {
            waiting_for: WaitingFor::DryRun,
            reason: format!("a dry run of it was refused: {}", one_line(message, 400)),
        }))
    }

    fn is_duplicate(&self, pod: &Pod) -> bool {
        self.beside(pod).any(|other| motive::is_duplicate(pod, other, self.set, self.cx) == Ok(true))
    }

    /// The pods on the same node.
    fn beside(&self, pod: &Pod) -> impl Iterator<Item = &'a Pod> {
        self.by_node.get(pod.node.as_deref().unwrap_or_default()).into_iter().flatten().copied()
    }

    fn is_replaced(&self, old: &Pod) -> bool {
        let is_current = |pod: &Pod| motive::is_outdated(pod, self.set, self.cx) == Ok(false);
        self.beside(old).any(|pod| is_serving(pod, self.set, self.cx) && is_current(pod))
    }

    /// A dry run reserves nothing, and a budget's status lags. So the healthy pods are counted here.
    fn full_budget(&self, pod: &Pod) -> Result<Option<&'a DisruptionBudget>, Unknown> {
        let in_namespace = |resource| Query::all(resource).in_namespace(&pod.meta.namespace);
        for budget in self.cx.facts.list::<DisruptionBudget>(in_namespace(Resource::PodDisruptionBudget))? {
            let Some(selector) = budget.selector().filter(|selector| selector.matches(&pod.meta.labels))
            else {
                continue;
            };
            let is_leaving = |other: &Pod| {
                hold::has_begun(other)
                    || self.taken.iter().chain([&pod]).any(|taken| taken.meta.name == other.meta.name)
            };
            let covered = self.cx.facts.list::<Pod>(in_namespace(Resource::Pod).matching(selector))?;
            let staying =
                covered.into_iter().filter(|other| other.is_active() && other.is_ready && !is_leaving(other));
            if pod.is_ready && staying.count() < budget.desired_healthy() {
                return Ok(Some(budget));
            }
        }
        Ok(None)
    }
}

fn is_serving(pod: &Pod, set: &DaemonSet, cx: Context<'_>) -> bool {
    pod.is_available(set.min_ready, cx.now) && !hold::has_begun(pod)
}

fn is_wanted(node: &str, set: &DaemonSet, cx: Context<'_>) -> bool {
    cx.facts.cached::<Node>(&Key::node(node)).is_some_and(|node| set.wants(node))
}
