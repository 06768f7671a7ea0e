//! A real `kubectl drain` of the one node, with Holdfast's own image as the marker.

use holdfast_tests::kind::{DAEMON_SET, DEPLOYMENT, POD};
use holdfast_tests::{Object, Tool, eventually, json, require};

use crate::site::{NODE, Site, container, hooked};

#[test]
fn a_drain_waits_for_the_shipper_to_flush_after_the_application_has_stopped() {
    let (s, node) = (Site::installed(json!({})), NODE.object());
    let explain = format!("explain node/{}", node.name());
    s.cli(&explain).saying("NoOtherNode").saying("examples/values/single-node.yaml");
    s.deploy(
        "upgrade",
        serde_saphyr::from_str(include_str!("../../examples/values/single-node.yaml")).unwrap(),
    )
    .succeeds();
    eventually("the old replicas have gone", || {
        require(!s.cli(&explain).stdout.contains("NoOtherNode"), "not yet")
    });
    let sandbox = s.cluster().sandbox();
    let journal = || sandbox.read("journal/events");
    let server = container().with(json!({
        "args": ["serve"],
        "ports": [{"name": "http", "containerPort": 8080}],
        "volumeMounts": [{"name": "journal", "mountPath": "/journal"}],
    }));
    let volume = json!({"name": "journal", "hostPath": {"path": sandbox.path("journal"), "type": "DirectoryOrCreate"}});
    let journalled = json!({"spec": {"template": {"spec": {"containers": [server.0], "volumes": [volume]}}}});
    let hook = json!({"onDrain": "last", "delay": "0s", "timeout": "2m", "http": {"port": "http", "path": "/cgi-bin/drain", "method": "POST"}});
    let shipper = s.run_hooked(&hooked(DAEMON_SET, "shipper", hook).with(journalled.clone()));
    // Its eviction fails closed, and is repeated while the drain replaces both of Holdfast's replicas.
    let app = s.run_hooked(&hooked(DEPLOYMENT, "app", json!({"delay": "12s"})).with(journalled));
    eventually("its namespace is guarded", || {
        let entries = s.webhooks();
        require(entries.iter().any(|entry| entry.0.to_string().contains(s.namespace())), "not yet")
    });

    let mut drain =
        s.command(Tool::Kubectl).words(&format!("drain {} --ignore-daemonsets", node.name())).start();

    let marker = eventually("there is a marker", || {
        s.home.list(POD, "holdfast.dev/marker").pop().ok_or("none".into())
    });
    s.home.wait_until(&marker, "is Ready", Object::is_ready);
    eventually("the hook is asked", || require(journal().contains("POST"), journal()));
    assert!(drain.is_running());
    sandbox.write("journal/drained", "");
    drain.finish().succeeds().saying("[DrainHeld]").saying("[PodHeld]");
    s.wait_for_event(&app, "HookFinished");

    let journal = journal();
    let mut events: Vec<_> = journal.lines().collect();
    events.dedup();
    assert_eq!(events, ["SIGTERM", "POST 503 Service Unavailable", "POST 200 OK"]);
    s.assert_undisturbed(&shipper);
    s.kubectl(&format!("uncordon {}", node.name())).succeeds();
    // It has been told to flush, and its hook has no `cancel`.
    s.wait_for_event(&shipper, "PodCannotStay");
    s.wait_until_gone(&shipper);
}
