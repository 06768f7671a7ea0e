//! The webhook's half of a hold: refuse the removal for now, and record that it was asked for.

use super::hold::{self, Phase, Request, TIME_TO_RESTORE, Via, WaitingFor};
use super::steps::can_answer;
use super::transition::{Input, next};
use super::verdict::{Asker, Verdict, admits};
use super::workload::Workload;
use super::{marks, profile};
use crate::config::{Hook, Mode, OnDrain, OnTimeout, Reason};
use crate::engine::{Code, Context, Decision, Effect, Finding, Refusal, Removal, label_command};
use crate::facts::Unknown;
use crate::k8s::names::{FAILURE_POLICY, HOOKED};
use crate::k8s::object::{Name, Node, Pod, Target};

pub(super) fn removal(it: Removal<'_>, is_marker: bool, cx: Context<'_>, out: &mut Decision) {
    let judged = match cx.config.pre_delete.mode {
        Mode::Enforce if is_holdable(it.pod, cx) => judge(it, is_marker, cx, out),
        Mode::Enforce => Ok(()),
        _ => preview(it, cx).map(|found| {
            out.findings.extend(found.iter().map(|(_, finding)| finding.clone()));
            out.notices.extend(found);
        }),
    };
    if let Err(unknown) = judged {
        let finding =
            Finding::could_not_check(format!("the preDelete hook of pod {}", it.pod.key()), &unknown);
        let is_refused = cx.config.pre_delete.mode == Mode::Enforce && stays_if_unknown(it.pod, &unknown);
        out.report(if is_refused { finding.refusing() } else { finding.related(it.pod.key()) });
    }
}

/// A replica that cannot read is no better than none, so this follows the pod's failure policy. By default a
/// workload that is malformed keeps no pod, since asking again would not help.
fn stays_if_unknown(pod: &Pod, unknown: &Unknown) -> bool {
    marks::fails_closed(pod) && (pod.meta.label(FAILURE_POLICY).is_some() || !unknown.is_malformed())
}

fn judge(removal: Removal<'_>, is_marker: bool, cx: Context<'_>, out: &mut Decision) -> Result<(), Unknown> {
    let (pod, phase) = (removal.pod, Phase::read(removal.pod, cx.now));
    let asker = match Workload::sender(removal, cx) {
        _ if is_marker => Asker::Drain,
        // What a controller that asks by marking deletes outright, it has decided not to hook.
        Some(Via::Kruise) => return Ok(()),
        Some(_) => Asker::Controller,
        None => Asker::Other,
    };
    // Where all controllers share a user, only a fresh workload tells a rollout from a clean-up.
    if removal.caller.is_controller_manager() && Workload::has_let_go(pod, cx.live_if_quick()) {
        return Ok(());
    }
    let known_hook = || Workload::of(pod, cx).ok()??.confirmed_hook(cx).ok()?.hook;
    let on_timeout = || known_hook().map_or(OnTimeout::Proceed, |hook| hook.on_timeout);
    let hook = match phase.as_ref().map_or(Verdict::AskTheHook, |it| admits(it, asker, &on_timeout, cx.now)) {
        Verdict::Admit => return Ok(()),
        Verdict::Refuse => None,
        Verdict::RefuseAndRecord => known_hook(),
        Verdict::AskTheHook => {
            let Some(workload) = Workload::of(pod, cx)? else { return Ok(()) };
            let must_wait = || asker == Asker::Controller && leader_is_taking_another(pod, &workload, cx);
            let hook = workload.confirmed_hook(cx).map(|resolution| resolution.hook);
            let hook = hook.or_else(|unknown| if must_wait() { Ok(None) } else { Err(unknown) })?;
            let is_held = hook.as_ref().map_or_else(must_wait, |it| needs_hold(removal, &workload, it, cx));
            let unrecorded = is_held.then(|| marks::not_recorded(pod, hook.as_ref()?, cx)).flatten();
            if !is_held || (unrecorded.is_some() && !must_wait()) {
                out.notices.extend(unrecorded.clone().map(|finding| (workload.target(), finding)));
                out.findings.extend(unrecorded);
                return Ok(());
            }
            hook
        }
    };
    out.report(held(removal, phase.as_ref().unwrap_or(&Phase::InService), hook.as_ref()));
    // The leader drops it. That write wakes the controller, and other callers retry by themselves.
    out.findings.extend(phase.err().map(|error| hold::unreadable(pod, &error)));
    out.effects.extend(hook.and_then(|hook| record(removal, &hook, cx)));
    Ok(())
}

