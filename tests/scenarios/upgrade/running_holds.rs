//! Each case stores its holds while Holdfast is down, and returns what has to follow once it is up.

use std::thread;
use std::time::Duration;

use holdfast_tests::kind::{DAEMON_SET, DEPLOYMENT, KRUISE_DAEMON_SET, NODE, POD, STATEFUL_SET};
use holdfast_tests::{Calls, Endpoint, Fault, Object, Reply, Scenario, eventually, holds_for, json, require};

use super::stored::{self, CANCEL, HOOKED, Release, Request, hooked_pods, workload};
use super::{EFFECTIVE, HOLD, STATE};

const DAEMON_SET_CONTROLLER: &str = "system:serviceaccount:kube-system:daemon-set-controller";
const STATEFUL_SET_CONTROLLER: &str = "system:serviceaccount:kube-system:statefulset-controller";
const REPLICA_SET_CONTROLLER: &str = "system:serviceaccount:kube-system:replicaset-controller";
const COST: &str = "controller.kubernetes.io/pod-deletion-cost";
const AUTHORS_COST: &str = "holdfast.dev/deletion-cost";
/// How long a case looks on, to see that something does not happen.
const A_WHILE: Duration = Duration::from_secs(2);

type Case = fn(&Scenario) -> Check;
type Check = Box<dyn FnOnce(&Scenario) + Send>;

const CASES: [(&str, Case); 23] = [
    ("a DaemonSet's rollout", |s| daemon_set_rollout(s, Release::Second)),
    ("a DaemonSet's rollout with no reasons", |s| daemon_set_rollout(s, Release::First)),
    ("Kruise's rollout", |s| kruise_rollout(s, Release::Second)),
    ("Kruise's rollout with no reasons", |s| kruise_rollout(s, Release::First)),
    ("deletes", |s| callers_who_ask_again(s, "delete", |s, pod| s.try_delete(pod))),
    ("evictions", |s| callers_who_ask_again(s, "eviction", |s, pod| s.try_evict(pod))),
    ("drains", |s| drains(s, Release::Second)),
    ("cancelled holds", cancelled_holds),
    ("a StatefulSet's rollout", stateful_set_rollout),
    ("a StatefulSet's scale-down", stateful_set_scale_down),
    ("a Deployment's scale-down", deployment_scale_down),
    ("a Deployment's scale-up", deployment_scale_up),
    ("replaceFirst", replace_first),
    ("deletes with no reasons, whose callers have left", |s| callers_who_have_left(s, Release::First)),
    ("a rollback with no cancel", rollback_with_no_cancel),
    ("0.1.0: a DaemonSet's rollout", |s| daemon_set_rollout(s, Release::Third)),
    ("0.1.0: drains", |s| drains(s, Release::Third)),
    ("0.1.0: pods that have left their ReplicaSet", |s| left_pods(s, Release::Third)),
    ("0.2.0: Kruise's rollout", |s| kruise_rollout(s, Release::Fourth)),
    ("0.2.0: deletes whose callers have left", |s| callers_who_have_left(s, Release::Fourth)),
    ("0.2.0: drains", |s| drains(s, Release::Fourth)),
    ("0.2.0: pods that have left their ReplicaSet", |s| left_pods(s, Release::Fourth)),
    ("0.2.0: a pod that has had its call", called_pod),
];

#[test]
fn an_upgrade_sees_running_holds_of_every_kind_through() {
    let values = json!({
        // So that no controller takes its pod in the outage.
        "webhook": {"hookedPods": {"failurePolicy": "Fail"}},
        "config": {"preDelete": {
            "kinds": ["DaemonSet", "Deployment", "StatefulSet"],
            "profiles": {"patient": {"markPodNotReady": true, "timeout": "5m", "onTimeout": "hold"}},
        }},
    });
    let s = Scenario::private().values(values).replicas(1).fault_proxies().start();
    let replica = s.holdfast().leader();
    replica.stop();
    let overdue = overdue_hook(&s);
    let cases = CASES.map(|(name, store)| {
        let s = s.sibling();
        (name, store(&s), s)
    });

    let no_election = replica.proxy().inject(Calls::to("/leases"), Fault::Status(500));
    s.holdfast().start();
    // The hold is still as it was stored.
    s.try_delete(&overdue).refused(429).saying("[PodHeld]");
    no_election.lift();

    thread::scope(|scope| {
        for (name, check, s) in cases {
            thread::Builder::new().name(name.into()).spawn_scoped(scope, move || check(&s)).unwrap();
        }
        is_held_until_it_answers(&s, &overdue);
    });
}

