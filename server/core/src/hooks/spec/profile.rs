//! Which hook a workload has: opting in, profiles and overrides.

use serde_json::{Map, Value, json};

use super::resolution::HookResolution;
use super::{limits, validation};
use crate::config::{DEFAULT_PROFILE, Hook, HookScope, Mode, Reason};
use crate::engine::{Code, Context, Finding};
use crate::facts::Unknown;
use crate::hooks::kinds::{Workload, last_effective};
use crate::input;
use crate::k8s::names::{DISABLED, OVERRIDES, PRE_DELETE};
use crate::k8s::object::{Meta, Name, Pod};
use crate::text::one_line;

const NOT_ENFORCED: &str = "Hooks run only when both mode and preDelete.mode are enforce";
pub(crate) const LABEL_FIELD: &str = "metadata.labels[holdfast.dev/pre-delete]";
pub(crate) const OVERRIDES_FIELD: &str = "metadata.annotations[holdfast.dev/pre-delete-overrides]";

impl<'a> Workload<'a> {
    /// The workload of `pod` and its hook, if both are there and can be read.
    pub(crate) fn hooked(pod: &'a Pod, cx: Context<'a>) -> Option<(Self, Hook)> {
        let Ok(Some(workload)) = Self::of(pod, cx) else { return None };
        workload.hook(cx).ok()?.hook.map(|hook| (workload, hook))
    }

    /// The hook that Holdfast runs for its pods, if any.
    pub(crate) fn hook(&self, cx: Context<'_>) -> Result<HookResolution, Unknown> {
        let is_enforced = cx.config.pre_delete.mode == Mode::Enforce && !cx.excludes(&self.meta.namespace);
        if is_enforced { self.resolve(Some(self.meta), cx) } else { Ok(HookResolution::default()) }
    }

    /// The same, but "no hook" is confirmed live: it lets pods go, and takes their marks away.
    pub(crate) fn confirmed_hook(&self, cx: Context<'_>) -> Result<HookResolution, Unknown> {
        match self.hook(cx)? {
            // A review has the newest version of such a pod, and each write is conditional on the one that was read.
            HookResolution { hook: None, .. } if self.traits.keeps_hook_on_pod => self.hook(cx.live()),
            HookResolution { hook: None, .. } => Workload::get(&self.key(), cx.live())?
                .map_or(Ok(HookResolution::default()), |live| live.hook(cx.live())),
            hooked => Ok(hooked),
        }
    }

