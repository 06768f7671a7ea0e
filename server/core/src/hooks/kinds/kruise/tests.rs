//! What Kruise's controller wants, and what Holdfast writes into its spec, case by case.

use serde_json::Value;

use super::*;
use crate::hooks::fixtures::{called, drained, hook_with, over, preparing};
use crate::hooks::kinds::fixtures::{Cluster, Manifest};

fn set() -> Manifest {
    Manifest::workload("apps.kruise.io/v1alpha1", "DaemonSet").status(json!({"daemonSetHash": "new"}))
}

fn pod(name: &str, hash: &str) -> Manifest {
    Manifest::pod(name, &set()).label(REVISION_HASH, hash).spec(json!({"nodeName": name}))
}

fn gated(mark_pod_not_ready: bool) -> Hook {
    hook_with(json!({"markPodNotReady": mark_pod_not_ready}))
}

/// The `spec.lifecycle` of `set`, once it has had `lifecycle` and then the edits that `edits` returns.
fn edited(set: Manifest, lifecycle: &Value, edits: impl Fn(&dyn Controller) -> Vec<PatchOperation>) -> Value {
    let set = set.spec(json!({"lifecycle": lifecycle}));
    let mut object = json!({"metadata": {"annotations": {INJECTED: ""}}, "spec": {}});
    json_patch::merge(&mut object, &json!({"spec": {"lifecycle": lifecycle}}));
    json_patch::patch(&mut object, &Cluster::new(set, []).ask(|it| edits(&*it.workload.controller)))
        .expect("a patch");
    object["spec"]["lifecycle"].take()
}

#[test]
fn it_asks_by_marking_and_keeps_its_own_budget() {
    let marked = pod("a", "old").label(kruise::STATE, kruise::PREPARING_DELETE);
    let choosy = set().spec(json!({"template": {"spec": {"nodeSelector": {"app": "web"}}}}));
    let cluster =
        Cluster::new(choosy, [marked, pod("b", "old")]).with([Manifest::node("b").label("app", "other")]);
    assert_eq!(cluster.pods_where(|_, pod| KruiseDaemonSets.has_marked(pod)), "a");
    assert_eq!(cluster.wanted_gone(), [None, None]);
    assert_eq!(cluster.room(), "a b");
    assert_eq!(cluster.reasons_for_asking(), [Some(Reason::Rollout), Some(Reason::NodeChange)]);
    assert!(!KruiseDaemonSets.traits().controller_takes_turns);

    let config = Config::default();
    let sender = |name: &str| KruiseDaemonSets.sender(&Caller::named(name), &config);
    assert_eq!(sender(&config.protect.controllers[0]), Sender::PassingController);
    assert_eq!(sender("system:kube-controller-manager"), Sender::PassingController);
    assert_eq!(sender("alice"), Sender::Other);
}

#[test]
fn it_counts_its_pods_as_kubernetes_does() {
    let traits = |set| {
        Cluster::new(set, [pod("a", "new"), pod("b", "new")]).ask(|it| {
            let controller = &it.workload.controller;
            let knows_name = !controller.reasons_by_name("web-x7k2p").is_empty();
            (
                controller.count(it.pods),
                controller.makes_uncounted_pods(),
                controller.lone_pods().is_some(),
                knows_name,
            )
        })
    };
    let surge = json!({"updateStrategy": {"rollingUpdate": {"maxSurge": 1}}});
    assert_eq!(traits(set()), (2, false, true, true));
    assert_eq!(traits(set().spec(surge)), (2, true, false, true));
}

