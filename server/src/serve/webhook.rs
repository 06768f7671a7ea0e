//! `/validate`, `/mutate`, `/keys` and `/test`: one review, from its bytes to its answer.
//!
//! The first two can be followed by the secret. A wrong one gets the same answer as none, and no path is logged.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::{Path, Request, State};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use holdfast_cluster::metrics::{Labelled, Metrics};
use holdfast_core::admission::{NotAReview, Review, Route, Verdict};
use holdfast_core::config::Config;
use holdfast_core::engine::Decision;
use holdfast_core::k8s::object::Key;
use holdfast_core::text::one_line;
use http::{HeaderValue, StatusCode, header};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;
use tokio::sync::watch;
use tokio::time::Instant;
use tracing::{debug, info, warn};

use super::backend::Backend;
use super::proof::{Proof, Trust};
use crate::http::Transport;

/// The API server's default and its maximum.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
const LONGEST_TIMEOUT: Duration = Duration::from_secs(30);
/// `?timeout=` is rounded up to whole seconds, and the answer has yet to travel.
const MARGIN: Duration = Duration::from_millis(1100);

struct Webhook {
    transport: Transport,
    trust: Trust,
    backend: Backend,
    config: watch::Receiver<Arc<Config>>,
    metrics: Metrics,
    reviews: Labelled<Counter, 3>,
    proofs: Labelled<Counter, 1>,
    unchecked: Labelled<Counter, 1>,
    duration: Histogram,
}

pub(super) fn router(
    transport: Transport,
    trust: Trust,
    backend: Backend,
    config: watch::Receiver<Arc<Config>>,
    metrics: Metrics,
    registry: &mut Registry,
) -> Router {
    let reviews = Labelled::default();
    let duration = Histogram::new([0.0001, 0.0005, 0.001, 0.005, 0.025, 0.1, 0.5, 1.0, 2.5, 10.0]);
    registry.register("reviews", "Admission reviews answered", reviews.clone());
    let unchecked = Labelled::<Counter, 1>::default();
    // An alert on the increase of a counter misses the step that creates it.
    for subject in ["Pod", "Eviction", "Node", "DaemonSet"] {
        _ = unchecked.get_or_create(&[("subject", subject)]);
    }
    let proofs = Labelled::<Counter, 1>::default();
    for proof in [Proof::Present, Proof::Absent] {
        _ = proofs.get_or_create(&[("proof", proof.into())]);
    }
    registry.register(
        "review_proofs",
        "Reviews that need proof to have effects, by whether they had it",
        proofs.clone(),
    );
    registry.register(
        "admitted_unchecked",
        "Requests admitted though a check could not be made",
        unchecked.clone(),
    );
    registry.register(
        "review_duration_seconds",
        "The time from a review's arrival to its answer",
        duration.clone(),
    );
    let webhook =
        Webhook { transport, trust, backend, config, metrics, reviews, proofs, unchecked, duration };
    let at = |route| post(move |state, secret, request| review(state, route, secret, request));
    Router::new()
        .route("/validate", at(Route::Validate))
        .route("/validate/{secret}", at(Route::Validate))
        .route("/mutate", at(Route::Mutate))
        .route("/mutate/{secret}", at(Route::Mutate))
        .route("/keys", at(Route::Keys))
        .route("/test", at(Route::Test))
        .with_state(Arc::new(webhook))
}

async fn review(
    State(webhook): State<Arc<Webhook>>,
    route: Route,
    secret: Option<Path<String>>,
    request: Request,
) -> Response {
    let proof = webhook.trust.proof_of(secret.as_ref().map(|Path(secret)| secret.as_str()));
    let arrived = Instant::now();
    let deadline = arrived + time_allowed(request.uri().query());
    // The body keeps its share of the memory budget until the answer is made, standing in for its views.
    let body = match webhook.transport.read_body(request.into_body()).await {
        Ok(body) => body,
        Err(rejection) => return rejection.into_response(),
    };
    let review = match Review::parse(&body) {
        Ok(review) => review,
        Err(fault) => return webhook.reject(route, &fault),
    };
    let config = Arc::clone(&webhook.config.borrow());
    let decision = webhook.backend.judge(&review, route, proof, &config, deadline).await;
    webhook.observe(&review, route, proof, &decision);
    let answer = json(review.answer(&decision));
    webhook.duration.observe(arrived.elapsed().as_secs_f64());
    answer
}

