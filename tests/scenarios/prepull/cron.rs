//! Kruise's AdvancedCronJobs, and the jobs that they make.

use holdfast_tests::kind::{ADVANCED_CRON_JOB, IMAGE_LIST_PULL_JOB};
use holdfast_tests::{Object, Scenario, Value, eventually, json, require};

fn cron(s: &Scenario, name: &str, template: Value) -> Object {
    let spec = json!({"schedule": "0 3 * * *", "template": template});
    Object::new(ADVANCED_CRON_JOB, &s.name(name)).with(json!({"spec": spec}))
}

fn pulling(s: &Scenario, name: &str, nodes: &[&str]) -> Object {
    let job = s.job_for(IMAGE_LIST_PULL_JOB, name, nodes);
    cron(s, name, json!({"imageListPullJobTemplate": {"spec": job["spec"]}}))
}

/// A job as Kruise's controller makes it.
fn run_of(s: &Scenario, parent: &Object, name: &str) -> Object {
    let owner = json!({"apiVersion": ADVANCED_CRON_JOB.api_version, "kind": ADVANCED_CRON_JOB.name,
        "name": parent.name(), "uid": parent.uid(), "controller": true});
    let spec = &parent["spec"]["template"]["imageListPullJobTemplate"]["spec"];
    Object::new(IMAGE_LIST_PULL_JOB, &s.name(name))
        .with(json!({"metadata": {"ownerReferences": [owner]}, "spec": spec}))
}

#[test]
fn a_template_is_judged_when_it_is_written() {
    let s = Scenario::shared();
    let (node, typo) = (s.add_node("node", &[]), s.name("ndoe"));

    s.try_create(&pulling(&s, "cron", &[node.name(), &typo]))
        .refused(422)
        .saying("[NodeNotFound]")
        .saying("spec.template.imageListPullJobTemplate.spec.selector.names[1]");

    let stored = s.create(&pulling(&s, "cron", &[node.name()]));
    let images = json!({"imageListPullJobTemplate": {"spec": {"images": ["Not An Image"]}}});
    s.try_patch(&stored, json!({"spec": {"template": images}})).refused(422).saying("[InvalidImage]");

    let other = s.create(&cron(&s, "other", json!({"jobTemplate": {"spec": {}}})));
    let empty = json!({"jobTemplate": null, "imageListPullJobTemplate": {"spec": {"images": [], "completionPolicy": {}}}});
    s.try_patch(&other, json!({"spec": {"template": empty}})).refused(422).saying("[NoImages]");
}

#[test]
fn a_run_goes_on_without_a_node_that_has_gone_and_its_parent_is_told() {
    let s = Scenario::shared();
    let (stays, gone) = (s.add_node("stays", &[]), s.add_node("gone", &[]));
    let parent = s.create(&pulling(&s, "cron", &[stays.name(), gone.name()]));

    s.delete(&gone);
    let event = s.wait_for_event(&parent, "NodeNotFound");
    assert!(event.text("/message").contains("so each run skips it"), "{event:?}");
    eventually("Holdfast misses the node", || {
        let reply = s.dry_run().try_create(&run_of(&s, &parent, "dry"));
        require(reply.admitted().warnings().concat().contains("[NodeNotFound]"), &reply)
    });

    s.try_create(&s.job_for(IMAGE_LIST_PULL_JOB, "by-hand", &[gone.name()])).refused(422);
    s.try_patch(&parent, json!({"spec": {"schedule": "0 4 * * *"}})).admitted().without_warnings();
}

#[test]
fn with_holdfast_down_only_a_new_pull_template_is_blocked() {
    let s = Scenario::private().start();
    let node = s.add_node("node", &[]);
    let stored = s.create(&pulling(&s, "cron", &[node.name()]));
    s.holdfast().replicas().iter().for_each(|replica| replica.stop());

    s.try_patch(&stored, json!({"spec": {"paused": true}})).admitted();
    s.try_create(&cron(&s, "other", json!({"jobTemplate": {"spec": {}}}))).admitted();
    s.try_create(&pulling(&s, "new", &[node.name()])).refused(500);
}
