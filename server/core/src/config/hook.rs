//! A preDelete hook, as profiles and the annotations on a DaemonSet spell it.

use std::num::NonZeroU32;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::IntoStaticStr;

use crate::k8s::labels::{self, Labels};
use crate::k8s::object::PortRef;
use crate::k8s::selector::Selector;
use crate::text::Duration;

/// What happens before a pod is removed, in the order of these fields.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Hook {
    /// Step 1: take the pod out of its Services.
    pub mark_pod_not_ready: bool,
    /// Step 2: wait this long.
    pub delay: Duration,
    /// Step 3: ask the pod until it answers 200 or 204.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub http: Option<HttpHook>,
    /// Step 4: wait until no pod that this selects still runs on the node.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dependents: Option<Selector>,
    /// Step 5: wait until the pod has none of these labels with these values.
    #[serde(skip_serializing_if = "Labels::is_empty")]
    pub labels_handler: Labels,
    /// Step 5: wait until the pod has none of these finalizers.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub finalizers_handler: Vec<String>,
    /// The hook's deadline, counted from its start.
    pub timeout: Duration,
    /// At the deadline: `proceed`, or `hold` on and raise an alert.
    pub on_timeout: OnTimeout,
    /// How many of a DaemonSet's pods may prepare at once. By default its `maxUnavailable` or `maxSurge`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_concurrent: Option<NonZeroU32>,
    /// How long a request may wait for its turn, or a finished hook for its caller.
    pub abandon_after: Duration,
}

impl Default for Hook {
    fn default() -> Self {
        Self {
            mark_pod_not_ready: false,
            delay: Duration::ZERO,
            http: None,
            dependents: None,
            labels_handler: Labels::default(),
            finalizers_handler: Vec::new(),
            timeout: Duration::from_secs(5 * 60),
            on_timeout: OnTimeout::Proceed,
            max_concurrent: None,
            abandon_after: Duration::from_secs(5 * 60),
        }
    }
}

impl Hook {
    /// What the types alone cannot say. A fault is its field and its cause.
    pub(crate) fn check(&self) -> Result<(), (String, String)> {
        for (field, duration) in self.deadlines() {
            if duration.is_zero() {
                return Err((field.into(), "must be longer than 0s".into()));
            }
        }
        if let Some(port) = self.http.as_ref().map(|http| &http.port).filter(|port| !port.is_valid()) {
            return Err(("http.port".into(), format!("{port} is neither 1 to 65535 nor a port's name")));
        }
        if let Some(Err(error)) = self.dependents.as_ref().map(Selector::check) {
            return Err((format!("dependents.{}", error.path), error.to_string()));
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

    /// The fields that bound how long a pod is held.
    pub(crate) fn deadlines(&self) -> [(&'static str, Duration); 2] {
        [("timeout", self.timeout), ("abandonAfter", self.abandon_after)]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum OnTimeout {
    Proceed,
    Hold,
}

/// A request to the pod's own IP.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HttpHook {
    /// The number or name of a TCP port that the pod declares.
    pub port: PortRef,
    /// The path, with its query if any.
    #[serde(default = "root")]
    pub path: String,
    /// `GET`, `POST`, `PUT` or `DELETE`.
    #[serde(default)]
    pub method: Method,
    /// `HTTP` or `HTTPS`. As with the kubelet's probes, the pod's certificate is not verified.
    #[serde(default)]
    pub scheme: Scheme,
}

fn root() -> String {
    "/".into()
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema, IntoStaticStr)]
#[serde(rename_all = "UPPERCASE")]
#[strum(serialize_all = "UPPERCASE")]
pub enum Method {
    #[default]
    #[serde(alias = "get")]
    Get,
    #[serde(alias = "post")]
    Post,
    #[serde(alias = "put")]
    Put,
    #[serde(alias = "delete")]
    Delete,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum Scheme {
    #[default]
    #[serde(alias = "http")]
    Http,
    #[serde(alias = "https")]
    Https,
}
