//! What someone with Kubernetes' own `edit` or `admin` role in one namespace can find out and do.

use holdfast_tests::kind::IMAGE_PULL_JOB;
use holdfast_tests::{Tool, User};

use super::*;

pub(crate) fn tenant(s: &Scenario, role: &str) -> User {
    let name = s.name(role);
    s.kubectl(&format!("create rolebinding {role} --clusterrole={role} --user={name}")).succeeds();
    let tenant = s.acting_as(&name, &[]);
    eventually("it has its role", || {
        require(tenant.kubectl("auth can-i patch pods").stdout == "yes\n", "not yet")
    });
    tenant
}

#[test]
fn a_tenant_can_see_why_its_rollout_is_stuck_and_check_its_manifests() {
    let s = Scenario::shared();
    let set = hooked(&s, STATEFUL_SET, json!({"dependents": {"matchLabels": {"uses": "ring"}}}));
    let pods = start_replicas(&s, &set, 1);
    let node = Object::new(NODE, node_of(&pods[0]));
    s.run(&s.pod("client", &node).labelled("uses", "ring"));
    set_image(&s, &set, NEXT_IMAGE);
    wait_for_step(&s, &pods[0], "dependents");
    let waits = format!("its dependents to leave the node: {}/client", s.namespace());

    for role in ["edit", "admin"] {
        let tenant = tenant(&s, role);
        let check = |manifest: &Object| {
            tenant.command(Tool::Holdfast).words("check -f -").stdin(manifest.0.to_string()).run()
        };

        tenant.cli("status").succeeds().saying(&waits).not_saying("warning");
        tenant.cli("explain statefulset/ring").exits(1).saying(&waits).saying("\n      uses: ring\n");
        tenant.cli("explain pod/ring-0").exits(1).saying("[PodHeld]");
        tenant.cli("explain pod/client").succeeds();
        tenant.cli("audit").succeeds().saying("not checked: what depends on nodes").not_saying("HookMissing");
        check(&set.clone().labelled(OPT_IN, "a-profile-that-it-cannot-see")).succeeds().not_saying("patched");
        check(&set.clone().annotated(OVERRIDES, "onDrain: true"))
            .exits(1)
            .saying("onDrain: must be first, last or skip");
        check(&s.job_for(IMAGE_PULL_JOB, "job", &[node.name()])).exits(2).saying("unknown");
    }
}

#[test]
fn a_tenant_can_cancel_a_hook_whose_gate_is_closed_and_see_another_through() {
    let s = Scenario::shared();
    let (pod, tenant) = (start_one(&s, &manual(&s, DAEMON_SET, json!({}))), tenant(&s, "edit"));
    ask(&tenant, &pod);
    s.wait_until(&pod, "is out of its Services", |pod| !pod.is_ready());

    tenant.cli(&format!("cancel pod/{}", pod.name())).succeeds().saying("is no longer held");

    wait_until_in_service(&s, &pod);
    finish(&s, &pod);
    tenant.cli(&format!("delete pod/{} --strict", pod.name())).succeeds().not_saying("timed out");
    s.wait_until_gone(&pod);
}

#[test]
fn delete_says_that_a_hook_timed_out_and_why_and_under_strict_exits_1() {
    let s = Scenario::shared();
    let set = on_free_port(&s, hooked(&s, DAEMON_SET, json!({"http": {"port": "http"}, "timeout": "4s"})));
    let pods = start(&s, &set, &s.add_nodes(2));

    for (pod, (flag, code)) in pods.iter().zip([("", 0), ("--strict", 1)]) {
        s.cli(&format!("delete pod/{} {flag}", pod.name()))
            .exits(code)
            .saying("its hook timed out, waiting for the pod to answer the HTTP hook (last error: connection refused)")
            .not_saying("the hook is over");
        s.wait_until_gone(pod);
    }
}

#[test]
fn explain_names_what_each_hold_of_a_workload_waits_for() {
    let s = Scenario::shared();
    let web = manual(&s, DEPLOYMENT, json!({"maxConcurrent": 1}));
    start_replicas(&s, &web, 2);
    s.cli("explain deploy web").succeeds().saying("0 of its pods are held");

    scale(&s, &web, 0);
    let running = wait_for_hooks(&s, &web, 1).remove(0);

    let turn = format!("its turn: {}/{}", s.namespace(), running.name());
    eventually("both are shown", || {
        require(s.cli("explain deployment/web").stdout.contains(&turn), "not yet")
    });
    let report: Value =
        serde_json::from_str(&s.cli("explain deployment/web -o json").exits(1).stdout).unwrap();
    assert_eq!((&report["hook"]["maxConcurrent"], report["items"].as_array().unwrap().len()), (&json!(1), 2));
    assert!(report.to_string().contains(&format!("finalizers to be removed: {BUSY}")), "{report}");
    s.create(&s.workload(DAEMON_SET, "plain"));
    s.cli("explain ds/plain")
        .succeeds()
        .saying("in force: it does not have the label holdfast.dev/pre-delete");
    s.cli("explain sts/absent").exits(2).saying("does not exist");
}

