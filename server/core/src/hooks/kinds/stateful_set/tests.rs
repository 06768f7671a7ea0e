//! What a StatefulSet's controller wants, case by case.

use Reason::{Delete, Eviction, Rollout, ScaleDown};
use serde_json::json;

use super::*;
use crate::hold::{Phase, Via};
use crate::hooks::fixtures::{called, cancelling, preparing, request, requested, way_back};
use crate::hooks::kinds::fixtures::{Cluster, Manifest};
use crate::k8s::names::kubernetes::REVISION_HASH;

fn ordered(replicas: u64) -> Manifest {
    Manifest::workload("apps/v1", "StatefulSet")
        .spec(json!({"replicas": replicas}))
        .status(json!({"updateRevision": "new"}))
}

fn parallel(replicas: u64, max_unavailable: u64) -> Manifest {
    let strategy = json!({"rollingUpdate": {"maxUnavailable": max_unavailable}});
    ordered(replicas).spec(json!({"podManagementPolicy": "Parallel", "updateStrategy": strategy}))
}

fn new(ordinal: u64) -> Manifest {
    Manifest::pod(&format!("web-{ordinal}"), &ordered(0)).label(REVISION_HASH, "new")
}

fn old(ordinal: u64) -> Manifest {
    new(ordinal).label(REVISION_HASH, "old")
}

fn asked_for(pod: Manifest) -> Manifest {
    pod.held(&requested(request(Via::Controller)))
}

fn in_hook(pod: Manifest) -> Manifest {
    pod.held(&preparing(called(Via::Controller)))
}

#[test]
fn reasons() {
    let pods = || [new(0), old(1), old(2)];
    assert_eq!(Cluster::new(ordered(2), pods()).wanted_gone(), [None, Some(Rollout), Some(ScaleDown)]);
    assert_eq!(Cluster::new(ordered(2), pods()).fates(), [None, None, Some(ScaleDown)]);
    assert_eq!(Cluster::new(ordered(2), pods()).reasons_for_asking(), [None, Some(Rollout), Some(ScaleDown)]);
    assert_eq!(Cluster::new(ordered(2).unobserved(), [new(0)]).reasons_for_asking(), [Some(Rollout)]);

    let by_name = |name| Cluster::new(ordered(2), []).ask(|it| it.workload.controller.reasons_by_name(name));
    assert_eq!(by_name("web-1"), [Rollout, Eviction, Delete]);
    assert_eq!(by_name("web-2"), [ScaleDown]);
    assert_eq!(by_name("web-db-0"), []);
}

#[test]
fn a_rollout_has_room_for_the_highest_outdated_pod() {
    let room = |set, pods: [Manifest; 3]| Cluster::new(set, pods).room();
    assert_eq!(room(ordered(3), [old(0), old(1), old(2)]), "web-2");
    assert_eq!(room(ordered(3), [old(0), old(1), new(2)]), "web-1 web-2");
    assert_eq!(room(ordered(3), [old(0), old(1), new(2).unready()]), "web-2");
    assert_eq!(room(ordered(3), [old(0), old(1), new(2).terminating()]), "web-2");
    assert_eq!(room(ordered(3), [old(0), old(1), in_hook(new(2))]), "web-2");
    assert_eq!(
        room(ordered(3).spec(json!({"minReadySeconds": 30})), [old(0), old(1), new(2).ready_since(0)]),
        "web-2"
    );
    assert_eq!(
        room(ordered(3).spec(json!({"updateStrategy": {"type": "Recreate"}})), [old(0), old(1), old(2)]),
        "web-0 web-1 web-2"
    );

    assert_eq!(room(ordered(3), [old(0).unready(), old(1), old(2)]), "web-2");
    assert_eq!(room(parallel(3, 1), [old(0).unready(), old(1), old(2)]), "web-0 web-2");
    assert_eq!(room(parallel(3, 1), [in_hook(old(0).unready()), old(1), old(2)]), "web-2");
}

#[test]
fn max_unavailable_counts_the_pods_that_do_not_serve() {
    let room = |pods: [Manifest; 3]| Cluster::new(parallel(3, 2), pods).room();
    assert_eq!(room([old(0), old(1), old(2)]), "web-1 web-2");
    assert_eq!(room([old(0), old(1), new(2)]), "web-0 web-1 web-2");
    assert_eq!(room([in_hook(old(0)), old(1), old(2)]), "web-2");
    assert_eq!(room([old(0).held(&Phase::Restoring(cancelling(0, Delete))), old(1), old(2)]), "web-2");
    assert_eq!(room([old(0).held(&Phase::Restoring(way_back(0))), old(1), old(2)]), "web-1 web-2");
}

