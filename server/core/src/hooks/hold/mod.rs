//! A hold: the value (`phase`), its form on the pod (`stored`), and here what the CLI and the metrics see of it.

mod phase;
mod stored;
mod terms;

use jiff::Timestamp;

pub(super) use self::phase::*;
pub use self::stored::*;
pub use self::terms::{State, Via, WaitingFor};
use crate::config::Reason;
use crate::engine::{Code, Finding};
use crate::k8s::names::HOOKED;
use crate::k8s::object::{Name, Pod};

pub(crate) const RULE_NAME: &str = "preDelete";

#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Hold {
    pub state: State,
    pub requested_by: String,
    pub via: Via,
    /// A controller's is known only once the leader has acted on its request.
    pub reason: Option<Reason>,
    /// When it entered `state`.
    pub since: Timestamp,
    /// When `state` ends at the latest. A controller's request waits for as long as it is wanted.
    pub deadline: Option<Timestamp>,
    pub waiting_for: WaitingFor,
    /// How the step that it waits for last failed.
    pub last_error: Option<String>,
    /// What its hook still waited for at the deadline, if that is how it ended.
    pub timed_out: Option<String>,
    /// [`WaitingFor::Http`] stands for a command.
    pub is_command: bool,
}

impl Hold {
    pub fn read(pod: &Pod, now: Timestamp) -> Result<Option<Self>, Unreadable> {
        let phase = Phase::read(pod, now)?;
        let Some((request, state, waiting_for)) = phase.held() else { return Ok(None) };
        let Progress { last_error, is_command, .. } = phase.progress();
        let Request { requested_by, via, reason, since, deadline, timed_out, .. } = request.clone();
        Ok(Some(Self {
            state,
            requested_by,
            via,
            reason,
            since,
            deadline,
            waiting_for,
            last_error,
            timed_out,
            is_command,
        }))
    }

    /// What it waits for, with how that last failed.
    pub fn awaited(&self) -> String {
        Progress { last_error: self.last_error.clone(), delay_since: None, is_command: self.is_command }
            .awaited(self.waiting_for)
    }

    pub fn is_due(&self, now: Timestamp) -> bool {
        self.deadline.is_some_and(|deadline| deadline <= now)
    }

    /// A running hook that is past its deadline.
    pub fn is_overdue(&self, now: Timestamp) -> bool {
        self.state == State::PreparingDelete && self.is_due(now)
    }
}

pub(crate) fn unreadable(pod: &Pod, error: &Unreadable) -> Finding {
    let message = format!("the hold of pod {} cannot be read, and is dropped: {error}", pod.key());
    Finding::warning(Code::HoldUnreadable, message).remedy("Ask for the removal again")
}

pub(crate) fn overdue(pod: &Pod, step: &str) -> Finding {
    let message = format!("the hook of pod {} is past its deadline, and still waits for {step}", pod.key());
    let pod = format!("pod/{} -n {}", Name(&pod.meta.name), Name(&pod.meta.namespace));
    Finding::warning(Code::HookOverdue, message)
        .remedy(format!("To let it go: kubectl label {pod} {HOOKED}=false --overwrite"))
}
