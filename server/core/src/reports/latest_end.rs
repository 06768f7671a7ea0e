//! When a hold's wait ends at the latest. Its stored deadline does not always say that.

use jiff::Timestamp;

use crate::config::OnTimeout;
use crate::engine::Context;
use crate::hold::{Phase, Request, WaitingFor};
use crate::hooks::drainers;
use crate::k8s::object::{Node, Pod};

/// `None` if the wait has no end, or if that depends on what the caller may not read.
pub(super) fn of_hold(pod: &Pod, request: &Request, step: WaitingFor, cx: Context<'_>) -> Option<Timestamp> {
    let node = cx.node_of(pod).ok().flatten();
    let outlasts_deadline =
        matches!(pod.hold(), Phase::Preparing { .. }) && request.on_timeout == Some(OnTimeout::Hold);
    let own_end = match step {
        WaitingFor::OtherPods => end_of_wait_for_other_pods(request, node?, cx),
        // A deadline that has passed is shown as overdue.
        _ if outlasts_deadline => request.deadline.filter(|deadline| *deadline <= cx.now),
        _ => request.deadline,
    };
    let release = node.filter(|node| node.is_out_of_service()).and_then(|node| cx.release_time(node));
    own_end.into_iter().chain(release.map(|time| time.max(cx.now))).min()
}

/// While a pod holds up the drain, the leader keeps moving the deadline, up to `preDelete.maxTimeout`.
fn end_of_wait_for_other_pods(request: &Request, node: &Node, cx: Context<'_>) -> Option<Timestamp> {
    let here = cx.facts.list(drainers::pods_on(&node.meta.name)).ok()?;
    if !drainers::remaining(here, node, cx).iter().any(|other| drainers::holds_up_drain(other, node, cx)) {
        return request.deadline;
    }
    let config = Some(&cx.config.pre_delete).filter(|config| config.is_known())?;
    let end = request.deadline.max(Some(request.since + config.max_timeout));
    end.into_iter().chain(drainers::latest_start(node, request.since, cx)).min()
}
