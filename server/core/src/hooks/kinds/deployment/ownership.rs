//! Taking a pod out of its ReplicaSet, by making the Deployment its controller, and handing it back.
//!
//! Where it came from is kept on the pod, so whoever ends the hold can hand it back.

use crate::engine::{Context, ControllerChange, PodEdit};
use crate::facts::{Lookup, Query};
use crate::k8s::names::kubernetes::{DELETION_COST, POD_TEMPLATE_HASH};
use crate::k8s::names::{AUTHORS_COST, REPLICA_SET};
use crate::k8s::object::{Key, Meta, Owner, Pod, ReplicaSet, Resource};
use crate::k8s::selector::Selector;

/// The deletion cost that an earlier release gave a held pod.
const LOWEST_COST: &str = "-2147483648";

/// A Deployment names each ReplicaSet after itself and the template's hash.
pub(super) fn deployment_name(pod: &Pod) -> Option<&str> {
    let owner = pod.meta.controller.as_ref()?;
    match owner.resource? {
        Resource::ReplicaSet => {
            owner.name.strip_suffix(pod.meta.label(POD_TEMPLATE_HASH)?)?.strip_suffix('-')
        }
        _ => pod.has_left_replica_set().then_some(&owner.name),
    }
}

/// The UID of the ReplicaSet that controls `pod`, or that it has left.
pub(super) fn replica_set_uid(pod: &Pod) -> Option<&str> {
    if pod.has_left_replica_set() {
        pod.meta.annotation(REPLICA_SET)
    } else {
        pod.meta.controller.as_ref().map(|owner| owner.uid.as_str())
    }
}

/// `None` once the pod's Deployment has orphaned it.
fn replica_set_key(pod: &Pod) -> Option<Key> {
    let name = format!("{}-{}", deployment_name(pod)?, pod.meta.label(POD_TEMPLATE_HASH).unwrap_or_default());
    Some(Key::new(Resource::ReplicaSet, &pod.meta.namespace, &name))
}

/// The pod's own among `sets`, unless that is going.
pub(super) fn find_replica_set<'a>(pod: &Pod, sets: &[&'a ReplicaSet]) -> Option<&'a ReplicaSet> {
    let uid = replica_set_uid(pod)?;
    sets.iter().copied().find(|set| set.meta.uid == uid && !set.meta.is_terminating())
}

/// The same, by a live read.
pub(super) fn live_replica_set<'a>(pod: &Pod, cx: Context<'a>) -> Lookup<'a, ReplicaSet> {
    let sets = match replica_set_key(pod) {
        Some(key) => Vec::from_iter(cx.facts.live().get(&key)?),
        None => cx.facts.list(sets_with_hash_of(pod))?,
    };
    Ok(find_replica_set(pod, &sets))
}

pub(super) fn sets_with_hash_of(pod: &Pod) -> Query {
    let hash = [(POD_TEMPLATE_HASH, pod.meta.label(POD_TEMPLATE_HASH).unwrap_or_default())];
    let selector = Selector::new(hash.into_iter().collect(), Vec::new());
    Query::selected(Resource::ReplicaSet, &pod.meta.namespace, &selector)
}

pub(super) fn leave(pod: &Pod, deployment: &Meta, edit: &mut PodEdit) {
    let Some(replica_set) = pod.meta.controller.clone() else { return };
    edit.annotations.push((REPLICA_SET, Some(replica_set.uid.clone())));
    let to = Owner {
        resource: Some(Resource::Deployment),
        name: deployment.name.clone(),
        uid: deployment.uid.clone(),
    };
    edit.controller = Some(ControllerChange { from: replica_set, to });
}

/// A pod that has no controller needs none: its ReplicaSet adopts it.
pub(super) fn hand_back(pod: &Pod, edit: &mut PodEdit) {
    let Some(uid) = pod.meta.annotation(REPLICA_SET) else { return };
    edit.annotations.push((REPLICA_SET, None));
    let deployment = pod.meta.controller.clone().filter(|_| pod.has_left_replica_set());
    if let Some((from, key)) = deployment.zip(replica_set_key(pod)) {
        let to = Owner { resource: Some(Resource::ReplicaSet), name: key.name, uid: uid.into() };
        edit.controller = Some(ControllerChange { from, to });
    }
}

/// Undoes what an earlier release did to a held pod. A cost that the author has set since stays.
pub(super) fn restore_deletion_cost(pod: &Pod, edit: &mut PodEdit) {
    let Some(authors_cost) = pod.meta.annotation(AUTHORS_COST) else { return };
    edit.annotations.push((AUTHORS_COST, None));
    if pod.meta.annotation(DELETION_COST) == Some(LOWEST_COST) {
        // The API server refuses a cost that is not a number.
        edit.annotations.push((DELETION_COST, authors_cost.parse::<i32>().ok().map(|cost| cost.to_string())));
    }
}
