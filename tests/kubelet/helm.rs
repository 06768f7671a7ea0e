//! The chart's life cycle.

use holdfast_tests::kind::DEPLOYMENT;
use holdfast_tests::{Command, Kind, Object, RealNode, Tool, eventually, json, require};

use crate::site::{NAME, Site, TIMEOUT, protected_pod};

#[test]
fn helm_3_installs_upgrades_twice_and_rolls_back() {
    life_cycle(Tool::Helm3);
}

#[test]
fn helm_4_installs_upgrades_twice_and_rolls_back() {
    life_cycle(Tool::Helm4);
}

/// k8s-metadata-injection#733.
fn life_cycle(helm: Tool) {
    let s = Site::new(helm);
    let db = s.run(&protected_pod("db"));
    let working_webhooks = || {
        s.wait_until_guarded(&db);
        eventually("the replicas have completed the entries", || {
            let entries = s.webhooks();
            let trusting = entries.iter().all(|entry| !entry.text("/clientConfig/caBundle").is_empty());
            let mut standby = entries.iter().filter(|entry| entry.text("/name").starts_with("standby."));
            let are_off = standby.all(|entry| entry.0.to_string().contains("replaced-by-its-copy"));
            let lists_namespace = entries.iter().any(|entry| {
                entry.text("/name").starts_with("guarded-evictions.") && entry["rules"].is_array()
            });
            require(trusting && are_off && lists_namespace, format_args!("{entries:#?}")).map(|()| entries)
        })
    };
    let template = || s.home.get(&Object::new(DEPLOYMENT, NAME))["spec"]["template"].clone();

    s.deploy("install", json!({})).succeeds();
    let (first_webhooks, first_template) = (working_webhooks(), template());

    s.deploy("upgrade", json!({"log": {"format": "text"}})).succeeds();
    assert_ne!(template(), first_template);
    assert_eq!(working_webhooks(), first_webhooks);

    // This takes away entries, a whole configuration and rights, which the rollback has to bring back.
    let fewer_rules = json!({"prepull": {"mode": "disabled"}, "preDelete": {"mode": "disabled"}});
    s.deploy("upgrade", json!({"log": {"format": "text"}, "config": fewer_rules})).succeeds();
    assert!(working_webhooks().len() < first_webhooks.len());

    s.helm(&format!("rollback {NAME} 1 --wait {TIMEOUT}")).run().succeeds();
    assert_eq!(template(), first_template);
    assert_eq!(working_webhooks(), first_webhooks);
    s.assert_undisturbed(&db);

    s.uninstall().succeeds();
    assert_eq!(s.webhooks(), []);
    eventually("nothing is guarded", || s.try_delete(&db).having(200)).admitted();
}

#[test]
fn two_renders_are_the_same_bytes() {
    for helm in [Tool::Helm3, Tool::Helm4] {
        let s = Site::new(helm);
        let render = || s.helm("template holdfast charts/holdfast --dry-run=server").run();
        let (first, second) = (render(), render());
        first.succeeds().saying("kind: ValidatingWebhookConfiguration").not_saying("caBundle:");
        assert_eq!(first.stdout, second.stdout);
    }
}

#[test]
fn a_bad_value_fails_the_install_with_its_path_before_anything_is_created() {
    for helm in [Tool::Helm3, Tool::Helm4] {
        let s = Site::new(helm);
        for (values, path, fault) in [
            (json!({"image": {"tga": "1"}}), "'/image'", "'tga' not allowed"),
            (json!({"replicaCount": "two"}), "'/replicaCount'", "want integer"),
            (json!({"config": {"protect": {"mdoe": "warn"}}}), "'/config/protect'", "'mdoe' not allowed"),
            (json!({"config": {"exempt": {"users": "me"}}}), "'/config/exempt/users'", "want array"),
        ] {
            s.deploy("install", values).exits(1).saying(path).saying(fault);
        }
        s.helm(&format!("status {NAME}")).run().exits(1).saying("not found");
        s.home.try_get(&Object::new(DEPLOYMENT, NAME)).refused(404);
        assert_eq!(s.webhooks(), []);
    }
}

#[test]
fn helm_test_passes_only_when_it_and_the_api_server_reach_a_replica() {
    let s = Site::installed(json!({}));
    let test = || s.helm(&format!("test {NAME} --logs {TIMEOUT}")).run();
    test().exits(1).saying("cannot reach");

    // With no kube-proxy, the Service's name has to lead straight to an endpoint, as a headless one's does.
    let slices = s.home.list(Kind::new("discovery.k8s.io/v1", "EndpointSlice"), "");
    let endpoint = slices[0].text("/endpoints/0/addresses/0");
    let mut dns = Command::of(s.cluster().sandbox(), "dnsmasq")
        .words("--no-daemon --conf-file=/dev/null --no-resolv --no-hosts --bind-interfaces --local=/#/")
        .args([format!("--listen-address={}", RealNode::DNS)])
        .args([format!("--host-record={NAME}.{NAME}.svc.cluster.local,{endpoint}")])
        .start();
    dns.wait_for_output("started");
    assert!(dns.is_running(), "{}", dns.output());
    test().succeeds().saying("Succeeded").saying("the API server reaches Holdfast");

    // As a wrong `networkPolicy.webhookFrom` does.
    let nft = |line: &str| Command::of(s.cluster().sandbox(), "nft").words(line);
    let rules = "table ip reviews {\n chain output {\n type filter hook output priority 0; tcp dport 8443 drop\n }\n}\n";
    nft("--file -").stdin(rules).run().succeeds();
    let cut_off = test();
    nft("delete table ip reviews").run().succeeds();
    cut_off.exits(1).saying("did not reach Holdfast").saying("failed calling webhook");

    s.kubectl(&format!("delete validatingwebhookconfiguration {NAME}")).succeeds();
    test().exits(1).saying("its webhook configurations are missing");
}

/// cert-manager#3113.
#[test]
fn on_the_host_network_other_ports_work_and_a_rollout_does_not_stall() {
    let s = Site::new(Tool::Helm4);
    s.enforce_pod_security("privileged");
    let values = json!({"hostNetwork": true, "replicaCount": 1, "ports": {"webhook": 9443, "admin": 9080}});
    s.deploy("install", values).succeeds();
    let db = s.run(&protected_pod("db"));
    s.wait_until_guarded(&db);

    let old = s.wait_for_replicas(1).remove(0);
    assert_eq!(old["status"]["podIP"], RealNode::ADDRESS);
    assert_eq!(old["spec"]["dnsPolicy"], "ClusterFirstWithHostNet");
    let ports: Vec<_> = old.items("/spec/containers/0/ports").iter().map(|port| &port["hostPort"]).collect();
    assert_eq!(ports, [9443, 9080]);

    s.home.kubectl(&format!("rollout restart deployment/{NAME}")).succeeds();
    s.wait_until_gone(&old);
    s.wait_for_replicas(1);
    s.wait_until_guarded(&db);
}
