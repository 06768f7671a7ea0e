//! The harness keeps the promises that the other scenarios rest on.

use std::time::Duration;

use holdfast_tests::kind::{CONFIG_MAP, DAEMON_SET, POD};
use holdfast_tests::{Calls, Fault, Object, Proxy, Scenario, Tool, holds_for, json, require};

#[test]
fn simulated_kubelets_report_pods_as_real_ones_do() {
    let s = Scenario::shared();
    let node = s.add_node("node", &[]);

    let healthy = s.run(&s.pod("healthy", &node));
    let broken = s.create(&s.pod("broken", &node).running("broken"));
    let pending = s.create(&s.pod("pending", &node).running("pending"));
    let gated = s.create(
        &s.pod("gated", &node).with(json!({"spec": {"readinessGates": [{"conditionType": "a.test/b"}]}})),
    );
    let [broken, pending, gated] = [broken, pending, gated]
        .map(|pod| s.wait_until(&pod, "is reported unready", |pod| pod.condition("Ready") == Some(false)));
    assert_eq!(
        [&broken, &pending, &gated].map(|pod| pod.text("/status/phase")),
        ["Running", "Pending", "Running"]
    );
    assert!(healthy.text("/status/podIP").starts_with("127."));
    assert_ne!(healthy["status"]["podIP"], gated["status"]["podIP"]);

    s.patch_status(&gated, json!({"conditions": [{"type": "a.test/b", "status": "True"}]}));
    s.wait_until(&gated, "is Ready", Object::is_ready);

    s.set_ready(&node, false);
    s.delete(&healthy);
    holds_for(Duration::from_secs(1), "the pod stays", || s.try_get(&healthy).having(200).map(drop));
    s.set_ready(&node, true);
    s.wait_until_gone(&healthy);
    let last = s.writes().into_iter().rfind(|write| write.name == "healthy").unwrap();
    assert_eq!((last.verb.as_str(), last.user), ("delete", format!("system:node:{}", node.name())));
}

#[test]
fn the_recorder_sees_each_step_of_a_rollout() {
    let s = Scenario::shared();
    s.add_nodes(4);
    let budget = json!({"spec": {"updateStrategy": {"rollingUpdate": {"maxUnavailable": 2}}}});
    let manifest = s.workload(DAEMON_SET, "agent").with(budget);
    let agent = s.create(&manifest);
    s.wait_for_pods(&agent, 4);

    let recorder = s.record_pods();
    s.patch(&agent, manifest.running("example.test/app:2").0);
    s.wait_for_pods(&agent, 4);

    let moments = recorder.moments();
    assert_eq!(moments.iter().filter(|moment| moment.deleted).count(), 4);
    let available =
        moments.iter().map(|at| at.pods.iter().filter(|pod| pod.is_ready() && !pod.is_terminating()).count());
    assert!(matches!(available.min(), Some(2 | 3)));
}

#[test]
fn a_user_has_the_given_rights_and_no_more() {
    let s = Scenario::shared();
    let reader = s.user("reader", json!([{"apiGroups": [""], "resources": ["pods"], "verbs": ["list"]}]));

    assert_eq!(reader.list(POD, ""), []);
    reader.kubectl("get secrets").exits(1).saying("Forbidden").saying(&s.name("reader"));
}

#[test]
fn the_proxy_injects_each_fault() {
    let s = Scenario::shared();
    let proxy = Proxy::start(s.cluster());
    s.create(&Object::new(CONFIG_MAP, "first"));
    // kubectl sends no credentials over plain HTTP, so the anonymous user may read this namespace's ConfigMaps.
    s.kubectl("create role reader --verb=list,watch --resource=configmaps").succeeds();
    s.kubectl("create rolebinding reader --role=reader --user=system:anonymous").succeeds();
    let kubectl = |query: &str| {
        let path = format!("/api/v1/namespaces/{}/configmaps{query}", s.namespace());
        s.command(Tool::Kubectl).args(["--server", &proxy.url(), "get", "--raw", &path]).start()
    };
    let inject = |fault| proxy.inject(Calls::to("/configmaps"), fault);

    let fault = proxy.inject(Calls::to("/configmaps").first(1), Fault::Status(500));
    kubectl("").finish().exits(1).saying("injected fault");
    kubectl("").finish().succeeds().saying("first");
    fault.lift();

    let fault = inject(Fault::Corrupt { name: "first".into(), fields: json!({"data": 7}) });
    kubectl("").finish().succeeds().saying(r#""data":7"#);
    fault.lift();

    let fault = inject(Fault::Cut);
    kubectl("").finish().exits(1).saying("unexpected EOF");
    fault.lift();

    let fault = inject(Fault::Hold);
    let mut watch = kubectl("?watch=1&resourceVersion=0");
    fault.wait_for_hits(1);
    assert!(watch.is_running() && watch.output().is_empty());
    fault.lift();
    watch.wait_for_output("first");

    let fault = inject(Fault::Stall);
    s.create(&Object::new(CONFIG_MAP, "second"));
    fault.wait_for_hits(1);
    holds_for(Duration::from_millis(500), "it is silent", || {
        require(!watch.output().contains("second"), "an event")
    });
    fault.lift();
    watch.wait_for_output("second");

    let _fault = inject(Fault::Expire);
    watch.finish().saying(r#""code":410"#);
    assert_eq!(proxy.count(&Calls::to("/configmaps").watches()), 1);
}

#[test]
fn the_api_server_serves_consistent_reads_from_its_watch_cache_unless_it_or_its_etcd_is_too_old() {
    let s = Scenario::shared();
    s.list(holdfast_tests::kind::POD, "app=any");

    let version = |tool| s.command(tool).words("--version").run().stdout;
    let is_too_old = version(holdfast_tests::Tool::Etcd).contains("3.4.16")
        || version(holdfast_tests::Tool::ApiServer).contains("v1.30.");
    let metrics = s.request("GET", "/metrics", &json!(null));
    let has_served = metrics.admitted().body.contains("apiserver_watch_cache_consistent_read_total{");
    assert_eq!(has_served, !is_too_old);
}
