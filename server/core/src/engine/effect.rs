//! Writes that a decision asks for. Each is conditional on the very version that was judged.

use json_patch::PatchOperation;

use super::code::Code;
use super::finding::Finding;
use crate::facts::Unknown;
use crate::k8s::delete_options::Propagation;
use crate::k8s::names::HOOKED;
use crate::k8s::object::{Owner, Pod, Resource, Target};
use crate::text::Duration;

#[derive(Clone, Debug, PartialEq)]
pub struct Effect {
    pub target: Target,
    pub write: Write,
    /// Recorded as an Event once the write has succeeded.
    pub event: Option<Finding>,
    /// How long the hook ran, if this write ends one.
    pub hook_took: Option<Duration>,
}

impl Effect {
    pub fn new(target: Target, write: Write) -> Self {
        Self { target, write, event: None, hook_took: None }
    }

    pub fn with_event(self, event: Finding) -> Self {
        Self { event: Some(event), ..self }
    }

    /// The Event to record even if the write gets no answer, and so may or may not have been made.
    pub fn event_if_unanswered(&self) -> Option<&Finding> {
        self.event.as_ref().filter(|event| matches!(event.code, Code::HookTimedOut | Code::DrainOrderLost))
    }
}

impl Finding {
    /// A write that a decision promised, and that failed.
    pub fn could_not_write(effect: &Effect, cause: impl std::fmt::Display) -> Self {
        let (key, cause) = (&effect.target.key, Unknown::failed(cause));
        let finding = match effect.write {
            Write::CreateMarker => {
                let message =
                    format!("node {key} has no marker, so a drain does not wait for its hooks: {cause}");
                Self::warning(Code::MarkerNotCreated, message)
            }
            Write::ShortRemoval(_) => {
                let message =
                    format!("pod {key} keeps the grace period that has its hook's timeout in it: {cause}");
                Self::warning(Code::WriteFailed, message)
            }
            Write::Patch(_) if key.resource == Resource::Node => {
                let message =
                    format!("could not record the clock of protect.maxBlock on node {key}: {cause}");
                Self::warning(Code::WriteFailed, message)
            }
            _ => Self::warning(Code::WriteFailed, format!("could not record the hold on pod {key}: {cause}")),
        };
        Self { rule: effect.event.as_ref().map_or("", |event| event.rule), ..finding }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Write {
    EditPod(PodEdit),
    Patch(Vec<PatchOperation>),
    Delete,
    /// Removes a pod through the Eviction API, so that PodDisruptionBudgets judge it.
    Evict,
    ShortRemoval(ShortRemoval),
    /// Puts a marker pod on the target, which is a node.
    CreateMarker,
}

/// A delete or an eviction that names the grace period of the pod's author, which is shorter than the pod's.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ShortRemoval {
    pub is_eviction: bool,
    pub grace_period_seconds: u32,
    pub propagation: Option<Propagation>,
}

/// Changes to Holdfast's marks on a pod. `None` removes a key.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PodEdit {
    pub labels: Vec<(&'static str, Option<String>)>,
    pub annotations: Vec<(&'static str, Option<String>)>,
    pub in_service: Option<bool>,
    /// Its new controller. A ReplicaSet that loses that place stays an owner, and any other is removed.
    pub controller: Option<ControllerChange>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ControllerChange {
    pub from: Owner,
    pub to: Owner,
}

impl PodEdit {
    pub(crate) fn label(key: &'static str, value: &str) -> Self {
        Self { labels: vec![(key, Some(value.into()))], ..Self::default() }
    }

    /// `None` if there is nothing to change.
    pub(crate) fn on(self, pod: &Pod) -> Option<Effect> {
        (self != Self::default()).then(|| Effect::new(pod.target(), Write::EditPod(self)))
    }

    pub fn is_only_the_gate(&self) -> bool {
        self.labels.is_empty() && self.annotations.is_empty()
    }

    /// The gate takes a request of its own, and follows the marks, from which the leader would restore it.
    /// It goes first only if the label goes: a crash in between must not leave a pod closed and unwatched.
    pub fn gate_goes_first(&self) -> bool {
        self.labels.contains(&(HOOKED, None))
    }

    /// Whether the gate's request is conditional on the pod's version. A late one must not close a pod that no
    /// watch covers any more. But someone else's reaction to the marks must not keep a gate from opening.
    pub fn gate_needs_version(&self) -> bool {
        self.in_service == Some(false) || self.is_only_the_gate() || self.gate_goes_first()
    }
}