    /// What it asks for. `stored` is what the cluster has, whose effective hook is the one to fall back on.
    pub(crate) fn resolve(&self, stored: Option<&Meta>, cx: Context<'_>) -> Result<HookResolution, Unknown> {
        let (config, meta) = (&cx.config.pre_delete, self.meta);
        let label = match meta.label(PRE_DELETE) {
            _ if !config.covers(self.traits.resource) => Some(DISABLED),
            None if !self.traits.opts_in_by_namespace => Some(DISABLED),
            None => cx.namespace(&meta.namespace)?.and_then(|namespace| namespace.meta.label(PRE_DELETE)),
            own => own,
        };
        let by_scope = (config.scope == HookScope::All).then_some(DEFAULT_PROFILE);
        let no_profile = Hook::default();
        let last = || Some(self.controller.trusted_part_of(last_effective(stored?)?, cx));
        let overrides = meta.annotation(OVERRIDES);
        let overridden = |profile, text| {
            overridden(profile, text)
                .and_then(|hook| self.controller.check_overrides(&hook, profile).map(|()| hook))
        };
        let invalid = |why| Finding::warning(Code::InvalidOverrides, why).at(OVERRIDES_FIELD);
        if !config.is_known() {
            let fault = overrides.and_then(|text| overridden(&no_profile, text).err()).map(invalid);
            return Ok(HookResolution::new(last(), fault));
        }
        let Some(name) = label.or(by_scope).filter(|name| *name != DISABLED) else {
            return Ok(HookResolution::default());
        };
        if let Some(left_out) = limits::hooks_left_out(&meta.namespace, cx)? {
            return Ok(HookResolution::new(None, meta.label(PRE_DELETE).map(|_| left_out.at(LABEL_FIELD))));
        }
        let profile = cx.usable_profile(name, &meta.namespace)?;
        let hook = match (profile, overrides) {
            // `scope: all` does not reach past the default profile's own selector.
            (None, _) if label.is_none() => return Ok(HookResolution::default()),
            (None, _) => Err(unusable_profile(meta, name, cx)),
            (Some(profile), None) => Ok(profile.clone()),
            (Some(profile), Some(text)) => overridden(profile, text)
                .and_then(|hook| limits::check_overrides(&hook, profile).map(|()| hook))
                .map_err(invalid),
        };
        let mut found = match hook {
            Ok(hook) => fitted(hook, name, self),
            // A namespace that loses a profile also loses what only a profile may say.
            Err(fault) if fault.code == Code::ProfileNotAllowed => HookResolution::new(
                last().map(|last| limits::within(last, Some(&Hook::default()))),
                Some(fault),
            ),
            // No pod is refused over its hook, so a new one may have had no sound hook yet.
            Err(fault) if self.traits.keeps_hook_on_pod => {
                let last = last().map(|last| limits::within(last, profile.or(Some(&no_profile))));
                let of_profile = || fitted(profile?.clone(), name, self).hook;
                HookResolution::new(last.or_else(of_profile), Some(fault))
            }
            Err(fault) => HookResolution::new(last().map(|last| limits::within(last, profile)), Some(fault)),
        };
        if let Some(hook) = &mut found.hook {
            // The hook is written on the workload, where the selector has no meaning.
            hook.namespace_selector = None;
            let cut = limits::cut_deadlines(hook, profile, config.max_timeout).map(invalid);
            found.is_cut = found.fault.is_none() && cut.is_some();
            found.fault = found.fault.or(cut).or(limits::limit_drains(hook, &meta.namespace, cx)?);
        }
        Ok(found)
    }
}

/// `hook` without the fields that do not fit the workload's kind, and the fault if it has any.
fn fitted(mut hook: Hook, profile: &str, workload: &Workload<'_>) -> HookResolution {
    let traits = workload.traits;
    let rollout = traits.has_known_controller.then_some(Reason::Rollout);
    let possible = [traits.fate, Reason::Eviction, Reason::Delete, Reason::Drain].into_iter().chain(rollout);
    let has_no_others = !traits.has_known_controller && hook.max_concurrent.take().is_some();
    let cannot_replace = !traits.has_interchangeable_pods && std::mem::take(&mut hook.replace_first);
    let cannot_choose = !traits.has_interchangeable_pods && hook.idle.take().is_some();
    let is_evicted_anyway = !traits.is_skipped_by_drains && !std::mem::take(&mut hook.on_drain).is_skip();
    let never_runs = !possible.into_iter().any(|reason| hook.runs_for(reason));
    let misfits = [
        (cannot_replace, "replaceFirst", "only a Deployment's pod can be replaced before it goes"),
        (cannot_choose, "idle", "only a Deployment can choose which pods go"),
        (is_evicted_anyway, "onDrain", "a drain evicts its pods, which runs their hooks"),
        (has_no_others, "maxConcurrent", "Holdfast does not know the other pods of its workload"),
        (never_runs, "reasons", "it lists no reason that such a pod is removed for"),
    ];
    let at = workload.meta.annotation(OVERRIDES).map_or(LABEL_FIELD, |_| OVERRIDES_FIELD);
    let fault = misfits.into_iter().find(|(applies, ..)| *applies).map(|(_, field, why)| {
        let message = format!("{field} does not fit a {}: {why}", workload.kind_name());
        let unset = format!("write {field}: null there if the profile {profile} has it");
        let remedy = format!("Take it out of {OVERRIDES}, or {unset}");
        let code = if traits.keeps_hook_on_pod { Code::KeyHasNoEffect } else { Code::FieldNotForKind };
        Finding::warning(code, message).remedy(remedy)
    });
    let fault = fault.or_else(|| validation::unknown_container(&hook, workload.template.ports));
    HookResolution::new(Some(hook), fault.map(|fault| fault.at(at)))
}

