//! The edits that give a new pod its `preStop`, and the time to run it.

use json_patch::PatchOperation;
use serde_json::{Value, json};

use super::action::Action;
use super::containers::PodLayout;
use super::record::{ActionKind, Record};
use crate::config::Hook;
use crate::k8s::names::PRE_STOP;
use crate::k8s::object::{Container, ContainerLifecycle, Pod};
use crate::k8s::patch::{add, remove};

/// The edits for a pod that has a map of annotations by the time that they are applied.
///
/// The pod may have had them already: the API server asks again after another webhook's change, and pods get copied.
pub(crate) fn edits(pod: &Pod, layout: PodLayout<'_>, hook: &Hook) -> Vec<PatchOperation> {
    let earlier = Record::of(pod).filter(|_| layout.has_any_pre_stop());
    let written = Action::of(hook, layout.is_load_balanced).ok().and_then(|action| {
        let containers = layout.free_containers(action);
        let is_due = match &earlier {
            // What an earlier hook wrote stays as it is, and is reported as stale.
            Some(earlier) => earlier.digest == action.digest(),
            None => !containers.is_empty(),
        };
        is_due.then(|| write(pod, action, hook, &containers, earlier.as_ref()))?
    });
    let is_record_false = earlier.is_none() && pod.meta.annotation(PRE_STOP).is_some();
    written.unwrap_or_else(|| {
        Vec::from_iter(is_record_false.then(|| remove(["metadata", "annotations", PRE_STOP])))
    })
}

fn write(
    pod: &Pod,
    action: Action<'_>,
    hook: &Hook,
    containers: &[&Container],
    earlier: Option<&Record>,
) -> Option<Vec<PatchOperation>> {
    let own_seconds = earlier.and_then(|it| it.own_grace_period(pod)).unwrap_or(pod.grace_period_seconds);
    // A pod with no owner is made from a manifest, which no longer applies once the grace period differs from its own.
    let added_seconds = if pod.meta.controller.is_some() { action.seconds(hook) } else { 0 };
    let grace_period = own_seconds.saturating_add(added_seconds);
    // The API server refuses a sleep that is longer than the grace period.
    if !action.is_call() && grace_period < action.seconds(hook) {
        return None;
    }
    let handler = action.handler(pod)?;
    let mut edits =
        Vec::from_iter(containers.iter().map(|container| add_handler(container, handler.clone())));
    if grace_period != pod.grace_period_seconds {
        edits.push(add(["spec", "terminationGracePeriodSeconds"], grace_period.into()));
    }
    let kind = if action.is_call() { ActionKind::Call } else { ActionKind::Sleep };
    let record = Record { action: kind, digest: action.digest().into(), own_seconds, added_seconds };
    if earlier != Some(&record) {
        edits.push(add(["metadata", "annotations", PRE_STOP], serde_json::to_string(&record).ok()?.into()));
    }
    Some(edits)
}

fn add_handler(container: &Container, handler: Value) -> PatchOperation {
    let (list, index) = (container.list(), &container.index.to_string());
    match container.lifecycle {
        ContainerLifecycle::Absent => add(["spec", list, index, "lifecycle"], json!({"preStop": handler})),
        _ => add(["spec", list, index, "lifecycle", "preStop"], handler),
    }
}

#[cfg(test)]
mod tests {
    use super::super::fixtures::{created_under, hook, load_balanced, manifest};
    use super::*;

    const COMMAND: &str = "{exec: {command: [drain]}, timeout: 5m, delay: 10s}";
    const DELAY: &str = "{timeout: 5m, delay: 10s}";

    fn grace_period(pod: &Value) -> &Value {
        &pod["spec"]["terminationGracePeriodSeconds"]
    }

    fn pre_stop(pod: &Value, container: usize) -> &Value {
        &pod["spec"]["containers"][container]["lifecycle"]["preStop"]
    }

