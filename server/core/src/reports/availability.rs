//! Whether Holdfast is running, from whichever signs the user may read.

use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use crate::engine::{Code, Finding};

/// The leader renews its Lease every 2 s, and a follower takes over 15 s after the last renewal.
const LONGEST_SILENCE: SignedDuration = SignedDuration::from_secs(20);
/// What the names of all of Holdfast's webhook entries end with.
const ENTRY_SUFFIX: &str = ".holdfast.dev";

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Availability {
    Up,
    Down,
    Unknown,
}

/// Each is `None` if it could not be read.
#[derive(Clone, Copy, Debug, Default)]
pub struct Signs {
    /// Of the Deployment, if that is what the API server calls.
    pub ready_replicas: Option<usize>,
    pub lease: Option<LeaseState>,
    /// What became of the call to Holdfast for a dry run of a guarded pod's deletion.
    pub dry_run: Option<WebhookCall>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LeaseState {
    Renewed,
    Lapsed,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum WebhookCall {
    Answered,
    Failed,
}

impl Signs {
    /// The surest sign decides. A lapsed Lease comes last, since replicas that cannot lead still answer.
    pub fn availability(self) -> Availability {
        match self {
            Self { ready_replicas: Some(0), .. } => Availability::Down,
            Self { ready_replicas: Some(_), .. } => Availability::Up,
            Self { dry_run: Some(WebhookCall::Answered), .. } => Availability::Up,
            Self { dry_run: Some(WebhookCall::Failed), .. } => Availability::Down,
            Self { lease: Some(LeaseState::Renewed), .. } => Availability::Up,
            Self { lease: Some(LeaseState::Lapsed), .. } => Availability::Down,
            Self { .. } => Availability::Unknown,
        }
    }

    /// A dry run shows in the audit log as a deletion, so none is made where a read is enough.
    pub fn need_dry_run(self) -> bool {
        self.ready_replicas.is_none() && self.lease != Some(LeaseState::Renewed)
    }
}

impl LeaseState {
    pub fn of(last_renewal: Option<Timestamp>, now: Timestamp) -> Self {
        let is_recent = last_renewal.is_some_and(|time| now.duration_since(time) < LONGEST_SILENCE);
        if is_recent { Self::Renewed } else { Self::Lapsed }
    }
}

impl WebhookCall {
    /// `None` unless a request was refused over one of Holdfast's entries. Only the API server's message names the
    /// entry, and only its start is the API server's own: the rest can quote a user.
    pub fn of_refusal(message: &str) -> Option<Self> {
        let (start, rest) = message.split_once('"')?;
        let (entry, _) = rest.split_once('"')?;
        match start {
            _ if !entry.ends_with(ENTRY_SUFFIX) => None,
            "admission webhook " => Some(Self::Answered),
            "Internal error occurred: failed calling webhook " => Some(Self::Failed),
            _ => None,
        }
    }
}

/// What `audit` reports of an outage.
pub fn holdfast_is_down() -> Finding {
    let message = "no replica of Holdfast answers. No hook runs and no hold ends. Guarded pods that fail closed \
                   cannot be removed, and the others go unguarded";
    let remedy =
        "Start Holdfast again. Until then, `holdfast explain` shows which pods would stay and which would go";
    Finding { rule: "availability", ..Finding::warning(Code::HoldfastDown, message).remedy(remedy) }
}

#[cfg(test)]
mod tests {
    use Availability::{Down, Unknown, Up};
    use LeaseState::{Lapsed, Renewed};
    use WebhookCall::{Answered, Failed};

    use super::*;

    #[test]
    fn the_surest_sign_decides() {
        for (ready_replicas, lease, dry_run, expected) in [
            (Some(0), Some(Renewed), None, Down),
            (Some(1), Some(Lapsed), None, Up),
            (None, Some(Renewed), None, Up),
            (None, Some(Lapsed), Some(Answered), Up),
            (None, Some(Lapsed), None, Down),
            (None, None, Some(Failed), Down),
            (None, None, Some(Answered), Up),
            (None, None, None, Unknown),
        ] {
            let signs = Signs { ready_replicas, lease, dry_run };
            assert_eq!(signs.availability(), expected, "{signs:?}");
        }
    }

    #[test]
    fn only_the_api_servers_own_words_tell_of_a_call() {
        let failed = r#"Internal error occurred: failed calling webhook "hooked-pods.holdfast.dev": EOF"#;
        for (message, expected) in [
            (failed.to_owned(), Some(Failed)),
            (failed.replace("holdfast.dev", "example.test"), None),
            (
                format!(r#"admission webhook "evictions.holdfast.dev" denied the request: {failed}"#),
                Some(Answered),
            ),
            (format!(r#"admission webhook "example.test" denied the request: {failed}"#), None),
            (r#"pods "a.holdfast.dev" is forbidden"#.to_owned(), None),
        ] {
            assert_eq!(WebhookCall::of_refusal(&message), expected, "{message}");
        }
    }
}
