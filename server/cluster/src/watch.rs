//! Keeping the cache filled: list, watch, and list again when the watch cannot carry on.
//!
//! This is not kube's `watcher`, which restarts a stalled watch without a word and hides its bookmarks.
//! How fresh the cache is has to be known, and shown in a metric.

use std::sync::Arc;
use std::time::Duration;

use holdfast_core::facts::{Feed, Query};
use holdfast_core::object::{Malformed, Object};
use strum::IntoEnumIterator;
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep, timeout_at};
use tracing::warn;

use crate::Cluster;
use crate::api::{Error, Listed, WatchEvent};
use crate::retry::Backoff;

/// The API server ends each watch after this long, which is how a quiet one is told from a dead one.
const WATCH_SPAN: Duration = Duration::from_secs(30);
const WATCH_GRACE: Duration = Duration::from_secs(5);
/// How often an absent CRD is looked for.
const ABSENT_POLL: Duration = Duration::from_secs(10);

#[derive(Clone, Debug)]
pub(crate) struct Change {
    pub(crate) feed: Feed,
    pub(crate) old: Option<Arc<Object>>,
    pub(crate) new: Option<Arc<Object>>,
}

impl Cluster {
    /// Starts a task for each feed, and returns once all have been listed.
    pub async fn watch_all(&self) {
        let listed: Vec<_> = Feed::iter()
            .map(|feed| {
                let (tell, listed) = oneshot::channel();
                tokio::spawn(self.clone().follow(feed, tell));
                listed
            })
            .collect();
        futures::future::join_all(listed).await;
    }

    /// Fills a feed's index from one list. `None` if its CRD is absent.
    pub async fn load(&self, feed: Feed, query: &Query) -> Result<Option<Listed>, Error> {
        self.cache.write()[feed].begin_relist();
        let mut pages = self.api.pages(query);
        while let Some(page) = pages.next().await? {
            for object in page {
                let key = object.meta().key(feed.resource());
                let is_known = self.cache.write()[feed].confirm(&key, &object);
                if !is_known {
                    self.put(feed, object);
                }
            }
        }
        let gone = self.cache.write()[feed].finish_relist();
        gone.into_iter().for_each(|old| self.announce(feed, Some(old), None));
        self.metrics.note_contact(feed);
        Ok(pages.finish())
    }

    async fn follow(self, feed: Feed, listed: oneshot::Sender<()>) {
        let (query, mut listed, mut backoff) = (feed.query(), Some(listed), Backoff::default());
        self.metrics.expect_contact(feed);
        loop {
            let loaded = self.load(feed, &query).await;
            // Another project's broken conversion webhook must not keep Holdfast from becoming ready.
            if let Some(listed) = listed.take_if(|_| loaded.is_ok() || feed.resource().is_custom()) {
                _ = listed.send(());
            }
            match loaded {
                Ok(Some(from)) => self.watch_from(feed, &query, from, &mut backoff).await,
                Ok(None) => sleep(ABSENT_POLL).await,
                Err(error) => self.back_off(feed, &error, &mut backoff).await,
            }
        }
    }

    /// Returns when only a new list will do.
    async fn watch_from(&self, feed: Feed, query: &Query, mut from: Listed, backoff: &mut Backoff) {
        loop {
            let began = Instant::now();
            let watched =
                timeout_at(began + WATCH_SPAN + WATCH_GRACE, self.watch_once(feed, query, &mut from));
            let watched = watched.await.unwrap_or(Err(Error::TimedOut));
            if began.elapsed() > WATCH_SPAN / 2 {
                backoff.reset();
            }
            match watched {
                Ok(()) if began.elapsed() > WATCH_SPAN / 2 => self.metrics.note_contact(feed),
                Ok(()) => sleep(backoff.fail()).await,
                Err(error) => {
                    self.back_off(feed, &error, backoff).await;
                    // Expired, the CRD gone, etcd restored to before `from`, or an event that would come again.
                    if matches!(error, Error::Status { code: 404 | 410 | 504, .. } | Error::Unreadable(_)) {
                        return;
                    }
                }
            }
        }
    }

    async fn watch_once(&self, feed: Feed, query: &Query, from: &mut Listed) -> Result<(), Error> {
        let mut watch = self.api.watch(query, from, WATCH_SPAN).await?;
        while let Some(event) = watch.next().await? {
            let version = match &event {
                WatchEvent::Applied(object) | WatchEvent::Deleted(object) => {
                    object.meta().resource_version.as_str()
                }
                WatchEvent::Bookmark(version) => version,
            };
            if !version.is_empty() {
                version.clone_into(&mut from.resource_version);
            }
            match event {
                WatchEvent::Applied(object) => self.put(feed, object),
                WatchEvent::Deleted(object) => {
                    let old = self.cache.write()[feed].delete(&object.meta().key(feed.resource()));
                    self.announce(feed, old, None);
                }
                WatchEvent::Bookmark(_) => {}
            }
            self.metrics.note_contact(feed);
        }
        Ok(())
    }

    fn put(&self, feed: Feed, object: Object) {
        let key = object.meta().key(feed.resource());
        if let Some(Malformed { cause, .. }) = object.view() {
            warn!(feed = <&str>::from(feed), object = %key, cause, "an object cannot be read");
        }
        let new = Arc::new(object);
        let old = self.cache.write()[feed].apply(key, Arc::clone(&new));
        self.announce(feed, old, Some(new));
    }

    fn announce(&self, feed: Feed, old: Option<Arc<Object>>, new: Option<Arc<Object>>) {
        // Only a leader listens.
        _ = self.changes.send(Change { feed, old, new });
    }

    async fn back_off(&self, feed: Feed, error: &Error, backoff: &mut Backoff) {
        let cause = match error {
            Error::TimedOut => "stalled",
            Error::Status { code: 410, .. } => "expired",
            _ => "error",
        };
        self.metrics.count_watch_failure(feed, cause);
        warn!(feed = <&str>::from(feed), cause, %error, "a watch failed, and starts again");
        sleep(backoff.fail()).await;
    }
}
