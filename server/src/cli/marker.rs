//! `holdfast marker`: what a marker pod runs, so that it is Ready and raises no alert.

use tokio::signal::unix::{SignalKind, signal};

pub(crate) async fn run() -> anyhow::Result<()> {
    signal(SignalKind::terminate())?.recv().await;
    Ok(())
}
