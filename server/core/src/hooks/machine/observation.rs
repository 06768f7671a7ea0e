//! All that the leader has read about one pod. It is plain data, in which "unknown" is a value.

use std::fmt;

use jiff::Timestamp;

use crate::config::{Hook, Reason};
use crate::hold::{Membership, WaitingFor};
use crate::hooks::call::CallOutcome;
use crate::hooks::container::{Absence, HookContainer};
use crate::hooks::pre_stop::LeaveToKubelet;
use crate::k8s::names::HOOKED;
use crate::text::Duration;

#[derive(Clone, Debug)]
pub(crate) struct Observation<'a> {
    pub(crate) hook: &'a Hook,
    /// `preDelete.maxTimeout`.
    pub(crate) max_timeout: Duration,
    /// The workload's `minReadySeconds`.
    pub(crate) min_ready: Duration,
    pub(crate) demand: Demand,
    pub(crate) container: HookContainer,
    pub(crate) leave_to_kubelet: LeaveToKubelet,
    /// Of all the pod's containers together.
    pub(crate) restarts: u32,
    pub(crate) has_gate: bool,
    /// The pod does not declare the port of the hook's call.
    pub(crate) lacks_port: bool,
    pub(crate) is_gate_closed: bool,
    /// Since when the pod has been Ready with its gate open, if it is.
    pub(crate) ready_since: Option<Timestamp>,
    pub(crate) home: Home,
    /// Writes to the pod keep failing, and the phase that is due cannot be recorded.
    pub(crate) is_stuck: bool,
    /// A closed gate would stall its controller, or hand the pod to a rollout that has no room for it.
    pub(crate) must_stay_ready: bool,
    /// It has left its ReplicaSet, which has to count it again.
    pub(crate) must_rejoin: bool,

    /// In `Requested`.
    pub(crate) start: Start,
    /// In `Preparing`.
    pub(crate) steps: Steps,
    /// In `Preparing`: how the last attempt at the call has ended, if this leader has made one.
    pub(crate) call: Option<CallOutcome>,
    /// In `Finished`: that of its node, if its hook runs for drains.
    pub(crate) drain: Option<Drain>,
    /// In `Finished`: its caller waits for other hooks, and has until then to come back.
    pub(crate) caller_is_expected_by: Option<Timestamp>,
    /// In `Finished` and `Drained`: its controller wants it gone too, and has room for that.
    pub(crate) controller_may_take: bool,
    /// While it awaits its `cancel`.
    pub(crate) cancel: CancelState,
}

impl<'a> Observation<'a> {
    /// One that knows nothing yet, and so changes no phase before its deadline.
    pub(crate) fn unknown(hook: &'a Hook) -> Self {
        Self {
            hook,
            max_timeout: Duration::ZERO,
            min_ready: Duration::ZERO,
            demand: Demand::Unknown,
            container: HookContainer::BeingCreated,
            leave_to_kubelet: LeaveToKubelet::Never,
            restarts: 0,
            has_gate: false,
            lacks_port: false,
            is_gate_closed: false,
            ready_since: None,
            home: Home::Unknown,
            is_stuck: false,
            must_stay_ready: false,
            must_rejoin: false,
            start: Start::Wait(Wait::Reads),
            steps: Steps::Unknown,
            call: None,
            drain: None,
            caller_is_expected_by: None,
            controller_may_take: false,
            cancel: CancelState::UnderWay,
        }
    }
}

/// Whether the removal is still wanted.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Demand {
    Unknown,
    Hook(Reason),
    /// It is wanted, for a reason that cannot be told.
    Untold,
    /// It needs no hook, but only the leader can tell when there is room for it.
    NoHook(Option<Reason>),
    Withdrawn(Withdrawal),
}

impl Demand {
    pub(crate) fn reason(&self) -> Option<Reason> {
        match self {
            Self::Hook(reason) | Self::NoHook(Some(reason)) => Some(*reason),
            _ => None,
        }
    }