fn daemon_set_pods(s: &Scenario, set: &Object, count: usize) -> Vec<Object> {
    s.add_nodes(count);
    hooked_pods(s, &s.create(set), count)
}

fn replicas(s: &Scenario, workload: &Object, count: usize) -> Vec<Object> {
    s.add_nodes(1);
    hooked_pods(s, &s.create(&workload.clone().with(json!({"spec": {"replicas": count}}))), count)
}

fn scale(s: &Scenario, workload: &Object, count: usize) {
    s.patch(workload, json!({"spec": {"replicas": count}}));
}

fn update(s: &Scenario, workload: &Object) -> Object {
    let template = &s.get(workload).running("example.test/app:2")["spec"]["template"];
    s.patch(workload, json!({"spec": {"template": template}}))
}

fn answering(pods: &[Object]) -> Vec<Endpoint> {
    pods.iter().map(|pod| Endpoint::answering(pod, 200)).collect()
}

/// Each pod's calls, joined by commas.
#[track_caller]
fn assert_calls(endpoints: &[Endpoint], expected: &[&str]) {
    assert_eq!(endpoints.iter().map(|endpoint| endpoint.calls().join(", ")).collect::<Vec<_>>(), expected);
}

#[track_caller]
fn wait_until_in_service(s: &Scenario, pod: &Object) -> Object {
    s.wait_until(pod, "is in service", |pod| {
        let is_marked = pod.label(STATE).or(pod.annotation(HOLD)).or(pod.annotation(CANCEL)).is_some();
        pod.is_ready() && !pod.is_terminating() && !is_marked
    })
}

/// As a caller does. Holdfast may have removed the pod for it meanwhile.
#[track_caller]
fn ask_until_gone(s: &Scenario, pod: &Object, ask: impl Fn() -> Reply) {
    eventually(&format!("{pod} may go"), || {
        let reply = ask();
        require(reply.is_success() || reply.code == 404, reply)
    });
    s.wait_until_gone(pod);
}

/// One hook has ended, one is running and one has yet to start.
fn store_each_state(s: &Scenario, request: Request, pods: &[Object]) {
    pods.iter().zip(["caller", "http", "turn"]).for_each(|(pod, step)| request.store(s, pod, step));
}

fn daemon_set_rollout(s: &Scenario, release: Release) -> Check {
    let set = workload(s, release, DAEMON_SET, "")
        .with(json!({"spec": {"updateStrategy": {"rollingUpdate": {"maxUnavailable": 2}}}}));
    let pods = daemon_set_pods(s, &set, 3);
    let request = Request { release, by: DAEMON_SET_CONTROLLER, via: "controller", reason: "rollout" };
    store_each_state(s, request, &pods);
    update(s, &set);
    let endpoints = answering(&pods);
    Box::new(move |s| {
        s.wait_for_pods(&set, 3);
        assert_calls(&endpoints, &["", "/flush rollout", "/flush rollout"]);
    })
}

fn kruise_rollout(s: &Scenario, release: Release) -> Check {
    let pre_delete = json!({"labelsHandler": {HOOKED: "true"}, "markPodNotReady": true});
    let set = workload(s, release, KRUISE_DAEMON_SET, "")
        .annotated("holdfast.dev/pre-delete-injected", "markPodNotReady")
        .with(json!({"spec": {
            "lifecycle": {"preDelete": pre_delete}, "updateStrategy": {"rollingUpdate": {"maxUnavailable": 3}},
        }}));
    let set = s.create(&set);
    let kruise = s.acting_as("system:serviceaccount:kruise-system:kruise-manager", &["system:masters"]);
    for node in s.add_nodes(3) {
        let pod = Object::new(POD, node.name()).with(set["spec"]["template"].clone());
        let pod = pod.labelled("controller-revision-hash", "first").owned_by(&set);
        kruise.create(&pod.with(json!({"spec": {"nodeName": node.name()}})));
    }
    let pods = hooked_pods(s, &set, 3);
    let status = json!({
        "observedGeneration": update(s, &set)["metadata"]["generation"], "updateRevision": "second",
        "desiredNumberScheduled": 3, "currentNumberScheduled": 3, "updatedNumberScheduled": 0,
        "numberReady": 0, "numberMisscheduled": 0,
    });
    kruise.patch_status(&set, status);
    pods.iter().for_each(|pod| _ = kruise.label(pod, "lifecycle.apps.kruise.io/state", "PreparingDelete"));
    store_each_state(s, Request { release, by: "kruise", via: "kruise", reason: "rollout" }, &pods);
    let endpoints = answering(&pods);
    Box::new(move |s| {
        for pod in &pods {
            s.wait_until(pod, "is Kruise's to delete", |pod| pod.label(HOOKED) == Some("false"));
            kruise.delete(pod);
            s.wait_until_gone(pod);
        }
        assert_calls(&endpoints, &["", "/flush rollout", "/flush rollout"]);
    })
}

