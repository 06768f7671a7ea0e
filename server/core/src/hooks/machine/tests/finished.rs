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
fn a_drain_takes_over_a_callers_finished_hook() {
    let drains = |via| finished(Request { via: Via::Drain, ..over(via) });
    let deleted = in_drain(over(Via::Delete), Drain::UnderWay);
    deleted.is_looked_at(&[ABANDON_AFTER, 20]);
    deleted.at(19).stays();
    deleted.at(20).becomes(drains(Via::Delete), None);
    deleted.with_hook(json!({"removeAfterHook": false})).at(0).becomes(drains(Via::Delete), None);

    in_drain(over(Via::Controller), Drain::UnderWay).at(20).stays();
    in_drain(must_go(over(Via::Delete)), Drain::UnderWay).is_looked_at(&[ABANDON_AFTER]);
    given(finished(over(Via::Delete))).at(20).stays();
}

#[test]
fn after_a_drain_the_pod_waits_for_its_node_until_it_restarts() {
    in_drain(over(Via::Drain), Drain::UnderWay).stays();
    in_drain(over(Via::Drain), Drain::Over).becomes(drained(over(Via::Drain)), None);
    in_drain(over(Via::Controller), Drain::Over).stays();

    let after_drain = given(drained(over(Via::Drain))).at(100_000);
    let back = Restoring { cancel_must_succeed: false, ..cancelling(100_000, Reason::Drain) };
    after_drain.stays();
    after_drain.seeing(|seen| seen.restarts = 1).becomes(Phase::Restoring(back), Code::HoldCancelled);
}
