//! What the reports say about a snapshot.

use serde_json::{Value, json};

use crate::{Ran, holdfast, holdfast_on};

#[test]
fn check_shows_findings_at_their_lines_and_the_patch_as_a_diff() {
    holdfast("check -f manifests.yaml --snapshot cluster.yaml")
        .exits(1)
        .prints(include_str!("expected/check.txt"));
}

#[test]
fn explain_says_why_a_drain_is_stuck_and_what_to_do() {
    holdfast("explain node/worker-1 --snapshot cluster.yaml")
        .exits(1)
        .prints(include_str!("expected/explain.txt"));
    let empty = holdfast("explain node/edge-1 --snapshot cluster.yaml");
    empty.exits(0).prints("Draining node edge-1 would go through: it has no pods.\n");
}

#[test]
fn audit_lists_what_is_wrong_in_one_namespace_or_all() {
    holdfast("audit --snapshot cluster.yaml").exits(1).prints(include_str!("expected/audit.txt"));
    assert_eq!(
        holdfast("audit -n logging --snapshot cluster.yaml -o json").exits(1).codes(),
        ["GateMissing", "HookMissing"]
    );
    holdfast("audit -n other --snapshot cluster.yaml").exits(0);
}

#[test]
fn audit_finds_orphans() {
    let workflow = json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "Workflow",
        "metadata": {"name": "flow"}, "status": {"phase": "Succeeded"}});
    let owner =
        json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "Workflow", "name": "flow", "controller": true});
    let labels = json!({"workflows.argoproj.io/component": "agent"});
    let metadata = json!({"creationTimestamp": "2020-01-01", "labels": labels, "ownerReferences": [owner]});
    let agent = pod("agent", json!({"metadata": metadata}));
    assert_eq!(on("audit", &[workflow, agent]).exits(1).codes(), ["OrphanedPod"]);
}

#[test]
fn status_has_the_documented_fields() {
    let hold = json!({"version": 1, "requestedBy": "ada", "via": "eviction", "waitingFor": "http",
        "since": "2020-01-01T00:00:00Z", "deadline": "2020-01-01T00:05:00Z"});
    let held = pod(
        "a",
        json!({"metadata": {
            "labels": {"holdfast.dev/state": "PreparingDelete"}, "annotations": {"holdfast.dev/hold": hold.to_string()},
        }}),
    );
    let entry = json!({
        "namespace": "default", "pod": "a", "node": "n", "state": "PreparingDelete", "requestedBy": "ada",
        "via": "eviction", "since": hold["since"], "until": hold["deadline"],
        "waitingFor": "the pod to answer the HTTP hook",
    });
    holdfast_on("status -n default --snapshot -", held.to_string()).prints(
        "POD   NODE   STATE             REQUESTED BY     TIME LEFT   WAITING FOR\n\
         a     n      PreparingDelete   ada (eviction)   overdue     the pod to answer the HTTP hook\n",
    );
    assert_eq!(on("status", &[held]).exits(0).json(), json!({"items": [entry]}));
}

#[test]
fn a_folder_is_searched_and_its_files_are_named() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::create_dir(folder.path().join("jobs")).unwrap();
    std::fs::write(folder.path().join("jobs/a.YML"), crate::fixture("manifests.yaml")).unwrap();
    std::fs::write(folder.path().join("README.md"), "# Not a manifest").unwrap();
    let ran = holdfast(&format!("check -f {} --snapshot cluster.yaml", folder.path().display()));
    assert!(ran.exits(1).stdout.contains("jobs/a.YML:11: refusal [NodeNotFound]"), "{ran:#?}");
}

#[test]
fn a_written_node_keeps_kubernetes_own_labels_and_loses_the_others() {
    let check = |labels: Value| {
        let node =
            json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "worker-1", "labels": labels}});
        holdfast_on("check -f - --snapshot cluster.yaml -o json", node.to_string())
    };
    assert!(check(json!({"disk": "ssd"})).exits(0).codes().is_empty());
    assert_eq!(check(json!({})).exits(1).codes(), ["PodDoomed"]);
}

