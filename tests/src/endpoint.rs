//! The HTTP server that a simulated pod would run, on that pod's own loopback address.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream, ToSocketAddrs};
use std::sync::{Arc, Weak};
use std::thread;
use std::time::Duration;

use parking_lot::Mutex;
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::{ServerConfig, ServerConnection, StreamOwned};

use crate::{Object, eventually, require};

/// Serves until it is dropped.
pub struct Endpoint {
    pub address: SocketAddr,
    state: Arc<Mutex<State>>,
}

struct State {
    /// Given in turn, and the last one from then on. With none, a request is read and never answered.
    replies: Vec<String>,
    heads: Vec<String>,
}

impl Endpoint {
    /// Answers with whatever bytes it is given.
    pub fn at(address: impl ToSocketAddrs, replies: Vec<String>) -> Self {
        Self::start(address, replies, None)
    }

    pub fn reply(status: u16) -> String {
        format!("HTTP/1.1 {status} Status\r\nlocation: /elsewhere\r\ncontent-length: 0\r\n\r\n")
    }

    pub fn answering(pod: &Object, status: u16) -> Self {
        Self::at(first_port(pod), vec![Self::reply(status)])
    }

    pub fn silent(pod: &Object) -> Self {
        Self::at(first_port(pod), Vec::new())
    }

    /// With a certificate that nobody trusts, for another name.
    pub fn answering_over_tls(pod: &Object, status: u16) -> Self {
        let own = rcgen::generate_simple_self_signed(["pod.test".to_owned()]).expect("a certificate");
        let key = PrivatePkcs8KeyDer::from(own.signing_key.serialize_der());
        let config = ServerConfig::builder_with_provider(holdfast_certs::crypto_provider().into())
            .with_safe_default_protocol_versions()
            .and_then(|tls| tls.with_no_client_auth().with_single_cert(vec![own.cert.into()], key.into()));
        Self::start(first_port(pod), vec![Self::reply(status)], Some(Arc::new(config.expect("TLS settings"))))
    }

    fn start(address: impl ToSocketAddrs, replies: Vec<String>, tls: Option<Arc<ServerConfig>>) -> Self {
        let listener = TcpListener::bind(address).expect("a free port");
        let address = listener.local_addr().expect("an address");
        assert!(address.ip().is_loopback());
        listener.set_nonblocking(true).expect("a socket");
        let state = Arc::new(Mutex::new(State { replies, heads: Vec::new() }));
        let weak = Arc::downgrade(&state);
        thread::spawn(move || serve(&listener, tls.as_ref(), &weak));
        Self { address, state }
    }

    pub fn answer(&self, status: u16) {
        self.state.lock().replies = vec![Self::reply(status)];
    }

    /// The whole head of each request so far.
    pub fn heads(&self) -> Vec<String> {
        self.state.lock().heads.clone()
    }

    /// Each as `METHOD PATH`.
    pub fn requests(&self) -> Vec<String> {
        self.heads().iter().filter_map(|head| Some(head.split_once(" HTTP/1.1")?.0.to_owned())).collect()
    }

    /// Each as `PATH REASON`, with the reason that Holdfast gave.
    pub fn calls(&self) -> Vec<String> {
        let call = |head: &String| {
            let path = head.split(' ').nth(1).unwrap_or_default();
            let reason = head.lines().find_map(|line| line.strip_prefix("holdfast-reason: "));
            format!("{path} {}", reason.unwrap_or_default())
        };
        self.heads().iter().map(call).collect()
    }

    #[track_caller]
    pub fn wait_for_more_requests(&self, count: usize) {
        let wanted = self.requests().len() + count;
        eventually(&format!("the pod has had {wanted} requests"), || {
            let requests = self.requests();
            require(requests.len() >= wanted, format_args!("{requests:?}"))
        });
    }
}

fn first_port(pod: &Object) -> String {
    format!("{}:{}", pod.text("/status/podIP"), pod["spec"]["containers"][0]["ports"][0]["containerPort"])
}

fn serve(listener: &TcpListener, tls: Option<&Arc<ServerConfig>>, state: &Weak<Mutex<State>>) {
    let mut kept_open = Vec::new();
    while let Some(state) = state.upgrade() {
        match listener.accept() {
            // A caller that hangs up early asks again.
            Ok((stream, _)) => kept_open
                .extend(converse(stream, tls, &state).ok().filter(|_| state.lock().replies.is_empty())),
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
    head.first().ok_or(io::ErrorKind::UnexpectedEof)?;
    let reply = {
        let mut state = state.lock();
        let reply = state.replies.get(state.heads.len()).or(state.replies.last()).cloned();
        state.heads.push(head.join("\n"));
        reply
    };
    stream.write_all(reply.unwrap_or_default().as_bytes())?;
    stream.flush()
}
