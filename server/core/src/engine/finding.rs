//! One thing that a rule has to say.

use std::fmt;

use jiff::Timestamp;

use super::code::Code;
use crate::config::{Config, Mode};
use crate::facts::Unknown;
use crate::k8s::object::Key;

/// Why a request is refused. Where several apply, the greatest is the answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Refusal {
    CouldNotTell,
    NotYet,
    Forbidden,
    Invalid,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    /// A step of every ordinary hook, which only the log has.
    Routine,
    /// A step taken, for an Event.
    Progress,
    Warning,
    Refusal(Refusal),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Finding {
    pub code: Code,
    pub severity: Severity,
    /// What and why, on one line. Users' text in it is already quoted.
    pub message: String,
    /// What to do next.
    pub remedy: Option<String>,
    /// The path of the field at fault.
    pub field: Option<String>,
    /// When a refusal ends by itself, at the latest.
    pub until: Option<Timestamp>,
    /// Another object that has a part in this.
    pub related: Option<Key>,
    /// It only says that a check could not be made, for want of the right to read something.
    pub is_for_want_of_a_right: bool,
    /// The rule that found it and that rule's mode, which [`super::decide_by`] fills in.
    pub rule: &'static str,
    pub mode: Mode,
}

impl Finding {
    pub(crate) fn new(code: Code, severity: Severity, message: impl Into<String>) -> Self {
        Self {
            code,
            severity,
            message: message.into(),
            remedy: None,
            field: None,
            until: None,
            related: None,
            is_for_want_of_a_right: false,
            rule: "",
            mode: Mode::Enforce,
        }
    }

    pub(crate) fn routine(code: Code, message: impl Into<String>) -> Self {
        Self::new(code, Severity::Routine, message)
    }

    pub(crate) fn progress(code: Code, message: impl Into<String>) -> Self {
        Self::new(code, Severity::Progress, message)
    }

    pub fn warning(code: Code, message: impl Into<String>) -> Self {
        Self::new(code, Severity::Warning, message)
    }

    pub(crate) fn refusal(code: Code, refusal: Refusal, message: impl Into<String>) -> Self {
        Self::new(code, Severity::Refusal(refusal), message)
    }

    /// A check that could not be made. It is a warning unless made [`Self::refusing`].
    pub(crate) fn could_not_check(what: impl fmt::Display, unknown: &Unknown) -> Self {
        let code = if unknown.is_malformed() { Code::MalformedObject } else { Code::LookupFailed };
        let finding = Self::warning(code, format!("could not check {what}: {unknown}"));
        Self { is_for_want_of_a_right: matches!(unknown, Unknown::Forbidden(_)), ..finding }
    }

    /// Turns a check that could not be made into a refusal.
    pub(crate) fn refusing(self) -> Self {
        Self { severity: Severity::Refusal(Refusal::CouldNotTell), ..self }.remedy("Try again in a moment")
    }

    pub(crate) fn remedy(self, remedy: impl Into<String>) -> Self {
        Self { remedy: Some(remedy.into()), ..self }
    }

    pub(crate) fn at(self, field: impl Into<String>) -> Self {
        Self { field: Some(field.into()), ..self }
    }

    pub(crate) fn until(self, until: Option<Timestamp>) -> Self {
        Self { until, ..self }
    }

    pub(crate) fn related(self, key: Key) -> Self {
        Self { related: Some(key), ..self }
    }

    /// How this refuses a request, given its rule's mode.
    pub fn refuses(&self) -> Option<Refusal> {
        match (self.severity, self.mode) {
            (Severity::Refusal(refusal), Mode::Enforce) => Some(refusal),
            _ => None,
        }
    }

    /// Whether users see this, as opposed to only the log, the metrics and the audit trail.
    pub fn is_shown(&self) -> bool {
        self.mode >= Mode::Warn
    }

    /// Whether `config` wants an Event for this.
    pub fn is_recorded(&self, config: &Config) -> bool {
        let steps = [Code::DeleteRequested, Code::HookStarted, Code::HookFinished, Code::PodDeleted];
        self.is_shown() && (config.pre_delete.step_events || !steps.contains(&self.code))
    }

    /// As it is displayed, for an answer that gives the field or the remedy elsewhere.
    pub(crate) fn line(&self, field: Option<&str>, remedy: Option<&str>) -> String {
        let [field, colon] = field.map_or([""; 2], |field| [field, ": "]);
        let stop = if self.message.ends_with('?') { " " } else { ". " };
        let [stop, remedy] = remedy.map_or([""; 2], |remedy| [stop, remedy]);
        ["[", self.code.into(), "] ", field, colon, &self.message, stop, remedy].concat()
    }
}

/// `[Code] field: message. Remedy`
impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.line(self.field.as_deref(), self.remedy.as_deref()))
    }
}
