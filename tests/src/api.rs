//! HTTPS calls as they are on the wire: never retried, and with their status and warnings.

use std::net::SocketAddr;

use http::{HeaderMap, HeaderValue, Request, Response};
use http_body_util::BodyExt;
use kube::client::Body;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde_json::Value;

use crate::Reply;
use crate::wait::{PATIENCE, block_on};

#[derive(Clone)]
pub(crate) struct Api {
    client: kube::Client,
    headers: HeaderMap,
}

impl Api {
    /// An anonymous client that trusts only these PEM certificates.
    pub(crate) fn new(server: SocketAddr, authorities: &[u8]) -> Self {
        let roots = CertificateDer::pem_slice_iter(authorities).map(|root| root.expect("PEM").to_vec());
        let mut config = kube::Config::new(format!("https://{server}").parse().expect("a URL"));
        config.root_cert = Some(roots.collect());
        config.read_timeout = None;
        config.default_retry = false;
        let client = block_on(async { kube::Client::try_from(config) }).expect("an HTTPS client");
        Self { client, headers: HeaderMap::new() }
    }

    pub(crate) fn with_header(mut self, name: &'static str, value: &str) -> Self {
        self.headers.append(name, HeaderValue::from_str(value).expect("a header value"));
        self
    }

    pub(crate) fn impersonating(&self, user: &str, groups: &[&str]) -> Self {
        let api = self.clone().with_header("impersonate-user", user);
        groups.iter().fold(api, |api, group| api.with_header("impersonate-group", group))
    }

    pub(crate) async fn send(&self, mut request: Request<Vec<u8>>) -> kube::Result<Response<Body>> {
        request.headers_mut().extend(self.headers.clone());
        self.client.send(request.map(Body::from)).await
    }

    /// A PATCH is a JSON merge patch.
    pub(crate) async fn call(&self, method: &str, path: &str, body: &Value) -> Reply {
        let media = if method == "PATCH" { "application/merge-patch+json" } else { "application/json" };
        self.call_with(method, path, media, if body.is_null() { String::new() } else { body.to_string() })
            .await
    }

    pub(crate) async fn call_with(
        &self,
        method: &str,
        path: &str,
        media: &str,
        body: impl Into<Vec<u8>>,
    ) -> Reply {
        let exchange = async {
            let request = Request::builder().method(method).uri(path).header("content-type", media);
            let (head, body) = self.send(request.body(body.into())?).await?.into_parts();
            let body = String::from_utf8_lossy(&body.collect_bytes().await?).into_owned();
            anyhow::Ok((head.status.as_u16(), head.headers, body))
        };
        let answer = tokio::time::timeout(PATIENCE, exchange).await.unwrap_or_else(|late| Err(late.into()));
        let (code, headers, body) =
            answer.unwrap_or_else(|error| (0, HeaderMap::new(), format!("{error:#}")));
        Reply { request: format!("{method} {path}"), code, headers, body }
    }

    /// Hands each event of a watch to `handle`, until the watch ends or fails.
    pub(crate) async fn watch(&self, path: &str, mut handle: impl FnMut(&str, Value)) {
        let Ok(response) = self.send(Request::get(path).body(Vec::new()).expect("a path")).await else {
            return;
        };
        let mut lines = Lines::new(response.into_body());
        while let Some(line) = lines.next().await {
            let mut event: Value = serde_json::from_slice(&line).unwrap_or_default();
            let object = event["object"].take();
            match event["type"].as_str() {
                Some(change @ ("ADDED" | "MODIFIED" | "DELETED")) => handle(change, object),
                _ => return,
            }
        }
    }
}

/// The lines of a streamed body, each with its line end.
pub(crate) struct Lines {
    body: Body,
    unread: Vec<u8>,
}

impl Lines {
    pub(crate) fn new(body: Body) -> Self {
        Self { body, unread: Vec::new() }
    }

    /// Loses nothing if it is cancelled.
    pub(crate) async fn next(&mut self) -> Option<Vec<u8>> {
        loop {
            if let Some(end) = self.unread.iter().position(|byte| *byte == b'\n') {
                let rest = self.unread.split_off(end + 1);
                return Some(std::mem::replace(&mut self.unread, rest));
            }
            self.unread.extend_from_slice(&self.body.frame().await?.ok()?.into_data().unwrap_or_default());
        }
    }
}

/// Escapes a query parameter's value.
pub(crate) fn escaped(text: &str) -> String {
    text.bytes()
        .map(
            |byte| {
                if byte.is_ascii_alphanumeric() { char::from(byte).into() } else { format!("%{byte:02X}") }
            },
        )
        .collect()
}
