//! Which hook a DaemonSet has: opting in, profiles and overrides.

use serde_json::{Map, Value};

use crate::config::{DEFAULT_PROFILE, Hook, HookScope, Mode, OnTimeout, PreDelete};
use crate::engine::{Code, Context, Finding};
use crate::facts::Unknown;
use crate::input;
use crate::k8s::names::{DISABLED, EFFECTIVE, OVERRIDES, PRE_DELETE};
use crate::k8s::object::{DaemonSet, Meta, Name};
use crate::text::Quoted;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Standing {
    pub hook: Option<Hook>,
    /// What is wrong with its profile or overrides. If so, `hook` is the last one that was right.
    pub fault: Option<Finding>,
}

/// The hook that Holdfast runs for this DaemonSet's pods, if any.
pub fn standing(set: &DaemonSet, cx: Context<'_>) -> Result<Standing, Unknown> {
    if cx.config.pre_delete.mode != Mode::Enforce || cx.excludes(&set.meta.namespace) {
        return Ok(Standing::default());
    }
    resolve(&set.meta, Some(&set.meta), cx)
}

/// The same, but "no hook" is confirmed live: it lets pods go, and takes their marks away.
pub(super) fn confirmed(set: &DaemonSet, cx: Context<'_>) -> Result<Standing, Unknown> {
    match standing(set, cx)? {
        Standing { hook: None, .. } => {
            let live = cx.live().facts.get(&set.key())?;
            live.map_or(Ok(Standing::default()), |set| standing(set, cx.live()))
        }
        hooked => Ok(hooked),
    }
}

/// What `meta` asks for. `stored` is what the cluster has, whose effective hook is the one to fall back on.
pub(super) fn resolve(meta: &Meta, stored: Option<&Meta>, cx: Context<'_>) -> Result<Standing, Unknown> {
    let config = &cx.config.pre_delete;
    let label = match meta.label(PRE_DELETE) {
        None => cx.namespace(&meta.namespace)?.and_then(|namespace| namespace.meta.label(PRE_DELETE)),
        own => own,
    };
    let by_scope = (config.scope == HookScope::All).then_some(DEFAULT_PROFILE);
    let Some(name) = label.or(by_scope).filter(|name| *name != DISABLED) else {
        return Ok(Standing::default());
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
        Ok(hook) => Standing { hook: Some(hook), fault: None },
        Err(fault) => Standing { hook: stored.and_then(last_effective), fault: Some(*fault) },
    })
}

pub(super) fn last_effective(meta: &Meta) -> Option<Hook> {
    serde_json::from_str(meta.annotation(EFFECTIVE)?).ok().filter(|hook: &Hook| hook.check().is_ok())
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
