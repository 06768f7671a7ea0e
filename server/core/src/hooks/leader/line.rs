//! What depends on the other pods: whose hook may start, and which finished pod its controller may take.

use std::cmp::Reverse;

use foldhash::HashSet;
use jiff::Timestamp;

use super::output::{Plan, SOON};
use super::read::{self, Ahead};
use super::view::View;
use crate::config::Reason;
use crate::engine::{Code, Finding};
use crate::hold::{Membership, Phase, Request, Via};
use crate::hooks::machine::{Demand, Observation, Start, Wait, who_asked};
use crate::hooks::start::{Applicant, Headcount, Outcome, Vacancies, needs_turn};
use crate::k8s::object::Pod;

/// Dry runs in one pass. The pods beyond them are tried in the next.
const MOST_DRY_RUNS: usize = 64;

/// A pod that this pass takes to its next phase.
pub(super) struct Judged<'v> {
    pub(super) pod: &'v Pod,
    pub(super) seen: Observation<'v>,
}

/// `waiting` are pods that wait for their turn and have not changed. Those that are next join `judged`.
pub(super) fn give_turns<'v>(
    judged: &mut Vec<Judged<'v>>,
    waiting: &[&'v Pod],
    view: &View<'v>,
    plan: &mut Plan,
) {
    let mut line = Line::new(judged, waiting, view, plan);
    let already_judged = std::mem::take(judged).into_iter().map(|Judged { pod, seen }| (pod, Some(seen)));
    let may_be_next = waiting.iter().filter(|pod| line.may_be_next(pod)).map(|pod| (*pod, None));
    let mut pods = Vec::from_iter(already_judged.chain(may_be_next));
    pods.sort_by_cached_key(|(pod, _)| place_in_line(pod, view));

    for (pod, seen) in pods {
        let mut seen = match seen {
            Some(seen) => seen,
            None if line.ahead.dry_runs == MOST_DRY_RUNS => {
                plan.recheck_soon();
                continue;
            }
            None if line.may_be_next(pod) => read::observation(pod, view, plan),
            None => continue,
        };
        match pod.hold() {
            _ if seen.demand.is_withdrawn() => {}
            Phase::Requested { request, .. } => seen.start = line.start(pod, request, &seen, plan),
            phase if phase.finish().is_some() || seen.is_stuck => {
                seen.controller_may_take = line.grant(pod, plan)
            }
            _ => {}
        }
        judged.push(Judged { pod, seen });
    }
}

/// Finished pods go first, then any whose failed write may yet be made, and last those that were blocked. Of pods that
/// were asked for at once, the one with the highest number in its name goes first, as controllers that number them do.
fn place_in_line<'p>(pod: &'p Pod, view: &View<'_>) -> impl Ord + use<'p> {
    let failure = view.cx.facts.failed_write(pod, view.cx.now).map(|failure| failure.precedence(view.cx.now));
    let by_hold = pod
        .hold()
        .held()
        .map(|(request, state, step)| (Reverse(state), failure.is_none(), failure, step, request.since));
    (by_hold, Reverse((pod.meta.name.len(), pod.meta.name.as_str())))
}

struct Line<'l, 'v> {
    view: &'l View<'v>,
    free_turns: usize,
    /// How many of those are not free for a caller, since a pod that went has yet to be replaced.
    vacancies: usize,
    ahead: Ahead<'v>,
}