#[test]
fn a_scale_down_goes_first_and_from_the_highest_pod() {
    let pods = || [old(0), old(1), old(2)];
    assert_eq!(Cluster::new(ordered(1), pods()).room(), "web-2");
    assert_eq!(Cluster::new(ordered(1), pods()).room_beside(&[2]), "");
    assert_eq!(Cluster::new(ordered(1), [old(0), old(1), old(2).terminating()]).room(), "web-1 web-2");
    assert_eq!(Cluster::new(parallel(1, 1), pods()).room(), "web-2");
    assert_eq!(Cluster::new(parallel(1, 1), pods()).room_beside(&[0]), "web-2");
    assert_eq!(Cluster::new(parallel(1, 1), pods()).room_beside(&[2]), "web-1");
    assert_eq!(Cluster::new(parallel(1, 1), [old(0), old(1), in_hook(old(2))]).room(), "web-1 web-2");
}

#[test]
fn in_parallel_one_request_stands_for_all_that_the_controller_would_make() {
    let unasked = |set, pods: [Manifest; 3]| Cluster::new(set, pods).wanted_unasked();
    assert_eq!(unasked(parallel(1, 1), [new(0), new(1), asked_for(new(2))]), "web-1 web-2");
    assert_eq!(unasked(parallel(1, 1), [new(0), asked_for(new(1)), new(2)]), "web-1 web-2");
    assert_eq!(unasked(parallel(1, 1), [asked_for(new(0)), new(1), new(2)]), "");
    assert_eq!(unasked(ordered(1), [new(0), new(1), asked_for(new(2))]), "");

    assert_eq!(unasked(parallel(3, 2), [old(0), old(1), asked_for(old(2))]), "web-1 web-2");
    assert_eq!(unasked(parallel(3, 2), [old(0), asked_for(old(1)), new(2)]), "web-0 web-1");
    assert_eq!(unasked(parallel(3, 2), [old(0), old(1), asked_for(new(2))]), "");
    assert_eq!(unasked(parallel(3, 1), [old(0), old(1), asked_for(old(2))]), "");
    assert_eq!(unasked(parallel(2, 2), [old(0), asked_for(old(1)), old(2)]), "");
}

#[test]
fn in_order_a_pod_stays_ready_if_the_controller_has_work_beyond_it() {
    let needed = |set, pods: &[Manifest]| Cluster::new(set, pods.to_vec()).needed_ready();
    assert_eq!(needed(ordered(2), &[in_hook(new(0)), new(1)]), "");
    assert_eq!(needed(ordered(3), &[in_hook(new(0)), new(1)]), "web-0");
    assert_eq!(needed(parallel(3, 1), &[in_hook(new(0)), new(1)]), "");
    assert_eq!(needed(ordered(1), &[in_hook(new(0)), new(1)]), "web-0");
    assert_eq!(needed(ordered(1), &[new(0), in_hook(new(1))]), "");
    assert_eq!(needed(ordered(1), &[new(0), in_hook(new(1)), new(2)]), "web-1");
    assert_eq!(needed(ordered(1), &[new(0), new(1), in_hook(new(2))]), "");
    assert_eq!(needed(ordered(1), &[new(0), new(1).unready(), in_hook(new(2))]), "web-2");

    let left_to = |via| new(0).held(&preparing(Request { is_left_to_caller: true, ..called(via) }));
    assert_eq!(needed(ordered(1), &[left_to(Via::Controller)]), "web-0");
    assert_eq!(needed(ordered(1), &[left_to(Via::Delete)]), "");
}

#[test]
fn holdfast_deletes_only_what_the_controller_would_if_the_pod_were_ready() {
    use Deleter::{Controller, ControllerAfterOtherHook, Holdfast};
    let rollout = Cluster::new(ordered(2), [old(0), in_hook(old(1))]);
    assert_eq!(rollout.deleters(), [Holdfast, Holdfast]);
    assert_eq!(rollout.live().deleters(), [Controller, Holdfast]);
    assert_eq!(rollout.with([old(0).unready()]).live().deleters(), [Controller, Controller]);
    assert_eq!(
        Cluster::new(ordered(0), [new(0), in_hook(new(1))]).deleters(),
        [ControllerAfterOtherHook, Controller]
    );
}
