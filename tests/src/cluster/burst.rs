//! Many requests at once. They share HTTP/2 connections, since a handshake for each would spread them out.

use std::sync::Arc;

use anyhow::Result;
use futures::future::try_join_all;
use http::Request;
use http_body_util::BodyExt;
use hyper::client::conn::http2::{self, SendRequest};
use hyper_util::rt::{TokioExecutor, TokioIo};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use serde_json::Value;
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;

use crate::wait::{PATIENCE, block_on};
use crate::{Cluster, Reply};

/// Fewer than the API server allows, so that none has to queue.
const STREAMS_PER_CONNECTION: usize = 50;

impl Cluster {
    /// Sends a merge patch to every path as the administrator, without waiting for any answer in between.
    #[track_caller]
    pub fn patch_at_once(&self, paths: &[String], patch: &Value) -> Vec<Reply> {
        self.send_at_once(
            "PATCH",
            &paths.iter().map(|path| (path.clone(), patch.clone())).collect::<Vec<_>>(),
        )
    }

    /// The same for any requests, each a path and a body.
    #[track_caller]
    pub fn send_at_once(&self, method: &str, requests: &[(String, Value)]) -> Vec<Reply> {
        let burst = async {
            let count = requests.len().div_ceil(STREAMS_PER_CONNECTION);
            let connections = try_join_all((0..count).map(|_| self.connect())).await?;
            let calls = requests.iter().zip(connections.iter().cycle());
            try_join_all(
                calls.map(|((path, body), connection)| self.send(connection.clone(), method, path, body)),
            )
            .await
        };
        block_on(async { timeout(PATIENCE, burst).await? }).expect("an answer to every request")
    }

    async fn connect(&self) -> Result<SendRequest<String>> {
        let mut roots = RootCertStore::empty();
        roots.add(CertificateDer::from_pem_slice(self.sandbox.read("ca.crt").as_bytes())?)?;
        let mut config = ClientConfig::builder_with_provider(holdfast_certs::crypto_provider().into())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots)
            .with_no_client_auth();
        config.alpn_protocols = vec![b"h2".to_vec()];
        let socket = TcpStream::connect(self.address).await?;
        let stream = TlsConnector::from(Arc::new(config)).connect(self.address.ip().into(), socket).await?;
        let (sender, connection) = http2::handshake(TokioExecutor::new(), TokioIo::new(stream)).await?;
        // It ends when the last sender is dropped.
        tokio::spawn(connection);
        Ok(sender)
    }

    async fn send(
        &self,
        mut connection: SendRequest<String>,
        method: &str,
        path: &str,
        body: &Value,
    ) -> Result<Reply> {
        let request = Request::builder()
            .method(method)
            .uri(self.url() + path)
            .header("authorization", format!("Bearer {}", self.admin_token))
            .header(
                "content-type",
                if method == "PATCH" { "application/merge-patch+json" } else { "application/json" },
            )
            .body(body.to_string())?;
        let (head, body) = connection.send_request(request).await?.into_parts();
        let body = String::from_utf8_lossy(&body.collect().await?.to_bytes()).into_owned();
        Ok(Reply {
            request: format!("{method} {path}"),
            code: head.status.as_u16(),
            headers: head.headers,
            body,
        })
    }
}
