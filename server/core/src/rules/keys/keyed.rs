//! An object as this rule sees it: its own metadata, and that of its templates.

use super::known::Place;
use crate::config::WorkloadKind;
use crate::engine::Subject;
use crate::k8s::names::kubernetes::POD_TEMPLATE_HASH;
use crate::k8s::object::{DaemonSet, Meta, NodeJob, Object, Pod, Resource};

#[derive(Clone, Copy)]
pub(super) struct Keyed<'a> {
    pub(super) resource: Resource,
    pub(super) meta: &'a Meta,
    /// For an update of a pod, the stored one: a manifest has no start time.
    pub(super) pod: Option<&'a Pod>,
    pub(super) job: Option<&'a NodeJob>,
    /// Whether it is found in the cluster, rather than being written.
    pub(super) is_stored: bool,
    job_template: Option<&'a Meta>,
    pod_template: Option<&'a Meta>,
}

/// One `metadata` of an object.
#[derive(Clone, Copy)]
pub(super) struct Section<'a> {
    pub(super) path: &'static str,
    pub(super) place: Place,
    pub(super) meta: &'a Meta,
}

impl<'a> Keyed<'a> {
    pub(super) fn of(subject: Subject<'a>) -> Option<Self> {
        match subject {
            Subject::Job { new, .. } => Some(Self::of_job(new)),
            Subject::NewPod(pod) => Some(Self::of_pod(pod)),
            Subject::NodeUpdate { new, .. } => Some(Self::plain(Resource::Node, &new.meta)),
            Subject::Write { new, old } => {
                Self::of_object(new).map(|new| Self { pod: old.and_then(Object::view).or(new.pod), ..new })
            }
            Subject::Existing(object) => {
                Self::of_object(object).map(|found| Self { is_stored: true, ..found })
            }
            _ => None,
        }
    }

    fn of_object(object: &'a Object) -> Option<Self> {
        let with_template =
            |resource| Self { pod_template: object.pod_template(), ..Self::plain(resource, object.meta()) };
        Some(match object {
            Object::Job(job) => Self::of_job(job),
            Object::DaemonSet(set) => Self::of_daemon_set(set),
            Object::Pod(pod) => Self::of_pod(pod),
            Object::Node(node) => Self::plain(Resource::Node, &node.meta),
            Object::Namespace(namespace) => Self::plain(Resource::Namespace, &namespace.meta),
            Object::Deployment(_) => with_template(Resource::Deployment),
            Object::ReplicaSet(_) => with_template(Resource::ReplicaSet),
            Object::StatefulSet(_) => with_template(Resource::StatefulSet),
            Object::OtherWorkload(workload) => {
                Self { job_template: workload.job_template.get(), ..with_template(workload.resource) }
            }
            _ => return None,
        })
    }

    fn of_job(job: &'a NodeJob) -> Self {
        Self { job: Some(job), ..Self::plain(job.resource, &job.meta) }
    }

    fn of_daemon_set(set: &'a DaemonSet) -> Self {
        Self { pod_template: set.pod_template.get(), ..Self::plain(set.resource, &set.meta) }
    }

    fn of_pod(pod: &'a Pod) -> Self {
        Self { pod: Some(pod), ..Self::plain(Resource::Pod, &pod.meta) }
    }

    fn plain(resource: Resource, meta: &'a Meta) -> Self {
        Self {
            resource,
            meta,
            pod: None,
            job: None,
            is_stored: false,
            job_template: None,
            pod_template: None,
        }
    }

    pub(super) fn sections(self) -> impl Iterator<Item = Section<'a>> {
        let all = [
            ("metadata", self.place(), Some(self.meta)),
            ("spec.jobTemplate.metadata", Place::Workload, self.job_template),
            (self.pod_template_path(), self.place_of_pods(), self.pod_template),
        ];
        all.into_iter().filter_map(|(path, place, meta)| Some(Section { path, place, meta: meta? }))
    }

    pub(super) fn place(self) -> Place {
        match self.resource {
            Resource::Pod => self.place_of_pods(),
            Resource::Node => Place::Node,
            Resource::Namespace => Place::Namespace,
            _ if self.job.is_some() => Place::PrepullJob,
            _ => Place::Workload,
        }
    }

    pub(super) fn place_of_pods(self) -> Place {
        let owner = self.meta.controller_key().map(|owner| owner.resource);
        let is_of_deployment =
            owner == Some(Resource::ReplicaSet) && self.meta.label(POD_TEMPLATE_HASH).is_some();
        let has_workload = has_hooks(self.resource) || owner.is_some_and(has_hooks) || is_of_deployment;
        if has_workload { Place::PodOfWorkload } else { Place::Pod }
    }

    /// Whether its pod template has this key too, as a label or as an annotation.
    pub(super) fn has_in_pod_template(self, key: &str) -> bool {
        self.pod_template.is_some_and(|template| template.label(key).or(template.annotation(key)).is_some())
    }

    pub(super) fn pod_template_path(self) -> &'static str {
        match self.resource {
            Resource::CronJob => "spec.jobTemplate.spec.template.metadata",
            _ => "spec.template.metadata",
        }
    }

    /// The namespace that it is in, or is. Empty for a node and for KubeEdge's jobs.
    pub(super) fn namespace(self) -> &'a str {
        if self.resource == Resource::Namespace { &self.meta.name } else { &self.meta.namespace }
    }

    pub(super) fn kind(self) -> &'static str {
        self.resource.endpoint().kind
    }
}

/// Whether a workload of this kind gives its pods their hook.
pub(super) fn has_hooks(resource: Resource) -> bool {
    WorkloadKind::of(resource).is_some_and(|kind| kind != WorkloadKind::Pod)
}
