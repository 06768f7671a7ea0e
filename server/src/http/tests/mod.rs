//! The transport as its callers meet it, over loopback.

mod bodies;
mod connections;
mod stopping;

use std::net::SocketAddr;
use std::time::Duration;

use axum::body::Body;
use axum::routing::post;
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::client::conn::http2::SendRequest;
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::Semaphore;
use tokio::task::JoinHandle;

use super::*;

const SHORT: Duration = Duration::from_millis(50);
const NEVER: Duration = Duration::from_secs(3600);

/// `/echo` answers with the body. `/hold` first waits for `release`.
struct Server {
    address: SocketAddr,
    transport: Transport,
    registry: Registry,
    stop: Stop,
    held: Arc<Semaphore>,
    release: CancellationToken,
    task: JoinHandle<()>,
}

impl Server {
    fn start(limits: Limits) -> Self {
        Self::start_with(limits, None)
    }

    fn start_with(limits: Limits, tls: Option<Arc<rustls::ServerConfig>>) -> Self {
        let mut registry = Registry::default();
        let transport = Transport::new(limits, &mut registry);
        let (stop, held, release) = (Stop::default(), Arc::new(Semaphore::new(0)), CancellationToken::new());
        let handler = |hold: bool| {
            let (transport, held, release) = (transport.clone(), held.clone(), release.clone());
            post(move |body: Body| async move {
                let body = transport.read_body(body).await?;
                if hold {
                    held.add_permits(1);
                    release.cancelled().await;
                }
                Ok::<_, Rejection>([&body[..], b"\n"].concat())
            })
        };
        let router = axum::Router::new().route("/echo", handler(false)).route("/hold", handler(true));
        let listener = ListenAddr::loopback(0).bind().unwrap();
        let address = listener.local_addr().unwrap();
        let task = tokio::spawn(transport.serve(listener, tls, router, stop.clone()));
        Self { address, transport, registry, stop, held, release, task }
    }

    async fn send(&self, bytes: &str) -> TcpStream {
        let mut stream = TcpStream::connect(self.address).await.unwrap();
        stream.write_all(bytes.as_bytes()).await.unwrap();
        stream
    }

    async fn echo(&self, body: &str) -> String {
        answer(&mut self.send(&request("/echo", body)).await).await
    }

    /// Returns once the handler has the body.
    async fn hold(&self, body: &str) -> TcpStream {
        let stream = self.send(&request("/hold", body)).await;
        soon(self.held.acquire()).await.unwrap().forget();
        stream
    }

    fn rejected(&self, cause: &str) -> u64 {
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &self.registry).unwrap();
        let series = format!("requests_rejected_total{{cause=\"{cause}\"}} ");
        text.lines().find_map(|line| line.strip_prefix(&series)).unwrap().parse().unwrap()
    }
}

fn head(path: &str, length: usize) -> String {
    format!("POST {path} HTTP/1.1\r\nhost: test\r\ncontent-length: {length}\r\n\r\n")
}

fn request(path: &str, body: &str) -> String {
    head(path, body.len()) + body
}

async fn soon<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(30), future).await.expect("it never happened")
}

/// One HTTP/1.1 answer, whose body is one line.
async fn answer(stream: &mut (impl AsyncRead + Unpin)) -> String {
    let mut text = Vec::new();
    while !text.ends_with(b"\n") || text.ends_with(b"\r\n") {
        assert_ne!(soon(stream.read_buf(&mut text)).await.unwrap(), 0, "closed with no answer");
    }
    String::from_utf8(text).unwrap()
}

#[track_caller]
fn assert_status(answer: &str, status: u16) {
    assert!(answer.starts_with(&format!("HTTP/1.1 {status} ")), "{answer}");
}

async fn assert_closed(stream: &mut TcpStream) {
    assert_eq!(soon(stream.read(&mut [0])).await.unwrap_or(0), 0);
}

struct Http2 {
    sender: SendRequest<Full<Bytes>>,
    connection: JoinHandle<hyper::Result<()>>,
}

impl Http2 {
    async fn over(stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static) -> Self {
        let handshake = hyper::client::conn::http2::handshake(TokioExecutor::new(), TokioIo::new(stream));
        let (sender, connection) = handshake.await.unwrap();
        Self { sender, connection: tokio::spawn(connection) }
    }

    fn post(&mut self, path: &str, body: &str) -> impl Future<Output = (u16, String)> + use<> {
        let request = ::http::Request::post(format!("http://test{path}")).body(body.to_owned().into());
        let response = self.sender.send_request(request.unwrap());
        soon(async {
            let (head, body) = response.await.unwrap().into_parts();
            let body = body.collect().await.unwrap().to_bytes();
            (head.status.as_u16(), String::from_utf8(body.into()).unwrap())
        })
    }
}
