//! Putting one pod to the start checks, and reading what they ask for.

use super::budget::Budgets;
use super::{currency, other_pods, replacement};
use crate::config::Reason;
use crate::facts::Objection;
use crate::hold::{Phase, Request, Via};
use crate::hooks::container::HookContainer;
use crate::hooks::fact::Fact;
use crate::hooks::gate;
use crate::hooks::leader::output::Plan;
use crate::hooks::leader::view::View;
use crate::hooks::machine::{Demand, Observation};
use crate::hooks::start::{Candidate, Outcome, Question, TIME_TO_BE_CREATED, decide};
use crate::k8s::object::Pod;

/// What the pods that are ahead in the line have taken in this pass.
#[derive(Default)]
pub(crate) struct Ahead<'v> {
    /// Their hooks start, or their controller is granted them.
    pub(crate) starting: Vec<&'v Pod>,
    pub(crate) dry_runs: usize,
    budgets: Budgets,
}

#[derive(Clone, Copy)]
pub(crate) struct Place {
    pub(crate) has_turn: bool,
    pub(crate) is_paused: bool,
}

/// A controller removes the pods of nodes that no longer fit all at once, whatever its budget.
pub(crate) fn has_room(pod: &Pod, reason: Option<Reason>, ahead: &Ahead<'_>, view: &View<'_>) -> bool {
    reason == Some(Reason::NodeChange) || view.controller.has_room_for(pod, &ahead.starting)
}

/// What the checks decide once they have all that they ask for.
pub(crate) fn start(
    pod: &Pod,
    seen: &Observation<'_>,
    place: Place,
    ahead: &mut Ahead<'_>,
    view: &View<'_>,
    plan: &mut Plan,
) -> Outcome {
    let Phase::Requested { request, waiting_for, .. } = pod.hold() else { return Outcome::NextInLine };
    let now = view.cx.now;
    if seen.container == HookContainer::BeingCreated {
        plan.recheck_by([request.since + TIME_TO_BE_CREATED]);
    }
    let mut candidate = Candidate {
        request,
        waiting_for: *waiting_for,
        hook: view.hook,
        demand: &seen.demand,
        container: seen.container,
        now,
        is_restored: !pod.hold().awaits_cancel() && (!pod.has_gate || pod.in_service == Some(true)),
        starts_are_paused: place.is_paused,
        has_turn: place.has_turn,
        reads_have_long_failed: plan.memory.has_failed_for(view.patience_with_reads(), now),
        other_pods: Fact::Unread,
        controller_has_room: Fact::Unread,
        replacement: Fact::Unread,
        full_budget: Fact::Unread,
        objection: Fact::Unread,
        overrules_controller: Fact::Unread,
        membership: Fact::Unread,
        is_cache_current: Fact::Unread,
        stays_ready: Fact::Unread,
    };
    loop {
        match decide(&candidate) {
            Outcome::Read(question) => answer(question, pod, &mut candidate, ahead, view, plan),
            outcome => return outcome,
        }
    }
}

fn answer(
    question: Question,
    pod: &Pod,
    candidate: &mut Candidate<'_>,
    ahead: &mut Ahead<'_>,
    view: &View<'_>,
    plan: &mut Plan,
) {
    let Candidate { request, demand, .. } = *candidate;
    let controller = &view.controller;
    match question {
        Question::OtherPods => candidate.other_pods = other_pods::state(pod, request, view, plan).into(),
        Question::ControllerHasRoom => {
            candidate.controller_has_room = Fact::Known(has_room(pod, demand.reason(), ahead, view))
        }
        Question::Replacement => candidate.replacement = replacement::state(pod, request, view, plan).into(),
        Question::FullBudget => {
            candidate.full_budget = ahead.budgets.without_room_for(pod, &ahead.starting, view, plan).into()
        }
        Question::Objection => candidate.objection = objection(pod, request, ahead, view, plan).into(),
        Question::OverrulesController => {
            candidate.overrules_controller = Fact::Known(controller.overrules_controller())
        }
        // A controller's pod counts as surplus only with the reason that makes it so.
        Question::Membership if request.via == Via::Controller && demand.reason().is_none() => {
            candidate.membership = Fact::Known(request.membership)
        }
        Question::Membership => {
            candidate.membership = plan.known(controller.membership_in_hook(pod, request, view.hook)).into()
        }
        Question::IsCacheCurrent => {
            candidate.is_cache_current = currency::is_cache_current(pod, view, plan).into()
        }
        Question::StaysReady { is_left_to_caller } => {
            let request = Request { is_left_to_caller, ..request.clone() };
            candidate.stays_ready = why_it_stays_ready(pod, &request, demand, ahead, view, plan).into();
        }
    }
}

/// A refusal is remembered, and asked about again only from time to time.
fn objection(
    pod: &Pod,
    request: &Request,
    ahead: &mut Ahead<'_>,
    view: &View<'_>,
    plan: &mut Plan,
) -> Option<Option<Objection>> {
    let now = view.cx.now;
    if plan.memory.objection(pod).is_none() {
        ahead.dry_runs += 1;
        let objection = plan.known(view.cx.facts.objection(pod, request.via == Via::Eviction))?;
        plan.memory.note_dry_run(pod, objection, objection.map_or(now, |_| request.since), now);
    }
    let objection = plan.memory.objection(pod).cloned();
    if objection.is_some() {
        plan.recheck_by([request.since + view.hook.abandon_after]);
    }
    Some(objection)
}

/// `None` if that cannot be told.
fn why_it_stays_ready(
    pod: &Pod,
    request: &Request,
    demand: &Demand,
    ahead: &Ahead<'_>,
    view: &View<'_>,
    plan: &mut Plan,
) -> Option<Option<&'static str>> {
    let why = if matches!(demand, Demand::NoHook(_)) || !pod.has_gate {
        "the pod is older than its hook and has no readiness gate"
    } else if view.controller.needs_ready(pod, request) {
        "the pod's controller would go wrong if it were not Ready"
    } else if Budgets::could_refuse_once_unready(pod, request.via, view) {
        "the pod's PodDisruptionBudget could refuse to evict it once it is not Ready"
    } else if plan.known(gate::would_move_sessions(pod, view.hook, view.cx))? {
        "the pod is behind a Service with a UDP port, whose live sessions would move to another pod"
    } else if let Some(finding) = plan.known(gate::last_endpoint(pod, &ahead.starting, view.cx))? {
        plan.notice(pod, Some(finding));
        "the pod is the last ready endpoint of a Service"
    } else {
        return Some(None);
    };
    Some(Some(why))
}
