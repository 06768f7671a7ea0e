//! One request is enough: a delete or an eviction that was held is carried out.

use holdfast_tests::FAILS_PROBE;

use super::history::{assert_removed_after_hooks, fewest_serving};
use super::*;

#[test]
fn a_deleted_pod_goes_after_its_hook_though_a_full_quota_keeps_its_replacement_out() {
    let s = Scenario::shared();
    let web = manual(&s, DEPLOYMENT, json!({}));
    let pods = start_replicas(&s, &web, 2);
    // No quota controller runs here, so the test writes what it would.
    let quota = s.create(
        &Object::new(Kind::new("v1", "ResourceQuota"), "full").with(json!({"spec": {"hard": {"pods": "2"}}})),
    );
    s.patch_status(&quota, json!({"hard": {"pods": "2"}, "used": {"pods": "2"}}));
    let another = s.pod("another", &Object::new(NODE, node_of(&pods[0])));
    eventually("the quota is full", || s.dry_run().try_create(&another).having(403)).saying("quota");
    let recorder = s.record_pods();

    ask(&s, &pods[0]);
    wait_for_step(&s, &pods[0], "handlers");
    finish(&s, &pods[0]);

    s.wait_until_gone(&pods[0]);
    s.wait_for_event(&pods[0], "PodDeleted");
    let moments = recorder.moments();
    assert_removed_after_hooks(&moments, &pods[..1]);
    assert!(moments.iter().all(|moment| is_among(&moment.pod, &pods)), "the quota let a replacement in");
}

#[test]
fn a_drain_runs_the_hooks_of_a_nodes_workers_at_once_though_no_replacement_can_start() {
    let s = Scenario::shared();
    let web = manual(&s, DEPLOYMENT, json!({}));
    let workers = start_replicas(&s, &web, 4);
    let recorder = s.record_pods();

    let drain = s.drain(&Object::new(NODE, node_of(&workers[0])));

    wait_for_hooks(&s, &web, 4).iter().for_each(|worker| finish(&s, worker));
    drain.finish().succeeds();
    assert_removed_after_hooks(&recorder.moments(), &workers);
}

#[test]
fn a_drain_ends_with_its_hooks_run_where_a_policy_lets_administrators_remove_pods_but_not_holdfast() {
    let s = Scenario::shared();
    let web = draining(&s, DEPLOYMENT, json!({}));
    let pod = start_replicas(&s, &web, 1).remove(0);
    let endpoint = Endpoint::answering(&pod, 200);
    freeze(&s, ("", "pods/eviction", "CREATE"), "!request.userInfo.username.contains('holdfast')");
    let holdfast = s.acting_as(&s.holdfast().username(), &[]).dry_run();
    eventually("the policy is in force", || holdfast.try_evict(&pod).having(422)).saying("frozen");

    s.drain(&Object::new(NODE, node_of(&pod))).finish().succeeds();

    s.wait_until_gone(&pod);
    assert_eq!(endpoint.calls(), ["/drain eviction"]);
}

#[test]
fn a_pod_with_a_drain_hook_that_is_deleted_once_on_a_cordoned_node_goes() {
    let s = Scenario::shared();
    let pod = start_one(&s, &hooked(&s, DAEMON_SET, json!({"onDrain": "first", "removeAfterHook": true})));
    s.set_cordoned(&Object::new(NODE, node_of(&pod)), true);
    let recorder = s.record_pods();

    ask(&s, &pod);

    s.wait_until_gone(&pod);
    assert_removed_after_hooks(&recorder.moments(), &[pod]);
}

#[test]
fn a_delete_in_the_middle_of_an_evictions_hook_outlasts_the_uncordon_that_withdraws_the_eviction() {
    let s = Scenario::shared();
    let pod = start_one(&s, &manual(&s, DAEMON_SET, json!({})));
    let node = s.set_cordoned(&Object::new(NODE, node_of(&pod)), true);
    s.try_evict(&pod).refused(429).saying("[PodHeld]");
    let evicted = wait_for_step(&s, &pod, "handlers");

    ask(&s, &pod);
    s.wait_until(&pod, "is held for the delete", |pod| hold(pod)["via"] == "delete");
    s.set_cordoned(&node, false);

    stays_at_step(&s, &pod, "handlers");
    assert_eq!(time(&s.get(&pod), "deadline"), time(&evicted, "deadline"), "its hook began again");
    finish(&s, &pod);
    s.wait_until_gone(&pod);
}

#[test]
fn a_deployment_whose_pods_are_each_evicted_once_is_never_more_than_max_unavailable_short() {
    let s = Scenario::shared();
    evict_every_pod_once(&s, with_strategy(hooked(&s, DEPLOYMENT, json!({})), json!(1), json!(1)));
}

#[test]
fn a_stateful_set_whose_members_are_each_evicted_once_is_never_more_than_one_short() {
    let s = Scenario::shared();
    evict_every_pod_once(&s, hooked(&s, STATEFUL_SET, json!({})));
}

/// As the descheduler does. Each replacement gets Ready only a while after the pod that it replaces has gone.
fn evict_every_pod_once(s: &Scenario, workload: Object) {
    const REPLICAS: usize = 3;
    let slow =
        json!({"replicas": REPLICAS, "template": {"metadata": {"annotations": {FAILS_PROBE: "true"}}}});
    s.add_nodes(1);
    let workload = s.create(&workload.with(json!({"spec": slow})));
    (0..REPLICAS).for_each(|_| let_one_pod_get_ready(s, &workload));
    let old = s.wait_for_pods(&workload, REPLICAS);
    let recorder = s.record_pods();

    old.iter().for_each(|pod| _ = s.try_evict(pod).refused(429).saying("[PodHeld]"));

    for count in 1..=REPLICAS {
        eventually(&format!("{count} pod(s) have gone"), || {
            require(recorder.deletions() >= count, summary(&s.pods_of(&workload)))
        });
        holds_for(A_WHILE, "no other hook starts before the replacement is Ready", || {
            let pods = s.pods_of(&workload);
            require(!pods.iter().any(has_begun), summary(&pods))
        });
        let_one_pod_get_ready(s, &workload);
    }
    s.wait_for_pods(&workload, REPLICAS);
    let moments = recorder.moments();
    assert_removed_after_hooks(&moments, &old);
    assert_eq!(fewest_serving(&moments, &workload), REPLICAS - 1);
}

#[track_caller]
fn let_one_pod_get_ready(s: &Scenario, workload: &Object) {
    let starting = eventually("a pod is starting", || {
        let pods = s.pods_of(workload);
        pods.iter().find(|pod| pod.annotation(FAILS_PROBE).is_some()).cloned().ok_or_else(|| summary(&pods))
    });
    s.annotate(&starting, FAILS_PROBE, None);
}
