//! preDelete hooks: every way that a workload's pod is removed waits for one.

mod bad_input;
mod deployments;
mod disruption;
mod drainers;
mod drains;
mod examples;
mod failures;
mod fields;
mod gate;
mod history;
mod kinds;
mod kruise;
mod marks;
mod operations;
mod refusals;
mod removals;
mod replacing;
mod requests;
mod rollouts;
mod stateful_sets;

use std::time::Duration;

use holdfast_tests::kind::{DAEMON_SET, DEPLOYMENT, KRUISE_DAEMON_SET, STATEFUL_SET};
use holdfast_tests::{Endpoint, Kind, Object, Scenario, Value, eventually, holds_for, json, require};
use jiff::Timestamp;

const OPT_IN: &str = "holdfast.dev/pre-delete";
const OVERRIDES: &str = "holdfast.dev/pre-delete-overrides";
const EFFECTIVE: &str = "holdfast.dev/pre-delete-effective";
const HOOKED: &str = "holdfast.dev/hooked";
const STATE: &str = "holdfast.dev/state";
const HOLD: &str = "holdfast.dev/hold";
const GATE: &str = "holdfast.dev/in-service";

const REQUESTED: &str = "DeleteRequested";
const PREPARING: &str = "PreparingDelete";
const READY: &str = "ReadyToDelete";

const BOTH_KINDS: [Kind; 2] = [DAEMON_SET, KRUISE_DAEMON_SET];
const CONTROLLER: &str = "system:serviceaccount:kube-system:daemon-set-controller";
const NEXT_IMAGE: &str = "example.test/app:2";
/// The label that a [`manual`] hook waits on.
const BUSY: &str = "example.test/busy";
/// How long a scenario looks on, to see that something does not happen.
const A_WHILE: Duration = Duration::from_millis(1500);

/// A workload with the default profile, less its delay, and with these fields.
fn hooked(s: &Scenario, kind: Kind, fields: Value) -> Object {
    let overrides = Object(json!({"delay": "0s"})).with(fields);
    let name = match kind {
        DAEMON_SET => "agent",
        DEPLOYMENT => "web",
        STATEFUL_SET => "ring",
        _ => "kruise-agent",
    };
    s.workload(kind, name).labelled(OPT_IN, "default").annotated(OVERRIDES, &overrides.0.to_string())
}

/// The same, with a hook that runs until the scenario calls [`finish`], so that no story races a clock.
fn manual(s: &Scenario, kind: Kind, fields: Value) -> Object {
    hooked(s, kind, Object(json!({"labelsHandler": {BUSY: "true"}})).with(fields).0)
        .with(json!({"spec": {"template": {"metadata": {"labels": {BUSY: "true"}}}}}))
}

#[track_caller]
fn finish(s: &Scenario, pod: &Object) {
    s.label(pod, BUSY, None);
}

fn rolling(set: Object, budget: Value) -> Object {
    set.with(json!({"spec": {"updateStrategy": {"rollingUpdate": budget}}}))
}

/// Creates a DaemonSet of either kind, and returns its Ready pods in the order of `nodes`.
#[track_caller]
fn start(s: &Scenario, set: &Object, nodes: &[Object]) -> Vec<Object> {
    let stored = s.create(set);
    if set.kind() != DAEMON_SET {
        kruise::create_pods(s, &stored, nodes);
    }
    let mut pods = s.wait_for_pods(set, nodes.len());
    pods.sort_by_key(|pod| nodes.iter().position(|node| node.name() == node_of(pod)));
    pods
}

/// Creates a Deployment or a StatefulSet on a new node, and returns its Ready pods by name.
#[track_caller]
fn start_replicas(s: &Scenario, workload: &Object, count: usize) -> Vec<Object> {
    s.add_node(workload.name(), &[]);
    s.create(&workload.clone().with(json!({"spec": {"replicas": count}})));
    s.wait_for_pods(workload, count)
}

#[track_caller]
fn scale(s: &Scenario, workload: &Object, count: usize) {
    s.patch(workload, json!({"spec": {"replicas": count}}));
}

/// A DaemonSet's one pod, on a new node.
#[track_caller]
fn start_one(s: &Scenario, set: &Object) -> Object {
    start(s, set, &s.add_nodes(1)).remove(0)
}