#[test]
fn a_wrong_value_is_told_the_right_ones_and_a_finding_can_be_ignored() {
    let s = Scenario::shared();
    for (overrides, right) in [
        ("onDrain: true", "onDrain: must be first, last or skip"),
        ("maxConcurrent: 25%", "maxConcurrent: must be a whole number of pods, 1 or more"),
        (
            "reasons: [upgrade]",
            "reasons[0]: must be a list of rollout, scaleDown, nodeChange, eviction or delete",
        ),
    ] {
        let set = hooked(&s, DAEMON_SET, json!({})).annotated(OVERRIDES, overrides);
        s.try_create(&set).refused(422).saying(right).not_saying("`drain`");
    }
    let slow = hooked(&s, DAEMON_SET, json!({"delay": "10m"}));
    let check = |flags: &str| {
        s.command(Tool::Holdfast)
            .words(&format!("check -f - --strict {flags}"))
            .stdin(slow.0.to_string())
            .run()
    };
    check("").exits(1);
    check("--ignore DelayExceedsTimeout").succeeds().not_saying("DelayExceedsTimeout");
    check("--ignore Delay").exits(2).saying("no finding has this code");
    s.create(&slow);
    s.cli("audit").exits(1);
    s.cli("audit --ignore GateMissing,DelayExceedsTimeout").succeeds();
}

#[test]
fn under_warn_a_scale_down_leaves_an_event_and_audit_has_no_complaint() {
    let s = Scenario::private().replicas(1).values(json!({"config": {"mode": "warn"}})).start();
    let web = hooked(&s, DEPLOYMENT, json!({}));
    start_replicas(&s, &web, 2);

    scale(&s, &web, 1);

    s.wait_for_pods(&web, 1);
    assert!(s.wait_for_event(&web, "PodHeld").text("/message").contains("would be held for this hook"));
    s.cli("audit").succeeds();
}

#[test]
fn a_tenant_reads_the_modes_the_kinds_and_the_open_profiles_and_is_told_why_it_has_no_hook() {
    let profiles = json!({
        "flush": {"http": {"port": 80, "headers": {"Authorization": "a-token"}}},
        "theirs": {"onTimeout": "hold", "namespaceSelector": {"matchLabels": {"team": "data"}}},
    });
    let pre_delete = json!({"kinds": ["Deployment"], "profiles": profiles, "maxTimeout": "17m"});
    let config = json!({"mode": "warn", "exempt": {"users": ["the-operator"]}, "preDelete": pre_delete});
    let s = Scenario::private().replicas(1).values(json!({"config": config})).start();
    let tenant = tenant(&s, "edit");
    let read =
        |name| tenant.kubectl(&format!("get configmap {name} -n {} -o yaml", s.holdfast().namespace()));

    let public = read("holdfast-public");
    public.succeeds().saying("mode: warn").saying("- Deployment").saying("flush:");
    for private in ["a-token", "theirs", "the-operator", "17m"] {
        public.not_saying(private);
    }
    read("holdfast").exits(1).saying("Forbidden");

    for (workload, cause) in [
        (
            s.workload(DEPLOYMENT, "plain"),
            "it does not have the label holdfast.dev/pre-delete, which can name: default, flush\n",
        ),
        (
            s.workload(DEPLOYMENT, "off").labelled(OPT_IN, "disabled"),
            "its label holdfast.dev/pre-delete says disabled",
        ),
        (
            s.workload(DEPLOYMENT, "web").labelled(OPT_IN, "default"),
            "hooks run only in the mode enforce, and the mode is warn",
        ),
        (
            s.workload(STATEFUL_SET, "ring").labelled(OPT_IN, "default"),
            "preDelete.kinds does not have StatefulSet",
        ),
    ] {
        let explain = format!("explain {}/{}", workload.kind().plural(), s.create(&workload).name());
        for outcome in [tenant.cli(&explain), s.cli(&explain)] {
            assert_eq!(outcome.succeeds().saying(&format!("has no hook in force: {cause}")).stderr, "");
        }
    }
}
