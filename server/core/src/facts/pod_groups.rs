//! The pods of an index, by their controller and by their node.

use std::collections::BTreeMap;
use std::sync::Arc;

use compact_str::{CompactString, format_compact};

use crate::k8s::object::{Object, Pod};

/// Each pod costs two pointers.
#[derive(Clone, Debug, Default)]
pub(super) struct PodGroups {
    by_controller: Groups<Controller>,
    by_node: Groups<CompactString>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Controller {
    namespace: CompactString,
    name: CompactString,
}

/// No group is empty, and each is in order of namespace and name.
#[derive(Clone, Debug, Default)]
struct Groups<K>(BTreeMap<K, Vec<Arc<Object>>>);

impl PodGroups {
    /// Notes that `new` has taken the place of `old`. Objects that are not pods are in no group.
    pub(super) fn replace(&mut self, old: Option<&Arc<Object>>, new: Option<&Arc<Object>>) {
        self.by_controller.replace(old, new, |pod| {
            let name = pod.meta.controller.as_ref()?.name.clone();
            Some(Controller { namespace: pod.meta.namespace.clone(), name })
        });
        self.by_node.replace(old, new, |pod| pod.node.clone());
    }

    pub(super) fn controlled_by<'a>(
        &'a self,
        namespace: &str,
        name: &str,
    ) -> impl Iterator<Item = &'a Arc<Object>> + use<'a> {
        let controller = |name| Controller { namespace: namespace.into(), name };
        let Groups(groups) = &self.by_controller;
        // `.` is the character after `-`.
        let with_suffix = controller(format_compact!("{name}-"))..controller(format_compact!("{name}."));
        let with_suffix = groups.range(with_suffix).map(|(_, pods)| pods);
        groups.get(&controller(name.into())).into_iter().chain(with_suffix).flatten()
    }

    pub(super) fn on_node(&self, node: &str) -> &[Arc<Object>] {
        let Groups(groups) = &self.by_node;
        groups.get(node).map_or(&[], Vec::as_slice)
    }
}

impl<K: Ord> Groups<K> {
    fn replace(
        &mut self,
        old: Option<&Arc<Object>>,
        new: Option<&Arc<Object>>,
        group_of: impl Fn(&Pod) -> Option<K>,
    ) {
        let old_group = old.and_then(|old| group_of(old.view()?));
        let new_group = new.and_then(|new| group_of(new.view()?));
        if old_group != new_group
            && let Some((group, old)) = old_group.zip(old)
        {
            self.remove(&group, old);
        }
        if let Some((group, new)) = new_group.zip(new) {
            self.put(group, new);
        }
    }

    fn put(&mut self, group: K, pod: &Arc<Object>) {
        let Self(groups) = self;
        let pods = groups.entry(group).or_default();
        match position(pods, pod) {
            Ok(index) => pods[index] = Arc::clone(pod),
            Err(index) => pods.insert(index, Arc::clone(pod)),
        }
    }

    fn remove(&mut self, group: &K, pod: &Object) {
        let Self(groups) = self;
        let Some(pods) = groups.get_mut(group) else { return };
        if let Ok(index) = position(pods, pod) {
            pods.remove(index);
        }
        if pods.is_empty() {
            groups.remove(group);
        }
    }
}

fn position(pods: &[Arc<Object>], pod: &Object) -> Result<usize, usize> {
    let wanted = (&pod.meta().namespace, &pod.meta().name);
    pods.binary_search_by(|other| (&other.meta().namespace, &other.meta().name).cmp(&wanted))
}
