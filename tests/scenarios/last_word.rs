//! The administrator has the last word on a node, and autoscalers are told of protected pods.

use std::time::Duration;

use holdfast_tests::kind::{CONFIG_MAP, DAEMON_SET};
use holdfast_tests::{Object, Scenario, Value, eventually, holds_for, in_seconds, json, require};

use crate::protect::{PROTECT, protected};

const RELEASE_AT: &str = "holdfast.dev/release-at";
const BLOCKED_SINCE: &str = "holdfast.dev/blocked-since";
const UNBLOCKED_AT: &str = "holdfast.dev/unblocked-at";
const DO_NOT_DISRUPT: &str = "karpenter.sh/do-not-disrupt";
const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";

/// A protected pod that `kubectl drain` evicts without `--force`.
fn tenant(s: &Scenario, name: &str, node: &Object) -> Object {
    s.run(&protected(s, name, node).owned_by(&s.create(&Object::new(CONFIG_MAP, name))))
}

#[test]
fn release_at_frees_just_its_node_from_its_time_on_and_is_gone_after_an_uncordon() {
    let s = Scenario::shared();
    let nodes = s.add_nodes(2);
    let pods = [tenant(&s, "a", &nodes[0]), tenant(&s, "b", &nodes[1])];
    s.wait_for_pods(&s.create(&s.hooked("agent", json!({"onDrain": "first", "delay": "4m"}))), 2);
    s.annotate(&nodes[0], RELEASE_AT, "now");
    s.try_evict(&pods[0]).refused(429).saying("[PodProtected]");
    s.annotate(&nodes[0], RELEASE_AT, in_seconds(3600).as_str());
    let [released, mut blocked] = [s.drain(&nodes[0]), s.drain(&nodes[1])];
    for (node, pod) in nodes.iter().zip(&pods) {
        assert!(s.wait_for_event(node, "DrainBlocked").text("/message").contains(&format!(
            "{}/{}",
            s.namespace(),
            pod.name()
        )));
    }
    assert!(s.holdfast().metric("holdfast_drains_blocked_total", &[]) >= 2.0);

    s.annotate(&nodes[0], RELEASE_AT, in_seconds(2).as_str());

    released.finish().succeeds();
    assert!(blocked.is_running());
    s.try_delete(&pods[1]).refused(403);
    s.kubectl(&format!("uncordon {}", nodes[0].name())).succeeds();
    assert_eq!(s.get(&nodes[0]).annotation(RELEASE_AT), None);
}

#[test]
fn a_release_that_cannot_be_read_is_refused_and_one_that_is_left_over_is_pointed_out() {
    let s = Scenario::shared();
    let node = s.add_node("node", &[]);
    let annotate = |value: &str| s.kubectl(&format!("annotate --overwrite {node} {RELEASE_AT}={value}"));

    annotate("tomorrow").exits(1).saying("[InvalidReleaseAt]").saying("\"tomorrow\" is not a time");
    annotate("2020-01-31").succeeds().not_saying("Warning");

    s.kubectl(&format!("cordon {}", node.name())).succeeds().saying("[NodeReleased]");
    s.cli("status --node no-such-node").exits(2).saying("does not exist");
}

#[test]
fn on_a_node_that_is_being_deleted_only_a_service_accounts_delete_passes() {
    let s = Scenario::shared();
    let node = s.add_node("node", &[]);
    let pod = tenant(&s, "db", &node);
    let karpenter = s.acting_as("system:serviceaccount:karpenter:karpenter", &["system:masters"]);
    karpenter.try_delete(&pod).refused(403);
    s.patch(&node, json!({"metadata": {"finalizers": ["karpenter.sh/termination"]}}));

    s.delete(&node);

    eventually("its delete passes", || karpenter.dry_run().try_delete(&pod).having(200)).admitted();
    karpenter.try_evict(&pod).refused(429);
    s.try_delete(&pod).refused(403);
}

#[test]
fn max_block_elapses_over_tries_that_follow_each_other_and_starts_over_after_half_an_hour() {
    let s = Scenario::private().values(json!({"config": {"protect": {"maxBlock": "6s"}}})).start();
    let node = s.add_node("node", &[]);
    let pod = tenant(&s, "db", &node);
    let since = |node: &Object| node.annotation(BLOCKED_SINCE).is_some();
    let try_and_give_up = || {
        s.set_cordoned(&node, true);
        eventually("the clock runs", || {
            require(s.try_evict(&pod).code == 429 && since(&s.get(&node)), "not yet")
        });
        s.set_cordoned(&node, false);
        s.wait_until(&node, "has a pause", |node| node.annotation(UNBLOCKED_AT).is_some());
    };
    s.try_evict(&pod).refused(429);
    assert!(!since(&s.get(&node)));

    try_and_give_up();
    s.patch(&node, json!({"metadata": {"annotations": {UNBLOCKED_AT: in_seconds(-31 * 60)}}}));
    s.wait_until(&node, "has no clock", |node| !since(node) && node.annotation(UNBLOCKED_AT).is_none());

    try_and_give_up();
    holds_for(Duration::from_secs(6), "it is protected between the tries", || {
        require(s.dry_run().try_evict(&pod).code == 429, "it is not")
    });
    s.set_cordoned(&node, true);
    s.wait_until(&node, "has no pause", |node| node.annotation(UNBLOCKED_AT).is_none());
    s.drain(&node).finish().succeeds().not_saying("[PodProtected]");
    assert!(s.wait_for_event(&pod, "ProtectionExpired").text("/message").contains("protect.maxBlock (6s)"));
}

