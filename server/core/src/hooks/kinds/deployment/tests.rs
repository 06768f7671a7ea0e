//! What a Deployment's ReplicaSets want, case by case. `v1` and `v2` are the hashes of two templates.

use serde_json::{Value, json};

use super::Deployments;
use crate::config::Reason::{self, Rollout, ScaleDown};
use crate::engine::PodEdit;
use crate::hold::{Membership, Phase, Request, Via, WaitingFor};
use crate::hooks::fixtures::*;
use crate::hooks::kinds::fixtures::{Cluster, Manifest};
use crate::hooks::kinds::seam::{Choice, Deleter, Kind, Preference};
use crate::k8s::names::kubernetes::{DELETION_COST, DESIRED_REPLICAS, POD_TEMPLATE_HASH, REVISION};
use crate::k8s::names::{AUTHORS_COST, HOOKED, PROTECT, REPLICA_SET, REPLICAS};
use crate::k8s::object::Pod;

fn deployment(replicas: usize) -> Manifest {
    let strategy = json!({"rollingUpdate": {"maxSurge": 1}});
    Manifest::workload("apps/v1", "Deployment").spec(json!({"replicas": replicas, "strategy": strategy}))
}

fn recreating(replicas: usize) -> Manifest {
    deployment(replicas).spec(json!({"strategy": {"type": "Recreate"}}))
}

/// With `replicas` of the `desired` that its Deployment had when it was last scaled.
fn set(hash: &str, replicas: usize, desired: usize) -> Manifest {
    let set = Manifest::new("apps/v1", "ReplicaSet", &format!("web-{hash}")).controlled_by(&deployment(0));
    let set = set
        .label(POD_TEMPLATE_HASH, hash)
        .annotation(REVISION, &hash[1..])
        .annotation(DESIRED_REPLICAS, desired);
    set.spec(json!({"replicas": replicas}))
}

fn pod_of(hash: &str, name: &str) -> Manifest {
    Manifest::pod(name, &set(hash, 0, 0)).label(POD_TEMPLATE_HASH, hash)
}

fn pod(name: &str) -> Manifest {
    pod_of("v1", name)
}

/// One ReplicaSet, which has been scaled to `replicas` with its Deployment.
fn scaled_to(replicas: usize, pods: &[Manifest]) -> Cluster {
    Cluster::new(deployment(replicas), pods.to_vec()).with([set("v1", replicas, replicas)])
}

fn asked_for(pod: Manifest) -> Manifest {
    pod.held(&requested(request(Via::Controller)))
}

fn in_hook(pod: Manifest) -> Manifest {
    pod.held(&preparing(Request { reason: Some(ScaleDown), ..called(Via::Controller) }))
}

fn left(pod: Manifest, request: Request) -> Manifest {
    pod.controlled_by(&deployment(0)).annotation(REPLICA_SET, "web-v1").held(&preparing(request))
}

fn surplus(pod: Manifest, place: usize, reason: Reason) -> Manifest {
    left(
        pod,
        Request {
            membership: Membership::Surplus { place },
            reason: Some(reason),
            ..called(Via::Controller)
        },
    )
}

fn replaced(pod: Manifest) -> Manifest {
    left(pod, called(Via::Delete))
}

fn protected(pod: Manifest) -> Manifest {
    pod.label(PROTECT, "true")
}

fn idle(uid: &str) -> Preference {
    Preference { idle: [uid.to_owned()].into(), controller_chooses: false }
}

#[test]
fn the_order_in_which_a_surplus_takes_pods() {
    let blocked = waiting(request(Via::Controller), WaitingFor::DryRun);
    let in_order = [
        pod("finished").held(&finished(over(Via::Delete))),
        in_hook(pod("preparing").unready()),
        pod("unready").unready(),
        pod("idle"),
        asked_for(pod("chosen")),
        pod("blocked").held(&blocked),
        pod("evicted").held(&requested(request(Via::Eviction))),
        pod("unasked"),
        protected(pod("protected").unready()),
    ];
    for (first, second) in in_order.iter().zip(&in_order[1..]) {
        let cluster = scaled_to(1, &[second.clone(), first.clone()]).preferring(idle("idle"));
        assert_eq!(
            cluster.each(|it, pod| it.wants.has_room_for(pod, &[])),
            [false, true],
            "{}",
            cluster.room()
        );
    }
    assert_eq!(scaled_to(1, &[pod("a").label(HOOKED, "false"), pod("b")]).room(), "b");
    assert_eq!(scaled_to(1, &[pod("a").terminating(), pod("b")]).room(), "");

    let all_protected = scaled_to(1, &[asked_for(protected(pod("a"))), protected(pod("b"))]);
    assert_eq!(all_protected.preferring(idle("b")).room(), "b");

    // A rollout counts on its unready pods going first.
    let rollout = scaled_to(1, &[pod("a"), protected(pod("b").unready()), pod_of("v2", "c")]);
    assert_eq!(rollout.room(), "b");
}

