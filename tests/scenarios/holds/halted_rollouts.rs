//! A broken version gets no sound pod that it would not get without a hook.

use holdfast_tests::kind::NODE;
use holdfast_tests::{FAILS_PROBE, in_seconds};

use super::drains::drained;
use super::history::fewest_served;
use super::rollouts::left_by_a_halted_rollout;
use super::*;

/// Long enough for the controller to ask for a pod several times, and for a hook with no steps to run.
const SEVERAL_TRIES: Duration = Duration::from_secs(5);

#[track_caller]
fn stays(s: &Scenario, pod: &Object) {
    holds_for(SEVERAL_TRIES, &format!("{pod} stays"), || {
        let now = s.try_get(pod).having(200)?.object();
        require(!now.is_terminating(), format_args!("{now:?}"))
    });
}

/// The rollout may still be asking for it.
#[track_caller]
fn serves_again_and_stays(s: &Scenario, pod: &Object) {
    s.wait_until(pod, "serves again", |pod| pod.is_ready() && !has_begun(pod));
    stays(s, pod);
}

#[test]
fn a_broken_update_in_mid_hook_leaves_a_surging_daemon_sets_node_its_ready_pod() {
    let s = Scenario::shared();
    let set = rolling(manual(&s, DAEMON_SET, json!({})), json!({"maxUnavailable": 0, "maxSurge": 1}));
    let first = start_one(&s, &set);
    // The controller keeps the elder of two outdated pods, and ages are in whole seconds.
    eventually("the pod is a second old", || {
        require(in_seconds(0).as_str() > first.text("/metadata/creationTimestamp"), "it is not")
    });
    set_image(&s, &set, NEXT_IMAGE);
    s.wait_until(&first, "has left service", |pod| has_begun(pod) && !pod.is_ready());
    let second = s.pods_of(&set).into_iter().find(|pod| pod.uid() != first.uid()).unwrap();
    let recorder = s.record_pods();

    set_image(&s, &set, "broken");

    eventually("the controller has asked for the pod that serves", || {
        let asked = s.writes().iter().any(|write| write.verb == "delete" && write.name == second.name());
        require(asked, "it has not")
    });
    stays(&s, &second);
    finish(&s, &first);
    s.wait_until_gone(&first);
    eventually("the broken version has its pod", || {
        let pods = s.pods_of(&set);
        let is_broken = |pod: &Object| pod.text("/spec/containers/0/image") == "broken";
        require(pods.iter().any(is_broken), format_args!("{pods:#?}"))
    });
    serves_again_and_stays(&s, &second);

    set_image(&s, &set, "example.test/app:3");
    wait_for_step(&s, &second, "handlers");
    finish(&s, &second);
    s.wait_for_pods(&set, 1);
    assert_eq!(fewest_served(&recorder.moments(), &set), 1);
}

#[test]
fn a_drain_and_its_uncordon_get_no_pod_past_a_halted_rollout() {
    let s = Scenario::shared();
    let pod = left_by_a_halted_rollout(&s, &drained(&s, "first", json!({})));
    let node = Object::new(NODE, node_of(&pod));

    let drain = s.drain(&node);
    wait_for_step(&s, &pod, "handlers");
    finish(&s, &pod);
    drain.finish().succeeds();

    stays(&s, &pod);
    s.set_cordoned(&node, false);
    serves_again_and_stays(&s, &pod);
}

#[test]
fn opting_out_in_mid_hook_gets_no_pod_past_a_halted_rollout() {
    let s = Scenario::shared();
    let set = manual(&s, DAEMON_SET, json!({}));
    let pod = left_by_a_halted_rollout(&s, &set);
    let node = Object::new(NODE, node_of(&pod));
    ask(&s, &pod);
    s.wait_until(&pod, "has left service", |pod| !pod.is_ready());
    // A real kubelet takes a while to report an open gate.
    s.cluster().stop_kubelet(&node);

    s.label(&set, OPT_IN, None);

    s.wait_until(&pod, "has its gate open", |pod| pod.condition(GATE) == Some(true));
    stays(&s, &pod);
    s.cluster().start_kubelet(&node);
    s.wait_until(&pod, "serves with no hook", |pod| is_in_service(pod) && pod.label(HOOKED).is_none());
    stays(&s, &pod);
}

#[test]
fn an_abandoned_pod_whose_hook_made_it_fail_its_probe_does_not_pass_a_halted_rollout() {
    let s = Scenario::shared();
    let set = manual(&s, DAEMON_SET, json!({}));
    let pod = left_by_a_halted_rollout(&s, &set);
    ask(&s, &pod);
    wait_for_step(&s, &pod, "handlers");
    s.annotate(&pod, FAILS_PROBE, "true");
    s.wait_until(&pod, "fails its probe", |pod| pod.condition("ContainersReady") == Some(false));

    // This ends the hook. Any earlier, so short a wait could end the request before its turn.
    s.annotate(&set, OVERRIDES, "{delay: 0s, abandonAfter: 4s, removeAfterHook: false}");

    s.wait_for_event(&pod, "HoldAbandoned");
    stays(&s, &pod);
    s.annotate(&pod, FAILS_PROBE, None);
    serves_again_and_stays(&s, &pod);
}
