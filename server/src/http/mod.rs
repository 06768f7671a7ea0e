//! HTTP transport: sockets, TLS, limits and a graceful stop. It knows nothing of admission.
//!
//! ```text
//! accept ── one task per connection ── connection ── the caller's Router ── body
//!    └───────── reads ─── activity ─── writes ─┘
//! ```

mod accept;
mod activity;
mod body;
mod connection;
mod limits;
mod listen;
mod rejection;
mod socket;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use prometheus_client::registry::Registry;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

pub(crate) use self::body::HeldBody;
pub(crate) use self::limits::Limits;
pub(crate) use self::listen::ListenAddr;
pub(crate) use self::rejection::Rejection;
use self::{body::Budget, connection::Endpoint, rejection::Rejections};

/// The two steps of a stop that fails no call.
#[derive(Clone, Debug, Default)]
pub(crate) struct Stop {
    /// Go on accepting and answering, but tell each client to leave its connection. Closing an idle
    /// connection instead would race with the client's next request, and Go does not retry a POST.
    pub(crate) draining: CancellationToken,
    /// Stop accepting, and finish what is in flight.
    pub(crate) closing: CancellationToken,
}

/// Serves routers within [`Limits`]. Clones share one budget for bodies.
#[derive(Clone)]
pub(crate) struct Transport(Arc<Shared>);

struct Shared {
    limits: Limits,
    budget: Arc<Budget>,
    rejections: Rejections,
}

impl Transport {
    pub(crate) fn new(limits: Limits, registry: &mut Registry) -> Self {
        let budget = Arc::new(Budget::new(limits.bytes_in_flight));
        Self(Arc::new(Shared { limits, budget, rejections: Rejections::register(registry) }))
    }

    /// Reads a whole body. Keep the result until the answer is made, so that the budget also bounds
    /// the work that is under way.
    pub(crate) async fn read_body(&self, body: axum::body::Body) -> Result<HeldBody, Rejection> {
        let Shared { limits, budget, rejections } = &*self.0;
        body::read(body, limits, budget).await.inspect_err(|rejection| rejections.count(rejection.cause()))
    }

    /// Serves HTTP/1.1 and HTTP/2 until `stop.closing`. Each call has a connection cap of its own.
    /// Over TLS, clients choose HTTP/2 only if the config's `alpn_protocols` offers it.
    pub(crate) fn serve(
        &self,
        listener: TcpListener,
        tls: Option<Arc<rustls::ServerConfig>>,
        router: axum::Router,
        stop: Stop,
    ) -> impl Future<Output = ()> + Send + use<> {
        accept::run(listener, Arc::new(Endpoint::new(self.0.clone(), tls, router, stop)))
    }
}
