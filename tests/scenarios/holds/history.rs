//! What a watch on the pods shows about hooks and budgets.

use std::collections::BTreeSet;

use holdfast_tests::Moment;

use super::*;

/// The states that a pod went through while its containers still ran.
pub(super) fn states<'a>(moments: &'a [Moment], pod: &Object) -> Vec<&'a str> {
    let own = moments.iter().filter(|moment| moment.pod.uid() == pod.uid());
    let running = own.take_while(|moment| !moment.deleted && !moment.pod.is_terminating());
    let mut states: Vec<_> = running.filter_map(|moment| moment.pod.label(STATE)).collect();
    states.dedup();
    states
}

/// Asserts that each pod ran its hook once, to the end, and only then was removed.
#[track_caller]
pub(super) fn assert_hooked_then_removed(moments: &[Moment], pods: &[Object]) {
    for pod in pods {
        assert_eq!(states(moments, pod), [REQUESTED, PREPARING, READY], "{pod}");
        assert!(moments.iter().any(|moment| moment.deleted && moment.pod.uid() == pod.uid()), "{pod} stayed");
    }
}

pub(super) fn pods_at<'a>(moment: &'a Moment, set: &'a Object) -> impl Iterator<Item = &'a Object> {
    let pods = moment.pods.iter().map(AsRef::as_ref);
    pods.filter(|pod| pod.label("app") == Some(set.name()) && !pod.is_terminating())
}

/// The fewest nodes that, at any one moment, had a pod that was Ready and not preparing.
pub(super) fn fewest_served(moments: &[Moment], set: &Object) -> usize {
    let served = |moment| {
        let serving = pods_at(moment, set).filter(|pod| pod.is_ready() && !has_begun(pod));
        serving.map(node_of).collect::<BTreeSet<_>>().len()
    };
    moments.iter().map(served).min().expect("a change to a pod")
}

/// The fewest of a workload's pods that, at any one moment, were Ready and not preparing.
pub(super) fn fewest_serving(moments: &[Moment], workload: &Object) -> usize {
    let serving = |moment| pods_at(moment, workload).filter(|pod| pod.is_ready() && !has_begun(pod)).count();
    moments.iter().map(serving).min().expect("a change to a pod")
}

/// The name of each pod whose hook started, as often and in the order that it did.
pub(super) fn hooks_started(moments: &[Moment]) -> Vec<&str> {
    let mut seen = BTreeSet::new();
    let preparing =
        moments.iter().map(|moment| &moment.pod).filter(|pod| pod.label(STATE) == Some(PREPARING));
    preparing.filter(|pod| seen.insert((pod.uid(), time(pod, "since")))).map(|pod| pod.name()).collect()
}

/// Asserts that each pod was removed, and only once its hook was done.
#[track_caller]
pub(super) fn assert_removed_after_hooks(moments: &[Moment], pods: &[Object]) {
    for pod in pods {
        let states = states(moments, pod);
        assert!(states.ends_with(&[PREPARING, READY]), "{pod} went through {states:?}");
        assert!(moments.iter().any(|moment| moment.deleted && moment.pod.uid() == pod.uid()), "{pod} stayed");
    }
}
