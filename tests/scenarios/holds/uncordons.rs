//! A drain that is given up leaves nothing out of service.

use super::beside::{Way, both_ways};
use super::*;

#[track_caller]
fn set_cordoned(s: &Scenario, pod: &Object, is_cordoned: bool) {
    s.set_cordoned(&Object::new(NODE, node_of(pod)), is_cordoned);
}

#[test]
fn after_an_aborted_drain_a_deployment_is_whole_and_another_node_can_be_drained() {
    both_ways(&Scenario::shared(), |s, way| {
        let web = way.deployment(s, json!({}));
        let first = start_replicas(s, &web, 1);
        set_cordoned(s, &first[0], true);
        let other_node = s.add_node("other", &[]);
        scale(s, &web, 2);
        s.wait_for_pods(&web, 2);
        let drain = s.drain(&Object::new(NODE, node_of(&first[0])));
        way.wait_for_leaving(s, &first, 1);

        drop(drain);
        set_cordoned(s, &first[0], false);

        // As when the cluster autoscaler gives up: a hook that started again at each try would never end.
        way.assert_still_leaving(s, &first);
        way.see_off(s, &first);
        let mut moving = s.wait_for_pods(&web, 2);
        moving.retain(|pod| node_of(pod) == other_node.name());
        let recorder = s.record_pods();
        let drain = s.drain(&other_node);
        way.wait_for_leaving(s, &moving, moving.len());
        way.see_off(s, &moving);
        drain.finish().succeeds();
        s.wait_for_pods(&web, 2);
        way.assert_left_in_order(&recorder.moments(), &moving);
    });
}

/// Evictions from a cordoned node take turns only under `maxConcurrent`.
fn one_at_a_time() -> Value {
    json!({"maxConcurrent": 1})
}

/// Each pod's eviction is given up in turn: the first in mid-hook, and the second after its hook.
fn an_uncordon_cancels_the_hold_and_frees_the_turn(s: &Scenario, pods: &[Object]) {
    let recorder = s.record_pods();
    for (pod, state) in pods.iter().zip([PREPARING, READY]) {
        set_cordoned(s, pod, true);
        Way::Hook.evict(s, pod);
        s.wait_until(pod, "is out of service", |pod| has_begun(pod) && !pod.is_ready());
        if state == READY {
            finish(s, pod);
        }
        wait_for_state(s, pod, state);

        set_cordoned(s, pod, false);

        wait_until_in_service(s, pod);
        s.wait_for_event(pod, "HoldCancelled");
    }
    assert!(recorder.moments().iter().all(|moment| is_among(&moment.pod, pods) && !moment.deleted));
}

#[test]
fn an_uncordon_puts_a_daemon_sets_evicted_pod_back_in_service() {
    let s = Scenario::shared();
    let pods = start(&s, &manual(&s, DAEMON_SET, one_at_a_time()), &s.add_nodes(2));
    an_uncordon_cancels_the_hold_and_frees_the_turn(&s, &pods);
}

#[test]
fn an_uncordon_puts_a_kruise_daemon_sets_evicted_pod_back_in_service() {
    let s = Scenario::shared();
    let pods = start(&s, &manual(&s, KRUISE_DAEMON_SET, one_at_a_time()), &s.add_nodes(2));
    an_uncordon_cancels_the_hold_and_frees_the_turn(&s, &pods);
}

#[test]
fn an_uncordon_puts_a_stateful_sets_evicted_pod_back_in_service() {
    let s = Scenario::shared();
    let ring =
        manual(&s, STATEFUL_SET, one_at_a_time()).with(json!({"spec": {"podManagementPolicy": "Parallel"}}));
    an_uncordon_cancels_the_hold_and_frees_the_turn(&s, &start_replicas(&s, &ring, 2));
}

#[test]
fn an_uncordon_puts_a_recreate_deployments_evicted_pod_back_in_service() {
    let s = Scenario::shared();
    let web = recreated(manual(&s, DEPLOYMENT, one_at_a_time()));
    an_uncordon_cancels_the_hold_and_frees_the_turn(&s, &start_replicas(&s, &web, 2));
}

#[test]
fn an_uncordon_cancels_neither_a_delete_nor_an_eviction_that_began_before_the_cordon() {
    let s = Scenario::shared();
    let set = manual(&s, DAEMON_SET, json!({"maxConcurrent": 3}));
    let pods = start(&s, &set, &s.add_nodes(3));
    let [early, deleted, drained] = &pods[..] else { unreachable!() };
    Way::Hook.evict(&s, early);
    wait_for_step(&s, early, "handlers");
    pods.iter().for_each(|pod| set_cordoned(&s, pod, true));
    ask(&s, deleted);
    Way::Hook.evict(&s, drained);
    wait_for_hooks(&s, &set, 3);

    pods.iter().for_each(|pod| set_cordoned(&s, pod, false));

    wait_until_in_service(&s, drained);
    Way::Hook.assert_still_leaving(&s, &pods[..2]);
}
