//! Holdfast's decisions, with no I/O.

pub mod duration;
pub mod labels;
mod lenient;
pub mod selector;
pub mod text;
pub mod time;
