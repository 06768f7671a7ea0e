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

fn ready_node(name: &str, fields: Value) -> Value {
    let status = json!({"conditions": [{"type": "Ready", "status": "True"}]});
    merged(json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}, "status": status}), fields)
}

#[test]
fn a_node_that_holdfast_may_not_run_on_is_no_other_node() {
    let labels = json!({"app.kubernetes.io/name": "holdfast", "app.kubernetes.io/component": "webhook"});
    let spec =
        json!({"nodeSelector": {"pool": "system"}, "tolerations": [{"key": "ours", "operator": "Exists"}]});
    let replica =
        pod("holdfast", json!({"metadata": {"namespace": "holdfast", "labels": labels}, "spec": spec}));
    for (pool, taint, is_alone) in
        [("system", "ours", false), ("system", "gpu", true), ("edge", "ours", true)]
    {
        let taints = json!([{"key": taint, "effect": "NoSchedule"}]);
        let other =
            ready_node("other", json!({"metadata": {"labels": {"pool": pool}}, "spec": {"taints": taints}}));
        let cluster = json!([ready_node("n", json!({})), other, replica]);
        let codes = holdfast_on("explain node/n --snapshot - -o json", cluster.to_string()).codes();
        assert_eq!(codes.contains(&"NoOtherNode".into()), is_alone, "{pool}, {taint}: {codes:?}");
    }
}

/// A DaemonSet with this hook, and its pod on node `n`.
fn agent(name: &str, overrides: Value) -> [Value; 2] {
    let set = json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": {
        "name": name, "labels": {"holdfast.dev/pre-delete": "default"},
        "annotations": {"holdfast.dev/pre-delete-overrides": overrides.to_string()},
    }});
    let owner = json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "name": name, "controller": true});
    let metadata = json!({"labels": {"holdfast.dev/hooked": "true"}, "ownerReferences": [owner]});
    [set, pod(name, json!({"metadata": metadata}))]
}

#[test]
fn a_drains_total_has_its_stages_and_no_end_if_one_wait_has_none() {
    let [first_set, first] = agent("first", json!({"onDrain": "first", "delay": "5s", "timeout": "2m"}));
    let [last_set, last] = agent("last", json!({"onDrain": "last", "delay": "20s", "timeout": "1m"}));
    let mut cluster = vec![ready_node("n", json!({})), first_set, first, last_set, last];
    let explain =
        |cluster: &[Value]| holdfast_on("explain node/n --snapshot -", json!(cluster).to_string()).stdout;

    let said = explain(&cluster);
    assert!(said.contains("In all, the wait is at least 20s and at most 2m,"), "{said}");
    cluster.push(pod("db", json!({"metadata": {"labels": {"holdfast.dev/protect": "true"}}})));
    let said = explain(&cluster);
    assert!(said.contains("at least 20s and has no latest end"), "{said}");
}

#[test]
fn time_left_is_the_latest_end_of_a_wait_whose_deadline_keeps_moving() {
    let now = jiff::Timestamp::from_second(jiff::Timestamp::now().as_second()).unwrap();
    let after = |seconds| now + jiff::SignedDuration::from_secs(seconds);
    let hold = json!({"version": 1, "requestedBy": "ada", "via": "drain", "since": now, "deadline": after(40), "waitingFor": "otherPods"});
    let marks = json!({"labels": {"holdfast.dev/state": "DeleteRequested"}, "annotations": {"holdfast.dev/hold": hold.to_string()}});
    let [set, shipper] = agent("shipper", json!({"onDrain": "last"}));
    let shipper = merged(shipper, json!({"metadata": marks}));
    let until = |labels: Value, annotations: Value| {
        let node = ready_node(
            "n",
            json!({"metadata": {"annotations": annotations}, "spec": {"unschedulable": true}}),
        );
        let cluster = json!([node, set, shipper, pod("web", json!({"metadata": {"labels": labels}}))]);
        let report = holdfast_on("status --snapshot - -o json", cluster.to_string()).json();
        Vec::from_iter(report["items"].as_array().unwrap().iter().map(|item| item["until"].clone()))
    };
    let protected = json!({"holdfast.dev/protect": "true"});

    assert_eq!(until(json!({}), json!({})), [json!(after(40))]);
    assert_eq!(until(protected.clone(), json!({})), [json!(after(3600)), Value::Null]);
    assert_eq!(
        until(protected, json!({"holdfast.dev/release-at": after(600)})),
        [json!(after(600)), json!(after(600))]
    );
}

#[test]
fn among_many_budgets_and_pods_each_pod_meets_its_own() {
    let mut cluster = vec![ready_node("n", json!({}))];
    for number in 0..80 {
        let (name, tier) = (
            format!("app-{number:02}"),
            json!({"key": "tier", "operator": "In", "values": [number.to_string()]}),
        );
        let labels = json!({"team": "shop", "app": name, "tier": number.to_string()});
        let selector = match number % 4 {
            0 | 1 => json!({"matchLabels": {"team": "shop", "app": name}}),
            _ => json!({"matchExpressions": [tier]}),
        };
        cluster.push(pod(&name, json!({"metadata": {"labels": labels}})));
        cluster.push(json!({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget",
            "metadata": {"name": name}, "spec": {"selector": selector, "maxUnavailable": number % 2}}));
    }

    let said = holdfast_on("explain node/n --snapshot -", json!(cluster).to_string()).stdout;

    for number in 0..80 {
        let full = format!(
            "app-{number:02} has no room for pod default/app-{number:02}: it needs 1 Ready pod(s) and has 1"
        );
        assert_eq!(said.contains(&full), number % 2 == 0, "{number}: {said}");
    }
    assert_eq!(said.matches("[BudgetFull]").count(), 40);
}
