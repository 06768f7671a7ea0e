//! `onDrain` under an unchanged `kubectl drain`, and the life of the marker.

use holdfast_tests::Tool;

use super::*;

pub(super) fn drained(s: &Scenario, when: &str, fields: Value) -> Object {
    manual(s, DAEMON_SET, Object(json!({"onDrain": when})).with(fields).0)
}

/// A pod that a drain evicts, and that is slow to go until the scenario calls [`let_go`].
pub(super) fn slow_pod(s: &Scenario, name: &str, node: &Object, spec: Value) -> Object {
    let owner = s.create(&Object::new(holdfast_tests::kind::CONFIG_MAP, name));
    let pod = s.pod(name, node).owned_by(&owner);
    s.run(&pod.with(json!({"metadata": {"finalizers": ["example.test/slow"]}, "spec": spec})))
}

pub(super) fn let_go(s: &Scenario, pod: &Object) {
    s.wait_until(pod, "is evicted", Object::is_terminating);
    s.patch(pod, json!({"metadata": {"finalizers": null}}));
}

#[track_caller]
pub(super) fn wait_for_markers(s: &Scenario, node: &Object, any: bool) -> Vec<Object> {
    eventually(&format!("{node} has a marker: {any}"), || {
        let markers = s.markers(node);
        require(markers.is_empty() != any, format_args!("{markers:#?}")).map(|()| markers)
    })
}

#[test]
fn a_drain_waits_for_the_shippers_hook_after_the_other_pods_and_uncordoning_takes_it_back() {
    let s = Scenario::shared();
    let node = s.add_node("node", &[]);
    let http = json!({"port": "http", "path": "/flush", "cancel": {"path": "/resume"}});
    let set = on_free_port(&s, hooked(&s, DAEMON_SET, json!({"onDrain": "last", "http": http})));
    let shipper = start(&s, &set, std::slice::from_ref(&node)).remove(0);
    let (app, endpoint) = (slow_pod(&s, "app", &node, json!({})), Endpoint::answering(&shipper, 503));

    let mut drain = s.drain(&node);
    stays_at_step(&s, &shipper, "otherPods");
    assert!(endpoint.requests().is_empty() && s.get(&shipper).is_ready());
    let_go(&s, &app);
    endpoint.wait_for_more_requests(2);
    drain.wait_for_output(&format!("waits for the preDelete hooks of {}/{}", s.namespace(), shipper.name()));
    s.cli(&format!("status --node {}", node.name())).succeeds().saying(shipper.name()).saying("(drain)");
    assert!(drain.is_running() && endpoint.heads()[0].contains("holdfast-reason: drain"));
    endpoint.answer(200);
    drain.finish().succeeds();

    let done = s.wait_until(&shipper, "needs no second hook", |pod| hold(pod)["deadline"].is_null());
    assert_eq!((done.label(STATE), &hold(&done)["via"]), (Some(READY), &json!("drain")));
    s.drain(&node).finish().succeeds().not_saying("evicting");

    s.kubectl(&format!("uncordon {}", node.name())).succeeds();
    wait_until_in_service(&s, &shipper);
    eventually("it is told", || require(endpoint.requests().last().unwrap() == "GET /resume", "not yet"));
    assert!(s.writes_by_holdfast().iter().all(|write| write.verb != "delete"));
}

#[test]
fn first_starts_at_once_last_gives_up_waiting_and_explain_shows_them_in_order() {
    let s = Scenario::shared();
    let node = s.add_node("node", &[]);
    let sets = [
        ("a-last", json!({"onDrain": "last", "timeout": "4s"})),
        ("b-first", json!({"onDrain": "first", "delay": "1s", "reasons": []})),
    ];
    let [last, first] = sets.map(|(name, fields)| {
        let set = s.hooked(name, Object(json!({"delay": "0s"})).with(fields).0);
        start(&s, &set, std::slice::from_ref(&node)).remove(0)
    });
    let app = slow_pod(&s, "app", &node, json!({}));
    s.label(&app, "left-out", Some("true"));
    let explained = s.cli(&format!("explain node/{}", node.name()));
    let table = explained.exits(1).stdout.split_once("HOOK RUNS").unwrap().1;
    let rows: Vec<Vec<_>> =
        table.lines().skip(1).take(2).map(|row| row.split_whitespace().collect()).collect();
    let namespace = s.namespace();
    assert_eq!(
        rows,
        [["first", namespace, first.name(), "1s", "5m"], ["last", namespace, last.name(), "0s", "4s"]]
    );

    s.kubectl(&format!("drain {} --ignore-daemonsets --pod-selector=!left-out", node.name())).succeeds();

    let [first, last] = [&first, &last].map(|pod| wait_for_state(&s, pod, READY));
    assert!(time(&first, "since") < time(&last, "since"));
}

