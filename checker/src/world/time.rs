//! The passing of time, and the faults that last for some of it.

use super::{Lag, Leader, World};
use crate::case::{Case, Fault, Time};
use crate::holdfast::FailedWrite;
use crate::promises::Happening;

/// How long a Lease lasts.
const LEASE: Time = 15;

impl World {
    /// When something next happens by the clock.
    pub(super) fn next_deadline(&self, case: &Case) -> Option<Time> {
        let ready = self.store.pods.iter().filter(|pod| pod.is_ready() && case.min_ready > 0);
        let available = ready.map(|pod| pod.ready.since + case.min_ready + 1);
        let callers = self.callers.iter().map(|(_, until)| until);
        let ends = callers.chain(self.faults.values()).chain(self.leader.timers.values());
        ends.copied().chain(available).filter(|time| self.now < *time).min()
    }

    pub(super) fn wait(&mut self, case: &Case, until: Time) {
        self.observe(case, Happening::TimePasses { until });
        self.now = until;
        if !self.has(Fault::RefusedWrites) {
            self.leader.failed_writes.retain(|_, failure| *failure != FailedWrite::Refused);
            for failure in self.leader.failed_writes.values_mut() {
                if let FailedWrite::RefusedAfterUnanswered { at } = *failure {
                    *failure = FailedWrite::Unanswered { at };
                }
            }
        }
        self.callers.retain(|(_, last_try)| until < *last_try);
        self.leader.wake_at(until);
        for (fault, _) in self.faults.clone().into_iter().filter(|(_, end)| *end <= until) {
            self.recover(case, fault);
        }
    }

    pub(super) fn fail(&mut self, case: &Case, fault: Fault) {
        self.faults
            .insert(fault, self.now + if fault == Fault::NoLeader { LEASE } else { case.longest_fault });
        self.is_namespace_guarded =
            fault == Fault::Outage && self.replica(case, Lag::Current).guards_namespace();
        if !self.has_leader() {
            self.leader = Leader::default();
            self.late_write.iter_mut().for_each(|late| late.remembered_until = None);
        }
        self.begin_fault(case);
    }

    pub(super) fn begin_fault(&mut self, case: &Case) {
        self.fault_count += 1;
        self.observe(case, Happening::FaultBegins);
    }

    pub(super) fn recover(&mut self, case: &Case, fault: Fault) {
        let had_leader = self.has_leader();
        self.faults.remove(&fault);
        self.is_namespace_guarded &= fault != Fault::Outage;
        if self.has_leader() && !had_leader {
            self.leader = Leader::new(case, &self.store);
        }
    }
}
