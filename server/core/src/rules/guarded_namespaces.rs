//! The namespaces in which evictions fail while Holdfast is down.
//!
//! An eviction does not carry its pod's labels, so the API server can only tell by the namespace whether a pod
//! may be guarded.

use std::collections::BTreeSet;

use super::protect;
use crate::config::Mode;
use crate::engine::Context;
use crate::facts::WatchKind;
use crate::k8s::names::HOOKED;
use crate::k8s::object::Pod;

/// The namespaces of the cached pods for which [`guards_its_namespace`] holds.
pub fn all(cx: Context<'_>) -> BTreeSet<String> {
    let watches = [WatchKind::HookedPods, WatchKind::ProtectedPods];
    let pods = watches.into_iter().flat_map(|watch| cx.facts.all_cached::<Pod>(watch, None));
    pods.filter(|pod| guards_its_namespace(pod, cx)).map(|pod| pod.meta.namespace.to_string()).collect()
}

/// A DaemonSet's pod does not count: drains leave it alone, and it would stop the drain of every node.
pub fn guards_its_namespace(pod: &Pod, cx: Context<'_>) -> bool {
    if !pod.is_active() || pod.is_mirror() || pod.daemon_set().is_some() || cx.excludes(&pod.meta.namespace) {
        return false;
    }
    let is_hooked = cx.config.pre_delete.mode == Mode::Enforce && pod.meta.label(HOOKED) == Some("true");
    let is_protected =
        cx.config.protect.mode == Mode::Enforce && protect::is_protected(pod, cx).unwrap_or(true);
    is_hooked || is_protected
}
