//! Taking a pod out of its ReplicaSet, by making the Deployment its controller, and handing it back.
//!
//! Where it came from is kept on the pod, so whoever ends the hold can hand it back.

use crate::engine::{ControllerChange, PodEdit};
use crate::hooks::hold::has_left_replica_set;
use crate::k8s::names::kubernetes::{DELETION_COST, POD_TEMPLATE_HASH};
use crate::k8s::names::{AUTHORS_COST, REPLICA_SET};
use crate::k8s::object::{Key, Meta, Owner, Pod, Resource};

/// What an earlier release gave a held pod.
const LOWEST_COST: &str = "-2147483648";

/// A Deployment names each ReplicaSet after itself and the template's hash.
pub(crate) fn deployment_name(pod: &Pod) -> Option<&str> {
    let owner = pod.meta.controller.as_ref()?;
    match (owner.resource?, pod.meta.label(POD_TEMPLATE_HASH)) {
        (Resource::ReplicaSet, hash) => owner.name.strip_suffix(hash?)?.strip_suffix('-'),
        _ => has_left_replica_set(pod).then_some(&owner.name),
    }
}

/// The ReplicaSet that controls `pod` or that it has left, and its UID.
pub(super) fn home(pod: &Pod) -> Option<(Key, &str)> {
    let name = format!("{}-{}", deployment_name(pod)?, pod.meta.label(POD_TEMPLATE_HASH).unwrap_or_default());
    let uid = pod.meta.annotation(REPLICA_SET).filter(|_| has_left_replica_set(pod));
    let uid = uid.unwrap_or(&pod.meta.controller.as_ref()?.uid);
    Some((Key::new(Resource::ReplicaSet, &pod.meta.namespace, &name), uid))
}

/// `deployment` is needed only for the pod to leave.
pub(crate) fn edit(pod: &Pod, leaves: bool, deployment: Option<&Meta>, edit: &mut PodEdit) {
    let to = match (home(pod).filter(|_| leaves != has_left_replica_set(pod)), deployment) {
        (Some((_, uid)), Some(deployment)) if leaves => {
            edit.annotations.push((REPLICA_SET, Some(uid.into())));
            Some((Resource::Deployment, deployment.name.clone(), deployment.uid.clone()))
        }
        // If that ReplicaSet has gone meanwhile, the garbage collector takes the pod.
        (Some((set, uid)), _) if !leaves => Some((Resource::ReplicaSet, set.name, uid.into())),
        _ => None,
    };
    let to = to.map(|(resource, name, uid)| Owner { resource: Some(resource), name, uid });
    edit.controller = pod.meta.controller.clone().zip(to).map(|(from, to)| ControllerChange { from, to });
    edit.annotations.extend(pod.meta.annotation(REPLICA_SET).and((!leaves).then_some((REPLICA_SET, None))));

    if let Some(authors) = pod.meta.annotation(AUTHORS_COST) {
        // A cost that the author has set since stays. The API server refuses one that is not a number.
        let cost = (DELETION_COST, authors.parse::<i32>().ok().map(|cost| cost.to_string()));
        edit.annotations.push((AUTHORS_COST, None));
        edit.annotations.extend((pod.meta.annotation(DELETION_COST) == Some(LOWEST_COST)).then_some(cost));
    }
}
