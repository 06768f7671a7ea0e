use super::*;

#[test]
fn a_forged_deadline_is_cut_to_what_the_administrator_allows() {
    let forged = |request| from(0, 1_000_000, request);
    let delete = || request(Via::Delete);
    let replacing = |request| waiting(request, WaitingFor::Replacement);
    given(preparing(forged(called(Via::Delete))))
        .becomes(preparing(from(0, 3600, called(Via::Delete))), None);
    given(replacing(forged(delete()))).becomes(replacing(from(0, 3600, delete())), None);
    given(requested(forged(delete()))).becomes(requested(from(0, NOW + 3600, delete())), None);
    given(finished(forged(over(Via::Delete))))
        .becomes(finished(from(0, NOW + 3600, over(Via::Delete))), None);
}

#[test]
fn a_hold_follows_its_hook_and_its_controller() {
    let delete = || called(Via::Delete);
    let running = given(preparing(delete()));
    running
        .with_hook(hold_on_timeout())
        .becomes(preparing(Request { on_timeout: Some(OnTimeout::Hold), ..delete() }), None);
    running
        .seeing(|seen| seen.must_stay_ready = true)
        .becomes(preparing(Request { gate_open: true, ..delete() }), None);
    given(preparing(Request { gate_open: true, ..delete() })).stays();
    given(preparing(Request { gate_open: true, ..delete() }))
        .seeing(|seen| seen.must_stay_ready = true)
        .stays();
    given(preparing(Request { membership: Membership::Replaced, ..delete() }))
        .seeing(|seen| seen.must_rejoin = true)
        .becomes(preparing(delete()), None);
    given(preparing(Request { reason: None, ..called(Via::Controller) }))
        .seeing(|seen| seen.demand = Demand::Hook(Reason::Rollout))
        .becomes(preparing(called(Via::Controller)), None);

    given(preparing(Request { cancel: cancel(None), ..delete() })).becomes(preparing(delete()), None);
    running.with_hook(no_cancel()).stays();

    let granted = Phase::Finished {
        request: over(Via::Delete),
        finish: Finish { controller_may_take: true, ..ANSWERED },
    };
    given(finished(over(Via::Delete)))
        .seeing(|seen| seen.controller_may_take = true)
        .becomes(granted.clone(), None);
    given(granted).becomes(finished(over(Via::Delete)), None);
}

#[test]
fn a_corrected_cancel_reaches_a_pod_on_its_way_back_unless_the_pod_lacks_its_port() {
    let stored = |given: Given| given.next().phase.cancel().expect("a cancel").json.clone();
    let corrected = json!({"http": {"port": 80, "cancel": {"path": "/corrected"}}});
    for phase in [Phase::Restoring(cancelling(0, Reason::Rollout)), preparing(called(Via::Controller))] {
        let given = || given(phase.clone()).with_hook(corrected.clone());
        assert!(stored(given()).contains("/corrected") && stored(given()).contains("rollout"));
        assert_eq!(stored(given().seeing(|seen| seen.lacks_port = true)), phase.cancel().unwrap().json);
    }
}

#[test]
fn a_call_that_an_earlier_release_made_counts_as_begun() {
    let has_begun = |given: Given| given.next().phase.request().expect("a request").call_has_begun();
    let old = || started(Via::Delete);
    let running =
        |waiting_for| given(Phase::Preparing { request: old(), waiting_for, progress: Progress::default() });
    assert!(has_begun(running(WaitingFor::Http)));
    assert!(has_begun(running(WaitingFor::Handlers)));
    assert!(!has_begun(running(WaitingFor::Delay)));
    assert!(!has_begun(running(WaitingFor::Handlers).with_hook(json!({"http": null}))));
    assert!(!has_begun(given(requested(request(Via::Delete)))));

    let ended = |request, finish| given(Phase::Finished { request, finish });
    let has_stopped = |given: Given| given.seeing(|seen| seen.container = HookContainer::BeingCreated);
    assert!(has_begun(ended(old(), Finish::default())));
    assert!(has_begun(has_stopped(ended(old(), Finish { was_called: true, ..Finish::CUT_SHORT }))));
    assert!(has_begun(has_stopped(ended(Request { cancel: cancel(None), ..old() }, Finish::CUT_SHORT))));
    assert!(!has_begun(has_stopped(ended(old(), Finish::CUT_SHORT))));
    assert!(!has_begun(ended(old(), Finish::default()).with_hook(json!({"reasons": ["rollout"]}))));
    assert!(!has_begun(ended(old(), Finish::default()).with_hook(json!({"http": null}))));
    assert!(!has_begun(ended(request(Via::Controller), Finish::default())));
}
