//! Whether the DaemonSet controller wants a pod gone, judged from the cluster and never from a request.

use std::fmt;

use crate::engine::Context;
use crate::facts::{Query, Unknown};
use crate::k8s::names::kubernetes::{POD_TEMPLATE_GENERATION, REVISION_HASH, TEMPLATE_GENERATION};
use crate::k8s::object::{DaemonSet, Pod, Resource, Revision, Strategy};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Motive {
    Outdated,
    NodeNoLongerFits,
}

impl fmt::Display for Motive {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Outdated => "a rolling update has outdated it",
            Self::NodeNoLongerFits => "its node no longer fits the DaemonSet",
        })
    }
}

/// By the node as `cx` has it, which is enough to go on waiting. `set` must have been read live.
pub(super) fn likely(pod: &Pod, set: &DaemonSet, cx: Context<'_>) -> Result<Option<Motive>, Unknown> {
    if set.is_kruise() {
        Ok(None)
    } else if cx.node_of(pod)?.is_some_and(|node| !set.fits(node)) {
        Ok(Some(Motive::NodeNoLongerFits))
    } else {
        Ok(is_outdated(pod, set, cx)?.then_some(Motive::Outdated))
    }
}

/// To act on. The node is read live, unless the rollout alone settles it.
pub(super) fn certain(pod: &Pod, set: &DaemonSet, cx: Context<'_>) -> Result<Option<Motive>, Unknown> {
    match likely(pod, set, cx)? {
        Some(Motive::Outdated) => Ok(Some(Motive::Outdated)),
        _ => likely(pod, set, cx.live()),
    }
}

/// Whether the controller keeps `other` in place of the outdated `pod`. Of two pods on one node it keeps
/// the elder, and under `maxSurge` one old and one new.
pub(super) fn is_duplicate(
    pod: &Pod,
    other: &Pod,
    set: &DaemonSet,
    cx: Context<'_>,
) -> Result<bool, Unknown> {
    let is_elder = other.node == pod.node
        && other.is_active()
        && other.meta.is_controlled_by(&set.meta)
        && (other.meta.creation_timestamp, &other.meta.name) < (pod.meta.creation_timestamp, &pod.meta.name);
    Ok(is_elder && (!matches!(set.strategy, Strategy::Surge { .. }) || is_outdated(other, set, cx)?))
}

/// The controller's own test: a pod is current if either its template generation or its hash is.
pub(super) fn is_outdated(pod: &Pod, set: &DaemonSet, cx: Context<'_>) -> Result<bool, Unknown> {
    let generation = set.meta.annotation(TEMPLATE_GENERATION);
    if set.strategy == Strategy::OnDelete
        || (generation.is_some() && generation == pod.meta.label(POD_TEMPLATE_GENERATION))
    {
        return Ok(false);
    }
    // A rollback raises the generation but brings an old hash back, with the highest revision number.
    let query =
        Query::all(Resource::ControllerRevision).in_namespace(&set.meta.namespace).matching(&set.selector);
    let revisions = cx.facts.list::<Revision>(query)?.into_iter();
    let current =
        revisions.filter(|each| each.meta.is_controlled_by(&set.meta)).max_by_key(|each| each.revision);
    Ok(current.is_some_and(|current| current.meta.label(REVISION_HASH) != pod.meta.label(REVISION_HASH)))
}
