//! A make-believe API server, for sizes that a real one would take minutes to reach.
//!
//! It pages and selects lists. Its watches are silent, it finds nothing by name, and it stores no write.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use http::{Method, StatusCode, Uri};
use parking_lot::Mutex;
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::sync::watch;

use crate::Object;
use crate::wait::{Task, background, block_on};

pub struct StandIn {
    address: SocketAddr,
    shared: Arc<Shared>,
    _serve: Task,
}

#[derive(Default)]
struct Shared {
    /// Each object stands for this many, called `NAME-0` and so on.
    objects: Vec<(Object, usize)>,
    calls: Mutex<Vec<String>>,
    sent: Mutex<BTreeMap<String, usize>>,
    held: watch::Sender<Option<&'static str>>,
    expired: watch::Sender<()>,
}

impl StandIn {
    /// Serves so many copies of each object, called `NAME-0` and so on.
    pub fn serving(objects: Vec<(Object, usize)>) -> Self {
        let listener = block_on(TcpListener::bind("127.0.0.1:0")).expect("a loopback port");
        let address = listener.local_addr().expect("an address");
        let shared = Arc::new(Shared { objects, ..Shared::default() });
        let router = Router::new().fallback(answer).with_state(Arc::clone(&shared));
        let serve = background(async move { axum::serve(listener, router).await.expect("it never ends") });
        Self { address, shared, _serve: serve }
    }

    pub(crate) fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// Keeps calls with this text in their path waiting, until it is called again.
    pub fn hold(&self, text: impl Into<Option<&'static str>>) {
        self.shared.held.send_replace(text.into());
    }

    /// Ends the open watches with 410 Gone.
    pub fn expire_watches(&self) {
        self.shared.expired.send_replace(());
    }

    /// The paths and queries so far that hold `text`.
    pub fn calls(&self, text: &str) -> Vec<String> {
        self.shared.calls.lock().iter().filter(|call| call.contains(text)).cloned().collect()
    }

    /// How many copies of an object it has put in lists.
    pub fn sent(&self, object: &Object) -> usize {
        self.shared.sent.lock().get(object.name()).copied().unwrap_or_default()
    }
}

async fn answer(
    State(shared): State<Arc<Shared>>,
    method: Method,
    uri: Uri,
    body: String,
) -> (StatusCode, String) {
    let mut expired = shared.expired.subscribe();
    shared.calls.lock().push(uri.to_string());
    let path = uri.path();
    _ = shared.held.subscribe().wait_for(|held| held.is_none_or(|text| !path.contains(text))).await;

    let parameter = |name: &str| {
        let mut pairs = uri.query().unwrap_or_default().split('&').filter_map(|pair| pair.split_once('='));
        let value = pairs.find(|(key, _)| *key == name).map_or("", |(_, value)| value);
        percent_decode_str(value).decode_utf8_lossy().into_owned()
    };
    let failure = |code: StatusCode, reason: &str| {
        let status = json!({"kind": "Status", "status": "Failure", "code": code.as_u16(), "reason": reason, "message": reason});
        (code, status.to_string())
    };
    if path.ends_with("/selfsubjectreviews") {
        let user = json!({"username": "system:serviceaccount:holdfast:holdfast"});
        (StatusCode::CREATED, json!({"status": {"userInfo": user}}).to_string())
    } else if method != Method::GET {
        (StatusCode::OK, body)
    } else if parameter("watch") == "true" {
        _ = expired.changed().await;
        failure(StatusCode::GONE, "Expired")
    } else if path.contains("/leases/") || path.contains("/nodes/") || path.contains("/namespaces/") {
        failure(StatusCode::NOT_FOUND, "NotFound")
    } else {
        (StatusCode::OK, shared.page(path, parameter).to_string())
    }
}

impl Shared {
    fn page(&self, path: &str, parameter: impl Fn(&str) -> String) -> Value {
        let (labels, fields) = (parameter("labelSelector"), parameter("fieldSelector"));
        let selected = self.objects.iter().filter(|(object, _)| {
            path.ends_with(&format!("/{}", object.kind().plural()))
                && selects(&labels, |key| object.label(key))
                && selects(&fields, |key| Some(object.text(&format!("/{}", key.replace('.', "/")))))
        });
        let start: usize = parameter("continue").parse().unwrap_or(0);
        let copies = selected.flat_map(|(object, count)| (0..*count).map(move |number| (object, number)));
        let mut rest = copies.skip(start);
        let copy = |(object, number): (&Object, usize)| {
            *self.sent.lock().entry(object.name().to_owned()).or_default() += 1;
            let name = format!("{}-{number}", object.name());
            object.clone().with(json!({"metadata": {"name": name, "uid": name, "resourceVersion": "1"}})).0
        };
        let items: Vec<_> =
            rest.by_ref().take(parameter("limit").parse().unwrap_or(usize::MAX)).map(copy).collect();
        let token = rest.next().map(|_| (start + items.len()).to_string()).unwrap_or_default();
        json!({"metadata": {"resourceVersion": "1", "continue": token}, "items": items})
    }
}

/// Knows `key` and `key=value`. Any other term selects everything, so no test passes by it.
fn selects<'a>(selector: &str, value_of: impl Fn(&str) -> Option<&'a str>) -> bool {
    let mut known = selector.split(',').filter(|term| !term.is_empty() && !term.contains(['!', '(', ')']));
    known.all(|term| match term.split_once('=') {
        Some((key, value)) => value_of(key) == Some(value),
        None => value_of(term).is_some(),
    })
}
