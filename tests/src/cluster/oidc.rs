//! An OpenID Connect provider that the API server trusts.

use std::sync::Arc;

use axum::Router;
use axum::routing::{get, post};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use ring::rand::SystemRandom;
use ring::signature::{ECDSA_P256_SHA256_FIXED_SIGNING as ES256, EcdsaKeyPair, KeyPair};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::{Value, json};
use tokio::net::TcpListener;

use crate::sandbox::Sandbox;
use crate::wait::{Task, background, block_on};

const CLIENT: &str = "kubernetes";

/// Its certificate is the cluster's `server.crt`. A refresh token is the name of its user.
pub struct OidcProvider {
    signer: Arc<Signer>,
    _serve: Task,
}

struct Signer {
    url: String,
    key: EcdsaKeyPair,
}

impl OidcProvider {
    pub(super) fn start(sandbox: &Sandbox) -> anyhow::Result<Self> {
        let listener = block_on(TcpListener::bind("127.0.0.1:0"))?;
        let key = EcdsaKeyPair::generate_pkcs8(&ES256, &SystemRandom::new()).expect("a new key");
        let key = EcdsaKeyPair::from_pkcs8(&ES256, key.as_ref(), &SystemRandom::new()).expect("a P-256 key");
        let signer = Arc::new(Signer { url: format!("https://{}", listener.local_addr()?), key });
        let tls = rustls::ServerConfig::builder_with_provider(holdfast_certs::crypto_provider().into())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(
                vec![CertificateDer::from_pem_slice(sandbox.read("server.crt").as_bytes())?],
                PrivateKeyDer::from_pem_slice(sandbox.read("server.key").as_bytes())?,
            )?;
        let (tls, service) =
            (tokio_rustls::TlsAcceptor::from(Arc::new(tls)), TowerToHyperService::new(routes(&signer)));
        let serve = background(async move {
            while let Ok((tcp, _)) = listener.accept().await {
                if let Ok(stream) = tls.accept(tcp).await {
                    let http = hyper::server::conn::http1::Builder::new();
                    tokio::spawn(http.serve_connection(TokioIo::new(stream), service.clone()));
                }
            }
        });
        Ok(Self { signer, _serve: serve })
    }

    pub(super) fn api_server_flags(&self, sandbox: &Sandbox) -> Vec<String> {
        let ca = sandbox.path("ca.crt");
        let flags = [
            ("issuer-url", &*self.signer.url),
            ("client-id", CLIENT),
            ("ca-file", &ca),
            ("signing-algs", "ES256"),
            ("username-prefix", "-"),
        ];
        flags.map(|(flag, value)| format!("--oidc-{flag}={value}")).into()
    }

    /// The `auth-provider` of a kubeconfig's user, whose token expires this many seconds from now.
    pub fn login(&self, user: &str, seconds: i64) -> Value {
        let token = self.signer.token(user, seconds);
        let config = json!({"idp-issuer-url": self.signer.url, "client-id": CLIENT, "id-token": token, "refresh-token": user});
        json!({"name": "oidc", "config": config})
    }
}

impl Signer {
    fn token(&self, user: &str, seconds: i64) -> String {
        let expiry = jiff::Timestamp::now().as_second() + seconds;
        let claims = json!({"iss": self.url, "aud": CLIENT, "sub": user, "exp": expiry});
        let signed = [json!({"alg": "ES256"}), claims].map(|part| encode(part.to_string())).join(".");
        let signature = self.key.sign(&SystemRandom::new(), signed.as_bytes()).expect("a signature");
        format!("{signed}.{}", encode(signature))
    }
}

fn routes(signer: &Arc<Signer>) -> Router {
    let reply = |body: Value| std::future::ready(([("content-type", "application/json")], body.to_string()));
    let (url, signer) = (&signer.url, Arc::clone(signer));
    let discovery =
        json!({"issuer": url, "jwks_uri": format!("{url}/keys"), "token_endpoint": format!("{url}/token")});
    let (x, y) = signer.key.public_key().as_ref()[1..].split_at(32);
    let keys = json!({"keys": [{"kty": "EC", "crv": "P-256", "x": encode(x), "y": encode(y)}]});
    let renew = move |form: String| {
        let user = form.split('&').find_map(|field| field.strip_prefix("refresh_token=")).unwrap_or_default();
        reply(json!({"access_token": "unused", "token_type": "Bearer", "id_token": signer.token(user, 3600)}))
    };
    Router::new()
        .route("/.well-known/openid-configuration", get(move || reply(discovery.clone())))
        .route("/keys", get(move || reply(keys.clone())))
        .route("/token", post(renew))
}

fn encode(bytes: impl AsRef<[u8]>) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(bytes)
}
