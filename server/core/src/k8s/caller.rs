//! Who is asking.

use compact_str::CompactString;
use serde::Deserialize;

const KUBE_SYSTEM_ACCOUNT: &str = "system:serviceaccount:kube-system:";
/// The user of every controller, in a cluster that gives them no accounts of their own.
pub const CONTROLLER_MANAGER: &str = "system:kube-controller-manager";

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Caller {
    pub username: CompactString,
    pub groups: Vec<CompactString>,
}

impl Caller {
    pub fn named(username: &str) -> Self {
        Self { username: username.into(), groups: Vec::new() }
    }

    pub fn is_any_of(&self, users: &[String]) -> bool {
        users.iter().any(|user| *user == self.username)
    }

    pub fn is_in(&self, group: &str) -> bool {
        self.groups.iter().any(|own| own == group)
    }

    /// Service accounts and Kubernetes' components retry by themselves; people do not.
    pub fn is_person(&self) -> bool {
        !self.username.starts_with("system:")
    }

    pub fn is_kubelet(&self) -> bool {
        self.is_in("system:nodes")
    }

    pub fn is_controller_manager(&self) -> bool {
        self.username == CONTROLLER_MANAGER
    }

    pub fn may_be_daemon_set_controller(&self) -> bool {
        self.controller() == Some("daemon-set-controller") || self.is_controller_manager()
    }

    /// The kubelet, the garbage collectors, taint eviction (which runs as `node-controller`) or preemption.
    pub fn is_cleaning_up(&self) -> bool {
        const COLLECTORS: [&str; 4] =
            ["generic-garbage-collector", "pod-garbage-collector", "namespace-controller", "node-controller"];
        self.controller().is_some_and(|name| COLLECTORS.contains(&name))
            || self.username == "system:kube-scheduler"
            || self.is_kubelet()
    }

    fn controller(&self) -> Option<&str> {
        self.username.strip_prefix(KUBE_SYSTEM_ACCOUNT)
    }
}
