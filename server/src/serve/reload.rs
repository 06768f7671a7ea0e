//! The config file, reloaded when it changes. A bad one leaves the last good one in force.

use std::path::PathBuf;
use std::sync::Arc;

use holdfast_certs::Polled;
use holdfast_core::config::Config;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use tokio::sync::watch;
use tracing::{error, info};

use crate::files;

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
        follow(path, sender, is_good);
    }
    Ok(receiver)
}

fn follow(path: PathBuf, in_force: watch::Sender<Arc<Config>>, is_good: Gauge) {
    let (mut file, mut is_loaded) = (Polled::new([&path]), false);
    Polled::repeat(move || {
        // A file that is being written in place reads as empty, which is a valid config. So it must read the same twice.
        if file.changed() {
            is_loaded = false;
            return;
        }
        if std::mem::replace(&mut is_loaded, true) {
            return;
        }
        let config = match file.contents(0) {
            Ok(bytes) => Config::parse(bytes).map_err(|error| files::located(&path, error).to_string()),
            Err(error) => Err(format!("cannot read {}: {error}", path.display())),
        };
        is_good.set(config.is_ok().into());
        match config {
            Ok(config) if config == **in_force.borrow() => {}
            Ok(config) => {
                in_force.send_replace(Arc::new(config));
                info!("the config is reloaded");
            }
            Err(error) => error!(error, "the config file is bad, so the last good one stays in force"),
        }
    });
}
