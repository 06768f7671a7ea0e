//! A plan, and what its parts share while they make it.

use std::cell::OnceCell;

use jiff::Timestamp;

use super::memory::Memory;
use crate::config::Hook;
use crate::engine::{Context, Effect, Finding};
use crate::facts::Unknown;
use crate::hooks::call::Call;
use crate::hooks::workload::Workload;
use crate::k8s::object::{Pod, Target};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Plan {
    /// At most one for each object, the most urgent first.
    pub effects: Vec<Effect>,
    /// Standing problems, each to be recorded once as an Event.
    pub notices: Vec<(Target, Finding)>,
    /// The HTTP hooks to start, if they are not under way. Each lasts while [`Call::is_awaited`].
    pub calls: Vec<Call>,
    /// When to plan again, if nothing changes before.
    pub recheck: Option<Timestamp>,
    /// A look-up that failed, and left a part of the work undone.
    pub failure: Option<Unknown>,
    /// For the next plan.
    pub memory: Memory,
}

impl Plan {
    pub(super) fn recheck_by(&mut self, time: Option<Timestamp>, now: Timestamp) {
        self.recheck = self.recheck.into_iter().chain(time.filter(|time| now < *time)).min();
    }
}

/// One pass over a workload.
pub(super) struct Pass<'a, 'p> {
    pub(super) workload: &'p Workload<'a>,
    pub(super) hook: &'p Hook,
    pub(super) pods: &'p [&'a Pod],
    pub(super) cx: Context<'a>,
    pub(super) plan: &'p mut Plan,
    pub(super) live: &'p OnceCell<Result<Option<Workload<'a>>, Unknown>>,
    /// The pods that it has given a turn.
    pub(super) starting: Vec<&'p Pod>,
    pub(super) dry_runs: usize,
    /// A look-up has failed for the pod in hand.
    pub(super) is_unchecked: bool,
}

impl<'a, 'p> Pass<'a, 'p> {
    /// Notes a failed look-up, which leaves only the pods that depend on it for later.
    pub(super) fn known<T>(&mut self, fact: Result<T, Unknown>) -> Option<T> {
        self.is_unchecked |= fact.is_err();
        fact.map_err(|unknown| self.plan.failure = Some(unknown)).ok()
    }

    pub(super) fn recheck_by(&mut self, time: Option<Timestamp>) {
        self.plan.recheck_by(time, self.cx.now);
    }

    pub(super) fn notice(&mut self, pod: &Pod, finding: Option<Finding>) {
        self.plan.notices.extend(finding.map(|finding| (pod.target(), finding)));
    }

    /// The workload by a live read, which is what a cancel or a deletion rests on. `None` if that cannot be told.
    pub(super) fn live_workload(&mut self, pod: &Pod) -> Option<&'p Workload<'a>> {
        let live = self.live.get_or_init(|| Workload::get(&self.workload.key(), self.cx.live()));
        let live = self.known(live.as_ref().map_err(Unknown::clone))?;
        live.as_ref().filter(|live| live.owns(pod) && !live.meta.is_terminating())
    }
}
