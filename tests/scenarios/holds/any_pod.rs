//! Hooks on pods that belong to no DaemonSet, Deployment or StatefulSet.

use holdfast_tests::kind::{CRD, DISRUPTION_BUDGET};
use holdfast_tests::{Outcome, Tool};

use super::*;

const JOB: Kind = Kind::new("batch/v1", "Job");
const JOB_CONTROLLER: &str = "system:serviceaccount:kube-system:job-controller";

/// A pod template that has opted in, with a hook that runs until the scenario calls [`finish`].
fn template(s: &Scenario, name: &str, fields: Value) -> Object {
    let overrides = Object(json!({"delay": "0s", "labelsHandler": {BUSY: "true"}})).with(fields);
    Object(s.workload(DEPLOYMENT, name)["spec"]["template"].clone())
        .labelled(BUSY, "true")
        .labelled(OPT_IN, "default")
        .annotated(OVERRIDES, &overrides.0.to_string())
}

fn bare_pod(s: &Scenario, name: &str, fields: Value) -> Object {
    Object::new(POD, name).with(template(s, name, fields).0)
}

fn job(name: &str, template: Object) -> Object {
    let template = template.with(json!({"spec": {"restartPolicy": "Never"}}));
    Object::new(JOB, name).with(json!({"spec": {"template": template.0}}))
}

/// As an operator's is. The garbage collector leaves alone a pod whose owner is of no served kind.
fn of_an_operator(pod: Object) -> Object {
    let owner = json!({"apiVersion": "example.test/v1", "kind": "Broker", "name": "broker", "uid": "1", "controller": true});
    pod.with(json!({"metadata": {"ownerReferences": [owner]}}))
}

fn check(s: &Scenario, manifest: &Object) -> Outcome {
    s.command(Tool::Holdfast).words("check -f -").stdin(manifest.0.to_string()).run()
}

#[test]
fn a_running_pod_opts_in_and_out_by_its_label_and_the_reports_show_its_hold() {
    let s = Scenario::shared();
    let node = s.add_node("node", &[]);
    let mut manifest = of_an_operator(bare_pod(&s, "broker", json!({})));
    manifest.0["metadata"]["labels"][OPT_IN] = "disabled".into();
    let pod = s.run(&manifest);
    s.dry_run().delete(&pod);

    s.label(&pod, OPT_IN, "default");
    wait_until_hooked(&s, std::slice::from_ref(&pod));
    s.cli("audit").exits(1).saying("[GateMissing]");
    s.cli(&format!("explain node/{}", node.name())).exits(1).saying("[PodHeld]").saying("HOOK RUNS");
    ask(&s, &pod);
    stays_at_step(&s, &pod, "handlers");
    s.cli("status").succeeds().saying("broker").saying(PREPARING);
    s.cli("explain pod/broker").exits(1).saying("[PodHeld]");

    s.label(&pod, OPT_IN, None);
    s.wait_until(&pod, "has no marks", |pod| is_in_service(pod) && pod.label(HOOKED).is_none());
    s.assert_alive(&pod);
}

#[test]
fn only_its_caller_removes_a_pod_with_no_owner() {
    let s = Scenario::shared();
    s.add_nodes(1);
    let pod = s.run(&bare_pod(&s, "bare", json!({"abandonAfter": "15s"})));

    ask(&s, &pod);
    s.wait_until(&pod, "is out of its Services", |pod| !pod.is_ready());
    finish(&s, &pod);

    s.wait_for_event(&pod, "HoldAbandoned");
    wait_until_in_service(&s, &pod);
}

#[test]
fn an_operators_pod_that_exits_in_its_hook_is_deleted() {
    let s = Scenario::shared();
    let node = s.add_node("node", &[]);
    let pod = s.run(&of_an_operator(bare_pod(&s, "broker", json!({}))));
    ask(&s, &pod);
    wait_for_state(&s, &pod, PREPARING);

    s.cluster().stop_kubelet(&node);
    s.patch_status(&pod, json!({"phase": "Succeeded"}));

    s.wait_until_gone(&pod);
}

