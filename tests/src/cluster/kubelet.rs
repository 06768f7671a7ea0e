//! Simulated kubelets: they run no containers, but report on pods and finish deletions as real ones do.

use std::collections::HashSet;
use std::net::Ipv4Addr;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::task::JoinSet;
use tokio::time::sleep;

use crate::api::Api;
use crate::kind::POD;
use crate::wait::{Task, background, block_on};
use crate::{Object, Scenario, in_seconds};

const RETRY: Duration = Duration::from_millis(500);
/// Holdfast shortens a pod's grace period by removing it just before it admits the caller's request. A kubelet that
/// needed no time to stop a container would have the pod gone in between.
const TIME_TO_STOP: Duration = Duration::from_secs(2);
/// While a pod has this annotation, its containers run but fail their readiness probes.
pub const FAILS_PROBE: &str = "example.test/fails-probe";
/// How often the pod's first container has exited, and how often it has been started again.
const EXITS: &str = "example.test/exits";
const RESTARTS: &str = "example.test/restarts";

/// One watch serves all of a cluster's simulated nodes.
pub(super) struct Kubelets {
    admin: Api,
    running: Arc<Mutex<HashSet<String>>>,
    _watch: Task,
}

impl Kubelets {
    pub(super) fn new(admin: &Api) -> Self {
        let running = Arc::default();
        Self { admin: admin.clone(), _watch: background(watch(admin.clone(), Arc::clone(&running))), running }
    }

    /// Starts a node's kubelet, which catches up on the pods that are there already.
    pub(super) fn start(&self, node: &str) {
        self.running.lock().insert(node.to_owned());
        let path = format!("/api/v1/pods?fieldSelector=spec.nodeName%3D{node}");
        for pod in block_on(self.admin.call("GET", &path, &Value::Null)).admitted().object().members(POD) {
            block_on(sync(self.admin.clone(), pod));
        }
    }

    pub(super) fn stop(&self, node: &str) {
        self.running.lock().remove(node);
    }
}

async fn watch(admin: Api, running: Arc<Mutex<HashSet<String>>>) {
    let mut syncs = JoinSet::new();
    loop {
        // A watch from version 0 begins with all that exists.
        let events = admin.watch("/api/v1/pods?watch=1&resourceVersion=0", |change, pod| {
            let pod = Object(pod);
            while syncs.try_join_next().is_some() {}
            if change != "DELETED" && running.lock().contains(pod.text("/spec/nodeName")) {
                syncs.spawn(sync(admin.clone(), pod));
            }
        });
        events.await;
        sleep(RETRY).await;
    }
}

/// Every write is conditional, and a conflict means that a newer event is on its way.
async fn sync(admin: Api, pod: Object) {
    let kubelet =
        admin.impersonating(&format!("system:node:{}", pod.text("/spec/nodeName")), &["system:nodes"]);
    let path = format!("{}/{}", POD.path(pod.text("/metadata/namespace")), pod.name());
    let (method, path, body) = if pod.is_terminating() {
        if pod["metadata"]["deletionGracePeriodSeconds"] == 0 {
            return; // Only finalizers keep it now.
        }
        if is_removed_sooner_than_its_spec_says(&pod) {
            sleep(TIME_TO_STOP).await;
        }
        ("DELETE", path, json!({"gracePeriodSeconds": 0, "preconditions": {"uid": pod.uid()}}))
    } else if let Some(status) = next_status(&pod) {
        let metadata = json!({"resourceVersion": pod["metadata"]["resourceVersion"]});
        ("PATCH", path + "/status", json!({"metadata": metadata, "status": status}))
    } else {
        return;
    };
    for _ in 0..200 {
        if matches!(kubelet.call(method, &path, &body).await.code, 200..300 | 404 | 409) {
            return;
        }
        sleep(RETRY).await;
    }
}

fn is_removed_sooner_than_its_spec_says(pod: &Object) -> bool {
    pod["metadata"]["deletionGracePeriodSeconds"].as_u64()
        < pod["spec"]["terminationGracePeriodSeconds"].as_u64()
}

