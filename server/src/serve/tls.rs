//! Chooses where the serving certificate comes from, builds the TLS configuration around it, and says whose
//! reviews are believed.

use std::{path::PathBuf, sync::Arc};

use anyhow::Context;
use holdfast_certs::{Files, Identity, Installation, Lifetimes, Metrics, Name, SecretPath};
use holdfast_core::text::Duration;
use rustls::{ServerConfig, server::NoServerSessionStorage};
use tokio::sync::watch;

use super::proof::Trust;

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "TLS")]
pub(crate) struct TlsArgs {
    /// Serve this PEM certificate chain, reloading it when it changes, instead of issuing one
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,

    /// The private key of --tls-cert
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,

    /// The CA of --tls-cert, to publish as the webhooks' caBundle
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_ca: Option<PathBuf>,

    /// Accept only callers with a client certificate from one of these CAs
    #[arg(long, value_name = "FILE")]
    client_ca: Option<PathBuf>,

    /// Another DNS name or IP address for the certificate that Holdfast issues (repeatable)
    #[arg(long, value_name = "NAME", conflicts_with = "tls_cert")]
    tls_name: Vec<Name>,

    /// How long a CA that Holdfast makes is valid
    #[arg(long, value_name = "DURATION", default_value = "8760h")]
    ca_validity: Duration,

    /// How long a certificate that Holdfast issues is valid
    #[arg(long, value_name = "DURATION", default_value = "720h")]
    cert_validity: Duration,
}

impl TlsArgs {
    pub(crate) fn has_files(&self) -> bool {
        self.files().is_some()
    }

    fn files(&self) -> Option<Files> {
        Some(Files { cert: self.tls_cert.clone()?, key: self.tls_key.clone()?, ca: self.tls_ca.clone() })
    }
}

pub(super) struct Tls {
    pub(super) config: Arc<ServerConfig>,
    /// Turns true once a trusted certificate is loaded, and stays so.
    pub(super) has_certificate: watch::Receiver<bool>,
    /// The same for the secret in the webhooks' paths.
    pub(super) has_secret: watch::Receiver<bool>,
    pub(super) trust: Trust,
    /// The CA to trust, as PEM, when there is neither a cluster nor a certificate file.
    pub(super) ephemeral_ca: Option<String>,
}

/// Spawns the upkeep tasks and returns at once.
pub(super) fn start(
    args: &TlsArgs,
    installation: Option<Installation>,
    metrics: Metrics,
) -> anyhow::Result<Tls> {
    let lifetimes = Lifetimes::new(args.ca_validity.into(), args.cert_validity.into())?;

    let builder = ServerConfig::builder_with_provider(holdfast_certs::crypto_provider().into())
        .with_safe_default_protocol_versions()?;
    let builder = match args.client_ca.clone() {
        Some(path) => builder.with_client_cert_verifier(
            holdfast_certs::client_verifier(path, metrics.clone()).context("could not load --client-ca")?,
        ),
        None => builder.with_no_client_auth(),
    };

    let secret_path =
        installation.as_ref().map(|installation| SecretPath::start(installation, lifetimes, metrics.clone()));
    let has_secret = secret_path.as_ref().map_or_else(|| watch::channel(true).1, SecretPath::ready);
    let trust =
        secret_path.filter(|_| args.client_ca.is_none()).map_or(Trust::EveryCaller, Trust::SecretPath);

    let (identity, ephemeral_ca) = match (args.files(), &installation) {
        (Some(files), installation) => {
            let identity = Identity::from_files(files, installation.as_ref(), metrics);
            (identity.context("could not load the serving certificate")?, None)
        }
        (None, Some(installation)) => {
            (Identity::shared(installation, &args.tls_name, lifetimes, metrics)?, None)
        }
        (None, None) => {
            let (identity, ca) = Identity::ephemeral(&args.tls_name, lifetimes, metrics)?;
            (identity, Some(ca))
        }
    };

    let has_certificate = identity.ready();
    let mut config = builder.with_cert_resolver(Arc::new(identity));
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    // The API server never resumes a session, and a resumed one would outlive a withdrawn client CA.
    config.session_storage = Arc::new(NoServerSessionStorage {});
    config.send_tls13_tickets = 0;
    Ok(Tls { config: Arc::new(config), has_certificate, has_secret, trust, ephemeral_ca })
}
