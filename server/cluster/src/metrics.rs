//! Metrics of findings, requests, watches and holds. No label is ever an object's name.

use holdfast_core::engine::{Code, Finding};
use holdfast_core::facts::WatchKind;
use holdfast_core::hooks;
use jiff::Timestamp;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;

use crate::blocked_drains::BlockedDrains;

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
    pub(crate) drains_blocked: Counter,
    pub(crate) blocked_drains: BlockedDrains,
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
            drains_blocked: Counter::default(),
            blocked_drains: BlockedDrains::default(),
            events_dropped: Counter::default(),
        }
    }
}

impl Metrics {
    pub fn register(registry: &mut Registry) -> Self {
        let all = Self::default();
        let own = all.clone();
        // An alert on the increase of a counter misses the step that creates it.
        for code in [Code::HookSkipped, Code::HoldNotRecorded] {
            _ = own.findings.get_or_create(&[
                ("rule", hooks::RULE.name),
                ("code", code.into()),
                ("mode", "enforce"),
            ]);
        }
        registry.register("findings", "What the rules have found", own.findings);
        registry.register("api_requests", "Requests to the API server", own.requests);
        registry.register(
            "cache_last_contact_timestamp_seconds",
            "When a watch was last known to be fresh",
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
            "drains_blocked",
            "Evictions that a protected pod refused on a node that is out of service",
            own.drains_blocked,
        );
        registry.register(
            "events_dropped",
            "Events that could not be queued or recorded",
            own.events_dropped,
        );
        registry.register_collector(Box::new(own.blocked_drains));
        all
    }

    pub fn count_finding(&self, finding: &Finding) {
        let labels = [("rule", finding.rule), ("code", finding.code.into()), ("mode", finding.mode.into())];
        self.findings.get_or_create(&labels).inc();
    }

    pub(crate) fn count_request(&self, verb: &'static str, error: Option<&kube::Error>) {
        let outcome = match error {
            None => "ok",
            Some(kube::Error::Api(status)) if status.code == 404 => "notFound",
            Some(kube::Error::Api(status)) if status.code == 409 => "conflict",
            Some(kube::Error::Api(status)) if (400..500).contains(&status.code) => "refused",
            Some(_) => "error",
        };
        self.requests.get_or_create(&[("verb", verb), ("outcome", outcome)]).inc();
    }

    /// Starts the watch's gauge at zero, so that one that never lists looks stale rather than absent.
    pub(crate) fn expect_contact(&self, kind: WatchKind) {
        self.last_contact.get_or_create(&[("feed", kind.into())]).set(0);
    }

    pub(crate) fn expect_no_contact(&self, kind: WatchKind) {
        self.last_contact.remove(&[("feed", kind.into())]);
    }

    pub(crate) fn note_contact(&self, kind: WatchKind) {
        self.last_contact.get_or_create(&[("feed", kind.into())]).set(Timestamp::now().as_second());
    }

    pub(crate) fn count_watch_failure(&self, kind: WatchKind, cause: &'static str) {
        self.watch_failures.get_or_create(&[("feed", kind.into()), ("cause", cause)]).inc();
    }
}
