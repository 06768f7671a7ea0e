//! Every command but `serve`. They gather facts, ask the core and print; none holds a rule of its own.

pub(crate) mod audit;
pub(crate) mod cancel;
pub(crate) mod check;
pub(crate) mod cleanup;
pub(crate) mod completions;
pub(crate) mod delete;
pub(crate) mod explain;
mod installation;
pub(crate) mod output;
pub(crate) mod probe;
mod session;
pub(crate) mod status;
mod target;

use holdfast_core::preview::Outcome;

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
