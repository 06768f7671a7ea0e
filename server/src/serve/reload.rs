//! The config file, reloaded when it changes. A bad one leaves the last good one in force.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use holdfast_core::config::Config;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use tokio::sync::watch;
use tracing::{error, info};

use crate::files;

/// Polled, since the kubelet swaps a symlink above the file, which inotify on the file misses.
const POLL: Duration = Duration::from_millis(500);

pub(super) fn start(
    path: Option<PathBuf>,
    registry: &mut Registry,
) -> anyhow::Result<watch::Receiver<Arc<Config>>> {
    let is_good = Gauge::default();
    is_good.set(1);
    registry.register(
        "config_last_reload_successful",
        "0 while the config file is not the one in force",
        is_good.clone(),
    );
    let first = path.as_deref().map(files::config).transpose()?.unwrap_or_default();
    let (sender, receiver) = watch::channel(Arc::new(first));
    if let Some(path) = path {
        std::thread::Builder::new().name("config".into()).spawn(move || follow(&path, &sender, &is_good))?;
    }
    Ok(receiver)
}

fn follow(path: &std::path::Path, in_force: &watch::Sender<Arc<Config>>, is_good: &Gauge) {
    let (mut last_read, mut last_judged) = (None, None);
    while !in_force.is_closed() {
        std::thread::sleep(POLL);
        let read = Some(files::read(path).map_err(|error| format!("{error:#}")));
        // A file that is being written in place reads as empty, which is a valid config. So it must read the same twice.
        let is_settled = std::mem::replace(&mut last_read, read.clone()) == read;
        let Some(contents) = read.clone().filter(|_| is_settled && read != last_judged) else {
            continue;
        };
        last_judged = read;
        let config = contents
            .and_then(|file| Config::parse(&file).map_err(|error| files::located(path, error).to_string()));
        is_good.set(config.is_ok().into());
        match config {
            Ok(config) if config == **in_force.borrow() => {}
            Ok(config) => {
                in_force.send_replace(Arc::new(config));
                info!("the config is reloaded");
            }
            Err(error) => error!(error, "the config file is bad, so the last good one stays in force"),
        }
    }
}
