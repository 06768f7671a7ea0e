//! A StatefulSet's members: each is told why it really leaves, and none holds up the others.

use holdfast_tests::{Calls, Fault, in_seconds};

use super::history::assert_removed_after_hooks;
use super::*;

const STATEFUL_SET_CONTROLLER: &str = "system:serviceaccount:kube-system:statefulset-controller";
const SCALED_DOWN: &str = "/leave scaleDown";

fn ring(s: &Scenario, fields: Value) -> Object {
    let hook = Object(json!({"http": {"port": "http", "path": "/leave"}})).with(fields);
    on_free_port(s, hooked(s, STATEFUL_SET, hook.0))
}

fn parallel(ring: Object) -> Object {
    ring.with(json!({"spec": {"podManagementPolicy": "Parallel"}}))
}

#[test]
fn a_member_that_is_evicted_during_a_scale_down_gets_its_scale_down_hook() {
    let s = Scenario::shared();
    let ring = ring(&s, json!({"reasons": ["scaleDown"]}));
    let pods = start_replicas(&s, &ring, 3);
    let (evicted, last) = (Endpoint::answering(&pods[1], 200), Endpoint::answering(&pods[2], 503));
    scale(&s, &ring, 1);
    last.wait_for_more_requests(1);

    s.try_evict(&pods[1]).refused(429).saying("[PodHeld]");

    last.answer(200);
    s.wait_for_pods(&ring, 1);
    assert_eq!([told(&evicted), told(&last)], [[SCALED_DOWN]; 2]);
}

#[test]
fn members_that_are_orphaned_and_adopted_by_a_smaller_set_get_their_scale_down_hooks() {
    let s = Scenario::shared();
    let ring = ring(&s, json!({"reasons": ["scaleDown"]}));
    let pods = start_replicas(&s, &ring, 3);
    let endpoints: Vec<_> = pods.iter().map(|pod| Endpoint::answering(pod, 200)).collect();
    s.kubectl(&format!("delete {ring} --cascade=orphan")).succeeds();
    holds_for(2 * A_WHILE, "the orphans serve on", || {
        require(pods.iter().all(|pod| is_in_service(&s.get(pod))), "one does not")
    });

    s.create(&ring.clone().with(json!({"spec": {"replicas": 1}})));

    s.wait_for_pods(&ring, 1);
    s.assert_alive(&pods[0]);
    assert_eq!(endpoints.iter().map(told).collect::<Vec<_>>(), [&[][..], &[SCALED_DOWN], &[SCALED_DOWN]]);
}

#[test]
fn failed_reads_never_start_a_scale_down_hook_in_a_rollout() {
    let s = Scenario::private().replicas(1).fault_proxies().start();
    let ring = ring(&s, json!({"reasons": ["scaleDown"], "abandonAfter": "10s"}));
    let pod = start_replicas(&s, &ring, 1).remove(0);
    let endpoint = Endpoint::answering(&pod, 200);
    let failing =
        s.holdfast().leader().proxy().inject(Calls::to("/statefulsets").reads(), Fault::Status(500));

    set_image(&s, &ring, NEXT_IMAGE);

    // Longer than any hook waits for a read that fails.
    holds_for(Duration::from_secs(35), "the member is told nothing", || {
        require(endpoint.calls().is_empty(), format_args!("{:?}", endpoint.calls()))
    });
    failing.lift();
    s.wait_for_pods(&ring, 1);
    assert_eq!(endpoint.calls(), [""; 0]);
}

#[test]
fn an_ordered_set_replaces_a_lost_pod_while_its_first_pod_is_held_for_an_eviction() {
    for step in ["handlers", "caller"] {
        let s = Scenario::shared();
        let ring = manual(
            &s,
            STATEFUL_SET,
            json!({"timeout": "10m", "abandonAfter": "10m", "removeAfterHook": false}),
        );
        let pods = start_replicas(&s, &ring, 3);
        s.try_evict(&pods[0]).refused(429).saying("[PodHeld]");
        if step == "caller" {
            finish(&s, &pods[0]);
        }
        wait_for_step(&s, &pods[0], step);
        s.wait_until(&pods[0], "has left service", |pod| !pod.is_ready());

        s.acting_as("system:kube-scheduler", &["system:masters"]).delete(&pods[2]);

        s.wait_until(&pods[2], "is back", |pod| pod.uid() != pods[2].uid() && pod.is_ready());
        s.assert_alive(&pods[0]);
    }
}

