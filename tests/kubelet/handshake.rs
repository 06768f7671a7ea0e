//! Fresh TLS handshakes with a replica. The API server keeps its connections, so its calls alone would not
//! show a certificate that has expired or is no longer trusted.

use std::net::TcpStream;
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use holdfast_tests::Object;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, ClientConnection, RootCertStore};

use crate::site::NAME;

pub(crate) type Certificate = CertificateDer<'static>;

#[derive(PartialEq)]
pub(crate) struct Served {
    pub(crate) leaf: Certificate,
    pub(crate) ca: Certificate,
}

/// The CAs that a webhook entry trusts.
pub(crate) fn ca_bundle(webhook: &Object) -> Vec<Certificate> {
    let pem = BASE64_STANDARD.decode(webhook.text("/clientConfig/caBundle")).expect("base64");
    CertificateDer::pem_slice_iter(&pem).collect::<Result<_, _>>().expect("PEM")
}

/// What a replica serves, which has to be valid under one of these CAs.
#[track_caller]
pub(crate) fn served_by(replica: &Object, bundle: &[Certificate]) -> Served {
    let mut errors = Vec::new();
    // Oldest first, so that a change of signer between two tries cannot fail both.
    for ca in bundle {
        match leaf_under(ca, replica.text("/status/podIP")) {
            Ok(leaf) => return Served { leaf, ca: ca.clone() },
            Err(error) => errors.push(error.to_string()),
        }
    }
    panic!("no CA of the caBundle vouches for {replica}: {errors:?}");
}

fn leaf_under(ca: &Certificate, address: &str) -> anyhow::Result<Certificate> {
    let mut roots = RootCertStore::empty();
    roots.add(ca.clone())?;
    let config = ClientConfig::builder_with_provider(holdfast_certs::crypto_provider().into())
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots)
        .with_no_client_auth();
    let mut tls = ClientConnection::new(Arc::new(config), format!("{NAME}.{NAME}.svc").try_into()?)?;
    let mut socket = TcpStream::connect((address, 8443))?;
    socket.set_read_timeout(Some(Duration::from_secs(10)))?;
    tls.complete_io(&mut socket)?;
    Ok(tls.peer_certificates().expect("a finished handshake")[0].clone())
}
