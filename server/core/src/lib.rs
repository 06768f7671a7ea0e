//! Every decision that Holdfast makes, with no I/O, no async and no clock.
//!
//! ```text
//! review ─────┐                                  ┌─ findings ─▶ a refusal, warnings, Events, a report
//! reconciler ─┼─ Subject ─▶ rules ─▶ Decision ───┼─ edits ────▶ a patch
//! CLI ────────┘               ▲                  └─ effects ──▶ conditional writes
//!                  Context: config, facts, time
//! ```
//!
//! Start at [`rules`] or [`hooks`]. [`facts`] explains how a synchronous rule learns about the cluster.
//! Each module uses only those before it in this list:
//!
//! [`text`], [`input`], [`hold`], [`k8s`], [`config`], [`facts`], [`engine`], [`rules`], [`hooks`],
//! [`decide()`], [`admission`], [`reports`].

pub mod admission;
pub mod config;
mod decide;
pub mod engine;
pub mod facts;
pub mod hold;
pub mod hooks;
pub mod input;
pub mod k8s;
pub mod reports;
pub mod rules;
pub mod text;

pub use self::decide::{ALL, decide};
