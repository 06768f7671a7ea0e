//! The one transition that depends on other pods: from `DeleteRequested` to `PreparingDelete`.

use std::cell::OnceCell;
use std::collections::BTreeSet;

use super::pass::{Pass, Request};
use super::transition::is_stuck;
use crate::config::Reason;
use crate::engine::{Code, Finding};
use crate::facts::{Query, Unknown, WatchKind};
use crate::hooks::hold::{self, Hold, Replacement, State, Via, WaitingFor};
use crate::hooks::workload::{Budget, is_being_replaced};
use crate::hooks::{call, gate, marks, steps, validation};
use crate::k8s::names::HOOKED;
use crate::k8s::object::{DisruptionBudget, Name, Pod, Resource, Room};
use crate::k8s::selector::Selector;
use crate::text::{Duration, one_line};

/// What may keep a hook from starting, the cheapest first.
const CHECKS: [Check; 6] =
    [last_hook_undone, concurrency, controllers_budget, replacement, disruption_budget, dry_run];

type Check = for<'a> fn(&Request<'a>, &mut Starts<'a, '_, '_>) -> Result<Verdict, Unknown>;

enum Verdict {
    Pass,
    NotItsTurn,
    /// Its replacement has to be available first.
    NotReplaced,
    /// The removal would be refused after the hook.
    Blocked(WaitingFor, String),
}

/// Dry runs in one pass. The pods beyond them are tried in the next, which follows at once.
const MOST_DRY_RUNS: usize = 64;
const SOON: Duration = Duration::from_secs(1);

/// The hooks that start in one pass.
struct Starts<'a, 'p, 's> {
    pass: &'s mut Pass<'a, 'p>,
    /// How many more hooks may run, before these.
    slots: usize,
    budget: OnceCell<Budget<'a>>,
    /// The pods in the namespace whose hooks have begun, as a budget can cover several workloads.
    begun: Vec<&'a Pod>,
    starting: Vec<&'a Pod>,
    dry_runs: usize,
}

pub(super) fn hooks<'a>(mut waiting: Vec<Request<'a>>, pass: &mut Pass<'a, '_>) {
    if waiting.is_empty() {
        return;
    }
    let (cx, workload) = (pass.cx, pass.workload);
    // No event says that a pod has been Ready for `minReadySeconds`.
    for pod in pass.pods.iter().filter(|pod| pod.is_ready && !pod.is_available(workload.min_ready, cx.now)) {
        pass.recheck_by(pod.readiness_changed_at.map(|since| since + workload.min_ready + SOON));
    }
    let has_had_turn = |pod| {
        let is_drained = |hold: &Hold| (hold.via, hold.state) == (Via::Drain, State::ReadyToDelete);
        matches!(Hold::read(pod, cx.now), Ok(Some(hold)) if is_drained(&hold) || is_stuck(pod, &hold, pass))
    };
    let hooked = cx.facts.all_cached::<Pod>(WatchKind::HookedPods, Some(&workload.meta.namespace));
    let begun: Vec<_> = hooked.filter(|pod| pod.is_active() && hold::has_begun(pod)).collect();
    let has_turn = |pod: &Pod| pod.is_active() && (hold::has_begun(pod) || is_being_replaced(pod));
    let running = pass.pods.iter().filter(|pod| has_turn(pod) && !has_had_turn(pod)).count();
    let most = pass.hook.max_concurrent.map_or(workload.concurrency, |most| most.get() as usize);
    let slots = most.saturating_sub(running);
    let mut starts =
        Starts { pass, slots, budget: OnceCell::new(), begun, starting: Vec::new(), dry_runs: 0 };

    // Pods that were found blocked go last.
    waiting.sort_by_key(|Request { pod, hold, .. }| (hold.waiting_for, hold.since, &pod.meta.name));
    for request in &waiting {
        if starts.dry_runs == MOST_DRY_RUNS {
            let has_got_on = !starts.pass.plan.effects.is_empty();
            return starts.pass.plan.recheck = Some(if has_got_on { cx.now } else { cx.now + SOON });
        }
        starts.consider(request);
    }
}

/// Otherwise `http.cancel` could arrive after the next hook's call.
fn last_hook_undone<'a>(request: &Request<'a>, _: &mut Starts<'a, '_, '_>) -> Result<Verdict, Unknown> {
    Ok(if call::is_cancel_due(request.pod) { Verdict::NotItsTurn } else { Verdict::Pass })
}

