//! The leader's half: all the writes that one workload and its pods are due, from their present state.
//!
//! It gathers, and then decides. `read` turns facts into plain data, and `start`, `removal` and `machine` decide from
//! that alone. Start at `pods::advance`.

mod adoption;
mod idle;
mod inputs;
mod line;
mod markers;
mod memory;
mod output;
mod pods;
mod read;
mod unit;
mod view;
pub mod wake;
mod workload;
mod write;

pub use self::inputs::{Changed, Inputs};
pub use self::memory::Memory;
pub use self::output::Plan;
pub use self::unit::unit_of;
pub use self::workload::plan;
