use serde_json::{Value, json};

use super::super::{Workload, kind_of};
use crate::config::{Config, Hook, OnTimeout};
use crate::engine::{Code, Context, Identity};
use crate::facts::Snapshot;
use crate::k8s::names::{EFFECTIVE, HOOKED, OVERRIDES, PRE_DELETE};
use crate::k8s::object::{Pod, Resource};

const CONFIG: &str = "
preDelete:
  profiles:
    command: {exec: {command: [drain], cancel: {command: [resume]}}}
    shared: {maxConcurrent: 2}
    others: {exec: {command: [secret]}, onTimeout: hold, namespaceSelector: {matchLabels: {team: other}}}
";

fn pod(metadata: Value) -> Pod {
    let mut manifest = json!({"metadata": metadata, "spec": {"containers": [{"name": "app"}]}});
    json_patch::merge(&mut manifest, &json!({"metadata": {"name": "a", "namespace": "apps"}}));
    serde_json::from_value(manifest).unwrap()
}

fn with_context<T>(decide: impl Fn(Context<'_>) -> T) -> T {
    let (config, identity) = (&Config::parse(CONFIG.as_bytes()).unwrap(), &Identity::default());
    Snapshot::default().settle(|facts| decide(Context { config, identity, facts, now: Default::default() }))
}

fn resolved(pod: &Pod) -> (Option<Hook>, Option<Code>) {
    let workload = Workload::carried_by(pod).unwrap();
    let resolution = with_context(|cx| workload.resolve(Some(&pod.meta), cx)).unwrap();
    (resolution.hook, resolution.fault.map(|fault| fault.code))
}

fn program(hook: Option<Hook>) -> Option<String> {
    Some(hook?.exec?.command.remove(0))
}

#[test]
fn a_pod_is_of_this_kind_only_if_no_other_has_it() {
    let opted_in = json!({PRE_DELETE: "default"});
    let with_hash = json!({PRE_DELETE: "default", "pod-template-hash": "5b"});
    for (owner, labels, expected) in [
        (None, &opted_in, Some(Resource::Pod)),
        (None, &json!({HOOKED: "true"}), Some(Resource::Pod)),
        (None, &json!({}), None),
        (Some(("batch/v1", "Job")), &opted_in, Some(Resource::Pod)),
        (Some(("apps/v1", "ReplicaSet")), &opted_in, Some(Resource::Pod)),
        (Some(("apps.kruise.io/v1beta1", "StatefulSet")), &opted_in, Some(Resource::Pod)),
        (Some(("apps/v1", "ReplicaSet")), &with_hash, Some(Resource::Deployment)),
        (Some(("apps/v1", "StatefulSet")), &opted_in, Some(Resource::StatefulSet)),
        (Some(("apps/v1", "DaemonSet")), &opted_in, Some(Resource::DaemonSet)),
    ] {
        let reference = |(version, kind)| json!({"apiVersion": version, "kind": kind, "name": "web-5b", "controller": true});
        let pod = pod(json!({"labels": labels, "ownerReferences": Vec::from_iter(owner.map(reference))}));
        assert_eq!(kind_of(&pod).map(|kind| kind.traits().resource), expected, "{owner:?} and {labels}");
    }
    assert!(
        kind_of(&pod(json!({"labels": opted_in, "annotations": {"kubernetes.io/config.mirror": ""}})))
            .is_none()
    );
}

#[test]
fn a_mistake_leaves_the_pod_what_is_sound() {
    for (profile, overrides, has_hook, fault) in [
        ("default", "delay: 1s", true, None),
        ("command", "exec: null", true, None),
        ("default", "delay: [", true, Some(Code::InvalidOverrides)),
        ("default", "maxConcurrent: 2", true, Some(Code::KeyHasNoEffect)),
        ("default", "replaceFirst: true", true, Some(Code::KeyHasNoEffect)),
        ("default", "idle: {exec: {command: [mine]}}", true, Some(Code::KeyHasNoEffect)),
        ("default", "onDrain: last", true, Some(Code::KeyHasNoEffect)),
        ("default", "reasons: [rollout]", true, Some(Code::KeyHasNoEffect)),
        ("shared", "{}", true, Some(Code::KeyHasNoEffect)),
        ("absent", "{}", false, Some(Code::UnknownProfile)),
        ("disabled", "{}", false, None),
    ] {
        let (hook, found) =
            resolved(&pod(json!({"labels": {PRE_DELETE: profile}, "annotations": {OVERRIDES: overrides}})));
        assert_eq!((hook.is_some(), found), (has_hook, fault), "{profile} and {overrides}");
        assert!(
            hook.is_none_or(|hook| hook.idle.is_none() && hook.on_drain.is_skip() && !hook.replace_first)
        );
    }
}

#[test]
fn no_annotation_gives_a_command_that_no_usable_profile_has() {
    let mine = r#"{"exec":{"command":["mine"]},"onTimeout":"hold"}"#;
    let own_cancel = r#"{"exec":{"command":["drain"],"cancel":{"command":["mine"]}}}"#;
    let profiles = r#"{"exec":{"command":["drain"],"cancel":{"command":["resume"]}}}"#;
    let others = r#"{"exec":{"command":["secret"]},"onTimeout":"hold"}"#;
    for (profile, annotations, expected) in [
        ("command", json!({}), Some("drain")),
        ("default", json!({OVERRIDES: "exec: {command: [mine]}"}), None),
        ("command", json!({OVERRIDES: "exec: {command: [mine]}"}), Some("drain")),
        ("default", json!({OVERRIDES: "[", EFFECTIVE: mine}), None),
        ("absent", json!({EFFECTIVE: mine}), None),
        ("absent", json!({EFFECTIVE: own_cancel}), None),
        ("absent", json!({EFFECTIVE: others}), None),
        ("others", json!({EFFECTIVE: others}), None),
        ("absent", json!({EFFECTIVE: profiles}), Some("drain")),
    ] {
        let pod = pod(json!({"labels": {PRE_DELETE: profile}, "annotations": annotations}));
        let last = with_context(|cx| Workload::carried_by(&pod).unwrap().last_hook(cx));
        let (hook, _) = resolved(&pod);
        assert!(hook.iter().chain(&last).all(|hook| hook.on_timeout == OnTimeout::Proceed), "{annotations}");
        assert_eq!(program(hook).as_deref(), expected, "{profile} and {annotations}");
        assert!(program(last).is_none_or(|program| Some(&*program) == expected), "{annotations}");
    }
}
