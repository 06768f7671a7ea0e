//! The replicas of 0.1.0, which answer a secret path with 404. While one runs, the standby entries have to be on.

use futures::StreamExt;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{Api, ListParams, PartialObjectMeta};
use kube::runtime::reflector::{self, Store};
use kube::runtime::{WatchStreamExt, watcher};

use crate::Error;
use crate::tracked::within;

const LABELS: &str =
    "app.kubernetes.io/name=holdfast,app.kubernetes.io/component=webhook,app.kubernetes.io/version=0.1.0";
const FIELDS: &str = "status.phase=Running";

pub(super) struct OldReplicas {
    api: Api<PartialObjectMeta<Pod>>,
    /// Shows those that come back, as after `kubectl rollout undo`.
    seen: Store<PartialObjectMeta<Pod>>,
}

impl OldReplicas {
    pub(super) fn watch(client: kube::Client, namespace: &str) -> Self {
        let (api, (seen, writer)) = (Api::namespaced(client, namespace), reflector::store());
        let events = watcher(api.clone(), watcher::Config::default().labels(LABELS).fields(FIELDS));
        tokio::spawn(events.default_backoff().reflect(writer).for_each(|_| async {}));
        Self { api, seen }
    }

    pub(super) fn are_seen(&self) -> bool {
        !self.seen.is_empty()
    }

    /// Asks the API server, since the watch may be behind.
    pub(super) async fn are_listed(&self) -> Result<bool, Error> {
        let running = ListParams::default().labels(LABELS).fields(FIELDS);
        Ok(!within(self.api.list(&running)).await?.items.is_empty())
    }
}
