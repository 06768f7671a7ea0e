use holdfast_core::ALL;
use holdfast_core::engine::{Rule, decide_by};
use holdfast_core::k8s::names::{PROTECT, PROTECT_UNTIL};
use serde_json::{Value, json};

use crate::world::{
    CONTROLLER, HOLDFAST, World, codes, delete, evict, merged, node, object, owned_by, parse, pod, update,
};

fn protected(rest: Value) -> Value {
    merged(pod("db", json!({"metadata": {"labels": {PROTECT: "true"}}})), rest)
}

/// The codes for deleting `pod`, which must be those for evicting it too.
fn removing(pod: &Value, user: &str, config: &str, others: &[Value]) -> String {
    let world = World::new(config, &[&[pod.clone(), node("n1", json!({}), true)], others].concat());
    let deleting = codes(&world.validate(&delete(pod, user)));
    assert_eq!(codes(&world.validate(&evict(pod, user))), deleting, "{pod}");
    deleting
}

#[test]
fn protection_by_label_time_and_config() {
    let until = |time| json!({"metadata": {"annotations": {PROTECT_UNTIL: time}}});
    let label = |value| json!({"metadata": {"labels": {PROTECT: value}}});
    let started = json!({"status": {"startTime": "2030-01-01T10:00:00Z"}});
    for (rest, config, expected) in [
        (json!({}), "", "PodProtected!"),
        (label("false"), "", ""),
        (label("yes"), "", "PodProtected! InvalidProtectLabel"),
        (until("2030-01-01T12:00:01Z"), "", "PodProtected!"),
        (until("2030-01-01 13:00 +01:00"), "", ""),
        (until("tomorrow"), "", "PodProtected! InvalidProtectUntil"),
        (started.clone(), "protect: {maxDuration: 3h}", "PodProtected!"),
        (merged(started, until("tomorrow")), "protect: {maxDuration: 2h}", ""),
        (json!({}), "protect: {namespaceSelector: {matchLabels: {tier: db}}}", ""),
        (
            json!({}),
            "protect: {namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: apps}}}",
            "PodProtected!",
        ),
        (json!({}), "protect: {mode: warn}", "PodProtected"),
        (json!({}), "protect: {mode: off}", ""),
        (json!({}), "exempt: {users: [operator]}", ""),
        (json!({}), "exclude: {namespaces: [apps]}", ""),
    ] {
        assert_eq!(removing(&protected(rest.clone()), "operator", config, &[]), expected, "{rest} {config}");
    }
}

#[test]
fn on_a_node_that_is_out_of_service_the_protection_of_a_pod_that_never_started_yields_after_ten_minutes() {
    let ran = json!([{"lastState": {"terminated": {}}}]);
    for (created, containers, is_cordoned, expected) in [
        ("11:50:00", json!([]), true, ""),
        ("11:50:01", json!([]), true, "PodProtected!"),
        ("11:00:00", json!([]), false, "PodProtected!"),
        ("11:00:00", ran, true, "PodProtected!"),
    ] {
        let status = json!({"phase": "Pending", "containerStatuses": containers});
        let pod = protected(
            json!({"metadata": {"creationTimestamp": format!("2030-01-01T{created}Z")}, "status": status}),
        );
        let node = merged(node("n1", json!({}), true), json!({"spec": {"unschedulable": is_cordoned}}));
        assert_eq!(removing(&pod, "operator", "", &[node]), expected, "{created} {is_cordoned}");
    }
}

#[test]
fn what_always_passes() {
    for rest in [
        json!({"metadata": {"deletionTimestamp": "2030-01-01T12:00:00Z"}}),
        json!({"metadata": {"annotations": {"kubernetes.io/config.mirror": "x"}}}),
        json!({"metadata": {"namespace": "holdfast"}}),
        json!({"status": {"phase": "Succeeded"}}),
        json!({"status": {"phase": "Failed"}}),
        json!({"spec": {"nodeName": "gone"}}),
    ] {
        assert_eq!(removing(&protected(rest.clone()), "operator", "", &[]), "", "{rest}");
    }
    let collectors =
        ["generic-garbage-collector", "pod-garbage-collector", "namespace-controller", "node-controller"];
    let collectors = collectors.map(|name| format!("system:serviceaccount:kube-system:{name}"));
    for user in collectors.iter().map(String::as_str).chain([HOLDFAST, CONTROLLER, "system:kube-scheduler"]) {
        assert_eq!(removing(&protected(json!({})), user, "", &[]), "", "{user}");
    }
    let going =
        object("v1", "Namespace", "apps", json!({"metadata": {"deletionTimestamp": "2030-01-01T12:00:00Z"}}));
    assert_eq!(removing(&protected(json!({})), "operator", "", &[going]), "");
}

