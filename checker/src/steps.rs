//! All that can happen next.

use holdfast_core::k8s::object::Key;

use crate::case::{Bound, Case, Event, Time};
use crate::changes::told;
use crate::controllers::{self, Request};
use crate::store::PodId;
use crate::world::{Author, Caller, Fault, World};

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Step {
    CatchUp,
    /// `late` is the number of a request of its first write.
    Lead {
        unit: Key,
        late: Option<usize>,
    },
    Kubelet(PodId),
    Controller {
        request: Request,
        webhook_is_behind: bool,
    },
    AskAgain {
        caller: Caller,
        webhook_is_behind: bool,
    },
    /// A pod answers this call.
    Answer(usize),
    LateWriteLands,
    Recover(Fault),
    /// To the next deadline.
    Wait(Time),
    Happen {
        event: Event,
        webhook_is_behind: bool,
    },
    Fail(Fault),
}

impl World {
    /// Every step that may come next. Some change nothing.
    pub(crate) fn steps(&self, case: &Case, bound: Bound) -> Vec<Step> {
        let mut steps = self.prompt_steps(case);
        let is_calm = steps.iter().all(|step| self.after(case, step).is_none());
        steps.extend(self.slow_steps());
        steps.extend(self.next_deadline(case).filter(|_| is_calm).map(Step::Wait));
        if self.events.count_ones() < bound.events.into() {
            let left = case.events.iter().enumerate().filter(|(bit, _)| self.events & (1 << bit) == 0);
            for (_, &event) in left {
                steps.extend(self.lags().map(|webhook_is_behind| Step::Happen { event, webhook_is_behind }));
            }
        }
        // A fault that nothing meets is no fault.
        if self.faults_had < bound.faults && self.events != 0 {
            let faults = [Fault::FailedReads, Fault::RefusedWrites, Fault::NoLeader, Fault::Outage];
            steps.extend(
                faults
                    .into_iter()
                    .filter(|fault| !self.has(*fault) && !self.has(Fault::Outage))
                    .map(Step::Fail),
            );
            for unit in self.leader.woken.iter().filter(|_| self.late.is_none()) {
                steps.extend([0, 1].map(|late| Step::Lead { unit: unit.clone(), late: Some(late) }));
            }
        }
        steps
    }

    /// The one step that comes next if nothing more goes wrong and nobody does anything new.
    pub(crate) fn quiet_step(&self, case: &Case) -> Option<(Step, Self)> {
        let steps = self
            .prompt_steps(case)
            .into_iter()
            .chain(self.slow_steps())
            .chain(self.next_deadline(case).map(Step::Wait));
        steps.into_iter().find_map(|step| self.after(case, &step).map(|next| (step, next)))
    }

    fn lags(&self) -> impl Iterator<Item = bool> + use<> {
        [false].into_iter().chain(self.behind.is_some().then_some(true))
    }

    /// Those that take less time than any deadline.
    fn prompt_steps(&self, case: &Case) -> Vec<Step> {
        let mut steps = Vec::from_iter(self.behind.is_some().then_some(Step::CatchUp));
        steps.extend(self.leader.woken.iter().map(|unit| Step::Lead { unit: unit.clone(), late: None }));
        steps.extend(
            self.store
                .pods
                .iter()
                .filter(|pod| self.reported(case, pod) != **pod)
                .map(|pod| Step::Kubelet(pod.id)),
        );
        steps.extend(self.unanswered().filter(|call| self.is_cancel(*call)).map(Step::Answer));
        let mut requests = controllers::requests(case, &self.store, self.now);
        if let Some(behind) = self.behind.as_ref().filter(|behind| behind.author != Author::Controller) {
            let mut stale = controllers::requests(case, &behind.store, self.now);
            stale.retain(|request| {
                matches!(request, Request::Delete(_) | Request::Mark(_)) && !requests.contains(request)
            });
            requests.extend(stale);
        }
        for webhook_is_behind in self.lags() {
            let requests =
                requests.iter().filter(|request| !webhook_is_behind || matches!(request, Request::Delete(_)));
            steps.extend(requests.map(|&request| Step::Controller { request, webhook_is_behind }));
            steps
                .extend(self.callers.iter().map(|&(caller, _)| Step::AskAgain { caller, webhook_is_behind }));
        }
        steps
    }

    /// Those that may come before a deadline or after it.
    fn slow_steps(&self) -> impl Iterator<Item = Step> {
        let answers = self.unanswered().filter(|call| !self.is_cancel(*call)).map(Step::Answer);
        let recoveries = self.faults.keys().copied().map(Step::Recover);
        recoveries.chain(self.late.is_some().then_some(Step::LateWriteLands)).chain(answers)
    }

    fn unanswered(&self) -> impl Iterator<Item = usize> {
        (0..self.leader.calls.len()).filter(|call| !self.leader.calls[*call].1)
    }

    fn is_cancel(&self, call: usize) -> bool {
        told(&self.leader.calls[call].0).0 == "/cancel"
    }

    fn next_deadline(&self, case: &Case) -> Option<Time> {
        let available = self
            .store
            .pods
            .iter()
            .filter(|pod| pod.ready.0 && case.min_ready > 0)
            .map(|pod| pod.ready.1 + case.min_ready + 1);
        let ends = self
            .callers
            .iter()
            .map(|(_, until)| until)
            .chain(self.faults.values())
            .chain(self.leader.timers.values());
        ends.copied().chain(available).filter(|time| self.now < *time).min()
    }
}
