//! A synchronous index that a watch, a snapshot or a test fills.

use std::collections::BTreeSet;
use std::ops::Bound;
use std::sync::Arc;

use foldhash::HashMap;

use super::need::Query;
use super::pod_groups::PodGroups;
use crate::k8s::object::{Key, Object, Resource};

/// Objects by name. A relist marks and sweeps in place, so the index stays usable and never doubles.
#[derive(Clone, Debug, Default)]
pub struct Index {
    entries: HashMap<Arc<Key>, Entry>,
    /// The same keys. A job looks up every node that it names, which a tree alone is slow at.
    order: BTreeSet<Arc<Key>>,
    pods: PodGroups,
    /// Counts relists. An entry from an earlier one has not been seen again.
    epoch: u64,
}

#[derive(Clone, Debug)]
struct Entry {
    object: Arc<Object>,
    epoch: u64,
    /// The result of a write, which the watch has yet to reach.
    is_ahead: bool,
}

impl Index {
    /// Returns what it replaced.
    pub fn apply(&mut self, key: Key, object: Arc<Object>) -> Option<Arc<Object>> {
        let mut new = Entry { object, epoch: self.epoch, is_ahead: false };
        if let Some(entry) = self.entries.get_mut(&key) {
            if entry.is_ahead && is_later(&entry.object, &new.object) {
                (new.object, new.is_ahead) = (Arc::clone(&entry.object), true);
            }
            self.pods.replace(Some(&entry.object), Some(&new.object));
            return Some(std::mem::replace(entry, new).object);
        }
        self.pods.replace(None, Some(&new.object));
        let key = Arc::new(key);
        self.order.insert(Arc::clone(&key));
        self.entries.insert(key, new);
        None
    }

    /// Counts `object` as seen again if it is here unchanged. Replacing it would only fragment the heap.
    pub fn confirm(&mut self, key: &Key, object: &Object) -> bool {
        let entry = self.entries.get_mut(key).filter(|entry| *entry.object == *object);
        entry.map(|entry| entry.epoch = self.epoch).is_some()
    }

    /// Shows the result of a write at once. The watch events that led up to it cannot take it back.
    /// Returns what it replaced, which is nothing unless the index had an earlier version.
    pub fn show_write(&mut self, key: &Key, object: Arc<Object>) -> Option<Arc<Object>> {
        let entry = self.entries.get_mut(key).filter(|entry| is_later(&object, &entry.object))?;
        self.pods.replace(Some(&entry.object), Some(&object));
        entry.is_ahead = true;
        Some(std::mem::replace(&mut entry.object, object))
    }

    pub fn delete(&mut self, key: &Key) -> Option<Arc<Object>> {
        self.order.remove(key);
        let old = self.entries.remove(key)?.object;
        self.pods.replace(Some(&old), None);
        Some(old)
    }

    pub fn begin_relist(&mut self) {
        self.epoch += 1;
        // A list shows every earlier write, and after a restore of etcd it rightly goes back in time.
        self.entries.values_mut().for_each(|entry| entry.is_ahead = false);
    }

    /// Drops, and returns, what has not been applied since [`Self::begin_relist`].
    pub fn finish_relist(&mut self) -> Vec<Arc<Object>> {
        let is_gone = |key: &Key| self.entries.get(key).is_some_and(|entry| entry.epoch != self.epoch);
        let gone: Vec<_> = self.order.iter().filter(|key| is_gone(key)).cloned().collect();
        gone.iter().filter_map(|key| self.delete(key)).collect()
    }

    pub fn get(&self, key: &Key) -> Option<&Arc<Object>> {
        self.entries.get(key).map(|entry| &entry.object)
    }

    /// The objects of one kind in order of name, in one namespace or in all.
    pub fn range<'a>(
        &'a self,
        resource: Resource,
        namespace: Option<&str>,
    ) -> impl Iterator<Item = &'a Arc<Object>> + use<'a> {
        let first = Key::new(resource, namespace.unwrap_or_default(), "");
        let only = namespace.map(|_| first.namespace.clone());
        let is_within = move |key: &Key| {
            key.resource == resource && only.as_ref().is_none_or(|only| *only == key.namespace)
        };
        self.order
            .range::<Key, _>(first..)
            .take_while(move |key| is_within(key))
            .filter_map(|key| self.get(key))
    }

    /// The pods whose controller, of any kind, is called `name`, or `name-` and more as a Deployment's ReplicaSets
    /// are. They come in order of their controller's name, and then of their own.
    pub fn controlled_by<'a>(
        &'a self,
        namespace: &str,
        name: &str,
    ) -> impl Iterator<Item = &'a Arc<Object>> + use<'a> {
        self.pods.controlled_by(namespace, name)
    }

    /// The pods that are bound to `node`, in order of namespace and name.
    pub fn on_node<'a>(&'a self, node: &str) -> impl Iterator<Item = &'a Arc<Object>> + use<'a> {
        self.pods.on_node(node).iter()
    }

    /// What the API server would list of these objects.
    pub(super) fn matching(&self, query: &Query) -> Vec<&Arc<Object>> {
        let matches = |object: &&Arc<Object>| query.matches(object);
        match &query.node {
            Some(node) => self.on_node(node).filter(matches).collect(),
            None => self.range(query.resource, query.namespace.as_deref()).filter(matches).collect(),
        }
    }

    pub(crate) fn keys_after(&self, key: Key) -> impl Iterator<Item = &Key> {
        self.order.range::<Key, _>((Bound::Excluded(key), Bound::Unbounded)).map(AsRef::as_ref)
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }
}

/// Whether `object` is a later version of `other`. The API server's versions are numbers that only rise.
fn is_later(object: &Object, other: &Object) -> bool {
    let [version, other_version] = [object, other].map(|it| it.meta().resource_version.parse::<u128>().ok());
    object.meta().uid == other.meta().uid && version > other_version
}
