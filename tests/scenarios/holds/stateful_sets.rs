//! The real StatefulSet controller against held pods, judged from a watch.

use super::history::{assert_removed_after_hooks, fewest_serving, hooks_started};
use super::*;

const STATEFUL_SET_CONTROLLER: &str = "system:serviceaccount:kube-system:statefulset-controller";

#[test]
fn a_rollout_goes_in_order_with_a_gate_under_either_policy() {
    for (spec, expected) in [
        (json!({}), &["ring-2", "ring-1", "ring-0"][..]),
        (json!({"podManagementPolicy": "Parallel"}), &["ring-2", "ring-1", "ring-0"]),
        (json!({"updateStrategy": {"rollingUpdate": {"partition": 1}}}), &["ring-2", "ring-1"]),
        (
            json!({"ordinals": {"start": 5}, "updateStrategy": {"rollingUpdate": {"partition": 1}}}),
            &["ring-7", "ring-6"],
        ),
    ] {
        let s = Scenario::shared();
        let ring = hooked(&s, STATEFUL_SET, json!({"delay": "300ms"})).with(json!({"spec": spec}));
        let old = start_replicas(&s, &ring, 3);
        let (kept, replaced) = old.split_at(3 - expected.len());
        let recorder = s.record_pods();

        set_image(&s, &ring, NEXT_IMAGE);
        for pod in replaced.iter().rev() {
            s.wait_until_gone(pod);
            s.wait_until(pod, "has a successor with no hold", is_in_service);
        }

        holds_for(A_WHILE, "no other pod is held", || {
            require(s.pods_of(&ring).iter().all(is_in_service), "one is")
        });
        kept.iter().for_each(|pod| s.assert_alive(pod));
        let moments = recorder.moments();
        assert_eq!((&hooks_started(&moments)[..], fewest_serving(&moments, &ring)), (expected, 2), "{spec}");
        assert_removed_after_hooks(&moments, replaced);
    }
}

#[test]
fn a_scale_down_is_one_at_a_time_unless_parallel_and_is_left_to_the_controller() {
    for (policy, at_once) in [("OrderedReady", 1), ("Parallel", 3)] {
        let s = Scenario::shared();
        let ring = manual(&s, STATEFUL_SET, json!({})).with(json!({"spec": {"podManagementPolicy": policy}}));
        let pods = start_replicas(&s, &ring, 4);
        let recorder = s.record_pods();

        scale(&s, &ring, 1);
        for pod in pods[1..].iter().rev() {
            wait_for_step(&s, pod, "handlers");
            finish(&s, pod);
        }

        s.wait_for_pods(&ring, 1);
        let moments = recorder.moments();
        let mut started = hooks_started(&moments);
        // After the first pod, a parallel controller asks for two at once.
        started[1..].sort_by(|a, b| if policy == "Parallel" { b.cmp(a) } else { std::cmp::Ordering::Equal });
        assert_eq!(started, ["ring-3", "ring-2", "ring-1"]);
        assert_removed_after_hooks(&moments, &pods[1..]);
        assert!(recorder.most_at_once(|pod| has_begun(pod) && !pod.is_terminating()) <= at_once);
        assert!(s.writes_by_holdfast().iter().all(|write| write.verb != "delete"));
    }
}

#[test]
fn an_ordered_scale_down_gets_past_a_broken_pod_below_the_first_one() {
    let s = Scenario::shared();
    let ring = hooked(&s, STATEFUL_SET, json!({}));
    let pods = start_replicas(&s, &ring, 3);
    s.patch(&pods[1], json!({"spec": s.get(&pods[1]).running("pending")["spec"]}));
    s.wait_until(&ring, "has a broken pod", |ring| ring["status"]["readyReplicas"] == 2);

    scale(&s, &ring, 1);

    s.wait_for_pods(&ring, 1);
}

