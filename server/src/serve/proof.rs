//! Whether a review is known to come from the API server.

use holdfast_certs::SecretPath;

#[derive(Clone, Copy, Debug, PartialEq, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub(super) enum Proof {
    Present,
    Absent,
}

/// Whose reviews are believed.
#[derive(Clone)]
pub(super) enum Trust {
    /// Under `--client-ca`, nobody else gets past the handshake. With a snapshot, no review has effects.
    EveryCaller,
    SecretPath(SecretPath),
}

impl Trust {
    /// `secret` is the segment that follows the route in the review's path.
    pub(super) fn proof_of(&self, secret: Option<&str>) -> Proof {
        match (self, secret) {
            (Self::EveryCaller, _) => Proof::Present,
            (Self::SecretPath(path), Some(secret)) if path.accepts(secret) => Proof::Present,
            (Self::SecretPath(_), _) => Proof::Absent,
        }
    }
}
