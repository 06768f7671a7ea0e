//! Reads request bodies within one budget of memory.

use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use axum::body::{Body, HttpBody};
use bytes::Bytes;
use futures::FutureExt;
use http_body_util::BodyExt;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, sleep_until};

use super::{Limits, Rejection};

const ROOM_CHECK_INTERVAL: Duration = Duration::from_millis(10);

pub(super) struct Budget {
    free: AtomicUsize,
    /// Tells slow bodies that another one needs their memory.
    crowded: Notify,
}

impl Budget {
    pub(super) fn new(bytes: usize) -> Self {
        Self { free: AtomicUsize::new(bytes), crowded: Notify::new() }
    }
}

/// One body's part of the [`Budget`].
struct Share {
    budget: Arc<Budget>,
    bytes: usize,
}

impl Share {
    fn try_grow_to(&mut self, bytes: usize) -> bool {
        let more = bytes.saturating_sub(self.bytes);
        let granted = self.budget.free.fetch_update(Relaxed, Relaxed, |free| free.checked_sub(more)).is_ok();
        if granted {
            self.bytes += more;
        }
        granted
    }

    /// Waits only for as long as it takes stalled bodies to give way.
    async fn grow_to(&mut self, bytes: usize, clock: &mut Clock<'_>) -> Result<(), Rejection> {
        while !self.try_grow_to(bytes) {
            if clock.started().elapsed() > 2 * clock.limits.crowded_body_timeout {
                return Err(Rejection::Overloaded);
            }
            self.budget.crowded.notify_waiters();
            sleep(ROOM_CHECK_INTERVAL).await;
        }
        Ok(())
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.budget.free.fetch_add(self.bytes, Relaxed);
    }
}

/// A whole body, which counts against the budget until it is dropped.
pub(crate) struct HeldBody {
    bytes: Bytes,
    _share: Share,
}

impl Deref for HeldBody {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes
    }
}

/// Starts at a body's first wait. Most bodies arrive with their headers, and never touch a timer.
struct Clock<'a> {
    limits: &'a Limits,
    started: Option<Instant>,
}

impl Clock<'_> {
    fn started(&mut self) -> Instant {
        *self.started.get_or_insert_with(Instant::now)
    }

    async fn run_out(&mut self, budget: &Budget) {
        let started = self.started();
        let crowded_out = async {
            loop {
                budget.crowded.notified().await;
                if started.elapsed() >= self.limits.crowded_body_timeout {
                    break;
                }
            }
        };
        tokio::select! {
            () = sleep_until(started + self.limits.body_timeout) => {}
            () = crowded_out => {}
        }
    }
}

pub(super) async fn read(
    mut body: Body,
    limits: &Limits,
    budget: &Arc<Budget>,
) -> Result<HeldBody, Rejection> {
    let too_large = Rejection::TooLarge { limit: limits.body_bytes };
    let announced = body.size_hint().exact().map(|bytes| usize::try_from(bytes).unwrap_or(usize::MAX));
    let most = announced.unwrap_or(limits.body_bytes);
    if most > limits.body_bytes {
        return Err(too_large);
    }

    let mut share = Share { budget: budget.clone(), bytes: 0 };
    let mut clock = Clock { limits, started: None };
    let mut joined = Vec::new();
    while let Some(chunk) = next_chunk(&mut body, &mut clock, budget).await? {
        let length = joined.len() + chunk.len();
        if length > most {
            return Err(too_large);
        }
        if joined.is_empty() && announced == Some(length) {
            share.grow_to(length, &mut clock).await?;
            return Ok(HeldBody { bytes: chunk, _share: share });
        }
        if length > joined.capacity() {
            // Growth follows what has arrived, never what was announced: announcing costs a caller nothing.
            let capacity = most.min(2 * length);
            share.grow_to(capacity, &mut clock).await?;
            joined.reserve_exact(capacity - joined.len());
        }
        joined.extend_from_slice(&chunk);
    }
    Ok(HeldBody { bytes: joined.into(), _share: share })
}

async fn next_chunk(
    body: &mut Body,
    clock: &mut Clock<'_>,
    budget: &Budget,
) -> Result<Option<Bytes>, Rejection> {
    if body.is_end_stream() {
        return Ok(None);
    }
    let frame = match body.frame().now_or_never() {
        Some(frame) => frame,
        None => tokio::select! {
            biased;
            frame = body.frame() => frame,
            () = clock.run_out(budget) => return Err(Rejection::TooSlow),
        },
    };
    // A frame that is not data holds the trailers, which end the body.
    Ok(frame.transpose().map_err(|_| Rejection::Broken)?.and_then(|frame| frame.into_data().ok()))
}
