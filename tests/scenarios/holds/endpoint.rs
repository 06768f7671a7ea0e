//! The HTTP server that a simulated pod would run, on that pod's own loopback address.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Weak};
use std::thread;

use parking_lot::Mutex;
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::{ServerConfig, ServerConnection, StreamOwned};

use super::*;

/// Moves a DaemonSet's first port to a number that nothing else on this machine uses.
pub(super) fn on_free_port(s: &Scenario, mut set: Object) -> Object {
    set.0["spec"]["template"]["spec"]["containers"][0]["ports"][0]["containerPort"] =
        s.cluster().sandbox().reserve_port().port().into();
    set
}

/// Serves a pod's first port until it is dropped.
pub(super) struct Endpoint(Arc<Mutex<State>>);

struct State {
    /// With none, a request is read and never answered.
    status: Option<u16>,
    requests: Vec<String>,
}

impl Endpoint {
    pub(super) fn answering(pod: &Object, status: u16) -> Self {
        Self::start(pod, Some(status), None)
    }

    pub(super) fn silent(pod: &Object) -> Self {
        Self::start(pod, None, None)
    }

    /// With a certificate that nobody trusts, for another name.
    pub(super) fn answering_over_tls(pod: &Object, status: u16) -> Self {
        let own = rcgen::generate_simple_self_signed(["pod.test".to_owned()]).expect("a certificate");
        let key = PrivatePkcs8KeyDer::from(own.signing_key.serialize_der());
        let config = ServerConfig::builder_with_provider(holdfast_certs::crypto_provider().into())
            .with_safe_default_protocol_versions()
            .and_then(|tls| tls.with_no_client_auth().with_single_cert(vec![own.cert.into()], key.into()));
        Self::start(pod, Some(status), Some(Arc::new(config.expect("TLS settings"))))
    }

    fn start(pod: &Object, status: Option<u16>, tls: Option<Arc<ServerConfig>>) -> Self {
        let port = &pod["spec"]["containers"][0]["ports"][0]["containerPort"];
        let listener = TcpListener::bind(format!("{}:{port}", pod.text("/status/podIP"))).expect("its port");
        listener.set_nonblocking(true).expect("a socket");
        let state = Arc::new(Mutex::new(State { status, requests: Vec::new() }));
        let weak = Arc::downgrade(&state);
        thread::spawn(move || serve(&listener, tls.as_ref(), &weak));
        Self(state)
    }

    pub(super) fn answer(&self, status: u16) {
        self.0.lock().status = Some(status);
    }

    /// Each as `METHOD PATH`.
    pub(super) fn requests(&self) -> Vec<String> {
        self.0.lock().requests.clone()
    }

    #[track_caller]
    pub(super) fn wait_for_more_requests(&self, count: usize) {
        let wanted = self.requests().len() + count;
        eventually(&format!("the pod has had {wanted} requests"), || {
            let requests = self.requests();
            require(requests.len() >= wanted, format_args!("{requests:?}"))
        });
    }
}

fn serve(listener: &TcpListener, tls: Option<&Arc<ServerConfig>>, state: &Weak<Mutex<State>>) {
    let mut kept_open = Vec::new();
    while let Some(state) = state.upgrade() {
        match listener.accept() {
            // A caller that hangs up early asks again.
            Ok((stream, _)) => kept_open.extend(converse(stream, tls, &state)),
            Err(_) => thread::sleep(Duration::from_millis(25)),
        }
    }
}

fn converse(
    mut tcp: TcpStream,
    tls: Option<&Arc<ServerConfig>>,
    state: &Mutex<State>,
) -> io::Result<TcpStream> {
    match tls {
        Some(tls) => {
            let session = ServerConnection::new(Arc::clone(tls)).map_err(io::Error::other)?;
            exchange(StreamOwned::new(session, &mut tcp), state)?;
        }
        None => exchange(&mut tcp, state)?,
    }
    Ok(tcp)
}

fn exchange(mut stream: impl Read + Write, state: &Mutex<State>) -> io::Result<()> {
    let lines = BufReader::new(&mut stream).lines().map_while(Result::ok);
    let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    let request = head.first().ok_or(io::ErrorKind::UnexpectedEof)?;
    let mut state = state.lock();
    state.requests.push(request.trim_end_matches(" HTTP/1.1").to_owned());
    if let Some(status) = state.status {
        write!(stream, "HTTP/1.1 {status} Status\r\nlocation: /elsewhere\r\ncontent-length: 0\r\n\r\n")?;
    }
    stream.flush()
}
