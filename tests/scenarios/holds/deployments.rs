//! The real Deployment and ReplicaSet controllers against held pods, judged from a watch.

use super::history::{assert_removed_after_hooks, fewest_serving, hooks_started};
use super::*;

const COST: &str = "controller.kubernetes.io/pod-deletion-cost";

#[test]
fn scaling_from_10_to_7_runs_exactly_3_hooks_and_scaling_to_0_the_rest() {
    for has_gate in [true, false] {
        let s = Scenario::shared();
        let web = manual(&s, DEPLOYMENT, json!({"markPodNotReady": has_gate}));
        start_replicas(&s, &web, 10);
        let recorder = s.record_pods();

        scale(&s, &web, 7);
        let leaving = wait_for_hooks(&s, &web, 3);
        stays_at_step(&s, &leaving[0], "handlers");
        assert_eq!(hold(&s.get(&leaving[0]))["reason"], "scaleDown");
        s.cli("status").succeeds().saying("replicaset-controller (scaleDown)");
        leaving.iter().for_each(|pod| finish(&s, pod));

        let rest = s.wait_for_pods(&web, 7);
        rest.iter().for_each(|pod| _ = wait_until_in_service(&s, pod));
        let moments = recorder.moments();
        assert_eq!((hooks_started(&moments).len(), fewest_serving(&moments, &web)), (3, 7));
        assert_removed_after_hooks(&moments, &leaving);

        scale(&s, &web, 0);
        wait_for_hooks(&s, &web, 7).iter().for_each(|pod| finish(&s, pod));
        s.wait_for_pods(&web, 0);
        assert_removed_after_hooks(&recorder.moments(), &rest);
    }
}

#[test]
fn scaling_up_in_mid_hook_calls_cancel_and_the_authors_cost_is_never_touched() {
    let s = Scenario::shared();
    let http = json!({"port": "http", "path": "/drain", "cancel": {"path": "/resume", "method": "POST"}});
    let web = on_free_port(&s, manual(&s, DEPLOYMENT, json!({"http": http})));
    let pods = start_replicas(&s, &web, 3);
    // The controller's first choice goes by these.
    s.annotate(&pods[0], COST, "-7");
    s.annotate(&pods[2], COST, "9");
    eventually("the controller has seen the costs", || {
        let probe = s.annotate(&web, "example.test/probe", "1");
        let stored = s.get(&probe);
        require(stored["status"]["observedGeneration"] == probe["metadata"]["generation"], &stored["status"])
    });
    let endpoints = [&pods[0], &pods[1]].map(|pod| Endpoint::answering(pod, 200));
    wait_until_older_than_any_new_pod(&pods);

    scale(&s, &web, 1);
    for (pod, cost) in pods.iter().zip([Some("-7"), None]) {
        assert_eq!(wait_for_step(&s, pod, "handlers").annotation(COST), cost);
    }
    scale(&s, &web, 3);

    for ((pod, endpoint), cost) in pods.iter().zip(&endpoints).zip([Some("-7"), None]) {
        wait_until_in_service(&s, pod);
        let stored =
            s.wait_until(pod, "has been told", |pod| pod.annotation("holdfast.dev/cancel").is_none());
        assert_eq!(endpoint.requests(), ["GET /drain", "POST /resume"]);
        assert_eq!((stored.annotation(COST), stored.annotation("holdfast.dev/deletion-cost")), (cost, None));
    }
    wait_until_settled(&s, &web, &pods, 3);
}

#[test]
fn a_pod_that_turns_unready_does_not_take_the_place_of_one_whose_hook_is_running() {
    let s = Scenario::shared();
    let web = manual(&s, DEPLOYMENT, json!({"markPodNotReady": false}));
    let pods = start_replicas(&s, &web, 3);
    scale(&s, &web, 2);
    let chosen = wait_for_hooks(&s, &web, 1).remove(0);
    let other = pods.iter().find(|pod| pod.uid() != chosen.uid()).unwrap();

    s.patch(other, json!({"spec": s.get(other).running("pending")["spec"]}));

    s.wait_until(&web, "has one Ready pod", |web| web["status"]["readyReplicas"] == 1);
    stays_at_step(&s, &chosen, "handlers");
    finish(&s, &chosen);
    s.wait_until_gone(&chosen);
    s.assert_alive(other);
}

#[test]
fn rollouts_hook_every_pod_and_keep_their_budgets() {
    let s = Scenario::shared();
    for (max_unavailable, max_surge, has_gate, floor) in [
        (json!(1), json!(0), true, 7),
        (json!(1), json!(0), false, 7),
        (json!("25%"), json!("25%"), true, 6),
        (json!(0), json!(1), true, 8),
    ] {
        let s = s.sibling();
        let web = hooked(&s, DEPLOYMENT, json!({"delay": "300ms", "markPodNotReady": has_gate}));
        let web = with_strategy(web, max_unavailable.clone(), max_surge);
        let old = start_replicas(&s, &web, 8);
        let recorder = s.record_pods();

        set_image(&s, &web, NEXT_IMAGE);
        s.kubectl(&format!("rollout status {web}")).succeeds();
        s.wait_for_pods(&web, 8);

        let moments = recorder.moments();
        assert_removed_after_hooks(&moments, &old);
        assert_eq!(hooks_started(&moments).len(), 8, "{max_unavailable}");
        assert!(fewest_serving(&moments, &web) >= floor, "{max_unavailable} {has_gate}");
    }
}

