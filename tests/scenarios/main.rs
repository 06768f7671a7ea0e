//! Holdfast behind a real API server, one module per area.

mod harness;
mod injection;
mod prepull;
mod protect;
mod registration;
mod orphans;
mod vanished_nodes;
mod workflows;