/// The status to report, if it is not the one that the pod has.
fn next_status(pod: &Object) -> Option<Value> {
    if matches!(pod.text("/status/phase"), "Succeeded" | "Failed") {
        return None;
    }
    let now = in_seconds(0);
    let containers =
        Vec::from_iter((0..pod.items("/spec/containers").len()).map(|index| report(pod, index, &now)));
    let has_started = |container: &Value| container["state"]["waiting"].is_null();
    let phase = if containers.iter().all(has_started) { "Running" } else { "Pending" };
    let healthy = containers.iter().all(|container| container["ready"] == true);
    let is_open =
        |gate: &Value| gate["conditionType"].as_str().and_then(|name| pod.condition(name)) == Some(true);
    let ready = healthy && pod.items("/spec/readinessGates").iter().all(is_open);

    let mut conditions = pod.items("/status/conditions").to_vec();
    for (name, holds) in
        [("PodScheduled", true), ("Initialized", true), ("ContainersReady", healthy), ("Ready", ready)]
    {
        if pod.condition(name) != Some(holds) {
            conditions.retain(|condition| condition["type"] != name);
            let status = if holds { "True" } else { "False" };
            conditions.push(json!({"type": name, "status": status, "lastTransitionTime": now}));
        }
    }
    let is_reported = |(index, container): (usize, &Value)| {
        let reported = &pod["status"]["containerStatuses"][index];
        ["state", "ready", "restartCount"].iter().all(|field| reported[field] == container[field])
    };
    if conditions == pod.items("/status/conditions")
        && pod.text("/status/phase") == phase
        && containers.iter().enumerate().all(is_reported)
    {
        return None;
    }

    let mut status = json!({
        "phase": phase, "startTime": pod["status"]["startTime"].as_str().unwrap_or(&now),
        "conditions": conditions, "containerStatuses": containers,
    });
    if containers.iter().any(has_started) && pod.text("/status/podIP").is_empty() {
        let address = next_address();
        status["podIP"] = json!(address);
        status["podIPs"] = json!([{"ip": address}]);
    }
    Some(status)
}

/// One container's status. Only a pod's first container ever exits.
fn report(pod: &Object, index: usize, now: &str) -> Value {
    let container = &pod["spec"]["containers"][index];
    let reported = &pod["status"]["containerStatuses"][index];
    let count = |key| if index == 0 { count_in_annotation(pod, key) } else { 0 };
    let restarts = count(RESTARTS);
    let exit = match &reported["state"]["running"]["startedAt"] {
        Value::Null => reported["state"].clone(),
        start => {
            json!({"terminated": {"exitCode": 0, "reason": "Completed", "startedAt": start, "finishedAt": now}})
        }
    };
    let is_new_run = restarts > reported["restartCount"].as_u64().unwrap_or(0);
    let last_state = if is_new_run { &exit } else { &reported["lastState"] };
    let state = match container["image"].as_str() {
        Some("pending") => json!({"waiting": {"reason": "ImagePullBackOff"}}),
        Some("creating") => json!({"waiting": {"reason": "ContainerCreating"}}),
        _ if count(EXITS) > restarts => exit.clone(),
        _ if reported["state"]["running"].is_object() && !is_new_run => reported["state"].clone(),
        _ => json!({"running": {"startedAt": now}}),
    };
    let runs = state["running"].is_object();
    json!({
        "name": container["name"], "image": container["image"], "imageID": "", "restartCount": restarts,
        "state": state, "lastState": last_state, "started": runs,
        "ready": runs && pod.annotation(FAILS_PROBE).is_none() && container["image"] != "broken",
    })
}

fn count_in_annotation(pod: &Object, key: &str) -> u64 {
    pod.annotation(key).map_or(0, |count| count.parse().expect("a count"))
}

impl Scenario {
    /// The pod's first container exits, and stays down until [`restart_container`](Self::restart_container).
    #[track_caller]
    pub fn stop_container(&self, pod: &Object) {
        let exits = count_in_annotation(&self.get(pod), RESTARTS) + 1;
        self.annotate(pod, EXITS, exits.to_string().as_str());
    }

    /// The pod's first container starts anew. If it ran, no status shows it as down, as with a quick restart.
    #[track_caller]
    pub fn restart_container(&self, pod: &Object) {
        let restarts = count_in_annotation(&self.get(pod), RESTARTS) + 1;
        self.annotate(pod, RESTARTS, restarts.to_string().as_str());
    }
}

/// Addresses in 127.0.0.0/8, from a random start so that two test processes do not share any.
fn next_address() -> Ipv4Addr {
    static NEXT: LazyLock<AtomicU32> =
        LazyLock::new(|| AtomicU32::new(fastrand::u32(0x7f01_0000..0x7ff0_0000)));
    Ipv4Addr::from(NEXT.fetch_add(1, Ordering::Relaxed))
}
