//! Which pods a drain has yet to remove from a node, and how long `onDrain: last` waits for them.

use jiff::Timestamp;

use crate::config::Mode;
use crate::engine::Context;
use crate::facts::Query;
use crate::k8s::names::STATE;
use crate::k8s::names::autoscalers::{CLUSTER_AUTOSCALER_TAINT, DO_NOT_DISRUPT, KARPENTER_TAINT};
use crate::k8s::object::{Node, Pod, Resource};
use crate::rules::protect::is_protected;
use crate::text::Duration;

/// How long past its grace period a terminating pod is still taken to be on its way out.
const TIME_TO_STOP: Duration = Duration::from_secs(60);

pub(crate) fn pods_on(node: &str) -> Query {
    Query::all(Resource::Pod).on_node(node)
}

/// Those of the node's pods that its drain removes before the marker.
pub(crate) fn remaining<'a>(mut pods: Vec<&'a Pod>, node: &Node, cx: Context<'_>) -> Vec<&'a Pod> {
    pods.retain(|pod| {
        let is_skipped = pod.is_finished() || pod.is_mirror() || pod.daemon_set().is_some();
        // Holdfast has to outlast the hook, so its own pods are not waited for.
        let is_own = cx.is_marker(pod) || cx.is_replica(pod);
        let is_left_out = cx.config.pre_delete.drain_skips.iter().any(|it| it.matches(&pod.meta.labels));
        // Karpenter takes critical pods only after the marker, and those that tolerate its taint never.
        let is_later = node.has_taint(KARPENTER_TAINT) && (pod.is_critical || pod.tolerates_karpenters_taint);
        !(is_skipped || is_own || is_left_out || is_later)
    });
    pods
}

/// Whether the drain cannot end before `pod` has gone, so that waiting for it costs the drain no time.
pub(crate) fn holds_up_drain(pod: &Pod, node: &Node, cx: Context<'_>) -> bool {
    if let Some(end_of_grace) = pod.meta.deletion_timestamp {
        return cx.now < end_of_grace + TIME_TO_STOP;
    }
    let is_kept = pod.meta.annotation(DO_NOT_DISRUPT).is_some_and(|value| value != "false");
    pod.meta.label(STATE).is_some()
        || (is_kept && node.has_taint(KARPENTER_TAINT))
        || (cx.config.protect.mode == Mode::Enforce && is_protected(pod, cx).unwrap_or(true))
}

/// The cluster autoscaler deletes the node on time, so a hook that was asked for at `since` has to start by then.
pub(crate) fn latest_start(node: &Node, since: Timestamp, cx: Context<'_>) -> Option<Timestamp> {
    let half = std::time::Duration::from(cx.config.pre_delete.autoscaler_timeout) / 2;
    node.has_taint(CLUSTER_AUTOSCALER_TAINT).then(|| since.checked_add(half).ok())?
}
