//! The webhook's half of a hold: refuse the removal for now, and record that it was asked for.

use super::hold::{self, Hold, State, Via, WaitingFor};
use super::marks::{self, Marks};
use super::profile;
use super::steps::can_answer;
use super::workload::Workload;
use crate::config::{Hook, Mode, OnDrain, OnTimeout, Reason};
use crate::engine::{Code, Context, Decision, Effect, Finding, Refusal, Removal, label_command};
use crate::facts::{Query, Unknown};
use crate::k8s::names::HOOKED;
use crate::k8s::object::{Name, Node, Pod, Resource};
use crate::text::{Duration, Quoted};

/// How long past a deadline the leader has to act on it, before any replica admits the removal.
const TIME_TO_END_A_HOOK: Duration = Duration::from_secs(1);
/// Longer, for a removal that would skip a whole hook or exceed a rollout's budget: it covers a change of leader.
const TIME_TO_DROP_A_REQUEST: Duration = Duration::from_secs(30);

pub(super) fn removal(removal: Removal<'_>, cx: Context<'_>, out: &mut Decision) {
    let pod = removal.pod;
    let judged = match cx.config.pre_delete.mode {
        Mode::Enforce if is_holdable(pod, cx) => judge(removal, cx, out),
        Mode::Enforce => Ok(()),
        _ => preview(removal, cx, out),
    };
    if let Err(unknown) = judged {
        let finding =
            Finding::could_not_check(format_args!("the preDelete hook of pod {}", pod.key()), &unknown);
        // A failed read stops no hook that is running, and keeps no pod that has no deadline.
        let is_running = matches!(Hold::read(pod, cx.now),
            Ok(Some(hold)) if hold.state == State::PreparingDelete && !hold.is_due(cx.now));
        out.report(if is_running && !unknown.is_malformed() { finding.refusing() } else { finding });
    }
}

fn judge(removal: Removal<'_>, cx: Context<'_>, out: &mut Decision) -> Result<(), Unknown> {
    let Removal { pod, caller, .. } = removal;
    let hold = Hold::read(pod, cx.now);
    // A controller replaces unready pods whatever its budget, even one that someone else's hook made so.
    let may_jump_queue = |hold: &Hold| {
        caller.is_kubernetes_controller()
            && !pod.is_ready
            && !matches!(hold.via, Via::Controller | Via::Drain)
            && !is_overdue_by(TIME_TO_DROP_A_REQUEST, hold, cx)
    };
    if matches!(&hold, Ok(Some(hold)) if hold.state == State::ReadyToDelete && !may_jump_queue(hold)) {
        return Ok(());
    }
    // Where all controllers share a user, only a fresh workload tells a rollout from a clean-up.
    let source = if caller.is_controller_manager() { cx.live_if_quick() } else { cx };
    let Some(workload) = Workload::of(pod, source)? else {
        return Ok(());
    };
    let Some(hook) = workload.confirmed_hook(cx)?.hook else {
        return Ok(());
    };
    let via = via(removal, &workload, &hook, cx);
    // Past the deadline, a failed read keeps no pod.
    let jumps_queue = |hold: &Hold| {
        via == Via::Controller
            && may_jump_queue(hold)
            && is_out_of_turn(pod, &workload, cx).unwrap_or(!hold.is_due(cx.now))
    };
    let passes = match &hold {
        // What a controller that asks by marking deletes outright, it has decided not to hook.
        _ if via == Via::Kruise => true,
        _ if !hold::has_begun(pod) && is_for_other_reason(pod, via, &workload, &hook, cx) => {
            // There is no hook to ask for, so nothing is recorded.
            if via == Via::Controller
                && is_coming_back(pod, &hook, cx)
                && is_out_of_turn(pod, &workload, cx) == Ok(true)
            {
                out.report(no_room(pod));
            }
            return Ok(());
        }
        Ok(None) => via == Via::Controller && workload.controller.waits_for_hook(removal, cx) == Ok(false),
        Ok(Some(hold @ Hold { state: State::ReadyToDelete, .. })) => !jumps_queue(hold),
        Ok(Some(hold)) => {
            hook.on_timeout == OnTimeout::Proceed && has_run_out(hold, cx) && !jumps_queue(hold)
        }
        Err(_) => false,
    };
    if passes {
        return Ok(());
    }
    if !matches!(&hold, Ok(Some(hold)) if hold.state != State::DeleteRequested)
        && let Some(finding) = marks::not_recorded(pod, &hook, cx)
    {
        out.notices.push((workload.target(), finding.clone()));
        out.report(finding);
        return Ok(());
    }
    out.report(held(removal, hold.as_ref().ok().and_then(Option::as_ref), &hook));
    // The leader drops it. That write wakes the controller, and other callers retry by themselves.
    out.findings.extend(hold.err().map(|error| hold::unreadable(pod, &error)));
    if needs_recording(pod, via, cx) {
        out.effects.extend(record(removal, via, &hook, cx));
    }
    Ok(())
}