    #[test]
    fn the_grace_period_grows_by_what_the_action_may_take() {
        let with_grace_period = |seconds: Value| json!({"spec": {"terminationGracePeriodSeconds": seconds}});
        for (fields, pod, action, expected) in [
            (COMMAND, json!({}), "exec", 330),
            (COMMAND, load_balanced(), "exec", 330),
            (COMMAND, with_grace_period(json!(0)), "exec", 300),
            (COMMAND, with_grace_period(json!(null)), "exec", 330),
            (COMMAND, json!({"metadata": {"ownerReferences": null}}), "exec", 30),
            ("{http: {port: admin}, timeout: 500ms}", json!({}), "httpGet", 31),
            (DELAY, load_balanced(), "sleep", 40),
        ] {
            let stored = created_under(&hook(fields), &manifest(pod));
            assert!(pre_stop(&stored, 0)[action].is_object(), "{stored}");
            assert_eq!(grace_period(&stored), expected, "{stored}");
            assert_eq!(created_under(&hook(fields), &stored), stored, "a second review changes it");
        }
    }

    #[test]
    fn a_pod_that_gets_no_action_is_left_as_it_is() {
        let own = json!({"name": "app", "lifecycle": {"preStop": {"sleep": {"seconds": 5}}}});
        let mut unowned = manifest(load_balanced());
        unowned["metadata"]["ownerReferences"] = json!([]);
        for (fields, pod) in [
            (DELAY, manifest(json!({}))),
            ("http: {port: admin, method: POST}", manifest(json!({}))),
            ("http: {port: undeclared}", manifest(json!({}))),
            (COMMAND, manifest(json!({"spec": {"containers": [own]}}))),
            ("delay: 31s", unowned),
        ] {
            assert_eq!(created_under(&hook(fields), &pod), pod, "{fields}");
        }
    }

    #[test]
    fn the_rest_of_a_lifecycle_stays() {
        let post_start = json!({"exec": {"command": ["start"]}});
        let app = json!({"name": "app", "lifecycle": {"postStart": post_start}});
        let stored = created_under(&hook(COMMAND), &manifest(json!({"spec": {"containers": [app]}})));
        assert_eq!(
            stored["spec"]["containers"][0]["lifecycle"],
            json!({"postStart": post_start, "preStop": {"exec": {"command": ["drain"]}}})
        );
    }

    #[test]
    fn a_container_that_a_later_webhook_adds_sleeps_too() {
        let mut pod = created_under(&hook(DELAY), &manifest(load_balanced()));
        pod["spec"]["containers"].as_array_mut().unwrap().insert(0, json!({"name": "proxy"}));
        let stored = created_under(&hook(DELAY), &pod);
        assert_eq!([pre_stop(&stored, 0), pre_stop(&stored, 1)], [&json!({"sleep": {"seconds": 10}}); 2]);
        assert_eq!(grace_period(&stored), 40);
    }

    #[test]
    fn a_grace_period_that_a_later_webhook_sets_counts_as_the_authors() {
        let mut pod = created_under(&hook(COMMAND), &manifest(json!({})));
        pod["spec"]["terminationGracePeriodSeconds"] = 60.into();
        assert_eq!(grace_period(&created_under(&hook(COMMAND), &pod)), 360);
    }

    #[test]
    fn a_copy_grows_only_once() {
        let original = created_under(&hook(COMMAND), &manifest(json!({})));
        let mut without_annotations = original.clone();
        without_annotations["metadata"]["annotations"] = json!({});
        for (copy, fields, expected) in [
            (&without_annotations, COMMAND, 330),
            (&original, "exec: {command: [another]}", 330),
            (&original, "{exec: {command: [drain]}, timeout: 1m}", 90),
        ] {
            let stored = created_under(&hook(fields), copy);
            assert_eq!((pre_stop(&stored, 0), grace_period(&stored)), (pre_stop(copy, 0), &expected.into()));
        }
    }

    #[test]
    fn a_record_with_no_pre_stop_behind_it_is_dropped() {
        let annotations = &created_under(&hook(COMMAND), &manifest(json!({})))["metadata"]["annotations"];
        let pasted = manifest(json!({"metadata": {"annotations": annotations}}));
        assert_eq!(created_under(&hook(DELAY), &pasted), manifest(json!({})));
    }
}
