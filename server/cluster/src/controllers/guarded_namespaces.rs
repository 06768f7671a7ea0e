//! Keeps the list of namespaces in the webhook entry that makes their evictions fail while Holdfast is down.
//!
//! Every replica adds to it, so that no namespace waits for an election. Only the leader takes one off.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use holdfast_core::engine::Context;
use holdfast_core::facts::{Answers, Feed, WatchKind, consult};
use holdfast_core::k8s::names::{EVICTIONS, OPEN, kubernetes::NAMESPACE_NAME};
use holdfast_core::k8s::object::Pod;
use holdfast_core::rules::guarded_namespaces;
use jiff::Timestamp;
use k8s_openapi::api::admissionregistration::v1::ValidatingWebhookConfiguration;
use kube::api::{Api, ApiResource, DynamicObject, Patch, PatchParams};
use serde_json::{Value, json};
use tokio::sync::{broadcast, watch};
use tokio::time::{Instant, sleep, timeout};
use tracing::{info, warn};

use super::replica::Replica;
use crate::changes::Change;
use crate::client::Error;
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

/// What one replica wants of the list.
#[derive(PartialEq)]
struct Wanted {
    namespaces: BTreeSet<String>,
    removes_others: bool,
}

pub(super) async fn run(replica: &Replica, mut configuration: ChartConfiguration) {
    let (mut changes, mut config) = (replica.cluster.changes.subscribe(), replica.config.clone());
    let (mut written, mut backoff) = (None, Backoff::default());
    // Replicas whose configs or caches differ would otherwise undo each other's writes with no pause.
    let mut next_removal = Instant::now();
    loop {
        let namespaces = with_context(replica, guarded_namespaces::all);
        let wanted =
            Wanted { namespaces, removes_others: replica.is_leading() && next_removal <= Instant::now() };
        if written.as_ref() != Some(&wanted) {
            configuration.changes.mark_unchanged();
            match write(replica, &configuration.name, &wanted).await {
                Ok(removed) => {
                    backoff.reset();
                    if removed > 0 {
                        next_removal = Instant::now() + SWEEP;
                    }
                }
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
            _ = timeout(SWEEP, new_namespace(replica, &mut changes, &wanted.namespaces)) => Some(wanted),
            Ok(()) = config.changed() => Some(wanted),
            Ok(()) = configuration.changes.changed() => None,
        };
    }
}

/// Returns once a pod may guard a namespace that is not `listed`.
async fn new_namespace(
    replica: &Replica,
    changes: &mut broadcast::Receiver<Change>,
    listed: &BTreeSet<String>,
) {
    let is_new = |pod: &Pod| {
        !listed.contains(&*pod.meta.namespace)
            && with_context(replica, |cx| guarded_namespaces::guards_its_namespace(pod, cx))
    };
    while let Ok(Change { feed, old, new }) = changes.recv().await {
        // A namespace's labels decide whether its pods may protect themselves.
        let is_relabelled = feed == Feed::Kind(WatchKind::Namespaces) && old.is_some() && new.is_some();
        let pod = new.as_ref().filter(|_| matches!(feed, Feed::Kind(_))).and_then(|object| object.view());
        if is_relabelled || pod.is_some_and(is_new) {
            return;
        }
    }
}

/// From the cache alone. What that lacks counts as guarded.
fn with_context<T>(replica: &Replica, rule: impl FnOnce(Context<'_>) -> T) -> T {
    let (config, identity) = (Arc::clone(&replica.config.borrow()), &replica.identity);
    replica.cluster.with_cache(|cache| {
        let now = Timestamp::now();
        consult(cache, &Answers::new(), |facts| rule(Context { config: &config, identity, facts, now })).0
    })
}

/// Returns how many namespaces it took off. Writes nothing if the entry is right already, or the chart has not rendered it.
async fn write(replica: &Replica, name: &str, wanted: &Wanted) -> Result<usize, Error> {
    let resource = ApiResource::erase::<ValidatingWebhookConfiguration>(&());
    let api = Api::<DynamicObject>::all_with(replica.cluster.api.kube(), &resource);
    let Some(stored) = api.get_opt(name).await? else { return Ok(0) };
    let entries = stored.data["webhooks"].as_array().map_or(&[][..], Vec::as_slice);
    let Some(position) = entries.iter().position(|entry| entry["name"] == ENTRY) else { return Ok(0) };

    let listed = listed_in(&entries[position]).unwrap_or_default();
    let mut namespaces = wanted.namespaces.clone();
    if !wanted.removes_others {
        namespaces.extend(listed.iter().cloned());
    }
    let fields = fields_for(&namespaces, &entries[position]);
    if fields.iter().all(|(field, value)| entries[position][field] == *value) {
        return Ok(0);
    }
    let set = |path: String, value: Value| json!({"op": "add", "path": path, "value": value});
    let condition = set("/metadata/resourceVersion".into(), json!(stored.metadata.resource_version));
    let edits = fields.map(|(field, value)| set(format!("/webhooks/{position}/{field}"), value));
    let patch =
        serde_json::from_value([condition].into_iter().chain(edits).collect()).map_err(Error::unreadable)?;
    let params = PatchParams { field_manager: Some("holdfast".into()), ..PatchParams::default() };
    api.patch(name, &params, &Patch::<()>::Json(patch)).await?;
    info!(count = namespaces.len(), "wrote the namespaces whose evictions fail closed");
    Ok(listed.iter().filter(|namespace| !namespaces.contains(*namespace)).count())
}

/// The entry keeps its last selector while it has no rules, and that then lists nothing.
fn listed_in(entry: &Value) -> Option<Vec<String>> {
    let terms =
        entry["namespaceSelector"]["matchExpressions"].as_array().filter(|_| entry["rules"].is_array())?;
    let list = terms.iter().find(|term| term["key"] == NAMESPACE_NAME && term["operator"] == "In")?;
    serde_json::from_value(list["values"].clone()).ok()
}

/// A selector cannot have an empty list, so with no namespace the entry gets no rules.
fn fields_for(namespaces: &BTreeSet<String>, stored: &Value) -> [(&'static str, Value); 2] {
    if namespaces.is_empty() {
        return [("namespaceSelector", stored["namespaceSelector"].clone()), ("rules", Value::Null)];
    }
    let own_terms = [
        json!({"key": NAMESPACE_NAME, "operator": "In", "values": namespaces}),
        json!({"key": EVICTIONS, "operator": "NotIn", "values": [OPEN]}),
    ];
    // Some providers add terms of their own to every webhook, and would add them again.
    let stored_terms = stored["namespaceSelector"]["matchExpressions"].as_array().into_iter().flatten();
    let is_own = |term: &Value| {
        own_terms.iter().any(|own| own["key"] == term["key"] && own["operator"] == term["operator"])
    };
    let terms = Vec::from_iter(own_terms.iter().chain(stored_terms.filter(|term| !is_own(term))));
    let selector = json!({"matchExpressions": terms});
    let rule = json!({
        "operations": ["CREATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods/eviction"],
        "scope": "Namespaced",
    });
    [("namespaceSelector", selector), ("rules", json!([rule]))]
}
