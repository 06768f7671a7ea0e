//! Labelling the pods that are older than their hook, were made while Holdfast was down, or have lost their label.

use foldhash::HashSet;

use super::inputs::Changed;
use super::output::Plan;
use crate::engine::Context;
use crate::facts::Query;
use crate::hooks::kinds::Workload;
use crate::hooks::marks;
use crate::k8s::names::HOOKED;
use crate::k8s::object::{Pod, Resource};

/// Such pods are in no cache, unless they are their own workload. The controller's count says when there are any to look for.
pub(super) fn label_missed_pods(
    workload: &Workload<'_>,
    pods: &[&Pod],
    changed: &Changed,
    cx: Context<'_>,
    plan: &mut Plan,
) {
    if workload.traits.keeps_hook_on_pod {
        let unlabelled =
            cx.facts.cached(&workload.key()).filter(|pod: &&Pod| pods.is_empty() && pod.is_active());
        return plan.effects.extend(unlabelled.and_then(marks::label_as_hooked));
    }
    let may_have_uncounted =
        workload.controller.makes_uncounted_pods() && pods.iter().any(|pod| pod.is_held());
    let is_short = workload.pods_missing_from(pods) > 0 || may_have_uncounted;
    let was_short = std::mem::replace(&mut plan.memory.was_short_of_pods, is_short);
    let query =
        || Query::selected(Resource::Pod, &workload.meta.namespace, &workload.selector.without(HOOKED));
    // The first time it is mostly only the cache that lags, which is not worth a watch.
    let unlabelled = if is_short && was_short {
        cx.facts.watched::<Pod>(query())
    } else if is_short || workload.pod_count == 0 || changed.has_lost_a_pod || plan.may_lack_a_pod {
        cx.facts.list(query())
    } else {
        return;
    };
    let mut missed = plan.known(unlabelled).unwrap_or_default();
    missed.retain(|pod| workload.owns(pod) && pod.is_active());
    if !missed.is_empty() {
        let labelled: HashSet<_> = pods.iter().map(|pod| &pod.meta.uid).collect();
        missed.retain(|pod| !labelled.contains(&pod.meta.uid));
    }
    plan.effects.extend(missed.into_iter().filter_map(marks::label_as_hooked));
}
