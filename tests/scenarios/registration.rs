//! Which calls reach Holdfast, and what happens to each when it is down.

use holdfast_tests::kind::{
    DAEMON_SET, DEPLOYMENT, IMAGE_PRE_PULL_JOB, MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS,
};
use holdfast_tests::{Object, Scenario, Tool, Write, json};

use crate::protect::{PROTECT, protected};

/// adm-controller#980
#[test]
fn the_chart_renders_the_same_bytes_every_time_and_no_keys() {
    let s = Scenario::shared();
    for helm in [Tool::Helm3, Tool::Helm4] {
        let [first, second] = [(); 2].map(|()| s.holdfast().template(helm).run());

        first
            .succeeds()
            .saying("ValidatingWebhookConfiguration")
            .not_saying("caBundle:")
            .not_saying("-----BEGIN");
        assert_eq!(first.stdout, second.succeeds().stdout);
    }
}

#[test]
fn all_configurations_tell_aks_not_to_rewrite_their_selectors() {
    let s = Scenario::shared();
    for kind in [VALIDATING_WEBHOOKS, MUTATING_WEBHOOKS] {
        for name in ["holdfast", "holdfast-effects"] {
            let stored = s.get(&Object::new(kind, name));
            assert_eq!(stored.annotation("admissions.enforcer/disabled"), Some("true"));
        }
    }
}

#[test]
fn both_replicas_answer_under_the_registered_ca_and_one_of_them_leads() {
    let s = Scenario::shared();
    let review = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {
        "uid": "1", "operation": "CREATE", "userInfo": {"username": "someone"},
        "kind": {"group": "", "version": "v1", "kind": "ConfigMap"},
        "resource": {"group": "", "version": "v1", "resource": "configmaps"},
        "object": {},
    }});

    for replica in s.holdfast().replicas() {
        for route in ["/validate", "/mutate"] {
            let answer = replica.post(route, review.to_string()).admitted().object();
            assert_eq!(
                [&answer["response"]["uid"], &answer["response"]["allowed"]],
                [&json!("1"), &json!(true)]
            );
        }
    }
    assert!(s.holdfast().leader().is_ready());
}

#[test]
fn holdfasts_account_can_reach_nothing_that_it_does_not_need() {
    let s = Scenario::shared();
    let holdfast = s.acting_as(&s.holdfast().username(), &[]).dry_run();
    let node = s.add_node("node", &[]);

    holdfast.get(&node);
    holdfast.try_patch(&node, json!({})).refused(403);
    holdfast.request("GET", "/api/v1/secrets", &json!(null)).refused(403);
    holdfast.try_create(&s.pod("pod", &node)).refused(403);
    holdfast.try_patch(&s.job(IMAGE_PRE_PULL_JOB, "job", json!({})), json!({})).refused(403);
    for kind in [VALIDATING_WEBHOOKS, MUTATING_WEBHOOKS] {
        holdfast.try_patch(&Object::new(kind, "someone-elses"), json!({})).refused(403);
    }
}

#[test]
fn an_outage_blocks_only_what_asked_to_be_guarded() {
    let s = Scenario::private().start();
    let node = s.add_edge_node("node");
    let job = s.create(&s.job_for(IMAGE_PRE_PULL_JOB, "old", &[node.name()]));
    let [guarded, overridden, finished] =
        ["guarded", "overridden", "finished"].map(|name| s.run(&protected(&s, name, &node)));
    let doomed = s.sibling();
    doomed.run(&protected(&doomed, "guarded", &node));

    s.holdfast().wait_until_evictions_fail_closed(s.namespace());
    s.holdfast().kill();

    doomed.delete(&doomed.own_namespace());
    let new_job = s.job_for(IMAGE_PRE_PULL_JOB, "new", &[node.name()]);
    s.try_create(&new_job).refused(500).saying("failed calling webhook");
    s.try_delete(&guarded).refused(500).saying("failed calling webhook");
    s.try_evict(&guarded).refused(500).saying("failed calling webhook");
    s.kubectl("get --raw /metrics")
        .succeeds()
        .saying(r#"apiserver_admission_webhook_fail_open_count{name="evictions.holdfast.dev""#);

    s.label(&job, "example.test/team", "edge");
    s.delete(&job);
    s.label(&node, "site", "berlin");
    s.delete(&s.run(&s.pod("plain", &node)));
    s.label(&overridden, PROTECT, "false");
    s.delete(&overridden);
    s.patch_status(&finished, json!({"phase": "Succeeded"}));
    s.delete(&finished);
    s.wait_for_pods(&s.create(&s.workload(DEPLOYMENT, "web")), 1);
    s.wait_for_pods(
        &s.create(&s.workload(DAEMON_SET, "agent").labelled("holdfast.dev/pre-delete", "default")),
        1,
    );
    s.wait_until_gone(&doomed.own_namespace());

    s.holdfast().start();

    s.create(&new_job);
    s.try_delete(&guarded).refused(403).saying("[PodProtected]");
}

/// cozystack#3125
#[test]
fn a_webhook_that_never_answers_costs_one_short_timeout_and_only_to_those_who_opted_in() {
    let s = Scenario::private().replicas(1).values(json!({"webhook": {"daemonSets": null}})).start();
    let plain = s.create(&s.workload(DAEMON_SET, "plain"));
    let opted_in =
        s.create(&s.workload(DAEMON_SET, "opted-in").labelled("holdfast.dev/pre-delete", "default"));
    let both = s.sibling();
    both.label(&both.own_namespace(), "holdfast.dev/pre-delete", "default");
    let twice =
        both.create(&both.workload(DAEMON_SET, "twice").labelled("holdfast.dev/pre-delete", "default"));

    s.holdfast().set_silent(true);

    // The API server notes in its audit log each webhook that it gave up on.
    let timeouts = |daemon_set: &Object| {
        s.annotate(daemon_set, "example.test/owner", "platform");
        let is_ours = |write: &Write| write.user == "admin" && write.name == daemon_set.name();
        let update = s.cluster().writes().into_iter().rfind(is_ours).expect("the update");
        update.annotations.to_string().matches("failed-open.").count()
    };
    assert_eq!([&plain, &opted_in, &twice].map(timeouts), [0, 1, 1]);

    let mutating = s.holdfast().rendered(MUTATING_WEBHOOKS).remove(0);
    let webhooks = mutating
        .items("/webhooks")
        .iter()
        .filter(|webhook| webhook["rules"][0]["resources"][0] == "daemonsets");
    assert!(matches!(webhooks.filter_map(|webhook| webhook["timeoutSeconds"].as_u64()).max(), Some(1..=5)));
}

#[test]
fn guards_and_clean_up_work_where_all_controllers_share_one_user_and_through_an_api_server_restart() {
    let s = Scenario::private().one_controller_user().client_certificate().replicas(1).start();
    s.add_nodes(1);
    let label = json!({"spec": {"template": {"metadata": {"labels": {PROTECT: "true"}}}}});
    let agent = s.create(&s.workload(DAEMON_SET, "agent").with(label));
    let pod = s.wait_for_pods(&agent, 1).remove(0);

    s.cluster().start_api_server();
    s.holdfast().wait_until_in_force();

    s.try_delete(&pod).refused(403).saying("[PodProtected]");
    s.delete(&agent);
    s.wait_until_gone(&pod);
    assert!(
        s.writes()
            .iter()
            .any(|write| write.verb == "delete" && write.user == "system:kube-controller-manager")
    );
}
