//! Waiting longer after each failure.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};

/// The jitter, which keeps replicas from coming back in step, makes each pause up to twice as long.
pub const PAUSES: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(375))
    .with_max_delay(Duration::from_millis(7500))
    .with_jitter()
    .without_max_times();

/// [`PAUSES`], for a loop that does other work between its tries.
#[derive(Clone, Copy, Debug, Default)]
pub struct Backoff {
    failures: u8,
}

impl Backoff {
    /// How long to wait after one more failure.
    pub(crate) fn fail(&mut self) -> Duration {
        let pause = PAUSES.build().nth(self.failures.into());
        self.failures = self.failures.saturating_add(1);
        pause.unwrap_or_default()
    }

    pub(crate) fn reset(&mut self) {
        self.failures = 0;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waits_grow_to_a_cap_and_start_over() {
        let (mut backoff, longest) = (Backoff::default(), Duration::from_secs(15));
        let waits: Vec<_> = (0..300).map(|_| backoff.fail()).collect();
        assert!(
            waits[..5].is_sorted() && waits[299] >= longest / 2 && waits.iter().all(|wait| *wait <= longest)
        );
        backoff.reset();
        assert!(backoff.fail() < Duration::from_secs(1));
    }
}
