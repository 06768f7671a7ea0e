use super::*;
use crate::hold::{Replacement, Unready};
use crate::hooks::container::Absence;

const GO: Start = Start::Go { membership: Membership::Member, is_left_to_caller: false, stays_ready: None };

fn told(phase: Phase, start: Start) -> Given {
    given(phase).seeing(move |seen| seen.start = start.clone())
}

fn delete() -> Request {
    request(Via::Delete)
}

fn in_delay(request: Request) -> Phase {
    Phase::Preparing { request, waiting_for: WaitingFor::Delay, progress: Progress::default() }
}

#[test]
fn a_hook_starts_and_its_call_is_recorded_before_it_is_made() {
    let go = told(requested(delete()), GO);
    go.becomes(preparing(running_from_now(called(Via::Delete))), Code::HookStarted);
    go.says("has 1m: \"alice\" asked");
    go.with_hook(json!({"delay": "5s"}))
        .becomes(in_delay(running_from_now(started(Via::Delete))), Code::HookStarted);

    let strict = Request { on_timeout: Some(OnTimeout::Hold), ..called(Via::Delete) };
    go.with_hook(hold_on_timeout()).becomes(preparing(running_from_now(strict)), Code::HookStarted);
    let restarted = Request { restarts_at_call: Some(3), ..called(Via::Delete) };
    go.seeing(|seen| seen.container = HookContainer::Running { restarts: 3, unready: None })
        .becomes(preparing(running_from_now(restarted)), Code::HookStarted);
}

#[test]
fn a_hook_records_what_the_start_checks_have_found() {
    let membership = Membership::Surplus { place: 3 };
    let surplus = Request { membership, is_left_to_caller: true, ..called(Via::Controller) };
    told(
        requested(request(Via::Controller)),
        Start::Go { membership, is_left_to_caller: true, stays_ready: None },
    )
    .seeing(|seen| seen.demand = Demand::Hook(Reason::Rollout))
    .becomes(preparing(running_from_now(surplus)), Code::HookStarted);

    let unready = Some(Unready::Lately);
    let progress = Progress { unready, ..Progress::default() };
    let request = running_from_now(called(Via::Delete));
    told(requested(delete()), GO)
        .seeing(move |seen| seen.container = HookContainer::Running { restarts: 0, unready })
        .becomes(Phase::Preparing { request, waiting_for: WaitingFor::Http, progress }, Code::HookStarted);
}

#[test]
fn the_call_waits_for_the_gate_only_if_that_closes() {
    let closing = json!({"markPodNotReady": true});
    let has_gate = |seen: &mut Observation<'_>| seen.has_gate = true;
    let at_once = || running_from_now(called(Via::Delete));
    let go = told(requested(delete()), GO);
    go.with_hook(closing.clone())
        .seeing(has_gate)
        .becomes(in_delay(running_from_now(started(Via::Delete))), Code::HookStarted);
    go.with_hook(closing.clone()).becomes(preparing(at_once()), Code::HookStarted);
    go.seeing(has_gate).becomes(preparing(at_once()), Code::HookStarted);

    let needed = Start::Go {
        membership: Membership::Member,
        is_left_to_caller: false,
        stays_ready: Some("it is needed"),
    };
    let needed = told(requested(delete()), needed).with_hook(closing);
    needed.seeing(has_gate).becomes(preparing(Request { gate_open: true, ..at_once() }), Code::HookStarted);
    needed.seeing(has_gate).says("it is needed, so it stays in its Services");
    needed.becomes(preparing(at_once()), Code::HookStarted);
}

#[test]
fn some_removals_run_no_hook() {
    let controllers = || requested(request(Via::Controller));
    let ended = |reason, finish| Phase::Finished {
        request: over_from_now(Request { reason, ..request(Via::Controller) }),
        finish,
    };
    told(controllers(), GO)
        .seeing(|seen| seen.demand = Demand::NoHook(Some(Reason::Rollout)))
        .becomes(ended(Some(Reason::Rollout), Finish::default()), Code::HookFinished);
    told(controllers(), Start::Skip(Absence::NotRunning))
        .seeing(|seen| seen.demand = Demand::Hook(Reason::Rollout))
        .becomes(ended(Some(Reason::Rollout), Finish::CUT_SHORT), Code::HookCutShort);

    // With its reason unknown, a hook runs only if it is for every reason.
    told(controllers(), GO)
        .with_hook(json!({"reasons": ["scaleDown"]}))
        .becomes(ended(None, Finish::CUT_SHORT), Code::HookTimedOut);
    let untold = Request { reason: None, cancel: cancel(None), ..called(Via::Controller) };
    told(controllers(), GO).becomes(preparing(running_from_now(untold)), Code::HookStarted);
}

