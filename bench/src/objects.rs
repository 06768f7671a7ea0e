//! Objects with the bulk that an API server gives them: defaults, status and managed fields.

use holdfast_core::config::Config;
use holdfast_core::k8s::names::{EFFECTIVE, HOOKED, IN_SERVICE, PRE_DELETE};
use serde_json::{Map, Value, json};

pub const NAMESPACE: &str = "default";
const TIME: &str = "2026-03-01T12:00:00Z";
const IMAGE: &str = "images.example.test/collector:3.8.1";

pub fn node_name(number: usize) -> String {
    format!("edge-{number:05}")
}

/// A Ready KubeEdge node of 3.5 KB.
pub fn node(number: usize) -> Value {
    let name = node_name(number);
    let room = json!({"cpu": "8", "memory": "16303412Ki", "pods": "110", "ephemeral-storage": "122510984Ki"});
    let condition = |(name, status)| {
        json!({
            "type": name, "status": status, "lastHeartbeatTime": TIME, "lastTransitionTime": TIME,
            "reason": format!("NodeAgentChecked{name}"), "message": format!("the node's agent has checked for {name}"),
        })
    };
    let image = |n: usize| {
        let name = format!("images.example.test/tool-{n}");
        json!({"names": [format!("{name}@sha256:{n:064x}"), format!("{name}:2.{n}")], "sizeBytes": 73_400_320})
    };
    let conditions =
        [("MemoryPressure", "False"), ("DiskPressure", "False"), ("PIDPressure", "False"), ("Ready", "True")];
    json!({
        "apiVersion": "v1", "kind": "Node",
        "metadata": {
            "name": name, "uid": uid(1, number),
            "annotations": {"node.alpha.kubernetes.io/ttl": "30"},
            "labels": {
                "kubernetes.io/arch": "amd64", "kubernetes.io/hostname": name, "kubernetes.io/os": "linux",
                "node-role.kubernetes.io/agent": "", "node-role.kubernetes.io/edge": "",
                "topology.kubernetes.io/zone": format!("store-{}", number / 10),
            },
        },
        "spec": {},
        "status": {
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}, {"type": "Hostname", "address": name}],
            "allocatable": room, "capacity": room, "conditions": conditions.map(condition),
            "images": (0..10).map(image).collect::<Value>(),
            "nodeInfo": {
                "architecture": "amd64", "bootID": uid(2, number), "machineID": uid(3, number), "systemUUID": uid(4, number),
                "containerRuntimeVersion": "containerd://2.1.4", "kernelVersion": "6.12.0", "kubeletVersion": "v1.34.3",
                "operatingSystem": "linux", "osImage": "Linux",
            },
        },
    })
}

pub fn namespace() -> Value {
    let metadata = json!({"name": NAMESPACE, "labels": {"kubernetes.io/metadata.name": NAMESPACE}});
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata, "status": {"phase": "Active"}})
}

/// The owner of every [`pod`], with the default hook in effect.
pub fn daemon_set() -> Value {
    let hook = serde_json::to_string(&Config::default().pre_delete.profiles.get("default")).expect("JSON");
    json!({
        "apiVersion": "apps/v1", "kind": "DaemonSet",
        "metadata": {
            "name": "collector", "namespace": NAMESPACE, "uid": uid(5, 0), "generation": 1,
            "labels": {PRE_DELETE: "default"},
            "annotations": {"deprecated.daemonset.template.generation": "1", EFFECTIVE: hook},
        },
        "spec": {
            "selector": {"matchLabels": {"app": "collector"}},
            "template": {"metadata": {"labels": {"app": "collector"}}, "spec": pod_spec()},
        },
    })
}

pub fn pod_name(number: usize) -> String {
    format!("collector-{number:06}")
}

