//! Pods that are labelled `holdfast.dev/protect`.

use holdfast_tests::kind::{DAEMON_SET, DEPLOYMENT, POD, STATEFUL_SET};
use holdfast_tests::{Object, Reply, Scenario, Tool, User, eventually, in_seconds, json};

pub(crate) const PROTECT: &str = "holdfast.dev/protect";
const REASON: &str = "holdfast.dev/protect-reason";
const UNTIL: &str = "holdfast.dev/protect-until";

pub(crate) fn protected(s: &Scenario, name: &str, node: &Object) -> Object {
    s.pod(name, node).labelled(PROTECT, "true")
}

/// The answers to a delete, a force delete and an eviction.
fn removals(user: &User, pod: &Object) -> [Reply; 3] {
    [user.try_delete(pod), user.try_force_delete(pod), user.try_evict(pod)]
}

#[track_caller]
fn assert_protected(user: &User, pod: &Object) -> Vec<Reply> {
    let replies = removals(user, pod);
    for (reply, code) in replies.iter().zip([403, 403, 429]) {
        reply.refused(code).saying("[PodProtected]");
    }
    replies.into()
}

/// Dry runs, so that the pod is there for each way of removing it.
#[track_caller]
fn assert_free(user: &User, pod: &Object) {
    for reply in removals(&user.dry_run(), pod) {
        reply.admitted();
    }
}

#[test]
fn a_protected_pod_survives_kubectl_until_its_label_is_removed() {
    let s = Scenario::shared();
    let node = s.add_node("node", &[]);
    let pod = s.run(&protected(&s, "db", &node).annotated(REASON, "schema migration"));

    for command in [
        "delete pod db".to_owned(),
        "delete pod db --force --grace-period=0".to_owned(),
        format!("delete --raw /api/v1/namespaces/{}/pods", s.namespace()),
        format!("drain {} --force --disable-eviction", node.name()),
    ] {
        s.kubectl(&command).exits(1).saying("[PodProtected]").saying("schema migration").saying(PROTECT);
        s.assert_alive(&pod);
    }

    s.label(&pod, PROTECT, None);
    s.kubectl("delete pod db").succeeds();
    s.wait_until_gone(&pod);
}

#[test]
fn a_drain_keeps_retrying_and_finishes_once_the_protection_expires() {
    let s = Scenario::shared();
    let node = s.add_node("node", &[]);
    let plain = s.run(&s.pod("web", &node));
    let pod = s.run(&protected(&s, "db", &node).annotated(UNTIL, &in_seconds(3600)));

    let mut drain = s.command(Tool::Kubectl).args(["drain", node.name(), "--force"]).start();
    drain.wait_for_output("[PodProtected]");
    s.wait_until_gone(&plain);
    s.assert_alive(&pod);
    assert!(drain.is_running());

    s.annotate(&pod, UNTIL, in_seconds(2).as_str());
    drain.finish().succeeds().saying("will retry").saying("drained");
    s.wait_until_gone(&pod);
}