fn concurrency<'a>(request: &Request<'a>, starts: &mut Starts<'a, '_, '_>) -> Result<Verdict, Unknown> {
    let Pass { workload, hook, .. } = *starts.pass;
    let needs_no_turn = match request.reason {
        // The controller removes all such pods at once, and does nothing else until it has.
        Some(Reason::NodeChange) => true,
        Some(_) => workload.controller.limits_itself() && hook.max_concurrent.is_none(),
        None if request.hold.via == Via::Drain => hook.max_concurrent.is_none(),
        None => is_being_replaced(request.pod),
    };
    Ok(if needs_no_turn || starts.starting.len() < starts.slots {
        Verdict::Pass
    } else {
        Verdict::NotItsTurn
    })
}

fn controllers_budget<'a>(
    request: &Request<'a>,
    starts: &mut Starts<'a, '_, '_>,
) -> Result<Verdict, Unknown> {
    let Pass { workload, pods, cx, .. } = *starts.pass;
    // As with the controller, replacing a pod that is unready already costs nothing. But a hold that has just
    // ended leaves a sound pod unready for a moment.
    let is_free = !request.pod.is_ready_but_for_gate && !workload.controller.limits_itself();
    if is_free || matches!(request.reason, None | Some(Reason::NodeChange)) {
        return Ok(Verdict::Pass);
    }
    let can_spare = starts.budget.get_or_init(|| workload.controller.budget(pods, cx));
    Ok(if can_spare(request.pod, &starts.starting) { Verdict::Pass } else { Verdict::NotItsTurn })
}

fn replacement<'a>(
    Request { pod, hold, .. }: &Request<'a>,
    starts: &mut Starts<'a, '_, '_>,
) -> Result<Verdict, Unknown> {
    let Pass { workload, hook, pods, cx, .. } = *starts.pass;
    if !hook.replace_first || hold.via == Via::Controller || hold.replacement == Some(Replacement::GivenUp) {
        return Ok(Verdict::Pass);
    }
    if is_being_replaced(pod) {
        return Ok(if workload.controller.is_whole(pods, cx) { Verdict::Pass } else { Verdict::NotReplaced });
    }
    let Some(finding) = validation::replacement_skipped(workload, hook, &validation::claims(pod, cx)?) else {
        return Ok(Verdict::NotReplaced);
    };
    starts.pass.plan.notices.push((pod.target(), finding));
    Ok(Verdict::Pass)
}

/// A dry run reserves nothing, so the pods that are preparing are counted here.
fn disruption_budget<'a>(request: &Request<'a>, starts: &mut Starts<'a, '_, '_>) -> Result<Verdict, Unknown> {
    let (pod, facts) = (request.pod, starts.pass.cx.facts);
    if request.hold.via != Via::Eviction {
        return Ok(Verdict::Pass);
    }
    for budget in starts.budgets(request)? {
        let leaving = starts.begun.iter().chain(&starts.starting);
        let leaving = leaving.filter(|other| other.is_ready && budget.covers(other)).count();
        let has_room = |room| budget.allows_evicting(pod, room, leaving);
        // The status can tell that there is no room. But it lags, so only a count can tell that there is.
        let counted = || {
            let selector = budget.selector().map(|selector| selector.without(HOOKED)).unwrap_or_default();
            let query = Query::all(Resource::Pod).in_namespace(&pod.meta.namespace).matching(&selector);
            let hooked = facts.all_cached::<Pod>(WatchKind::HookedPods, Some(&pod.meta.namespace));
            let pods = hooked.filter(|other| budget.covers(other)).chain(facts.list(query)?);
            Ok(Room::of(
                pods.filter(|other| other.is_active() && other.is_ready).count(),
                budget.desired_healthy(),
            ))
        };
        if !has_room(budget.room().unwrap_or_default()) || !has_room(counted()?) {
            let why = format!("PodDisruptionBudget {} has no room for it", Name(&budget.meta.name));
            return Ok(Verdict::Blocked(WaitingFor::DisruptionBudget, why));
        }
    }
    Ok(Verdict::Pass)
}

