//! A hook's HTTP step.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::IntoStaticStr;

use crate::k8s::labels::Labels;
use crate::k8s::object::PortRef;
use crate::text::Quoted;

/// The headers that Holdfast sets besides `Holdfast-*`, and those that say where a request ends.
const OWN_HEADERS: [&str; 9] = [
    "connection",
    "content-length",
    "expect",
    "host",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
    "user-agent",
];

/// A request to the pod's own IP.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct HttpHook {
    /// The number or name of a TCP port that the pod declares.
    pub(crate) port: PortRef,
    /// The path, with its query if any.
    #[serde(default = "root")]
    pub(crate) path: String,
    /// `GET`, `POST`, `PUT` or `DELETE`.
    #[serde(default)]
    pub(crate) method: Method,
    /// `HTTP` or `HTTPS`. As with the kubelet's probes, the pod's certificate is not verified.
    #[serde(default)]
    pub(crate) scheme: Scheme,
    /// More headers. Holdfast adds `Holdfast-Reason`, `Holdfast-Pod` and `Holdfast-Deadline`.
    #[serde(default, skip_serializing_if = "Labels::is_empty")]
    pub(crate) headers: Labels,
    /// A request to the same port, made if the pod goes back in service after this step has begun.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) cancel: Option<HttpCancel>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a map such as {path: /resume, method: POST}")]
pub(crate) struct HttpCancel {
    /// The path, with its query if any.
    pub(crate) path: String,
    /// `GET`, `POST`, `PUT` or `DELETE`.
    #[serde(default)]
    pub(crate) method: Method,
}

impl HttpHook {
    /// A fault is its field and its cause.
    pub(crate) fn check(&self) -> Result<(), (String, String)> {
        if !self.port.is_valid() {
            return Err((
                "http.port".into(),
                format!("{} is neither 1 to 65535 nor a port's name", self.port),
            ));
        }
        let is_in_a_name = |c: char| c.is_ascii_alphanumeric() || "!#$%&'*+-.^_`|~".contains(c);
        for (name, value) in self.headers.iter() {
            let lower = name.to_ascii_lowercase();
            let fault = if name.is_empty() || !name.chars().all(is_in_a_name) {
                "is not a header's name"
            } else if lower.starts_with("holdfast-") || OWN_HEADERS.contains(&lower.as_str()) {
                "is Holdfast's to set"
            } else if value.chars().any(|c| c.is_ascii_control()) {
                "has a line break or another control character in its value"
            } else {
                continue;
            };
            return Err(("http.headers".into(), format!("{} {fault}", Quoted(name))));
        }
        Ok(())
    }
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
