//! The hold's state machine. [`next`] is all of it, but for the start of a hook, which depends on other pods.

use super::pass::{Pass, Request};
use crate::config::{OnTimeout, Reason};
use crate::engine::{Code, Finding, Refusal, Removal, Subject, decide_by};
use crate::hooks::hold::{self, Hold, Replacement, State, Via, WaitingFor};
use crate::hooks::marks::{self, Marks};
use crate::hooks::workload::is_marked_for_deletion;
use crate::hooks::{drain, steps, validation};
use crate::k8s::caller::Caller;
use crate::k8s::names::{HOOKED, STATE};
use crate::k8s::object::{Key, Name, Pod};
use crate::rules::RULES;
use crate::text::one_line;

pub(super) enum Next<'a> {
    /// Nothing to write.
    Stay,
    /// The hold is this from now on, which may be what it was.
    Hold(Hold, Option<Finding>),
    /// It waits for `start` to give it its turn.
    Wait(Request<'a>),
    /// No hold, and in service.
    Release(Option<Finding>),
    Delete(Reason),
}

/// Whether the request behind a hold still stands.
enum Wanted {
    Yes(Option<Reason>),
    No(String),
    CannotTell,
}

/// Plans the pod's next write, and returns what it is.
pub(super) fn advance<'a>(pod: &'a Pod, pass: &mut Pass<'a, '_>) -> Next<'a> {
    let next = next(pod, pass);
    match &next {
        Next::Stay | Next::Wait(_) => {}
        Next::Hold(hold, event) => pass.hold(pod, hold, event.clone()),
        Next::Release(event) => pass.write(pod, Marks::at_rest(Some(hooked(pod))), event.clone()),
        Next::Delete(reason) => pass.delete(pod, *reason),
    }
    next
}

fn next<'a>(pod: &'a Pod, pass: &mut Pass<'a, '_>) -> Next<'a> {
    use State::{DeleteRequested, PreparingDelete, ReadyToDelete};
    let (hook, cx, is_marked) = (pass.hook, pass.cx, is_marked_for_deletion(pod));
    let cancel = |why: &str| Next::Release(Some(Finding::progress(Code::HoldCancelled, why)));

    let hold = match (Hold::read(pod, cx.now), hooked(pod)) {
        // That is also how the hook of a marked pod ends. It stays out of service until its controller takes it.
        (Ok(Some(Hold { state: ReadyToDelete, .. })), "false") if is_marked => return Next::Stay,
        (_, "false") if pod.meta.label(STATE).is_some() => {
            return cancel(&format!("{HOOKED} is \"false\", which skips the hook"));
        }
        (Err(error), "true") => return Next::Release(Some(hold::unreadable(pod, &error))),
        (Ok(None), "true") if is_marked => return follow_mark(pod, pass),
        // The mark takes over a hold that someone else began.
        (Ok(Some(hold)), "true") if is_marked && hold.via != Via::Kruise => {
            let deadline = hold.deadline.filter(|_| hold.state == PreparingDelete);
            return Next::Hold(Hold { via: Via::Kruise, deadline, ..hold }, None);
        }
        (Ok(Some(hold)), "true") => hold,
        (Ok(None), _) if marks::open_new_gate(pod).is_some() => return Next::Stay,
        _ => return Next::Release(None),
    };

    pass.recheck_by(hold.deadline);
    pass.recheck_by(steps::end_of_grace(pod));
    let (can_answer, is_due) = (steps::can_answer(pod, cx), hold.is_due(cx.now));
    let is_stuck = is_stuck(pod, &hold, pass);
    let end_of_drain = || drain::last_activity(node_name(pod), cx) + hook.abandon_after;
    let has_marker = || drain::markers(node_name(pod), cx).next().is_some();
    match (hold.state, wanted(pod, &hold, hold.state == ReadyToDelete || is_stuck, pass)) {
        (_, Wanted::No(why)) => cancel(&why),

        (PreparingDelete, Wanted::Yes(Some(reason))) if is_stuck && pass.may_delete(pod, reason) => {
            Next::Delete(reason)
        }
        (PreparingDelete, _) if can_answer => {
            run_hook(pod, Hold { keeps_gate_open: hold.keeps_gate_open || is_stuck, ..hold }, pass)
        }
        (PreparingDelete, _) => cut_short(hold, pass),

        (DeleteRequested, _) if !can_answer && is_marked => cut_short(hold, pass),
        (DeleteRequested, _) if !can_answer => {
            cancel("the pod cannot answer a hook, so its next removal is admitted")
        }
        (DeleteRequested, _) if hold.waiting_for == WaitingFor::OtherPods => {
            match is_due || drain::others_have_left(pod, cx) {
                true => Next::Hold(
                    hold.enter(DeleteRequested, WaitingFor::Turn, Some(hook.abandon_after), cx.now),
                    None,
                ),
                false => Next::Hold(hold, None),
            }
        }
        // The drain is over. The node may stay out of service for days, and needs no second hook.
        (ReadyToDelete, _) if hold.via == Via::Drain && (hold.restarts.is_some() || !has_marker()) => {
            match hold.restarts.unwrap_or(pod.restarts) == pod.restarts {
                true => Next::Hold(Hold { deadline: None, restarts: Some(pod.restarts), ..hold }, None),
                false => cancel("its containers have restarted since the hook"),
            }
        }
        // Until the node's other hooks have ended, its drainer cannot have come back for the marker.
        (ReadyToDelete, _) if hold.via == Via::Drain && is_due && cx.now < end_of_drain() => {
            Next::Hold(Hold { deadline: Some(end_of_drain()), ..hold }, None)
        }
        (DeleteRequested, _) if is_due && hold.waiting_for == WaitingFor::Replacement => {
            let late = pass.pods.iter().find(|other| other.is_active() && !other.is_ready);
            let late = late.map_or("the replacement".into(), |late| format!("pod {}", Name(&late.meta.name)));
            let message =
                format!("{late} was not available within {}; going on with no replacement", hook.timeout);
            let hold = hold.enter(DeleteRequested, WaitingFor::Turn, Some(hook.abandon_after), cx.now);
            let hold = Hold { replacement: Some(Replacement::GivenUp), ..hold };
            Next::Hold(hold, Some(Finding::warning(Code::ReplacementGivenUp, message)))
        }
        (DeleteRequested | ReadyToDelete, _) if is_due => {
            let message = format!("gave up waiting for {}; the pod is in service", hold.waiting_for);
            Next::Release(Some(Finding::warning(Code::HoldAbandoned, message)))
        }
        (DeleteRequested, Wanted::Yes(reason)) if pod.in_service == Some(true) || !pod.has_gate => {
            Next::Wait(Request { pod, hold, reason })
        }

        (ReadyToDelete, Wanted::Yes(Some(reason))) if pass.may_delete(pod, reason) => Next::Delete(reason),
        (DeleteRequested | ReadyToDelete, _) => Next::Hold(hold, None),
    }
}

