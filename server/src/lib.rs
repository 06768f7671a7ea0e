//! The `holdfast` binary: its command line, and the server behind `holdfast serve`.

pub mod cli;
mod files;
mod flags;
mod http;
mod manifests;
mod serve;

use std::process::ExitCode;

use self::cli::{Exit, output};

pub fn main() -> ExitCode {
    let cli = cli::Cli::from_env();
    // kube takes the process's default. Only the first call in a process can succeed, and that is enough.
    _ = holdfast_certs::crypto_provider().install_default();
    let runtime = tokio::runtime::Runtime::new().map_err(anyhow::Error::from);
    let exit = runtime.and_then(|runtime| runtime.block_on(cli.run())).unwrap_or_else(|error| {
        output::error(causes(&error));
        Exit::CouldNotTell
    });
    ExitCode::from(exit as u8)
}

/// The chain of causes in one line. Some libraries' errors repeat their source in their own text.
fn causes(error: &anyhow::Error) -> String {
    let mut causes: Vec<_> = error.chain().map(ToString::to_string).collect();
    causes.dedup_by(|inner, outer| outer.contains(inner.as_str()));
    causes.join(": ")
}
