//! When Holdfast removes a pod itself, as one table.

mod table;
#[cfg(test)]
mod tests;

pub(super) use self::table::{Cause, HookState, Question, Removal, Situation, decide};
