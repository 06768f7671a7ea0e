//! One run: keep-alive connections that each send a review, check its answer and send the next.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use bytes::Bytes;
use futures::future::try_join_all;
use holdfast_bench::requests::Case;
use holdfast_core::admission::Verdict;
use http::{HeaderValue, Request, Uri, header};
use http_body_util::{BodyExt, Full};
use hyper::client::conn::http1::{self, SendRequest};
use hyper_util::rt::TokioIo;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use serde::Deserialize;
use serde::de::IgnoredAny;
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;

use crate::process::Process;
use crate::report::quantile;

const CONNECTIONS: usize = 16;
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub(super) struct Webhook {
    pub(super) name: String,
    pub(super) process: Process,
    /// In place of Holdfast's own routes.
    pub(super) path: Option<String>,
    pub(super) admits_all: bool,
    address: SocketAddr,
    tls: TlsConnector,
}

#[derive(Clone, Copy)]
pub(super) struct Run {
    pub(super) cpu_us: f64,
    pub(super) per_second: f64,
    pub(super) p50_ms: f64,
    pub(super) p99_ms: f64,
    pub(super) resident_mib: f64,
}

impl Webhook {
    pub(super) fn new(
        name: &str,
        address: SocketAddr,
        ca_file: &str,
        process: Process,
    ) -> anyhow::Result<Self> {
        ensure!(address.ip().is_loopback(), "{address} is not a loopback address");
        let mut roots = RootCertStore::empty();
        for root in
            CertificateDer::pem_file_iter(ca_file).with_context(|| format!("cannot read {ca_file}"))?
        {
            roots.add(root?)?;
        }
        let builder = ClientConfig::builder_with_provider(holdfast_certs::crypto_provider().into());
        let builder = builder.with_safe_default_protocol_versions()?;
        let tls = Arc::new(builder.with_root_certificates(roots).with_no_client_auth()).into();
        Ok(Self { name: name.into(), process, path: None, admits_all: false, address, tls })
    }

    pub(super) async fn load(&self, case: &Case, span: Duration) -> anyhow::Result<Run> {
        let run = async { timeout(span + PATIENCE, self.run(case, span)).await? };
        run.await.with_context(|| format!("{} failed on {case}", self.name))
    }

    async fn run(&self, case: &Case, span: Duration) -> anyhow::Result<Run> {
        let exchange = Exchange {
            uri: format!("{}?timeout=10s", self.path.clone().unwrap_or_else(|| case.path())).parse()?,
            host: self.address.to_string().parse()?,
            body: case.body.clone(),
            uid: case.request()?.text("/uid").into(),
            verdict: if self.admits_all { Verdict::Admitted } else { case.verdict },
        };
        let connections = try_join_all((0..CONNECTIONS).map(|_| self.connect())).await?;

        let (cpu_before, start) = (self.process.cpu_seconds()?, Instant::now());
        let tasks =
            connections.into_iter().map(|sender| tokio::spawn(exchange.clone().repeat(sender, start + span)));
        let latencies = try_join_all(tasks).await?.into_iter().collect::<anyhow::Result<Vec<_>>>()?.concat();
        let (cpu, elapsed) = (self.process.cpu_seconds()? - cpu_before, start.elapsed());

        ensure!(cpu > 0.0, "process {} used no CPU, so it is not the one that answered", self.process.0);
        let count = latencies.len() as f64;
        let [p50_ms, p99_ms] = [0.5, 0.99].map(|share| quantile(latencies.iter().copied(), share) * 1e3);
        let (cpu_us, per_second) = (cpu * 1e6 / count, count / elapsed.as_secs_f64());
        Ok(Run { cpu_us, per_second, p50_ms, p99_ms, resident_mib: self.process.resident_mib()? })
    }

    async fn connect(&self) -> anyhow::Result<SendRequest<Full<Bytes>>> {
        let tcp = TcpStream::connect(self.address).await?;
        tcp.set_nodelay(true)?;
        let stream = self.tls.connect(self.address.ip().into(), tcp).await?;
        let (sender, connection) = http1::handshake(TokioIo::new(stream)).await?;
        tokio::spawn(connection);
        Ok(sender)
    }
}

#[derive(Clone)]
struct Exchange {
    uri: Uri,
    host: HeaderValue,
    body: Bytes,
    uid: String,
    verdict: Verdict,
}

impl Exchange {
    /// The seconds that each answer took.
    async fn repeat(self, mut sender: SendRequest<Full<Bytes>>, until: Instant) -> anyhow::Result<Vec<f64>> {
        let mut latencies = Vec::new();
        while latencies.is_empty() || Instant::now() < until {
            let request = Request::post(self.uri.clone())
                .header(header::HOST, self.host.clone())
                .header(header::CONTENT_TYPE, HeaderValue::from_static("application/json"))
                .body(Full::new(self.body.clone()))?;
            sender.ready().await?;
            let sent = Instant::now();
            let answer = sender.send_request(request).await?.collect().await?.to_bytes();
            latencies.push(sent.elapsed().as_secs_f64());
            ensure!(
                self.is_right(&answer),
                "expected {:?}, got {}",
                self.verdict,
                String::from_utf8_lossy(&answer)
            );
        }
        Ok(latencies)
    }

    fn is_right(&self, answer: &[u8]) -> bool {
        #[derive(Deserialize)]
        struct Review<'a> {
            #[serde(borrow)]
            response: Response<'a>,
        }
        #[derive(Deserialize)]
        struct Response<'a> {
            uid: &'a str,
            allowed: bool,
            patch: Option<IgnoredAny>,
            #[serde(default)]
            status: Status,
        }
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Status {
            code: u16,
        }
        serde_json::from_slice(answer).is_ok_and(|Review { response }| {
            let verdict = match (response.allowed, response.patch) {
                (true, None) => Verdict::Admitted,
                (true, Some(_)) => Verdict::Patched,
                (false, _) if response.status.code >= 500 => Verdict::Error,
                (false, _) => Verdict::Refused,
            };
            response.uid == self.uid && verdict == self.verdict
        })
    }
}
