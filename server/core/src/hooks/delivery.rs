//! Telling when Holdfast has no way to a pod.

use jiff::Timestamp;

use super::call::CallOutcome;
use crate::text::Duration;

/// A route or a right that has only just been given takes a moment.
const TIME_TO_FIND_A_WAY: Duration = Duration::from_secs(10);

/// What the attempts at one call have shown so far.
pub struct Delivery {
    since: Timestamp,
    has_reached_pod: bool,
}

impl Delivery {
    pub fn beginning_at(since: Timestamp) -> Self {
        Self { since, has_reached_pod: false }
    }

    /// The outcome to show for an attempt that has just ended. [`CallOutcome::NoWay`] stands only once it has lasted.
    ///
    /// This is not left to a plan's clock, since the attempt that is under way by then may have got through.
    pub fn judge(&mut self, attempt: CallOutcome, now: Timestamp) -> CallOutcome {
        self.has_reached_pod |= attempt.has_reached_pod();
        match attempt {
            CallOutcome::NoWay(error) if self.has_reached_pod || now < self.since + TIME_TO_FIND_A_WAY => {
                CallOutcome::NotDelivered(error)
            }
            outcome => outcome,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::CallOutcome::{NoWay, NotDelivered, NotYet, Unanswered};
    use super::*;

    #[test]
    fn there_is_no_way_after_ten_seconds_in_which_no_attempt_has_reached_the_pod() {
        type Outcome = fn(String) -> CallOutcome;
        let cases: [(Outcome, Outcome, i64, Outcome); 6] = [
            (NoWay, NoWay, 9, NotDelivered),
            (NoWay, NoWay, 10, NoWay),
            (NotDelivered, NoWay, 10, NoWay),
            (NoWay, NotDelivered, 60, NotDelivered),
            (NotYet, NoWay, 60, NotDelivered),
            (Unanswered, NoWay, 60, NotDelivered),
        ];
        let at = |second| Timestamp::from_second(second).unwrap();
        for (index, (first, last, second, expected)) in cases.into_iter().enumerate() {
            let mut delivery = Delivery::beginning_at(at(0));
            delivery.judge(first(String::new()), at(1));
            assert_eq!(
                delivery.judge(last(String::new()), at(second)),
                expected(String::new()),
                "case {index}"
            );
        }
    }
}
