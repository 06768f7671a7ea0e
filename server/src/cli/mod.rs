//! The command line, and every command but `serve`. They gather facts, ask the core and print; none holds a
//! rule of its own.

mod audit;
mod availability;
mod cancel;
mod check;
mod cleanup;
mod completions;
mod delete;
mod exit;
mod explain;
mod installation;
mod marker;
pub(crate) mod output;
mod probe;
mod rehearse;
mod session;
mod status;
mod target;

use std::ffi::OsString;
use std::path::Path;

use clap::{CommandFactory, FromArgMatches};

pub(crate) use self::exit::Exit;
use crate::serve;

const EXAMPLES: &str = "\
Examples:
  holdfast explain node/worker-1   Why is my drain stuck?
  holdfast status -A               Why is my rollout stuck?
  holdfast check -f manifests/     Would these be admitted?";

/// Flags with a value that kubectl takes before its command, too.
const LEADING_FLAGS: [&str; 4] = ["-n", "--namespace", "--context", "--kubeconfig"];

/// Holdfast is a Kubernetes admission webhook for platform engineers whose pods must finish something before they go
#[derive(Debug, clap::Parser)]
#[command(name = "holdfast", version, after_help = EXAMPLES)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, clap::Subcommand)]
enum Command {
    Explain(explain::Args),
    Status(status::Args),
    Check(check::Args),
    Audit(audit::Args),
    Try(rehearse::Args),
    Delete(delete::Args),
    Cancel(cancel::Args),
    /// Run the webhook and the reconcilers
    Serve(Box<serve::Args>),
    Cleanup(cleanup::Args),
    Completions(completions::Args),
    /// Exit 0 if Holdfast can be reached, for `helm test`
    #[command(hide = true)]
    Probe(probe::Args),
    /// Do nothing until SIGTERM, for a marker pod
    #[command(hide = true)]
    Marker,
}

impl Cli {
    /// Exits on `--help` or a bad command line.
    pub(crate) fn from_env() -> Self {
        let mut words: Vec<OsString> = std::env::args_os().collect();
        let program = words.first().and_then(|path| Path::new(path).file_stem());
        let is_plugin = program.is_some_and(|name| name == "kubectl-holdfast");
        command_first(words.get_mut(1..).unwrap_or_default());
        let command = Self::command().bin_name(if is_plugin { "kubectl holdfast" } else { "holdfast" });
        Self::from_arg_matches(&command.get_matches_from(words)).unwrap_or_else(|error| error.exit())
    }

    pub(crate) async fn run(self) -> anyhow::Result<Exit> {
        match self.command {
            Command::Explain(args) => explain::run(args).await,
            Command::Status(args) => status::run(args).await,
            Command::Check(args) => check::run(args).await,
            Command::Audit(args) => audit::run(args).await,
            Command::Try(args) => rehearse::run(args).await,
            Command::Delete(args) => delete::run(args).await,
            Command::Cancel(args) => cancel::run(args).await,
            Command::Completions(args) => completions::run(&args, Self::command()),
            Command::Serve(args) => serve::run(*args).await.map(|()| Exit::Yes),
            Command::Cleanup(args) => cleanup::run(args).await,
            Command::Marker => marker::run().await.map(|()| Exit::Yes),
            Command::Probe(args) => probe::run(args).await.map(|()| Exit::Yes),
        }
    }
}

/// Turns `-n shop status` into `status -n shop`. They cannot be global flags: `serve` has another `-n`.
fn command_first(words: &mut [OsString]) {
    let mut command = 0;
    while let Some(word) = words.get(command).and_then(|word| word.to_str()) {
        match word.split_once('=') {
            Some((flag, _)) if LEADING_FLAGS.contains(&flag) => command += 1,
            None if LEADING_FLAGS.contains(&word) => command += 2,
            _ => break,
        }
    }
    if let Some(leading) = words.get_mut(..=command) {
        leading.rotate_right(1);
    }
}
