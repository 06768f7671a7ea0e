//! Mistakes in Holdfast's own labels and annotations.

use holdfast_tests::kind::{
    DAEMON_SET, DEPLOYMENT, IMAGE_PRE_PULL_JOB, IMAGE_PULL_JOB, KRUISE_DAEMON_SET, NAMESPACE, NODE,
    STATEFUL_SET,
};
use holdfast_tests::{Kind, Object, Outcome, Scenario, Tool, Value, eventually, in_seconds, json};

use crate::protect::{PROTECT, protected};

const PRE_DELETE: &str = "holdfast.dev/pre-delete";
const OVERRIDES: &str = "holdfast.dev/pre-delete-overrides";
const UNTIL: &str = "holdfast.dev/protect-until";
const ALLOW_MISSING: &str = "holdfast.dev/allow-missing-nodes";

const UNKNOWN: &str = "UnknownKey";
const MISPLACED: &str = "MisplacedKey";
const NO_EFFECT: &str = "KeyHasNoEffect";

fn in_template(workload: Object, map: &str, key: &str, value: &str) -> Object {
    workload.with(json!({"spec": {"template": {"metadata": {map: {key: value}}}}}))
}

fn cron_job(name: &str, job_metadata: Value, pod_metadata: Value) -> Object {
    let pod = json!({"restartPolicy": "Never", "containers": [{"name": "app", "image": "app"}]});
    let job =
        json!({"metadata": job_metadata, "spec": {"template": {"metadata": pod_metadata, "spec": pod}}});
    Object::new(Kind::new("batch/v1", "CronJob"), name)
        .with(json!({"spec": {"schedule": "@daily", "suspend": true, "jobTemplate": job}}))
}

/// Each finding of this rule in a JSON report, as `Kind name [Code] remedy`.
fn findings(outcome: &Outcome) -> Vec<String> {
    let report =
        Object(serde_json::from_str(&outcome.stdout).unwrap_or_else(|error| panic!("{error}: {outcome}")));
    let mut rows = Vec::new();
    for item in report.items("/items").iter().cloned().map(Object) {
        for finding in item.items("/findings").iter().filter(|finding| finding["rule"] == "keys") {
            let [code, remedy] = ["code", "remedy"].map(|field| finding[field].as_str().unwrap_or_default());
            rows.push(format!("{} {} [{code}] {remedy}", item.text("/kind"), item.text("/name")));
        }
    }
    rows.sort();
    rows
}

fn check(s: &Scenario, manifest: &Object) -> Vec<String> {
    findings(
        s.command(Tool::Holdfast).words("check -o json -f -").stdin(manifest.0.to_string()).run().succeeds(),
    )
}

/// Each case is a manifest, its code, and a part of its remedy. The audit has to find these and nothing else.
fn assert_check_apply_and_audit_warn(s: &Scenario, cases: &[(Object, &str, &str)]) {
    let mut checked = Vec::new();
    for (manifest, code, remedy) in cases {
        let found = check(s, manifest);
        assert!(
            matches!(&found[..], [one] if one.contains(&format!("[{code}]")) && one.contains(remedy)),
            "{manifest}: {found:?}"
        );
        checked.extend(found);

        let applied = s.kubectl_on("apply", manifest);
        applied.succeeds().saying(&format!("Warning: [{code}]")).saying(remedy);
        assert_eq!(applied.stderr.matches("Warning: [").count(), 1, "{applied}");
    }
    checked.sort();
    assert_eq!(findings(s.cli("audit -A -o json").exits(1)), checked);
}

