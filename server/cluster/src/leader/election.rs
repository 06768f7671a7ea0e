//! Who may claim the Lease, and what a claim writes. No I/O and no clock.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::LeaseSpec;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::Instant;

/// A damaged duration must not leave the cluster with no leader for years.
const LONGEST_LEASE: Duration = Duration::from_secs(60);

/// client-go releases a Lease by writing this duration and no holder.
const RELEASED_SECONDS: u64 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    Leader,
    Follower,
}

/// The parts of a Lease's spec that show who holds it and that they are alive.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Record {
    holder: Option<String>,
    seconds: Option<u64>,
    /// On the holder's clock, so it is only ever compared with itself.
    renewed: Value,
}

impl Record {
    pub(super) fn read(spec: &Value) -> Self {
        Self {
            holder: spec["holderIdentity"].as_str().filter(|holder| !holder.is_empty()).map(str::to_owned),
            seconds: spec["leaseDurationSeconds"].as_u64(),
            renewed: spec["renewTime"].clone(),
        }
    }

    pub(super) fn is_held_by(&self, identity: &str) -> bool {
        self.holder.as_deref() == Some(identity)
    }
}

/// What one candidate has seen of the Lease. A record of `None` is a Lease that does not exist.
pub(super) struct Observer<'a> {
    identity: &'a str,
    lease: Duration,
    record: Option<Record>,
    changed: Option<Instant>,
    ever_held: bool,
}

impl<'a> Observer<'a> {
    pub(super) fn new(identity: &'a str, lease: Duration) -> Self {
        Self { identity, lease, record: None, changed: None, ever_held: false }
    }

    pub(super) fn note(&mut self, record: Option<Record>, now: Instant) {
        self.ever_held |= record.as_ref().is_some_and(|record| record.holder.is_some());
        if record != self.record {
            (self.record, self.changed) = (record, Some(now));
        }
    }

    /// The holder may have been just as unable to renew. It gets the time to, so that its hooks' calls go on.
    pub(super) fn note_outage(&mut self, now: Instant) {
        self.changed = self.changed.map(|_| now);
    }

    pub(super) fn may_claim(&mut self, record: Option<Record>, role: Role, now: Instant) -> bool {
        self.note(record, now);
        let unchanged_for = |wait| self.changed.is_some_and(|changed| now >= changed + wait);
        match &self.record {
            Some(record) if record.is_held_by(self.identity) => true,
            Some(Record { holder: Some(_), seconds, .. }) => {
                let stated = Duration::from_secs(seconds.unwrap_or(0));
                role == Role::Follower && unchanged_for(stated.min(LONGEST_LEASE).max(self.lease))
            }
            Some(Record { seconds: Some(RELEASED_SECONDS), .. }) => role == Role::Follower,
            // Deleted or blanked, and not released: its holder may still be at work, and may put it back.
            _ => role == Role::Leader || !self.ever_held || unchanged_for(self.lease),
        }
    }
}

/// The spec that takes or renews a Lease whose spec is `old`.
pub(super) fn claimed(old: &Value, identity: &str, lease: Duration, now: Timestamp) -> Value {
    let is_renewal = Record::read(old).is_held_by(identity);
    let acquired = MicroTime::deserialize(&old["acquireTime"]).ok().filter(|_| is_renewal);
    json!(LeaseSpec {
        holder_identity: Some(identity.into()),
        lease_duration_seconds: lease.as_secs().try_into().ok(),
        acquire_time: acquired.or(Some(MicroTime(now))),
        renew_time: Some(MicroTime(now)),
        lease_transitions: Some(
            transitions(old).map_or(0, |count| count.saturating_add((!is_renewal).into()))
        ),
        ..LeaseSpec::default()
    })
}

pub(super) fn released(old: &Value) -> Value {
    let lease_duration_seconds = RELEASED_SECONDS.try_into().ok();
    let (lease_transitions, renew_time) = (transitions(old), renewed(old).map(MicroTime));
    json!(LeaseSpec { lease_duration_seconds, lease_transitions, renew_time, ..LeaseSpec::default() })
}

