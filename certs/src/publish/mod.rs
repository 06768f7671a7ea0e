//! Keeps CAs in the caBundle of both webhook configurations, and reports what the API server trusts.

mod bundle;

use std::{collections::BTreeMap, time::Duration};

use jiff::Timestamp;
use k8s_openapi::ByteString;
use kube::api::Patch;
use serde_json::{Value, json};
use tokio::{sync::watch, time::Instant};

use self::bundle::{Bundle, ForeignCas};
use crate::{
    Installation,
    certificate::Certificate,
    configuration::Configuration,
    tracked::{Followed, Object},
};

/// API servers learn of a caBundle through a watch of their own. This is the least time they are given.
pub(crate) const PROPAGATION: Duration = Duration::from_millis(500);

/// How often CAs that are no longer needed are looked for. Missing ones are noticed at once.
const SWEEP: Duration = Duration::from_secs(5);

/// Since when each needed CA has been in every entry of one configuration.
type Trusted = BTreeMap<Certificate, Instant>;

pub(crate) struct Publisher {
    needed: watch::Sender<Bundle>,
    trusted: [watch::Receiver<Trusted>; 4],
}

/// What the publisher does with the caBundles of one configuration.
#[derive(Clone, Copy, PartialEq)]
enum Duty {
    Write,
    /// Its entries are copies, and get their caBundle with the rest of their fields.
    Observe,
}

impl Publisher {
    pub(crate) fn start(Installation { validating, mutating, .. }: &Installation) -> Self {
        let needed = watch::Sender::default();
        let trusted = [
            spawn(&validating.chart, Duty::Write, needed.subscribe()),
            spawn(&mutating.chart, Duty::Write, needed.subscribe()),
            spawn(&validating.effects, Duty::Observe, needed.subscribe()),
            spawn(&mutating.effects, Duty::Observe, needed.subscribe()),
        ];
        Self { needed, trusted }
    }

    /// Replaces the set of CAs that this replica needs published.
    pub(crate) fn need<'a>(&self, cas: impl IntoIterator<Item = &'a Certificate>) {
        let cas: Bundle = cas.into_iter().cloned().collect();
        if *self.needed.borrow() != cas {
            self.needed.send_replace(cas);
        }
    }

    /// How long a needed CA has been in every entry without a break, as far as this replica has seen.
    pub(crate) fn trusted_for(&self, ca: &Certificate) -> Duration {
        let each = self.trusted.iter().map(|trusted| trusted.borrow().get(ca).map(Instant::elapsed));
        each.min().flatten().unwrap_or_default()
    }
}

fn spawn<K: Object>(
    configuration: &Followed<Configuration<K>>,
    duty: Duty,
    needed: watch::Receiver<Bundle>,
) -> watch::Receiver<Trusted> {
    let (sender, trusted) = watch::channel(Trusted::new());
    tokio::spawn(keep(configuration.clone(), duty, needed, sender));
    trusted
}

async fn keep<K: Object>(
    configuration: Followed<Configuration<K>>,
    duty: Duty,
    mut needs: watch::Receiver<Bundle>,
    trusted: watch::Sender<Trusted>,
) {
    let mut tracked = configuration.track().await;
    let mut foreign = ForeignCas::default();
    while !trusted.is_closed() {
        let needed = needs.borrow_and_update().clone();
        // A configuration that is absent makes no calls, so it stands in no CA's way.
        let entries = tracked.current().into_iter().flat_map(|configuration| &configuration.entries);
        let bundles: Vec<_> = entries.map(|entry| bundle::decode(entry.ca_bundle())).collect();
        trusted.send_modify(|trusted| {
            let everywhere = needed.iter().filter(|ca| bundles.iter().all(|bundle| bundle.contains(ca)));
            let since = |ca| trusted.get(ca).copied().unwrap_or_else(Instant::now);
            *trusted = everywhere.map(|ca| (ca.clone(), since(ca))).collect();
        });

        // A replica that has no CA yet is in no position to judge the others'.
        if duty == Duty::Write
            && !needed.is_empty()
            && let Some(configuration) = tracked.current()
            && let bundle = foreign.merge(&needed, &bundles.into_iter().flatten().collect(), Timestamp::now())
            && let Some(patch) = patch(configuration, bundle::encode(&bundle))
        {
            if tracked.patch(&Patch::Strategic(patch), |error| error).await {
                tracing::info!(kind = %K::kind(&()), cas = bundle.len(), "wrote the caBundle");
            }
            continue;
        }
        tokio::select! {
            () = tracked.changed() => {}
            Ok(()) = needs.changed() => {}
            () = tokio::time::sleep(SWEEP) => {}
        }
    }
}

/// A patch that sets caBundle alone, so that Helm and other managers keep their fields; `None` if all is well.
fn patch<K>(configuration: &Configuration<K>, pem: Vec<u8>) -> Option<Value> {
    if configuration.entries.iter().all(|entry| entry.ca_bundle() == pem) {
        return None;
    }
    let pem = ByteString(pem);
    // A strategic merge may reorder a list of which it names only a part, and mutating entries run in order.
    let entries = configuration
        .entries
        .iter()
        .map(|entry| json!({"name": entry.name, "clientConfig": {"caBundle": pem}}));
    Some(json!({
        "metadata": {"resourceVersion": configuration.metadata.resource_version},
        "webhooks": entries.collect::<Vec<_>>(),
    }))
}
