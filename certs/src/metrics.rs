use jiff::Timestamp;
use prometheus_client::{
    metrics::{counter::Counter, family::Family, gauge::Gauge},
    registry::Registry,
};

use crate::Error;

#[derive(Clone, Debug, Default)]
pub struct Metrics {
    expiry: Family<[(&'static str, &'static str); 1], Gauge>,
    errors: Counter,
}

impl Metrics {
    /// Registers on a registry that already has the product's prefix.
    pub fn register(registry: &mut Registry) -> Self {
        let metrics = Self::default();
        registry.register(
            "certificate_expiry_timestamp_seconds",
            "When the serving certificate, and the CA that signed it, expire",
            metrics.expiry.clone(),
        );
        registry.register(
            "certificate_errors",
            "Failures to load, issue, store or publish a certificate or the secret path",
            metrics.errors.clone(),
        );
        metrics
    }

    pub(crate) fn expires(&self, certificate: &'static str, at: Timestamp) {
        self.expiry.get_or_create(&[("certificate", certificate)]).set(at.as_second());
    }

    /// Logs and counts together, so that neither happens without the other.
    pub(crate) fn failed(&self, what: &str, error: &Error) {
        self.errors.inc();
        tracing::warn!(error = error.to_string(), "{what}");
    }

    #[cfg(test)]
    pub(crate) fn errors(&self) -> u64 {
        self.errors.get()
    }
}
