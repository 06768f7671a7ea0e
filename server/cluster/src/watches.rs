//! Keeping the cache filled.

use std::sync::Arc;

use holdfast_core::config::Config;
use holdfast_core::facts::{Cache, Feed, Index, Query, WatchKind};
use holdfast_core::k8s::object::{Key, Malformed, Object};
use strum::IntoEnumIterator;
use tokio::sync::{oneshot, watch};
use tokio_util::task::AbortOnDropHandle;
use tracing::warn;

use crate::client::{Error, WatchEvent};
use crate::cluster::Cluster;

/// A longer list is polled.
const LONGEST_LIST: usize = 20_000;
const LIST_WATCH_SECONDS: u32 = 280;

/// Dropping it takes the list out of the cache, and tells the list's readers.
pub(crate) struct ListWatch {
    cluster: Cluster,
    query: Arc<Query>,
    _task: AbortOnDropHandle<()>,
}

impl Drop for ListWatch {
    fn drop(&mut self) {
        self.cluster.remove_list(&self.query);
    }
}

impl Cluster {
    /// Starts a task for each watch that no config turns off, and returns once all have been listed.
    pub async fn watch_all(&self) {
        let listed = WatchKind::iter().filter(|kind| !WatchKind::BY_CONFIG.contains(kind)).map(|kind| {
            let (tell, listed) = oneshot::channel();
            tokio::spawn(self.clone().follow(kind, tell));
            listed
        });
        futures::future::join_all(listed).await;
    }

    /// Keeps the index of a kind filled whenever `preDelete.kinds` has it. It runs until it is dropped.
    pub(crate) async fn watch_while_covered(
        &self,
        kind: WatchKind,
        mut config: watch::Receiver<Arc<Config>>,
    ) {
        let is_covered = |config: &Arc<Config>| config.pre_delete.covers(kind.resource());
        while config.wait_for(is_covered).await.is_ok() {
            let turned_off = async {
                // With no config file, it never changes.
                if config.wait_for(|config| !is_covered(config)).await.is_err() {
                    std::future::pending().await
                }
            };
            tokio::select! {
                () = self.clone().follow(kind, oneshot::channel().0) => {}
                () = turned_off => {}
            }
            self.cache.write()[kind] = Index::default();
            self.metrics.expect_no_contact(kind);
        }
    }

    /// Keeps one index filled until it is dropped.
    async fn follow(self, kind: WatchKind, listed: oneshot::Sender<()>) {
        let (mut watcher, mut listed) = (self.api.watcher(kind.query()), Some(listed));
        self.metrics.expect_contact(kind);
        loop {
            let event = watcher.next().await;
            // Another project's broken conversion webhook must not keep Holdfast from becoming ready.
            let is_ready =
                matches!(event, Ok(WatchEvent::ListEnded)) || event.is_err() && kind.resource().is_custom();
            match event {
                Ok(event) => {
                    let is_up_to_date = !matches!(event, WatchEvent::ListStarted | WatchEvent::Listed(_));
                    self.update_cache(&Feed::Kind(kind), event);
                    if is_up_to_date {
                        self.metrics.note_contact(kind);
                    }
                }
                Err(error) => self.report_failure(kind, &error),
            }
            if let Some(listed) = listed.take_if(|_| is_ready) {
                _ = listed.send(());
            }
        }
    }

    /// Keeps `query` in the cache for as long as the result is kept.
    pub(crate) fn watch_list(&self, query: Arc<Query>) -> ListWatch {
        self.cache.write().add_list(Arc::clone(&query));
        let task = AbortOnDropHandle::new(tokio::spawn(self.clone().follow_list(Arc::clone(&query))));
        ListWatch { cluster: self.clone(), query, _task: task }
    }

    async fn follow_list(self, query: Arc<Query>) {
        let mut watcher = self.api.watcher_for(Query::clone(&query), LIST_WATCH_SECONDS);
        let (feed, resource) = (Feed::List(Arc::clone(&query)), query.resource.endpoint().plural);
        let is_too_long =
            |cache: &mut Cache| cache.index_mut(&feed).is_some_and(|list| list.len() > LONGEST_LIST);
        while !is_too_long(&mut self.cache.write()) {
            match watcher.next().await {
                Ok(event) => self.update_cache(&feed, event),
                Err(error) => {
                    warn!(resource, %error, "a watch failed, so its list is polled");
                    watcher.relist();
                    set_current(&mut self.cache.write(), &feed, false);
                    self.changes.announce(&feed, None, None);
                }
            }
        }
        warn!(resource, "a list is too long to keep, so it is polled");
        self.remove_list(&query);
    }

