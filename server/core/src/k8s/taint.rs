//! What a node's taints mean to the DaemonSet controller, and to a drainer.

use std::collections::{HashMap, HashSet};

use compact_str::CompactString;
use serde::Deserialize;

use crate::text::lenient;

/// The controller adds tolerations for these to every pod.
const NEVER_EVICTING: [&str; 2] = ["node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"];
const NEVER_BARRING: [&str; 4] = [
    "node.kubernetes.io/disk-pressure",
    "node.kubernetes.io/memory-pressure",
    "node.kubernetes.io/pid-pressure",
    "node.kubernetes.io/unschedulable",
];
/// And for this one to a pod on the host's network.
const NO_NETWORK: &str = "node.kubernetes.io/network-unavailable";

#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize)]
#[serde(default, expecting = "a taint")]
pub(crate) struct Taint {
    #[serde(deserialize_with = "lenient::text")]
    pub(crate) key: CompactString,
    #[serde(deserialize_with = "lenient::text")]
    pub(crate) value: CompactString,
    #[serde(deserialize_with = "lenient::text")]
    pub(crate) effect: CompactString,
}

/// `tolerationSeconds` is left out: the taint eviction controller reads it, and the DaemonSet controller does not.
#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize)]
#[serde(default, expecting = "a toleration")]
pub(crate) struct Toleration {
    /// Empty means every key.
    #[serde(deserialize_with = "lenient::text")]
    pub(crate) key: CompactString,
    /// Empty means `Equal`.
    #[serde(deserialize_with = "lenient::text")]
    pub(crate) operator: CompactString,
    #[serde(deserialize_with = "lenient::text")]
    pub(crate) value: CompactString,
    /// Empty means every effect.
    #[serde(deserialize_with = "lenient::text")]
    pub(crate) effect: CompactString,
}

impl Toleration {
    /// Whether it tolerates the taint `key:NoSchedule`, which has no value.
    pub(crate) fn allows_scheduling_despite(&self, key: &str) -> bool {
        ["", key].contains(&&*self.key)
            && ["", "NoSchedule"].contains(&&*self.effect)
            && self.value.is_empty()
    }
}

/// Whether some `NoExecute` taint is tolerated neither by a DaemonSet's template nor by what its controller adds.
pub(crate) fn evicts_daemon(taints: &[Taint], tolerations: &[Toleration]) -> bool {
    has_untolerated("NoExecute", taints, tolerations, |key| NEVER_EVICTING.contains(&key))
}

/// The same for `NoSchedule`, which leaves a running pod alone but keeps a new one off the node.
pub(crate) fn bars_daemon(taints: &[Taint], tolerations: &[Toleration], is_on_host_network: bool) -> bool {
    let is_added = |key: &str| NEVER_BARRING.contains(&key) || (is_on_host_network && key == NO_NETWORK);
    has_untolerated("NoSchedule", taints, tolerations, is_added)
}

/// Whether the scheduler would keep a pod with these tolerations off the node.
pub(crate) fn bars_pod(taints: &[Taint], tolerations: &[Toleration]) -> bool {
    ["NoSchedule", "NoExecute"]
        .into_iter()
        .any(|effect| has_untolerated(effect, taints, tolerations, |_| false))
}

fn has_untolerated(
    kind: &str,
    taints: &[Taint],
    tolerations: &[Toleration],
    is_added: impl Fn(&str) -> bool,
) -> bool {
    let mut by_key: HashMap<&str, Tolerated<'_>> = HashMap::new();
    for toleration in tolerations.iter().filter(|toleration| ["", kind].contains(&&*toleration.effect)) {
        by_key.entry(&toleration.key).or_default().add(toleration);
    }
    let tolerates = |key: &str, value| by_key.get(key).is_some_and(|tolerated| tolerated.contains(value));
    taints.iter().any(|Taint { key, value, effect }| {
        effect == kind && !is_added(key) && !tolerates(key, value) && !tolerates("", value)
    })
}

/// The values that are tolerated for one key.
#[derive(Default)]
struct Tolerated<'a> {
    all: bool,
    equal: HashSet<&'a str>,
    above: Option<i64>,
    below: Option<i64>,
}

impl<'a> Tolerated<'a> {
    fn add(&mut self, Toleration { operator, value, .. }: &'a Toleration) {
        match operator.as_str() {
            "Exists" => self.all = true,
            "" | "Equal" => self.equal.extend([value.as_str()]),
            // The API server accepts these two only where TaintTolerationComparisonOperators is on.
            "Gt" => self.above = self.above.into_iter().chain(integer(value)).min(),
            "Lt" => self.below = self.below.into_iter().chain(integer(value)).max(),
            _ => {}
        }
    }

    fn contains(&self, value: &str) -> bool {
        self.all
            || self.equal.contains(value)
            || integer(value).is_some_and(|number| {
                self.above.is_some_and(|bound| number > bound)
                    || self.below.is_some_and(|bound| number < bound)
            })
    }
}

/// Unlike node affinity, tolerations compare only integers with no plus sign or leading zero.
fn integer(text: &str) -> Option<i64> {
    text.parse().ok().filter(|number: &i64| number.to_string() == text)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    fn evicts(taints: Value, tolerations: Value) -> bool {
        evicts_daemon(&from_value::<Vec<_>>(taints).unwrap(), &from_value::<Vec<_>>(tolerations).unwrap())
    }

    #[test]
    fn only_no_execute_evicts_and_the_controller_tolerates_two_keys() {
        for (key, effect, expected) in [
            ("drain", "NoExecute", true),
            ("drain", "NoSchedule", false),
            ("drain", "PreferNoSchedule", false),
            ("node.kubernetes.io/not-ready", "NoExecute", false),
            ("node.kubernetes.io/unreachable", "NoExecute", false),
            ("node.kubernetes.io/disk-pressure", "NoExecute", true),
            ("node.kubernetes.io/out-of-service", "NoExecute", true),
        ] {
            let taints = json!([{"key": key, "value": null, "effect": effect}]);
            assert_eq!(evicts(taints, json!([])), expected, "{key}:{effect}");
        }
    }

    #[test]
    fn tolerations_match_by_key_value_and_effect() {
        for (toleration, tolerated) in [
            (json!({"operator": "Exists"}), true),
            (json!({"operator": "Exists", "effect": "NoSchedule"}), false),
            (
                json!({"key": "tier", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 0}),
                true,
            ),
            (json!({"key": "other", "operator": "Exists"}), false),
            (json!({"key": "tier", "value": 5, "operator": null}), true),
            (json!({"key": "tier", "value": "5", "operator": "Equal"}), true),
            (json!({"key": "tier", "value": "6"}), false),
            (json!({"key": "tier"}), false),
            (json!({"key": "tier", "operator": "exists"}), false),
            (json!({"key": "tier", "operator": "Gt", "value": "4"}), true),
            (json!({"key": "tier", "operator": "Gt", "value": "5"}), false),
            (json!({"key": "tier", "operator": "Lt", "value": "6"}), true),
            (json!({"key": "tier", "operator": "Lt", "value": "06"}), false),
        ] {
            let taints = json!([{"key": "tier", "value": "5", "effect": "NoExecute"}]);
            assert_eq!(evicts(taints, json!([toleration])), !tolerated, "{toleration}");
        }
    }

    #[test]
    fn every_taint_must_be_tolerated() {
        let taints = json!([{"key": "a", "effect": "NoExecute"}, {"key": "b", "effect": "NoExecute"}]);
        assert!(evicts(taints.clone(), json!([{"key": "a"}])));
        assert!(!evicts(taints, json!([{"key": "b"}, {"key": "a"}])));
    }
}
