//! The secrets that prove a review, their stored form and their rotation.

use std::fmt;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use subtle::ConstantTimeEq;

use crate::Error;

/// On the ValidatingWebhookConfiguration `NAME-effects`. Whoever can read it can read the paths too.
pub(super) const ANNOTATION: &str = "holdfast.dev/review-secrets";

/// How long a secret is accepted after it has been replaced, for API servers that have yet to hear of that.
const GRACE: SignedDuration = SignedDuration::from_mins(10);

/// 128 random bits in lower-case hex, since a segment of a webhook's path has to be a DNS name.
#[derive(Clone, PartialEq, Deserialize, Serialize)]
pub(super) struct Secret(String);

impl Secret {
    const LENGTH: usize = 32;

    fn generate() -> Result<Self, Error> {
        let mut bytes = [0; 16];
        crate::crypto_provider().secure_random.fill(&mut bytes).map_err(|_| Error::NoRandomness)?;
        Ok(Self(format!("{:032x}", u128::from_le_bytes(bytes))))
    }

    pub(super) fn as_str(&self) -> &str {
        &self.0
    }

    fn is_well_formed(&self) -> bool {
        self.0.len() == Self::LENGTH && self.0.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
    }

    fn matches(&self, offered: &str) -> bool {
        self.0.as_bytes().ct_eq(offered.as_bytes()).into()
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("SECRET")
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Secrets {
    rotated_at: Timestamp,
    previous: Option<Secret>,
    /// The one in the paths.
    pub(super) current: Secret,
    /// Accepted a whole period before it is used, so that every replica knows it by then.
    next: Secret,
}

impl Secrets {
    /// `None` if the annotation is damaged. The cause is dropped, since it could quote a secret.
    pub(super) fn decode(annotation: &str) -> Option<Self> {
        serde_json::from_str(annotation)
            .ok()
            .filter(|secrets: &Self| secrets.all().all(Secret::is_well_formed))
    }

    pub(super) fn encode(&self) -> String {
        serde_json::json!(self).to_string()
    }

    /// New secrets, for an annotation that is missing. `lost` is what this replica last read from it.
    pub(super) fn replacing(lost: Option<&Self>, now: Timestamp) -> Result<Self, Error> {
        let previous = lost.map(|lost| lost.current.clone());
        Ok(Self { rotated_at: now, previous, current: Secret::generate()?, next: Secret::generate()? })
    }

    /// A time far ahead is due too, or one wrong clock would stop the rotation.
    pub(super) fn is_due(&self, now: Timestamp, period: SignedDuration) -> bool {
        let age = now.duration_since(self.rotated_at);
        age >= period || age < -GRACE
    }

    pub(super) fn rotated(&self, now: Timestamp) -> Result<Self, Error> {
        let (previous, current) = (Some(self.current.clone()), self.next.clone());
        Ok(Self { rotated_at: now, previous, current, next: Secret::generate()? })
    }

    pub(super) fn accept(&self, offered: &str, now: Timestamp) -> bool {
        let previous = self.previous.as_ref().filter(|_| now.duration_since(self.rotated_at) < GRACE);
        [&self.current, &self.next].into_iter().chain(previous).any(|secret| secret.matches(offered))
    }

    /// An API server or a policy that refuses a write may quote it, and errors are logged.
    pub(super) fn hide_in(&self, mut error: kube::Error) -> kube::Error {
        if let kube::Error::Api(status) = &mut error {
            for secret in self.all() {
                status.message = status.message.replace(secret.as_str(), "SECRET");
            }
        }
        error
    }

    fn all(&self) -> impl Iterator<Item = &Secret> {
        [&self.current, &self.next].into_iter().chain(&self.previous)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: Timestamp = Timestamp::constant(1_800_000_000, 0);
    const PERIOD: SignedDuration = SignedDuration::from_hours(24);

    #[test]
    fn replicas_on_either_side_of_a_rotation_accept_each_others_secret() {
        let before = Secrets::replacing(None, START).unwrap();
        let now = START + PERIOD;
        let after = before.rotated(now).unwrap();

        assert_ne!(before.current, after.current);
        assert!(before.accept(after.current.as_str(), now));
        assert!(after.accept(before.current.as_str(), now));
        assert!(!after.accept(before.current.as_str(), now + GRACE));
    }

    #[test]
    fn a_replacement_keeps_only_the_secret_in_the_paths_and_only_for_the_grace() {
        let lost = Secrets::replacing(None, START).unwrap();
        let new = Secrets::replacing(Some(&lost), START).unwrap();

        assert!(new.accept(lost.current.as_str(), START));
        assert!(!new.accept(lost.current.as_str(), START + GRACE));
        assert!(!new.accept(lost.next.as_str(), START));
    }

    #[test]
    fn nothing_but_a_whole_secret_is_accepted() {
        let secrets = Secrets::replacing(None, START).unwrap();
        let current = secrets.current.as_str();
        for offered in ["", &current[..31], &format!("{current}0"), "SECRET"] {
            assert!(!secrets.accept(offered, START), "{offered}");
        }
    }

    #[test]
    fn a_rotation_is_due_after_its_period_or_if_its_time_lies_far_ahead() {
        let secrets = Secrets::replacing(None, START).unwrap();
        for (now, is_due) in
            [(START, false), (START - GRACE, false), (START + PERIOD, true), (START - PERIOD, true)]
        {
            assert_eq!(secrets.is_due(now, PERIOD), is_due, "{now}");
        }
    }

    #[test]
    fn the_stored_form_is_read_whole_and_a_guessable_secret_is_damage() {
        let [previous, current, next] = ["a", "b", "c"].map(|digit| digit.repeat(32));
        let stored = format!(
            r#"{{"current":"{current}","next":"{next}","previous":"{previous}","rotatedAt":"2027-01-15T08:00:00Z"}}"#
        );
        let secrets = Secrets::decode(&stored).unwrap();

        assert!([&previous, &current, &next].iter().all(|secret| secrets.accept(secret, START)));
        assert_eq!(Secrets::decode(&secrets.encode()), Some(secrets));
        for damaged in [stored.replace(&next, ""), stored.replace(&current, "../x"), "{}".into()] {
            assert_eq!(Secrets::decode(&damaged), None, "{damaged}");
        }
    }
}
