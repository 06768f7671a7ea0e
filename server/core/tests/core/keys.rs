use holdfast_core::admission::Route;
use holdfast_core::engine::Subject;
use holdfast_core::facts::Snapshot;
use holdfast_core::k8s::names::{OVERRIDES, PRE_DELETE, PROTECT, PROTECT_UNTIL};
use serde_json::{Value, json};

use crate::world::{World, codes, create, merged, object, owned_by, pod, read, update};

fn keys(labels: Value, annotations: Value) -> Value {
    json!({"metadata": {"labels": labels, "annotations": annotations}})
}

fn audit(world: &World, stored: &Value) -> String {
    let (_, stored) = read(stored);
    codes(
        &world
            .snapshot
            .settle(|facts| holdfast_core::decide(Subject::Existing(&stored), world.context(facts))),
    )
}

#[test]
fn a_bad_value_warns_when_it_is_written_and_once_in_an_audit() {
    let world = World::new("", &[]);
    for (rest, expected) in [
        (keys(json!({PROTECT: "yes"}), json!({})), "InvalidProtectLabel"),
        (keys(json!({PROTECT: "true"}), json!({PROTECT_UNTIL: "tomorrow"})), "InvalidProtectUntil"),
        (keys(json!({PROTECT: "true"}), json!({PROTECT_UNTIL: "2029-01-01"})), "ProtectionExpired"),
    ] {
        let job = object("batch/v1", "Job", "job", json!({"spec": {"template": rest}}));
        for written in [pod("db", rest), job] {
            assert_eq!(codes(&world.decide(Route::Keys, &create(&written))), expected, "{written}");
            assert_eq!(audit(&world, &written), expected, "{written}");
        }
    }
}

#[test]
fn overrides_need_an_opt_in_of_any_kind() {
    let set = |labels| object("apps/v1", "DaemonSet", "agent", keys(labels, json!({OVERRIDES: "delay: 1s"})));
    for (labels, config, expected) in [
        (json!({}), "", "KeyHasNoEffect"),
        (json!({}), "preDelete: {scope: all}", ""),
        (json!({PRE_DELETE: "disabled"}), "preDelete: {scope: all}", "KeyHasNoEffect"),
        (json!({PRE_DELETE: "default"}), "preDelete: {mode: warn}", ""),
        (json!({PRE_DELETE: "default"}), "preDelete: {mode: disabled}", "KeyHasNoEffect"),
    ] {
        assert_eq!(
            codes(&World::new(config, &[]).decide(Route::Keys, &create(&set(labels)))),
            expected,
            "{config}"
        );
    }
}

#[test]
fn a_controlled_pod_is_warned_only_of_what_it_does_not_have_from_its_template() {
    let template = keys(json!({"holdfast.io/protect": "true"}), json!({}));
    let owner = object("apps/v1", "ReplicaSet", "web", json!({"spec": {"template": template}}));
    let made = pod("web-1", merged(template, json!({"metadata": {"ownerReferences": owned_by(&owner)}})));
    let edited = merged(made.clone(), keys(json!({}), json!({PROTECT: "true"})));
    let world = World::new("", std::slice::from_ref(&owner));

    assert_eq!(
        [&owner, &made, &edited].map(|stored| audit(&world, stored)),
        ["UnknownKey", "", "MisplacedKey"]
    );
    assert_eq!(codes(&world.decide(Route::Keys, &update(&made, &edited))), "MisplacedKey");
    assert_eq!(audit(&World::new("", &[]), &made), "UnknownKey");
}

#[test]
fn a_request_that_reaches_several_routes_gets_each_finding_once_and_is_never_refused_for_a_key() {
    let labels = json!({PRE_DELETE: "absent", "holdfast.dev/protected": "true"});
    let review = create(&object("apps/v1", "DaemonSet", "agent", keys(labels, json!({}))));
    let world = World::new("keys: {mode: enforce}", &[]);
    assert_eq!(
        [Route::Mutate, Route::Keys].map(|route| codes(&world.decide(route, &review))),
        ["UnknownProfile!", "UnknownKey"]
    );
}

#[test]
fn many_and_odd_keys_stay_a_few_plain_lines() {
    let labels: Value =
        (0..50).map(|number| (format!("holdfast.dev/é\n\u{1b}{number}"), json!("a"))).collect();
    let decision = World::new("", &[]).decide(Route::Keys, &create(&pod("db", keys(labels, json!({})))));
    assert_eq!(decision.findings.len(), 21);
    assert!(decision.findings.iter().all(|finding| !finding.to_string().contains(char::is_control)));
}

#[test]
fn a_workload_with_no_name_is_an_error_only_if_it_has_a_key() {
    let add = |rest| {
        let patch = merged(json!({"apiVersion": "apps/v1", "kind": "Deployment"}), rest);
        Snapshot::default().add_file(patch.to_string().as_bytes())
    };
    add(json!({"spec": {"replicas": 2}})).unwrap();
    assert!(add(keys(json!({PROTECT: "true"}), json!({}))).unwrap_err().cause.contains("metadata.name"));
}
