//! Objects as people write them, which is with less than an API server stores.

use serde_json::Value;
use strum::IntoEnumIterator;

use crate::input::{self, Document};
use crate::k8s::object::{Endpoint, Object, PodPhase, Resource, is_name};
use crate::text::Quoted;

/// The object in a document, or `None` for a kind that no rule reads. One with no namespace gets `namespace`.
pub fn read_manifest(
    document: &Document,
    namespace: &str,
) -> Result<Option<(Resource, Object)>, input::Error> {
    let fault = |path: &str, cause: String| input::Error { line: Some(document.line_of(path)), cause };
    let field = |name: &str| {
        let text = document.value.get(name).and_then(Value::as_str);
        text.ok_or_else(|| fault(name, format!("not a Kubernetes object: it has no {name}")))
    };
    let (api_version, kind) = (field("apiVersion")?, field("kind")?);
    let Some(resource) = Resource::of_api_version(api_version, kind) else {
        return mistyped(api_version, kind).map_or(Ok(None), |(path, cause)| Err(fault(path, cause)));
    };
    let mut object = Object::from_value(resource, &document.value)
        .map_err(|error| fault(&error.path, error.to_string()))?;
    if document.value["metadata"]["generateName"].is_null() && document.value["metadata"]["name"].is_null() {
        // A kustomize patch may have no name, and no rule is about this one.
        if matches!(object, Object::Deployment(_) | Object::ReplicaSet(_) | Object::OtherWorkload(_))
            && !object.has_holdfast_keys()
        {
            return Ok(None);
        }
        return Err(fault("metadata", format!("the {kind} has no metadata.name")));
    }
    let meta = object.meta_mut();
    if !resource.is_namespaced() {
        meta.namespace.clear();
    } else if meta.namespace.is_empty() {
        meta.namespace = namespace.into();
    }
    if !has_status(document) {
        assume_healthy(&mut object);
    }
    Ok(Some((resource, object)))
}

/// The field at fault and why, for a type that no API server serves. Passing over it would hide the object.
fn mistyped(api_version: &str, kind: &str) -> Option<(&'static str, String)> {
    let group = api_version.split_once('/').map_or("", |(group, _)| group);
    let is_plain = |text: &str| text.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
    let mut known = Resource::iter().map(Resource::endpoint);
    // Another project's group may well have a kind of the same name. The core group has none.
    let meant =
        known.find(|known| known.kind.eq_ignore_ascii_case(kind) && [known.group, ""].contains(&group));
    match meant {
        Some(meant) if meant.kind != kind => {
            Some(("kind", format!("there is no kind {}: write {}", Quoted(kind), meant.kind)))
        }
        Some(Endpoint { group, versions: [version, ..], .. }) => Some((
            "apiVersion",
            format!("there is no {kind} in {}: write {group}/{version}", Quoted(api_version)),
        )),
        _ if !is_plain(kind) => Some(("kind", format!("{} is not a kind", Quoted(kind)))),
        _ if !api_version.split('/').all(is_name) => {
            Some(("apiVersion", format!("{} is not an apiVersion", Quoted(api_version))))
        }
        _ => None,
    }
}

/// Makes `written`, which was read from `document`, what an update of `stored` would leave.
///
/// A manifest is the whole object, except that nobody writes down a node's status or Kubernetes' own labels.
pub fn complete_manifest(written: &mut Object, document: &Document, stored: &Object) {
    let (Object::Node(written), Object::Node(stored)) = (written, stored) else {
        return;
    };
    written.is_ready = stored.is_ready;
    if !has_status(document) {
        written.is_cordoned |= stored.is_cordoned;
        let is_kept = |key: &str| key.contains("kubernetes.io/") && written.meta.label(key).is_none();
        let kept = stored.meta.labels.iter().filter(|(key, _)| is_kept(key));
        written.meta.labels = kept.chain(written.meta.labels.iter()).collect();
    }
}

/// `kubectl create --dry-run` writes `status: {}`.
fn has_status(document: &Document) -> bool {
    document.value.get("status").and_then(Value::as_object).is_some_and(|status| !status.is_empty())
}

/// People leave the status out of what they write, and mean a node or a pod that works.
fn assume_healthy(object: &mut Object) {
    match object {
        Object::Node(node) => node.is_ready = true,
        Object::Pod(pod) if pod.node.is_some() => {
            pod.phase = PodPhase::Running;
            (pod.has_run, pod.containers_are_ready, pod.is_ready) = (true, true, true);
        }
        _ => {}
    }
}
