//! Sits between a client and the API server, and makes chosen calls go wrong.

mod faults;
mod relay;

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;
use tokio::task::JoinSet;

use self::faults::Faults;
pub use self::faults::{Calls, Fault, Injected};
use self::relay::relay;
use crate::Cluster;
use crate::api::Api;
use crate::wait::{Task, background, block_on};

/// Takes plain HTTP on loopback, and passes the client's own credentials on.
pub struct Proxy {
    address: SocketAddr,
    faults: Arc<Faults>,
    _accept: Task,
}

impl Proxy {
    pub fn start(cluster: &Cluster) -> Self {
        let upstream = Api::new(cluster.address, cluster.sandbox().read("ca.crt").as_bytes());
        let listener = block_on(TcpListener::bind("127.0.0.1:0")).expect("a loopback port");
        let address = listener.local_addr().expect("an address");
        let faults = Arc::<Faults>::default();
        let shared = Arc::clone(&faults);
        let accept = background(async move {
            let mut connections = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                while connections.try_join_next().is_some() {}
                let _ = client.set_nodelay(true);
                let (upstream, faults) = (upstream.clone(), Arc::clone(&shared));
                let service =
                    service_fn(move |request| relay(upstream.clone(), Arc::clone(&faults), request));
                connections.spawn(http1::Builder::new().serve_connection(TokioIo::new(client), service));
            }
        });
        Self { address, faults, _accept: accept }
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    pub fn inject(&self, calls: Calls, fault: Fault) -> Injected {
        self.faults.inject(calls, fault)
    }

    /// How many such calls have arrived so far.
    pub fn count(&self, calls: &Calls) -> usize {
        self.times(calls).len()
    }

    /// The size of all answers and watch events so far.
    pub fn bytes(&self) -> usize {
        self.faults.bytes.load(Relaxed)
    }

    /// When each of them arrived.
    pub fn times(&self, calls: &Calls) -> Vec<Instant> {
        self.faults.times(calls)
    }
}
