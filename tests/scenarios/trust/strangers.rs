//! Reviews from someone who reaches a replica's port, and has no right in Kubernetes.

use std::time::Duration;

use holdfast_tests::kind::{DEPLOYMENT, EVENT, POD};
use holdfast_tests::{Endpoint, Kind, Object, Scenario, holds_for, json, require, review};

use super::hooked;
use crate::protect::protected;
use crate::workflows::{exit_handler, start_workflow};

const STRANGER: &str = "mallory";

fn eviction_of(pod: &Object) -> Object {
    let eviction = Object::new(Kind::new("policy/v1", "Eviction"), pod.name());
    let eviction = eviction.in_namespace(pod.text("/metadata/namespace"));
    review("CREATE", &eviction, STRANGER).with(json!({"request": {"subResource": "eviction"}}))
}

fn cordon_of(node: &Object) -> Object {
    let cordoned = node.clone().with(json!({"spec": {"unschedulable": true}}));
    review("UPDATE", &cordoned, STRANGER).with(json!({"request": {"oldObject": node.0}}))
}

/// Sends it to every replica, with no secret and with a wrong one. Returns whether it was allowed.
#[track_caller]
fn send(s: &Scenario, route: &str, review: &Object) -> bool {
    let paths = [route.to_owned(), format!("{route}/{}", "0".repeat(32))];
    let posts = s.holdfast().replicas().iter().flat_map(|replica| {
        paths.iter().map(|path| replica.post(path, review.0.to_string()).admitted().object())
    });
    let mut verdicts = Vec::from_iter(posts.map(|answer| answer["response"]["allowed"] == true));
    verdicts.dedup();
    assert_eq!(verdicts.len(), 1, "the verdicts differ");
    verdicts[0]
}

#[test]
fn a_strangers_review_gets_its_verdict_and_causes_no_hold_marker_clock_or_event() {
    let s = Scenario::shared();
    let (node, drained) = (s.add_node("node", &[]), s.add_node("drained", &[]));
    let db = s.run(&protected(&s, "db", &drained));
    s.set_cordoned(&drained, true);
    let port = s.cluster().sandbox().reserve_port().port();
    let mut set = hooked(&s, "agent", json!({"http": {"port": port}, "onDrain": "first"}));
    set.0["spec"]["template"]["spec"]["containers"][0]["ports"] = json!([{"containerPort": port}]);
    set.0["spec"]["template"]["spec"]["nodeSelector"] = json!({"kubernetes.io/hostname": node.name()});
    let daemon = s.wait_for_pods(&s.create(&set), 1).remove(0);
    let endpoint = Endpoint::answering(&daemon, 200);
    let web = s.create(&s.workload(DEPLOYMENT, "web").labelled("holdfast.dev/pre-delete", "default"));
    let replica = s.wait_for_pods(&web, 1).remove(0);
    let argo = s.run(&exit_handler(&s, &start_workflow(&s, "flow"), &node));
    let (pods, writes) = (s.list(POD, ""), s.writes_by_holdfast().len());

    for pod in [&daemon, &replica, &db, &argo] {
        assert!(!send(&s, "/validate", &review("DELETE", pod, STRANGER)), "{pod}");
        assert!(!send(&s, "/validate", &eviction_of(pod)), "{pod}");
    }
    assert!(send(&s, "/mutate", &cordon_of(&s.get(&node))));

    holds_for(Duration::from_secs(2), "Holdfast writes nothing", || {
        let new = s.writes_by_holdfast().split_off(writes);
        require(new.is_empty(), format_args!("{new:#?}"))
    });
    assert_eq!((s.list(POD, ""), s.markers(&node)), (pods, vec![]));
    assert_eq!(endpoint.requests(), [""; 0]);
    assert!(s.events_for(&drained, "DrainBlocked").is_empty());
    assert!(s.list(EVENT, "").iter().all(|event| !event.0.to_string().contains(STRANGER)));
    for replica in s.holdfast().replicas() {
        let is_blamed = |line: &str| line.contains(STRANGER) && line.contains(s.namespace());
        assert!(!replica.log().lines().any(is_blamed));
        assert!(replica.metric("holdfast_review_proofs_total", &[("proof", "absent")]) >= Some(18.0));
    }

    // Only the secret was lacking.
    let secret = s.holdfast().secret();
    let post = |route, review: Object| {
        s.holdfast().replica(0).post(&format!("{route}/{secret}"), review.0.to_string())
    };
    post("/validate", eviction_of(&daemon)).admitted();
    post("/mutate", cordon_of(&s.get(&node))).admitted();
    assert_eq!(s.markers(&node).len(), 1);
    s.wait_for_event(&daemon, "HookFinished");
}
