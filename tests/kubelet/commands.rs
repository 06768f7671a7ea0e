//! `exec` hooks in real containers.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use holdfast_tests::kind::{DAEMON_SET, DEPLOYMENT, EVENT, POD};
use holdfast_tests::{Kind, Object, Value, eventually, holds_for, json, require};

use crate::site::{NAME, NODE, STATE, Site, container, hooked};

fn site() -> Site {
    Site::installed(
        json!({"exec": {"allNamespaces": true}, "config": {"preDelete": {"kinds": ["DaemonSet", "Deployment"]}}}),
    )
}

fn script(line: &str) -> Value {
    json!(["/busybox", "sh", "-c", line])
}

/// A workload whose second container, which is its default one, shares the journal with the test.
fn journalled(s: &Site, kind: Kind, hook: Value) -> Object {
    let app = container()
        .with(json!({"args": ["serve"], "volumeMounts": [{"name": "journal", "mountPath": "/journal"}]}));
    let folder = s.cluster().sandbox().path(s.namespace());
    let spec = json!({
        "containers": [container().with(json!({"name": "proxy"})).0, app.0],
        "volumes": [{"name": "journal", "hostPath": {"path": folder, "type": "DirectoryOrCreate"}}],
    });
    let metadata = json!({"annotations": {"kubectl.kubernetes.io/default-container": "app"}});
    let hook = Object(json!({"delay": "0s"})).with(hook);
    hooked(kind, "agent", hook.0).with(json!({"spec": {"template": {"metadata": metadata, "spec": spec}}}))
}

fn journal(s: &Site) -> Vec<String> {
    s.cluster().sandbox().read(&format!("{}/events", s.namespace())).lines().map(String::from).collect()
}

#[track_caller]
fn wait_for_line(s: &Site, line: &str, count: usize) {
    eventually(&format!("the journal has {line:?} {count} times"), || {
        let lines = journal(s);
        require(lines.iter().filter(|it| *it == line).count() >= count, format_args!("{lines:?}"))
    });
}

/// In KiB. The cluster has a PID namespace of its own, so these are all its replicas.
fn peaks_of_memory() -> Vec<u64> {
    let processes = std::fs::read_dir("/proc").unwrap().flatten();
    let statuses = processes.filter_map(|it| std::fs::read_to_string(it.path().join("status")).ok());
    let peak = |status: String| status.split_once("VmHWM:")?.1.split_whitespace().next()?.parse().ok();
    statuses.filter(|status| status.starts_with("Name:\tholdfast\n")).filter_map(peak).collect()
}

