//! Holdfast behind a real API server, one module per area.

mod harness;
