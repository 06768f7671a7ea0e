//! The pods whose labels and annotations this replica has tried to write, and could not.

use std::collections::BTreeMap;

use jiff::Timestamp;

use crate::text::{Duration, one_line};

/// How long a write that got no answer may still be carried out. An older failure says nothing about the next write.
pub(crate) const TIME_TO_LAND: Duration = Duration::from_secs(30);
/// Failures that are less than this apart are one failure. Controllers retry at least every 17 minutes.
const KEPT_FOR: Duration = Duration::from_secs(20 * 60);

/// By the pod's UID.
#[derive(Clone, Debug, Default)]
pub struct FailedWrites(BTreeMap<String, FailedWrite>);

#[derive(Clone, Debug)]
pub(crate) struct FailedWrite {
    pub(crate) cause: String,
    /// The API server said no, as opposed to failing or not answering.
    pub(crate) is_refusal: bool,
    pub(crate) since: Timestamp,
    last: Timestamp,
    /// When a write last got no clear answer. A later refusal does not keep that one from being carried out.
    last_unanswered: Option<Timestamp>,
}

impl FailedWrite {
    pub(crate) fn may_yet_land(&self, now: Timestamp) -> bool {
        self.last_unanswered.is_some_and(|time| now < time + TIME_TO_LAND)
    }

    /// Of several pods that writes have failed on, the first in this order is the likeliest to have been taken.
    pub(crate) fn precedence(&self, now: Timestamp) -> Precedence {
        Precedence { cannot_land: !self.may_yet_land(now), since: self.since }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Precedence {
    cannot_land: bool,
    since: Timestamp,
}

impl FailedWrites {
    pub fn note_failure(&mut self, uid: &str, cause: &str, is_refusal: bool, now: Timestamp) {
        self.0.retain(|_, failure| now < failure.last + KEPT_FOR);
        let earlier = self.0.get(uid);
        let since = earlier.map_or(now, |failure| failure.since);
        let last_unanswered =
            if is_refusal { earlier.and_then(|failure| failure.last_unanswered) } else { Some(now) };
        let cause = one_line(cause, 400).into_owned();
        self.0.insert(uid.into(), FailedWrite { cause, is_refusal, since, last: now, last_unanswered });
    }

    pub fn note_success(&mut self, uid: &str) {
        self.0.remove(uid);
    }

    pub(super) fn get(&self, uid: &str, now: Timestamp) -> Option<&FailedWrite> {
        self.0.get(uid).filter(|failure| now < failure.last + TIME_TO_LAND)
    }

    /// One that has gone on for `length`. It counts for longer, as a caller that backs off comes too late for `get`.
    pub(super) fn lasting(&self, uid: &str, length: Duration, now: Timestamp) -> Option<&FailedWrite> {
        self.0
            .get(uid)
            .filter(|failure| failure.since + length <= failure.last && now < failure.last + KEPT_FOR)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_write_with_no_answer_may_land_for_30_s_though_later_ones_are_refused() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let mut failures = FailedWrites::default();
        failures.note_failure("refused", "no", true, at(0));
        failures.note_failure("lost", "timed out", false, at(0));
        failures.note_failure("lost", "no", true, at(20));

        let may_land = |uid, second| failures.get(uid, at(second)).unwrap().may_yet_land(at(second));
        assert_eq!(
            [may_land("refused", 1), may_land("lost", 29), may_land("lost", 30)],
            [false, true, false]
        );
    }
}
