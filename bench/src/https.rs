//! The least that serves an axum router over HTTPS/1.1.

use std::sync::Arc;

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;

pub fn acceptor(cert_file: &str, key_file: &str) -> anyhow::Result<TlsAcceptor> {
    let chain = vec![CertificateDer::from_pem_file(cert_file)?];
    let key = PrivateKeyDer::from_pem_file(key_file)?;
    let builder = ServerConfig::builder_with_provider(holdfast_certs::crypto_provider().into());
    Ok(Arc::new(
        builder.with_safe_default_protocol_versions()?.with_no_client_auth().with_single_cert(chain, key)?,
    )
    .into())
}

pub async fn serve(listener: TcpListener, tls: TlsAcceptor, router: Router) -> anyhow::Result<()> {
    // Turns handlers into routes now, which axum would otherwise do again for each request.
    let service = TowerToHyperService::new(router.with_state(()));
    loop {
        let (tcp, _) = listener.accept().await?;
        let (tls, service) = (tls.clone(), service.clone());
        tokio::spawn(async move {
            tcp.set_nodelay(true)?;
            let stream = TokioIo::new(tls.accept(tcp).await?);
            anyhow::Ok(http1::Builder::new().serve_connection(stream, service).await?)
        });
    }
}