#[test]
fn a_cordon_alone_starts_nothing_and_a_dry_run_or_a_node_with_no_such_hook_gets_no_marker() {
    let s = Scenario::shared();
    let (node, other) = (s.add_node("node", &[]), s.sibling());
    let pod = start(&s, &drained(&s, "first", json!({})), std::slice::from_ref(&node)).remove(0);
    let plain = other.add_node("node", &[]);
    let skipped =
        start(&other, &manual(&other, DAEMON_SET, json!({})), std::slice::from_ref(&plain)).remove(0);

    s.kubectl(&format!("drain {} --ignore-daemonsets --dry-run=server", node.name())).succeeds();
    other.drain(&plain).finish().succeeds();
    assert!(s.markers(&node).is_empty() && s.markers(&plain).is_empty());

    s.set_cordoned(&node, true);
    let marker = s.markers(&node).remove(0);
    s.dry_run().try_evict(&marker).refused(429).saying("[DrainHeld]");
    s.wait_until(&marker, "is Ready", Object::is_ready);
    holds_for(A_WHILE, "nothing starts", || {
        require(is_in_service(&s.get(&pod)) && is_in_service(&other.get(&skipped)), "a hold")
    });

    s.set_cordoned(&node, false);
    wait_for_markers(&s, &node, false);
}

#[test]
fn a_node_that_goes_takes_its_marker_along_and_its_hook_is_reported_as_skipped() {
    let s = Scenario::shared();
    let (node, set) = (s.add_node("node", &[]), drained(&s, "first", json!({})));
    start(&s, &set, std::slice::from_ref(&node));
    s.set_cordoned(&node, true);
    wait_for_markers(&s, &node, true);

    s.delete(&node);

    wait_for_markers(&s, &node, false);
    assert!(s.wait_for_event(&set, "HookSkipped").text("/message").contains("was deleted before a drain"));
}

#[test]
fn a_drain_ends_on_a_full_node_and_on_one_that_is_not_ready() {
    let s = Scenario::shared();
    let nodes = s.add_nodes(2);
    let pods = start(&s, &drained(&s, "first", json!({})), &nodes);
    nodes.iter().for_each(|node| _ = s.set_cordoned(node, true));
    for marker in s.markers(&nodes[0]) {
        s.patch_status(&marker, json!({"phase": "Failed", "reason": "OutOfpods"}));
    }
    let drains = [s.drain(&nodes[0]), s.drain(&nodes[1])];
    pods.iter().for_each(|pod| _ = wait_for_step(&s, pod, "handlers"));

    finish(&s, &pods[0]);
    s.set_ready(&nodes[1], false);

    drains.into_iter().for_each(|drain| _ = drain.finish().succeeds());
}

#[test]
fn deleting_the_marker_ends_the_wait() {
    let s = Scenario::shared();
    let node = s.add_node("node", &[]);
    let pod = start(&s, &drained(&s, "first", json!({})), std::slice::from_ref(&node)).remove(0);
    let drain = s.drain(&node);
    wait_for_step(&s, &pod, "handlers");

    s.markers(&node).iter().for_each(|marker| s.delete(marker));

    drain.finish().succeeds();
}

