use super::*;
use crate::engine::Finding;

fn withdrawn(phase: Phase) -> Given {
    given(phase).seeing(|seen| seen.demand = Demand::Withdrawn(Withdrawal::Uncordoned))
}

fn without_cancel(via: Via) -> Request {
    Request { cancel: None, ..called(via) }
}

fn left(request: Request) -> Request {
    Request { membership: Membership::Replaced, ..request }
}

#[test]
fn a_pod_that_has_not_been_told_to_drain_just_returns() {
    let in_delay = Phase::Preparing {
        request: started(Via::Eviction),
        waiting_for: WaitingFor::Delay,
        progress: Progress::default(),
    };
    withdrawn(requested(request(Via::Eviction))).becomes(Phase::InService, Code::HoldCancelled);
    withdrawn(requested(left(request(Via::Eviction))))
        .becomes(Phase::Restoring(way_back(NOW)), Code::HoldCancelled);
    withdrawn(in_delay).with_hook(no_cancel()).becomes(Phase::Restoring(way_back(NOW)), Code::HoldCancelled);

    let beside_way_back = Phase::Requested {
        request: request(Via::Eviction),
        waiting_for: WaitingFor::Turn,
        restoring: Some(way_back(0)),
    };
    withdrawn(beside_way_back).becomes(Phase::Restoring(way_back(0)), Code::HoldCancelled);
}

#[test]
fn a_pod_that_has_been_told_to_drain_returns_only_through_its_cancel() {
    let cancelled = || Phase::Restoring(cancelling(NOW, Reason::Eviction));
    withdrawn(preparing(called(Via::Eviction))).becomes(cancelled(), Code::HoldCancelled);
    withdrawn(finished(over(Via::Eviction))).becomes(cancelled(), Code::HoldCancelled);
    // Its author has added one since.
    withdrawn(preparing(without_cancel(Via::Eviction))).becomes(cancelled(), Code::HoldCancelled);
}

#[test]
fn with_no_cancel_it_goes_after_its_hook() {
    let request = || without_cancel(Via::Eviction);
    let waits_to_go = || finished(must_go(Request { deadline: None, ..request() }));
    let withdrawn = |phase| withdrawn(phase).with_hook(no_cancel());
    withdrawn(preparing(request())).becomes(preparing(must_go(request())), Code::PodCannotStay);
    withdrawn(preparing(request()))
        .says("its node is back in service, but the pod cannot stay, as it has been told to drain");
    withdrawn(finished(request())).becomes(waits_to_go(), Code::PodCannotStay);
    withdrawn(drained(request())).becomes(waits_to_go(), Code::PodCannotStay);
    withdrawn(preparing(must_go(request()))).stays();
    given(finished(request())).with_hook(no_cancel()).at(TIMEOUT).becomes(waits_to_go(), Code::PodCannotStay);
}

#[test]
fn a_container_that_has_restarted_since_its_drain_has_forgotten_it() {
    let restarted = |phase| withdrawn(phase).with_hook(no_cancel()).seeing(restart);
    restarted(drained(without_cancel(Via::Drain)))
        .becomes(Phase::Restoring(way_back(NOW)), Code::HoldCancelled);
    restarted(finished(without_cancel(Via::Drain))).says("cannot stay");
}

#[test]
fn a_pod_that_has_left_its_replica_set_needs_that_in_order_to_return() {
    let request = || left(called(Via::Eviction));
    let home = |phase, home| withdrawn(phase).seeing(move |seen| seen.home = home);
    home(preparing(request()), Home::Gone).becomes(preparing(must_go(request())), Code::PodCannotStay);
    home(preparing(request()), Home::Unknown).stays();
    home(preparing(called(Via::Eviction)), Home::Unknown).says("its node is back in service");
}

#[test]
fn a_pod_that_now_will_not_come_back_is_told_so() {
    let now_for = |request, reason| {
        given(finished(request))
            .seeing(move |seen| seen.demand = Demand::Withdrawn(Withdrawal::OtherReason(reason)))
    };
    let timed_out = || Request { timed_out: Some("its call".into()), ..without_cancel(Via::Eviction) };
    let again =
        || running_from_now(Request { reason: Some(Reason::ScaleDown), ..without_cancel(Via::Eviction) });
    now_for(timed_out(), Reason::ScaleDown)
        .with_hook(no_cancel())
        .becomes(preparing(again()), Code::HookStarted);
    now_for(must_go(timed_out()), Reason::ScaleDown).becomes(preparing(must_go(again())), Code::HookStarted);
    now_for(timed_out(), Reason::Rollout).with_hook(no_cancel()).says("cannot stay");
    now_for(timed_out(), Reason::ScaleDown)
        .with_hook(json!({"http": {"cancel": null}, "reasons": ["eviction"]}))
        .says("cannot stay");
    // With a `cancel`, the first call is taken back before the second is made.
    now_for(over(Via::Eviction), Reason::ScaleDown)
        .becomes(Phase::Restoring(cancelling(NOW, Reason::Eviction)), Code::HoldCancelled);
}

#[test]
fn a_hold_that_is_dropped_keeps_its_pod_even_if_the_cancel_fails() {
    let dropped = |phase| {
        next(&phase, Input::Dropped(Finding::progress(Code::HoldCancelled, "by hand")), at(NOW)).phase
    };
    let kept = |since| {
        Phase::Restoring(Restoring { cancel_must_succeed: false, ..cancelling(since, Reason::Delete) })
    };
    let restoring = Some(cancelling(0, Reason::Delete));
    assert_eq!(dropped(requested(request(Via::Delete))), Phase::InService);
    assert_eq!(dropped(preparing(called(Via::Delete))), kept(NOW));
    assert_eq!(
        dropped(Phase::Requested { request: request(Via::Delete), waiting_for: WaitingFor::Turn, restoring }),
        kept(0)
    );
}