fn callers_who_ask_again(s: &Scenario, via: &'static str, ask: fn(&Scenario, &Object) -> Reply) -> Check {
    let set = workload(s, Release::Second, DAEMON_SET, "")
        .with(json!({"spec": {"updateStrategy": {"rollingUpdate": {"maxUnavailable": 2}}}}));
    let pods = daemon_set_pods(s, &set, 3);
    store_each_state(s, Request::by_admin(Release::Second, via), &pods);
    let endpoints = answering(&pods);
    Box::new(move |s| {
        pods.iter().for_each(|pod| ask_until_gone(s, pod, || ask(s, pod)));
        s.wait_for_pods(&set, 3);
        let call = format!("/flush {via}");
        assert_calls(&endpoints, &["", &call, &call]);
    })
}

/// One drain waits for another pod, one for the hook, one has yet to take its marker, and one is over.
fn drains(s: &Scenario, release: Release) -> Check {
    let pods = daemon_set_pods(s, &workload(s, release, DAEMON_SET, r#","onDrain":"last""#), 4);
    let nodes: Vec<_> = pods.iter().map(|pod| Object::new(NODE, pod.text("/spec/nodeName"))).collect();
    let other = s.run(&s.pod("other", &nodes[0]));
    nodes.iter().for_each(|node| _ = s.set_cordoned(node, true));
    let request = Request::by_admin(release, "drain");
    let mut markers = Vec::new();
    for (pod, step) in pods.iter().zip(["otherPods", "http", "caller"]) {
        markers.push(stored::marker(s, pod.text("/spec/nodeName")));
        request.store(s, pod, step);
    }
    request.store_with(s, &pods[3], "caller", None, r#","restarts":0"#);
    let endpoints = answering(&pods);
    Box::new(move |s| {
        s.wait_until(&pods[1], "has run its hook", |pod| pod.label(STATE) == Some("ReadyToDelete"));
        s.try_evict(&markers[0]).refused(429).saying("[DrainHeld]");
        holds_for(A_WHILE, "the last hook waits", || require(endpoints[0].calls().is_empty(), "it does not"));
        s.delete(&other);
        nodes.iter().for_each(|node| _ = s.drain(node).finish().succeeds());
        markers.iter().for_each(|marker| s.wait_until_gone(marker));
        assert_calls(&endpoints, &["/flush drain", "/flush drain", "", ""]);

        nodes.iter().for_each(|node| _ = s.set_cordoned(node, false));
        pods.iter().for_each(|pod| _ = wait_until_in_service(s, pod));
        let (both, resumed) = ("/flush drain, /resume drain", "/resume drain");
        assert_calls(&endpoints, &[both, both, resumed, resumed]);
    })
}

/// One was cancelled before the upgrade, with its pod not yet told, and one is cancelled after it.
fn cancelled_holds(s: &Scenario) -> Check {
    let set = workload(s, Release::Second, DAEMON_SET, r#","removeAfterHook":false"#);
    // That was its default, which it left out of the effective hook.
    let effective = set.annotation(EFFECTIVE).unwrap().replace(r#","removeAfterHook":false"#, "");
    let pods = daemon_set_pods(s, &set.annotated(EFFECTIVE, &effective), 2);
    s.annotate(&pods[0], CANCEL, stored::cancel("eviction").as_str());
    Request::by_admin(Release::Second, "delete").store(s, &pods[1], "caller");
    let endpoints = answering(&pods);
    Box::new(move |s| {
        wait_until_in_service(s, &pods[0]);
        assert_calls(&endpoints, &["/resume eviction", ""]);
        s.cli(&format!("cancel {}", pods[1])).succeeds();
        wait_until_in_service(s, &pods[1]);
        assert_calls(&endpoints, &["/resume eviction", "/resume delete"]);
    })
}

/// A pod under `onTimeout: hold`, whose deadline passed ten minutes ago.
fn overdue_hook(s: &Scenario) -> Object {
    let set = workload(s, Release::Second, DAEMON_SET, "").labelled("holdfast.dev/pre-delete", "patient");
    let effective = set.annotation(EFFECTIVE).unwrap().replace("proceed", "hold");
    let pod = daemon_set_pods(s, &set.annotated(EFFECTIVE, &effective), 1).remove(0);
    Request::by_admin(Release::Second, "delete").store_with(
        s,
        &pod,
        "http",
        Some(-600),
        r#","lastError":"connection refused""#,
    );
    pod
}

fn is_held_until_it_answers(s: &Scenario, pod: &Object) {
    s.wait_for_event(pod, "HookOverdue");
    holds_for(A_WHILE, "the overdue pod is held", || s.try_delete(pod).having(429).map(drop));
    let endpoint = Endpoint::answering(pod, 200);
    ask_until_gone(s, pod, || s.try_delete(pod));
    assert_calls(&[endpoint], &["/flush delete"]);
}

fn by_controller(by: &'static str, reason: &'static str) -> Request {
    Request { release: Release::Second, by, via: "controller", reason }
}

fn stateful_set_rollout(s: &Scenario) -> Check {
    let set = workload(s, Release::Second, STATEFUL_SET, "");
    let pods = replicas(s, &set, 2);
    by_controller(STATEFUL_SET_CONTROLLER, "rollout").store(s, &pods[1], "http");
    update(s, &set);
    let endpoints = answering(&pods);
    Box::new(move |s| {
        s.wait_for_pods(&set, 2);
        assert_calls(&endpoints, &["/flush rollout"; 2]);
    })
}

fn stateful_set_scale_down(s: &Scenario) -> Check {
    let set = workload(s, Release::Second, STATEFUL_SET, "");
    let pods = replicas(s, &set, 3);
    by_controller(STATEFUL_SET_CONTROLLER, "scaleDown").store(s, &pods[2], "http");
    scale(s, &set, 1);
    let endpoints = answering(&pods);
    Box::new(move |s| {
        s.wait_for_pods(&set, 1);
        assert_calls(&endpoints, &["", "/flush scaleDown", "/flush scaleDown"]);
    })
}

fn pin(s: &Scenario, pod: &Object, step: &str, authors_cost: &str) {
    s.patch(pod, json!({"metadata": {"annotations": {COST: "-2147483648", AUTHORS_COST: authors_cost}}}));
    by_controller(REPLICA_SET_CONTROLLER, "scaleDown").store(s, pod, step);
}

/// The controller has also asked for the pod that stays.
fn deployment_scale_down(s: &Scenario) -> Check {
    let web = workload(s, Release::Second, DEPLOYMENT, "");
    let pods = replicas(s, &web, 3);
    pin(s, &pods[0], "caller", "");
    pin(s, &pods[1], "http", "7");
    by_controller(REPLICA_SET_CONTROLLER, "scaleDown").store(s, &pods[2], "turn");
    scale(s, &web, 1);
    let endpoints = answering(&pods);
    Box::new(move |s| {
        s.wait_for_pods(&web, 1);
        wait_until_in_service(s, &pods[2]);
        assert_calls(&endpoints, &["", "/flush scaleDown", ""]);
    })
}

fn deployment_scale_up(s: &Scenario) -> Check {
    let web = workload(s, Release::Second, DEPLOYMENT, "");
    let pod = replicas(s, &web, 2).remove(0);
    pin(s, &pod, "http", "7");
    scale(s, &web, 1);
    let endpoint = Endpoint::answering(&pod, 503);
    Box::new(move |s| {
        endpoint.wait_for_more_requests(1);

        scale(s, &web, 2);

        s.wait_until(&pod, "is no longer held", |pod| pod.label(STATE).is_none());
        endpoint.answer(200);
        let back = wait_until_in_service(s, &pod);
        assert_eq!((back.annotation(COST), back.annotation(AUTHORS_COST)), (Some("7"), None));
        assert!(s.wait_for_pods(&web, 2).iter().any(|now| now.uid() == pod.uid()));
        let mut calls = endpoint.calls();
        calls.dedup();
        assert_eq!(calls, ["/flush scaleDown", "/resume scaleDown"]);
    })
}

fn replace_first(s: &Scenario) -> Check {
    let web = workload(s, Release::Second, DEPLOYMENT, r#","replaceFirst":true"#);
    let pod = replicas(s, &web, 1).remove(0);
    stored::leave_replica_set(s, &web, &pod);
    let request = Request::by_admin(Release::Second, "eviction");
    request.store_with(s, &pod, "replacement", Some(295), r#","replacement":"requested""#);
    let replacement = hooked_pods(s, &web, 2).into_iter().find(|other| other.uid() != pod.uid()).unwrap();
    let endpoint = Endpoint::answering(&pod, 200);
    Box::new(move |s| {
        ask_until_gone(s, &pod, || s.try_evict(&pod));
        assert_eq!(s.wait_for_pods(&web, 1)[0].uid(), replacement.uid());
        assert_calls(&[endpoint], &["/flush eviction"]);
    })
}

fn callers_who_have_left(s: &Scenario, release: Release) -> Check {
    let set = workload(s, release, DAEMON_SET, "")
        .with(json!({"spec": {"updateStrategy": {"rollingUpdate": {"maxUnavailable": 3}}}}));
    let pods = daemon_set_pods(s, &set, 3);
    store_each_state(s, Request::by_admin(release, "delete"), &pods);
    let endpoints = answering(&pods);
    Box::new(move |s| {
        pods.iter().for_each(|pod| s.wait_until_gone(pod));
        assert_calls(&endpoints, &["", "/flush delete", "/flush delete"]);
    })
}

/// The rollout was undone in the outage. No hold says whether its pod has had the call, but its step does.
fn rollback_with_no_cancel(s: &Scenario) -> Check {
    let pods = daemon_set_pods(s, &workload(s, Release::First, DAEMON_SET, ""), 3);
    let request =
        Request { release: Release::First, by: DAEMON_SET_CONTROLLER, via: "controller", reason: "rollout" };
    store_each_state(s, request, &pods);
    let endpoints = answering(&pods);
    Box::new(move |s| {
        pods[..2].iter().for_each(|drained| s.wait_until_gone(drained));
        wait_until_in_service(s, &pods[2]);
        assert_eq!(endpoints.iter().map(|endpoint| endpoint.calls().len()).collect::<Vec<_>>(), [0, 1, 0]);
    })
}

/// A scale-down from 5 to 2, whose whole surplus has left though its hooks take turns, and an eviction.
fn left_pods(s: &Scenario, release: Release) -> Check {
    let web = workload(s, release, DEPLOYMENT, r#","maxConcurrent":3"#);
    let pods = replicas(s, &web, 5);
    scale(s, &web, 2);
    let scale_down = Request { release, by: REPLICA_SET_CONTROLLER, via: "controller", reason: "scaleDown" };
    for (pod, (step, left, place)) in
        pods.iter().zip([("caller", Some(295), 5), ("http", Some(295), 4), ("turn", None, 3)])
    {
        stored::leave_replica_set(s, &web, pod);
        // The leader has acted on a pod that has left, so its hold has a reason before its hook begins.
        let reason = if step == "turn" { r#","reason":"scaleDown""# } else { "" };
        scale_down.store_with(s, pod, step, left, &format!(r#","place":{place}{reason}"#));
    }
    stored::leave_replica_set(s, &web, &pods[3]);
    Request::by_admin(release, "eviction").store(s, &pods[3], "http");
    let endpoints = answering(&pods);
    Box::new(move |s| {
        pods[..4].iter().for_each(|pod| s.wait_until_gone(pod));
        s.wait_for_pods(&web, 2);
        wait_until_in_service(s, &pods[4]);
        assert_calls(&endpoints, &["", "/flush scaleDown", "/flush scaleDown", "/flush eviction", ""]);
    })
}

/// Its grace period has its hook's `timeout` in it, which a pod that has had its call does not get again.
fn called_pod(s: &Scenario) -> Check {
    let set = workload(s, Release::Fourth, STATEFUL_SET, "")
        .with(json!({"spec": {"template": {"spec": {"terminationGracePeriodSeconds": 330}}}}));
    let pod = replicas(s, &set, 1).remove(0);
    let pre_stop = r#"{"action":"call","digest":"0","ownSeconds":30,"addedSeconds":300}"#;
    s.annotate(&pod, "holdfast.dev/pre-stop", pre_stop);
    Request::by_admin(Release::Fourth, "delete").store(s, &pod, "caller");
    let recorder = s.record_pods();
    Box::new(move |s| {
        s.wait_until_gone(&pod);
        let moments = recorder.moments();
        let removed = moments.iter().find(|moment| moment.pod.is_terminating()).expect("a removal");
        assert_eq!(removed.pod["metadata"]["deletionGracePeriodSeconds"], 30);
    })
}
