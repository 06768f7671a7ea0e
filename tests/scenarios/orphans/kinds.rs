//! Which pods are reported, and which of those are deleted.

use std::time::Duration;

use holdfast_tests::kind::{DEPLOYMENT, POD};
use holdfast_tests::{Calls, Object, Scenario, eventually, json};

use super::{
    claim_of, cluster, deletions, has_event, lose_claim, proxy, start, stateful_set, unscheduled,
    wait_for_a_sweep,
};
use crate::protect::PROTECT;
use crate::workflows::{agent, start_workflow, without_owner};

#[test]
fn orphans_are_reported_in_warn_and_mended_in_enforce_and_no_other_pod_is_deleted() {
    let s = cluster("warn");
    let node = s.add_node("node", &[]);
    let healthy = healthy_pods(&s, &node);
    let beyond_mending = pods_beyond_mending(&s, &node);
    let guarded = s.run(&agent(&s, &finished_workflow(&s, "guarded"), &node).labelled(PROTECT, "true"));
    let agents = ["first", "second"].map(|name| s.run(&agent(&s, &finished_workflow(&s, name), &node)));
    let blocked =
        start(&s, &stateful_set(&s, "blocked", json!({"nodeName": node.name()})).running("pending"));
    s.delete(&claim_of(&blocked));
    let claimless = start(&s, &stateful_set(&s, "claimless", unscheduled()));
    lose_claim(&s, &claimless, || has_event(&s, &claimless, "OrphanedPod"));
    let orphans = [
        (&blocked, "claim data-blocked-0 is terminating"),
        (&claimless, "claim data-claimless-0 is gone"),
        (&agents[0], "workflow first, which has finished"),
        (&agents[1], "workflow second, which has finished"),
    ];

    for (pod, why) in orphans {
        assert_reported(&s, pod, "OrphanedPod", why);
    }
    for (pod, why) in &beyond_mending {
        assert_reported(&s, pod, "PodStuck", why);
    }
    assert_reported(&s, &guarded, "OrphanedPod", "It is protected");
    wait_for_a_sweep(&s);
    assert_eq!(deletions(&s), []);

    s.holdfast().reconfigure(json!({"config": {"orphans": {"mode": "enforce"}}}));

    for (pod, why) in orphans {
        s.wait_until_gone(pod);
        assert_reported(&s, pod, "OrphanDeleted", why);
    }
    for pod in [&blocked, &claimless] {
        s.wait_until(pod, "is made anew", |new| new.uid() != pod.uid());
        s.wait_until(&claim_of(pod), "is made anew", |claim| !claim.is_terminating());
    }
    wait_for_a_sweep(&s);
    let mut deleted = deletions(&s);
    deleted.sort();
    assert_eq!(deleted, orphans.map(|(pod, _)| (pod.name().to_owned(), 200)));
    let times = proxy(&s).times(&Calls::all().method("DELETE"));
    assert!(times.windows(2).all(|pair| pair[1] - pair[0] >= Duration::from_secs(1)), "{times:?}");
    for pod in healthy.iter().chain(beyond_mending.iter().map(|(pod, _)| pod)).chain([&guarded]) {
        s.assert_alive(pod);
    }
    for pod in &healthy {
        assert!(!has_event(&s, pod, "OrphanedPod") && !has_event(&s, pod, "PodStuck"), "{pod} was reported");
    }
}

fn finished_workflow(s: &Scenario, name: &str) -> Object {
    s.patch(&start_workflow(s, name), json!({"status": {"phase": "Succeeded"}}))
}

#[track_caller]
fn assert_reported(s: &Scenario, pod: &Object, reason: &str, why: &str) {
    let event = s.wait_for_event(pod, reason);
    assert!(event["action"] == "MendOrphan" && event.text("/message").contains(why), "{why:?}: {event:?}");
}

/// Each is one step away from being an orphan.
fn healthy_pods(s: &Scenario, node: &Object) -> Vec<Object> {
    let running = start(s, &stateful_set(s, "running", json!({"nodeName": node.name()})));
    s.wait_until(&running, "is Ready", Object::is_ready);
    s.delete(&claim_of(&running));
    let malformed = s.patch(
        &start_workflow(s, "malformed"),
        json!({"spec": {"shutdown": {"now": true}}, "status": {"phase": "Succeeded"}}),
    );
    vec![
        running,
        start(s, &stateful_set(s, "waiting", unscheduled())),
        s.run(&agent(s, &start_workflow(s, "unfinished"), node)),
        s.run(&agent(s, &malformed, node)),
        // Labels alone do not make a pod Argo's.
        s.run(&without_owner(agent(s, &finished_workflow(s, "lookalike"), node))),
    ]
}

/// Each with the reason that its Event gives.
fn pods_beyond_mending(s: &Scenario, node: &Object) -> Vec<(Object, &'static str)> {
    let volumes = json!([{"name": "shared", "persistentVolumeClaim": {"claimName": "absent"}}]);
    let spec = json!({"spec": {"nodeName": null, "volumes": volumes}});
    let bare = s.create(&s.pod("bare", node).with(spec.clone()));
    s.create(&s.workload(DEPLOYMENT, "web").with(json!({"spec": {"template": spec}})));
    let replica = eventually("web has a pod", || s.list(POD, "app=web").pop().ok_or_else(String::new));
    let borrower = start(s, &stateful_set(s, "borrower", json!({"volumes": volumes})));

    let lost = start(s, &stateful_set(s, "lost", unscheduled()));
    s.patch_status(&claim_of(&lost), json!({"phase": "Lost"}));

    // The second pod of an ordered set, behind a first that is no longer Ready.
    let set = stateful_set(s, "ordered", unscheduled()).with(json!({"spec": {"replicas": 2}}));
    let ready = |status| json!({"phase": "Running", "conditions": [{"type": "Ready", "status": status}]});
    s.create(&set);
    let [first, second] = ["ordered-0", "ordered-1"].map(|name| Object::new(POD, name));
    s.patch_status(&s.wait_until(&first, "exists", |_| true), ready("True"));
    let second = s.wait_until(&second, "exists", |_| true);
    s.patch_status(&first, ready("False"));
    lose_claim(s, &second, || has_event(s, &second, "PodStuck"));

    vec![
        (bare, "no StatefulSet would make the claim anew"),
        (replica, "no StatefulSet would make the claim anew"),
        (borrower, "not from the StatefulSet's templates"),
        (lost, "has lost its volume"),
        (second, "waits for an earlier pod"),
    ]
}