    pub(crate) fn is_withdrawn(&self) -> bool {
        matches!(self, Self::Withdrawn(_))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Withdrawal {
    HookIsGone,
    Overridden,
    MarkIsGone,
    NodeIsReleased,
    NoLongerForDrains,
    Uncordoned,
    /// By another guard, another webhook or a PodDisruptionBudget, with its message.
    Refused(String),
    NotForThisReason(Reason),
    /// By the controller of this kind.
    NoLongerWanted(&'static str),
    /// The pod has been told why it goes, and that is no longer true.
    OtherReason(Reason),
    RestartedSinceDrain,
}

impl fmt::Display for Withdrawal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::HookIsGone => f.write_str("the pod no longer has a preDelete hook"),
            Self::Overridden => write!(f, "{HOOKED} is \"false\", which skips the hook"),
            Self::MarkIsGone => f.write_str("its controller's mark is no longer on the pod"),
            Self::NodeIsReleased => f.write_str("its node is released, so its next removal is admitted"),
            Self::NoLongerForDrains => f.write_str("the hook no longer runs for a drain"),
            Self::Uncordoned => f.write_str("its node is back in service"),
            Self::Refused(message) => write!(f, "its removal would be refused: {message}"),
            Self::NotForThisReason(reason) => write!(f, "the hook does not run for the reason {reason}"),
            Self::NoLongerWanted(kind) => write!(f, "the {kind} controller no longer wants this pod gone"),
            Self::OtherReason(reason) => write!(f, "the pod is now wanted for another reason: {reason}"),
            Self::RestartedSinceDrain => f.write_str("its containers have restarted since the hook"),
        }
    }
}

/// Whether the pod has a controller to return to. It is read only where the pod may have to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Home {
    Unknown,
    There,
    /// It has left its ReplicaSet, and that has gone since.
    Gone,
}

/// What the start checks make of a pod that is `Requested`.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Start {
    Go {
        membership: Membership,
        is_left_to_caller: bool,
        /// Why the pod stays in its Services, if its hook would take it out.
        stays_ready: Option<&'static str>,
    },
    /// There is no container to run the hook in.
    Skip(Absence),
    /// `replaceFirst`: the pod leaves its ReplicaSet now, and its hook waits.
    AskForReplacement,
    /// The replacement is not going to come, and why.
    GiveUpOnReplacement(String),
    /// `onDrain: last` has nothing more to wait for.
    OtherPodsHaveLeft,
    /// It has given up waiting for these.
    GiveUpOnOtherPods(String),
    /// Its eviction is blocked, and its controller wants it gone too. What blocks an eviction does not block a rollout.
    YieldToController,
    Wait(Wait),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Wait {
    EarlierCancel,
    Container,
    /// `onDrain: last`, with this deadline.
    OtherPods {
        until: Timestamp,
    },
    /// In its controller's rollout or scale-down.
    Room,
    Turn,
    Replacement,
    /// In the PodDisruptionBudget of this name.
    DisruptionBudget(String),
    /// With the message of the refusal.
    DryRun(String),
    /// For a fact that has not been read, or could not be.
    Reads,
    /// For the choice of pods to go back to the controller.
    ControllersChoice,
}

/// How far a running hook's steps are.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Steps {
    Unknown,
    WaitFor(WaitingFor),
    Done,
    /// All are done but the call, which cannot be made to this pod, and why.
    DoneWithoutCall(String),
    /// Its workload is gone, so nothing says what they are.
    Lost,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Drain {
    UnderWay,
    /// The node is out of service, and has no marker left.
    Over,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum CancelState {
    UnderWay,
    Succeeded,
    /// It has had its time. `told` is the reason that the hook's call gave.
    Failed {
        message: String,
        told: Option<Reason>,
        /// What the pod would be to its controller if it were now replaced.
        membership: Membership,
    },
}
