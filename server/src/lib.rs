//! The `holdfast` binary: its command line, and the server behind `holdfast serve`.

mod cleanup;
pub mod cli;
mod files;
pub mod http;
mod probe;
mod serve;

use std::process::ExitCode;

use clap::Parser;

/// The exit code for "could not tell", which is also clap's for a bad command line.
const FAILED: u8 = 2;

pub fn main() -> ExitCode {
    let cli = cli::Cli::parse();
    // kube takes the process's default. Only the first call in a process can succeed, and that is enough.
    _ = holdfast_certs::crypto_provider().install_default();
    let runtime = tokio::runtime::Runtime::new().map_err(anyhow::Error::from);
    runtime.and_then(|runtime| runtime.block_on(cli.run())).unwrap_or_else(|error| {
        eprintln!("error: {}", holdfast_core::text::one_line(&format!("{error:#}"), 2000));
        ExitCode::from(FAILED)
    })
}