pub(super) fn renewed(spec: &Value) -> Option<Timestamp> {
    spec["renewTime"].as_str()?.parse().ok()
}

fn transitions(spec: &Value) -> Option<i32> {
    spec["leaseTransitions"].as_u64()?.try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::Role::{Follower, Leader};
    use super::*;

    const LEASE: Duration = Duration::from_secs(15);

    fn held(holder: &str, seconds: i64, renewed: &str) -> Option<Value> {
        Some(json!({ "holderIdentity": holder, "leaseDurationSeconds": seconds, "renewTime": renewed }))
    }

    #[test]
    fn who_may_claim() {
        let me = || held("me", 15, "a");
        let rival = || held("rival", 15, "a");
        let for_seconds = |seconds| held("rival", seconds, "a");
        let blank = || held("", 15, "a");
        let free = || Some(released(&Value::Null));
        // What was read at which second, and whether the last read allows a claim.
        let cases = [
            ("first ever", Follower, vec![(0, None)], true),
            ("made empty beforehand", Follower, vec![(0, Some(json!({})))], true),
            ("ours from before a restart", Follower, vec![(0, me())], true),
            ("released", Follower, vec![(0, rival()), (1, free())], true),
            ("long stale by its own clock", Follower, vec![(0, held("rival", 15, "1970"))], false),
            ("not yet expired", Follower, vec![(0, rival()), (14, rival())], false),
            ("expired", Follower, vec![(0, rival()), (15, rival())], true),
            ("renewed", Follower, vec![(0, rival()), (15, held("rival", 15, "b"))], false),
            ("a longer lease", Follower, vec![(0, for_seconds(30)), (29, for_seconds(30))], false),
            ("an endless lease", Follower, vec![(0, for_seconds(1 << 30)), (60, for_seconds(1 << 30))], true),
            ("a tiny lease", Follower, vec![(0, for_seconds(1)), (14, for_seconds(1))], false),
            ("a negative lease", Follower, vec![(0, for_seconds(-1)), (15, for_seconds(-1))], true),
            ("deleted just now", Follower, vec![(0, rival()), (10, None), (24, None)], false),
            ("deleted a lease ago", Follower, vec![(0, rival()), (10, None), (25, None)], true),
            ("blanked just now", Follower, vec![(0, rival()), (1, blank())], false),
            ("blanked a lease ago", Follower, vec![(0, rival()), (1, blank()), (16, blank())], true),
            ("still ours", Leader, vec![(0, me())], true),
            ("deleted under us", Leader, vec![(0, me()), (2, None)], true),
            ("blanked under us", Leader, vec![(0, me()), (2, blank())], true),
            ("released under us", Leader, vec![(0, me()), (2, free())], false),
            ("taken from us", Leader, vec![(0, me()), (2, rival())], false),
        ];
        let start = Instant::now();
        for (name, role, reads, expected) in cases {
            let mut observer = Observer::new("me", LEASE);
            let mut verdict = None;
            for (second, spec) in reads {
                let now = start + Duration::from_secs(second);
                verdict = Some(observer.may_claim(spec.as_ref().map(Record::read), role, now));
            }
            assert_eq!(verdict, Some(expected), "{name}");
        }
    }

    #[test]
    fn only_a_new_holder_counts_as_a_transition() {
        let claim =
            |old: &Value, who, second| claimed(old, who, LEASE, Timestamp::from_second(second).unwrap());
        let renewed = claim(&claim(&Value::Null, "a", 0), "a", 2);
        assert_eq!(renewed["acquireTime"], "1970-01-01T00:00:00.000000Z");
        assert_eq!(renewed["renewTime"], "1970-01-01T00:00:02.000000Z");
        assert_eq!(renewed["leaseTransitions"], 0);

        let taken = claim(&released(&renewed), "b", 4);
        assert_eq!(taken["acquireTime"], taken["renewTime"]);
        assert_eq!(taken["leaseTransitions"], 1);
        assert_eq!(claim(&json!({ "leaseTransitions": i32::MAX }), "b", 0)["leaseTransitions"], i32::MAX);
    }
}
