//! Holdfast's decisions, with no I/O.

pub mod affinity;
pub mod duration;
pub mod input;
pub mod labels;
mod lenient;
pub mod selector;
pub mod taint;
pub mod text;
pub mod time;
