use std::{io, path::PathBuf, time::Duration};

use jiff::{SignedDuration, Timestamp};
use kube::runtime::watcher;

/// Each message holds its whole cause, so that one log line tells the story.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{}: {cause}", path.display())]
    File { path: PathBuf, cause: Box<Error> },
    #[error("{0}")]
    Read(io::Error),
    #[error("no PEM certificate found")]
    NoCertificate,
    #[error("not a valid certificate: {0}")]
    Certificate(String),
    #[error("not a usable private key: {0}")]
    Key(String),
    #[error("the private key does not belong to the certificate")]
    KeyMismatch,
    #[error("the certificate expired at {0}")]
    Expired(Timestamp),
    #[error("none of these CAs signed the serving certificate")]
    WrongCa,
    #[error("{0:?} is neither a DNS name nor an IP address")]
    Name(String),
    #[error("the {what} validity must be between {least:#} and {most:#}")]
    Lifetime { what: &'static str, least: SignedDuration, most: SignedDuration },
    #[error("could not sign a certificate: {0}")]
    Sign(rcgen::Error),
    #[error("the system gave no random bytes")]
    NoRandomness,
    #[error("{0}")]
    Format(String),
    #[error("format version {0} is from a newer Holdfast; upgrade again, or delete the Secret")]
    NewerFormat(u64),
    #[error("the API server answered {}: {}", .0.code, .0.message)]
    Refused(Box<kube::core::Status>),
    #[error("could not reach the API server: {}", root_cause(.0))]
    Unreachable(Box<kube::Error>),
    #[error("the API server did not answer within {0:?}")]
    Deadline(Duration),
}

impl From<kube::Error> for Error {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => Self::Refused(status),
            other => Self::Unreachable(Box::new(other)),
        }
    }
}

impl From<watcher::Error> for Error {
    fn from(error: watcher::Error) -> Self {
        use watcher::Error::*;
        match error {
            InitialListFailed(error) | WatchStartFailed(error) | WatchFailed(error) => error.into(),
            WatchError(status) => Self::Refused(status),
            NoResourceVersion => Self::Format(error.to_string()),
        }
    }
}

/// The outer layers say only "client error".
fn root_cause(error: &kube::Error) -> String {
    let chain = std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source());
    chain.last().map(ToString::to_string).unwrap_or_default()
}