#[test]
fn each_mistake_warns_in_apply_check_and_audit() {
    let selector = json!({"matchExpressions": [{"key": "sandbox", "operator": "DoesNotExist"}]});
    let config = json!({"preDelete": {"kinds": ["DaemonSet"]}, "protect": {"namespaceSelector": selector, "maxDuration": "1h"}});
    let s = Scenario::private().replicas(1).values(json!({"config": config})).start();
    s.create(&Object::new(NAMESPACE, "sandbox").labelled("sandbox", "true"));
    let node = s.add_edge_node("node");
    let pod = |name| s.pod(name, &node);
    let set = |name| {
        s.workload(DAEMON_SET, name)
            .with(json!({"spec": {"template": {"spec": {"nodeSelector": {"no": "node"}}}}}))
    };
    let deployment = |name| s.workload(DEPLOYMENT, name);
    let job = |kind, name| s.job_for(kind, name, &[node.name()]);
    let namespace = |name| Object::new(NAMESPACE, name);
    let protects = json!({"labels": {PROTECT: "true"}});
    s.kubectl_on("apply", &pod("old")).succeeds();
    s.wait_until(&pod("old"), "is Ready", Object::is_ready);
    s.patch_status(&pod("old"), json!({"startTime": in_seconds(-7200)}));
    // Its pod and its ReplicaSet repeat the mistake, which the audit reports once.
    let web = in_template(deployment("web"), "labels", "holdfast.io/protect", "true");
    s.dry_run().try_create(&web).admitted().warning("spec.template.metadata.labels[holdfast.io/protect]");

    assert_check_apply_and_audit_warn(
        &s,
        &[
            (web, UNKNOWN, "mean holdfast.dev/protect?"),
            (
                set("a").labelled("holdfast.dev/predelete", "default"),
                UNKNOWN,
                "mean holdfast.dev/pre-delete?",
            ),
            (pod("b").labelled("holdfast.io/protect", "true"), UNKNOWN, "mean holdfast.dev/protect?"),
            (
                pod("c").annotated("Holdfast.dev/protect_until", "2999-01-01"),
                UNKNOWN,
                "mean holdfast.dev/protect-until?",
            ),
            (pod("d").labelled("holdfast.dev/keep-alive", "true"), UNKNOWN, "here: holdfast.dev/protect,"),
            (
                job(IMAGE_PULL_JOB, "e").annotated("holdfast.dev/allow-missing-node", "true"),
                UNKNOWN,
                ALLOW_MISSING,
            ),
            (pod("f").annotated(PROTECT, "true"), MISPLACED, "Move it to metadata.labels"),
            (
                protected(&s, "g", &node).labelled(UNTIL, "2999-01-01"),
                MISPLACED,
                "Move it to metadata.annotations",
            ),
            (
                s.workload(KRUISE_DAEMON_SET, "h").annotated(PRE_DELETE, "default"),
                MISPLACED,
                "Move it to metadata.labels",
            ),
            (
                in_template(set("i"), "labels", PRE_DELETE, "default"),
                MISPLACED,
                "the DaemonSet's own metadata.labels",
            ),
            (
                deployment("j").labelled(PROTECT, "true"),
                MISPLACED,
                "Move it to spec.template.metadata.labels",
            ),
            (cron_job("k", protects, json!({})), MISPLACED, "spec.jobTemplate.spec.template.metadata.labels"),
            (
                cron_job("l", json!({}), json!({"annotations": {PROTECT: "true"}})),
                MISPLACED,
                "template.metadata.labels",
            ),
            (set("m").labelled("holdfast.dev/hooked", "false"), MISPLACED, "spec.template.metadata.labels"),
            (namespace("n").labelled(PROTECT, "true"), MISPLACED, "labels of a pod or a pod template"),
            (
                Object::new(NODE, "o").labelled(PROTECT, "true"),
                MISPLACED,
                "labels of a pod or a pod template",
            ),
            (protected(&s, "p", &node).in_namespace("kube-system"), NO_EFFECT, "out of exclude.namespaces"),
            (
                set("q").labelled(PRE_DELETE, "default").in_namespace("kube-system"),
                NO_EFFECT,
                "out of exclude.namespaces",
            ),
            (
                s.workload(STATEFUL_SET, "r").labelled(PRE_DELETE, "default"),
                NO_EFFECT,
                "Add StatefulSet to preDelete.kinds",
            ),
            (
                s.workload(Kind::new("apps/v1", "ReplicaSet"), "rs").labelled(PRE_DELETE, "default"),
                NO_EFFECT,
                "Move it to spec.template.metadata.labels",
            ),
            (set("s").annotated(OVERRIDES, "delay: 1m"), NO_EFFECT, "Set the label holdfast.dev/pre-delete"),
            (pod("t").annotated(UNTIL, "2999-01-01"), NO_EFFECT, "Add the label holdfast.dev/protect"),
            (protected(&s, "u", &node).in_namespace("sandbox"), NO_EFFECT, "!sandbox"),
            (protected(&s, "old", &node), NO_EFFECT, "replace the pod, or raise"),
            (
                protected(&s, "v", &node).annotated(UNTIL, "2999-01-01"),
                NO_EFFECT,
                "replace the pod, or raise",
            ),
            (
                job(IMAGE_PULL_JOB, "w").annotated(ALLOW_MISSING, "true"),
                NO_EFFECT,
                "completionPolicy.type: Never",
            ),
            (
                job(IMAGE_PRE_PULL_JOB, "x").annotated(ALLOW_MISSING, "true"),
                NO_EFFECT,
                "once its nodes have joined",
            ),
            (namespace("z").labelled(PRE_DELETE, "defualt"), "UnknownProfile", "default, disabled"),
        ],
    );

    s.wait_for_pods(&deployment("web"), 1);
    let audit = s.cli("audit");
    audit.exits(1).saying("/old ended at").not_saying("Move holdfast.dev/protect-until").not_saying("/web-");
}

#[test]
fn the_keys_of_a_disabled_rule_warn_until_this_rule_is_disabled_too() {
    let off = json!({"mode": "disabled"});
    let s =
        Scenario::private().replicas(1).values(json!({"config": {"protect": off, "preDelete": off}})).start();
    let node = s.add_node("node", &[]);
    let set = s.workload(DAEMON_SET, "agent").labelled(PRE_DELETE, "default");

    assert_check_apply_and_audit_warn(
        &s,
        &[
            (protected(&s, "db", &node), NO_EFFECT, "protect.mode: enforce"),
            (set, NO_EFFECT, "preDelete.mode: enforce"),
        ],
    );

    s.holdfast().reconfigure(json!({"config": {"keys": off}}));
    s.try_create(&protected(&s, "other", &node)).admitted().without_warnings();
    s.cli("audit -A").succeeds();
}

