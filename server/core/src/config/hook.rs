//! A preDelete hook, as profiles and the annotations on a workload spell it.

use std::num::NonZeroU32;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, de};
use strum::{Display, EnumString};

use super::{ExecHook, HttpHook, Idle};
use crate::hold::{OnTimeout, Reason};
use crate::k8s::labels::{self, Labels};
use crate::k8s::selector::Selector;
use crate::text::Duration;

/// What happens before a pod is removed, in the order of these fields.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Hook {
    /// Step 1: take the pod out of its Services.
    pub(crate) mark_pod_not_ready: bool,
    /// Step 2: wait this long.
    pub(crate) delay: Duration,
    /// Step 3: ask the pod until it answers 200 or 204.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) http: Option<HttpHook>,
    /// Step 3, in the place of `http`: run a command in the pod until it exits 0.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) exec: Option<ExecHook>,
    /// Step 4: wait until no pod that this selects still runs on the node.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) dependents: Option<Selector>,
    /// Step 5: wait until the pod has none of these labels with these values.
    #[serde(skip_serializing_if = "Labels::is_empty")]
    pub(crate) labels_handler: Labels,
    /// Step 5: wait until the pod has none of these finalizers.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) finalizers_handler: Vec<String>,
    /// The hook's deadline, counted from its start.
    pub(crate) timeout: Duration,
    /// At the deadline: `proceed`, or `hold` on and raise an alert.
    #[serde(deserialize_with = "on_timeout")]
    pub(crate) on_timeout: OnTimeout,
    /// How many of a workload's pods may prepare at once. By default as many as its controller would remove.
    #[serde(skip_serializing_if = "Option::is_none", deserialize_with = "max_concurrent")]
    pub(crate) max_concurrent: Option<NonZeroU32>,
    /// How long a request may wait for its turn, or a finished hook for its caller.
    pub(crate) abandon_after: Duration,
    /// Run only for these of `rollout`, `scaleDown`, `nodeChange`, `eviction` and `delete`. By default for all.
    #[serde(skip_serializing_if = "Option::is_none", deserialize_with = "reasons")]
    pub(crate) reasons: Option<Vec<Reason>>,
    /// The steps that this names (`delay`, `http` or `exec`, `dependents`, `handlers`) swap places to run in this order.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) order: Vec<Step>,
    /// Also give new pods the call as their `preStop`, so that the kubelet makes it where no hold does. True by default.
    #[serde(skip_serializing_if = "is_true")]
    pub(crate) pre_stop: bool,
    /// Deployments only: on an eviction or a delete, have the replacement available before the other steps start.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) replace_first: bool,
    /// Deployments only: on a scale-down, ask each Ready pod this once, and take the idle ones first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) idle: Option<Idle>,
    /// DaemonSets only: whether a node's drain runs the hook `first`, `last` or not at all (`skip`, the default).
    #[serde(skip_serializing_if = "OnDrain::is_skip", deserialize_with = "on_drain")]
    pub(crate) on_drain: OnDrain,
    /// After a delete's or an eviction's hook, repeat that removal if its caller has not come back within 10 s. True by default.
    #[serde(skip_serializing_if = "is_true")]
    pub(crate) remove_after_hook: bool,
    /// Profiles only: whether the pod stays (`Fail`) or may be deleted (`Ignore`) while Holdfast is down. By default `webhook.hookedPods.failurePolicy` decides.
    #[serde(skip_serializing_if = "Option::is_none", deserialize_with = "failure_policy")]
    pub(crate) failure_policy: Option<FailurePolicy>,
    /// Profiles only: the namespaces whose workloads may name this profile. By default all.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) namespace_selector: Option<Selector>,
}

/// Version 0.1.0 cannot read a stored hook that has a field it does not know, so a new field's default is left out.
fn is_true(value: &bool) -> bool {
    *value
}

/// Defines the reader of a field, whose error names the right values. Serde's own would name a Rust type.
macro_rules! readers {
    ($($field:ident: $values:literal,)*) => {$(
        fn $field<'de, D: Deserializer<'de>, T: Deserialize<'de>>(from: D) -> Result<T, D::Error> {
            T::deserialize(from).map_err(|_| de::Error::custom(concat!("must be ", $values)))
        }
    )*};
}

readers! {
    on_timeout: "proceed or hold",
    max_concurrent: "a whole number of pods, 1 or more",
    reasons: "a list of rollout, scaleDown, nodeChange, eviction or delete",
    on_drain: "first, last or skip",
    failure_policy: "Ignore or Fail",
}

