//! Whom Holdfast believes, whom it calls, and what it gives away.

mod client_ca;
mod forged;
mod hooks;
mod secret_path;
mod strangers;
mod text;

use holdfast_tests::kind::DAEMON_SET;
use holdfast_tests::{Object, Scenario, Value, json, review};

/// Tells every replica that `user` is deleting `pod`, as someone who has learnt the secret.
pub(crate) fn forge(s: &Scenario, pod: &Object, user: &str) {
    let path = format!("/validate/{}", s.holdfast().secret());
    for replica in s.holdfast().replicas() {
        replica.post(&path, review("DELETE", pod, user).0.to_string()).admitted();
    }
}

/// The manifest of a DaemonSet whose hook has no delay, and these fields.
pub(crate) fn hooked(s: &Scenario, name: &str, fields: Value) -> Object {
    let overrides = Object(json!({"delay": "0s"})).with(fields);
    s.workload(DAEMON_SET, name)
        .labelled("holdfast.dev/pre-delete", "default")
        .annotated("holdfast.dev/pre-delete-overrides", &overrides.0.to_string())
}
