use super::*;
use crate::hooks::call::CallOutcome;
use crate::hooks::pre_stop::LeaveToKubelet::{self, AtOnce, IfUnreachable, Never};

const AT_THE_EDGE: &str = "the pod is on an edge node";
const NO_ROUTE: &str = "Holdfast cannot make it (timed out)";

fn left(why: &str, request: Request) -> Request {
    Request { left_to_kubelet: Some(why.into()), ..request }
}

fn at_step(request: Request, waiting_for: WaitingFor, progress: Progress) -> Phase {
    Phase::Preparing { request, waiting_for, progress }
}

fn due_for(phase: Phase, steps: Steps, leave: LeaveToKubelet) -> Given {
    given(phase).seeing(move |seen| (seen.steps, seen.leave_to_kubelet) = (steps.clone(), leave))
}

#[test]
fn at_the_edge_the_call_never_begins() {
    let in_delay = || at_step(started(Via::Delete), WaitingFor::Delay, Progress::default());
    let calls = |leave| due_for(in_delay(), Steps::WaitFor(WaitingFor::Http), leave);
    calls(AtOnce).becomes(preparing(left(AT_THE_EDGE, started(Via::Delete))), None);
    calls(IfUnreachable).becomes(preparing(called(Via::Delete)), None);
    // The node got its label in mid-call.
    due_for(preparing(called(Via::Delete)), Steps::WaitFor(WaitingFor::Http), AtOnce).stays();
}

#[test]
fn elsewhere_it_is_left_only_if_there_is_no_way_and_it_has_never_arrived() {
    let is_left = |outcome: fn(String) -> CallOutcome, was_reached, leave| {
        let phase =
            at_step(called(Via::Delete), WaitingFor::Http, Progress { was_reached, ..Progress::default() });
        let calling = due_for(phase, Steps::WaitFor(WaitingFor::Http), leave);
        let next = calling.seeing(move |seen| seen.call = Some(outcome("timed out".into()))).next();
        next.phase.request().expect("a request").left_to_kubelet.clone()
    };
    assert_eq!(is_left(CallOutcome::NoWay, false, IfUnreachable).as_deref(), Some(NO_ROUTE));
    assert_eq!(is_left(CallOutcome::NoWay, true, IfUnreachable), None);
    assert_eq!(is_left(CallOutcome::NoWay, false, Never), None);
    assert_eq!(is_left(CallOutcome::NotDelivered, false, IfUnreachable), None);
}

#[test]
fn the_hook_ends_with_its_other_steps_and_does_not_count_as_called() {
    for request in [left(AT_THE_EDGE, started(Via::Delete)), left(NO_ROUTE, called(Via::Delete))] {
        let past_call = || at_step(request.clone(), WaitingFor::Handlers, Progress::default());
        due_for(past_call(), Steps::WaitFor(WaitingFor::Handlers), IfUnreachable).stays();
        let over = Phase::Finished { request: over_from_now(request.clone()), finish: Finish::default() };
        due_for(past_call(), Steps::Done, IfUnreachable).becomes(over.clone(), Code::HookLeftToKubelet);
        given(over).stays();
    }
}
