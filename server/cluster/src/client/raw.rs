//! The one type that kube reads objects into. It stays text until the core makes a narrow view of it, so no
//! whole object is ever built, and one that is malformed fails no list.

use std::borrow::Cow;
use std::sync::OnceLock;

use holdfast_core::k8s::object::{Object, Resource};
use kube::api::{ApiResource, ObjectMeta};
use kube::core::DynamicResourceScope;
use serde::Deserialize;
use serde_json::value::RawValue;

#[derive(Clone, Debug, Deserialize)]
#[serde(transparent)]
pub(crate) struct Raw {
    json: Box<RawValue>,
    /// Only the resourceVersion, which the watcher asks of each event and not of a list's items.
    #[serde(skip)]
    meta: OnceLock<ObjectMeta>,
}

impl Raw {
    pub(crate) fn read(&self, resource: Resource) -> Object {
        Object::from_json(resource, self.json.get())
    }
}

/// `resource` in one version, for kube to make URLs from.
pub(crate) fn api_resource(resource: Resource, version: &str) -> ApiResource {
    let endpoint = resource.endpoint();
    let kind = kube::api::GroupVersionKind::gvk(endpoint.group, version, endpoint.kind);
    ApiResource::from_gvk_with_plural(&kind, endpoint.plural)
}

impl kube::Resource for Raw {
    type DynamicType = ApiResource;
    type Scope = DynamicResourceScope;

    fn kind(resource: &ApiResource) -> Cow<'_, str> {
        Cow::from(&resource.kind)
    }

    fn group(resource: &ApiResource) -> Cow<'_, str> {
        Cow::from(&resource.group)
    }

    fn version(resource: &ApiResource) -> Cow<'_, str> {
        Cow::from(&resource.version)
    }

    fn plural(resource: &ApiResource) -> Cow<'_, str> {
        Cow::from(&resource.plural)
    }

    fn meta(&self) -> &ObjectMeta {
        #[derive(Deserialize)]
        struct Versioned {
            metadata: Version,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Version {
            resource_version: String,
        }
        self.meta.get_or_init(|| {
            let object = serde_json::from_str::<Versioned>(self.json.get()).ok();
            let resource_version = object.map(|object| object.metadata.resource_version);
            ObjectMeta { resource_version, ..ObjectMeta::default() }
        })
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        self.meta();
        self.meta.get_mut().expect("`meta` has set it")
    }
}
