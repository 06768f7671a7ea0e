//! Structured logs, on standard error.

use std::io::{self, IsTerminal};

use tracing::Level;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

#[derive(Debug, clap::Args)]
#[group(id = "logging")]
#[command(next_help_heading = "Logging")]
pub(super) struct Args {
    /// error, warn, info or debug, which logs admitted reviews too
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    log_level: Level,

    /// [default: text on a terminal, and otherwise json]
    #[arg(long, value_name = "FORMAT")]
    log_format: Option<Format>,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Format {
    Json,
    Text,
}

pub(super) fn start(args: &Args) {
    // At their finer levels, libraries log whole objects and headers.
    let filter = Targets::new().with_default(LevelFilter::ERROR).with_target("holdfast", args.log_level);
    // This one only repeats the status of a failed request, without saying which.
    let filter = filter.with_target("kube_client::client::builder", LevelFilter::OFF);
    let is_terminal = io::stderr().is_terminal();
    let layer = tracing_subscriber::fmt::layer().with_writer(io::stderr).with_target(false);
    let layer = match args.log_format.unwrap_or(if is_terminal { Format::Text } else { Format::Json }) {
        Format::Json => layer.json().flatten_event(true).boxed(),
        Format::Text => layer.with_ansi(is_terminal && std::env::var_os("NO_COLOR").is_none()).boxed(),
    };
    tracing_subscriber::registry().with(layer).with(filter).init();
}
