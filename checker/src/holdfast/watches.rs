//! What the leader's watches wake it for.

use std::collections::BTreeSet;
use std::sync::Arc;

use holdfast_core::facts::{Index, Query};
use holdfast_core::k8s::object::{Key, Object, Resource};
use holdfast_core::wake;

use super::objects::{Entry, Objects};
use crate::case::Case;
use crate::kubernetes::store::Store;
use crate::memo::{Shared, memo};

/// The watch events that bring the leader from one store to the next.
pub(crate) struct Changes {
    /// The workloads and nodes that the core plans again for them.
    pub(crate) units: BTreeSet<Key>,
    /// Each object that has changed, before and after.
    versions: Vec<Arc<Entry>>,
}

impl Changes {
    /// With `are_own_writes`, the leader has edited the pods itself, and so its cache shows them already.
    pub(crate) fn between(
        case: &Case,
        old: &Shared<Store>,
        new: &Shared<Store>,
        are_own_writes: bool,
    ) -> Arc<Self> {
        memo((old, new, are_own_writes), || {
            let [old, new] = [old, new].map(|store| Objects::of(case, store));
            let (cache, mut changes) = (new.cache(), Self { units: BTreeSet::new(), versions: Vec::new() });
            let keys: BTreeSet<_> = old.entries.iter().chain(&new.entries).map(|entry| &entry.key).collect();
            for key in keys {
                let (before, after) = (old.get(key), new.get(key));
                if before.map(|entry| &entry.object) == after.map(|entry| &entry.object) {
                    continue;
                }
                changes.versions.extend(before.into_iter().chain(after).cloned());
                let written = after.filter(|_| are_own_writes && key.resource == Resource::Pod);
                for &watch in before.into_iter().chain(after).flat_map(|entry| &entry.watches) {
                    let [cached, delivered] = [before, after].map(|entry| {
                        entry.filter(|entry| entry.watches.contains(&watch)).map(|entry| &entry.object)
                    });
                    let replaced = match (cached, written) {
                        (Some(cached), Some(written)) => with_write_shown(key, cached, &written.object),
                        _ => cached.cloned(),
                    };
                    changes.units.extend(wake::concerned(
                        watch,
                        replaced.as_deref(),
                        delivered.map(Arc::as_ref),
                        &cache,
                    ));
                }
            }
            changes
        })
    }

    pub(crate) fn affect(&self, query: &Query) -> bool {
        self.versions.iter().any(|entry| entry.matches(query))
    }
}

/// What a watch event finds in the cache, once the leader has put the result of its write there.
fn with_write_shown(key: &Key, cached: &Object, written: &Object) -> Option<Arc<Object>> {
    // The index compares versions as numbers, and the store's have no order.
    let numbered = |object: &Object, version: &str| {
        let mut object = object.clone();
        object.meta_mut().resource_version = version.into();
        Arc::new(object)
    };
    let mut index = Index::default();
    index.apply(key.clone(), numbered(cached, "1"));
    index.show_write(key, numbered(written, "2"));
    index.delete(key)
}

/// What a new leader plans first.
pub(crate) fn all_units(case: &Case, store: &Shared<Store>) -> Arc<BTreeSet<Key>> {
    memo(("all units", store), || wake::all(&Objects::of(case, store).cache(), None))
}