impl Webhook {
    fn observe(&self, review: &Review, route: Route, proof: Proof, decision: &Decision) {
        let verdict = Verdict::of(decision).into();
        let kind = match review.resource {
            Some(resource) => resource.endpoint().kind,
            None if review.is_eviction() => "Eviction",
            None => "other",
        };
        self.count(route, kind, verdict);
        let object = || Key::pod(&review.namespace, &review.name);
        let (user, operation) = (|| one_line(&review.caller.username, 256), review.operation);
        // As fields, since making a span costs more than deciding most reviews.
        let uid = || one_line(&review.uid, 64);
        if review.needs_proof(route) {
            self.proofs.get_or_create(&[("proof", proof.into())]).inc();
            // Either its twin counts and logs it, or it is a stranger's, who must raise no alert and blame no user.
            if proof == Proof::Absent {
                return debug!(span.name = "review", span.uid = &*uid(), kind, ?operation, object = %object(), verdict, "review with no proof");
            }
        }
        if decision.is_admitted_unchecked() && !review.is_dry_run {
            self.unchecked.get_or_create(&[("subject", kind)]).inc();
        }
        decision.findings.iter().for_each(|finding| self.metrics.count_finding(finding));

        if decision.findings.is_empty() {
            return debug!(span.name = "review", span.uid = &*uid(), kind, ?operation, object = %object(), user = &*user(), verdict, "review");
        }
        // Only the codes: a message can quote a spec.
        let mut codes: Vec<&str> = decision.findings.iter().map(|finding| finding.code.into()).collect();
        codes.dedup();
        let (codes, dry_run) = (codes.join(","), review.is_dry_run);
        let would_be_refused = decision.would_be_refused().then_some(true);
        info!(span.name = "review", span.uid = &*uid(), kind, ?operation, object = %object(), user = &*user(), dry_run, verdict, codes, would_be_refused, "review");
    }

    fn reject(&self, route: Route, fault: &NotAReview) -> Response {
        self.count(route, "other", Verdict::Error.into());
        warn!("a request is not an admission.k8s.io/v1 AdmissionReview");
        fault.answer().map_or_else(|| (StatusCode::BAD_REQUEST, format!("{fault}\n")).into_response(), json)
    }

    fn count(&self, route: Route, subject: &'static str, verdict: &'static str) {
        self.reviews
            .get_or_create(&[("route", route.into()), ("subject", subject), ("verdict", verdict)])
            .inc();
    }
}

fn json(body: Vec<u8>) -> Response {
    let mut response = Response::new(body.into());
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response
}

fn time_allowed(query: Option<&str>) -> Duration {
    let given = query.and_then(|query| query.split('&').find_map(|pair| pair.strip_prefix("timeout=")));
    let timeout = given.and_then(|text| text.parse::<holdfast_core::text::Duration>().ok());
    let timeout = timeout.map_or(DEFAULT_TIMEOUT, Duration::from).min(LONGEST_TIMEOUT);
    timeout.saturating_sub(MARGIN).max(timeout / 2)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_answer_is_due_well_before_the_timeout() {
        for (query, milliseconds) in [
            (Some("timeout=5s"), 3900),
            (Some("a=b&timeout=1s"), 500),
            (Some("timeout=1h"), 28_900),
            (Some("timeout=soon"), 8900),
            (None, 8900),
        ] {
            assert_eq!(time_allowed(query), Duration::from_millis(milliseconds), "{query:?}");
        }
    }
}