#[test]
fn a_wait_shows_on_the_hold() {
    let wait = |shown, wait| told(waiting(delete(), shown), Start::Wait(wait));
    let shows = |waiting_for| waiting(delete(), waiting_for);
    wait(WaitingFor::Turn, Wait::Turn).stays();
    wait(WaitingFor::DryRun, Wait::Turn).stays();
    wait(WaitingFor::DryRun, Wait::Reads).stays();
    wait(WaitingFor::Turn, Wait::DisruptionBudget("web".into()))
        .becomes(shows(WaitingFor::DisruptionBudget), Code::RemovalBlocked);
    wait(WaitingFor::Turn, Wait::DryRun("no".into()))
        .becomes(shows(WaitingFor::DryRun), Code::RemovalBlocked);

    wait(WaitingFor::Turn, Wait::Container)
        .becomes(waiting(from(NOW, ABANDON_AFTER, delete()), WaitingFor::Container), None);
    wait(WaitingFor::Container, Wait::Container).stays();
    wait(WaitingFor::Container, Wait::Room)
        .seeing(|seen| seen.container = HookContainer::BeingCreated)
        .stays();
    wait(WaitingFor::Container, Wait::Room).becomes(shows(WaitingFor::Turn), None);
}

#[test]
fn a_controllers_request_is_queued_while_it_lacks_only_a_turn() {
    let rollout = |is_queued| requested(Request { is_queued, ..request(Via::Controller) });
    told(rollout(false), Start::Wait(Wait::Turn)).becomes(rollout(true), None);
    told(rollout(true), Start::Wait(Wait::Reads)).stays();
    told(rollout(true), Start::Wait(Wait::Room)).becomes(rollout(false), None);
}

#[test]
fn only_a_callers_request_is_abandoned() {
    given(requested(delete())).is_looked_at(&[ABANDON_AFTER]);
    given(requested(delete())).at(ABANDON_AFTER - 1).stays();
    given(requested(delete())).at(ABANDON_AFTER).becomes(Phase::InService, Code::HoldAbandoned);
    told(requested(delete()), GO).at(ABANDON_AFTER).becomes(Phase::InService, Code::HoldAbandoned);
    given(requested(request(Via::Controller))).at(100_000).stays();
}

#[test]
fn the_wait_for_a_replacement_has_the_hooks_time_and_then_the_wait_for_a_turn_begins() {
    let replacing =
        |state| Request { membership: Membership::Replaced, replacement: Some(state), ..delete() };
    let asked = waiting(running_from_now(replacing(Replacement::Requested)), WaitingFor::Replacement);
    told(requested(delete()), Start::AskForReplacement).becomes(asked.clone(), Code::ReplacementRequested);
    told(asked, Start::GiveUpOnReplacement("it is late".into())).at(100).becomes(
        requested(from(100, 100 + ABANDON_AFTER, replacing(Replacement::GivenUp))),
        Code::ReplacementGivenUp,
    );
}

#[test]
fn a_hook_that_is_to_be_last_waits_for_the_other_pods() {
    let last = |request| waiting(request, WaitingFor::OtherPods);
    let overdue = |start| told(last(request(Via::Drain)), start).at(100);
    let anew = from(100, 100 + ABANDON_AFTER, request(Via::Drain));
    overdue(Start::Wait(Wait::OtherPods { until: at(130) }))
        .becomes(last(from(0, 130, request(Via::Drain))), None);
    overdue(Start::OtherPodsHaveLeft).becomes(requested(anew.clone()), None);
    overdue(Start::GiveUpOnOtherPods("web-1".into()))
        .becomes(requested(Request { order_lost: true, ..anew }), Code::DrainOrderLost);
}

#[test]
fn a_blocked_eviction_yields_to_the_controller() {
    told(waiting(request(Via::Eviction), WaitingFor::DisruptionBudget), Start::YieldToController)
        .becomes(requested(request(Via::Controller)), None);
}
