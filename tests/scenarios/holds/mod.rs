//! preDelete hooks: every way that a workload's pod is removed waits for one.

mod absent_callers;
mod any_pod;
mod bad_input;
mod beside;
mod churn;
mod deployments;
mod disruption;
mod drained_pods;
mod drainers;
mod drains;
mod examples;
mod fail_closed;
mod failures;
mod fields;
mod forged;
mod gate;
mod halted_rollouts;
mod history;
mod idle;
mod kinds;
mod kruise;
mod last;
mod late_writes;
mod leaving;
mod left_pods;
mod left_to_kubelet;
mod limits;
mod marks;
mod neighbours;
mod one_request;
mod operations;
mod ordering;
mod outages;
mod policies;
mod pre_stop;
mod reach;
mod refusals;
mod removals;
mod replacing;
mod requests;
mod rollouts;
mod running_containers;
mod scale_downs;
mod scarce_replacements;
mod stateful_set_members;
mod stateful_sets;
pub(crate) mod tenants;
mod turned_off;
mod uncordons;
mod uninstalls;

use std::collections::BTreeMap;
use std::time::Duration;

use holdfast_tests::kind::{DAEMON_SET, DEPLOYMENT, EVENT, KRUISE_DAEMON_SET, NODE, POD, STATEFUL_SET};
use holdfast_tests::{
    Endpoint, Kind, Moment, Object, Scenario, Value, eventually, holds_for, in_seconds, json, require,
};
use jiff::Timestamp;

const OPT_IN: &str = "holdfast.dev/pre-delete";
const OVERRIDES: &str = "holdfast.dev/pre-delete-overrides";
const EFFECTIVE: &str = "holdfast.dev/pre-delete-effective";
const HOOKED: &str = "holdfast.dev/hooked";
const STATE: &str = "holdfast.dev/state";
const HOLD: &str = "holdfast.dev/hold";
const HOME: &str = "holdfast.dev/replica-set";
const GATE: &str = "holdfast.dev/in-service";

const REQUESTED: &str = "DeleteRequested";
const PREPARING: &str = "PreparingDelete";
const READY: &str = "ReadyToDelete";

const REPLICA_SET: Kind = Kind::new("apps/v1", "ReplicaSet");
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

/// A workload whose hook is `GET /drain`, with no `cancel` unless `fields` has one.
fn draining(s: &Scenario, kind: Kind, fields: Value) -> Object {
    on_free_port(
        s,
        hooked(s, kind, Object(json!({"http": {"port": "http", "path": "/drain"}})).with(fields).0),
    )
}

/// What the pod was told, without the repeats of a call that has yet to succeed.
fn told(endpoint: &Endpoint) -> Vec<String> {
    let mut calls = endpoint.calls();
    calls.dedup();
    calls
}

fn rolling(set: Object, budget: Value) -> Object {
    set.with(json!({"spec": {"updateStrategy": {"rollingUpdate": budget}}}))
}

fn with_strategy(deployment: Object, max_unavailable: Value, max_surge: Value) -> Object {
    let budget = json!({"maxUnavailable": max_unavailable, "maxSurge": max_surge});
    deployment.with(json!({"spec": {"strategy": {"rollingUpdate": budget}}}))
}

fn recreated(deployment: Object) -> Object {
    deployment.with(json!({"spec": {"strategy": {"type": "Recreate"}}}))
}

/// Creates the claim `data`. Nothing binds it, so the pods bypass the scheduler.
fn with_claim_for_one_node(s: &Scenario, workload: Object, node: &str) -> Object {
    let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    s.create(&Object::new(Kind::new("v1", "PersistentVolumeClaim"), "data").with(json!({"spec": spec})));
    let volumes = json!([{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]);
    workload.with(json!({"spec": {"template": {"spec": {"volumes": volumes, "nodeName": node}}}}))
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

/// The kind of the pod's controller.
fn controller(pod: &Object) -> &str {
    let owner = pod.items("/metadata/ownerReferences").iter().find(|owner| owner["controller"] == true);
    owner.and_then(|owner| owner["kind"].as_str()).unwrap_or_default()
}

fn is_among(pod: &Object, pods: &[Object]) -> bool {
    pods.iter().any(|other| other.uid() == pod.uid())
}

/// A line for each pod, for a wait that fails.
fn summary(pods: &[Object]) -> String {
    let line = |pod: &Object| {
        let (ready, terminating) = (pod.is_ready(), pod.is_terminating());
        format!(
            "\n{pod} of a {}: ready {ready}, terminating {terminating}, hold {}",
            controller(pod),
            hold(pod)
        )
    };
    pods.iter().map(line).collect()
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

/// Creation times are whole seconds, so only from then on can these pods be told from newer ones.
#[track_caller]
fn wait_until_older_than_any_new_pod(pods: &[Object]) {
    let created =
        |pod: &Object| pod.text("/metadata/creationTimestamp").parse::<Timestamp>().expect("a time");
    let then = pods.iter().map(created).max().expect("a pod") + Duration::from_secs(2);
    eventually("the pods are a second old", || require(Timestamp::now() >= then, "not yet"));
}

/// Waits until a Deployment has just `count` pods, all in service and `kept` among them. The others, which its
/// ReplicaSet made while those were away, are helped through any hook that they get.
#[track_caller]
fn wait_until_settled(s: &Scenario, web: &Object, kept: &[Object], count: usize) {
    let overrides = web.annotation(OVERRIDES).and_then(|text| serde_json::from_str::<Value>(text).ok());
    let has_http = overrides.is_some_and(|hook| hook["http"].is_object());
    let mut endpoints = BTreeMap::new();
    eventually(&format!("{web} has just {count} pods, and has kept its own"), || {
        let (stored, pods) = (s.get(web), s.pods_of(web));
        // One that is on its way back has to answer its `cancel`, or it could not stay.
        let is_called = |pod: &Object| has_begun(pod) || pod.annotation("holdfast.dev/cancel").is_some();
        for pod in pods.iter().filter(|pod| !is_among(pod, kept) && is_called(pod)) {
            endpoints.entry(pod.uid().to_owned()).or_insert_with(|| {
                beside::Way::Hook.finish(s, pod);
                has_http.then(|| Endpoint::answering(pod, 200))
            });
        }
        let is_counted = stored["status"]["observedGeneration"] == stored["metadata"]["generation"]
            && stored["status"]["replicas"] == count;
        let serves =
            |pod: &Object| is_in_service(pod) && !pod.is_terminating() && controller(pod) == "ReplicaSet";
        let is_whole =
            pods.len() == count && pods.iter().all(serves) && kept.iter().all(|pod| is_among(pod, &pods));
        require(is_counted && is_whole, summary(&pods))
    });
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