/// kubernetes#110169
#[test]
fn evictions_are_refused_admitted_or_not_found() {
    let s = Scenario::shared();
    let node = s.add_node("node", &[]);
    // No waiting: a pod that Holdfast's watch has not seen yet is protected too.
    let (guarded, plain) = (s.create(&protected(&s, "db", &node)), s.create(&s.pod("web", &node)));

    let refusal = s.try_evict(&guarded);
    refusal.refused(429).saying("[PodProtected]");
    assert!(!refusal.headers.contains_key("retry-after"));
    s.try_evict(&plain).admitted().without_warnings();
    s.try_evict(&Object::new(POD, "absent"))
        .refused(404)
        .saying(r#"pods "absent" not found"#)
        .not_saying("webhook");

    s.wait_until_gone(&plain);
    s.assert_alive(&guarded);
}

/// openebs#2431
#[test]
fn a_collection_delete_is_judged_pod_by_pod_and_the_namespace_can_still_be_deleted() {
    let s = Scenario::shared();
    let node = s.add_node("node", &[]);
    let plain = s.run(&s.pod("a-plain", &node));
    let expired = s.run(&protected(&s, "b-expired", &node).annotated(UNTIL, &in_seconds(-60)));
    let guarded = s.run(&protected(&s, "c-guarded", &node));

    s.try_delete_pods("").refused(403).saying("[PodProtected]").saying("c-guarded");
    s.wait_until_gone(&plain);
    s.wait_until_gone(&expired);
    s.assert_alive(&guarded);

    s.delete(&s.own_namespace());
    s.wait_until_gone(&s.own_namespace());
}

#[test]
fn false_is_off_and_any_other_value_protects_with_a_warning() {
    let s = Scenario::shared();
    let node = s.add_node("node", &[]);

    assert_free(&s, &s.run(&s.pod("off", &node).labelled(PROTECT, "false")));
    for (name, value) in [("yes", "yes"), ("capital", "False"), ("empty", "")] {
        for reply in assert_protected(&s, &s.run(&s.pod(name, &node).labelled(PROTECT, value))) {
            reply.warning("[InvalidProtectLabel]");
        }
    }
}

#[test]
fn the_refusal_gives_the_reason_and_the_time_and_an_unreadable_time_keeps_protecting() {
    let s = Scenario::shared();
    let node = s.add_node("node", &[]);
    let pod = |name, until| {
        s.run(&protected(&s, name, &node).annotated(REASON, "backup\n\u{1b}[2J").annotated(UNTIL, until))
    };

    for reply in assert_protected(&s, &pod("future", "2999-01-31T18:00:00Z")) {
        reply.saying("backup").saying("2999-01-31T18:00:00Z").not_saying("\u{1b}").not_saying("backup\n");
    }
    for reply in assert_protected(&s, &pod("unreadable", "after lunch")) {
        assert!(reply.to_string().contains("after lunch"), "{reply}");
    }
    assert_free(&s, &pod("past", "2001-01-31T18:00:00Z"));
}

#[test]
fn a_dry_run_gets_the_same_verdict_and_causes_no_write() {
    let s = Scenario::shared();
    let node = s.add_node("node", &[]);
    let pod = s.run(&protected(&s, "db", &node));

    assert_protected(&s.dry_run(), &pod);
    s.command(Tool::Kubectl)
        .args(["drain", node.name(), "--force", "--dry-run=server"])
        .start()
        .wait_for_output("[PodProtected]");

    assert_eq!(s.get(&pod), pod);
    assert!(s.writes_by_holdfast().is_empty());
}

/// actions-runner-controller#4618
#[test]
fn an_operator_that_deletes_a_protected_pod_is_told_of_the_setting_that_lets_it() {
    let s = Scenario::shared();
    let pod = s.run(&protected(&s, "runner", &s.add_node("node", &[])));
    let operator = s.acting_as("system:serviceaccount:runners:operator", &["system:masters"]);

    operator.try_delete(&pod).refused(403).saying("protect.controllers");
    assert!(!s.try_delete(&pod).refused(403).message().contains("protect.controllers"));
}

#[test]
fn workload_controllers_roll_and_scale_protected_pods() {
    let s = Scenario::shared();
    s.add_nodes(1);
    let label = json!({"spec": {"template": {"metadata": {"labels": {PROTECT: "true"}}}}});

    for kind in [DAEMON_SET, DEPLOYMENT, STATEFUL_SET] {
        let manifest = s.workload(kind, &kind.plural()).with(label.clone());
        let workload = s.create(&manifest);
        assert_protected(&s, &s.wait_for_pods(&workload, 1)[0]);

        s.patch(&workload, manifest.running("example.test/app:2").0);
        let pod = s.wait_for_pods(&workload, 1).remove(0);

        // The garbage collector removes the DaemonSet's pod, and their own controllers remove the others'.
        if kind == DAEMON_SET {
            s.delete(&workload);
        } else {
            s.patch(&workload, json!({"spec": {"replicas": 0}}));
        }
        s.wait_until_gone(&pod);
    }
}

#[test]
fn the_clusters_own_clean_up_always_passes_and_other_accounts_do_not() {
    let s = Scenario::shared();
    let node = s.add_node("node", &[]);
    let pod = s.run(&protected(&s, "db", &node));
    let account = |name: &str| s.acting_as(&format!("system:serviceaccount:{name}"), &[]).dry_run();

    for name in
        ["generic-garbage-collector", "pod-garbage-collector", "node-controller", "namespace-controller"]
    {
        account(&format!("kube-system:{name}")).delete(&pod);
    }
    s.acting_as("system:kube-scheduler", &[]).dry_run().delete(&pod);
    s.acting_as(&format!("system:node:{}", node.name()), &["system:nodes"]).dry_run().delete(&pod);
    assert_free(&s.acting_as(&s.holdfast().username(), &["system:masters"]), &pod);

    let namesake = format!("system:serviceaccount:{}:generic-garbage-collector", s.namespace());
    assert_protected(&s.acting_as(&namesake, &["system:masters"]), &pod);
    let rights =
        json!([{"apiGroups": [""], "resources": ["pods", "pods/eviction"], "verbs": ["delete", "create"]}]);
    assert_protected(&s.user("developer", rights), &pod);
}

#[test]
fn a_no_execute_taint_removes_a_protected_pod() {
    let s = Scenario::shared();
    let node = s.add_node("node", &[]);
    let pod = s.run(&protected(&s, "db", &node));

    s.patch(&node, json!({"spec": {"taints": [{"key": "example.test/failing", "effect": "NoExecute"}]}}));

    s.wait_until_gone(&pod);
}

#[test]
fn finished_pods_mirror_pods_and_pods_whose_node_is_gone_always_pass() {
    let s = Scenario::shared();
    let (node, lost) = (s.add_node("node", &[]), s.add_node("lost", &[]));

    for phase in ["Succeeded", "Failed"] {
        let pod = s.run(&protected(&s, &phase.to_lowercase(), &node));
        s.patch_status(&pod, json!({"phase": phase}));
        assert_free(&s, &pod);
    }
    assert_free(&s, &s.run(&protected(&s, "mirror", &node).annotated("kubernetes.io/config.mirror", "hash")));

    let stranded = s.run(&protected(&s, "stranded", &lost));
    s.delete(&lost);
    eventually("the stranded pod may be evicted", || s.dry_run().try_evict(&stranded).having(201))
        .without_warnings();
    eventually("the stranded pod may be deleted", || s.try_delete(&stranded).having(200)).without_warnings();
}

/// kyverno#3039
#[test]
fn the_last_delete_of_a_terminating_pod_passes_with_holdfast_up_and_down() {
    let s = Scenario::private().replicas(1).start();
    let node = s.add_node("node", &[]);
    let controller = |name| s.acting_as(&format!("system:serviceaccount:kube-system:{name}"), &[]);
    let terminating = |name: &str| {
        let pod = s.run(&protected(&s, name, &node));
        s.cluster().stop_kubelet(&node);
        controller("replicaset-controller").delete(&pod);
        assert!(s.get(&pod).is_terminating());
        pod
    };

    for up in [true, false] {
        if !up {
            s.holdfast().kill();
        }
        for caller in [Some(&controller("pod-garbage-collector")), Some(&*s), None] {
            let pod = terminating("db");
            if let Some(caller) = caller {
                caller.try_force_delete(&pod).admitted();
            }
            s.cluster().start_kubelet(&node);
            s.wait_until_gone(&pod);
        }
    }
}

#[test]
fn the_config_sets_who_is_exempt_where_pods_may_protect_themselves_and_for_how_long() {
    let config = json!({
        "exempt": {"users": ["on-call"], "groups": ["platform"]},
        "protect": {"namespaceSelector": {"matchLabels": {"tier": "production"}}, "maxDuration": "1h"},
    });
    let s = Scenario::private().replicas(1).values(json!({"config": config})).start();
    let node = s.add_node("node", &[]);
    let pod = s.run(&protected(&s, "db", &node));
    assert_free(&s, &pod);

    s.label(&s.own_namespace(), "tier", "production");
    eventually("deletion is refused", || s.dry_run().try_delete(&pod).having(403)).saying("[PodProtected]");
    assert_protected(&s, &pod);
    assert_free(&s.acting_as("on-call", &["system:masters"]), &pod);
    assert_free(&s.acting_as("someone", &["system:masters", "platform"]), &pod);

    let excluded = s.within("kube-system");
    s.label(&Object::new(holdfast_tests::kind::NAMESPACE, "kube-system"), "tier", "production");
    assert_free(&excluded, &excluded.create(&protected(&s, "dns", &node)));

    let old = s.run(&protected(&s, "old", &node).annotated(UNTIL, &in_seconds(3600)));
    s.patch_status(&old, json!({"startTime": in_seconds(-7200)}));
    eventually("the old pod may be evicted", || s.dry_run().try_evict(&old).having(201)).admitted();
    assert_free(&s, &old);

    s.holdfast().reconfigure(json!({"config": {"protect": {"mode": "warn"}}}));
    eventually("deletion is admitted", || s.dry_run().try_delete(&pod).having(200)).warning("[PodProtected]");
    s.try_evict(&pod).admitted().warning("[PodProtected]");
}
