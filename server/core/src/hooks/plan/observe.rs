//! Reads what `transition::next` needs to know of one held pod.

use super::demand;
use super::pass::Pass;
use crate::config::{OnTimeout, Reason, Step};
use crate::hooks::call::{Call, CallId, CallOutcome};
use crate::hooks::hold::{self, Membership, Phase, Via, WaitingFor};
use crate::hooks::observation::{Demand, Drain, Observation, Removal, Turn};
use crate::hooks::{drain, marks, steps, validation};
use crate::k8s::names::HOOKED;
use crate::k8s::object::{Node, Pod};
use crate::text::Duration;

/// How long a caller has to come back, before Holdfast removes the pod for it.
const TIME_TO_COME_BACK: Duration = Duration::from_secs(10);
/// A ReplicaSet sends up to 500 deletions at once, at 20 a second.
const TIME_TO_STOP_ASKING: Duration = Duration::from_secs(30);
/// The one cause that needs no live read: a ReplicaSet cannot lose a pod that it no longer counts.
const SURPLUS: &str = "its ReplicaSet has been scaled down";

/// All that does not depend on the turns of other pods.
pub(super) fn own(pod: &Pod, phase: &Phase, pass: &mut Pass<'_, '_>) -> Observation {
    let Pass { workload, hook, pods, cx, .. } = *pass;
    let mut seen = Observation {
        min_ready: workload.min_ready,
        max_timeout: cx.config.pre_delete.max_timeout,
        ..Observation::default()
    };
    let Some(request) = phase.request() else { return seen };
    let (at_deadline, node) = (request.is_due(cx.now).then_some(hook.on_timeout), pod.node_name());
    pass.recheck_by(steps::end_of_grace(pod));
    seen.demand = demand::read(pod, phase, request, pass);
    seen.cannot_answer = !steps::can_answer(pod, cx);
    seen.is_stuck = at_deadline == Some(OnTimeout::Proceed) && cx.facts.failed_write(pod, cx.now).is_some();
    let needs_ready = || seen.is_stuck || workload.controller().needs_pod_ready(pod, phase, pods, cx);
    seen.must_stay_ready = phase.closes_gate(hook) && pod.has_gate && needs_ready();
    match phase.clone() {
        Phase::Preparing(..) if seen.cannot_answer || matches!(seen.demand, Demand::Withdrawn(_)) => {}
        Phase::Preparing(mut it, step, progress) => {
            it.gate_open |= seen.must_stay_ready;
            it.reason = it.reason().or(seen.demand.reason());
            let missing_port = steps::missing_port(hook, &pod.ports);
            // A wrong port fails like any wrong call, which leaves time to correct the hook. But a pod that is
            // older than a port of its template has nothing to wait for.
            let is_older_than_port = steps::missing_port(hook, workload.ports).is_none();
            seen.failed_call =
                missing_port.clone().filter(|_| is_older_than_port && hook.on_timeout == OnTimeout::Proceed);
            let outcome = pass.plan.memory.calls.get(&CallId::new(pod, it.since)).cloned();
            let outcome = outcome.or(missing_port.map(CallOutcome::NotDelivered));
            let is_call_over = outcome == Some(CallOutcome::Succeeded) || seen.failed_call.is_some();
            seen.was_called = match &outcome {
                Some(outcome) => !matches!(outcome, CallOutcome::NotDelivered(_)),
                None => steps::is_past_call(step, hook),
            };
            let (call, phase) = (Call::of_hook(pod, &it, hook), Phase::Preparing(it, step, progress));
            pass.notice(pod, validation::undeclared_port(hook, &pod.ports));
            if let Some([step, shown]) = steps::pending(pod, &phase, hook, is_call_over, cx) {
                let shown = WaitingFor::at(shown, hook);
                let error = outcome.as_ref().and_then(CallOutcome::error).filter(|_| step == Step::Call);
                seen.step = Some((shown, error.map(String::from)));
                pass.plan.calls.extend(call.filter(|_| step == Step::Call));
                pass.recheck_by(steps::delay_end(pod, &phase, hook).filter(|_| step == Step::Delay));
                let is_overdue = at_deadline == Some(OnTimeout::Hold);
                pass.notice(pod, is_overdue.then(|| hold::overdue(pod, shown)));
            }
        }
        Phase::Finished(..) => {
            let is_drained = cx.cached_node_of(pod).is_some_and(Node::is_out_of_service);
            let drain = || drain::markers(node, cx).next().map_or(Drain::Over, |_| Drain::UnderWay);
            seen.drain = (is_drained && !hook.on_drain.is_skip()).then(drain);
            let busy_until = at_deadline.and_then(|_| match request.via {
                Via::Drain => drain::last_activity(node, cx),
                _ => workload.controller().waits_for_other_hook(pod, pods).then_some(cx.now),
            });
            seen.caller_is_expected_by = busy_until.map(|time| time + hook.abandon_after);
            pass.recheck_by(request.via.is_one_callers().then(|| request.since + TIME_TO_COME_BACK));
        }
        _ => {}
    }
    seen
}

