//! Structured logs, on standard error.

mod json;
mod output;

use std::io::{self, IsTerminal};
use std::sync::Arc;

use anyhow::Context;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use self::json::JsonLines;
use self::output::Output;

/// Logs the method and URL of each request to the API server.
const REQUESTS: &str = "holdfast_cluster::client::transport";

#[derive(Debug, clap::Args)]
#[group(id = "logging")]
#[command(next_help_heading = "Logging")]
pub(super) struct Args {
    /// error, warn, info or debug, which logs admitted reviews too
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    log_level: Level,

    /// In place of --log-level, a level for each module, such as info,holdfast_certs=debug
    #[arg(long, value_name = "FILTER", env = "RUST_LOG")]
    log_filter: Option<String>,

    /// [default: text on a terminal, and otherwise json]
    #[arg(long, value_name = "FORMAT")]
    log_format: Option<Format>,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Format {
    Json,
    Text,
}

/// Dropping it writes the lines that still wait, so it is kept until the process exits.
#[must_use]
pub(super) struct Log(Arc<Output>);

impl Drop for Log {
    fn drop(&mut self) {
        self.0.close();
    }
}

pub(super) fn start(args: &Args) -> anyhow::Result<Log> {
    let usual = format!("error,holdfast={},{REQUESTS}=off", args.log_level);
    let filter = args.log_filter.as_deref().map(|it| it.trim_matches([',', ' '])).filter(|it| !it.is_empty());
    let filter: Targets = filter.unwrap_or(&usual).parse().context("cannot read --log-filter or RUST_LOG")?;
    // Whatever the filter says: at their finer levels, other libraries log whole objects and headers.
    let safe = Targets::new().with_default(Level::ERROR).with_target("holdfast", Level::TRACE);
    let is_terminal = io::stderr().is_terminal();
    let output = Output::start(io::stderr()).context("cannot start the thread that writes the log")?;
    let layer = match args.log_format.unwrap_or(if is_terminal { Format::Text } else { Format::Json }) {
        Format::Json => JsonLines(Arc::clone(&output)).boxed(),
        // It is for a person to read, so each line is written at once.
        Format::Text => tracing_subscriber::fmt::layer()
            .with_writer(io::stderr)
            .with_target(false)
            .with_ansi(is_terminal && std::env::var_os("NO_COLOR").is_none())
            .boxed(),
    };
    tracing_subscriber::registry().with(layer).with(filter).with(safe).init();
    Ok(Log(output))
}
