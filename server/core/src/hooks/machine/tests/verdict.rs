use Verdict::{Admit, AskTheHook, Refuse, RefuseAndRecord};

use super::*;

const ASKERS: [Asker; 4] = [Asker::Controller, Asker::Drain, Asker::Deletion, Asker::Eviction];

/// `expected` is in the order of [`ASKERS`].
#[track_caller]
fn row(phase: &Phase, now: i64, expected: [Verdict; 4]) {
    assert_eq!(ASKERS.map(|asker| admits(phase, asker, &|| OnTimeout::Proceed, at(now))), expected);
}

#[test]
fn before_the_hook() {
    let delete = requested(request(Via::Delete));
    let surplus =
        requested(Request { membership: Membership::Surplus { place: 2 }, ..request(Via::Controller) });
    row(&Phase::InService, 0, [AskTheHook; 4]);
    row(&requested(request(Via::Controller)), 100_000, [AskTheHook; 4]);
    row(&delete, ABANDON_AFTER + 29, [AskTheHook; 4]);
    // No leader has dropped the request.
    row(&delete, ABANDON_AFTER + 30, [AskTheHook, Admit, Admit, Admit]);
    row(&surplus, 0, [Refuse; 4]);
}

#[test]
fn during_the_hook() {
    let (rollout, eviction) = (preparing(called(Via::Controller)), preparing(called(Via::Eviction)));
    row(&rollout, TIMEOUT, [Refuse; 4]);
    row(&rollout, TIMEOUT + 1, [Admit; 4]);
    row(&eviction, TIMEOUT, [Refuse, Refuse, RefuseAndRecord, Refuse]);
    row(&eviction, TIMEOUT + 299, [Refuse, Admit, Admit, Admit]);
    row(&eviction, TIMEOUT + 300, [Admit; 4]);
    row(
        &preparing(Request { on_timeout: Some(OnTimeout::Hold), ..called(Via::Delete) }),
        100_000,
        [Refuse; 4],
    );
}

#[test]
fn a_hold_of_the_first_release_times_out_as_its_hook_says() {
    let phase = preparing(Request { on_timeout: None, ..called(Via::Delete) });
    assert_eq!(admits(&phase, Asker::Deletion, &|| OnTimeout::Proceed, at(100)), Admit);
    assert_eq!(admits(&phase, Asker::Deletion, &|| OnTimeout::Hold, at(100)), Refuse);
}

#[test]
fn after_the_hook() {
    let delete = finished(over(Via::Delete));
    let granted = Phase::Finished {
        request: over(Via::Delete),
        finish: Finish { controller_may_take: true, ..ANSWERED },
    };
    let left = Request { membership: Membership::Replaced, ..over(Via::Controller) };
    row(&finished(over(Via::Controller)), 0, [Admit, Refuse, Admit, Admit]);
    row(&finished(left), 0, [Refuse, Refuse, Admit, Admit]);
    row(&granted, 0, [Admit, Refuse, Admit, Admit]);
    row(&delete, ABANDON_AFTER + 29, [Refuse, Refuse, Admit, Admit]);
    row(&delete, ABANDON_AFTER + 30, [Refuse, Admit, Admit, Admit]);
    row(&delete, ABANDON_AFTER + 300, [Admit; 4]);
    row(&finished(must_go(over(Via::Delete))), 0, [Admit; 4]);
    row(&drained(over(Via::Drain)), 0, [Refuse, Admit, Admit, Admit]);
    row(
        &drained(Request { order_lost: true, ..over(Via::Drain) }),
        0,
        [Refuse, RefuseAndRecord, Admit, Admit],
    );
}

#[test]
fn on_the_way_back() {
    row(&Phase::Restoring(way_back(0)), 299, [RefuseAndRecord, AskTheHook, AskTheHook, AskTheHook]);
    row(&Phase::Restoring(way_back(0)), 300, [AskTheHook; 4]);
}
