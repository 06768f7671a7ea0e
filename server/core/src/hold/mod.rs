//! A hold as a value, and its form on a pod. `hooks` has all that decides about one.
//!
//! This layer comes before `k8s` so that a pod's hold is parsed once, when the pod is.

mod phase;
mod request;
mod stored;
mod terms;
#[cfg(test)]
mod tests;

pub use self::phase::{Finish, Phase, Progress, Restoring};
pub(crate) use self::phase::{TIME_TO_RESTORE, Unready};
pub use self::request::Request;
pub(crate) use self::request::{Cancel, Membership, Replacement};
pub use self::stored::Unreadable;
pub(crate) use self::stored::{Marks, StoredHold};
pub use self::terms::{OnTimeout, Reason, State, Via, WaitingFor};
