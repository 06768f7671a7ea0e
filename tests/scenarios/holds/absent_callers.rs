//! Callers that ask for a pod once, or give up before its hook has ended.

use holdfast_tests::Write;

use super::beside::{Way, both_ways, halt_rollout, wait_for_serving};
use super::disruption::budget;
use super::history::{assert_removed_after_hooks, fewest_serving};
use super::*;

#[test]
fn an_evicted_pod_has_its_replacement_during_its_hook_and_goes_though_its_caller_has_left() {
    both_ways(&Scenario::shared(), |s, way| {
        let web = way.deployment(s, json!({"markPodNotReady": true}));
        let old = start_replicas(s, &web, 1);
        let recorder = s.record_pods();

        way.evict(s, &old[0]);
        s.wait_until(&old[0], "is out of service", |pod| pod.is_terminating() || !pod.is_ready());

        let replacement = wait_for_serving(s, &web, 1);
        way.assert_still_leaving(s, &old);
        way.see_off(s, &old);
        assert!(is_among(&s.wait_for_pods(&web, 1)[0], &replacement));
        way.assert_left_in_order(&recorder.moments(), &old);
    });
}

#[test]
fn pods_that_are_each_evicted_once_all_move() {
    both_ways(&Scenario::shared(), |s, way| {
        let web = way.deployment(s, json!({}));
        let old = start_replicas(s, &web, 3);
        let recorder = s.record_pods();

        old.iter().for_each(|pod| way.evict(s, pod));

        for _ in &old {
            let leaving = way.wait_for_leaving(s, &old, 1);
            wait_for_serving(s, &web, 3);
            way.see_off(s, &leaving[..1]);
        }
        s.wait_for_pods(&web, 3);
        let moments = recorder.moments();
        way.assert_left_in_order(&moments, &old);
        assert!(way == Way::Terminating || fewest_serving(&moments, &web) == 2);
    });
}

#[test]
fn a_pod_goes_after_a_hook_that_outlasts_kubectl_delete() {
    both_ways(&Scenario::shared(), |s, way| {
        let web = way.deployment(s, json!({}));
        let old = start_replicas(s, &web, 1);
        let recorder = s.record_pods();

        let deletion = s.kubectl(&format!("delete {} --wait=false", old[0]));
        match way {
            Way::Terminating => _ = deletion.succeeds(),
            Way::Hook => _ = deletion.exits(1).saying("[PodHeld]"),
        }

        way.wait_for_leaving(s, &old, 1);
        way.see_off(s, &old);
        s.wait_for_pods(&web, 1);
        way.assert_left_in_order(&recorder.moments(), &old);
    });
}

#[test]
fn a_pod_that_is_evicted_once_in_a_halted_rollout_is_replaced_by_its_own_version() {
    both_ways(&Scenario::shared(), |s, way| {
        let web = with_strategy(way.deployment(s, json!({})), json!(1), json!(0));
        start_replicas(s, &web, 3);
        let old = halt_rollout(s, way, &web, (2, 1));
        let recorder = s.record_pods();

        way.evict(s, &old[0]);

        let evicted = way.wait_for_leaving(s, &old[..1], 1);
        way.see_off(s, &evicted);
        wait_for_serving(s, &web, 2);
        wait_until_in_service(s, &old[1]);
        way.assert_left_in_order(&recorder.moments(), &evicted);
    });
}

/// Holdfast's own requests to remove the pod, apart from dry runs.
fn removals_by_holdfast(s: &Scenario, pod: &Object) -> Vec<Write> {
    let mut writes = s.writes_by_holdfast();
    writes.retain(|write| {
        write.name == pod.name() && (write.verb == "delete" || write.resource == "pods/eviction")
    });
    writes
}

/// The one pod of a workload that `build` makes from a hook's fields, evicted once and past its hook.
fn evicted_once(s: &Scenario, build: fn(&Scenario, Value) -> Object, fields: Value) -> Object {
    s.add_node("node", &[]);
    let pod = s.wait_for_pods(&s.create(&build(s, fields)), 1).remove(0);
    Way::Hook.evict(s, &pod);
    stays_at_step(s, &pod, "handlers");
    finish(s, &pod);
    pod
}

fn is_evicted_unless_remove_after_hook_is_false(build: fn(&Scenario, Value) -> Object) {
    let without = Scenario::shared();
    let staying = evicted_once(&without, build, json!({"removeAfterHook": false}));
    wait_for_state(&without, &staying, READY);
    let s = without.sibling();
    let recorder = s.record_pods();

    let pod = evicted_once(&s, build, json!({}));

    s.wait_until_gone(&pod);
    assert_removed_after_hooks(&recorder.moments(), std::slice::from_ref(&pod));
    let removals = removals_by_holdfast(&s, &pod);
    assert!(
        !removals.is_empty() && removals.iter().all(|write| write.resource == "pods/eviction"),
        "{removals:?}"
    );
    // Its hook ended first, so it would have gone by now.
    stays_at_step(&without, &staying, "caller");
    assert_eq!(without.list(POD, "").len(), 1);
}

#[test]
fn a_daemon_sets_pod_that_is_evicted_once_goes_unless_remove_after_hook_is_false() {
    is_evicted_unless_remove_after_hook_is_false(|s, fields| manual(s, DAEMON_SET, fields));
}

#[test]
fn a_stateful_sets_pod_that_is_evicted_once_goes_unless_remove_after_hook_is_false() {
    is_evicted_unless_remove_after_hook_is_false(|s, fields| manual(s, STATEFUL_SET, fields));
}

#[test]
fn a_recreate_deployments_pod_that_is_evicted_once_goes_unless_remove_after_hook_is_false() {
    is_evicted_unless_remove_after_hook_is_false(|s, fields| recreated(manual(s, DEPLOYMENT, fields)));
}

#[test]
fn a_pod_with_a_claim_for_one_node_that_is_evicted_once_goes_unless_remove_after_hook_is_false() {
    is_evicted_unless_remove_after_hook_is_false(|s, fields| {
        with_claim_for_one_node(s, manual(s, DEPLOYMENT, fields), &s.name("node"))
    });
}

#[test]
fn holdfast_repeats_a_delete_as_a_delete_and_an_eviction_as_one_that_a_disruption_budget_can_refuse() {
    let s = Scenario::shared();
    let ring = manual(&s, STATEFUL_SET, json!({"markPodNotReady": false, "maxConcurrent": 2}));
    let pods = start_replicas(&s, &ring, 2);
    let [evicted, deleted] = &pods[..] else { unreachable!() };
    Way::Hook.evict(&s, evicted);
    ask(&s, deleted);
    wait_for_hooks(&s, &ring, 2);

    budget(&s, ring["spec"]["selector"].clone(), 2, 2);
    pods.iter().for_each(|pod| finish(&s, pod));

    s.wait_until_gone(deleted);
    assert!(removals_by_holdfast(&s, deleted).iter().all(|write| write.verb == "delete"));
    eventually("the budget has refused Holdfast's eviction", || {
        let mut writes = s.writes();
        writes.retain(|write| write.user == s.holdfast().username() && write.resource == "pods/eviction");
        require(writes.iter().any(|write| write.code == 429), format_args!("{writes:?}"))
    });
    s.assert_alive(evicted);
}
