//! Holds that meet a refusal: of Holdfast's own writes, or of the removal that they are for.

use holdfast_tests::OtherWebhook;

use super::*;

const PROTECT: &str = "holdfast.dev/protect";

/// Returns once a policy refuses Holdfast's updates of this namespace's pods.
fn refuse_pod_updates(s: &Scenario, pod: &Object) {
    freeze(s, ("", "pods", "UPDATE"), "!request.userInfo.username.contains('holdfast')");
    let holdfast = s.acting_as(&s.holdfast().username(), &[]).dry_run();
    let probe = || holdfast.try_patch(pod, json!({"metadata": {"labels": {"probe": ""}}}));
    eventually("the policy is in force", || probe().having(422)).saying("frozen");
}

#[test]
fn a_controller_and_a_drainer_are_refused_in_one_short_sentence() {
    let s = Scenario::shared();
    let set = manual(&s, DAEMON_SET, json!({}));
    let pod = start_one(&s, &set);

    set_image(&s, &set, NEXT_IMAGE);
    let to_controller = s.wait_for_event(&set, "FailedDelete").text("/message").to_owned();
    let to_drainer = s.try_evict(&pod).having(429).unwrap().message().to_owned();

    for message in [to_controller, to_drainer] {
        let (_, own) = message.split_once("[PodHeld] ").unwrap();
        assert!(own.starts_with("this is expected: ") && !own.contains(". "), "{message}");
        assert!(own.len() < 200 && !own.contains("kubectl"), "{message}");
    }
}

#[test]
fn a_hold_that_cannot_be_recorded_does_not_hold() {
    let s = Scenario::shared();
    let set = manual(&s, DAEMON_SET, json!({}));
    let pods = start(&s, &set, &s.add_nodes(3));
    refuse_pod_updates(&s, &pods[0]);

    // A replica that is busy answers before its write has failed.
    let admitted = eventually("the eviction is admitted", || s.try_evict(&pods[0]).having(201));
    admitted.warning("[HoldNotRecorded]").warning("frozen");
    assert!(s.wait_for_event(&set, "HoldNotRecorded").text("/message").contains("frozen"));
    assert!(s.holdfast().metric("holdfast_findings_total", &[("code", "HoldNotRecorded")]) >= 1.0);

    s.kubectl(&format!("delete {}", pods[1])).succeeds();
    set_image(&s, &set, NEXT_IMAGE);
    s.wait_for_pods(&set, 3);
}

#[test]
fn a_hold_that_cannot_be_recorded_does_not_hold_whichever_replicas_get_the_two_calls() {
    let s = Scenario::shared();
    let set = manual(&s, DAEMON_SET, json!({}));
    let pods = start(&s, &set, &s.add_nodes(4));
    refuse_pod_updates(&s, &pods[0]);
    let secret_path = format!("/validate/{}", s.holdfast().secret());

    for (pod, [public, secret]) in pods.iter().zip([[0, 1], [1, 0], [0, 0], [1, 1]]) {
        let body = holdfast_tests::review("DELETE", &s.get(pod), "admin").0.to_string();
        // The public call comes first, so that it cannot learn anything from the other.
        for (replica, path) in [(public, "/validate"), (secret, &secret_path)] {
            let answer = eventually(&format!("replica {replica} admits {pod}"), || {
                let answer = s.holdfast().replica(replica).post(path, body.clone()).admitted().object();
                require(answer["response"]["allowed"] == true, &answer.0).map(|()| answer)
            });
            assert!(answer.text("/response/warnings/0").contains("[HoldNotRecorded]"), "{answer:?}");
        }
        eventually("the deletion is admitted", || s.try_delete(pod).having(200)).warning("[HoldNotRecorded]");
    }
    assert!(s.wait_for_event(&set, "HoldNotRecorded").text("/message").contains("frozen"));
}

#[test]
fn a_hook_whose_end_cannot_be_recorded_keeps_no_pod_and_none_out_of_service_past_its_deadline() {
    let s = Scenario::shared();
    let set = manual(&s, DAEMON_SET, json!({"timeout": "15s", "maxConcurrent": 3}));
    let pods = start(&s, &set, &s.add_nodes(2));
    for pod in &pods {
        ask(&s, pod);
    }
    let held: Vec<_> = pods.iter().map(|pod| wait_for_step(&s, pod, "handlers")).collect();
    refuse_pod_updates(&s, &pods[0]);

    eventually("the deletion is admitted", || s.try_delete(&pods[0]).having(200)).admitted();

    assert!(Timestamp::now() >= time(&held[0], "deadline"), "it went before its deadline");
    s.wait_until(&pods[1], "is Ready again", Object::is_ready);
    set_image(&s, &set, NEXT_IMAGE);
    s.wait_for_pods(&set, 2);
}

#[test]
fn a_pod_that_is_protected_while_it_is_held_stays_in_service_at_any_stage() {
    let s = Scenario::shared();
    let pods = start(&s, &manual(&s, DAEMON_SET, json!({})), &s.add_nodes(3));
    for (pod, step) in pods.iter().zip(["handlers", "turn", "turn"]) {
        ask(&s, pod);
        wait_for_step(&s, pod, step);
    }
    let recorder = s.record_pods();
    let protect = |pod| {
        s.label(pod, PROTECT, "true");
        wait_until_in_service(&s, pod);
        assert!(s.wait_for_event(pod, "HoldCancelled").text("/message").contains("[PodProtected]"));
    };

    protect(&pods[1]);
    protect(&pods[0]);
    finish(&s, &pods[2]);
    wait_for_state(&s, &pods[2], READY);
    protect(&pods[2]);

    assert_eq!(recorder.most_at_once(|pod| pod.uid() == pods[1].uid() && !pod.is_ready()), 0);
}

#[test]
fn a_webhook_that_comes_in_mid_hook_and_refuses_the_removal_stops_the_hook() {
    let s = Scenario::shared();
    let pod = start_one(&s, &manual(&s, DAEMON_SET, json!({})));
    ask(&s, &pod);
    wait_for_step(&s, &pod, "handlers");

    let _webhook = OtherWebhook::refusing_deletes(&s, &s.name("freeze"), |_| true);

    wait_until_in_service(&s, &pod);
    assert!(s.wait_for_event(&pod, "HoldCancelled").text("/message").contains("frozen"));
}
