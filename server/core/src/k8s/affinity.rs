//! Where a pod may run, by the rules that the scheduler, the kubelet and the DaemonSet controller share.

mod term;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::fmt;

use serde::Deserialize;

use self::term::Term;
use crate::k8s::labels::{self, Labels};
use crate::text::{lenient, one_line};

const MAX_DESCRIPTION: usize = 256;

/// The part of a pod's `spec.affinity` that can rule a node out by its name or labels.
#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize)]
#[serde(from = "Option<PodAffinity>")]
pub(crate) struct Affinity {
    /// A node must match one of these. So no terms admit no node, whereas `None` admits all.
    required: Option<Box<[Term]>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "an affinity")]
struct PodAffinity {
    node_affinity: Option<NodeAffinity>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "a node affinity")]
struct NodeAffinity {
    required_during_scheduling_ignored_during_execution: Option<NodeSelector>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "a map with nodeSelectorTerms")]
struct NodeSelector {
    #[serde(default, deserialize_with = "lenient::items")]
    node_selector_terms: Box<[Term]>,
}

impl From<Option<PodAffinity>> for Affinity {
    fn from(affinity: Option<PodAffinity>) -> Self {
        let selector =
            affinity.and_then(|pod| pod.node_affinity?.required_during_scheduling_ignored_during_execution);
        Self { required: selector.map(|selector| selector.node_selector_terms) }
    }
}

/// A pod's `nodeSelector` and required node affinity. The default admits every node.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Placement {
    node_selector: Labels,
    affinity: Affinity,
}

/// What a node fails to meet. Displays like `nodeSelector disk=ssd`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Mismatch {
    description: String,
    remedy: Option<String>,
}

impl Placement {
    pub(crate) fn new(node_selector: Labels, affinity: Option<Affinity>) -> Self {
        Self { node_selector, affinity: affinity.unwrap_or_default() }
    }

    /// Why the pod may not run on this node, or `None` if it may.
    pub fn mismatch(&self, node_name: &str, labels: &Labels) -> Option<Mismatch> {
        (!self.matches(node_name, labels)).then(|| Mismatch {
            description: one_line(&self.describe(node_name, labels), MAX_DESCRIPTION).into_owned(),
            remedy: self.remedy(node_name, labels),
        })
    }

    fn matches(&self, node_name: &str, labels: &Labels) -> bool {
        self.unmet_pairs(labels).next().is_none() && self.affinity_matches(node_name, labels)
    }

    fn affinity_matches(&self, node_name: &str, labels: &Labels) -> bool {
        self.affinity.required.is_none() || self.terms().any(|term| term.matches(node_name, labels))
    }

    fn terms(&self) -> impl Iterator<Item = &Term> {
        self.affinity.required.iter().flatten()
    }

    fn unmet_pairs<'a>(&'a self, labels: &'a Labels) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.node_selector.iter().filter(|&(key, value)| labels.get(key) != Some(value))
    }

    fn describe(&self, node_name: &str, labels: &Labels) -> String {
        let mut parts = Vec::new();
        let pairs: Vec<_> = self.unmet_pairs(labels).map(|(key, value)| format!("{key}={value}")).collect();
        if !pairs.is_empty() {
            parts.push(format!("nodeSelector {}", pairs.join(",")));
        }
        if !self.affinity_matches(node_name, labels) {
            let terms: Vec<_> = self.terms().map(|term| term.describe(node_name, labels)).collect();
            let terms = if terms.is_empty() { "with no terms".to_owned() } else { terms.join(" or ") };
            parts.push(format!("required node affinity {terms}"));
        }
        parts.join(" and ")
    }

    /// Meets the `nodeSelector`, and then the term that takes the fewest changes.
    fn remedy(&self, node_name: &str, labels: &Labels) -> Option<String> {
        let selected: Labels = labels.iter().chain(self.node_selector.iter()).collect();
        let for_term =
            self.terms().filter_map(|term| term.changes(node_name, &selected)).min_by_key(Vec::len);
        let changes: BTreeMap<&str, Option<&str>> = self
            .unmet_pairs(labels)
            .map(|(key, value)| (key, Some(value)))
            .chain(for_term.iter().flatten().map(|(key, value)| (*key, value.as_deref())))
            .collect();

        // Requirements on one key can contradict each other, so try the changes before offering them.
        let kept = labels.iter().filter(|(key, _)| !changes.contains_key(key));
        let mended = kept.chain(changes.iter().filter_map(|(&key, &value)| Some((key, value?)))).collect();
        if !self.matches(node_name, &mended) {
            return None;
        }
        let arguments: Option<Vec<_>> =
            changes.into_iter().map(|(key, value)| argument(key, value)).collect();
        Some(arguments?.join(" "))
    }
}

/// Only a valid label becomes an argument, so that it is safe to paste into a shell.
fn argument(key: &str, value: Option<&str>) -> Option<String> {
    labels::check_key(key).ok()?;
    match value {
        Some(value) => labels::check_value(value).ok().map(|()| format!("{key}={value}")),
        None => Some(format!("{key}-")),
    }
}

impl Mismatch {
    /// Arguments to `kubectl label node NAME --overwrite` that make the node match, such as `disk=ssd gpu-`.
    pub(crate) fn remedy(&self) -> Option<String> {
        self.remedy.clone()
    }
}

impl fmt::Display for Mismatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.description)
    }
}
