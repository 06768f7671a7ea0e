//! The state of the pods that stay.

use super::{Exception, Happening, Property};
use crate::holdfast::Purpose;
use crate::kubernetes::controllers;

/// A pod that is Ready and has no hook under way has not been told to drain, or has since been told to resume.
pub(super) const SERVING_POD_IS_NOT_DRAINED: Property = Property {
    name: "ServingPodIsNotDrained",
    holds: |scene, pod, happening| {
        let is_serving = happening.pause_until().is_some()
            && pod.is_ready()
            && matches!(pod.state(), None | Some("DeleteRequested"));
        // A pod that has stayed in its Services during its hook also stays in them while its `cancel` is tried.
        let has_never_been_closed = pod.gate.is_none_or(|gate| gate.since == pod.created);
        let awaits_cancel = scene
            .world
            .leader
            .calls
            .iter()
            .any(|running| running.call.pod == pod.id && running.call.purpose == Purpose::Cancel);
        !is_serving || !scene.life(pod).is_told_to_drain || (has_never_been_closed && awaits_cancel)
    },
    exceptions: &[Exception::KeptByHand, Exception::NoLeader],
};

/// A pod leaves its ReplicaSet only for its hook or its replacement, and under `Recreate` two versions never run at once.
pub(super) const NO_STRAY_POD: Property = Property {
    name: "NoStrayPod",
    holds: |scene, pod, happening| {
        if happening != Happening::StepEnds {
            return true;
        }
        let will_be_adopted = controllers::adopter(scene.case, scene.store(), pod).is_some();
        let has_left_too_soon =
            pod.state().is_none() || (pod.state() == Some("DeleteRequested") && !scene.hook().replace_first);
        let is_stray = pod.has_left_replica_set(scene.case) && has_left_too_soon && !will_be_adopted;
        let is_mixed = scene.store().workload.recreates
            && scene.siblings(pod).any(|other| other.version() != pod.version());
        !is_stray && !is_mixed
    },
    exceptions: &[],
};