#[test]
fn with_its_replica_set_unread_one_pod_goes_at_a_time_and_within_the_budget() {
    let unread =
        |deployment, pods: &[Manifest]| Cluster::new(deployment, pods.to_vec()).with_no_read_answered();
    assert_eq!(unread(deployment(1), &[pod("a"), pod("b")]).room(), "a b");
    assert_eq!(unread(deployment(1), &[pod("a"), pod("b")]).room_beside(&[0]), "");
    assert_eq!(unread(deployment(1), &[in_hook(pod("a")), pod("b"), pod("c")]).room(), "");
    assert_eq!(unread(deployment(1), &[pod("a"), pod("b").unready()]).room(), "b");
    assert_eq!(unread(recreating(1), &[pod("a")]).room(), "a");
}

#[test]
fn holdfast_picks_where_it_knows_better_than_the_controller() {
    let overrules = |cluster: &Cluster| cluster.ask(|it| it.wants.overrules_controller());
    let plain = scaled_to(1, &[asked_for(pod("a")), pod("b")]);
    let sparing = scaled_to(1, &[asked_for(protected(pod("a"))), pod("b")]);
    let controller_chooses = || Preference { controller_chooses: true, ..idle("b") };
    for (cluster, room, unasked, is_overruled) in [
        (plain.clone(), "a", "", false),
        (plain.preferring(idle("b")), "b", "b", true),
        (plain.preferring(controller_chooses()), "a", "", false),
        (sparing.clone(), "b", "b", true),
        (sparing.preferring(controller_chooses()), "a", "", false),
    ] {
        assert_eq!(
            (&*cluster.room(), &*cluster.wanted_unasked(), overrules(&cluster)),
            (room, unasked, is_overruled)
        );
    }
}

#[test]
fn where_a_pod_comes_back_the_newest_goes_once_it_serves() {
    let back = |restoring| pod("back").held(&Phase::Restoring(restoring));
    let newest = || pod("newest").created(0);
    assert_eq!(scaled_to(2, &[pod("a"), back(way_back(0)), newest()]).wanted_unasked(), "newest");
    assert_eq!(scaled_to(2, &[pod("a"), back(way_back(0)).unready(), newest()]).room(), "");
    assert_eq!(scaled_to(2, &[pod("a"), back(cancelling(0, ScaleDown)), newest()]).room(), "");
    assert_eq!(scaled_to(2, &[pod("a"), back(cancelling(0, ScaleDown)), in_hook(newest())]).room(), "newest");
    assert_eq!(scaled_to(1, &[pod("a"), back(cancelling(0, ScaleDown)).created(0)]).room(), "back");
}

#[test]
fn a_removal_is_wanted_for_as_long_as_there_is_a_surplus() {
    let wanted = |replicas, pods: &[Manifest]| scaled_to(replicas, pods).wanted_gone();
    assert_eq!(wanted(2, &[asked_for(pod("a")), pod("b")]), [None, None]);
    assert_eq!(wanted(1, &[asked_for(pod("a")), asked_for(pod("b"))]), [Some(ScaleDown); 2]);
    assert_eq!(wanted(1, &[in_hook(pod("a")), in_hook(pod("b"))]), [Some(ScaleDown), None]);
    assert_eq!(wanted(1, &[surplus(pod("a"), 2, ScaleDown), pod("b")]), [Some(ScaleDown), None]);
    assert_eq!(wanted(2, &[surplus(pod("a"), 2, ScaleDown), pod("b")]), [None, None]);
    assert_eq!(wanted(0, &[replaced(pod("a")), pod("b")]), [None, Some(ScaleDown)]);
    assert_eq!(Cluster::new(deployment(2), [surplus(pod("a"), 2, Rollout)]).wanted_gone(), [Some(Rollout)]);

    // Only a live assessment sees a pod that has yet to be labelled.
    let unlabelled = pod("b").with(json!({"metadata": {"labels": {HOOKED: null}}}));
    let short = scaled_to(1, &[asked_for(pod("a"))])
        .with([unlabelled, set("v1", 1, 1).status(json!({"replicas": 2}))]);
    assert_eq!((short.wanted_gone(), short.live().wanted_gone()), (vec![None], vec![Some(ScaleDown)]));
}