/// Whether a removal of `pod` would wait for its replacement.
pub(crate) fn is_replaced_first(pod: &Pod, cx: Context<'_>) -> bool {
    let Some((workload, hook)) = Workload::hooked(pod, cx) else { return false };
    hook.replace_first
        && cx
            .claims_of(pod)
            .is_ok_and(|claims| validation::replacement_skipped(&workload, &hook, &claims).is_none())
}

/// The preview that `warn` and `audit` give.
pub(crate) fn would_be_held(pods: String, hook: &Hook) -> Finding {
    let hook = serde_json::to_string(hook).unwrap_or_default();
    let message = format!("{pods} would be held for this hook: {}", one_line(&hook, 1024));
    Finding::warning(Code::PodHeld, message).remedy(NOT_ENFORCED)
}

fn unusable_profile(meta: &Meta, name: &str, cx: Context<'_>) -> Finding {
    let usable = cx.usable_profile_names(&meta.namespace);
    let finding = Finding::unusable_profile(name, &usable, cx.config);
    match meta.label(PRE_DELETE) {
        Some(_) => finding.at(LABEL_FIELD),
        None => {
            let message = format!("{}, which namespace {} names", finding.message, Name(&meta.namespace));
            Finding { message, ..finding }
        }
    }
}

/// Each field in `text` replaces the profile's whole field, and `null` unsets it.
pub(crate) fn overridden(profile: &Hook, text: &str) -> Result<Hook, String> {
    let overrides: Map<String, Value> = input::annotation(text).map_err(|error| error.to_string())?;
    let mut fields = json!(profile).as_object().cloned().unwrap_or_default();
    fields.extend(overrides);
    fields.retain(|_, value| !value.is_null());
    let hook: Hook = serde_path_to_error::deserialize(Value::Object(fields))
        .map_err(|error| one_line(&error.to_string(), 400).into_owned())?;
    hook.check().map_err(|(field, cause)| format!("{field}: {cause}"))?;
    Ok(hook)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::config::Config;
    use crate::engine::{Context, Identity};
    use crate::facts::Snapshot;
    use crate::hooks::Workload;
    use crate::k8s::names::{EFFECTIVE, PRE_DELETE};
    use crate::k8s::object::{Object, Resource};

    const FIRST_RELEASE: &str = r#"{"markPodNotReady":true,"delay":"10s","http":{"port":"admin","path":"/flush","method":"POST","scheme":"HTTP"},"dependents":{"matchLabels":{"a":"b"}},"labelsHandler":{"c":"d"},"finalizersHandler":["example.com/e"],"timeout":"5m","onTimeout":"hold","maxConcurrent":2,"abandonAfter":"1m"}"#;

    #[test]
    fn an_effective_hook_of_the_first_release_is_read_whole_though_its_profile_is_gone() {
        let metadata = json!({
            "name": "agent", "namespace": "apps",
            "labels": {PRE_DELETE: "gone"}, "annotations": {EFFECTIVE: FIRST_RELEASE},
        });
        let set = Object::from_json(Resource::DaemonSet, &json!({"metadata": metadata}).to_string());
        let (config, identity, now) = (&Config::default(), &Identity::default(), Default::default());
        let workload = Workload::of_object(&set).unwrap();

        let resolution =
            Snapshot::default().settle(|facts| workload.hook(Context { config, identity, facts, now }));

        assert_eq!(serde_json::to_string(&resolution.unwrap().hook).unwrap(), FIRST_RELEASE);
    }
}
