//! Narrow views of Kubernetes objects: only the fields that a rule reads.
//!
//! Unknown fields are skipped, so they cannot fail a request and take no room in an index.

mod budget;
mod claim;
mod container;
mod daemon_set;
mod deployment;
mod job;
mod meta;
mod node;
mod pod;
mod ports;
mod readiness_gate;
mod resource;
mod service;
pub(crate) mod size;
mod stateful_set;
mod template;
mod workflow;

use serde::de::DeserializeSeed;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

pub use self::budget::DisruptionBudget;
pub(crate) use self::budget::Room;
pub use self::claim::Claim;
pub(crate) use self::container::{Container, ContainerLifecycle, ContainerStatus, Role, Run};
pub use self::daemon_set::{DaemonSet, Revision};
pub(crate) use self::daemon_set::{Lifecycle, Strategy};
pub use self::deployment::{Deployment, ReplicaSet};
pub use self::job::NodeJob;
pub(crate) use self::meta::Annotations;
pub use self::meta::{Meta, Owner, Target};
pub use self::node::{Namespace, Node};
pub(crate) use self::pod::ClaimVolume;
pub use self::pod::{Pod, PodPhase};
pub(crate) use self::ports::PortRef;
pub use self::ports::Ports;
pub(crate) use self::resource::is_name;
pub use self::resource::{Endpoint, Key, Name, Resource};
pub use self::service::Service;
pub use self::stateful_set::StatefulSet;
pub use self::template::OtherWorkload;
pub use self::workflow::{TaskSet, Workflow};
use crate::text::one_line;

/// A view that an [`Object`] can hold.
pub trait View: Sized + 'static {
    fn of(object: &Object) -> Option<&Self>;
}

macro_rules! objects {
    ($($variant:ident($view:ident)),* $(,)?) => {
        #[derive(Clone, Debug, PartialEq)]
        pub enum Object {
            $($variant(Box<$view>)),*
        }

        impl Object {
            pub fn meta(&self) -> &Meta {
                match self {
                    $(Self::$variant(view) => &view.meta),*
                }
            }

            pub fn meta_mut(&mut self) -> &mut Meta {
                match self {
                    $(Self::$variant(view) => &mut view.meta),*
                }
            }
        }

        $(impl View for $view {
            fn of(object: &Object) -> Option<&Self> {
                if let Object::$variant(view) = object { Some(view) } else { None }
            }
        })*
    };
}

objects!(
    Pod(Pod),
    Node(Node),
    Namespace(Namespace),
    Claim(Claim),
    DaemonSet(DaemonSet),
    Deployment(Deployment),
    ReplicaSet(ReplicaSet),
    StatefulSet(StatefulSet),
    OtherWorkload(OtherWorkload),
    Revision(Revision),
    DisruptionBudget(DisruptionBudget),
    Job(NodeJob),
    Workflow(Workflow),
    TaskSet(TaskSet),
    Service(Service),
    Malformed(Malformed)
);

impl View for Object {
    fn of(object: &Object) -> Option<&Self> {
        Some(object)
    }
}

/// An object that exists but does not fit its view. It is never taken for a missing one.
#[derive(Clone, Debug, PartialEq)]
pub struct Malformed {
    pub(crate) meta: Meta,
    pub cause: String,
    pub(crate) is_too_large: bool,
}

impl<'de> DeserializeSeed<'de> for Resource {
    type Value = Object;

    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<Object, D::Error> {
        Ok(match self {
            Self::Pod => Object::Pod(Box::deserialize(from)?),
            Self::Node => Object::Node(Box::deserialize(from)?),
            Self::Namespace => Object::Namespace(Box::deserialize(from)?),
            Self::PersistentVolumeClaim => Object::Claim(Box::deserialize(from)?),
            Self::StatefulSet => Object::StatefulSet(Box::deserialize(from)?),
            Self::ControllerRevision => Object::Revision(Box::deserialize(from)?),
            Self::PodDisruptionBudget => Object::DisruptionBudget(Box::deserialize(from)?),
            Self::Service => Object::Service(Box::deserialize(from)?),
            Self::Workflow => Object::Workflow(Box::deserialize(from)?),
            Self::WorkflowTaskSet => Object::TaskSet(Box::deserialize(from)?),
            Self::DaemonSet | Self::KruiseDaemonSet => {
                Object::DaemonSet(Box::new(DaemonSet::read(self, from)?))
            }
            Self::Deployment => Object::Deployment(Box::deserialize(from)?),
            Self::ReplicaSet => Object::ReplicaSet(Box::deserialize(from)?),
            Self::ReplicationController | Self::Job | Self::CronJob | Self::Rollout | Self::CloneSet => {
                Object::OtherWorkload(Box::new(OtherWorkload::read(self, from)?))
            }
            Self::ImagePrePullJob
            | Self::NodeUpgradeJob
            | Self::ConfigUpdateJob
            | Self::ImagePullJob
            | Self::ImageListPullJob
            | Self::AdvancedCronJob => Object::Job(Box::new(NodeJob::read(self, from)?)),
        })
    }
}