/// The hold for a pod that its controller has marked, which is over at once if the hook is not for that reason.
fn follow_mark<'a>(pod: &Pod, pass: &Pass<'_, '_>) -> Next<'a> {
    let reason = pass.workload.controller.reason_for_asking(pod, pass.cx).unwrap_or(Reason::Rollout);
    let hold = Hold::requested("kruise", Via::Kruise, pass.hook.abandon_after, pass.cx.now);
    let hold = Hold { reason: Some(reason), ..hold };
    if pass.hook.runs_for(reason) {
        let event = Finding::progress(Code::DeleteRequested, "Kruise has marked this pod for deletion");
        return Next::Hold(hold, Some(event));
    }
    let event = Finding::progress(Code::HookFinished, format!("the hook does not run for a {reason}"));
    end_hook(Hold { keeps_gate_open: true, ..hold }, event, pass)
}

/// What the pod's label is to say. The override is not Holdfast's to change.
fn hooked(pod: &Pod) -> &'static str {
    if pod.meta.label(HOOKED) == Some("false") { "false" } else { "true" }
}

fn node_name(pod: &Pod) -> &str {
    pod.node.as_deref().unwrap_or_default()
}

/// Whether its deadline has passed, and the write that would end it fails.
pub(super) fn is_stuck(pod: &Pod, hold: &Hold, pass: &Pass<'_, '_>) -> bool {
    let cx = pass.cx;
    hold.is_due(cx.now)
        && pass.hook.on_timeout == OnTimeout::Proceed
        && cx.facts.failed_write(pod, cx.now).is_some()
}

