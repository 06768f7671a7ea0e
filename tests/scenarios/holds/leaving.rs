//! To its Deployment, a pod that runs its hook is as one that is terminating.

use std::collections::BTreeSet;

use holdfast_tests::{Calls, Fault};

use super::beside::{Way, both_ways, wait_for_counts, wait_for_rollout, wait_for_serving};
use super::disruption::budget;
use super::history::{assert_removed_after_hooks, fewest_serving, hooks_started};
use super::*;

#[test]
fn a_rollout_ends_while_one_of_its_old_workers_is_still_busy() {
    for has_gate in [false, true] {
        both_ways(&Scenario::shared(), |s, way| {
            let web = way.deployment(s, json!({"markPodNotReady": has_gate}));
            let old = start_replicas(s, &web, 4);
            let recorder = s.record_pods();

            set_image(s, &web, NEXT_IMAGE);
            let busy = [way.wait_for_leaving(s, &old, 1).remove(0)];
            old.iter().filter(|pod| !is_among(pod, &busy)).for_each(|pod| way.finish(s, pod));

            wait_for_rollout(s, &web, 4);
            way.assert_still_leaving(s, &busy);
            way.see_off(s, &busy);
            s.wait_for_pods(&web, 4);
            let moments = recorder.moments();
            assert!(fewest_serving(&moments, &web) >= 3);
            way.assert_left_in_order(&moments, &old);
        });
    }
}

#[test]
fn the_fix_for_a_broken_version_rolls_out_while_old_workers_are_still_busy() {
    both_ways(&Scenario::shared(), |s, way| {
        let web = with_strategy(way.deployment(s, json!({"markPodNotReady": false})), json!(2), json!(0));
        let old = start_replicas(s, &web, 5);
        let recorder = s.record_pods();
        set_image(s, &web, "broken");
        let busy = way.wait_for_leaving(s, &old, 2);
        wait_for_counts(s, &web, &[("updatedReplicas", 2)]);
        old.iter().filter(|pod| !is_among(pod, &busy)).for_each(|pod| way.finish(s, pod));

        set_image(s, &web, NEXT_IMAGE);

        wait_for_rollout(s, &web, 5);
        way.assert_still_leaving(s, &busy);
        way.see_off(s, &old);
        let moments = recorder.moments();
        assert_eq!(fewest_serving(&moments, &web), 3);
        way.assert_left_in_order(&moments, &old);
    });
}

#[test]
fn a_scale_downs_pods_take_turns_and_each_leaves_its_replica_set_when_its_hook_starts() {
    let s = Scenario::shared();
    let web = manual(&s, DEPLOYMENT, json!({"maxConcurrent": 1}));
    let pods = start_replicas(&s, &web, 5);
    let recorder = s.record_pods();

    scale(&s, &web, 2);

    let mut surplus = Vec::new();
    for members in [4, 3, 2] {
        let leaving = wait_for_hooks(&s, &web, 1);
        assert!(controller(&leaving[0]) == "Deployment" && leaving[0].annotation(HOME).is_some());
        wait_for_counts(&s, &web, &[("replicas", members)]);
        Way::Hook.see_off(&s, &leaving);
        surplus.extend(leaving);
    }
    assert!(s.wait_for_pods(&web, 2).iter().all(|pod| is_among(pod, &pods)));
    let moments = recorder.moments();
    assert_removed_after_hooks(&moments, &surplus);
    assert_eq!(recorder.most_at_once(|pod| pod.label(STATE) == Some(PREPARING)), 1);
    assert_eq!((hooks_started(&moments).len(), fewest_serving(&moments, &web)), (3, 2));
}

#[test]
fn a_disruption_budget_does_not_count_a_leaving_pod_for_an_eviction_that_runs_no_hook() {
    both_ways(&Scenario::shared(), |s, way| {
        let web = way.deployment(s, json!({"reasons": ["scaleDown"], "markPodNotReady": false}));
        let pods = start_replicas(s, &web, 3);
        budget(s, web["spec"]["selector"].clone(), 2, 3);
        scale(s, &web, 2);
        let leaving = way.wait_for_leaving(s, &pods, 1);
        let staying = pods.iter().find(|pod| !is_among(pod, &leaving)).unwrap();
        eventually("the leaving pod is seen", || {
            let reply = s.dry_run().try_evict(staying);
            require(reply.code == 429, reply)
        });

        holds_for(A_WHILE, "the eviction is refused", || {
            let reply = s.try_evict(staying);
            require(reply.code == 429, reply)
        });

        scale(s, &web, 4);
        eventually("the eviction passes", || {
            let reply = s.try_evict(staying);
            require(reply.is_success(), reply)
        });
        pods.iter().for_each(|pod| way.finish(s, pod));
        s.pods_of(&web).iter().for_each(|pod| way.finish(s, pod));
    });
}