#[test]
fn recreate_starts_no_new_pod_until_every_hook_is_done() {
    let s = Scenario::shared();
    let web = recreated(manual(&s, DEPLOYMENT, json!({})));
    let old = start_replicas(&s, &web, 3);
    let recorder = s.record_pods();

    set_image(&s, &web, NEXT_IMAGE);
    wait_for_hooks(&s, &web, 3);
    stays_at_step(&s, &old[0], "handlers");
    assert_eq!((s.pods_of(&web).len(), &hold(&s.get(&old[0]))["reason"]), (3, &json!("rollout")));
    old.iter().for_each(|pod| finish(&s, pod));

    s.wait_for_pods(&web, 3);
    assert_removed_after_hooks(&recorder.moments(), &old);
}

#[test]
fn a_broken_version_halts_and_a_rollback_ends_the_holds() {
    let s = Scenario::shared();
    let web = with_strategy(manual(&s, DEPLOYMENT, json!({})), json!(2), json!(0));
    let mut kept = start_replicas(&s, &web, 5);
    wait_until_older_than_any_new_pod(&kept);
    let recorder = s.record_pods();

    set_image(&s, &web, "broken");
    let leaving = wait_for_hooks(&s, &web, 2);
    finish(&s, &leaving[0]);
    s.wait_until_gone(&leaving[0]);
    stays_at_step(&s, &leaving[1], "handlers");
    s.kubectl(&format!("rollout undo {web}")).succeeds();

    wait_until_in_service(&s, &leaving[1]);
    kept.retain(|pod| pod.uid() != leaving[0].uid());
    wait_until_settled(&s, &web, &kept, 5);
    assert_eq!(fewest_serving(&recorder.moments(), &web), 3);
}

#[test]
fn a_rollout_does_not_cut_a_scale_downs_hook_short() {
    let s = Scenario::shared();
    let web = with_strategy(manual(&s, DEPLOYMENT, json!({"reasons": ["scaleDown"]})), json!(1), json!(0));
    start_replicas(&s, &web, 4);
    scale(&s, &web, 3);
    let leaving = wait_for_hooks(&s, &web, 1).remove(0);
    wait_for_step(&s, &leaving, "handlers");

    set_image(&s, &web, NEXT_IMAGE);

    s.wait_until(&web, "is updated", |web| web["status"]["updatedReplicas"] == 3);
    stays_at_step(&s, &leaving, "handlers");
}

#[test]
fn a_failed_pod_hides_no_unmarked_one() {
    let s = Scenario::shared();
    let web = hooked(&s, DEPLOYMENT, json!({}));
    let pods = start_replicas(&s, &web, 2);
    s.patch_status(&pods[0], json!({"phase": "Failed", "reason": "Evicted"}));
    eventually("it is replaced", || require(s.pods_of(&web).len() == 3, "not yet"));

    s.label(&pods[1], HOOKED, None);

    wait_until_hooked(&s, &pods[1..]);
}

#[test]
fn a_timeout_past_the_progress_deadline_and_a_replace_first_that_no_reason_uses_get_warnings() {
    let s = Scenario::shared();
    let apply = |fields| s.dry_run().try_create(&hooked(&s, DEPLOYMENT, fields));

    let recreate = |fields| s.dry_run().try_create(&recreated(hooked(&s, DEPLOYMENT, fields)));

    recreate(json!({"timeout": "30m"})).admitted().warning("[TimeoutExceedsProgressDeadline]");
    recreate(json!({"timeout": "30m", "reasons": ["scaleDown"]})).admitted().without_warnings();
    apply(json!({"timeout": "30m"})).admitted().without_warnings();
    apply(json!({"replaceFirst": true, "reasons": ["rollout"]})).admitted().warning("[ReplacementSkipped]");
}

#[test]
fn the_holds_of_a_deployment_end_when_it_is_deleted_and_its_replica_sets_are_orphaned() {
    let evicted = Scenario::shared();
    let rolling = evicted.sibling();
    // Under Recreate no pod leaves its ReplicaSet.
    let web = |s| recreated(manual(s, DEPLOYMENT, json!({"maxConcurrent": 1})));
    let staying = start_replicas(&evicted, &web(&evicted), 1).remove(0);
    evicted.try_evict(&staying).refused(429).saying("[PodHeld]");
    evicted.wait_until(&staying, "is out of service", |pod| !pod.is_ready());
    let outdated = start_replicas(&rolling, &web(&rolling), 2);
    set_image(&rolling, &web(&rolling), NEXT_IMAGE);
    wait_for_hooks(&rolling, &web(&rolling), 1);

    for s in [&evicted, &rolling] {
        s.kubectl("delete deployment web --cascade=orphan").succeeds();
    }

    wait_until_in_service(&evicted, &staying);
    // Their ReplicaSet has been scaled to 0, and no hook is left to hold them for.
    outdated.iter().for_each(|pod| rolling.wait_until_gone(pod));
}
