//! Holdfast's matcher against the real scheduler.

use fastrand::Rng;
use holdfast_core::k8s::object::{self as core, Resource};
use holdfast_tests::kind::POD;
use holdfast_tests::{Object, Scenario, Value, eventually, json, require};

use super::requiring;

const SEED: u64 = 1;
const NODES: usize = 8;
const PODS: usize = 240;
const KEYS: [&str; 3] = ["a", "b", "example.test/c"];
/// Among them a leading zero, other notations, and both sides of the largest int64.
const VALUES: [&str; 10] =
    ["", "x", "0", "5", "05", "7", "1e1", "0x7", "9223372036854775807", "9223372036854775808"];

fn pick<'a>(rng: &mut Rng, choices: &[&'a str]) -> &'a str {
    choices[rng.usize(..choices.len())]
}

fn expression(rng: &mut Rng) -> Value {
    let operator = pick(rng, &["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]);
    let count = match operator {
        "In" | "NotIn" => rng.usize(1..=5),
        "Gt" | "Lt" => 1,
        _ => 0,
    };
    let values: Vec<_> = (0..count).map(|_| pick(rng, &VALUES)).collect();
    json!({"key": pick(rng, &KEYS), "operator": operator, "values": values})
}

/// Now and then an empty one.
fn term(rng: &mut Rng, names: &[&str]) -> Value {
    let count = [0, 1, 1, 1, 1, 2][rng.usize(..6)];
    let expressions: Vec<_> = (0..count).map(|_| expression(rng)).collect();
    let field = (rng.u8(..4) == 0).then(|| {
        json!({"key": "metadata.name", "operator": pick(rng, &["In", "NotIn"]), "values": [pick(rng, names)]})
    });
    json!({"matchExpressions": expressions, "matchFields": Vec::from_iter(field)})
}

/// A pod that the scheduler can put on this node or nowhere.
fn candidate(s: &Scenario, name: &str, node: &Object) -> Object {
    let pinned = json!({"nodeName": null, "nodeSelector": {"kubernetes.io/hostname": node.name()}});
    s.pod(name, node).with(json!({"spec": pinned}))
}

fn generated(s: &Scenario, rng: &mut Rng, number: usize, nodes: &[Object]) -> Object {
    let node = &nodes[number % nodes.len()];
    let mut pod = candidate(s, &format!("pod-{number}"), node).labelled("generated", "");
    if rng.u8(..5) == 0 {
        let key = pick(rng, &KEYS);
        let value = node.label(key).filter(|_| rng.bool()).unwrap_or_else(|| pick(rng, &VALUES));
        pod.0["spec"]["nodeSelector"][key] = value.into();
    }
    let names = [node.name(), nodes[rng.usize(..nodes.len())].name()];
    let count = [0, 1, 1, 1, 1, 2, 2, 3][rng.usize(..8)];
    let terms: Vec<_> = (0..count).map(|_| term(rng, &names)).collect();
    if terms.is_empty() { pod } else { pod.with(requiring(terms.into())) }
}

fn holdfast_matches(pod: &Object, node: &Object) -> bool {
    let pod = core::Object::from_json(Resource::Pod, &pod.0.to_string());
    let node = core::Object::from_json(Resource::Node, &node.0.to_string());
    pod.view::<core::Pod>().unwrap().placement.mismatch(&node.meta().name, &node.meta().labels).is_none()
}

#[test]
fn the_matcher_agrees_with_the_scheduler_on_generated_pods_and_nodes() {
    let s = Scenario::shared();
    let mut rng = Rng::with_seed(SEED);
    let add_node = |number| {
        let label = |key| (rng.u8(..4) > 0).then(|| (key, pick(&mut rng, &VALUES)));
        let labels: Vec<_> = KEYS.into_iter().filter_map(label).collect();
        let node = s.add_node(&format!("node-{number}"), &labels);
        // Once this runs, the scheduler knows the node, so a later "no" is about the labels.
        s.run(&candidate(&s, &format!("first-{number}"), &node));
        s.cluster().stop_kubelet(&node);
        node
    };
    let nodes: Vec<_> = (0..NODES).map(add_node).collect();

    for number in 0..PODS {
        s.create(&generated(&s, &mut rng, number, &nodes));
    }
    let pods = eventually("the scheduler has judged every pod", || {
        let pods = s.list(POD, "generated");
        let is_judged = |pod: &&Object| {
            pod.condition("PodScheduled") == Some(true)
                || pod.text("/status/conditions/0/reason") == "Unschedulable"
        };
        let waiting = pods.iter().find(|pod| !is_judged(pod)).cloned();
        require(waiting.is_none(), format_args!("{waiting:?}")).map(|()| pods)
    });
    // The scheduler would go on trying them for as long as the shared cluster runs.
    s.request("DELETE", &format!("/api/v1/namespaces/{}/pods", s.namespace()), &json!(null)).admitted();

    let is_bound = |pod: &Object| !pod.text("/spec/nodeName").is_empty();
    for pod in &pods {
        let name = &pod["spec"]["nodeSelector"]["kubernetes.io/hostname"];
        let node = nodes.iter().find(|node| *name == node.name()).unwrap();
        assert_eq!(holdfast_matches(pod, node), is_bound(pod), "{pod:?}\non {node:?}");
    }
    let bound = pods.iter().filter(|pod| is_bound(pod)).count();
    assert_eq!(pods.len(), PODS);
    assert!((PODS / 4..PODS * 3 / 4).contains(&bound), "a lopsided sample: {bound} of {PODS} fit");
}
