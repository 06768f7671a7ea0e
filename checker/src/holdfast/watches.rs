//! What the leader's watches wake it for.

use std::collections::BTreeSet;
use std::sync::Arc;

use holdfast_core::facts::Query;
use holdfast_core::hooks::wake::{self, Wakes};

use super::objects::{Entry, Objects};
use crate::case::Case;
use crate::kubernetes::store::Store;
use crate::memo::{Shared, memo};

/// The watch events that bring the leader from one store to the next.
pub(crate) struct Changes {
    /// The workloads and nodes that the core plans again for them.
    pub(crate) units: Wakes,
    /// Each object that has changed, before and after.
    versions: Vec<Arc<Entry>>,
}

impl Changes {
    pub(crate) fn between(case: &Case, old: &Shared<Store>, new: &Shared<Store>) -> Arc<Self> {
        memo((old, new), || {
            let [old, new] = [old, new].map(|store| Objects::of(case, store));
            let (cache, mut changes) = (new.cache(), Self { units: Wakes::new(), versions: Vec::new() });
            let keys: BTreeSet<_> = old.entries.iter().chain(&new.entries).map(|entry| &entry.key).collect();
            for key in keys {
                let (before, after) = (old.get(key), new.get(key));
                if before.map(|entry| &entry.object) == after.map(|entry| &entry.object) {
                    continue;
                }
                changes.versions.extend(before.into_iter().chain(after).cloned());
                for &watch in before.into_iter().chain(after).flat_map(|entry| &entry.watches) {
                    let [cached, delivered] = [before, after].map(|entry| {
                        entry.filter(|entry| entry.watches.contains(&watch)).map(|entry| &*entry.object)
                    });
                    for (unit, changed) in wake::concerned(watch, cached, delivered, &cache) {
                        changes.units.entry(unit).or_default().merge(changed);
                    }
                }
            }
            changes
        })
    }

    pub(crate) fn affect(&self, query: &Query) -> bool {
        self.versions.iter().any(|entry| entry.matches(query))
    }
}

/// What a new leader plans first.
pub(crate) fn all_units(case: &Case, store: &Shared<Store>) -> Arc<Wakes> {
    memo(("all units", store), || wake::all(&Objects::of(case, store).cache(), None))
}
