//! An API server for clusters too large to store here. Its objects never change, and it counts what it is asked.

mod store;

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use holdfast_tests::{eventually, require};
use http::{Method, StatusCode, Uri};
use parking_lot::Mutex;
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};
use tokio::sync::Notify;

pub(crate) use self::store::Size;
use self::store::Store;

/// The `resourceVersion` of everything.
const VERSION: &str = "1000000";

#[derive(Clone)]
pub(crate) struct StandIn(Arc<Inner>);

struct Inner {
    store: Store,
    lease: Mutex<Option<Value>>,
    expiry: Notify,
    seen: Mutex<Seen>,
}

#[derive(Clone, Default)]
pub(crate) struct Seen {
    /// Of single objects, the Lease aside.
    pub(crate) reads: usize,
    pub(crate) lease_writes: usize,
    pub(crate) other_writes: usize,
    /// Requests that the stand-in could not honour, which make a measurement worthless.
    pub(crate) faults: Vec<String>,
    open_watches: usize,
}

impl StandIn {
    pub(crate) fn new(size: Size) -> Self {
        let store = Store::new(size);
        Self(Arc::new(Inner {
            store,
            lease: Mutex::default(),
            expiry: Notify::new(),
            seen: Mutex::default(),
        }))
    }

    pub(crate) fn router(&self) -> Router {
        Router::new().fallback(answer).with_state(Arc::clone(&self.0))
    }

    pub(crate) fn seen(&self) -> Seen {
        self.0.seen.lock().clone()
    }

    pub(crate) fn wait_for_leader(&self) {
        eventually("Holdfast takes the Lease", || require(self.0.lease.lock().is_some(), "no Lease"));
    }

    /// Ends every watch with 410 Gone, and waits until all have been listed again.
    pub(crate) fn force_relist(&self) {
        let before = std::mem::take(&mut self.0.seen.lock().open_watches);
        self.0.expiry.notify_waiters();
        eventually("every watch is back", || {
            let open = self.seen().open_watches;
            require(open >= before, format_args!("{open} of {before}"))
        });
    }
}

async fn answer(State(api): State<Arc<Inner>>, method: Method, uri: Uri, body: Bytes) -> Response {
    let pairs = uri.query().unwrap_or_default().split('&').filter_map(|pair| pair.split_once('='));
    let query: HashMap<_, _> =
        pairs.map(|(name, value)| (name, percent_decode_str(value).decode_utf8_lossy())).collect();
    let parameter = |name| query.get(name).map_or("", AsRef::as_ref);
    let segments: Vec<_> = uri.path().split('/').skip(1).collect();
    let path = match &segments[..] {
        ["api", _, path @ ..]
        | ["apis", "apps" | "policy" | "coordination.k8s.io" | "authentication.k8s.io", _, path @ ..] => path,
        // No CRD is installed.
        _ if method == Method::GET => return found(None),
        _ => &[],
    };
    let (namespace, path) = match path {
        ["namespaces", namespace, path @ ..] if !path.is_empty() => (Some(*namespace), path),
        _ => (None, path),
    };
    match (method, path) {
        (Method::POST, ["selfsubjectreviews"]) => found(Some(
            json!({"status": {"userInfo": {"username": "system:serviceaccount:holdfast:holdfast"}}}),
        )),
        (Method::GET, ["leases", _]) => found(api.lease.lock().clone()),
        (_, ["leases", ..]) => {
            let mut seen = api.seen.lock();
            seen.lease_writes += 1;
            let mut lease: Value = serde_json::from_slice(&body).unwrap_or_default();
            lease["metadata"]["resourceVersion"] = seen.lease_writes.to_string().into();
            *api.lease.lock() = Some(lease.clone());
            found(Some(lease))
        }
        (Method::GET, [_]) if !parameter("watch").is_empty() => {
            watch(api, Duration::from_secs(parameter("timeoutSeconds").parse().unwrap_or(1800)))
        }
        (Method::GET, [plural]) => {
            let selection =
                api.store.select(plural, namespace, parameter("labelSelector"), parameter("fieldSelector"));
            match selection {
                Ok(selection) => {
                    let (from, limit) = (parameter("continue").parse(), parameter("limit").parse());
                    found(Some(selection.page(from.unwrap_or(0), limit.unwrap_or(usize::MAX))))
                }
                Err(fault) => {
                    api.seen.lock().faults.push(format!("{uri}: {fault}"));
                    failure(StatusCode::BAD_REQUEST, "BadRequest")
                }
            }
        }
        (Method::GET, [plural, name]) => {
            api.seen.lock().reads += 1;
            found(api.store.get(plural, name))
        }
        _ => {
            api.seen.lock().other_writes += 1;
            failure(StatusCode::METHOD_NOT_ALLOWED, "MethodNotAllowed")
        }
    }
}

fn watch(api: Arc<Inner>, span: Duration) -> Response {
    let events = async move {
        let expiry = api.expiry.notified();
        api.seen.lock().open_watches += 1;
        Ok::<_, Infallible>(match tokio::time::timeout(span, expiry).await {
            Ok(()) => {
                format!("{}\n", json!({"type": "ERROR", "object": status(StatusCode::GONE, "Expired")}))
            }
            Err(_) => {
                api.seen.lock().open_watches -= 1;
                String::new()
            }
        })
    };
    Body::from_stream(futures::stream::once(events)).into_response()
}

fn found(object: Option<Value>) -> Response {
    object.map_or_else(
        || failure(StatusCode::NOT_FOUND, "NotFound"),
        |object| object.to_string().into_response(),
    )
}

fn failure(code: StatusCode, reason: &str) -> Response {
    (code, status(code, reason).to_string()).into_response()
}

fn status(code: StatusCode, reason: &str) -> Value {
    json!({"kind": "Status", "status": "Failure", "code": code.as_u16(), "reason": reason, "message": reason})
}
