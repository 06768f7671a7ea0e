//! A Kubernetes admission webhook that keeps node-bound work from failing silently or dying early.

pub mod http;

use std::process::ExitCode;

pub fn main() -> ExitCode {
    ExitCode::FAILURE
}
