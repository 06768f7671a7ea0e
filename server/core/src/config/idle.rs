//! How a scale-down tells the idle pods.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{ExecHook, HttpHook};

/// One of `http` and `exec`, with no `cancel`. Success means idle.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a map such as {http: {port: admin, path: /idle}}")]
pub struct Idle {
    /// A request, to which an idle pod answers 200 or 204.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) http: Option<HttpHook>,
    /// A command, which exits 0 in an idle pod.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) exec: Option<ExecHook>,
}

impl Idle {
    /// A fault is its field and its cause.
    pub(crate) fn check(&self) -> Result<(), (String, String)> {
        let checked = match (&self.http, &self.exec) {
            (Some(http @ HttpHook { cancel: None, .. }), None) => http.check(),
            (None, Some(exec @ ExecHook { cancel: None, .. })) => exec.check(),
            _ => return Err(("idle".into(), "needs either http or exec, with no cancel".into())),
        };
        checked.map_err(|(field, cause)| (format!("idle.{field}"), cause))
    }
}
