//! Plain data for the tables of cases. Times are in seconds, and every hold begins at 0.

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::config::{Hook, OnTimeout, Reason};
use crate::hold::{Cancel, Finish, Phase, Progress, Request, Restoring, Via, WaitingFor};
use crate::hooks::call::StoredCancel;
use crate::text::Duration;

pub(super) const TIMEOUT: i64 = 60;
pub(super) const ABANDON_AFTER: i64 = 40;

pub(super) fn at(seconds: i64) -> Timestamp {
    Timestamp::constant(1_893_499_200 + seconds, 0)
}

pub(super) fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

/// A hook with a call and a `cancel`, and with `changes` merged into it.
pub(super) fn hook_with(changes: Value) -> Hook {
    let mut hook = json!({
        "http": {"port": 80, "path": "/drain", "cancel": {"path": "/resume"}},
        "timeout": format!("{TIMEOUT}s"),
        "abandonAfter": format!("{ABANDON_AFTER}s"),
    });
    json_patch::merge(&mut hook, &changes);
    serde_json::from_value(hook).expect("a hook")
}

pub(super) fn hook() -> Hook {
    hook_with(json!({}))
}

/// What takes back a call that gave this reason.
pub(super) fn cancel(reason: Option<Reason>) -> Option<Cancel> {
    StoredCancel::for_hook(&hook(), reason)
}

/// As the webhook records it.
pub(super) fn request(via: Via) -> Request {
    Request::new("alice", via, OnTimeout::Proceed, seconds(ABANDON_AFTER as u64), at(0))
}

/// Once its hook has started, for a rollout if the request is a controller's.
pub(super) fn started(via: Via) -> Request {
    let reason = via.reason().or(Some(Reason::Rollout));
    Request { reason, deadline: Some(at(TIMEOUT)), ..request(via) }
}

/// Once its hook's call has begun.
pub(super) fn called(via: Via) -> Request {
    let request = started(via);
    Request { restarts_at_call: Some(0), cancel: cancel(request.reason), ..request }
}

/// Once its hook is over.
pub(super) fn over(via: Via) -> Request {
    Request { deadline: (via != Via::Mark).then(|| at(ABANDON_AFTER)), ..called(via) }
}

pub(super) const ANSWERED: Finish = Finish { cut_short: false, was_called: true, controller_may_take: false };

pub(super) fn requested(request: Request) -> Phase {
    waiting(request, WaitingFor::Turn)
}

pub(super) fn waiting(request: Request, waiting_for: WaitingFor) -> Phase {
    Phase::Requested { request, waiting_for, restoring: None }
}

pub(super) fn preparing(request: Request) -> Phase {
    Phase::Preparing { request, waiting_for: WaitingFor::Http, progress: Progress::default() }
}

pub(super) fn finished(request: Request) -> Phase {
    Phase::Finished { request, finish: ANSWERED }
}

pub(super) fn drained(request: Request) -> Phase {
    Phase::Drained { request: Request { deadline: None, ..request }, finish: ANSWERED, restarts: 0 }
}

/// A way back that began at `since`, with no `cancel` left to make.
pub(super) fn way_back(since: i64) -> Restoring {
    Restoring { since: at(since), deadline: at(since + 300), cancel: None, cancel_must_succeed: false }
}

/// A way back that began at `since`, and that is open only if the `cancel` succeeds.
pub(super) fn cancelling(since: i64, told: Reason) -> Restoring {
    Restoring { cancel: cancel(Some(told)), cancel_must_succeed: true, ..way_back(since) }
}
