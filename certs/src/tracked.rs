//! One named object, followed by a watch and written to conditionally.

use std::{fmt::Debug, pin::pin, time::Duration};

use backon::ExponentialBuilder;
use futures::TryStreamExt;
use kube::{
    Api, Resource,
    api::{Patch, PatchParams},
    runtime::{
        utils::ResetTimerBackoff,
        watcher::{self, Event, ExponentialBackoff},
    },
};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::watch;

use crate::{Error, Metrics};

pub(crate) const FIELD_MANAGER: &str = "holdfast";

/// kube never times out a stalled call.
const CALL_DEADLINE: Duration = Duration::from_secs(10);
/// The API server ends each watch after this long, which is how a stalled one is told from a quiet one.
const WATCH_SECONDS: u32 = 60;

type Backoff = ResetTimerBackoff<ExponentialBackoff>;

/// Only a time with no pause resets them, never a success: a fight with another writer is made of successes.
/// The jitter makes each up to twice as long, and keeps replicas from colliding again.
fn backoff() -> Backoff {
    let pauses = ExponentialBuilder::new()
        .with_min_delay(Duration::from_millis(25))
        .with_max_delay(Duration::from_secs(5));
    ResetTimerBackoff::new(pauses.with_jitter().without_max_times().into(), Duration::from_secs(15))
}

pub(crate) trait Object:
    Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + Sync + 'static
{
}

impl<K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + Sync + 'static> Object for K {}

/// One watch, which any number of tasks can [track](Self::track).
#[derive(Clone)]
pub(crate) struct Followed<K> {
    api: Api<K>,
    name: String,
    /// Never marked as seen, so that each of its clones begins with the watch's latest answer.
    updates: watch::Receiver<Option<K>>,
    metrics: Metrics,
}

impl<K: Object> Followed<K> {
    pub(crate) fn start(api: Api<K>, name: String, metrics: Metrics) -> Self {
        let (sender, updates) = watch::channel(None);
        tokio::spawn(follow(api.clone(), name.clone(), sender, metrics.clone()));
        Self { api, name, updates, metrics }
    }

    /// Signals each answer of the watch.
    pub(crate) fn changes(&self) -> watch::Receiver<()> {
        let ((sender, changes), mut updates) = (watch::channel(()), self.updates.clone());
        tokio::spawn(async move { while updates.changed().await.is_ok() && sender.send(()).is_ok() {} });
        changes
    }

    /// Waits for the API server's first answer, so that "absent" never stands for "not known yet".
    pub(crate) async fn track(&self) -> Tracked<K> {
        let Self { api, name, updates, metrics } = self.clone();
        let mut tracked = Tracked { api, name, current: None, updates, backoff: backoff(), metrics };
        tracked.changed().await;
        tracked
    }
}

pub(crate) struct Tracked<K> {
    api: Api<K>,
    name: String,
    current: Option<K>,
    updates: watch::Receiver<Option<K>>,
    backoff: Backoff,
    metrics: Metrics,
}

impl<K: Object> Tracked<K> {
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

    /// Takes `current` from the API server, and not from the watch.
    pub(crate) async fn read_again(&mut self) -> Result<(), Error> {
        self.current = within(self.api.get_opt(&self.name)).await?;
        Ok(())
    }

    /// A [`write`](Self::write) of a patch that names a resourceVersion. An error is logged as `censor` leaves it.
    pub(crate) async fn patch(
        &mut self,
        patch: &Patch<Value>,
        censor: impl FnOnce(kube::Error) -> kube::Error,
    ) -> bool {
        let (api, name) = (self.api.clone(), self.name.clone());
        let params = PatchParams { field_manager: Some(FIELD_MANAGER.into()), ..PatchParams::default() };
        self.write(async { api.patch(&name, &params, patch).await.map_err(censor) }).await
    }

    /// Makes one conditional write and pauses; returns whether it went through. Either way the caller decides
    /// afresh from `current`, which does not depend on the watch for this.
    pub(crate) async fn write(&mut self, call: impl Future<Output = kube::Result<K>>) -> bool {
        let outcome = within(call).await;
        let written = outcome.is_ok();
        let latest = match outcome {
            Ok(object) => Ok(Some(object)),
            // Another replica was first, which is how replicas agree. A missing namespace is a 404 as well.
            Err(Error::Refused(status))
                if status.code == 409 || status.code == 404 && self.current.is_some() =>
            {
                within(self.api.get_opt(&self.name)).await
            }
            Err(error) => Err(error),
        };
        match latest {
            Ok(latest) => self.current = latest,
            Err(error) => {
                self.metrics.failed(&format!("could not write {} {}", K::kind(&()), self.name), &error)
            }
        }
        tokio::time::sleep(self.backoff.next().unwrap_or_default()).await;
        if self.updates.has_changed().unwrap_or(false) {
            self.changed().await;
        }
        written
    }
}

async fn follow<K: Object>(api: Api<K>, name: String, sender: watch::Sender<Option<K>>, metrics: Metrics) {
    // RBAC's resourceNames allow a list or a watch only with exactly this selector.
    let config = watcher::Config::default().fields(&format!("metadata.name={name}")).timeout(WATCH_SECONDS);
    for pause in backoff() {
        tokio::select! {
            Err(error) = list_and_watch(api.clone(), config.clone(), &sender) => match error {
                // The watch has only expired.
                Error::Refused(status) if status.code == 410 => {}
                error => metrics.failed(&format!("could not watch {} {name}", K::kind(&())), &error),
            },
            () = sender.closed() => return,
        }
        tokio::time::sleep(pause).await;
    }
}

/// Ends at the first failure, since kube's watcher would carry on from a version that may be gone for good.
async fn list_and_watch<K: Object>(
    api: Api<K>,
    config: watcher::Config,
    sender: &watch::Sender<Option<K>>,
) -> Result<(), Error> {
    let (mut events, mut listed, mut is_listing) = (pin!(watcher::watcher(api, config)), None, true);
    loop {
        let event = if is_listing { within(events.try_next()).await? } else { events.try_next().await? };
        is_listing = matches!(event, Some(Event::Init));
        match event {
            Some(Event::InitApply(object)) => listed = Some(object),
            Some(Event::InitDone) => _ = sender.send_replace(listed.take()),
            Some(Event::Apply(object)) => _ = sender.send_replace(Some(object)),
            Some(Event::Delete(_)) => _ = sender.send_replace(None),
            Some(Event::Init) | None => {}
        }
    }
}

pub(crate) async fn within<T, E: Into<Error>>(call: impl Future<Output = Result<T, E>>) -> Result<T, Error> {
    tokio::time::timeout(CALL_DEADLINE, call)
        .await
        .map_err(|_| Error::Deadline(CALL_DEADLINE))?
        .map_err(E::into)
}