#[test]
fn a_pod_whose_node_is_left_out_says_so() {
    let protected = pod("a", json!({"metadata": {"labels": {"holdfast.dev/protect": "true"}}}));
    let ran = holdfast_on("explain pod/a --snapshot -", protected.to_string());
    assert!(ran.exits(0).stdout.contains("its node n does not exist, so no guard applies"), "{ran:#?}");
}

#[test]
fn a_drain_takes_room_from_budgets_as_the_api_server_does() {
    let budget = |name: &str, spec: Value| {
        let base = json!({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget",
            "metadata": {"name": name}, "spec": {"selector": {}}});
        merged(base, json!({"spec": spec}))
    };
    let (ready, unready, pending) = (json!(null), json!({"phase": "Running"}), json!({"phase": "Pending"}));
    let lenient = json!({"minAvailable": 2, "unhealthyPodEvictionPolicy": "AlwaysAllow"});
    for (budgets, status_of_b, expected) in [
        (vec![json!({"maxUnavailable": 2})], &ready, "a admitted, b admitted"),
        (vec![json!({"minAvailable": "50%"})], &ready, "b held, a admitted"),
        (vec![json!({"maxUnavailable": 0, "selector": null})], &ready, "a admitted, b admitted"),
        (vec![json!({"minAvailable": 1})], &unready, "a held, b admitted"),
        (vec![json!({"minAvailable": 2})], &unready, "a held, b held"),
        (vec![lenient], &unready, "a held, b admitted"),
        (vec![json!({"minAvailable": 2})], &pending, "a held, b admitted"),
        (vec![json!({}), json!({})], &ready, "a refused, b refused"),
    ] {
        let mut objects = vec![pod("a", json!({})), pod("b", json!({"status": status_of_b}))];
        objects.extend(budgets.iter().zip(["x", "y"]).map(|(spec, name)| budget(name, spec.clone())));
        assert_eq!(verdicts(&on("explain node/n", &objects)), expected, "{budgets:?} {status_of_b}");
    }
}

#[test]
fn a_drain_skips_stops_and_waits_as_kubectl_does() {
    let lost = json!([{"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "gone", "controller": true}]);
    let scratch = json!({"volumes": [{"name": "tmp", "emptyDir": {}}]});
    let bare = json!({"ownerReferences": null});
    for (fields, verdict, codes) in [
        (json!({"metadata": {"annotations": {"kubernetes.io/config.mirror": "1"}}}), "a skipped", &[][..]),
        (json!({"metadata": {"ownerReferences": lost}}), "a refused", &["PodUnmanaged"]),
        (json!({"metadata": bare, "spec": scratch}), "a refused", &["PodUnmanaged", "PodHasLocalData"]),
        (json!({"metadata": bare, "spec": scratch, "status": {"phase": "Succeeded"}}), "a admitted", &[]),
        (
            json!({"metadata": {"deletionTimestamp": "2020-01-01", "finalizers": ["a/b"]}}),
            "a held",
            &["PodLingers"],
        ),
    ] {
        let ran = on("explain node/n", &[pod("a", fields)]);
        assert!(verdicts(&ran) == verdict && ran.codes() == codes, "{ran:#?}");
    }
    let down = json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "n"},
        "status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}});
    assert_eq!(on("explain node/n", &[down, pod("a", json!({}))]).exits(1).codes(), ["PodLingers"]);
}

fn merged(mut base: Value, fields: Value) -> Value {
    json_patch::merge(&mut base, &fields);
    base
}

/// A ReplicaSet's pod on the node `n`.
fn pod(name: &str, fields: Value) -> Value {
    let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web", "controller": true});
    let metadata = json!({"name": name, "ownerReferences": [owner]});
    merged(
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"nodeName": "n"}}),
        fields,
    )
}

/// The JSON report on a snapshot of the node `n` and these objects.
fn on(line: &str, objects: &[Value]) -> Ran {
    let node = json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "n"}});
    holdfast_on(&format!("{line} --snapshot - -o json"), format!("{node}\n{}", json!(objects)))
}

fn verdicts(ran: &Ran) -> String {
    let report = ran.json();
    let rows =
        report["items"].as_array().unwrap().iter().map(|item| format!("{} {}", item["pod"], item["verdict"]));
    rows.collect::<Vec<_>>().join(", ").replace('"', "")
}
