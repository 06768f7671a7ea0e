//! What someone who drains a node relies on.

use holdfast_core::config::{OnDrain, Reason};

use super::life::HookProgress;
use super::{Exception, Happening, PodEvent, Property};
use crate::case::{MAX_TIMEOUT, Neighbour, TIMEOUT};

/// A drain ends only after the hooks of its node's DaemonSet pods. After a fault it may instead be reported.
pub(super) const DRAIN_WAITS_FOR_HOOKS: Property = Property {
    name: "DrainWaitsForHooks",
    holds: |scene, pod, happening| {
        let is_due = matches!(happening, Happening::DrainEnds { .. }) && scene.hook().is_for(Reason::Drain);
        let life = scene.life(pod);
        !is_due
            || !pod.is_running
            || !scene.has_hook(pod)
            || scene.is_hook_over(pod)
            || scene.is_hook_cut_short(pod)
            || (life.is_reported && life.has_met_fault)
    },
    exceptions: &[Exception::DrainOnLaggingCache, Exception::NotLabelledYet, Exception::EvictionInOutage],
};

/// A `last` hook is called after the node's other pods have gone, or once it has waited for them and said so.
pub(super) const LAST_IS_LAST: Property = Property {
    name: "LastIsLast",
    holds: |scene, pod, happening| {
        let life = scene.life(pod);
        let is_first_call = happening == Happening::To(pod.id, PodEvent::Called(Some(Reason::Drain)))
            && life.hook == HookProgress::NotCalled;
        let longest_wait = match scene.node_of(pod).neighbour {
            _ if !is_first_call || scene.hook().on_drain != OnDrain::Last => return true,
            None => return true,
            Some(Neighbour::Protected) => MAX_TIMEOUT,
            Some(Neighbour::LeftOut) => TIMEOUT,
        };
        let has_waited =
            scene.world.history.cordoned_at.is_some_and(|start| start + longest_wait <= scene.now());
        life.is_reported_as_not_last && (has_waited || life.has_met_fault)
    },
    exceptions: &[],
};
