//! The time from winning the Lease to losing it.

use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};

/// Lets a writer check that it still leads. A term that has ended never resumes.
#[derive(Clone, Debug)]
pub struct Term {
    deadline: Arc<Mutex<Instant>>,
    /// When the Lease was last renewed before this term, by its holder's clock.
    pub(crate) follows: Option<Timestamp>,
    no_hooks_until: Arc<Mutex<Option<Timestamp>>>,
}

impl Term {
    /// Call this right before each write. It reads the clock, so it is right even in a process that has
    /// just woken from a pause and whose timers have yet to fire.
    pub(crate) fn is_current(&self) -> bool {
        let deadline = self.deadline.lock();
        Instant::now() < *deadline
    }

    /// Whether `holdfast cleanup` has asked for no new hook to start.
    pub(crate) fn is_winding_down(&self) -> bool {
        Some(Timestamp::now()) < *self.no_hooks_until.lock()
    }
}

/// The election's side of a [`Term`]. Dropping it ends the term.
pub(super) struct TermGuard(Term);

impl TermGuard {
    pub(super) fn until(deadline: Instant, follows: Option<Timestamp>) -> Self {
        Self(Term { deadline: Arc::new(Mutex::new(deadline)), follows, no_hooks_until: Arc::default() })
    }

    pub(super) fn term(&self) -> Term {
        self.0.clone()
    }

    pub(super) fn extend(&self, until: Instant) {
        let mut deadline = self.0.deadline.lock();
        if Instant::now() < *deadline {
            *deadline = until;
        }
    }

    pub(super) fn start_no_hooks_until(&self, time: Option<Timestamp>) {
        *self.0.no_hooks_until.lock() = time;
    }

    pub(super) async fn expired(&self) {
        while self.0.is_current() {
            let deadline = *self.0.deadline.lock();
            sleep_until(deadline).await;
        }
    }
}

impl Drop for TermGuard {
    fn drop(&mut self) {
        *self.0.deadline.lock() = Instant::now();
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_pause_past_the_deadline_ends_the_term_for_good() {
        let guard = TermGuard::until(Instant::now() + Duration::from_millis(1), None);
        std::thread::sleep(Duration::from_millis(2));
        assert!(!guard.term().is_current());
        guard.extend(Instant::now() + Duration::from_secs(3600));
        assert!(!guard.term().is_current());
    }
}
