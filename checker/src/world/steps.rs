//! All that can happen next, and the world after it.

use std::fmt;

use holdfast_core::k8s::object::Key;

use super::{Author, Behind, Caller, Lag, World, event_bit};
use crate::case::{BROKEN, Bound, Case, Event, Fault, Network, Program, Time};
use crate::holdfast::Purpose;
use crate::kubernetes::controllers::{self, Request};
use crate::kubernetes::store::PodId;
use crate::promises::Happening;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Step {
    /// Every watch delivers the last change.
    CatchUp,
    /// The leader plans a workload or a node, and makes the writes.
    Lead(Key),
    /// The same, but the request with this number, of its first write, gets no answer.
    LeadAndLose(Key, usize),
    LateWriteLands,
    Kubelet(PodId),
    Controller(Request, Lag),
    AskAgain(Caller, Lag),
    /// The pod answers the call with this number.
    Answer {
        call: usize,
        is_success: bool,
    },
    Happen(Event, Lag),
    Fail(Fault),
    Recover(Fault),
    /// Until the next deadline.
    Wait(Time),
    /// Nothing more happens.
    Rest,
}

impl Step {
    /// Whether a run has only a few of these.
    pub(crate) fn is_rare(&self) -> bool {
        matches!(self, Self::Happen(..) | Self::Fail(_) | Self::Recover(_) | Self::LeadAndLose(..))
    }
}

impl World {
    /// Whether no step follows.
    pub(crate) fn is_final(&self) -> bool {
        self.is_at_rest || self.violation.is_some()
    }

    /// Every step that may come next. Some change nothing.
    pub(crate) fn steps(&self, case: &Case, bound: Bound) -> Vec<Step> {
        if self.is_final() {
            return Vec::new();
        }
        let mut steps = self.prompt_steps(case);
        // A fault that ends before the first event changes nothing.
        if self.events != 0 {
            let is_calm = steps.iter().all(|step| self.after(case, step).is_none());
            let slow_steps = self.slow_steps(case);
            let pause = self.pause(case);
            let may_pause = is_calm && (pause != Step::Rest || slow_steps.is_empty());
            steps.extend(slow_steps.into_iter().chain(may_pause.then_some(pause)));
        }
        if self.events.count_ones() < bound.events.into() {
            for &event in case.events.iter().filter(|event| !self.has_happened(case, **event)) {
                steps.extend(self.lags(event.is_reviewed()).map(|lag| Step::Happen(event, lag)));
            }
        }
        if self.fault_count < bound.faults && !self.has(Fault::Outage) {
            for &fault in case.faults.iter().filter(|fault| !self.has(**fault)) {
                if fault == Fault::LateWrite {
                    let woken = self.leader.woken.keys();
                    steps.extend(
                        woken.flat_map(|unit| [0, 1].map(|request| Step::LeadAndLose(unit.clone(), request))),
                    );
                } else {
                    steps.push(Step::Fail(fault));
                }
            }
        }
        steps
    }

    /// The one step that comes next if nothing more goes wrong and nobody does anything new.
    pub(crate) fn quiet_step(&self, case: &Case) -> Option<(Step, Self)> {
        if self.is_final() {
            return None;
        }
        let steps = self.prompt_steps(case).into_iter().chain(self.slow_steps(case));
        let mut steps = steps.chain([self.pause(case)]);
        steps.find_map(|step| self.after(case, &step).map(|next| (step, next)))
    }

    /// The world after `step`, unless that changes nothing or cannot happen.
    pub(crate) fn after(&self, case: &Case, step: &Step) -> Option<Self> {
        let mut next = Self { is_at_goal: false, ..self.clone() };
        let author = next.take(case, step)?;
        if next.store != self.store {
            // No cache is more than one change behind.
            let store = std::mem::replace(&mut next.store, self.store.clone());
            next.catch_up(case);
            next.behind = Some(Behind { store: std::mem::replace(&mut next.store, store), author });
            next.drop_stale_late_write();
        }
        next.make_idle_passes(case);
        next.observe(case, Happening::StepEnds);
        let is_at_goal = std::mem::replace(&mut next.is_at_goal, self.is_at_goal);
        (next != *self).then_some(Self { is_at_goal, ..next })
    }

