//! Drainers that keep to the order of Karpenter's `terminator.go` and of the cluster autoscaler's `drain.go`.

use std::thread;

use holdfast_tests::kind::POD;

use super::drains::{drained, let_go, slow_pod};
use super::*;

const KARPENTERS_TAINT: &str = "karpenter.sh/disrupted";
pub(super) const AUTOSCALERS_TAINT: &str = "ToBeDeletedByClusterAutoscaler";
const DO_NOT_DISRUPT: &str = "karpenter.sh/do-not-disrupt";

pub(super) fn taint(s: &Scenario, node: &Object, key: &str) {
    let value = (key == AUTOSCALERS_TAINT).then(|| Timestamp::now().as_second().to_string());
    s.patch(node, json!({"spec": {"taints": [{"key": key, "value": value, "effect": "NoSchedule"}]}}));
}

fn pods_on(s: &Scenario, node: &Object) -> Vec<Object> {
    s.list(POD, "").into_iter().filter(|pod| node_of(pod) == node.name()).chain(s.markers(node)).collect()
}

/// To Karpenter and the descheduler any owner counts, not only the controller.
fn is_of_a_daemon_set(pod: &Object) -> bool {
    pod.items("/metadata/ownerReferences")
        .iter()
        .any(|it| it["kind"] == "DaemonSet" && it["apiVersion"] == "apps/v1")
}

/// Karpenter's `IsReschedulable`: the pods for which it looks for another node, or launches one.
fn needs_a_node(pod: &Object) -> bool {
    !pod.is_terminating() && pod["status"]["phase"] != "Failed" && !is_of_a_daemon_set(pod)
}

/// It lists again and again, and evicts a tier only when those before it are empty.
fn karpenter(s: &Scenario, node: &Object) {
    let planned = pods_on(s, node);
    taint(s, node, KARPENTERS_TAINT);
    let tolerates = |pod: &Object| {
        let mut all = pod.items("/spec/tolerations").iter();
        all.any(|it| (it["key"].is_null() || it["key"] == KARPENTERS_TAINT) && it["effect"] != "NoExecute")
    };
    let tier =
        |pod: &Object| (pod.text("/spec/priorityClassName").starts_with("system-"), is_of_a_daemon_set(pod));
    eventually("Karpenter has drained the node", || {
        let mut pods = pods_on(s, node);
        assert!(
            pods.iter().all(|pod| !needs_a_node(pod) || is_among(pod, &planned)),
            "it would launch a node"
        );
        pods.retain(|pod| !tolerates(pod) && pod["status"]["phase"] != "Failed");
        let first = pods.iter().map(tier).min();
        for pod in pods.iter().filter(|pod| Some(tier(pod)) == first && !pod.is_terminating()) {
            if pod.annotation(DO_NOT_DISRUPT).is_none() {
                _ = s.try_evict(pod);
            }
        }
        require(pods.is_empty(), format_args!("{pods:#?}"))
    });
}

