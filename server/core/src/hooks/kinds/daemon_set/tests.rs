//! What a DaemonSet's controller wants, case by case. A pod's name begins with that of its node.

use Reason::{NodeChange, Rollout};
use serde_json::{Value, json};

use super::*;
use crate::hold::Finish;
use crate::hooks::fixtures::{ANSWERED, called, cancelling, drained, over, preparing, way_back};
use crate::hooks::kinds::fixtures::{Cluster, Manifest};
use crate::k8s::names::kubernetes::POD_TEMPLATE_GENERATION;

fn set(nodes: usize, rolling_update: Value) -> Manifest {
    let template = json!({"spec": {"nodeSelector": {"app": "web"}}});
    Manifest::workload("apps/v1", "DaemonSet")
        .annotation(TEMPLATE_GENERATION, 2)
        .spec(json!({"template": template, "updateStrategy": {"rollingUpdate": rolling_update}}))
        .status(json!({"desiredNumberScheduled": nodes}))
}

fn replacing(nodes: usize, max_unavailable: usize) -> Manifest {
    set(nodes, json!({"maxUnavailable": max_unavailable}))
}

fn surging(nodes: usize) -> Manifest {
    set(nodes, json!({"maxUnavailable": 0, "maxSurge": 1}))
}

fn revision(hash: &str, number: i64) -> Manifest {
    let revision = Manifest::new("apps/v1", "ControllerRevision", hash).controlled_by(&surging(0));
    revision.label(REVISION_HASH, hash).with(json!({"revision": number}))
}

fn cluster(set: Manifest, pods: &[Manifest]) -> Cluster {
    Cluster::new(set, pods.to_vec())
        .with(["a", "b", "c"].map(Manifest::node))
        .with([revision("old", 1), revision("new", 2)])
}

fn old(name: &str) -> Manifest {
    let pod = Manifest::pod(name, &surging(0)).spec(json!({"nodeName": &name[..1]}));
    pod.label(REVISION_HASH, "old").label(POD_TEMPLATE_GENERATION, "1")
}

fn new(name: &str) -> Manifest {
    old(name).label(REVISION_HASH, "new").label(POD_TEMPLATE_GENERATION, "2").created(-10)
}

fn in_hook(pod: Manifest) -> Manifest {
    pod.held(&preparing(called(Via::Delete)))
}

fn unfit(node: &str) -> Manifest {
    Manifest::node(node).label("app", "other")
}

fn barred(node: &str) -> Manifest {
    Manifest::node(node).spec(json!({"taints": [{"key": "full", "effect": "NoSchedule"}]}))
}

#[test]
fn reasons() {
    let pods = &[old("a"), new("b"), old("c")];
    let rollout = cluster(replacing(3, 1), pods).with([unfit("c")]);
    assert_eq!(rollout.wanted_gone(), [Some(Rollout), None, Some(NodeChange)]);
    assert_eq!(rollout.live().wanted_gone(), [Some(Rollout), None, Some(NodeChange)]);
    assert_eq!(rollout.fates(), [None, None, Some(NodeChange)]);
    assert_eq!(rollout.reasons_for_asking(), [Some(Rollout), Some(NodeChange), Some(NodeChange)]);
    // A rollback brings the old hash back.
    assert_eq!(rollout.with([revision("old", 3)]).wanted_gone()[0], None);

    let on_delete = || replacing(3, 1).spec(json!({"updateStrategy": {"type": "OnDelete"}}));
    assert_eq!(cluster(on_delete(), &[old("a")]).wanted_gone(), [None]);
    assert_eq!(cluster(on_delete(), &[old("a")]).reasons_for_asking(), [Some(NodeChange)]);
    assert_eq!(cluster(on_delete().unobserved(), &[old("a")]).reasons_for_asking(), [Some(Rollout)]);
}

#[test]
fn max_unavailable_counts_the_nodes_that_are_not_served() {
    let room = |limit, pods: &[Manifest]| cluster(replacing(3, limit), pods).room();
    let all_old = &[old("a"), old("b"), old("c")];
    assert_eq!(room(1, all_old), "a b c");
    assert_eq!(cluster(replacing(3, 1), all_old).room_beside(&[0]), "");
    assert_eq!(cluster(replacing(3, 2), all_old).room_beside(&[0]), "b c");
    assert_eq!(cluster(replacing(3, 2), all_old).room_beside(&[0, 1]), "");
    assert_eq!(room(1, &[old("a"), old("b")]), "");
    assert_eq!(room(2, &[old("a"), old("b")]), "a b");
    assert_eq!(room(1, &[old("a").unready(), old("b").unready(), old("c")]), "a b");
    assert_eq!(room(1, &[in_hook(old("a")), old("b"), old("c")]), "a");
    assert_eq!(room(1, &[in_hook(old("a").unready()), in_hook(old("b")), old("c")]), "");
    assert_eq!(room(1, &[old("a").held(&Phase::Restoring(cancelling(0, Rollout))), old("b"), old("c")]), "a");
    assert_eq!(room(1, &[old("a").held(&Phase::Restoring(way_back(0))), old("b"), old("c")]), "a b c");

    let slow = replacing(2, 1).spec(json!({"minReadySeconds": 30}));
    assert_eq!(cluster(slow, &[new("a").ready_since(0), old("b")]).room(), "a");
    // A pod on a node that is not counted makes up for none that is.
    assert_eq!(
        cluster(replacing(2, 1), &[in_hook(old("a")), old("b"), old("c")]).with([barred("c")]).room(),
        "a"
    );
}

