//! Waiting for conditions, and the runtime that the blocking API stands on.

use std::fmt::Display;
use std::sync::LazyLock;
use std::thread::sleep;
use std::time::{Duration, Instant};

use tokio::runtime::{Builder, Runtime};
use tokio_util::task::AbortOnDropHandle;

/// Only a failing test waits this long, so it can be far more than a loaded machine needs.
pub(crate) const PATIENCE: Duration = Duration::from_secs(120);
const SLOWEST_POLL: Duration = Duration::from_millis(250);

static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Builder::new_multi_thread().worker_threads(2).enable_all().build().expect("a runtime"));

pub(crate) fn block_on<T>(future: impl Future<Output = T>) -> T {
    RUNTIME.block_on(future)
}

/// Work that goes on in the background until this is dropped.
pub(crate) type Task = AbortOnDropHandle<()>;

pub(crate) fn background(future: impl Future<Output = ()> + Send + 'static) -> Task {
    AbortOnDropHandle::new(RUNTIME.spawn(future))
}

/// Polls until `look` answers `Ok`. Its `Err` says what it saw instead.
#[track_caller]
pub fn eventually<T>(what: &str, mut look: impl FnMut() -> Result<T, String>) -> T {
    let start = Instant::now();
    loop {
        match look() {
            Ok(found) => return found,
            Err(seen) if start.elapsed() > PATIENCE => {
                panic!("waited {PATIENCE:?} until {what}\nlast seen: {seen}")
            }
            Err(_) => sleep((start.elapsed() / 4).clamp(Duration::from_millis(20), SLOWEST_POLL)),
        }
    }
}

/// Polls for the whole `period`, to show that something does not happen.
#[track_caller]
pub fn holds_for(period: Duration, what: &str, mut look: impl FnMut() -> Result<(), String>) {
    let start = Instant::now();
    loop {
        if let Err(seen) = look() {
            panic!("expected for {period:?} that {what}\nseen after {:?}: {seen}", start.elapsed());
        }
        if start.elapsed() > period {
            return;
        }
        sleep(SLOWEST_POLL);
    }
}

/// Turns a condition into an answer for [`eventually`] or [`holds_for`].
pub fn require(condition: bool, seen: impl Display) -> Result<(), String> {
    if condition { Ok(()) } else { Err(seen.to_string()) }
}

/// A time as Kubernetes writes it, this far from now.
pub fn in_seconds(seconds: i64) -> String {
    let time = jiff::Timestamp::from_second(jiff::Timestamp::now().as_second() + seconds);
    time.expect("a time within the calendar").to_string()
}
