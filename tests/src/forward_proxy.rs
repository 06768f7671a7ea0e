//! A company's proxy, which speaks HTTP's `CONNECT` and SOCKS5, and leads only to the API server.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};

use crate::Cluster;
use crate::wait::{Task, background, block_on};

/// Serves until it is dropped.
pub struct ForwardProxy {
    pub address: SocketAddr,
    requests: Arc<Mutex<Vec<String>>>,
    _serve: Task,
}

impl ForwardProxy {
    pub fn to(cluster: &Cluster) -> Self {
        let listener = block_on(TcpListener::bind("127.0.0.1:0")).expect("a loopback port");
        let (address, upstream) = (listener.local_addr().expect("an address"), cluster.address);
        let requests = Arc::default();
        let seen = Arc::clone(&requests);
        let serve = background(async move {
            while let Ok((caller, _)) = listener.accept().await {
                tokio::spawn(tunnel(caller, upstream, Arc::clone(&seen)));
            }
        });
        Self { address, requests, _serve: serve }
    }

    /// The head of each `CONNECT`, or `SOCKS5`, since the last call.
    pub fn take_requests(&self) -> Vec<String> {
        std::mem::take(&mut self.requests.lock())
    }
}

async fn tunnel(
    mut caller: TcpStream,
    upstream: SocketAddr,
    seen: Arc<Mutex<Vec<String>>>,
) -> io::Result<()> {
    let first = caller.read_u8().await?;
    let (request, reply) = if first == 5 {
        let methods = caller.read_u8().await?;
        caller.read_exact(&mut vec![0; methods.into()]).await?;
        caller.write_all(&[5, 0]).await?;
        // Four bytes of header, an IPv4 address and a port.
        caller.read_exact(&mut [0; 10]).await?;
        ("SOCKS5".to_owned(), [5, 0, 0, 1, 0, 0, 0, 0, 0, 0].as_slice())
    } else {
        let mut head = char::from(first).to_string();
        while !head.ends_with("\r\n\r\n") {
            head.push(caller.read_u8().await?.into());
        }
        (head, b"HTTP/1.1 200 OK\r\n\r\n".as_slice())
    };
    seen.lock().push(request);
    caller.write_all(reply).await?;
    copy_bidirectional(&mut caller, &mut TcpStream::connect(upstream).await?).await.map(drop)
}
