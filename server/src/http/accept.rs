//! The accept loop, and who gives way when the listener is full.

use std::collections::HashMap;
use std::io::ErrorKind;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use tokio::net::{TcpListener, TcpStream};
use tokio::task::{AbortHandle, Id, JoinError, JoinSet};
use tokio::time::{sleep, timeout};
use tracing::warn;

use super::activity::{Activity, Waiting};
use super::connection::Endpoint;
use super::rejection::Cause;

const FIRST_BACKOFF: Duration = Duration::from_millis(5);
const LONGEST_BACKOFF: Duration = Duration::from_secs(1);

pub(super) async fn run(listener: TcpListener, endpoint: Arc<Endpoint>) {
    let mut connections = Connections { endpoint: &endpoint, tasks: JoinSet::new(), open: HashMap::new() };
    endpoint.stop.closing.run_until_cancelled(connections.accept_from(&listener)).await;
    drop(listener);

    let finished = async { while connections.tasks.join_next().await.is_some() {} };
    if timeout(endpoint.shared.limits.shutdown_timeout, finished).await.is_err() {
        warn!(connections = connections.tasks.len(), "closing connections that did not finish in time");
        connections.tasks.shutdown().await;
    }
}

struct Connections<'a> {
    endpoint: &'a Arc<Endpoint>,
    tasks: JoinSet<()>,
    open: HashMap<Id, (Arc<Activity>, AbortHandle)>,
}

impl Connections<'_> {
    async fn accept_from(&mut self, listener: &TcpListener) {
        let mut backoff = FIRST_BACKOFF;
        loop {
            let accepted = tokio::select! {
                biased;
                Some(ended) = self.tasks.join_next_with_id() => {
                    self.open.remove(&ended.as_ref().map_or_else(JoinError::id, |(id, ())| *id));
                    continue;
                }
                accepted = listener.accept() => accepted,
            };
            match accepted {
                Ok((tcp, peer)) => {
                    backoff = FIRST_BACKOFF;
                    self.admit(tcp, peer);
                }
                Err(error)
                    if matches!(error.kind(), ErrorKind::ConnectionAborted | ErrorKind::ConnectionReset) => {}
                Err(error) => {
                    if backoff == FIRST_BACKOFF {
                        warn!(%error, "cannot accept connections; retrying");
                    }
                    // The usual cause is a limit on open files that is lower than the cap.
                    self.evict();
                    sleep(backoff).await;
                    backoff = LONGEST_BACKOFF.min(2 * backoff);
                }
            }
        }
    }

    fn admit(&mut self, tcp: TcpStream, peer: SocketAddr) {
        if self.open.len() >= self.endpoint.shared.limits.connections && !self.evict() {
            return self.endpoint.shared.rejections.count(Cause::ConnectionLimit);
        }
        let activity = Activity::new();
        let task = self.tasks.spawn(self.endpoint.clone().serve(tcp, peer, activity.clone()));
        self.open.insert(task.id(), (activity, task));
    }

    /// Closes one connection that waits for its peer, if there is one.
    fn evict(&mut self) -> bool {
        let waiting = self.open.iter().filter_map(|(id, (activity, _))| Some((*id, activity.waiting()?)));
        let Some((_, task)) = victim(waiting).and_then(|id| self.open.remove(&id)) else {
            return false;
        };
        task.abort();
        self.endpoint.shared.rejections.count(Cause::ConnectionEvicted);
        true
    }
}

/// The longest waiting of the larger group: those that have had an answer, or those that have not.
/// So a flood of silent connections spares the API server's pool, and a crowd of idle ones spares its
/// handshakes.
fn victim<T>(waiting: impl Iterator<Item = (T, Waiting)>) -> Option<T> {
    let (answered, new): (Vec<_>, Vec<_>) = waiting.partition(|(_, waiting)| waiting.ever_answered);
    let larger = if answered.len() > new.len() { answered } else { new };
    larger.into_iter().min_by_key(|(_, waiting)| waiting.since).map(|(id, _)| id)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_oldest_of_the_larger_group_gives_way() {
        let start = tokio::time::Instant::now();
        // Whether each has had an answer, oldest first.
        let cases: [(&[bool], _); 4] = [
            (&[], None),
            (&[true, false, false], Some(1)),
            (&[false, true, true], Some(1)),
            (&[true, false], Some(1)),
        ];
        for (connections, expected) in cases {
            let waiting = (0..).zip(connections).map(|(age, &ever_answered)| {
                (age, Waiting { since: start + Duration::from_secs(age), ever_answered })
            });
            assert_eq!(victim(waiting), expected, "{connections:?}");
        }
    }
}
