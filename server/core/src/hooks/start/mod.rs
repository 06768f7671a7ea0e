//! Whether the hook of a pod that is `Requested` starts now.

mod candidate;
mod checks;
mod turns;

pub(super) use self::candidate::{Candidate, OtherPods, Question, ReplacementState};
pub(super) use self::checks::{Outcome, TIME_TO_BE_CREATED, decide};
pub(super) use self::turns::{Applicant, Headcount, Vacancies, needs_turn};
