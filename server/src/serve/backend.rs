//! Where a review's facts come from and where its effects go: a cluster, or a snapshot and nowhere.

use std::sync::{Arc, OnceLock};

use holdfast_cluster::events::Recorder;
use holdfast_cluster::metrics::Metrics;
use holdfast_cluster::retry::Backoff;
use holdfast_cluster::{Cluster, Outcome, lease, reconcile};
use holdfast_core::config::Config;
use holdfast_core::context::{Context, Identity};
use holdfast_core::decision::Decision;
use holdfast_core::facts::{Facts, Snapshot};
use holdfast_core::finding::Finding;
use holdfast_core::review::{Review, Route};
use jiff::Timestamp;
use prometheus_client::registry::Registry;
use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

/// How often a review is judged afresh because its pod changed before the hold could be recorded.
const TRIES: usize = 3;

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
    Cluster { cluster: Box<Cluster>, recorder: Recorder, instance: String },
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
        metrics: Metrics,
        registry: &mut Registry,
    ) -> Self {
        let cluster = Box::new(Cluster::new(client, metrics));
        cluster.register_gauges(registry);
        // With hostNetwork, two replicas can share a host name.
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "holdfast".into());
        let instance = format!("{host}_{:08x}", fastrand::u32(..));
        Self::new(
            Source::Cluster { recorder: Recorder::start(&cluster, &instance), cluster, instance },
            namespace,
        )
    }

    fn new(source: Source, namespace: &str) -> Self {
        let provisional = Identity { namespace: Some(namespace.into()), username: None };
        Self(Arc::new(Inner { source, provisional, synced: OnceLock::new() }))
    }

    pub(super) fn is_synced(&self) -> bool {
        self.0.synced.get().is_some()
    }

    /// Fills the cache, and then runs the reconcilers whenever this replica holds the Lease `name`.
    pub(super) async fn follow(
        self,
        name: String,
        config: watch::Receiver<Arc<Config>>,
        stop: CancellationToken,
    ) {
        let Source::Cluster { cluster, recorder, instance } = &self.0.source else {
            return stop.cancelled().await;
        };
        let sync = async { tokio::join!(own_username(cluster), cluster.watch_all()).0 };
        let Some(username) = stop.run_until_cancelled(sync).await else {
            return;
        };
        info!(username, "synced");
        let identity =
            self.0.synced.get_or_init(|| Identity { username: Some(username), ..self.0.provisional.clone() });
        let namespace = identity.namespace.as_deref().unwrap_or_default();
        let work = |term| reconcile::run(cluster, recorder, identity, config.clone(), term);
        lease::lead(cluster.api().client().clone(), namespace, &name, instance, stop, work).await;
    }

    pub(super) async fn judge(
        &self,
        review: &Review,
        route: Route,
        config: &Config,
        deadline: Instant,
    ) -> Decision {
        let identity = self.0.synced.get().unwrap_or(&self.0.provisional);
        let rule = |facts: Facts<'_>| {
            review.decide(route, Context { config, identity, facts, now: Timestamp::now() })
        };
        let (cluster, recorder) = match &self.0.source {
            Source::Snapshot(snapshot) => return snapshot.settle(rule),
            Source::Cluster { cluster, recorder, .. } => (cluster, recorder),
        };
        let mut tries = 1;
        loop {
            let mut decision = cluster.settle(deadline, rule).await;
            // The refusal says that the hold has begun, so that write is one that the answer has to wait for.
            if decision.effects.is_empty()
                || Box::pin(record(cluster, recorder, &mut decision, deadline)).await
                || tries == TRIES
            {
                return decision;
            }
            tries += 1;
        }
    }
}

/// False if the decision rested on an object that has changed since.
async fn record(cluster: &Cluster, recorder: &Recorder, decision: &mut Decision, deadline: Instant) -> bool {
    for effect in std::mem::take(&mut decision.effects) {
        let outcome = timeout_at(deadline, cluster.apply(&effect)).await;
        match outcome.unwrap_or(Err(holdfast_cluster::api::Error::TimedOut)) {
            Ok(Outcome::Done) => recorder.done(&effect),
            Ok(Outcome::Gone) => {}
            Ok(Outcome::Stale) => return false,
            Err(error) => decision.report(Finding::could_not_write(&effect, error)),
        }
    }
    true
}

/// Holdfast's own requests pass its guards, so it has to know who it is.
async fn own_username(cluster: &Cluster) -> String {
    let mut backoff = Backoff::default();
    loop {
        match cluster.api().whoami().await {
            Ok(own) if own.is_person() => {
                warn!(username = %own.username, "Holdfast runs as a person, whose requests will pass every guard");
                return own.username.into();
            }
            Ok(own) => return own.username.into(),
            Err(error) => warn!(%error, "cannot learn Holdfast's own user"),
        }
        tokio::time::sleep(backoff.fail()).await;
    }
}
