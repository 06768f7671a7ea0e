//! The hold's state machine: the next transition of each pod of a hooked DaemonSet.

use std::collections::BTreeSet;

use super::{Plan, pods_of};
use crate::config::{Hook, OnTimeout};
use crate::engine::{Code, Context, Effect, Finding, Write};
use crate::facts::Unknown;
use crate::hooks::flaws;
use crate::hooks::guard::can_answer;
use crate::hooks::hold::{self, Hold, State, Via, WaitingFor};
use crate::hooks::marks::Marks;
use crate::hooks::motive::{self, Motive};
use crate::hooks::steps::{self, CallId};
use crate::hooks::turns::Waiting;
use crate::k8s::names::{HOOKED, STATE};
use crate::k8s::object::{DaemonSet, Pod};
use crate::k8s::selector::Selector;
use crate::text::Duration;

pub(super) struct Pass<'a, 'p> {
    pub(super) set: &'p DaemonSet,
    pub(super) hook: &'p Hook,
    pub(super) answered: &'a BTreeSet<CallId>,
    pub(super) cx: Context<'a>,
    pub(super) plan: &'p mut Plan,
}

/// Whether the request behind a hold still stands.
enum Wanted {
    Yes(Option<Motive>),
    No(&'static str),
    CannotTell,
}

impl<'a> Pass<'a, '_> {
    pub(super) fn advance_all(&mut self, pods: &[&'a Pod]) {
        let waiting: Vec<_> =
            pods.iter().filter(|pod| pod.is_active()).filter_map(|pod| self.advance(pod)).collect();
        self.give_turns(waiting, pods);

        // Kruise waits for a failed pod's hook like any other's, and starts no replacement meanwhile.
        let is_dead = |pod: &&&Pod| pod.is_finished() && !pod.meta.is_terminating();
        for pod in pods.iter().filter(is_dead).filter(|pod| hold::is_marked_by_kruise(pod)) {
            self.write(pod, Marks::at_rest(Some("false")), None);
        }
    }

    pub(super) fn adopt(&mut self, unmarked: &[&Pod]) {
        let planned: BTreeSet<_> = self.plan.effects.iter().map(|effect| effect.target.uid.clone()).collect();
        for pod in unmarked.iter().filter(|pod| pod.is_active() && !planned.contains(&pod.meta.uid)) {
            self.write(pod, Marks::at_rest(Some("true")), None);
        }
    }

    /// The DaemonSet's own pods among those that `selector` picks now.
    pub(super) fn list(&mut self, selector: &Selector) -> Vec<&'a Pod> {
        let listed = self.cx.facts.list::<Pod>(pods_of(self.set).matching(selector));
        let mut pods = self.known(listed).unwrap_or_default();
        pods.retain(|pod| pod.meta.is_controlled_by(&self.set.meta));
        pods
    }

