//! `replaceFirst`: a Deployment's pod serves on until its replacement does.

use holdfast_tests::Tool;

use super::disruption::budget;
use super::history::{assert_removed_after_hooks, fewest_serving};
use super::scarce_replacements::promise_a_node;
use super::*;

/// One pod on a cordoned node, so that its replacement cannot start. Its eviction has been asked for.
fn evict_on_cordoned_node(s: &Scenario, fields: Value) -> (Object, Object) {
    let web = hooked(s, DEPLOYMENT, Object(json!({"replaceFirst": true})).with(fields).0);
    let pod = start_replicas(s, &web, 1).remove(0);
    s.kubectl(&format!("cordon {}", node_of(&pod))).succeeds();
    s.try_evict(&pod).refused(429).saying("[PodHeld]");
    s.wait_for_event(&pod, "ReplacementRequested");
    (web, pod)
}

/// The same, where the pod goes on waiting for its replacement.
fn stuck(s: &Scenario) -> (Object, Object) {
    let (web, pod) = evict_on_cordoned_node(s, json!({}));
    promise_a_node(s, &web, "TriggeredScaleUp");
    (web, pod)
}

/// Waits until the pod is back with its ReplicaSet as it was, and is the only one.
#[track_caller]
fn assert_handed_back(s: &Scenario, web: &Object, pod: &Object) {
    let [left] = &s.wait_for_pods(web, 1)[..] else { unreachable!() };
    let owner =
        Object(pod["metadata"]["ownerReferences"][0].clone()).with(json!({"blockOwnerDeletion": null}));
    assert_eq!((left.uid(), left.items("/metadata/ownerReferences")), (pod.uid(), &[owner.0][..]));
    assert_eq!(left.annotation(HOME), None);
}

/// Drains the node of a Deployment's only pod, under a budget that allows no disruption.
pub(super) fn drain_only_pod(s: &Scenario, web: &Object) -> Vec<Moment> {
    let pod = s.wait_for_pods(web, 1).remove(0);
    s.add_node("spare", &[]);
    let recorder = s.record_pods();

    s.command(Tool::Kubectl).words(&format!("drain {} --ignore-daemonsets", node_of(&pod))).run().succeeds();

    assert_ne!(node_of(&s.wait_for_pods(web, 1)[0]), node_of(&pod));
    let moments = recorder.moments();
    assert_eq!(fewest_serving(&moments, web), 1);
    assert_removed_after_hooks(&moments, &[pod]);
    moments
}

#[test]
fn a_single_replica_under_min_available_1_is_drained_with_a_pod_serving_at_every_moment() {
    let s = Scenario::shared();
    let web = hooked(&s, DEPLOYMENT, json!({"replaceFirst": true}));
    start_replicas(&s, &web, 1);
    budget(&s, web["spec"]["selector"].clone(), 1, 1);

    s.cli(&format!("explain node/{}", s.name("web")))
        .exits(1)
        .saying("until its replacement")
        .not_saying("BudgetFull");

    let moments = drain_only_pod(&s, &web);

    assert_eq!(moments.iter().map(|moment| moment.pods.len()).max(), Some(2));
}

#[test]
fn a_replacement_that_cannot_start_is_given_up_and_the_eviction_goes_on() {
    let s = Scenario::shared();
    let (web, pod) = evict_on_cordoned_node(&s, json!({"timeout": "3s"}));

    assert!(s.wait_for_event(&pod, "ReplacementGivenUp").text("/message").contains("pod web-"));

    assert_eq!(controller(&wait_for_state(&s, &pod, READY)), "Deployment");
    s.try_evict(&pod).admitted();
    s.kubectl(&format!("uncordon {}", node_of(&pod))).succeeds();
    s.wait_for_pods(&web, 1);
    assert_eq!(s.events(&pod).iter().filter(|event| event["reason"] == "ReplacementRequested").count(), 1);
}

