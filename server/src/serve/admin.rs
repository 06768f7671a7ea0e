//! Probes and metrics.

use std::sync::Arc;

use axum::Router;
use axum::response::IntoResponse;
use axum::routing::get;
use http::{StatusCode, header};
use prometheus_client::registry::Registry;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::backend::Backend;

pub(super) fn router(
    registry: Registry,
    backend: Backend,
    has_certificate: watch::Receiver<bool>,
    has_secret: watch::Receiver<bool>,
    draining: CancellationToken,
) -> Router {
    // Nothing here goes back to unready when the API server does: that would take all replicas out at once.
    let readiness = move || match () {
        () if draining.is_cancelled() => (StatusCode::SERVICE_UNAVAILABLE, "stopping\n"),
        () if !backend.is_synced() => (StatusCode::SERVICE_UNAVAILABLE, "waiting for the first lists\n"),
        () if !*has_certificate.borrow() => (StatusCode::SERVICE_UNAVAILABLE, "waiting for a certificate\n"),
        () if !*has_secret.borrow() => (StatusCode::SERVICE_UNAVAILABLE, "waiting for the secret path\n"),
        () => (StatusCode::OK, "ok\n"),
    };
    let registry = Arc::new(registry);
    Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(move || std::future::ready(readiness())))
        .route("/metrics", get(move || std::future::ready(metrics(&registry))))
}

fn metrics(registry: &Registry) -> axum::response::Response {
    let mut text = String::new();
    match prometheus_client::encoding::text::encode(&mut text, registry) {
        Ok(()) => {
            ([(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text)
                .into_response()
        }
        Err(_) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    }
}
