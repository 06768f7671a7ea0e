//! The same request goes to the webhook, as a dry run, and to the command line, with the cluster and with a dump of it.

use holdfast_core::engine::Code;
use holdfast_tests::kind::{
    DAEMON_SET, IMAGE_PRE_PULL_JOB, IMAGE_PULL_JOB, KRUISE_DAEMON_SET, KRUISE_JOBS, KUBEEDGE_JOBS, WORKFLOW,
    WORKFLOW_TASK_SET,
};
use holdfast_tests::{Object, Outcome, Reply, Scenario, Tool, Value, eventually, in_seconds, json, require};
use strum::IntoEnumIterator;

use super::{PROTECT, codes, hooked, report, run_hooked};

struct Judges<'a> {
    s: &'a Scenario,
    /// The arguments that pick the cluster, and those that pick its dump.
    sources: [String; 2],
}

impl<'a> Judges<'a> {
    fn new(s: &'a Scenario, nodes: &[&Object]) -> Self {
        let kinds = "pods,daemonsets.apps,workflows.argoproj.io,workflowtasksets.argoproj.io,imagepulljobs";
        let mut dump = s.kubectl(&format!("get {kinds} -o yaml")).succeeds().stdout.clone();
        dump.extend(nodes.iter().map(|node| format!("---\n{}\n", s.get(node).0)));
        let path = s.cluster().sandbox().write(&s.name("dump.yaml"), dump);
        Self { s, sources: [String::new(), format!("--snapshot {path}")] }
    }

    fn cli(&self, line: &str, stdin: &Value) -> [Outcome; 2] {
        self.sources.each_ref().map(|source| {
            let line = format!("{line} -n {} -o json {source}", self.s.namespace());
            self.s.command(Tool::Holdfast).words(&line).stdin(stdin.to_string()).run()
        })
    }

    #[track_caller]
    fn write(&self, manifest: &Object, verdict: &str, expected: &[&str]) {
        let (user, is_update) = (self.s.dry_run(), self.s.try_get(manifest).is_success());
        let reply = webhook(expected, || match is_update {
            true => user.request("PUT", &user.path(manifest), manifest),
            false => user.try_create(manifest),
        });
        for outcome in self.cli("check -f -", manifest) {
            let item = assert_agree(&reply, &outcome, verdict, expected);
            assert_eq!(item["operation"] == "update", is_update, "{outcome}");
            let mut patched = manifest.0.clone();
            let patch: json_patch::Patch = serde_json::from_value(item["patch"].clone()).unwrap();
            json_patch::patch(&mut patched, &patch).unwrap();
            for field in [
                "/metadata/annotations/holdfast.dev~1pre-delete-effective",
                "/spec/lifecycle",
                "/spec/readinessGates",
            ] {
                assert!(
                    !reply.is_success() || patched.pointer(field) == reply.object().pointer(field),
                    "{field}: {outcome}"
                );
            }
        }
    }

    #[track_caller]
    fn removal(&self, pod: &Object, verdict: &str, expected: &[&str]) {
        let user = self.s.dry_run();
        let deletion = webhook(expected, || user.try_delete(pod));
        for (reply, flag) in [(&deletion, ""), (&webhook(expected, || user.try_evict(pod)), "--eviction")] {
            for outcome in self.cli(&format!("explain pod/{} {flag}", pod.name()), &Value::Null) {
                assert_agree(reply, &outcome, verdict, expected);
            }
        }
        assert_eq!(deletion.code == 429, verdict == "held", "{deletion}");
    }
}

/// The replicas' caches may lag behind the set-up.
#[track_caller]
fn webhook(expected: &[&str], send: impl Fn() -> Reply) -> Reply {
    eventually(&format!("the webhook finds {expected:?}"), || {
        let reply = send();
        let said = format!(
            "{} {:?}",
            if reply.is_success() { String::new() } else { reply.message() },
            reply.warnings()
        );
        let mut found: Vec<&str> =
            Code::iter().map(<&str>::from).filter(|code| said.contains(&format!("[{code}]"))).collect();
        found.sort_unstable();
        require(found == expected, &reply).map(|()| reply)
    })
}

#[track_caller]
fn assert_agree(reply: &Reply, outcome: &Outcome, verdict: &str, expected: &[&str]) -> Value {
    let item = report(outcome.exits(i32::from(!reply.is_success())))["items"][0].clone();
    assert!(item["verdict"] == verdict && codes(&item) == expected, "{reply}\n{outcome}");
    item
}

