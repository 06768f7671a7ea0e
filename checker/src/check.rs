//! What the tests ask of one case.

use crate::case::Case;
use crate::explore::{Counterexample, explore};
use crate::promises::Defect;

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("{0}")]
    Broken(Counterexample),
    #[error("{case}: no run reaches its goal, {goal}")]
    GoalNotReached { case: &'static str, goal: String },
    #[error("{case}: no run shows {defect}. If that is mended, delete it from the known defects")]
    DefectNotShown { case: &'static str, defect: Defect },
}

/// What the bounds of a case have shown together.
pub struct Checked {
    pub states: usize,
    pub expected_failure: Option<Counterexample>,
}

/// Explores each of the case's own bounds. Between them they have to reach its goal and its expected failure.
pub fn check(case: &Case) -> Result<Checked, Failure> {
    let (mut checked, mut has_reached_goal) = (Checked { states: 0, expected_failure: None }, false);
    for bound in case.bounds {
        let explored = explore(case, *bound).map_err(Failure::Broken)?;
        checked.states += explored.states;
        checked.expected_failure = checked.expected_failure.or(explored.expected_failure);
        has_reached_goal |= explored.has_reached_goal;
    }
    match case.expected_failure {
        _ if !has_reached_goal => {
            Err(Failure::GoalNotReached { case: case.name, goal: format!("{:?}", case.goal) })
        }
        Some(defect) if checked.expected_failure.is_none() => {
            Err(Failure::DefectNotShown { case: case.name, defect })
        }
        _ => Ok(checked),
    }
}
