//! The cases for who takes turns, and for how long a turn lasts.

use serde_json::json;

use super::*;
use crate::hooks::fixtures::{at, hook, hook_with, request, seconds};

fn pod(request: &Request) -> Applicant<'_> {
    Applicant {
        request,
        demand: &Demand::Hook(Reason::Rollout),
        is_out_anyway: false,
        controller_takes_turns: false,
    }
}

#[track_caller]
fn row(pod: Applicant<'_>, by_default: bool, with_max_concurrent: bool) {
    assert_eq!(needs_turn(pod, &hook()), by_default);
    assert_eq!(needs_turn(pod, &hook_with(json!({"maxConcurrent": 1}))), with_max_concurrent);
}

#[test]
fn callers_take_turns_unless_their_pods_are_going_out_anyway() {
    let eviction = request(Via::Eviction);
    row(pod(&request(Via::Delete)), true, true);
    row(pod(&eviction), true, true);
    row(Applicant { is_out_anyway: true, ..pod(&eviction) }, false, true);
    row(pod(&Request { ends_at_uncordon: true, ..request(Via::Eviction) }), false, true);
    row(pod(&request(Via::Drain)), false, true);
    row(pod(&Request { membership: Membership::Replaced, ..request(Via::Eviction) }), false, false);
    row(Applicant { demand: &Demand::NoHook(None), ..pod(&eviction) }, false, false);
}

#[test]
fn a_controller_that_keeps_its_own_budget_takes_no_turns() {
    let rollout = request(Via::Controller);
    let eager = Applicant { controller_takes_turns: true, ..pod(&rollout) };
    row(pod(&rollout), false, true);
    row(eager, true, true);
    row(Applicant { is_out_anyway: true, ..eager }, false, true);
    row(Applicant { demand: &Demand::Hook(Reason::NodeChange), ..eager }, false, false);
    row(pod(&request(Via::Mark)), true, true);
}

/// A moment in a workload's life. Each letter is a pod.
struct Moment {
    time: i64,
    holders: &'static str,
    gone: &'static str,
    available: usize,
    desired: usize,
    vacancies: usize,
}

const QUIET: Moment = Moment { time: 0, holders: "", gone: "", available: 3, desired: 3, vacancies: 0 };
const A_HAS_A_TURN: Moment = Moment { holders: "a", available: 2, ..QUIET };
const A_HAS_GONE: Moment = Moment { gone: "a", available: 2, vacancies: 1, ..QUIET };

#[track_caller]
fn story(moments: &[Moment]) -> Vacancies {
    let mut vacancies = Vacancies::default();
    for (index, moment) in moments.iter().enumerate() {
        let Moment { available, desired, .. } = *moment;
        let holders = moment.holders.chars().map(String::from).collect();
        let is_still_there = &|uid: &str| !moment.gone.contains(uid);
        vacancies.update(
            Headcount { holders, is_still_there, available, desired },
            seconds(60),
            at(moment.time),
        );
        assert_eq!(vacancies.count(), moment.vacancies, "moment {index}");
    }
    vacancies
}

#[test]
fn a_turn_lasts_until_the_pods_replacement_is_available() {
    assert!(!story(&[QUIET]).is_in_use());
    assert!(story(&[A_HAS_A_TURN]).is_in_use());
    assert!(story(&[A_HAS_A_TURN, A_HAS_GONE]).is_in_use());
    assert!(!story(&[A_HAS_A_TURN, A_HAS_GONE, A_HAS_GONE, QUIET]).is_in_use());
    // The replacement came during the hook, or the pod was kept.
    story(&[A_HAS_A_TURN, Moment { holders: "a", ..QUIET }, Moment { gone: "a", ..QUIET }]);
    story(&[A_HAS_A_TURN, Moment { available: 2, ..QUIET }]);
}

#[test]
fn a_turn_ends_in_time_or_with_a_scale_down_if_no_replacement_comes() {
    assert_eq!(
        story(&[A_HAS_A_TURN, A_HAS_GONE, Moment { time: 59, ..A_HAS_GONE }]).next_end(),
        Some(at(60))
    );
    story(&[A_HAS_A_TURN, A_HAS_GONE, Moment { time: 60, vacancies: 0, ..A_HAS_GONE }]);
    story(&[A_HAS_A_TURN, A_HAS_GONE, Moment { desired: 2, vacancies: 0, ..A_HAS_GONE }]);
}

#[test]
fn a_pod_that_was_broken_before_is_no_vacancy() {
    let one_broken = |moment: Moment| Moment { available: moment.available - 1, ..moment };
    story(&[QUIET, one_broken(QUIET), one_broken(A_HAS_A_TURN), one_broken(A_HAS_GONE), one_broken(QUIET)]);
}

#[test]
fn each_pod_that_has_gone_is_one_vacancy() {
    let both = Moment { holders: "ab", available: 1, ..QUIET };
    let first_gone = Moment { holders: "b", available: 1, ..A_HAS_GONE };
    let both_gone = Moment { time: 10, gone: "ab", available: 1, vacancies: 2, ..QUIET };
    let one_back = Moment { time: 20, gone: "ab", ..A_HAS_GONE };
    assert_eq!(story(&[both, first_gone, both_gone, one_back]).next_end(), Some(at(70)));
}