#[test]
fn the_pod_goes_back_in_service_if_the_drainer_leaves_the_marker_or_its_containers_restart() {
    let s = Scenario::shared();
    let nodes = s.add_nodes(2);
    let pods = start(&s, &hooked(&s, DAEMON_SET, json!({"onDrain": "first", "abandonAfter": "8s"})), &nodes);
    s.set_cordoned(&nodes[0], true);
    s.try_evict(&s.markers(&nodes[0])[0]).refused(429);
    s.drain(&nodes[1]).finish().succeeds();

    s.wait_for_event(&pods[0], "HoldAbandoned");
    let done = s.wait_until(&pods[1], "has no deadline", |pod| hold(pod)["restarts"] == 0);
    s.restart_container(&done);

    pods.iter().for_each(|pod| _ = wait_until_in_service(&s, pod));
}

#[test]
fn drains_take_turns_only_under_max_concurrent_and_drained_nodes_hold_up_no_rollout() {
    let s = Scenario::shared();
    let (nodes, set) =
        (s.add_nodes(3), drained(&s, "first", json!({"maxConcurrent": 1, "reasons": ["rollout"]})));
    let pods = start(&s, &set, &nodes);
    let first = s.drain(&nodes[0]);
    wait_for_step(&s, &pods[0], "handlers");
    let second = s.drain(&nodes[1]);
    stays_at_step(&s, &pods[1], "turn");

    pods.iter().for_each(|pod| finish(&s, pod));
    [first, second].into_iter().for_each(|drain| _ = drain.finish().succeeds());

    set_image(&s, &set, NEXT_IMAGE);
    s.wait_for_pods(&set, 3);
}

#[test]
fn a_drain_ends_with_holdfast_down_and_through_the_loss_of_its_leader_and_no_marker_outlives_an_uninstall() {
    let s = Scenario::private().start();
    let nodes = s.add_nodes(3);
    let set = drained(&s, "first", json!({}));
    s.label(
        &Object::new(holdfast_tests::kind::NAMESPACE, "holdfast"),
        "pod-security.kubernetes.io/enforce",
        "restricted",
    );
    let pods = start(&s, &set, &nodes);

    // As when the leader's own node is drained: its pod is evicted like any other.
    let drain = s.drain(&nodes[0]);
    wait_for_step(&s, &pods[0], "handlers");
    let replica =
        s.within("holdfast").list(holdfast_tests::kind::POD, "app.kubernetes.io/component=webhook").remove(0);
    let calls = s.calls_of_webhook("markers").0;
    s.holdfast().leader().stop();
    finish(&s, &pods[0]);
    drain.finish().succeeds();
    assert_eq!(s.get(&pods[0]).label(STATE), Some(READY));
    assert!(s.calls_of_webhook("markers").0 > calls);
    let calls = s.calls_of_webhook("markers").0;
    s.try_evict(&replica).admitted();
    assert_eq!(s.calls_of_webhook("markers").0, calls);

    s.set_cordoned(&nodes[1], true);
    wait_for_markers(&s, &nodes[1], true);
    s.holdfast().kill();
    nodes[1..].iter().for_each(|node| _ = s.drain(node).finish().succeeds());

    // The cordons that it missed get their markers.
    s.holdfast().start();
    nodes[1..].iter().for_each(|node| _ = wait_for_markers(&s, node, true));
    assert!(s.markers(&nodes[0]).is_empty());

    s.holdfast().kill();
    s.command(Tool::Holdfast).words("cleanup --wait 0s --force").run().succeeds();
    nodes.iter().for_each(|node| assert!(s.markers(node).is_empty()));
    wait_until_in_service(&s, &pods[0]);
}

#[test]
fn a_marker_that_cannot_be_made_is_reported_and_markers_go_with_their_owners() {
    let s = Scenario::private().replicas(1).start();
    let nodes = s.add_nodes(2);
    start(&s, &drained(&s, "first", json!({})), &nodes);
    s.set_cordoned(&nodes[0], true);
    wait_for_markers(&s, &nodes[0], true);

    s.delete(&s.holdfast().rendered(Kind::new("v1", "PodTemplate"))[0]);
    s.delete(&s.holdfast().rendered(DAEMON_SET)[0]);

    wait_for_markers(&s, &nodes[0], false);
    s.drain(&nodes[1]).finish().succeeds().saying("[MarkerNotCreated]");
    s.wait_for_event(&nodes[1], "MarkerNotCreated");
}

