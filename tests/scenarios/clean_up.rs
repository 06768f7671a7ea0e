//! Whatever in Kubernetes deletes pods passes the guards, with Holdfast up and down.

use holdfast_tests::kind::{CLUSTER_ROLE, CLUSTER_ROLE_BINDING, DAEMON_SET};
use holdfast_tests::{Kind, Object, Scenario, Tool, Value, eventually, in_seconds, json};

use crate::protect::protected;

/// The controllers that this API server's own bootstrap policy lets delete pods.
fn controllers_that_delete_pods(s: &Scenario) -> Vec<String> {
    let has =
        |list: &Value, item| list.as_array().is_some_and(|all| all.iter().any(|x| x == item || x == "*"));
    let deletes_pods = |rule: &Value| has(&rule["resources"], "pods") && has(&rule["verbs"], "delete");
    let roles = s.list(CLUSTER_ROLE, "kubernetes.io/bootstrapping=rbac-defaults");
    let roles = roles.iter().filter(|role| role.items("/rules").iter().any(deletes_pods));
    roles.filter_map(|role| role.name().strip_prefix("system:controller:")).map(str::to_owned).collect()
}

#[test]
fn every_controller_that_may_delete_pods_passes_with_holdfast_up_and_down() {
    let s = Scenario::private().replicas(1).start();
    let node = s.add_node("node", &[]);
    let pod = s.run(&protected(&s, "db", &node));
    let agent = s.create(&s.workload(DAEMON_SET, "agent").labelled("holdfast.dev/pre-delete", "default"));
    let hooked = s.wait_for_pods(&agent, 1).remove(0);
    eventually("the pod is held", || s.dry_run().try_delete(&hooked).having(429)).saying("[PodHeld]");
    let account =
        |name: &str| s.acting_as(&format!("system:serviceaccount:kube-system:{name}"), &["system:masters"]);
    let mut controllers = controllers_that_delete_pods(&s);
    assert!(controllers.len() >= 10, "{controllers:?}");
    // The first has a role only behind a feature gate, and the last is OpenYurt's.
    let others =
        ["device-taint-eviction-controller", "kube-scheduler", "yurt-manager-node-life-cycle-controller"];
    controllers.extend(others.map(String::from));

    for refusal in [403, 500] {
        if refusal == 500 {
            s.holdfast().kill();
        }
        for name in &controllers {
            account(name).dry_run().delete(&pod);
        }
        for name in others {
            account(name).dry_run().delete(&hooked);
        }
        account("descheduler").try_delete(&pod).refused(refusal);

        for (status, reason, passes) in [
            ("True", "PreemptionByScheduler", true),
            ("True", "DeletionByTaintManager", true),
            ("True", "DeletionByDeviceTaintManager", true),
            ("True", "DeletionByPodGC", true),
            ("True", "EvictionByEvictionAPI", false),
            ("False", "PreemptionByScheduler", false),
        ] {
            // The disruption controller resets the condition once it is two minutes old.
            let condition = json!({
                "type": "DisruptionTarget", "status": status, "reason": reason, "lastTransitionTime": in_seconds(0),
            });
            s.patch_status(&pod, json!({"conditions": [condition]}));
            let caller = account("second-scheduler").dry_run();
            let reply = caller.try_delete(&pod);
            assert_eq!(reply.code, if passes { 200 } else { refusal }, "{condition}: {reply}");
            // No match condition sees the pod of an eviction, so Holdfast itself answers this one.
            if refusal == 403 {
                assert_eq!(caller.try_evict(&pod).code, if passes { 201 } else { 429 }, "{condition}");
            }
        }
    }
}

#[test]
fn a_second_scheduler_preempts_a_protected_pod_with_holdfast_up_and_down() {
    let s = Scenario::private().replicas(1).start();
    let account = format!("system:serviceaccount:{}:scheduler", s.namespace());
    for role in ["system:kube-scheduler", "system:volume-scheduler"] {
        s.create(&Object::new(CLUSTER_ROLE_BINDING, &format!("second-{role}")).with(json!({
            "roleRef": {"kind": "ClusterRole", "name": role}, "subjects": [{"kind": "User", "name": account}],
        })));
    }
    let config = json!({
        "apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration",
        "clientConnection": {"kubeconfig": s.acting_as(&account, &[]).kubeconfig()},
        "leaderElection": {"leaderElect": false},
        "profiles": [{"schedulerName": "second"}],
    });
    let config = s.cluster().sandbox().write("second-scheduler.json", config.to_string());
    let _scheduler = s.command(Tool::Scheduler).args(["--config", &config, "--secure-port=0"]).start();
    let urgent = Object::new(Kind::new("scheduling.k8s.io/v1", "PriorityClass"), "urgent");
    s.create(&urgent.with(json!({"value": 1000})));
    let container = json!({"name": "app", "image": "app", "resources": {"requests": {"cpu": "20"}}});
    let large = json!({"spec": {"containers": [container]}});

    for name in ["up", "down"] {
        let node = s.add_node(name, &[]);
        let victim = s.run(&protected(&s, &format!("victim-{name}"), &node).with(large.clone()));
        if name == "down" {
            s.holdfast().kill();
        }

        s.run(&s.pod(name, &node).with(large.clone()).with(json!({"spec": {
            "nodeName": null, "schedulerName": "second", "priorityClassName": "urgent",
        }})));

        s.wait_until_gone(&victim);
    }
}
