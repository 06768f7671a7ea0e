//! What a hold waits for, by name.

use super::budget_index::BudgetIndex;
use crate::engine::Context;
use crate::hold::WaitingFor;
use crate::hooks::drainers;
use crate::hooks::{Workload, dependents, handlers};
use crate::k8s::object::{Name, Pod};

/// `None` where there is nothing to name, or it cannot be read. The workload's own pods are those in the cache.
pub(super) fn names<'a>(
    pod: &Pod,
    step: WaitingFor,
    budgets: &mut BudgetIndex<'a>,
    cx: Context<'a>,
) -> Option<String> {
    let hooked = || Workload::hooked(pod, cx);
    let siblings = |is_awaited: fn(&Pod) -> bool| {
        let mut pods = hooked()?.0.cached_pods(cx);
        pods.retain(|other| other.meta.uid != pod.meta.uid && is_awaited(other));
        Some(Pod::names(&pods))
    };
    let names = match step {
        WaitingFor::Turn if pod.hold().awaits_cancel() => "the cancel of its last hook".into(),
        WaitingFor::Turn => siblings(|other| {
            other.hold().hook_has_begun() || other.hold().awaits_cancel() || !other.is_ready
        })?,
        WaitingFor::Replacement => siblings(|other| other.is_active() && !other.is_ready)?,
        WaitingFor::OtherPods => {
            let here = cx.facts.list(drainers::pods_on(pod.node_name())).ok()?;
            Pod::names(&drainers::remaining(here, cx.node_of(pod).ok()??, cx))
        }
        WaitingFor::Dependents => {
            let query = dependents(pod, &hooked()?.1)?;
            // A tenant may list only its own namespace.
            let own = |_| cx.facts.list(query.clone().in_namespace(&pod.meta.namespace));
            let mut pods: Vec<&Pod> = cx.facts.list(query.clone()).or_else(own).ok()?;
            pods.retain(|other| other.key() != pod.key() && !other.is_finished());
            Pod::names(&pods)
        }
        WaitingFor::Handlers => Vec::from_iter(handlers(pod, &hooked()?.1)).join(", "),
        WaitingFor::DisruptionBudget => {
            let budgets = budgets.covering(pod, cx).ok()?.into_iter();
            Vec::from_iter(budgets.map(|budget| Name(&budget.meta.name).to_string())).join(", ")
        }
        _ => return None,
    };
    Some(names).filter(|names| !names.is_empty())
}
