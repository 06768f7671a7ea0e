//! Bad input is reported on the object. It wedges nothing and deletes nothing.

use holdfast_tests::in_seconds;

use super::*;

#[test]
fn a_request_that_leaves_a_hooks_port_undeclared_is_refused() {
    let s = Scenario::shared();
    let mistyped = json!({"http": {"port": "admin"}});
    s.try_create(&hooked(&s, STATEFUL_SET, mistyped.clone())).refused(422).saying("[UndeclaredPort]");
    let ring = s.create(&hooked(&s, STATEFUL_SET, json!({"http": {"port": "http"}})));

    let with_no_port =
        json!({"spec": {"template": {"spec": {"containers": [{"name": "app", "image": "app"}]}}}});
    let with_another_port = json!({"metadata": {"annotations": {OVERRIDES: mistyped.to_string()}}});
    for patch in [with_no_port, with_another_port] {
        s.try_patch(&ring, patch).refused(422).saying("[UndeclaredPort]");
    }
}

#[test]
fn a_call_to_a_port_that_a_profile_has_wrong_fails_until_it_is_corrected() {
    let profile = |port| json!({"config": {"preDelete": {"profiles": {"data": {"http": {"port": port}}}}}});
    let s = Scenario::private().replicas(1).values(profile("http")).start();
    let ring = on_free_port(&s, s.workload(STATEFUL_SET, "ring").labelled(OPT_IN, "data"));
    let member = start_replicas(&s, &ring, 1).remove(0);
    let endpoint = Endpoint::answering(&member, 200);
    s.holdfast().reconfigure(profile("admin"));

    s.try_patch(&ring, json!({"spec": {"replicas": 0}})).admitted().warning("[UndeclaredPort]");

    stays_at_step(&s, &member, "http");
    s.cli("status").saying("the pod declares no TCP port \"admin\"");
    assert!(s.wait_for_event(&ring, "UndeclaredPort").text("/message").contains("admin"));
    assert!(endpoint.requests().is_empty() && s.events_for(&member, "HookFinished").is_empty());
    s.holdfast().reconfigure(profile("http"));
    s.wait_until_gone(&member);
    assert_eq!(endpoint.calls(), ["/ scaleDown"]);
}

#[test]
fn a_pod_that_is_older_than_its_hooks_port_holds_up_no_rollout_and_is_reported() {
    let s = Scenario::shared();
    let set = hooked(&s, DAEMON_SET, json!({}));
    let pod = start_one(&s, &set);

    let mut with_port = hooked(&s, DAEMON_SET, json!({"http": {"port": "admin"}})).running(NEXT_IMAGE);
    with_port.0["spec"]["template"]["spec"]["containers"][0]["ports"][0]["name"] = "admin".into();
    s.patch(&set, with_port.0);

    s.wait_for_pods(&set, 1);
    for (object, reason) in [(&pod, "HookFailed"), (&set, "HookSkipped")] {
        assert!(
            s.wait_for_event(object, reason).text("/message").contains("declares no TCP port"),
            "{reason}"
        );
    }
    assert!(s.events_for(&pod, "HookFinished").is_empty());
}

/// Values for the state label and the hold annotation, and what the Event says of them.
fn unreadable_holds() -> Vec<(Option<&'static str>, Option<String>, &'static str)> {
    let finished = |fields| {
        let hold = json!({
            "version": 1, "requestedBy": "someone", "via": "controller", "waitingFor": "caller",
            "since": in_seconds(0), "deadline": in_seconds(600),
        });
        Some(Object(hold).with(fields).0.to_string())
    };
    vec![
        (Some(READY), finished(json!({"version": 2})), "version 2"),
        (Some(READY), Some("{\"version\": 1, \"via".into()), "damaged"),
        (Some(READY), None, "damaged"),
        (None, finished(json!({})), "damaged"),
        (Some("Later"), finished(json!({})), "not a state"),
        (Some(PREPARING), finished(json!({"waitingFor": "http", "deadline": null})), "do not fit"),
        (
            Some(PREPARING),
            finished(json!({"waitingFor": "delay", "since": in_seconds(86_400)})),
            "begins in the future",
        ),
    ]
}

