//! A finding as the reports show it.

use holdfast_core::engine::{Code, Finding, Severity};
use jiff::Timestamp;
use serde::Serialize;

use super::{BOLD, DIM, PLAIN, RED, YELLOW, paint};

/// How much a finding counts, given its rule's mode.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub(crate) enum Level {
    /// The webhook would only log it.
    Note,
    Warning,
    Refusal,
}

#[derive(Debug, Serialize)]
pub(crate) struct Reported {
    pub(crate) code: Code,
    pub(crate) severity: Level,
    rule: &'static str,
    message: String,
    remedy: Option<String>,
    field: Option<String>,
    pub(crate) until: Option<Timestamp>,
    #[serde(skip)]
    pub(crate) is_for_want_of_a_right: bool,
}

impl From<Finding> for Reported {
    fn from(finding: Finding) -> Self {
        let severity = match finding.refuses() {
            Some(_) => Level::Refusal,
            None if finding.is_shown() && finding.severity != Severity::Progress => Level::Warning,
            None => Level::Note,
        };
        let Finding { code, rule, message, remedy, field, until, is_for_want_of_a_right, .. } = finding;
        Self { code, severity, rule, message, remedy, field, until, is_for_want_of_a_right }
    }
}

impl Reported {
    pub(crate) fn refuses(&self) -> bool {
        self.severity == Level::Refusal
    }

    /// `field: message. Remedy`
    pub(crate) fn text(&self) -> String {
        let field = self.field.as_ref().map(|field| format!("{field}: ")).unwrap_or_default();
        let stop = if self.message.ends_with('?') { "" } else { "." };
        let remedy = self.remedy.as_ref().map(|remedy| format!("{stop} {remedy}")).unwrap_or_default();
        format!("{field}{}{remedy}", self.message)
    }

    /// `place: severity [Code] field: message`, and the remedy on a line of its own.
    pub(crate) fn render(&self, place: Option<&str>) -> String {
        let style = match self.severity {
            Level::Note => DIM,
            Level::Warning => YELLOW,
            Level::Refusal => RED,
        };
        let place = place.map(|place| paint(BOLD, place) + ": ").unwrap_or_default();
        let label = paint(style, format_args!("{} [{}]", self.severity, self.code));
        let field = self.field.as_ref().map(|field| format!("{field}: ")).unwrap_or_default();
        let message = paint(PLAIN, format_args!("{field}{}", self.message));
        let remedy = self.remedy.as_ref().map(|remedy| format!("  {}\n", paint(PLAIN, remedy)));
        format!("{place}{label} {message}\n{}", remedy.unwrap_or_default())
    }
}
