//! `dependents`: the wait for other pods to leave the node.

use super::seam::{HookStep, Place, Running, Status};
use crate::config::Hook;
use crate::facts::Query;
use crate::hold::WaitingFor;
use crate::k8s::object::{Malformed, Pod, Resource};

pub(super) struct Dependents;

impl HookStep for Dependents {
    fn waiting_for(&self, _: &Hook) -> WaitingFor {
        WaitingFor::Dependents
    }

    /// It waits as well where that cannot be told: the deadline ends the wait.
    fn status(&self, Running { pod, hook, cx, .. }: Running<'_>, _: Place) -> Status {
        let Some(query) = dependents(pod, hook) else { return Status::Done };
        let is_dependent = |other: &&Pod| other.key() != pod.key() && !other.is_finished();
        match (cx.facts.watched::<Pod>(query.clone()), cx.facts.watched::<Malformed>(query)) {
            (Ok(pods), Ok(unreadable)) if unreadable.is_empty() && !pods.iter().any(is_dependent) => {
                Status::Done
            }
            _ => Status::Waits,
        }
    }
}

pub(crate) fn dependents(pod: &Pod, hook: &Hook) -> Option<Query> {
    Some(Query::all(Resource::Pod).on_node(pod.node.as_ref()?).matching(hook.dependents.as_ref()?))
}
