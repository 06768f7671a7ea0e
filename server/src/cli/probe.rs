//! `holdfast probe`: the image holds no other program that `helm test` could run.

use std::time::Duration;

use anyhow::{Context, ensure};
use axum::body::Body;
use http::{StatusCode, Uri};
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;

const TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    url: Uri,
}

pub(crate) async fn run(Args { url }: Args) -> anyhow::Result<()> {
    let request = Client::builder(TokioExecutor::new()).build_http::<Body>().get(url.clone());
    let answer =
        tokio::time::timeout(TIMEOUT, request).await.with_context(|| format!("{url} did not answer"))?;
    let status = answer.with_context(|| format!("cannot reach {url}"))?.status();
    ensure!(status == StatusCode::OK, "{url} answered {status}");
    println!("{url} answered {status}");
    Ok(())
}