fn dry_run<'a>(
    Request { pod, hold, .. }: &Request<'a>,
    starts: &mut Starts<'a, '_, '_>,
) -> Result<Verdict, Unknown> {
    let (cx, memory) = (starts.pass.cx, &mut starts.pass.plan.memory);
    let refusal = match memory.refusal(pod) {
        // A mark has no way back, and a drain removes no such pod, so their hooks run whatever comes after.
        _ if matches!(hold.via, Via::Kruise | Via::Drain) => None,
        Some(remembered) => Some(remembered.to_owned()),
        None => {
            starts.dry_runs += 1;
            let refusal = cx.facts.objection(pod, hold.via == Via::Eviction)?;
            memory.note_dry_run(pod, refusal, if refusal.is_some() { hold.since } else { cx.now }, cx.now);
            refusal.map(String::from)
        }
    };
    Ok(refusal.map_or(Verdict::Pass, |message| {
        Verdict::Blocked(
            WaitingFor::DryRun,
            format!("a dry run of it was refused: {}", one_line(&message, 400)),
        )
    }))
}

impl<'a> Starts<'a, '_, '_> {
    fn consider(&mut self, request: &Request<'a>) {
        let skips_failed_checks = self.pass.plan.memory.has_failed_for_long(self.pass.hook, self.pass.cx.now);
        let mut is_checked = true;
        for check in CHECKS {
            let verdict = check(request, self);
            match self.pass.known(verdict) {
                Some(Verdict::Pass) => {}
                Some(Verdict::NotItsTurn) => return,
                Some(Verdict::NotReplaced) => return self.replace(request),
                Some(Verdict::Blocked(waiting_for, why)) => return self.block(request, waiting_for, &why),
                None => is_checked = false,
            }
        }
        if is_checked || skips_failed_checks {
            let is_current = self.is_cache_current();
            if is_current.unwrap_or(skips_failed_checks) {
                self.start(request, is_checked && is_current.is_some());
            }
        }
        // Either way it keeps its place, so that only as many pods are checked as there is room for.
        self.slots += usize::from(is_being_replaced(request.pod));
        self.starting.push(request.pod);
    }

    /// The checks count pods in the cache, which shows this leader's writes but may not yet show another's.
    fn is_cache_current(&mut self) -> Option<bool> {
        if !self.pass.plan.memory.is_cache_current {
            let (facts, namespace) = (self.pass.cx.facts, &self.pass.workload.meta.namespace);
            let query = Query::all(Resource::Pod).in_namespace(namespace).matching(&Selector::has(HOOKED));
            let live = self.pass.known(facts.list::<Pod>(query))?;
            let state = |pod: &'a Pod| pod.is_active().then(|| (&pod.meta.uid, hold::has_begun(pod)));
            let live: BTreeSet<_> = live.into_iter().filter_map(state).collect();
            let cached = facts.all_cached::<Pod>(WatchKind::HookedPods, Some(namespace));
            let cached: BTreeSet<_> = cached.filter_map(state).collect();
            // If they differ, the watch event that mends that may be for another workload, or be past already.
            self.pass.plan.memory.is_cache_current = live == cached;
            self.pass.recheck_by((live != cached).then(|| self.pass.cx.now + SOON));
        }
        Some(self.pass.plan.memory.is_cache_current)
    }

