//! One named object, followed by a watch and written to conditionally.

use std::{fmt::Debug, pin::pin, time::Duration};

use futures::TryStreamExt;
use kube::{
    Api, Resource,
    api::{ListParams, WatchEvent, WatchParams},
};
use serde::de::DeserializeOwned;
use tokio::sync::watch;

use crate::{Error, Metrics, backoff::Backoff};

pub(crate) const FIELD_MANAGER: &str = "holdfast";

/// kube retries a 429 or a 503 many times inside one call, and never times out a stalled one soon enough.
const CALL_DEADLINE: Duration = Duration::from_secs(10);
/// The API server ends each watch after this long, which is how a stalled one is told from a quiet one.
const WATCH_SECONDS: u32 = 60;

pub(crate) trait Object:
    Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + Sync + 'static
{
}

impl<K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + Sync + 'static> Object for K {}

pub(crate) struct Tracked<K> {
    api: Api<K>,
    name: String,
    current: Option<K>,
    updates: watch::Receiver<Option<K>>,
    backoff: Backoff,
    metrics: Metrics,
}

impl<K: Object> Tracked<K> {
    /// Waits for the API server's first answer, so that "absent" never stands for "not known yet".
    pub(crate) async fn start(api: Api<K>, name: String, metrics: Metrics) -> Self {
        let (sender, updates) = watch::channel(None);
        tokio::spawn(follow(api.clone(), name.clone(), sender, metrics.clone()));
        let mut tracked = Self { api, name, current: None, updates, backoff: Backoff::default(), metrics };
        tracked.changed().await;
        tracked
    }

    pub(crate) fn current(&self) -> Option<&K> {
        self.current.as_ref()
    }

    /// Cancel-safe.
    pub(crate) async fn changed(&mut self) {
        if self.updates.changed().await.is_err() {
            // The watch ends only with the runtime.
            std::future::pending::<()>().await;
        }
        self.current = self.updates.borrow_and_update().clone();
    }

    /// Makes one conditional write and pauses; returns whether it went through. Either way the caller decides
    /// afresh from `current`, which does not depend on the watch for this.
    pub(crate) async fn write(&mut self, call: impl Future<Output = kube::Result<K>>) -> bool {
        let outcome = within(CALL_DEADLINE, call).await;
        let written = outcome.is_ok();
        let latest = match outcome {
            Ok(object) => Ok(Some(object)),
            // Another replica was first, which is how replicas agree. A missing namespace is a 404 as well.
            Err(Error::Refused(status))
                if status.code == 409 || status.code == 404 && self.current.is_some() =>
            {
                within(CALL_DEADLINE, self.api.get_opt(&self.name)).await
            }
            Err(error) => Err(error),
        };
        match latest {
            Ok(latest) => self.current = latest,
            Err(error) => {
                self.metrics.failed(&format!("could not write {} {}", K::kind(&()), self.name), &error)
            }
        }
        self.backoff.pause().await;
        if self.updates.has_changed().unwrap_or(false) {
            self.changed().await;
        }
        written
    }
}

async fn follow<K: Object>(api: Api<K>, name: String, sender: watch::Sender<Option<K>>, metrics: Metrics) {
    // RBAC's resourceNames allow a list or a watch only with exactly this selector.
    let selector = format!("metadata.name={name}");
    let mut backoff = Backoff::default();
    while !sender.is_closed() {
        if let Err(error) = list_and_watch(&api, &selector, &sender).await {
            metrics.failed(&format!("could not watch {} {name}", K::kind(&())), &error);
        }
        backoff.pause().await;
    }
}

async fn list_and_watch<K: Object>(
    api: &Api<K>,
    selector: &str,
    sender: &watch::Sender<Option<K>>,
) -> Result<(), Error> {
    let list = within(CALL_DEADLINE, api.list(&ListParams::default().fields(selector))).await?;
    let version = list.metadata.resource_version.unwrap_or_default();
    sender.send_replace(list.items.into_iter().next());

    let params = WatchParams::default().fields(selector).timeout(WATCH_SECONDS);
    within(Duration::from_secs(WATCH_SECONDS.into()) + CALL_DEADLINE, async {
        let mut events = pin!(api.watch(&params, &version).await?);
        while let Some(event) = events.try_next().await? {
            sender.send_replace(match event {
                WatchEvent::Added(object) | WatchEvent::Modified(object) => Some(object),
                WatchEvent::Deleted(_) => None,
                WatchEvent::Bookmark(_) => continue,
                WatchEvent::Error(status) if status.code == 410 => break,
                WatchEvent::Error(status) => return Err(kube::Error::Api(status)),
            });
        }
        Ok(())
    })
    .await
}

async fn within<T>(deadline: Duration, call: impl Future<Output = kube::Result<T>>) -> Result<T, Error> {
    Ok(tokio::time::timeout(deadline, call).await.map_err(|_| Error::Deadline(deadline))??)
}
