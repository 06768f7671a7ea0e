//! `holdfast try`: which pod gets a hook's call, and what its answers show.

use std::time;

use crate::config::{Hook, Reason};
use crate::engine::{Context, Finding};
use crate::facts::Unknown;
use crate::hooks::call::{Action, CANCEL_TIMEOUT, Call};
use crate::hooks::kinds::Workload;
use crate::hooks::pre_stop::has_call_for_kubelet;
use crate::hooks::spec::overridden;
use crate::k8s::names::{DISABLED, OVERRIDES, PRE_DELETE};
use crate::k8s::object::{Object, Pod};
use crate::text::Duration;

/// A success that comes sooner may have waited for nothing. The way through the API server takes time too.
const AT_ONCE: Duration = Duration::from_secs(2);
/// How often a `cancel` is sent that gets no answer.
const UNANSWERED_CANCELS: usize = 3;

/// One run of a hook's call, on one pod.
#[derive(Clone, Debug, PartialEq)]
pub struct Rehearsal {
    pub pod: Pod,
    pub reason: Reason,
    pub timeout: Duration,
    pub call: Action,
    pub cancel: Option<Action>,
    /// Whether the kubelet makes this call too, on pods that are made under `enforce`.
    is_pre_stop: bool,
}

/// Why nothing is tried.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum CannotTry {
    #[error("it has no preDelete hook")]
    NoHook,
    #[error("its hook has neither http nor exec, so there is no call to try")]
    NoCall,
    #[error(
        "its overrides have no call, and you may not read its profile. Give Holdfast's config with --config"
    )]
    ProfileUnknown,
    #[error("its hook has a fault")]
    Fault(Box<Finding>),
    #[error("its hook does not run for the reason {0}")]
    NotForReason(Reason),
    #[error("that takes a pod that is Ready, is not held, and declares the hook's port")]
    NoPod,
    #[error("{0}")]
    Unknown(Unknown),
}

/// How one attempt at a call has ended.
#[derive(Clone, Debug, PartialEq, strum::Display)]
pub enum Answer {
    #[strum(to_string = "success")]
    Success,
    #[strum(to_string = "HTTP {0}")]
    Status(u16),
    #[strum(to_string = "exit code {0}")]
    Exit(i32),
    #[strum(to_string = "the container could not start the command")]
    NotStarted,
    /// The pod may have had the call.
    #[strum(to_string = "{0}")]
    Broken(String),
    #[strum(to_string = "{0}")]
    NotDelivered(String),
}

impl Answer {
    /// Whether it says that the pod does not have this path, method or program. Asking again would not change that.
    fn is_mistake(&self) -> bool {
        match self {
            // These are also used for "not now".
            Self::Status(408 | 409 | 423 | 425 | 429) => false,
            Self::Status(code) => matches!(code, 300..=499 | 501),
            // A shell's codes for a program that it cannot run or find.
            Self::Exit(code) => matches!(code, 126 | 127),
            Self::NotStarted => true,
            Self::Success | Self::Broken(_) | Self::NotDelivered(_) => false,
        }
    }

