//! The start checks' cases. Each line is one case, and a failure names its line.

use std::sync::LazyLock;

use serde_json::json;

use super::*;
use crate::config::{Hook, Reason};
use crate::hold::{Membership, Request};
use crate::hooks::fact::Fact::{Known, Unknown, Unread};
use crate::hooks::fixtures::{ABANDON_AFTER, at, hook, hook_with, request};

const SURPLUS: Membership = Membership::Surplus { place: 2 };
const GO: Outcome = go_as(Membership::Member, false, None);
const LEFT_TO_CALLER: Outcome = go_as(Membership::Member, true, None);

static HOOK: LazyLock<Hook> = LazyLock::new(hook);

const fn go_as(
    membership: Membership,
    is_left_to_caller: bool,
    stays_ready: Option<&'static str>,
) -> Outcome {
    Outcome::Decided(Start::Go { membership, is_left_to_caller, stays_ready })
}

fn waits(wait: Wait) -> Outcome {
    Outcome::Decided(Start::Wait(wait))
}

fn refused(by: Objector) -> Fact<Option<Objection>> {
    Known(Some(Objection { by, message: "no".into() }))
}

/// A pod that passes every check.
fn pod(request: &Request) -> Candidate<'_> {
    Candidate {
        request,
        waiting_for: WaitingFor::Turn,
        hook: &HOOK,
        demand: &Demand::Hook(Reason::Rollout),
        container: HookContainer::Running { restarts: 0, unready: None },
        now: at(5),
        is_restored: true,
        starts_are_paused: false,
        has_turn: true,
        reads_have_long_failed: false,
        other_pods: Unread,
        controller_has_room: Known(true),
        replacement: Unread,
        full_budget: Known(None),
        objection: Known(None),
        overrules_controller: Known(false),
        membership: Known(Membership::Member),
        is_cache_current: Known(true),
        stays_ready: Unread,
    }
}

#[track_caller]
fn row(pod: Candidate<'_>, expected: Outcome) {
    assert_eq!(decide(&pod), expected);
}

#[test]
fn any_hook_waits_for_its_reason_for_an_earlier_cancel_and_for_its_turn() {
    let delete = request(Via::Delete);
    row(pod(&delete), GO);
    row(Candidate { demand: &Demand::Unknown, ..pod(&delete) }, waits(Wait::Reads));
    row(Candidate { starts_are_paused: true, ..pod(&delete) }, waits(Wait::Reads));
    row(Candidate { is_restored: false, ..pod(&delete) }, waits(Wait::EarlierCancel));
    // A pod that has no turn costs no request.
    row(Candidate { has_turn: false, objection: Unread, ..pod(&delete) }, waits(Wait::Turn));
}

#[test]
fn a_hook_needs_a_container_and_a_pod_with_none_needs_no_turn() {
    let (delete, rollout) = (request(Via::Delete), request(Via::Controller));
    let skipped = |absence| Outcome::Decided(Start::Skip(absence));
    let creating = |waiting_for, now| Candidate {
        container: HookContainer::BeingCreated,
        waiting_for,
        now: at(now),
        ..pod(&delete)
    };
    row(creating(WaitingFor::Turn, 30), waits(Wait::Container));
    row(creating(WaitingFor::Container, 9), waits(Wait::Container));
    row(creating(WaitingFor::Container, 10), skipped(Absence::NotRunning));

    let container = HookContainer::BeingCreated;
    row(Candidate { container, controller_has_room: Known(false), ..pod(&rollout) }, waits(Wait::Room));

    let container = HookContainer::Absent(Absence::NodeIsDown);
    row(Candidate { container, has_turn: false, ..pod(&delete) }, skipped(Absence::NodeIsDown));
    row(Candidate { container, controller_has_room: Known(false), ..pod(&rollout) }, waits(Wait::Room));
}

#[test]
fn only_a_controllers_request_waits_for_its_room() {
    let (delete, rollout) = (request(Via::Delete), request(Via::Controller));
    let room = |request, controller_has_room| Candidate { controller_has_room, ..pod(request) };
    row(room(&rollout, Unread), Outcome::Read(Question::ControllerHasRoom));
    row(room(&rollout, Known(true)), GO);
    row(room(&rollout, Known(false)), waits(Wait::Room));
    row(room(&rollout, Unknown), waits(Wait::Room));
    row(room(&delete, Known(false)), GO);
}

#[test]
fn only_an_eviction_waits_for_a_disruption_budget() {
    let (delete, eviction) = (request(Via::Delete), request(Via::Eviction));
    let budget = |request, full_budget| Candidate { full_budget, ..pod(request) };
    row(budget(&eviction, Unread), Outcome::Read(Question::FullBudget));
    row(budget(&eviction, Known(None)), GO);
    row(budget(&eviction, Known(Some("web".into()))), waits(Wait::DisruptionBudget("web".into())));
    row(budget(&delete, Known(Some("web".into()))), GO);
}

#[test]
fn a_hook_that_is_to_be_last_waits_for_the_other_pods() {
    let drain = request(Via::Drain);
    let last = |other_pods| Candidate { waiting_for: WaitingFor::OtherPods, other_pods, ..pod(&drain) };
    row(last(Unread), Outcome::Read(Question::OtherPods));
    row(last(Unknown), waits(Wait::Reads));
    row(last(Known(OtherPods::AwaitedUntil(at(9)))), waits(Wait::OtherPods { until: at(9) }));
    row(last(Known(OtherPods::HaveLeft)), Outcome::Decided(Start::OtherPodsHaveLeft));
    row(
        last(Known(OtherPods::Overdue("web".into()))),
        Outcome::Decided(Start::GiveUpOnOtherPods("web".into())),
    );
}