/// What `enforce` would do. In the other modes no pod is marked, so its workload alone tells.
fn preview(
    removal @ Removal { pod, .. }: Removal<'_>,
    cx: Context<'_>,
) -> Result<Option<(Target, Finding)>, Unknown> {
    if pod.meta.label(HOOKED) != Some("false")
        && let Some(workload) = Workload::of(pod, cx)?.filter(|_| can_answer(pod, cx))
        && let Some(hook) = workload.resolve(Some(workload.meta), cx)?.hook
        && (hook.reasons.is_none() || needs_hold(removal, &workload, &hook, cx))
    {
        return Ok(Some((workload.target(), profile::would_be_held(format!("pod {}", pod.key()), &hook))));
    }
    Ok(None)
}

fn via(removal: Removal<'_>, hook: &Hook, cx: Context<'_>) -> Via {
    match removal.is_eviction {
        true if !hook.on_drain.is_skip() && is_on_drained_node(removal.pod, cx) => Via::Drain,
        true => Via::Eviction,
        false => Workload::sender(removal, cx).unwrap_or(Via::Delete),
    }
}

fn is_on_drained_node(pod: &Pod, cx: Context<'_>) -> bool {
    cx.node_in_a_drain(pod.node_name()).is_ok_and(|node| node.is_some_and(Node::is_out_of_service))
}

/// The cache is enough to hold a pod, since the leader cancels a hold that has no reason. "No" is confirmed live.
fn needs_hold(removal: Removal<'_>, workload: &Workload<'_>, hook: &Hook, cx: Context<'_>) -> bool {
    let (pod, via) = (removal.pod, via(removal, hook, cx));
    let runs_for = |reason: Option<Reason>| reason.is_some_and(|reason| hook.runs_for(reason));
    let is_due = |it: &Workload<'_>, cx| match via {
        // Which of its two reasons a ReplicaSet has takes a live read.
        Via::Controller if it.replicas().is_some() && hook.reasons.is_none() => Ok(true),
        Via::Controller | Via::Kruise => Ok(runs_for(it.controller().reason_for_asking(pod, cx)?)),
        Via::Drain => Ok::<_, Unknown>(true),
        _ => Ok(runs_for(it.controller().fate(pod, cx)?.or(via.reason()))),
    };
    let live = || Workload::get(&workload.key(), cx.live())?.map_or(Ok(false), |it| is_due(&it, cx.live()));
    let is_awaited = hold::has_begun(pod) || (hold::is_held(pod) && hook.reasons.is_none());
    let needs_leader = is_awaited || workload.controller().needs_leader(pod, via, cx);
    needs_leader || is_due(workload, cx).unwrap_or(true) || live().unwrap_or(false)
}

/// A controller that got `pod` with no word from the leader would take it beside the leader's own.
fn leader_is_taking_another(pod: &Pod, workload: &Workload<'_>, cx: Context<'_>) -> bool {
    let is_running = |it: &Request| it.via != Via::Drain && !it.is_overdue_by(TIME_TO_RESTORE, cx.now);
    let is_taken = |other: &&Pod| match (other.meta.deletion_timestamp, Phase::of(other, cx.now)) {
        (Some(end), phase) => cx.now < end && phase.request().is_some(),
        (None, Phase::Restoring(it)) => hold::is_cancel_due(other) && cx.now < it.deadline,
        (None, phase) => phase.request().is_some_and(is_running),
    };
    let pods = workload.live_pods(cx).unwrap_or_else(|_| workload.cached_pods(cx));
    pods.iter().filter(|other| other.meta.uid != pod.meta.uid).any(is_taken)
}