    fn remove_list(&self, query: &Arc<Query>) {
        self.cache.write().remove_list(query);
        self.changes.announce(&Feed::List(Arc::clone(query)), None, None);
    }

    /// Shows the result of a write at once, since the leader keeps budgets by its cache. The change is announced
    /// now, and its watch event changes nothing.
    pub(crate) fn show_write(&self, key: &Key, written: Object) {
        let written = Arc::new(written);
        for kind in WatchKind::of(key.resource) {
            self.change(&Feed::Kind(kind), key, |index| _ = index.show_write(key, Arc::clone(&written)));
        }
    }

    fn update_cache(&self, feed: &Feed, event: WatchEvent) {
        let key = |object: &Object| object.meta().key(feed.resource());
        match event {
            WatchEvent::ListStarted => {
                let mut cache = self.cache.write();
                set_current(&mut cache, feed, false);
                if let Some(index) = cache.index_mut(feed) {
                    index.begin_relist();
                }
            }
            WatchEvent::Listed(object) => {
                let confirm = |index: &mut Index| index.confirm(&key(&object), &object);
                let is_known = self.cache.write().index_mut(feed).is_some_and(confirm);
                if !is_known {
                    self.put(feed, object);
                }
            }
            WatchEvent::ListEnded => {
                let mut cache = self.cache.write();
                let gone = cache.index_mut(feed).map(Index::finish_relist).unwrap_or_default();
                if is_read(&mut cache, feed) {
                    gone.into_iter().for_each(|old| self.changes.announce(feed, Some(old), None));
                }
                set_current(&mut cache, feed, true);
                self.changes.announce(feed, None, None);
            }
            WatchEvent::Applied(object) => self.put(feed, object),
            WatchEvent::Deleted(object) => {
                let key = key(&object);
                self.change(feed, &key, |index| _ = index.delete(&key));
            }
            WatchEvent::UpToDate => {}
        }
    }

    fn put(&self, feed: &Feed, object: Object) {
        let key = object.meta().key(feed.resource());
        if let (Feed::Kind(kind), Some(Malformed { cause, .. })) = (feed, object.view()) {
            warn!(feed = <&str>::from(*kind), object = %key, cause, "an object cannot be read");
        }
        self.change(feed, &key, |index| _ = index.apply(key.clone(), Arc::new(object)));
    }

    /// Every change to one object comes through here. It is announced with the cache still locked, so that listeners
    /// get the versions in the cache's order, and each of them once.
    fn change(&self, feed: &Feed, key: &Key, edit: impl FnOnce(&mut Index)) {
        let mut cache = self.cache.write();
        let Some(index) = cache.index_mut(feed) else { return };
        let old = index.get(key).cloned();
        edit(index);
        let new = index.get(key).cloned();
        if old != new && is_read(&mut cache, feed) {
            self.changes.announce(feed, old, new);
        }
    }

    fn report_failure(&self, kind: WatchKind, error: &Error) {
        let cause = match error {
            Error::TimedOut => "stalled",
            Error::Status { code: 410, .. } => "expired",
            _ => "error",
        };
        self.metrics.count_watch_failure(kind, cause);
        warn!(feed = <&str>::from(kind), cause, %error, "a watch failed, and starts again");
    }
}

/// A list is not read until it is whole, so its objects are not announced one by one.
fn is_read(cache: &mut Cache, feed: &Feed) -> bool {
    match feed {
        Feed::Kind(_) => true,
        Feed::List(query) => cache.list_mut(query).is_some_and(|list| list.is_current),
    }
}

/// The index of a kind is always read, since a miss in it proves nothing.
fn set_current(cache: &mut Cache, feed: &Feed, is_current: bool) {
    if let Feed::List(query) = feed
        && let Some(list) = cache.list_mut(query)
    {
        list.is_current = is_current;
    }
}
