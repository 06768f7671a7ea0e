//! Limits on what is done at once, which one namespace cannot use up.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// The same number of places for each name. A name that nobody uses takes no memory.
pub(crate) struct Places {
    for_each: usize,
    in_use: Mutex<BTreeMap<String, InUse>>,
}

struct InUse {
    semaphore: Arc<Semaphore>,
    /// Those that have a place, and those that wait for one.
    users: usize,
}

/// It is given back when it is dropped.
pub(crate) struct Place<'a> {
    places: &'a Places,
    name: String,
    permit: Option<OwnedSemaphorePermit>,
}

impl Places {
    pub(crate) fn new(for_each: usize) -> Self {
        Self { for_each, in_use: Mutex::default() }
    }

    pub(crate) async fn take(&self, name: &str) -> Place<'_> {
        let semaphore = {
            let mut in_use = self.in_use.lock();
            let unused = || InUse { semaphore: Arc::new(Semaphore::new(self.for_each)), users: 0 };
            let entry = in_use.entry(name.into()).or_insert_with(unused);
            entry.users += 1;
            Arc::clone(&entry.semaphore)
        };
        // Made before the wait, so that a caller that gives up is counted out.
        let mut place = Place { places: self, name: name.into(), permit: None };
        place.permit = semaphore.acquire_owned().await.ok();
        place
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        let mut in_use = self.places.in_use.lock();
        let Some(entry) = in_use.get_mut(&self.name) else { return };
        entry.users -= 1;
        if entry.users == 0 {
            in_use.remove(&self.name);
        }
    }
}

/// Places for all namespaces together. Only so many of one namespace's users have one or are in line for one, so
/// another namespace never waits behind its backlog.
pub(crate) struct SharedPlaces {
    all: Semaphore,
    of_namespaces: Places,
}

impl SharedPlaces {
    pub(crate) fn new(in_all: usize, for_each_namespace: usize) -> Self {
        Self { all: Semaphore::new(in_all), of_namespaces: Places::new(for_each_namespace) }
    }

    /// The place is given back when the result is dropped.
    pub(crate) async fn take(&self, namespace: &str) -> impl Sized + use<'_> {
        let own = self.of_namespaces.take(namespace).await;
        (self.all.acquire().await, own)
    }
}

/// Places for work that does not wait for one. No namespace can take them all.
#[derive(Clone)]
pub(crate) struct Quota {
    in_all: usize,
    for_each_namespace: usize,
    taken: Arc<Mutex<Taken>>,
}

#[derive(Default)]
struct Taken {
    in_all: usize,
    by_namespace: BTreeMap<String, usize>,
}

/// It is given back when it is dropped.
pub(crate) struct Share {
    taken: Arc<Mutex<Taken>>,
    namespace: String,
}

impl Quota {
    pub(crate) fn new(in_all: usize, for_each_namespace: usize) -> Self {
        Self { in_all, for_each_namespace, taken: Arc::default() }
    }

    pub(crate) fn try_take(&self, namespace: &str) -> Option<Share> {
        let mut taken = self.taken.lock();
        let own = taken.by_namespace.get(namespace).copied().unwrap_or(0);
        if taken.in_all == self.in_all || own == self.for_each_namespace {
            return None;
        }
        taken.in_all += 1;
        taken.by_namespace.insert(namespace.into(), own + 1);
        Some(Share { taken: Arc::clone(&self.taken), namespace: namespace.into() })
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        let mut taken = self.taken.lock();
        taken.in_all -= 1;
        match taken.by_namespace.get_mut(&self.namespace) {
            Some(own) if *own > 1 => *own -= 1,
            _ => _ = taken.by_namespace.remove(&self.namespace),
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[test]
    fn a_namespace_cannot_take_all_of_a_quota() {
        let quota = Quota::new(3, 2);
        let mut noisy = Vec::from_iter((0..10).filter_map(|_| quota.try_take("noisy")));
        assert_eq!(noisy.len(), 2);

        let quiet = quota.try_take("quiet").unwrap();

        assert!(quota.try_take("third").is_none());
        noisy.pop();
        assert!(quota.try_take("third").is_some());
        drop((noisy, quiet));
        assert!(quota.taken.lock().by_namespace.is_empty());
    }

    #[test]
    fn a_namespace_does_not_wait_behind_the_backlog_of_another() {
        let places = SharedPlaces::new(3, 2);
        let taken = [(); 2].map(|()| places.take("noisy").now_or_never().unwrap());
        let mut backlog = Vec::from_iter((0..10).map(|_| Box::pin(places.take("noisy"))));
        assert!(backlog.iter_mut().all(|waiting| waiting.now_or_never().is_none()));

        let quiet = places.take("quiet").now_or_never().unwrap();

        assert!(places.take("third").now_or_never().is_none());
        drop((taken, backlog, quiet));
        assert!(places.of_namespaces.in_use.lock().is_empty());
    }
}
