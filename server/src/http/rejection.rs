//! What a caller is told past a limit, and how that is counted.

use ::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use prometheus_client::metrics::{counter::Counter, family::Family};
use prometheus_client::registry::Registry;
use strum::{EnumIter, IntoEnumIterator, IntoStaticStr};

/// Why a body was not read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Rejection {
    #[error("the request body is larger than the limit of {limit} bytes")]
    TooLarge { limit: usize },
    #[error("the request body did not arrive in time")]
    TooSlow,
    #[error("too many request bodies are in flight; try again")]
    Overloaded,
    #[error("the request body was cut short or badly framed")]
    Broken,
}

impl Rejection {
    pub(super) fn cause(self) -> Cause {
        match self {
            Self::TooLarge { .. } => Cause::BodyTooLarge,
            Self::TooSlow => Cause::BodyTimeout,
            Self::Overloaded => Cause::BodyMemory,
            Self::Broken => Cause::BodyBroken,
        }
    }
}

impl IntoResponse for Rejection {
    fn into_response(self) -> Response {
        let status = match self {
            Self::TooLarge { .. } => StatusCode::PAYLOAD_TOO_LARGE,
            Self::TooSlow => StatusCode::REQUEST_TIMEOUT,
            Self::Overloaded => StatusCode::SERVICE_UNAVAILABLE,
            Self::Broken => StatusCode::BAD_REQUEST,
        };
        // The rest of the body is unread, so HTTP/1.1 cannot go on. hyper drops the header from HTTP/2.
        (status, [(header::CONNECTION, "close")], format!("{self}\n")).into_response()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumIter, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub(super) enum Cause {
    BodyTooLarge,
    BodyTimeout,
    BodyMemory,
    BodyBroken,
    HeaderTooLarge,
    HeaderTimeout,
    HandshakeFailed,
    HandshakeTimeout,
    ConnectionEvicted,
    ConnectionLimit,
}

#[derive(Default)]
pub(super) struct Rejections(Family<[(&'static str, &'static str); 1], Counter>);

impl Rejections {
    pub(super) fn register(registry: &mut Registry) -> Self {
        let this = Self::default();
        // A series that starts at 1 shows no increase.
        for cause in Cause::iter() {
            this.add(cause, 0);
        }
        let help = "Requests and connections that the HTTP server turned away";
        registry.register("requests_rejected", help, this.0.clone());
        this
    }

    pub(super) fn count(&self, cause: Cause) {
        self.add(cause, 1);
    }

    fn add(&self, cause: Cause, count: u64) {
        self.0.get_or_create(&[("cause", cause.into())]).inc_by(count);
    }
}