#[test]
fn max_block_has_a_clock_for_each_namespace_that_nothing_on_a_pod_starts_again() {
    let s =
        Scenario::private().replicas(1).values(json!({"config": {"protect": {"maxBlock": "1h"}}})).start();
    let (node, other_team) = (s.add_node("node", &[]), s.sibling());
    let (pod, others_pod) = (tenant(&s, "db", &node), tenant(&other_team, "db", &node));
    let clocks = || serde_json::from_str(s.get(&node).annotation(BLOCKED_SINCE).unwrap_or("{}")).unwrap();
    let clock_of = |team: &Scenario, pod: &Object| {
        eventually("its namespace has a clock", || {
            team.try_evict(pod).refused(429);
            let clocks: Value = clocks();
            clocks[team.namespace()].as_str().map(String::from).ok_or(clocks.to_string())
        })
    };
    let planned = s.cli(&format!("explain {node}"));
    assert!(planned.stdout.contains("at most 59m") || planned.stdout.contains("at most 1h"), "{planned}");
    s.set_cordoned(&node, true);

    let since = clock_of(&s, &pod);
    assert_eq!(s.get(&pod).annotation(BLOCKED_SINCE), None);
    s.cli("status").succeeds().saying(" 59m");
    s.patch(&pod, json!({"metadata": {"annotations": {BLOCKED_SINCE: in_seconds(60), UNBLOCKED_AT: in_seconds(-3600)}}}));
    assert_eq!(clock_of(&s, &pod), since);

    s.annotate(&node, BLOCKED_SINCE, json!({s.namespace(): in_seconds(-3601)}).to_string().as_str());
    let successor = tenant(&s, "successor", &node);
    eventually("its time is up", || s.dry_run().try_evict(&successor).having(201)).admitted();
    other_team.dry_run().try_evict(&others_pod).refused(429);

    // As version 0.2.0 wrote it.
    let earlier = "2026-01-01T00:00:00.000Z";
    other_team.annotate(&others_pod, BLOCKED_SINCE, earlier);
    other_team.dry_run().try_evict(&others_pod).admitted();

    s.holdfast().kill();
    s.cli("cleanup").succeeds();
    assert_eq!(s.get(&node).annotation(BLOCKED_SINCE), None);
}

#[test]
fn a_protected_pod_that_goes_with_its_node_is_reported_unless_the_node_was_released() {
    let s = Scenario::shared();
    let nodes = s.add_nodes(2);
    let labels = json!({"spec": {"template": {"metadata": {"labels": {PROTECT: "true"}}}}});
    let set = s.create(&s.workload(DAEMON_SET, "storage").with(labels));
    s.wait_for_pods(&set, 2);
    let bare = s.run(&protected(&s, "bare", &nodes[1]));
    eventually("it is protected", || require(s.dry_run().try_evict(&bare).code == 429, "not yet"));
    s.patch(
        &nodes[0],
        json!({"metadata": {"annotations": {RELEASE_AT: "now"}}, "spec": {"unschedulable": true}}),
    );

    nodes.iter().for_each(|node| s.delete(node));

    s.wait_for_event(&bare, "ProtectedPodLost");
    assert!(s.wait_for_event(&set, "ProtectedPodLost").text("/message").contains(nodes[1].name()));
    assert_eq!(s.events_for(&set, "ProtectedPodLost").len(), 1);
}

#[test]
fn autoscalers_are_told_while_protection_lasts_and_the_node_is_in_service() {
    let s = Scenario::private()
        .values(json!({"config": {"protect": {"tellAutoscalers": true}}}))
        .replicas(1)
        .start();
    let node = s.add_node("node", &[]);
    let shows = |pod: &Object, expected: [Option<&str>; 2]| {
        s.wait_until(pod, &format!("has {expected:?}"), |pod| {
            [DO_NOT_DISRUPT, SAFE_TO_EVICT].map(|key| pod.annotation(key)) == expected
        });
    };
    let (both, none) = ([Some("true"), Some("false")], [None, None]);
    let [plain, freed, unlabelled] = ["plain", "freed", "unlabelled"].map(|name| tenant(&s, name, &node));
    let authors = s.run(&protected(&s, "authors", &node).annotated(DO_NOT_DISRUPT, "true"));
    let brief =
        s.run(&protected(&s, "brief", &node).annotated("holdfast.dev/protect-until", &in_seconds(10)));
    let template = json!({"spec": {"template": {"metadata": {"labels": {PROTECT: "true"}}}}});
    let agent = s.wait_for_pods(&s.create(&s.workload(DAEMON_SET, "agent").with(template)), 1).remove(0);
    [&brief, &plain, &freed, &unlabelled, &authors].into_iter().for_each(|pod| shows(pod, both));

    s.label(&freed, PROTECT, None);
    [&freed, &brief, &agent].into_iter().for_each(|pod| shows(pod, none));
    s.set_cordoned(&node, true);
    shows(&plain, none);
    shows(&authors, [Some("true"), None]);
    s.set_cordoned(&node, false);
    [&plain, &unlabelled, &authors].into_iter().for_each(|pod| shows(pod, both));

    s.holdfast().replica(0).stop();
    s.label(&unlabelled, PROTECT, None);
    s.holdfast().start();
    shows(&unlabelled, none);
    let writes = s.writes_by_holdfast().len();
    holds_for(Duration::from_secs(2), "nothing more is written", || {
        require(s.writes_by_holdfast().len() == writes, "a write")
    });

    s.holdfast().kill();
    s.cli("cleanup").succeeds();
    shows(&plain, none);
    shows(&authors, [Some("true"), None]);
}
