//! The hooks that an uninstall would cut short.

use std::fmt;

use jiff::Timestamp;

use crate::hold::Phase;
use crate::k8s::object::Pod;

#[derive(Clone, Debug, PartialEq)]
pub enum UnfinishedHook {
    /// With the step that it waits for, in words.
    Running { awaited: String, deadline: Option<Timestamp> },
    /// Its controller takes the pod as soon as Holdfast has gone.
    NotStarted,
}

impl UnfinishedHook {
    /// `None` if an uninstall takes no hook from `pod`. A request that has had no effect is simply dropped.
    pub fn of(pod: &Pod) -> Option<Self> {
        match pod.hold() {
            _ if !pod.is_active() => None,
            Phase::Preparing { request, waiting_for, progress } => {
                Some(Self::Running { awaited: progress.awaited(*waiting_for), deadline: request.deadline })
            }
            phase if phase.is_queued() => Some(Self::NotStarted),
            _ => None,
        }
    }

    pub fn is_running(&self) -> bool {
        matches!(self, Self::Running { .. })
    }
}

/// What follows "the hook of pod NAME".
impl fmt::Display for UnfinishedHook {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Running { awaited, deadline: Some(deadline) } => {
                write!(f, "waits for {awaited}, with the deadline {deadline:.0}")
            }
            Self::Running { awaited, deadline: None } => write!(f, "waits for {awaited}"),
            Self::NotStarted => f.write_str("waits for its turn in a scale-down or a rollout"),
        }
    }
}