/// What `enforce` would do. In the other modes no pod is marked, so its workload alone tells.
fn preview(
    removal @ Removal { pod, .. }: Removal<'_>,
    cx: Context<'_>,
    out: &mut Decision,
) -> Result<(), Unknown> {
    if pod.meta.label(HOOKED) != Some("false")
        && let Some(workload) = Workload::of(pod, cx)?.filter(|_| can_answer(pod, cx))
        && let Some(hook) = profile::resolve(&workload, Some(workload.meta), cx)?.hook
        && !is_for_other_reason(pod, via(removal, &workload, &hook, cx), &workload, &hook, cx)
    {
        out.report(profile::would_be_held(format_args!("pod {}", pod.key()), &hook));
    }
    Ok(())
}

fn via(removal: Removal<'_>, workload: &Workload<'_>, hook: &Hook, cx: Context<'_>) -> Via {
    let is_drained =
        |node: &str| cx.node_in_a_drain(node).ok().flatten().is_some_and(Node::is_out_of_service);
    match removal.is_eviction {
        true if !hook.on_drain.is_skip() && removal.pod.node.as_deref().is_some_and(is_drained) => Via::Drain,
        _ if workload.controller.has_sent(removal, cx) => workload.controller.via(),
        true => Via::Eviction,
        false => Via::Delete,
    }
}

/// Whether the hook's `reasons` leave this removal out. A controller's reason is confirmed live.
fn is_for_other_reason(pod: &Pod, via: Via, workload: &Workload<'_>, hook: &Hook, cx: Context<'_>) -> bool {
    let is_other = |live: Workload<'_>| {
        live.controller.reason_for_asking(pod, cx.live()).is_ok_and(|reason| !hook.runs_for(reason))
    };
    match via.reason() {
        Some(reason) => !hook.runs_for(reason),
        None if workload.controller.reasons().into_iter().all(|reason| hook.runs_for(reason)) => false,
        None => Workload::get(&workload.key(), cx.live()).ok().flatten().is_some_and(is_other),
    }
}

pub(super) fn is_holdable(pod: &Pod, cx: Context<'_>) -> bool {
    pod.meta.label(HOOKED) == Some("true") && pod.is_active() && can_answer(pod, cx)
}

/// Whether the deadline has passed, and the leader has not acted on it.
fn has_run_out(hold: &Hold, cx: Context<'_>) -> bool {
    let grace =
        if hold.state == State::PreparingDelete { TIME_TO_END_A_HOOK } else { TIME_TO_DROP_A_REQUEST };
    is_overdue_by(grace, hold, cx)
}

fn is_overdue_by(grace: Duration, hold: &Hold, cx: Context<'_>) -> bool {
    hold.deadline.is_some_and(|deadline| deadline + grace <= cx.now)
}

/// Whether a hold may just have ended, so that the controller can still take this sound pod for an unready one.
/// The marks go first, then the gate opens, then the kubelet reports it, and then the controller reads that.
fn is_coming_back(pod: &Pod, hook: &Hook, cx: Context<'_>) -> bool {
    let end_of_hold = |changed| match pod.in_service {
        Some(false) => changed + hook.timeout + hook.abandon_after,
        _ => changed,
    };
    pod.is_ready_but_for_gate
        && pod.gate_changed_at.is_some_and(|changed| cx.now < end_of_hold(changed) + TIME_TO_DROP_A_REQUEST)
}

