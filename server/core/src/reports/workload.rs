//! One workload's hook and holds, for `holdfast explain`.

use super::availability::Availability;
use super::status::{Entry, HeldPodList};
use super::{no_hook, preview};
use crate::config::Hook;
use crate::engine::{Context, Finding, Removal, Subject};
use crate::hooks::Workload;
use crate::k8s::caller::Caller;
use crate::k8s::object::{Object, Pod};

#[derive(Clone, Debug, PartialEq)]
pub struct Explained {
    pub hook: Option<Hook>,
    /// Why it has no hook, if it has none.
    pub cause: Option<String>,
    pub holds: Vec<Entry>,
    pub findings: Vec<Finding>,
}

/// `None` unless `object` is of a kind that can have a hook. Its hooked pods have to be in the cache.
pub fn explain(
    object: &Object,
    caller: &Caller,
    holdfast: Option<Availability>,
    cx: Context<'_>,
) -> Option<Explained> {
    let workload = Workload::of_object(object)?;
    let pods = workload.cached_pods(cx);
    let is_down = holdfast == Some(Availability::Down);
    let hold_of = |pod: &&Pod| {
        let entry = HeldPodList::Holds.entry(pod, cx)?;
        Some(if is_down { entry.in_outage(pod, caller, cx) } else { entry })
    };
    let mut findings = crate::decide(Subject::Existing(object), cx).findings;
    // One pod stands for all: they have the same template and the same profile.
    if is_down && let Some(pod) = pods.iter().find(|pod| pod.is_active()) {
        findings.extend(preview::removal(Removal { pod, caller, is_eviction: false }, holdfast, cx).findings);
    }
    let resolution = workload.hook(cx);
    let cause = match &resolution {
        Ok(found) if found.hook.is_some() => None,
        Ok(found) => Some(no_hook::cause(workload.key().resource, object.meta(), found.fault.as_ref(), cx)),
        Err(unknown) => Some(format!("that is not certain, as its namespace cannot be read: {unknown}")),
    };
    Some(Explained {
        hook: resolution.ok().and_then(|found| found.hook),
        cause,
        holds: pods.iter().filter_map(hold_of).collect(),
        findings,
    })
}