#[test]
fn a_drained_pod_serves_until_the_rollout_is_granted_it() {
    let finish = Finish { controller_may_take: true, ..ANSWERED };
    let granted = Phase::Drained { request: over(Via::Drain), finish, restarts: 0 };
    let beside = |phase: Phase, other| cluster(replacing(2, 1), &[new("a").held(&phase), other]);
    assert_eq!(beside(drained(over(Via::Drain)), old("b")).room(), "a b");
    assert_eq!(beside(granted, old("b")).room(), "a");

    assert_eq!(beside(drained(over(Via::Drain)), old("b")).needed_ready(), "a");
    assert_eq!(beside(drained(over(Via::Drain)), old("b").terminating()).needed_ready(), "");
    assert_eq!(beside(drained(over(Via::Drain)), new("b")).needed_ready(), "");
    assert_eq!(beside(preparing(called(Via::Drain)), old("b")).needed_ready(), "");
}

#[test]
fn under_max_surge_an_old_pod_goes_once_the_new_one_on_its_node_serves() {
    let room = |pods: &[Manifest]| cluster(surging(2), pods).room();
    assert_eq!(room(&[old("a"), new("a2"), old("b")]), "a");
    assert_eq!(room(&[old("a"), new("a2").ready_since(0).terminating(), old("b")]), "");
    assert_eq!(room(&[old("a"), in_hook(new("a2")), old("b")]), "");
    assert_eq!(cluster(surging(2), &[old("a"), new("a2"), old("b")]).room_beside(&[1]), "");

    let beside_barred_node = |pods: &[Manifest]| cluster(surging(1), pods).with([barred("b"), barred("c")]);
    assert_eq!(beside_barred_node(&[new("a"), old("b")]).room(), "b");
    assert_eq!(beside_barred_node(&[new("a"), in_hook(old("b"))]).room(), "b");
    assert_eq!(beside_barred_node(&[in_hook(new("a")), old("b")]).room(), "");
    assert_eq!(beside_barred_node(&[new("a"), old("b"), old("c")]).room_beside(&[1]), "c");
    assert_eq!(beside_barred_node(&[in_hook(new("a")), old("b"), old("c")]).room_beside(&[1]), "");
}

#[test]
fn the_younger_of_two_like_pods_goes_unless_the_elder_is_going() {
    let needs_leader = |set, via, pods: &[Manifest]| {
        cluster(set, pods).pods_where(|it, pod| it.workload.controller.needs_leader(pod, via, it.cx))
    };
    let younger = || old("a2").created(-10);
    assert_eq!(cluster(replacing(3, 1), &[old("a"), younger()]).room(), "a2");
    assert_eq!(cluster(replacing(3, 1), &[old("a"), younger()]).room_beside(&[0]), "");
    assert_eq!(cluster(replacing(3, 1), &[in_hook(old("a")), younger()]).room(), "");

    assert_eq!(needs_leader(replacing(1, 1), Via::Controller, &[old("a"), new("a2")]), "a2");
    assert_eq!(needs_leader(replacing(1, 1), Via::Delete, &[old("a"), new("a2")]), "");
    assert_eq!(needs_leader(replacing(1, 1), Via::Controller, &[old("a").terminating(), new("a2")]), "");
    assert_eq!(needs_leader(surging(1), Via::Controller, &[old("a"), new("a2")]), "");
    assert_eq!(needs_leader(surging(1), Via::Controller, &[old("a"), younger()]), "a2");
    assert_eq!(needs_leader(surging(1).unobserved(), Via::Controller, &[old("a"), new("a2")]), "a2");
}

#[test]
fn what_it_tells_of_its_pods() {
    let pods = &[old("a"), new("a2"), old("b")];
    let traits = |set| {
        cluster(set, pods).ask(|it| {
            let controller = &it.workload.controller;
            (controller.count(it.pods), controller.makes_uncounted_pods(), controller.lone_pods().is_some())
        })
    };
    assert_eq!(traits(surging(2)), (2, true, false));
    assert_eq!(traits(replacing(2, 1)), (2, false, true));
    assert_eq!(
        cluster(surging(2), pods).pods_where(|it, pod| it.workload.controller.may_have_made(pod)),
        "a2"
    );

    let is_own =
        |name| cluster(surging(2), &[]).ask(|it| !it.workload.controller.reasons_by_name(name).is_empty());
    assert!(is_own("web-x7k2p") && !is_own("db-x7k2p"));
}