/// Whether only a rollout wants `pod` gone, and that rollout has no room for it.
fn is_out_of_turn<'a>(pod: &Pod, workload: &Workload<'a>, cx: Context<'a>) -> Result<bool, Unknown> {
    if workload.controller.limits_itself()
        || workload.controller.removal_reason(pod, cx.live())? != Some(Reason::Rollout)
    {
        return Ok(false);
    }
    let has_room = |mut pods: Vec<&'a Pod>| {
        pods.retain(|pod| workload.owns(pod));
        workload.controller.budget(&pods, cx)(pod, &[])
    };
    // Only the leader's cache is sure to show every hook that has started.
    let live = Query::all(Resource::Pod).in_namespace(&workload.meta.namespace).matching(workload.selector);
    Ok(!has_room(workload.cached_pods(cx)) || !has_room(cx.facts.list(live)?))
}

/// A request is recorded once. Only one that has less to wait for replaces it: a halted rollout
/// or a full PodDisruptionBudget must not hold up a plain delete.
fn needs_recording(pod: &Pod, via: Via, cx: Context<'_>) -> bool {
    match Hold::read(pod, cx.now) {
        Ok(None) | Err(_) => true,
        Ok(Some(Hold { state: State::DeleteRequested, via: recorded, .. })) => {
            let rank = |via| {
                [Via::Controller, Via::Eviction, Via::Drain, Via::Delete].iter().position(|it| *it == via)
            };
            rank(recorded).is_some() && rank(recorded) < rank(via)
        }
        Ok(Some(_)) => false,
    }
}

/// The reviewed pod is only the caller's word, so the write rests on the pod as the API server has shown it.
fn record(
    Removal { pod: reviewed, caller, .. }: Removal<'_>,
    via: Via,
    hook: &Hook,
    cx: Context<'_>,
) -> Option<Effect> {
    let cached = cx.facts.cached::<Pod>(&reviewed.key());
    let cached = cached.filter(|pod| pod.meta.resource_version == reviewed.meta.resource_version);
    let pod = cached.or_else(|| cx.facts.live_if_quick().get(&reviewed.key()).ok()?)?;
    let is_same = pod.meta.uid == reviewed.meta.uid && pod.meta.controller == reviewed.meta.controller;
    if !is_same || !is_holdable(pod, cx) || !needs_recording(pod, via, cx) {
        return None;
    }
    let new = Hold::requested(&caller.username, via, hook.abandon_after, cx.now);
    let hold = match Hold::read(pod, cx.now) {
        Err(_) => return Some(marks::probe(pod)),
        // The wait for a replacement goes on.
        Ok(Some(old)) if old.replacement.is_some() => {
            Hold { requested_by: new.requested_by, via, reason: new.reason, ..old }
        }
        Ok(_) if via == Via::Drain && hook.on_drain == OnDrain::Last => {
            new.enter(State::DeleteRequested, WaitingFor::OtherPods, Some(hook.timeout), cx.now)
        }
        Ok(_) => new,
    };
    let message = format!("{} asked for this pod's removal (via {via})", Quoted(&caller.username));
    Some(Marks::held(&hold, true).put_on(pod)?.with_event(Finding::progress(Code::DeleteRequested, message)))
}

fn held(Removal { pod, is_eviction, .. }: Removal<'_>, hold: Option<&Hold>, hook: &Hook) -> Finding {
    let progress = match hold {
        Some(hold @ Hold { deadline: Some(deadline), state: State::PreparingDelete, .. }) => {
            format!("it waits for {}, with the deadline {deadline:.0}", hold.awaited())
        }
        Some(hold) => format!("it waits for {}", hold.awaited()),
        None => format!("that takes up to {}", hook.timeout),
    };
    let message = format!("pod {} is held until its preDelete hook has run; {progress}", pod.key());
    let see_through = match is_eviction {
        true => "Ask again".into(),
        false => format!(
            "To see it through: holdfast delete pod/{} -n {}",
            Name(&pod.meta.name),
            Name(&pod.meta.namespace)
        ),
    };
    let skip = label_command(pod, format_args!("{HOOKED}=false --overwrite"));
    Finding::refusal(Code::PodHeld, Refusal::NotYet, message)
        .remedy(format!("{see_through}. To skip the hook: {skip}"))
        .until(hold.filter(|hold| hold.state == State::PreparingDelete).and_then(|hold| hold.deadline))
}

fn no_room(pod: &Pod) -> Finding {
    let message = format!("pod {} is going back in service, and its rollout has no room for it", pod.key());
    Finding::refusal(Code::PodHeld, Refusal::NotYet, message)
}
