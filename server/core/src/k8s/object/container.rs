//! What a hook needs to know of a pod's containers.

use compact_str::CompactString;
use serde::Deserialize;

/// One container of a pod or of a pod template. Every cached pod has these, so they are kept small.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Container {
    pub(crate) name: CompactString,
    pub(crate) role: Role,
    /// Its place in `containers` or in `initContainers`, whichever has it.
    pub(crate) index: u16,
    pub(crate) lifecycle: ContainerLifecycle,
    /// `None` in a template, and until the kubelet has reported on it.
    pub(crate) status: Option<ContainerStatus>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct ContainerStatus {
    pub(crate) run: Run,
    pub(crate) is_ready: bool,
    pub(crate) restarts: u32,
}

/// In the order of how much they promise.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Run {
    /// It has exited, or something keeps it from starting.
    Stopped,
    /// The kubelet was starting it when it last reported, so it may run by now.
    BeingCreated,
    Running,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Role {
    Main,
    /// An init container that keeps running beside the main ones.
    Sidecar,
    Init,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum ContainerLifecycle {
    Absent,
    WithoutPreStop,
    /// A longer sleep than this type can hold counts as the longest that it can.
    PreStopSleep {
        seconds: u16,
    },
    OtherPreStop,
}

impl Container {
    pub(super) fn new(spec: &ContainerSpec, index: u16, is_init: bool) -> Self {
        let role = match (is_init, spec.restart_policy == "Always") {
            (false, _) => Role::Main,
            (true, true) => Role::Sidecar,
            (true, false) => Role::Init,
        };
        let lifecycle = match &spec.lifecycle {
            None => ContainerLifecycle::Absent,
            Some(Lifecycle { pre_stop: None }) => ContainerLifecycle::WithoutPreStop,
            Some(Lifecycle { pre_stop: Some(Handler { sleep: Some(Sleep { seconds }) }) }) => {
                ContainerLifecycle::PreStopSleep { seconds: (*seconds).max(0).try_into().unwrap_or(u16::MAX) }
            }
            Some(Lifecycle { pre_stop: Some(_) }) => ContainerLifecycle::OtherPreStop,
        };
        Self { name: spec.name.clone(), role, index, lifecycle, status: None }
    }

    pub(crate) fn has_pre_stop(&self) -> bool {
        matches!(self.lifecycle, ContainerLifecycle::PreStopSleep { .. } | ContainerLifecycle::OtherPreStop)
    }

    /// The field of the pod's spec that lists it.
    pub(crate) fn list(&self) -> &'static str {
        if self.role == Role::Main { "containers" } else { "initContainers" }
    }
}

/// A container as the API server sends it.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct ContainerSpec {
    name: CompactString,
    pub(super) ports: Vec<PortSpec>,
    restart_policy: CompactString,
    lifecycle: Option<Lifecycle>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct PortSpec {
    pub(super) name: CompactString,
    pub(super) container_port: i64,
    pub(super) protocol: CompactString,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Lifecycle {
    pre_stop: Option<Handler>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Handler {
    sleep: Option<Sleep>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Sleep {
    seconds: i64,
}
