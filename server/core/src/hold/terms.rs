//! The words that a hold is stored and shown in. They are a public contract.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumIter, EnumString, IntoStaticStr};

/// The label `holdfast.dev/state`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
// The label's values are the variants' names.
#[derive(Display, EnumIter, EnumString, IntoStaticStr)]
pub enum State {
    DeleteRequested,
    PreparingDelete,
    ReadyToDelete,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum OnTimeout {
    Proceed,
    Hold,
}

/// Why a pod is being removed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema, Display, EnumString)]
#[serde(rename_all = "camelCase")]
#[strum(serialize_all = "camelCase")]
pub enum Reason {
    Rollout,
    ScaleDown,
    NodeChange,
    Eviction,
    Delete,
    #[schemars(skip)]
    Drain,
}

impl Reason {
    /// Whether a pod that goes for this does not come back. Such a reason counts whoever removes the pod.
    pub(crate) fn is_fate(self) -> bool {
        matches!(self, Self::ScaleDown | Self::NodeChange)
    }
}

/// How the removal was asked for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, Display, EnumString)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Via {
    Delete,
    Eviction,
    /// The pod's controller has tried to delete it.
    Controller,
    /// The pod's controller has marked it. That has no way back, and the controller deletes the pod itself.
    #[serde(rename = "kruise")]
    #[strum(serialize = "kruise")]
    Mark,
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

    /// Whether the pod's own controller has asked. It wants the pod for as long as it has a reason.
    pub(crate) fn is_controllers(self) -> bool {
        matches!(self, Self::Controller | Self::Mark)
    }

    /// `None` for a controller, which has more than one.
    pub(crate) fn reason(self) -> Option<Reason> {
        match self {
            Self::Delete => Some(Reason::Delete),
            Self::Eviction => Some(Reason::Eviction),
            Self::Drain => Some(Reason::Drain),
            Self::Controller | Self::Mark | Self::Other => None,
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
    Container,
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
    pub(crate) fn is_call(self) -> bool {
        matches!(self, Self::Http | Self::Exec)
    }
}

impl fmt::Display for WaitingFor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Turn => "its turn",
            Self::Container => "its container to start",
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
