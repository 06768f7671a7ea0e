//! The secret in the webhooks' paths: it stays secret, rotates, and comes back when it is lost.

use std::collections::BTreeSet;
use std::thread;
use std::time::Duration;

use holdfast_tests::kind::{DEPLOYMENT, MUTATING_WEBHOOKS, POD, VALIDATING_WEBHOOKS};
use holdfast_tests::{Kind, Object, Scenario, Tool, Value, eventually, json, require};

use super::hooked;
use crate::protect::protected;

const STATE: &str = "holdfast.dev/state";

/// Asserts that one delete starts the pod's hook, and then withdraws it.
#[track_caller]
fn one_delete_is_recorded(s: &Scenario, pod: &Object) {
    s.try_delete(pod).refused(429).saying("[PodHeld]");
    s.wait_until(pod, "is held", |pod| pod.label(STATE).is_some());
    s.cli(&format!("cancel {pod}")).succeeds();
}

#[test]
fn the_secret_is_in_no_answer_event_log_or_metric_whether_calls_succeed_fail_or_time_out() {
    let quick = json!({"timeoutSeconds": 1});
    let values = json!({"extraEnv": [{"name": "RUST_LOG", "value": "trace"}]});
    let s = Scenario::private().values(values).start();
    let node = s.add_node("node", &[("disk", "ssd")]);
    let db = s.run(&protected(&s, "db", &node));
    let web = s.workload(DEPLOYMENT, "web").labelled("holdfast.dev/pre-delete", "default");
    let web = s.create(&web.with(json!({"spec": {"replicas": 3}})));
    let pod = s.wait_for_pods(&web, 3).remove(0);
    s.holdfast().wait_until_evictions_fail_closed(s.namespace());
    let (secret, mut shown) = (s.holdfast().secret(), String::new());
    let mut ask = |codes: [u16; 3]| {
        let relabel = s.dry_run().try_patch(&node, json!({"metadata": {"labels": {"disk": null}}}));
        let replies = [s.try_delete(&db), s.try_delete(&pod), s.try_evict(&db)];
        assert_eq!(replies.each_ref().map(|reply| reply.code), codes);
        for reply in replies.iter().chain([&relabel]) {
            shown += &format!("{:?}{}", reply.headers, reply.body);
        }
    };

    ask([403, 429, 429]);
    let webhook =
        json!({"protectedPods": quick, "hookedPods": quick, "evictions": quick, "nodeLabels": quick});
    s.holdfast().reconfigure(json!({"webhook": webhook}));
    s.holdfast().set_silent(true);
    ask([500; 3]);
    s.holdfast().set_silent(false);
    let metrics = s.holdfast().replicas().iter().map(|replica| replica.get("/metrics").unwrap().1);
    let metrics = String::from_iter(metrics);
    s.holdfast().kill();
    ask([500; 3]);
    s.patch(&web, json!({"spec": {"replicas": 0}}));
    s.wait_until(&web, "shows a failed call", |web| {
        web["status"].to_string().contains("failed calling webhook")
    });

    assert!(shown.contains("/validate?timeout="), "a failed call no longer shows its URL: {shown}");
    let read = |path: &str| s.request("GET", path, &Value::Null).admitted().body.clone();
    let annotations = s.cluster().writes().into_iter().map(|write| write.annotations.to_string());
    let logs = s.holdfast().replicas().iter().map(|replica| replica.log());
    for (place, text) in [
        ("an answer", shown),
        ("an Event", read("/api/v1/events")),
        ("a workload", read("/apis/apps/v1/deployments") + &read("/apis/apps/v1/replicasets")),
        ("the API server's metrics", read("/metrics")),
        ("an audit annotation", annotations.collect()),
        ("Holdfast's metrics", metrics),
        ("Holdfast's log", logs.collect()),
    ] {
        assert!(!text.is_empty() && !text.contains(&secret), "the secret is in {place}");
    }
}

#[test]
fn the_secret_rotates_and_replicas_restart_with_no_request_failed_and_no_hook_lost() {
    let s = Scenario::private().values(json!({"tls": {"certValidity": "10s"}})).start();
    s.add_node("node", &[]);
    let set = s.create(&hooked(&s, "agent", json!({})));
    let (mut secrets, mut hooks) = (BTreeSet::new(), 0);

    thread::scope(|scope| {
        let restarts = scope.spawn(|| {
            for replica in s.holdfast().replicas() {
                let secret = s.holdfast().secret();
                eventually("the secret rotates", || require(s.holdfast().secret() != secret, "not yet"));
                replica.stop();
                replica.start();
            }
        });
        while !restarts.is_finished() {
            secrets.insert(s.holdfast().secret());
            let pod = s.wait_for_pods(&set, 1).remove(0);
            s.try_delete(&pod).refused(429).saying("[PodHeld]");
            s.wait_until(&pod, "has run its hook", |pod| pod.label(STATE) == Some("ReadyToDelete"));
            s.delete(&pod);
            s.wait_until_gone(&pod);
            hooks += 1;
            thread::sleep(Duration::from_millis(200));
        }
    });

    secrets.insert(s.holdfast().secret());
    println!("{hooks} hooks ran under {} secrets", secrets.len());
    assert!(secrets.len() >= 3 && hooks >= 2, "{hooks} hooks, {} secrets", secrets.len());
    assert_eq!(s.calls_of_webhook("hooked-pods").1, 0, "calls failed open");
    assert!(s.events_for(&set, "HookSkipped").is_empty());
}

