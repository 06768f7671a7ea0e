//! What a pod is given at its creation, and what is left as its author wrote it.

use holdfast_tests::kind::{DEPLOYMENT, NAMESPACE, POD};
use holdfast_tests::{Object, Value, json};

use crate::site::{Site, container, hooked};
use crate::worker::Call::{Exec, Http};
use crate::worker::Guard::{Hook, PlainPreStop};
use crate::worker::{Journal, OPT_IN, Worker, side_by_side, site, wait_for_busy_pod, with_hook};

const QUICK: Worker = Worker { guard: Hook(Http), job: 0, timeout: 60, grace_period: 10, on_sigterm: "exit" };

#[test]
fn the_kubelet_makes_the_same_call_as_holdfast_and_only_where_it_should() {
    let s = site();
    let stories: [fn(&Site); 6] = [
        odd_characters_arrive_the_same,
        a_hook_with_reasons_gets_no_call_from_the_kubelet,
        an_authors_own_pre_stop_stays,
        opting_in_and_out_restarts_nothing,
        a_debug_copy_does_not_grow_again,
        a_header_that_the_kubelet_cannot_send_stops_no_pod,
    ];
    side_by_side(stories, |story| story(&s));
}

fn odd_characters_arrive_the_same(s: &Site) {
    let header = r#"é "a" $(POD) \n %41, b: c"#;
    let request = |path: &str| json!({"http": {"port": "admin", "path": path, "headers": {"X-Odd": header}}});
    let arguments = ["a  b", "", r#"é"'\n"#, "$(POD) $POD", "$$(HOLDFAST_REASON)", "*;`id`"];
    let command = [&["/worker/drain", "$(HOLDFAST_REASON)", ""][..], &arguments].concat();
    let cases = [
        (
            request("/a b/é/%2F/100%/$(POD)/../[x]?q=a b&r=%26#z"),
            vec!["/a%20b/%C3%A9/%2F/100%25/$(POD)/../%5Bx%5D?q=a%20b&r=%26%23z", header],
        ),
        (request("//a//b?"), vec!["//a//b?", header]),
        (request("a:b@c/!'*+,;=~"), vec!["/a:b@c/!'*+,;=~", header]),
        (
            json!({"exec": {"command": command}}),
            vec!["a  b", "", r#"é"'\n"#, "$(POD) $POD", "$(HOLDFAST_REASON)", "*;`id`"],
        ),
    ];
    side_by_side(cases.into_iter().enumerate(), |(index, (call, expected))| {
        let hook = Object(call).with(json!({"delay": "0s"}));
        let journal = scaled_down(s, &with_hook(QUICK.deployment(s, &format!("odd-{index}")), hook.0));
        assert_eq!(journal.after("call: "), ["scaleDown", "termination"], "{journal:?}");
        assert_eq!(journal.after("argument: "), expected.repeat(2));
    });
}

fn a_hook_with_reasons_gets_no_call_from_the_kubelet(s: &Site) {
    side_by_side([("scaleDown", &["scaleDown"][..]), ("eviction", &[])], |(reason, calls)| {
        let hook = Object(QUICK.hook(Http)).with(json!({"reasons": [reason]}));
        let deployment = with_hook(QUICK.deployment(s, &reason.to_lowercase()), hook.0);
        assert_eq!(scaled_down(s, &deployment).after("call: "), calls);
    });
}

fn an_authors_own_pre_stop_stays(s: &Site) {
    let deployment = Worker { guard: PlainPreStop(Exec), ..QUICK }.deployment(s, "own");
    assert_eq!(
        scaled_down(s, &with_hook(deployment, QUICK.hook(Http))).after("call: "),
        ["scaleDown", "plain"]
    );
}

fn opting_in_and_out_restarts_nothing(s: &Site) {
    let deployment = s.create(&QUICK.deployment(s, "opting").labelled(OPT_IN, "disabled"));
    let older = s.wait_for_pod_of(&deployment);

    s.kubectl(&format!("label --overwrite {deployment} {OPT_IN}=default"))
        .succeeds()
        .saying("[PreStopMissing]");
    s.wait_until(&older, "is hooked", |pod| pod.label("holdfast.dev/hooked").is_some());
    s.patch(&deployment, json!({"spec": {"replicas": 2}}));
    s.kubectl(&format!("rollout status {deployment}")).succeeds();
    let newer = s.list(POD, "app=opting").into_iter().find(|pod| pod.uid() != older.uid()).unwrap();
    assert!(pre_stop(&newer).is_object() && pre_stop(&s.get(&older)).is_null());

    s.kubectl(&format!("label {deployment} {OPT_IN}-"))
        .succeeds()
        .saying("[StalePreStop]")
        .saying(newer.name());
    s.wait_until(&newer, "is not hooked", |pod| pod.label("holdfast.dev/hooked").is_none());
    s.assert_undisturbed(&older);
    s.assert_undisturbed(&newer);
    assert_eq!(s.get(&deployment)["spec"]["template"], deployment["spec"]["template"]);
}

fn a_debug_copy_does_not_grow_again(s: &Site) {
    let gated = Object(QUICK.hook(Http)).with(json!({"markPodNotReady": true}));
    let original = s.wait_for_pod_of(&s.create(&with_hook(QUICK.deployment(s, "debugged"), gated.0)));
    assert_eq!(original["spec"]["terminationGracePeriodSeconds"], 70);
    for (name, flags) in [("copy", ""), ("annotated-copy", "--keep-annotations")] {
        let image = container()["image"].as_str().unwrap().to_owned();
        // Without a debug container kubectl keeps the labels, and the ReplicaSet would adopt the copy and delete it.
        let debug = format!("debug {original} --profile general --copy-to {name} --image {image} {flags}");
        s.kubectl(debug.trim_end()).succeeds();
        let copy = s.wait_until(&Object::new(POD, name), "is Ready", Object::is_ready);
        assert_eq!(copy["spec"]["terminationGracePeriodSeconds"], 70);
        assert_eq!(copy["metadata"]["labels"], json!(null));
    }
}

fn a_header_that_the_kubelet_cannot_send_stops_no_pod(s: &Site) {
    let hook = Object(QUICK.hook(Http)).with(json!({"http": {"headers": {"X_Token": "a"}}}));
    let deployment = with_hook(QUICK.deployment(s, "underscore"), hook.0);
    s.kubectl_on("apply", &deployment).succeeds().saying("[NoPreStop]").saying("X_Token");
    assert!(pre_stop(&s.wait_for_pod_of(&deployment)).is_null());
}

#[test]
fn the_pods_pass_the_restricted_level_and_an_upgrade_restarts_none() {
    let s = site();
    s.label(&Object::new(NAMESPACE, s.namespace()), "pod-security.kubernetes.io/enforce", "restricted");
    let security = json!({
        "runAsNonRoot": true, "runAsUser": 1000, "allowPrivilegeEscalation": false,
        "capabilities": {"drop": ["ALL"]}, "seccompProfile": {"type": "RuntimeDefault"},
    });
    let app = container().with(json!({"securityContext": security, "ports": [{"containerPort": 8080}]}));
    let balancer = "cloud.google.com/load-balancer-neg-ready";
    let cases = [
        ("http", "httpGet", json!({"http": {"port": 8080}}), json!(null)),
        ("exec", "exec", json!({"exec": {"command": ["/busybox", "true"]}}), json!(null)),
        ("sleep", "sleep", json!({"delay": "1s"}), json!([{"conditionType": balancer}])),
    ];
    let started = side_by_side(cases, |(name, action, hook, gates)| {
        let spec = json!({"containers": [app.0], "readinessGates": gates});
        let deployment =
            s.create(&hooked(DEPLOYMENT, name, hook).with(json!({"spec": {"template": {"spec": spec}}})));
        s.wait_until(&deployment, "has a pod", |stored| stored["status"]["replicas"] == 1);
        let pod = s.list(POD, &format!("app={name}")).remove(0);
        assert!(pre_stop(&pod)[action].is_object(), "{pod:?}");
        (s.wait_until(&pod, "runs", |pod| pod.condition("ContainersReady") == Some(true)), deployment)
    });

    let profiles = json!({"default": {"timeout": "7m"}});
    s.deploy("upgrade", json!({"config": {"preDelete": {"profiles": profiles}}})).succeeds();

    for (pod, deployment) in &started {
        let is_new =
            |stored: &Object| stored.annotation("holdfast.dev/pre-delete-effective").unwrap().contains("7m");
        let stored = s.wait_until(deployment, "has the new hook", is_new);
        assert_eq!(stored["spec"]["template"], deployment["spec"]["template"]);
        s.assert_undisturbed(pod);
    }
}

fn pre_stop(pod: &Object) -> &Value {
    &pod["spec"]["containers"][0]["lifecycle"]["preStop"]
}

/// Runs the Deployment and scales it to zero. Returns its pod's journal.
fn scaled_down(s: &Site, deployment: &Object) -> Journal {
    s.wait_for_pod_of(&s.create(deployment));
    let pod = wait_for_busy_pod(s, deployment);
    s.patch(deployment, json!({"spec": {"replicas": 0}}));
    Journal::wait_for(s, &pod, "SIGTERM")
}
