//! The kinds of object that scenarios handle, and where the API serves them.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Kind<'a> {
    pub api_version: &'a str,
    pub name: &'a str,
}

pub const POD: Kind = Kind::new("v1", "Pod");
pub const NODE: Kind = Kind::new("v1", "Node");
pub const NAMESPACE: Kind = Kind::new("v1", "Namespace");
pub const EVENT: Kind = Kind::new("v1", "Event");
pub const SERVICE: Kind = Kind::new("v1", "Service");
pub const SECRET: Kind = Kind::new("v1", "Secret");
pub const CONFIG_MAP: Kind = Kind::new("v1", "ConfigMap");
pub const DAEMON_SET: Kind = Kind::new("apps/v1", "DaemonSet");
pub const DEPLOYMENT: Kind = Kind::new("apps/v1", "Deployment");
pub const STATEFUL_SET: Kind = Kind::new("apps/v1", "StatefulSet");
pub const DISRUPTION_BUDGET: Kind = Kind::new("policy/v1", "PodDisruptionBudget");
pub const LEASE: Kind = Kind::new("coordination.k8s.io/v1", "Lease");
pub const CRD: Kind = Kind::new("apiextensions.k8s.io/v1", "CustomResourceDefinition");
pub const CLUSTER_ROLE: Kind = Kind::new("rbac.authorization.k8s.io/v1", "ClusterRole");
pub const CLUSTER_ROLE_BINDING: Kind = Kind::new("rbac.authorization.k8s.io/v1", "ClusterRoleBinding");
pub const VALIDATING_WEBHOOKS: Kind =
    Kind::new("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration");
pub const MUTATING_WEBHOOKS: Kind =
    Kind::new("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration");
pub const WORKFLOW: Kind = Kind::new("argoproj.io/v1alpha1", "Workflow");
pub const WORKFLOW_TASK_SET: Kind = Kind::new("argoproj.io/v1alpha1", "WorkflowTaskSet");

pub const IMAGE_PRE_PULL_JOB: Kind = Kind::new("operations.kubeedge.io/v1alpha2", "ImagePrePullJob");
pub const NODE_UPGRADE_JOB: Kind = Kind::new("operations.kubeedge.io/v1alpha2", "NodeUpgradeJob");
pub const CONFIG_UPDATE_JOB: Kind = Kind::new("operations.kubeedge.io/v1alpha2", "ConfigUpdateJob");
pub const IMAGE_PULL_JOB: Kind = Kind::new("apps.kruise.io/v1beta1", "ImagePullJob");
pub const IMAGE_LIST_PULL_JOB: Kind = Kind::new("apps.kruise.io/v1beta1", "ImageListPullJob");
pub const ADVANCED_CRON_JOB: Kind = Kind::new("apps.kruise.io/v1beta1", "AdvancedCronJob");
pub const KRUISE_DAEMON_SET: Kind = Kind::new("apps.kruise.io/v1beta1", "DaemonSet");

/// Every served version of KubeEdge's jobs.
pub const KUBEEDGE_JOBS: [Kind; 5] = [
    Kind::new("operations.kubeedge.io/v1alpha1", "ImagePrePullJob"),
    Kind::new("operations.kubeedge.io/v1alpha1", "NodeUpgradeJob"),
    IMAGE_PRE_PULL_JOB,
    NODE_UPGRADE_JOB,
    CONFIG_UPDATE_JOB,
];
/// Every served version of OpenKruise's jobs.
pub const KRUISE_JOBS: [Kind; 4] = [
    Kind::new("apps.kruise.io/v1alpha1", "ImagePullJob"),
    Kind::new("apps.kruise.io/v1alpha1", "ImageListPullJob"),
    IMAGE_PULL_JOB,
    IMAGE_LIST_PULL_JOB,
];
/// Every served version of OpenKruise's DaemonSet.
pub const KRUISE_DAEMON_SETS: [Kind; 2] =
    [Kind::new("apps.kruise.io/v1alpha1", "DaemonSet"), KRUISE_DAEMON_SET];

impl<'a> Kind<'a> {
    pub const fn new(api_version: &'a str, name: &'a str) -> Self {
        Self { api_version, name }
    }

    /// The group, which is empty for the core API, and the version.
    pub fn group_and_version(self) -> (&'a str, &'a str) {
        self.api_version.split_once('/').unwrap_or(("", self.api_version))
    }

    pub fn plural(self) -> String {
        match self.name.to_lowercase() {
            name if name.ends_with('y') => format!("{}ies", &name[..name.len() - 1]),
            name if name.ends_with('s') => name + "es",
            name => name + "s",
        }
    }

    pub(crate) fn is_namespaced(self) -> bool {
        let cluster_wide_groups = [
            "admissionregistration.k8s.io",
            "apiextensions.k8s.io",
            "operations.kubeedge.io",
            "scheduling.k8s.io",
            "storage.k8s.io",
        ];
        !cluster_wide_groups.contains(&self.group_and_version().0)
            && !["Node", "Namespace", "PersistentVolume", "ClusterRole", "ClusterRoleBinding"]
                .contains(&self.name)
    }

    /// The path of this kind's collection.
    pub(crate) fn path(self, namespace: &str) -> String {
        let root = if self.api_version.contains('/') { "apis" } else { "api" };
        let scope = if self.is_namespaced() { format!("/namespaces/{namespace}") } else { String::new() };
        format!("/{root}/{}{scope}/{}", self.api_version, self.plural())
    }
}
