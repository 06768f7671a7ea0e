//! An API server for clusters too large to store here. Its objects never change, it stores only the Lease,
//! and it counts what it is asked.

mod store;

use std::collections::HashMap;
use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use http::{Method, StatusCode, Uri};
use parking_lot::Mutex;
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::sync::{Notify, watch};

pub use self::store::Entry;
use self::store::Store;
use crate::wait::{Task, background, block_on};
use crate::{eventually, in_seconds, require};

/// The `resourceVersion` of everything.
const VERSION: &str = "1000000";

pub struct StandIn {
    inner: Arc<Inner>,
    address: SocketAddr,
    _serve: Task,
}

struct Inner {
    store: Store,
    lease: Mutex<Option<Value>>,
    expiry: Notify,
    seen: Mutex<Seen>,
    calls: Mutex<Vec<String>>,
    held: watch::Sender<Option<&'static str>>,
}

#[derive(Clone, Default)]
pub struct Seen {
    /// Of single objects, the Lease aside.
    pub reads: usize,
    pub lease_writes: usize,
    pub other_writes: usize,
    /// Requests that the stand-in could not honour, which make a measurement worthless.
    pub faults: Vec<String>,
    open_watches: usize,
}

impl StandIn {
    /// A review whose path ends in this has effects.
    pub const SECRET: &str = "00000000000000000000000000000001";

    /// Serves plain HTTP on loopback.
    pub fn serving(entries: impl IntoIterator<Item = Entry>) -> Self {
        let inner = Arc::new(Inner {
            store: Store::new(entries.into_iter().chain([configuration_with_the_secret()])),
            lease: Mutex::default(),
            expiry: Notify::new(),
            seen: Mutex::default(),
            calls: Mutex::default(),
            held: watch::Sender::default(),
        });
        let listener = block_on(TcpListener::bind("127.0.0.1:0")).expect("a loopback port");
        let (address, router) = (listener.local_addr().expect("an address"), routes(&inner));
        let serve = background(async move { axum::serve(listener, router).await.expect("it never ends") });
        Self { inner, address, _serve: serve }
    }

    pub(crate) fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// Keeps calls with this text in their path waiting, until it is called again.
    pub fn hold(&self, text: impl Into<Option<&'static str>>) {
        self.inner.held.send_replace(text.into());
    }

    /// The paths and queries so far that hold `text`.
    pub fn calls(&self, text: &str) -> Vec<String> {
        self.inner.calls.lock().iter().filter(|call| call.contains(text)).cloned().collect()
    }

    /// How often it has sent an object whose name begins so.
    pub fn sent(&self, prefix: &str) -> usize {
        self.inner.store.sent(prefix)
    }

    /// For serving it over TLS too.
    pub fn router(&self) -> Router {
        routes(&self.inner)
    }

    pub fn seen(&self) -> Seen {
        self.inner.seen.lock().clone()
    }

    pub fn wait_for_leader(&self) {
        eventually("Holdfast takes the Lease", || require(self.inner.lease.lock().is_some(), "no Lease"));
    }

    /// Ends every watch with 410 Gone, and waits until all have been listed again.
    pub fn force_relist(&self) {
        let before = std::mem::take(&mut self.inner.seen.lock().open_watches);
        self.inner.expiry.notify_waiters();
        eventually("every watch is back", || {
            let open = self.seen().open_watches;
            require(open >= before, format_args!("{open} of {before}"))
        });
    }
}

fn configuration_with_the_secret() -> Entry {
    let secrets = json!({"current": StandIn::SECRET, "next": "2".repeat(32), "rotatedAt": in_seconds(0)});
    let annotations = json!({"holdfast.dev/review-secrets": secrets.to_string()});
    let configuration = json!({"metadata": {"name": "holdfast-effects", "annotations": annotations}});
    Entry::new("validatingwebhookconfigurations", move || configuration.clone())
}

fn routes(inner: &Arc<Inner>) -> Router {
    Router::new().fallback(answer).with_state(Arc::clone(inner))
}

async fn answer(State(api): State<Arc<Inner>>, method: Method, uri: Uri, body: Bytes) -> Response {
    api.calls.lock().push(uri.to_string());
    _ = api.held.subscribe().wait_for(|held| held.is_none_or(|text| !uri.path().contains(text))).await;
    let pairs = uri.query().unwrap_or_default().split('&').filter_map(|pair| pair.split_once('='));
    let query: HashMap<_, _> =
        pairs.map(|(name, value)| (name, percent_decode_str(value).decode_utf8_lossy())).collect();
    let parameter = |name| query.get(name).map_or("", AsRef::as_ref);
    let segments: Vec<_> = uri.path().split('/').skip(1).collect();
    let path = match &segments[..] {
        ["api", _, path @ ..]
        | [
            "apis",
            "admissionregistration.k8s.io"
            | "apps"
            | "policy"
            | "coordination.k8s.io"
            | "authentication.k8s.io",
            _,
            path @ ..,
        ] => path,
        ["apis", "operations.kubeedge.io", _, path @ ..]
            if path.iter().any(|plural| api.store.has(plural)) =>
        {
            path
        }
        // No other CRD is installed.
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
            watch_stream(api, Duration::from_secs(parameter("timeoutSeconds").parse().unwrap_or(1800)))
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
            body.into_response()
        }
    }
}

fn watch_stream(api: Arc<Inner>, span: Duration) -> Response {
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
