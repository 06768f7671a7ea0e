//! `holdfast serve`: wires the parts together, and stops them in order.

mod admin;
mod backend;
mod demo;
mod logging;
mod proof;
mod reload;
mod tls;
mod webhook;

use std::path::PathBuf;

use anyhow::Context;
use holdfast_certs::Installation;
use holdfast_cluster::controllers::ChartConfiguration;
use holdfast_core::text::Duration;
use prometheus_client::registry::Registry;
use tokio::signal::unix::{SignalKind, signal};
use tracing::info;

use self::backend::Backend;
use crate::flags::{ClusterArgs, InstallationArgs};
use crate::http::{Limits, ListenAddr, Stop, Transport};
use crate::manifests;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The config file, which is reloaded when it changes [default: the built-in defaults]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,

    /// Take facts from these manifest files or folders, and use no cluster
    #[arg(long, value_name = "PATH", num_args = 1.., conflicts_with_all = ["kubeconfig", "context"])]
    snapshot: Vec<PathBuf>,

    /// Where to serve /validate, /mutate and /keys [default: :8443, or loopback with a snapshot and no certificate]
    #[arg(long, value_name = "ADDR")]
    listen: Option<ListenAddr>,

    /// Where to serve /healthz, /readyz and /metrics [default: :8080, or loopback likewise]
    #[arg(long, value_name = "ADDR")]
    admin_listen: Option<ListenAddr>,

    /// How long to keep answering after SIGTERM, while the Service drops this replica [default: 5s, or 0s with a snapshot]
    #[arg(long, value_name = "DURATION")]
    shutdown_delay: Option<Duration>,

    #[command(flatten)]
    logging: logging::Args,
    #[command(flatten)]
    tls: tls::TlsArgs,
    #[command(flatten)]
    installation: InstallationArgs,
    #[command(flatten)]
    cluster: ClusterArgs,
}

pub(crate) async fn run(args: Args) -> anyhow::Result<()> {
    let _log = logging::start(&args.logging)?;
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let InstallationArgs { namespace, name } = args.installation;
    let mut registry = Registry::with_prefix("holdfast");
    let config = reload::start(args.config, &mut registry)?;
    let metrics = holdfast_cluster::metrics::Metrics::register(&mut registry);
    let tls_metrics = holdfast_certs::Metrics::register(&mut registry);

    let (backend, installation) = if args.snapshot.is_empty() {
        let client = args.cluster.connect().await.context("serve needs a cluster or --snapshot")?;
        let installation = Installation::follow(client.clone(), &namespace, &name, &tls_metrics);
        let backend = Backend::of_cluster(
            client,
            &namespace,
            ChartConfiguration { name, changes: installation.validating_changes() },
            config.clone(),
            metrics.clone(),
            &mut registry,
        );
        (backend, Some(installation))
    } else {
        (
            Backend::of_snapshot(
                manifests::snapshot(&args.snapshot, |text| tracing::warn!("{text}"))?,
                &namespace,
            ),
            None,
        )
    };
    let is_local = installation.is_none() && !args.tls.has_files();
    let default_delay = if installation.is_some() { Duration::from_secs(5) } else { Duration::ZERO };
    let tls = tls::start(&args.tls, installation, tls_metrics)?;

    let bind = |given: Option<ListenAddr>, port| {
        let address =
            given.unwrap_or(if is_local { ListenAddr::loopback(port) } else { ListenAddr::any(port) });
        address.bind().with_context(|| format!("cannot listen on {address}"))
    };
    let (webhook_port, admin_port) = (bind(args.listen, 8443)?, bind(args.admin_listen, 8080)?);
    let (webhook_address, admin_address) = (webhook_port.local_addr()?, admin_port.local_addr()?);
    let _ca_file = tls.ephemeral_ca.as_deref().map(|ca| demo::invite(webhook_address, ca)).transpose()?;

    let (transport, stop) = (Transport::new(Limits::default(), &mut registry), Stop::default());
    let webhook = webhook::router(
        transport.clone(),
        tls.trust,
        backend.clone(),
        config.clone(),
        metrics,
        &mut registry,
    );
    let admin =
        admin::router(registry, backend.clone(), tls.has_certificate, tls.has_secret, stop.draining.clone());
    tokio::spawn(transport.serve(admin_port, None, admin, Stop::default()));
    let serving = tokio::spawn(transport.serve(webhook_port, Some(tls.config), webhook, stop.clone()));
    // The lease is handed over at the first signal, so that no hook waits out the shutdown.
    let mut following = tokio::spawn(backend.follow(config, stop.draining.clone()));
    info!(webhook = %webhook_address, admin = %admin_address, version = env!("CARGO_PKG_VERSION"), "listening");

    let delay = tokio::select! {
        _ = terminate.recv() => args.shutdown_delay.unwrap_or(default_delay),
        _ = interrupt.recv() => Duration::ZERO,
        // Better to be restarted than to answer reviews for holds that nothing will end.
        Err(error) = &mut following => return Err(error).context("the reconcilers have failed"),
    };
    info!(%delay, "stopping");
    stop.draining.cancel();
    tokio::time::sleep(delay.into()).await;
    stop.closing.cancel();
    tokio::try_join!(serving, following)?;
    Ok(())
}
