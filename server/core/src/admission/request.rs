//! Reading a review in one pass, straight into the narrow views.

use std::fmt;

use compact_str::CompactString;
use serde::de::{DeserializeSeed, IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use crate::k8s::caller::Caller;
use crate::k8s::delete_options::DeleteOptions;
use crate::k8s::object::{Key, Object, Resource, size};
use crate::text::one_line;

#[derive(Clone, Debug, PartialEq)]
pub struct Review {
    pub uid: String,
    pub operation: Operation,
    /// `None` for a kind that no rule is about, and for an eviction.
    pub resource: Option<Resource>,
    pub namespace: CompactString,
    pub name: CompactString,
    pub caller: Caller,
    pub is_dry_run: bool,
    pub(super) new: Option<Object>,
    pub(super) old: Option<Object>,
    /// The pod to evict, and the UID that the caller expects it to have.
    pub(super) eviction: Option<(Key, Option<String>)>,
    /// Those of a delete or an eviction. `None` if they cannot be read.
    pub(super) delete_options: Option<Box<DeleteOptions>>,
    /// The limit that the new object's view is past.
    pub(super) too_large: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Operation {
    Create,
    Update,
    Delete,
    #[default]
    #[serde(other)]
    Other,
}

/// A body that cannot be judged. With its uid, it can still be answered in the protocol.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("not an admission.k8s.io/v1 AdmissionReview: {cause}")]
pub struct NotAReview {
    pub(crate) uid: Option<String>,
    pub(crate) cause: String,
}

impl Review {
    pub fn parse(body: &[u8]) -> Result<Self, NotAReview> {
        let fault = |cause: &dyn fmt::Display| NotAReview {
            uid: uid_alone(body),
            cause: one_line(&cause.to_string(), 200).into_owned(),
        };
        let text = str::from_utf8(body).map_err(|error| fault(&error))?;
        // An object that does not fit its view fails the one pass. The second finds out what is wrong with it.
        // Only the second can leave an object unread, so a review that may hold too large a one starts there.
        let one_pass = (!size::exceeds(text, size::MOST_VALUES_IN_A_JOB_SPEC))
            .then(|| serde_json::from_str::<Envelope<Request<'_, true>>>(text));
        let (api_version, request) = match one_pass {
            Some(Ok(Envelope { api_version, request })) => (api_version, request.0),
            Some(Err(_)) | None => {
                let envelope: Envelope<Request<'_, false>> =
                    serde_json::from_str(text).map_err(|error| fault(&error))?;
                (envelope.api_version, envelope.request.0)
            }
        };
        match request {
            _ if api_version != "admission.k8s.io/v1" => Err(fault(&"its apiVersion is another")),
            Fields { uid, .. } if uid.is_empty() => Err(fault(&"it has no request.uid")),
            fields => Ok(Self::from(fields).with_size_checked(text.len())),
        }
    }

    /// The cache has only the name of an object whose view is too large. So no such pod can be held. Any other object
    /// is judged in full, and gets a warning.
    fn with_size_checked(mut self, json_length: usize) -> Self {
        match (self.resource, &self.new) {
            (Some(pod @ Resource::Pod), _) => {
                self.new = self.new.map(|new| new.within_limit(pod, json_length));
                self.old = self.old.map(|old| old.within_limit(pod, json_length));
            }
            (Some(resource), Some(new)) => {
                self.too_large = size::check_view(resource, new, json_length).err()
            }
            _ => {}
        }
        self
    }

    pub fn is_eviction(&self) -> bool {
        self.eviction.is_some()
    }
}

fn uid_alone(body: &[u8]) -> Option<String> {
    #[derive(Deserialize)]
    struct Uid {
        uid: String,
    }
    serde_json::from_slice::<Envelope<Uid>>(body)
        .ok()
        .map(|envelope| envelope.request.uid)
        .filter(|uid| !uid.is_empty())
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Envelope<R> {
    #[serde(default)]
    api_version: CompactString,
    request: R,
}

#[derive(Default)]
struct Fields<'a> {
    uid: String,
    kind: Kind,
    operation: Operation,
    sub_resource: CompactString,
    namespace: CompactString,
    name: CompactString,
    caller: Caller,
    is_dry_run: bool,
    new: Option<Body<'a>>,
    old: Option<Body<'a>>,
    options: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Kind {
    group: CompactString,
    kind: CompactString,
}

impl Kind {
    fn resource(&self) -> Option<Resource> {
        Resource::of(&self.group, &self.kind)
    }
}

enum Body<'a> {
    Read(Object),
    /// Its kind was not known yet, or it is being read the slow way.
    Raw(&'a RawValue),
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Eviction {
    delete_options: Option<DeleteOptions>,
}

impl From<Fields<'_>> for Review {
    fn from(fields: Fields<'_>) -> Self {
        let Fields {
            uid,
            kind,
            operation,
            sub_resource,
            namespace,
            mut name,
            caller,
            mut is_dry_run,
            new,
            old,
            options,
        } = fields;
        let mut eviction = None;
        let options = options.filter(|_| operation == Operation::Delete);
        let mut delete_options = options.and_then(|raw| serde_json::from_str(raw.get()).ok());
        if sub_resource == "eviction" && kind.kind == "Eviction" {
            let body =
                if let Some(Body::Raw(raw)) = &new { serde_json::from_str(raw.get()).ok() } else { None };
            let options = body.map(|body: Eviction| body.delete_options.unwrap_or_default());
            // `kubectl drain --dry-run=server` says so only here, and leaves `request.dryRun` false.
            is_dry_run |= options.as_ref().is_some_and(DeleteOptions::is_dry_run);
            let uid = options.as_ref().and_then(DeleteOptions::uid).map(String::from);
            eviction = Some((Key::pod(&namespace, &name), uid));
            delete_options = options.map(Box::new);
        }
        // Labels can be changed through a node's status. No other subresource matters to a rule.
        let resource =
            kind.resource().filter(|resource| sub_resource.is_empty() || *resource == Resource::Node);
        let read = |body: Option<Body<'_>>| {
            let mut object = match (body?, resource?) {
                (Body::Read(object), _) => object,
                (Body::Raw(raw), resource) => Object::from_json(resource, raw.get()),
            };
            // A new object may leave its namespace to the URL.
            if resource?.is_namespaced() && object.meta().namespace.is_empty() {
                object.meta_mut().namespace = namespace.clone();
            }
            Some(object)
        };
        let (new, old) = (read(new), read(old));
        // A collection delete has no name.
        if let Some(object) = old.as_ref().or(new.as_ref()).filter(|_| name.is_empty()) {
            name = object.meta().name.clone();
        }
        Self {
            uid,
            operation,
            resource,
            namespace,
            name,
            caller,
            is_dry_run,
            new,
            old,
            eviction,
            delete_options,
            too_large: None,
        }
    }
}

/// Written by hand since how `object` is read depends on `kind`, which an API server sends before it.
struct Request<'a, const IN_ONE_PASS: bool>(Fields<'a>);

#[derive(Deserialize)]
#[serde(field_identifier, rename_all = "camelCase")]
enum Field {
    Uid,
    Kind,
    Operation,
    SubResource,
    Namespace,
    Name,
    UserInfo,
    DryRun,
    Object,
    OldObject,
    Options,
    #[serde(other)]
    Other,
}

impl<'de, const IN_ONE_PASS: bool> Deserialize<'de> for Request<'de, IN_ONE_PASS> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Fields::default()))
    }
}

