//! What a command's exit code says.

use holdfast_core::reports::preview::Outcome;

/// The process's exit code.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Exit {
    Yes = 0,
    No = 1,
    /// Also clap's code for a bad command line.
    CouldNotTell = 2,
}

impl From<Outcome> for Exit {
    fn from(outcome: Outcome) -> Self {
        match outcome {
            Outcome::Skipped | Outcome::Admitted | Outcome::Patched => Self::Yes,
            Outcome::Held | Outcome::Refused => Self::No,
            Outcome::Unknown => Self::CouldNotTell,
        }
    }
}
