//! Paths in the API. Every name and parameter is percent-encoded, so it stays text.

use std::fmt::Write;

use holdfast_core::facts::Query;
use holdfast_core::k8s::object::{Key, Resource};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

#[derive(Clone, Debug, PartialEq)]
pub struct Url(String);

impl Url {
    /// A path that is fixed in the code.
    pub fn at(path: &'static str) -> Self {
        Self(path.into())
    }

    pub fn of_object(key: &Key, version: &str) -> Self {
        let namespace = key.resource.is_namespaced().then_some(key.namespace.as_str());
        Self::of_collection(key.resource, version, namespace).then(&key.name)
    }

    pub fn of_query(query: &Query, version: &str) -> Self {
        Self::of_collection(query.resource, version, query.namespace.as_deref())
            .with("labelSelector", query.label_selector())
            .with("fieldSelector", &query.field_selector())
    }

    fn of_collection(resource: Resource, version: &str, namespace: Option<&str>) -> Self {
        let endpoint = resource.endpoint();
        let group =
            if endpoint.group.is_empty() { Self::at("/api") } else { Self::at("/apis").then(endpoint.group) };
        match namespace {
            Some(namespace) => group.then(version).then("namespaces").then(namespace).then(endpoint.plural),
            None => group.then(version).then(endpoint.plural),
        }
    }

    /// Adds one path segment.
    pub fn then(mut self, segment: &str) -> Self {
        _ = write!(self.0, "/{}", utf8_percent_encode(segment, RESERVED));
        self
    }

    /// Adds a parameter, unless it is empty.
    pub fn with(mut self, name: &'static str, value: &str) -> Self {
        if !value.is_empty() {
            let joint = if self.0.contains('?') { '&' } else { '?' };
            _ = write!(self.0, "{joint}{name}={}", utf8_percent_encode(value, RESERVED));
        }
        self
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}
