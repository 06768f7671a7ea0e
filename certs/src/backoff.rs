use std::time::Duration;

use tokio::time::Instant;

const FIRST: Duration = Duration::from_millis(50);
const LONGEST: Duration = Duration::from_secs(10);
/// Longer than a call's deadline, or calls that time out would never back off.
const CALM: Duration = Duration::from_secs(15);

/// Pauses that double while they follow each other closely.
///
/// Only a calm spell resets them, never a success: a fight with another writer is made of successes.
#[derive(Debug, Default)]
pub(crate) struct Backoff {
    last: Option<(Duration, Instant)>,
}

impl Backoff {
    pub(crate) async fn pause(&mut self) {
        tokio::time::sleep_until(self.next(Instant::now())).await;
    }

    fn next(&mut self, now: Instant) -> Instant {
        let pause = match self.last {
            Some((pause, ended)) if now < ended + CALM => (pause * 2).min(LONGEST),
            _ => FIRST,
        };
        // Jitter keeps replicas from colliding again.
        let ends = now + pause.mul_f64(0.5 + fastrand::f64() / 2.0);
        self.last = Some((pause, ends));
        ends
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_grow_to_a_limit_and_reset_after_a_calm_spell() {
        let mut backoff = Backoff::default();
        let now = (0..20).fold(Instant::now(), |now, _| backoff.next(now));
        let ends = backoff.next(now);
        assert!((LONGEST / 2..=LONGEST).contains(&(ends - now)));

        let later = ends + CALM;
        assert!(backoff.next(later) - later <= FIRST);
    }
}
