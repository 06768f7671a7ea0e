//! The result of one transition.

use crate::engine::{Code, Finding};
use crate::hold::Phase;

#[derive(Debug, PartialEq)]
pub(crate) struct Next {
    pub(crate) phase: Phase,
    /// Recorded once the phase has been written.
    pub(crate) event: Option<Finding>,
}

impl Next {
    pub(super) fn to(phase: Phase) -> Self {
        Self { phase, event: None }
    }

    pub(super) fn with(self, event: Finding) -> Self {
        Self { event: Some(event), ..self }
    }

    pub(super) fn note(self, code: Code, message: impl Into<String>) -> Self {
        self.with(Finding::progress(code, message))
    }

    pub(super) fn warn(self, code: Code, message: impl Into<String>) -> Self {
        self.with(Finding::warning(code, message))
    }
}