/// A DaemonSet's pod as its controller creates it.
pub fn new_pod(number: usize) -> Value {
    let mut pod = json!({
        "apiVersion": "v1", "kind": "Pod", "spec": pod_spec(),
        "metadata": {
            "name": pod_name(number), "namespace": NAMESPACE,
            "annotations": {"example.test/metrics-path": "/metrics", "example.test/team": "platform"},
            "labels": {"app": "collector", "controller-revision-hash": "7c9f8d5b64", "pod-template-generation": "1"},
            "ownerReferences": [
                {"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "collector", "uid": uid(5, 0), "controller": true},
            ],
        },
    });
    let owned = json!({"metadata": pod["metadata"], "spec": pod["spec"]});
    pod["metadata"]["managedFields"] = json!([managed("kube-controller-manager", "v1", &owned)]);
    pod
}

/// A running pod of 6 KB.
pub fn pod(number: usize, node: usize) -> Value {
    let condition =
        |name| json!({"type": name, "status": "True", "lastProbeTime": null, "lastTransitionTime": TIME});
    let mut pod = stored(new_pod(number), uid(6, number));
    pod["spec"]["nodeName"] = node_name(node).into();
    pod["status"] = json!({
        "phase": "Running", "qosClass": "Burstable", "startTime": TIME,
        "hostIP": "127.0.0.1", "podIP": "127.0.0.2", "podIPs": [{"ip": "127.0.0.2"}],
        "conditions": (["Initialized", "Ready", "ContainersReady", "PodScheduled"].map(condition)),
        "containerStatuses": [{
            "name": "collector", "image": IMAGE, "imageID": format!("{IMAGE}@sha256:{:064x}", 1),
            "containerID": format!("containerd://{number:064x}"), "ready": true, "started": true,
            "restartCount": 0, "state": {"running": {"startedAt": TIME}}, "lastState": {},
        }],
    });
    let by_kubelet = managed("kubelet", "v1", &json!({"status": pod["status"]}));
    push(&mut pod["metadata"]["managedFields"], by_kubelet);
    pod
}

/// The same, hooked and in service.
pub fn hooked_pod(number: usize, node: usize) -> Value {
    let mut pod = pod(number, node);
    pod["metadata"]["labels"][HOOKED] = "true".into();
    pod["spec"]["readinessGates"] = json!([{"conditionType": IN_SERVICE}]);
    push(&mut pod["status"]["conditions"], json!({"type": IN_SERVICE, "status": "True"}));
    pod
}

/// An ImagePrePullJob's manifest.
pub fn job(nodes: &[String]) -> Value {
    let template = json!({
        "images": [IMAGE, "images.example.test/proxy:1.31"], "nodeNames": nodes,
        "concurrency": 4, "failureTolerate": "0.2", "retryTimes": 2, "timeoutSeconds": 600,
    });
    json!({
        "apiVersion": "operations.kubeedge.io/v1alpha2", "kind": "ImagePrePullJob",
        "metadata": {"name": "warm-up"}, "spec": {"imagePrePullTemplate": template},
    })
}

/// The same as the API server shows it to a validating webhook.
pub fn submitted_job(nodes: &[String]) -> Value {
    let mut job = stored(job(nodes), uid(7, 0));
    let owned = json!({"spec": job["spec"]});
    job["metadata"]["managedFields"] = json!([managed("kubectl", "operations.kubeedge.io/v1alpha2", &owned)]);
    job
}

fn pod_spec() -> Value {
    let variable = |n| json!({"name": format!("OPTION_{n}"), "value": format!("choice-{n}")});
    let toleration = |state| json!({"key": format!("node.kubernetes.io/{state}"), "operator": "Exists", "effect": "NoExecute"});
    json!({
        "containers": [{
            "name": "collector", "image": IMAGE, "imagePullPolicy": "IfNotPresent",
            "args": ["--settings=/settings/collector.toml"], "env": (0..5).map(variable).collect::<Value>(),
            "ports": [{"name": "metrics", "containerPort": 2020, "protocol": "TCP"}],
            "readinessProbe": {
                "httpGet": {"path": "/up", "port": "metrics", "scheme": "HTTP"},
                "failureThreshold": 3, "periodSeconds": 5, "successThreshold": 1, "timeoutSeconds": 1,
            },
            "resources": {"limits": {"memory": "200Mi"}, "requests": {"cpu": "50m", "memory": "100Mi"}},
            "terminationMessagePath": "/dev/termination-log", "terminationMessagePolicy": "File",
            "volumeMounts": [
                {"name": "settings", "mountPath": "/settings"},
                {"name": "account", "mountPath": "/var/run/secrets/kubernetes.io/serviceaccount", "readOnly": true},
            ],
        }],
        "volumes": [
            {"name": "settings", "configMap": {"name": "collector", "defaultMode": 420}},
            {"name": "account", "projected": {"defaultMode": 420, "sources": [
                {"serviceAccountToken": {"expirationSeconds": 3600, "path": "token"}},
                {"configMap": {"name": "kube-root-ca.crt", "items": [{"key": "ca.crt", "path": "ca.crt"}]}},
            ]}},
        ],
        "tolerations": (["not-ready", "unreachable"].map(toleration)),
        "dnsPolicy": "ClusterFirst", "enableServiceLinks": true, "priority": 0, "restartPolicy": "Always",
        "schedulerName": "default-scheduler", "securityContext": {}, "serviceAccountName": "collector",
        "terminationGracePeriodSeconds": 30,
    })
}

fn stored(mut object: Value, uid: String) -> Value {
    object["metadata"]["uid"] = uid.into();
    object["metadata"]["generation"] = 1.into();
    object["metadata"]["creationTimestamp"] = TIME.into();
    object
}

fn managed(manager: &str, api_version: &str, owned: &Value) -> Value {
    json!({
        "manager": manager, "operation": "Update", "apiVersion": api_version, "time": TIME,
        "fieldsType": "FieldsV1", "fieldsV1": field_set(owned),
    })
}

/// The tree of field names by which server-side apply records what a manager owns.
fn field_set(value: &Value) -> Value {
    let keyed = |item: &Value| {
        let key = ["name", "type"].into_iter().find(|key| item[key].is_string())?;
        Some((format!("k:{}", json!({key: item[key]})), field_set(item)))
    };
    Value::Object(match value {
        Value::Object(map) => map.iter().map(|(key, value)| (format!("f:{key}"), field_set(value))).collect(),
        Value::Array(items) => items.iter().filter_map(keyed).collect(),
        _ => Map::new(),
    })
}

fn push(list: &mut Value, item: Value) {
    list.as_array_mut().expect("a list").push(item);
}

pub(crate) fn uid(series: usize, number: usize) -> String {
    format!("{series:08x}-0000-4000-8000-{number:012x}")
}
