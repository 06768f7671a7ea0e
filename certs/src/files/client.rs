//! Verifying callers against a CA file that can change.

use std::{path::PathBuf, sync::Arc};

use arc_swap::ArcSwap;
use rustls::{
    DigitallySignedStruct, DistinguishedName, RootCertStore, SignatureScheme,
    client::danger::HandshakeSignatureValid,
    pki_types::{CertificateDer, UnixTime},
    server::{
        WebPkiClientVerifier,
        danger::{ClientCertVerified, ClientCertVerifier},
    },
};

use super::load::load;
use crate::{Error, Metrics, Polled, certificate::Certificate};

/// Demands a client certificate from one of the CAs in the file. A bad file leaves the last good one in use.
pub fn client_verifier(path: PathBuf, metrics: Metrics) -> Result<Arc<dyn ClientCertVerifier>, Error> {
    let mut polled = Polled::new([&path]);
    let verifier = Arc::new(Reloading(ArcSwap::from_pointee(load(&path, parse)?)));
    let reloading = verifier.clone();
    Polled::repeat(move || {
        if polled.changed() {
            match load(&path, parse) {
                Ok(next) => {
                    reloading.0.store(Arc::new(next));
                    tracing::info!("reloaded the client CA");
                }
                Err(error) => metrics.failed("keeping the last good client CA", &error),
            }
        }
    });
    Ok(verifier)
}

fn parse(pem: &[u8]) -> Result<Arc<dyn ClientCertVerifier>, Error> {
    let mut roots = RootCertStore::empty();
    for ca in Certificate::all_in(pem)? {
        roots.add(ca.der()).map_err(|e| Error::Certificate(e.to_string()))?;
    }
    WebPkiClientVerifier::builder_with_provider(roots.into(), crate::crypto_provider().into())
        .build()
        .map_err(|e| Error::Certificate(e.to_string()))
}

#[derive(Debug)]
struct Reloading(ArcSwap<Arc<dyn ClientCertVerifier>>);

impl ClientCertVerifier for Reloading {
    /// Hints cannot be lent out of a value that is replaced. With none, a client sends the certificate it has.
    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<ClientCertVerified, rustls::Error> {
        self.0.load().verify_client_cert(leaf, intermediates, now)
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.0.load().verify_tls12_signature(message, leaf, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.0.load().verify_tls13_signature(message, leaf, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.load().supported_verify_schemes()
    }
}
