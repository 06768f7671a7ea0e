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
}

impl FailedWrites {
    pub fn note_failure(&mut self, uid: &str, cause: &str, is_refusal: bool, now: Timestamp) {
        self.0.retain(|_, failure| now < failure.last + KEPT_FOR);
        let since = self.0.get(uid).map_or(now, |failure| failure.since);
        let cause = one_line(cause, 400).into_owned();
        self.0.insert(uid.into(), FailedWrite { cause, is_refusal, since, last: now });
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
