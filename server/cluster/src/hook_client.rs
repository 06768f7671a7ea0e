//! One attempt at a pod's HTTP hook.
//!
//! The socket is opened here, from an IP and a port, and no URL is ever parsed. So nothing in a path
//! or a reply can lead anywhere else, and there is no proxy or redirect to turn off.

mod target;
#[cfg(test)]
mod tests;
mod tls;

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::pin::pin;
use std::time::Duration;

use bytes::Bytes;
use http::{Method, Request, StatusCode, header};
use http_body_util::Empty;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::time::{Instant, timeout_at};

/// Covers the TLS handshake too.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const REPLY_HEAD_BYTES: usize = 16 << 10;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct HookRequest {
    pub(crate) ip: IpAddr,
    pub(crate) port: u16,
    pub(crate) path: String,
    pub(crate) method: &'static str,
    pub(crate) tls: bool,
}

/// Holds nothing that the pod wrote but its status, so it is safe in an Event or a log line.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum HookError {
    #[error("the hook's method or path cannot be sent")]
    BadRequest,
    #[error("cannot connect: {0}")]
    Connect(io::ErrorKind),
    #[error("the TLS handshake failed")]
    Handshake,
    #[error("the connection closed with no answer")]
    NoAnswer,
    #[error("the answer is not HTTP/1")]
    NotHttp,
    #[error("the answer's headers are too large")]
    HeadTooLarge,
    #[error("the answer was {0}")]
    Status(StatusCode),
}

/// Succeeds on 200 or 204. A hook may take minutes to answer, so the deadline is the caller's:
/// dropping the future closes the connection.
pub(crate) async fn ask(request: &HookRequest) -> Result<(), HookError> {
    ask_within(request, CONNECT_TIMEOUT).await
}

async fn ask_within(hook: &HookRequest, connect_timeout: Duration) -> Result<(), HookError> {
    let address = SocketAddr::new(hook.ip, hook.port);
    let request = build(hook, address).map_err(|_| HookError::BadRequest)?;

    let deadline = Instant::now() + connect_timeout;
    let timed_out = |_| HookError::Connect(io::ErrorKind::TimedOut);
    let tcp = timeout_at(deadline, TcpStream::connect(address)).await.map_err(timed_out)?;
    let tcp = tcp.map_err(|error| HookError::Connect(error.kind()))?;
    let status = if hook.tls {
        let stream = timeout_at(deadline, tls::connect(hook.ip, tcp)).await.map_err(timed_out)?;
        exchange(stream.map_err(|_| HookError::Handshake)?, request).await
    } else {
        exchange(tcp, request).await
    };
    match status {
        Ok(StatusCode::OK | StatusCode::NO_CONTENT) => Ok(()),
        Ok(status) => Err(HookError::Status(status)),
        Err(error) if error.is_parse_too_large() => Err(HookError::HeadTooLarge),
        Err(error) if error.is_parse() => Err(HookError::NotHttp),
        Err(_) => Err(HookError::NoAnswer),
    }
}

fn build(hook: &HookRequest, address: SocketAddr) -> http::Result<Request<Empty<Bytes>>> {
    let method = Method::try_from(hook.method)?;
    let mut request = Request::builder()
        .uri(target::origin_form(&hook.path)?)
        .header(header::HOST, address.to_string())
        .header(header::USER_AGENT, concat!("holdfast/", env!("CARGO_PKG_VERSION")))
        .header(header::CONNECTION, "close");
    if !method.is_safe() {
        // Some servers answer 411 to a POST with no length.
        request = request.header(header::CONTENT_LENGTH, 0);
    }
    request.method(method).body(Empty::new())
}

async fn exchange<S>(stream: S, request: Request<Empty<Bytes>>) -> hyper::Result<StatusCode>
where
    S: AsyncRead + AsyncWrite + Unpin,
{
    let (mut sender, connection) = hyper::client::conn::http1::Builder::new()
        .max_buf_size(REPLY_HEAD_BYTES)
        .handshake(TokioIo::new(stream))
        .await?;
    let mut response = pin!(sender.send_request(request));
    // The connection is driven here and not in a task, so that it cannot outlive the caller.
    let response = tokio::select! {
        biased;
        response = &mut response => response,
        _ = connection => response.await,
    };
    Ok(response?.status())
}
