//! What real containers see of Holdfast.

use holdfast_tests::kind::{CONFIG_MAP, DAEMON_SET, KRUISE_DAEMON_SET, POD};
use holdfast_tests::{Kind, Object, eventually, json, require};

use crate::site::{NAME, NODE, STATE, Site, TIMEOUT, container, endless, hooked, pod, protected_pod};

#[test]
fn a_container_leaves_its_service_and_answers_its_hook_before_sigterm() {
    let s = Site::installed(json!({}));
    let sandbox = s.cluster().sandbox();
    let journal = || sandbox.read("journal/events");
    let app = container().with(json!({
        "args": ["serve"],
        "ports": [{"name": "http", "containerPort": 8080}],
        "readinessProbe": {"tcpSocket": {"port": "http"}, "periodSeconds": 1, "failureThreshold": 30},
        "volumeMounts": [{"name": "journal", "mountPath": "/journal"}],
    }));
    let volume = json!({"name": "journal", "hostPath": {"path": sandbox.path("journal"), "type": "DirectoryOrCreate"}});
    let hook = json!({"delay": "1s", "http": {"port": "http", "path": "/cgi-bin/drain", "method": "POST"}});
    let agents = hooked(DAEMON_SET, "agent", hook)
        .with(json!({"spec": {"template": {"spec": {"containers": [app.0], "volumes": [volume]}}}}))
        .with(json!({"spec": {"template": {"metadata": {"labels": {"tier": "agents"}}}}}));
    let service = json!({"spec": {"selector": {"tier": "agents"}, "ports": [{"port": 8080}]}});
    s.create(&Object::new(Kind::new("v1", "Service"), "agent").with(service));
    // The Service's last ready endpoint would stay in it.
    s.run(&pod("standby").labelled("tier", "agents"));
    let agent = s.run_hooked(&agents);
    wait_for_endpoint(&s, &agent, true);

    s.kubectl("rollout restart daemonset/agent").succeeds();
    wait_for_endpoint(&s, &agent, false);
    eventually("the hook is asked again", || require(journal().lines().count() >= 2, journal()));
    s.assert_undisturbed(&agent);
    assert_eq!(s.get(&agent).label(STATE), Some("PreparingDelete"));

    sandbox.write("journal/drained", "");
    s.wait_until_gone(&agent);
    let journal = journal();
    let mut events: Vec<_> = journal.lines().collect();
    events.dedup();
    assert_eq!(events, ["POST 503 Service Unavailable", "POST 200 OK", "SIGTERM"]);
    wait_for_endpoint(&s, &s.wait_for_pod_of(&agents), true);
}

#[track_caller]
fn wait_for_endpoint(s: &Site, pod: &Object, ready: bool) {
    eventually(&format!("the endpoint of {pod} has ready: {ready}"), || {
        let slices = s.list(Kind::new("discovery.k8s.io/v1", "EndpointSlice"), "");
        let mut endpoints = slices.iter().flat_map(|slice| slice.items("/endpoints"));
        let found = endpoints
            .any(|each| each["targetRef"]["uid"] == pod.uid() && each["conditions"]["ready"] == ready);
        require(found, format_args!("{slices:#?}"))
    });
}

#[test]
fn a_protected_pod_survives_a_kubelet_restart_because_its_node_keeps_the_label() {
    let (s, node) = (Site::installed(json!({})), NODE.object());
    let [db, cache] = [protected_pod("db"), pod("cache")].map(|pod| {
        let selector = json!({pod.name(): "here"});
        s.label(&node, pod.name(), "here");
        s.run(&pod.with(json!({"spec": {"nodeSelector": selector}})))
    });
    s.wait_until_guarded(&db);

    let without = |label: &str| json!({"metadata": {"labels": {label: null}}});
    s.try_patch(&node, without("db")).refused(403).saying(&format!("{}/db", s.namespace()));
    s.try_patch(&node, without("cache")).admitted().warning(&format!("{}/cache", s.namespace()));
    s.assert_undisturbed(&cache);

    NODE.restart_kubelet();
    // The unprotected pod shows what the refusal prevented, and that the new kubelet has judged its pods.
    s.wait_until(&cache, "is killed", |pod| pod["status"]["reason"] == "NodeAffinity");
    s.run(&pod("later"));
    s.wait_until(&db, "is Ready", Object::is_ready);
    s.assert_undisturbed(&db);
}

#[test]
fn a_pod_keeps_its_hook_through_a_kubelet_restart() {
    let s = Site::installed(json!({}));
    // A kubelet that starts reports the pod unready until it has probed it often enough.
    let probe = json!({"exec": {"command": ["/busybox", "true"]}, "periodSeconds": 2, "successThreshold": 5});
    let app = container().with(json!({"readinessProbe": probe}));
    let set = hooked(DAEMON_SET, "agent", endless())
        .with(json!({"spec": {"template": {"spec": {"containers": [app.0]}}}}));
    let agent = s.run_hooked(&set);

    NODE.restart_kubelet();

    s.wait_until(&agent, "is reported unready", |pod| pod.condition("ContainersReady") == Some(false));
    s.try_delete(&agent).refused(429).saying("[PodHeld]");
    s.wait_until(&agent, "runs its hook", |pod| pod.label(STATE) == Some("PreparingDelete"));
    s.assert_undisturbed(&agent);
}