#[test]
fn busy_pods_run_on_while_holdfast_is_down_and_their_hooks_resume() {
    both_ways(&Scenario::private().replicas(1).start(), |s, way| {
        let web = way.deployment(s, json!({"markPodNotReady": false}));
        let pods = start_replicas(s, &web, 4);
        let recorder = s.record_pods();
        scale(s, &web, 2);
        let busy = way.wait_for_leaving(s, &pods, 2);
        // Until then the controller still asks for pods, and would get any of them in an outage.
        wait_for_counts(s, &web, &[("replicas", 2)]);

        s.holdfast().kill();
        // A change to a pod wakes its controller, however far that has backed off.
        let staying = pods.iter().find(|pod| !is_among(pod, &busy)).unwrap();
        s.annotate(staying, "example.test/probe", "1");

        wait_for_counts(s, &web, &[("replicas", 2)]);
        way.assert_still_leaving(s, &busy);
        s.holdfast().start();
        way.assert_still_leaving(s, &busy);
        way.see_off(s, &busy);
        wait_for_serving(s, &web, 2);
        let moments = recorder.moments();
        assert_eq!(fewest_serving(&moments, &web), 2);
        way.assert_left_in_order(&moments, &busy);
    });
}

#[test]
fn scaling_up_and_down_within_one_hook_keeps_the_pods_and_tells_them_to_resume() {
    let s = Scenario::shared();
    let http = json!({"port": "http", "path": "/drain", "cancel": {"path": "/resume", "method": "POST"}});
    let web = on_free_port(&s, manual(&s, DEPLOYMENT, json!({"http": http})));
    let six = start_replicas(&s, &web, 6);
    let endpoints: Vec<_> = six.iter().map(|pod| Endpoint::answering(pod, 200)).collect();
    wait_until_older_than_any_new_pod(&six);
    let recorder = s.record_pods();

    for count in [2, 5, 3] {
        scale(&s, &web, count);
        eventually(&format!("{count} of the six serve, and the others are in their hooks"), || {
            let mut pods = s.pods_of(&web);
            let seen = summary(&pods);
            pods.retain(|pod| is_among(pod, &six));
            let serving = pods.iter().filter(|pod| is_in_service(pod)).count();
            let busy = pods.iter().filter(|pod| hold(pod)["waitingFor"] == "handlers").count();
            require((serving, busy) == (count, 6 - count), seen)
        });
    }

    scale(&s, &web, 6);

    wait_until_settled(&s, &web, &six, 6);
    for endpoint in &endpoints {
        eventually("each drain has been taken back", || {
            let mut requests = endpoint.requests();
            requests.dedup();
            require(
                requests.chunks(2).all(|pair| pair == ["GET /drain", "POST /resume"]),
                format_args!("{requests:?}"),
            )
        });
    }
    assert!(endpoints.iter().filter(|endpoint| !endpoint.requests().is_empty()).count() >= 4);
    assert_eq!(fewest_serving(&recorder.moments(), &web), 2);
}

#[test]
fn recreate_never_runs_two_versions_even_where_an_eviction_began_first() {
    both_ways(&Scenario::shared(), |s, way| {
        let web = recreated(way.deployment(s, json!({})));
        let pods = start_replicas(s, &web, 3);
        let recorder = s.record_pods();
        way.evict(s, &pods[0]);
        let evicted = way.wait_for_leaving(s, &pods, 1);
        // Only a pod that is terminating has a replacement.
        wait_for_serving(s, &web, if way == Way::Terminating { 3 } else { 2 });
        let mut others = s.pods_of(&web);
        others.retain(|pod| !is_among(pod, &evicted));

        set_image(s, &web, NEXT_IMAGE);
        way.wait_for_leaving(s, &others, others.len());
        way.see_off(s, &others);
        way.assert_still_leaving(s, &evicted);
        way.see_off(s, &evicted);

        s.wait_for_pods(&web, 3);
        let moments = recorder.moments();
        for moment in &moments {
            let images: BTreeSet<_> =
                moment.pods.iter().map(|pod| pod.text("/spec/containers/0/image")).collect();
            assert!(images.len() <= 1, "{images:?}");
        }
        way.assert_left_in_order(&moments, &pods);
    });
}

