//! `holdfast completions`.

use super::{Exit, output};

/// Print a shell's completion script
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:\n  source <(holdfast completions bash)")]
pub(crate) struct Args {
    /// The shell to complete in
    shell: clap_complete::Shell,
}

pub(crate) fn run(args: &Args, mut command: clap::Command) -> anyhow::Result<Exit> {
    // clap_complete panics if its writer fails, as a closed pipe would.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut command, "holdfast", &mut script);
    output::print(&String::from_utf8_lossy(&script))?;
    Ok(Exit::Yes)
}
