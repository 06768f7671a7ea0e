//! The API server's own record of who wrote what.

use serde_json::{Value, json};

use crate::Object;

pub(super) const LOG: &str = "audit.log";

pub(super) fn policy() -> Value {
    let verbs = ["create", "update", "patch", "delete", "deletecollection"];
    json!({
        "apiVersion": "audit.k8s.io/v1", "kind": "Policy", "omitStages": ["RequestReceived"], "omitManagedFields": true,
        "rules": [
            {"level": "None", "users": ["system:apiserver"]},
            {"level": "Request", "verbs": verbs, "resources": [{"group": "", "resources": ["pods", "pods/*"]}]},
            {"level": "Metadata", "verbs": verbs},
        ],
    })
}

/// A request to change something, whether or not it succeeded.
#[derive(Clone, Debug)]
pub struct Write {
    pub user: String,
    /// `create`, `update`, `patch`, `delete` or `deletecollection`.
    pub verb: String,
    /// Such as `pods` or `pods/eviction`.
    pub resource: String,
    pub namespace: String,
    pub name: String,
    pub code: u16,
    pub dry_run: bool,
    /// What was sent, for pods only.
    pub body: Value,
    /// The audit annotations, among them those of webhooks.
    pub annotations: Value,
}

impl Write {
    pub(super) fn parse(line: &str) -> Option<Self> {
        let entry = Object(serde_json::from_str(line).ok()?);
        let user = entry["impersonatedUser"]["username"].as_str().unwrap_or(entry.text("/user/username"));
        let resource = [entry.text("/objectRef/resource"), entry.text("/objectRef/subresource")].join("/");
        Some(Self {
            user: user.to_owned(),
            verb: entry.text("/verb").to_owned(),
            resource: resource.trim_end_matches('/').to_owned(),
            namespace: entry.text("/objectRef/namespace").to_owned(),
            name: entry.text("/objectRef/name").to_owned(),
            code: entry["responseStatus"]["code"].as_u64()?.try_into().ok()?,
            dry_run: entry.text("/requestURI").contains("dryRun=All")
                || !entry.items("/requestObject/dryRun").is_empty()
                || !entry.items("/requestObject/deleteOptions/dryRun").is_empty(),
            body: entry["requestObject"].clone(),
            annotations: entry["annotations"].clone(),
        })
    }
}
