//! One attempt at a pod's HTTP hook.
//!
//! The URL is put together from an IP, a port and a path, and hyper's client knows no proxies or redirects. So
//! nothing in a path or a reply can lead anywhere else.

#[cfg(test)]
mod tests;

use std::error::Error;
use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use holdfast_core::config::{Scheme, request_target};
use holdfast_core::hooks::{Action, Call, CallOutcome, HttpRequest};
use http::{Method, Request, StatusCode, Uri, header};
use hyper_timeout::TimeoutConnector;
use hyper_util::client::legacy::{self, Client};
use hyper_util::rt::TokioExecutor;
use kube::client::{Body, ConfigExt};

use crate::Cluster;
use crate::client::USER_AGENT;
use crate::exec::ExecError;

/// Covers the TLS handshake too.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const REPLY_HEAD_BYTES: usize = 16 << 10;

/// Its text is short, is the same for the same fault, and holds nothing that the pod wrote but its status code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum HookError {
    #[error("invalid method, path or header")]
    BadRequest,
    /// Such as `connection refused` or `timed out`.
    #[error("{0}")]
    Connect(io::ErrorKind),
    #[error("TLS handshake failed")]
    Handshake,
    #[error("connection closed with no answer")]
    NoAnswer,
    #[error("answer is not HTTP/1")]
    NotHttp,
    #[error("answer's headers are too large")]
    HeadTooLarge,
    #[error("HTTP {}", .0.as_u16())]
    Status(StatusCode),
}

impl HookError {
    fn outcome(self) -> CallOutcome {
        let error = self.to_string();
        match self {
            Self::Status(StatusCode::SERVICE_UNAVAILABLE) => CallOutcome::NotYet(error),
            Self::Status(_) => CallOutcome::Failed(error),
            Self::NoAnswer | Self::NotHttp | Self::HeadTooLarge => CallOutcome::Unanswered(error),
            // A refused connection has got there, and the kubelet's would be refused too.
            Self::Connect(
                io::ErrorKind::TimedOut
                | io::ErrorKind::HostUnreachable
                | io::ErrorKind::NetworkUnreachable
                | io::ErrorKind::PermissionDenied,
            ) => CallOutcome::NoWay(error),
            Self::BadRequest | Self::Connect(_) | Self::Handshake => CallOutcome::NotDelivered(error),
        }
    }
}

impl Cluster {
    /// One attempt at a call of either kind.
    pub(crate) async fn attempt(&self, call: &Call) -> CallOutcome {
        let result = match &call.action {
            Action::Exec(command) => match self.commands.try_take(&call.id.pod.namespace) {
                Some(_share) => self.api.exec(&call.id.pod, command).await.map_err(ExecError::outcome),
                None => Err(ExecError::TooMany.outcome()),
            },
            Action::Http(request) => ask(request).await.map_err(HookError::outcome),
        };
        result.err().unwrap_or(CallOutcome::Succeeded)
    }
}

/// Succeeds on 200 or 204. A hook may take minutes to answer, so the deadline is the caller's:
/// dropping the future closes the connection.
async fn ask(request: &HttpRequest) -> Result<(), HookError> {
    ask_within(request, CONNECT_TIMEOUT).await
}

async fn ask_within(hook: &HttpRequest, connect_timeout: Duration) -> Result<(), HookError> {
    ask_at(hook.address, hook, connect_timeout).await
}

/// Connects to `address`, which is the pod's own or a port that is forwarded to it.
pub(crate) async fn ask_at(
    address: SocketAddr,
    hook: &HttpRequest,
    connect_timeout: Duration,
) -> Result<(), HookError> {
    let request = build(address, hook).map_err(|_| HookError::BadRequest)?;
    // As with the kubelet's probes, the certificate is not verified: few pods have one for their IP. A config
    // that is made here has no credentials to send.
    let mut tls = kube::Config::new(Uri::default());
    (tls.accept_invalid_certs, tls.root_cert) = (true, Some(Vec::new()));
    let mut connector =
        TimeoutConnector::new(tls.rustls_https_connector().map_err(|_| HookError::Handshake)?);
    connector.set_connect_timeout(Some(connect_timeout));
    let client = Client::builder(TokioExecutor::new()).http1_max_buf_size(REPLY_HEAD_BYTES).build(connector);
    match client.request(request).await?.status() {
        StatusCode::OK | StatusCode::NO_CONTENT => Ok(()),
        status => Err(HookError::Status(status)),
    }
}

fn build(address: SocketAddr, hook: &HttpRequest) -> http::Result<Request<Body>> {
    let method = Method::try_from(<&str>::from(hook.method))?;
    let url = Uri::builder()
        .scheme(if hook.scheme == Scheme::Https { "https" } else { "http" })
        .authority(address.to_string());
    let mut request = Request::builder()
        .uri(url.path_and_query(request_target(&hook.path)).build()?)
        .header(header::HOST, hook.address.to_string())
        .header(header::USER_AGENT, USER_AGENT)
        .header(header::CONNECTION, "close");
    for (name, value) in hook.headers.iter() {
        request = request.header(name, value.as_bytes());
    }
    if !method.is_safe() {
        // Some servers answer 411 to a POST with no length.
        request = request.header(header::CONTENT_LENGTH, 0);
    }
    request.method(method).body(Body::empty())
}

impl From<legacy::Error> for HookError {
    fn from(error: legacy::Error) -> Self {
        let mut causes = std::iter::successors(error.source(), |cause| (*cause).source());
        if error.is_connect() {
            return match causes.find_map(|cause| cause.downcast_ref::<io::Error>()).map(io::Error::kind) {
                None | Some(io::ErrorKind::Other) => Self::Handshake,
                Some(kind) => Self::Connect(kind),
            };
        }
        match causes.find_map(|cause| cause.downcast_ref::<hyper::Error>()) {
            Some(error) if error.is_parse_too_large() => Self::HeadTooLarge,
            Some(error) if error.is_parse() => Self::NotHttp,
            _ => Self::NoAnswer,
        }
    }
}
