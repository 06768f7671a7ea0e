//! One workload's hook and holds, for `holdfast explain`.

use super::status::{Entry, HeldPodList};
use crate::config::Hook;
use crate::engine::{Context, Finding, Subject};
use crate::hooks::Workload;
use crate::k8s::object::Object;

#[derive(Clone, Debug, PartialEq)]
pub struct Explained {
    pub hook: Option<Hook>,
    pub holds: Vec<Entry>,
    pub findings: Vec<Finding>,
}

/// `None` unless `object` is of a kind that can have a hook. Its hooked pods have to be in the cache.
pub fn explain(object: &Object, cx: Context<'_>) -> Option<Explained> {
    let workload = Workload::of_object(object)?;
    let pods = workload.cached_pods(cx).into_iter();
    Some(Explained {
        hook: workload.hook(cx).ok().and_then(|resolution| resolution.hook),
        holds: pods.filter_map(|pod| HeldPodList::Holds.entry(pod, cx)).collect(),
        findings: crate::decide(Subject::Existing(object), cx).findings,
    })
}
