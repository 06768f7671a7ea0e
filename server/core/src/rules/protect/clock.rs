//! The clock of `protect.maxBlock`.
//!
//! It is on the node, where a tenant cannot write. Each namespace has its own, so a new pod does not start it again,
//! and one tenant's refusals do not use up another's time. Version 0.2.0 kept it on the pod, and that is still read.

use std::collections::BTreeMap;

use jiff::Timestamp;
use json_patch::PatchOperation;
use serde_json::json;

use crate::engine::{Context, Effect, Write};
use crate::k8s::names::{BLOCKED_SINCE, UNBLOCKED_AT};
use crate::k8s::object::{Meta, Node, Pod, Resource, Target};
use crate::k8s::patch::{add, remove};
use crate::text::{Duration, time};

/// Blocks that are closer than this count as one: the cluster autoscaler gives up, and returns 10 minutes later.
const LONGEST_PAUSE: Duration = Duration::from_secs(30 * 60);

/// When a protected pod of this pod's namespace was first refused in the node's drain.
pub(super) fn blocked_since(pod: &Pod, node: &Node, cx: Context<'_>) -> Option<Timestamp> {
    let on_node = clocks_of(node, cx).get(pod.meta.namespace.as_str()).copied();
    on_node.into_iter().chain(stored_on_pod(pod, cx)).min()
}

/// `None` if the node has a clock for the pod's namespace already.
pub(super) fn start(pod: &Pod, node: &Node, cx: Context<'_>) -> Option<Effect> {
    let mut clocks = clocks_of(node, cx);
    let since = stored_on_pod(pod, cx).unwrap_or(cx.now).min(cx.now);
    if clocks.insert(pod.meta.namespace.to_string(), since).is_some() {
        return None;
    }
    let mut edits =
        Vec::from_iter(node.meta.annotations.is_none().then(|| add(["metadata", "annotations"], json!({}))));
    edits.push(add(["metadata", "annotations", BLOCKED_SINCE], json!(clocks).to_string().into()));
    edits.extend(removal_of(UNBLOCKED_AT, node));
    patch(node, edits)
}

/// Notes when the node returns to service or leaves it again, and drops its clocks after a long pause.
pub(super) fn keep_up(node: &Node, cx: Context<'_>) -> Option<Effect> {
    let is_paused = end_of_pause(&node.meta, cx).is_some();
    let edits = match (node.is_out_of_service(), is_paused) {
        _ if clocks_of(node, cx).is_empty() => return erase_from_node(node),
        (true, true) => Vec::from_iter(removal_of(UNBLOCKED_AT, node)),
        (false, false) => {
            vec![add(["metadata", "annotations", UNBLOCKED_AT], format!("{:.0}", cx.now).into())]
        }
        (true, false) | (false, true) => return None,
    };
    patch(node, edits)
}

pub fn erase_from_node(node: &Node) -> Option<Effect> {
    patch(node, [BLOCKED_SINCE, UNBLOCKED_AT].into_iter().filter_map(|key| removal_of(key, node)).collect())
}

pub(super) fn stored_on_pod(pod: &Pod, cx: Context<'_>) -> Option<Timestamp> {
    past_time(pod.meta.annotation(BLOCKED_SINCE)?, cx).filter(|_| !is_forgotten(&pod.meta, cx))
}

/// When a block that was interrupted is forgotten.
pub(super) fn end_of_pause(meta: &Meta, cx: Context<'_>) -> Option<Timestamp> {
    Some(past_time(meta.annotation(UNBLOCKED_AT)?, cx)? + LONGEST_PAUSE)
}

fn is_forgotten(meta: &Meta, cx: Context<'_>) -> bool {
    end_of_pause(meta, cx).is_some_and(|end| end <= cx.now)
}

/// By namespace.
fn clocks_of(node: &Node, cx: Context<'_>) -> BTreeMap<String, Timestamp> {
    let stored = node.meta.annotation(BLOCKED_SINCE).filter(|_| !is_forgotten(&node.meta, cx));
    let clocks: BTreeMap<String, String> =
        stored.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default();
    clocks.into_iter().filter_map(|(namespace, since)| Some((namespace, past_time(&since, cx)?))).collect()
}

/// A time that is damaged or far ahead would make the block endless, so it counts as none.
fn past_time(text: &str, cx: Context<'_>) -> Option<Timestamp> {
    time::parse(text).ok().filter(|time| *time <= cx.now + time::CLOCK_SKEW)
}

fn removal_of(key: &str, node: &Node) -> Option<PatchOperation> {
    node.meta.annotation(key).map(|_| remove(["metadata", "annotations", key]))
}

fn patch(node: &Node, edits: Vec<PatchOperation>) -> Option<Effect> {
    (!edits.is_empty()).then(|| Effect::new(Target::new(Resource::Node, &node.meta), Write::Patch(edits)))
}
