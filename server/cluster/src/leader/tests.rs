//! The campaign under faults, against a stand-in that stores one Lease.

use std::sync::Arc;

use http::{Method, Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::body::{Bytes, Incoming};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tokio::task::JoinHandle;

use super::*;

/// The lease outlasts every test, so any change of leader that they see owes nothing to expiry.
const QUICK: Timing = Timing {
    lease: Duration::from_secs(3600),
    renew_deadline: Duration::from_secs(3000),
    retry: Duration::from_millis(20),
    poll: Duration::from_millis(20),
    attempt: Duration::from_secs(1),
};

#[derive(Clone, Copy, Default, PartialEq)]
enum Fault {
    #[default]
    None,
    Fail,
    /// Writes land, but are never answered.
    Mute,
}

#[derive(Default)]
struct Store {
    lease: Option<Value>,
    version: u64,
    fault: Fault,
}

impl Store {
    fn put(&mut self, mut lease: Value) -> Value {
        self.version += 1;
        lease["metadata"]["resourceVersion"] = self.version.to_string().into();
        self.lease.insert(lease).clone()
    }

    fn handle(&mut self, method: &Method, body: Value) -> (u16, Value) {
        let failure = |code, reason| (code, json!({ "status": "Failure", "code": code, "reason": reason }));
        match (method.as_str(), &self.lease) {
            _ if self.fault == Fault::Fail => failure(500, "InternalError"),
            ("GET", Some(lease)) => (200, lease.clone()),
            ("GET", None) => failure(404, "NotFound"),
            ("POST", None) => (201, self.put(body)),
            ("PUT", Some(lease)) if lease["metadata"] == body["metadata"] => (200, self.put(body)),
            _ => failure(409, "Conflict"),
        }
    }
}

struct Cluster {
    store: Arc<Mutex<Store>>,
    client: kube::Client,
}

struct Replica {
    /// Each term, with a token that is cancelled when its work is dropped.
    terms: mpsc::UnboundedReceiver<(Term, CancellationToken)>,
    stop: CancellationToken,
    task: JoinHandle<()>,
}

impl Cluster {
    async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let client = kube::Config::new(url.parse().unwrap()).try_into().unwrap();
        let store = Arc::<Mutex<Store>>::default();
        let served = store.clone();
        let service = hyper::service::service_fn(move |request| answer(served.clone(), request));
        tokio::spawn(async move {
            while let Ok((tcp, _)) = listener.accept().await {
                let http = hyper::server::conn::http1::Builder::new();
                tokio::spawn(http.serve_connection(TokioIo::new(tcp), service.clone()));
            }
        });
        Self { store, client }
    }

    fn replica(&self, identity: &'static str, timing: Timing) -> Replica {
        let (sender, terms) = mpsc::unbounded_channel();
        let stop = CancellationToken::new();
        let candidate = Candidate::new(self.client.clone(), "test", "test", identity, timing);
        let task = tokio::spawn(candidate.run(stop.clone(), move |term| {
            let dropped = CancellationToken::new();
            sender.send((term, dropped.clone())).unwrap();
            async move {
                let _guard = dropped.drop_guard();
                std::future::pending().await
            }
        }));
        Replica { terms, stop, task }
    }

    fn holder(&self) -> Value {
        self.store.lock().lease.clone().unwrap_or_default()["spec"]["holderIdentity"].clone()
    }

    async fn writes(&self, count: u64) {
        let target = self.store.lock().version + count;
        soon(async {
            while self.store.lock().version < target {
                sleep(QUICK.retry).await;
            }
        })
        .await;
    }
}

async fn answer(store: Arc<Mutex<Store>>, request: Request<Incoming>) -> http::Result<Response<Full<Bytes>>> {
    let (head, body) = request.into_parts();
    let body = body.collect().await.unwrap_or_default().to_bytes();
    let (code, reply) = store.lock().handle(&head.method, serde_json::from_slice(&body).unwrap_or_default());
    if store.lock().fault == Fault::Mute && head.method != Method::GET {
        std::future::pending::<()>().await;
    }
    Response::builder().status(code).body(reply.to_string().into())
}

async fn soon<T>(future: impl Future<Output = T>) -> T {
    timeout(Duration::from_secs(30), future).await.expect("it never happened")
}

impl Replica {
    async fn elected(&mut self) -> (Term, CancellationToken) {
        soon(self.terms.recv()).await.unwrap()
    }
}

#[tokio::test]
async fn one_leads_until_it_stops_and_then_the_other_at_once() {
    let cluster = Cluster::start().await;
    let mut a = cluster.replica("a", QUICK);
    let (term, dropped) = a.elected().await;
    let mut b = cluster.replica("b", QUICK);
    cluster.writes(5).await;
    assert!(term.is_current() && b.terms.is_empty());

    a.stop.cancel();
    b.elected().await;
    assert!(dropped.is_cancelled() && !term.is_current());
    soon(a.task).await.unwrap();
}

#[tokio::test]
async fn a_leader_that_cannot_renew_stops_and_campaigns_again() {
    for fault in [Fault::Fail, Fault::Mute] {
        let cluster = Cluster::start().await;
        let mut a = cluster.replica("a", Timing { renew_deadline: Duration::from_millis(700), ..QUICK });
        let (old, dropped) = a.elected().await;
        cluster.store.lock().fault = fault;
        soon(dropped.cancelled()).await;

        cluster.store.lock().fault = Fault::None;
        let (new, _) = a.elected().await;
        assert!(new.is_current() && !old.is_current());
    }
}

#[tokio::test]
async fn a_killed_leader_is_waited_out() {
    let cluster = Cluster::start().await;
    let timing = Timing { lease: Duration::from_millis(300), ..QUICK };
    let mut a = cluster.replica("a", timing);
    let (term, _) = a.elected().await;
    a.task.abort();
    let killed = Instant::now();
    cluster.replica("b", timing).elected().await;
    assert!(killed.elapsed() >= timing.lease && !term.is_current());
}

#[tokio::test]
async fn a_leader_puts_back_a_deleted_lease_but_yields_a_taken_one() {
    let cluster = Cluster::start().await;
    let mut a = cluster.replica("a", QUICK);
    let (term, dropped) = a.elected().await;
    cluster.store.lock().lease = None;
    cluster.writes(2).await;
    assert!(term.is_current() && cluster.holder() == "a");

    let taken = json!({ "holderIdentity": "b", "renewTime": "not a time" });
    cluster.store.lock().put(json!({ "metadata": { "name": "test" }, "spec": taken }));
    soon(dropped.cancelled()).await;
    assert!(!term.is_current());
    a.stop.cancel();
    soon(a.task).await.unwrap();
    assert_eq!(cluster.holder(), "b");
}

#[tokio::test]
async fn a_claim_that_was_never_answered_is_still_released() {
    let cluster = Cluster::start().await;
    cluster.store.lock().fault = Fault::Mute;
    let a = cluster.replica("a", QUICK);
    cluster.writes(1).await;
    assert!(cluster.holder() == "a" && a.terms.is_empty());

    cluster.store.lock().fault = Fault::None;
    a.stop.cancel();
    soon(a.task).await.unwrap();
    assert_eq!(cluster.holder(), Value::Null);
}
