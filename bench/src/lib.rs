//! What the benchmark, its floor and the micro-benchmarks share.

pub mod https;
pub mod objects;
pub mod requests;
