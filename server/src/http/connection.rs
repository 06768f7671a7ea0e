//! One connection, from its handshake to its close.

use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use ::http::{HeaderValue, Version, header};
use futures::{FutureExt, TryFutureExt, future};
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tracing::debug;

use super::activity::{Activity, Timeout};
use super::rejection::Cause;
use super::socket::Socket;
use super::{Shared, Stop};

/// A caller that connected just before the close is about to send a request, and is given this long.
const LAST_CALL: Duration = Duration::from_secs(1);

/// What the connections of one listener have in common.
pub(super) struct Endpoint {
    pub(crate) shared: Arc<Shared>,
    pub(crate) stop: Stop,
    tls: Option<TlsAcceptor>,
    router: TowerToHyperService<axum::Router>,
    http: auto::Builder<TokioExecutor>,
}

impl Endpoint {
    pub(super) fn new(
        shared: Arc<Shared>,
        tls: Option<Arc<rustls::ServerConfig>>,
        router: axum::Router,
        stop: Stop,
    ) -> Self {
        let limits = &shared.limits;
        let mut http = auto::Builder::new(TokioExecutor::new());
        http.http1().header_read_timeout(None).max_buf_size(limits.buffer_bytes as usize);
        http.http2()
            .max_header_list_size(limits.buffer_bytes)
            .max_send_buf_size(limits.buffer_bytes as usize)
            .max_concurrent_streams(limits.http2_streams)
            .initial_stream_window_size(limits.http2_stream_window)
            .initial_connection_window_size(limits.http2_connection_window);
        // Turns handlers into routes now, which axum would otherwise do again for each request.
        let router = TowerToHyperService::new(router.with_state(()));
        Self { shared, stop, tls: tls.map(TlsAcceptor::from), router, http }
    }

    pub(super) async fn serve(self: Arc<Self>, tcp: TcpStream, peer: SocketAddr, activity: Arc<Activity>) {
        if let Err(error) = tcp.set_nodelay(true) {
            debug!(%peer, %error, "cannot set TCP_NODELAY");
        }
        let Some(tls) = &self.tls else {
            return self.answer(tcp, peer, activity).await;
        };
        let handshake = tokio::select! {
            handshake = timeout(self.shared.limits.handshake_timeout, tls.accept(tcp)) => handshake,
            () = self.stop.closing.cancelled().then(|()| sleep(LAST_CALL)) => return,
        };
        match handshake {
            Ok(Ok(stream)) => self.answer(stream, peer, activity).await,
            // A TCP probe connects and leaves, and was refused nothing.
            Ok(Err(error)) if error.kind() == std::io::ErrorKind::UnexpectedEof => {}
            Ok(Err(error)) => {
                debug!(%peer, %error, "TLS handshake failed");
                self.shared.rejections.count(Cause::HandshakeFailed);
            }
            Err(_) => self.shared.rejections.count(Cause::HandshakeTimeout),
        }
    }

    async fn answer<S>(&self, stream: S, peer: SocketAddr, activity: Arc<Activity>)
    where
        S: AsyncRead + AsyncWrite + Send + Unpin + 'static,
    {
        // Each look at a token takes its lock, so every connection has its own.
        let draining = self.stop.draining.child_token();
        let closing = self.stop.closing.child_token();

        let service = service_fn(|request| {
            let (request, in_flight) = activity.begin(request);
            let draining = (request.version() < Version::HTTP_2).then(|| draining.clone());
            self.router.call(request).map_ok(move |mut response| {
                if draining.is_some_and(|draining| draining.is_cancelled()) {
                    response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
                }
                in_flight.answered(response.status());
                response
            })
        });
        let socket = TokioIo::new(Socket::new(stream, activity.clone()));
        let mut connection = pin!(self.http.serve_connection(socket, service));

        // GOAWAY waits for a first request, or a client that connects during the drain would be sent
        // away again and again with no answer.
        let go_away = pin!(draining.cancelled().then(|()| activity.carried_http2()));
        let close = pin!(async {
            closing.cancelled().await;
            if activity.last_status().is_none() {
                sleep(LAST_CALL).await;
            }
        });
        let mut leave = future::select(go_away, close).fuse();
        let mut timed_out = pin!(activity.timed_out(&self.shared.limits));
        loop {
            tokio::select! {
                biased;
                result = &mut connection => {
                    if let Err(error) = result {
                        debug!(%peer, %error, "connection failed");
                        if error.downcast_ref().is_some_and(hyper::Error::is_parse_too_large) {
                            self.shared.rejections.count(Cause::HeaderTooLarge);
                        }
                    }
                    return;
                }
                _ = &mut leave => connection.as_mut().graceful_shutdown(),
                timeout = &mut timed_out => {
                    if let Timeout::Header = timeout {
                        self.shared.rejections.count(Cause::HeaderTimeout);
                    }
                    return;
                }
            }
        }
    }
}
