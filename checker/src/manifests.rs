//! The store's objects as the API server would send them.

use holdfast_core::k8s::names::{IN_SERVICE, MARKER, PRE_DELETE, PROTECT, kubernetes};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::case::{Case, Kind, Neighbour, TIMEOUT, Time};
use crate::memo::fingerprint;
use crate::store::{Condition, Node, Owner, Pod, ReplicaSet, Template, Workload};

const START: Timestamp = Timestamp::constant(1_900_000_000, 0);

pub(crate) fn timestamp(time: Time) -> Timestamp {
    START + SignedDuration::from_secs(time.into())
}

/// Rounded up.
pub(crate) fn time(timestamp: Timestamp) -> Time {
    timestamp.duration_since(START).as_secs_f64().ceil() as Time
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
    }
}

fn owners(case: &Case, owner: Owner, version: u8) -> Value {
    let ((api_version, kind), name, uid) = match owner {
        Owner::Workload(uid) => (kind(case), "app".into(), format!("app.{uid}")),
        Owner::ReplicaSet => {
            (("apps/v1", "ReplicaSet"), format!("app-v{version}"), format!("app-v{version}"))
        }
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
        Kind::Deployment { surges } => json!({"strategy": budget(surges)}),
        Kind::RecreatedDeployment => json!({"strategy": {"type": "Recreate"}}),
    };
    spec["replicas"] = workload.replicas.into();
    spec["minReadySeconds"] = case.min_ready.into();
    spec["selector"] = json!({"matchLabels": {"app": "app"}});
    spec["template"] =
        json!({"spec": {"nodeSelector": {"pool": "a"}, "containers": [{"ports": [{"containerPort": 80}]}]}});
    let metadata = json!({
        "uid": format!("app.{}", workload.uid.unwrap_or_default()),
        "generation": workload.generation,
        "labels": {PRE_DELETE: if workload.is_opted_in { "default" } else { "disabled" }},
        "annotations": {kubernetes::TEMPLATE_GENERATION: workload.template.generation.to_string()},
    });
    let status = json!({
        "observedGeneration": workload.observed.0, "updateRevision": format!("v{}", workload.observed.1.version),
        "desiredNumberScheduled": nodes, "currentNumberScheduled": counted, "replicas": counted,
    });
    let (api_version, kind) = kind(case);
    object(api_version, kind, "app", json!({"metadata": metadata, "spec": spec, "status": status}))
}

pub(crate) fn config(case: &Case) -> String {
    let http = if case.hook.contains("exec") { "null" } else { "{port: 80, cancel: {path: /cancel}}" };
    let gate = if case.hook.contains("markPodNotReady") { "" } else { "markPodNotReady: true," };
    let hook =
        format!("{{timeout: {TIMEOUT}s, abandonAfter: {TIMEOUT}s, http: {http}, {gate} {}}}", case.hook);
    format!(
        "preDelete: {{kinds: [DaemonSet, Deployment, StatefulSet], maxTimeout: 2m, profiles: {{default: {hook}}}}}"
    )
}

pub(crate) fn revision(case: &Case, uid: u8, Template { version, generation }: Template) -> Value {
    let metadata = json!({
        "labels": {"app": "app", kubernetes::REVISION_HASH: format!("v{version}")},
        "annotations": {kubernetes::TEMPLATE_GENERATION: generation.to_string()},
        "ownerReferences": owners(case, Owner::Workload(uid), version),
    });
    object(
        "apps/v1",
        "ControllerRevision",
        &format!("app-v{version}"),
        json!({"metadata": metadata, "revision": generation}),
    )
}

pub(crate) fn replica_set(case: &Case, version: u8, set: ReplicaSet, counted: usize) -> Value {
    let labels = json!({"app": "app", kubernetes::POD_TEMPLATE_HASH: format!("v{version}")});
    let metadata = json!({
        "labels": labels,
        "annotations": {
            kubernetes::DESIRED_REPLICAS: set.desired.to_string(), kubernetes::REVISION: set.revision.to_string(),
        },
        "ownerReferences": owners(case, Owner::Workload(0), version),
    });
    let spec = json!({"replicas": set.replicas, "selector": {"matchLabels": labels}});
    let rest = json!({"metadata": metadata, "spec": spec, "status": {"replicas": counted}});
    object("apps/v1", "ReplicaSet", &format!("app-v{version}"), rest)
}

