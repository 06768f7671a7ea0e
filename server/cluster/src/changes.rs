//! The stream of changes to the cache, which wakes the controllers.

use std::sync::Arc;

use holdfast_core::facts::Feed;
use holdfast_core::k8s::object::Object;
use tokio::sync::broadcast;

const QUEUED: usize = 1024;

/// What a watch or a write has changed in the cache. With neither version, all of the index may have changed.
#[derive(Clone, Debug)]
pub(crate) struct Change {
    pub(crate) feed: Feed,
    pub(crate) old: Option<Arc<Object>>,
    pub(crate) new: Option<Arc<Object>>,
}

#[derive(Clone)]
pub(crate) struct Changes(broadcast::Sender<Change>);

impl Changes {
    pub(crate) fn new() -> Self {
        Self(broadcast::Sender::new(QUEUED))
    }

    /// A listener that falls too far behind gets an error, and has to look at everything.
    pub(crate) fn subscribe(&self) -> broadcast::Receiver<Change> {
        self.0.subscribe()
    }

    pub(crate) fn announce(&self, feed: &Feed, old: Option<Arc<Object>>, new: Option<Arc<Object>>) {
        // A command has no listener.
        _ = self.0.send(Change { feed: feed.clone(), old, new });
    }
}
