//! The certificate that handshakes are answered with.

use std::sync::Arc;

use arc_swap::ArcSwapOption;
use rustls::{
    InconsistentKeys,
    pki_types::{PrivateKeyDer, pem::PemObject},
    server::{ClientHello, ResolvesServerCert},
    sign::CertifiedKey,
};
use tokio::sync::watch;

use crate::{
    Error, Metrics,
    certificate::{Certificate, Validity},
};

/// A chain, leaf first, and the key that belongs to it.
#[derive(Clone, Debug)]
pub(crate) struct Leaf {
    pub(crate) validity: Validity,
    key: Arc<CertifiedKey>,
}

impl Leaf {
    pub(crate) fn new(chain: Vec<Certificate>, key_pem: &[u8]) -> Result<Self, Error> {
        let validity = chain.first().ok_or(Error::NoCertificate)?.validity;
        // The parser's own message can quote the file, and this one holds a secret.
        let key = PrivateKeyDer::from_pem_slice(key_pem)
            .map_err(|_| Error::Key("expected unencrypted PKCS#8, PKCS#1 or SEC1 in PEM".into()))?;
        let chain = chain.iter().map(Certificate::der).collect();
        match CertifiedKey::from_der(chain, key, &crate::crypto_provider()) {
            Ok(key) => Ok(Self { validity, key: Arc::new(key) }),
            Err(rustls::Error::InconsistentKeys(InconsistentKeys::KeyMismatch)) => Err(Error::KeyMismatch),
            Err(error @ rustls::Error::InvalidCertificate(_)) => Err(Error::Certificate(error.to_string())),
            Err(error) => Err(Error::Key(error.to_string())),
        }
    }
}

/// A rustls certificate resolver whose certificate is replaced in the background, with no lock on handshakes.
#[derive(Clone, Debug)]
pub struct Identity {
    current: Arc<ArcSwapOption<CertifiedKey>>,
    ready: watch::Sender<bool>,
    metrics: Metrics,
}

impl Identity {
    pub(crate) fn empty(metrics: Metrics) -> Self {
        Self { current: Arc::default(), ready: watch::Sender::new(false), metrics }
    }

    /// Turns true once the API server would trust the leaf, and stays so: a later fault would hit all replicas
    /// at once, and taking them all out of the Service mends nothing.
    pub fn ready(&self) -> watch::Receiver<bool> {
        self.ready.subscribe()
    }

    pub(crate) fn mark_ready(&self) {
        self.ready.send_if_modified(|ready| !std::mem::replace(ready, true));
    }

    pub(crate) fn serve(&self, leaf: &Leaf, ca: Option<&Certificate>) {
        self.current.store(Some(leaf.key.clone()));
        self.metrics.expires("leaf", leaf.validity.not_after);
        if let Some(ca) = ca {
            self.metrics.expires("ca", ca.validity.not_after);
        }
        tracing::info!(expires = %leaf.validity.not_after, "serving a new certificate");
    }

    #[cfg(test)]
    pub(crate) fn served(&self) -> Option<Certificate> {
        self.current.load_full().map(|key| Certificate::from_der(&key.cert[0]).unwrap())
    }
}

impl ResolvesServerCert for Identity {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.current.load_full()
    }
}
