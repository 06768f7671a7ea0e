//! Changes to node labels that running pods depend on.

mod changes;
mod scheduler;
mod settings;

use holdfast_tests::{Object, Reply, User, Value, json};

const DOOMED: &str = "[PodDoomed]";

/// A patch that sets labels, or removes those that are null.
fn labels(labels: Value) -> Value {
    json!({"metadata": {"labels": labels}})
}

fn try_relabel(user: &User, node: &Object, changes: Value) -> Reply {
    user.try_patch(node, labels(changes))
}

fn needing_ssd(pod: Object) -> Object {
    pod.with(json!({"spec": {"nodeSelector": {"disk": "ssd"}}}))
}

/// A pod's spec that requires one of these node selector terms.
fn requiring(terms: Value) -> Value {
    let required = json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}});
    json!({"spec": {"affinity": {"nodeAffinity": required}}})
}

fn term(key: &str, operator: &str, values: &[&str]) -> Value {
    json!({"matchExpressions": [{"key": key, "operator": operator, "values": values}]})
}