#[test]
fn claims_go_and_stay_as_they_do_without_a_hook() {
    let claims_after_each_step = |is_hooked: bool| {
        let s = Scenario::shared();
        let node = s.add_node("storage", &[]);
        let claim = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
        let ring = manual(&s, STATEFUL_SET, json!({})).with(json!({"spec": {
            "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim}],
            "persistentVolumeClaimRetentionPolicy": {"whenScaled": "Delete"},
            // No volume is ever bound here, which the scheduler would wait for.
            "template": {"spec": {"nodeName": node.name()}},
        }}));
        let ring = if is_hooked { ring } else { ring.labelled(OPT_IN, "disabled") };
        let pods = start_replicas(&s, &ring, 3);
        let claims = || s.list(Kind::new("v1", "PersistentVolumeClaim"), "");
        let first = claims();
        let kept = |count: usize| {
            eventually(&format!("{count} claims are left, and no pod owns one"), || {
                let now = claims();
                let is_settled = |claim: &Object| {
                    !claim.is_terminating() && claim.items("/metadata/ownerReferences").is_empty()
                };
                require(now.len() == count && now.iter().all(is_settled), format_args!("{now:#?}"))?;
                Ok(now.iter().zip(&first).map(|(now, first)| now.uid() == first.uid()).collect::<Vec<_>>())
            })
        };
        if is_hooked {
            // Taken back in mid-hook, together with a new version: this must not pass for the rollout's hook.
            scale(&s, &ring, 2);
            wait_for_step(&s, &pods[2], "handlers");
            let template = &s.get(&ring).running(NEXT_IMAGE)["spec"]["template"];
            s.patch(&ring, json!({"spec": {"replicas": 3, "template": template}}));
            s.wait_until(&pods[2], "prepares for the rollout", |pod| hold(pod)["reason"] == "rollout");
            pods.iter().for_each(|pod| finish(&s, pod));
        } else {
            set_image(&s, &ring, NEXT_IMAGE);
        }
        let pods = s.wait_for_pods(&ring, 3);
        let after_rollout = kept(3);
        pods.iter().for_each(|pod| finish(&s, pod));
        scale(&s, &ring, 1);
        s.wait_for_pods(&ring, 1);
        (after_rollout, kept(1))
    };

    let without = claims_after_each_step(false);
    assert_eq!(without, (vec![true; 3], vec![true]));
    assert_eq!(claims_after_each_step(true), without);
}

#[test]
fn a_forged_request_or_hold_deletes_nothing() {
    let s = Scenario::shared();
    let ring = hooked(&s, STATEFUL_SET, json!({}));
    let pods = start_replicas(&s, &ring, 3);
    let forge = |pod: &Object| {
        let hold = json!({
            "version": 1, "requestedBy": STATEFUL_SET_CONTROLLER, "via": "controller", "reason": "rollout",
            "since": holdfast_tests::in_seconds(0), "deadline": holdfast_tests::in_seconds(4), "waitingFor": "caller",
        });
        s.patch(
            pod,
            json!({"metadata": {"labels": {STATE: READY}, "annotations": {HOLD: hold.to_string()}}}),
        );
        wait_until_in_service(&s, pod);
    };
    forge(&pods[2]);

    // The rollout halts at ring-2, so the others are outdated but not its next pod.
    set_image(&s, &ring, "broken");
    s.wait_until_gone(&pods[2]);
    forge(&pods[1]);
    forge(&pods[0]);
    ask(&s.acting_as(STATEFUL_SET_CONTROLLER, &[]), &pods[1]);

    stays_at_step(&s, &pods[1], "turn");
    assert!(s.get(&pods[1]).is_ready());
}

#[test]
fn a_closed_gate_does_not_keep_an_ordered_set_from_replacing_a_lost_pod_or_from_scaling() {
    let s = Scenario::shared();
    let ring = manual(&s, STATEFUL_SET, json!({}));
    let pods = start_replicas(&s, &ring, 3);
    set_image(&s, &ring, NEXT_IMAGE);
    finish(&s, &pods[2]);
    wait_for_step(&s, &pods[1], "handlers");
    let updated = s.get(&pods[2]);

    s.acting_as("system:kube-scheduler", &["system:masters"]).delete(&updated);
    s.wait_until(&updated, "is back", |pod| pod.uid() != updated.uid() && pod.is_ready());
    wait_for_step(&s, &pods[1], "handlers");
    scale(&s, &ring, 4);

    s.wait_until(&Object::new(holdfast_tests::kind::POD, "ring-3"), "is Ready", Object::is_ready);
}

#[test]
fn a_pod_that_prepares_for_a_rollout_is_told_anew_when_it_is_scaled_away() {
    let s = Scenario::shared();
    let ring = manual(&s, STATEFUL_SET, json!({}));
    let pods = start_replicas(&s, &ring, 2);
    set_image(&s, &ring, NEXT_IMAGE);
    assert_eq!(hold(&wait_for_step(&s, &pods[1], "handlers"))["reason"], "rollout");

    scale(&s, &ring, 1);

    s.wait_until(&pods[1], "prepares for the scale-down", |pod| hold(pod)["reason"] == "scaleDown");
}
