//! How a request can fail.

use std::error::Error as StdError;

use holdfast_core::text::one_line;
use kube::core::Status;
use kube::core::response::StatusDetails;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Error {
    /// The API server's `Status`, with a message that is safe to print.
    #[error("the API server answered {code}: {message}")]
    Status { code: u16, message: String, reason: String, details: Option<Box<StatusDetails>> },
    #[error("the API server cannot be reached: {0}")]
    Unreachable(String),
    #[error("the API server did not answer in time")]
    TimedOut,
    #[error("the API server's answer cannot be read: {0}")]
    Unreadable(String),
    #[error("no installation of Holdfast is known")]
    NotInstalled,
}

impl Error {
    pub fn code(&self) -> Option<u16> {
        if let Self::Status { code, .. } = self { Some(*code) } else { None }
    }

    pub(crate) fn is_not_found(&self) -> bool {
        self.code() == Some(404)
    }

    pub(crate) fn is_conflict(&self) -> bool {
        self.code() == Some(409)
    }

    pub(crate) fn is_throttled(&self) -> bool {
        self.code() == Some(429)
    }

    /// Whether the API server said no, as it does for a policy or a lack of rights.
    pub(crate) fn is_refusal(&self) -> bool {
        self.code().is_some_and(|code| (400..500).contains(&code) && ![404, 408, 409, 429].contains(&code))
    }

    /// Whether the same request may succeed later.
    pub fn is_temporary(&self) -> bool {
        matches!(self, Self::Unreachable(_) | Self::TimedOut | Self::Status { code: 429 | 500.., .. })
    }

    pub(crate) fn unreadable(error: impl std::fmt::Display) -> Self {
        Self::Unreadable(one_line(&error.to_string(), 300).into_owned())
    }
}

impl From<Status> for Error {
    fn from(Status { code, message, reason, details, .. }: Status) -> Self {
        let message = one_line(&message, 4096).into_owned();
        Self::Status { code, message, reason, details: details.map(Box::new) }
    }
}

impl From<kube::Error> for Error {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => (*status).into(),
            kube::Error::SerdeError(error) => Self::unreadable(error),
            // The outer errors only name layers of the client. The innermost says what happened.
            error => {
                let chain = std::iter::successors(Some(&error as &dyn StdError), |error| (*error).source());
                let root = chain.last().unwrap_or(&error);
                let cause = || Self::Unreachable(one_line(&root.to_string(), 300).into_owned());
                root.downcast_ref().cloned().unwrap_or_else(cause)
            }
        }
    }
}
