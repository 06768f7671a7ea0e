//! The work queue that each controller runs on.
//!
//! A key is worked on once for any number of wake-ups, and never twice at a time. Namespaces take turns, so a
//! backlog in one delays no other.

mod schedule;

use std::time::Duration;

use futures::future::{BoxFuture, OptionFuture};
use futures::stream::{FuturesUnordered, StreamExt};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until};

use self::schedule::Schedule;
pub(super) use self::schedule::{AtOnce, Merge, Next, QueueKey};

/// `V` is what a key's wake-ups tell its next pass.
pub(super) struct WorkQueue<K, V = ()> {
    schedule: Mutex<Schedule<K, V>>,
    has_changed: Notify,
}

impl<K: QueueKey, V: Merge> WorkQueue<K, V> {
    pub(super) fn new(at_once: AtOnce) -> Self {
        Self { schedule: Mutex::new(Schedule::new(at_once)), has_changed: Notify::new() }
    }

    /// Has a pass for `key` begin after `delay`, or as soon after as it has its turn. Of several wake-ups the
    /// earliest counts, and its pass gets the values of all.
    pub(super) fn wake_with(&self, key: K, value: V, delay: Duration) {
        self.schedule.lock().add(key, value, Instant::now() + delay);
        self.has_changed.notify_one();
    }

    /// The same with nothing to tell.
    pub(super) fn wake(&self, keys: impl IntoIterator<Item = K>, delay: Duration) {
        keys.into_iter().for_each(|key| self.wake_with(key, V::default(), delay));
    }

    /// Runs the passes until it is dropped.
    pub(super) async fn run<'a>(&self, pass: &(dyn Fn(K, V) -> BoxFuture<'a, Next> + Sync)) {
        let mut running = FuturesUnordered::new();
        loop {
            while let Some((key, value)) = self.start_next() {
                let pass = pass(key.clone(), value.clone());
                running.push(async move { (key, value, pass.await) });
            }
            let next_due = OptionFuture::from(self.schedule.lock().next_due().map(sleep_until));
            tokio::select! {
                Some((key, value, next)) = running.next() => {
                    self.schedule.lock().finish(key, value, next, Instant::now());
                }
                Some(()) = next_due => {}
                () = self.has_changed.notified() => {}
            }
        }
    }

    fn start_next(&self) -> Option<(K, V)> {
        self.schedule.lock().start_next(Instant::now())
    }
}
