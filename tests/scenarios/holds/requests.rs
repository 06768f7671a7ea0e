//! What a pod is told: headers, the order of steps, and `http.cancel`.

use super::*;

const CANCEL: &str = "holdfast.dev/cancel";

fn cancellable(s: &Scenario) -> Object {
    let http = json!({"port": "http", "path": "/drain", "cancel": {"path": "/resume"}});
    on_free_port(s, manual(s, DAEMON_SET, json!({"http": http})))
}

#[test]
fn the_pod_is_told_why_it_goes_and_gets_the_authors_headers_as_text() {
    let s = Scenario::shared();
    let http = json!({"port": "http", "headers": {"X-Token": "a: b; ü%0d%0a", "X-Tries": 3}});
    let pod = start_one(&s, &on_free_port(&s, hooked(&s, DAEMON_SET, json!({"http": http}))));
    let endpoint = Endpoint::answering(&pod, 503);

    s.try_evict(&pod).refused(429);

    endpoint.wait_for_more_requests(1);
    let head = endpoint.heads().remove(0);
    for line in [
        "x-token: a: b; ü%0d%0a".into(),
        "x-tries: 3".into(),
        "holdfast-reason: eviction".into(),
        format!("holdfast-pod: {}/{}", s.namespace(), pod.name()),
        format!("holdfast-deadline: {:.0}", time(&s.get(&pod), "deadline")),
    ] {
        assert!(head.lines().any(|sent| sent == line), "no {line} in {head}");
    }
}

#[test]
fn a_header_that_is_holdfasts_or_would_start_another_is_refused_as_is_a_step_named_twice() {
    let s = Scenario::shared();
    for (name, value, said) in [
        ("holdfast-REASON", "delete", "is Holdfast's to set"),
        ("Content-Length", "5", "is Holdfast's to set"),
        ("X-A", "b\r\nHoldfast-Reason: delete", "line break"),
        ("X A", "b", "not a header's name"),
    ] {
        let set = hooked(&s, DAEMON_SET, json!({"http": {"port": "http", "headers": {name: value}}}));
        s.try_create(&set).refused(422).saying("http.headers").saying(said);
    }
    s.try_create(&hooked(&s, DAEMON_SET, json!({"order": ["http", "http"]})))
        .refused(422)
        .saying("order: names http twice");
}

#[test]
fn order_swaps_the_steps_that_it_names_and_a_later_delay_counts_from_its_own_start() {
    let s = Scenario::shared();
    let fields = json!({"delay": "2s", "http": {"port": "http"}, "order": ["handlers", "http", "delay"]});
    let pod = start_one(&s, &on_free_port(&s, manual(&s, DAEMON_SET, fields)));
    let endpoint = Endpoint::answering(&pod, 503);

    ask(&s, &pod);
    stays_at_step(&s, &pod, "handlers");
    assert!(endpoint.requests().is_empty());
    finish(&s, &pod);
    stays_at_step(&s, &pod, "http");
    let answered = Timestamp::now();
    endpoint.answer(200);

    assert!(time(&wait_for_state(&s, &pod, READY), "since") >= answered + Duration::from_secs(2));
}

#[test]
fn cancel_is_called_until_it_is_answered_however_the_hold_ends_and_before_the_next_hook() {
    let s = Scenario::shared();
    let set = cancellable(&s);
    let pod = start_one(&s, &set);
    let endpoint = Endpoint::answering(&pod, 503);
    ask(&s, &pod);
    endpoint.wait_for_more_requests(1);

    s.cli(&format!("cancel {pod}")).succeeds();
    ask(&s, &pod);
    endpoint.wait_for_more_requests(3);
    stays_at_step(&s, &pod, "turn");
    s.cli(&format!("explain ds/{}", set.name())).exits(1).saying("its turn: the cancel of its last hook");
    endpoint.answer(200);
    wait_for_step(&s, &pod, "handlers");
    s.label(&set, OPT_IN, "disabled");

    s.wait_until(&pod, "has no marks", |pod| pod.label(HOOKED).or(pod.annotation(CANCEL)).is_none());
    let mut requests = endpoint.requests();
    requests.dedup();
    assert_eq!(requests, ["GET /drain", "GET /resume", "GET /drain", "GET /resume"]);
}

#[test]
fn cancel_outlasts_an_outage_and_is_given_up_after_a_minute() {
    let s = Scenario::private().replicas(1).start();
    let pod = start_one(&s, &cancellable(&s));
    let endpoint = Endpoint::answering(&pod, 500);
    ask(&s, &pod);
    endpoint.wait_for_more_requests(1);
    s.holdfast().replica(0).stop();

    s.cli(&format!("cancel {pod}")).succeeds();
    s.holdfast().start();

    assert!(s.wait_for_event(&pod, "CancelFailed").text("/message").contains("HTTP 500"));
    assert_eq!(endpoint.requests().last().unwrap(), "GET /resume");
    assert_eq!(s.get(&pod).annotation(CANCEL), None);
}

#[test]
fn a_hook_begun_for_a_node_change_does_not_become_a_rollouts_out_of_turn() {
    let s = Scenario::shared();
    let nodes = ["a", "b", "c"].map(|name| s.add_node(name, &[("disk", "ssd")]));
    let set = manual(&s, DAEMON_SET, json!({}))
        .with(json!({"spec": {"template": {"spec": {"nodeSelector": {"disk": "ssd"}}}}}));
    let pods = start(&s, &set, &nodes);
    set_image(&s, &set, "broken");
    let first = wait_for_hooks(&s, &set, 1).remove(0);
    finish(&s, &first);
    s.wait_until_gone(&first);
    let others: Vec<_> = pods.iter().zip(&nodes).filter(|(pod, _)| pod.uid() != first.uid()).collect();
    others.iter().for_each(|(_, node)| _ = s.label(node, "disk", None));
    wait_for_hooks(&s, &set, 2);

    others.iter().for_each(|(_, node)| _ = s.label(node, "disk", "ssd"));

    for (pod, _) in others {
        s.wait_until(pod, "serves", |pod| pod.is_ready() && !has_begun(pod));
    }
}

#[test]
fn an_uninstall_calls_cancel_or_names_the_pod() {
    let s = Scenario::private().replicas(1).start();
    let set =
        cancellable(&s).with(json!({"spec": {"updateStrategy": {"rollingUpdate": {"maxUnavailable": 2}}}}));
    let pods = start(&s, &set, &s.add_nodes(2));
    let endpoints = [&pods[0], &pods[1]].map(|pod| Endpoint::answering(pod, 200));
    pods.iter().for_each(|pod| ask(&s, pod));
    pods.iter().for_each(|pod| _ = wait_for_step(&s, pod, "handlers"));
    s.holdfast().kill();
    endpoints[1].answer(500);

    let cleaned = s.cli("cleanup --wait 0s --force --call-pods");

    let is_due = |pod: &Object| format!("{} was told to prepare", pod.name());
    cleaned.succeeds().saying(&is_due(&pods[1])).saying("HTTP 500").not_saying(&is_due(&pods[0]));
    assert_eq!(endpoints[0].requests(), ["GET /drain", "GET /resume"]);
}
