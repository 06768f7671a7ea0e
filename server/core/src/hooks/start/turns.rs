//! Which hooks take turns, and how long a caller's turn lasts.

#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use jiff::Timestamp;

use crate::config::{Hook, Reason};
use crate::hold::{Membership, Request, Via};
use crate::hooks::machine::Demand;
use crate::text::Duration;

/// A pod whose hook may need a turn.
#[derive(Clone, Copy)]
pub(crate) struct Applicant<'a> {
    pub(crate) request: &'a Request,
    pub(crate) demand: &'a Demand,
    /// It is not Ready, and no hook has made it so.
    pub(crate) is_out_anyway: bool,
    /// See `Traits::controller_takes_turns`.
    pub(crate) controller_takes_turns: bool,
}

pub(crate) fn needs_turn(pod: Applicant<'_>, hook: &Hook) -> bool {
    let has_limit = hook.max_concurrent.is_some();
    // A pod that waits for its replacement has had its turn since it asked for that.
    if pod.request.membership == Membership::Replaced || matches!(pod.demand, Demand::NoHook(_)) {
        return false;
    }
    match pod.request.via {
        // The controller removes all such pods at once, and does nothing else until it has.
        Via::Controller if pod.demand.reason() == Some(Reason::NodeChange) => false,
        Via::Controller => has_limit || (pod.controller_takes_turns && !pod.is_out_anyway),
        Via::Mark => true,
        Via::Drain => has_limit,
        // A drain takes all of a node's pods at once. But the descheduler asks for the next pod after each refusal.
        Via::Delete | Via::Eviction | Via::Other => {
            has_limit || !(pod.request.ends_at_uncordon || pod.is_out_anyway)
        }
    }
}

/// The pods that have gone for callers, and whose replacements are not available yet. Each keeps its turn until then.
///
/// Counting every unavailable pod instead would make a delete wait for ever beside a pod that is broken.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Vacancies {
    /// How many pods were available before callers took any.
    available_before: Option<usize>,
    /// The UIDs of the pods that have a caller's turn.
    holders: BTreeSet<String>,
    /// When each vacancy stops counting at the latest, the oldest first.
    ends: Vec<Timestamp>,
}

/// A workload's pods, as [`Vacancies`] count them.
pub(crate) struct Headcount<'a> {
    /// The UIDs of the pods that have a caller's turn now.
    pub(crate) holders: BTreeSet<String>,
    pub(crate) is_still_there: &'a dyn Fn(&str) -> bool,
    /// Without the holders.
    pub(crate) available: usize,
    pub(crate) desired: usize,
}

impl Vacancies {
    pub(crate) fn update(&mut self, pods: Headcount<'_>, longest: Duration, now: Timestamp) {
        let gone = self.holders.iter().filter(|uid| !(pods.is_still_there)(uid));
        self.ends.extend(gone.map(|_| now + longest));
        self.ends.retain(|end| now < *end);

        let accounted_for = pods.available + pods.holders.len();
        let missing = self.available_before.unwrap_or(0).min(pods.desired).saturating_sub(accounted_for);
        self.ends.drain(..self.ends.len().saturating_sub(missing));

        self.available_before = Some(match self.available_before {
            Some(before) if !self.ends.is_empty() || !pods.holders.is_empty() => before.max(pods.available),
            _ => accounted_for,
        });
        self.holders = pods.holders;
    }

    pub(crate) fn count(&self) -> usize {
        self.ends.len()
    }

    pub(crate) fn next_end(&self) -> Option<Timestamp> {
        self.ends.first().copied()
    }

    pub(crate) fn is_in_use(&self) -> bool {
        !self.holders.is_empty() || !self.ends.is_empty()
    }
}
