//! The options that a caller gives with a delete or an eviction.

use compact_str::CompactString;
use serde::Deserialize;

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct DeleteOptions {
    /// In the review of a delete, the API server has filled in the pod's own if the caller named none.
    pub(crate) grace_period_seconds: Option<i64>,
    dry_run: Option<Vec<CompactString>>,
    preconditions: Option<Preconditions>,
    propagation_policy: Option<CompactString>,
    /// The deprecated way to name a propagation policy.
    orphan_dependents: Option<bool>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Preconditions {
    uid: Option<String>,
    resource_version: Option<CompactString>,
}

/// What the garbage collector does with the objects that a removed one owns.
#[derive(Clone, Copy, Debug, PartialEq, strum::EnumString)]
pub enum Propagation {
    Orphan,
    Background,
    Foreground,
}

impl DeleteOptions {
    pub(crate) fn is_dry_run(&self) -> bool {
        self.dry_run.as_ref().is_some_and(|stages| !stages.is_empty())
    }

    /// The UID that the caller expects the object to have.
    pub(crate) fn uid(&self) -> Option<&str> {
        self.preconditions.as_ref()?.uid.as_deref().filter(|uid| !uid.is_empty())
    }

    /// Whether any change to the object makes the caller's request fail.
    pub(crate) fn names_a_version(&self) -> bool {
        self.preconditions.as_ref().is_some_and(|preconditions| preconditions.resource_version.is_some())
    }

    /// An error if the caller named a policy that does not exist, for which the API server refuses the request.
    pub(crate) fn propagation(&self) -> Result<Option<Propagation>, strum::ParseError> {
        match (&self.propagation_policy, self.orphan_dependents) {
            (Some(policy), _) => policy.parse().map(Some),
            (None, Some(true)) => Ok(Some(Propagation::Orphan)),
            (None, _) => Ok(None),
        }
    }
}
