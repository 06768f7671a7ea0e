//! Templates, and the workloads that Holdfast reads only for their keys.

use serde::{Deserialize, Deserializer};

use super::ports::Container;
use super::{Annotations, Meta, Ports, Resource};
use crate::k8s::labels::Labels;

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
#[serde(default)]
pub(crate) struct PodTemplate {
    pub(crate) metadata: TemplateMeta,
    #[serde(rename = "spec", deserialize_with = "ports")]
    pub(crate) ports: Ports,
}

fn ports<'de, D: Deserializer<'de>>(from: D) -> Result<Ports, D::Error> {
    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "camelCase")]
    struct PodSpec {
        containers: Vec<Container>,
        init_containers: Vec<Container>,
    }
    PodSpec::deserialize(from).map(|spec| Ports::of(spec.containers, spec.init_containers))
}

/// A ReplicationController, Job or CronJob.
#[derive(Clone, Debug, PartialEq)]
pub struct OtherWorkload {
    pub resource: Resource,
    pub meta: Meta,
    /// A CronJob's.
    pub(crate) job_template: TemplateMeta,
    pub(crate) pod_template: TemplateMeta,
}

impl OtherWorkload {
    pub(super) fn read<'de, D: Deserializer<'de>>(resource: Resource, from: D) -> Result<Self, D::Error> {
        let Wire { metadata, spec } = Wire::deserialize(from)?;
        let (job_template, spec) = match spec.job_template {
            Some(job) => (job.metadata, job.spec),
            None => (TemplateMeta::default(), spec),
        };
        Ok(Self { resource, meta: metadata, job_template, pod_template: spec.template.metadata })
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
