//! The kinds that Holdfast knows, and where the API serves them.

use std::cmp::Ordering;
use std::fmt;

use compact_str::CompactString;
use strum::{EnumIter, IntoEnumIterator};

use crate::text::Quoted;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, EnumIter)]
pub enum Resource {
    Pod,
    Node,
    Namespace,
    PersistentVolumeClaim,
    DaemonSet,
    StatefulSet,
    ControllerRevision,
    PodDisruptionBudget,
    ImagePrePullJob,
    NodeUpgradeJob,
    ConfigUpdateJob,
    KruiseDaemonSet,
    ImagePullJob,
    ImageListPullJob,
    AdvancedCronJob,
    Workflow,
    WorkflowTaskSet,
    Deployment,
    ReplicaSet,
    ReplicationController,
    Job,
    CronJob,
    Service,
    Rollout,
    CloneSet,
}

#[derive(Clone, Copy, Debug)]
pub struct Endpoint {
    pub group: &'static str,
    /// To be tried in this order. The fields that Holdfast reads are the same in each.
    pub versions: &'static [&'static str],
    pub kind: &'static str,
    pub plural: &'static str,
}

const KUBEEDGE: &str = "operations.kubeedge.io";
const KRUISE: &str = "apps.kruise.io";
const ARGO: &str = "argoproj.io";

impl Resource {
    pub const DAEMON_SETS: [Self; 2] = [Self::DaemonSet, Self::KruiseDaemonSet];
    /// The kinds that have a pod template, DaemonSets aside.
    pub const OTHER_WORKLOADS: [Self; 8] = [
        Self::Deployment,
        Self::StatefulSet,
        Self::ReplicaSet,
        Self::ReplicationController,
        Self::CronJob,
        Self::Job,
        Self::Rollout,
        Self::CloneSet,
    ];
    pub const JOBS: [Self; 6] = [
        Self::ImagePrePullJob,
        Self::NodeUpgradeJob,
        Self::ConfigUpdateJob,
        Self::ImagePullJob,
        Self::ImageListPullJob,
        Self::AdvancedCronJob,
    ];

    pub const fn endpoint(self) -> Endpoint {
        const V1: &[&str] = &["v1"];
        const EDGE: &[&str] = &["v1alpha2", "v1alpha1"];
        const BETA: &[&str] = &["v1beta1", "v1alpha1"];
        const ALPHA: &[&str] = &["v1alpha1"];
        let (group, versions, kind, plural) = match self {
            Self::Pod => ("", V1, "Pod", "pods"),
            Self::Node => ("", V1, "Node", "nodes"),
            Self::Namespace => ("", V1, "Namespace", "namespaces"),
            Self::PersistentVolumeClaim => ("", V1, "PersistentVolumeClaim", "persistentvolumeclaims"),
            Self::Service => ("", V1, "Service", "services"),
            Self::DaemonSet => ("apps", V1, "DaemonSet", "daemonsets"),
            Self::StatefulSet => ("apps", V1, "StatefulSet", "statefulsets"),
            Self::ControllerRevision => ("apps", V1, "ControllerRevision", "controllerrevisions"),
            Self::PodDisruptionBudget => ("policy", V1, "PodDisruptionBudget", "poddisruptionbudgets"),
            Self::ImagePrePullJob => (KUBEEDGE, EDGE, "ImagePrePullJob", "imageprepulljobs"),
            Self::NodeUpgradeJob => (KUBEEDGE, EDGE, "NodeUpgradeJob", "nodeupgradejobs"),
            Self::ConfigUpdateJob => (KUBEEDGE, EDGE, "ConfigUpdateJob", "configupdatejobs"),
            Self::KruiseDaemonSet => (KRUISE, BETA, "DaemonSet", "daemonsets"),
            Self::ImagePullJob => (KRUISE, BETA, "ImagePullJob", "imagepulljobs"),
            Self::ImageListPullJob => (KRUISE, BETA, "ImageListPullJob", "imagelistpulljobs"),
            Self::AdvancedCronJob => (KRUISE, BETA, "AdvancedCronJob", "advancedcronjobs"),
            Self::Workflow => (ARGO, ALPHA, "Workflow", "workflows"),
            Self::WorkflowTaskSet => (ARGO, ALPHA, "WorkflowTaskSet", "workflowtasksets"),
            Self::Deployment => ("apps", V1, "Deployment", "deployments"),
            Self::ReplicaSet => ("apps", V1, "ReplicaSet", "replicasets"),
            Self::ReplicationController => ("", V1, "ReplicationController", "replicationcontrollers"),
            Self::Job => ("batch", V1, "Job", "jobs"),
            Self::CronJob => ("batch", V1, "CronJob", "cronjobs"),
            Self::Rollout => (ARGO, ALPHA, "Rollout", "rollouts"),
            Self::CloneSet => (KRUISE, BETA, "CloneSet", "clonesets"),
        };
        Endpoint { group, versions, kind, plural }
    }

