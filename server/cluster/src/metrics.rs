//! Metrics of findings, requests, watches and holds. No label is ever an object's name.

use std::fmt;
use std::sync::Arc;

use holdfast_core::facts::{Cache, Feed};
use holdfast_core::finding::Finding;
use holdfast_core::object::{Pod, Resource};
use holdfast_core::rules::pre_delete::hold::{Hold, State};
use jiff::Timestamp;
use parking_lot::RwLock;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::DescriptorEncoder;
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;
use strum::IntoEnumIterator;

use crate::Cluster;
use crate::api::Error;

/// A family of metrics whose labels are all fixed in the code.
pub type Labelled<M, const N: usize> = Family<[(&'static str, &'static str); N], M>;

#[derive(Clone, Debug)]
pub struct Metrics {
    findings: Labelled<Counter, 3>,
    requests: Labelled<Counter, 2>,
    last_contact: Labelled<Gauge, 1>,
    watch_failures: Labelled<Counter, 2>,
    pub(crate) leader: Gauge,
    pub(crate) hook_duration: Histogram,
    pub(crate) hook_timeouts: Counter,
    pub(crate) events_dropped: Counter,
}

impl Default for Metrics {
    fn default() -> Self {
        Self {
            findings: Family::default(),
            requests: Family::default(),
            last_contact: Family::default(),
            watch_failures: Family::default(),
            leader: Gauge::default(),
            hook_duration: Histogram::new([1.0, 5.0, 15.0, 30.0, 60.0, 120.0, 300.0, 900.0, 3600.0]),
            hook_timeouts: Counter::default(),
            events_dropped: Counter::default(),
        }
    }
}

impl Metrics {
    pub fn register(registry: &mut Registry) -> Self {
        let all = Self::default();
        let own = all.clone();
        registry.register("findings", "What the rules have found", own.findings);
        registry.register("api_requests", "Requests to the API server", own.requests);
        registry.register(
            "cache_last_contact_timestamp_seconds",
            "When a feed was last known to be fresh",
            own.last_contact,
        );
        registry.register(
            "watch_failures",
            "Lists and watches that failed, stalled or expired",
            own.watch_failures,
        );
        registry.register("leader", "1 while this replica runs the reconcilers", own.leader);
        registry.register("hook_duration_seconds", "How long preDelete hooks ran", own.hook_duration);
        registry.register("hook_timeouts", "Hooks that reached their deadline", own.hook_timeouts);
        registry.register(
            "events_dropped",
            "Events that could not be queued or recorded",
            own.events_dropped,
        );
        all
    }

    pub fn count_finding(&self, finding: &Finding) {
        let labels = [("rule", finding.rule), ("code", finding.code.into()), ("mode", finding.mode.into())];
        self.findings.get_or_create(&labels).inc();
    }

    pub(crate) fn count_request(&self, verb: &'static str, error: Option<&Error>) {
        let outcome = match error.map(Error::code) {
            None => "ok",
            Some(Some(404)) => "notFound",
            Some(Some(409)) => "conflict",
            Some(Some(400..=499)) => "refused",
            Some(_) => "error",
        };
        self.requests.get_or_create(&[("verb", verb), ("outcome", outcome)]).inc();
    }

    /// Starts the feed's gauge at zero, so that one that never lists looks stale rather than absent.
    pub(crate) fn expect_contact(&self, feed: Feed) {
        self.last_contact.get_or_create(&[("feed", feed.into())]).set(0);
    }

    pub(crate) fn note_contact(&self, feed: Feed) {
        self.last_contact.get_or_create(&[("feed", feed.into())]).set(Timestamp::now().as_second());
    }

    pub(crate) fn count_watch_failure(&self, feed: Feed, cause: &'static str) {
        self.watch_failures.get_or_create(&[("feed", feed.into()), ("cause", cause)]).inc();
    }
}

impl Cluster {
    /// Adds the gauges that are counted from the cache at each scrape, and so cannot drift from it.
    pub fn register_gauges(&self, registry: &mut Registry) {
        registry.register_collector(Box::new(CacheGauges(Arc::clone(&self.cache))));
    }
}

#[derive(Debug)]
struct CacheGauges(Arc<RwLock<Cache>>);

impl Collector for CacheGauges {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let (cache, now) = (self.0.read(), Timestamp::now());
        let pods =
            cache[Feed::HookedPods].range(Resource::Pod, None).filter_map(|object| object.view::<Pod>());
        let holds: Vec<_> =
            pods.filter(|pod| pod.is_active()).filter_map(|pod| Hold::read(pod, now).ok()?).collect();
        let count =
            |is_counted: &dyn Fn(&Hold) -> bool| holds.iter().filter(|hold| is_counted(hold)).count() as i64;

        let mut objects =
            encoder.encode_descriptor("cache_objects", "Objects in the cache.", None, MetricType::Gauge)?;
        for feed in Feed::iter() {
            objects
                .encode_family(&[("feed", <&str>::from(feed))])?
                .encode_gauge(&(cache[feed].len() as i64))?;
        }
        let mut by_state =
            encoder.encode_descriptor("holds", "Pods that are held.", None, MetricType::Gauge)?;
        for state in State::iter() {
            by_state
                .encode_family(&[("state", <&str>::from(state))])?
                .encode_gauge(&count(&|hold| hold.state == state))?;
        }
        let help = "Hooks that are past their deadline and still hold their pod.";
        encoder
            .encode_descriptor("holds_overdue", help, None, MetricType::Gauge)?
            .encode_gauge(&count(&|hold| hold.is_overdue(now)))
    }
}
