//! The nodes, pods, workloads and jobs that scenarios are made of.

use serde_json::{Value, json};

use crate::kind::{NODE, POD};
use crate::{Kind, Object, Running, Scenario, Tool, eventually, in_seconds, require};

const SCENARIO_LABEL: &str = "example.test/scenario";
const NOT_READY_TAINT: &str = "node.kubernetes.io/not-ready";
const IMAGE: &str = "example.test/app:1";

impl Scenario {
    /// The label that this scenario's nodes have, and no others.
    pub fn node_selector(&self) -> Value {
        json!({SCENARIO_LABEL: self.namespace()})
    }

    /// Adds a Ready node called [`name(suffix)`](Self::name), with a simulated kubelet.
    #[track_caller]
    pub fn add_node(&self, suffix: &str, labels: &[(&str, &str)]) -> Object {
        let name = self.name(suffix);
        let room = json!({"cpu": "32", "memory": "64Gi", "pods": "250"});
        let node = Object::new(NODE, &name)
            .with(json!({
                "metadata": {"labels": self.node_selector()},
                "status": {"capacity": room, "allocatable": room, "conditions": readiness(true)},
            }))
            .labelled("kubernetes.io/hostname", &name)
            .labelled("kubernetes.io/os", "linux")
            // A kubelet sets this too. The node controller would add it a moment later, in the middle of a test.
            .labelled("beta.kubernetes.io/os", "linux");
        self.cluster().start_kubelet(&node);
        self.create(&labels.iter().fold(node, |node, (key, value)| node.labelled(key, value)))
    }

    /// Adds `node-1` to `node-COUNT`.
    pub fn add_nodes(&self, count: usize) -> Vec<Object> {
        (1..=count).map(|number| self.add_node(&format!("node-{number}"), &[])).collect()
    }

    /// Adds a node that KubeEdge takes for one of its own.
    #[track_caller]
    pub fn add_edge_node(&self, suffix: &str) -> Object {
        self.add_node(suffix, &[("node-role.kubernetes.io/edge", "")])
    }

    /// A node that is not Ready takes no new pods, and its kubelet does nothing.
    #[track_caller]
    pub fn set_ready(&self, node: &Object, ready: bool) {
        self.cluster().stop_kubelet(node);
        let stored = self.patch_status(node, json!({"conditions": readiness(ready)}));
        let mut taints = stored.items("/spec/taints").to_vec();
        taints.retain(|taint| taint["key"] != NOT_READY_TAINT);
        taints.extend((!ready).then(|| json!({"key": NOT_READY_TAINT, "effect": "NoSchedule"})));
        self.patch(node, json!({"spec": {"taints": taints}}));
        if ready {
            self.cluster().start_kubelet(node);
        }
    }

    /// The marker pods on a node.
    #[track_caller]
    pub fn markers(&self, node: &Object) -> Vec<Object> {
        let mut markers = self.within(self.holdfast().namespace()).list(POD, "holdfast.dev/marker");
        markers.retain(|marker| marker.text("/spec/nodeName") == node.name());
        markers
    }

    /// Starts `kubectl drain --ignore-daemonsets`.
    pub fn drain(&self, node: &Object) -> Running<'_> {
        self.command(Tool::Kubectl).words("drain --ignore-daemonsets").args([node.name()]).start()
    }

    #[track_caller]
    pub fn set_cordoned(&self, node: &Object, is_cordoned: bool) -> Object {
        self.patch(node, json!({"spec": {"unschedulable": is_cordoned}}))
    }

    /// The manifest of a pod that is bound to a node.
    pub fn pod(&self, name: &str, node: &Object) -> Object {
        let containers = json!([{"name": "app", "image": IMAGE}]);
        Object::new(POD, name).with(json!({"spec": {"nodeName": node.name(), "containers": containers}}))
    }

    /// Creates a pod and waits until it is Ready.
    #[track_caller]
    pub fn run(&self, pod: &Object) -> Object {
        self.wait_until(&self.create(pod), "is Ready", Object::is_ready)
    }

    /// The manifest of a DaemonSet of either kind, a Deployment or a StatefulSet. Its pods have the label
    /// `app: NAME`, declare port 8080, and keep to this scenario's nodes.
    pub fn workload(&self, kind: Kind, name: &str) -> Object {
        let container =
            json!({"name": "app", "image": IMAGE, "ports": [{"name": "http", "containerPort": 8080}]});
        Object::new(kind, name).with(json!({"spec": {
            "selector": {"matchLabels": {"app": name}},
            "template": {
                "metadata": {"labels": {"app": name}},
                "spec": {"nodeSelector": self.node_selector(), "containers": [container]},
            },
        }}))
    }

    /// The pods of a [`workload`](Self::workload), by name.
    #[track_caller]
    pub fn pods_of(&self, workload: &Object) -> Vec<Object> {
        self.list(POD, &format!("app={}", workload.name()))
    }

    /// Waits until a workload has exactly `count` pods, all Ready and running its template's image.
    #[track_caller]
    pub fn wait_for_pods(&self, workload: &Object, count: usize) -> Vec<Object> {
        let image = self.get(workload).text("/spec/template/spec/containers/0/image").to_owned();
        eventually(&format!("{workload} has {count} Ready pods of {image}"), || {
            let pods = self.pods_of(workload);
            let current = |pod: &Object| {
                pod.is_ready() && !pod.is_terminating() && pod.text("/spec/containers/0/image") == image
            };
            require(pods.len() == count && pods.iter().all(current), format_args!("{pods:#?}")).map(|()| pods)
        })
    }

    /// The manifest of a prepull job of any kind, valid apart from `fields`. Those go beside the images:
    /// `nodeNames` or `labelSelector` for KubeEdge, and `selector` for OpenKruise.
    pub fn job(&self, kind: Kind, suffix: &str, fields: Value) -> Object {
        let spec = |base: Value| Object(base).with(fields.clone()).0;
        let spec = match kind.name {
            "ImagePrePullJob" => json!({"imagePrePullTemplate": spec(json!({"images": [IMAGE]}))}),
            "NodeUpgradeJob" => spec(json!({"version": "v1.21.0"})),
            "ConfigUpdateJob" => spec(json!({"updateFields": {"modules.edged.maxPods": "50"}})),
            "ImagePullJob" => spec(json!({"image": IMAGE, "completionPolicy": {"type": "Always"}})),
            "ImageListPullJob" => spec(json!({"images": [IMAGE], "completionPolicy": {"type": "Always"}})),
            other => panic!("{other} is not a prepull job"),
        };
        Object::new(kind, &self.name(suffix)).with(json!({"spec": spec}))
    }

    /// The manifest of a prepull job of any kind that names these nodes.
    pub fn job_for(&self, kind: Kind, suffix: &str, nodes: &[&str]) -> Object {
        let kruise = kind.group_and_version().0 == "apps.kruise.io";
        self.job(
            kind,
            suffix,
            if kruise { json!({"selector": {"names": nodes}}) } else { json!({"nodeNames": nodes}) },
        )
    }
}

fn readiness(ready: bool) -> Value {
    json!([{"type": "Ready", "status": if ready { "True" } else { "False" }, "lastTransitionTime": in_seconds(0)}])
}
