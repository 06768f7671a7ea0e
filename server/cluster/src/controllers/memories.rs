//! What the leader keeps of each workload between two passes.

use std::collections::{BTreeMap, BTreeSet};

use holdfast_core::hooks::Memory;
use holdfast_core::k8s::object::Key;
use jiff::Timestamp;

#[derive(Default)]
pub(super) struct Memories {
    /// Of the workloads that are not being planned.
    by_unit: BTreeMap<Key, Memory>,
    /// The namespaces for which `Inputs::is_cache_current` holds, which one workload checks for all.
    checked_namespaces: BTreeSet<String>,
    /// The namespace that last repeated a dry run.
    last_dry_run_in: String,
}

impl Memories {
    pub(super) fn take(&mut self, unit: &Key) -> Memory {
        self.by_unit.remove(unit).unwrap_or_default()
    }

    pub(super) fn is_cache_current(&self, unit: &Key) -> bool {
        self.checked_namespaces.contains(&*unit.namespace)
    }

    pub(super) fn keep(&mut self, unit: &Key, memory: Memory, is_cache_current: bool) {
        if is_cache_current {
            self.checked_namespaces.insert(unit.namespace.to_string());
        } else {
            self.checked_namespaces.remove(&*unit.namespace);
        }
        if memory != Memory::default() {
            self.by_unit.insert(unit.clone(), memory);
        }
    }

    /// This drops the namespaces that have been deleted. The others are checked again.
    pub(super) fn forget_checks(&mut self) {
        self.checked_namespaces.clear();
    }

    /// Lets one workload repeat a dry run, and returns it. Namespaces take turns in order of name, and in each the
    /// dry run that has been due longest is first.
    pub(super) fn allow_dry_run(&mut self, now: Timestamp) -> Option<Key> {
        let due =
            self.by_unit.iter_mut().filter(|(_, memory)| memory.next_dry_run().is_some_and(|due| due <= now));
        let (unit, memory) = due.min_by_key(|(unit, memory)| {
            let has_had_its_turn = *unit.namespace <= *self.last_dry_run_in;
            (has_had_its_turn, unit.namespace.clone(), memory.next_dry_run())
        })?;
        memory.allow_dry_run();
        self.last_dry_run_in = unit.namespace.to_string();
        Some(unit.clone())
    }
}
