//! A plan, and how its parts add to it.

use jiff::Timestamp;

use super::memory::Memory;
use crate::engine::{Effect, Finding};
use crate::facts::Unknown;
use crate::hooks::call::Call;
use crate::k8s::object::{Pod, Target};
use crate::text::Duration;

/// When to look again at something that sends no event.
pub(super) const SOON: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Plan {
    /// At most one for each object, the most urgent first.
    pub effects: Vec<Effect>,
    /// Standing problems, each to be recorded once as an Event.
    pub notices: Vec<(Target, Finding)>,
    /// The calls to start, if they are not under way. Each lasts while [`Call::is_awaited`].
    pub calls: Vec<Call>,
    /// When to plan again, if nothing changes before.
    pub recheck: Option<Timestamp>,
    /// A look-up that failed, and left a part of the work undone.
    pub failure: Option<Unknown>,
    /// See `Inputs::is_cache_current`.
    pub is_cache_current: bool,
    /// For the next plan.
    pub memory: Memory,
    /// The controller has asked for a pod for no reason that the cache shows, so it may count a pod that is not there.
    pub(super) may_lack_a_pod: bool,
    /// When it was made.
    pub(super) now: Timestamp,
}

impl Plan {
    /// Notes a failed look-up, which leaves only the pods that depend on it for later.
    pub(super) fn known<T>(&mut self, fact: Result<T, Unknown>) -> Option<T> {
        fact.map_err(|unknown| self.failure = Some(unknown)).ok()
    }

    /// Times that have passed are left out.
    pub(super) fn recheck_by(&mut self, times: impl IntoIterator<Item = Timestamp>) {
        let coming = times.into_iter().filter(|time| self.now < *time);
        self.recheck = self.recheck.into_iter().chain(coming).min();
    }

    pub(super) fn recheck_soon(&mut self) {
        self.recheck_by([self.now + SOON]);
    }

    pub(super) fn notice(&mut self, pod: &Pod, finding: Option<Finding>) {
        self.notices.extend(finding.map(|finding| (pod.target(), finding)));
    }
}
