//! A Kubernetes object of any kind: a manifest, a stored object, or just a reference to one.

use std::fmt;
use std::ops::Deref;

use serde_json::{Value, json};

use crate::Kind;

/// Index it as JSON: `pod["status"]["podIP"]`. With no namespace of its own, it is in that of its user.
#[derive(Clone, PartialEq)]
pub struct Object(pub Value);

impl Object {
    pub fn new(kind: Kind, name: &str) -> Self {
        Self(json!({"apiVersion": kind.api_version, "kind": kind.name, "metadata": {"name": name}}))
    }

    /// Merges in more fields, as a JSON merge patch: `null` removes one, and a list replaces a list.
    #[must_use]
    pub fn with(mut self, fields: Value) -> Self {
        json_patch::merge(&mut self.0, &fields);
        self
    }

    #[must_use]
    pub fn labelled(self, key: &str, value: &str) -> Self {
        self.with(json!({"metadata": {"labels": {key: value}}}))
    }

    #[must_use]
    pub fn annotated(self, key: &str, value: &str) -> Self {
        self.with(json!({"metadata": {"annotations": {key: value}}}))
    }

    #[must_use]
    pub fn in_namespace(self, namespace: &str) -> Self {
        self.with(json!({"metadata": {"namespace": namespace}}))
    }

    /// Makes a stored object this one's controller.
    #[must_use]
    pub fn owned_by(self, owner: &Self) -> Self {
        self.with(json!({"metadata": {"ownerReferences": [{
            "apiVersion": owner["apiVersion"], "kind": owner["kind"],
            "name": owner.name(), "uid": owner.uid(), "controller": true,
        }]}}))
    }

    /// Sets the first container's image, in a pod or a workload's template.
    #[must_use]
    pub fn running(mut self, image: &str) -> Self {
        let template = if self.kind().name == "Pod" { "" } else { "/spec/template" };
        *self.0.pointer_mut(&format!("{template}/spec/containers/0/image")).expect("a container") =
            image.into();
        self
    }

    pub fn kind(&self) -> Kind<'_> {
        Kind::new(self.text("/apiVersion"), self.text("/kind"))
    }

    pub fn name(&self) -> &str {
        self.text("/metadata/name")
    }

    pub fn uid(&self) -> &str {
        self.text("/metadata/uid")
    }

    /// The string at a JSON pointer, or `""`.
    pub fn text(&self, pointer: &str) -> &str {
        self.0.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
    }

    /// The list at a JSON pointer, or an empty one.
    pub fn items(&self, pointer: &str) -> &[Value] {
        self.0.pointer(pointer).and_then(Value::as_array).map_or(&[], Vec::as_slice)
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self["metadata"]["labels"][key].as_str()
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self["metadata"]["annotations"][key].as_str()
    }

    /// Whether a status condition is True, if the object has it.
    pub fn condition(&self, name: &str) -> Option<bool> {
        let found = self.items("/status/conditions").iter().find(|condition| condition["type"] == name);
        found.map(|condition| condition["status"] == "True")
    }

    pub fn is_ready(&self) -> bool {
        self.condition("Ready") == Some(true)
    }

    pub fn is_terminating(&self) -> bool {
        !self.text("/metadata/deletionTimestamp").is_empty()
    }

    /// The members of a list, whose kind the API server leaves out.
    pub(crate) fn members(&self, kind: Kind) -> Vec<Self> {
        let typed = |item: &Value| {
            Self(item.clone()).with(json!({"apiVersion": kind.api_version, "kind": kind.name}))
        };
        self.items("/items").iter().map(typed).collect()
    }
}

impl Deref for Object {
    type Target = Value;

    fn deref(&self) -> &Value {
        &self.0
    }
}

impl fmt::Display for Object {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}/{}", self.kind().name.to_lowercase(), self.name())
    }
}

impl fmt::Debug for Object {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}", self.clone().with(json!({"metadata": {"managedFields": null}})).0)
    }
}
