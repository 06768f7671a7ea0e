//! Holdfast's decisions, with no I/O.
