//! Which hook a workload has: opting in, profiles and overrides.

use std::fmt;

use serde_json::{Map, Value};

use super::workload::Workload;
use crate::config::{DEFAULT_PROFILE, Hook, HookScope, OnTimeout, PreDelete, Reason};
use crate::engine::{Code, Context, Finding};
use crate::facts::Unknown;
use crate::input;
use crate::k8s::names::{DISABLED, EFFECTIVE, OVERRIDES, PRE_DELETE};
use crate::k8s::object::{Meta, Name, Resource};
use crate::text::Quoted;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct HookResolution {
    pub hook: Option<Hook>,
    /// What is wrong with its profile or overrides. Unless it is only a field that does not fit the kind, `hook` is
    /// then the last one that was right.
    pub fault: Option<Finding>,
}

/// What `workload` asks for. `stored` is what the cluster has, whose effective hook is the one to fall back on.
pub(super) fn resolve(
    workload: &Workload<'_>,
    stored: Option<&Meta>,
    cx: Context<'_>,
) -> Result<HookResolution, Unknown> {
    let (config, meta) = (&cx.config.pre_delete, workload.meta);
    let label = match meta.label(PRE_DELETE) {
        _ if !config.covers(workload.resource) => return Ok(HookResolution::default()),
        None if !workload.is_daemon_set() => return Ok(HookResolution::default()),
        None => cx.namespace(&meta.namespace)?.and_then(|namespace| namespace.meta.label(PRE_DELETE)),
        own => own,
    };
    let by_scope = (config.scope == HookScope::All).then_some(DEFAULT_PROFILE);
    let Some(name) = label.or(by_scope).filter(|name| *name != DISABLED) else {
        return Ok(HookResolution::default());
    };
    let hook = match (config.profiles.get(name), meta.annotation(OVERRIDES)) {
        (None, _) => Err(Box::new(unknown_profile(meta, name, config))),
        (Some(profile), None) => Ok(profile.clone()),
        (Some(profile), Some(text)) => overridden(profile, text, config).map_err(|cause| {
            let finding = Finding::warning(Code::InvalidOverrides, cause);
            Box::new(finding.at(format!("metadata.annotations[{OVERRIDES}]")))
        }),
    };
    Ok(match hook {
        Ok(hook) => fitted(hook, name, workload),
        Err(fault) => HookResolution { hook: stored.and_then(last_effective), fault: Some(*fault) },
    })
}

/// `hook` without the fields that do not fit the workload's kind, and the fault if it has any.
fn fitted(mut hook: Hook, profile: &str, workload: &Workload<'_>) -> HookResolution {
    let possible =
        workload.controller.reasons().into_iter().chain([Reason::Eviction, Reason::Delete, Reason::Drain]);
    let cannot_replace = workload.resource != Resource::Deployment && std::mem::take(&mut hook.replace_first);
    let is_evicted_anyway = !workload.is_daemon_set() && !std::mem::take(&mut hook.on_drain).is_skip();
    let misfit = if cannot_replace {
        Some(("replaceFirst", "only a Deployment's pod can be replaced before it goes"))
    } else if is_evicted_anyway {
        Some(("onDrain", "a drain evicts its pods, which runs their hooks"))
    } else if !possible.into_iter().any(|reason| hook.runs_for(reason)) {
        Some(("reasons", "it lists no reason that such a pod is removed for"))
    } else {
        None
    };
    let fault = misfit.map(|(field, why)| {
        let message = format!("{field} does not fit a {}: {why}", workload.kind());
        let remedy = format!(
            "Take it out of {OVERRIDES}, or write {field}: null there if the profile {profile} has it"
        );
        let field = match workload.meta.annotation(OVERRIDES) {
            Some(_) => format!("metadata.annotations[{OVERRIDES}]"),
            None => format!("metadata.labels[{PRE_DELETE}]"),
        };
        Finding::warning(Code::FieldNotForKind, message).at(field).remedy(remedy)
    });
    HookResolution { hook: Some(hook), fault }
}

pub(super) fn last_effective(meta: &Meta) -> Option<Hook> {
    serde_json::from_str(meta.annotation(EFFECTIVE)?).ok().filter(|hook: &Hook| hook.check().is_ok())
}

/// The preview that `warn` and `audit` give.
pub(super) fn would_be_held(pods: fmt::Arguments<'_>, hook: &Hook) -> Finding {
    let hook = serde_json::to_string(hook).unwrap_or_default();
    let message = format!("{pods} would be held for this hook: {}", crate::text::one_line(&hook, 1024));
    Finding::warning(Code::PodHeld, message)
        .remedy("Hooks run only when both mode and preDelete.mode are enforce")
}

fn unknown_profile(meta: &Meta, name: &str, config: &PreDelete) -> Finding {
    let known = config.profiles.keys().map(String::as_str).chain([DISABLED]).collect::<Vec<_>>().join(", ");
    let message = format!("there is no preDelete profile {}", Quoted(name));
    let finding = match meta.label(PRE_DELETE) {
        Some(_) => {
            Finding::warning(Code::UnknownProfile, message).at(format!("metadata.labels[{PRE_DELETE}]"))
        }
        None => Finding::warning(
            Code::UnknownProfile,
            format!("{message}, which namespace {} names", Name(&meta.namespace)),
        ),
    };
    finding.remedy(format!("Name one of: {known}"))
}

/// Each field in `text` replaces the profile's whole field, and `null` unsets it.
fn overridden(profile: &Hook, text: &str, config: &PreDelete) -> Result<Hook, String> {
    let overrides: Map<String, Value> = input::annotation(text).map_err(|error| error.to_string())?;
    let mut fields = match serde_json::to_value(profile) {
        Ok(Value::Object(fields)) => fields,
        _ => Map::new(),
    };
    fields.extend(overrides);
    fields.retain(|_, value| !value.is_null());
    let hook: Hook = serde_path_to_error::deserialize(Value::Object(fields))
        .map_err(|error| crate::text::one_line(&error.to_string(), 400).into_owned())?;
    hook.check().map_err(|(field, cause)| format!("{field}: {cause}"))?;

    if hook.on_timeout == OnTimeout::Hold && profile.on_timeout != OnTimeout::Hold {
        return Err("onTimeout: only a profile may say hold".into());
    }
    for ((field, asked), (_, given)) in hook.deadlines().into_iter().zip(profile.deadlines()) {
        if asked != given && asked > config.max_timeout {
            return Err(format!(
                "{field}: {asked} is more than preDelete.maxTimeout ({})",
                config.max_timeout
            ));
        }
    }
    Ok(hook)
}
