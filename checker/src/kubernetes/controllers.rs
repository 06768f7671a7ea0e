//! Kubernetes' and Kruise's controllers, which know nothing of Holdfast. Each lists the requests that it may
//! make next.

use super::store::{Owner, Pod, PodId, ReplicaSet, Store};
use crate::case::{Case, Kind, PEER, Time};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Request {
    WriteStatus,
    Adopt,
    Create {
        place: u8,
        version: u8,
    },
    Delete(PodId),
    /// Kruise's way to ask for a pod.
    Mark(PodId),
    ScaleReplicaSets([Option<ReplicaSet>; 3]),
}

pub(crate) fn user(kind: Kind) -> &'static str {
    match kind {
        Kind::DaemonSet { .. } => "system:serviceaccount:kube-system:daemon-set-controller",
        Kind::Kruise => "system:serviceaccount:kruise-system:kruise-manager",
        Kind::StatefulSet { .. } => "system:serviceaccount:kube-system:statefulset-controller",
        Kind::Pods { .. } => "system:serviceaccount:kube-system:job-controller",
        _ => "system:serviceaccount:kube-system:replicaset-controller",
    }
}

pub(crate) fn requests(case: &Case, store: &Store, now: Time) -> Vec<Request> {
    let mut requests = for_workload(case, store, now);
    let lacks_peer = case.has_peer && store.at(PEER).next().is_none();
    requests.extend(lacks_peer.then_some(Request::Create { place: PEER, version: 0 }));
    requests
}

/// The owner that would adopt `pod`, if it is an orphan.
pub(crate) fn adopter(case: &Case, store: &Store, pod: &Pod) -> Option<Owner> {
    if pod.owner != Owner::Nobody || case.kind.is_pods() {
        None
    } else if case.kind.is_deployment() {
        store.replica_sets[usize::from(pod.version())].map(|_| Owner::ReplicaSet)
    } else {
        store.workload.uid.map(Owner::Workload)
    }
}

fn for_workload(case: &Case, store: &Store, now: Time) -> Vec<Request> {
    let workload = &store.workload;
    if store.pods.iter().any(|pod| adopter(case, store, pod).is_some()) {
        return vec![Request::Adopt];
    }
    if workload.uid.is_none() {
        // ReplicaSets outlive a Deployment that has orphaned them.
        return if case.kind.is_deployment() { replica_sets(case, store) } else { Vec::new() };
    }
    let is_available = |pod: &Pod| pod.is_available(case, now);
    let mut requests = match case.kind {
        Kind::DaemonSet { surges } => daemon_set(store, surges, &is_available),
        Kind::Pods { have_owner: false } => return Vec::new(),
        Kind::Pods { have_owner: true } => return operator(store),
        Kind::Kruise => kruise(store, &is_available),
        Kind::StatefulSet { is_ordered } => stateful_set(case, store, is_ordered, &is_available),
        Kind::Deployment { .. } | Kind::RecreatedDeployment => {
            return deployment(case, store, &is_available)
                .into_iter()
                .chain(replica_sets(case, store))
                .collect();
        }
    };
    requests.extend((workload.observed_generation != workload.generation).then_some(Request::WriteStatus));
    requests
}

type Availability<'a> = &'a dyn Fn(&Pod) -> bool;

fn delete(pod: &Pod) -> Request {
    Request::Delete(pod.id)
}

fn create(store: &Store, place: u8) -> Request {
    Request::Create { place, version: store.workload.template.version }
}

/// `manage`, and `rollingUpdate` only once that has nothing left to do.
fn daemon_set(store: &Store, surges: bool, is_available: Availability<'_>) -> Vec<Request> {
    let (mut managed, mut forced, mut candidates, mut is_budget_used) = (vec![], vec![], vec![], false);
    for (place, node) in (0..).zip(&store.nodes) {
        let mut pods: Vec<_> = store.at(place).collect();
        pods.sort_by_key(|pod| (pod.created, pod.id));
        if !node.matches {
            managed.extend(pods.into_iter().map(delete));
            continue;
        }
        let (old, new): (Vec<_>, Vec<_>) = pods.into_iter().partition(|pod| store.is_outdated(pod));
        managed.extend(old.iter().skip(1).chain(new.iter().skip(1)).copied().map(delete));
        match (old.first(), new.first()) {
            (None, None) => managed.push(create(store, place)),
            (Some(old), Some(new)) if !old.is_ready() || is_available(new) => managed.push(delete(old)),
            (Some(_), Some(_)) => is_budget_used = true,
            (None, Some(new)) => is_budget_used |= !surges && !is_available(new),
            (Some(old), None) => {
                let request = if surges { create(store, place) } else { delete(old) };
                is_budget_used |= !surges && !is_available(old);
                if is_available(old) { &mut candidates } else { &mut forced }.push(request);
            }
        }
    }
    if !managed.is_empty() {
        return managed;
    }
    forced.extend(candidates.into_iter().filter(|_| !is_budget_used));
    forced
}

/// It marks a hooked pod that it would delete, counts it as unavailable, and deletes it once it is unhooked.
fn kruise(store: &Store, is_available: Availability<'_>) -> Vec<Request> {
    let is_kept = |pod: &Pod| store.workload.is_injected && pod.is_hooked();
    let wanted = daemon_set(store, false, &|pod| is_available(pod) && !pod.is_marked_by_kruise());
    let marked = store.pods.iter().filter(|pod| pod.is_marked_by_kruise()).map(delete);
    let unless_kept = |request| match request {
        Request::Delete(id) => match store.pod(id).filter(|pod| is_kept(pod)) {
            Some(pod) => (!pod.is_marked_by_kruise()).then_some(Request::Mark(id)),
            None => Some(request),
        },
        _ => Some(request),
    };
    wanted.into_iter().chain(marked).filter_map(unless_kept).collect()
}

