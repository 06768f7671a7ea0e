//! An API server that presents a certificate, and a replica that logs all that it can.

use holdfast_tests::kind::{CONFIG_MAP, NODE_UPGRADE_JOB, SECRET};
use holdfast_tests::{Calls, Fault, Object, Scenario, eventually, json, require, review};

use super::hooked;
use crate::certificates::{authorities_in, issuer::Issuer};

#[test]
fn only_the_api_server_gets_an_answer_and_no_secret_is_logged_at_any_level() {
    let values = json!({"tls": {"clientCA": {"configMapName": "client-ca"}}, "extraEnv": [{"name": "RUST_LOG", "value": "trace"}]});
    let s = Scenario::private()
        .client_certificate()
        .fault_proxies()
        .replicas(1)
        .values(values)
        .without_holdfast()
        .start();
    trust(&s, &s.cluster().sandbox().read("ca.crt"));
    s.holdfast().install();
    let node = s.add_edge_node("edge");

    a_caller_with_no_certificate_gets_nothing(&s);
    no_token_key_or_spec_is_logged(&s, &node);
    a_certificate_from_another_ca_gets_nothing(&s, &node);
}

fn trust(s: &Scenario, authority: &str) {
    let map = Object::new(CONFIG_MAP, "client-ca").in_namespace(s.holdfast().namespace());
    s.try_apply(&map.with(json!({"data": {"ca.crt": authority}})), "test").admitted();
}

fn a_caller_with_no_certificate_gets_nothing(s: &Scenario) {
    let replica = s.holdfast().replica(0);
    let pod = s.wait_for_pods(&s.create(&hooked(s, "agent", json!({}))), 1).remove(0);

    for route in ["/validate", "/mutate"] {
        replica.post(route, review("DELETE", &pod, "mallory").0.to_string()).refused(0);
    }

    eventually("both are counted", || {
        let count = replica.metric("holdfast_requests_rejected_total", &[("cause", "handshake_failed")]);
        require(count >= Some(2.0), format_args!("{count:?}"))
    });
    assert_eq!(s.get(&pod).label("holdfast.dev/state"), None);
    s.try_delete(&pod).refused(429).saying("[PodHeld]");
}

fn no_token_key_or_spec_is_logged(s: &Scenario, node: &Object) {
    let (replica, password) = (s.holdfast().replica(0), s.name("password"));
    let job = |name, nodes| {
        let registry = json!({"registryAPI": {"host": "example.test", "token": password}});
        s.job(NODE_UPGRADE_JOB, name, json!({"nodeNames": nodes, "imageDigestGatter": registry}))
    };
    s.create(&job("good", json!([node.name()])));
    s.try_create(&job("typo", json!([s.name("absent")]))).refused(422);
    s.try_create(&job("malformed", json!(password))).refused(422);
    // KubeEdge's own schema keeps that one from Holdfast, but not this one.
    let image = json!({"spec": {"image": format!("me:{password}@example.test/app")}});
    s.try_create(&job("bad-image", json!([node.name()])).with(image)).refused(422);

    // With a preStop, the call to a pod on an edge node would be left to the kubelet.
    let call = json!({"port": "http", "path": format!("/drain?token={password}")});
    let mut set = hooked(s, "web", json!({"http": call, "preStop": false}));
    let port = s.cluster().sandbox().reserve_port().port();
    set.0["spec"]["template"]["spec"]["containers"][0]["ports"][0]["containerPort"] = port.into();
    set.0["spec"]["template"]["spec"]["containers"][0]["env"] =
        json!([{"name": "PASSWORD", "value": password}]);
    s.try_delete(&s.wait_for_pods(&s.create(&set), 1)[0]).refused(429);
    replica.wait_for_log("a hook is not done yet");

    // An error about a Secret that cannot be read is the likeliest to quote it.
    let secret = s.get(&Object::new(SECRET, "holdfast-ca").in_namespace(s.holdfast().namespace()));
    let authorities = authorities_in(&secret);
    let key = authorities[0]["key"].as_str().unwrap();
    let damaged = json!({"version": 1, "authorities": key}).to_string();
    s.patch(&secret, json!({"stringData": {"authorities.json": damaged}}));
    s.wait_until(&secret, "is mended", |stored| authorities_in(stored) == authorities);

    // kube warns of an answer that it cannot parse with all of its text.
    let unreadable = Fault::Corrupt { name: "holdfast-ca".into(), fields: json!({"type": 3}) };
    let unreadable = replica.proxy().inject(Calls::to("/secrets").reads(), unreadable);
    replica.proxy().inject(Calls::to("/secrets").watches().first(1), Fault::Expire).wait_for_hits(1);
    replica.wait_for_log("could not watch Secret");
    unreadable.lift();

    let log = replica.log();
    assert!(log.contains(r#""level":"DEBUG""#) && log.contains(&s.name("bad-image")), "{log}");
    assert!(log.contains("/secrets?"), "the libraries' requests are not logged:\n{log}");
    // Every account token begins with `eyJ`.
    for secret in [password.as_str(), "eyJ", "PRIVATE KEY", key.lines().nth(2).unwrap()] {
        assert_eq!(log.lines().find(|line| line.contains(secret)), None);
    }
}

fn a_certificate_from_another_ca_gets_nothing(s: &Scenario, node: &Object) {
    let job = s.job_for(NODE_UPGRADE_JOB, "job", &[node.name()]);
    let answer_under = |authority: &str, code| {
        trust(s, authority);
        s.holdfast().sync_mounts();
        eventually(&format!("a new connection gets {code}"), || {
            s.holdfast().set_silent(false);
            let reply = s.dry_run().try_create(&job).having(code)?;
            require(reply.is_success() || reply.message().contains("tls: "), &reply).map(|()| reply)
        })
    };

    answer_under(&Issuer::new("stranger").pem(), 500).saying("failed calling webhook");
    answer_under(&s.cluster().sandbox().read("ca.crt"), 201).admitted();
}