#[test]
fn right_uses_give_no_warning() {
    let s = Scenario::shared();
    let hooked = s.sibling();
    let node = s.add_node("node", &[]);
    let both =
        |workload: Object, key, value| in_template(workload.labelled(key, value), "labels", key, value);
    let waiting = json!({"completionPolicy": {"type": "Never"}, "selector": {"names": [node.name()]}});

    for manifest in [
        protected(&s, "a", &node)
            .annotated(UNTIL, "2999-01-01")
            .annotated("holdfast.dev/protect-reason", "backup"),
        s.pod("b", &node).labelled(PROTECT, "false").annotated(UNTIL, "2001-01-01"),
        s.pod("c", &node).labelled("holdfast.example.test/team", "storage"),
        in_template(s.workload(STATEFUL_SET, "d"), "labels", PROTECT, "true"),
        both(s.workload(DEPLOYMENT, "e"), PROTECT, "true"),
        both(s.workload(DAEMON_SET, "f"), PRE_DELETE, "default").annotated(OVERRIDES, "delay: 1s"),
        s.workload(DAEMON_SET, "g").labelled(PRE_DELETE, "disabled"),
        cron_job("h", json!({}), json!({"labels": {PROTECT: "true"}})),
        s.job(IMAGE_PULL_JOB, "i", waiting).annotated(ALLOW_MISSING, "true"),
        hooked.own_namespace().labelled(PRE_DELETE, "default"),
        hooked.workload(DAEMON_SET, "j").annotated(OVERRIDES, "delay: 1s").in_namespace(hooked.namespace()),
    ] {
        assert_eq!(check(&s, &manifest), [""; 0]);
        s.kubectl_on("apply", &manifest).succeeds().not_saying("Warning: [");
    }

    let pod = s.wait_for_pods(&s.workload(DAEMON_SET, "f"), 1).remove(0);
    s.try_patch(&pod, json!({"metadata": {"labels": {PROTECT: "true"}}})).admitted().without_warnings();
    s.wait_for_pods(&s.workload(DEPLOYMENT, "e"), 1);
    for scenario in [&s, &hooked] {
        assert_eq!(findings(&scenario.cli("audit -o json")), [""; 0]);
    }
}

#[test]
fn only_a_request_that_adds_or_changes_a_key_is_sent_and_it_passes_while_holdfast_is_down() {
    let s = Scenario::private().replicas(1).start();
    let calls = || s.calls_of_webhook("keys").0;
    let node = s.add_node("node", &[]);
    s.label(&s.own_namespace(), PRE_DELETE, "default");
    let web = s.create(&in_template(s.workload(DEPLOYMENT, "web"), "labels", PROTECT, "true"));
    let guarded = s.run(&protected(&s, "db", &node));
    assert_eq!(calls(), 3);

    let plain = s.run(&s.pod("plain", &node).labelled("app.kubernetes.io/name", "holdfast"));
    s.annotate(&plain, "example.test/holdfast", "a");
    s.label(&node, "site", "berlin");
    s.patch(&web, json!({"spec": {"replicas": 3}}));
    s.wait_for_pods(&web, 3);
    s.label(&guarded, "tier", "db");
    s.label(&guarded, PROTECT, None);
    s.within("holdfast").create(&protected(&s, "own", &node));
    // Holdfast annotates this DaemonSet within the user's request, and labels and holds its pod.
    let agent = s.create(&s.workload(DAEMON_SET, "agent"));
    assert!(agent.annotation("holdfast.dev/pre-delete-effective").is_some());
    let hooked = s.wait_for_pods(&agent, 1).remove(0);
    eventually("the pod is held", || s.try_evict(&hooked).having(429)).saying("[PodHeld]");
    let held = s.wait_until(&hooked, "has its hold", |pod| pod.annotation("holdfast.dev/hold").is_some());
    let marks = json!({"labels": held["metadata"]["labels"], "annotations": held["metadata"]["annotations"]});
    s.dry_run().create(&s.pod("copy", &node).with(json!({"metadata": marks})));
    s.label(&hooked, "holdfast.dev/hooked", "false");
    assert_eq!(calls(), 3);

    s.patch(&web, in_template(s.workload(DEPLOYMENT, "web"), "labels", PROTECT, "false").0);
    s.annotate(&plain, UNTIL, "2999-01-01");
    assert_eq!(s.calls_of_webhook("keys"), (5, 0));
    assert!((s.holdfast().metric("holdfast_reviews_total", &[("route", "keys")]) - 5.0).abs() < 0.5);

    s.holdfast().kill();
    s.label(&plain, PROTECT, "true");
    assert_eq!(s.calls_of_webhook("keys").1, 1);
}
