//! The `self` mode, where replicas agree on a CA through a Secret.

use std::time::Duration;

use holdfast_tests::kind::SECRET;
use holdfast_tests::{Object, Scenario, Value, eventually, holds_for, json, require};

use super::{
    authorities_in, configurations, edit_webhooks, expiry, holdfasts_writes_to_webhooks,
    wait_for_a_handshake, with_no_failed_call,
};

#[test]
fn replicas_share_one_ca_and_mend_it_whatever_is_done_to_it() {
    let s = Scenario::private().replicas(3).start();
    let node = s.add_edge_node("edge");
    let secret = Object::new(SECRET, "holdfast-ca").in_namespace(s.holdfast().namespace());

    with_no_failed_call(&s, &node, || a_deleted_or_damaged_secret_is_written_again(&s, &secret));
    a_wiped_ca_bundle_is_restored(&s, &node);
    s.run(&crate::protect::protected(&s, "db", &node));
    s.holdfast().wait_until_evictions_fail_closed(s.namespace());
    another_managers_terms_cause_no_write(&s);
    one_ca_wins_a_start_with_no_secret_and_can_be_rotated(&s, &node, &secret);
}

fn a_deleted_or_damaged_secret_is_written_again(s: &Scenario, secret: &Object) {
    let authorities = authorities_in(&s.get(secret));
    assert_eq!(authorities.len(), 1);
    let wait_until_mended =
        || s.wait_until(secret, "has the same CA", |stored| authorities_in(stored) == authorities);

    s.delete(secret);
    wait_until_mended();

    let keyless =
        json!({"version": 1, "authorities": [{"certificate": authorities[0]["certificate"], "key": "lost"}]});
    for damage in ["not JSON", &keyless.to_string()] {
        s.patch(secret, json!({"stringData": {"authorities.json": damage}}));
        wait_until_mended();
    }
}

fn a_wiped_ca_bundle_is_restored(s: &Scenario, node: &Object) {
    let bundle = s.holdfast().ca_bundle();

    edit_webhooks(s, |webhook| webhook["clientConfig"]["caBundle"] = Value::Null);

    s.holdfast().wait_until_in_force();
    assert_eq!(s.holdfast().ca_bundle(), bundle);
    wait_for_a_handshake(s, node);
}

/// openkruise charts#155
fn another_managers_terms_cause_no_write(s: &Scenario) {
    let written = || configurations().map(|configuration| s.get(&configuration));
    edit_webhooks(s, |webhook| {
        let terms =
            webhook["namespaceSelector"]["matchExpressions"].as_array().into_iter().flatten().cloned();
        let added = json!({"key": "control-plane", "operator": "DoesNotExist"});
        webhook["namespaceSelector"]["matchExpressions"] = terms.chain([added]).collect();
    });
    s.holdfast().wait_until_in_force();
    let (edited, writes) = (written(), holdfasts_writes_to_webhooks(s));
    assert!(edited.iter().all(|configuration| configuration.0.to_string().contains("control-plane")));

    // Longer than it takes a replica to look at the configurations again unprompted.
    holds_for(Duration::from_secs(6), "they stay as they are", || require(written() == edited, "a change"));
    assert_eq!(holdfasts_writes_to_webhooks(s), writes);
}

/// kubeedge#7230
fn one_ca_wins_a_start_with_no_secret_and_can_be_rotated(s: &Scenario, node: &Object, secret: &Object) {
    let expiries = |certificate| -> Vec<_> {
        s.holdfast().replicas().iter().map(|replica| expiry(replica, certificate).unwrap()).collect()
    };
    s.holdfast().kill();
    s.delete(secret);
    // A new CA takes over after a ninth of its life.
    s.holdfast().reconfigure(json!({"tls": {"caValidity": "135s", "certValidity": "30s"}}));

    s.holdfast().start();

    let (first, first_expiry) = (authorities_in(&s.get(secret)), expiries("ca"));
    assert_eq!(first.len(), 1);
    let only_that_ca = first[0]["certificate"].as_str().unwrap().as_bytes();
    for replica in s.holdfast().replicas() {
        replica.post_trusting(only_that_ca, "/validate", "").refused(400);
    }
    wait_for_a_handshake(s, node);

    with_no_failed_call(s, node, || {
        // Expiries are in whole seconds, and have to tell the two CAs apart.
        holds_for(Duration::from_secs(1), "it stays the only one", || {
            require(authorities_in(&s.get(secret)) == first, "another")
        });
        let emptied = json!({"version": 1, "authorities": []}).to_string();
        s.patch(secret, json!({"stringData": {"authorities.json": emptied}}));
        eventually("every replica signs with the same new CA", || {
            let now = expiries("ca");
            require(
                now.iter().all(|each| *each == now[0] && *each > first_expiry[0]),
                format_args!("{now:?}"),
            )
        });
    });
    wait_for_a_handshake(s, node);
}