    /// Those that may have a say in the request.
    fn budgets(&self, Request { pod, hold, .. }: &Request<'_>) -> Result<Vec<&'a DisruptionBudget>, Unknown> {
        if !matches!(hold.via, Via::Eviction | Via::Drain) {
            return Ok(Vec::new());
        }
        let query = Query::all(Resource::PodDisruptionBudget).in_namespace(&pod.meta.namespace);
        let mut budgets = self.pass.cx.facts.watched::<DisruptionBudget>(query)?;
        budgets.retain(|budget| budget.covers(pod));
        Ok(budgets)
    }

    fn replace(&mut self, Request { pod, hold, .. }: &Request<'a>) {
        let Pass { hook, cx, .. } = *self.pass;
        if is_being_replaced(pod) {
            return self.pass.hold(pod, &Hold { waiting_for: WaitingFor::Replacement, ..hold.clone() }, None);
        }
        let hold = Hold { replacement: Some(Replacement::Requested), ..hold.clone() };
        let hold = hold.enter(State::DeleteRequested, WaitingFor::Replacement, Some(hook.timeout), cx.now);
        let message =
            format!("the pod serves on until its replacement is available, for up to {}", hook.timeout);
        self.pass.hold(pod, &hold, Some(Finding::progress(Code::ReplacementRequested, message)));
        self.slots = self.slots.saturating_sub(1);
    }

    fn block(&mut self, Request { pod, hold, .. }: &Request<'a>, waiting_for: WaitingFor, why: &str) {
        // An eviction may have replaced the controller's request, which nothing that refuses evictions holds up.
        let workload = self.pass.workload;
        if hold.via == Via::Eviction
            && workload.is_observed
            && let Some(reason @ Some(_)) =
                self.pass.known(workload.controller.removal_reason(pod, self.pass.cx))
            && reason.is_some_and(|reason| self.pass.hook.runs_for(reason))
        {
            let hold = Hold {
                via: Via::Controller,
                reason: None,
                deadline: None,
                waiting_for: WaitingFor::Turn,
                ..hold.clone()
            };
            let request = Request { pod, hold, reason };
            if matches!(controllers_budget(&request, self), Ok(Verdict::Pass)) {
                return self.pass.hold(pod, &request.hold, None);
            }
        }
        let event = Finding::warning(Code::RemovalBlocked, format!("the hook is not started, as {why}"));
        self.pass.hold(pod, &Hold { waiting_for, ..hold.clone() }, Some(event));
    }

    fn start(&mut self, request: &Request<'a>, is_checked: bool) {
        let (Request { pod, hold, reason }, Pass { workload, hook, cx, .. }) = (request, &*self.pass);
        let (workload, hook, cx) = (*workload, *hook, *cx);
        if let Some(finding) = marks::not_recorded(pod, hook, cx).filter(|_| reason.is_some()) {
            // The controller may not ask again for minutes.
            if let Some(Some(reason)) = self.pass.confirmed_reason(pod)
                && self.pass.may_delete(pod, reason)
            {
                self.pass.plan.notices.push((workload.target(), finding));
                self.pass.delete(pod, reason);
            }
            return;
        }
        let stays = hook.mark_pod_not_ready.then(|| self.reason_to_stay(request, is_checked)).flatten();
        let hold = Hold {
            reason: reason.or(hold.reason),
            keeps_gate_open: stays.is_some() && pod.has_gate,
            ..hold.clone()
        };
        let hold = hold.enter(State::PreparingDelete, WaitingFor::Delay, Some(hook.timeout), cx.now);
        let hold = Hold { waiting_for: steps::first(pod, &hold, hook), ..hold };
        let note = stays.map(|why| format!("; {why}, so it stays in its Services")).unwrap_or_default();
        let message = format!("started the preDelete hook, which has {}{note}", hook.timeout);
        self.pass.hold(pod, &hold, Some(Finding::progress(Code::HookStarted, message)));
    }

    /// Why the hook cannot take the pod out of service, if it cannot.
    fn reason_to_stay(&mut self, request: &Request<'a>, is_checked: bool) -> Option<&'static str> {
        let pod = request.pod;
        if !pod.has_gate {
            return Some("the pod is older than its hook and has no readiness gate");
        }
        let Pass { workload, pods, cx, .. } = *self.pass;
        if request.reason.is_some() && workload.controller.needs_it_ready(pod, pods, cx) {
            return Some("the pod's controller would not ask for it again once it is not Ready");
        }
        // Under such a budget the API server evicts a Ready pod, but not the same pod once it is unready.
        let needs_it_ready = |budget: &&DisruptionBudget| {
            // A drain's hooks start with no regard to a budget, and some drainers evict these pods afterwards.
            request.hold.via == Via::Drain
                || !budget.lets_unready_pods_go(Room::of(budget.desired_healthy(), budget.desired_healthy()))
        };
        if self.budgets(request).is_ok_and(|budgets| budgets.iter().any(needs_it_ready)) {
            return Some("the pod's PodDisruptionBudget could refuse to evict it once it is not Ready");
        }
        match self.pass.known(gate::last_endpoint(pod, &self.starting, self.pass.cx)) {
            Some(None) if is_checked => None,
            Some(Some(finding)) => {
                self.pass.plan.notices.push((pod.target(), finding));
                Some("the pod is the last ready endpoint of a Service")
            }
            _ => Some("Holdfast could not read whether the pod can be spared"),
        }
    }
}
