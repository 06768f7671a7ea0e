//! How the commands find the cluster and the installed config, and what they do without rights.

use std::fs;
use std::os::unix::fs::symlink;

use holdfast_tests::kind::{CONFIG_MAP, IMAGE_PRE_PULL_JOB, NODE};
use holdfast_tests::{Object, Scenario, Tool, Value, json};

use super::{PROTECT, reader};

#[test]
fn the_installed_config_is_used_and_its_absence_is_said() {
    // No replica is started, which the reader would learn from the Lease.
    let values = json!({"config": {"protect": {"mode": "warn"}}, "publicConfig": {"groups": []}});
    let s = Scenario::private().without_holdfast().without_crds().replicas(1).values(values).start();
    let (node, reader) = (s.add_node("node", &[]), reader(&s));
    let pod = s.pod("db", &node).labelled(PROTECT, "true");
    s.run(&pod);
    s.within(s.holdfast().namespace()).create(&pod);
    reader
        .cli("explain pod/db")
        .exits(1)
        .saying("warning: Holdfast is not installed")
        .saying("refusal [PodProtected]");
    // RBAC refuses kinds that are not installed too, and that is nothing to warn of.
    reader.cli("audit -A").succeeds().not_saying("not checked");

    s.holdfast().apply_chart();
    reader.cli("explain pod/db").succeeds().saying("warning [PodProtected]").not_saying("not installed");
    let strict = s.cluster().sandbox().write("strict.yaml", "protect: {mode: enforce}");
    reader.cli(&format!("explain pod/db --config {strict}")).exits(1);
    reader.cli(&format!("explain pod/db --config {strict} -n {}", s.holdfast().namespace())).succeeds();

    let lookalike = Object::new(CONFIG_MAP, "other")
        .labelled("app.kubernetes.io/name", "holdfast")
        .labelled("app.kubernetes.io/component", "config");
    s.create(&lookalike);
    reader.cli("explain pod/db").exits(2).saying("choose with --holdfast-namespace");
    reader.cli(&format!("explain pod/db --holdfast-namespace {}", s.holdfast().namespace())).succeeds();
}

#[test]
fn a_missing_right_is_named_in_one_line() {
    let s = Scenario::shared();
    let nobody = s.acting_as(&s.name("nobody"), &[]);
    let no_nodes = s.user("a", json!([{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["list"]}]));
    nobody
        .cli("status --holdfast-namespace elsewhere")
        .exits(2)
        .saying("may not read Holdfast's config")
        .saying("cannot list resource \"pods\"");
    for (outcome, right) in [
        (no_nodes.cli("status"), "cannot list resource \"pods\""),
        (no_nodes.cli("audit"), "cannot list resource \"pods\""),
        (no_nodes.cli("explain node/a"), "cannot get resource \"nodes\""),
    ] {
        assert_eq!(outcome.exits(2).saying(right).stderr.lines().count(), 1, "{outcome}");
    }
}

#[test]
fn check_needs_only_read_rights_and_sees_nodes_in_its_input() {
    let s = Scenario::shared();
    let (edge, reader) = (s.add_edge_node("edge"), reader(&s));
    let new = Object::new(NODE, &s.name("new")).labelled("node-role.kubernetes.io/edge", "");
    let job = s.job_for(IMAGE_PRE_PULL_JOB, "job", &[edge.name(), new.name()]);
    let check =
        |input: Value| reader.command(Tool::Holdfast).words("check -f -").stdin(input.to_string()).run();

    check(job.0.clone()).exits(1).saying("[NodeNotFound]").saying("is judged as new");
    check(json!([job.0, new.0])).succeeds().not_saying("[Node");
    check(json!([job.0, new.0, edge.labelled("node-role.kubernetes.io/edge", "no").0]))
        .exits(1)
        .saying("[NodeNotEdge]");
}

#[test]
fn kubectl_runs_it_as_a_plugin_with_a_context_and_exec_credentials() {
    let s = Scenario::shared();
    s.run(&s.pod("db", &s.add_node("node", &[])).labelled(PROTECT, "true"));
    let sandbox = s.cluster().sandbox();
    let mut config: Value = serde_json::from_slice(&fs::read(s.kubeconfig()).unwrap()).unwrap();
    let version = "client.authentication.k8s.io/v1";
    let credential =
        json!({"apiVersion": version, "kind": "ExecCredential", "status": config["users"][0]["user"]});
    let file = sandbox.write(&s.name("credential"), credential.to_string());
    config["users"][0]["user"] = json!({"exec": {"apiVersion": version, "command": "/bin/cat", "args": [file], "interactiveMode": "Never"}});
    config["contexts"][0]["name"] = "chosen".into();
    config["current-context"] = "absent".into();
    let folder = sandbox.path(&s.name("bin"));
    fs::create_dir(&folder).unwrap();
    symlink(Tool::Holdfast.path(), format!("{folder}/kubectl-holdfast")).unwrap();

    let kubeconfig = sandbox.write(&s.name("kubeconfig"), config.to_string());
    let kubectl = s.command(Tool::Kubectl).env("PATH", &folder).env("KUBECONFIG", &kubeconfig);
    kubectl.words("holdfast status --context chosen").run().succeeds().saying("PodProtected");
}
