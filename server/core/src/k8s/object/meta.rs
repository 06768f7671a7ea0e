//! The part of an object's metadata that Holdfast reads.

use std::fmt;

use compact_str::CompactString;
use jiff::Timestamp;
use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::{Key, Resource};
use crate::k8s::labels::Labels;
use crate::k8s::names;

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Meta {
    pub name: CompactString,
    pub namespace: CompactString,
    pub uid: String,
    pub resource_version: CompactString,
    pub(crate) generation: i64,
    pub(crate) creation_timestamp: Option<Timestamp>,
    pub(crate) deletion_timestamp: Option<Timestamp>,
    pub labels: Labels,
    /// `None` if the object has no map of annotations for a patch to add to.
    pub(crate) annotations: Option<Annotations>,
    #[serde(rename = "ownerReferences", deserialize_with = "controller")]
    pub(crate) controller: Option<Owner>,
    pub(crate) finalizers: Box<[String]>,
}

impl Meta {
    pub fn key(&self, resource: Resource) -> Key {
        Key::new(resource, &self.namespace, &self.name)
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self.labels.get(key)
    }

    /// One of the annotations that [`Annotations`] keeps.
    pub(crate) fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations.as_ref()?.0.get(key)
    }

    /// Whether a label or an annotation is Holdfast's, or is meant to be.
    pub(crate) fn has_holdfast_keys(&self) -> bool {
        let annotations = self.annotations.iter().flat_map(|annotations| annotations.0.iter());
        self.labels.iter().chain(annotations).any(|(key, _)| names::looks_like_ours(key))
    }

    pub fn is_terminating(&self) -> bool {
        self.deletion_timestamp.is_some()
    }

    /// The controlling owner, if it is of a kind that Holdfast knows.
    pub(crate) fn controller_key(&self) -> Option<Key> {
        let owner = self.controller.as_ref()?;
        Some(Key::new(owner.resource?, &self.namespace, &owner.name))
    }

    /// Compares UIDs, since an owner can be deleted and made again under the same name.
    pub(crate) fn is_controlled_by(&self, owner: &Meta) -> bool {
        // A manifest in a snapshot may have no UID.
        let is_same = |own: &Owner| {
            own.name == owner.name && (own.uid == owner.uid || own.uid.is_empty() || owner.uid.is_empty())
        };
        self.controller.as_ref().is_some_and(is_same)
    }
}

/// One version of one object.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Target {
    pub key: Key,
    pub uid: String,
    pub resource_version: String,
}

impl Target {
    pub fn new(resource: Resource, meta: &Meta) -> Self {
        Self {
            key: meta.key(resource),
            uid: meta.uid.clone(),
            resource_version: meta.resource_version.to_string(),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Owner {
    pub resource: Option<Resource>,
    pub name: CompactString,
    pub uid: String,
}

fn controller<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Owner>, D::Error> {
    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "camelCase")]
    struct Reference {
        api_version: CompactString,
        kind: CompactString,
        name: CompactString,
        uid: String,
        controller: bool,
    }
    let owner = Vec::<Reference>::deserialize(deserializer)?.into_iter().find(|owner| owner.controller);
    Ok(owner.map(|Reference { api_version, kind, name, uid, .. }| Owner {
        resource: Resource::of_api_version(&api_version, &kind),
        name,
        uid,
    }))
}

/// Only the annotations that a rule reads. Others can be large, and can hold a copy of the spec.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Annotations(pub Labels);

impl<'de> Deserialize<'de> for Annotations {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(AnnotationsVisitor)
    }
}

struct AnnotationsVisitor;

impl<'de> Visitor<'de> for AnnotationsVisitor {
    type Value = Annotations;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map of annotations")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Annotations, A::Error> {
        let mut kept: Vec<(CompactString, CompactString)> = Vec::new();
        while let Some(key) = map.next_key::<CompactString>()? {
            if names::looks_like_ours(&key) || names::OTHERS_ANNOTATIONS.contains(&&*key) {
                kept.push((key, map.next_value()?));
            } else {
                map.next_value::<IgnoredAny>()?;
            }
        }
        Ok(Annotations(kept.into_iter().collect()))
    }
}
