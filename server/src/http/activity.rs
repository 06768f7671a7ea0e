//! What a connection is doing, which decides when it times out and whether it gives way to another.
//!
//! hyper's own header timeout also runs while a connection is idle, so it cannot be both short and
//! longer than the API server's idle timeout. It also costs a timer for each request.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use ::http::{Request, StatusCode, Version};
use bytes::Bytes;
use hyper::body::{Body, Frame, Incoming, SizeHint};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until};

use super::Limits;

pub(super) struct Activity {
    state: Mutex<State>,
    first_http2_request: Notify,
}

struct State {
    /// Requests with no answer yet.
    requests: usize,
    /// Those of them whose body is still being read.
    bodies: usize,
    /// When the connection was opened or last answered.
    since: Instant,
    head_started: Option<Instant>,
    last_status: Option<StatusCode>,
    http2: bool,
}

/// A connection on which the next move is the peer's.
#[derive(Clone, Copy)]
pub(super) struct Waiting {
    pub(crate) since: Instant,
    pub(crate) ever_answered: bool,
}

pub(super) enum Timeout {
    Idle,
    Header,
}

impl Activity {
    pub(super) fn new() -> Arc<Self> {
        let since = Instant::now();
        let state =
            State { requests: 0, bodies: 0, since, head_started: None, last_status: None, http2: false };
        Arc::new(Self { state: Mutex::new(state), first_http2_request: Notify::new() })
    }

    pub(super) fn bytes_arrived(&self) {
        let mut state = self.state.lock();
        // Between HTTP/2 requests come pings and window updates, which start nothing.
        if state.requests == 0 && !state.http2 {
            state.head_started.get_or_insert_with(Instant::now);
        }
    }

    pub(super) fn begin(self: &Arc<Self>, request: Request<Incoming>) -> (Request<TrackedBody>, InFlight) {
        let mut state = self.state.lock();
        state.requests += 1;
        state.bodies += 1;
        state.head_started = None;
        if request.version() == Version::HTTP_2 && !state.http2 {
            state.http2 = true;
            self.first_http2_request.notify_one();
        }
        let request = request.map(|body| TrackedBody { body, activity: self.clone() });
        (request, InFlight { activity: self.clone(), status: None })
    }

    pub(super) fn last_status(&self) -> Option<StatusCode> {
        self.state.lock().last_status
    }

    /// `None` while an answer is being made.
    pub(super) fn waiting(&self) -> Option<Waiting> {
        let state = self.state.lock();
        let waiting = Waiting { since: state.since, ever_answered: state.last_status.is_some() };
        (state.requests <= state.bodies).then_some(waiting)
    }

    pub(super) async fn carried_http2(&self) {
        self.first_http2_request.notified().await;
    }

    /// Looks at the state now and then, so that no request has to move a timer.
    pub(super) async fn timed_out(&self, limits: &Limits) -> Timeout {
        loop {
            let now = Instant::now();
            let next_look = now + limits.header_timeout.min(limits.idle_timeout);
            let deadline = self.deadline(limits);
            match deadline {
                Some((at, timeout)) if at <= now => return timeout,
                Some((at, _)) => sleep_until(at.min(next_look)).await,
                None => sleep_until(next_look).await,
            }
        }
    }

    fn deadline(&self, limits: &Limits) -> Option<(Instant, Timeout)> {
        let state = self.state.lock();
        (state.requests == 0).then(|| match state.head_started {
            Some(started) => (started + limits.header_timeout, Timeout::Header),
            None => (state.since + limits.idle_timeout, Timeout::Idle),
        })
    }
}

/// A request, until it is answered or its caller leaves.
pub(super) struct InFlight {
    activity: Arc<Activity>,
    status: Option<StatusCode>,
}

impl InFlight {
    pub(super) fn answered(mut self, status: StatusCode) {
        self.status = Some(status);
    }
}

impl Drop for InFlight {
    fn drop(&mut self) {
        let mut state = self.activity.state.lock();
        state.requests -= 1;
        state.since = Instant::now();
        state.last_status = self.status.or(state.last_status);
    }
}

/// A request's body. Its handler drops it once it has read all that it wants.
pub(super) struct TrackedBody {
    body: Incoming,
    activity: Arc<Activity>,
}

impl Body for TrackedBody {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        Pin::new(&mut self.body).poll_frame(cx)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

impl Drop for TrackedBody {
    fn drop(&mut self) {
        self.activity.state.lock().bodies -= 1;
    }
}
