//! `onDrain: last`: the wait for the node's other pods.

use crate::hold::Request;
use crate::hooks::drain::drainers;
use crate::hooks::leader::output::Plan;
use crate::hooks::leader::view::View;
use crate::hooks::start::OtherPods;
use crate::k8s::object::Pod;
use crate::text::Duration;

/// While a pod holds up the drain, the deadline is kept between one and two of these ahead. So the drainer has time to
/// come back for a pod whose protection has just ended.
const TIME_TO_EVICT: Duration = Duration::from_secs(30);

/// `None` if they cannot be read, and there is time left.
pub(super) fn state(pod: &Pod, request: &Request, view: &View<'_>, plan: &mut Plan) -> Option<OtherPods> {
    let cx = view.cx;
    let max_timeout = cx.config.pre_delete.max_timeout;
    let mut until =
        request.deadline.unwrap_or(cx.now).min(request.since + max_timeout.max(view.hook.timeout));
    let node = plan.known(cx.node_of(pod)).flatten();
    let on_node = plan.known(cx.facts.watched(drainers::pods_on(pod.node_name())));
    let Some((node, on_node)) = node.zip(on_node) else {
        return (until <= cx.now).then(|| OtherPods::Overdue("pods that could not be read".into()));
    };
    let others = drainers::remaining(on_node, node, cx);
    if others.is_empty() {
        return Some(OtherPods::HaveLeft);
    }
    let is_held_up = others.iter().any(|other| drainers::holds_up_drain(other, node, cx));
    if is_held_up && until <= cx.now + TIME_TO_EVICT {
        // Not for ever, since the drain may have left that pod out.
        until = until.max((request.since + max_timeout).min(cx.now + TIME_TO_EVICT + TIME_TO_EVICT));
    }
    until = drainers::latest_start(node, request.since, cx).map_or(until, |latest| latest.min(until));
    if is_held_up {
        plan.recheck_by(until.checked_sub(std::time::Duration::from(TIME_TO_EVICT)).ok());
    }
    Some(if cx.now < until {
        OtherPods::AwaitedUntil(until)
    } else {
        OtherPods::Overdue(Pod::names(&others))
    })
}