/// A field that does not fit its view.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{path}: {cause}")]
pub(crate) struct ShapeError {
    pub(crate) path: String,
    pub(crate) cause: String,
}

impl Object {
    /// Reads an object that may be kept for long, or beside many others. So its view has a limit on its size.
    pub fn from_api_server(resource: Resource, json: &str) -> Self {
        Self::from_json(resource, json).within_limit(resource, json.len())
    }

    /// The same object, or only its name if its view is too large.
    pub(crate) fn within_limit(self, resource: Resource, json_length: usize) -> Self {
        let Err(cause) = size::check_view(resource, &self, json_length) else { return self };
        let Meta { name, namespace, uid, resource_version, .. } = self.meta().clone();
        let meta = Meta { name, namespace, uid, resource_version, ..Meta::default() };
        Self::Malformed(Box::new(Malformed { meta, cause, is_too_large: true }))
    }

    /// Whatever `json` is, the result is an object, so one bad one stops no list.
    pub fn from_json(resource: Resource, json: &str) -> Self {
        if let Err(cause) = size::check(resource, json) {
            return Self::unread(json, &cause);
        }
        resource.deserialize(&mut serde_json::Deserializer::from_str(json)).unwrap_or_else(|error| {
            if size::exceeds(json, size::MOST_VALUES_IN_A_TREE) {
                return Self::unread(json, &error.to_string());
            }
            // Only this slow way tolerates nulls and knows the path of a fault.
            let value = serde_json::from_str(json).unwrap_or(Value::Null);
            Self::from_value(resource, &value).unwrap_or_else(|error| Self::malformed(&value, &error))
        })
    }

    /// Reads a manifest. A null is an absent field, as it is to the API server.
    pub(crate) fn from_value(resource: Resource, value: &Value) -> Result<Self, ShapeError> {
        let mut track = serde_path_to_error::Track::new();
        let read =
            resource.deserialize(serde_path_to_error::Deserializer::new(without_nulls(value), &mut track));
        read.map_err(|error| ShapeError {
            path: one_line(&track.path().to_string(), 256).into_owned(),
            cause: one_line(&error.to_string(), 256).into_owned(),
        })
    }

    /// An object that is too large to be read beyond its name.
    fn unread(json: &str, cause: &str) -> Self {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Named {
            metadata: Identity,
        }
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Identity {
            name: String,
            namespace: String,
            uid: String,
            resource_version: String,
        }
        let Identity { name, namespace, uid, resource_version } =
            serde_json::from_str::<Named>(json).unwrap_or_default().metadata;
        let meta = Meta {
            name: name.as_str().into(),
            namespace: namespace.as_str().into(),
            uid,
            resource_version: resource_version.as_str().into(),
            ..Meta::default()
        };
        Self::Malformed(Box::new(Malformed {
            meta,
            cause: one_line(cause, 256).into_owned(),
            is_too_large: true,
        }))
    }

    fn malformed(value: &Value, error: &ShapeError) -> Self {
        let field = |name: &str| value["metadata"][name].as_str().unwrap_or_default();
        let meta = Meta {
            name: field("name").into(),
            namespace: field("namespace").into(),
            uid: field("uid").into(),
            resource_version: field("resourceVersion").into(),
            ..Meta::default()
        };
        Self::Malformed(Box::new(Malformed { meta, cause: error.to_string(), is_too_large: false }))
    }

    pub fn view<V: View>(&self) -> Option<&V> {
        V::of(self)
    }

    /// The metadata of a workload's pod template, if it has one of Holdfast's keys.
    pub(crate) fn pod_template(&self) -> Option<&Meta> {
        match self {
            Self::DaemonSet(set) => set.pod_template.get(),
            Self::Deployment(deployment) => deployment.spec.template.metadata.get(),
            Self::ReplicaSet(set) => set.spec.template.metadata.get(),
            Self::StatefulSet(set) => set.template().metadata.get(),
            Self::OtherWorkload(workload) => workload.pod_template.metadata.get(),
            _ => None,
        }
    }

    /// Whether it or one of its templates has a label or an annotation that is meant for Holdfast.
    pub fn has_holdfast_keys(&self) -> bool {
        self.meta().has_holdfast_keys()
            || self.pod_template().is_some()
            || matches!(self, Self::OtherWorkload(workload) if workload.job_template.get().is_some())
    }
}

