//! One pass over a workload's pods: observe, give out the turns, and take each pod to its next phase.

use super::line::{self, Judged};
use super::output::Plan;
use super::read;
use super::view::{HookSource, View};
use super::write::Writer;
use crate::hold::{Phase, Request, Via, WaitingFor};
use crate::hooks::container::can_have_hook;
use crate::hooks::findings;
use crate::hooks::kinds::is_marked_by_controller;
use crate::hooks::machine::{Demand, Home, Input, Withdrawal, next, next_look};
use crate::hooks::marks;
use crate::hooks::report::{skipped, turned_off};
use crate::k8s::names::HOOKED;
use crate::k8s::object::Pod;

pub(super) fn advance(view: &View<'_>, plan: &mut Plan) {
    let writer = Writer::new(view);
    let mut judged = Vec::new();
    let mut waiting = Vec::new();
    for &pod in view.pods.iter().filter(|pod| !pod.meta.is_terminating()) {
        match attention(pod, view) {
            Attention::None => {}
            Attention::IfItIsNext => {
                plan.recheck_by(pod.hold().request().and_then(|request| request.deadline));
                waiting.push(pod);
            }
            Attention::Now => judged.extend(observe(pod, view, &writer, plan)),
        }
    }
    line::give_turns(&mut judged, &waiting, view, plan);
    for pod in judged {
        carry_on(pod, view, &writer, plan);
    }
}

enum Attention {
    None,
    IfItIsNext,
    Now,
}

/// Only pods that have changed, are due, or are next in line are judged again. A pod whose hook has begun depends on
/// the others, so it always is.
fn attention(pod: &Pod, view: &View<'_>) -> Attention {
    if view.source != HookSource::InForce || view.inputs.changed.includes(pod) || pod.has_left_replica_set() {
        return Attention::Now;
    }
    match pod.hold() {
        Phase::InService if !view.controller.wants_gone_unasked(pod) => Attention::None,
        phase @ Phase::Requested { request, .. } if phase.only_waits_for_its_turn() => {
            let is_still_wanted = request.via != Via::Controller
                || matches!(view.controller.wants_gone(pod), Ok(Some(reason)) if view.hook.runs_for(reason));
            if is_still_wanted && !request.is_due(view.cx.now) {
                Attention::IfItIsNext
            } else {
                Attention::Now
            }
        }
        _ => Attention::Now,
    }
}

/// `None` if the pod needs no more than has been planned for it here.
fn observe<'v>(
    pod: &'v Pod,
    view: &View<'v>,
    writer: &Writer<'_, '_>,
    plan: &mut Plan,
) -> Option<Judged<'v>> {
    if pod.is_finished() {
        clean_up(pod, view, writer, plan);
        return None;
    }
    let input = match pod.checked_hold(view.cx.now) {
        Ok(_) => unrecorded_request(pod, view, plan).map(|request| Input::Asked(request, WaitingFor::Turn)),
        // A pod that has nowhere to return to gets a new hold instead.
        Err(_) if read::home(pod, view, plan) != Home::There => None,
        Err(error) => Some(Input::Dropped(findings::unreadable(pod, &error))),
    };
    match input {
        Some(input) => {
            writer.write(pod, next(pod.hold(), input, view.cx.now), None, plan);
            None
        }
        None => Some(Judged { pod, seen: read::observation(pod, view, plan) }),
    }
}

/// For a pod whose containers will never run again.
fn clean_up(pod: &Pod, view: &View<'_>, writer: &Writer<'_, '_>, plan: &mut Plan) {
    // A controller that has marked a failed pod waits for its hook too, and starts no replacement.
    if is_marked_by_controller(pod) {
        plan.effects.extend(marks::skip(pod));
    } else if let Some(removal) = read::removal_of_finished_pod(pod, view, plan) {
        plan.notices.extend(skipped::with_stopped_pod(pod, view.workload));
        writer.remove(pod, removal, plan);
    }
}

/// A request that no webhook sees: a controller's mark, or a surplus that its controller would not ask for in time.
fn unrecorded_request(pod: &Pod, view: &View<'_>, plan: &mut Plan) -> Option<Request> {
    let View { hook, cx, .. } = *view;
    view.hooked_workload()?;
    let present = pod.hold().request();
    if is_marked_by_controller(pod) && pod.meta.label(HOOKED) == Some("true") {
        let is_recorded = present.is_some_and(|request| request.via == Via::Mark);
        return (!is_recorded)
            .then(|| Request::new("kruise", Via::Mark, hook.on_timeout, hook.abandon_after, cx.now));
    }
    // A pass that writes a request sends no `cancel`, so a write that keeps failing would hold the `cancel` up. The pod's
    // hook has to wait for that `cancel` anyway.
    let is_free = present.is_none() && !pod.hold().awaits_cancel();
    if !is_free || !view.controller.wants_gone_unasked(pod) || !can_have_hook(pod, hook, cx) {
        return None;
    }
    let request = Request::holdfasts_own(Via::Controller, hook.on_timeout, cx.now);
    matches!(read::demand(pod, &request, view, plan), Demand::Hook(_)).then_some(request)
}

fn carry_on(Judged { pod, seen }: Judged<'_>, view: &View<'_>, writer: &Writer<'_, '_>, plan: &mut Plan) {
    let removal = read::removal(pod, &seen, view, plan);
    let next = next(pod.hold(), Input::Observed(&seen), view.cx.now);
    plan.recheck_by(next_look(&next.phase, &seen));
    plan.may_lack_a_pod |= matches!(seen.demand, Demand::Withdrawn(Withdrawal::NoLongerWanted(_)));
    if next.phase.request().is_none() {
        // The garbage collector would take a pod that was handed back to a ReplicaSet that has gone.
        if seen.home == Home::Unknown && pod.has_left_replica_set() && removal.is_none() {
            return;
        }
        if view.source != HookSource::InForce {
            plan.notices.extend(turned_off::report(pod, view.cx));
        }
    }
    writer.write(pod, next, removal, plan);
}
