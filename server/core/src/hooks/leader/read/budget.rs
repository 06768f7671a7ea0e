//! The room in PodDisruptionBudgets. A dry run reserves none, so the pods that are on their way out are counted here.

use std::collections::BTreeMap;

use crate::facts::{Query, TIME_TO_LAND, Unknown};
use crate::hold::Via;
use crate::hooks::leader::output::Plan;
use crate::hooks::leader::view::View;
use crate::k8s::names::HOOKED;
use crate::k8s::object::{DisruptionBudget, Name, Pod, Resource, Room};

/// By the budget's name, what has been counted in this pass. A budget can cover the pods of several workloads.
#[derive(Default)]
pub(super) struct Budgets {
    counts: BTreeMap<String, Count>,
}

#[derive(Clone, Copy, Default)]
struct Count {
    /// Of the hooked pods that it covers.
    healthy: usize,
    /// Those of them that are as good as gone.
    leaving: usize,
    /// Some of those only may be, since a write to them got no answer.
    has_doubts: bool,
}

impl Budgets {
    /// The name of a budget that has no room for evicting `pod`, if there is one. `None` if that cannot be told.
    pub(super) fn without_room_for(
        &mut self,
        pod: &Pod,
        starting: &[&Pod],
        view: &View<'_>,
        plan: &mut Plan,
    ) -> Option<Option<String>> {
        for budget in plan.known(covering(pod, view))? {
            let count =
                *self.counts.entry(budget.meta.name.to_string()).or_insert_with(|| count(budget, view));
            let newly_leaving =
                starting.iter().filter(|other| is_healthy_in(budget, other) && !may_be_leaving(other, view));
            let own = usize::from(is_healthy_in(budget, pod) && may_have_begun(pod, view));
            let taken = (count.leaving + newly_leaving.count()).saturating_sub(own);
            // The status can tell that there is no room. But it lags, so only a count can tell that there is.
            let has_room = budget.allows_evicting(pod, budget.room().unwrap_or_default(), taken)
                && budget.allows_evicting(pod, plan.known(counted_room(budget, count, view))?, taken);
            if !has_room {
                if count.has_doubts {
                    plan.recheck_by([view.cx.now + TIME_TO_LAND]);
                }
                return Some(Some(Name(&budget.meta.name).to_string()));
            }
        }
        Some(None)
    }

    /// A drain's hooks start with no regard to a budget, though some drainers evict these pods afterwards.
    pub(super) fn could_refuse_once_unready(pod: &Pod, via: Via, view: &View<'_>) -> bool {
        let could_refuse = |budget: &&DisruptionBudget| via == Via::Drain || budget.keeps_unready_pods();
        matches!(via, Via::Eviction | Via::Drain)
            && covering(pod, view).is_ok_and(|all| all.iter().any(could_refuse))
    }
}

fn covering<'v>(pod: &Pod, view: &View<'v>) -> Result<Vec<&'v DisruptionBudget>, Unknown> {
    let query = Query::all(Resource::PodDisruptionBudget).in_namespace(&pod.meta.namespace);
    let mut budgets = view.cx.facts.watched::<DisruptionBudget>(query)?;
    budgets.retain(|budget| budget.covers(pod));
    Ok(budgets)
}

fn is_healthy_in(budget: &DisruptionBudget, pod: &Pod) -> bool {
    pod.is_active() && pod.is_ready && budget.covers(pod)
}

/// The write that starts its hook got no answer, and may yet be made.
fn may_have_begun(pod: &Pod, view: &View<'_>) -> bool {
    let has_lost_a_write = || {
        view.cx.facts.failed_write(pod, view.cx.now).is_some_and(|failure| failure.may_yet_land(view.cx.now))
    };
    pod.is_held() && !pod.hold().hook_has_begun_or_is_surplus() && has_lost_a_write()
}

fn may_be_leaving(pod: &Pod, view: &View<'_>) -> bool {
    pod.hold().hook_has_begun_or_is_surplus() || may_have_begun(pod, view)
}

fn count(budget: &DisruptionBudget, view: &View<'_>) -> Count {
    let mut count = Count::default();
    for pod in view.cx.hooked_pods(Some(&budget.meta.namespace)).filter(|pod| is_healthy_in(budget, pod)) {
        count.healthy += 1;
        count.leaving += usize::from(may_be_leaving(pod, view));
        count.has_doubts |= may_have_begun(pod, view);
    }
    count
}

fn counted_room(budget: &DisruptionBudget, hooked: Count, view: &View<'_>) -> Result<Room, Unknown> {
    let selector = budget.selector().cloned().unwrap_or_default().without(HOOKED);
    let unhooked =
        view.cx.facts.list::<Pod>(Query::selected(Resource::Pod, &budget.meta.namespace, &selector))?;
    let healthy = hooked.healthy + unhooked.into_iter().filter(|pod| is_healthy_in(budget, pod)).count();
    Ok(Room::of(healthy, budget.desired_healthy()))
}
