//! One workload with one hook, and what may happen to it.

use holdfast_core::config::{FailurePolicy, OnDrain, OnTimeout, Reason};

use crate::goal::{Goal, Sign};
use crate::promises::Exception;

/// Seconds since the start.
pub(crate) type Time = i32;

/// The hook's `timeout` and `abandonAfter`.
pub(crate) const TIMEOUT: Time = 60;
/// `preDelete.maxTimeout`.
pub(crate) const MAX_TIMEOUT: Time = 120;
/// The version whose pods never get ready, and take no connection.
pub(crate) const BROKEN: u8 = 2;
/// The place of the second workload's only pod.
pub(crate) const PEER: u8 = 9;

/// How many of a case's events, and how many faults, happen in one run at most.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Bound {
    pub events: u8,
    pub faults: u8,
}

/// Each rollout may take one pod out of service, or with `surges` add one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Kind {
    DaemonSet {
        surges: bool,
    },
    Kruise,
    StatefulSet {
        is_ordered: bool,
    },
    Deployment {
        surges: bool,
    },
    RecreatedDeployment,
    /// Each pod has its own hook. An owner's controller is one of `protect.controllers`, and makes and deletes pods.
    Pods {
        have_owner: bool,
    },
}

impl Kind {
    pub(crate) fn is_daemon_set(self) -> bool {
        matches!(self, Self::DaemonSet { .. } | Self::Kruise)
    }

    pub(crate) fn is_deployment(self) -> bool {
        matches!(self, Self::Deployment { .. } | Self::RecreatedDeployment)
    }

    pub(crate) fn is_pods(self) -> bool {
        matches!(self, Self::Pods { .. })
    }

    pub(crate) fn surges(self) -> bool {
        matches!(self, Self::DaemonSet { surges: true } | Self::Deployment { surges: true })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub(crate) enum Verb {
    Delete,
    Evict,
}

impl Verb {
    pub(crate) fn reason(self) -> Reason {
        match self {
            Self::Delete => Reason::Delete,
            Self::Evict => Reason::Eviction,
        }
    }
}

/// Something that a person, a tool or a program does. A place names a node, and the first pod there.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Event {
    /// To this version. A rollout to 0 is a rollback.
    Roll(u8),
    /// One update gives a Deployment the strategy `Recreate`, this version and one replica more.
    Recreate(u8),
    /// To so many replicas.
    Scale(u8),
    AskOnce(Verb, u8),
    KeepAsking(Verb, u8),
    /// A stranger sends the webhook a review of such a request, with no proof.
    Forge(Verb, u8),
    Cordon(u8),
    /// A cordon, and then a drainer that keeps asking.
    Drain(u8),
    /// Of a node that is still cordoned, and has a marker.
    DrainAgain(u8),
    /// It also stops the node's drainer.
    Uncordon(u8),
    /// The node stops matching the DaemonSet.
    Unlabel(u8),
    Relabel(u8),
    /// The pod is lost, as to a preemption.
    Lose(u8),
    /// A DaemonSet whose cache lags makes a second pod on the node.
    CreateTwice(u8),
    /// The pod's container exits, and its kubelet starts it again.
    Restart(u8),
    /// The pod gets the label that protects it.
    Protect(u8),
    /// `holdfast cancel`.
    Cancel(u8),
    /// The pod gets the label that overrides its hook.
    Skip(u8),
    OptOut,
    /// The [`Neighbour`] loses its protection, and a drain evicts it.
    NeighbourLeaves,
    /// The workload is deleted with `--cascade=orphan`.
    Orphan,
    /// It is made again, with so many replicas.
    Remake(u8),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Fault {
    FailedReads,
    /// Of pods' labels and annotations.
    RefusedWrites,
    /// One of the leader's requests gets no answer, and may be carried out at any later time.
    LateWrite,
    NoLeader,
    /// The API server's own reviews arrive with no proof.
    NoProof,
    /// No replica runs.
    Outage,
}

/// A pod with no hook, on the first node.
#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub(crate) enum Neighbour {
    Protected,
    /// The drain leaves it out.
    LeftOut,
}

/// What the hook's author has asked for. Its deadlines are [`TIMEOUT`], and it always has a call.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Hook {
    pub(crate) mark_pod_not_ready: bool,
    pub(crate) delay: Time,
    /// Its call is a command, and not a request.
    pub(crate) is_exec: bool,
    pub(crate) has_cancel: bool,
    pub(crate) reasons: Option<&'static [Reason]>,
    pub(crate) on_drain: OnDrain,
    pub(crate) on_timeout: OnTimeout,
    pub(crate) max_concurrent: Option<u8>,
    pub(crate) remove_after_hook: bool,
    pub(crate) replace_first: bool,
    /// It has `idle`. Only the last pod says that it is idle, and the others are silent.
    pub(crate) asks_if_idle: bool,
    pub(crate) failure_policy: Option<FailurePolicy>,
}

