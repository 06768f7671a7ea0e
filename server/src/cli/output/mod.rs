//! Printing. Reports go to standard output and all else to standard error.
//!
//! Text is always styled. `anstream` strips that unless a terminal is there and `NO_COLOR` is not set.

mod finding;
mod table;

use std::fmt::Display;
use std::io::{ErrorKind, Write};

use anstyle::{AnsiColor, Style};
use anyhow::Context;
use holdfast_core::reports::availability::Availability;
use holdfast_core::reports::preview::Outcome;
use holdfast_core::text::Duration;
use holdfast_core::text::one_line;
use jiff::Timestamp;
use serde::Serialize;

pub(super) use self::finding::{Level, Reported};
pub(super) use self::table::{Cell, Table};

pub(super) const PLAIN: Style = Style::new();
pub(super) const BOLD: Style = Style::new().bold();
pub(super) const DIM: Style = Style::new().dimmed();
pub(super) const RED: Style = AnsiColor::Red.on_default();
pub(super) const GREEN: Style = AnsiColor::Green.on_default();
pub(super) const YELLOW: Style = AnsiColor::Yellow.on_default();

const LONGEST_LINE: usize = 4096;
const DOWN: &str = "Holdfast is down: no replica answers. What follows holds until one does.";
const AVAILABILITY_UNKNOWN: &str =
    "cannot tell whether Holdfast is running with your rights; this assumes that it is";

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub(super) enum Format {
    Table,
    Json,
    Yaml,
}

#[derive(Debug, clap::Args)]
pub(super) struct OutputArgs {
    /// How to print the report
    #[arg(short = 'o', long = "output", value_name = "FORMAT", default_value = "table")]
    pub(super) format: Format,
}

/// A report, after whether Holdfast is running.
#[derive(Serialize)]
struct Headed<'a, R> {
    #[serde(skip_serializing_if = "Option::is_none")]
    holdfast: Option<Availability>,
    #[serde(flatten)]
    report: &'a R,
}

impl OutputArgs {
    pub(super) fn print<R: Serialize>(
        &self,
        holdfast: Option<Availability>,
        report: &R,
        table: impl FnOnce(&R) -> String,
    ) -> anyhow::Result<()> {
        announce(holdfast, self.format)?;
        let text = match self.format {
            Format::Table => table(report),
            Format::Json => serde_json::to_string_pretty(&Headed { holdfast, report })? + "\n",
            Format::Yaml => serde_saphyr::to_string(&Headed { holdfast, report })?,
        };
        print(&text).map(drop)
    }
}

/// Says so, unless Holdfast is known to be running. In a table an outage is a part of the report, so that no
/// redirection can lose it.
pub(super) fn announce(holdfast: Option<Availability>, format: Format) -> anyhow::Result<()> {
    match holdfast {
        Some(Availability::Down) if format == Format::Table => {
            _ = print(&(paint(RED.bold(), DOWN) + "\n\n"))?
        }
        Some(Availability::Down) => warn(DOWN),
        Some(Availability::Unknown) => warn(AVAILABILITY_UNKNOWN),
        Some(Availability::Up) | None => {}
    }
    Ok(())
}

/// False once nobody reads any more, as after `| head`. That is no error, and leaves the exit code alone.
pub(super) fn print(text: &str) -> anyhow::Result<bool> {
    let mut stdout = anstream::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(false),
        written => written.map(|()| true).context("cannot write to standard output"),
    }
}

pub(super) fn print_line(text: impl Display) -> anyhow::Result<()> {
    print(&(paint(PLAIN, text) + "\n")).map(drop)
}

pub(super) fn note(text: impl Display) {
    _ = writeln!(anstream::stderr(), "{}", paint(PLAIN, text));
}

pub(super) fn warn(text: impl Display) {
    _ = writeln!(anstream::stderr(), "{} {}", paint(YELLOW.bold(), "warning:"), paint(PLAIN, text));
}

pub(crate) fn error(text: impl Display) {
    _ = writeln!(anstream::stderr(), "{} {}", paint(RED.bold(), "error:"), paint(PLAIN, text));
}

/// Styles `text`, and escapes whatever in it could steer a terminal or start a line.
pub(super) fn paint(style: Style, text: impl Display) -> String {
    format!("{style}{}{style:#}", one_line(&text.to_string(), LONGEST_LINE))
}

pub(super) fn style_of(outcome: Outcome) -> Style {
    match outcome {
        Outcome::Skipped => DIM,
        Outcome::Admitted | Outcome::Patched => GREEN,
        Outcome::Unknown | Outcome::Held => YELLOW,
        Outcome::Refused => RED,
    }
}

/// `1 refused, 2 admitted`, the gravest first.
pub(super) fn tally(outcomes: impl Iterator<Item = Outcome>) -> String {
    let mut outcomes: Vec<_> = outcomes.collect();
    outcomes.sort_unstable();
    let counts = outcomes.chunk_by(PartialEq::eq).rev().map(|same| format!("{} {}", same.len(), same[0]));
    counts.collect::<Vec<_>>().join(", ")
}

/// To the second, or past an hour to the minute.
pub(super) fn time_left(until: Timestamp) -> String {
    match until.duration_since(Timestamp::now()).as_secs().try_into() {
        Ok(seconds @ ..3600) => Duration::from_secs(seconds).to_string(),
        Ok(seconds) => Duration::from_secs(seconds / 60 * 60).to_string(),
        Err(_) => "overdue".into(),
    }
}
