//! The removal table's cases. Each line is one case, and a failure names its line.

use Removal::{Delete, Evict, Keep, KeepUntil, Read};

use super::*;
use crate::config::Reason;
use crate::hold::{Membership, Request, Via};
use crate::hooks::fact::Fact::{Known, Unknown, Unread};
use crate::hooks::fixtures::{ABANDON_AFTER, at, over};
use crate::hooks::kinds::Deleter;
use crate::hooks::machine::{Demand, Withdrawal};

const WITHDRAWN: &Demand = &Demand::Withdrawn(Withdrawal::Uncordoned);

/// A pod whose hook ended at 0, and whose removal is still wanted. It is 10 s later.
fn pod(request: &Request) -> Situation<'_> {
    Situation {
        request,
        demand: &Demand::Hook(Reason::Rollout),
        hook: HookState::OverSince(at(0)),
        now: at(10),
        has_finished: false,
        is_overridden: false,
        has_owner: true,
        has_unknown_controller: false,
        is_marked: false,
        is_carried_out: request.via.is_one_callers(),
        is_granted_to_controller: false,
        is_guarded: Known(false),
        deleter: Known(Deleter::Holdfast),
        confirmed_reason: Known(Some(Reason::Rollout)),
    }
}

#[track_caller]
fn row(pod: Situation<'_>, expected: Removal) {
    assert_eq!(decide(&pod), expected);
}

#[test]
fn a_callers_request_is_repeated_as_it_was_made() {
    let (delete, eviction) = (over(Via::Delete), over(Via::Eviction));
    row(pod(&delete), Delete(Cause::AbsentCaller));
    row(pod(&eviction), Evict(Cause::AbsentCaller));
    row(pod(&over(Via::Other)), Evict(Cause::AbsentCaller));
    row(Situation { now: at(9), ..pod(&delete) }, KeepUntil(at(10)));
    row(
        Situation { hook: HookState::StuckSince(at(0)), now: at(100), ..pod(&delete) },
        Delete(Cause::AbsentCaller),
    );

    row(Situation { hook: HookState::NotOver, ..pod(&delete) }, Keep);
    row(Situation { demand: WITHDRAWN, ..pod(&delete) }, Keep);
    row(Situation { demand: &Demand::Unknown, ..pod(&delete) }, Keep);
    row(Situation { is_carried_out: false, ..pod(&delete) }, Keep);
    row(Situation { has_owner: false, ..pod(&delete) }, Keep);
    row(Situation { now: at(ABANDON_AFTER), ..pod(&delete) }, Keep);
    row(pod(&over(Via::Drain)), Keep);
    row(pod(&over(Via::Mark)), Keep);
}

#[test]
fn a_pod_is_deleted_for_its_controller_only_if_live_reads_confirm_the_reason() {
    let (rollout, drain) = (over(Via::Controller), over(Via::Drain));
    row(pod(&rollout), Delete(Cause::Controller(Reason::Rollout)));
    row(Situation { deleter: Unknown, ..pod(&rollout) }, Delete(Cause::Controller(Reason::Rollout)));
    row(
        Situation { is_granted_to_controller: true, ..pod(&drain) },
        Delete(Cause::Controller(Reason::Rollout)),
    );
    row(Situation { deleter: Unread, ..pod(&rollout) }, Read(Question::Deleter));
    row(Situation { confirmed_reason: Unread, ..pod(&rollout) }, Read(Question::ConfirmedReason));

    row(Situation { hook: HookState::NotOver, ..pod(&rollout) }, Keep);
    row(Situation { deleter: Known(Deleter::Controller), ..pod(&rollout) }, Keep);
    row(Situation { deleter: Known(Deleter::ControllerAfterOtherHook), ..pod(&rollout) }, Keep);
    row(Situation { confirmed_reason: Unknown, ..pod(&rollout) }, Keep);
    row(Situation { confirmed_reason: Known(None), ..pod(&rollout) }, Keep);
    row(Situation { confirmed_reason: Known(Some(Reason::NodeChange)), ..pod(&rollout) }, Keep);
    row(pod(&Request { is_left_to_caller: true, ..rollout }), Keep);
}

