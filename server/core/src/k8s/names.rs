//! Every label, annotation and condition that Holdfast reads or writes.

/// What all of Holdfast's own keys begin with.
pub const PREFIX: &str = "holdfast.dev/";

/// Whether `key` has "holdfast" in its prefix, as Holdfast's keys and most misspellings of them do.
pub(crate) fn looks_like_ours(key: &str) -> bool {
    let prefix = key.split_once('/').map_or("", |(prefix, _)| prefix);
    prefix.as_bytes().windows(8).any(|part| part.eq_ignore_ascii_case(b"holdfast"))
}

/// Annotation on a Kruise job that waits for nodes to join.
pub(crate) const ALLOW_MISSING_NODES: &str = "holdfast.dev/allow-missing-nodes";

/// Label on a workload or a namespace that names a profile.
pub const PRE_DELETE: &str = "holdfast.dev/pre-delete";
/// The value of [`PRE_DELETE`] that opts out.
pub(crate) const DISABLED: &str = "disabled";
/// Annotation on a workload that replaces fields of its profile.
pub const OVERRIDES: &str = "holdfast.dev/pre-delete-overrides";
/// Annotation on a workload that shows its whole hook.
pub const EFFECTIVE: &str = "holdfast.dev/pre-delete-effective";
/// Annotation on a Kruise DaemonSet whose `markPodNotReady` is Holdfast's and not its author's.
pub const INJECTED: &str = "holdfast.dev/pre-delete-injected";

/// Label on a pod that has a hook. `"false"` is the override.
pub const HOOKED: &str = "holdfast.dev/hooked";
/// Label on a hooked pod with its profile's `failurePolicy`, if that names one.
pub(crate) const FAILURE_POLICY: &str = "holdfast.dev/failure-policy";
/// Label on a held pod that says how far its hold has come.
pub const STATE: &str = "holdfast.dev/state";
/// Annotation on a held pod with the rest of its hold.
pub const HOLD: &str = "holdfast.dev/hold";
/// Annotation on a pod whose hold has ended, until it is available again.
pub(crate) const RESTORING: &str = "holdfast.dev/restoring";
/// Annotation on a Deployment's pod with the Deployment's `spec.replicas` when the pod was made.
pub const REPLICAS: &str = "holdfast.dev/replicas";
/// Annotation on a pod whose `http` or `exec` step has begun, with the call to make if the pod stays after all.
pub const CANCEL: &str = "holdfast.dev/cancel";
/// Annotation with the author's deletion cost, or empty for none, on a pod whose cost an earlier release lowered.
pub const AUTHORS_COST: &str = "holdfast.dev/deletion-cost";
/// Annotation on a pod that has left its ReplicaSet, with that ReplicaSet's UID.
pub const REPLICA_SET: &str = "holdfast.dev/replica-set";
/// Annotation on a pod that says which `preStop` Holdfast gave it, and how much its grace period grew.
pub const PRE_STOP: &str = "holdfast.dev/pre-stop";
/// The readiness gate that takes a pod out of its Services.
pub const IN_SERVICE: &str = "holdfast.dev/in-service";

/// Label on a pod that protects itself.
pub const PROTECT: &str = "holdfast.dev/protect";
/// Annotation that says why.
pub(crate) const PROTECT_REASON: &str = "holdfast.dev/protect-reason";
/// Annotation that says for how long.
pub const PROTECT_UNTIL: &str = "holdfast.dev/protect-until";

/// Annotation on a protected pod with the time of the first refusal on a node that is out of service.
pub(crate) const BLOCKED_SINCE: &str = "holdfast.dev/blocked-since";
/// Annotation beside it, with the time at which the node came back into service.
pub const UNBLOCKED_AT: &str = "holdfast.dev/unblocked-at";
/// Label on a protected pod that says which autoscalers' annotations on it are Holdfast's.
pub const TOLD_AUTOSCALERS: &str = "holdfast.dev/told-autoscalers";