#[test]
fn a_command_is_repeated_until_it_succeeds_before_sigterm_and_taken_back_if_the_pod_stays() {
    let s = site();
    let exec = json!({
        "command": script("echo $(HOLDFAST_REASON) >> /journal/events; [ -e /journal/drained ] || exit 7"),
        "cancel": {"command": script("echo resumed >> /journal/events")},
    });
    let set = journalled(&s, DAEMON_SET, json!({"exec": exec}));
    let agent = s.run_hooked(&set);

    s.try_delete(&agent).refused(429);
    wait_for_line(&s, "delete", 2);
    s.cli("status").succeeds().saying("the hook's command to succeed (last error: exit code 7)");
    assert!(s.get(&agent).annotation("holdfast.dev/hold").unwrap().contains(r#""waitingFor":"exec""#));
    s.label(&set, "holdfast.dev/pre-delete", None);
    wait_for_line(&s, "resumed", 1);
    s.wait_until(&set, "has no marks", |set| set.annotation("holdfast.dev/pre-delete-effective").is_none());

    s.label(&set, "holdfast.dev/pre-delete", "default");
    s.wait_until(&agent, "is hooked", |pod| pod.label("holdfast.dev/hooked").is_some());
    s.kubectl("rollout restart daemonset/agent").succeeds();
    wait_for_line(&s, "rollout", 2);
    s.assert_undisturbed(&agent);
    s.cluster().sandbox().write(&format!("{}/drained", s.namespace()), "");
    s.wait_until_gone(&agent);

    let mut lines = journal(&s);
    lines.dedup();
    assert_eq!(lines, ["delete", "resumed", "rollout", "termination", "SIGTERM"]);
}

#[test]
fn a_change_of_leader_in_mid_command_loses_nothing() {
    let s = site();
    let line = "echo began >> /journal/events; until [ -e /journal/drained ]; do /busybox sleep 0.2; done";
    let set = journalled(&s, DAEMON_SET, json!({"exec": {"command": script(line)}}));
    let agent = s.run_hooked(&set);
    s.kubectl("rollout restart daemonset/agent").succeeds();
    wait_for_line(&s, "began", 1);

    let lease = s.home.get(&Object::new(Kind::new("coordination.k8s.io/v1", "Lease"), NAME));
    let leader =
        s.replicas().into_iter().find(|it| lease.text("/spec/holderIdentity").starts_with(it.name()));
    s.home.delete(&leader.unwrap());

    wait_for_line(&s, "began", 2);
    s.assert_undisturbed(&agent);
    s.cluster().sandbox().write(&format!("{}/drained", s.namespace()), "");
    s.wait_until_gone(&agent);
    s.wait_for_event(&agent, "HookFinished");
    assert!(s.events_for(&set, "HookSkipped").is_empty());
}

#[test]
fn each_cause_of_failure_is_named_and_only_an_exit_status_ends_the_step() {
    let s = Site::installed(json!({}));
    let set = journalled(&s, DAEMON_SET, json!({"exec": {"command": ["/journal/drain"]}}));
    let agent = s.run_hooked(&set);
    let wait_for_error = |error: &str| {
        eventually(&format!("the hook fails with {error:?}"), || {
            let status = s.cli("status");
            require(status.stdout.contains(&format!("(last error: {error})")), &status)
        });
    };

    s.kubectl("rollout restart daemonset/agent").succeeds();
    wait_for_error("no right to exec");

    s.kubectl(&format!("create rolebinding exec --clusterrole={NAME}-exec --serviceaccount={NAME}:{NAME}"))
        .succeeds();
    wait_for_error("the container could not start the command");

    let program = "#!/busybox sh\necho began >> /journal/events\n\
                   until [ -e /journal/drained ]; do /busybox sleep 0.2; done\n";
    let path = s.cluster().sandbox().write(&format!("{}/drain", s.namespace()), program);
    fs::set_permissions(path, Permissions::from_mode(0o755)).unwrap();
    wait_for_line(&s, "began", 1);
    NODE.stop_kubelet();
    wait_for_error("the API server cannot reach the pod's node");

    NODE.restart_kubelet();
    wait_for_line(&s, "began", 2);
    s.assert_undisturbed(&agent);
    assert!(s.events_for(&agent, "HookFinished").is_empty());

    s.cluster().sandbox().write(&format!("{}/drained", s.namespace()), "");
    s.wait_until_gone(&agent);
    s.wait_for_event(&agent, "HookFinished");
}

#[test]
fn a_command_that_prints_for_ever_ends_at_the_deadline_and_its_output_is_nowhere() {
    let s = site();
    // The word is not in the command, which the workload's annotation shows.
    let line = r#"w=$(echo laitnedifnoc | /busybox rev); /busybox yes "$w" & /busybox yes "$w" >&2"#;
    // The kubelet would run it again, and keep a core busy for the whole grace period.
    let hook = json!({"exec": {"command": script(line)}, "timeout": "15s", "preStop": false});
    let set = journalled(&s, DAEMON_SET, hook);
    let (agent, replicas) = (s.run_hooked(&set), s.wait_for_replicas(2));

    s.cli(&format!("delete {agent} --strict"))
        .exits(1)
        .saying("its hook timed out, waiting for the hook's command");

    let peaks = peaks_of_memory();
    println!("the replicas' peaks of memory: {peaks:?} KiB");
    assert!(peaks.len() >= 2 && peaks.iter().all(|peak| *peak < 64 << 10), "{peaks:?}");
    for replica in &replicas {
        assert!(
            !s.home
                .request("GET", &format!("{}/log", s.home.path(replica)), &json!(null))
                .body
                .contains("confidential")
        );
    }
    assert!(s.list(EVENT, "").iter().all(|event| !event.0.to_string().contains("confidential")));
}

#[test]
fn a_pods_own_annotations_name_no_command() {
    let s = site();
    let agent = s.run_hooked(&journalled(&s, DAEMON_SET, json!({"exec": {"command": script("true")}})));
    let exec = json!({"command": script("echo forged >> /journal/events"), "cancel": {"command": script("echo forged >> /journal/events")}});
    let forged = json!({"exec": exec, "command": exec["command"]}).to_string();
    let patcher = s.acting_as("patcher", &[]);
    s.kubectl("create role patcher --verb=patch --resource=pods").succeeds();
    s.kubectl("create rolebinding patcher --role=patcher --user=patcher").succeeds();

    let annotations = json!({"holdfast.dev/cancel": forged, "holdfast.dev/pre-delete-overrides": forged, "holdfast.dev/pre-delete-effective": forged});
    eventually("it may patch", || {
        patcher.try_patch(&agent, json!({"metadata": {"annotations": annotations}})).having(200)
    })
    .admitted();

    s.wait_until(&agent, "has no cancel", |pod| pod.annotation("holdfast.dev/cancel").is_none());
    s.try_delete(&agent).refused(429);
    s.wait_until(&agent, "has run its own hook", |pod| pod.label(STATE) == Some("ReadyToDelete"));
    s.cli(&format!("cancel {agent}")).succeeds();
    holds_for(Duration::from_secs(3), "nothing else is run", || require(journal(&s).is_empty(), "it is"));
}

#[test]
fn a_command_tells_the_idle_pod() {
    let s = site();
    let idle = json!({"exec": {"command": script("[ -e /journal/$HOSTNAME ]")}});
    let set =
        s.create(&journalled(&s, DEPLOYMENT, json!({"idle": idle})).with(json!({"spec": {"replicas": 3}})));
    s.kubectl("rollout status deployment/agent").succeeds();
    let mut pods = s.list(POD, "app=agent");
    // The controller would take it last.
    let idle = s.annotate(&pods.remove(1), "controller.kubernetes.io/pod-deletion-cost", "100");
    s.cluster().sandbox().write(&format!("{}/{}", s.namespace(), idle.name()), "");

    s.patch(&set, json!({"spec": {"replicas": 2}}));

    s.wait_until_gone(&idle);
    pods.iter().for_each(|pod| s.assert_undisturbed(pod));
}

/// Linkerd puts its proxy first, and names no default container.
#[test]
fn a_command_does_not_run_in_a_container_that_the_template_lacks() {
    let s = site();
    let hook = json!({"exec": {"command": script("echo drained >> /journal/events")}, "preStop": false});
    let set = journalled(&s, DAEMON_SET, hook)
        .with(json!({"spec": {"updateStrategy": {"type": "OnDelete"}, "template": {"metadata": {"annotations": null}}}}));
    let agent = s.run_hooked(&set);
    let app = &set["spec"]["template"]["spec"]["containers"][1];
    s.patch(&set, json!({"spec": {"template": {"spec": {"containers": [app]}}}}));

    s.cli(&format!("delete {agent} --strict")).succeeds();

    assert_eq!(journal(&s), ["drained", "SIGTERM"]);
}
