//! When a Deployment's pod leaves its ReplicaSet, and that Holdfast then sees it through.

use std::collections::BTreeSet;

use super::beside::{Way, wait_for_counts, wait_for_rollout};
use super::history::{assert_removed_after_hooks, pods_at};
use super::*;

const ZONE: &str = "topology.kubernetes.io/zone";

fn image_of(pod: &Object) -> &str {
    pod.text("/spec/containers/0/image")
}

/// Scales a [`manual`] Deployment from 2 to 1, and returns the pod that has left for its hook.
fn leave(s: &Scenario, web: &Object) -> Object {
    start_replicas(s, web, 2);
    scale(s, web, 1);
    let pod = wait_for_hooks(s, web, 1).remove(0);
    let left = wait_for_step(s, &pod, "handlers");
    assert_eq!((controller(&left), left.items("/metadata/ownerReferences").len()), ("Deployment", 1));
    pod
}

/// Handing a pod back changes its owners, which takes the right to delete it where those are enforced.
#[test]
fn turning_hooks_off_strands_no_pod_that_has_left_its_replica_set() {
    let s = Scenario::private().replicas(1).start();
    for config in [json!({"mode": "warn"}), json!({"mode": "disabled"}), json!({"kinds": ["DaemonSet"]})] {
        let s = s.sibling();
        s.holdfast().reconfigure(json!({"config": {"preDelete": {"mode": "enforce"}}}));
        let web = manual(&s, DEPLOYMENT, json!({}));
        leave(&s, &web);

        s.holdfast().reconfigure(json!({"config": {"preDelete": config}}));

        assert_eq!(controller(&s.wait_for_pods(&web, 1)[0]), "ReplicaSet");
    }
}