impl<'l, 'v> Line<'l, 'v> {
    fn new(judged: &[Judged<'_>], waiting: &[&Pod], view: &'l View<'v>, plan: &mut Plan) -> Self {
        let holders = judged.iter().filter(|judged| !judged.seen.is_stuck && holds_a_turn(judged.pod, view));
        let holders = Vec::from_iter(holders.map(|judged| judged.pod));
        plan.recheck_by(holders.iter().filter_map(|pod| end_of_turn(pod, view)));
        let concurrency = view.workload.map_or(usize::MAX, |workload| workload.concurrency);
        let turns = view.hook.max_concurrent.map_or(concurrency, |most| most.get() as usize);

        let requests = judged.iter().map(|judged| judged.pod).chain(waiting.iter().copied());
        let requests = Vec::from_iter(requests.filter_map(|pod| pod.hold().request()));
        let has_callers = requests.iter().any(|request| request.via.is_one_callers());
        if has_callers || plan.memory.vacancies.is_in_use() {
            count_vacancies(&holders, view, plan);
        }
        if !has_callers && !plan.memory.vacancies.is_in_use() {
            plan.memory.vacancies = Vacancies::default();
        }
        // No event says that a pod has been Ready for `minReadySeconds`.
        if !view.min_ready().is_zero() && (!requests.is_empty() || plan.memory.vacancies.is_in_use()) {
            let ready_since =
                view.pods.iter().filter(|pod| pod.is_ready).filter_map(|pod| pod.readiness_changed_at);
            plan.recheck_by(ready_since.map(|since| since + view.min_ready() + SOON));
        }
        Self {
            view,
            free_turns: turns.saturating_sub(holders.len()),
            vacancies: plan.memory.vacancies.count(),
            ahead: Ahead::default(),
        }
    }

    /// A quick test by the two checks that most waiting pods fail.
    fn may_be_next(&self, pod: &Pod) -> bool {
        let Some(request) = pod.hold().request() else { return false };
        let reason = match request.via {
            Via::Controller => self.view.controller.wants_gone(pod).ok().flatten(),
            _ => request.reason(),
        };
        let demand = reason.map_or(Demand::Untold, Demand::Hook);
        let has_room = || read::has_room(pod, reason, &self.ahead, self.view);
        self.has_turn(pod, request, &demand) && (request.via != Via::Controller || has_room())
    }

    fn needs_turn(&self, pod: &Pod, request: &Request, demand: &Demand) -> bool {
        let applicant = Applicant {
            request,
            demand,
            is_out_anyway: !pod.is_ready && pod.hold().restoring().is_none(),
            controller_takes_turns: self
                .view
                .workload
                .is_some_and(|workload| workload.traits.controller_takes_turns),
        };
        needs_turn(applicant, self.view.hook)
    }

    fn has_turn(&self, pod: &Pod, request: &Request, demand: &Demand) -> bool {
        let waits_for_vacancies = request.via.is_one_callers() && !request.ends_at_uncordon;
        let taken = if waits_for_vacancies { self.vacancies } else { 0 };
        self.free_turns > taken || !self.needs_turn(pod, request, demand)
    }

    fn start(&mut self, pod: &'v Pod, request: &Request, seen: &Observation<'_>, plan: &mut Plan) -> Start {
        let is_paused = self.view.inputs.starts_no_hooks || self.ahead.dry_runs == MOST_DRY_RUNS;
        if is_paused {
            plan.recheck_soon();
        }
        let waits_for_idle_pods = request.via == Via::Controller && plan.memory.is_asking_for_idle_pods();
        let place = read::Place {
            has_turn: self.has_turn(pod, request, &seen.demand),
            is_paused: is_paused || waits_for_idle_pods,
        };
        let start = match read::start(pod, seen, place, &mut self.ahead, self.view, plan) {
            Outcome::Decided(start) => start,
            // It keeps its place, so that only as many pods are checked as there is room for.
            Outcome::NextInLine | Outcome::Read(_) => {
                self.take_place(pod, request, &seen.demand);
                return Start::Wait(Wait::Reads);
            }
        };
        match &start {
            Start::Go { .. } => self.take_place(pod, request, &seen.demand),
            Start::Skip(_) => self.ahead.starting.push(pod),
            Start::AskForReplacement => self.free_turns = self.free_turns.saturating_sub(1),
            Start::Wait(Wait::Turn | Wait::Room) => {
                let message = format!("{}, and its hook waits for its turn", who_asked(request));
                plan.notice(pod, Some(Finding::progress(Code::DeleteRequested, message)));
            }
            Start::Wait(Wait::ControllersChoice) => {
                plan.memory.controller_chooses = true;
                plan.recheck_soon();
            }
            Start::Wait(Wait::DisruptionBudget(_) | Wait::DryRun(_))
                if request.via == Via::Eviction && self.controller_would_take(pod, plan) =>
            {
                return Start::YieldToController;
            }
            _ => {}
        }
        start
    }

    fn take_place(&mut self, pod: &'v Pod, request: &Request, demand: &Demand) {
        let counts_all_hooks =
            self.view.workload.is_some_and(|workload| workload.traits.controller_takes_turns);
        if counts_all_hooks || request.via.is_one_callers() || self.needs_turn(pod, request, demand) {
            let has_had_its_turn = request.membership == Membership::Replaced;
            self.free_turns = self.free_turns.saturating_sub(usize::from(!has_had_its_turn));
        }
        self.ahead.starting.push(pod);
    }

    /// An eviction may have replaced the controller's request.
    fn controller_would_take(&self, pod: &Pod, plan: &mut Plan) -> bool {
        let is_observed = self.view.workload.is_some_and(|workload| workload.is_observed);
        let reason: Option<Reason> = plan.known(self.view.controller.wants_gone(pod)).flatten();
        is_observed
            && reason.is_some_and(|reason| self.view.hook.runs_for(reason))
            && read::has_room(pod, reason, &self.ahead, self.view)
    }

    /// Whether the controller may take a finished pod that someone else has asked for.
    fn grant(&mut self, pod: &'v Pod, plan: &mut Plan) -> bool {
        let view = self.view;
        let is_someone_elses = pod.hold().request().is_some_and(|request| request.via != Via::Controller);
        let Some(workload) = view.hooked_workload().filter(|_| is_someone_elses) else { return false };
        let Some(reason) = plan.known(view.controller.wants_gone(pod)) else { return false };
        let is_wanted = reason.is_some() || workload.controller.needs_leader(pod, Via::Controller, view.cx);
        let may_go = is_wanted && workload.is_observed && read::has_room(pod, reason, &self.ahead, view);
        let is_granted = may_go
            && (pod.hold().is_granted_to_controller()
                || read::is_cache_current(pod, view, plan) == Some(true));
        self.ahead.starting.extend(is_granted.then_some(pod));
        is_granted
    }
}

fn holds_a_turn(pod: &Pod, view: &View<'_>) -> bool {
    let phase = pod.hold();
    let Some(request) = phase.request().filter(|_| !phase.is_finished_for_drain()) else { return false };
    match request.membership {
        _ if end_of_turn(pod, view).is_some_and(|end| end <= view.cx.now) => false,
        Membership::Replaced if !phase.hook_has_begun() => true,
        _ if !phase.hook_has_begun() => false,
        _ if view.hook.max_concurrent.is_some() => true,
        Membership::Member => true,
        // To its workload a pod is gone once it is not needed, so by default it then holds up no other.
        Membership::Surplus { .. } => false,
        Membership::Replaced => !matches!(view.controller.has_replaced(pod), Ok(true)),
    }
}

/// A pod that cannot stay is never abandoned. If it cannot be removed either, it must not hold up the others for ever.
fn end_of_turn(pod: &Pod, view: &View<'_>) -> Option<Timestamp> {
    let Phase::Finished { request, .. } = pod.hold() else { return None };
    request.must_go.then(|| request.since + view.hook.abandon_after)
}

fn count_vacancies(holders: &[&Pod], view: &View<'_>, plan: &mut Plan) {
    let has_callers_turn = |pod: &&&Pod| {
        pod.hold().request().is_some_and(|request| request.via.is_one_callers() && !request.ends_at_uncordon)
    };
    let is_available = |pod: &&&Pod| {
        let stays = !pod.hold().hook_has_begun() && !pod.has_left_replica_set();
        stays && pod.is_available(view.min_ready(), view.cx.now)
    };
    let active =
        HashSet::from_iter(view.pods.iter().filter(|pod| pod.is_active()).map(|pod| pod.meta.uid.as_str()));
    let pods = Headcount {
        holders: holders.iter().filter(has_callers_turn).map(|pod| pod.meta.uid.clone()).collect(),
        is_still_there: &|uid| active.contains(uid),
        available: view.pods.iter().filter(is_available).count(),
        desired: view.workload.map_or(0, |workload| workload.desired),
    };
    plan.memory.vacancies.update(pods, view.hook.abandon_after, view.cx.now);
    plan.recheck_by(plan.memory.vacancies.next_end());
}
