use super::*;
use crate::hold::Replacement;

fn bobs(via: Via) -> Request {
    Request { requested_by: "bob".into(), ..from(NOW, NOW + ABANDON_AFTER, request(via)) }
}

#[track_caller]
fn asked(phase: Phase, via: Via, expected: Phase) {
    let next = next(&phase, Input::Asked(bobs(via), WaitingFor::Turn), at(NOW));
    assert_eq!(next.phase, expected);
    let event = next.event.expect("a finding");
    assert_eq!(event.code, Code::DeleteRequested);
    assert!(event.message.contains("bob"), "{}", event.message);
}

#[test]
fn a_request_is_recorded_only_if_it_has_less_to_wait_for() {
    use Via::{Controller, Delete, Drain, Eviction, Mark};
    let too_early = Request { order_lost: true, ..over(Drain) };
    let table: [(Phase, &[Via]); 16] = [
        (Phase::InService, &[Controller, Eviction, Drain, Delete]),
        (Phase::Restoring(way_back(0)), &[Controller, Eviction, Drain, Delete]),
        (requested(request(Controller)), &[Eviction, Drain, Delete]),
        (requested(request(Eviction)), &[Drain, Delete]),
        (requested(request(Drain)), &[Delete]),
        (requested(request(Delete)), &[]),
        (requested(request(Mark)), &[]),
        (preparing(called(Controller)), &[]),
        (preparing(called(Eviction)), &[Delete]),
        (preparing(called(Drain)), &[Delete]),
        (preparing(called(Delete)), &[]),
        (finished(over(Eviction)), &[]),
        (finished(too_early.clone()), &[]),
        (drained(over(Drain)), &[]),
        (drained(Request { cancel: None, ..too_early.clone() }), &[]),
        (drained(too_early), &[Drain]),
    ];
    for (phase, expected) in table {
        let recorded = [Controller, Eviction, Drain, Delete].into_iter();
        let recorded = Vec::from_iter(recorded.filter(|via| replaces_present_request(&phase, *via)));
        assert_eq!(recorded, expected, "{phase:?}");
    }
}

#[test]
fn a_request_before_the_hook_takes_the_place_of_the_last() {
    asked(Phase::InService, Via::Delete, requested(bobs(Via::Delete)));
    asked(requested(request(Via::Controller)), Via::Delete, requested(bobs(Via::Delete)));
}

#[test]
fn a_way_back_goes_on_beside_a_new_request() {
    let restoring = cancelling(0, Reason::Eviction);
    let expected = Phase::Requested {
        request: bobs(Via::Delete),
        waiting_for: WaitingFor::Turn,
        restoring: Some(restoring.clone()),
    };
    asked(Phase::Restoring(restoring), Via::Delete, expected);
}

#[test]
fn a_new_request_keeps_what_cannot_be_undone() {
    let replacing = |request| {
        let replacement = Some(Replacement::Requested);
        let request = Request { membership: Membership::Replaced, replacement, ..from(0, TIMEOUT, request) };
        waiting(request, WaitingFor::Replacement)
    };
    asked(replacing(request(Via::Eviction)), Via::Delete, replacing(bobs(Via::Delete)));

    let cannot_stay = |request| requested(must_go(from(0, None, request)));
    asked(cannot_stay(request(Via::Eviction)), Via::Delete, cannot_stay(bobs(Via::Delete)));
}

#[test]
fn a_delete_takes_a_running_hook_over_and_no_uncordon_withdraws_it() {
    let drains = Request { ends_at_uncordon: true, ..called(Via::Eviction) };
    let taken_over = Request { requested_by: "bob".into(), via: Via::Delete, ..called(Via::Eviction) };
    asked(preparing(drains), Via::Delete, preparing(taken_over));
}

#[test]
fn a_mark_takes_a_finished_hook_over_for_good() {
    let marked = Request { requested_by: "bob".into(), via: Via::Mark, deadline: None, ..over(Via::Delete) };
    let next = next(&finished(over(Via::Delete)), Input::Asked(bobs(Via::Mark), WaitingFor::Turn), at(NOW));
    assert_eq!(next.phase, finished(marked));
}

#[test]
fn a_hook_that_ran_too_early_is_taken_back_by_the_next_drain_and_runs_again() {
    let restoring = cancelling(NOW, Reason::Drain);
    let expected = Phase::Requested {
        request: bobs(Via::Drain),
        waiting_for: WaitingFor::Turn,
        restoring: Some(restoring),
    };
    asked(drained(Request { order_lost: true, ..over(Via::Drain) }), Via::Drain, expected);
}
