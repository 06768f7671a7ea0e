//! The administrator's limits on tenants' hooks.

use crate::config::{Hook, OnDrain, OnTimeout};
use crate::engine::{Code, Context, Finding};
use crate::facts::Unknown;
use crate::k8s::object::Name;
use crate::k8s::selector::Selector;
use crate::text::{Duration, Quoted};

const MAX_TIMEOUT: &str = "preDelete.maxTimeout";

/// The field that the overrides have changed, though only a profile may.
pub(super) fn check_overrides(hook: &Hook, profile: &Hook) -> Result<(), String> {
    if hook.on_timeout == OnTimeout::Hold && profile.on_timeout != OnTimeout::Hold {
        return Err("onTimeout: only a profile may say hold".into());
    }
    if hook.failure_policy != profile.failure_policy {
        return Err("failurePolicy: only a profile may set it".into());
    }
    if hook.namespace_selector != profile.namespace_selector {
        return Err("namespaceSelector: only a profile may set it".into());
    }
    Ok(())
}

/// A hook that was read from the workload, whose author may have written it.
pub(super) fn within(hook: Hook, profile: Option<&Hook>) -> Hook {
    let Some(profile) = profile else { return hook };
    let on_timeout = if profile.on_timeout == OnTimeout::Hold { hook.on_timeout } else { OnTimeout::Proceed };
    Hook { on_timeout, failure_policy: profile.failure_policy, ..hook }
}

/// Cuts the deadlines that are not the profile's own to `most`, and says which it cut.
pub(super) fn cut_deadlines(hook: &mut Hook, profile: Option<&Hook>, most: Duration) -> Option<String> {
    let deadlines = [
        ("timeout", &mut hook.timeout, profile.map(|it| it.timeout)),
        ("abandonAfter", &mut hook.abandon_after, profile.map(|it| it.abandon_after)),
    ];
    let too_long =
        deadlines.into_iter().filter(|(_, asked, given)| **asked > most && Some(**asked) != *given);
    let cut = Vec::from_iter(too_long.map(|(field, asked, _)| (field, std::mem::replace(asked, most))));
    cut.first().map(|(field, asked)| format!("{field}: {asked} is more than {MAX_TIMEOUT} ({most})"))
}

/// The finding, if workloads in `namespace` may have no hooks.
pub(super) fn hooks_left_out(namespace: &str, cx: Context<'_>) -> Result<Option<Finding>, Unknown> {
    let selector = &cx.config.pre_delete.namespace_selector;
    left_out("a preDelete hook", "namespaceSelector", selector, namespace, cx)
}

/// Takes `onDrain` off a hook in a namespace that may not use it.
pub(super) fn limit_drains(
    hook: &mut Hook,
    namespace: &str,
    cx: Context<'_>,
) -> Result<Option<Finding>, Unknown> {
    if hook.on_drain.is_skip() {
        return Ok(None);
    }
    let selector = &cx.config.pre_delete.drain_namespace_selector;
    let finding = left_out("onDrain", "drainNamespaceSelector", selector, namespace, cx)?;
    Ok(finding.inspect(|_| hook.on_drain = OnDrain::Skip))
}

fn left_out(
    what: &str,
    key: &str,
    selector: &Selector,
    name: &str,
    cx: Context<'_>,
) -> Result<Option<Finding>, Unknown> {
    Ok((!cx.selects_namespace(selector, name)?).then(|| {
        let message =
            format!("{what} has no effect in namespace {}, which preDelete.{key} leaves out", Name(name));
        let remedy = format!(
            "Have the namespace labelled to match {}",
            Quoted(&selector.to_query().unwrap_or_default())
        );
        Finding::warning(Code::KeyHasNoEffect, message).remedy(remedy)
    }))
}