pub(super) fn is_holdable(pod: &Pod, cx: Context<'_>) -> bool {
    pod.meta.label(HOOKED) == Some("true") && pod.is_active() && can_answer(pod, cx)
}

/// A request is recorded once. Only one that has less to wait for replaces it: a halted rollout
/// or a full PodDisruptionBudget must not hold up a plain delete.
fn needs_recording(pod: &Pod, via: Via, cx: Context<'_>) -> bool {
    let order = [Via::Controller, Via::Eviction, Via::Drain, Via::Delete];
    let replaces = |old: &Request| order.iter().skip_while(|it| **it != old.via).skip(1).any(|it| *it == via);
    let phase = Phase::of(pod, cx.now);
    (via == Via::Drain && phase.runs_again())
        || phase.request().is_none_or(|old| !hold::has_begun(pod) && replaces(old))
}

/// The reviewed pod is only the caller's word, so the write rests on the pod as the API server has shown it.
fn record(removal: Removal<'_>, hook: &Hook, cx: Context<'_>) -> Option<Effect> {
    let via = via(removal, hook, cx);
    let reviewed = Some(removal.pod).filter(|pod| needs_recording(pod, via, cx))?;
    let cached = cx.facts.cached::<Pod>(&reviewed.key());
    let cached = cached.filter(|pod| pod.meta.resource_version == reviewed.meta.resource_version);
    let pod = cached.or_else(|| cx.facts.live_if_quick().get(&reviewed.key()).ok()?)?;
    let is_same = pod.meta.uid == reviewed.meta.uid && pod.meta.controller == reviewed.meta.controller;
    if !is_same || !is_holdable(pod, cx) || !needs_recording(pod, via, cx) {
        return None;
    }
    let Ok(phase) = Phase::read(pod, cx.now) else { return marks::probe(pod) };
    let mut request = Request::new(&removal.caller.username, via, hook, cx.now);
    request.ends_at_uncordon = via == Via::Eviction && is_on_drained_node(pod, cx);
    let input = match via == Via::Drain && hook.on_drain == OnDrain::Last {
        true => Input::Asked(request.lasting(Some(hook.timeout), cx.now), WaitingFor::OtherPods),
        false => Input::Asked(request, WaitingFor::Turn),
    };
    let next = next(phase.clone(), input, cx.now);
    Some(Effect { event: next.event, ..marks::edit(pod, &phase, &next.phase, Some("true"), None).on(pod)? })
}

fn held(Removal { pod, is_eviction, .. }: Removal<'_>, phase: &Phase, hook: Option<&Hook>) -> Finding {
    let until = if let Phase::Preparing(request, ..) = phase { request.deadline } else { None };
    let deadline = until.map(|deadline| format!(", with the deadline {deadline:.0}")).unwrap_or_default();
    let progress = match (phase, hook) {
        (Phase::Requested(_, step, _) | Phase::Preparing(_, step, _), _) => {
            format!("it waits for {}{deadline}", phase.progress().awaited(*step))
        }
        (Phase::InService | Phase::Restoring(_), Some(hook)) => format!("that takes up to {}", hook.timeout),
        _ => "a hook has taken a pod out of service, and Holdfast has yet to find room for this one".into(),
    };
    // The request may never be recorded, so a pod is called held only once it shows that it is.
    let state = if phase.request().is_some() { "is held until" } else { "may go only once" };
    let message = format!("pod {} {state} its preDelete hook has run; {progress}", pod.key());
    let (name, namespace) = (Name(&pod.meta.name), Name(&pod.meta.namespace));
    let delete = format!("To see it through: holdfast delete pod/{name} -n {namespace}");
    let skip = label_command(pod, format_args!("{HOOKED}=false --overwrite"));
    let remedy = format!("{}. To skip the hook: {skip}", if is_eviction { "Ask again" } else { &delete });
    Finding::refusal(Code::PodHeld, Refusal::NotYet, message).remedy(remedy).until(until)
}
