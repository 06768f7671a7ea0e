//! Kubernetes' ReplicaSet controller, as a Deployment drives it.
//!
//! It picks other pods each time that a deletion is refused, and counts a held pod as one that stays. So the leader
//! picks each ReplicaSet's surplus (`census`), takes a pod out of its ReplicaSet when its hook starts (`ownership`),
//! and deletes it after the hook.

mod census;
mod controller;
mod ownership;
mod replica_sets;
#[cfg(test)]
mod tests;

pub(super) use self::controller::Deployments;