    /// Plans the pod's next write, unless it is only waiting for its turn.
    fn advance(&mut self, pod: &'a Pod) -> Option<Waiting<'a>> {
        let is_kruises = hold::is_marked_by_kruise(pod);
        let hold = Hold::read(pod, self.cx.now);
        if pod.meta.label(HOOKED) == Some("false") {
            // That is also how a Kruise hook ends, and then the pod stays out of service until Kruise takes it.
            if !(is_kruises && matches!(hold, Ok(Some(Hold { state: State::ReadyToDelete, .. })))) {
                let event = Finding::progress(
                    Code::HoldCancelled,
                    format!("{HOOKED} is \"false\", which skips the hook"),
                );
                self.write(pod, Marks::at_rest(Some("false")), pod.meta.label(STATE).map(|_| event));
            }
            return None;
        }
        match hold {
            Err(error) => self.release(pod, hold::unreadable(pod, &error)),
            Ok(None) if is_kruises => {
                let hold = Hold::requested("kruise", Via::Kruise, self.hook.abandon_after, self.cx.now);
                let event =
                    Finding::progress(Code::DeleteRequested, "Kruise has marked this pod for deletion");
                self.hold(pod, &hold, Some(event));
            }
            Ok(None) => self.write(pod, Marks::at_rest(Some("true")), None),
            // Kruise's mark takes over a hold that someone else began.
            Ok(Some(hold)) if is_kruises && hold.via != Via::Kruise => {
                let deadline = hold.deadline.filter(|_| hold.state == State::PreparingDelete);
                self.hold(pod, &Hold { via: Via::Kruise, deadline, ..hold }, None);
            }
            Ok(Some(hold)) => return self.advance_hold(pod, hold),
        }
        None
    }

    fn advance_hold(&mut self, pod: &'a Pod, hold: Hold) -> Option<Waiting<'a>> {
        self.plan.recheck_by(hold.deadline.filter(|deadline| self.cx.now < *deadline));
        let can_answer = can_answer(pod, self.cx);
        let is_abandoned = hold.is_due(self.cx.now);
        match (hold.state, self.wanted(pod, &hold)) {
            (_, Wanted::No(why)) => self.release(pod, Finding::progress(Code::HoldCancelled, why)),

            (State::PreparingDelete, _) if can_answer => self.run_hook(pod, &hold),
            (State::PreparingDelete, _) => self.skip_hook(pod, &hold),

            (State::DeleteRequested, _) if !can_answer && hold.via == Via::Kruise => {
                self.skip_hook(pod, &hold)
            }
            (State::DeleteRequested, _) if !can_answer => {
                let why = "the pod cannot answer a hook, so its next removal is admitted";
                self.release(pod, Finding::progress(Code::HoldCancelled, why));
            }
            (State::DeleteRequested | State::ReadyToDelete, _) if is_abandoned => {
                let message = format!("gave up waiting for {}; the pod is in service", hold.waiting_for);
                self.release(pod, Finding::warning(Code::HoldAbandoned, message));
            }
            (State::DeleteRequested, Wanted::Yes(motive))
                if pod.in_service == Some(true) || !pod.has_gate =>
            {
                return Some(Waiting { pod, hold, motive });
            }

            (State::ReadyToDelete, Wanted::Yes(Some(motive))) => {
                let message = format!("deleted the pod for the DaemonSet controller, as {motive}");
                let effect = Effect::new(pod.target(), Write::Delete);
                self.plan.effects.push(effect.with_event(Finding::progress(Code::PodDeleted, message)));
            }
            (State::DeleteRequested | State::ReadyToDelete, _) => self.hold(pod, &hold, None),
        }
        None
    }

    fn wanted(&mut self, pod: &Pod, hold: &Hold) -> Wanted {
        match hold.via {
            Via::Delete | Via::Eviction => Wanted::Yes(None),
            Via::Kruise if hold::is_marked_by_kruise(pod) => Wanted::Yes(None),
            Via::Kruise => Wanted::No("Kruise's mark is no longer on the pod"),
            Via::Controller => {
                let Some(set) = self.live_set() else {
                    return Wanted::CannotTell;
                };
                // A read of each waiting pod's node at every pass would use up all the reads that one may make.
                let motive = motive::likely(pod, set, self.cx).and_then(|likely| match likely {
                    Some(_) if hold.state != State::ReadyToDelete => Ok(likely),
                    _ => motive::certain(pod, set, self.cx),
                });
                match self.known(motive) {
                    Some(Some(motive)) => Wanted::Yes(Some(motive)),
                    Some(None) => Wanted::No("the DaemonSet controller no longer wants this pod gone"),
                    None => Wanted::CannotTell,
                }
            }
        }
    }

    /// The DaemonSet as it is now, once its controller has brought its revisions and counts up to date.
    pub(super) fn live_set(&mut self) -> Option<&'a DaemonSet> {
        let set = self.known(self.cx.facts.live().get::<DaemonSet>(&self.set.key()))??;
        Some(set)
            .filter(|set| set.meta.uid == self.set.meta.uid && set.is_observed && !set.meta.is_terminating())
    }

    fn run_hook(&mut self, pod: &Pod, hold: &Hold) {
        self.plan
            .notices
            .extend(flaws::undeclared_port(self.hook, &pod.ports).map(|finding| (pod.target(), finding)));
        let Some(wait) = steps::pending(pod, hold, self.hook, self.answered, self.cx) else {
            return self.end_hook(
                pod,
                hold,
                Finding::progress(Code::HookFinished, "the preDelete hook is done"),
            );
        };
        if hold.is_due(self.cx.now) {
            if self.hook.on_timeout == OnTimeout::Proceed {
                let message = format!(
                    "the hook reached its deadline waiting for {}; the removal goes ahead",
                    wait.step
                );
                return self.end_hook(pod, hold, Finding::warning(Code::HookTimedOut, message));
            }
            self.plan.notices.push((pod.target(), hold::overdue(pod, hold)));
        }
        self.plan.recheck_by(wait.recheck);
        self.plan.calls.extend(wait.call);
        // It never goes back, so dependents that come and go cost no more writes.
        let waiting_for = wait.step.max(hold.waiting_for);
        let event = Finding::progress(Code::HookWaiting, format!("the hook waits for {waiting_for}"));
        self.hold(
            pod,
            &Hold { waiting_for, ..hold.clone() },
            (waiting_for != hold.waiting_for).then_some(event),
        );
    }

    fn skip_hook(&mut self, pod: &Pod, hold: &Hold) {
        self.end_hook(
            pod,
            hold,
            Finding::progress(Code::HookFinished, "the pod cannot answer, so its hook is over"),
        );
    }

    fn end_hook(&mut self, pod: &Pod, hold: &Hold, event: Finding) {
        let patience = (hold.via != Via::Kruise).then_some(self.hook.abandon_after);
        let ready = hold.enter(State::ReadyToDelete, WaitingFor::Caller, patience, self.cx.now);
        let hook_took =
            (hold.state == State::PreparingDelete).then(|| Duration::between(hold.since, self.cx.now));
        let effect = self.marks(&ready).put_on(pod);
        self.plan.effects.extend(effect.map(|effect| Effect { hook_took, ..effect.with_event(event) }));
    }

    fn marks<'h>(&self, hold: &'h Hold) -> Marks<'h> {
        let marks = Marks::held(hold, hold.state == State::DeleteRequested || !self.hook.mark_pod_not_ready);
        let releases_to_kruise = hold.via == Via::Kruise && hold.state == State::ReadyToDelete;
        if releases_to_kruise { Marks { hooked: Some("false"), ..marks } } else { marks }
    }

    pub(super) fn hold(&mut self, pod: &Pod, hold: &Hold, event: Option<Finding>) {
        self.write(pod, self.marks(hold), event);
    }

    fn release(&mut self, pod: &Pod, event: Finding) {
        self.write(pod, Marks::at_rest(Some("true")), Some(event));
    }

    fn write(&mut self, pod: &Pod, marks: Marks<'_>, event: Option<Finding>) {
        self.plan.effects.extend(marks.put_on(pod).map(|effect| Effect { event, ..effect }));
    }

    /// Notes a failed look-up, which leaves only the pods that depend on it for later.
    pub(super) fn known<T>(&mut self, fact: Result<T, Unknown>) -> Option<T> {
        fact.map_err(|unknown| self.plan.failure = Some(unknown)).ok()
    }
}
