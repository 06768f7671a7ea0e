//! The rotation plan: pure functions of the Secret's CAs, oldest first, and the time.
//!
//! ```text
//!          0                        2/3      7/9           1   of the CA's lifetime
//! old CA   |--------------- signs -----------|-- trusted --|
//! new CA                             | trusted |------------ signs ---
//! ```

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

use crate::{certificate::Validity, publish::PROPAGATION};

/// Enough for every API server to have seen a caBundle, however long the CA lives.
const LONGEST_SETTLING: SignedDuration = SignedDuration::from_mins(1);

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Plan {
    /// The positions of the CAs that stay.
    pub(super) keep: Vec<usize>,
    /// Whether a new CA follows them.
    pub(super) add: bool,
}

/// What the Secret should hold at `now`.
pub(super) fn rotate(cas: &[Validity], now: Timestamp, configured: SignedDuration) -> Plan {
    let past = |ca: Validity, thirds| ca.age(now) >= lifetime(ca, configured) * thirds / 3;
    let valid: Vec<_> = cas.iter().copied().enumerate().filter(|(_, ca)| ca.covers(now)).collect();
    // A successor reaches a third of its life as its predecessor expires, unless the lifetime was shortened.
    let first = valid.iter().rposition(|&(_, ca)| past(ca, 1)).unwrap_or(0);
    Plan {
        keep: valid[first..].iter().map(|&(position, _)| position).collect(),
        add: valid.last().is_none_or(|&(_, newest)| past(newest, 2)),
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Candidate {
    pub(super) validity: Validity,
    /// How long this replica has seen it in the caBundle.
    pub(super) trusted_for: Duration,
}

/// The position of the CA to sign with, or `None` if the API server would accept none of them.
pub(super) fn signer(cas: &[Candidate], now: Timestamp, configured: SignedDuration) -> Option<usize> {
    let settling = |ca: &Candidate| (lifetime(ca.validity, configured) / 9).min(LONGEST_SETTLING);
    let usable =
        || cas.iter().enumerate().filter(|(_, ca)| ca.validity.covers(now) && ca.trusted_for >= PROPAGATION);
    let settled = usable().rfind(|(_, ca)| ca.trusted_for >= settling(ca).unsigned_abs());
    let lasts = |(_, ca): &(usize, &Candidate)| ca.validity.not_after.duration_since(now) > settling(ca);
    // A replica that has just started has seen none settle; the oldest has been published longest.
    let choice = settled.filter(lasts).or_else(|| usable().find(lasts)).or_else(|| usable().next_back());
    choice.map(|(position, _)| position)
}

/// Whether a leaf is due for renewal. One that ends early with its CA is not: the next would end no later.
pub(super) fn renew(leaf: Validity, now: Timestamp, configured: SignedDuration) -> bool {
    now < leaf.not_before || leaf.age(now) >= configured * 2 / 3
}

/// A shorter setting applies to the CAs that exist, and a longer one from the next CA on.
fn lifetime(ca: Validity, configured: SignedDuration) -> SignedDuration {
    ca.age(ca.not_after).min(configured)
}

#[cfg(test)]
mod tests {
    use super::*;

    const YEAR: i64 = 365 * 24 * 3600;

    fn seconds(count: i64) -> SignedDuration {
        SignedDuration::from_secs(count)
    }

    fn at(second: i64) -> Timestamp {
        Timestamp::constant(1_800_000_000, 0) + seconds(second)
    }

    fn made(second: i64, lifetime: i64) -> Validity {
        Validity::starting(at(second), seconds(lifetime))
    }

    #[test]
    fn what_the_secret_should_hold() {
        let (first, second, long) = (made(0, 90), made(60, 90), made(0, YEAR));
        for (case, cas, now, configured, keep, add) in [
            ("no CA yet", vec![], 0, 90, vec![], true),
            ("young", vec![first], 59, 90, vec![0], false),
            ("two thirds gone", vec![first], 60, 90, vec![0], true),
            ("overlapping", vec![first, second], 89, 90, vec![0, 1], false),
            ("the old one expired", vec![first, second], 90, 90, vec![1], false),
            ("all expired while stopped", vec![first, second], 500, 90, vec![], true),
            ("made by a clock far ahead", vec![made(3600, 90)], 0, 90, vec![], true),
            ("made by a clock a little ahead", vec![made(20, 90)], 0, 90, vec![0], false),
            ("lifetime shortened", vec![long], 1000, 90, vec![0], true),
            ("shortened, overlapping", vec![long, made(1000, 90)], 1029, 90, vec![0, 1], false),
            ("shortened, overlap over", vec![long, made(1000, 90)], 1030, 90, vec![1], false),
            ("lifetime lengthened", vec![first], 60, YEAR, vec![0], true),
        ] {
            assert_eq!(rotate(&cas, at(now), seconds(configured)), Plan { keep, add }, "{case}");
        }
    }

    #[test]
    fn which_ca_signs() {
        for (case, trusted_for, now, expected) in [
            ("nothing published", [0, 0], 61, None),
            ("the new one is not published", [75, 0], 75, Some(0)),
            ("the new one is settling", [69, 9], 69, Some(0)),
            ("the new one has settled", [70, 10], 70, Some(1)),
            ("just started", [1, 1], 65, Some(0)),
            ("just started, the old one about to expire", [1, 1], 88, Some(1)),
            ("published late, the old one about to expire", [88, 1], 88, Some(1)),
            ("never published, the old one about to expire", [88, 0], 88, Some(0)),
            ("never published, the old one expired", [90, 0], 90, None),
        ] {
            let cas = [(made(0, 90), trusted_for[0]), (made(60, 90), trusted_for[1])]
                .map(|(validity, seen)| Candidate { validity, trusted_for: Duration::from_secs(seen) });
            assert_eq!(signer(&cas, at(now), seconds(90)), expected, "{case}");
        }
    }

    #[test]
    fn when_a_leaf_is_renewed() {
        for (leaf, now, due) in [
            (made(0, 30), 19, false),
            (made(0, 30), 20, true),
            (made(0, 5), 4, false),
            (made(0, 30), -301, true),
        ] {
            assert_eq!(renew(leaf, at(now), seconds(30)), due, "{leaf:?} at {now}");
        }
    }

    fn apply(cas: &[Validity], now: Timestamp, configured: SignedDuration) -> Vec<Validity> {
        let Plan { keep, add } = rotate(cas, now, configured);
        keep.into_iter().map(|at| cas[at]).chain(add.then(|| Validity::starting(now, configured))).collect()
    }

    #[test]
    fn one_write_settles_any_secret() {
        for seed in 0..5000 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let cas: Vec<_> = (0..rng.u8(..5)).map(|_| made(rng.i64(-600..600), rng.i64(30..900))).collect();
            let configured = seconds(rng.i64(30..900));
            let once = apply(&cas, at(0), configured);
            assert!(!once.is_empty() && once.iter().all(|ca| ca.covers(at(0))), "seed {seed}");
            assert_eq!(apply(&once, at(0), configured), once, "seed {seed}");
        }
    }

    /// The Secret is tended late and irregularly, and the replica restarts at random.
    #[test]
    fn the_signer_is_always_trusted_and_never_about_to_expire() {
        for seed in 0..200 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let lifetime = rng.i64(30..300);
            let (mut cas, mut started, mut tended) = (Vec::new(), 0, 0);
            for second in 0..lifetime * 5 {
                let now = at(second);
                if second == tended {
                    cas = apply(&cas, now, seconds(lifetime));
                    tended += rng.i64(1..=lifetime / 10);
                }
                if rng.u8(..40) == 0 {
                    started = second;
                }
                let seen = |ca: Validity| ca.age(now).min(seconds(second - started)).unsigned_abs();
                let candidates: Vec<_> =
                    cas.iter().map(|&validity| Candidate { validity, trusted_for: seen(validity) }).collect();
                assert!(cas.len() <= 2, "seed {seed}");
                let Some(chosen) = signer(&candidates, now, seconds(lifetime)).map(|at| cas[at]) else {
                    assert_eq!(second, started, "seed {seed}: no signer");
                    continue;
                };
                assert!(chosen.covers(now + seconds(2)), "seed {seed} at {second}");
                let first = chosen == made(0, lifetime);
                assert!(first || chosen.age(now) >= seconds(lifetime) / 9, "seed {seed} at {second}");
            }
        }
    }
}
