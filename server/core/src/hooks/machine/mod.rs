//! The hold's state machine. A pod's phase changes in [`next`] and nowhere else.
//!
//! All here is a function of plain data. `docs/hold.md` has the diagram, and names the function behind each arrow.
//!
//! | File | Decides |
//! |---|---|
//! | `observation` | Nothing: it is what the leader has read about a pod |
//! | `transition` | Which of the files below an input goes to |
//! | `asking` | What a new request does to a hold |
//! | `requested`, `preparing`, `finished`, `restoring` | The arrows that leave each phase |
//! | `entering` | What a hook's start and its end record |
//! | `way_back` | Whether a pod whose removal is withdrawn returns to service |
//! | `upkeep` | What follows the cluster within a phase |
//! | `verdict` | Whether a held pod may go now |
//!
//! `tests/` has a table of cases for each of these files.

mod asking;
mod entering;
mod finished;
mod next;
mod observation;
mod preparing;
mod requested;
mod restoring;
#[cfg(test)]
mod tests;
mod transition;
mod upkeep;
mod verdict;
mod way_back;

pub(super) use self::asking::{replaces_present_request, who_asked};
pub(super) use self::entering::{TIME_TO_COME_BACK, has_restarted_since_call, is_carried_out};
pub(super) use self::next::Next;
pub(super) use self::observation::{
    CancelState, Demand, Drain, Home, Observation, Start, Steps, Wait, Withdrawal,
};
pub(super) use self::transition::{Input, next, next_look};
pub(super) use self::verdict::{Asker, TIME_TO_END_A_HOOK, Verdict, admits};
