//! Pods that are stuck for good.

mod kinds;
mod races;

use holdfast_tests::kind::STATEFUL_SET;
use holdfast_tests::{Calls, Kind, Object, Proxy, Scenario, Value, eventually, json, require};

const CLAIM: Kind = Kind::new("v1", "PersistentVolumeClaim");

fn cluster(mode: &str) -> Scenario {
    let values = json!({"config": {"orphans": {"mode": mode, "minAge": "1s"}}});
    Scenario::private().replicas(1).fault_proxies().values(values).start()
}

fn proxy(s: &Scenario) -> &Proxy {
    s.holdfast().replica(0).proxy()
}

/// Waits until a sweep that starts after now has ended.
fn wait_for_a_sweep(s: &Scenario) {
    let sweeps = || proxy(s).count(&Calls::to("status.phase%3DPending"));
    let before = sweeps();
    eventually("a whole sweep has run", || require(sweeps() >= before + 2, sweeps()));
}

/// The pods that Holdfast has tried to delete in this namespace, each with the API server's answer.
fn deletions(s: &Scenario) -> Vec<(String, u16)> {
    let writes = s.writes_by_holdfast().into_iter();
    writes.filter(|write| write.verb == "delete").map(|write| (write.name, write.code)).collect()
}

fn claim_spec() -> Value {
    json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}})
}

/// A StatefulSet with the claim template `data`, and these fields in its pods' spec.
fn stateful_set(s: &Scenario, name: &str, pod_spec: Value) -> Object {
    s.workload(STATEFUL_SET, name).with(json!({"spec": {
        "serviceName": name,
        "template": {"spec": pod_spec},
        "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim_spec()}],
    }}))
}

/// The real scheduler's reports would wake the StatefulSet controller, which then makes the claim anew.
fn unscheduled() -> Value {
    json!({"schedulerName": "none"})
}

/// Creates a StatefulSet, and returns its last pod once the controller has nothing left to do.
fn start(s: &Scenario, set: &Object) -> Object {
    let set = s.create(set);
    s.wait_until(&set, "has its pods", |set| set["status"]["replicas"] == set["spec"]["replicas"]);
    s.pods_of(&set).pop().unwrap()
}

fn claim_of(pod: &Object) -> Object {
    Object::new(CLAIM, &format!("data-{}", pod.name()))
}

/// Deletes the pod's claim until that has been `noticed`, since a late pass of the controller brings it back.
fn lose_claim(s: &Scenario, pod: &Object, noticed: impl Fn() -> bool) {
    eventually(&format!("Holdfast notices that {pod} has lost its claim"), || {
        if noticed() { Ok(()) } else { Err(s.try_delete(&claim_of(pod)).to_string()) }
    });
}

fn has_event(s: &Scenario, pod: &Object, reason: &str) -> bool {
    s.events(pod).iter().any(|event| event["reason"] == reason)
}
