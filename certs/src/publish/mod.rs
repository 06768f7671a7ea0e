//! Keeps CAs in the caBundle of both webhook configurations, and reports what the API server trusts.

mod bundle;

use std::{collections::BTreeMap, time::Duration};

use jiff::Timestamp;
use k8s_openapi::{
    ByteString,
    api::admissionregistration::v1::{
        MutatingWebhookConfiguration, ValidatingWebhookConfiguration, WebhookClientConfig,
    },
};
use kube::{
    Api,
    api::{Patch, PatchParams},
};
use serde_json::{Value, json};
use tokio::{sync::watch, time::Instant};

use self::bundle::{Bundle, ForeignCas};
use crate::{
    Installation, Metrics,
    certificate::Certificate,
    tracked::{FIELD_MANAGER, Object, Tracked},
};

/// API servers learn of a caBundle through a watch of their own. This is the least time they are given.
pub(crate) const PROPAGATION: Duration = Duration::from_millis(500);

/// How often CAs that are no longer needed are looked for. Missing ones are noticed at once.
const SWEEP: Duration = Duration::from_secs(5);

/// Since when each needed CA has been in every entry of one configuration.
type Trusted = BTreeMap<Certificate, Instant>;

pub(crate) struct Publisher {
    needed: watch::Sender<Bundle>,
    trusted: [watch::Receiver<Trusted>; 2],
}

impl Publisher {
    pub(crate) fn start(installation: &Installation, metrics: &Metrics) -> Self {
        let needed = watch::Sender::default();
        let trusted = [
            spawn::<ValidatingWebhookConfiguration>(installation, needed.subscribe(), metrics),
            spawn::<MutatingWebhookConfiguration>(installation, needed.subscribe(), metrics),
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

trait Configuration: Object {
    fn entries(&self) -> impl Iterator<Item = (&str, &WebhookClientConfig)>;
}

impl Configuration for ValidatingWebhookConfiguration {
    fn entries(&self) -> impl Iterator<Item = (&str, &WebhookClientConfig)> {
        self.webhooks.iter().flatten().map(|entry| (entry.name.as_str(), &entry.client_config))
    }
}

impl Configuration for MutatingWebhookConfiguration {
    fn entries(&self) -> impl Iterator<Item = (&str, &WebhookClientConfig)> {
        self.webhooks.iter().flatten().map(|entry| (entry.name.as_str(), &entry.client_config))
    }
}

fn spawn<K: Configuration>(
    installation: &Installation,
    needed: watch::Receiver<Bundle>,
    metrics: &Metrics,
) -> watch::Receiver<Trusted> {
    let (sender, trusted) = watch::channel(Trusted::new());
    let api = Api::<K>::all(installation.client.clone());
    tokio::spawn(keep(api, installation.name.clone(), needed, sender, metrics.clone()));
    trusted
}

async fn keep<K: Configuration>(
    api: Api<K>,
    name: String,
    mut needs: watch::Receiver<Bundle>,
    trusted: watch::Sender<Trusted>,
    metrics: Metrics,
) {
    let mut tracked = Tracked::start(api.clone(), name.clone(), metrics).await;
    let mut foreign = ForeignCas::default();
    let params = PatchParams { field_manager: Some(FIELD_MANAGER.into()), ..PatchParams::default() };
    while !trusted.is_closed() {
        let needed = needs.borrow_and_update().clone();
        // A configuration that is absent makes no calls, so it stands in no CA's way.
        let entries = tracked.current().into_iter().flat_map(K::entries);
        let bundles: Vec<_> = entries.map(|(_, config)| bundle::decode(ca_bundle(config))).collect();
        trusted.send_modify(|trusted| {
            let everywhere = needed.iter().filter(|ca| bundles.iter().all(|bundle| bundle.contains(ca)));
            let since = |ca| trusted.get(ca).copied().unwrap_or_else(Instant::now);
            *trusted = everywhere.map(|ca| (ca.clone(), since(ca))).collect();
        });

        // A replica that has no CA yet is in no position to judge the others'.
        if !needed.is_empty()
            && let Some(configuration) = tracked.current()
            && let bundle = foreign.merge(&needed, &bundles.into_iter().flatten().collect(), Timestamp::now())
            && let Some(patch) = patch(configuration, bundle::encode(&bundle))
        {
            if tracked.write(api.patch(&name, &params, &Patch::Strategic(patch))).await {
                tracing::info!(kind = %K::kind(&()), name, cas = bundle.len(), "wrote the caBundle");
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

fn ca_bundle(config: &WebhookClientConfig) -> &[u8] {
    config.ca_bundle.as_ref().map_or(&[], |bundle| &bundle.0)
}

/// A patch that sets caBundle alone, so that Helm and other managers keep their fields; `None` if all is well.
fn patch(configuration: &impl Configuration, pem: Vec<u8>) -> Option<Value> {
    if configuration.entries().all(|(_, config)| ca_bundle(config) == pem) {
        return None;
    }
    let pem = ByteString(pem);
    // A strategic merge may reorder a list of which it names only a part, and mutating entries run in order.
    let entries =
        configuration.entries().map(|(name, _)| json!({"name": name, "clientConfig": {"caBundle": pem}}));
    Some(json!({
        "metadata": {"resourceVersion": configuration.meta().resource_version},
        "webhooks": entries.collect::<Vec<_>>(),
    }))
}
