//! Keeps the list of namespaces in the webhook entry that makes their evictions fail while Holdfast is down.

use std::collections::BTreeSet;
use std::time::Duration;

use holdfast_core::engine::Context;
use holdfast_core::facts::{Answers, WatchKind, consult};
use holdfast_core::k8s::names::{EVICTIONS, OPEN, kubernetes::NAMESPACE_NAME};
use holdfast_core::k8s::object::Pod;
use holdfast_core::rules::guarded_namespaces;
use k8s_openapi::api::admissionregistration::v1::ValidatingWebhookConfiguration;
use kube::api::{Api, ApiResource, DynamicObject, Patch, PatchParams};
use serde_json::{Value, json};
use tokio::sync::{broadcast, watch};
use tokio::time::{sleep, timeout};
use tracing::{info, warn};

use super::replica::Leader;
use crate::client::Error;
use crate::cluster::Change;
use crate::retry::Backoff;

/// The chart renders it under `webhook.evictions.failurePolicy: Guarded`, with no selector and no rules.
const ENTRY: &str = "guarded-evictions.holdfast.dev";
/// Each write has every API server load all of Holdfast's entries again. So a namespace is added at once, but
/// taken off only this often, and writes are never closer than [`PAUSE_AFTER_A_WRITE`].
const SWEEP: Duration = Duration::from_secs(30);
const PAUSE_AFTER_A_WRITE: Duration = Duration::from_millis(500);

/// The chart's ValidatingWebhookConfiguration.
#[derive(Clone)]
pub struct ChartConfiguration {
    pub name: String,
    /// Signals each change to it, as when Helm makes the entry anew.
    pub changes: watch::Receiver<()>,
}

pub(super) async fn run(leader: &Leader, mut configuration: ChartConfiguration) {
    let mut changes = leader.cluster.changes.subscribe();
    let (mut written, mut backoff) = (None, Backoff::default());
    loop {
        let wanted = with_context(leader, guarded_namespaces::all);
        if written.as_ref() != Some(&wanted) {
            configuration.changes.mark_unchanged();
            match write(leader, &configuration.name, &wanted).await {
                Ok(()) => backoff.reset(),
                Err(error) => {
                    if !error.is_conflict() {
                        warn!(%error, "cannot write the namespaces whose evictions fail closed");
                    }
                    sleep(backoff.fail()).await;
                    continue;
                }
            }
            sleep(PAUSE_AFTER_A_WRITE).await;
        }
        written = tokio::select! {
            _ = timeout(SWEEP, new_namespace(leader, &mut changes, &wanted)) => Some(wanted),
            Ok(()) = configuration.changes.changed() => None,
        };
    }
}

/// Returns once a pod may guard a namespace that is not `listed`.
async fn new_namespace(
    leader: &Leader,
    changes: &mut broadcast::Receiver<Change>,
    listed: &BTreeSet<String>,
) {
    let is_new = |pod: &Pod| {
        !listed.contains(&*pod.meta.namespace)
            && with_context(leader, |cx| guarded_namespaces::guards_its_namespace(pod, cx))
    };
    while let Ok(Change { feed, new, .. }) = changes.recv().await {
        if feed == WatchKind::Namespaces || new.as_ref().and_then(|object| object.view()).is_some_and(is_new)
        {
            return;
        }
    }
}

/// From the cache alone. What that lacks counts as guarded.
fn with_context<T>(leader: &Leader, rule: impl FnOnce(Context<'_>) -> T) -> T {
    leader.cluster.with_cache(|cache| consult(cache, &Answers::new(), |facts| rule(leader.context(facts))).0)
}

/// Writes nothing if the entry is right already, or the chart has not rendered it.
async fn write(leader: &Leader, name: &str, namespaces: &BTreeSet<String>) -> Result<(), Error> {
    let resource = ApiResource::erase::<ValidatingWebhookConfiguration>(&());
    let api = Api::<DynamicObject>::all_with(leader.cluster.api.kube(), &resource);
    let Some(stored) = api.get_opt(name).await? else { return Ok(()) };
    let entries = stored.data["webhooks"].as_array().map_or(&[][..], Vec::as_slice);
    let Some(position) = entries.iter().position(|entry| entry["name"] == ENTRY) else { return Ok(()) };

    let fields = fields_for(namespaces);
    if fields.iter().all(|(field, value)| entries[position][field] == *value) {
        return Ok(());
    }
    let set = |path: String, value: Value| json!({"op": "add", "path": path, "value": value});
    let condition = set("/metadata/resourceVersion".into(), json!(stored.metadata.resource_version));
    let edits = fields.map(|(field, value)| set(format!("/webhooks/{position}/{field}"), value));
    let patch =
        serde_json::from_value([condition].into_iter().chain(edits).collect()).map_err(Error::unreadable)?;
    let params = PatchParams { field_manager: Some("holdfast".into()), ..PatchParams::default() };
    api.patch(name, &params, &Patch::<()>::Json(patch)).await?;
    info!(count = namespaces.len(), "wrote the namespaces whose evictions fail closed");
    Ok(())
}

/// A selector cannot have an empty list, so with no namespace the entry gets no rules.
fn fields_for(namespaces: &BTreeSet<String>) -> [(&'static str, Value); 2] {
    if namespaces.is_empty() {
        return [("namespaceSelector", json!({})), ("rules", Value::Null)];
    }
    let selector = json!({"matchExpressions": [
        {"key": NAMESPACE_NAME, "operator": "In", "values": namespaces},
        {"key": EVICTIONS, "operator": "NotIn", "values": [OPEN]},
    ]});
    let rule = json!({
        "operations": ["CREATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods/eviction"],
        "scope": "Namespaced",
    });
    [("namespaceSelector", selector), ("rules", json!([rule]))]
}
