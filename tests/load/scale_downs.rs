//! A large scale-down with long hooks is no burden on the ReplicaSet controller, which all Deployments share.

use std::time::{Duration, Instant};

use holdfast_tests::kind::DEPLOYMENT;
use holdfast_tests::{Object, Scenario, Value, eventually, holds_for, json, require};

use super::start;

const BUSY: &str = "example.test/busy";

#[test]
fn the_controller_stops_asking_in_a_scale_down_from_300_to_100_and_serves_other_deployments() {
    let (_machine, s) = start(Scenario::private());

    let control = s.sibling();
    let lingering = workers(&control, json!({"finalizers": [BUSY]}));
    scale_down("with no hook", &control, &lingering, Object::is_terminating, json!({"finalizers": null}));

    let hook = json!({"delay": "0s", "timeout": "1h", "labelsHandler": {BUSY: "true"}});
    let hooked = workers(&s, json!({"labels": {BUSY: "true"}}))
        .labelled("holdfast.dev/pre-delete", "default")
        .annotated("holdfast.dev/pre-delete-overrides", &hook.to_string());
    let is_preparing = |pod: &Object| pod.label("holdfast.dev/state") == Some("PreparingDelete");
    scale_down("with a hook", &s, &hooked, is_preparing, json!({"labels": {BUSY: null}}));
}

fn workers(s: &Scenario, metadata: Value) -> Object {
    s.workload(DEPLOYMENT, "workers")
        .with(json!({"spec": {"replicas": 0, "template": {"metadata": metadata}}}))
}

/// The surplus stays busy until its metadata is patched with `done`.
fn scale_down(how: &str, s: &Scenario, workers: &Object, is_leaving: fn(&Object) -> bool, done: Value) {
    s.add_nodes(3);
    s.create(workers);
    // In steps, so that only a start that stalls runs out of time.
    for count in [100, 200, 300] {
        s.patch(workers, json!({"spec": {"replicas": count}}));
        s.wait_until(workers, "is available", |it| it["status"]["availableReplicas"] == count);
    }
    let recorder = s.record_pods();
    let leaving = || s.pods_of(workers).into_iter().filter(is_leaving).collect::<Vec<_>>();

    s.patch(workers, json!({"spec": {"replicas": 100}}));

    let surplus = eventually("200 pods are leaving", || {
        let pods = leaving();
        require(pods.len() == 200, pods.len()).map(|()| pods)
    });
    println!("{how}: {} refused deletions until all of the surplus was leaving", refusals(s));
    s.wait_until(workers, "counts only the pods that stay", |it| {
        it["status"]["replicas"] == 100 && it.condition("ReplicaFailure").is_none()
    });
    let refused = refusals(s);
    // A change to a pod wakes its controller, however far that has backed off.
    s.pods_of(workers).iter().step_by(10).for_each(|pod| _ = s.annotate(pod, "example.test/probe", "1"));
    let asked = Instant::now();
    s.wait_for_pods(&s.create(&s.workload(DEPLOYMENT, "other")), 1);
    println!(
        "{how}: {refused} refused deletions in all, and another Deployment's pod took {:.1?}",
        asked.elapsed()
    );
    holds_for(Duration::from_secs(3), "the controller asks no more", || {
        let now = refusals(s);
        require(now == refused, format_args!("{now} refused deletions, after {refused}"))
    });
    assert_eq!(leaving().len(), 200);

    surplus.iter().for_each(|pod| _ = s.patch(pod, json!({"metadata": done})));
    surplus.iter().for_each(|pod| s.wait_until_gone(pod));
    s.wait_for_pods(workers, 100);
    let moments = recorder.moments();
    assert_eq!(moments.iter().filter(|moment| moment.deleted).count(), 200);
    assert_eq!(refusals(s), refused);
}

fn refusals(s: &Scenario) -> usize {
    let writes = s.writes().into_iter().filter(|write| write.user.ends_with(":replicaset-controller"));
    writes.filter(|write| write.verb == "delete" && write.code == 429).count()
}
