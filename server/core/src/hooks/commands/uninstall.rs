//! `holdfast cleanup`: what becomes of holds and marks when Holdfast goes.

use crate::engine::{Context, Effect, Write};
use crate::hold::{Phase, Via};
use crate::hooks::kinds::{Preference, Workload, is_marked_by_controller};
use crate::hooks::marks::{self, Wanted};
use crate::k8s::names::{EFFECTIVE, HELD_SINCE, HOLD, PRE_STOP, PROTECT, REPLICAS, RESTORING};
use crate::k8s::object::{Object, Pod, Resource, Target};
use crate::k8s::patch::remove;
use crate::rules::protect;

/// Whether the pod's controller takes it once Holdfast has gone, so that it must not be told that it stays.
pub fn is_still_to_go(pod: &Pod, cx: Context<'_>) -> bool {
    let cx = cx.live();
    let is_withdrawn = || match Workload::of(pod, cx) {
        // Which of like pods are too many takes a cache of them all, so there the leader's last word stands.
        Ok(Some(workload)) if !workload.traits.has_interchangeable_pods => {
            let (pods, preference) = ([pod], Preference::default());
            matches!(workload.controller.assess(&pods, &preference, cx).wants_gone(pod), Ok(None))
        }
        _ => false,
    };
    let is_controllers = pod.hold().request().is_some_and(|request| request.via == Via::Controller);
    is_marked_by_controller(pod) || (is_controllers && !is_withdrawn())
}

/// The deletion of a pod that must not be put back in service. Its ReplicaSet could take another pod in the place of a
/// surplus, and a drained pod that has no `cancel` would take no work.
pub fn delete_if_it_cannot_stay(pod: &Pod) -> Option<Effect> {
    let request = pod.hold().request()?;
    let has_no_way_back = request.must_go || (request.call_has_begun() && request.cancel.is_none());
    let is_replaced = pod.meta.controller.is_some() || pod.has_left_replica_set();
    let is_someone_elses =
        is_marked_by_controller(pod) || pod.meta.label(PROTECT).is_some_and(|value| value != "false");
    let goes = request.is_surplus() || (has_no_way_back && is_replaced && !is_someone_elses);
    goes.then(|| Effect::new(pod.target(), Write::Delete))
}

/// Removes all that Holdfast has put on a workload, or on a pod of `workload`.
pub fn erase(object: &Object, workload: Option<&Object>) -> Option<Effect> {
    let (target, edits) = match object {
        Object::Pod(pod) => return erase_pod(pod, workload.and_then(Workload::of_object).as_ref()),
        Object::Node(node) => return protect::erase_from_node(node),
        // It has a copy of its Deployment's annotations.
        Object::ReplicaSet(set) => {
            let edit = set.meta.annotation(EFFECTIVE).map(|_| remove(["metadata", "annotations", EFFECTIVE]));
            (Target::new(Resource::ReplicaSet, &set.meta), Vec::from_iter(edit))
        }
        _ => Workload::of_object(object).map(|workload| (workload.target(), workload.removals(None)))?,
    };
    (!edits.is_empty()).then(|| Effect::new(target, Write::Patch(edits)))
}

fn erase_pod(pod: &Pod, workload: Option<&Workload<'_>>) -> Option<Effect> {
    let mut edit = marks::edit(pod, Wanted::only(&Phase::InService, marks::needed_label(pod, workload)));
    let annotations = [HOLD, RESTORING, EFFECTIVE, HELD_SINCE, PRE_STOP, REPLICAS];
    edit.annotations.extend(
        annotations.into_iter().filter(|key| pod.meta.annotation(key).is_some()).map(|key| (key, None)),
    );
    edit.labels.extend(marks::failure_policy(pod, None));
    protect::erase(pod, &mut edit);
    edit.on(pod)
}
