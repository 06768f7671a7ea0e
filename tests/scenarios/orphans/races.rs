//! What happens between finding an orphan and deleting it. The proxy holds Holdfast's request meanwhile.

use holdfast_tests::kind::STATEFUL_SET;
use holdfast_tests::{Calls, Fault, Injected, Kind, Object, Scenario, eventually, json, require};

use super::{
    claim_of, claim_spec, cluster, deletions, has_event, lose_claim, proxy, start, stateful_set, unscheduled,
    wait_for_a_sweep,
};
use crate::workflows::{agent, start_workflow};

#[test]
fn a_deletion_rests_on_what_is_true_at_that_moment() {
    let s = cluster("enforce");

    // Holding the reread shows that Holdfast looks again; holding the DELETE shows its preconditions.
    assert_eq!(race(&s, "GET", bring_the_claim_back), None);
    assert_eq!(race(&s, "GET", schedule), None);
    assert_eq!(race(&s, "GET", replace), None);
    assert_eq!(race(&s, "DELETE", schedule), Some(409));
    assert_eq!(race(&s, "DELETE", replace), Some(409));
    assert_eq!(race(&s, "DELETE", remove), Some(404));
    let log = s.holdfast().replica(0).log();
    assert!(!log.contains("a write failed"), "{log}");

    a_failed_lookup_deletes_nothing(&s.sibling());
    a_pod_younger_than_min_age_is_left_alone(&s.sibling());
}

/// Makes an orphan, and runs `change` while Holdfast's first `method` request for it is held. Returns the
/// answer to Holdfast's DELETE, if it sent one.
fn race(cluster: &Scenario, method: &'static str, change: fn(&Scenario, &Object)) -> Option<u16> {
    let s = cluster.sibling();
    let pod = start(&s, &stateful_set(&s, "db", unscheduled()));
    let held = proxy(&s).inject(Calls::to(&s.path(&pod)).method(method), Fault::Hold);
    lose_claim(&s, &pod, || held.hits() > 0);

    change(&s, &pod);
    let survivor = s.try_get(&pod).having(200).map(|reply| reply.object());
    finish_sweep(&s, held);

    survivor.iter().for_each(|pod| s.assert_alive(pod));
    assert!(!has_event(&s, &pod, "OrphanDeleted"));
    let mut answers = deletions(&s);
    assert!(answers.len() <= 1, "{answers:?}");
    answers.pop().map(|(_, code)| code)
}

/// Sweeps run one at a time, so the held one is over when the next begins.
fn finish_sweep(s: &Scenario, held: Injected) {
    let sweeps = || proxy(s).count(&Calls::to("status.phase%3DPending"));
    let before = sweeps();
    held.lift();
    eventually("the next sweep begins", || require(sweeps() > before, before));
}

fn bring_the_claim_back(s: &Scenario, pod: &Object) {
    let reply = s.try_create(&claim_of(pod).with(json!({"spec": claim_spec()})));
    assert!(matches!(reply.code, 201 | 409), "{reply}");
}

fn schedule(s: &Scenario, pod: &Object) {
    let target = json!({"target": {"name": s.add_node("node", &[]).name()}});
    let binding = Object::new(Kind::new("v1", "Binding"), pod.name()).with(target);
    s.request("POST", &format!("{}/binding", s.path(pod)), &binding).admitted();
}

fn replace(s: &Scenario, pod: &Object) {
    s.delete(pod);
    s.wait_until(pod, "is replaced", |new| new.uid() != pod.uid());
}

fn remove(s: &Scenario, pod: &Object) {
    s.patch(&Object::new(STATEFUL_SET, "db"), json!({"spec": {"replicas": 0}}));
    s.wait_until_gone(pod);
}

fn a_failed_lookup_deletes_nothing(s: &Scenario) {
    let claims = Calls::to(&format!("{}/persistentvolumeclaims", s.namespace()));
    let failing = proxy(s).inject(claims, Fault::Status(500));
    let pod = start(s, &stateful_set(s, "db", unscheduled()));

    lose_claim(s, &pod, || s.try_get(&claim_of(&pod)).code == 404);
    s.wait_for_event(&pod, "LookupFailed");
    wait_for_a_sweep(s);
    assert!(deletions(s).is_empty() && !has_event(s, &pod, "OrphanedPod"));

    failing.lift();
    lose_claim(s, &pod, || has_event(s, &pod, "OrphanedPod"));
    s.wait_until_gone(&pod);
}

fn a_pod_younger_than_min_age_is_left_alone(s: &Scenario) {
    let node = s.add_node("node", &[]);
    let workflow = s.patch(&start_workflow(s, "report"), json!({"status": {"phase": "Succeeded"}}));
    // Stopped first, so that only the new config ever sees the pod.
    s.holdfast().replica(0).stop();
    let pod = s.run(&agent(s, &workflow, &node));
    s.holdfast().reconfigure(json!({"config": {"orphans": {"minAge": "6s"}}}));
    s.holdfast().start();

    let deleted = s.wait_for_event(&pod, "OrphanDeleted");

    let time = |text: &str| text.parse::<jiff::Timestamp>().unwrap();
    let age = time(deleted.text("/eventTime")).duration_since(time(pod.text("/metadata/creationTimestamp")));
    assert!(age.as_secs() >= 6, "deleted at the age of {age:?}");
}
