//! `holdfast probe`: the image holds no other program that `helm test` could run.

use std::time::Duration;

use anyhow::{Context, bail, ensure};
use axum::body::Body;
use holdfast_cluster::client::{ApiClient, connect};
use holdfast_cluster::metrics::Metrics;
use holdfast_core::engine::Code;
use holdfast_core::k8s::object::Key;
use http::{StatusCode, Uri};
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use kube::api::Patch;
use serde_json::json;

const TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    url: Uri,
    /// Also patch this pod in a dry run, which has to get Holdfast's answer
    #[arg(long, value_name = "POD")]
    dry_run_on: Option<String>,
}

pub(crate) async fn run(Args { url, dry_run_on }: Args) -> anyhow::Result<()> {
    get(url).await?;
    match dry_run_on {
        Some(pod) => dry_run(&pod).await,
        None => Ok(()),
    }
}

/// Ready replicas do not show that the API server has a route to them, or trusts their certificate.
async fn dry_run(pod: &str) -> anyhow::Result<()> {
    let client = connect::client(None, None).await?;
    let pod = Key::pod(client.default_namespace(), pod);
    let api = ApiClient::new(client, Metrics::default());
    match api.dry_run_patch(&pod, &Patch::Merge(json!({}))).await {
        Ok(()) => bail!("the API server did not call Holdfast, so its webhook configurations are missing"),
        Err(error) if error.to_string().contains(&format!("[{}]", Code::HoldfastReached)) => {
            println!("the API server reaches Holdfast");
            Ok(())
        }
        Err(error) => Err(error).context("a dry run through the API server did not reach Holdfast"),
    }
}

async fn get(url: Uri) -> anyhow::Result<()> {
    let request = Client::builder(TokioExecutor::new()).build_http::<Body>().get(url.clone());
    let answer =
        tokio::time::timeout(TIMEOUT, request).await.with_context(|| format!("{url} did not answer"))?;
    let status = answer.with_context(|| format!("cannot reach {url}"))?.status();
    ensure!(status == StatusCode::OK, "{url} answered {status}");
    println!("{url} answered {status}");
    Ok(())
}