impl<'de, const IN_ONE_PASS: bool> Visitor<'de> for Request<'de, IN_ONE_PASS> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an admission request")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        let fields = &mut self.0;
        let mut seed = BodySeed(None);
        while let Some(field) = map.next_key()? {
            match field {
                Field::Uid => fields.uid = map.next_value()?,
                Field::Kind => {
                    fields.kind = map.next_value()?;
                    seed = BodySeed(fields.kind.resource().filter(|_| IN_ONE_PASS));
                }
                Field::Operation => fields.operation = map.next_value()?,
                Field::SubResource => {
                    fields.sub_resource = map.next_value::<Option<_>>()?.unwrap_or_default()
                }
                Field::Namespace => fields.namespace = map.next_value::<Option<_>>()?.unwrap_or_default(),
                Field::Name => fields.name = map.next_value::<Option<_>>()?.unwrap_or_default(),
                Field::UserInfo => fields.caller = map.next_value()?,
                Field::DryRun => fields.is_dry_run = map.next_value::<Option<_>>()?.unwrap_or_default(),
                Field::Object => fields.new = map.next_value_seed(seed)?,
                Field::OldObject => fields.old = map.next_value_seed(seed)?,
                Field::Options => fields.options = map.next_value()?,
                Field::Other => _ = map.next_value::<IgnoredAny>()?,
            }
        }
        Ok(self)
    }
}

#[derive(Clone, Copy)]
struct BodySeed(Option<Resource>);

impl<'de> DeserializeSeed<'de> for BodySeed {
    type Value = Option<Body<'de>>;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Self::Value, D::Error> {
        deserializer.deserialize_option(self)
    }
}

impl<'de> Visitor<'de> for BodySeed {
    type Value = Option<Body<'de>>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object or null")
    }

    fn visit_none<E>(self) -> Result<Self::Value, E> {
        Ok(None)
    }

    fn visit_some<D: Deserializer<'de>>(self, deserializer: D) -> Result<Self::Value, D::Error> {
        Ok(Some(match self.0 {
            Some(resource) => Body::Read(resource.deserialize(deserializer)?),
            None => Body::Raw(Deserialize::deserialize(deserializer)?),
        }))
    }
}
