//! Finding a pod's PodDisruptionBudgets, for a report on many pods in a namespace with many budgets.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use compact_str::CompactString;

use crate::engine::Context;
use crate::facts::{Query, Unknown};
use crate::k8s::object::{DisruptionBudget, Pod, Resource};

type Label<'a> = (&'a str, &'a str);
/// Each budget under the rarest of its `matchLabels`, or under `None` if it has none.
type ByLabel<'a> = BTreeMap<Option<Label<'a>>, Vec<&'a DisruptionBudget>>;

#[derive(Default)]
pub(super) struct BudgetIndex<'a> {
    namespaces: BTreeMap<CompactString, ByLabel<'a>>,
}

impl<'a> BudgetIndex<'a> {
    /// In order of name.
    pub(super) fn covering(
        &mut self,
        pod: &Pod,
        cx: Context<'a>,
    ) -> Result<Vec<&'a DisruptionBudget>, Unknown> {
        let by_label = match self.namespaces.entry(pod.meta.namespace.clone()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                let all = Query::all(Resource::PodDisruptionBudget).in_namespace(&pod.meta.namespace);
                new.insert(file_by_label(&cx.facts.list(all)?))
            }
        };
        let by_label: &BTreeMap<Option<Label<'_>>, _> = by_label;
        let labels = pod.meta.labels.iter().map(Some).chain([None]);
        let candidates = labels.filter_map(|label| by_label.get(&label)).flatten().copied();
        let mut budgets = Vec::from_iter(candidates.filter(|budget| budget.covers(pod)));
        budgets.sort_by_key(|budget| &budget.meta.name);
        Ok(budgets)
    }
}

fn file_by_label<'a>(budgets: &[&'a DisruptionBudget]) -> ByLabel<'a> {
    let labels_of = |budget: &'a DisruptionBudget| {
        budget.selector().into_iter().flat_map(|selector| selector.match_labels.iter())
    };
    let mut uses = BTreeMap::<Label<'a>, usize>::new();
    for label in budgets.iter().copied().flat_map(labels_of) {
        *uses.entry(label).or_default() += 1;
    }
    let mut by_label = ByLabel::new();
    for budget in budgets {
        by_label.entry(labels_of(budget).min_by_key(|label| uses.get(label))).or_default().push(budget);
    }
    by_label
}