    fn take(&mut self, case: &Case, step: &Step) -> Option<Author> {
        match *step {
            Step::CatchUp => self.catch_up(case),
            Step::Lead(ref unit) => return Some(self.lead(case, unit, None)),
            Step::LeadAndLose(ref unit, request) => {
                let author = self.lead(case, unit, Some(request));
                return self.has(Fault::LateWrite).then_some(author);
            }
            Step::LateWriteLands => self.land_late_write(case),
            Step::Kubelet(id) => {
                let reported = self.reported(case, self.store.pod(id)?);
                self.change(|store| *store.pod_mut(id) = reported);
            }
            Step::Controller(request, lag) => return self.control(case, request, lag),
            Step::AskAgain(caller, lag) => self.ask(case, caller, lag)?,
            Step::Answer { call, is_success } => self.answer(case, call, is_success)?,
            Step::Happen(event, lag) => {
                self.events |= event_bit(case, event);
                self.happen(case, event, lag)?;
            }
            Step::Fail(fault) => self.fail(case, fault),
            Step::Recover(fault) => self.recover(case, fault),
            Step::Wait(time) => self.wait(case, time),
            Step::Rest => {
                self.observe(case, Happening::Rest);
                self.is_at_rest = true;
            }
        }
        Some(Author::Other)
    }

    fn pause(&self, case: &Case) -> Step {
        self.next_deadline(case).map_or(Step::Rest, Step::Wait)
    }

    fn lags(&self, is_reviewed: bool) -> impl Iterator<Item = Lag> + use<> {
        [Lag::Current].into_iter().chain((is_reviewed && self.behind.is_some()).then_some(Lag::Behind))
    }

    /// Those that take less time than any deadline.
    fn prompt_steps(&self, case: &Case) -> Vec<Step> {
        let mut steps = Vec::from_iter(self.behind.is_some().then_some(Step::CatchUp));
        steps.extend(self.leader.woken.keys().cloned().map(Step::Lead));
        let unreported = self.store.pods.iter().filter(|pod| self.reported(case, pod) != **pod);
        steps.extend(unreported.map(|pod| Step::Kubelet(pod.id)));
        for (call, running) in self.leader.calls.iter().enumerate() {
            let is_broken = self.takes_no_call(case, running.call.pod);
            if running.is_success.is_none() && (is_broken || running.call.purpose == Purpose::Cancel) {
                steps.push(Step::Answer {
                    call,
                    is_success: !is_broken && case.program != Program::FailsCancel,
                });
            }
        }
        for request in self.controller_requests(case) {
            steps.extend(
                self.lags(matches!(request, Request::Delete(_))).map(|lag| Step::Controller(request, lag)),
            );
        }
        for &(caller, _) in &self.callers {
            steps.extend(self.lags(true).map(|lag| Step::AskAgain(caller, lag)));
        }
        steps
    }

    /// A controller whose cache lags may still ask for a pod that it no longer wants gone.
    fn controller_requests(&self, case: &Case) -> Vec<Request> {
        let mut requests = controllers::requests(case, &self.store, self.now);
        if let Some(behind) = self.behind.as_ref().filter(|behind| behind.author != Author::Controller) {
            let mut stale = controllers::requests(case, &behind.store, self.now);
            stale.retain(|request| {
                matches!(request, Request::Delete(_) | Request::Mark(_)) && !requests.contains(request)
            });
            requests.extend(stale);
        }
        requests
    }

    fn takes_no_call(&self, case: &Case, pod: PodId) -> bool {
        case.network != Network::Open || self.store.pod(pod).is_some_and(|pod| pod.version() == BROKEN)
    }

    /// Those that may come before a deadline or after it.
    fn slow_steps(&self, case: &Case) -> Vec<Step> {
        let mut steps = Vec::from_iter(self.faults.keys().copied().map(Step::Recover));
        steps.extend(self.has(Fault::LateWrite).then_some(Step::LateWriteLands));
        for (call, running) in self.leader.calls.iter().enumerate() {
            let (may_succeed, may_fail) = match running.call.purpose {
                _ if self.takes_no_call(case, running.call.pod) => (false, false),
                Purpose::Hook(_) => (true, case.program == Program::FailsCall),
                Purpose::Idle => (running.call.pod.place == case.pods - 1, false),
                Purpose::Cancel => (false, false),
            };
            if may_succeed && running.is_success != Some(true) {
                steps.push(Step::Answer { call, is_success: true });
            }
            if may_fail && running.is_success.is_none() {
                steps.push(Step::Answer { call, is_success: false });
            }
        }
        steps
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Lead(unit) => write!(f, "Lead({unit})"),
            Self::LeadAndLose(unit, request) => write!(f, "LeadAndLose({unit}, request {request})"),
            _ => write!(f, "{self:?}"),
        }
    }
}
