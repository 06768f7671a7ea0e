//! Each field of a hook. `onTimeout: hold` needs a profile, and is in `operations`.

use super::*;

#[test]
fn the_steps_run_in_order_and_each_waits_for_its_own_condition() {
    let s = Scenario::shared();
    let nodes = s.add_nodes(2);
    let finalizer = "example.test/flushing";
    let hook = json!({
        "delay": "2s",
        "http": {"port": "http", "path": "/drain?now=1", "method": "POST"},
        "dependents": {"matchLabels": {"needs": s.name("agent")}},
        "finalizersHandler": [finalizer],
    });
    let pod = start(&s, &on_free_port(&s, manual(&s, DAEMON_SET, hook)), &nodes).remove(0);
    s.patch(&pod, json!({"metadata": {"finalizers": [finalizer]}}));
    let elsewhere = s.sibling();
    let client = |name, node| elsewhere.run(&s.pod(name, node).labelled("needs", &s.name("agent")));
    let (near, _far) = (client("near", &nodes[0]), client("far", &nodes[1]));
    let (endpoint, recorder) = (Endpoint::answering(&pod, 503), s.record_pods());

    ask(&s, &pod);

    endpoint.wait_for_more_requests(1);
    let called = Timestamp::now();
    let held = wait_for_step(&s, &pod, "http");
    assert!(called >= time(&held, "since") + Duration::from_secs(2));
    assert_eq!((held.condition(GATE), held.is_ready()), (Some(false), false));

    // Only 200 and 204 end the step, and a redirect is not followed.
    for status in [202, 302] {
        endpoint.answer(status);
        endpoint.wait_for_more_requests(2);
    }
    endpoint.answer(204);
    stays_at_step(&s, &pod, "dependents");
    let requests = endpoint.requests();
    assert!(requests.iter().all(|request| request == "POST /drain?now=1"), "{requests:?}");

    elsewhere.delete(&near);
    stays_at_step(&s, &pod, "handlers");
    s.label(&pod, BUSY, "no-longer");
    stays_at_step(&s, &pod, "handlers");
    s.patch(&pod, json!({"metadata": {"finalizers": null}}));
    wait_for_state(&s, &pod, READY);

    let moments = recorder.moments();
    let mut steps: Vec<_> = moments.iter().map(|moment| hold(&moment.pod)["waitingFor"].clone()).collect();
    steps.retain(Value::is_string);
    steps.dedup();
    assert_eq!(steps, ["turn", "delay", "http", "dependents", "handlers", "caller"]);
    assert_eq!(endpoint.requests(), requests, "a pod that has answered is not asked again");
}

#[test]
fn without_mark_pod_not_ready_a_pod_has_no_gate_and_serves_through_its_hook() {
    let s = Scenario::shared();
    let pod = start_one(&s, &hooked(&s, DAEMON_SET, json!({"markPodNotReady": false, "delay": "1s"})));
    assert!(pod.items("/spec/readinessGates").is_empty());
    let recorder = s.record_pods();

    ask(&s, &pod);
    wait_for_state(&s, &pod, READY);

    assert_eq!(recorder.most_at_once(|pod| !pod.is_ready()), 0);
}

#[test]
fn an_https_hook_takes_any_certificate_and_a_port_by_number() {
    let s = Scenario::shared();
    let set = on_free_port(&s, hooked(&s, DAEMON_SET, json!({})));
    let port = &set["spec"]["template"]["spec"]["containers"][0]["ports"][0]["containerPort"];
    let hook = json!({"delay": "0s", "http": {"port": port, "scheme": "HTTPS"}}).to_string();
    let pod = start_one(&s, &set.annotated(OVERRIDES, &hook));
    let endpoint = Endpoint::answering_over_tls(&pod, 200);

    ask(&s, &pod);

    s.wait_for_event(&pod, "HookFinished");
    assert_eq!(endpoint.requests(), ["GET /"]);
}

#[test]
fn a_hook_that_never_answers_ends_at_its_deadline() {
    let s = Scenario::shared();
    let hook = json!({"markPodNotReady": false, "http": {"port": "http"}, "timeout": "5s"});
    let set = on_free_port(&s, hooked(&s, DAEMON_SET, hook));
    let pod = start_one(&s, &set);
    let (_endpoint, recorder) = (Endpoint::silent(&pod), s.record_pods());

    set_image(&s, &set, NEXT_IMAGE);
    s.wait_for_pods(&set, 1);

    let event = s.wait_for_event(&pod, "HookTimedOut");
    assert!(event["type"] == "Warning" && event.text("/message").contains("HTTP hook"), "{event:?}");
    let moments = recorder.moments();
    let first = |state| &moments.iter().find(|moment| moment.pod.label(STATE) == Some(state)).unwrap().pod;
    let deadline = time(first(PREPARING), "deadline");
    assert_eq!(deadline, time(first(PREPARING), "since") + Duration::from_secs(5));
    assert!(time(first(READY), "since") >= deadline);
}

#[test]
fn max_concurrent_pods_take_turns_and_a_silent_one_delays_no_other() {
    let s = Scenario::shared();
    let hook = json!({"http": {"port": "http"}, "maxConcurrent": 2, "removeAfterHook": false});
    let pods = start(&s, &on_free_port(&s, hooked(&s, DAEMON_SET, hook)), &s.add_nodes(3));
    let _endpoints =
        [Endpoint::silent(&pods[0]), Endpoint::answering(&pods[1], 200), Endpoint::answering(&pods[2], 200)];
    let recorder = s.record_pods();

    ask(&s, &pods[0]);
    wait_for_step(&s, &pods[0], "http");
    ask(&s, &pods[1]);
    wait_for_state(&s, &pods[1], READY);
    ask(&s, &pods[2]);
    stays_at_step(&s, &pods[2], "turn");
    assert!(s.get(&pods[2]).is_ready());

    s.delete(&pods[1]);
    wait_for_state(&s, &pods[2], READY);
    assert_eq!(hold(&s.get(&pods[0]))["waitingFor"], "http");
    assert_eq!(recorder.most_at_once(|pod| has_begun(pod) && !pod.is_terminating()), 2);
}

#[test]
fn a_hold_whose_turn_or_caller_never_comes_is_abandoned() {
    let s = Scenario::shared();
    let pods = start(
        &s,
        &manual(&s, DAEMON_SET, json!({"abandonAfter": "4s", "removeAfterHook": false})),
        &s.add_nodes(2),
    );
    // On a slow machine even the first request could be abandoned before its turn.
    eventually("the first pod's hook runs", || {
        ask(&s, &pods[0]);
        require(has_begun(&s.get(&pods[0])), "it waits")
    });
    let abandoned = |pod, what| {
        eventually(&format!("{pod} gives up waiting for {what}"), || {
            let events = s.events(pod);
            let says =
                |event: &Object| event["reason"] == "HoldAbandoned" && event.text("/message").contains(what);
            require(events.iter().any(says), format_args!("{events:#?}"))
        });
        wait_until_in_service(&s, pod);
    };

    ask(&s, &pods[1]);
    abandoned(&pods[1], "its turn");

    finish(&s, &pods[0]);
    abandoned(&pods[0], "the caller");
    ask(&s, &pods[0]);
}
