//! A failing API server, a failing leader, and input past the limits.

mod leader;
mod limits;
mod outages;
mod scale;
mod watches;

use holdfast_tests::kind::{IMAGE_PRE_PULL_JOB, NODE};
use holdfast_tests::{Object, Replica, Reply, Scenario, eventually, json, require};

/// The answer to a dry run of a job for this node.
fn try_job(s: &Scenario, node: &str) -> Reply {
    s.dry_run().try_create(&s.job_for(IMAGE_PRE_PULL_JOB, "job", &[node]))
}

#[track_caller]
fn wait_for_cached_nodes(replica: &Replica, count: u32) {
    eventually(&format!("{} knows {count} nodes", replica.name()), || {
        let cached = replica.metric("holdfast_cache_objects", &[("feed", "nodes")]);
        require(cached == Some(count.into()), format_args!("{cached:?}"))
    });
}

/// The manifest of a Ready edge node with no kubelet.
pub(crate) fn edge_node(name: &str) -> Object {
    let status = json!({"conditions": [{"type": "Ready", "status": "True"}]});
    Object::new(NODE, name).labelled("node-role.kubernetes.io/edge", "").with(json!({"status": status}))
}

/// The manifest of a job, for tests that have no cluster.
pub(crate) fn job_naming(nodes: &[impl AsRef<str>]) -> Object {
    let nodes: Vec<_> = nodes.iter().map(AsRef::as_ref).collect();
    let template = json!({"images": ["example.test/app:1"], "nodeNames": nodes});
    Object::new(IMAGE_PRE_PULL_JOB, "job").with(json!({"spec": {"imagePrePullTemplate": template}}))
}

fn absent_nodes(count: usize) -> Vec<String> {
    (0..count).map(|number| format!("absent-{number}")).collect()
}
