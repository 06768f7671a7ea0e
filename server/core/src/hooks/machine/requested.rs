//! The arrows that leave `Requested`, by what the start checks have said.

use jiff::Timestamp;

use super::asking::who_asked;
use super::entering::{begin_hook, end_hook};
use super::next::Next;
use super::observation::{Demand, Observation, Start, Wait};
use super::way_back;
use crate::engine::Code;
use crate::hold::{Finish, Membership, Phase, Replacement, Request, Restoring, Via, WaitingFor};
use crate::hooks::container::HookContainer;

pub(super) fn next(
    request: Request,
    waiting_for: WaitingFor,
    restoring: Option<Restoring>,
    seen: &Observation<'_>,
    now: Timestamp,
) -> Next {
    let hook = seen.hook;
    let is_queued = match seen.start {
        Start::Wait(Wait::Turn) => request.via == Via::Controller,
        Start::Wait(Wait::Reads) => request.is_queued,
        _ => false,
    };
    let request = Request { is_queued, ..request };
    let requested =
        |request, waiting_for| Phase::Requested { request, waiting_for, restoring: restoring.clone() };
    if request.is_due(now) && !has_its_own_deadline(&seen.start) {
        return way_back::abandon(requested(request, waiting_for), waiting_for, seen, now);
    }
    let wait = |request, waiting_for| Next::to(requested(request, waiting_for));
    let wait_for_turn_anew =
        |request: Request| wait(request.lasting(Some(hook.abandon_after), now), WaitingFor::Turn);

    match seen.start.clone() {
        Start::Go { membership, is_left_to_caller, stays_ready } => {
            start(Request { membership, is_left_to_caller, ..request }, stays_ready, seen, now)
        }
        Start::Skip(absence) => {
            let request = Request { reason: seen.demand.reason().or(request.reason), ..request };
            end_hook(request, Finish::CUT_SHORT, seen, now).warn(
                Code::HookCutShort,
                format!("the hook is not run, as {absence}; the removal goes ahead"),
            )
        }
        Start::AskForReplacement => {
            let replacement = Some(Replacement::Requested);
            let request = Request { membership: Membership::Replaced, replacement, ..request };
            let message =
                format!("the pod serves on until its replacement is available, for up to {}", hook.timeout);
            wait(request.lasting(Some(hook.timeout), now), WaitingFor::Replacement)
                .note(Code::ReplacementRequested, message)
        }
        Start::GiveUpOnReplacement(why) => {
            wait_for_turn_anew(Request { replacement: Some(Replacement::GivenUp), ..request })
                .warn(Code::ReplacementGivenUp, format!("{why}; going on with no replacement"))
        }
        Start::OtherPodsHaveLeft => wait_for_turn_anew(request),
        Start::GiveUpOnOtherPods(others) => wait_for_turn_anew(Request { order_lost: true, ..request })
            .warn(Code::DrainOrderLost, format!("the hook is not last, as the node still has {others}")),
        Start::YieldToController => {
            let by = &request.requested_by;
            let request =
                Request::new(by, Via::Controller, hook.on_timeout, hook.abandon_after, request.since);
            wait(request, WaitingFor::Turn)
        }
        Start::Wait(Wait::OtherPods { until }) => {
            wait(Request { deadline: Some(until), ..request }, waiting_for)
        }
        Start::Wait(Wait::DisruptionBudget(name)) => wait(request, WaitingFor::DisruptionBudget).warn(
            Code::RemovalBlocked,
            format!("the hook is not started, as PodDisruptionBudget {name} has no room for it"),
        ),
        Start::Wait(Wait::DryRun(refusal)) => wait(request, WaitingFor::DryRun).warn(
            Code::RemovalBlocked,
            format!("the hook is not started, as a dry run of it was refused: {refusal}"),
        ),
        // The wait for a container counts from when it begins.
        Start::Wait(Wait::Container) if waiting_for == WaitingFor::Turn => {
            wait(Request { deadline: request.deadline, ..request.lasting(None, now) }, WaitingFor::Container)
        }
        Start::Wait(Wait::Turn | Wait::Room)
            if waiting_for == WaitingFor::Container && seen.container != HookContainer::BeingCreated =>
        {
            wait(request, WaitingFor::Turn)
        }
        Start::Wait(_) => wait(request, waiting_for),
    }
}

/// The deadline of a wait for other pods, or for a replacement, ends only that wait and not the request.
fn has_its_own_deadline(start: &Start) -> bool {
    matches!(
        start,
        Start::Wait(Wait::OtherPods { .. })
            | Start::OtherPodsHaveLeft
            | Start::GiveUpOnOtherPods(_)
            | Start::GiveUpOnReplacement(_)
    )
}

fn start(request: Request, stays_ready: Option<&str>, seen: &Observation<'_>, now: Timestamp) -> Next {
    let request = Request {
        reason: seen.demand.reason().or(request.reason),
        on_timeout: Some(seen.hook.on_timeout),
        gate_open: stays_ready.is_some() && seen.has_gate,
        ..request
    };
    match seen.demand {
        Demand::NoHook(_) => end_hook(request, Finish::default(), seen, now)
            .note(Code::HookFinished, "this removal needs no hook"),
        // A hook with `reasons` is never called on a guess.
        Demand::Untold if seen.hook.reasons.is_some() => end_hook(request, Finish::CUT_SHORT, seen, now)
            .warn(Code::HookTimedOut, "the hook is not run, as its reason could not be read"),
        _ => {
            let mut message = format!("started the preDelete hook, which has {}", seen.hook.timeout);
            message += &format!(": {}", who_asked(&request));
            if let Some(why) = stays_ready {
                message += &format!("; {why}, so it stays in its Services");
            }
            begin_hook(request, seen, now).note(Code::HookStarted, message)
        }
    }
}