/// Whether Holdfast may remove the pod, once its turn is known. That is confirmed only where it would.
pub(super) fn removal(pod: &Pod, phase: &Phase, seen: &Observation, pass: &mut Pass) -> Option<Removal> {
    let Pass { workload, hook, pods, cx, .. } = *pass;
    let (request, is_stuck) = (phase.request()?, seen.is_stuck && phase.begun().is_some());
    let is_starting = request.via == Via::Controller && matches!(seen.turn, Turn::Start { .. });
    let unrecorded = marks::not_recorded(pod, hook, cx).filter(|_| is_starting);
    let is_over = phase.finish().is_some() || is_stuck || unrecorded.is_some();
    let has_caller_left = request.via.is_one_callers() && request.since + TIME_TO_COME_BACK <= cx.now;
    let is_skipped = pod.meta.label(HOOKED) == Some("false");
    let removal = match &seen.demand {
        _ if phase.is_surplus() && is_skipped => Some(Removal::Delete(SURPLUS)),
        Demand::Withdrawn(_) | Demand::Unknown => None,
        _ if !is_over || request.controller_deletes => None,
        _ if phase.is_surplus() => {
            let latest = request.since + TIME_TO_STOP_ASKING;
            let waits = cx.now < latest
                && !request.is_due(cx.now)
                && workload.replicas().is_some_and(|it| it.may_still_ask_for(pod, cx));
            pass.recheck_by(waits.then_some(latest));
            (!waits).then_some(Removal::Delete(SURPLUS))
        }
        _ if request.is_due(cx.now) && !seen.is_stuck => None,
        demand if request.via == Via::Controller => for_controller(pod, demand.reason(), pass),
        _ if has_caller_left && request.membership == Membership::Replaced => {
            pass.known(workload.has_replaced(pod, pods, cx)).filter(|seems_so| *seems_so)?;
            let live = pass.live_workload(pod)?;
            let is_replaced = live.live_pods(cx).and_then(|pods| live.has_replaced(pod, &pods, cx.live()));
            let cause = "its caller has not come back, and its replacement is available";
            pass.known(is_replaced)?.then_some(Removal::Delete(cause))
        }
        _ if has_caller_left && hook.remove_after_hook && !is_stuck => Some(Removal::Evict),
        _ if seen.controller_may_take && (phase.is_granted() || is_stuck) => for_controller(pod, None, pass),
        _ => None,
    };
    pass.plan.notices.extend(removal.and(unrecorded).map(|finding| (workload.target(), finding)));
    removal
}

/// Why the controller wants `pod` gone, by live reads, if that is as it was `told` and falls to Holdfast.
fn for_controller(pod: &Pod, told: Option<Reason>, pass: &mut Pass<'_, '_>) -> Option<Removal> {
    let (cx, live) = (pass.cx.live(), pass.live_workload(pod).filter(|live| live.is_observed)?);
    let reason = pass.known(live.controller().removal_reason(pod, cx))??;
    let is_ours = pass.known(live.controller().leaves_deletion_to_holdfast(pod, cx))?;
    (is_ours && told.is_none_or(|told| told == reason)).then_some(Removal::Delete(match reason {
        Reason::NodeChange => "its node no longer fits the DaemonSet",
        Reason::ScaleDown => SURPLUS,
        _ => "a rolling update has outdated it",
    }))
}
