//! The lists that holds wait on. Each is watched for as long as one does, so waiting costs no request.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use holdfast_core::facts::Query;
use holdfast_core::k8s::object::{Key, Object};
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::Cluster;
use crate::watches::ListWatch;

/// Past this, a list is polled.
const MOST_WATCHES: usize = 128;
/// A watch outlasts its last reader, since a rollout asks the same again for its next pod.
const KEPT_FOR: Duration = Duration::from_secs(5 * 60);

pub(super) struct Lists {
    cluster: Cluster,
    /// This is locked while the cache is, so no other lock may be taken under it.
    readers: Mutex<Readers>,
    /// By the [`Query::widened`] that each follows.
    watches: Mutex<BTreeMap<Query, Watch>>,
}

/// What each workload's last pass has read.
#[derive(Default)]
struct Readers {
    by_list: BTreeMap<Query, BTreeMap<Key, BTreeSet<Query>>>,
    by_unit: BTreeMap<Key, BTreeSet<Query>>,
}

struct Watch {
    /// That of the workload that it was started for.
    namespace: String,
    last_read: Instant,
    _running: ListWatch,
}

impl Lists {
    pub(super) fn new(cluster: &Cluster) -> Self {
        Self { cluster: cluster.clone(), readers: Mutex::default(), watches: Mutex::default() }
    }

    /// Makes `unit` a reader of `queries`. The cache must still be locked for that read, or a change could be missed.
    pub(super) fn note_reads(&self, unit: &Key, queries: BTreeSet<Query>) {
        let Readers { by_list, by_unit } = &mut *self.readers.lock();
        for query in queries {
            let list = query.widened();
            by_unit.entry(unit.clone()).or_default().insert(list.clone());
            by_list.entry(list).or_default().entry(unit.clone()).or_default().insert(query);
        }
    }

    pub(super) fn forget_reads(&self, unit: &Key) {
        let Readers { by_list, by_unit } = &mut *self.readers.lock();
        for list in by_unit.remove(unit).unwrap_or_default() {
            let Some(readers) = by_list.get_mut(&list) else { continue };
            readers.remove(unit);
            if readers.is_empty() {
                by_list.remove(&list);
            }
        }
    }

    /// The workloads that have read either version of an object of `list`. With neither, all of its readers.
    pub(super) fn readers_of(&self, list: &Query, old: Option<&Object>, new: Option<&Object>) -> Vec<Key> {
        let versions = Vec::from_iter(old.into_iter().chain(new));
        let is_affected =
            |query: &Query| versions.is_empty() || versions.iter().any(|object| query.matches(object));
        let readers = self.readers.lock();
        let readers = readers.by_list.get(list).into_iter().flatten();
        readers.filter(|(_, queries)| queries.iter().any(is_affected)).map(|(unit, _)| unit.clone()).collect()
    }

    /// Starts a watch for each list that `unit` has read, as far as there is room.
    pub(super) fn watch_for(&self, unit: &Key) {
        let Some(lists) = self.readers.lock().by_unit.get(unit).cloned() else { return };
        let mut watches = self.watches.lock();
        for list in lists {
            if let Some(watch) = watches.get_mut(&list) {
                watch.last_read = Instant::now();
            } else if self.make_room(&mut watches, &unit.namespace) {
                let watch = Watch {
                    namespace: unit.namespace.to_string(),
                    last_read: Instant::now(),
                    _running: self.cluster.watch_list(Arc::new(list.clone())),
                };
                watches.insert(list, watch);
            }
        }
    }

    pub(super) fn stop_unused_watches(&self) {
        self.watches
            .lock()
            .retain(|list, watch| watch.last_read.elapsed() < KEPT_FOR || self.has_readers(list));
    }

    /// False if `namespace` has its share already.
    fn make_room(&self, watches: &mut BTreeMap<Query, Watch>, namespace: &str) -> bool {
        if watches.len() >= MOST_WATCHES {
            watches.retain(|list, _| self.has_readers(list));
        }
        if watches.len() >= MOST_WATCHES
            && let Some(richest) = has_to_give_way(watches.values().map(|watch| &*watch.namespace), namespace)
        {
            let its_watches = watches.iter().filter(|(_, watch)| watch.namespace == richest);
            let oldest = its_watches.min_by_key(|(_, watch)| watch.last_read).map(|(list, _)| list.clone());
            oldest.and_then(|list| watches.remove(&list));
        }
        watches.len() < MOST_WATCHES
    }

    fn has_readers(&self, list: &Query) -> bool {
        self.readers.lock().by_list.contains_key(list)
    }
}

/// The namespace with the most watches, unless giving one to `asking` would leave it with fewer than that has.
fn has_to_give_way<'a>(owners: impl Iterator<Item = &'a str>, asking: &str) -> Option<&'a str> {
    let mut counts = BTreeMap::<&str, usize>::new();
    owners.for_each(|owner| *counts.entry(owner).or_default() += 1);
    let own = counts.get(asking).copied().unwrap_or_default();
    let (richest, most) = counts.into_iter().max_by_key(|(_, count)| *count)?;
    (most > own + 1).then_some(richest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_namespace_gives_up_a_watch_only_if_it_would_not_take_it_back() {
        for (owners, asking, expected) in [
            ("a a a a", "b", Some("a")),
            ("a a a b", "b", Some("a")),
            ("a a b b b", "c", Some("b")),
            ("a a b", "b", None),
            ("a a a b", "a", None),
            ("a b c", "d", None),
        ] {
            assert_eq!(has_to_give_way(owners.split(' '), asking), expected, "{owners}, and {asking} asks");
        }
    }
}
