//! The kinds of job that are aimed at nodes, in one view.

use compact_str::CompactString;
use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer};

use super::{Meta, Resource, Target};
use crate::k8s::labels::Labels;
use crate::k8s::selector::{Requirement, Selector};

#[derive(Clone, Debug, PartialEq)]
pub struct NodeJob {
    pub(crate) resource: Resource,
    pub(crate) meta: Meta,
    /// `None` if the field is absent, which to Kruise is not the same as empty.
    pub(crate) names: Option<Vec<CompactString>>,
    pub(crate) selector: Option<Selector>,
    pub(crate) pod_selector: Option<Selector>,
    pub(crate) images: Vec<String>,
    pub(crate) failure_tolerate: Option<CompactString>,
    /// Kruise's `completionPolicy.type: Never`: it picks up nodes that join later.
    pub(crate) never_completes: bool,
    pub(crate) is_finished: bool,
    /// KubeEdge's `imageSecrets`, which despite its name is one string.
    pub(crate) image_secret: Option<CompactString>,
    pub(crate) check_items: Vec<CompactString>,
    /// A v1alpha2 NodeUpgradeJob pulls `image:version`. In v1alpha1, the version replaces any tag.
    pub(crate) appends_tag: bool,
    /// An AdvancedCronJob that makes Jobs or BroadcastJobs, which pull no images ahead.
    pub(crate) makes_other_jobs: bool,
}

impl NodeJob {
    pub(crate) fn names(&self) -> &[CompactString] {
        self.names.as_deref().unwrap_or_default()
    }

    /// The AdvancedCronJob that made this job.
    pub(crate) fn cron_parent(&self) -> Option<Target> {
        let key = self.meta.controller_key().filter(|owner| owner.resource == Resource::AdvancedCronJob)?;
        let uid = self.meta.controller.as_ref()?.uid.clone();
        (self.resource == Resource::ImageListPullJob && key.is_possible()).then(|| Target {
            key,
            uid,
            resource_version: String::new(),
        })
    }

    /// The path of a field beside the node names.
    pub(crate) fn path(&self, field: &str) -> String {
        match self.resource {
            Resource::ImagePrePullJob => format!("spec.imagePrePullTemplate.{field}"),
            Resource::AdvancedCronJob => format!("spec.template.imageListPullJobTemplate.spec.{field}"),
            _ => format!("spec.{field}"),
        }
    }

    pub(crate) fn names_path(&self) -> String {
        self.path(if self.resource.is_kubeedge() { "nodeNames" } else { "selector.names" })
    }

    pub(crate) fn name_path(&self, index: usize) -> String {
        format!("{}[{index}]", self.names_path())
    }

    pub(crate) fn selector_path(&self) -> String {
        self.path(if self.resource.is_kubeedge() { "labelSelector" } else { "selector" })
    }

    /// The path of one image, or of the field that holds them.
    pub(crate) fn image_path(&self, index: Option<usize>) -> String {
        match (self.resource, index) {
            (Resource::NodeUpgradeJob | Resource::ImagePullJob, _) => self.path("image"),
            (_, Some(index)) => self.path(&format!("images[{index}]")),
            (_, None) => self.path("images"),
        }
    }

    pub(super) fn read<'de, D: Deserializer<'de>>(resource: Resource, from: D) -> Result<Self, D::Error> {
        let Wire { api_version, metadata, spec, status } = Wire::deserialize(from)?;
        let makes_other_jobs =
            resource == Resource::AdvancedCronJob && spec.template.image_list_pull_job_template.is_none();
        let spec = match resource {
            Resource::ImagePrePullJob => *spec.image_pre_pull_template.unwrap_or_default(),
            Resource::AdvancedCronJob => spec.template.image_list_pull_job_template.unwrap_or_default().spec,
            _ => spec,
        };
        let (names, selector) = if resource.is_kubeedge() {
            (spec.node_names, spec.label_selector)
        } else {
            let labels = Selector::new(spec.selector.match_labels, spec.selector.match_expressions);
            (spec.selector.names, Some(labels).filter(|labels| !labels.is_empty()))
        };
        let images = match resource {
            Resource::ImagePrePullJob | Resource::ImageListPullJob | Resource::AdvancedCronJob => spec.images,
            Resource::ConfigUpdateJob => Vec::new(),
            _ => spec.image.into_iter().filter(|image| !image.is_empty()).collect(),
        };
        Ok(Self {
            resource,
            meta: metadata,
            names,
            selector,
            pod_selector: spec.pod_selector,
            images,
            failure_tolerate: spec.failure_tolerate.filter(|share| !share.is_empty()),
            never_completes: !resource.is_kubeedge() && spec.completion_policy.r#type == "Never",
            is_finished: status.completion_time.is_some()
                || matches!(&*status.phase, "Completed" | "Failure")
                || matches!(&*status.state, "Successful" | "Failed"),
            image_secret: spec
                .image_secrets
                .filter(|name| resource == Resource::ImagePrePullJob && !name.is_empty()),
            check_items: match resource {
                Resource::ImagePrePullJob | Resource::NodeUpgradeJob => spec.check_items,
                _ => Vec::new(),
            },
            appends_tag: resource == Resource::NodeUpgradeJob && !api_version.ends_with("/v1alpha1"),
            makes_other_jobs,
        })
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Wire {
    api_version: CompactString,
    metadata: Meta,
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    image_pre_pull_template: Option<Box<Spec>>,
    node_names: Option<Vec<CompactString>>,
    label_selector: Option<Selector>,
    failure_tolerate: Option<CompactString>,
    image: Option<String>,
    images: Vec<String>,
    selector: KruiseSelector,
    pod_selector: Option<Selector>,
    completion_policy: CompletionPolicy,
    image_secrets: Option<CompactString>,
    check_items: Vec<CompactString>,
    template: CronTemplate,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct CronTemplate {
    image_list_pull_job_template: Option<Box<JobTemplate>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct JobTemplate {
    spec: Spec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct KruiseSelector {
    names: Option<Vec<CompactString>>,
    match_labels: Labels,
    match_expressions: Vec<Requirement>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct CompletionPolicy {
    r#type: CompactString,
}

/// KubeEdge's v1alpha2 sets `phase`, its v1alpha1 `state`, and Kruise `completionTime`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    phase: CompactString,
    state: CompactString,
    completion_time: Option<IgnoredAny>,
}
