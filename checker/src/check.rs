//! What the tests ask of one case.

use crate::case::Case;
use crate::explore::{Counterexample, explore};

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("{0}")]
    Broken(Counterexample),
    #[error("{case}: no run reaches its goal, {goal}")]
    GoalNotReached { case: &'static str, goal: String },
}

/// Explores each of the case's own bounds, and returns how many states that took. Between them they have to reach its goal.
pub fn check(case: &Case) -> Result<usize, Failure> {
    let (mut states, mut has_reached_goal) = (0, false);
    for bound in case.bounds {
        let explored = explore(case, *bound).map_err(Failure::Broken)?;
        states += explored.states;
        has_reached_goal |= explored.has_reached_goal;
    }
    if has_reached_goal {
        Ok(states)
    } else {
        Err(Failure::GoalNotReached { case: case.name, goal: format!("{:?}", case.goal) })
    }
}