    /// Whether the pod has said that it is not done.
    fn is_not_yet(&self) -> bool {
        matches!(self, Self::Status(_) | Self::Exit(_)) && !self.is_mistake()
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Attempt {
    pub answer: Answer,
    pub took: Duration,
}

/// The attempts at the call or at its `cancel`, in order.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Attempts {
    pub ended: Vec<Attempt>,
    pub cut_short: Option<CutShort>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CutShort {
    TimedOut,
    Interrupted,
    /// The pod is gone, or its real hook has been asked for.
    PodTaken,
}

impl Attempts {
    fn last_answer(&self) -> Option<&Answer> {
        self.ended.last().map(|attempt| &attempt.answer)
    }

    fn has_succeeded(&self) -> bool {
        self.last_answer() == Some(&Answer::Success)
    }

    fn may_have_reached_pod(&self) -> bool {
        let is_lost = |attempt: &Attempt| matches!(attempt.answer, Answer::NotDelivered(_));
        self.cut_short.is_some() || !self.ended.iter().all(is_lost)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stage {
    Call,
    Cancel,
}

impl Stage {
    pub fn needs_another_attempt(self, attempts: &Attempts) -> bool {
        match attempts.last_answer() {
            None => true,
            Some(Answer::Broken(_) | Answer::NotDelivered(_)) => {
                self == Self::Cancel && attempts.ended.len() < UNANSWERED_CANCELS
            }
            Some(answer) => answer.is_not_yet(),
        }
    }
}

/// One line of the report.
#[derive(Clone, Debug, PartialEq)]
pub enum Conclusion {
    Passed(String),
    Note(String),
    Failed(String),
}

/// Whether `pod` serves, with no hold. A rehearsal's `cancel` would take a real hook's call back.
pub fn is_left_alone(pod: &Pod) -> bool {
    pod.is_active() && pod.hold().request().is_none()
}

impl Rehearsal {
    /// For a pod, or for the youngest pod of a workload. The mode does not matter.
    pub fn of(object: &Object, reason: Option<Reason>, cx: Context<'_>) -> Result<Self, CannotTry> {
        let workload = match object {
            Object::Pod(pod) => Workload::of(pod, cx).map_err(CannotTry::Unknown)?,
            _ => Workload::of_object(object),
        };
        let workload = workload.ok_or(CannotTry::NoHook)?;
        let hook = hook_of(&workload, cx)?;
        let first_reason = hook.reasons.iter().flatten().next().copied();
        let reason = reason.or(first_reason).unwrap_or(Reason::Delete);
        if !hook.runs_for(reason) {
            return Err(CannotTry::NotForReason(reason));
        }
        let pods = match object {
            Object::Pod(pod) => vec![&**pod],
            _ => workload.live_pods(cx).map_err(CannotTry::Unknown)?,
        };
        let rehearsals = pods.into_iter().filter_map(|pod| Self::on(pod, &hook, reason, cx));
        rehearsals.max_by_key(|rehearsal| rehearsal.pod.meta.creation_timestamp).ok_or(CannotTry::NoPod)
    }

    fn on(pod: &Pod, hook: &Hook, reason: Reason, cx: Context<'_>) -> Option<Self> {
        if !pod.containers_are_ready || !is_left_alone(pod) {
            return None;
        }
        let (call, cancel) = Call::of_rehearsal(pod, hook, reason, cx)?;
        let is_pre_stop = has_call_for_kubelet(hook);
        Some(Self { pod: pod.clone(), reason, timeout: hook.timeout, call, cancel, is_pre_stop })
    }

    pub fn time_for(&self, stage: Stage) -> Duration {
        match stage {
            Stage::Call => self.timeout,
            Stage::Cancel => CANCEL_TIMEOUT,
        }
    }

    /// The `cancel` to make after these calls.
    pub fn cancel_after(&self, calls: &Attempts) -> Option<&Action> {
        self.cancel.as_ref().filter(|_| self.may_be_left_drained(calls, &Attempts::default()))
    }

    /// Whether the pod may have stopped taking work, with nothing to take that back or to remove the pod.
    pub fn may_be_left_drained(&self, calls: &Attempts, cancels: &Attempts) -> bool {
        let is_taken = [calls, cancels].iter().any(|attempts| attempts.cut_short == Some(CutShort::PodTaken));
        calls.may_have_reached_pod() && !cancels.has_succeeded() && !is_taken
    }

    pub fn conclusions(&self, calls: &Attempts, cancels: &Attempts) -> Vec<Conclusion> {
        let mut conclusions = vec![self.conclusion(Stage::Call, calls)];
        conclusions.extend(self.as_pre_stop(calls));
        if self.cancel_after(calls).is_some() {
            conclusions.push(self.conclusion(Stage::Cancel, cancels));
        }
        conclusions
    }

    fn conclusion(&self, stage: Stage, attempts: &Attempts) -> Conclusion {
        let (subject, fields) = match (stage, &self.call) {
            (Stage::Call, Action::Http(_)) => ("The call", "http.path, http.method and http.headers"),
            (Stage::Call, Action::Exec(_)) => ("The call", "exec.command"),
            (Stage::Cancel, Action::Http(_)) => ("The cancel", "http.cancel"),
            (Stage::Cancel, Action::Exec(_)) => ("The cancel", "exec.cancel.command"),
        };
        Conclusion::Failed(match (attempts.cut_short, attempts.last_answer()) {
            (_, Some(Answer::Success)) => return Conclusion::Passed(format!("{subject} succeeded.")),
            (Some(CutShort::Interrupted), _) => format!("{subject} was interrupted."),
            (Some(CutShort::PodTaken), _) => format!("{subject} was given up, as the pod is being removed."),
            (Some(CutShort::TimedOut), _) | (None, None) => {
                format!("{subject} did not succeed within {}.", self.time_for(stage))
            }
            (None, Some(answer)) if answer.is_mistake() => {
                format!("{subject} is wrong: {answer}. Check {fields}.")
            }
            (None, Some(answer)) => format!("{subject} got no answer: {answer}."),
        })
    }

    /// A pod may give up at its deadline, which it is told in whole seconds and reads by its own clock.
    fn is_near_deadline(&self, took: Duration) -> bool {
        time::Duration::from(took) + AT_ONCE.into() >= self.timeout.into()
    }

    /// The kubelet calls once and ignores the answer, so only the first attempt counts.
    fn as_pre_stop(&self, calls: &Attempts) -> Option<Conclusion> {
        if !self.is_pre_stop {
            return Some(Conclusion::Note(
                "The kubelet does not make this call, so it need not wait.".into(),
            ));
        }
        let Attempt { answer, took } = calls.ended.first()?;
        match answer {
            Answer::Success if *took < AT_ONCE => Some(Conclusion::Note(
                "The call succeeded at once. If the pod had work, it would not wait as a preStop.".into(),
            )),
            Answer::Success => Some(Conclusion::Passed(format!(
                "As a preStop the call would wait: it answered after {took}."
            ))),
            _ if !answer.is_not_yet() => None,
            _ if *took >= AT_ONCE && self.is_near_deadline(*took) => None,
            _ => Some(Conclusion::Failed(format!(
                "As a preStop the call would not wait: it gave {answer} after {took}, and the kubelet does not ask \
                 again. Answer only when the pod is ready to go, or set preStop to false."
            ))),
        }
    }
}

/// The hook that the workload has, or would have under `enforce`, if that has a call.
fn hook_of(workload: &Workload<'_>, cx: Context<'_>) -> Result<Hook, CannotTry> {
    let resolution = workload.resolve(Some(workload.meta), cx).map_err(CannotTry::Unknown)?;
    if let Some(fault) = resolution.fault {
        return Err(CannotTry::Fault(Box::new(fault)));
    }
    let has_call = |hook: &Hook| hook.http.is_some() || hook.exec.is_some();
    let has_opted_in = workload.meta.label(PRE_DELETE).is_some_and(|profile| profile != DISABLED);
    match resolution.hook {
        Some(hook) if has_call(&hook) => Ok(hook),
        // A command on a pod is believed only if a profile has it too.
        Some(_) if workload.traits.keeps_hook_on_pod && !cx.config.pre_delete.is_known() => {
            Err(CannotTry::ProfileUnknown)
        }
        Some(_) => Err(CannotTry::NoCall),
        // Under `warn` a workload does not show its effective hook. A call in its overrides replaces the profile's.
        None if has_opted_in && !cx.config.pre_delete.is_known() => {
            let overrides = workload.meta.annotation(OVERRIDES).unwrap_or("{}");
            overridden(&Hook::default(), overrides).ok().filter(has_call).ok_or(CannotTry::ProfileUnknown)
        }
        None => Err(CannotTry::NoHook),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::Answer::{Broken, Exit, NotDelivered, NotStarted, Status, Success};
    use super::*;
    use crate::facts::Snapshot;

    const REQUEST: &str = "{http: {port: 80, cancel: {path: /resume}}, timeout: 1m}";

    fn rehearsal(fields: &str) -> Rehearsal {
        let pod = serde_json::from_value(json!({
            "spec": {"containers": [{"name": "app", "ports": [{"containerPort": 80}]}]},
            "status": {"podIP": "10.0.0.1", "conditions": [{"type": "Ready", "status": "True"}]},
        }));
        let hook = serde_saphyr::from_str(fields).unwrap();
        let (pod, config, identity) = (&pod.unwrap(), &Default::default(), &Default::default());
        let on = |cx: Context<'_>| Rehearsal::on(pod, &hook, Reason::Delete, cx);
        Snapshot::default()
            .settle(|facts| on(Context { config, identity, facts, now: Default::default() }))
            .unwrap()
    }

    /// Each answer with the seconds that it took.
    fn attempts(answers: &[(Answer, u64)], cut_short: Option<CutShort>) -> Attempts {
        let attempt = |(answer, seconds): &(Answer, u64)| Attempt {
            answer: answer.clone(),
            took: Duration::from_secs(*seconds),
        };
        Attempts { ended: answers.iter().map(attempt).collect(), cut_short }
    }

    #[test]
    fn only_a_pod_that_is_not_done_is_called_again() {
        for (answer, is_called_again, is_cancelled_again) in [
            (Success, false, false),
            (Status(503), true, true),
            (Status(202), true, true),
            (Status(429), true, true),
            (Status(404), false, false),
            (Status(307), false, false),
            (Exit(1), true, true),
            (Exit(127), false, false),
            (NotStarted, false, false),
            (Broken("cut".into()), false, true),
            (NotDelivered("no right".into()), false, true),
        ] {
            let so_far = attempts(&[(answer.clone(), 0)], None);
            assert_eq!(Stage::Call.needs_another_attempt(&so_far), is_called_again, "{answer}");
            assert_eq!(Stage::Cancel.needs_another_attempt(&so_far), is_cancelled_again, "{answer}");
        }
    }

    #[test]
    fn a_call_that_may_have_arrived_is_taken_back_unless_the_pod_is_going() {
        for (calls, is_cancelled) in [
            (attempts(&[(Success, 5)], None), true),
            (attempts(&[(Status(404), 0)], None), true),
            (attempts(&[(Broken("cut".into()), 0)], None), true),
            (attempts(&[], Some(CutShort::Interrupted)), true),
            (attempts(&[], Some(CutShort::TimedOut)), true),
            (attempts(&[(Status(503), 0), (NotDelivered("no route".into()), 0)], None), true),
            (attempts(&[(NotDelivered("no right".into()), 0)], None), false),
            (attempts(&[(Status(503), 0)], Some(CutShort::PodTaken)), false),
        ] {
            assert_eq!(rehearsal(REQUEST).cancel_after(&calls).is_some(), is_cancelled, "{calls:?}");
        }
    }

    #[test]
    fn the_first_answer_shows_whether_the_call_would_wait_as_a_pre_stop() {
        let polled = [(Status(503), 0), (Success, 0)];
        for (fields, answers, expected) in [
            (REQUEST, &[(Success, 6)][..], "passed"),
            (REQUEST, &[(Success, 0)], "note"),
            (REQUEST, &polled, "failed"),
            (REQUEST, &[(Status(503), 30), (Success, 5)], "failed"),
            (REQUEST, &[(Status(503), 59)], "nothing"),
            (REQUEST, &[(Status(404), 0)], "nothing"),
            ("{http: {port: 80}, preStop: false}", &polled, "note"),
            ("{http: {port: 80, method: POST}}", &polled, "note"),
            ("{exec: {command: [drain]}}", &[(Exit(1), 0), (Success, 0)], "failed"),
        ] {
            let found = match rehearsal(fields).as_pre_stop(&attempts(answers, None)) {
                Some(Conclusion::Passed(_)) => "passed",
                Some(Conclusion::Note(_)) => "note",
                Some(Conclusion::Failed(_)) => "failed",
                None => "nothing",
            };
            assert_eq!(found, expected, "{fields} and {answers:?}");
        }
    }
}
