//! The command line against a cluster.

mod access;
mod agreement;
mod audit;
mod connecting;
mod drain;
mod holds;
mod outages;
mod rehearsals;

use holdfast_tests::kind::{CLUSTER_ROLE_BINDING, DAEMON_SET};
use holdfast_tests::{Object, Outcome, Scenario, User, Value, eventually, json, require};

const PROTECT: &str = "holdfast.dev/protect";
const STATE: &str = "holdfast.dev/state";

/// Someone with the `view` role, who may also read nodes.
fn reader(s: &Scenario) -> User {
    let user =
        s.user("reader", json!([{"apiGroups": [""], "resources": ["nodes"], "verbs": ["get", "list"]}]));
    s.create(&Object::new(CLUSTER_ROLE_BINDING, &s.name("view")).with(json!({
        "roleRef": {"kind": "ClusterRole", "name": "view"},
        "subjects": [{"kind": "User", "name": s.name("reader")}],
    })));
    eventually("the role is in force", || {
        user.request("GET", "/api/v1/configmaps?limit=1", &Value::Null).having(200).map(drop)
    });
    user
}

/// The manifest of a DaemonSet whose hook is the default with these overrides.
fn hooked(s: &Scenario, name: &str, overrides: &str) -> Object {
    s.workload(DAEMON_SET, name)
        .labelled("holdfast.dev/pre-delete", "default")
        .annotated("holdfast.dev/pre-delete-overrides", overrides)
}

/// Creates a hooked DaemonSet, and waits until its `count` pods are Ready and would be held.
fn run_hooked(s: &Scenario, set: &Object, count: usize) -> Vec<Object> {
    let pods = s.wait_for_pods(&s.create(set), count);
    for pod in &pods {
        eventually(&format!("{pod} would be held"), || s.dry_run().try_delete(pod).having(429).map(drop));
    }
    pods
}

fn wait_for_state(s: &Scenario, pod: &Object, state: &str) {
    eventually(&format!("{pod} is {state}"), || {
        let stored = s.get(pod);
        require(stored.label(STATE) == Some(state), format_args!("{stored:?}"))
    });
}

/// What a command printed with `-o json`.
#[track_caller]
fn report(outcome: &Outcome) -> Object {
    Object(serde_json::from_str(&outcome.stdout).unwrap_or_else(|error| panic!("{error}: {outcome}")))
}

/// The codes of one item of a report, in order of name.
fn codes(item: &Value) -> Vec<String> {
    let findings = item["findings"].as_array().into_iter().flatten();
    let mut codes: Vec<_> =
        findings.filter_map(|finding| finding["code"].as_str().map(String::from)).collect();
    codes.sort();
    codes.dedup();
    codes
}
