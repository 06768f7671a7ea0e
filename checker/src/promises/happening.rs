//! What the properties are told of.

use holdfast_core::config::Reason;
use holdfast_core::engine::Code;

use crate::case::{Case, Event, Time, Verb};
use crate::kubernetes::store::{Pod, PodId};

/// Each is judged before the store shows it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Happening {
    To(PodId, PodEvent),
    /// The node's drainer has nothing left to wait for.
    DrainEnds {
        node: u8,
    },
    Event(Event),
    FaultBegins,
    /// A review with no proof asks for a write or an Event.
    UnprovenReviewActs,
    StepEnds,
    /// Everyone has done all that they would do before `until`, but for answering a hook's call.
    TimePasses {
        until: Time,
    },
    /// Nothing is left to happen.
    Rest,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum PodEvent {
    Created,
    /// Someone other than its controller asks for its removal.
    CallerAsks(Verb),
    /// Holdfast sends its own request for that.
    HoldfastAsks(Verb),
    /// A request for it fails, as no replica answers.
    FailsClosed(Verb),
    /// A stranger's review of such a request gets a refusal.
    StrangerIsRefused,
    KruiseMarks,
    /// It gets its hook's call, which gives this reason.
    Called(Option<Reason>),
    /// It answers its hook's call with success.
    Answers,
    /// It answers its `cancel` with success.
    Resumes,
    SaysIdle,
    /// To any call.
    AnswersWithError,
    Restarts,
    CancelledByHand,
    /// A write that starts its hook is carried out, though the leader no longer allows for it.
    ForgottenStartLands,
    /// Holdfast records an Event about it.
    Reported(Code),
    /// It has its hook as its `preStop`, and is about to be removed with so many seconds.
    Terminates {
        grace_period: u32,
    },
    Removed(Remover),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Remover {
    Controller,
    Holdfast(Verb),
    Caller(Verb),
    /// The pod is lost.
    Nobody,
}

impl Happening {
    pub(super) fn concerns(self, case: &Case, pod: &Pod) -> bool {
        match self {
            Self::To(id, _) => id == pod.id,
            Self::DrainEnds { node } => case.node_of(pod.id.place) == node,
            Self::Event(_) | Self::FaultBegins => false,
            Self::UnprovenReviewActs | Self::StepEnds | Self::TimePasses { .. } | Self::Rest => true,
        }
    }

    /// Until when the world stays as it is, if this is a pause.
    pub(super) fn pause_until(self) -> Option<Time> {
        match self {
            Self::TimePasses { until } => Some(until),
            Self::Rest => Some(Time::MAX),
            _ => None,
        }
    }
}
