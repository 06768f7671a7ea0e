//! A hook that cannot work is refused or reported before it is needed.

use super::*;

/// As if the pod had been Ready for long enough to listen.
fn age(s: &Scenario, pod: &Object) {
    let mut conditions = s.get(pod).items("/status/conditions").to_vec();
    conditions.iter_mut().for_each(|condition| condition["lastTransitionTime"] = in_seconds(-120).into());
    s.patch_status(pod, json!({"conditions": conditions}));
}

#[test]
fn a_port_that_nothing_listens_on_is_reported_at_opt_in_and_a_slow_start_is_not() {
    for s in [
        Scenario::shared(),
        Scenario::private().replicas(1).values(json!({"config": {"mode": "warn"}})).start(),
    ] {
        let nodes = s.add_nodes(1);
        let [deaf, slow] = ["deaf", "slow"].map(|name| on_free_port(&s, s.workload(DAEMON_SET, name)));
        let [of_deaf, of_slow] = [&deaf, &slow].map(|set| start(&s, set, &nodes).remove(0));
        age(&s, &of_deaf);

        for set in [&slow, &deaf] {
            s.patch(set, json!({"metadata": {"labels": {OPT_IN: "default"}, "annotations": {OVERRIDES: "http: {port: http}"}}}));
        }

        let event = s.wait_for_event(&deaf, "HookUnreachable");
        assert!(
            event.text("/message").contains(&format!("{}: connection refused", of_deaf.name())),
            "{event:?}"
        );
        let endpoint = Endpoint::answering(&of_slow, 200);
        age(&s, &of_slow);
        holds_for(3 * A_WHILE, "the slow one is neither reported nor called", || {
            require(
                s.events_for(&slow, "HookUnreachable").is_empty() && endpoint.requests().is_empty(),
                "it is",
            )
        });
    }
}

#[test]
fn a_default_install_may_not_exec_and_the_line_that_it_quotes_works_for_a_namespaces_administrator() {
    let s = Scenario::shared();
    let may_exec = |s: &Scenario| {
        s.kubectl(&format!("auth can-i create pods --subresource=exec --as={}", s.holdfast().username()))
            .stdout
            == "yes\n"
    };
    let relay = super::examples::apply(&s, include_str!("../../../examples/pre-delete/command.yaml"));

    let event = s.wait_for_event(&relay, "HookUnreachable");
    assert!(!may_exec(&s));
    super::tenants::tenant(&s, "admin")
        .kubectl(event.text("/message").split_once("kubectl ").unwrap().1)
        .succeeds();

    eventually("it may exec here", || require(may_exec(&s), "not yet"));
    assert!(!may_exec(&s.sibling()));
}

#[test]
fn bad_input_is_refused_by_its_field() {
    let s = Scenario::shared();
    let exec = json!({"command": ["/drain"]});
    for (kind, fields, said) in [
        (DAEMON_SET, json!({"exec": {"command": []}}), "exec.command: must name a program"),
        (
            DAEMON_SET,
            json!({"exec": {"command": ["/drain"], "cancel": {"command": [""]}}}),
            "exec.cancel.command: must",
        ),
        (DAEMON_SET, json!({"exec": exec, "http": {"port": "http"}}), "exec: a hook has either http or exec"),
        (
            DAEMON_SET,
            json!({"exec": {"command": ["/drain"], "container": "gone"}}),
            r#"exec.container: the pod has no container "gone""#,
        ),
        (STATEFUL_SET, json!({"idle": {"exec": exec}}), "idle does not fit a StatefulSet"),
        (DEPLOYMENT, json!({"idle": {}}), "idle: needs either http or exec"),
        (DEPLOYMENT, json!({"idle": {"exec": {"command": []}}}), "idle.exec.command: must name a program"),
        (DEPLOYMENT, json!({"idle": {"exec": exec}, "reasons": ["rollout"]}), "idle: needs scaleDown"),
    ] {
        s.try_create(&hooked(&s, kind, fields)).refused(422).saying(said);
    }
    s.dry_run()
        .try_create(&hooked(&s, DEPLOYMENT, json!({"exec": exec, "order": ["exec", "delay"]})))
        .admitted();
}

#[test]
fn a_container_that_the_template_lacks_is_refused_with_its_field() {
    let s = Scenario::shared();
    let web = hooked(&s, DEPLOYMENT, json!({"exec": {"command": ["/drain"], "container": "absent"}}));

    s.kubectl_on("create", &web)
        .exits(1)
        .saying(&format!("is invalid: metadata.annotations[{OVERRIDES}]: "))
        .saying("exec.container");
}
