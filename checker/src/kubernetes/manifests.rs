//! The store's objects as the API server would send them.

use holdfast_core::k8s::names::{IN_SERVICE, MARKER, PRE_DELETE, PROTECT, kubernetes};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::store::{Budget, Condition, Node, Owner, Pod, ReplicaSet, Template, Workload};
use crate::case::{Case, Kind, Neighbour, Time};
use crate::memo::fingerprint;

const START: Timestamp = Timestamp::constant(1_900_000_000, 0);

pub(crate) fn timestamp(time: Time) -> Timestamp {
    START + SignedDuration::from_secs(time.into())
}

/// Rounded up.
pub(crate) fn time(timestamp: Timestamp) -> Time {
    timestamp.duration_since(START).as_secs_f64().ceil() as Time
}

/// One of the letters that Kubernetes makes names from. The report of an outage knows a pod by those.
fn letter(number: u8) -> char {
    let letters = b"bcdfghjklmnpqrstvwxz";
    letters[usize::from(number) % letters.len()].into()
}

fn hash(version: u8) -> String {
    format!("v{}", letter(version))
}

/// Of a ControllerRevision or a ReplicaSet.
fn revision_name(version: u8) -> String {
    format!("app-{}", hash(version))
}

fn object(api_version: &str, kind: &str, name: &str, rest: Value) -> Value {
    let metadata = json!({"name": name, "namespace": "apps", "uid": name, "resourceVersion": "1"});
    let mut object = json!({"apiVersion": api_version, "kind": kind, "metadata": metadata});
    json_patch::merge(&mut object, &rest);
    object
}

fn kind(case: &Case) -> (&'static str, &'static str) {
    match case.kind {
        Kind::DaemonSet { .. } => ("apps/v1", "DaemonSet"),
        Kind::Kruise => ("apps.kruise.io/v1beta1", "DaemonSet"),
        Kind::StatefulSet { .. } => ("apps/v1", "StatefulSet"),
        Kind::Deployment { .. } | Kind::RecreatedDeployment => ("apps/v1", "Deployment"),
        Kind::Pods { .. } => ("example.test/v1", "Broker"),
    }
}

fn owners(case: &Case, owner: Owner, version: u8) -> Value {
    let ((api_version, kind), name, uid) = match owner {
        Owner::Workload(uid) => (kind(case), "app".into(), format!("app.{uid}")),
        Owner::ReplicaSet => (("apps/v1", "ReplicaSet"), revision_name(version), revision_name(version)),
        Owner::Peer => (("apps/v1", "StatefulSet"), "peer".into(), "peer".into()),
        Owner::Nobody => return Value::Null,
    };
    json!([{"apiVersion": api_version, "kind": kind, "name": name, "uid": uid, "controller": true}])
}

/// `counted` is how many pods its controller counts, and `nodes` how many nodes match it.
pub(crate) fn workload(case: &Case, workload: &Workload, counted: usize, nodes: usize) -> Value {
    let budget = |surges: bool| json!({"rollingUpdate": {"maxSurge": u8::from(surges), "maxUnavailable": u8::from(!surges)}});
    let mut spec = match case.kind {
        Kind::DaemonSet { surges } => json!({"updateStrategy": budget(surges)}),
        Kind::Kruise => json!({"updateStrategy": budget(false)}),
        Kind::StatefulSet { is_ordered } => {
            json!({
                "podManagementPolicy": if is_ordered { "OrderedReady" } else { "Parallel" },
                "updateStrategy": {"rollingUpdate": {"maxUnavailable": case.max_unavailable}},
            })
        }
        Kind::Deployment { surges } if !workload.recreates => json!({"strategy": budget(surges)}),
        Kind::Deployment { .. } | Kind::RecreatedDeployment => json!({"strategy": {"type": "Recreate"}}),
        Kind::Pods { .. } => unreachable!("Holdfast reads no such owner"),
    };
    spec["replicas"] = workload.replicas.into();
    spec["minReadySeconds"] = case.min_ready.into();
    spec["selector"] = json!({"matchLabels": {"app": "app"}});
    spec["template"] = json!({"spec": {"nodeSelector": {"pool": "a"}, "containers": [{"name": "app", "ports": [{"containerPort": 80}]}]}});
    let metadata = json!({
        "uid": format!("app.{}", workload.uid.unwrap_or_default()),
        "generation": workload.generation,
        "labels": {PRE_DELETE: if workload.is_opted_in { "default" } else { "disabled" }},
        "annotations": {kubernetes::TEMPLATE_GENERATION: workload.template.generation.to_string()},
    });
    let status = json!({
        "observedGeneration": workload.observed_generation, "updateRevision": hash(workload.observed_template.version),
        "desiredNumberScheduled": nodes, "currentNumberScheduled": counted, "replicas": counted,
    });
    let (api_version, kind) = kind(case);
    object(api_version, kind, "app", json!({"metadata": metadata, "spec": spec, "status": status}))
}