#[test]
fn a_surplus_goes_once_its_replica_set_has_stopped_asking_for_it() {
    let surplus = Request { membership: Membership::Surplus { place: 2 }, ..over(Via::Controller) };
    let impatient = Request { deadline: Some(at(10)), ..surplus.clone() };
    let asked_for = |request| Situation { deleter: Known(Deleter::HoldfastAfterController), ..pod(request) };
    row(pod(&surplus), Delete(Cause::Surplus));
    row(Situation { deleter: Unread, ..pod(&surplus) }, Read(Question::Deleter));
    row(asked_for(&surplus), KeepUntil(at(30)));
    row(Situation { now: at(30), ..asked_for(&surplus) }, Delete(Cause::Surplus));
    row(asked_for(&impatient), Delete(Cause::Surplus));
    row(Situation { demand: WITHDRAWN, ..pod(&surplus) }, Keep);
    row(Situation { hook: HookState::NotOver, ..pod(&surplus) }, Keep);

    let overridden = |request| Situation { hook: HookState::NotOver, is_overridden: true, ..pod(request) };
    let member = over(Via::Controller);
    row(overridden(&surplus), Delete(Cause::Surplus));
    row(overridden(&member), Keep);
}

#[test]
fn a_pod_with_no_way_back_goes_though_nobody_wants_that_any_more() {
    let must_go = |via| Request { must_go: true, ..over(via) };
    let (rollout, eviction) = (must_go(Via::Controller), must_go(Via::Eviction));
    let unwanted = |request| Situation { demand: WITHDRAWN, ..pod(request) };
    row(unwanted(&rollout), Delete(Cause::CannotStay));
    row(unwanted(&eviction), Evict(Cause::CannotStay));
    row(
        Situation { hook: HookState::NotOver, is_overridden: true, ..pod(&rollout) },
        Delete(Cause::CannotStay),
    );
    row(Situation { is_guarded: Unread, ..pod(&rollout) }, Read(Question::IsGuarded));

    row(Situation { hook: HookState::NotOver, ..pod(&rollout) }, Keep);
    row(Situation { is_guarded: Known(true), ..pod(&rollout) }, Keep);
    row(Situation { is_guarded: Unknown, ..pod(&rollout) }, Keep);
    row(Situation { has_owner: false, ..pod(&rollout) }, Keep);
    row(Situation { is_marked: true, ..pod(&rollout) }, Keep);
}

#[test]
fn a_pod_that_has_stopped_for_good_is_deleted_only_if_no_controller_would() {
    let (member, left) =
        (over(Via::Delete), Request { membership: Membership::Replaced, ..over(Via::Delete) });
    row(
        Situation { has_finished: true, hook: HookState::NotOver, ..pod(&left) },
        Delete(Cause::FailedOutsideReplicaSet),
    );
    row(Situation { has_finished: true, ..pod(&member) }, Keep);
}

#[test]
fn each_cause_has_its_words() {
    let table = [
        (Cause::Controller(Reason::NodeChange), "node"),
        (Cause::Controller(Reason::ScaleDown), "scaled down"),
        (Cause::Controller(Reason::Rollout), "rolling update"),
        (Cause::AbsentCaller, "caller"),
        (Cause::CannotStay, "no way back"),
    ];
    for (cause, words) in table {
        assert!(cause.to_string().contains(words), "{cause}");
    }
}

#[test]
fn an_operators_pod_that_exits_in_its_hook_is_still_deleted_for_its_caller() {
    let (delete, eviction) = (over(Via::Delete), over(Via::Eviction));
    let exited = |request| Situation {
        has_finished: true,
        has_unknown_controller: true,
        hook: HookState::NotOver,
        ..pod(request)
    };
    row(exited(&delete), Delete(Cause::AbsentCaller));
    row(exited(&eviction), Keep);
    row(Situation { has_owner: false, ..exited(&delete) }, Keep);
    row(Situation { is_carried_out: false, ..exited(&delete) }, Keep);
}
