//! A Deployment's scale-down is told from its rollout, where both go on at once.

use super::beside::{Way, both_ways, halt_rollout, wait_for_counts, wait_for_serving};
use super::history::hooks_started;
use super::*;
use crate::protect::PROTECT;

fn on_scale_down_only(s: &Scenario, way: Way) -> Object {
    way.deployment(s, json!({"reasons": ["scaleDown"]}))
}

#[track_caller]
fn assert_scaled_down(way: Way, pod: &Object) {
    assert!(way == Way::Terminating || hold(pod)["reason"] == "scaleDown", "{pod:?}");
}

/// Halves a Deployment of which six pods serve.
#[track_caller]
fn assert_halving_takes_three_pods_in_order(s: &Scenario, way: Way, web: &Object, half: usize) {
    let pods = wait_for_serving(s, web, 6);
    let recorder = s.record_pods();

    scale(s, web, half);

    let leaving = way.wait_for_leaving(s, &pods, 3);
    leaving.iter().for_each(|pod| assert_scaled_down(way, pod));
    way.assert_still_leaving(s, &leaving);
    way.see_off(s, &leaving);
    assert!(wait_for_serving(s, web, 3).iter().all(|pod| is_among(pod, &pods)));
    way.assert_left_in_order(&recorder.moments(), &leaving);
}

#[test]
fn a_scale_down_in_a_halted_rollout_runs_its_hook() {
    both_ways(&Scenario::shared(), |s, way| {
        let web = with_strategy(on_scale_down_only(s, way), json!("25%"), json!(0));
        start_replicas(s, &web, 8);
        halt_rollout(s, way, &web, (6, 2));

        assert_halving_takes_three_pods_in_order(s, way, &web, 4);
    });
}

#[test]
fn a_scale_down_in_a_paused_rollout_runs_its_hook_on_both_versions() {
    both_ways(&Scenario::shared(), |s, way| {
        let web = with_strategy(on_scale_down_only(s, way), json!(2), json!(0));
        let old = start_replicas(s, &web, 6);
        // The new pods serve but do not count as available, so the rollout stands still until it is paused.
        let template = &web.clone().running(NEXT_IMAGE)["spec"]["template"];
        let spec = json!({"template": template, "minReadySeconds": 3000, "progressDeadlineSeconds": 3600});
        s.patch(&web, json!({"spec": spec}));
        let counts = [("replicas", 6), ("updatedReplicas", 2), ("readyReplicas", 6)];
        wait_for_counts(s, &web, &counts);
        s.kubectl(&format!("rollout pause {web}")).succeeds();
        wait_for_counts(s, &web, &counts);
        let serving = wait_for_serving(s, &web, 6);
        let replaced: Vec<_> = old.into_iter().filter(|pod| !is_among(pod, &serving)).collect();
        way.see_off(s, &replaced);

        assert_halving_takes_three_pods_in_order(s, way, &web, 3);
    });
}

#[test]
fn a_rollout_skips_none_of_a_scale_downs_hooks_that_wait_for_their_turn() {
    both_ways(&Scenario::shared(), |s, way| {
        let web = way.deployment(s, json!({"reasons": ["scaleDown"], "maxConcurrent": 1}));
        let old = start_replicas(s, &web, 5);
        let recorder = s.record_pods();
        scale(s, &web, 2);
        way.wait_for_leaving(s, &old, 1);
        eventually("all of the surplus has been asked for", || {
            let pods = s.pods_of(&web);
            let asked = pods.iter().filter(|pod| pod.is_terminating() || pod.label(STATE).is_some());
            require(asked.count() >= 3, summary(&pods))
        });

        set_image(s, &web, NEXT_IMAGE);
        eventually("the rollout has begun", || {
            let pods = s.pods_of(&web);
            require(pods.iter().any(|pod| pod.is_ready() && !is_among(pod, &old)), summary(&pods))
        });

        for _ in 0..3 {
            let leaving = [way.wait_for_leaving(s, &old, 1).remove(0)];
            assert_scaled_down(way, &leaving[0]);
            way.see_off(s, &leaving);
            way.assert_left_in_order(&recorder.moments(), &leaving);
        }
        way.see_off(s, &old);
        s.wait_for_pods(&web, 2);
        assert!(way == Way::Terminating || hooks_started(&recorder.moments()).len() == 3);
    });
}

#[test]
fn a_scale_down_takes_a_protected_pod_last() {
    let s = Scenario::shared();
    let web = hooked(&s, DEPLOYMENT, json!({}));
    let pods = start_replicas(&s, &web, 3);
    s.label(&pods[0], PROTECT, "true");
    make_first_choice(&s, &web, &pods[0]);

    scale(&s, &web, 2);

    assert!(is_among(&pods[0], &s.wait_for_pods(&web, 2)), "the protected pod has gone");
    wait_until_in_service(&s, &pods[0]);
}

/// Has the ReplicaSet controller ask for this pod before any other.
#[track_caller]
pub(super) fn make_first_choice(s: &Scenario, web: &Object, pod: &Object) {
    s.annotate(pod, "controller.kubernetes.io/pod-deletion-cost", "-1");
    // The controllers share one cache, so this round trip gives the cost time to get there.
    s.annotate(web, "example.test/probe", "1");
    wait_for_counts(s, web, &[]);
}
