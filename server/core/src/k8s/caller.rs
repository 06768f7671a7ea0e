//! Who is asking.

use compact_str::CompactString;
use serde::Deserialize;

const KUBE_SYSTEM_ACCOUNT: &str = "system:serviceaccount:kube-system:";
/// The user of every controller, in a cluster that gives them no accounts of their own.
pub(crate) const CONTROLLER_MANAGER: &str = "system:kube-controller-manager";

// Between them, these two lists have every account that Kubernetes' bootstrap RBAC policy lets delete a pod.
const WORKLOAD_CONTROLLERS: [&str; 5] = [
    "daemon-set-controller",
    "job-controller",
    "replicaset-controller",
    "replication-controller",
    "statefulset-controller",
];
/// The chart's `holdfast.notSelfOrCleanUp` has the same list, for when Holdfast is down.
const CLEAN_UP_CONTROLLERS: [&str; 9] = [
    "cronjob-controller",
    "device-taint-eviction-controller",
    "generic-garbage-collector",
    // Not in that policy: the scheduler of a self-hosted control plane.
    "kube-scheduler",
    "namespace-controller",
    // Taint eviction runs under this name too.
    "node-controller",
    // It deletes the pods that recycle volumes.
    "persistent-volume-binder",
    "pod-garbage-collector",
    // Not in that policy: OpenYurt's taint eviction, which takes the place of Kubernetes' own and sets no condition.
    "yurt-manager-node-life-cycle-controller",
];

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Caller {
    pub username: CompactString,
    pub(crate) groups: Vec<CompactString>,
}

impl Caller {
    pub fn named(username: &str) -> Self {
        Self { username: username.into(), groups: Vec::new() }
    }

    /// The controller that has this service account in `kube-system`.
    pub(crate) fn controller_named(account: &str) -> Self {
        Self::named(&format!("{KUBE_SYSTEM_ACCOUNT}{account}"))
    }

    pub(crate) fn is_any_of(&self, users: &[String]) -> bool {
        users.iter().any(|user| *user == self.username)
    }

    pub(crate) fn is_in(&self, group: &str) -> bool {
        self.groups.iter().any(|own| own == group)
    }

    /// Service accounts and Kubernetes' components retry by themselves; people do not.
    pub fn is_person(&self) -> bool {
        !self.username.starts_with("system:")
    }

    pub(crate) fn is_service_account(&self) -> bool {
        self.username.starts_with("system:serviceaccount:")
    }

    pub(crate) fn is_kubelet(&self) -> bool {
        self.is_in("system:nodes")
    }

    pub(crate) fn is_controller_manager(&self) -> bool {
        self.username == CONTROLLER_MANAGER
    }

    /// Whether it is the controller with this account, or the user that all controllers share.
    pub(crate) fn may_be(&self, controller: &str) -> bool {
        self.controller() == Some(controller) || self.is_controller_manager()
    }

    /// A kubelet, the scheduler, or one of Kubernetes' own controllers that can delete a pod, under its own
    /// account or the shared one. Other accounts in `kube-system`, such as an autoscaler's, are not.
    pub(crate) fn is_kubernetes_controller(&self) -> bool {
        self.is_cleaning_up()
            || self.is_controller_manager()
            || self.controller().is_some_and(|name| WORKLOAD_CONTROLLERS.contains(&name))
    }

    /// A kubelet, the scheduler, a garbage collector, or eviction for a node's or a device's taint.
    pub(crate) fn is_cleaning_up(&self) -> bool {
        self.controller().is_some_and(|name| CLEAN_UP_CONTROLLERS.contains(&name))
            || self.username == "system:kube-scheduler"
            || self.is_kubelet()
    }

    fn controller(&self) -> Option<&str> {
        self.username.strip_prefix(KUBE_SYSTEM_ACCOUNT)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_kubernetes_own_components_are_its_controllers() {
        for (username, expected) in [
            ("system:kube-controller-manager", true),
            ("system:kube-scheduler", true),
            ("system:serviceaccount:kube-system:replicaset-controller", true),
            ("system:serviceaccount:kube-system:device-taint-eviction-controller", true),
            ("system:serviceaccount:kube-system:karpenter", false),
            ("system:serviceaccount:default:replicaset-controller", false),
            ("system:admin", false),
        ] {
            assert_eq!(Caller::named(username).is_kubernetes_controller(), expected, "{username}");
        }
        let kubelet = Caller { username: "system:node:a".into(), groups: vec!["system:nodes".into()] };
        assert!(kubelet.is_kubernetes_controller());
    }
}