#[test]
fn evicted_pods_keep_to_the_budget_that_they_share() {
    let s = Scenario::shared();
    s.add_nodes(1);
    let member = |name| s.run(&of_an_operator(bare_pod(&s, name, json!({})).labelled("app", "broker")));
    let pods = ["a", "b", "c"].map(member);
    let spec = json!({"minAvailable": 2, "selector": {"matchLabels": {"app": "broker"}}});
    let budget = s.create(&Object::new(DISRUPTION_BUDGET, "broker").with(json!({"spec": spec})));
    s.wait_until(&budget, "has room for one", |budget| budget["status"]["disruptionsAllowed"] == 1);

    std::thread::scope(|scope| {
        for pod in &pods {
            scope.spawn(|| _ = s.try_evict(pod).refused(429));
        }
    });

    wait_for_hooks(&s, &budget, 1);
    holds_for(A_WHILE, "one hook runs", || {
        let pods = s.pods_of(&budget);
        require(pods.iter().filter(|pod| has_begun(pod)).count() == 1, summary(&pods))
    });
}

#[test]
fn a_deployment_whose_template_has_the_label_too_behaves_as_any_other() {
    let s = Scenario::shared();
    let other_hook = json!({"labels": {OPT_IN: "default"}, "annotations": {OVERRIDES: "delay: 1h"}});
    let in_template = json!({"spec": {"template": {"metadata": other_hook}}});
    let web = manual(&s, DEPLOYMENT, json!({})).with(in_template.clone());
    let pod = start_replicas(&s, &web, 1).remove(0);

    scale(&s, &web, 0);
    stays_at_step(&s, &pod, "handlers");
    assert_eq!(hold(&s.get(&pod))["reason"], "scaleDown");
    finish(&s, &pod);
    s.wait_until_gone(&pod);

    let unhooked = s.workload(DEPLOYMENT, "unhooked").with(in_template);
    s.kubectl_on("apply", &unhooked).succeeds().saying("[MisplacedKey]");
    let pod = s.wait_for_pods(&unhooked, 1).remove(0);
    holds_for(A_WHILE, "it has no hook", || require(s.get(&pod).label(HOOKED).is_none(), "it has"));
    s.delete(&pod);
}

#[test]
fn a_mistake_is_named_and_stops_no_pod() {
    let s = Scenario::shared();
    s.add_nodes(1);
    let with = |name, fields| template(&s, name, fields);
    for (template, code, field, is_hooked) in [
        (with("a", json!({})).annotated(OVERRIDES, "delay: ["), "InvalidOverrides", OVERRIDES, true),
        (with("b", json!({"timeout": "soon"})), "InvalidOverrides", "timeout", true),
        (
            with("c", json!({"exec": {"command": ["drain"]}})),
            "InvalidOverrides",
            "exec: only a profile",
            true,
        ),
        (with("d", json!({"maxConcurrent": 1})), "KeyHasNoEffect", "maxConcurrent", true),
        (with("e", json!({"http": {"port": "admin"}})), "UndeclaredPort", "http.port", true),
        (with("f", json!({})).labelled(OPT_IN, "absent"), "UnknownProfile", OPT_IN, false),
    ] {
        let (name, code) = (template.label("app").unwrap().to_owned(), format!("[{code}]"));
        let bare = Object::new(POD, &format!("bare-{name}")).with(template.0.clone()).labelled("app", "bare");
        let job = job(&name, template);
        for (manifest, path) in [(&job, "spec.template.metadata"), (&bare, "metadata")] {
            check(&s, manifest).succeeds().saying(&code).saying(field);
            let applied = s.kubectl_on("apply", manifest);
            applied.succeeds().saying(&code).saying(field).saying(path);
            assert_eq!(applied.stderr.matches("Warning: [").count(), 1, "{applied}");
        }

        let pod = s.wait_for_pods(&job, 1).remove(0);
        assert_eq!(pod.label(HOOKED).is_some(), is_hooked, "{pod:?}");
        assert!(pod["spec"]["containers"][0]["lifecycle"].is_null(), "{pod:?}");
        s.cli("audit").exits(1).saying(&code).saying(bare.name()).not_saying(pod.name());
    }
}

