//! Large set-ups that the load tests and the benchmark share.

use std::thread;

use serde_json::{Value, json};

use crate::kind::{DAEMON_SET, NODE, POD};
use crate::{Object, Reply, Scenario, eventually, require};

impl Scenario {
    /// Adds `node-0` and so on, with the label `disk=ssd` and no kubelet, and returns their paths. The first of
    /// each `group` has a protected pod of its own name that needs that label.
    pub fn add_fleet(&self, count: usize, group: usize) -> Vec<String> {
        let node = |number| Object::new(NODE, &format!("node-{number}")).labelled("disk", "ssd");
        in_parallel(count, |number| {
            let node = self.create(&node(number));
            if number % group == 0 {
                let pod = self.pod(node.name(), &node).labelled("holdfast.dev/protect", "true");
                self.create(&pod.with(json!({"spec": {"nodeSelector": {"disk": "ssd"}}})));
            }
        });
        (0..count).map(|number| self.path(&node(number))).collect()
    }

    /// Adds running pods that Holdfast has nothing to do with, in another namespace and on nodes of their own.
    pub fn add_other_pods(&self, count: usize) {
        let other = self.sibling();
        let nodes = other.add_nodes(count.div_ceil(100));
        in_parallel(count, |number| {
            _ = other.create(&other.pod(&format!("other-{number}"), &nodes[number / 100]))
        });
        let pending = format!("{}?limit=1&fieldSelector=status.phase%3DPending", POD.path(other.namespace()));
        eventually("they all run", || {
            let list = other.request("GET", &pending, &Value::Null).admitted().object();
            require(list.items("/items").is_empty(), "some are pending")
        });
    }

    /// The manifest of a DaemonSet with the default profile, and these fields overridden.
    pub fn hooked(&self, name: &str, overrides: Value) -> Object {
        self.workload(DAEMON_SET, name)
            .labelled("holdfast.dev/pre-delete", "default")
            .annotated("holdfast.dev/pre-delete-overrides", &overrides.to_string())
    }

    /// Adds nodes and a hooked DaemonSet, with this `rollingUpdate`, and returns it and its Ready pods.
    pub fn run_hooked(&self, nodes: usize, overrides: Value, rolling_update: Value) -> (Object, Vec<Object>) {
        in_parallel(nodes, |number| _ = self.add_node(&format!("node-{number}"), &[]));
        let strategy = json!({"spec": {"updateStrategy": {"rollingUpdate": rolling_update}}});
        let set = self.create(&self.hooked("agent", overrides).with(strategy));
        self.wait_until(&set, "is available", |set| set["status"]["numberAvailable"] == nodes);
        let pods = self.wait_for_pods(&set, nodes);
        (set, pods)
    }

    /// Hooked pods that may all prepare at once, and a DaemonSet whose pods their hooks wait for.
    pub fn run_hooked_with_dependents(&self, nodes: usize) -> (Vec<Object>, Object) {
        let name = self.name("client");
        let hook = json!({"delay": "0s", "dependents": {"matchLabels": {"app": name}}, "maxConcurrent": nodes, "timeout": "1h", "removeAfterHook": false});
        let pods = self.run_hooked(nodes, hook, json!({})).1;
        let clients = self.create(&self.workload(DAEMON_SET, &name));
        self.wait_until(&clients, "is available", |set| set["status"]["numberAvailable"] == nodes);
        (pods, clients)
    }

    /// Replaces all of a DaemonSet's pods. Only a rollout that stalls runs out of time, and not one that is slow.
    pub fn roll_out(&self, set: &Object, pods: usize) {
        let restarted = json!({"metadata": {"annotations": {"restarted": crate::sandbox::unique("r")}}});
        let generation =
            self.patch(set, json!({"spec": {"template": restarted}}))["metadata"]["generation"].clone();
        for updated in (0..=pods).rev().step_by(10).collect::<Vec<_>>().into_iter().rev() {
            self.wait_until(set, &format!("has {updated} new pods"), |set| {
                let status = &set["status"];
                status["observedGeneration"] == generation
                    && status["updatedNumberScheduled"].as_u64().unwrap_or(0) >= updated as u64
                    && (updated < pods || status["numberAvailable"] == pods)
            });
        }
    }

    pub fn evict_at_once(&self, pods: &[Object]) -> Vec<Reply> {
        let eviction = |pod: &Object| {
            let body =
                json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod.name()}});
            (format!("{}/eviction", self.path(pod)), body)
        };
        self.cluster().send_at_once("POST", &pods.iter().map(eviction).collect::<Vec<_>>())
    }
}

fn in_parallel(count: usize, work: impl Fn(usize) + Sync) {
    const THREADS: usize = 8;
    let work = &work;
    thread::scope(|scope| {
        for first in 0..THREADS {
            scope.spawn(move || (first..count).step_by(THREADS).for_each(work));
        }
    });
}
