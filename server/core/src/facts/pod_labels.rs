//! A snapshot's pods by their labels, so that thousands of selectors do not each go through all of them.

use std::sync::Arc;

use compact_str::{CompactString, format_compact};
use foldhash::HashMap;

use super::Index;
use crate::k8s::object::{Object, Resource};
use crate::k8s::selector::Selector;

/// Each list is in order of namespace and name.
#[derive(Clone, Debug, Default)]
pub(super) struct PodLabels {
    pods: HashMap<CompactString, Vec<Arc<Object>>>,
}

impl PodLabels {
    pub(super) fn of(objects: &Index) -> Self {
        let mut index = Self::default();
        for pod in objects.range(Resource::Pod, None) {
            for label in pod.meta().labels.iter() {
                index.pods.entry(entry(&pod.meta().namespace, label)).or_default().push(Arc::clone(pod));
            }
        }
        index
    }

    /// The pods with the rarest of the selector's `matchLabels`. `None` if it has none.
    pub(super) fn candidates(&self, namespace: &str, selector: &Selector) -> Option<&[Arc<Object>]> {
        let with = |label| self.pods.get(&entry(namespace, label)).map_or(&[][..], Vec::as_slice);
        selector.match_labels.iter().map(with).min_by_key(|pods| pods.len())
    }
}

fn entry(namespace: &str, (key, value): (&str, &str)) -> CompactString {
    format_compact!("{namespace} {key}={value}")
}
