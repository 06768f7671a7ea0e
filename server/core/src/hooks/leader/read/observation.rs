//! What `machine::next` needs to know of one pod, as far as that does not depend on the turns of others.

use super::{cancel, demand};
use crate::config::OnTimeout;
use crate::facts::Unknown;
use crate::hold::{Phase, Progress, Request, Via, WaitingFor};
use crate::hooks::call::{Call, CallId, CallOutcome};
use crate::hooks::container::HookContainer;
use crate::hooks::kinds::{Deleter, kind_of};
use crate::hooks::leader::output::Plan;
use crate::hooks::leader::view::{HookSource, View};
use crate::hooks::machine::{Drain, Home, Observation, Steps, has_restarted_since_call};
use crate::hooks::pre_stop::LeaveToKubelet;
use crate::hooks::spec::validation;
use crate::hooks::steps::{self, Running};
use crate::hooks::{drain, findings};
use crate::k8s::object::{Node, Pod};

pub(crate) fn observation<'v>(pod: &Pod, view: &View<'v>, plan: &mut Plan) -> Observation<'v> {
    let View { hook, cx, .. } = *view;
    let phase = pod.hold();
    let is_gate_closed = pod.in_service == Some(false);
    let mut seen = Observation {
        max_timeout: cx.config.pre_delete.max_timeout,
        min_ready: view.min_ready(),
        restarts: pod.restarts,
        has_gate: pod.has_gate,
        lacks_port: steps::missing_port(hook, &pod.ports).is_some(),
        is_gate_closed,
        ready_since: (pod.is_ready && !is_gate_closed)
            .then(|| pod.readiness_changed_at.max(pod.gate_changed_at).unwrap_or_default()),
        ..Observation::unknown(hook)
    };
    if phase.awaits_cancel() {
        seen.cancel = cancel::state(pod, view, plan);
    }
    if phase.request().is_some() || phase.awaits_cancel() || pod.has_left_replica_set() {
        seen.container = HookContainer::of(pod, hook, cx);
        seen.leave_to_kubelet = LeaveToKubelet::of(pod, hook, cx.node_of(pod).ok().flatten());
    }
    let Some(request) = phase.request() else {
        seen.home = home(pod, view, plan);
        return seen;
    };

    seen.demand = demand::demand(pod, request, view, plan);
    let is_due = request.is_due(cx.now);
    let may_return = seen.demand.is_withdrawn() || (is_due && !matches!(phase, Phase::Preparing { .. }));
    if may_return && !request.must_go {
        seen.home = home(pod, view, plan);
    }
    seen.is_stuck =
        is_due && hook.on_timeout == OnTimeout::Proceed && cx.facts.failed_write(pod, cx.now).is_some();
    seen.must_rejoin = view.controller.needs_back(pod);
    let closes_gate = phase.hook_has_begun() && hook.mark_pod_not_ready && pod.has_gate && !request.gate_open;
    let is_stuck_and_can_serve = seen.is_stuck && !request.call_has_begun();
    seen.must_stay_ready =
        closes_gate && (is_stuck_and_can_serve || view.controller.needs_ready(pod, request));
    match phase {
        Phase::Preparing { waiting_for, progress, .. } if !seen.demand.is_withdrawn() => {
            let closes_gate = closes_gate && !seen.must_stay_ready;
            observe_steps(
                RunningHook { pod, request, shown: *waiting_for, progress, closes_gate },
                &mut seen,
                view,
                plan,
            );
        }
        Phase::Finished { .. } => observe_wait_for_caller(pod, request, &mut seen, view),
        _ => {}
    }
    seen
}

/// This takes a live read for a pod that has left its ReplicaSet.
pub(crate) fn home(pod: &Pod, view: &View<'_>, plan: &mut Plan) -> Home {
    let Some(kind) = kind_of(pod).filter(|_| pod.has_left_replica_set()) else { return Home::There };
    match kind.has_lost_its_set(pod, view.cx) {
        Ok(true) => Home::Gone,
        Ok(false) | Err(Unknown::TooLarge(_)) => Home::There,
        Err(unknown) => {
            plan.failure = Some(unknown);
            Home::Unknown
        }
    }
}

#[derive(Clone, Copy)]
struct RunningHook<'a> {
    pod: &'a Pod,
    request: &'a Request,
    shown: WaitingFor,
    progress: &'a Progress,
    closes_gate: bool,
}

/// It also plans the hook's call.
fn observe_steps(running: RunningHook<'_>, seen: &mut Observation<'_>, view: &View<'_>, plan: &mut Plan) {
    let RunningHook { pod, request, shown, progress, closes_gate } = running;
    let View { hook, cx, .. } = *view;
    seen.call = CallId::of_hook(pod, request).and_then(|id| view.inputs.calls.get(&id)).cloned();
    let has_succeeded = seen.call == Some(CallOutcome::Succeeded);
    if view.source == HookSource::Lost {
        // A call that is under way still has its time.
        seen.steps = match (shown.is_call(), has_succeeded) {
            (true, true) => Steps::Done,
            (true, false) => Steps::WaitFor(shown),
            (false, _) => Steps::Lost,
        };
        return;
    }

    let missing_port = steps::missing_port(hook, &pod.ports);
    // A wrong port fails like any wrong call, which leaves time to correct the hook. But a pod that is older than a port
    // of its template has nothing to wait for.
    let template_has_port =
        view.workload.is_some_and(|workload| steps::missing_port(hook, workload.template.ports).is_none());
    let given_up =
        missing_port.clone().filter(|_| template_has_port && hook.on_timeout == OnTimeout::Proceed);
    seen.call = seen.call.take().or(missing_port.map(CallOutcome::NotDelivered));
    plan.notice(pod, validation::undeclared_port(hook, &pod.ports));

    let is_call_over = has_succeeded || given_up.is_some() || request.left_to_kubelet.is_some();
    let Some(pending) =
        steps::pending(Running { pod, hook, request, progress, is_call_over, closes_gate, cx }, shown)
    else {
        seen.steps = given_up.map_or(Steps::Done, Steps::DoneWithoutCall);
        return;
    };
    seen.steps = Steps::WaitFor(pending.waiting_for);
    plan.recheck_by(pending.until);
    let is_out_of_time = request.is_due(cx.now) && hook.on_timeout == OnTimeout::Proceed;
    if shown.is_call() && !is_call_over && !is_out_of_time && !has_restarted_since_call(request, seen) {
        plan.calls.extend(Call::of_hook(pod, request, hook, cx));
    }
    if request.is_due(cx.now) && hook.on_timeout == OnTimeout::Hold {
        plan.notice(pod, Some(findings::overdue(pod, pending.waiting_for)));
    }
}

fn observe_wait_for_caller(pod: &Pod, request: &Request, seen: &mut Observation<'_>, view: &View<'_>) {
    let View { hook, cx, .. } = *view;
    let node = pod.node_name();
    if !hook.on_drain.is_skip() && cx.cached_node_of(pod).is_some_and(Node::is_out_of_service) {
        seen.drain =
            Some(if drain::markers(node, cx).next().is_some() { Drain::UnderWay } else { Drain::Over });
    }
    if request.is_due(cx.now) {
        let busy_until = match request.via {
            Via::Drain => drain::last_activity(node, cx),
            _ => matches!(view.controller.deleter(pod), Ok(Deleter::ControllerAfterOtherHook))
                .then_some(cx.now),
        };
        seen.caller_is_expected_by = busy_until.map(|time| time + hook.abandon_after);
    }
}