#[test]
fn the_label_on_a_rollout_a_clone_set_or_a_job_itself_is_sent_to_its_template() {
    let s = Scenario::private().replicas(1).start();
    for kind in
        [Kind::new("argoproj.io/v1alpha1", "Rollout"), Kind::new("apps.kruise.io/v1alpha1", "CloneSet"), JOB]
    {
        let (group, version) = kind.group_and_version();
        if kind != JOB {
            let schema =
                json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
            let definition = s.create(&Object::new(CRD, &format!("{}.{group}", kind.plural())).with(json!({"spec": {
                "group": group, "scope": "Namespaced", "names": {"kind": kind.name, "plural": kind.plural()},
                "versions": [{"name": version, "served": true, "storage": true, "schema": schema}],
            }})));
            s.wait_until(&definition, "is served", |it| it.condition("Established") == Some(true));
        }
        let of = |name, template| Object::new(kind, name).with(json!({"spec": job(name, template)["spec"]}));
        let plain = Object(s.workload(DEPLOYMENT, "wrong")["spec"]["template"].clone());
        let (wrong, remedy) =
            (of("wrong", plain).labelled(OPT_IN, "default"), "Move it to spec.template.metadata.labels");

        check(&s, &wrong).succeeds().saying("[KeyHasNoEffect]").saying(remedy);
        s.try_create(&wrong).admitted().warning("[KeyHasNoEffect]");
        s.try_create(&of("right", template(&s, "right", json!({})))).admitted().without_warnings();
        s.cli("audit").exits(1).saying(&format!("on a {} itself", kind.name)).not_saying("/right");
    }
}

#[test]
fn a_controllers_delete_passes_with_holdfast_up_and_down_and_an_uninstall_leaves_no_mark() {
    let s = Scenario::private().replicas(1).start();
    s.add_nodes(1);
    // Its call must not begin, or the pod could not return to service.
    let hook = json!({"http": {"port": "http"}, "delay": "4m"});
    let render = s.create(&job("render", template(&s, "render", hook)));
    let pod = s.wait_for_pods(&render, 1).remove(0);
    let web = manual(&s, DEPLOYMENT, json!({}));
    let replica = start_replicas(&s, &web, 1).remove(0);
    let controller = s.acting_as(JOB_CONTROLLER, &[]).dry_run();
    s.dry_run().try_delete(&pod).refused(429);
    controller.delete(&pod);

    let suspended = s.create(&job("suspended", template(&s, "suspended", json!({"http": {"port": "http"}}))));
    let passed = s.wait_for_pods(&suspended, 1).remove(0);
    s.patch(&suspended, json!({"spec": {"suspend": true}}));
    s.wait_until_gone(&passed);
    holds_for(A_WHILE, "nothing is reported", || {
        require(s.list(EVENT, "").iter().all(|event| event["reason"] != "HookSkipped"), "it is")
    });

    ask(&s, &pod);
    wait_for_state(&s, &pod, PREPARING);
    s.holdfast().kill();
    s.dry_run().try_delete(&pod).refused(500);
    controller.try_delete(&replica).refused(500);
    controller.delete(&pod);

    s.cli("cleanup --force --wait 0s").succeeds();
    let stored = wait_until_in_service(&s, &pod);
    assert_eq!((stored.label(HOOKED), stored.label(OPT_IN)), (None, Some("default")));
}

#[test]
fn with_the_kind_left_out_a_pod_has_no_hook_and_under_warn_it_has_a_preview() {
    let s = Scenario::private().replicas(1).values(json!({"config": {"mode": "warn"}})).start();
    s.add_nodes(1);
    let pod = s.run(&bare_pod(&s, "bare", json!({})));
    s.dry_run().try_delete(&pod).admitted().warning("[PodHeld]");

    s.holdfast().reconfigure(json!({"config": {"mode": "enforce"}}));
    wait_until_hooked(&s, std::slice::from_ref(&pod));

    s.holdfast().reconfigure(json!({"config": {"preDelete": {"kinds": ["Deployment"]}}}));
    s.wait_until(&pod, "has no marks", |pod| pod.label(HOOKED).is_none());
    s.kubectl_on("apply", &bare_pod(&s, "other", json!({}))).succeeds().saying("Add Pod to preDelete.kinds");
}
