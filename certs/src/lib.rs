//! How Holdfast and the API server know each other. The API server knows Holdfast by its serving certificate, and
//! Holdfast knows the API server by a [`SecretPath`].
//!
//! ```text
//! Secret NAME-ca <-> shared --.                      .--> Identity -> rustls
//!                              >-- leaf, once trusted
//! PEM files ------->  files --'          ^
//!                       |                | what the API server trusts
//!                       `-- CAs --->  publish <-> caBundle of both webhook configurations NAME
//! ```
//!
//! Every source keeps one rule: a leaf is served only after its CA has been in the caBundle for a while.
//! Nothing here needs a leader, because every write is conditional and any replica would make the same one.
//! The decisions (`shared::plan`, `publish::bundle`) are pure, and take the time as an argument.

mod certificate;
mod configuration;
mod error;
mod files;
mod identity;
mod issue;
mod metrics;
mod polled;
mod proof;
mod publish;
mod shared;
mod tracked;

use configuration::Configurations;
pub use error::Error;
pub use files::{Files, client_verifier};
pub use identity::Identity;
pub use issue::{Lifetimes, Name};
use k8s_openapi::api::admissionregistration::v1::{
    MutatingWebhookConfiguration, ValidatingWebhookConfiguration,
};
pub use metrics::Metrics;
pub use polled::Polled;
pub use proof::SecretPath;

/// The one crypto provider in the binary.
#[allow(
    deprecated,
    reason = "ring has no post-quantum key exchange, but it is the provider that kube and rcgen use here"
)]
pub fn crypto_provider() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}

/// The release that this replica belongs to. Its Service and both webhook configurations are called `name`.
#[derive(Clone)]
pub struct Installation {
    client: kube::Client,
    namespace: String,
    name: String,
    validating: Configurations<ValidatingWebhookConfiguration>,
    mutating: Configurations<MutatingWebhookConfiguration>,
}

impl Installation {
    /// Starts to watch the release's webhook configurations.
    pub fn follow(client: kube::Client, namespace: &str, name: &str, metrics: &Metrics) -> Self {
        Self {
            validating: Configurations::follow(&client, name, metrics),
            mutating: Configurations::follow(&client, name, metrics),
            client,
            namespace: namespace.to_owned(),
            name: name.to_owned(),
        }
    }

    /// Signals each change to the ValidatingWebhookConfiguration that the chart fills.
    pub fn validating_changes(&self) -> tokio::sync::watch::Receiver<()> {
        self.validating.chart.changes()
    }
}

impl Identity {
    /// Signs its own leaves, for the Service and `extra_names`, with the CA that the replicas share.
    /// Returns at once, also while the API server is down.
    pub fn shared(
        installation: &Installation,
        extra_names: &[Name],
        lifetimes: Lifetimes,
        metrics: Metrics,
    ) -> Result<Self, Error> {
        shared::start(installation, extra_names, lifetimes, metrics)
    }

    /// Serves PEM files and follows their changes. With an installation, `files.ca` becomes the caBundle.
    pub fn from_files(
        files: Files,
        installation: Option<&Installation>,
        metrics: Metrics,
    ) -> Result<Self, Error> {
        files::start(files, installation, metrics)
    }

    /// Makes a certificate for loopback and `extra_names`, and returns it with its CA as PEM. Callers copy that
    /// CA once, so nothing rotates and the leaf lasts as long as the CA.
    pub fn ephemeral(
        extra_names: &[Name],
        lifetimes: Lifetimes,
        metrics: Metrics,
    ) -> Result<(Self, String), Error> {
        let names = Name::all(["localhost", "127.0.0.1", "::1"], extra_names)?;
        let now = jiff::Timestamp::now();
        let authority = issue::Authority::generate(now, lifetimes.ca)?;
        let identity = Self::empty(metrics);
        identity.serve(&authority.issue(&names, now, lifetimes.ca)?, Some(&authority.certificate));
        identity.mark_ready();
        Ok((identity, authority.certificate.pem()))
    }
}
