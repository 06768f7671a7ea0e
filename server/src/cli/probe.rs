//! `holdfast probe`: the image holds no other program that `helm test` could run.

use std::time::Duration;

use anyhow::{Context, ensure};
use axum::body::Body;
use http::{Request, StatusCode, Uri, header};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;

const TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    url: Uri,
}

pub(crate) async fn run(Args { url }: Args) -> anyhow::Result<()> {
    let status =
        tokio::time::timeout(TIMEOUT, get(&url)).await.with_context(|| format!("{url} did not answer"))?;
    let status = status.with_context(|| format!("cannot reach {url}"))?;
    ensure!(status == StatusCode::OK, "{url} answered {status}");
    println!("{url} answered {status}");
    Ok(())
}

async fn get(url: &Uri) -> anyhow::Result<StatusCode> {
    let authority =
        url.authority().filter(|_| url.scheme_str() == Some("http")).context("it is not an http URL")?;
    let host = authority.host().trim_matches(['[', ']']);
    let stream = TcpStream::connect((host, authority.port_u16().unwrap_or(80))).await?;
    let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
    tokio::spawn(connection);
    let request = Request::get(url.path()).header(header::HOST, authority.as_str()).body(Body::empty())?;
    Ok(sender.send_request(request).await?.status())
}