#[test]
fn a_finished_hook_waits_for_the_nodes_other_hooks_however_long_they_take() {
    let s = Scenario::shared();
    let node = [s.add_node("node", &[])];
    let quick = s.hooked("quick", json!({"onDrain": "first", "delay": "0s", "abandonAfter": "2s"}));
    let [quick, slow] = [quick, drained(&s, "first", json!({}))].map(|set| start(&s, &set, &node).remove(0));
    let _drain = s.drain(&node[0]);
    wait_for_step(&s, &slow, "handlers");
    wait_for_state(&s, &quick, READY);

    holds_for(Duration::from_secs(5), "it stays done", || {
        require(s.get(&quick).label(STATE) == Some(READY), "it does not")
    });
}

#[test]
fn releasing_the_node_drops_the_holds_that_have_not_begun() {
    let s = Scenario::shared();
    let node = s.add_node("node", &[]);
    let pod = start(&s, &drained(&s, "last", json!({})), std::slice::from_ref(&node)).remove(0);
    slow_pod(&s, "app", &node, json!({}));
    let _drain = s.drain(&node);
    wait_for_step(&s, &pod, "otherPods");

    s.annotate(&node, "holdfast.dev/release-at", "now");

    wait_until_in_service(&s, &pod);
    wait_for_markers(&s, &node, false);
}

#[test]
fn a_rollout_ends_though_an_updated_node_is_drained_meanwhile_and_stays_cordoned() {
    let s = Scenario::shared();
    let set = drained(&s, "first", json!({}));
    let mut old = start(&s, &set, &s.add_nodes(3));
    set_image(&s, &set, NEXT_IMAGE);
    let first = wait_for_hooks(&s, &set, 1).remove(0);
    finish(&s, &first);
    old.retain(|pod| pod.uid() != first.uid());
    let successor = |of: &Object| {
        eventually(&format!("{of} has a Ready successor"), || {
            let pods = s.pods_of(&set);
            let follows = |pod: &&Object| node_of(pod) == node_of(of) && pod.uid() != of.uid();
            pods.iter().filter(follows).find(|pod| pod.is_ready()).cloned().ok_or(format!("{pods:#?}"))
        })
    };
    let updated = successor(&first);
    wait_for_hooks(&s, &set, 1);

    let drain = s.drain(&Object::new(holdfast_tests::kind::NODE, node_of(&updated)));
    wait_for_step(&s, &updated, "handlers");
    finish(&s, &updated);
    drain.finish().succeeds();
    old.iter().for_each(|pod| finish(&s, pod));

    old.iter().for_each(|pod| _ = successor(pod));
    s.assert_alive(&updated);
    assert_eq!(s.get(&updated).label(STATE), Some(READY), "its node is still drained");
}

#[test]
fn a_hook_that_another_caller_began_is_not_taken_back_for_good_in_mid_drain() {
    let s = Scenario::shared();
    let node = s.add_node("node", &[]);
    let http = json!({"port": "http", "path": "/flush", "cancel": {"path": "/resume"}});
    let hook = json!({"onDrain": "first", "http": http, "abandonAfter": "15s", "removeAfterHook": false});
    let set = on_free_port(&s, hooked(&s, DAEMON_SET, hook));
    let shipper = start(&s, &set, std::slice::from_ref(&node)).remove(0);
    let (app, endpoint) = (slow_pod(&s, "app", &node, json!({})), Endpoint::answering(&shipper, 200));
    ask(&s, &shipper);
    let given_up = time(&wait_for_state(&s, &shipper, READY), "deadline") + 2 * A_WHILE;

    let drain = s.drain(&node);
    eventually("that caller's time is up", || require(Timestamp::now() > given_up, "it is not"));
    let_go(&s, &app);
    drain.finish().succeeds();

    let calls = endpoint.calls();
    assert!(calls.last().is_some_and(|call| call.starts_with("/flush")), "the drain ended after {calls:?}");
    assert_eq!(s.get(&shipper).label(STATE), Some(READY));
}
