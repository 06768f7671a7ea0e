//! Which entries get a secret path, and how their originals are switched off.

use serde_json::{Value, json};

use super::secrets::Secret;
use crate::configuration::Entry;

/// The chart gives this prefix to each entry whose reviews need proof. `_proof.tpl` has its half.
const STANDBY: &str = "standby.";
/// The match condition, always false, that switches a standby entry off.
const REPLACED: &str = "replaced-by-its-copy";

/// What `NAME-effects` should hold: a copy of each standby entry, with the secret at the end of its path.
pub(super) fn copies(chart_entries: &[Entry], secret: &Secret) -> Vec<Entry> {
    let copy = |standby: &Entry| {
        let mut copy = standby.clone();
        copy.name = name_of_copy(standby)?.to_owned();
        copy.match_conditions.retain(|condition| condition.name != REPLACED);
        let client = &mut copy.client_config;
        let address = client.service.as_mut().map_or(client.url.as_mut(), |service| service.path.as_mut())?;
        *address = format!("{address}/{}", secret.as_str());
        Some(copy)
    };
    chart_entries.iter().filter_map(copy).collect()
}

/// `None` unless this is a standby entry. Under `Fail`, a call that fails shows its URL to the caller.
fn name_of_copy(entry: &Entry) -> Option<&str> {
    entry.name.strip_prefix(STANDBY).filter(|_| entry.fails_open())
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Standby {
    On,
    Off,
}

/// The `webhooks` of a strategic merge patch that switches all standby entries. `None` if they are so already.
pub(super) fn switch(chart_entries: &[Entry], wanted: Standby) -> Option<Vec<Value>> {
    let change = |entry: &Entry| {
        let is_off = entry.match_conditions.iter().any(|condition| condition.name == REPLACED);
        let condition = match (wanted, name_of_copy(entry)) {
            (Standby::Off, Some(_)) if !is_off => json!({"name": REPLACED, "expression": "false"}),
            (Standby::On, Some(_)) if is_off => json!({"name": REPLACED, "$patch": "delete"}),
            (Standby::Off, None) if is_left_from_an_upgrade(entry, chart_entries) => {
                return Some(json!({"name": entry.name, "$patch": "delete"}));
            }
            _ => return None,
        };
        Some(json!({"name": entry.name, "matchConditions": [condition]}))
    };
    // A strategic merge may reorder a list of which it names only a part, and mutating entries run in order.
    let patch = |entry: &Entry| change(entry).unwrap_or_else(|| json!({"name": entry.name}));
    let has_changes = chart_entries.iter().any(|entry| change(entry).is_some());
    has_changes.then(|| chart_entries.iter().map(patch).collect())
}

/// The upgrade from 0.1.0 keeps each entry `X` that fails open beside its new `standby.X`.
fn is_left_from_an_upgrade(entry: &Entry, chart_entries: &[Entry]) -> bool {
    entry.fails_open() && chart_entries.iter().any(|standby| name_of_copy(standby) == Some(&entry.name))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entry(name: &str, policy: &str, client: Value, conditions: &[&str]) -> Entry {
        let conditions = conditions.iter().map(|name| json!({"name": name, "expression": "false"}));
        serde_json::from_value(json!({
            "name": name, "failurePolicy": policy, "clientConfig": client,
            "matchConditions": Vec::from_iter(conditions), "aLaterField": 1,
        }))
        .unwrap()
    }

    fn service(path: &str) -> Value {
        json!({"service": {"name": "holdfast", "namespace": "holdfast", "path": path}, "caBundle": "QUJD"})
    }

    #[test]
    fn only_standby_entries_that_fail_open_are_copied_and_nothing_but_name_and_path_differ() {
        let secret = serde_json::from_value(json!("5ec")).unwrap();
        let chart = [
            entry("evictions", "Fail", service("/validate"), &[]),
            entry("keys", "Ignore", service("/keys"), &[]),
            entry("standby.edited-by-hand", "Fail", service("/validate"), &[]),
            entry("standby.evictions", "Ignore", service("/validate"), &[REPLACED, "own"]),
            entry("standby.drains", "Ignore", json!({"url": "https://localhost/base/mutate"}), &[]),
        ];
        let expected = [
            entry("evictions", "Ignore", service("/validate/5ec"), &["own"]),
            entry("drains", "Ignore", json!({"url": "https://localhost/base/mutate/5ec"}), &[]),
        ];
        assert_eq!(copies(&chart, &secret), expected);
        assert_eq!(json!(expected[0])["aLaterField"], 1);
    }

    #[test]
    fn a_switch_changes_only_the_standby_entries_that_differ() {
        let other = entry("keys", "Ignore", service("/keys"), &[]);
        let on = entry("standby.on", "Ignore", service("/validate"), &["own"]);
        let off = entry("standby.off", "Ignore", service("/validate"), &[REPLACED]);
        let changed = |entries: &[&Entry], wanted| {
            let patch = switch(&Vec::from_iter(entries.iter().copied().cloned()), wanted)?;
            Some(Vec::from_iter(patch.iter().map(|entry| entry["matchConditions"].is_array())))
        };

        assert_eq!(changed(&[&other, &on, &off], Standby::Off), Some(vec![false, true, false]));
        assert_eq!(changed(&[&other, &on, &off], Standby::On), Some(vec![false, false, true]));
        assert_eq!(changed(&[&other, &off], Standby::Off), None);
        assert_eq!(changed(&[&other, &on], Standby::On), None);
    }

    #[test]
    fn the_entry_that_a_standby_entry_replaced_goes_with_the_switch_unless_it_fails_closed() {
        let standby = entry("standby.evictions", "Ignore", service("/validate"), &[REPLACED]);
        let beside = |policy| [standby.clone(), entry("evictions", policy, service("/validate"), &[])];

        let patch = switch(&beside("Ignore"), Standby::Off).unwrap();
        assert_eq!(patch[1], json!({"name": "evictions", "$patch": "delete"}));
        assert_eq!(switch(&beside("Ignore"), Standby::On).unwrap()[1], json!({"name": "evictions"}));
        assert_eq!(switch(&beside("Fail"), Standby::Off), None);
    }
}
