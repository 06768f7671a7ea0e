//! Putting one pod to the removal table, and reading what that asks for.

use jiff::Timestamp;

use super::demand::refusal_by_guards;
use crate::config::Reason;
use crate::hold::{Membership, Phase, Request, Via};
use crate::hooks::fact::Fact;
use crate::hooks::kinds::{Deleter, has_unknown_controller, is_marked_by_controller};
use crate::hooks::leader::output::Plan;
use crate::hooks::leader::view::View;
use crate::hooks::machine::{Demand, Observation, Start, is_carried_out};
use crate::hooks::marks;
use crate::hooks::removal::{self as table, Cause, HookState, Question, Situation};
use crate::k8s::names::HOOKED;
use crate::k8s::object::Pod;
use crate::rules::protect;

/// A removal that Holdfast makes now.
#[derive(Clone, Copy)]
pub(crate) struct Removal {
    pub(crate) is_eviction: bool,
    pub(crate) cause: Cause,
}

pub(crate) fn removal(
    pod: &Pod,
    seen: &Observation<'_>,
    view: &View<'_>,
    plan: &mut Plan,
) -> Option<Removal> {
    let phase = pod.hold();
    let request = phase.request()?;
    // A controller would wait for ever for a hook whose start cannot be recorded.
    let would_start =
        request.via == Via::Controller && matches!(seen.start, Start::Go { .. } | Start::Skip(_));
    let unrecorded = would_start.then(|| marks::not_recorded(pod, view.hook, view.cx)).flatten();
    let hook = hook_state(phase, seen, unrecorded.is_some(), view.cx.now);
    let is_granted_to_controller =
        seen.controller_may_take && (phase.is_granted_to_controller() || seen.is_stuck);
    let situation =
        Situation { is_granted_to_controller, ..situation(pod, request, &seen.demand, hook, view) };
    let removal = ask_table(pod, situation, view, plan)?;
    plan.notices
        .extend(view.workload.zip(unrecorded).map(|(workload, finding)| (workload.target(), finding)));
    Some(removal)
}

fn hook_state(phase: &Phase, seen: &Observation<'_>, cannot_be_started: bool, now: Timestamp) -> HookState {
    match phase {
        Phase::Finished { request, .. } | Phase::Drained { request, .. } if seen.is_stuck => {
            HookState::StuckSince(request.since)
        }
        Phase::Finished { request, .. } | Phase::Drained { request, .. } => {
            HookState::OverSince(request.since)
        }
        Phase::Preparing { request, .. } if seen.is_stuck => {
            HookState::StuckSince(request.deadline.unwrap_or(now))
        }
        Phase::Requested { .. } if cannot_be_started => HookState::StuckSince(now),
        _ => HookState::NotOver,
    }
}

/// It may have lost its hold, but not its owner references.
pub(crate) fn removal_of_finished_pod(pod: &Pod, view: &View<'_>, plan: &mut Plan) -> Option<Removal> {
    let membership = if pod.has_left_replica_set() { Membership::Replaced } else { Membership::Member };
    let request = Request { membership, ..pod.hold().request().cloned().unwrap_or_default() };
    ask_table(pod, situation(pod, &request, &Demand::Unknown, HookState::NotOver, view), view, plan)
}

fn situation<'a>(
    pod: &Pod,
    request: &'a Request,
    demand: &'a Demand,
    hook: HookState,
    view: &View<'_>,
) -> Situation<'a> {
    Situation {
        request,
        demand,
        hook,
        now: view.cx.now,
        has_finished: pod.is_finished(),
        is_overridden: pod.meta.label(HOOKED) == Some("false"),
        has_owner: pod.meta.controller.is_some() || pod.has_left_replica_set(),
        has_unknown_controller: has_unknown_controller(pod),
        is_marked: is_marked_by_controller(pod),
        is_carried_out: is_carried_out(request, view.hook),
        is_granted_to_controller: false,
        is_guarded: Fact::Unread,
        deleter: Fact::Unread,
        confirmed_reason: Fact::Unread,
    }
}

fn ask_table(pod: &Pod, mut situation: Situation<'_>, view: &View<'_>, plan: &mut Plan) -> Option<Removal> {
    loop {
        match table::decide(&situation) {
            table::Removal::Keep => return None,
            table::Removal::KeepUntil(time) => {
                plan.recheck_by([time]);
                return None;
            }
            table::Removal::Delete(cause) => return Some(Removal { is_eviction: false, cause }),
            table::Removal::Evict(cause) => return Some(Removal { is_eviction: true, cause }),
            table::Removal::Read(Question::IsGuarded) => {
                let refusal = plan.known(refusal_by_guards(pod, situation.request, view.cx));
                situation.is_guarded = refusal.map(|refusal| refusal.is_some()).into();
                // A protection can end by the clock.
                plan.recheck_by(protect::end_of_protection(pod, view.cx));
            }
            table::Removal::Read(Question::Deleter) => {
                situation.deleter = view.controller.deleter(pod).ok().into()
            }
            table::Removal::Read(Question::ConfirmedReason) => {
                situation.confirmed_reason = confirmed_reason(pod, view, plan).into()
            }
        }
    }
}

/// `None` if that cannot be told.
fn confirmed_reason(pod: &Pod, view: &View<'_>, plan: &mut Plan) -> Option<Option<Reason>> {
    let live = view.live(pod, plan).filter(|live| live.workload.is_observed)?;
    let Some(reason) = plan.known(live.controller.wants_gone(pod))? else { return Some(None) };
    let is_holdfasts = plan.known(live.controller.deleter(pod))? == Deleter::Holdfast;
    Some(is_holdfasts.then_some(reason))
}
