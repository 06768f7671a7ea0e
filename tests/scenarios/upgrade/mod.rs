//! What earlier releases stored is taken over whole. Each value here is written out as its release wrote it.

mod running_holds;
mod stored;

use holdfast_tests::kind::{DAEMON_SET, SECRET};
use holdfast_tests::{Endpoint, Object, Scenario, Value, in_seconds, json};
use rcgen::{BasicConstraints, CertificateParams, IsCa, KeyPair, KeyUsagePurpose};

use crate::certificates::authorities_in;

const STATE: &str = "holdfast.dev/state";
const HOLD: &str = "holdfast.dev/hold";
const EFFECTIVE: &str = "holdfast.dev/pre-delete-effective";
/// Every value of that release's chart.
const VALUES: &str = include_str!("values.yaml");

#[test]
fn holds_hooks_the_ca_and_the_values_of_the_first_release_are_kept() {
    let mut values: Value = serde_saphyr::from_str(VALUES).unwrap();
    values["webhook"].as_object_mut().unwrap().remove("url");
    let s = Scenario::private().values(values).without_holdfast().start();
    let (secret, authority) = store_ca(&s);
    let port = s.cluster().sandbox().reserve_port().port();
    // Its profile is gone from the config, so the annotation is all that is left of the hook.
    let effective = format!(
        r#"{{"markPodNotReady":false,"delay":"0s","http":{{"port":{port},"path":"/flush","method":"POST","scheme":"HTTP"}},"timeout":"30m","onTimeout":"proceed","maxConcurrent":2,"abandonAfter":"30m"}}"#
    );
    let mut set = s
        .workload(DAEMON_SET, "agent")
        .labelled("holdfast.dev/pre-delete", "old")
        .annotated(EFFECTIVE, &effective);
    set.0["spec"]["template"]["spec"]["containers"][0]["ports"] = json!([{"containerPort": port}]);
    s.add_nodes(3);
    let pods = s.wait_for_pods(&s.create(&set), 3);
    let stored = [
        ("ReadyToDelete", "eviction", "caller"),
        ("PreparingDelete", "delete", "http"),
        ("DeleteRequested", "delete", "turn"),
    ];
    let holds: Vec<_> = pods.iter().zip(stored).map(|(pod, (state, via, step))| {
        let (since, deadline) = (in_seconds(-60), in_seconds(1740));
        let hold = format!(
            r#"{{"version":1,"requestedBy":"operator","via":"{via}","since":"{since}","deadline":"{deadline}","waitingFor":"{step}"}}"#
        );
        let labels = json!({"holdfast.dev/hooked": "true", STATE: state});
        s.patch(pod, json!({"metadata": {"labels": labels, "annotations": {HOLD: hold}}}))
    }).collect();
    let endpoints = [Endpoint::silent(&pods[1]), Endpoint::answering(&pods[2], 200)];

    s.holdfast().install();

    holdfast_tests::eventually("the running hook goes on", || {
        holdfast_tests::require(endpoints[0].requests() == ["POST /flush"], "no call")
    });
    let running = s.get(&holds[1]);
    let [before, now] = [&holds[1], &running]
        .map(|pod| serde_json::from_str::<Value>(pod.annotation(HOLD).unwrap()).unwrap());
    assert_eq!(running.label(STATE), Some("PreparingDelete"));
    assert!(
        before.as_object().unwrap().iter().all(|(field, value)| now[field] == *value),
        "{before} became {now}"
    );
    assert_eq!(s.get(&set).annotation(EFFECTIVE), Some(effective.as_str()));
    assert_eq!(authorities_in(&s.get(&secret)), std::slice::from_ref(&authority));
    assert_eq!(String::from_utf8(s.holdfast().ca_bundle()).unwrap(), authority["certificate"]);

    s.try_delete(&pods[1]).refused(429).saying("[PodHeld]");
    // Their callers have left, so Holdfast removes the finished pod, and then the one that gets its turn.
    for pod in [&pods[0], &pods[2]] {
        s.wait_until_gone(pod);
        s.wait_for_event(pod, "PodDeleted");
    }
    assert_eq!(endpoints[1].requests(), ["POST /flush"]);
}

/// The Secret, and its one entry. The CA is made here, since one in a file would expire.
fn store_ca(s: &Scenario) -> (Object, Value) {
    let (key, mut params) = (KeyPair::generate().unwrap(), CertificateParams::default());
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    let now = std::time::SystemTime::now();
    let day = std::time::Duration::from_secs(24 * 60 * 60);
    (params.not_before, params.not_after) = ((now - day).into(), (now + 364 * day).into());
    let entry = json!({"certificate": params.self_signed(&key).unwrap().pem(), "key": key.serialize_pem()});
    let data = json!({"authorities.json": json!({"version": 1, "authorities": [entry]}).to_string()});
    let secret = Object::new(SECRET, "holdfast-ca").in_namespace(s.holdfast().namespace());
    (s.create(&secret.with(json!({"stringData": data}))), entry)
}