impl Default for Hook {
    fn default() -> Self {
        Self {
            mark_pod_not_ready: false,
            delay: Duration::ZERO,
            http: None,
            exec: None,
            dependents: None,
            labels_handler: Labels::default(),
            finalizers_handler: Vec::new(),
            timeout: Duration::from_secs(5 * 60),
            on_timeout: OnTimeout::Proceed,
            max_concurrent: None,
            abandon_after: Duration::from_secs(5 * 60),
            reasons: None,
            order: Vec::new(),
            pre_stop: true,
            replace_first: false,
            idle: None,
            on_drain: OnDrain::Skip,
            remove_after_hook: true,
            failure_policy: None,
            namespace_selector: None,
        }
    }
}

impl Hook {
    /// What the types alone cannot say. A fault is its field and its cause.
    pub(crate) fn check(&self) -> Result<(), (String, String)> {
        for (field, duration) in [("timeout", self.timeout), ("abandonAfter", self.abandon_after)] {
            if duration.is_zero() {
                return Err((field.into(), "must be longer than 0s".into()));
            }
        }
        self.http.as_ref().map_or(Ok(()), HttpHook::check)?;
        self.exec.as_ref().map_or(Ok(()), ExecHook::check)?;
        self.idle.as_ref().map_or(Ok(()), Idle::check)?;
        if self.http.is_some() && self.exec.is_some() {
            return Err(("exec".into(), "a hook has either http or exec, so set the other to null".into()));
        } else if self.idle.is_some() && !self.runs_for(Reason::ScaleDown) {
            return Err(("idle".into(), "needs scaleDown among the reasons".into()));
        }
        if self.reasons.iter().flatten().any(|reason| *reason == Reason::Drain) {
            return Err(("reasons".into(), "onDrain decides whether the hook runs for a drain".into()));
        }
        let mut order = self.order.iter().enumerate();
        if let Some((_, step)) = order.find(|(index, step)| self.order[..*index].contains(step)) {
            return Err(("order".into(), format!("names {step} twice")));
        }
        for (field, selector) in
            [("dependents", &self.dependents), ("namespaceSelector", &self.namespace_selector)]
        {
            if let Some(Err(error)) = selector.as_ref().map(Selector::check) {
                return Err((format!("{field}.{}", error.path), error.to_string()));
            }
        }
        for (key, value) in self.labels_handler.iter() {
            let checked = labels::check_key(key).and_then(|()| labels::check_value(value));
            checked.map_err(|error| ("labelsHandler".into(), error.to_string()))?;
        }
        for finalizer in &self.finalizers_handler {
            labels::check_key(finalizer).map_err(|error| ("finalizersHandler".into(), error.to_string()))?;
        }
        Ok(())
    }

    pub(crate) fn has_call(&self) -> bool {
        self.http.is_some() || self.exec.is_some()
    }

    /// Each with its field.
    pub(crate) fn requests(&self) -> impl Iterator<Item = (&'static str, &HttpHook)> {
        let idle = self.idle.iter().filter_map(|idle| Some(("idle.http", idle.http.as_ref()?)));
        self.http.iter().map(|http| ("http", http)).chain(idle)
    }

    pub(crate) fn commands(&self) -> impl Iterator<Item = (&'static str, &ExecHook)> {
        let idle = self.idle.iter().filter_map(|idle| Some(("idle.exec", idle.exec.as_ref()?)));
        self.exec.iter().map(|exec| ("exec", exec)).chain(idle)
    }

    pub(crate) fn runs_for(&self, reason: Reason) -> bool {
        match reason {
            Reason::Drain => !self.on_drain.is_skip(),
            _ => self.reasons.as_ref().is_none_or(|reasons| reasons.contains(&reason)),
        }
    }

    /// All steps, in the order in which they run.
    pub(crate) fn steps(&self) -> [Step; 4] {
        let mut named = self.order.iter().copied();
        [Step::Delay, Step::Call, Step::Dependents, Step::Handlers]
            .map(|step| self.order.contains(&step).then(|| named.next()).flatten().unwrap_or(step))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema, Display, EnumString)]
pub enum FailurePolicy {
    Ignore,
    Fail,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum OnDrain {
    #[default]
    Skip,
    First,
    Last,
}

impl OnDrain {
    pub(crate) fn is_skip(&self) -> bool {
        *self == Self::Skip
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema, Display)]
#[serde(rename_all = "camelCase")]
#[strum(serialize_all = "camelCase")]
#[schemars(extend("enum" = ["delay", "http", "exec", "dependents", "handlers"]))]
pub enum Step {
    Delay,
    // The call to the pod, of either kind.
    #[serde(rename = "http", alias = "exec")]
    #[strum(to_string = "http")]
    Call,
    Dependents,
    Handlers,
}
