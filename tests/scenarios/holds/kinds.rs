//! What is the same for Deployments and StatefulSets as for DaemonSets, and `preDelete.kinds`.

use holdfast_tests::Tool;

use super::history::states;
use super::*;

const KINDS: [Kind; 2] = [DEPLOYMENT, STATEFUL_SET];

#[test]
fn opting_in_and_out_restarts_nothing() {
    for kind in KINDS {
        let s = Scenario::shared();
        let workload = s.workload(kind, "app");
        let pods = start_replicas(&s, &workload, 2);

        s.kubectl(&format!("label {workload} {OPT_IN}=default")).succeeds().saying("[GateMissing]");
        wait_until_hooked(&s, &pods);
        assert!(s.get(&workload).annotation(EFFECTIVE).is_some());
        s.cli("audit").exits(1).saying("GateMissing").not_saying("HookMissing");
        s.cli(&format!("explain {}", pods[0])).exits(1).saying("PodHeld");
        s.label(&pods[0], HOOKED, None);
        wait_until_hooked(&s, &pods);
        // A replacement that cannot start is the pod that its ReplicaSet gives up afterwards.
        s.kubectl(&format!("cordon {}", node_of(&pods[1]))).succeeds();
        ask(&s, &pods[1]);

        s.label(&workload, OPT_IN, None);

        s.wait_until(&workload, "has no hook", |it| it.annotation(EFFECTIVE).is_none());
        for pod in &pods {
            s.wait_until(pod, "has no marks", |pod| pod.label(HOOKED).is_none() && is_in_service(pod));
            s.assert_alive(pod);
        }
    }
}

#[test]
fn a_delete_and_an_eviction_wait_for_the_hook_one_at_a_time() {
    for kind in KINDS {
        let s = Scenario::shared();
        // By default, a Deployment's pod gives up its turn once it is replaced.
        let workload = manual(&s, kind, json!({"maxConcurrent": (kind == DEPLOYMENT).then_some(1)}));
        let pods = start_replicas(&s, &workload, 3);

        let deletion = s.command(Tool::Holdfast).words(&format!("delete {}", pods[0])).start();
        wait_for_step(&s, &pods[0], "handlers");
        s.try_evict(&pods[1]).refused(429).saying("[PodHeld]");
        stays_at_step(&s, &pods[1], "turn");
        finish(&s, &pods[0]);
        deletion.finish().succeeds();

        assert_eq!(hold(&wait_for_step(&s, &pods[1], "handlers"))["reason"], "eviction");
        finish(&s, &pods[1]);
        wait_for_state(&s, &pods[1], READY);
        s.try_evict(&pods[1]).admitted();
        assert!(s.wait_for_pods(&workload, 3).iter().all(is_in_service));
    }
}

#[test]
fn reasons_lets_the_other_removals_pass_with_no_hold_and_no_alarm() {
    for kind in KINDS {
        let s = Scenario::shared();
        let workload = manual(&s, kind, json!({"reasons": ["scaleDown"]}));
        let old = start_replicas(&s, &workload, 3);
        let recorder = s.record_pods();

        s.delete(&old[0]);
        s.try_evict(&old[1]).admitted();
        set_image(&s, &workload, NEXT_IMAGE);
        s.wait_for_pods(&workload, 3);
        assert!(old.iter().all(|pod| states(&recorder.moments(), pod).is_empty()));

        scale(&s, &workload, 2);
        let leaving = wait_for_hooks(&s, &workload, 1).remove(0);
        stays_at_step(&s, &leaving, "handlers");
        finish(&s, &leaving);
        s.wait_for_pods(&workload, 2);
        assert!(s.events(&workload).iter().all(|event| event["reason"] != "HookSkipped"));
    }
}

fn deleting_the_workload_or_its_namespace_is_not_held(s: &Scenario) {
    for (kind, how) in [(DEPLOYMENT, "background"), (DEPLOYMENT, "foreground"), (STATEFUL_SET, "background")]
    {
        let s = s.sibling();
        let workload = manual(&s, kind, json!({}));
        let pods = start_replicas(&s, &workload, 2);
        scale(&s, &workload, 1);
        wait_for_hooks(&s, &workload, 1);
        s.kubectl(&format!("delete {workload} --cascade={how}")).succeeds();
        pods.iter().for_each(|pod| s.wait_until_gone(pod));
    }
    let s = s.sibling();
    KINDS.iter().for_each(|kind| _ = start_replicas(&s, &manual(&s, *kind, json!({})), 1));
    s.delete(&s.own_namespace());
    s.wait_until_gone(&s.own_namespace());
}