#[test]
fn entries_and_secrets_that_are_lost_come_back_and_verdicts_go_on_meanwhile() {
    let s = Scenario::private().start();
    let node = s.add_node("node", &[]);
    let pod = s.wait_for_pods(&s.create(&hooked(&s, "agent", json!({"delay": "1m"}))), 1).remove(0);
    let effects = Object::new(VALIDATING_WEBHOOKS, "holdfast-effects");

    let old = s.holdfast().secret();
    s.annotate(&effects, "holdfast.dev/review-secrets", None);
    eventually("there is a new secret", || require(s.holdfast().secret() != old, "not yet"));
    s.holdfast().wait_until_in_force();
    one_delete_is_recorded(&s, &pod);

    s.patch(&effects, json!({"webhooks": []}));
    s.holdfast().wait_until_in_force();
    one_delete_is_recorded(&s, &pod);

    // Only the standby entry can refuse the eviction of a DaemonSet's pod now.
    s.delete(&effects);
    s.delete(&Object::new(MUTATING_WEBHOOKS, "holdfast-effects"));
    let proofs = |proof| s.holdfast().metric("holdfast_review_proofs_total", &[("proof", proof)]);
    eventually("evictions are refused with no proof", || {
        let before = ["absent", "present"].map(proofs);
        s.dry_run().try_evict(&pod).having(429)?.saying("standby.evictions.holdfast.dev");
        require(["absent", "present"].map(proofs) == [before[0] + 1.0, before[1]], "with proof")
    });
    s.try_evict(&pod).refused(429).saying("may go only once").not_saying("is held");
    assert_eq!(s.get(&pod).label(STATE), None);

    s.holdfast().reconfigure(json!({}));
    one_delete_is_recorded(&s, &pod);

    let (plain, calls) = (s.run(&s.pod("plain", &node)), || s.calls_of_all_webhooks());
    let before = calls();
    s.try_evict(&plain).admitted();
    s.wait_until_gone(&plain);
    assert_eq!(calls(), before + 1, "an unguarded eviction takes one call");
    assert_eq!(s.list(POD, "").len(), 1);
}

#[test]
fn the_standby_entries_are_on_while_a_replica_of_the_first_release_runs() {
    let s = Scenario::private().start();
    let mut old = s.pod("old", &s.add_node("node", &[]));
    for (key, value) in [("name", "holdfast"), ("component", "webhook"), ("version", "0.1.0")] {
        old = old.labelled(&format!("app.kubernetes.io/{key}"), value);
    }
    let own_namespace = s.within("holdfast");

    let old = own_namespace.create(&old.in_namespace("holdfast"));
    for kind in [VALIDATING_WEBHOOKS, MUTATING_WEBHOOKS] {
        s.wait_until(&Object::new(kind, "holdfast"), "has all entries on", |configuration| {
            !configuration.0.to_string().contains("replaced-by-its-copy")
        });
    }

    own_namespace.delete(&old);
    s.holdfast().wait_until_in_force();
}

#[test]
fn a_replica_starts_with_the_stored_secret_while_it_may_not_rotate_it() {
    let s = Scenario::private().replicas(1).start();
    s.add_node("node", &[]);
    let pod = s.wait_for_pods(&s.create(&hooked(&s, "agent", json!({"delay": "1m"}))), 1).remove(0);
    let replica = &s.holdfast().replicas()[0];
    replica.stop();
    let role = s.get(&Object::new(Kind::new("rbac.authorization.k8s.io/v1", "ClusterRole"), "holdfast"));
    let mut rules = role.items("/rules").to_vec();
    let own = rules.iter_mut().find(|rule| rule.to_string().contains("holdfast-effects")).unwrap();
    own["verbs"] = json!(["get", "list", "watch"]);
    s.patch(&role, json!({"rules": rules}));
    let effects = s.get(&Object::new(VALIDATING_WEBHOOKS, "holdfast-effects"));
    let mut secrets: Value = effects.annotation("holdfast.dev/review-secrets").unwrap().parse().unwrap();
    secrets["rotatedAt"] = "2020-01-01T00:00:00Z".into();
    s.annotate(&effects, "holdfast.dev/review-secrets", &*secrets.to_string());

    replica.start();

    one_delete_is_recorded(&s, &pod);
    assert_eq!(s.holdfast().secret(), secrets["current"]);
}

#[test]
fn no_entry_that_fails_closed_has_the_secret_and_the_chart_renders_none() {
    let s = Scenario::shared();
    let secret = s.holdfast().secret();
    let configurations =
        [VALIDATING_WEBHOOKS, MUTATING_WEBHOOKS].into_iter().flat_map(|kind| s.list(kind, ""));
    let entries = Vec::from_iter(configurations.flat_map(|found| found.items("/webhooks").to_vec()));

    let with_secret = entries.iter().filter(|entry| entry.to_string().contains(&secret));
    let policies = BTreeSet::from_iter(with_secret.map(|entry| entry["failurePolicy"].as_str()));
    assert_eq!(policies, [Some("Ignore")].into());
    s.holdfast().template(Tool::Helm4).run().succeeds().not_saying(&secret);
}
