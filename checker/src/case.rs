//! One workload with one hook, and what may happen to it.

use holdfast_core::config::Reason;

/// Seconds since the start.
pub(crate) type Time = i32;

/// The hook's `timeout` and `abandonAfter`.
pub(crate) const TIMEOUT: Time = 60;
/// The version whose pods never get ready.
pub(crate) const BROKEN: u8 = 2;

/// How many of a case's events, and how many faults, happen in one run at most.
#[derive(Clone, Copy, Debug, clap::Args)]
pub struct Bound {
    /// Things that people do, such as a rollout or a drain
    #[arg(long, default_value_t = 2)]
    pub events: u8,
    /// Failed reads, refused or late writes, changes of leader and outages
    #[arg(long, default_value_t = 2)]
    pub faults: u8,
}

/// Each rollout may take one pod out of service, or with `surges` add one.
#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub(crate) enum Kind {
    DaemonSet { surges: bool },
    Kruise,
    StatefulSet { is_ordered: bool },
    Deployment { surges: bool },
    RecreatedDeployment,
}

impl Kind {
    pub(crate) fn is_daemon_set(self) -> bool {
        matches!(self, Self::DaemonSet { .. } | Self::Kruise)
    }

    pub(crate) fn is_deployment(self) -> bool {
        matches!(self, Self::Deployment { .. } | Self::RecreatedDeployment)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub(crate) enum Verb {
    Delete,
    Evict,
}

/// Something that a person or their tool does. A number names a node, and the first pod there.
#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub(crate) enum Event {
    /// To this version. A rollout to 0 is a rollback.
    Roll(u8),
    Scale(u8),
    AskOnce(Verb, u8),
    KeepAsking(Verb, u8),
    Drain(u8),
    /// Of a node that is still cordoned, and has a marker.
    DrainAgain(u8),
    Uncordon(u8),
    /// The node stops matching the DaemonSet.
    Unlabel(u8),
    Relabel(u8),
    /// The pod is lost, as to a preemption.
    Lose(u8),
    /// `holdfast cancel`.
    Cancel(u8),
    /// The label that overrides the hook.
    Skip(u8),
    OptOut,
    /// The [`Neighbour`] loses its protection, and a drain evicts it.
    NeighbourLeaves,
    /// The workload is deleted with `--cascade=orphan`.
    Orphan,
    /// It is made again, with so many replicas.
    Remake(u8),
}

/// A pod of another workload, on the first node.
#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub(crate) enum Neighbour {
    Protected,
    /// The drain leaves it out.
    LeftOut,
}

#[derive(Clone, Debug, Hash)]
pub struct Case {
    pub name: &'static str,
    pub(crate) kind: Kind,
    pub(crate) pods: u8,
    /// The run begins in a rollout to [`BROKEN`] that has halted.
    pub(crate) is_halted: bool,
    pub(crate) min_ready: Time,
    /// Of a StatefulSet.
    pub(crate) max_unavailable: u8,
    /// The hook's fields, besides its deadlines, and its HTTP step unless it has `exec`.
    pub(crate) hook: &'static str,
    /// A pod fails its own probe from the call of its hook until that of `http.cancel`.
    pub(crate) fails_probe: bool,
    /// A PodDisruptionBudget lets one pod go.
    pub(crate) has_budget: bool,
    /// A policy refuses Holdfast's deletions.
    pub(crate) only_controllers_delete: bool,
    pub(crate) neighbour: Option<Neighbour>,
    pub(crate) events: &'static [Event],
}

impl Case {
    pub(crate) const fn new(name: &'static str, kind: Kind, events: &'static [Event]) -> Self {
        Self {
            name,
            kind,
            pods: 3,
            is_halted: false,
            min_ready: 0,
            max_unavailable: 1,
            hook: "",
            fails_probe: false,
            has_budget: false,
            only_controllers_delete: false,
            neighbour: None,
            events,
        }
    }

    /// Whether the hook's author has asked for it to run for `reason`.
    pub(crate) fn is_hook_for(&self, reason: Reason) -> bool {
        match (reason, self.hook.split_once("reasons: [")) {
            (Reason::Drain, _) => self.hook.contains("onDrain"),
            (_, Some((_, listed))) => listed.contains(&reason.to_string()),
            (_, None) => true,
        }
    }
}