fn wanted(pod: &Pod, hold: &Hold, may_delete: bool, pass: &mut Pass<'_, '_>) -> Wanted {
    if hold.via == Via::Kruise {
        let is_gone = !is_marked_for_deletion(pod);
        return if is_gone {
            Wanted::No("Kruise's mark is no longer on the pod".into())
        } else {
            Wanted::Yes(None)
        };
    }
    let node = pass.cx.facts.cached(&Key::node(node_name(pod)));
    if hold.state == State::DeleteRequested && node.is_some_and(|node| pass.cx.has_released(node)) {
        return Wanted::No("its node is released, so its next removal is admitted".into());
    }
    // No guard can keep a DaemonSet's pod from going with its node.
    if hold.via == Via::Drain {
        return match pass.known(pass.cx.node_in_a_drain(node_name(pod))).flatten() {
            _ if pass.hook.on_drain.is_skip() => Wanted::No("the hook no longer runs for a drain".into()),
            Some(node) if node.is_out_of_service() => Wanted::Yes(None),
            Some(_) => Wanted::No("its node is back in service".into()),
            None => Wanted::CannotTell,
        };
    }
    if let Some(refusal) = refusal(pod, hold, pass) {
        return Wanted::No(format!("its removal would be refused: {}", one_line(&refusal, 400)));
    }
    if hold.via != Via::Controller {
        return Wanted::Yes(None);
    }
    if !pass.workload.is_observed {
        return Wanted::CannotTell;
    }
    // The cache is enough to go on waiting, but not to delete or to cancel.
    let (controller, hook) = (&pass.workload.controller, pass.hook);
    let deletes = |reason| controller.leaves_deletion_to_holdfast(reason);
    if hold.closes_gate(hook) && pod.has_gate && controller.needs_it_ready(pod, pass.pods, pass.cx) {
        return Wanted::No(
            "its controller has other pods to deal with first, and cannot while it is not Ready".into(),
        );
    }
    let stands = |reason| match hold.reason {
        // The pod was told why it goes, and a hook for another reason has not had its turn in the rollout.
        Some(began_for) if began_for != reason && reason != Reason::NodeChange => {
            !deletes(began_for) && !deletes(reason)
        }
        Some(_) => true,
        None => hook.runs_for(reason),
    };
    let reason = match pass.known(controller.removal_reason(pod, pass.cx)) {
        Some(Some(reason)) if stands(reason) && !(may_delete && deletes(reason)) => Some(Some(reason)),
        Some(_) => pass.confirmed_reason(pod),
        None => None,
    };
    match reason {
        Some(Some(reason)) if stands(reason) => Wanted::Yes(Some(reason)),
        Some(Some(reason)) => {
            Wanted::No(format!("the pod is wanted for a {reason}, which this hook is not for"))
        }
        Some(None) => {
            Wanted::No(format!("the {} controller no longer wants this pod gone", pass.workload.kind()))
        }
        // The hook runs on the controller's word, and then its own deletion is admitted.
        None if !may_delete && pass.plan.memory.has_failed_for_long(pass.hook, pass.cx.now) => {
            Wanted::Yes(Some(Reason::Rollout))
        }
        None => Wanted::CannotTell,
    }
}

/// What another guard, or once the hook runs another webhook or a budget, has against the removal now.
fn refusal(pod: &Pod, hold: &Hold, pass: &mut Pass<'_, '_>) -> Option<String> {
    let (cx, is_eviction) = (pass.cx, hold.via == Via::Eviction);
    let removal = Removal { pod, caller: &Caller::named(&hold.requested_by), is_eviction };
    let mut findings = decide_by(RULES, Subject::Removal(removal), cx).findings.into_iter();
    if let Some(finding) = findings.find(|finding| finding.refuses() > Some(Refusal::CouldNotTell)) {
        return Some(finding.line(None, None));
    }
    let is_due =
        hold.state != State::DeleteRequested && pass.plan.memory.is_dry_run_due(pod, hold.since, cx.now);
    let objection = is_due.then(|| cx.facts.objection(pod, is_eviction).ok()?)??;
    // A webhook that is down for a moment has not said no.
    (!objection.contains("failed calling webhook")).then(|| objection.into())
}

fn run_hook<'a>(pod: &Pod, hold: Hold, pass: &mut Pass<'_, '_>) -> Next<'a> {
    let (hook, cx) = (pass.hook, pass.cx);
    pass.plan
        .notices
        .extend(validation::undeclared_port(hook, &pod.ports).map(|found| (pod.target(), found)));
    let Some(wait) = steps::pending(pod, &hold, hook, &pass.plan.memory.calls, cx) else {
        return end_hook(hold, Finding::progress(Code::HookFinished, "the preDelete hook is done"), pass);
    };
    let waiting_for = wait.step;
    let has_moved_on = waiting_for != hold.waiting_for;
    let has_begun_to_fail = wait.error.is_some() && hold.last_error.is_none();
    let last_error = wait.error.or(hold.last_error.clone().filter(|_| !has_moved_on));
    let delay_since =
        hold.delay_since.or((has_moved_on && waiting_for == WaitingFor::Delay).then_some(cx.now));
    let hold = Hold { waiting_for, last_error, delay_since, ..hold };
    if hold.is_due(cx.now) {
        if hook.on_timeout == OnTimeout::Proceed {
            let message = format!(
                "the hook reached its deadline waiting for {}; the removal goes ahead",
                hold.awaited()
            );
            return end_hook(hold, Finding::warning(Code::HookTimedOut, message), pass);
        }
        pass.plan.notices.push((pod.target(), hold::overdue(pod, &hold)));
    }
    pass.recheck_by(wait.recheck);
    pass.plan.calls.extend(wait.call);
    let event = Finding::progress(Code::HookWaiting, format!("the hook waits for {}", hold.awaited()));
    Next::Hold(hold, (has_moved_on || has_begun_to_fail).then_some(event))
}

fn cut_short<'a>(hold: Hold, pass: &Pass<'_, '_>) -> Next<'a> {
    let event = Finding::progress(Code::HookFinished, "the pod cannot answer, so its hook is over");
    end_hook(Hold { is_cut_short: true, ..hold }, event, pass)
}

fn end_hook<'a>(hold: Hold, event: Finding, pass: &Pass<'_, '_>) -> Next<'a> {
    let longest_wait = (hold.via != Via::Kruise).then_some(pass.hook.abandon_after);
    Next::Hold(hold.enter(State::ReadyToDelete, WaitingFor::Caller, longest_wait, pass.cx.now), Some(event))
}