#[test]
fn a_rollout_is_told_from_a_scale_down() {
    let made_at = |size: usize, pod: Manifest| pod.annotation(REPLICAS, size);
    let old = |size| vec![made_at(size, pod("a")), made_at(size, pod("b"))];
    let reason = |deployment, sets: &[Manifest], pods| {
        Cluster::new(deployment, pods).with(sets.to_vec()).reasons_for_asking()[0]
    };
    let rolling = &[set("v1", 1, 2), set("v2", 1, 2)];
    let with_new = |size, names: &[&str]| {
        [old(size), names.iter().map(|name| made_at(size, pod_of("v2", name))).collect()].concat()
    };
    assert_eq!(reason(deployment(1), &[set("v1", 1, 1)], old(2)), Some(ScaleDown));
    assert_eq!(reason(deployment(2), rolling, with_new(2, &["c"])), Some(Rollout));
    assert_eq!(reason(deployment(2), rolling, with_new(2, &["c", "d"])), Some(Rollout));
    assert_eq!(reason(deployment(2), rolling, with_new(3, &["c"])), Some(Rollout));
    assert_eq!(reason(deployment(2), rolling, with_new(3, &["c", "d"])), Some(ScaleDown));
    assert_eq!(reason(deployment(2).spec(json!({"paused": true})), rolling, old(2)), Some(ScaleDown));
    assert_eq!(reason(deployment(1), rolling, old(1)), Some(ScaleDown));

    let only_set = &[set("v1", 1, 2)];
    assert_eq!(reason(deployment(2), only_set, old(2)), Some(Rollout));
    assert_eq!(reason(deployment(2), only_set, old(1)), Some(ScaleDown));
    assert_eq!(reason(recreating(2), only_set, old(1)), Some(Rollout));
    assert_eq!(reason(deployment(2), &[], old(2)), None);

    // The controller has yet to see that its surplus has left.
    let after = |members: &[Manifest]| [members, &[surplus(pod("z"), 2, Rollout)]].concat();
    assert_eq!(reason(deployment(1), &[set("v1", 1, 1)], after(&[pod("a")])), Some(Rollout));
    assert_eq!(reason(deployment(1), &[set("v1", 1, 1)], after(&[pod("a"), pod("b")])), Some(ScaleDown));
}

