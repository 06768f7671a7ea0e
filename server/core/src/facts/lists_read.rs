//! Which watched lists one run of a rule has asked for.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;

use super::need::Query;

#[derive(Default)]
pub struct ListsRead {
    queries: RefCell<BTreeSet<Query>>,
    has_missed_one: Cell<bool>,
}

impl ListsRead {
    /// Whether the cache lacked one of them, so that no watch will tell of its changes.
    pub fn has_missed_one(&self) -> bool {
        self.has_missed_one.get()
    }

    pub fn into_queries(self) -> BTreeSet<Query> {
        self.queries.into_inner()
    }

    pub(super) fn note_query(&self, query: Query) {
        self.queries.borrow_mut().insert(query);
    }

    pub(super) fn note_miss(&self) {
        self.has_missed_one.set(true);
    }
}