#[test]
fn a_drain_leaves_no_zone_without_its_replica() {
    let s = Scenario::shared();
    let nodes = ["a", "b", "c"].map(|zone| s.add_node(zone, &[(ZONE, zone)]));
    let spread = json!({
        "maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule",
        "labelSelector": {"matchLabels": {"app": "web"}},
    });
    // Where the constraint leaves it a choice, the scheduler then takes the wrong zone each time.
    let elsewhere = json!({"matchExpressions": [{"key": ZONE, "operator": "NotIn", "values": ["a"]}]});
    let preferred = json!([{"weight": 100, "preference": elsewhere}]);
    let web = manual(&s, DEPLOYMENT, json!({})).with(json!({"spec": {"replicas": 3, "template": {"spec": {
        "topologySpreadConstraints": [spread],
        "affinity": {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": preferred}},
    }}}}));
    let pods = s.wait_for_pods(&s.create(&web), 3);
    let evicted = pods.iter().find(|pod| node_of(pod) == nodes[0].name()).unwrap();
    let spare = s.add_node("spare", &[(ZONE, "a")]);

    let drain = s.drain(&nodes[0]);
    stays_at_step(&s, evicted, "handlers");
    finish(&s, evicted);
    drain.finish().succeeds();

    let pods = s.wait_for_pods(&web, 3);
    let used = BTreeSet::from_iter(pods.iter().map(node_of));
    assert_eq!(used, BTreeSet::from([&spare, &nodes[1], &nodes[2]].map(Object::name)));
}

/// The Deployment controller keeps the sum of its ReplicaSets' sizes within `replicas` and `maxSurge`, so it makes new
/// pods in place of those that it has scaled down and that still wait for their turn. It scales down by at most
/// `maxSurge` and `maxUnavailable` at once, and no further while an old ReplicaSet has more available pods than its
/// size (`cleanupUnhealthyReplicas` in its `rolling.go`).
#[test]
fn quick_rollouts_under_max_concurrent_pile_up_no_old_versions() {
    const REPLICAS: usize = 10;
    const SURGE: usize = 3;
    const UNAVAILABLE: usize = 2;
    const HOOKS: usize = 1;
    let s = Scenario::shared();
    let web = manual(&s, DEPLOYMENT, json!({"maxConcurrent": HOOKS}));
    let web = with_strategy(web, json!(UNAVAILABLE), json!(SURGE));
    let first = start_replicas(&s, &web, REPLICAS);
    let recorder = s.record_pods();

    for version in 2..=6 {
        set_image(&s, &web, &format!("example.test/app:{version}"));
        wait_for_counts(&s, &web, &[]);
        Way::Hook.assert_still_leaving(&s, &wait_for_hooks(&s, &web, HOOKS));
    }
    s.annotate(&web, OVERRIDES, &*json!({"delay": "0s", "maxConcurrent": HOOKS}).to_string());

    // Step by step, so that only a rollout that stalls runs out of time, and not one that is slow.
    for count in 1..=REPLICAS {
        eventually("the hooks take their turns", || {
            require(recorder.deletions() >= count, recorder.deletions())
        });
    }
    s.wait_for_pods(&web, REPLICAS);
    let moments = recorder.moments();
    let most_pods = moments.iter().map(|moment| pods_at(moment, &web).count()).max().unwrap();
    let versions = |moment| BTreeSet::from_iter(pods_at(moment, &web).map(image_of)).len();
    let most_versions = moments.iter().map(versions).max().unwrap();
    println!("at most {most_pods} pods, of {most_versions} versions");
    assert!(most_pods <= REPLICAS + SURGE + (SURGE + UNAVAILABLE) + HOOKS, "{most_pods} pods");
    // The first, the one that got the room that there was, and the last.
    assert!(most_versions <= 3, "{most_versions} versions");
    assert!(first.iter().all(|pod| history::states(&moments, pod).ends_with(&[READY])));
}

#[test]
fn a_pod_that_has_left_and_that_its_kubelet_evicts_goes_and_its_hook_is_reported() {
    let s = Scenario::shared();
    let web = manual(&s, DEPLOYMENT, json!({}));
    let pod = leave(&s, &web);

    s.patch_status(&pod, json!({"phase": "Failed", "reason": "Evicted"}));

    s.wait_until_gone(&pod);
    let report = s.wait_for_event(&web, "HookSkipped");
    assert!(report.text("/message").contains(pod.name()), "{report:?}");
}

#[test]
fn a_pod_that_has_left_goes_though_its_replica_set_is_gone_and_its_deployment_orphans_it() {
    let s = Scenario::shared();
    let web = manual(&s, DEPLOYMENT, json!({})).with(json!({"spec": {"revisionHistoryLimit": 0}}));
    let pod = start_replicas(&s, &web, 1).remove(0);
    let replica_set = s.list(REPLICA_SET, "").remove(0);
    set_image(&s, &web, NEXT_IMAGE);
    wait_for_rollout(&s, &web, 1);
    s.wait_until_gone(&replica_set);
    wait_for_step(&s, &pod, "handlers");

    s.kubectl(&format!("delete {web} --cascade=orphan")).succeeds();
    Way::Hook.finish(&s, &pod);

    s.wait_until_gone(&pod);
    eventually("its hook has ended, or is reported as cut", || {
        let events = s.list(EVENT, "");
        let tells = |event: &Object| matches!(event.text("/reason"), "HookFinished" | "HookCutShort");
        require(events.iter().any(tells), format_args!("{events:#?}"))
    });
}

#[test]
fn a_pod_that_has_left_and_loses_its_label_is_found_again() {
    let s = Scenario::shared();
    let web = manual(&s, DEPLOYMENT, json!({}));
    let pod = leave(&s, &web);
    let recorder = s.record_pods();

    s.label(&pod, HOOKED, None);

    wait_until_hooked(&s, std::slice::from_ref(&pod));
    Way::Hook.see_off(&s, std::slice::from_ref(&pod));
    assert_removed_after_hooks(&recorder.moments(), &[pod]);
}

#[test]
fn recreate_runs_no_new_version_beside_pods_that_were_scaled_away_and_are_still_in_their_hooks() {
    let s = Scenario::shared();
    let web = manual(&s, DEPLOYMENT, json!({}));
    leave(&s, &web);
    let old = s.pods_of(&web);
    scale(&s, &web, 0);
    wait_for_hooks(&s, &web, 2);
    Way::Hook.assert_still_leaving(&s, &old);
    let recorder = s.record_pods();

    let template = &s.get(&web).running(NEXT_IMAGE)["spec"]["template"];
    let strategy = json!({"type": "Recreate", "rollingUpdate": null});
    s.patch(&web, json!({"spec": {"replicas": 2, "strategy": strategy, "template": template}}));

    Way::Hook.assert_still_leaving(&s, &old);
    Way::Hook.see_off(&s, &old);
    s.wait_for_pods(&web, 2);
    let moments = recorder.moments();
    for moment in &moments {
        let images = BTreeSet::from_iter(moment.pods.iter().map(|pod| image_of(pod)));
        assert!(images.len() <= 1, "{images:?} ran at once");
    }
    assert!(old.iter().all(|pod| history::states(&moments, pod).ends_with(&[READY])));
}