#[test]
fn check_agrees_with_the_webhook_on_jobs() {
    let s = Scenario::shared();
    let (edge, offline, cloud) =
        (s.add_edge_node("edge"), s.add_edge_node("offline"), s.add_node("cloud", &[]));
    s.set_ready(&offline, false);
    let gone = s.add_node("gone", &[]);
    let stored = s.create(&s.job_for(IMAGE_PULL_JOB, "old", &[gone.name()]));
    s.delete(&gone);
    let judges = Judges::new(&s, &[&edge, &offline, &cloud]);
    let (edge, typo) = (edge.name(), &*s.name("egde"));

    for kind in KUBEEDGE_JOBS.into_iter().chain(KRUISE_JOBS) {
        judges.write(&s.job_for(kind, "job", &[edge]), "admitted", &[]);
        judges.write(&s.job_for(kind, "job", &[edge, typo]), "refused", &["NodeNotFound"]);
    }
    let (ours, nobodys) =
        (json!({"matchLabels": s.node_selector()}), json!({"matchLabels": {s.name("a"): "b"}}));
    let broken = json!({"matchExpressions": [{"key": "a", "operator": "In"}]});
    for (fields, verdict, code) in [
        (json!({"nodeNames": [cloud.name()]}), "refused", "NodeNotEdge"),
        (json!({"nodeNames": [offline.name()]}), "admitted", "NodeNotReady"),
        (json!({"nodeNames": [edge, edge]}), "refused", "DuplicateNode"),
        (json!({"nodeNames": [edge], "labelSelector": ours}), "refused", "ConflictingTargets"),
        (json!({}), "refused", "NoTargets"),
        (json!({"labelSelector": broken}), "refused", "InvalidSelector"),
        (json!({"labelSelector": nobodys}), "refused", "SelectorMatchesNothing"),
        (json!({"labelSelector": ours}), "admitted", "UnusableNodes"),
        (json!({"nodeNames": [edge], "images": ["Not An Image"]}), "refused", "InvalidImage"),
        (json!({"nodeNames": [edge], "images": []}), "refused", "NoImages"),
        (json!({"nodeNames": [edge], "failureTolerate": "2"}), "refused", "InvalidFailureTolerate"),
    ] {
        judges.write(&s.job(IMAGE_PRE_PULL_JOB, "job", fields), verdict, &[code]);
    }
    judges.write(&s.job_for(IMAGE_PULL_JOB, "job", &[]), "admitted", &["EmptyNodeNames"]);
    // An update is judged only on what it changes, so the node that has gone does not count.
    judges.write(&stored.clone().with(json!({"spec": {"image": "example.test/app:2"}})), "admitted", &[]);
    judges.write(
        &stored.with(json!({"spec": {"selector": {"names": [typo]}}})),
        "refused",
        &["NodeNotFound"],
    );
}

#[test]
fn check_agrees_with_the_webhook_on_hooks_and_node_labels() {
    let s = Scenario::shared();
    let node = s.add_node("node", &[("disk", "ssd"), ("rack", "1")]);
    let needing =
        |name, selector: Value| s.pod(name, &node).with(json!({"spec": {"nodeSelector": selector}}));
    s.run(&needing("db", json!({"disk": "ssd"})).labelled(PROTECT, "true"));
    s.run(&needing("web", json!({"rack": "1"})));
    // It fits no node, so that its controller has no pods to manage.
    let nowhere = json!({"spec": {"template": {"spec": {"nodeSelector": {"no": "where"}}}}});
    let owner = s.create(&hooked(&s, "owner", "{}").with(nowhere));
    let judges = Judges::new(&s, &[&node]);

    let opting = |kind, profile| s.workload(kind, "agent").labelled("holdfast.dev/pre-delete", profile);
    for kind in [DAEMON_SET, KRUISE_DAEMON_SET] {
        judges.write(&s.workload(kind, "agent"), "admitted", &[]);
        judges.write(&opting(kind, "default"), "patched", &[]);
        judges.write(&opting(kind, "defualt"), "refused", &["UnknownProfile"]);
    }
    judges.write(&hooked(&s, "agent", "dealy: 1s"), "refused", &["InvalidOverrides"]);
    judges.write(&hooked(&s, "agent", "http: {port: 9}"), "refused", &["UndeclaredPort"]);
    judges.write(&hooked(&s, "agent", "delay: 10m"), "patched", &["DelayExceedsTimeout"]);
    judges.write(&s.pod("new", &node).owned_by(&owner), "patched", &[]);

    let without = |label: &str| s.get(&node).with(json!({"metadata": {"labels": {label: null}}}));
    judges.write(&without("disk"), "refused", &["PodDoomed"]);
    judges.write(&without("rack"), "admitted", &["PodDoomed"]);
    judges.write(&s.get(&node).labelled("new", "label"), "admitted", &[]);
}

#[test]
fn explain_agrees_with_the_webhook_on_removals() {
    let s = Scenario::shared();
    let node = s.add_node("node", &[]);
    let workflow = s.create(&Object::new(WORKFLOW, "flow").with(json!({"spec": {}})));
    s.create(&Object::new(WORKFLOW_TASK_SET, "flow").with(json!({"spec": {"tasks": {"a": {}}}})));
    let protected = |name, value| s.pod(name, &node).labelled(PROTECT, value);
    let until = |name, time: &str| protected(name, "true").annotated("holdfast.dev/protect-until", time);
    let argo = |name, key: &str, value| {
        s.pod(name, &node).owned_by(&workflow).labelled(&format!("workflows.argoproj.io/{key}"), value)
    };
    let cases: [(Object, &str, &[&str]); 9] = [
        (s.pod("plain", &node), "admitted", &[]),
        (protected("on", "true"), "refused", &["PodProtected"]),
        (protected("off", "false"), "admitted", &[]),
        (protected("typo", "ture"), "refused", &["InvalidProtectLabel", "PodProtected"]),
        (until("expired", &in_seconds(-60)), "admitted", &[]),
        (until("vague", "soon"), "refused", &["InvalidProtectUntil", "PodProtected"]),
        (argo("busy", "component", "agent"), "held", &["AgentBusy"]),
        (argo("exit", "on-exit", "true"), "held", &["ExitHandlerRunning"]),
        (argo("freed", "on-exit", "true").labelled(PROTECT, "false"), "admitted", &[]),
    ];
    let cases = cases.map(|(pod, verdict, codes)| (s.run(&pod), verdict, codes));
    let held = run_hooked(&s, &hooked(&s, "agent", "{}"), 1);
    let judges = Judges::new(&s, &[&node]);

    for (pod, verdict, codes) in &cases {
        judges.removal(pod, verdict, codes);
    }
    judges.removal(&held[0], "held", &["PodHeld"]);
    assert_eq!(s.get(&held[0]).label(super::STATE), None, "a preview started a hold");
    s.cli("status")
        .succeeds()
        .saying("AgentBusy")
        .saying("ExitHandlerRunning")
        .not_saying("freed")
        .not_saying("expired");
}
