//! What a caBundle should hold.
//!
//! Replicas disagree for a while: kubelets refresh mounted files at different times, and a rollout can change
//! the source of certificates altogether. So a replica adds what it needs at once, and is slow to remove what
//! it does not know. Otherwise they would overwrite each other in a loop, failing calls each time.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};

use crate::certificate::Certificate;

const GRACE: SignedDuration = SignedDuration::from_mins(10);

pub(super) type Bundle = BTreeSet<Certificate>;

/// The readable certificates in a caBundle.
pub(super) fn decode(pem: &[u8]) -> Bundle {
    Certificate::each_in(pem).flatten().collect()
}

pub(super) fn encode(bundle: &Bundle) -> Vec<u8> {
    bundle.iter().flat_map(|certificate| certificate.pem().into_bytes()).collect()
}

/// Published CAs that this replica does not need, and since when.
#[derive(Debug, Default)]
pub(super) struct ForeignCas(BTreeMap<Certificate, Timestamp>);

impl ForeignCas {
    /// The bundle to publish in place of `found`.
    pub(super) fn merge(&mut self, needed: &Bundle, found: &Bundle, now: Timestamp) -> Bundle {
        let since = |certificate| self.0.get(certificate).copied().unwrap_or(now);
        self.0 = found.difference(needed).map(|ca| (ca.clone(), since(ca))).collect();
        let tolerated = self.0.iter().filter_map(|(certificate, since)| {
            (now < certificate.validity.not_after && now.duration_since(*since) < GRACE)
                .then_some(certificate)
        });
        // Replicas hear of an expiry moments apart; the later one must not put the CA back.
        let own = needed.iter().filter(|ca| now < ca.validity.not_after || found.contains(ca));
        own.chain(tolerated).cloned().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::issue::Authority;

    const START: Timestamp = Timestamp::constant(1_800_000_000, 0);

    fn ca(minutes: i64) -> Bundle {
        [Authority::generate(START, SignedDuration::from_mins(minutes)).unwrap().certificate].into()
    }

    #[test]
    fn replicas_that_need_different_cas_agree_after_one_write() {
        let (old, new) = (ca(60), ca(60));
        let written = ForeignCas::default().merge(&new, &old, START);
        assert_eq!(written, &old | &new);
        assert_eq!(ForeignCas::default().merge(&old, &written, START), written);
    }

    #[test]
    fn a_foreign_ca_goes_when_it_expires_or_its_grace_ends() {
        let (own, brief, lasting) = (ca(60), ca(1), ca(60));
        let found = &(&own | &brief) | &lasting;
        let mut foreign = ForeignCas::default();
        assert_eq!(foreign.merge(&own, &found, START), found);
        assert_eq!(foreign.merge(&own, &found, START + GRACE / 2), &own | &lasting);
        assert_eq!(foreign.merge(&own, &found, START + GRACE), own);
    }

    #[test]
    fn an_expired_ca_is_not_put_back() {
        let (expired, current) = (ca(1), ca(60));
        assert_eq!(ForeignCas::default().merge(&(&expired | &current), &current, START + GRACE), current);
    }

    #[test]
    fn rubbish_around_a_certificate_is_skipped() {
        let own = ca(60);
        let rubbish = b"text\n-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n".as_slice();
        let truncated = b"-----BEGIN CERTIFICATE-----\nAA";
        assert_eq!(decode(&[rubbish, &encode(&own), truncated].concat()), own);
    }
}