/// The second workload. `counted` is how many pods its controller counts.
pub(crate) fn peer(counted: usize) -> Value {
    let rest = json!({
        "metadata": {"generation": 1, "labels": {PRE_DELETE: "default"}},
        "spec": {
            "replicas": 1, "selector": {"matchLabels": {"app": "peer"}},
            "template": {"spec": {"containers": [{"name": "app", "ports": [{"containerPort": 80}]}]}},
        },
        "status": {"observedGeneration": 1, "updateRevision": hash(0), "replicas": counted},
    });
    object("apps/v1", "StatefulSet", "peer", rest)
}

pub(crate) fn revision(case: &Case, uid: u8, Template { version, generation }: Template) -> Value {
    let metadata = json!({
        "labels": {"app": "app", kubernetes::REVISION_HASH: hash(version)},
        "annotations": {kubernetes::TEMPLATE_GENERATION: generation.to_string()},
        "ownerReferences": owners(case, Owner::Workload(uid), version),
    });
    object(
        "apps/v1",
        "ControllerRevision",
        &revision_name(version),
        json!({"metadata": metadata, "revision": generation}),
    )
}

pub(crate) fn replica_set(case: &Case, version: u8, set: ReplicaSet, owner: Owner, counted: usize) -> Value {
    let labels = json!({"app": "app", kubernetes::POD_TEMPLATE_HASH: hash(version)});
    let metadata = json!({
        "labels": labels,
        "annotations": {
            kubernetes::DESIRED_REPLICAS: set.desired.to_string(), kubernetes::REVISION: set.revision.to_string(),
        },
        "ownerReferences": owners(case, owner, version),
    });
    let spec = json!({"replicas": set.replicas, "selector": {"matchLabels": labels}});
    let rest = json!({"metadata": metadata, "spec": spec, "status": {"replicas": counted}});
    object("apps/v1", "ReplicaSet", &revision_name(version), rest)
}

pub(crate) fn budget(Budget { healthy, desired }: Budget) -> Value {
    let status = json!({"currentHealthy": healthy, "desiredHealthy": desired, "disruptionsAllowed": healthy.saturating_sub(desired)});
    let spec = json!({"selector": {"matchLabels": {"team": "a"}}, "minAvailable": desired});
    object("policy/v1", "PodDisruptionBudget", "budget", json!({"spec": spec, "status": status}))
}

pub(crate) fn namespace() -> Value {
    object("v1", "Namespace", "apps", json!({"metadata": {"namespace": null}}))
}

pub(crate) fn node(place: u8, node: Node) -> Value {
    let mut labels = json!({"pool": if node.matches { "a" } else { "b" }});
    if node.is_edge {
        labels["node-role.kubernetes.io/edge"] = "".into();
    }
    let rest = json!({
        "metadata": {"namespace": null, "labels": labels},
        "spec": {"unschedulable": node.is_cordoned},
        "status": {"conditions": [{"type": "Ready", "status": "True"}]},
    });
    object("v1", "Node", &format!("n{place}"), rest)
}

/// The number that ends the name of a node or of its marker.
pub(crate) fn node_number(name: &str) -> u8 {
    name.trim_start_matches(|letter: char| !letter.is_ascii_digit()).parse().expect("a node's number")
}

pub(crate) fn marker(place: u8, created: Time) -> Value {
    let metadata =
        json!({"namespace": "holdfast", "labels": {MARKER: "true"}, "creationTimestamp": timestamp(created)});
    object(
        "v1",
        "Pod",
        &format!("marker-{place}"),
        json!({"metadata": metadata, "spec": {"nodeName": format!("n{place}")}}),
    )
}

pub(crate) fn neighbour(neighbour: Neighbour) -> Value {
    let labels = json!({PROTECT: (neighbour == Neighbour::Protected).to_string()});
    object("v1", "Pod", "neighbour", json!({"metadata": {"labels": labels}, "spec": {"nodeName": "n0"}}))
}

