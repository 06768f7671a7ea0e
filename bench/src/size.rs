//! The cluster that the stand-in API server makes up.

use holdfast_bench::objects;
use holdfast_tests::{Entry, Object};
use serde_json::{Value, json};

#[derive(Clone, Copy)]
pub(crate) struct Size {
    pub(crate) nodes: usize,
    pub(crate) pods: usize,
    /// How many of the pods are hooked.
    pub(crate) hooked: usize,
}

impl Size {
    pub(crate) fn of_nodes(nodes: usize) -> Self {
        Self { nodes, pods: 0, hooked: 0 }
    }

    pub(crate) fn entries(self) -> impl Iterator<Item = Entry> {
        let hooked = Entry::new("pods", || objects::hooked_pod(0, 0));
        let plain = Entry::new("pods", || plain_pod(0, 0));
        let pods = (0..self.pods).map(move |number| {
            let (node, is_hooked) = (number % self.nodes, number < self.hooked);
            let (like, make) = if is_hooked {
                (&hooked, objects::hooked_pod as fn(_, _) -> _)
            } else {
                (&plain, plain_pod as _)
            };
            like.sibling(objects::pod_name(number), objects::node_name(node), move || make(number, node))
        });
        let nodes = (0..self.nodes).map(|number| Entry::new("nodes", move || objects::node(number)));
        let others =
            [Entry::new("namespaces", objects::namespace), Entry::new("daemonsets", objects::daemon_set)];
        nodes.chain(others).chain(pods)
    }
}

/// A pod of some other workload.
fn plain_pod(number: usize, node: usize) -> Value {
    let mut pod = objects::pod(number, node);
    pod["metadata"]["labels"] = json!({"app": "shop"});
    pod["metadata"]["ownerReferences"][0]["kind"] = "ReplicaSet".into();
    pod
}

pub(crate) const TEMPLATE_HASH: &str = "7c9f8d5b64";

/// Deployments that have opted in, in one namespace, each with this many hooked pods.
pub(crate) fn deployments(count: usize, pods_each: usize, nodes: usize) -> impl Iterator<Item = Entry> {
    let pod = move |number| Entry::new("pods", move || deployments_pod(number, pods_each, nodes));
    let deployments =
        (0..count).map(move |number| Entry::new("deployments", move || deployment(number, pods_each)));
    deployments.chain((0..count * pods_each).map(pod))
}

pub(crate) fn deployment(number: usize, pods: usize) -> Value {
    let name = format!("app-{number}");
    let fields = json!({
        "kind": "Deployment", "metadata": {"name": name, "uid": name}, "status": {"replicas": pods},
        "spec": {"replicas": pods, "selector": {"matchLabels": {"app": name}}},
    });
    Object(objects::daemon_set()).with(fields).0
}

/// `number` counts through the pods of all Deployments.
pub(crate) fn deployments_pod(number: usize, pods_each: usize, nodes: usize) -> Value {
    let (app, mut pod) = (format!("app-{}", number / pods_each), objects::hooked_pod(number, number % nodes));
    let owner = &mut pod["metadata"]["ownerReferences"][0];
    (owner["kind"], owner["name"]) = ("ReplicaSet".into(), format!("{app}-{TEMPLATE_HASH}").into());
    Object(pod).with(json!({"metadata": {"labels": {"app": app, "pod-template-hash": TEMPLATE_HASH}}})).0
}