#[test]
fn clean_up_is_never_held() {
    deleting_the_workload_or_its_namespace_is_not_held(&Scenario::shared());
}

#[test]
fn clean_up_is_never_held_where_all_controllers_share_one_user() {
    let s = Scenario::private().one_controller_user().replicas(1).start();
    deleting_the_workload_or_its_namespace_is_not_held(&s);
}

#[test]
fn a_namespaces_label_reaches_only_daemon_sets_and_a_bare_replica_set_is_never_hooked() {
    let s = Scenario::shared();
    s.label(&s.own_namespace(), OPT_IN, "default");
    let bare = s.workload(Kind::new("apps/v1", "ReplicaSet"), "bare").labelled(OPT_IN, "default");
    for workload in [s.workload(DEPLOYMENT, "web"), s.workload(STATEFUL_SET, "ring"), bare] {
        let pod = start_replicas(&s, &workload, 1).remove(0);
        assert_eq!((pod.label(HOOKED), s.get(&workload).annotation(EFFECTIVE)), (None, None));
        s.delete(&pod);
    }
}

#[test]
fn a_field_that_does_not_fit_the_kind_is_refused_by_name() {
    let s = Scenario::shared();
    for (kind, field, value) in [
        (STATEFUL_SET, "replaceFirst", json!(true)),
        (DAEMON_SET, "replaceFirst", json!(true)),
        (DAEMON_SET, "reasons", json!(["scaleDown"])),
        (DEPLOYMENT, "onDrain", json!("last")),
        (DEPLOYMENT, "reasons", json!(["nodeChange"])),
    ] {
        let (workload, said) =
            (hooked(&s, kind, json!({field: value})), format!("{field} does not fit a {}", kind.name));
        s.try_create(&workload).refused(422).saying("[FieldNotForKind]").saying(&said);
        s.command(Tool::Holdfast)
            .words("check -f -")
            .stdin(workload.0.to_string())
            .run()
            .exits(1)
            .saying(&said);
    }
}

#[test]
fn only_keys_hears_of_a_deployment_until_kinds_has_it_and_its_holds_end_when_it_is_taken_out() {
    let only_daemon_sets = json!({"config": {"preDelete": {"kinds": ["DaemonSet"]}}});
    let s = Scenario::private().replicas(1).values(only_daemon_sets.clone()).start();
    let web = manual(&s, DEPLOYMENT, json!({}));
    s.add_nodes(1);
    s.kubectl_on("apply", &web).succeeds().saying("Add Deployment to preDelete.kinds");
    s.wait_for_pods(&web, 1);
    set_image(&s, &web, NEXT_IMAGE);
    s.delete(&s.wait_for_pods(&web, 1)[0]);
    let pod = s.wait_for_pods(&web, 1).remove(0);
    let reviews = |route| s.holdfast().metric("holdfast_reviews_total", &[("route", route)]);
    assert_eq!(["validate", "mutate", "keys"].map(reviews), [0.0, 0.0, 1.0]);
    s.acting_as(&s.holdfast().username(), &[]).try_get(&web).refused(403);

    s.holdfast().reconfigure(json!({"config": {"preDelete": {"kinds": ["DaemonSet", "Deployment"]}}}));
    wait_until_hooked(&s, std::slice::from_ref(&pod));
    // A replacement that cannot start is the pod that its ReplicaSet gives up afterwards.
    s.kubectl(&format!("cordon {}", node_of(&pod))).succeeds();
    ask(&s, &pod);
    wait_for_step(&s, &pod, "handlers");

    s.holdfast().reconfigure(only_daemon_sets);
    wait_until_in_service(&s, &pod);
    assert!(s.wait_for_event(&pod, "HookSkipped").text("/message").contains("preDelete.kinds"));
    s.delete(&pod);
}