impl Hook {
    pub(crate) const USUAL: Self = Self {
        mark_pod_not_ready: true,
        delay: 0,
        is_exec: false,
        has_cancel: true,
        reasons: None,
        on_drain: OnDrain::Skip,
        on_timeout: OnTimeout::Proceed,
        max_concurrent: None,
        remove_after_hook: true,
        replace_first: false,
        asks_if_idle: false,
        failure_policy: None,
    };

    pub(crate) fn fails_open(&self) -> bool {
        self.failure_policy == Some(FailurePolicy::Ignore)
    }

    pub(crate) fn is_for(&self, reason: Reason) -> bool {
        match reason {
            Reason::Drain => self.on_drain != OnDrain::Skip,
            _ => self.reasons.is_none_or(|reasons| reasons.contains(&reason)),
        }
    }
}

/// How the pods' program behaves. It may always leave its hook's call unanswered for as long as it likes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Program {
    Sound,
    /// It fails its own readiness probe from its hook's call until its `cancel`.
    FailsProbe,
    /// It may answer its hook's call with an error, and later with success.
    FailsCall,
    /// It answers every `cancel` with an error.
    FailsCancel,
}

/// Whether Holdfast's calls get to the pods.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Network {
    Open,
    NoRoute,
    /// The nodes have KubeEdge's label, and a call would get to some other machine.
    Edge,
}

#[derive(Clone, Debug)]
pub struct Case {
    pub name: &'static str,
    pub(crate) kind: Kind,
    pub(crate) pods: u8,
    pub(crate) hook: Hook,
    pub(crate) program: Program,
    pub(crate) network: Network,
    /// The run begins in a rollout to [`BROKEN`] that has halted.
    pub(crate) is_halted: bool,
    pub(crate) min_ready: Time,
    /// Of a StatefulSet.
    pub(crate) max_unavailable: u8,
    /// The pod template has the label that protects a pod.
    pub(crate) is_protected: bool,
    /// Of like pods, a ReplicaSet always asks for the first. Otherwise it may ask for any.
    pub(crate) replica_set_takes_first: bool,
    /// A PodDisruptionBudget lets one pod go.
    pub(crate) has_budget: bool,
    /// A StatefulSet of one pod, at [`PEER`], has the same hook and is under the same PodDisruptionBudget.
    pub(crate) has_peer: bool,
    /// An admission policy refuses Holdfast's deletions and evictions, and nobody else's.
    pub(crate) policy_refuses_holdfast: bool,
    pub(crate) neighbour: Option<Neighbour>,
    /// In one run each may happen at any moment, at most once.
    pub(crate) events: &'static [Event],
    pub(crate) faults: &'static [Fault],
    /// How long an outage, or a time of failed reads or writes, lasts at most.
    pub(crate) longest_fault: Time,
    /// What the tests explore.
    pub bounds: &'static [Bound],
    /// What some run within those bounds has to reach.
    pub(crate) goal: Goal,
}

impl Case {
    /// The exception that the case is there to reach, if it is there for one.
    pub fn needed_exception(&self) -> Option<Exception> {
        if let Sign::Excused(exception) = self.goal.sign { Some(exception) } else { None }
    }

    /// The number of the node that has the pods of `place`. The peer has a node of its own.
    pub(crate) fn node_of(&self, place: u8) -> u8 {
        if place == PEER { self.pods } else { place % self.pods }
    }
}
