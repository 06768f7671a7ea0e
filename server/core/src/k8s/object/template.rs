//! Templates, and the workloads that Holdfast reads only for their keys.

use serde::{Deserialize, Deserializer};

use super::container::ContainerSpec;
use super::readiness_gate::{ReadinessGate, is_load_balanced};
use super::{Annotations, Meta, Ports, Resource};
use crate::k8s::labels::Labels;
use crate::k8s::names::kubernetes::DEFAULT_CONTAINER;

/// A template's labels and annotations.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct TemplateMeta(Box<Meta>);

impl TemplateMeta {
    /// `None` unless one of them is Holdfast's.
    pub(crate) fn get(&self) -> Option<&Meta> {
        self.0.has_holdfast_keys().then_some(&self.0)
    }

    pub(crate) fn labels(&self) -> &Labels {
        &self.0.labels
    }

    /// The container that its annotation tells kubectl to pick.
    pub(crate) fn default_container(&self) -> Option<&str> {
        self.0.annotation(DEFAULT_CONTAINER)
    }
}

impl<'de> Deserialize<'de> for TemplateMeta {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Metadata {
            labels: Labels,
            annotations: Option<Annotations>,
        }
        let Metadata { labels, annotations } = Metadata::deserialize(from)?;
        Ok(Self(Box::new(Meta { labels, annotations, ..Meta::default() })))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(from = "PodTemplateWire")]
pub(crate) struct PodTemplate {
    pub(crate) metadata: TemplateMeta,
    pub(crate) ports: Ports,
    pub(crate) is_load_balanced: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct PodTemplateWire {
    metadata: TemplateMeta,
    spec: PodSpec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PodSpec {
    containers: Vec<ContainerSpec>,
    init_containers: Vec<ContainerSpec>,
    readiness_gates: Vec<ReadinessGate>,
}

impl From<PodTemplateWire> for PodTemplate {
    fn from(PodTemplateWire { metadata, spec }: PodTemplateWire) -> Self {
        let ports = Ports::of(spec.containers, spec.init_containers);
        Self { metadata, ports, is_load_balanced: is_load_balanced(&spec.readiness_gates) }
    }
}

/// A ReplicationController, Job, CronJob, Rollout or CloneSet.
#[derive(Clone, Debug, PartialEq)]
pub struct OtherWorkload {
    pub(crate) resource: Resource,
    pub(crate) meta: Meta,
    /// A CronJob's.
    pub(crate) job_template: TemplateMeta,
    pub(crate) pod_template: PodTemplate,
}

impl OtherWorkload {
    pub(super) fn read<'de, D: Deserializer<'de>>(resource: Resource, from: D) -> Result<Self, D::Error> {
        let Wire { metadata, spec } = Wire::deserialize(from)?;
        let (job_template, spec) = match spec.job_template {
            Some(job) => (job.metadata, job.spec),
            None => (TemplateMeta::default(), spec),
        };
        Ok(Self { resource, meta: metadata, job_template, pod_template: spec.template })
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Wire<M> {
    metadata: M,
    spec: Spec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    template: PodTemplate,
    job_template: Option<Box<Wire<TemplateMeta>>>,
}
