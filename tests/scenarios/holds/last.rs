//! `onDrain: last` is last, or says that it was not.

use holdfast_tests::Tool;
use holdfast_tests::kind::CONFIG_MAP;

use super::drains::{let_go, slow_pod, wait_for_markers};
use super::*;
use crate::protect::PROTECT;

/// A node with a shipper whose `timeout` is 2 s.
fn shipper(s: &Scenario) -> (Object, Object) {
    let node = s.add_node("node", &[]);
    let set = hooked(s, DAEMON_SET, json!({"onDrain": "last", "timeout": "2s"}));
    (start(s, &set, std::slice::from_ref(&node)).remove(0), node)
}

#[track_caller]
pub(super) fn outlasts_its_timeout(s: &Scenario, shipper: &Object) {
    wait_for_step(s, shipper, "otherPods");
    holds_for(Duration::from_secs(4), "it waits on", || {
        let hold = hold(&s.get(shipper));
        require(hold["waitingFor"] == "otherPods", hold)
    });
}

#[test]
fn it_waits_past_its_timeout_for_a_protected_pod_and_then_for_that_pod_to_stop() {
    let s = Scenario::shared();
    let (shipper, node) = shipper(&s);
    let db = slow_pod(&s, "db", &node, json!({}));
    s.label(&db, PROTECT, Some("true"));
    eventually("it is protected", || require(s.dry_run().try_evict(&db).code == 429, "not yet"));

    let drain = s.drain(&node);
    outlasts_its_timeout(&s, &shipper);
    let name = format!("{}/db", s.namespace());
    drain.wait_for_output(&format!("onDrain: last waits for {name}"));
    s.cli(&format!("status --node {}", node.name())).succeeds().saying(&format!("leave the node: {name}"));
    s.label(&db, PROTECT, None);
    s.wait_until(&db, "is evicted", Object::is_terminating);
    outlasts_its_timeout(&s, &shipper);
    let_go(&s, &db);

    drain.finish().succeeds();
    s.wait_for_event(&shipper, "HookFinished");
    assert!(s.events_for(&shipper, "DrainOrderLost").is_empty());
}

#[test]
fn it_starts_at_once_beside_the_pods_that_drainers_are_known_to_skip() {
    let s = Scenario::shared();
    let node = s.add_node("node", &[]);
    let set = hooked(&s, DAEMON_SET, json!({"onDrain": "last", "timeout": "1h"}));
    let shipper = start(&s, &set, std::slice::from_ref(&node)).remove(0);
    s.run(&s.pod("skipped", &node).labelled("cluster.x-k8s.io/drain", "skip"));
    s.run(&s.pod("upgrade", &node).labelled("upgrade.cattle.io/controller", "system-upgrade-controller"));

    let selector = "--pod-selector=!cluster.x-k8s.io/drain,!upgrade.cattle.io/controller";
    s.kubectl(&format!("drain {} --ignore-daemonsets {selector}", node.name())).succeeds();

    s.wait_for_event(&shipper, "HookFinished");
    assert!(s.events_for(&shipper, "DrainOrderLost").is_empty());
}

#[test]
fn it_names_a_pod_that_the_drain_left_out_and_the_next_drain_runs_it_again() {
    let s = Scenario::shared();
    let node = s.add_node("node", &[]);
    let http = json!({"port": "http", "path": "/flush", "cancel": {"path": "/resume"}});
    let set =
        on_free_port(&s, hooked(&s, DAEMON_SET, json!({"onDrain": "last", "timeout": "8s", "http": http})));
    let shipper = start(&s, &set, std::slice::from_ref(&node)).remove(0);
    let endpoint = Endpoint::answering(&shipper, 200);
    let owner = s.create(&Object::new(CONFIG_MAP, "app"));
    let app = s.run(&s.pod("app", &node).labelled("left-out", "true").owned_by(&owner));
    let name = format!("{}/app", s.namespace());

    let words = format!("drain {} --ignore-daemonsets --pod-selector=!left-out", node.name());
    s.command(Tool::Kubectl).words(&words).start().finish().succeeds().saying(&format!("waits for {name}"));

    assert!(s.wait_for_event(&shipper, "DrainOrderLost").text("/message").contains(&name));
    assert_eq!(endpoint.requests(), ["GET /flush"]);
    wait_for_markers(&s, &node, true);
    s.drain(&node).finish().succeeds();
    s.wait_until_gone(&app);
    assert_eq!(endpoint.requests(), ["GET /flush", "GET /resume", "GET /flush"]);
    assert!(hold(&s.get(&shipper))["orderLost"].is_null());
}

#[test]
fn a_quota_admits_the_marker_and_one_that_refuses_it_is_found_before_the_drain() {
    let s = Scenario::private().replicas(1).start();
    let (shipper, node) = shipper(&s);
    // No quota controller runs here, so the test writes what it would.
    let set_quota = |pods: &str| {
        let hard = json!({"requests.cpu": "1", "requests.memory": "1Gi", "limits.cpu": "4", "limits.memory": "4Gi", "pods": pods});
        let used = json!({"requests.cpu": "1", "requests.memory": "1Gi", "limits.cpu": "1", "limits.memory": "1Gi", "pods": "2"});
        let patch = json!({"status": {"hard": hard, "used": used}});
        s.kubectl(&format!("patch quota quota -n holdfast --subresource=status --type=merge -p {patch}"))
            .succeeds();
    };
    s.kubectl("create quota quota -n holdfast").succeeds();
    set_quota("2");
    let explain = format!("explain node/{}", node.name());
    eventually("explain tells", || require(s.cli(&explain).stdout.contains("MarkerNotCreated"), "not yet"));
    s.cli("audit").exits(1).saying("MarkerNotCreated").saying("exceeded quota");

    set_quota("10");
    eventually("it would be admitted", || {
        require(!s.cli(&explain).stdout.contains("MarkerNotCreated"), "not yet")
    });
    s.cli("audit").succeeds();
    s.drain(&node).finish().succeeds().not_saying("MarkerNotCreated");
    s.wait_for_event(&shipper, "HookFinished");
}