#[track_caller]
fn set_image(s: &Scenario, set: &Object, image: &str) {
    let template = &s.get(set).running(image)["spec"]["template"];
    s.patch(set, json!({"spec": {"template": template}}));
}

fn node_of(pod: &Object) -> &str {
    pod.text("/spec/nodeName")
}

/// The pod's hold, or `null`.
fn hold(pod: &Object) -> Value {
    pod.annotation(HOLD).and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
}

/// `since` or `deadline`.
#[track_caller]
fn time(pod: &Object, field: &str) -> Timestamp {
    serde_json::from_value(hold(pod)[field].clone()).expect("a time in the hold")
}

fn has_begun(pod: &Object) -> bool {
    matches!(pod.label(STATE), Some(PREPARING | READY))
}

fn is_in_service(pod: &Object) -> bool {
    pod.is_ready() && pod.label(STATE).is_none() && pod.annotation(HOLD).is_none()
}

/// Deletes a hooked pod once, which starts its hold.
#[track_caller]
fn ask(s: &holdfast_tests::User, pod: &Object) {
    s.try_delete(pod).refused(429).saying("[PodHeld]");
}

#[track_caller]
fn wait_for_state(s: &Scenario, pod: &Object, state: &str) -> Object {
    s.wait_until(pod, &format!("is {state}"), |pod| pod.label(STATE) == Some(state))
}

#[track_caller]
fn wait_for_step(s: &Scenario, pod: &Object, step: &str) -> Object {
    s.wait_until(pod, &format!("waits for {step}"), |pod| hold(pod)["waitingFor"] == step)
}

#[track_caller]
fn stays_at_step(s: &Scenario, pod: &Object, step: &str) {
    wait_for_step(s, pod, step);
    holds_for(A_WHILE, &format!("{pod} still waits for {step}"), || {
        let stored = s.get(pod);
        require(hold(&stored)["waitingFor"] == step && !stored.is_terminating(), format_args!("{stored:?}"))
    });
}

/// Waits until exactly `count` of a workload's pods are running their hooks.
#[track_caller]
fn wait_for_hooks(s: &Scenario, set: &Object, count: usize) -> Vec<Object> {
    eventually(&format!("{count} pods of {set} are preparing"), || {
        let mut pods = s.pods_of(set);
        pods.retain(|pod| pod.label(STATE) == Some(PREPARING));
        require(pods.len() == count, format_args!("{pods:#?}")).map(|()| pods)
    })
}

#[track_caller]
fn wait_until_hooked(s: &Scenario, pods: &[Object]) {
    for pod in pods {
        s.wait_until(pod, "is hooked", |pod| pod.label(HOOKED) == Some("true"));
    }
}

#[track_caller]
fn wait_until_in_service(s: &Scenario, pod: &Object) -> Object {
    let stored = s.wait_until(pod, "is in service", is_in_service);
    s.assert_alive(pod);
    stored
}

/// Has a policy refuse such requests in this namespace as "frozen", until the returned binding is deleted.
fn freeze(s: &Scenario, (group, resource, operation): (&str, &str, &str), unless: &str) -> Object {
    let create = |kind, spec: Value| {
        let kind = Kind::new("admissionregistration.k8s.io/v1", kind);
        s.create(&Object::new(kind, &s.name("freeze")).with(json!({"spec": spec})))
    };
    let rule = json!({"apiGroups": [group], "apiVersions": ["v1"], "resources": [resource], "operations": [operation]});
    let here = json!({"matchLabels": {"kubernetes.io/metadata.name": s.namespace()}});
    let policy = json!({
        "matchConstraints": {"resourceRules": [rule], "namespaceSelector": here},
        "validations": [{"expression": unless, "message": "frozen"}],
    });
    let policy = create("ValidatingAdmissionPolicy", policy);
    create(
        "ValidatingAdmissionPolicyBinding",
        json!({"policyName": policy.name(), "validationActions": ["Deny"]}),
    )
}

/// Moves a workload's first port to a number that nothing else on this machine uses.
fn on_free_port(s: &Scenario, mut set: Object) -> Object {
    set.0["spec"]["template"]["spec"]["containers"][0]["ports"][0]["containerPort"] =
        s.cluster().sandbox().reserve_port().port().into();
    set
}