/// Label on a namespace. With the value [`OPEN`], its evictions pass while Holdfast is down.
pub const EVICTIONS: &str = "holdfast.dev/evictions";
pub const OPEN: &str = "open";

/// Label on the pod whose eviction is the sign of a drain.
pub const MARKER: &str = "holdfast.dev/marker";
/// Annotation on a node: from this time on, while it is out of service, nothing on it is protected or held.
pub const RELEASE_AT: &str = "holdfast.dev/release-at";

/// Annotation on an Argo pod with the time of the first refusal.
pub const HELD_SINCE: &str = "holdfast.dev/held-since";

/// The annotations of other projects that a rule reads.
pub(crate) const OTHERS_ANNOTATIONS: [&str; 8] = [
    kubernetes::DEFAULT_CONTAINER,
    kubernetes::MIRROR,
    kubernetes::TEMPLATE_GENERATION,
    kubernetes::DELETION_COST,
    kubernetes::DESIRED_REPLICAS,
    kubernetes::REVISION,
    autoscalers::DO_NOT_DISRUPT,
    autoscalers::SAFE_TO_EVICT,
];

/// Kubernetes' own keys.
pub mod kubernetes {
    pub(crate) const MIRROR: &str = "kubernetes.io/config.mirror";
    pub(crate) const DEFAULT_CONTAINER: &str = "kubectl.kubernetes.io/default-container";
    pub const NAMESPACE_NAME: &str = "kubernetes.io/metadata.name";
    pub const REVISION_HASH: &str = "controller-revision-hash";
    pub const POD_TEMPLATE_HASH: &str = "pod-template-hash";
    pub(crate) const DELETION_COST: &str = "controller.kubernetes.io/pod-deletion-cost";
    /// On a ReplicaSet: its Deployment's `spec.replicas` when it was last scaled.
    pub const DESIRED_REPLICAS: &str = "deployment.kubernetes.io/desired-replicas";
    /// On a ReplicaSet: the highest is that of its Deployment's present template.
    pub const REVISION: &str = "deployment.kubernetes.io/revision";
    /// On a DaemonSet: counts changes of its template.
    pub const TEMPLATE_GENERATION: &str = "deprecated.daemonset.template.generation";
    /// On a pod: its DaemonSet's [`TEMPLATE_GENERATION`] when it was made.
    pub const POD_TEMPLATE_GENERATION: &str = "pod-template-generation";
}

/// The keys of Karpenter and the cluster autoscaler.
pub mod autoscalers {
    pub(crate) const DO_NOT_DISRUPT: &str = "karpenter.sh/do-not-disrupt";
    pub(crate) const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";
    pub(crate) const KARPENTER_TAINT: &str = "karpenter.sh/disrupted";
    pub(crate) const CLUSTER_AUTOSCALER_TAINT: &str = "ToBeDeletedByClusterAutoscaler";
}

/// The readiness gates of load balancers that send requests to a pod's own address.
pub(crate) mod load_balancers {
    pub(crate) const AWS_GATE_PREFIX: &str = "target-health.elbv2.k8s.aws/";
    pub(crate) const GKE_GATE: &str = "cloud.google.com/load-balancer-neg-ready";
}

/// KubeEdge's keys.
pub mod kubeedge {
    pub(crate) const EDGE: &str = "node-role.kubernetes.io/edge";
}

/// OpenYurt's keys.
pub(crate) mod openyurt {
    pub(crate) const EDGE_WORKER: &str = "openyurt.io/is-edge-worker";
}

/// OpenKruise's keys.
pub mod kruise {
    pub const STATE: &str = "lifecycle.apps.kruise.io/state";
    pub const PREPARING_DELETE: &str = "PreparingDelete";
}

/// Argo Workflows' keys.
pub mod argo {
    pub(crate) const WORKFLOW: &str = "workflows.argoproj.io/workflow";
    pub(crate) const COMPONENT: &str = "workflows.argoproj.io/component";
    pub(crate) const ON_EXIT: &str = "workflows.argoproj.io/on-exit";
    pub(crate) const COMPLETED: &str = "workflows.argoproj.io/completed";
}
