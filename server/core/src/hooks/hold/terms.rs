//! The words that a hold is stored and shown in. They are a public contract.

use std::fmt;

use serde::{Deserialize, Serialize};
use strum::{Display, EnumIter, EnumString, IntoStaticStr};

use crate::config::{Hook, Reason, Step};

/// The label `holdfast.dev/state`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
// The label's values are the variants' names.
#[derive(Display, EnumIter, EnumString, IntoStaticStr)]
pub enum State {
    DeleteRequested,
    PreparingDelete,
    ReadyToDelete,
}

/// How the removal was asked for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, Display, EnumString)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Via {
    Delete,
    Eviction,
    Controller,
    Kruise,
    /// Its node is being drained. Nobody may ever ask for the pod itself.
    Drain,
    /// A way that a later version knows. Its caller is taken to ask again, as for `Delete`.
    #[default]
    Other,
}

impl Via {
    /// Whether one caller has asked for this one pod, and may never ask again.
    pub(crate) fn is_one_callers(self) -> bool {
        matches!(self, Self::Delete | Self::Eviction | Self::Other)
    }

    /// `None` for a controller, which has more than one.
    pub(crate) fn reason(self) -> Option<Reason> {
        match self {
            Self::Delete => Some(Reason::Delete),
            Self::Eviction => Some(Reason::Eviction),
            Self::Drain => Some(Reason::Drain),
            Self::Controller | Self::Kruise | Self::Other => None,
        }
    }
}

/// In the order that a hold meets them, unless its hook has an `order`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
// It is stored by its variant's name.
#[derive(EnumString, IntoStaticStr)]
#[serde(rename_all = "camelCase")]
#[strum(serialize_all = "camelCase")]
pub enum WaitingFor {
    Turn,
    OtherPods,
    Replacement,
    DisruptionBudget,
    DryRun,
    Delay,
    Http,
    Exec,
    Dependents,
    Handlers,
    Caller,
}

impl WaitingFor {
    /// What a hold waits for while `hook` is at `step`.
    pub(crate) fn at(step: Step, hook: &Hook) -> Self {
        match step {
            Step::Delay => Self::Delay,
            Step::Call if hook.exec.is_some() => Self::Exec,
            Step::Call => Self::Http,
            Step::Dependents => Self::Dependents,
            Step::Handlers => Self::Handlers,
        }
    }

    /// `None` before the hook begins, and after it ends.
    pub(crate) fn step(self) -> Option<Step> {
        match self {
            Self::Delay => Some(Step::Delay),
            Self::Http | Self::Exec => Some(Step::Call),
            Self::Dependents => Some(Step::Dependents),
            Self::Handlers => Some(Step::Handlers),
            Self::Turn
            | Self::OtherPods
            | Self::Replacement
            | Self::DisruptionBudget
            | Self::DryRun
            | Self::Caller => None,
        }
    }
}

impl fmt::Display for WaitingFor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Turn => "its turn",
            Self::OtherPods => "the pods that the drain evicts to leave the node",
            Self::Replacement => "its replacement to be available",
            Self::DisruptionBudget => "room in its PodDisruptionBudget",
            Self::DryRun => "a dry run of its removal to pass",
            Self::Delay => "the hook's delay",
            Self::Http => "the pod to answer the HTTP hook",
            Self::Exec => "the hook's command to succeed",
            Self::Dependents => "its dependents to leave the node",
            Self::Handlers => "its handler labels and finalizers to be removed",
            Self::Caller => "the caller to ask again",
        })
    }
}
