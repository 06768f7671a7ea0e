//! What bounds the harm if the secret path leaks.

use holdfast_tests::kind::POD;
use holdfast_tests::{Endpoint, Object, Scenario, eventually, json, require};

use super::{forge, hooked};

const CONTROLLER: &str = "system:serviceaccount:kube-system:daemon-set-controller";
const STATE: &str = "holdfast.dev/state";

fn wait_until_no_pod_is_held(s: &Scenario) {
    eventually("every pod is back in service", || {
        let pods = s.list(POD, "");
        require(
            pods.iter().all(|pod| pod.label(STATE).is_none() && pod.is_ready()),
            format_args!("{pods:#?}"),
        )
    });
}

#[test]
fn forged_reviews_start_at_most_max_concurrent_hooks_and_with_no_remove_after_hook_delete_nothing() {
    let s = Scenario::shared();
    s.add_nodes(4);
    let set = s.create(&hooked(&s, "agent", json!({"maxConcurrent": 2, "labelsHandler": {"busy": "true"}})));
    let pods: Vec<_> = s.wait_for_pods(&set, 4).iter().map(|pod| s.label(pod, "busy", "true")).collect();
    let recorder = s.record_pods();

    pods.iter().for_each(|pod| forge(&s, pod, "mallory"));

    let has_begun = |pod: &Object| matches!(pod.label(STATE), Some("PreparingDelete" | "ReadyToDelete"));
    eventually("two hooks run", || {
        let pods = s.pods_of(&set);
        require(pods.iter().filter(|pod| has_begun(pod)).count() == 2, format_args!("{pods:#?}"))
    });
    let hasty = json!({"delay": "0s", "maxConcurrent": 2, "abandonAfter": "2s", "removeAfterHook": false});
    s.annotate(&set, "holdfast.dev/pre-delete-overrides", &*hasty.to_string());
    wait_until_no_pod_is_held(&s);

    assert_eq!(recorder.most_at_once(has_begun), 2);
    pods.iter().for_each(|pod| s.assert_alive(pod));
}

#[test]
fn a_forged_rollout_starts_no_hook_and_deletes_nothing() {
    let s = Scenario::shared();
    s.add_nodes(2);
    let pods = s.wait_for_pods(&s.create(&hooked(&s, "agent", json!({}))), 2);
    let recorder = s.record_pods();

    for pod in &pods {
        let outdated =
            pod.clone().labelled("controller-revision-hash", "old").labelled("pod-template-generation", "0");
        forge(&s, &outdated, CONTROLLER);
    }

    wait_until_no_pod_is_held(&s);
    let moments = recorder.moments();
    let mut states = moments.iter().filter_map(|moment| moment.pod.label(STATE));
    assert!(states.all(|state| state == "DeleteRequested"));
    pods.iter().for_each(|pod| s.assert_alive(pod));
}

#[test]
fn what_a_review_says_about_a_pod_is_never_acted_on() {
    let s = Scenario::shared();
    let node = s.add_node("node", &[]);
    let port = s.cluster().sandbox().reserve_port().port();
    let mut set = hooked(&s, "agent", json!({"http": {"port": port}, "removeAfterHook": false}));
    set.0["spec"]["template"]["spec"]["containers"][0]["ports"] = json!([{"containerPort": port}]);
    let set = s.create(&set);
    let agent = s.wait_for_pods(&set, 1).remove(0);
    let bystander = s.run(&s.pod("db", &node));
    let own = Endpoint::at((agent.text("/status/podIP"), port), vec![Endpoint::reply(200)]);
    let elsewhere = Endpoint::at(("127.0.0.1", port), vec![Endpoint::reply(200)]);

    forge(&s, &bystander.clone().labelled("holdfast.dev/hooked", "true").owned_by(&set), "mallory");
    let record = json!({"action": "call", "digest": "0", "ownSeconds": 1, "addedSeconds": 29}).to_string();
    let skipped = bystander.clone().labelled("holdfast.dev/hooked", "false");
    forge(&s, &skipped.annotated("holdfast.dev/pre-stop", &record), "mallory");
    let moved = json!({"status": {"podIP": "127.0.0.1", "podIPs": [{"ip": "127.0.0.1"}]}});
    forge(&s, &agent.clone().with(moved), "mallory");

    s.wait_until(&agent, "has run its hook", |pod| pod.label(STATE) == Some("ReadyToDelete"));
    assert_eq!((own.heads().len(), elsewhere.heads().len()), (1, 0));
    assert_eq!(s.get(&bystander), bystander);
    s.assert_alive(&agent);
}