/// It keeps one pod at each place, under the same name.
fn operator(store: &Store) -> Vec<Request> {
    let replicas = store.workload.replicas;
    let missing = (0..replicas).filter(|place| store.at(*place).next().is_none());
    let surplus = store.own_pods().filter(|pod| pod.id.place >= replicas);
    missing.map(|place| create(store, place)).chain(surplus.map(delete)).collect()
}

/// It stops at its first refusal. In order, it also stops at the first pod that is not available.
fn stateful_set(
    case: &Case,
    store: &Store,
    is_ordered: bool,
    is_available: Availability<'_>,
) -> Vec<Request> {
    let replicas = store.workload.replicas;
    for place in 0..replicas {
        match store.at(place).next() {
            None => return vec![create(store, place)],
            Some(pod) if is_ordered && !is_available(pod) => return Vec::new(),
            Some(_) => {}
        }
    }
    if let Some(last) = store.own_pods().last().filter(|pod| pod.id.place >= replicas) {
        let first_unhealthy = store.own_pods().find(|pod| !is_available(pod));
        let waits = is_ordered && !is_available(last) && first_unhealthy != Some(last);
        return Vec::from_iter((!waits).then(|| delete(last)));
    }
    let missing = store.own_pods().filter(|pod| !is_available(pod)).count();
    let next = store.pods.iter().rev().filter(|pod| !pod.is_peer()).find(|pod| match case.max_unavailable {
        1 => store.is_outdated(pod) || !is_available(pod),
        most => store.is_outdated(pod) && missing < most.into(),
    });
    // From Kubernetes 1.37 a parallel rollout asks for an unavailable pod first, whatever its ordinal.
    let unavailable =
        store.own_pods().find(|pod| !is_ordered && store.is_outdated(pod) && !is_available(pod));
    Vec::from_iter(unavailable.or(next).filter(|pod| store.is_outdated(pod)).map(delete))
}

fn deployment(case: &Case, store: &Store, is_available: Availability<'_>) -> Option<Request> {
    let (desired, new) = (store.workload.replicas, usize::from(store.workload.template.version));
    let surge = u8::from(case.kind == Kind::Deployment { surges: true });
    let before = store.replica_sets.map(|set| set.map_or(0, |set| set.replicas));
    let available =
        [0, 1, 2].map(|version| store.in_replica_set(version).filter(|pod| is_available(pod)).count() as u8);
    let (mut sizes, total) = (before, before.iter().sum::<u8>());
    let old = || (0..3).filter(move |version| *version != new && before[*version] > 0);
    let scaled_from =
        store.replica_sets.iter().flatten().find(|set| set.replicas > 0 && set.desired != desired);

    if let Some(set) = scaled_from {
        let allowed = desired + if before.contains(&total) { 0 } else { surge };
        sizes = before.map(|size| (f32::from(size * allowed) / f32::from(set.desired + surge)).round() as u8);
        let largest = (0..3).max_by_key(|version| before[*version]).unwrap_or(new);
        sizes[largest] = allowed.saturating_sub(sizes.iter().sum::<u8>() - sizes[largest]);
    } else if store.workload.recreates {
        let has_old_pods =
            store.pods.iter().any(|pod| pod.owner == Owner::ReplicaSet && store.is_outdated(pod));
        sizes = [0; 3];
        sizes[new] = if has_old_pods || old().count() > 0 { before[new] } else { desired };
    } else if before[new] > desired || (before[new] < desired && total < desired + surge) {
        sizes[new] = desired.min(before[new] + (desired + surge).saturating_sub(total));
    } else if old().all(|version| available[version] <= before[version]) {
        let least = desired.saturating_sub(1 - surge);
        let mut room = (total + available[new]).saturating_sub(least + before[new]);
        let mut spare = if room > 0 { available.iter().sum::<u8>().saturating_sub(least) } else { 0 };
        for version in old() {
            let unhealthy = room.min(before[version] - available[version]);
            let healthy = spare.min(before[version] - unhealthy);
            (room, spare, sizes[version]) =
                (room - unhealthy, spare - healthy, before[version] - unhealthy - healthy);
        }
    }
    let sets = [0, 1, 2].map(|version| {
        // `Recreate` makes the new ReplicaSet only once it can fill it.
        let is_kept = (version == new && !store.workload.recreates)
            || sizes[version] > 0
            || store.in_replica_set(version as u8).count() > 0;
        let kept = store.replica_sets[version].map_or(0, |set| set.revision);
        let revision = if version == new { store.workload.template.generation } else { kept };
        is_kept.then_some(ReplicaSet { replicas: sizes[version], desired, revision })
    });
    (sets != store.replica_sets).then_some(Request::ScaleReplicaSets(sets))
}

fn replica_sets(case: &Case, store: &Store) -> Vec<Request> {
    let mut requests = Vec::new();
    for (version, set) in (0..).zip(store.replica_sets) {
        let (pods, replicas) =
            (Vec::from_iter(store.in_replica_set(version)), set.map_or(0, |set| set.replicas.into()));
        let rank =
            |pod: &Pod| (pod.is_running, pod.is_ready(), case.replica_set_takes_first.then_some(pod.id));
        let mut ranks: Vec<_> = pods.iter().map(|pod| rank(pod)).collect();
        ranks.sort_unstable();
        match pods.len().checked_sub(replicas) {
            None => requests.push(Request::Create { place: case.pods + version, version }),
            Some(0) => {}
            Some(surplus) => {
                requests.extend(pods.into_iter().filter(|pod| rank(pod) <= ranks[surplus - 1]).map(delete))
            }
        }
    }
    requests
}
