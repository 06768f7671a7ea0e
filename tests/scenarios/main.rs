//! Holdfast behind a real API server, one module per area.

#![cfg(test)]

mod certificates;
mod clean_up;
mod cli;
mod demo;
mod faults;
mod harness;
mod holds;
mod injection;
mod keys;
mod last_word;
mod node_labels;
mod operations;
mod orphans;
mod piloting;
mod prepull;
mod protect;
mod registration;
mod trust;
mod upgrade;
mod values;
mod vanished_nodes;
mod workflows;
