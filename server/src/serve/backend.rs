//! Where a review's facts come from and where its effects go: a cluster, or a snapshot and nowhere.

use std::sync::{Arc, OnceLock};

use backon::Retryable;
use holdfast_cluster::controllers::{ChartConfiguration, Controllers};
use holdfast_cluster::events::Recorder;
use holdfast_cluster::metrics::Metrics;
use holdfast_cluster::retry::PAUSES;
use holdfast_cluster::{Cluster, MarkerTemplate, Reviews, leader};
use holdfast_core::admission::{Review, Route};
use holdfast_core::config::Config;
use holdfast_core::engine::{Context, Decision, Identity};
use holdfast_core::facts::{Facts, Snapshot};
use holdfast_core::text::one_line;
use jiff::Timestamp;
use prometheus_client::registry::Registry;
use tokio::sync::watch;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tracing::{Instrument, info, info_span, warn};

use super::proof::Proof;

#[derive(Clone)]
pub(super) struct Backend(Arc<Inner>);

struct Inner {
    source: Source,
    /// What is known from the start, which lacks the username.
    provisional: Identity,
    /// Set once the cache is filled, too.
    synced: OnceLock<Identity>,
}

enum Source {
    Snapshot(Box<Snapshot>),
    Cluster(Box<Connected>),
}

struct Connected {
    cluster: Cluster,
    recorder: Recorder,
    reviews: Reviews,
    /// This replica's name in the Lease and in Events.
    instance: String,
    configuration: ChartConfiguration,
}

impl Backend {
    pub(super) fn of_snapshot(snapshot: Snapshot, namespace: &str) -> Self {
        let backend = Self::new(Source::Snapshot(Box::new(snapshot)), namespace);
        backend.0.synced.get_or_init(|| backend.0.provisional.clone());
        backend
    }

    pub(super) fn of_cluster(
        client: kube::Client,
        namespace: &str,
        configuration: ChartConfiguration,
        config: watch::Receiver<Arc<Config>>,
        metrics: Metrics,
        registry: &mut Registry,
    ) -> Self {
        let marker = MarkerTemplate::of_installation(namespace, &configuration.name);
        let cluster = Cluster::new(client, metrics, Some(marker));
        cluster.register_gauges(registry);
        // With hostNetwork, two replicas can share a host name.
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "holdfast".into());
        let instance = format!("{host}_{:08x}", fastrand::u32(..));
        let recorder = Recorder::start(&cluster, &instance, config);
        let reviews = Reviews::new(&cluster, &recorder);
        let connected = Connected { cluster, recorder, reviews, instance, configuration };
        Self::new(Source::Cluster(Box::new(connected)), namespace)
    }

    fn new(source: Source, namespace: &str) -> Self {
        let provisional = Identity { namespace: Some(namespace.into()), username: None };
        Self(Arc::new(Inner { source, provisional, synced: OnceLock::new() }))
    }

    pub(super) fn is_synced(&self) -> bool {
        self.0.synced.get().is_some()
    }

    /// Fills the cache, and then runs the controllers: the leader's whenever this replica holds the Lease.
    pub(super) async fn follow(self, config: watch::Receiver<Arc<Config>>, stop: CancellationToken) {
        let Source::Cluster(connected) = &self.0.source else {
            return stop.cancelled().await;
        };
        let Connected { cluster, recorder, instance, configuration, .. } = &**connected;
        let sync = async { tokio::join!(own_username(cluster), cluster.watch_all()).0 };
        let Some(username) = stop.run_until_cancelled(sync).await else {
            return;
        };
        info!(username, "synced");
        let identity =
            self.0.synced.get_or_init(|| Identity { username: Some(username), ..self.0.provisional.clone() });
        let namespace = identity.namespace.as_deref().unwrap_or_default();
        let controllers = Controllers::new(cluster, recorder, identity, config, configuration.clone());
        let client = cluster.api().client().clone();
        tokio::select! {
            () = leader::lead(client, namespace, &configuration.name, instance, stop, |term| controllers.lead(term)) => {}
            () = controllers.run() => {}
        }
    }

    pub(super) async fn judge(
        &self,
        review: &Review,
        route: Route,
        proof: Proof,
        config: &Config,
        deadline: Instant,
    ) -> Decision {
        let identity = self.0.synced.get().unwrap_or(&self.0.provisional);
        let rule = |facts: Facts<'_>| {
            let cx = Context { config, identity, facts, now: Timestamp::now() };
            match proof {
                Proof::Present => review.decide(route, cx),
                Proof::Absent => review.decide_unproven(route, cx),
            }
        };
        let reviews = match &self.0.source {
            Source::Snapshot(snapshot) => return snapshot.settle(rule),
            Source::Cluster(connected) => &connected.reviews,
        };
        let mut decision = reviews.decide(deadline, &rule).await;
        if !decision.is_only_a_verdict() {
            // For the lines that its writes log. Boxed, so that the many other reviews do not carry its state around.
            let span = info_span!("review", uid = &*one_line(&review.uid, 64));
            decision = Box::pin(reviews.carry_out(decision, deadline, &rule).instrument(span)).await;
        }
        if proof == Proof::Present {
            reviews.note_unchecked(&decision);
        }
        decision
    }
}

/// Holdfast's own requests pass its guards, so it has to know who it is.
async fn own_username(cluster: &Cluster) -> String {
    let whoami = (|| cluster.api().whoami()).retry(PAUSES);
    let own =
        whoami.notify(|error, _| warn!(%error, "cannot learn Holdfast's own user")).await.unwrap_or_default();
    if own.is_person() {
        warn!(username = %own.username, "Holdfast runs as a person, whose requests will pass every guard");
    }
    own.username.into()
}