    pub(crate) fn of(group: &str, kind: &str) -> Option<Self> {
        Self::iter().find(|resource| (resource.endpoint().kind, resource.endpoint().group) == (kind, group))
    }

    pub fn of_api_version(api_version: &str, kind: &str) -> Option<Self> {
        Self::of(api_version.split_once('/').map_or("", |(group, _)| group), kind)
    }

    /// Where a workload of this kind has its pod template.
    pub(crate) fn pod_template_path(self) -> &'static str {
        if self == Self::CronJob { "spec.jobTemplate.spec.template" } else { "spec.template" }
    }

    pub fn is_namespaced(self) -> bool {
        !matches!(self, Self::Node | Self::Namespace) && !self.is_kubeedge()
    }

    pub(crate) fn is_kubeedge(self) -> bool {
        self.endpoint().group == KUBEEDGE
    }

    /// Whether a cluster may lack this kind altogether.
    pub fn is_custom(self) -> bool {
        [KUBEEDGE, KRUISE, ARGO].contains(&self.endpoint().group)
    }
}

/// The name of one object.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Key {
    pub resource: Resource,
    /// Empty for a cluster-scoped object.
    pub namespace: CompactString,
    pub name: CompactString,
}

impl Key {
    pub fn new(resource: Resource, namespace: &str, name: &str) -> Self {
        let namespace = if resource.is_namespaced() { namespace } else { "" };
        Self { resource, namespace: namespace.into(), name: name.into() }
    }

    pub fn node(name: &str) -> Self {
        Self::new(Resource::Node, "", name)
    }

    pub fn namespace(name: &str) -> Self {
        Self::new(Resource::Namespace, "", name)
    }

    pub fn pod(namespace: &str, name: &str) -> Self {
        Self::new(Resource::Pod, namespace, name)
    }

    /// Whether an object could have this name. One that could not is never put in a URL.
    pub fn is_possible(&self) -> bool {
        is_name(&self.name) && (is_name(&self.namespace) || !self.resource.is_namespaced())
    }
}

/// By kind, namespace and name. Every review looks nodes up, so their empty namespaces are not compared.
impl Ord for Key {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        let is_cluster_scoped = self.namespace.is_empty() && other.namespace.is_empty();
        let namespaces =
            || if is_cluster_scoped { Ordering::Equal } else { self.namespace.cmp(&other.namespace) };
        self.resource.cmp(&other.resource).then_with(namespaces).then_with(|| self.name.cmp(&other.name))
    }
}

impl PartialOrd for Key {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// Whether `text` has only the characters of a DNS subdomain, as the names of all of these kinds do.
pub(crate) fn is_name(text: &str) -> bool {
    let is_plain = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit();
    text.len() <= 253
        && text.bytes().next().is_some_and(is_plain)
        && text.bytes().all(|byte| is_plain(byte) || byte == b'-' || byte == b'.')
}

/// A name as it stands in a message or a suggested command: bare if it is a real one, else quoted.
pub struct Name<'a>(pub &'a str);

impl fmt::Display for Name<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if is_name(self.0) { f.write_str(self.0) } else { Quoted(self.0).fmt(f) }
    }
}

/// `namespace/name`, or `name`.
impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.namespace.is_empty() {
            write!(f, "{}/", Name(&self.namespace))?;
        }
        Name(&self.name).fmt(f)
    }
}