#[test]
fn a_pod_leaves_its_replica_set_only_where_another_can_run_beside_it() {
    let membership = |deployment, pod, via, hook: Value| {
        let claim = Manifest::new("v1", "PersistentVolumeClaim", "data")
            .spec(json!({"accessModes": ["ReadWriteOnce"]}));
        let cluster = Cluster::new(deployment, [pod, self::pod("b")]).with([set("v1", 1, 1), claim]);
        cluster
            .each_known(|it, pod| it.wants.membership_in_hook(pod, &request(via), &hook_with(hook.clone())))
            [0]
    };
    let spread = || pod("a").spec(json!({"topologySpreadConstraints": [{}]}));
    let with_claim =
        pod("a").spec(json!({"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]}));
    assert_eq!(
        membership(deployment(1), pod("a"), Via::Controller, json!({})),
        Membership::Surplus { place: 2 }
    );
    assert_eq!(membership(deployment(1), pod("a"), Via::Eviction, json!({})), Membership::Replaced);
    assert_eq!(membership(deployment(0), pod("a"), Via::Controller, json!({})), Membership::Member);
    assert_eq!(membership(recreating(1), pod("a"), Via::Eviction, json!({})), Membership::Member);
    assert_eq!(membership(deployment(1), with_claim, Via::Eviction, json!({})), Membership::Member);
    assert_eq!(membership(deployment(1), spread(), Via::Eviction, json!({})), Membership::Member);
    assert_eq!(
        membership(deployment(1), spread(), Via::Eviction, json!({"replaceFirst": true})),
        Membership::Replaced
    );

    let places = scaled_to(1, &[pod("a"), pod("b"), pod("c")])
        .each_known(|it, pod| it.wants.membership_in_hook(pod, &request(Via::Controller), &hook()));
    assert_eq!(
        places,
        [Membership::Surplus { place: 3 }, Membership::Surplus { place: 2 }, Membership::Member]
    );

    let needed_back = |cluster: Cluster| cluster.pods_where(|it, pod| it.wants.needs_back(pod));
    let pods = &[replaced(pod("a")), pod("b")];
    assert_eq!(needed_back(scaled_to(1, pods)), "");
    assert_eq!(needed_back(scaled_to(0, pods)), "a");
    assert_eq!(needed_back(scaled_to(1, pods).with([recreating(1)])), "a");
    assert_eq!(needed_back(Cluster::new(recreating(1), pods.to_vec())), "");
}

#[test]
fn what_becomes_of_a_pod_that_has_left() {
    let beside = |others: &[Manifest]| scaled_to(2, &[&[replaced(pod("a"))], others].concat());
    let is_replaced = |cluster: Cluster| cluster.each(|it, pod| it.wants.has_replaced(pod))[0] == Ok(true);
    assert!(is_replaced(beside(&[pod("b"), pod("c")])));
    assert!(is_replaced(beside(&[pod("b"), pod_of("v2", "c")])));
    assert!(is_replaced(beside(&[pod("b")]).with([set("v1", 1, 2)])));
    assert!(!is_replaced(beside(&[pod("b"), pod("c").unready()])));
    assert!(!is_replaced(beside(&[pod("b"), in_hook(pod("c"))])));
    assert!(!is_replaced(beside(&[pod_of("v2", "b")]).with([set("v1", 1, 2)])));
    assert_eq!(beside(&[pod("b")]).room(), "a");

    let counted = |count: usize| {
        beside(&[pod("b")]).with([set("v1", 2, 2).status(json!({"replicas": count}))]).deleters()
    };
    assert_eq!(counted(2), [Deleter::HoldfastAfterController, Deleter::Holdfast]);
    assert_eq!(counted(1), [Deleter::Holdfast; 2]);

    let homeless =
        |cluster: Cluster| cluster.pods_where(|it, pod| Deployments.has_lost_its_set(pod, it.cx) == Ok(true));
    let orphaned =
        |cluster: Cluster| cluster.pods_where(|it, pod| Deployments.is_orphaned(pod, it.cx) == Ok(true));
    let ownerless = set("v1", 2, 2).with(json!({"metadata": {"ownerReferences": null}}));
    assert_eq!((homeless(beside(&[])), orphaned(beside(&[]))), (String::new(), String::new()));
    assert_eq!(homeless(beside(&[]).with([set("v1", 2, 2).terminating()])), "a");
    assert_eq!(orphaned(beside(&[]).with([ownerless])), "a");
}

#[test]
fn only_a_scale_down_with_a_pod_to_spare_has_a_choice() {
    let choice = |cluster: Cluster| {
        cluster.ask(|it| match it.wants.choice() {
            Choice::Among(pods) => Pod::names(&pods),
            other => format!("{other:?}"),
        })
    };
    let back = pod("b").held(&Phase::Restoring(way_back(0)));
    assert_eq!(
        choice(scaled_to(1, &[pod("a"), pod("b"), pod("c").unready(), pod("d").terminating()])),
        "apps/a, apps/b"
    );
    assert_eq!(choice(scaled_to(1, &[pod("a"), in_hook(pod("b"))])), "NothingToRemove");
    assert_eq!(choice(scaled_to(0, &[pod("a"), pod("b")])), "Settled");
    assert_eq!(choice(scaled_to(1, &[pod("a").unready(), pod("b").unready()])), "Settled");
    assert_eq!(choice(scaled_to(1, &[pod("a"), back])), "Settled");
    assert_eq!(
        choice(scaled_to(2, &[pod("a"), pod("b")]).with([set("v1", 1, 2), set("v2", 1, 2)])),
        "Settled"
    );
}

#[test]
fn an_eviction_waits_for_the_leader_while_a_budget_counts_a_pod_that_is_leaving() {
    let waiting = |via, pods: &[Manifest]| {
        scaled_to(2, pods).pods_where(|it, pod| it.workload.controller.needs_leader(pod, via, it.cx))
    };
    assert_eq!(waiting(Via::Eviction, &[in_hook(pod("a")), pod("b")]), "b");
    assert_eq!(waiting(Via::Delete, &[in_hook(pod("a")), pod("b")]), "");
    assert_eq!(waiting(Via::Eviction, &[in_hook(pod("a").unready()), pod("b")]), "");
    assert_eq!(waiting(Via::Eviction, &[in_hook(pod("a").terminating()), pod("b")]), "");
}

#[test]
fn which_pods_are_its_own() {
    let strangers =
        Manifest::pod("c", &Manifest::new("apps/v1", "ReplicaSet", "db-v1")).label(POD_TEMPLATE_HASH, "v1");
    let cluster = scaled_to(
        2,
        &[pod("a"), replaced(pod("b")), strangers, pod("d").label("app", "other").terminating()],
    );
    assert_eq!(cluster.pods_where(|it, pod| it.workload.owns(pod)), "a b");
    assert_eq!(cluster.pods_where(|_, pod| Deployments.workload_name(pod) == Some("web")), "a b d");
    assert_eq!(cluster.ask(|it| it.workload.controller.count(it.pods)), 2);

    let bare = Manifest::pod("e", &Manifest::new("batch/v1", "Job", "web"));
    assert_eq!(scaled_to(2, &[pod("a"), bare]).pods_where(|_, pod| Deployments.has_pod(pod)), "a");
    let knows = |name| cluster.ask(|it| !it.workload.controller.reasons_by_name(name).is_empty());
    assert!(knows("web-5b99c49988-x7k2p") && !knows("web-x7k2p"));
    assert_eq!(
        cluster.ask(|it| it.workload.controller.annotation_for_new_pod()),
        Some((REPLICAS, "2".into()))
    );
}

#[test]
fn recreate_rules_out_a_replacement_and_waits_for_hooks() {
    let limits = |deployment: Manifest, deadline: i64| {
        Cluster::new(deployment.spec(json!({"progressDeadlineSeconds": deadline})), []).ask(|it| {
            let controller = &it.workload.controller;
            (controller.obstacle_to_replacement().is_some(), controller.warning_about(&hook()).is_some())
        })
    };
    assert_eq!(limits(deployment(1), TIMEOUT), (false, false));
    assert_eq!(limits(recreating(1), TIMEOUT), (true, true));
    assert_eq!(limits(recreating(1), TIMEOUT + 1), (true, false));
}

#[test]
fn a_pod_changes_its_controller_when_it_leaves_and_when_it_returns() {
    let edit = |pod: Manifest, membership| {
        scaled_to(1, &[pod]).ask(|it| {
            let mut edit = PodEdit::default();
            Deployments.edit_owners(it.pods[0], membership, Some(it.workload.meta), &mut edit);
            (edit.controller.map(|change| change.to.name.to_string()), edit.annotations)
        })
    };
    assert_eq!(edit(pod("a"), Membership::Member), (None, vec![]));
    assert_eq!(
        edit(pod("a"), Membership::Replaced),
        (Some("web".into()), vec![(REPLICA_SET, Some("web-v1".into()))])
    );
    assert_eq!(edit(replaced(pod("a")), Membership::Replaced), (None, vec![]));
    assert_eq!(
        edit(replaced(pod("a")), Membership::Member),
        (Some("web-v1".into()), vec![(REPLICA_SET, None)])
    );

    let with_costs = |cost: i32| {
        edit(pod("a").annotation(AUTHORS_COST, 7).annotation(DELETION_COST, cost), Membership::Member).1
    };
    assert_eq!(with_costs(i32::MIN), [(AUTHORS_COST, None), (DELETION_COST, Some("7".into()))]);
    assert_eq!(with_costs(3), [(AUTHORS_COST, None)]);
}
