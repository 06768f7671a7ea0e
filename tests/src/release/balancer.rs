//! Stands in for the chart's Service: each new connection goes to the next ready replica.

use std::net::SocketAddr;
use std::time::Duration;

use tokio::io::copy_bidirectional;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::replica::Ports;
use crate::wait::{Task, background, block_on};

#[derive(Clone, Copy)]
pub(super) enum Mode {
    ToReadyReplicas,
    ToAnyReplica,
    /// It accepts connections, and never answers.
    Silent,
}

pub(super) struct Balancer {
    pub(super) address: SocketAddr,
    mode: watch::Sender<Mode>,
    _accept: Task,
}

impl Balancer {
    pub(super) fn start(mut replicas: Vec<Ports>) -> Self {
        let listener = block_on(TcpListener::bind("127.0.0.1:0")).expect("a loopback port");
        let address = listener.local_addr().expect("an address");
        let (mode, modes) = watch::channel(Mode::ToReadyReplicas);
        let accept = background(async move {
            let mut connections = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                while connections.try_join_next().is_some() {}
                let next = replicas.len().min(1);
                replicas.rotate_left(next);
                connections.spawn(serve(client, replicas.clone(), modes.clone()));
            }
        });
        Self { address, mode, _accept: accept }
    }

    /// Also closes the open connections.
    pub(super) fn set_mode(&self, mode: Mode) {
        self.mode.send_replace(mode);
    }
}

async fn serve(mut client: TcpStream, replicas: Vec<Ports>, mut modes: watch::Receiver<Mode>) {
    let mode = *modes.borrow_and_update();
    tokio::select! {
        _ = modes.changed() => {}
        _ = forward(&mut client, &replicas, mode) => {}
    }
}

async fn forward(client: &mut TcpStream, replicas: &[Ports], mode: Mode) -> Option<()> {
    let address = match mode {
        Mode::ToReadyReplicas => first_ready(replicas).await?,
        Mode::ToAnyReplica => replicas.first()?.webhook,
        Mode::Silent => std::future::pending().await,
    };
    let mut replica = TcpStream::connect(address).await.ok()?;
    client.set_nodelay(true).and(replica.set_nodelay(true)).ok()?;
    copy_bidirectional(client, &mut replica).await.ok().map(drop)
}

/// Asking at each connection costs less than polling, and is never out of date. A paused replica is passed
/// over quickly; the later rounds are for a machine so busy that all of them are slow.
async fn first_ready(replicas: &[Ports]) -> Option<SocketAddr> {
    for patience in [Duration::from_millis(500), Duration::from_secs(5), Duration::from_secs(30)] {
        for replica in replicas {
            if timeout(patience, replica.is_ready()).await == Ok(true) {
                return Some(replica.webhook);
            }
        }
    }
    None
}
