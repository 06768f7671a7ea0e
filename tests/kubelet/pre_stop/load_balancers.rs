//! A pod behind AWS's or GKE's load balancer serves on after its termination has begun, which is when they let go of it.
//!
//! A webhook that adds the balancer's readiness gate stands in for the balancer's controller.

use holdfast_tests::kind::DEPLOYMENT;
use holdfast_tests::{Object, OtherWebhook, Value, eventually, json, require};

use crate::site::{Site, pod};
use crate::worker::Call::Http;
use crate::worker::Guard::Hook;
use crate::worker::{
    Journal, OPT_IN, OVERRIDES, Worker, side_by_side, site, uptime, wait_for_busy_pod, with_container,
    with_hook,
};

const AWS: &str = "target-health.elbv2.k8s.aws/k8s-apps-web-0123456789";
const GKE: &str = "cloud.google.com/load-balancer-neg-ready";
/// That of the default profile.
const DELAY: f64 = 10.0;

#[test]
fn a_load_balanced_pod_serves_for_the_delay_once_it_is_terminating_in_either_order_of_the_webhooks() {
    let s = site();
    let _webhooks = ["before", "later"].map(|order| balancers_webhook(&s, order));
    let cases =
        ["before", "later"].into_iter().flat_map(|order| [(order, "aws", true), (order, "gke", true)]);

    side_by_side(cases.chain([("before", "aws", false)]), |(order, balancer, is_hooked)| {
        let name = format!("{order}-{balancer}-{}", if is_hooked { "hook" } else { "plain" });
        let web = unguarded(&s, &name, order, balancer);
        let web =
            s.create(&if is_hooked { web.labelled(OPT_IN, "default") } else { with_own_sleep(web, 10) });
        let pod = register(&s, &web, balancer);
        assert_eq!(pod["spec"]["containers"][0]["lifecycle"], json!({"preStop": {"sleep": {"seconds": 10}}}));
        assert_eq!(pod["spec"]["terminationGracePeriodSeconds"], 12, "{name}");

        let mut last_seen_staying = uptime();
        s.patch(&web, json!({"spec": {"replicas": 0}}));
        eventually(&format!("{pod} is terminating"), || {
            let now = uptime();
            require(s.get(&pod).is_terminating(), "it is not").inspect_err(|_| last_seen_staying = now)
        });
        let served = Journal::wait_for(&s, &pod, "SIGTERM").time_of("SIGTERM").unwrap() - last_seen_staying;
        println!("{name:16} got SIGTERM {served:.1} s after it was last seen not terminating");
        assert!(served >= DELAY, "{name}");
    });

    // Where the sleep's place is taken, the author is told.
    let web = s.create(&with_own_sleep(unguarded(&s, "taken", "later", "gke"), 1));
    register(&s, &web, "gke");
    s.kubectl(&format!("label {web} {OPT_IN}=default"))
        .succeeds()
        .saying("[PreStopTaken]")
        .saying("own preStop");
    let with_call = json!({"http": {"port": "admin"}}).to_string();
    let gated = json!({"spec": {"template": {"spec": {"readinessGates": [{"conditionType": AWS}]}}}});
    let calling =
        unguarded(&s, "calling", "none", "aws").labelled(OPT_IN, "default").annotated(OVERRIDES, &with_call);
    s.kubectl_on("apply --dry-run=server", &calling.with(gated)).succeeds().saying("[PreStopTaken]");
    // The first apply cannot know of a gate that a webhook adds.
    let late = with_hook(unguarded(&s, "late", "later", "aws"), json!({"http": {"port": "admin"}}));
    s.wait_for_event(&s.create(&late), "PreStopTaken");
}

/// "before" and "later" sort on either side of "holdfast".
fn balancers_webhook(s: &Site, order: &'static str) -> OtherWebhook {
    let webhook = OtherWebhook::mutating(s, order, move |pod: &Value| {
        let labels = &pod["metadata"]["labels"];
        let mut gates = pod["spec"]["readinessGates"].as_array().cloned().unwrap_or_default();
        gates.push(json!({"conditionType": gate(labels["balancer"].as_str().unwrap_or_default())}));
        let add = json!({"op": "add", "path": "/spec/readinessGates", "value": gates});
        Vec::from_iter((labels["order"] == order).then_some(add)).into()
    });
    eventually("the API server calls the balancer's webhook", || {
        let stored = s.dry_run().create(&pod("probe").labelled("order", order));
        require(!stored.items("/spec/readinessGates").is_empty(), "not yet")
    });
    webhook
}

fn gate(balancer: &str) -> &'static str {
    if balancer == "aws" { AWS } else { GKE }
}

fn unguarded(s: &Site, name: &str, order: &str, balancer: &str) -> Object {
    let spec = &Worker::with(Hook(Http)).deployment(s, name)["spec"];
    let labels = json!({"order": order, "balancer": balancer});
    Object::new(DEPLOYMENT, name)
        .with(json!({"spec": spec}))
        .with(json!({"spec": {"template": {"metadata": {"labels": labels}}}}))
}

fn with_own_sleep(deployment: Object, seconds: u64) -> Object {
    with_container(deployment, json!({"lifecycle": {"preStop": {"sleep": {"seconds": seconds}}}}))
        .with(json!({"spec": {"template": {"spec": {"terminationGracePeriodSeconds": seconds + 2}}}}))
}

/// Opens the balancer's gate, and returns the pod once it is Ready.
fn register(s: &Site, deployment: &Object, balancer: &str) -> Object {
    let pod = wait_for_busy_pod(s, deployment);
    let status = json!({"status": {"conditions": [{"type": gate(balancer), "status": "True"}]}});
    s.kubectl(&format!("patch {pod} --subresource status --patch {status}")).succeeds();
    s.wait_for_pod_of(deployment)
}
