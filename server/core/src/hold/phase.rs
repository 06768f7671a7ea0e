//! Where a pod stands with its hook, as one value. `docs/hold.md` has the diagram.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::request::{Cancel, Request};
use super::terms::{State, Via, WaitingFor};
use crate::text::Duration;

/// How long a pod that stays may take to be available again.
pub(crate) const TIME_TO_RESTORE: Duration = Duration::from_secs(5 * 60);

#[derive(Clone, Debug, PartialEq)]
pub enum Phase {
    InService,
    /// A removal has been asked for, and the hook has yet to start.
    Requested {
        request: Request,
        waiting_for: WaitingFor,
        /// What is left of the hold before this one.
        restoring: Option<Restoring>,
    },
    /// The hook runs.
    Preparing {
        request: Request,
        waiting_for: WaitingFor,
        progress: Progress,
    },
    /// The hook is over, and the pod may go.
    Finished {
        request: Request,
        finish: Finish,
    },
    /// The hook ran for a drain, which is over. The pod waits for its node to go or to come back.
    Drained {
        request: Request,
        finish: Finish,
        /// How often the pod's containers had restarted when the drain was over.
        restarts: u32,
    },
    Restoring(Restoring),
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Progress {
    pub last_error: Option<String>,
    /// When a delay began that is not the first step.
    pub(crate) delay_since: Option<Timestamp>,
    /// The hook's container was not ready when the hook began, and has not answered since.
    pub(crate) unready: Option<Unready>,
    /// An attempt at the call has got as far as the pod, which a new leader has to know.
    #[serde(default)]
    pub(crate) was_reached: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Unready {
    /// It has not been ready since it started, as with a broken version.
    SinceItsStart,
    /// It was ready once, as with a worker that is too busy for its probe.
    Lately,
}

impl Progress {
    /// The step in words, with how it last failed.
    pub fn awaited(&self, step: WaitingFor) -> String {
        match &self.last_error {
            Some(error) => format!("{step} (last error: {error})"),
            None => step.to_string(),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Finish {
    /// The hook neither ended nor timed out.
    pub(crate) cut_short: bool,
    /// The pod had the hook's call, whether or not it answered in time.
    pub(crate) was_called: bool,
    /// The leader's grant of a pod that someone else asked for: its controller wants it, and has room for it.
    pub(crate) controller_may_take: bool,
}

impl Finish {
    pub(crate) const CUT_SHORT: Self =
        Self { cut_short: true, was_called: false, controller_may_take: false };
}

/// The pod stays after all, and is on its way back into service.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Restoring {
    pub(crate) since: Timestamp,
    pub(crate) deadline: Timestamp,
    /// The `cancel` that has yet to be made. It has an annotation of its own.
    #[serde(skip)]
    pub(crate) cancel: Option<Cancel>,
    /// The pod may serve again only if that `cancel` succeeds.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) cancel_must_succeed: bool,
}

impl Phase {
    /// The request, with the value of the label `state` and what the hold waits for.
    pub fn held(&self) -> Option<(&Request, State, WaitingFor)> {
        match self {
            Self::InService | Self::Restoring(_) => None,
            Self::Requested { request, waiting_for, .. } => {
                Some((request, State::DeleteRequested, *waiting_for))
            }
            Self::Preparing { request, waiting_for, .. } => {
                Some((request, State::PreparingDelete, *waiting_for))
            }
            Self::Finished { request, .. } | Self::Drained { request, .. } => {
                Some((request, State::ReadyToDelete, WaitingFor::Caller))
            }
        }
    }

    pub fn request(&self) -> Option<&Request> {
        self.held().map(|(request, ..)| request)
    }

    pub(crate) fn request_mut(&mut self) -> Option<&mut Request> {
        match self {
            Self::InService | Self::Restoring(_) => None,
            Self::Requested { request, .. }
            | Self::Preparing { request, .. }
            | Self::Finished { request, .. }
            | Self::Drained { request, .. } => Some(request),
        }
    }

    /// The value of the label `state`.
    pub fn state(&self) -> Option<State> {
        self.held().map(|(_, state, _)| state)
    }

    pub fn progress(&self) -> Progress {
        if let Self::Preparing { progress, .. } = self { progress.clone() } else { Progress::default() }
    }

    /// `Some` in `Finished` and `Drained`.
    pub(crate) fn finish(&self) -> Option<Finish> {
        match self {
            Self::Finished { finish, .. } | Self::Drained { finish, .. } => Some(*finish),
            _ => None,
        }
    }

    /// `Some` in `Restoring`, and in a `Requested` that came before that was over.
    pub(crate) fn restoring(&self) -> Option<&Restoring> {
        match self {
            Self::Restoring(restoring) | Self::Requested { restoring: Some(restoring), .. } => {
                Some(restoring)
            }
            _ => None,
        }
    }

    /// What would take the hook's call back, or has yet to.
    pub(crate) fn cancel(&self) -> Option<&Cancel> {
        match self.restoring() {
            Some(restoring) => restoring.cancel.as_ref(),
            None => self.request()?.cancel.as_ref(),
        }
    }

    /// `Preparing`, `Finished` or `Drained`.
    pub(crate) fn hook_has_begun(&self) -> bool {
        matches!(self, Self::Preparing { .. } | Self::Finished { .. } | Self::Drained { .. })
    }

    /// In these phases, a hook may be the cause if the pod is not available.
    pub(crate) fn hook_has_begun_or_is_restoring(&self) -> bool {
        self.hook_has_begun() || self.restoring().is_some()
    }

    /// In these phases the pod is as good as gone, though it may still be Ready.
    pub(crate) fn hook_has_begun_or_is_surplus(&self) -> bool {
        self.hook_has_begun() || self.is_surplus()
    }

    pub(crate) fn is_surplus(&self) -> bool {
        self.request().is_some_and(Request::is_surplus)
    }

    /// The pod has been told to drain, and has yet to be told that it stays.
    pub(crate) fn awaits_cancel(&self) -> bool {
        self.restoring().is_some_and(|restoring| restoring.cancel.is_some())
    }

    /// A request that has had no effect, and that nothing but a lack of turns or of room keeps from starting.
    pub(crate) fn only_waits_for_its_turn(&self) -> bool {
        matches!(self, Self::Requested { waiting_for: WaitingFor::Turn, restoring: None, .. })
    }

    /// The hook has yet to start, and the pod would go without it if Holdfast let go now.
    pub(crate) fn is_queued(&self) -> bool {
        matches!(self, Self::Requested { request, .. } if request.is_queued || request.is_surplus())
    }

    /// Whether the hook is still running past its deadline.
    pub fn is_overdue(&self, now: Timestamp) -> bool {
        matches!(self, Self::Preparing { request, .. } if request.is_due(now))
    }

    /// Whether the hook is over, and a drain has made sure that it is not taken back.
    pub(crate) fn is_finished_for_drain(&self) -> bool {
        self.finish().is_some() && self.request().is_some_and(|request| request.via == Via::Drain)
    }

    /// The hook ran too early in a drain that is over, and can be taken back. So the next drain runs it again.
    pub(crate) fn runs_again(&self) -> bool {
        let Self::Drained { request, .. } = self else { return false };
        request.order_lost && (request.cancel.is_some() || !request.call_has_begun())
    }

    pub(crate) fn is_granted_to_controller(&self) -> bool {
        self.finish().is_some_and(|finish| finish.controller_may_take)
    }
}
