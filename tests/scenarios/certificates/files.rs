//! The `secret` and `cert-manager` modes.

use std::fs;
use std::os::unix::fs::symlink;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use holdfast_tests::kind::{CRD, SECRET};
use holdfast_tests::{Kind, Object, Scenario, Value, eventually, json, require};

use super::issuer::{Issuer, Pair};
use super::{configurations, edit_webhooks, expiry, wait_for_a_handshake, with_no_failed_call};

const CERTIFICATE: Kind = Kind::new("cert-manager.io/v1", "Certificate");
const ISSUER: Kind = Kind::new("cert-manager.io/v1", "Issuer");
const LOOPBACK: &[&str] = &["127.0.0.1"];

#[test]
fn certificates_from_files_reload_with_no_restart_and_no_failed_call() {
    let values = json!({"tls": {"mode": "secret", "secret": {"name": "holdfast-tls"}}});
    let s = Scenario::private().values(values).without_holdfast().start();
    let (node, issuer) = (s.add_edge_node("edge"), Issuer::new("first"));
    store(&s, "holdfast-tls", &issuer.issue(LOOPBACK, 2101));
    s.holdfast().install();
    assert_eq!(String::from_utf8(s.holdfast().ca_bundle()).unwrap().trim(), issuer.pem().trim());

    with_no_failed_call(&s, &node, || mounts_are_swapped_by_symlink(&s, &issuer));
    wait_for_a_handshake(&s, &node);
    a_hook_starts(&s);
    cert_manager_issues_and_injects(&s, &node);
}

/// cozystack#3557
fn mounts_are_swapped_by_symlink(s: &Scenario, issuer: &Issuer) {
    let renewed = issuer.issue(LOOPBACK, 2102);
    mount(s, &renewed);
    wait_until_serving(s, &renewed);

    let errors = || {
        s.holdfast().replicas().iter().map(|replica| replica.metric("holdfast_certificate_errors_total", &[]))
    };
    let before: Vec<_> = errors().collect();
    mount(s, &Pair { key: renewed.key.clone(), ..issuer.issue(LOOPBACK, 2103) });
    eventually("the mismatched key is counted", || {
        require(errors().zip(&before).all(|(now, before)| now > *before), "not yet")
    });
    for replica in s.holdfast().replicas() {
        replica.wait_for_log("keeping the last good certificate");
        assert_eq!(expiry(replica, "leaf"), Some(renewed.expiry));
    }

    let from_another_ca = Issuer::new("second").issue(LOOPBACK, 2104);
    mount(s, &from_another_ca);
    wait_until_serving(s, &from_another_ca);
}

/// The test does what cert-manager and its injector would, going by the chart's objects.
fn cert_manager_issues_and_injects(s: &Scenario, node: &Object) {
    [CERTIFICATE, ISSUER].into_iter().for_each(|kind| define(s, kind));
    s.holdfast().kill();
    s.holdfast().reconfigure(json!({"tls": {"mode": "cert-manager", "secret": null}}));

    let [source, same] = configurations()
        .map(|each| s.get(&each).annotation("cert-manager.io/inject-ca-from").map(String::from));
    assert_eq!(source, same);
    let (namespace, name) = source.as_deref().and_then(|source| source.split_once('/')).unwrap();
    let wanted = s.get(&Object::new(CERTIFICATE, name).in_namespace(namespace));
    s.get(&Object::new(ISSUER, wanted.text("/spec/issuerRef/name")).in_namespace(namespace));
    let names = wanted.items("/spec/dnsNames").iter().chain(wanted.items("/spec/ipAddresses"));
    let names: Vec<_> = names.filter_map(Value::as_str).collect();
    let issuer = Issuer::new("cert-manager");
    let issue = |year| {
        let pair = issuer.issue(&names, year);
        store(s, wanted.text("/spec/secretName"), &pair);
        s.holdfast().sync_mounts();
        pair
    };

    issue(2105);
    edit_webhooks(s, |webhook| webhook["clientConfig"]["caBundle"] = STANDARD.encode(issuer.pem()).into());
    s.holdfast().start();
    wait_for_a_handshake(s, node);
    with_no_failed_call(s, node, || wait_until_serving(s, &issue(2106)));

    assert_eq!(s.holdfast().ca_bundle(), issuer.pem().as_bytes(), "the caBundle is the injector's");
    a_hook_starts(s);
}

/// That takes the secret path, under the right caBundle.
fn a_hook_starts(s: &Scenario) {
    let set = s.create(&crate::trust::hooked(s, "agent", json!({})));
    let pod = s.wait_for_pods(&set, 1).remove(0);
    s.try_delete(&pod).refused(429);
    s.wait_for_event(&pod, "HookFinished");
    s.delete(&set);
    s.wait_until_gone(&pod);
}

fn store(s: &Scenario, name: &str, pair: &Pair) {
    let data: Value = pair.files().into_iter().map(|(file, pem)| (file, STANDARD.encode(pem))).collect();
    let secret = Object::new(SECRET, name).in_namespace(s.holdfast().namespace());
    s.try_apply(&secret.with(json!({"data": data})), "test").admitted();
}

/// As the kubelet does it: each file is a link into `..data`, which is a link that is swapped.
fn mount(s: &Scenario, pair: &Pair) {
    let (sandbox, version) = (s.cluster().sandbox(), format!("..{}", pair.expiry));
    let link = |name: &str, target: &str| {
        let draft = sandbox.path("mounts/tls/..draft");
        symlink(target, &draft).unwrap();
        fs::rename(draft, sandbox.path(&format!("mounts/tls/{name}"))).unwrap();
    };
    for (file, pem) in pair.files() {
        sandbox.write(&format!("mounts/tls/{version}/{file}"), pem);
    }
    link("..data", &version);
    pair.files().into_iter().for_each(|(file, _)| link(file, &format!("..data/{file}")));
}

fn wait_until_serving(s: &Scenario, pair: &Pair) {
    for replica in s.holdfast().replicas() {
        eventually(&format!("{} serves the new certificate", replica.name()), || {
            let serving = expiry(replica, "leaf");
            require(serving == Some(pair.expiry), format_args!("{serving:?}"))
        });
    }
}

fn define(s: &Scenario, kind: Kind) {
    let (group, version) = kind.group_and_version();
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    s.create(&Object::new(CRD, &format!("{}.{group}", kind.plural())).with(json!({"spec": {
        "group": group, "scope": "Namespaced", "names": {"kind": kind.name, "plural": kind.plural()},
        "versions": [{"name": version, "served": true, "storage": true, "schema": schema}],
    }})));
    eventually("the kind is served", || s.dry_run().try_create(&Object::new(kind, "probe")).having(201))
        .admitted();
}
