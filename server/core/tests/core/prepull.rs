use serde_json::{Value, json};

use crate::world::{World, codes, create, merged, node, object, update};

fn world(config: &str) -> World {
    let edge = json!({"node-role.kubernetes.io/edge": "", "site": "a"});
    let nodes = [
        node("edge-1", edge.clone(), true),
        node("offline", edge, false),
        node("cloud", json!({"node-role.kubernetes.io/edge": "true"}), true),
    ];
    World::new(config, &nodes)
}

fn kubeedge(template: Value) -> Value {
    let template = merged(json!({"images": ["nginx"]}), template);
    let rest = json!({"metadata": {"namespace": null}, "spec": {"imagePrePullTemplate": template}});
    object("operations.kubeedge.io/v1alpha2", "ImagePrePullJob", "job", rest)
}

fn kruise(spec: Value) -> Value {
    object(
        "apps.kruise.io/v1beta1",
        "ImagePullJob",
        "job",
        json!({"spec": merged(json!({"image": "nginx"}), spec)}),
    )
}

#[test]
fn every_row_of_the_table() {
    let site = |name| json!({"matchLabels": {"site": name}});
    let malformed = json!({"matchExpressions": [{"key": "a", "operator": "In"}]});
    let waits = json!({"metadata": {"annotations": {"holdfast.dev/allow-missing-nodes": "true"}}});
    let never = json!({"selector": {"names": ["later"]}, "completionPolicy": {"type": "Never"}});
    for (job, expected) in [
        (kubeedge(json!({"nodeNames": ["edge-1"]})), ""),
        (
            kubeedge(json!({"nodeNames": ["cloud", "offline", "egde-1"]})),
            "NodeNotFound! NodeNotEdge! NodeNotReady",
        ),
        (kubeedge(json!({"nodeNames": ["edge-1", "edge-1"]})), "DuplicateNode!"),
        (kubeedge(json!({"nodeNames": ["edge-1"], "labelSelector": {}})), "ConflictingTargets!"),
        (kubeedge(json!({"nodeNames": []})), "NoTargets!"),
        (kubeedge(json!({"labelSelector": malformed})), "InvalidSelector!"),
        (kubeedge(json!({"labelSelector": site("b")})), "SelectorMatchesNothing!"),
        (kubeedge(json!({"labelSelector": site("a")})), "UnusableNodes"),
        (kubeedge(json!({"nodeNames": ["edge-1"], "images": []})), "NoImages!"),
        (kubeedge(json!({"nodeNames": ["edge-1"], "images": ["A b"]})), "InvalidImage!"),
        (kubeedge(json!({"nodeNames": ["edge-1"], "failureTolerate": "10%"})), "InvalidFailureTolerate!"),
        (kubeedge(json!({"nodeNames": ["edge-1"], "failureTolerate": "NaN"})), "InvalidFailureTolerate!"),
        (kubeedge(json!({"nodeNames": "edge-1"})), "MalformedObject!"),
        (merged(kubeedge(json!({"nodeNames": ["later"]})), waits.clone()), "NodeNotFound!"),
        (kruise(json!({})), ""),
        (kruise(json!({"selector": {"names": ["cloud", "offline"]}})), "NodeNotReady"),
        (kruise(json!({"selector": {"names": []}})), "EmptyNodeNames"),
        (kruise(json!({"selector": site("b")})), "SelectorMatchesNothing"),
        (kruise(json!({"selector": site("a"), "podSelector": site("a")})), "ConflictingTargets!"),
        (kruise(never.clone()), "NodeNotFound!"),
        (merged(kruise(never), waits.clone()), "NodeNotFound"),
        (merged(kruise(json!({"selector": {"names": ["later"]}})), waits), "NodeNotFound!"),
    ] {
        assert_eq!(codes(&world("").validate(&create(&job))), expected, "{job}");
    }
}

#[test]
fn an_update_is_judged_only_on_what_it_changes() {
    let old = kubeedge(json!({"nodeNames": ["gone", "edge-1", "edge-1"], "images": ["A b"]}));
    for (names, expected) in [
        (json!(["edge-1", "gone", "edge-1"]), ""),
        (json!(["gone", "typo"]), "NodeNotFound!"),
        (json!(["edge-1", "edge-1", "edge-1"]), "DuplicateNode!"),
    ] {
        let new = kubeedge(json!({"nodeNames": names, "images": ["A b"]}));
        assert_eq!(codes(&world("").validate(&update(&old, &new))), expected, "{names}");
    }
}

#[test]
fn past_twenty_names_there_is_a_count() {
    let names: Vec<_> = (0..1000).map(|number| format!("typo-{number}")).collect();
    let findings = world("").validate(&create(&kubeedge(json!({"nodeNames": names})))).findings;
    assert_eq!(findings.len(), 21);
    assert_eq!(
        findings[20].to_string(),
        "[NodeNotFound] spec.imagePrePullTemplate.nodeNames: and 980 more like these"
    );
}

#[test]
fn could_not_check_is_never_does_not_exist() {
    for (template, expected) in [
        (json!({"nodeNames": ["edge-1"]}), ""),
        (json!({"nodeNames": ["new"]}), "LookupFailed!"),
        (json!({"nodeNames": ["cloud"]}), "LookupFailed!"),
        (json!({"labelSelector": {"matchLabels": {"site": "b"}}}), "LookupFailed!"),
    ] {
        assert_eq!(codes(&world("").validate_in_outage(&create(&kubeedge(template)))), expected);
    }
}

#[test]
fn not_ready_can_be_made_a_refusal() {
    let job = create(&kubeedge(json!({"nodeNames": ["offline"]})));
    assert_eq!(codes(&world("prepull: {notReady: refuse}").validate(&job)), "NodeNotReady!");
}

#[test]
fn an_update_may_keep_a_secret_a_check_or_a_tag_that_would_be_refused_now() {
    let template = json!({"nodeNames": ["edge-1"], "imageSecrets": "regcred", "checkItems": ["memory"]});
    let spec = json!({"nodeNames": ["edge-1"], "image": "kubeedge/installation-package:v1.21.0"});
    let rest = json!({"metadata": {"namespace": null}, "spec": spec});
    for (job, expected) in [
        (kubeedge(template), "InvalidImageSecret! UnknownCheckItem!"),
        (object("operations.kubeedge.io/v1alpha2", "NodeUpgradeJob", "job", rest.clone()), "InvalidImage!"),
        (object("operations.kubeedge.io/v1alpha1", "NodeUpgradeJob", "job", rest), ""),
    ] {
        assert_eq!(codes(&world("").validate(&create(&job))), expected, "{job}");
        assert_eq!(codes(&world("").validate(&update(&job, &job))), "", "{job}");
    }
}

#[test]
fn a_scheduled_job_is_never_refused_for_a_node() {
    let owner = json!({"apiVersion": "apps.kruise.io/v1beta1", "kind": "AdvancedCronJob", "name": "nightly",
        "uid": "1", "controller": true});
    let spec = json!({"images": ["nginx"], "selector": {"names": ["edge-1", "gone", "offline"]}});
    let rest = json!({"metadata": {"ownerReferences": [owner]}, "spec": spec});
    let run = create(&object("apps.kruise.io/v1beta1", "ImageListPullJob", "run", rest));
    let world = world("prepull: {notReady: refuse}");
    assert_eq!(codes(&world.validate(&run)), "NodeNotFound NodeNotReady");
    assert_eq!(codes(&world.validate_in_outage(&run)), "NodeNotReady LookupFailed");
}
