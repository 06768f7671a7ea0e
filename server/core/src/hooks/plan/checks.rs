//! The checks before a hook starts. Each returns what it has to wait for, if anything.

use std::collections::BTreeSet;

use super::pass::Pass;
use crate::facts::{Query, Unknown};
use crate::hooks::hold::{self, Membership, Phase, Progress, Replacement, Request, Via, WaitingFor};
use crate::hooks::observation::Turn;
use crate::hooks::{gate, validation};
use crate::k8s::names::HOOKED;
use crate::k8s::object::{DisruptionBudget, Name, Pod, Resource, Room};
use crate::k8s::selector::Selector;
use crate::text::{Duration, one_line};

pub(super) const SOON: Duration = Duration::from_secs(1);
/// How long an autoscaler has to say that it adds a node for a pod that fits on none.
const TIME_TO_PROMISE_A_NODE: Duration = Duration::from_secs(30);

impl<'a> Pass<'a, '_> {
    /// `replaceFirst`.
    pub(super) fn replacement(&mut self, pod: &Pod, request: &Request) -> Option<Turn> {
        let Pass { workload, hook, pods, cx, .. } = *self;
        if !request.via.is_one_callers() || request.replacement == Some(Replacement::GivenUp) {
            return None;
        } else if request.membership == Membership::Member {
            let claims = self.known(validation::claims(pod, cx))?;
            let skipped = validation::replacement_skipped(workload, hook, &claims);
            self.notice(pod, skipped.clone());
            return skipped.is_none().then_some(Turn::Leave(Membership::Replaced));
        } else if self.known(workload.has_replaced(pod, pods, cx))? {
            return None;
        }
        let is_new = |it: &Pod| it.meta.creation_timestamp.is_some_and(|made| made + SOON >= request.since);
        let unready = pods.iter().filter(|other| other.is_active() && !other.is_ready && is_new(other));
        let late = unready.max_by_key(|other| other.meta.creation_timestamp);
        let name = late.map_or("the replacement".into(), |late| format!("pod {}", Name(&late.meta.name)));
        let gives_up_at = late.and_then(|late| Some(late.unschedulable_since? + TIME_TO_PROMISE_A_NODE));
        self.recheck_by(gives_up_at);
        Some(Turn::NoReplacement(match late.filter(|_| gives_up_at.is_some_and(|time| time <= cx.now)) {
            _ if request.is_due(cx.now) => format!("{name} was not available within {}", hook.timeout),
            Some(late) if self.known(cx.facts.is_node_promised(late)) == Some(false) => {
                format!("{name} fits on no node, and no autoscaler has said that it adds one")
            }
            _ => return Some(Turn::NotYet),
        }))
    }

    /// Those that have a say in an eviction of `pod`.
    fn budgets(&self, pod: &Pod) -> Result<Vec<&'a DisruptionBudget>, Unknown> {
        let all = Query::all(Resource::PodDisruptionBudget).in_namespace(&pod.meta.namespace);
        Ok(self.cx.facts.watched::<DisruptionBudget>(all)?.into_iter().filter(|it| it.covers(pod)).collect())
    }

    /// A dry run reserves nothing, so the pods that are on their way out are counted here.
    pub(super) fn disruption_budget(&mut self, pod: &Pod) -> Option<Turn> {
        let (cx, namespace) = (self.cx, &*pod.meta.namespace);
        for budget in self.known(self.budgets(pod))? {
            let counts = |other: &&Pod| other.is_active() && other.is_ready && budget.covers(other);
            let starting = self.starting.iter().copied().filter(|it| !hold::is_leaving(it));
            let leaving = cx.hooked_pods(Some(namespace)).filter(|it| hold::is_leaving(it));
            let taken = leaving.chain(starting).filter(counts).count();
            // The status can tell that there is no room. But it lags, so only a count can tell that there is.
            let mut room = budget.room().unwrap_or_default();
            if budget.allows_evicting(pod, room, taken) {
                let unhooked = Query::selected(Resource::Pod, namespace, &budget.selector()?.without(HOOKED));
                let all = cx.hooked_pods(Some(namespace)).chain(self.known(cx.facts.list(unhooked))?);
                room = Room::of(all.filter(counts).count(), budget.desired_healthy());
            }
            if !budget.allows_evicting(pod, room, taken) {
                let why = format!("PodDisruptionBudget {} has no room for it", Name(&budget.meta.name));
                return Some(Turn::Blocked(WaitingFor::DisruptionBudget, why));
            }
        }
        None
    }

    pub(super) fn dry_run(&mut self, pod: &Pod, request: &Request) -> Option<Turn> {
        let (cx, is_surplus) = (self.cx, matches!(request.membership, Membership::Surplus(_)));
        // A mark has no way back, a drain removes no such pod, and a surplus has had its dry run.
        if matches!(request.via, Via::Kruise | Via::Drain) || is_surplus {
            return None;
        } else if self.plan.memory.refusal(pod).is_none() {
            self.dry_runs += 1;
            let refusal = self.known(cx.facts.objection(pod, request.via == Via::Eviction))?;
            let refusal = refusal.map(|objection| objection.message.as_str());
            self.plan.memory.note_dry_run(pod, refusal, refusal.map_or(cx.now, |_| request.since), cx.now);
        }
        let why = format!("a dry run of it was refused: {}", one_line(self.plan.memory.refusal(pod)?, 400));
        // Policies run before webhooks, so one that refuses Holdfast has let the controller through, which may
        // delete the pod itself. A webhook's refusal could be for anyone, so that is only tried in the end.
        let end = (request.via == Via::Controller).then(|| request.since + self.hook.abandon_after);
        self.recheck_by(end);
        let is_left = end.is_some_and(|end| end <= cx.now || why.contains("ValidatingAdmissionPolicy"));
        (!is_left).then_some(Turn::Blocked(WaitingFor::DryRun, why))
    }

    /// The checks count pods in the cache, which shows this leader's writes but may not yet show another's.
    pub(super) fn is_cache_current(&mut self) -> bool {
        let (cx, namespace) = (self.cx, &self.workload.meta.namespace);
        if !self.plan.memory.is_cache_current {
            let state = |pod: &'a Pod| (&pod.meta.uid, hold::has_begun(pod), hold::has_left_replica_set(pod));
            let states = |all: Vec<&'a Pod>| all.into_iter().filter(|it| it.is_active()).map(state).collect();
            let live = cx.facts.list(Query::selected(Resource::Pod, namespace, &Selector::has(HOOKED)));
            let cached: BTreeSet<_> = states(cx.hooked_pods(Some(namespace)).collect());
            let is_same = self.known(live).map(|live| states(live) == cached);
            self.plan.memory.is_cache_current = is_same == Some(true);
            // If they differ, the watch event that mends that may be for another workload, or be past already.
            self.recheck_by((is_same == Some(false)).then(|| cx.now + SOON));
        }
        self.plan.memory.is_cache_current
    }

    /// Why the hook cannot take the pod out of service, if it cannot.
    pub(super) fn reason_to_stay(&mut self, pod: &Pod, it: Request, has_hook: bool) -> Option<&'static str> {
        let (via, phase) = (it.via, Phase::Preparing(it, WaitingFor::Delay, Progress::default()));
        // A drain's hooks start with no regard to a budget, though some drainers evict these pods afterwards.
        let objects = |budget: &DisruptionBudget| via == Via::Drain || budget.keeps_unready_pods();
        let budgets = matches!(via, Via::Eviction | Via::Drain).then(|| self.budgets(pod).ok()).flatten();
        if !has_hook || !pod.has_gate {
            return Some("the pod is older than its hook and has no readiness gate");
        } else if self.workload.controller().needs_pod_ready(pod, &phase, self.pods, self.cx) {
            return Some("the pod's controller would go wrong if it were not Ready");
        } else if budgets.into_iter().flatten().any(objects) {
            return Some("the pod's PodDisruptionBudget could refuse to evict it once it is not Ready");
        }
        let finding = self.known(gate::last_endpoint(pod, &self.starting, self.cx)).flatten();
        self.notice(pod, finding.clone());
        let is_last = finding.map(|_| "the pod is the last ready endpoint of a Service");
        is_last.or(self.is_unchecked.then_some("Holdfast could not read whether the pod can be spared"))
    }
}
