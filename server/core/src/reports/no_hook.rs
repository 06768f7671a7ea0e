//! Why a workload has no hook in force.

use crate::config::{HookScope, Mode};
use crate::engine::{Context, Finding};
use crate::k8s::names::{DISABLED, PRE_DELETE};
use crate::k8s::object::{Meta, Name, Resource};

/// The first cause that applies. `fault` is what is wrong with its profile or its overrides.
pub(super) fn cause(resource: Resource, meta: &Meta, fault: Option<&Finding>, cx: Context<'_>) -> String {
    let (config, namespace) = (&cx.config.pre_delete, Name(&meta.namespace));
    let is_daemon_set = Resource::DAEMON_SETS.contains(&resource);
    let label_of_namespace = || cx.namespace(&meta.namespace).ok().flatten()?.meta.label(PRE_DELETE);
    let label = meta.label(PRE_DELETE).or_else(|| label_of_namespace().filter(|_| is_daemon_set));
    let is_opted_in = label.is_some() || (is_daemon_set && config.scope == HookScope::All);
    if cx.excludes(&meta.namespace) {
        format!("Holdfast leaves namespace {namespace} alone")
    } else if !config.covers(resource) {
        format!("preDelete.kinds does not have {}", resource.endpoint().kind)
    } else if cx.selects_namespace(&config.namespace_selector, &meta.namespace) == Ok(false) {
        format!("preDelete.namespaceSelector leaves out namespace {namespace}")
    } else if meta.label(PRE_DELETE) == Some(DISABLED) {
        format!("its label {PRE_DELETE} says {DISABLED}")
    } else if label == Some(DISABLED) {
        format!("the label {PRE_DELETE} on namespace {namespace} says {DISABLED}")
    } else if !is_opted_in {
        let profiles = cx.usable_profile_names(&meta.namespace).join(", ");
        let choice =
            if profiles.is_empty() { String::new() } else { format!(", which can name: {profiles}") };
        format!("it does not have the label {PRE_DELETE}{choice}")
    } else if config.mode != Mode::Enforce {
        format!("hooks run only in the mode enforce, and the mode is {}", <&str>::from(config.mode))
    } else if let Some(fault) = fault {
        fault.message.clone()
    } else if config.is_known() && label.is_none() {
        format!("the profile default is not for namespace {namespace}")
    } else {
        "Holdfast has written none on it. Its Events say why, unless Holdfast is down or its config has changed in the last minute".into()
    }
}
