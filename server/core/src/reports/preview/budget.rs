//! What the API server's eviction handler makes of PodDisruptionBudgets.

use std::collections::BTreeMap;

use crate::engine::{Code, Context, Finding, Refusal};
use crate::facts::{Query, Unknown};
use crate::k8s::object::{DisruptionBudget, Key, Name, Pod, PodPhase, Resource, Room};
use crate::reports::budget_index::BudgetIndex;

#[derive(Default)]
pub(super) struct Budgets<'a> {
    index: BudgetIndex<'a>,
    /// The room that earlier evictions of the same drain have taken from each budget.
    taken: BTreeMap<Key, usize>,
}

impl<'a> Budgets<'a> {
    /// Webhooks come first, so only an eviction that `is_admitted` by them takes up room.
    pub(super) fn evict(&mut self, pod: &Pod, is_admitted: bool, cx: Context<'a>) -> Option<Finding> {
        self.try_evict(pod, is_admitted, cx).unwrap_or_else(|unknown| {
            Some(Finding::could_not_check(format_args!("the budgets of pod {}", pod.key()), &unknown))
        })
    }

    fn try_evict(
        &mut self,
        pod: &Pod,
        is_admitted: bool,
        cx: Context<'a>,
    ) -> Result<Option<Finding>, Unknown> {
        if !pod.is_active() || pod.phase == PodPhase::Pending {
            return Ok(None);
        }
        let budget = match self.index.covering(pod, cx)?[..] {
            [] => return Ok(None),
            [budget] => budget,
            [first, second, ..] => return Ok(Some(overlapping(pod, first, second))),
        };
        let room = room(budget, cx)?;
        let taken = self.taken.entry(budget.meta.key(Resource::PodDisruptionBudget)).or_default();
        if !budget.allows_evicting(pod, room, *taken) {
            return Ok(Some(full(pod, budget, room)));
        }
        *taken += usize::from(is_admitted && budget.counts_evicting(pod, room));
        Ok(None)
    }
}

fn room(budget: &DisruptionBudget, cx: Context<'_>) -> Result<Room, Unknown> {
    let (None, Some(selector)) = (budget.room(), budget.selector()) else {
        return Ok(budget.room().unwrap_or_default());
    };
    let covered = Query::all(Resource::Pod).in_namespace(&budget.meta.namespace).matching(selector);
    Ok(budget.room_among(&cx.facts.list(covered)?))
}

fn full(pod: &Pod, budget: &DisruptionBudget, room: Room) -> Finding {
    let why = match room.disruptions_allowed {
        0 => format!("it needs {} Ready pod(s) and has {}", room.desired_healthy, room.current_healthy),
        allowed => format!("it allows {allowed} disruption(s), which other pods of this node take"),
    };
    let (key, name) = (pod.key(), Name(&budget.meta.name));
    let message = format!("PodDisruptionBudget {name} has no room for pod {key}: {why}");
    Finding::refusal(Code::BudgetFull, Refusal::NotYet, message).remedy(format!(
        "Add replicas or loosen the budget. To break it, at the cost of that availability: kubectl delete pod {} -n {}",
        Name(&key.name),
        Name(&key.namespace)
    ))
}

fn overlapping(pod: &Pod, first: &DisruptionBudget, second: &DisruptionBudget) -> Finding {
    let message = format!(
        "PodDisruptionBudgets {} and {} both cover pod {}, and Kubernetes evicts no pod that has two",
        Name(&first.meta.name),
        Name(&second.meta.name),
        pod.key()
    );
    Finding::refusal(Code::BudgetFull, Refusal::Forbidden, message).remedy("Narrow or delete one of them")
}