#[test]
fn cancelling_an_override_and_opting_out_hand_the_pod_back() {
    let endings: [fn(&Scenario, &Object, &Object); 3] = [
        |s, _, pod| _ = s.cli(&format!("cancel {pod}")).succeeds(),
        |s, _, pod| _ = s.label(pod, HOOKED, "false"),
        |s, web, _| _ = s.label(web, OPT_IN, None),
    ];
    for end in endings {
        let s = Scenario::shared();
        let (web, pod) = stuck(&s);
        assert_eq!(s.pods_of(&web).len(), 2);
        assert_eq!(controller(&s.get(&pod)), "Deployment");

        end(&s, &web, &pod);

        assert_handed_back(&s, &web, &pod);
    }
}

#[test]
fn a_caller_that_does_not_come_back_leaves_no_extra_pod() {
    let s = Scenario::shared();
    let web = hooked(&s, DEPLOYMENT, json!({"replaceFirst": true}));
    let pod = start_replicas(&s, &web, 1).remove(0);
    let recorder = s.record_pods();

    ask(&s, &pod);

    s.wait_until_gone(&pod);
    assert_eq!(controller(&s.wait_for_pods(&web, 1)[0]), "ReplicaSet");
    assert_eq!(fewest_serving(&recorder.moments(), &web), 1);
}

#[test]
fn a_pod_with_neither_a_caller_nor_a_replacement_goes_once_the_wait_for_that_is_given_up() {
    let s = Scenario::shared();
    let (_, pod) = evict_on_cordoned_node(&s, json!({"timeout": "3s"}));

    s.wait_until_gone(&pod);

    for reason in ["ReplacementGivenUp", "HookFinished", "PodDeleted"] {
        s.wait_for_event(&pod, reason);
    }
}

#[test]
fn the_pod_goes_with_its_deployment_and_does_not_outlive_its_replica_set() {
    let s = Scenario::shared();
    let (web, pod) = stuck(&s);
    s.delete(&web);
    s.wait_until_gone(&pod);

    let s = s.sibling();
    let (_, pod) = stuck(&s);
    let set = s.list(REPLICA_SET, "").remove(0);
    s.delete(&set);
    s.wait_until_gone(&set);
    s.cli(&format!("cancel {pod}")).exits(1).saying("cannot stay");
    s.add_node("spare", &[]);
    s.wait_until_gone(&pod);
}

#[test]
fn cleanup_hands_the_pod_back_and_takes_every_mark_off() {
    let s = Scenario::private().replicas(1).start();
    let (web, pod) = stuck(&s);
    let other = s.sibling();
    let ring = manual(&other, STATEFUL_SET, json!({})).in_namespace(other.namespace());
    let member = start_replicas(&other, &ring, 1).remove(0);
    ask(&s, &member);
    wait_for_step(&s, &member, "handlers");
    s.holdfast().kill();

    s.cli("cleanup --wait 0s --force").succeeds().saying("2 Deployment(s) and StatefulSet(s)");

    assert_handed_back(&s, &web, &pod);
    for pod in [&pod, &member] {
        assert_eq!(wait_until_in_service(&s, pod).label(HOOKED), None);
    }
    for workload in [s.get(&web), s.get(&ring), s.list(REPLICA_SET, "").remove(0)] {
        assert_eq!(workload.annotation(EFFECTIVE), None, "{workload}");
    }
}

#[test]
fn it_is_skipped_with_a_finding_under_recreate_and_with_a_claim_for_one_node() {
    let s = Scenario::shared();
    let web = hooked(&s, DEPLOYMENT, json!({"replaceFirst": true}));
    s.kubectl_on("apply --dry-run=server", &recreated(web.clone())).succeeds().saying("[ReplacementSkipped]");

    let web = with_claim_for_one_node(&s, web, &s.name("web"));
    let pod = start_replicas(&s, &web, 1).remove(0);

    ask(&s, &pod);

    assert!(s.wait_for_event(&pod, "ReplacementSkipped").text("/message").contains("claim data"));
    assert_eq!(controller(&wait_for_state(&s, &pod, READY)), "ReplicaSet");
    assert_eq!(s.pods_of(&web).len(), 1);
}
