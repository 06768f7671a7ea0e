//! Every decision that Holdfast makes, with no I/O, no async and no clock.
//!
//! ```text
//! review ─────┐                                  ┌─ findings ─▶ a refusal, warnings, Events, a report
//! reconciler ─┼─ Subject ─▶ rules ─▶ Decision ───┼─ edits ────▶ a patch
//! CLI ────────┘               ▲                  └─ effects ──▶ conditional writes
//!                  Context: config, facts, time
//! ```
//!
//! Start at [`rules`]. [`facts`] explains how a synchronous rule learns about the cluster.

pub mod affinity;
pub mod caller;
pub mod code;
pub mod config;
pub mod context;
pub mod decision;
pub mod duration;
pub mod effect;
pub mod facts;
pub mod finding;
pub mod input;
pub mod labels;
mod lenient;
pub mod names;
pub mod object;
pub mod patch;
pub mod preview;
pub mod review;
pub mod rules;
pub mod selector;
pub mod status;
pub mod subject;
pub mod taint;
pub mod text;
pub mod time;
