//! Helm refuses the values that would keep a replica from starting, and accepts the others.

use std::collections::BTreeMap;

use holdfast_core::config::Config;
use holdfast_tests::{Command, Object, Outcome, Sandbox, Tool, Value, json};

/// Helm's answer to `values`, with the chart's ConfigMap if it accepts them.
fn render(sandbox: &Sandbox, helm: Tool, values: &Value) -> Outcome {
    Command::new(sandbox, helm)
        .words(
            "template charts/holdfast --kube-version 1.30.0 --show-only templates/configmap.yaml --values -",
        )
        .stdin(values.to_string())
        .run()
}

/// Each case is a config, and the key that its refusal names if it is a bad one.
fn assert_helm_and_the_binary_agree(cases: impl IntoIterator<Item = (Value, Option<&'static str>)>) {
    let sandbox = Sandbox::default();
    for (config, fault) in cases {
        match (Config::parse(config.to_string().as_bytes()), fault) {
            (Ok(_), None) => {}
            (Err(error), Some(key)) if error.to_string().contains(key) => {}
            (read, _) => panic!("the binary reads {config} as {read:?}"),
        }
        for helm in [Tool::Helm3, Tool::Helm4] {
            let outcome = render(&sandbox, helm, &json!({"config": config}));
            assert_eq!(outcome.code == Some(0), fault.is_none(), "{config}: {outcome}");
            if let Some(key) = fault {
                outcome.saying(key);
            } else {
                let map = Object(serde_saphyr::from_str(&outcome.stdout).unwrap());
                Config::parse(map.text("/data/config.yaml").as_bytes()).unwrap();
            }
        }
    }
}

fn profile(hook: Value) -> Value {
    json!({"preDelete": {"profiles": {"slow": hook}}})
}

#[test]
fn helm_and_the_binary_agree_on_durations() {
    assert_helm_and_the_binary_agree([
        (json!({"preDelete": {"profiles": {"default": {"timeout": "0s"}}}}), Some("timeout")),
        (profile(json!({"timeout": 0})), Some("timeout")),
        (profile(json!({"timeout": "0h 0.0m"})), Some("timeout")),
        (profile(json!({"timeout": 30})), Some("timeout")),
        (profile(json!({"timeout": "-5s"})), Some("timeout")),
        (profile(json!({"abandonAfter": "0"})), Some("abandonAfter")),
        (profile(json!({"abandonAfter": "0.4ns"})), Some("abandonAfter")),
        (profile(json!({"delay": "100000d1ns"})), Some("delay")),
        (json!({"preDelete": {"maxTimeout": "100001d"}}), Some("maxTimeout")),
        (json!({"protect": {"maxDuration": "90000d 90000d 90000d"}}), Some("maxDuration")),
        (json!({"workflows": {"maxHold": "99999999999999999999999s"}}), Some("maxHold")),
        (json!({"orphans": {"minAge": "2400001h"}}), Some("minAge")),
        (profile(json!({"delay": 0, "timeout": "1ns", "abandonAfter": " 0h .5m "})), None),
        (json!({"protect": {"maxDuration": "100000d"}, "workflows": {"maxHold": "0s"}}), None),
        // Only a warning, since such a hook still ends.
        (profile(json!({"delay": "10m", "timeout": "5m"})), None),
    ]);
}

#[test]
fn helm_and_the_binary_agree_on_profiles() {
    let named = |name: &str| json!({"preDelete": {"profiles": {name: {"delay": "1s"}}}});
    let port = |port: Value| profile(json!({"http": {"port": port}}));
    let bad_names =
        ["disabled", "", "two words", &"a".repeat(64)].map(|name| (named(name), Some("profiles")));
    let bad_ports =
        [json!(0), json!("0"), json!(65536), json!("65536"), json!("HTTP"), json!("a b"), json!("")];
    let good_ports = [json!(65535), json!("080"), json!("http-2")];
    let others = [
        (named(&"A".repeat(63)), None),
        (profile(json!({"http": {"path": "/drain"}})), Some("port")),
        (profile(json!({"maxConcurrent": 0})), Some("maxConcurrent")),
        (profile(json!({"maxConcurrent": 4_294_967_296_u64})), Some("maxConcurrent")),
        (profile(json!({"maxConcurrent": 4_294_967_295_u64})), None),
        (profile(json!({"labelsHandler": {"a b": "c"}})), Some("labelsHandler")),
        (profile(json!({"labelsHandler": {"a": "b/c"}})), Some("labelsHandler")),
        (profile(json!({"finalizersHandler": ["a/b/c"]})), Some("finalizersHandler")),
        (profile(json!({"dependents": {"matchLabels": {"app": "-"}}})), Some("dependents")),
        (profile(json!({"labelsHandler": {"a.test/b": true}, "finalizersHandler": ["a.test/b"]})), None),
    ];
    let ports =
        bad_ports.map(|it| (port(it), Some("port"))).into_iter().chain(good_ports.map(|it| (port(it), None)));
    assert_helm_and_the_binary_agree(ports.chain(bad_names).chain(others));
}

#[test]
fn helm_and_the_binary_agree_on_selectors() {
    let label = |key: &str, value: Value| json!({"matchLabels": {key: value}});
    let term = |key, operator, values: Value| json!({"matchExpressions": [{"key": key, "operator": operator, "values": values}]});
    let bad = [
        label("Example.test/tier", json!("a")),
        label("/tier", json!("a")),
        label(&format!("{}/tier", "a".repeat(254)), json!("a")),
        label(&"a".repeat(64), json!("a")),
        label("tier", json!(-1)),
        term("", "Exists", json!([])),
        term("tier", "In", json!([])),
        term("tier", "NotIn", json!(null)),
        term("tier", "Exists", json!(["a"])),
        term("tier", "In", json!(["a b"])),
        term("tier", "Gt", json!(["1"])),
    ];
    let good = [
        label(&format!("{}/{}", "a".repeat(253), "B".repeat(63)), json!("")),
        term("tier", "In", json!([10_000_000, 1.5, false, "a_b"])),
        term("tier", "DoesNotExist", json!([])),
    ];
    let cases = bad.map(|it| (it, Some("namespaceSelector"))).into_iter().chain(good.map(|it| (it, None)));
    assert_helm_and_the_binary_agree(
        cases.map(|(selector, fault)| (json!({"protect": {"namespaceSelector": selector}}), fault)),
    );
}

#[test]
fn helm_refuses_a_cert_manager_ca_that_could_expire_before_the_leaf_is_renewed() {
    let sandbox = Sandbox::default();
    let with = |mode, ca_validity, issuer: Value| {
        let tls = json!({
            "mode": mode, "caValidity": ca_validity, "certValidity": "720h", "certManager": {"issuerRef": issuer},
        });
        render(&sandbox, Tool::Helm4, &json!({"tls": tls}))
    };

    with("cert-manager", "24h", json!({})).exits(1).saying("tls.caValidity");
    with("cert-manager", "1440h", json!({})).exits(1).saying("tls.caValidity");
    with("cert-manager", "1441h", json!({})).succeeds();
    with("cert-manager", "24h", json!({"name": "own"})).succeeds();
    with("self", "24h", json!({})).succeeds();
}

#[test]
fn the_default_config_has_no_key_that_the_first_release_would_refuse() {
    let sandbox = Sandbox::default();
    // `helm upgrade --reuse-values` leaves out whatever is newer than the installed release.
    let reused = json!({"config": {"mode": null, "keys": null}, "webhook": {"keys": null}});
    for values in [json!({}), reused] {
        let outcome = render(&sandbox, Tool::Helm3, &values);
        let map = Object(serde_saphyr::from_str(&outcome.succeeds().stdout).unwrap());
        let config: BTreeMap<String, Value> = serde_saphyr::from_str(map.text("/data/config.yaml")).unwrap();
        assert_eq!(
            config.keys().collect::<Vec<_>>(),
            ["exclude", "exempt", "nodeLabels", "orphans", "preDelete", "prepull", "protect", "workflows"]
        );
    }
}