#[test]
fn a_new_config_takes_effect_with_no_restart_and_a_bad_one_does_not() {
    let s = Site::installed(json!({}));
    let (db, replicas) = (s.run(&protected_pod("db")), s.wait_for_replicas(2));
    s.wait_until_guarded(&db);
    let every_replica = |part: &str, text: &str| {
        for replica in &replicas {
            eventually(&format!("the {part} of {replica} says {text:?}"), || {
                let body = s.request("GET", &format!("{}/{part}", s.path(replica)), &json!(null)).body;
                require(body.contains(text), body)
            });
        }
    };

    s.deploy("upgrade", json!({"config": {"protect": {"mode": "warn"}}})).succeeds();
    every_replica("log", "the config is reloaded");
    s.dry_run().try_delete(&db).admitted().warning("[PodProtected]");

    s.home
        .patch(&Object::new(CONFIG_MAP, NAME), json!({"data": {"config.yaml": "protect: {mdoe: enforce}"}}));
    every_replica("log", "mdoe");
    s.dry_run().try_delete(&db).admitted().warning("[PodProtected]");
    for replica in &replicas {
        let metrics = s.request("GET", &format!("{}:8080/proxy/metrics", s.path(replica)), &json!(null));
        metrics.admitted().saying("holdfast_config_last_reload_successful 0");
        assert_documented(&metrics.body);
        s.assert_undisturbed(replica);
    }
}

fn assert_documented(metrics: &str) {
    let manual = include_str!("../../docs/monitoring.md");
    for (name, kind) in
        metrics.lines().filter_map(|line| line.strip_prefix("# TYPE holdfast_")?.split_once(' '))
    {
        let row = format!("| `{name}{}` | {kind} |", if kind == "counter" { "_total" } else { "" });
        assert!(manual.contains(&row), "docs/monitoring.md lacks the row {row}");
    }
}

/// deployKF#26.
#[test]
fn uninstalling_with_pods_on_hold_leaves_nothing_behind() {
    let s = Site::installed(json!({"cleanup": {"wait": "5s", "force": true}}));
    let sets = ["deleted", "evicted", "rolled"].map(|name| hooked(DAEMON_SET, name, endless()));
    let [deleted, evicted, rolled] = sets.each_ref().map(|set| s.run_hooked(set));
    let kruise = hooked(KRUISE_DAEMON_SET, "kruise", endless());
    assert!(s.create(&kruise)["spec"]["lifecycle"]["preDelete"].is_object());

    s.try_delete(&deleted).refused(429);
    s.try_evict(&evicted).refused(429);
    s.kubectl("rollout restart daemonset/rolled").succeeds();
    for pod in [&deleted, &evicted, &rolled] {
        s.wait_until(pod, "is out of service", |pod| {
            pod.label(STATE) == Some("PreparingDelete") && !pod.is_ready()
        });
    }

    s.uninstall().succeeds();

    assert_eq!(s.webhooks(), []);
    let kinds = "all,configmaps,secrets,leases,serviceaccounts,roles,rolebindings,poddisruptionbudgets,\
        clusterroles,clusterrolebindings,priorityclasses";
    eventually("no object of Holdfast's is left", || {
        let all = s.home.kubectl(&format!("get {kinds} --output name"));
        let left: Vec<_> = all.succeeds().stdout.lines().filter(|name| name.contains(NAME)).collect();
        require(left.is_empty(), left.join(", "))
    });
    for written in sets.iter().chain([&kruise]) {
        assert_eq!(holdfast_keys(&s.get(written)), holdfast_keys(written));
    }
    assert_eq!(s.get(&kruise)["spec"]["lifecycle"], json!(null));
    // The rollout that was held goes on by itself.
    s.wait_until_gone(&rolled);
    for set in &sets {
        s.wait_for_pod_of(set);
    }
    for pod in s.list(POD, "") {
        assert_eq!(holdfast_keys(&pod), [""; 0], "on {pod}");
    }
    s.assert_undisturbed(&deleted);
    s.assert_undisturbed(&evicted);

    s.kubectl("rollout restart daemonsets.apps").succeeds();
    s.kubectl(&format!("rollout status daemonsets.apps {TIMEOUT}")).succeeds();
    s.wait_until_gone(&deleted);
    s.wait_until_gone(&evicted);
}

fn holdfast_keys(object: &Object) -> Vec<&str> {
    let maps = ["labels", "annotations"].into_iter().filter_map(|map| object["metadata"][map].as_object());
    maps.flat_map(|map| map.keys())
        .map(String::as_str)
        .filter(|key| key.starts_with("holdfast.dev/"))
        .collect()
}