/// It lists once, and evicts all at once. A new pod that is not a DaemonSet's would end the scale-down.
fn cluster_autoscaler(s: &Scenario, node: &Object) {
    let before = pods_on(s, node);
    taint(s, node, AUTOSCALERS_TAINT);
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
    // Karpenter asks for the marker only once the other pods have gone.
    for (drainer, tolerations, step) in [
        (karpenter as fn(&Scenario, &Object), json!(null), None),
        (karpenter, tolerant, None),
        (cluster_autoscaler, json!(null), Some("otherPods")),
    ] {
        let s = Scenario::shared();
        let node = s.add_node("node", &[]);
        let set = drained(&s, "last", json!({}))
            .with(json!({"spec": {"template": {"spec": {"tolerations": tolerations}}}}));
        let shipper = start(&s, &set, std::slice::from_ref(&node)).remove(0);
        let (app, recorder) = (slow_pod(&s, "app", &node, json!({})), s.record_pods());

        thread::scope(|scope| {
            let draining = scope.spawn(|| drainer(&s, &node));
            s.wait_until(&app, "is evicted", Object::is_terminating);
            s.wait_until(&shipper, "waits for the other pod", |pod| hold(pod)["waitingFor"] == json!(step));
            holds_for(A_WHILE, "its hook has not begun", || require(!has_begun(&s.get(&shipper)), "it has"));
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

#[test]
fn last_waits_for_a_do_not_disrupt_pod_as_karpenter_does() {
    let s = Scenario::shared();
    let node = s.add_node("node", &[]);
    let set = hooked(&s, DAEMON_SET, json!({"onDrain": "last", "timeout": "2s"}));
    let shipper = start(&s, &set, std::slice::from_ref(&node)).remove(0);
    let job = s.run(&s.pod("job", &node).annotated(DO_NOT_DISRUPT, "true"));

    thread::scope(|scope| {
        scope.spawn(|| karpenter(&s, &node));
        let marker = super::drains::wait_for_markers(&s, &node, true).remove(0);
        s.try_evict(&marker).refused(429);
        super::last::outlasts_its_timeout(&s, &shipper);
        s.delete(&job);
    });

    assert!(s.events_for(&shipper, "DrainOrderLost").is_empty());
    s.wait_for_event(&shipper, "HookFinished");
}

#[test]
fn the_descheduler_leaves_the_marker_of_a_cordoned_node_alone_and_to_karpenter_that_node_is_empty() {
    let s = Scenario::shared();
    let node = s.add_node("node", &[]);
    let shipper = start(&s, &drained(&s, "first", json!({})), std::slice::from_ref(&node)).remove(0);
    s.set_cordoned(&node, true);
    let marker = super::drains::wait_for_markers(&s, &node, true).remove(0);

    pods_on(&s, &node).iter().filter(|pod| !is_of_a_daemon_set(pod)).for_each(|pod| _ = s.try_evict(pod));

    holds_for(A_WHILE, "no hook is asked for", || require(is_in_service(&s.get(&shipper)), "one is"));
    assert!(!pods_on(&s, &node).iter().any(needs_a_node));
    assert_eq!(controller(&marker), "PodTemplate");
    let owner = s.get(&s.holdfast().rendered(DAEMON_SET)[0]);
    assert_eq!(owner["status"]["desiredNumberScheduled"], 0);
}

#[test]
fn under_the_autoscaler_last_leaves_its_hook_half_the_time_however_slow_the_other_pods_are() {
    let values = json!({"config": {"preDelete": {"autoscalerTimeout": "10s"}}});
    let s = Scenario::private().replicas(1).values(values).start();
    let node = s.add_node("node", &[]);
    let set = hooked(&s, DAEMON_SET, json!({"onDrain": "last", "delay": "1s"}));
    let shipper = start(&s, &set, std::slice::from_ref(&node)).remove(0);
    let (app, recorder) = (slow_pod(&s, "app", &node, json!({})), s.record_pods());

    cluster_autoscaler(&s, &node);

    assert!(s.wait_for_event(&shipper, "DrainOrderLost").text("/message").contains(app.name()));
    let moments = recorder.moments();
    assert_eq!(history::states(&moments, &shipper), [REQUESTED, PREPARING, READY]);
    let waiting =
        moments.iter().map(|it| &it.pod).rfind(|pod| hold(pod)["waitingFor"] == "otherPods").unwrap();
    assert_eq!(time(waiting, "deadline"), time(waiting, "since") + Duration::from_secs(5));
}

#[test]
fn a_pod_that_is_made_again_on_a_node_that_lingers_raises_no_alarm() {
    let s = Scenario::shared();
    let nodes = s.add_nodes(2);
    let set = hooked(&s, DAEMON_SET, json!({"onDrain": "first"}))
        .with(json!({"spec": {"template": {"spec": {"tolerations": [{"operator": "Exists"}]}}}}));
    let pods = start(&s, &set, &nodes);
    cluster_autoscaler(&s, &nodes[0]);
    s.wait_until_gone(&pods[0]);
    s.wait_for_pods(&set, 2);

    s.delete(&nodes[0]);
    s.delete(&nodes[1]);

    s.wait_for_event(&set, "HookSkipped");
    holds_for(A_WHILE, "only the node with no drain is reported", || {
        let events = s.events_for(&set, "HookSkipped");
        require(
            events.len() == 1 && events[0].text("/message").contains(pods[1].name()),
            format_args!("{events:?}"),
        )
    });
}
