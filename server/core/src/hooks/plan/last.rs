//! `onDrain: last`: the wait for the node's other pods.

use super::pass::Pass;
use crate::drainers;
use crate::hooks::hold::Request;
use crate::hooks::observation::Turn;
use crate::k8s::object::Pod;
use crate::text::Duration;

/// While a pod holds up the drain, the deadline is kept between one and two of these ahead.
/// So the drainer has time to come back for a pod whose protection has just ended.
const TIME_TO_EVICT: Duration = Duration::from_secs(30);

pub(super) fn turn(pod: &Pod, request: &Request, pass: &mut Pass<'_, '_>) -> Turn {
    let (cx, most) = (pass.cx, pass.cx.config.pre_delete.max_timeout);
    let mut until = request.deadline.unwrap_or(cx.now).min(request.since + most.max(pass.hook.timeout));
    let node = pass.known(cx.node_of(pod)).flatten();
    let here = pass.known(cx.facts.watched(drainers::pods_on(pod.node_name())));
    let Some((node, others)) = node.zip(here).map(|(node, here)| (node, drainers::remaining(here, node, cx)))
    else {
        let unknown = || Turn::OrderLost("pods that could not be read".into());
        return if until <= cx.now { unknown() } else { Turn::NotYet };
    };
    let is_held_up = others.iter().any(|other| drainers::holds_up_drain(other, node, cx));
    if is_held_up && until <= cx.now + TIME_TO_EVICT {
        // Not for ever, since the drain may have left that pod out.
        until = until.max((request.since + most).min(cx.now + TIME_TO_EVICT + TIME_TO_EVICT));
    }
    let until = drainers::latest_start(node, request.since, cx).map_or(until, |latest| latest.min(until));
    pass.recheck_by(until.checked_sub(std::time::Duration::from(TIME_TO_EVICT)).ok().filter(|_| is_held_up));
    match () {
        _ if others.is_empty() => Turn::OthersHaveLeft,
        _ if cx.now < until => Turn::WaitUntil(until),
        _ => Turn::OrderLost(Pod::names(&others)),
    }
}