fn without_nulls(value: &Value) -> Value {
    match value {
        Value::Object(fields) => {
            let set = fields.iter().filter(|(_, value)| !value.is_null());
            set.map(|(key, value)| (key.clone(), without_nulls(value))).collect()
        }
        Value::Array(items) => items.iter().map(without_nulls).collect(),
        scalar => scalar.clone(),
    }
}

/// One entry of `status.conditions`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Condition {
    r#type: compact_str::CompactString,
    status: compact_str::CompactString,
    reason: compact_str::CompactString,
    message: compact_str::CompactString,
    last_transition_time: Option<jiff::Timestamp>,
}

impl Condition {
    fn find<'a>(conditions: &'a [Self], r#type: &str) -> Option<&'a Self> {
        conditions.iter().find(|condition| condition.r#type == r#type)
    }

    fn is_true(&self) -> bool {
        self.status == "True"
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_object_of_the_wrong_shape_keeps_its_name_and_names_the_field() {
        let json = r#"{"metadata": {"name": "a", "resourceVersion": "7"}, "spec": {"taints": 3}}"#;
        let object = Object::from_json(Resource::Node, json);
        let malformed = object.view::<Malformed>().unwrap();
        assert_eq!((&*malformed.meta.name, &*malformed.meta.resource_version), ("a", "7"));
        assert!(malformed.cause.starts_with("spec.taints: "), "{}", malformed.cause);
    }

    #[test]
    fn a_view_that_would_keep_too_much_keeps_only_its_name_whichever_field_is_large() {
        use serde_json::json;
        let names = || (0..4000).map(|number| format!("name-{number}"));
        let map: serde_json::Map<_, _> = names().map(|name| (name, "v".into())).collect();
        let each = |field: &str| Value::from_iter(names().map(|name| json!({field: name})));
        let term = json!({"key": "k", "operator": "In", "values": Value::from_iter(names())});
        let terms = json!({"nodeSelectorTerms": [{"matchExpressions": [term]}]});
        let affinity = json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}});
        let long = "x".repeat(250_000);
        for (resource, mut object) in [
            (Resource::Pod, json!({"metadata": {"labels": map}})),
            (Resource::Pod, json!({"metadata": {"annotations": {"holdfast.dev/protect-reason": long}}})),
            (Resource::Pod, json!({"metadata": {"finalizers": Value::from_iter(names())}})),
            (Resource::Pod, json!({"spec": {"affinity": affinity}})),
            (Resource::Pod, json!({"spec": {"containers": each("name")}})),
            (Resource::DaemonSet, json!({"spec": {"template": {"spec": {"tolerations": each("key")}}}})),
            (Resource::Deployment, json!({"spec": {"template": {"metadata": {"labels": map}}}})),
            (Resource::Service, json!({"spec": {"selector": map}})),
            (Resource::PodDisruptionBudget, json!({"spec": {"selector": {"matchExpressions": [term]}}})),
            (Resource::Namespace, json!({"metadata": {"labels": map}})),
        ] {
            object["metadata"]["name"] = "large".into();
            let view = Object::from_api_server(resource, &object.to_string());
            let is_named =
                |malformed: &Malformed| malformed.meta.name == "large" && malformed.cause.ends_with("64 KiB");
            assert!(view.view().is_some_and(is_named), "{:.80}", object.to_string());
        }

        let labels: serde_json::Map<_, _> = map.clone().into_iter().take(500).collect();
        let container = json!({"name": "app", "env": [{"name": "A", "value": long}]});
        for (resource, object) in [
            (Resource::Pod, json!({"metadata": {"labels": labels}, "spec": {"containers": [container]}})),
            (Resource::Node, json!({"metadata": {"labels": map}})),
            (Resource::WorkflowTaskSet, json!({"spec": {"tasks": map}})),
        ] {
            assert_eq!(Object::from_api_server(resource, &object.to_string()).view::<Malformed>(), None);
        }
    }

    #[test]
    fn nulls_are_absent_fields() {
        let json = r#"{"metadata": {"name": "a", "annotations": null}, "spec": {"containers": null}, "status": null}"#;
        assert_eq!(Object::from_json(Resource::Pod, json).view::<Pod>().unwrap().meta.name, "a");
    }

    #[test]
    fn other_peoples_annotations_are_not_kept() {
        let json = r#"{"metadata": {"annotations": {"last-applied": "secret", "holdfast.dev/hold": "x"}}}"#;
        let object = Object::from_json(Resource::Pod, json);
        assert_eq!(object.meta().annotation("last-applied"), None);
        assert_eq!(object.meta().annotation("holdfast.dev/hold"), Some("x"));
    }
}
