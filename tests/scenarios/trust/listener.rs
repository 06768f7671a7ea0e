//! A loopback server that answers with whatever bytes a test gives it.

use std::io::{BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpListener, TcpStream, ToSocketAddrs};
use std::sync::{Arc, Weak};
use std::thread;
use std::time::Duration;

use parking_lot::Mutex;

pub(crate) const OK: &str = "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n";

pub(crate) struct Listener {
    pub(crate) address: SocketAddr,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Listener {
    /// Gives the replies in turn, and the last one from then on, until it is dropped.
    pub(crate) fn start(address: impl ToSocketAddrs, replies: Vec<String>) -> Self {
        let listener = TcpListener::bind(address).unwrap();
        let this = Self { address: listener.local_addr().unwrap(), requests: Arc::default() };
        assert!(this.address.ip().is_loopback());
        listener.set_nonblocking(true).unwrap();
        let requests = Arc::downgrade(&this.requests);
        thread::spawn(move || serve(&listener, &replies, &requests));
        this
    }

    /// The head of each request so far.
    pub(crate) fn requests(&self) -> Vec<String> {
        self.requests.lock().clone()
    }
}

fn serve(listener: &TcpListener, replies: &[String], requests: &Weak<Mutex<Vec<String>>>) {
    while let Some(requests) = requests.upgrade() {
        let Ok((mut stream, _)) = listener.accept() else {
            thread::sleep(Duration::from_millis(20));
            continue;
        };
        let head = read_head(&stream);
        let reply = &replies[requests.lock().len().min(replies.len() - 1)];
        requests.lock().push(head);
        // The caller may hang up on a reply that it will not read.
        _ = stream.write_all(reply.as_bytes());
    }
}

fn read_head(stream: &TcpStream) -> String {
    let lines = BufReader::new(stream).lines().map_while(Result::ok);
    lines.take_while(|line| !line.is_empty()).collect::<Vec<_>>().join("\n")
}
