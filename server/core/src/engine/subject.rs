//! What the rules are asked about.

use crate::k8s::caller::Caller;
use crate::k8s::object::{Key, Node, NodeJob, Object, Pod};

#[derive(Clone, Copy, Debug)]
pub enum Subject<'a> {
    /// A job is created or updated.
    Job {
        new: &'a NodeJob,
        old: Option<&'a NodeJob>,
    },
    NewPod(&'a Pod),
    Removal(Removal<'a>),
    /// An eviction carries no pod. Once that is found, the rules see a [`Removal`].
    Eviction {
        pod: &'a Key,
        uid: Option<&'a str>,
        caller: &'a Caller,
    },
    /// The marker on a node that is out of service is evicted.
    Drain {
        node: &'a Node,
        caller: &'a Caller,
    },
    NodeUpdate {
        new: &'a Node,
        old: &'a Node,
        caller: &'a Caller,
    },
    /// Any other creation or update of a DaemonSet, or of an object that has one of Holdfast's keys.
    Write {
        new: &'a Object,
        old: Option<&'a Object>,
    },
    /// Something that is already in the cluster, as a reconciler or an audit finds it.
    Existing(&'a Object),
}

#[derive(Clone, Copy, Debug)]
pub struct Removal<'a> {
    pub pod: &'a Pod,
    pub caller: &'a Caller,
    pub is_eviction: bool,
}

impl<'a> Subject<'a> {
    /// What creating `new`, or updating `old` to it, puts before the rules.
    pub fn of_write(new: &'a Object, old: Option<&'a Object>, caller: &'a Caller) -> Option<Self> {
        Some(match (new, old) {
            (Object::Job(new), _) => Self::Job { new, old: old.and_then(Object::view) },
            (Object::DaemonSet(_), _) => Self::Write { new, old },
            (Object::Pod(new), None) => Self::NewPod(new),
            (Object::Node(new), Some(Object::Node(old))) => Self::NodeUpdate { new, old, caller },
            (Object::Malformed(_), _) => return None,
            _ if new.has_holdfast_keys() => Self::Write { new, old },
            _ => return None,
        })
    }

    /// Empty if the subject is cluster-scoped.
    pub(crate) fn namespace(self) -> &'a str {
        match self {
            Self::Job { new, .. } => &new.meta.namespace,
            Self::NewPod(pod) | Self::Removal(Removal { pod, .. }) => &pod.meta.namespace,
            Self::Eviction { pod, .. } => &pod.namespace,
            Self::Drain { .. } | Self::NodeUpdate { .. } => "",
            Self::Existing(object) | Self::Write { new: object, .. } => &object.meta().namespace,
        }
    }
}
