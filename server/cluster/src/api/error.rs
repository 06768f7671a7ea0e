//! How a request can fail.

use holdfast_core::text::one_line;
use serde::Deserialize;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("the API server answered {code}: {message}")]
    Status { code: u16, message: String },
    #[error("the API server cannot be reached: {0}")]
    Unreachable(String),
    #[error("the API server did not answer in time")]
    TimedOut,
    #[error("the API server's answer cannot be read: {0}")]
    Unreadable(String),
}

impl Error {
    pub fn code(&self) -> Option<u16> {
        if let Self::Status { code, .. } = self { Some(*code) } else { None }
    }

    pub fn is_not_found(&self) -> bool {
        self.code() == Some(404)
    }

    pub fn is_conflict(&self) -> bool {
        self.code() == Some(409)
    }

    /// From a `Status` object, or from whatever text a proxy sent in its place.
    pub(super) fn from_body(code: Option<u16>, body: &[u8]) -> Self {
        #[derive(Deserialize)]
        struct Status {
            code: Option<u16>,
            message: String,
        }
        let status = serde_json::from_slice(body).unwrap_or_else(|_| Status {
            code: None,
            message: String::from_utf8_lossy(body).trim().to_owned(),
        });
        Self::Status {
            code: code.or(status.code).unwrap_or(500),
            message: one_line(&status.message, 4096).into_owned(),
        }
    }

    /// The outer errors only name layers of the client. The innermost says what happened.
    pub(super) fn unreachable(error: &(dyn std::error::Error + 'static)) -> Self {
        let root = std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error);
        Self::Unreachable(one_line(&root.to_string(), 300).into_owned())
    }

    pub(super) fn unreadable(error: impl std::fmt::Display) -> Self {
        Self::Unreadable(one_line(&error.to_string(), 300).into_owned())
    }
}
