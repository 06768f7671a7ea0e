//! Each `tls.mode`, through rotation and damage.

mod files;
pub(crate) mod issuer;
mod shared_ca;

use std::thread;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use holdfast_tests::kind::{IMAGE_PRE_PULL_JOB, MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS};
use holdfast_tests::{Object, Replica, Scenario, Value, json, review};

/// The CAs in Holdfast's Secret, or none if it is damaged.
pub(crate) fn authorities_in(secret: &Object) -> Vec<Value> {
    let stored = STANDARD.decode(secret.text("/data/authorities.json")).unwrap();
    Object(serde_json::from_slice(&stored).unwrap_or_default()).items("/authorities").to_vec()
}

fn configurations() -> [Object; 2] {
    [VALIDATING_WEBHOOKS, MUTATING_WEBHOOKS].map(|kind| Object::new(kind, "holdfast"))
}

/// Changes every entry of both webhook configurations, as another field manager.
fn edit_webhooks(s: &Scenario, edit: impl Fn(&mut Value)) {
    for configuration in configurations() {
        let mut webhooks = s.get(&configuration).items("/webhooks").to_vec();
        webhooks.iter_mut().for_each(&edit);
        let path = format!("{}?fieldManager=another", s.path(&configuration));
        s.request("PATCH", &path, &json!({"webhooks": webhooks})).admitted();
    }
}

fn holdfasts_writes_to_webhooks(s: &Scenario) -> usize {
    let (writes, holdfast) = (s.cluster().writes(), s.holdfast().username());
    writes
        .iter()
        .filter(|write| write.user == holdfast && write.resource.ends_with("webhookconfigurations"))
        // The replicas that lose the race for a write get their conflicts a moment after it.
        .filter(|write| write.code != 409)
        .count()
}

fn expiry(replica: &Replica, certificate: &str) -> Option<f64> {
    replica.metric("holdfast_certificate_expiry_timestamp_seconds", &[("certificate", certificate)])
}

/// Runs `story`, and asserts that no fail-closed call fails meanwhile.
fn with_no_failed_call(s: &Scenario, node: &Object, story: impl FnOnce() + Send) {
    let job = s.job_for(IMAGE_PRE_PULL_JOB, "job", &[node.name()]);
    let call = || {
        s.dry_run().try_create(&job).admitted();
        // The API server keeps its connections, so only these show a certificate that it would not trust.
        for replica in s.holdfast().replicas() {
            replica.post("/validate", review("CREATE", &job, "someone").0.to_string()).admitted();
        }
    };
    thread::scope(|scope| {
        let story = scope.spawn(story);
        while !story.is_finished() {
            call();
            thread::sleep(Duration::from_millis(100));
        }
    });
    call();
}

/// Waits until the API server has made a new connection to Holdfast.
fn wait_for_a_handshake(s: &Scenario, node: &Object) {
    let job = s.job_for(IMAGE_PRE_PULL_JOB, "job", &[node.name()]);
    s.holdfast().set_silent(false);
    holdfast_tests::eventually("a call succeeds", || s.dry_run().try_create(&job).having(201)).admitted();
}
