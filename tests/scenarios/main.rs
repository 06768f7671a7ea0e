//! Holdfast behind a real API server, one module per area.

#![cfg(test)]

mod cli;
mod harness;
mod holds;
mod injection;
mod node_labels;
mod orphans;
mod prepull;
mod protect;
mod registration;
mod vanished_nodes;
mod workflows;