#[test]
fn replace_first_is_for_a_callers_removal() {
    use ReplacementState::{Available, Hopeless, Impossible, NotAskedFor, Starting};
    let hook = &hook_with(json!({"replaceFirst": true}));
    let (delete, rollout) = (request(Via::Delete), request(Via::Controller));
    let given_up = Request { replacement: Some(Replacement::GivenUp), ..request(Via::Delete) };
    let with = |request, replacement| Candidate { hook, replacement, ..pod(request) };
    row(with(&delete, Unread), Outcome::Read(Question::Replacement));
    row(with(&delete, Known(NotAskedFor)), Outcome::Decided(Start::AskForReplacement));
    row(with(&delete, Known(Starting)), waits(Wait::Replacement));
    row(
        with(&delete, Known(Hopeless("full".into()))),
        Outcome::Decided(Start::GiveUpOnReplacement("full".into())),
    );
    row(with(&delete, Known(Available)), GO);
    row(with(&delete, Known(Impossible)), GO);
    row(with(&given_up, Unread), GO);
    row(with(&rollout, Unread), GO);
    row(Candidate { demand: &Demand::NoHook(None), ..with(&delete, Unread) }, GO);
}

#[test]
fn no_hook_starts_for_a_removal_that_would_be_refused() {
    let [delete, rollout, drain, mark] = [Via::Delete, Via::Controller, Via::Drain, Via::Mark].map(request);
    let surplus = Request { membership: SURPLUS, ..request(Via::Controller) };
    let dry_run = |request, objection, now| Candidate { objection, now: at(now), ..pod(request) };
    let blocked = || waits(Wait::DryRun("no".into()));
    row(dry_run(&delete, Unread, 0), Outcome::Read(Question::Objection));
    row(dry_run(&delete, refused(Objector::Webhook), ABANDON_AFTER), blocked());
    row(dry_run(&rollout, refused(Objector::Webhook), ABANDON_AFTER - 1), blocked());
    row(dry_run(&rollout, refused(Objector::Webhook), ABANDON_AFTER), LEFT_TO_CALLER);
    row(dry_run(&delete, refused(Objector::Policy), 0), LEFT_TO_CALLER);
    row(dry_run(&drain, Unread, 0), GO);
    row(dry_run(&mark, Unread, 0), GO);
    row(dry_run(&surplus, Unread, 0), GO);
}

#[test]
fn a_pod_that_its_controller_has_to_delete_stays_a_member_and_is_the_controllers_choice() {
    let (delete, rollout) = (request(Via::Delete), request(Via::Controller));
    let leaving = |request, membership| Candidate { membership: Known(membership), ..pod(request) };
    let barred = |pod| Candidate { objection: refused(Objector::Policy), ..pod };
    let overruling = |pod| Candidate { overrules_controller: Known(true), ..pod };
    row(leaving(&rollout, SURPLUS), go_as(SURPLUS, false, None));
    row(barred(leaving(&rollout, SURPLUS)), LEFT_TO_CALLER);
    row(barred(leaving(&delete, Membership::Replaced)), go_as(Membership::Replaced, true, None));

    row(overruling(barred(pod(&rollout))), waits(Wait::ControllersChoice));
    row(overruling(pod(&rollout)), GO);
    row(overruling(barred(pod(&delete))), LEFT_TO_CALLER);
}

#[test]
fn a_failed_read_delays_a_hook_but_not_for_ever() {
    let (eviction, rollout) = (request(Via::Eviction), request(Via::Controller));
    let hook = &hook_with(json!({"replaceFirst": true}));
    let at_last = |pod| Candidate { reads_have_long_failed: true, ..pod };
    row(Candidate { membership: Unread, ..pod(&eviction) }, Outcome::Read(Question::Membership));
    row(Candidate { is_cache_current: Unread, ..pod(&eviction) }, Outcome::Read(Question::IsCacheCurrent));
    row(at_last(Candidate { is_cache_current: Known(false), ..pod(&eviction) }), Outcome::NextInLine);
    row(at_last(Candidate { objection: Unknown, ..pod(&rollout) }), LEFT_TO_CALLER);
    for unread in [
        Candidate { hook, replacement: Unknown, ..pod(&eviction) },
        Candidate { full_budget: Unknown, ..pod(&eviction) },
        Candidate { objection: Unknown, ..pod(&eviction) },
        Candidate { membership: Unknown, ..pod(&eviction) },
        Candidate { is_cache_current: Unknown, ..pod(&eviction) },
    ] {
        row(unread.clone(), Outcome::NextInLine);
        row(at_last(unread), GO);
    }
}

#[test]
fn the_gate_closes_only_if_that_is_known_to_do_no_harm() {
    let (delete, hook) = (request(Via::Delete), &hook_with(json!({"markPodNotReady": true})));
    let gated = |stays_ready| Candidate { hook, stays_ready, ..pod(&delete) };
    let stays = |why| go_as(Membership::Member, false, Some(why));
    let unchecked = || stays("Holdfast could not read whether the pod can be spared");
    row(gated(Unread), Outcome::Read(Question::StaysReady { is_left_to_caller: false }));
    row(gated(Known(None)), GO);
    row(gated(Known(Some("it is needed"))), stays("it is needed"));
    row(gated(Unknown), unchecked());
    row(Candidate { objection: Unknown, reads_have_long_failed: true, ..gated(Known(None)) }, unchecked());
}
