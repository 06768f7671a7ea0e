//! Drainers that keep to the order of Karpenter's `terminator.go` and of the cluster autoscaler's `drain.go`.

use std::thread;

use holdfast_tests::kind::POD;

use super::drains::{drained, let_go, slow_pod};
use super::*;

const KARPENTERS_TAINT: &str = "karpenter.sh/disrupted";

fn taint(s: &Scenario, node: &Object, key: &str) {
    s.patch(node, json!({"spec": {"taints": [{"key": key, "effect": "NoSchedule"}]}}));
}

fn pods_on(s: &Scenario, node: &Object) -> Vec<Object> {
    s.list(POD, "").into_iter().filter(|pod| node_of(pod) == node.name()).chain(s.markers(node)).collect()
}

fn is_of_a_daemon_set(pod: &Object) -> bool {
    pod["metadata"]["ownerReferences"][0]["kind"] == "DaemonSet"
}

/// It lists again and again, and evicts a tier only when those before it are empty.
fn karpenter(s: &Scenario, node: &Object) {
    taint(s, node, KARPENTERS_TAINT);
    let tolerates = |pod: &Object| {
        let mut all = pod.items("/spec/tolerations").iter();
        all.any(|it| (it["key"].is_null() || it["key"] == KARPENTERS_TAINT) && it["effect"] != "NoExecute")
    };
    let tier =
        |pod: &Object| (pod.text("/spec/priorityClassName").starts_with("system-"), is_of_a_daemon_set(pod));
    eventually("Karpenter has drained the node", || {
        let mut pods = pods_on(s, node);
        pods.retain(|pod| !tolerates(pod) && pod["status"]["phase"] != "Failed");
        let first = pods.iter().map(tier).min();
        for pod in pods.iter().filter(|pod| Some(tier(pod)) == first && !pod.is_terminating()) {
            _ = s.try_evict(pod);
        }
        require(pods.is_empty(), format_args!("{pods:#?}"))
    });
}

/// It lists once, and evicts all at once. A new pod that is not a DaemonSet's would end the scale-down.
fn cluster_autoscaler(s: &Scenario, node: &Object) {
    let before = pods_on(s, node);
    taint(s, node, "ToBeDeletedByClusterAutoscaler");
    s.set_cordoned(node, true);
    let mut pods = pods_on(s, node);
    for new in pods.iter().filter(|pod| before.iter().all(|old| old.uid() != pod.uid())) {
        for key in ["daemonset-pod", "enable-ds-eviction"] {
            assert_eq!(new.annotation(&format!("cluster-autoscaler.kubernetes.io/{key}")), Some("true"));
        }
    }
    eventually("the autoscaler has evicted every pod", || {
        pods.retain(|pod| s.try_evict(pod).code == 429);
        require(pods.is_empty(), format_args!("{pods:#?}"))
    });
}

#[test]
fn both_autoscalers_end_with_each_hook_run_once_and_after_the_other_pods() {
    let tolerant = json!([{"operator": "Exists"}]);
    for (drainer, tolerations) in [
        (karpenter as fn(&Scenario, &Object), json!(null)),
        (karpenter, tolerant),
        (cluster_autoscaler, json!(null)),
    ] {
        let s = Scenario::shared();
        let node = s.add_node("node", &[]);
        let set = drained(&s, "last", json!({}))
            .with(json!({"spec": {"template": {"spec": {"tolerations": tolerations}}}}));
        let shipper = start(&s, &set, std::slice::from_ref(&node)).remove(0);
        let (app, recorder) = (slow_pod(&s, "app", &node, json!({})), s.record_pods());

        thread::scope(|scope| {
            let draining = scope.spawn(|| drainer(&s, &node));
            stays_at_step(&s, &shipper, "otherPods");
            let_go(&s, &app);
            stays_at_step(&s, &shipper, "handlers");
            assert!(!draining.is_finished());
            finish(&s, &shipper);
        });

        let moments = recorder.moments();
        assert_eq!(history::states(&moments, &shipper), [REQUESTED, PREPARING, READY]);
    }
}

#[test]
fn last_does_not_wait_for_pods_that_karpenter_evicts_later_or_never() {
    let s = Scenario::shared();
    let node = s.add_node("node", &[]);
    let shipper = start(&s, &drained(&s, "last", json!({})), std::slice::from_ref(&node)).remove(0);
    let critical = slow_pod(&s, "critical", &node, json!({"priorityClassName": "system-cluster-critical"}));
    let tolerant = slow_pod(
        &s,
        "tolerant",
        &node,
        json!({"tolerations": [{"key": KARPENTERS_TAINT, "operator": "Exists"}]}),
    );

    thread::scope(|scope| {
        scope.spawn(|| karpenter(&s, &node));
        wait_for_step(&s, &shipper, "handlers");
        s.assert_alive(&critical);
        finish(&s, &shipper);
        let_go(&s, &critical);
    });

    s.assert_alive(&tolerant);
}
