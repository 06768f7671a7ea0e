//! Another project's admission webhook, on loopback.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::sync::{Arc, Weak};
use std::thread;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use serde_json::{Value, json};

use crate::kind::{MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS};
use crate::{Kind, Object, User};

/// It sees the pods of its user's namespace, until it is dropped.
pub struct OtherWebhook {
    user: User,
    configuration: Object,
    _server: Arc<Server>,
}

struct Server {
    tls: Arc<ServerConfig>,
    /// Takes a review's request, and gives its response without the uid.
    respond: Box<dyn Fn(&Value) -> Value + Send + Sync>,
}

impl OtherWebhook {
    /// Patches each new pod. The API server calls mutating webhooks in the order of their configurations' names.
    pub fn mutating(
        user: &User,
        name: &str,
        patch: impl Fn(&Value) -> Value + Send + Sync + 'static,
    ) -> Self {
        Self::start(user, MUTATING_WEBHOOKS, name, "CREATE", "pods", move |request| {
            let patch = BASE64_STANDARD.encode(patch(&request["object"]).to_string());
            json!({"allowed": true, "patchType": "JSONPatch", "patch": patch})
        })
    }

    /// Refuses each pod's deletion for which `refuses` holds, as "frozen".
    pub fn refusing_deletes(
        user: &User,
        name: &str,
        refuses: impl Fn(&Value) -> bool + Send + Sync + 'static,
    ) -> Self {
        Self::start(user, VALIDATING_WEBHOOKS, name, "DELETE", "pods", move |request| {
            verdict(refuses(request))
        })
    }

    /// The same for evictions.
    pub fn refusing_evictions(
        user: &User,
        name: &str,
        refuses: impl Fn(&Value) -> bool + Send + Sync + 'static,
    ) -> Self {
        Self::start(user, VALIDATING_WEBHOOKS, name, "CREATE", "pods/eviction", move |request| {
            verdict(refuses(request))
        })
    }

    fn start(
        user: &User,
        kind: Kind,
        name: &str,
        operation: &str,
        resource: &str,
        respond: impl Fn(&Value) -> Value + Send + Sync + 'static,
    ) -> Self {
        let own =
            rcgen::generate_simple_self_signed([Ipv4Addr::LOCALHOST.to_string()]).expect("a certificate");
        let (authority, key) = (own.cert.pem(), PrivatePkcs8KeyDer::from(own.signing_key.serialize_der()));
        let tls = ServerConfig::builder_with_provider(holdfast_certs::crypto_provider().into())
            .with_safe_default_protocol_versions()
            .and_then(|tls| tls.with_no_client_auth().with_single_cert(vec![own.cert.into()], key.into()));
        let server =
            Arc::new(Server { tls: Arc::new(tls.expect("TLS settings")), respond: Box::new(respond) });

        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).expect("a free port");
        listener.set_nonblocking(true).expect("a socket");
        let url = format!("https://{}/", listener.local_addr().expect("an address"));
        let weak = Arc::downgrade(&server);
        thread::spawn(move || serve(&listener, &weak));

        let entry = json!({
            "name": "other.example.test", "admissionReviewVersions": ["v1"], "sideEffects": "None",
            "clientConfig": {"url": url, "caBundle": BASE64_STANDARD.encode(authority)},
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": user.namespace()}},
            "rules": [{"operations": [operation], "apiGroups": [""], "apiVersions": ["v1"], "resources": [resource]}],
        });
        let configuration = user.create(&Object::new(kind, name).with(json!({"webhooks": [entry]})));
        Self { user: user.clone(), configuration, _server: server }
    }
}

impl Drop for OtherWebhook {
    fn drop(&mut self) {
        let _ = self.user.try_delete(&self.configuration);
    }
}

fn verdict(is_refused: bool) -> Value {
    json!({"allowed": !is_refused, "status": {"code": 403, "message": "frozen"}})
}

fn serve(listener: &TcpListener, server: &Weak<Server>) {
    while let Some(server) = server.upgrade() {
        match listener.accept() {
            Ok((stream, _)) => _ = thread::spawn(move || answer(stream, &server)),
            Err(_) => thread::sleep(Duration::from_millis(10)),
        }
    }
}

fn answer(tcp: TcpStream, server: &Server) -> io::Result<()> {
    let session = ServerConnection::new(Arc::clone(&server.tls)).map_err(io::Error::other)?;
    let mut stream = BufReader::new(StreamOwned::new(session, tcp));
    let head = (&mut stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let length = head.filter_map(|line| line.strip_prefix("Content-Length: ")?.parse().ok()).last();
    let mut body = vec![0; length.unwrap_or_default()];
    stream.read_exact(&mut body)?;

    let request = serde_json::from_slice::<Value>(&body)?["request"].take();
    let mut response = (server.respond)(&request);
    response["uid"] = request["uid"].clone();
    let review =
        json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response});
    let (review, stream) = (review.to_string(), stream.get_mut());
    let headers =
        format!("content-type: application/json\r\ncontent-length: {}\r\nconnection: close", review.len());
    write!(stream, "HTTP/1.1 200 OK\r\n{headers}\r\n\r\n{review}")?;
    stream.flush()
}
