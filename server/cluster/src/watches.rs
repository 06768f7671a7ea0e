//! Keeping the cache filled.

use std::sync::Arc;

use holdfast_core::config::Config;
use holdfast_core::facts::{Index, WatchKind};
use holdfast_core::k8s::object::{Malformed, Object};
use strum::IntoEnumIterator;
use tokio::sync::{oneshot, watch};
use tracing::warn;

use crate::client::{Error, WatchEvent};
use crate::cluster::{Change, Cluster};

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
                Ok(event) => self.update_cache(kind, event),
                Err(error) => self.report_failure(kind, &error),
            }
            if let Some(listed) = listed.take_if(|_| is_ready) {
                _ = listed.send(());
            }
        }
    }

    pub(crate) fn update_cache(&self, kind: WatchKind, event: WatchEvent) {
        let key = |object: &Object| object.meta().key(kind.resource());
        match event {
            WatchEvent::ListStarted => return self.cache.write()[kind].begin_relist(),
            WatchEvent::Listed(object) => {
                let is_known = self.cache.write()[kind].confirm(&key(&object), &object);
                if !is_known {
                    self.put(kind, object);
                }
                return;
            }
            WatchEvent::ListEnded => {
                let gone = self.cache.write()[kind].finish_relist();
                gone.into_iter().for_each(|old| self.announce(kind, Some(old), None));
                self.announce(kind, None, None);
            }
            WatchEvent::Applied(object) => self.put(kind, object),
            WatchEvent::Deleted(object) => {
                let old = self.cache.write()[kind].delete(&key(&object));
                self.announce(kind, old, None);
            }
            WatchEvent::UpToDate => {}
        }
        self.metrics.note_contact(kind);
    }

    fn put(&self, kind: WatchKind, object: Object) {
        let key = object.meta().key(kind.resource());
        if let Some(Malformed { cause, .. }) = object.view() {
            warn!(feed = <&str>::from(kind), object = %key, cause, "an object cannot be read");
        }
        let new = Arc::new(object);
        let old = self.cache.write()[kind].apply(key, Arc::clone(&new));
        self.announce(kind, old, Some(new));
    }

    fn announce(&self, feed: WatchKind, old: Option<Arc<Object>>, new: Option<Arc<Object>>) {
        // A command has no listener.
        _ = self.changes.send(Change { feed, old, new });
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
