//! What a client outside the cluster gets, through a real kube-proxy, while an ingress's pods are replaced.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use holdfast_tests::kind::{DAEMON_SET, SERVICE};
use holdfast_tests::{Object, eventually, json, require};

use crate::site::{NODE, STATE, Site, TIMEOUT, container};

const PAUSE: Duration = Duration::from_millis(100);
/// Five minutes' worth, should the work beside them never end.
const MOST_CALLS: usize = 3000;

#[test]
fn the_ingress_example_loses_no_request_that_it_would_not_lose_without_holdfast() {
    let (s, proxy) = (Site::new(holdfast_tests::Tool::Helm4), NODE.start_kube_proxy());
    let [set, service] = example();
    let port = s.create(&service)["spec"]["ports"][0]["nodePort"].as_u64().unwrap();
    let call = || proxy.answers_from_outside(port);
    let roll = || {
        let old = s.wait_for_pod_of(&set);
        s.kubectl("rollout restart daemonset/ingress").succeeds();
        s.kubectl(&format!("rollout status daemonset/ingress {TIMEOUT}")).succeeds();
        s.wait_until_gone(&old);
    };
    s.create(&set);
    s.wait_for_pod_of(&set);
    eventually("the ingress answers", || require(call(), "it does not"));

    let without = lost_during("a rollout without Holdfast", call, roll);
    s.deploy("install", json!({})).succeeds();
    s.wait_until(&s.wait_for_pod_of(&set), "is hooked", |pod| pod.label("holdfast.dev/hooked").is_some());
    // The first rollout gives the pod its gate, and the second closes one.
    let recorder = s.record_pods();
    let with = lost_during("two rollouts with Holdfast", call, || (0..2).for_each(|_| roll()));

    assert_eq!((without, with), (0, 0));
    assert_eq!(
        recorder.most_at_once(|pod| pod.label(STATE) == Some("PreparingDelete") && !pod.is_ready()),
        1
    );

    // A deleted pod has no replacement yet, so it is the node's last endpoint.
    let pod = s.wait_for_pod_of(&set);
    let during_the_hook = lost_during("the hook of a deleted pod", call, || {
        s.try_delete(&pod).refused(429);
        s.wait_until(&pod, "has run its hook", |pod| pod.label(STATE) == Some("ReadyToDelete"));
    });
    assert_eq!(during_the_hook, 0);
    s.wait_for_event(&pod, "GateWouldDropTraffic");
}

/// The example, with the only image that there is here.
fn example() -> [Object; 2] {
    let objects =
        serde_saphyr::from_multiple(include_str!("../../examples/pre-delete/ingress.yaml")).unwrap();
    let [mut set, service] = <[_; 2]>::try_from(objects).unwrap().map(Object);
    assert!(set.kind() == DAEMON_SET && service.kind() == SERVICE);
    let proxy = &mut set.0["spec"]["template"]["spec"]["containers"][0];
    let page = "mkdir /www && echo hello > /www/index.html && httpd -p 80 -h /www && trap exit TERM; sleep 86400 & wait";
    let script = page
        .replace("mkdir", "/busybox mkdir")
        .replace("httpd", "/busybox httpd")
        .replace("sleep", "/busybox sleep");
    (proxy["image"], proxy["command"]) =
        (container()["image"].clone(), json!(["/busybox", "sh", "-c", script]));
    [set, service]
}

/// Calls throughout `work`, each time on a new connection and with no retry.
fn lost_during(stage: &str, call: impl Fn() -> bool + Sync, work: impl FnOnce()) -> usize {
    let is_over = AtomicBool::new(false);
    let answers: Vec<_> = thread::scope(|scope| {
        let calls = (0..MOST_CALLS).take_while(|_| !is_over.load(Relaxed));
        let client = scope.spawn(|| calls.map(|_| (call(), thread::sleep(PAUSE)).0).collect());
        work();
        is_over.store(true, Relaxed);
        client.join().unwrap()
    });
    let lost = answers.iter().filter(|is_answered| !**is_answered).count();
    println!("{lost} of {} requests were lost during {stage}", answers.len());
    assert!(answers.len() >= 30 || lost > 0, "that is too few to show anything");
    lost
}