pub(crate) fn name(case: &Case, pod: &Pod) -> String {
    let suffix = format!("xxx{}{}", letter(pod.id.serial), letter(pod.id.place));
    match case.kind {
        _ if pod.is_peer() => "peer-0".into(),
        Kind::StatefulSet { .. } | Kind::Pods { .. } => format!("app-{}", pod.id.place),
        Kind::DaemonSet { .. } | Kind::Kruise => format!("app-{suffix}"),
        Kind::Deployment { .. } | Kind::RecreatedDeployment => {
            format!("{}-{suffix}", revision_name(pod.version()))
        }
    }
}

/// It stands for the content, so that two orders of the same writes lead to the same state.
pub(crate) fn resource_version(pod: &Pod) -> String {
    fingerprint(pod).to_string()
}

pub(crate) fn pod(case: &Case, pod: &Pod) -> Value {
    let condition = |r#type: &str, Condition { is_true, since }: Condition| json!({"type": r#type, "status": if is_true { "True" } else { "False" }, "lastTransitionTime": timestamp(since)});
    let conditions = [("ContainersReady", pod.containers_ready), ("Ready", pod.ready)].into_iter();
    let conditions = conditions.chain(pod.gate.map(|gate| (IN_SERVICE, gate)));
    let mut labels = json!(*pod.labels);
    let hash_label = if case.kind.is_deployment() && !pod.is_peer() {
        kubernetes::POD_TEMPLATE_HASH
    } else {
        kubernetes::REVISION_HASH
    };
    labels["app"] = if pod.is_peer() { "peer" } else { "app" }.into();
    labels["team"] = "a".into();
    if !case.kind.is_pods() {
        labels[hash_label] = hash(pod.version()).into();
    }
    labels[kubernetes::POD_TEMPLATE_GENERATION] = pod.template.generation.to_string().into();
    let running = json!([{
        "name": "app", "state": {"running": {"startedAt": timestamp(pod.started)}},
        "ready": pod.containers_ready.is_true, "restartCount": pod.restarts,
    }]);
    let rest = json!({
        "metadata": {
            "uid": pod.id.uid(), "resourceVersion": resource_version(pod), "creationTimestamp": timestamp(pod.created),
            "labels": labels, "annotations": (!pod.annotations.is_empty()).then_some(&*pod.annotations),
            "ownerReferences": owners(case, pod.owner, pod.version()),
        },
        "spec": {
            "nodeName": format!("n{}", case.node_of(pod.id.place)),
            "containers": [{"name": "app", "ports": [{"containerPort": 80}]}],
            "terminationGracePeriodSeconds": pod.grace_period,
            "readinessGates": pod.has_gate.then(|| json!([{"conditionType": IN_SERVICE}])),
        },
        "status": {
            "phase": if pod.is_running { "Running" } else { "Pending" }, "podIP": "127.0.0.2",
            "conditions": conditions.map(|(r#type, value)| condition(r#type, value)).collect::<Value>(),
            "containerStatuses": pod.is_running.then_some(running),
        },
    });
    object("v1", "Pod", &name(case, pod), rest)
}

pub(crate) fn terminating(case: &Case, going: &Pod, now: Time) -> Value {
    let mut manifest = pod(case, going);
    manifest["metadata"]["deletionTimestamp"] = timestamp(now + 30).to_string().into();
    manifest
}

/// With no `new` object it is a DELETE.
pub(crate) fn review(user: &str, new: &Value, old: &Value) -> Value {
    let (operation, object) = match (new, old) {
        (Value::Null, _) => ("DELETE", old),
        (_, Value::Null) => ("CREATE", new),
        _ => ("UPDATE", new),
    };
    let group =
        object["apiVersion"].as_str().and_then(|text| text.split_once('/')).map_or("", |(group, _)| group);
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {
        "uid": "review", "operation": operation, "userInfo": {"username": user},
        "kind": {"group": group, "kind": object["kind"]},
        "subResource": if object["kind"] == "Eviction" { "eviction" } else { "" },
        "name": object["metadata"]["name"], "namespace": object["metadata"]["namespace"],
        "object": new, "oldObject": old, "options": {},
    }})
}

pub(crate) fn eviction(pod: &Value) -> Value {
    let metadata = json!({"name": pod["metadata"]["name"], "namespace": pod["metadata"]["namespace"]});
    json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": metadata})
}