pub(crate) fn budget((healthy, wanted): (usize, usize)) -> Value {
    let status = json!({"currentHealthy": healthy, "desiredHealthy": wanted, "disruptionsAllowed": healthy.saturating_sub(wanted)});
    let spec = json!({"selector": {"matchLabels": {"app": "app"}}, "minAvailable": wanted});
    object("policy/v1", "PodDisruptionBudget", "budget", json!({"spec": spec, "status": status}))
}

pub(crate) fn namespace() -> Value {
    object("v1", "Namespace", "apps", json!({"metadata": {"namespace": null}}))
}

pub(crate) fn node(place: u8, node: Node) -> Value {
    let rest = json!({
        "metadata": {"namespace": null, "labels": {"pool": if node.matches { "a" } else { "b" }}},
        "spec": {"unschedulable": node.is_cordoned},
        "status": {"conditions": [{"type": "Ready", "status": "True"}]},
    });
    object("v1", "Node", &format!("n{place}"), rest)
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
    if matches!(case.kind, Kind::StatefulSet { .. }) {
        format!("app-{}", pod.id.place)
    } else {
        format!("app-{}-{}", pod.id.serial, pod.id.place)
    }
}

pub(crate) fn uid(pod: &Pod) -> String {
    format!("{:?}", pod.id)
}

/// It stands for the content, so that two orders of the same writes lead to the same state.
pub(crate) fn resource_version(pod: &Pod) -> String {
    fingerprint(pod).to_string()
}

pub(crate) fn pod(case: &Case, pod: &Pod) -> Value {
    let condition = |r#type: &str, Condition(holds, since): Condition| json!({"type": r#type, "status": if holds { "True" } else { "False" }, "lastTransitionTime": timestamp(since)});
    let conditions = [("ContainersReady", pod.containers_ready), ("Ready", pod.ready)].into_iter();
    let conditions = conditions.chain(pod.gate.map(|gate| (IN_SERVICE, gate)));
    let mut labels = json!(*pod.labels);
    let hash =
        if case.kind.is_deployment() { kubernetes::POD_TEMPLATE_HASH } else { kubernetes::REVISION_HASH };
    labels["app"] = "app".into();
    labels[hash] = format!("v{}", pod.version()).into();
    labels[kubernetes::POD_TEMPLATE_GENERATION] = pod.template.generation.to_string().into();
    let running = json!([{"state": {"running": {"startedAt": timestamp(pod.created)}}}]);
    let rest = json!({
        "metadata": {
            "uid": uid(pod), "resourceVersion": resource_version(pod), "creationTimestamp": timestamp(pod.created),
            "labels": labels, "annotations": (!pod.annotations.is_empty()).then_some(&*pod.annotations),
            "ownerReferences": owners(case, pod.owner, pod.version()),
        },
        "spec": {
            "nodeName": format!("n{}", pod.id.place % case.pods),
            "containers": [{"ports": [{"containerPort": 80}]}],
            "readinessGates": pod.has_gate.then(|| json!([{"conditionType": IN_SERVICE}])),
        },
        "status": {
            "phase": if pod.is_running { "Running" } else { "Pending" }, "podIP": "127.0.0.2",
            "conditions": conditions.map(|(r#type, it)| condition(r#type, it)).collect::<Value>(),
            "containerStatuses": pod.is_running.then_some(running),
        },
    });
    object("v1", "Pod", &name(case, pod), rest)
}

pub(crate) fn terminating(case: &Case, it: &Pod, now: Time) -> Value {
    let mut manifest = pod(case, it);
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
        "object": new, "oldObject": old,
    }})
}

pub(crate) fn eviction(pod: &Value) -> Value {
    let metadata = json!({"name": pod["metadata"]["name"], "namespace": pod["metadata"]["namespace"]});
    json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": metadata})
}
