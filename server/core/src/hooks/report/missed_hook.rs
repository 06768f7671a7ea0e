//! Whether a pod that has gone had its hook, and if not why, for `holdfast delete`.

use std::fmt;

use jiff::Timestamp;

use crate::config::{Hook, Mode, Reason};
use crate::engine::Context;
use crate::hold::Phase;
use crate::hooks::container::HookContainer;
use crate::hooks::kinds::Workload;
use crate::k8s::caller::Caller;
use crate::k8s::names::{DISABLED, HOOKED, PRE_DELETE};
use crate::k8s::object::Pod;

#[derive(Clone, Debug, PartialEq)]
pub enum MissedHook {
    /// Nothing that the caller can read shows that the pod was meant to have one.
    NoHook,
    /// With what it still waited for.
    TimedOut(String),
    EndedEarly,
    /// With the cause.
    LeftToKubelet(String),
    /// It was not run, or was cut short.
    Skipped(MissCause),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum MissCause {
    Overridden,
    NotEnforced(Mode),
    OutsideReasons(Reason),
    Exempt,
    CannotAnswer,
    /// The pod's workload has opted in, but the pod lacks Holdfast's label.
    NotMarked,
    HoldfastDown,
    Unexplained,
}

impl MissedHook {
    /// What the pod's own hold shows. `pod` is the first version that was terminating, or else the last one that was
    /// seen, and `removed_at` is when it was found to be going.
    pub fn of_hold(pod: &Pod, removed_at: Timestamp) -> Option<Self> {
        let is_still_held = !pod.meta.is_terminating() && pod.meta.label(HOOKED) == Some("true");
        match pod.hold() {
            Phase::Finished { request, finish } | Phase::Drained { request, finish, .. } => {
                let early = request
                    .timed_out
                    .clone()
                    .map(Self::TimedOut)
                    .or(finish.cut_short.then_some(Self::EndedEarly));
                early.or_else(|| request.left_to_kubelet.clone().map(Self::LeftToKubelet))
            }
            // The webhook admits the removal at the deadline, even if the leader has yet to record that.
            Phase::Preparing { request, waiting_for, progress } if request.is_due(removed_at) => {
                Some(Self::TimedOut(progress.awaited(*waiting_for)))
            }
            // The leader ended the hook and removed the pod between two reads.
            Phase::Requested { .. } | Phase::Preparing { .. } if is_still_held => None,
            _ => Some(Self::Skipped(MissCause::Unexplained)),
        }
    }

    /// The same with its cause, as far as the workload and the config show that.
    pub fn of(pod: &Pod, removed_at: Timestamp, caller: &Caller, cx: Context<'_>) -> Option<Self> {
        let workload = Workload::of(pod, cx).ok().flatten().filter(|_| !cx.excludes(&pod.meta.namespace));
        let hook =
            workload.as_ref().and_then(|workload| workload.resolve(Some(workload.meta), cx).ok()?.hook);
        let label = workload.as_ref().and_then(|workload| workload.meta.label(PRE_DELETE));
        let has_opted_in = hook.is_some() || label.is_some_and(|profile| profile != DISABLED);
        let reason = pod.hold().request().and_then(|request| request.reason());
        let cause = cause(pod, hook.as_ref(), reason.unwrap_or(Reason::Delete), caller, cx);
        match Self::of_hold(pod, removed_at) {
            Some(Self::Skipped(_)) if !has_opted_in && pod.meta.label(HOOKED).is_none() => Some(Self::NoHook),
            Some(Self::Skipped(_)) => Some(Self::Skipped(cause)),
            // A hold for a reason that the hook leaves out ends at once, and looks like a hook that has run.
            None if matches!(cause, MissCause::OutsideReasons(_)) => Some(Self::Skipped(cause)),
            shown => shown,
        }
    }

    /// What this is if Holdfast is down. `None` if that would explain nothing more.
    pub fn if_holdfast_is_down(&self) -> Option<Self> {
        match self {
            Self::Skipped(MissCause::Unexplained | MissCause::NotMarked) => {
                Some(Self::Skipped(MissCause::HoldfastDown))
            }
            _ => None,
        }
    }
}

fn cause(pod: &Pod, hook: Option<&Hook>, reason: Reason, caller: &Caller, cx: Context<'_>) -> MissCause {
    let (mode, label) = (cx.config.pre_delete.mode, pod.meta.label(HOOKED));
    let causes = [
        (label == Some("false"), MissCause::Overridden),
        (mode != Mode::Enforce, MissCause::NotEnforced(mode)),
        (hook.is_some_and(|hook| !hook.runs_for(reason)), MissCause::OutsideReasons(reason)),
        (cx.exempts(caller), MissCause::Exempt),
        (label.is_none(), MissCause::NotMarked),
        (hook.is_some_and(|hook| HookContainer::of(pod, hook, cx).is_absent()), MissCause::CannotAnswer),
    ];
    causes.into_iter().find_map(|(applies, cause)| applies.then_some(cause)).unwrap_or(MissCause::Unexplained)
}

impl fmt::Display for MissedHook {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoHook => f.write_str("no hook ran, because the pod had none in force"),
            Self::TimedOut(step) => write!(f, "its hook timed out, waiting for {step}"),
            Self::EndedEarly => f.write_str("its hook failed or ended early, and the pod's Events say why"),
            Self::LeftToKubelet(cause) => write!(f, "its hook's call was left to the kubelet, as {cause}"),
            Self::Skipped(cause) => write!(f, "Holdfast skipped its hook, because {cause}"),
        }
    }
}

impl fmt::Display for MissCause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Overridden => write!(f, "the pod had the override {HOOKED}=false"),
            Self::NotEnforced(mode) => write!(f, "the mode of preDelete is {}", <&str>::from(mode)),
            Self::OutsideReasons(reason) => write!(f, "the hook's reasons leave out {reason}"),
            Self::Exempt => f.write_str("the config exempts you"),
            Self::CannotAnswer => f.write_str("its container was not running, or its node was down"),
            Self::NotMarked => f.write_str(
                "the pod was not marked as hooked, as when the mode is not enforce or Holdfast is down",
            ),
            Self::HoldfastDown => f.write_str("Holdfast is down, and the deletion failed open"),
            Self::Unexplained => f.write_str(
                "the deletion was admitted without waiting, as when Holdfast is down or the caller is exempt",
            ),
        }
    }
}
