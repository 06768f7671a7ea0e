//! `check` on a folder as a team keeps one.

use serde_json::json;

use crate::{holdfast, holdfast_among, holdfast_on};

pub(crate) const GOOD: &str =
    "apiVersion: apps.kruise.io/v1beta1\nkind: ImagePullJob\nmetadata: {name: good}\nspec: {image: nginx}\n";
pub(crate) const BAD: &str =
    "apiVersion: apps.kruise.io/v1beta1\nkind: ImagePullJob\nmetadata: {name: bad}\nspec: {image: N%x}\n";
pub(crate) const REPEAT: &str =
    "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: web\n  labels:\n    app: web\n    app: web\n";
pub(crate) const BROKEN: &str = "apiVersion: v1\nkind: Pod\nmetadata: a: b\n";
/// A patch that, taken for a whole job, has no image.
const PATCH: &str = "apiVersion: apps.kruise.io/v1beta1\nkind: ImagePullJob\nmetadata: {name: good}\nspec: {parallelism: 2}\n";

#[test]
fn what_is_not_a_manifest_is_skipped_and_counted() {
    let others = [
        ("chart/Chart.yaml", "apiVersion: v2\nname: app\nversion: 1.0.0\n"),
        ("chart/values.yaml", "apiVersion: apps/v1\nkind: DaemonSet\n"),
        ("chart/templates/jobs/a.yaml", "{{- include \"app.job\" . }}\nkind: Job\n"),
        ("values-prod.yaml", "kind: DaemonSet\nreplicas: 2\n"),
        (
            "prod/kustomization.yaml",
            "patches: [{path: ../patches/a.yaml}]\npatchesStrategicMerge: [b.yaml]\n",
        ),
        ("patches/a.yaml", PATCH),
        ("prod/b.yaml", PATCH),
        ("prod/c.json", r#"[{"op": "replace", "path": "/spec/image", "value": "httpd"}]"#),
    ];
    let all = [&others[..], &[("job.yaml", GOOD)]].concat();
    let ran = holdfast_among(&all, "check --offline -f .");
    ran.exits(0).prints("1 object(s): 1 admitted; 8 file(s) skipped as not manifests\n");

    holdfast_among(&others, "check --offline -f .").fails_with("the input has no objects; 8 file(s) skipped");
    holdfast_among(&all, "check --offline -f chart/Chart.yaml")
        .fails_with("Chart.yaml:1: not a Kubernetes object");
    holdfast_among(&all, "audit --snapshot .").exits(0);
}

#[test]
fn a_broken_file_or_object_is_reported_and_the_rest_are_checked() {
    let nameless = format!("apiVersion: v1\nkind: Node\n---\n{BAD}");
    let files = [("a.yaml", BROKEN), ("b.yaml", &*nameless), ("c.yaml", GOOD)];
    let ran = holdfast_among(&files, "check --offline -f . -o json");

    assert_eq!(ran.exits(2).codes(), ["InvalidImage"]);
    let lines: Vec<_> = ran.stderr.lines().collect();
    assert!(lines[0].starts_with("error: ./a.yaml:3: mapping values are not allowed"), "{ran:#?}");
    assert_eq!(lines[1..], ["error: ./b.yaml:1: the Node has no metadata.name"]);
    let report = ran.json();
    assert_eq!(
        report["errors"][1],
        json!({"file": "./b.yaml", "line": 1, "message": "the Node has no metadata.name"})
    );
    assert_eq!([&report["items"][0]["verdict"], &report["items"][1]["verdict"]], ["refused", "admitted"]);

    for paths in ["a.yaml c.yaml", "a.yaml"] {
        let report = holdfast_among(&files, &format!("check --offline -f {paths} -o json")).exits(2).json();
        assert_eq!([&report["verdict"], &report["errors"][0]["line"]], [&json!("unknown"), &json!(3)]);
    }
}

#[test]
fn the_last_of_repeated_keys_is_judged_and_the_warning_fails_only_when_strict() {
    holdfast_on("check --offline -f -", REPEAT).exits(0).prints(
        "<stdin>:1: ConfigMap web: skipped\n\
         <stdin>:7: warning [RepeatedKey] the key \"app\" is already on line 6: remove one of them\n  \
         As with kubectl, only the last one counts\n\n\
         1 object(s): 1 skipped\n",
    );
    holdfast_on("check --offline --strict -f -", REPEAT).exits(1);
    holdfast_on("check --offline --strict -f -", GOOD).exits(0);

    let check = |text: String| holdfast_on("check --offline -f - -o json", text);
    assert_eq!(check(format!("{BAD}spec: {{image: nginx}}")).exits(0).codes(), ["RepeatedKey"]);
    assert_eq!(
        check(format!("{GOOD}spec: {{image: Nginx}}")).exits(1).codes(),
        ["RepeatedKey", "InvalidImage"]
    );
    assert!(holdfast_on("audit --snapshot -", REPEAT).exits(0).stderr.contains("<stdin>:7: [RepeatedKey]"));
}

#[test]
fn a_known_kind_in_the_wrong_group_gets_a_warning() {
    let job = "apiVersion: kubeedge.io/v1alpha2\nkind: ImagePrePullJob\nmetadata: {name: nginx}\n";
    let ran = holdfast_on("check --offline -f -", job);
    assert!(ran.exits(0).stdout.contains("<stdin>:1: warning [WrongApiGroup]"), "{ran:#?}");
    assert!(ran.stdout.contains("Write operations.kubeedge.io/v1alpha2"), "{ran:#?}");
}

#[test]
fn files_and_folders_can_be_excluded() {
    let files = [("app/a.yaml", GOOD), ("app/vendor/x/b.yaml", BAD), ("app/dev/c.yml", BROKEN)];
    for globs in ["vendor --exclude *.yml", "./app/vendor/ --exclude dev/*", "**/b.yaml --exclude app/d?v"] {
        let ran = holdfast_among(&files, &format!("check --offline -f app --exclude {globs}"));
        ran.exits(0).prints("1 object(s): 1 admitted\n");
    }
    holdfast_among(&files, "check --offline -f app --exclude app/*.yml").exits(2);
    holdfast_among(&files, "check --offline -f app/a.yaml app/dev/c.yml --exclude c.*").exits(0);
    assert!(holdfast("check -f . --exclude [").exits(2).stderr.contains("invalid range pattern"));
}

#[test]
fn with_no_cluster_what_needs_no_facts_is_judged_and_the_rest_is_unknown() {
    let ran = holdfast("check -f manifests.yaml -o json");
    assert!(ran.exits(2).stderr.starts_with("warning: found neither a kubeconfig"), "{ran:#?}");
    let report = ran.json();
    assert_eq!([&report["items"][0]["verdict"], &report["items"][1]["verdict"]], ["unknown", "patched"]);
    assert_eq!(ran.codes(), ["LookupFailed"; 3]);

    let offline = holdfast("check -f manifests.yaml -o json --offline --strict");
    assert_eq!((offline.exits(0).json(), &*offline.stderr), (report, ""));
    holdfast_on("check -f -", GOOD).exits(0);
    holdfast_on("check -f -", BAD).exits(1);
    holdfast_on("check -f - --kubeconfig absent", GOOD).fails_with("cannot use the kubeconfig");
}

#[test]
fn a_values_file_is_merged_over_the_charts_defaults() {
    let check = "check -f manifests.yaml --snapshot cluster.yaml -o json --config -";
    let hook = |file: &str| {
        let patch = holdfast_on(check, file).exits(1).json()["items"][1]["patch"]
            .to_string()
            .replace(['\\', '"'], "");
        ["markPodNotReady:true", "delay:10s", "timeout:9m"].map(|field| patch.contains(field))
    };
    assert_eq!(hook("preDelete: {profiles: {default: {timeout: 9m}}}"), [false, false, true]);
    assert_eq!(hook("config: {preDelete: {profiles: {default: {timeout: 9m}}}}"), [true, true, true]);
    assert_eq!(hook("config: {preDelete: {profiles: {default: {delay: null}}}}"), [true, false, false]);
    assert_eq!(hook("replicaCount: 3\nglobal: {}"), [true, true, false]);
    assert_eq!(hook(include_str!("../../../charts/holdfast/values.yaml")), [true, true, false]);
    // No key of a config file may pass for one of the chart's.
    assert_eq!(hook(&json!(holdfast_core::config::Config::default()).to_string()), [true, true, false]);

    for (file, cause) in [
        ("config:\n  orphans:\n    minAge: 300", "<stdin>:3: config.orphans.minAge: \"300\" has no unit"),
        (
            "config:\n  preDelete:\n    profiles:\n      a: {timeout: 0s}",
            "<stdin>:4: config.preDelete.profiles.a.timeout",
        ),
        (
            "replicaCount: 3\nprepull: {}",
            "<stdin>:2: \"replicaCount\" makes this a values file, but the chart has no value \"prepull\"",
        ),
        ("protekt: {}", "<stdin>:1: protekt: unknown field"),
    ] {
        holdfast_on(check, file).fails_with(cause);
    }
}
