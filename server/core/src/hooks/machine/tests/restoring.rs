use super::*;

fn cancel_has(state: CancelState, restoring: Restoring) -> Given {
    given(Phase::Restoring(restoring)).seeing(move |seen| seen.cancel = state.clone())
}

fn failed() -> CancelState {
    CancelState::Failed {
        message: "gave up".into(),
        told: Some(Reason::Rollout),
        membership: Membership::Replaced,
    }
}

/// The hook that Holdfast starts for a pod that cannot stay.
fn replacing(reason: Option<Reason>, membership: Membership) -> Phase {
    let request =
        Request { requested_by: "holdfast".into(), cancel: None, reason, membership, ..called(Via::Delete) };
    preparing(must_go(running_from_now(request)))
}

#[test]
fn the_cancel_comes_first() {
    let required = || cancelling(0, Reason::Rollout);
    let optional = Restoring { cancel_must_succeed: false, ..required() };
    let done = || Phase::Restoring(way_back(NOW));
    cancel_has(CancelState::UnderWay, required()).at(299).stays();
    cancel_has(CancelState::UnderWay, required())
        .at(300)
        .becomes(Phase::Restoring(cancelling(300, Reason::Rollout)), None);
    cancel_has(CancelState::Succeeded, required()).becomes(done(), None);
    cancel_has(failed(), required())
        .becomes(replacing(Some(Reason::Rollout), Membership::Replaced), Code::CancelFailed);
    let evicted = CancelState::Failed {
        message: "gave up".into(),
        told: Some(Reason::Eviction),
        membership: Membership::Member,
    };
    assert_eq!(
        cancel_has(evicted, required()).next().phase.request().map(|request| request.via),
        Some(Via::Eviction)
    );
    cancel_has(failed(), optional).becomes(done(), Code::CancelFailed);
}

#[test]
fn a_pod_is_in_service_once_its_controller_can_have_seen_it_available() {
    let restoring = given(Phase::Restoring(way_back(0)));
    let ready_since = |time| restoring.seeing(move |seen| seen.ready_since = Some(at(time)));
    restoring.is_looked_at(&[300]);
    restoring.at(299).stays();
    restoring.at(300).becomes(Phase::InService, None);
    ready_since(-100).is_looked_at(&[10]);
    ready_since(20).is_looked_at(&[30]);
    ready_since(20).at(30).becomes(Phase::InService, None);
    ready_since(295).is_looked_at(&[300]);
    ready_since(20).seeing(|seen| seen.min_ready = seconds(7)).is_looked_at(&[37]);
}

#[test]
fn the_way_back_allows_for_min_ready_seconds() {
    let slow = |given: Given| given.seeing(|seen| seen.min_ready = seconds(7));
    let longer = |since| Restoring { deadline: at(since + 307), ..way_back(since) };
    slow(given(Phase::Restoring(way_back(0)))).becomes(Phase::Restoring(longer(0)), None);
    slow(cancel_has(CancelState::Succeeded, cancelling(0, Reason::Delete)))
        .becomes(Phase::Restoring(longer(NOW)), None);
}

#[test]
fn the_way_back_goes_on_beside_a_new_request() {
    let beside = |restoring| Phase::Requested {
        request: request(Via::Controller),
        waiting_for: WaitingFor::Turn,
        restoring,
    };
    given(beside(Some(cancelling(0, Reason::Delete))))
        .seeing(|seen| seen.cancel = CancelState::Succeeded)
        .becomes(beside(Some(way_back(NOW))), None);
    given(beside(Some(way_back(0)))).at(300).becomes(beside(None), None);
}

#[test]
fn a_hold_that_was_taken_off_by_hand_is_cleaned_up() {
    let gate_closed = |seen: &mut Observation<'_>| seen.is_gate_closed = true;
    given(Phase::InService).stays();
    given(Phase::InService).seeing(gate_closed).becomes(Phase::Restoring(way_back(NOW)), None);
    given(Phase::InService)
        .seeing(|seen| seen.home = Home::Gone)
        .becomes(replacing(None, Membership::Replaced), Code::PodCannotStay);
    given(preparing(called(Via::Delete))).seeing(gate_closed).stays();
}