#[test]
fn a_pod_stays_ready_where_kruise_would_take_it_for_being_unready() {
    let needed = |set, pods: &[Manifest]| Cluster::new(set, pods.to_vec()).needed_ready();
    let in_hook = |hash, via| pod("a", hash).held(&preparing(called(via)));
    let after_drain = || pod("a", "new").held(&drained(over(Via::Drain)));
    assert_eq!(needed(set(), &[in_hook("old", Via::Delete)]), "a");
    assert_eq!(needed(set(), &[in_hook("old", Via::Mark)]), "");
    assert_eq!(needed(set(), &[in_hook("new", Via::Delete), pod("b", "old")]), "");
    assert_eq!(needed(set().unobserved(), &[in_hook("new", Via::Delete)]), "a");
    assert_eq!(
        needed(set().spec(json!({"updateStrategy": {"type": "OnDelete"}})), &[in_hook("old", Via::Delete)]),
        ""
    );
    assert_eq!(needed(set().status(json!({"daemonSetHash": null})), &[in_hook("old", Via::Delete)]), "");
    assert_eq!(needed(set(), &[after_drain(), pod("b", "old")]), "a");
    assert_eq!(needed(set(), &[after_drain(), pod("b", "old").terminating()]), "");
}

#[test]
fn the_spec_gets_holdfasts_handler_and_keeps_what_its_author_wrote() {
    let added = |set, lifecycle: Value, hook: Hook, last: Option<Hook>| {
        edited(set, &lifecycle, |controller| controller.spec_additions(&hook, last.as_ref()).edits)["preDelete"].take()
    };
    let handler = || json!({"labelsHandler": {HOOKED: "true"}});
    let with_field = |value| json!({"labelsHandler": {HOOKED: "true"}, "markPodNotReady": value});
    assert_eq!(added(set(), Value::Null, gated(false), None), handler());
    assert_eq!(added(set(), Value::Null, gated(true), None), with_field(true));
    assert_eq!(
        added(set(), json!({"preDelete": {"markPodNotReady": false}}), gated(true), None),
        with_field(false)
    );
    assert_eq!(
        added(set(), json!({"preDelete": {"labelsHandler": {"theirs": "1"}}}), gated(false), None),
        json!({"labelsHandler": {"theirs": "1", HOOKED: "true"}})
    );

    // Kruise has dropped the author's `false`, unless it is Holdfast's own field that has gone.
    let unset = || json!({"preDelete": handler()});
    assert_eq!(added(set(), unset(), gated(true), Some(gated(true))), handler());
    assert_eq!(added(set(), unset(), gated(true), Some(gated(false))), with_field(true));
    assert_eq!(
        added(set().annotation(INJECTED, MARK_POD_NOT_READY), unset(), gated(true), Some(gated(true))),
        with_field(true)
    );
}

#[test]
fn only_what_holdfast_added_is_taken_out_again() {
    let hooked = || set().annotation(EFFECTIVE, "{}");
    let injected = || hooked().annotation(INJECTED, MARK_POD_NOT_READY);
    let left = |set, lifecycle: &Value, hook: Option<Hook>| {
        edited(set, lifecycle, |controller| controller.spec_removals(hook.as_ref()))
    };
    let handler = &json!({"preDelete": {"labelsHandler": {HOOKED: "true"}}});
    let both = &json!({"preDelete": {"labelsHandler": {HOOKED: "true"}, "markPodNotReady": true}});
    assert_eq!(left(injected(), both, Some(gated(true))), *both);
    assert_eq!(left(injected(), both, Some(gated(false))), *handler);
    assert_eq!(left(injected(), both, None), Value::Null);
    assert_eq!(left(hooked(), handler, None), Value::Null);
    assert_eq!(left(injected(), handler, Some(gated(false))), *handler);
    assert_eq!(left(hooked(), both, None), json!({"preDelete": {"markPodNotReady": true}}));
    assert_eq!(left(set(), handler, None), *handler);

    let theirs = json!({"preDelete": {"labelsHandler": {"theirs": "1"}}});
    let shared = &json!({"preDelete": {"labelsHandler": {"theirs": "1", HOOKED: "true"}}});
    let beside_other = &json!({"preNormal": {}, "preDelete": {"labelsHandler": {HOOKED: "true"}}});
    assert_eq!(left(hooked(), shared, None), theirs);
    assert_eq!(left(hooked(), &theirs, None), theirs);
    assert_eq!(left(hooked(), beside_other, None), json!({"preNormal": {}}));
}