/// Scales a `Parallel` set down to one pod, and lets no hook end until `at_once` are running.
fn prepares_at_once(replicas: usize, fields: Value, at_once: usize) {
    let s = Scenario::shared();
    let ring = parallel(manual(&s, STATEFUL_SET, fields));
    let pods = start_replicas(&s, &ring, replicas);
    let recorder = s.record_pods();

    scale(&s, &ring, 1);

    wait_for_hooks(&s, &ring, at_once);
    pods[1..].iter().for_each(|pod| finish(&s, pod));
    s.wait_for_pods(&ring, 1);
    s.assert_alive(&pods[0]);
    assert_removed_after_hooks(&recorder.moments(), &pods[1..]);
    assert_eq!(recorder.most_at_once(|pod| pod.label(STATE) == Some(PREPARING)), at_once);
}

#[test]
fn the_whole_surplus_of_a_parallel_set_prepares_at_once() {
    prepares_at_once(16, json!({}), 15);
}

#[test]
fn the_surplus_of_a_parallel_set_prepares_as_many_at_once_as_max_concurrent_allows() {
    prepares_at_once(8, json!({"maxConcurrent": 4}), 4);
}

/// Kubernetes 1.37 asks first for an unavailable pod, whatever its ordinal, and stops at the first refusal.
#[test]
fn a_parallel_rollout_that_asks_first_for_an_unavailable_low_ordinal_gets_it_after_its_hook() {
    let s = Scenario::shared();
    let ring = parallel(ring(&s, json!({}))).with(json!({"spec": {"minReadySeconds": 3600}}));
    let pods = start_replicas(&s, &ring, 3);
    for pod in &pods[1..] {
        let mut conditions = pod.items("/status/conditions").to_vec();
        conditions.iter_mut().for_each(|it| it["lastTransitionTime"] = in_seconds(-7200).into());
        s.patch_status(pod, json!({"conditions": conditions}));
    }
    let endpoint = Endpoint::answering(&pods[0], 200);
    // The scenario asks in that order. What the real controller asks for instead never reaches Holdfast.
    let controller = s.acting_as(STATEFUL_SET_CONTROLLER, &[]);
    let unless =
        format!("request.userInfo.username != '{STATEFUL_SET_CONTROLLER}' || request.name == 'ring-0'");
    freeze(&s, ("", "pods", "DELETE"), &unless);
    eventually("the policy is in force", || controller.dry_run().try_delete(&pods[2]).having(422))
        .saying("frozen");

    set_image(&s, &ring, NEXT_IMAGE);

    let only_this_pod = json!({"preconditions": {"uid": pods[0].uid()}});
    eventually("the controller has had its pod", || {
        let reply = controller.request("DELETE", &s.path(&pods[0]), &only_this_pod);
        require(reply.code != 429, reply)
    });
    s.wait_until_gone(&pods[0]);
    assert_eq!(endpoint.calls(), ["/leave rollout"]);
    pods[1..].iter().for_each(|pod| _ = wait_until_in_service(&s, pod));
}

/// Kubernetes 1.34 has the field behind a feature gate, which also changes how a rollout of one pod at a time goes.
#[test]
fn a_rollout_takes_as_many_members_at_once_as_max_unavailable_lets_it() {
    let s = Scenario::private().replicas(1).feature_gates("MaxUnavailableStatefulSet=true").start();
    for (policy, most, at_once) in [("Parallel", 3, 3), ("Parallel", 1, 1), ("OrderedReady", 2, 1)] {
        let s = s.sibling();
        let spec = json!({"podManagementPolicy": policy, "updateStrategy": {"rollingUpdate": {"maxUnavailable": most}}});
        let ring = manual(&s, STATEFUL_SET, json!({})).with(json!({"spec": spec}));
        let pods = start_replicas(&s, &ring, 5);
        let recorder = s.record_pods();

        set_image(&s, &ring, NEXT_IMAGE);

        wait_for_hooks(&s, &ring, at_once);
        // Where there is room, the others go on past a member that stays busy.
        let mut order: Vec<_> = pods.iter().rev().collect();
        order.rotate_left((at_once > 1).into());
        for pod in order {
            wait_for_step(&s, pod, "handlers");
            finish(&s, pod);
        }
        s.wait_for_pods(&ring, 5);
        let moments = recorder.moments();
        assert_removed_after_hooks(&moments, &pods);
        assert_eq!(super::history::fewest_serving(&moments, &ring), 5 - at_once, "{policy} {most}");
    }
}
