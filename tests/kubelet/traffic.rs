//! Continuous requests.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use holdfast_tests::{Object, User};

use crate::site::guarded;

const CALLERS: usize = 4;
const PAUSE: Duration = Duration::from_millis(20);

/// Callers that repeat a call, and count each failure. Dropping this stops them.
pub(crate) struct Traffic {
    shared: Arc<Shared>,
    callers: Vec<JoinHandle<Vec<String>>>,
}

#[derive(Default)]
struct Shared {
    calls: AtomicUsize,
    is_over: AtomicBool,
}

impl Traffic {
    /// Callers that keep trying to delete a protected pod. Any answer but Holdfast's refusal is a failed call.
    pub(crate) fn start(user: &User, pod: &Object) -> Self {
        let (user, pod) = (user.clone(), pod.clone());
        Self::of(std::iter::repeat_n(move || guarded(&user.try_delete(&pod)), CALLERS), PAUSE)
    }

    /// One caller for each of `calls`.
    pub(crate) fn of<C>(calls: impl IntoIterator<Item = C>, pause: Duration) -> Self
    where
        C: Fn() -> Result<(), String> + Send + 'static,
    {
        let (shared, start) = (Arc::<Shared>::default(), Instant::now());
        let caller = |call: C| {
            let shared = Arc::clone(&shared);
            thread::spawn(move || {
                let mut failures = Vec::new();
                while !shared.is_over.load(Relaxed) {
                    failures.extend(call().err().map(|seen| format!("after {:?}: {seen}", start.elapsed())));
                    shared.calls.fetch_add(1, Relaxed);
                    thread::sleep(pause);
                }
                failures
            })
        };
        let callers = calls.into_iter().map(caller).collect();
        Self { shared, callers }
    }

    /// Runs one stage of a test, and reports how many calls it met.
    pub(crate) fn during(&self, stage: &str, work: impl FnOnce()) {
        let (before, start) = (self.shared.calls.load(Relaxed), Instant::now());
        work();
        let calls = self.shared.calls.load(Relaxed) - before;
        println!("{calls} calls in {:.0?} during {stage}", start.elapsed());
        assert!(calls >= 100, "that is too few to show anything");
    }

    #[track_caller]
    pub(crate) fn assert_no_call_failed(mut self) {
        self.shared.is_over.store(true, Relaxed);
        let failures: Vec<_> =
            self.callers.drain(..).flat_map(|caller| caller.join().expect("a caller")).collect();
        println!("{} of {} calls failed", failures.len(), self.shared.calls.load(Relaxed));
        assert!(failures.is_empty(), "among them: {:#?}", &failures[..failures.len().min(10)]);
    }
}

impl Drop for Traffic {
    fn drop(&mut self) {
        self.shared.is_over.store(true, Relaxed);
    }
}
