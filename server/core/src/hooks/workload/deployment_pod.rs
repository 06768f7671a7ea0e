//! What a hold changes on a Deployment's pod for the ReplicaSet controller: its deletion cost, and its controller.
//!
//! What they were is kept on the pod, so whoever ends the hold can put them back.

use crate::engine::{ControllerChange, PodEdit};
use crate::hooks::hold::{Hold, Replacement, State};
use crate::k8s::names::kubernetes::{DELETION_COST, POD_TEMPLATE_HASH};
use crate::k8s::names::{AUTHORS_COST, REPLICA_SET};
use crate::k8s::object::{Meta, Owner, Pod, Resource};

const LOWEST_COST: &str = "-2147483648";

/// A Deployment names each ReplicaSet after itself and the template's hash.
pub(super) fn deployment_name(pod: &Pod) -> Option<&str> {
    let owner = pod.meta.controller.as_ref()?;
    match owner.resource? {
        Resource::ReplicaSet => {
            owner.name.strip_suffix(pod.meta.label(POD_TEMPLATE_HASH)?)?.strip_suffix('-')
        }
        _ => is_being_replaced(pod).then_some(&owner.name),
    }
}

/// Whether `replaceFirst` has taken it from its ReplicaSet.
pub(in crate::hooks) fn is_being_replaced(pod: &Pod) -> bool {
    controller(pod, Resource::Deployment).is_some() && pod.meta.annotation(REPLICA_SET).is_some()
}

/// Adds what `hold` calls for, and takes back what it does not. `workload` is needed only to begin a replacement.
pub(in crate::hooks) fn edit(pod: &Pod, hold: Option<&Hold>, workload: Option<&Meta>, edit: &mut PodEdit) {
    let set = controller(pod, Resource::ReplicaSet);
    let is_replaced = hold.is_some_and(|hold| hold.replacement == Some(Replacement::Requested));
    if let (Some(set), Some(deployment), true) = (set, workload, is_replaced) {
        let to = Owner {
            resource: Some(Resource::Deployment),
            name: deployment.name.clone(),
            uid: deployment.uid.clone(),
        };
        edit.annotations.push((REPLICA_SET, Some(set.uid.clone())));
        edit.controller = Some(ControllerChange { from: set.clone(), to });
    } else if let Some(uid) = pod.meta.annotation(REPLICA_SET).filter(|_| !is_replaced) {
        // If that ReplicaSet has gone meanwhile, the garbage collector takes the pod.
        edit.annotations.push((REPLICA_SET, None));
        edit.controller = controller(pod, Resource::Deployment).map(|from| {
            let name = format!("{}-{}", from.name, pod.meta.label(POD_TEMPLATE_HASH).unwrap_or_default());
            let to =
                Owner { resource: Some(Resource::ReplicaSet), name: name.as_str().into(), uid: uid.into() };
            ControllerChange { from: from.clone(), to }
        });
    }

    let is_pinned = set.is_some() && hold.is_some_and(|hold| hold.state != State::DeleteRequested);
    let cost = pod.meta.annotation(DELETION_COST);
    if is_pinned && cost != Some(LOWEST_COST) {
        edit.annotations.push((AUTHORS_COST, Some(cost.unwrap_or_default().into())));
        edit.annotations.push((DELETION_COST, Some(LOWEST_COST.into())));
    } else if let Some(authors) = pod.meta.annotation(AUTHORS_COST).filter(|_| !is_pinned) {
        edit.annotations.push((AUTHORS_COST, None));
        // A cost that the author has set since stays. The API server refuses one that is not a number.
        let authors = authors.parse::<i32>().ok().map(|cost| cost.to_string());
        edit.annotations.extend((cost == Some(LOWEST_COST)).then_some((DELETION_COST, authors)));
    }
}

fn controller(pod: &Pod, kind: Resource) -> Option<&Owner> {
    pod.meta.controller.as_ref().filter(|owner| owner.resource == Some(kind))
}