fn damage(s: &Scenario, pod: &Object, state: Option<&str>, hold: Option<String>) {
    s.patch(pod, json!({"metadata": {"labels": {STATE: state}, "annotations": {HOLD: hold}}}));
}

#[test]
fn an_unreadable_hold_is_reported_and_dropped_and_the_pod_stays() {
    let s = Scenario::shared();
    let cases = unreadable_holds();
    let pods = start(&s, &manual(&s, DAEMON_SET, json!({})), &s.add_nodes(cases.len()));

    for (pod, (state, hold, cause)) in pods.iter().zip(cases) {
        ask(&s, pod);
        wait_for_step(&s, pod, "handlers");

        damage(&s, pod, state, hold);

        let event = s.wait_for_event(pod, "HoldUnreadable");
        assert!(event["type"] == "Warning" && event.text("/message").contains(cause), "{event:?}");
        wait_until_in_service(&s, pod);
    }
}

#[test]
fn a_hold_that_is_damaged_in_mid_rollout_starts_over() {
    let s = Scenario::shared();
    let set = manual(&s, DAEMON_SET, json!({}));
    let pod = start_one(&s, &set);
    set_image(&s, &set, NEXT_IMAGE);

    for (state, hold, _) in unreadable_holds().into_iter().take(2) {
        wait_for_step(&s, &pod, "handlers");
        damage(&s, &pod, state, hold);
    }

    stays_at_step(&s, &pod, "handlers");
    finish(&s, &pod);
    s.wait_for_pods(&set, 1);
}

#[test]
fn a_large_pod_keeps_its_hook_unless_the_fields_that_holdfast_keeps_are_too_large() {
    let s = Scenario::shared();
    let mut set = manual(&s, DAEMON_SET, json!({}));
    set.0["spec"]["template"]["spec"]["containers"][0]["env"] =
        json!([{"name": "A", "value": "<\"}]".repeat(100_000)}]);
    let pod = start_one(&s, &set);
    ask(&s, &pod);
    wait_for_step(&s, &pod, "handlers");

    let labels: serde_json::Map<_, _> =
        (0..5000).map(|number| (format!("label-{number}"), "v".into())).collect();
    let labels = json!({"metadata": {"labels": labels}});
    s.dry_run().try_patch(&set, labels.clone()).admitted().warning("[MalformedObject]").warning("64 KiB");
    s.patch(&pod, labels);

    s.cli("audit").saying("is malformed").saying("64 KiB");
    s.dry_run().try_evict(&pod).admitted().warning("[MalformedObject]");
    s.try_delete(&pod).admitted().warning("[MalformedObject]");
}

#[test]
fn a_workload_that_is_too_large_keeps_no_pod_whatever_the_pods_labels_say() {
    let s = Scenario::shared();
    let web = manual(&s, DEPLOYMENT, json!({}));
    let pod = start_replicas(&s, &web, 1).remove(0);
    let mut labels: Value = (0..5000).map(|number| (format!("label-{number}"), "v")).collect();
    // Without this label it is in no cache, so each verdict has to read it.
    labels[OPT_IN] = Value::Null;
    s.patch(&web, json!({"metadata": {"labels": labels}}));

    s.label(&pod, "holdfast.dev/failure-policy", "Fail");

    eventually("its eviction passes", || s.dry_run().try_evict(&pod).having(201))
        .warning("[MalformedObject]");
    s.try_delete(&pod).admitted();
}

#[test]
fn a_workload_that_grows_too_large_in_mid_hook_strands_no_pod() {
    let s = Scenario::shared();
    let web = manual(&s, DEPLOYMENT, json!({}));
    start_replicas(&s, &web, 2);
    scale(&s, &web, 1);
    wait_for_step(&s, &wait_for_hooks(&s, &web, 1)[0], "handlers");

    let labels: Value = (0..5000).map(|number| (format!("label-{number}"), "v")).collect();
    s.patch(&web, json!({"metadata": {"labels": labels}}));

    let pod = s.wait_for_pods(&web, 1).remove(0);
    assert!(controller(&pod) == "ReplicaSet" && is_in_service(&pod), "{pod:?}");
}
