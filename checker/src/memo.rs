//! Most states differ in something that the core never sees, so its answers are kept.

use std::any::{Any, TypeId};
use std::cell::RefCell;
use std::fmt;
use std::hash::{BuildHasher, Hash, Hasher};
use std::ops::Deref;
use std::sync::Arc;

use foldhash::HashMap;
use foldhash::quality::FixedState;

const MOST_KEPT: usize = 1 << 20;

thread_local! {
    static KEPT: RefCell<HashMap<u64, Arc<dyn Any + Send + Sync>>> = RefCell::default();
}

pub(crate) fn fingerprint(value: impl Hash) -> u64 {
    FixedState::default().hash_one(value)
}

/// The result of `compute`, which depends on `key` alone.
pub(crate) fn memo<T: Any + Send + Sync>(key: impl Hash, compute: impl FnOnce() -> T) -> Arc<T> {
    let key = fingerprint((TypeId::of::<T>(), key));
    KEPT.with_borrow(|kept| kept.get(&key).cloned()?.downcast().ok()).unwrap_or_else(|| {
        let value = Arc::new(compute());
        KEPT.with_borrow_mut(|kept| {
            if kept.len() == MOST_KEPT {
                kept.clear();
            }
            kept.insert(key, value.clone())
        });
        value
    })
}

pub(crate) fn forget_all() {
    KEPT.take();
}

/// A value that many states share, and that is hashed and compared by its fingerprint.
pub(crate) struct Shared<T> {
    value: Arc<T>,
    fingerprint: u64,
}

impl<T: Hash> Shared<T> {
    pub(crate) fn new(value: T) -> Self {
        Self { fingerprint: fingerprint(&value), value: Arc::new(value) }
    }
}

impl<T: fmt::Debug> Shared<T> {
    /// For the core's types, which have no `Hash`.
    pub(crate) fn by_debug(value: T) -> Self {
        Self { fingerprint: fingerprint(format!("{value:?}")), value: Arc::new(value) }
    }
}

impl<T> Clone for Shared<T> {
    fn clone(&self) -> Self {
        Self { value: Arc::clone(&self.value), fingerprint: self.fingerprint }
    }
}

impl<T> Deref for Shared<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T> Hash for Shared<T> {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.fingerprint.hash(hasher);
    }
}

impl<T> PartialEq for Shared<T> {
    fn eq(&self, other: &Self) -> bool {
        self.fingerprint == other.fingerprint
    }
}

impl<T: fmt::Debug> fmt::Debug for Shared<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.value.fmt(f)
    }
}
