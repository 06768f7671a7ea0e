//! What someone who is used to kubectl expects, and what they are told when it goes wrong.

use std::fs;
use std::net::TcpListener;

use serde_json::{Value, json};

use crate::{BINARY, command, holdfast, holdfast_on, run};

#[test]
fn an_object_can_be_named_in_each_of_kubectls_ways() {
    let expected = holdfast("explain pod/db-0 -n shop --snapshot cluster.yaml");
    expected.exits(1);
    for line in [
        "explain pod db-0 -n shop",
        "explain pods/db-0 --namespace=shop",
        "explain -nshop po db-0",
        "-n shop explain Pod/db-0",
        "--namespace=shop explain pod/db-0",
    ] {
        assert_eq!(holdfast(&format!("{line} --snapshot cluster.yaml")), expected, "{line}");
    }
    assert_eq!(holdfast("explain --snapshot cluster.yaml pod db-0 -n shop"), expected);
}

#[test]
fn a_bad_target_gets_one_line() {
    for (target, cause) in [
        ("worker-1", r#"or statefulset/NAME, found "worker-1""#),
        ("service/web", r#"found the kind "service""#),
        ("pod/a pod/b", r#""pod/b" follows it"#),
        ("pod/a?watch=1", "is not the name of a pod"),
        ("pod/db-0", "pod default/db-0 does not exist"),
        ("node/worker-9", "node worker-9 does not exist"),
    ] {
        holdfast(&format!("explain {target} --snapshot cluster.yaml")).fails_with(cause);
    }
    holdfast("delete node/worker-1").fails_with("expected pod/NAME");
}

#[test]
fn yaml_holds_what_json_does() {
    for line in ["check -f manifests.yaml", "status", "explain node/worker-1", "audit"] {
        let [json, yaml] =
            ["json", "yaml"].map(|form| holdfast(&format!("{line} -o {form} --snapshot cluster.yaml")));
        assert_eq!(serde_saphyr::from_str::<Value>(&yaml.stdout).unwrap(), json.json(), "{line}");
        assert_eq!(yaml.code, json.code);
    }
}

#[test]
fn colour_is_never_sent_to_a_pipe_or_with_no_color() {
    let has_colour = |variables: &[&str]| {
        let mut command = command(BINARY, "explain node/worker-1 --snapshot cluster.yaml");
        command.env("TERM", "xterm").envs(variables.iter().map(|name| (name, "1")));
        run(&mut command).stdout.contains('\x1b')
    };
    assert!(!has_colour(&[]));
    assert!(has_colour(&["CLICOLOR_FORCE"]));
    assert!(!has_colour(&["CLICOLOR_FORCE", "NO_COLOR"]));
}

#[test]
fn users_text_cannot_steer_the_terminal() {
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {
        "name": "db",
        "labels": {"holdfast.dev/protect": "true"},
        "annotations": {"holdfast.dev/protect-reason": "a\u{1b}[2J\nb"},
    }});
    for line in ["status", "explain pod/db"] {
        let ran = holdfast_on(&format!("{line} --snapshot -"), pod.to_string());
        assert!(ran.stdout.contains(r"[2J\nb") && !ran.stdout.contains('\x1b'), "{ran:#?}");
    }
}

#[test]
fn a_closed_pipe_ends_quietly_and_keeps_the_verdict() {
    for (line, code) in [("check -f manifests.yaml --snapshot cluster.yaml", 1), ("completions bash", 0)] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        assert_eq!(run(command(BINARY, line).stdout(writer)).exits(code).stderr, "");
    }
}

#[test]
fn each_shell_has_completions() {
    for shell in ["bash", "zsh", "fish", "powershell"] {
        assert!(
            holdfast(&format!("completions {shell}")).exits(0).stdout.contains("all-namespaces"),
            "{shell}"
        );
    }
}

#[test]
fn as_a_plugin_it_goes_by_kubectls_name_for_it() {
    let folder = tempfile::tempdir().unwrap();
    let plugin = folder.path().join("kubectl-holdfast");
    std::os::unix::fs::symlink(BINARY, &plugin).unwrap();
    assert!(run(&mut command(plugin, "status --help")).stdout.contains("Usage: kubectl holdfast status"));
}

#[test]
fn a_cluster_that_cannot_be_reached_gets_one_line() {
    // The listener is closed at once, which leaves a port that refuses.
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let kubeconfig = json!({
        "current-context": "gone",
        "contexts": [{"name": "gone", "context": {"cluster": "gone"}}],
        "clusters": [{"name": "gone", "cluster": {"server": format!("http://{address}")}}],
    });
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, kubeconfig.to_string()).unwrap();
    let with_kubeconfig = |line| run(command(BINARY, line).env("KUBECONFIG", file.path()));
    for line in
        ["check -f manifests.yaml", "status", "explain node/a", "audit", "delete pod/a", "cancel pod/a"]
    {
        with_kubeconfig(line).fails_with("the API server cannot be reached");
        if !line.starts_with("check") {
            holdfast(line).fails_with("found neither a kubeconfig nor an in-cluster account");
        }
    }
    with_kubeconfig("status --context other").fails_with("other");
}

#[test]
fn broken_input_gets_its_file_line_and_cause() {
    let check = "check -f - --snapshot cluster.yaml";
    let config = "status --snapshot cluster.yaml --config -";
    for (line, input, cause) in [
        (check, "", "the input has no objects"),
        (config, "prepull: {}\n\nprepull: {}\n", "<stdin>:3: the key \"prepull\" is already on line 1"),
        (check, "\nreplicas: 2\n", "<stdin>:2: not a Kubernetes object: it has no apiVersion"),
        (
            "audit --snapshot -",
            "apiVersion: v1\nkind: Node\nmetadata: {name: a}\nspec:\n  taints: 3\n",
            "<stdin>:5: spec.taints",
        ),
        (config, "orphans:\n  minAge: 300\n", "<stdin>:2: orphans.minAge: \"300\" has no unit"),
        (config, "prepull:\n  mode:\u{a0}warn\n", "a no-break space"),
        (
            check,
            "apiVersion: apps/v1\nkind: Daemonset\n",
            "<stdin>:2: there is no kind \"Daemonset\": write DaemonSet",
        ),
        (
            check,
            "apiVersion: v1\nkind: DaemonSet\n",
            "<stdin>:1: there is no DaemonSet in \"v1\": write apps/v1",
        ),
        (check, "apiVersion: v1\nkind: Node.\n", "<stdin>:2: \"Node.\" is not a kind"),
        (check, "apiVersion: Apps/v1\nkind: DaemonSet\n", "<stdin>:1: \"Apps/v1\" is not an apiVersion"),
        (check, "apiVersion: v1\nkind: Node\nmetadata: {}\n", "<stdin>:3: the Node has no metadata.name"),
        ("check -f - --snapshot -", "", "standard input can be read only once"),
        ("check -f absent.yaml", "", "cannot read absent.yaml"),
    ] {
        holdfast_on(line, input).fails_with(cause);
    }
}

#[test]
fn an_empty_snapshot_is_pointed_out_and_other_projects_kinds_are_passed_over() {
    let ran = holdfast_on("audit --snapshot -", "apiVersion: longhorn.io/v1beta2\nkind: Node\n");
    assert!(ran.exits(0).stderr.starts_with("warning: the snapshot has no nodes"), "{ran:#?}");
}