#[test]
fn a_busy_pod_outlives_its_replica_set_but_not_its_hold() {
    let s = Scenario::shared();
    let web = manual(&s, DEPLOYMENT, json!({})).with(json!({"spec": {"revisionHistoryLimit": 0}}));
    let old = start_replicas(&s, &web, 2);
    let set = s.list(REPLICA_SET, "").remove(0);

    set_image(&s, &web, NEXT_IMAGE);
    wait_for_rollout(&s, &web, 2);
    s.wait_until_gone(&set);

    Way::Hook.assert_still_leaving(&s, &old);
    s.cli(&format!("cancel {}", old[1])).exits(1).saying("cannot stay");
    Way::Hook.see_off(&s, &old);
    s.wait_for_pods(&web, 2);
}

#[test]
fn cleanup_in_mid_hook_leaves_each_deployment_just_its_replicas() {
    let shrinking = Scenario::private().replicas(1).start();
    let (rolling, evicted) = (shrinking.sibling(), shrinking.sibling());
    let all = [&shrinking, &rolling, &evicted];
    let [web, ..] = all.map(|s| {
        let web = manual(s, DEPLOYMENT, json!({}));
        start_replicas(s, &web.clone().with(json!({"spec": {"revisionHistoryLimit": 0}})), 3);
        web
    });
    scale(&shrinking, &web, 1);
    set_image(&rolling, &web, NEXT_IMAGE);
    Way::Hook.evict(&evicted, &evicted.pods_of(&web)[0]);
    for (s, hooks, count) in [(&shrinking, 2, 1), (&rolling, 3, 3), (&evicted, 1, 3)] {
        wait_for_hooks(s, &web, hooks);
        wait_for_rollout(s, &web, count);
    }
    shrinking.holdfast().kill();

    shrinking.cli("cleanup --wait 0s --force").succeeds();

    for (s, count) in all.into_iter().zip([1, 3, 3]) {
        for pod in s.wait_for_pods(&web, count) {
            assert_eq!(controller(&pod), "ReplicaSet");
            let marks =
                ["labels", "annotations"].iter().filter_map(|field| pod["metadata"][field].as_object());
            assert!(marks.flatten().all(|(key, _)| !key.starts_with("holdfast.dev/")), "{pod:?}");
        }
    }
}

/// The controller's deletions are paced, so those of its second try arrive after such hooks have ended.
#[test]
fn a_deployment_can_grow_right_after_a_scale_down_with_short_hooks_and_pods_that_are_slow_to_stop() {
    let s = Scenario::private().replicas(1).paced_controllers().fault_proxies().start();
    let slow = json!({"spec": {"template": {"metadata": {"finalizers": ["example.test/slow"]}}}});
    let web = hooked(&s, DEPLOYMENT, json!({"markPodNotReady": false})).with(slow);
    start_replicas(&s, &web, 100);
    let dry_runs = s.holdfast().replica(0).proxy().inject(Calls::to("/pods").method("DELETE"), Fault::Hold);
    scale(&s, &web, 1);
    eventually("the controller has asked for all, and begins again", || {
        let asked = s.writes().iter().filter(|write| write.verb == "delete" && write.code == 429).count();
        require(asked > 99, asked)
    });
    dry_runs.lift();
    eventually("the surplus is terminating", || {
        let count = s.pods_of(&web).iter().filter(|pod| pod.is_terminating()).count();
        require(count == 99, count)
    });

    scale(&s, &web, 2);

    wait_for_rollout(&s, &web, 2);
}

#[test]
fn a_finished_surplus_goes_and_is_not_abandoned_though_its_replica_sets_status_lags() {
    let s = Scenario::shared();
    let web = hooked(&s, DEPLOYMENT, json!({"abandonAfter": "5s"}));
    let pods = start_replicas(&s, &web, 2);
    let sets = s.list(REPLICA_SET, "");
    freeze(&s, ("apps", "replicasets/status", "UPDATE"), "false");
    let status = format!("{}/status", s.path(&sets[0]));
    eventually("the policy is in force", || s.dry_run().request("PATCH", &status, &json!({})).having(422))
        .saying("frozen");
    let recorder = s.record_pods();

    scale(&s, &web, 1);

    let staying = s.wait_for_pods(&web, 1);
    let moments = recorder.moments();
    assert!(is_among(&staying[0], &pods));
    assert_eq!(hooks_started(&moments).len(), 1);
    assert!(pods.iter().all(|pod| s.events_for(pod, "HoldAbandoned").is_empty()));
}