#[test]
fn in_an_outage_only_pods_known_to_be_guarded_are_kept() {
    let (guarded, plain) = (protected(json!({})), pod("web", json!({})));
    let world = World::new("", &[guarded.clone(), plain.clone()]);
    assert_eq!(codes(&world.validate_in_outage(&evict(&guarded, "operator"))), "PodProtected!");
    assert_eq!(codes(&world.validate_in_outage(&evict(&plain, "operator"))), "LookupFailed");
    assert_eq!(codes(&world.validate_in_outage(&delete(&plain, "operator"))), "");
}

#[test]
fn an_agent_is_held_only_while_its_workflow_needs_it() {
    let argo = |kind, rest| object("argoproj.io/v1alpha1", kind, "flow", rest);
    let labels = json!({"workflows.argoproj.io/component": "agent"});
    let agent = pod(
        "agent",
        json!({"metadata": {"labels": labels, "ownerReferences": owned_by(&argo("Workflow", json!({})))}}),
    );
    let open = json!({"spec": {"tasks": {"a": {}}}});
    for (workflow, tasks, expected) in [
        (json!({}), open.clone(), "AgentBusy!"),
        (json!({"spec": {"shutdown": "Stop"}}), open.clone(), "AgentBusy!"),
        (json!({"spec": {"shutdown": "Terminate"}}), open.clone(), ""),
        (json!({"status": {"phase": "Failed"}}), open.clone(), ""),
        (json!({"metadata": {"uid": "another"}}), open.clone(), ""),
        (json!({}), merged(open, json!({"status": {"nodes": {"a": {"phase": "Succeeded"}}}})), ""),
        (json!({}), json!({"spec": {"tasks": 7}}), "MalformedObject"),
    ] {
        let others = [argo("Workflow", workflow), argo("WorkflowTaskSet", tasks)];
        assert_eq!(removing(&agent, "operator", "", &others), expected, "{others:?}");
    }
}

#[test]
fn a_label_change_is_refused_only_for_a_guarded_pod_on_a_working_node() {
    let needs_ssd = json!({"spec": {"nodeSelector": {"disk": "ssd"}}});
    let (old, new) = (node("n1", json!({"disk": "ssd"}), true), node("n1", json!({}), true));
    let cordoned = merged(new.clone(), json!({"spec": {"unschedulable": true}}));
    for (pod, config, new, expected) in [
        (protected(needs_ssd.clone()), "", &new, "PodDoomed!"),
        (protected(needs_ssd.clone()), "", &cordoned, "PodDoomed"),
        (protected(json!({})), "", &new, ""),
        (pod("web", needs_ssd.clone()), "", &new, "PodDoomed"),
        (pod("web", needs_ssd.clone()), "nodeLabels: {scope: all}", &new, "PodDoomed!"),
    ] {
        assert_eq!(codes(&World::new(config, &[pod, old.clone()]).validate(&update(&old, new))), expected);
    }
}

#[test]
fn no_hook_is_requested_for_a_removal_that_another_guard_refuses() {
    let set = object(
        "apps/v1",
        "DaemonSet",
        "agent",
        json!({"metadata": {"labels": {"holdfast.dev/pre-delete": "default"}}}),
    );
    let hooked =
        json!({"metadata": {"labels": {"holdfast.dev/hooked": "true"}, "ownerReferences": owned_by(&set)}});
    for (pod, expected, writes) in
        [(pod("a", hooked.clone()), "PodHeld!", 1), (protected(hooked), "PodProtected! PodHeld!", 0)]
    {
        let world = World::new("", &[set.clone(), pod.clone(), node("n1", json!({}), true)]);
        let decision = world.validate(&delete(&pod, "operator"));
        assert_eq!((codes(&decision).as_str(), decision.effects.len()), (expected, writes));
    }
}

#[test]
fn the_order_of_the_rules_changes_no_verdict_and_no_write() {
    let set = object(
        "apps/v1",
        "DaemonSet",
        "agent",
        json!({"metadata": {"labels": {"holdfast.dev/pre-delete": "default"}}}),
    );
    let hooked =
        json!({"metadata": {"labels": {"holdfast.dev/hooked": "true"}, "ownerReferences": owned_by(&set)}});
    for pod in [pod("a", hooked.clone()), protected(hooked)] {
        let world = World::new("", &[set.clone(), pod.clone(), node("n1", json!({}), true)]);
        let review = parse(&delete(&pod, "operator"));
        let outcome = |rules: &[Rule]| {
            let subject = review.subject().unwrap();
            let mut decision = world.snapshot.settle(|facts| decide_by(rules, subject, world.context(facts)));
            decision.findings.sort_by_key(|finding| finding.code);
            decision
        };
        let expected = outcome(ALL);
        assert!(expected.refusal().is_some());
        let (mut rules, mut random) = (ALL.to_vec(), fastrand::Rng::with_seed(1));
        for _ in 0..20 {
            random.shuffle(&mut rules);
            assert_eq!(outcome(&rules), expected);
        }
    }
}
