//! Reading what the replicas have written into the webhook configurations.

use serde_json::{Value, json};

use crate::Object;

pub(super) fn have_ca_bundles(configuration: &Object) -> bool {
    configuration.items("/webhooks").iter().all(|entry| entry["clientConfig"]["caBundle"].is_string())
}

/// Whether each standby entry is switched off, and `effects` has a copy of each as it now is.
pub(super) fn has_copies_in_force(chart: &Object, effects: &Object) -> bool {
    let is_off = |condition: &Value| condition["expression"] == "false";
    let mut expected = Vec::new();
    for entry in chart.items("/webhooks").iter().cloned().map(Object) {
        let Some(name) = entry.text("/name").strip_prefix("standby.") else { continue };
        let (off, own): (Vec<_>, Vec<_>) = entry.items("/matchConditions").iter().partition(|it| is_off(it));
        if off.is_empty() {
            return false;
        }
        expected.push(without_url(&entry).with(json!({"name": name, "matchConditions": own})));
    }
    expected == Vec::from_iter(effects.items("/webhooks").iter().map(without_url))
}

fn without_url(entry: &Value) -> Object {
    Object(entry.clone()).with(json!({"clientConfig": {"url": null}}))
}

pub(super) fn guarded_namespaces(chart: &Object) -> Vec<String> {
    let entry =
        chart.items("/webhooks").iter().find(|entry| entry["name"] == "guarded-evictions.holdfast.dev");
    let entry = entry.filter(|entry| entry["rules"].is_array());
    let names = entry.map(|entry| entry["namespaceSelector"]["matchExpressions"][0]["values"].clone());
    names.and_then(|names| serde_json::from_value(names).ok()).unwrap_or_default()
}
