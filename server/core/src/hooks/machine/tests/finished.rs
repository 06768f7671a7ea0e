use super::*;

fn in_drain(request: Request, drain: Drain) -> Given {
    given(finished(request)).seeing(move |seen| seen.drain = Some(drain))
}

#[test]
fn a_finished_hook_whose_pod_nobody_takes_is_abandoned() {
    let waiting = given(finished(over(Via::Delete)));
    let abandoned = || Phase::Restoring(cancelling(ABANDON_AFTER, Reason::Delete));
    let expected_by =
        |time| waiting.at(ABANDON_AFTER).seeing(move |seen| seen.caller_is_expected_by = Some(at(time)));
    waiting.at(ABANDON_AFTER - 1).stays();
    waiting.at(ABANDON_AFTER).becomes(abandoned(), Code::HoldAbandoned);
    expected_by(ABANDON_AFTER).becomes(abandoned(), Code::HoldAbandoned);
    expected_by(70).becomes(finished(from(0, 70, over(Via::Delete))), None);
    given(finished(must_go(from(0, None, over(Via::Delete))))).at(100_000).stays();
}

#[test]
fn a_drain_takes_over_a_finished_hook_whose_pod_holdfast_does_not_remove() {
    let left_to_caller = |given: Given| given.with_hook(json!({"removeAfterHook": false}));
    let taken_over = finished(Request { via: Via::Drain, ..over(Via::Delete) });
    left_to_caller(in_drain(over(Via::Delete), Drain::UnderWay)).becomes(taken_over, None);
    left_to_caller(given(finished(over(Via::Delete)))).stays();
    in_drain(over(Via::Delete), Drain::UnderWay).stays();
    in_drain(over(Via::Controller), Drain::UnderWay).stays();
}

#[test]
fn a_container_that_starts_before_its_pod_goes_still_gets_its_call() {
    let skipped = |request| given(Phase::Finished { request, finish: Finish::CUT_SHORT });
    let uncalled = skipped(started(Via::Delete));
    let calling = || running_from_now(called(Via::Delete));
    uncalled.becomes(preparing(calling()), Code::HookStarted);
    uncalled
        .seeing(|seen| seen.has_gate = true)
        .becomes(preparing(Request { gate_open: true, ..calling() }), Code::HookStarted);
    uncalled.seeing(|seen| seen.container = HookContainer::BeingCreated).stays();
    uncalled.seeing(|seen| seen.demand = Demand::Untold).stays();
    uncalled.with_hook(json!({"http": null})).stays();
    skipped(called(Via::Delete)).stays();
}

#[test]
fn after_a_drain_the_pod_waits_for_its_node_until_it_restarts() {
    in_drain(over(Via::Drain), Drain::UnderWay).stays();
    in_drain(over(Via::Drain), Drain::Over).becomes(drained(over(Via::Drain)), None);
    in_drain(over(Via::Controller), Drain::Over).stays();

    let after_drain = given(drained(over(Via::Drain))).at(100_000);
    let back = Restoring { cancel_must_succeed: false, ..cancelling(100_000, Reason::Drain) };
    after_drain.stays();
    // It is a sidecar that has restarted.
    after_drain.seeing(|seen| seen.restarts = 1).stays();
    after_drain.seeing(restart).becomes(Phase::Restoring(back), Code::HoldCancelled);
}
