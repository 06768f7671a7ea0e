//! All that the start checks know of one pod.

use jiff::Timestamp;

use crate::config::Hook;
use crate::facts::Objection;
use crate::hold::{Membership, Request, WaitingFor};
use crate::hooks::container::HookContainer;
use crate::hooks::fact::Fact;
use crate::hooks::machine::Demand;

#[derive(Clone, Debug)]
pub(crate) struct Candidate<'a> {
    pub(crate) request: &'a Request,
    pub(crate) waiting_for: WaitingFor,
    pub(crate) hook: &'a Hook,
    pub(crate) demand: &'a Demand,
    pub(crate) container: HookContainer,
    pub(crate) now: Timestamp,
    /// The hold before this one has had its `cancel`, and the gate is open again.
    pub(crate) is_restored: bool,
    /// An uninstall is under way, or the pods are being asked which of them are idle.
    pub(crate) starts_are_paused: bool,
    /// It needs no turn, or there is one.
    pub(crate) has_turn: bool,
    /// The workload's reads have been failing for so long that hooks start without them.
    pub(crate) reads_have_long_failed: bool,

    pub(crate) other_pods: Fact<OtherPods>,
    pub(crate) controller_has_room: Fact<bool>,
    pub(crate) replacement: Fact<ReplacementState>,
    /// The name of a PodDisruptionBudget that has no room for it.
    pub(crate) full_budget: Fact<Option<String>>,
    /// What a dry run of its removal, by Holdfast, has met.
    pub(crate) objection: Fact<Option<Objection>>,
    /// Holdfast may have picked another pod than the controller would.
    pub(crate) overrules_controller: Fact<bool>,
    /// What it would have during its hook.
    pub(crate) membership: Fact<Membership>,
    /// The cache shows every hook that an earlier leader began.
    pub(crate) is_cache_current: Fact<bool>,
    /// Why the pod has to stay in its Services, if it does.
    pub(crate) stays_ready: Fact<Option<&'static str>>,
}

/// One of a [`Candidate`]'s facts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Question {
    OtherPods,
    ControllerHasRoom,
    Replacement,
    FullBudget,
    Objection,
    OverrulesController,
    Membership,
    IsCacheCurrent,
    StaysReady { is_left_to_caller: bool },
}

/// For `onDrain: last`.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum OtherPods {
    HaveLeft,
    AwaitedUntil(Timestamp),
    /// The time to wait for these is up.
    Overdue(String),
}

/// For `replaceFirst`.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum ReplacementState {
    /// It could not run beside the pod.
    Impossible,
    NotAskedFor,
    Starting,
    Available,
    /// It is not going to come, and why.
    Hopeless(String),
}

impl Candidate<'_> {
    pub(crate) fn has_unknown_facts(&self) -> bool {
        self.replacement.is_unknown()
            || self.full_budget.is_unknown()
            || self.objection.is_unknown()
            || self.membership.is_unknown()
            || self.is_cache_current.is_unknown()
    }
}
