//! Continuous fail-closed requests.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use holdfast_tests::{Object, User};

use crate::site::guarded;

const CALLERS: usize = 4;
const PAUSE: Duration = Duration::from_millis(20);

/// Callers that keep trying to delete a protected pod, and never retry. Any answer but Holdfast's refusal is a
/// failed call. Dropping this stops them.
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
    pub(crate) fn start(user: &User, pod: &Object) -> Self {
        let (shared, start) = (Arc::<Shared>::default(), Instant::now());
        let caller = |_| {
            let (shared, user, pod) = (Arc::clone(&shared), user.clone(), pod.clone());
            thread::spawn(move || {
                let mut failures = Vec::new();
                while !shared.is_over.load(Relaxed) {
                    let answer = guarded(&user.try_delete(&pod));
                    failures.extend(answer.err().map(|seen| format!("after {:?}: {seen}", start.elapsed())));
                    shared.calls.fetch_add(1, Relaxed);
                    thread::sleep(PAUSE);
                }
                failures
            })
        };
        let callers = (0..CALLERS).map(caller).collect();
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
