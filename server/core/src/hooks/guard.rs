//! The webhook's half of a hold: refuse the removal for now, and record that it was asked for.

use super::hold::{self, Hold, State, Via};
use super::marks::Marks;
use super::motive::{self, Motive};
use super::profile;
use super::turns::Turns;
use crate::config::Hook;
use crate::engine::{Code, Context, Decision, Effect, Finding, Refusal, Removal, label_command};
use crate::facts::{Query, Unknown, WatchKind};
use crate::k8s::names::HOOKED;
use crate::k8s::object::{DaemonSet, Name, Phase, Pod, Resource};
use crate::text::Quoted;

pub(super) fn removal(removal: Removal<'_>, cx: Context<'_>, out: &mut Decision) {
    if let Err(unknown) = judge(removal, cx, out) {
        let what = format_args!("the preDelete hook of pod {}", removal.pod.key());
        let finding = Finding::could_not_check(what, &unknown);
        out.report(if unknown.is_malformed() { finding } else { finding.refusing() });
    }
}

/// Whether there is any point in running a hook for `pod`.
pub(super) fn can_answer(pod: &Pod, cx: Context<'_>) -> bool {
    // A pod may well fail its own readiness probe as a part of its hook.
    pod.phase == Phase::Running
        && (pod.containers_are_ready || hold::has_begun(pod))
        && cx.node_of(pod).ok().is_none_or(|node| node.is_some_and(|node| node.is_ready))
}

fn judge(removal: Removal<'_>, cx: Context<'_>, out: &mut Decision) -> Result<(), Unknown> {
    let Removal { pod, caller, is_eviction } = removal;
    let Some(key) = pod.daemon_set().filter(|_| is_holdable(pod, cx)) else {
        return Ok(());
    };
    let hold = Hold::read(pod, cx.now);
    let is_controller = caller.may_be_daemon_set_controller() && !is_eviction;
    // Kruise asks by marking the pod. What it deletes outright, it has decided not to hook.
    let is_kruise = key.resource.is_custom() && caller.is_any_of(&cx.config.protect.controllers);
    let done_for = match &hold {
        Ok(Some(Hold { state: State::ReadyToDelete, via, .. })) => Some(*via),
        _ => None,
    };
    // The controller replaces unready pods whatever its budget, even one that someone else's hook made so.
    let may_jump_queue = is_controller && !pod.is_ready && done_for != Some(Via::Controller);
    if is_kruise || (done_for.is_some() && !may_jump_queue) {
        return Ok(());
    }
    // Where all controllers share a user, only a fresh DaemonSet tells a rollout from a clean-up.
    let needs_fresh = is_controller && (hold == Ok(None) || caller.is_controller_manager());
    let set = if needs_fresh { cx.live() } else { cx }.facts.get::<DaemonSet>(&key)?;
    let Some(set) = set.filter(|set| pod.meta.is_controlled_by(&set.meta) && !set.meta.is_terminating())
    else {
        return Ok(());
    };
    let Some(hook) = profile::confirmed(set, cx)?.hook else {
        return Ok(());
    };
    let via = match (is_controller, is_eviction) {
        (true, _) => Via::Controller,
        (false, true) => Via::Eviction,
        (false, false) => Via::Delete,
    };
    match hold {
        Ok(None) if is_controller && !is_wanted_gone(pod, set, cx)? => return Ok(()),
        Ok(_) if done_for.is_some() && !is_out_of_turn(pod, set, &hook, cx)? => return Ok(()),
        Ok(hold) => out.report(held(removal, hold.as_ref(), &hook)),
        // The leader drops it. That write wakes the controller, and other callers retry by themselves.
        Err(error) => {
            out.report(held(removal, None, &hook));
            out.report(hold::unreadable(pod, &error));
        }
    }
    if is_news(pod, via, cx) {
        out.effects.extend(record(removal, via, &hook, cx));
    }
    Ok(())
}

fn is_holdable(pod: &Pod, cx: Context<'_>) -> bool {
    pod.meta.label(HOOKED) == Some("true") && pod.is_active() && can_answer(pod, cx)
}

/// The controller's other deletions pass, such as that of the younger of two like pods on one node.
fn is_wanted_gone(pod: &Pod, set: &DaemonSet, cx: Context<'_>) -> Result<bool, Unknown> {
    let motive = motive::certain(pod, set, cx)?;
    if motive != Some(Motive::Outdated) {
        // The controller may be acting on the spec before this one, as when `OnDelete` pauses a rollout.
        // The leader cancels such a hold once the controller has caught up.
        return Ok(motive.is_some() || !set.is_observed);
    }
    for other in cx.facts.all_cached::<Pod>(WatchKind::HookedPods, Some(&pod.meta.namespace)) {
        if motive::is_duplicate(pod, other, set, cx)? {
            // The cache may still show the pod that this one replaced.
            return Ok(!cx.facts.live().get::<Pod>(&other.key())?.is_some_and(Pod::is_active));
        }
    }
    Ok(true)
}

/// Whether only a rollout wants `pod` gone, and that rollout has no room for it.
fn is_out_of_turn(pod: &Pod, set: &DaemonSet, hook: &Hook, cx: Context<'_>) -> Result<bool, Unknown> {
    if motive::certain(pod, set, cx)? != Some(Motive::Outdated) {
        return Ok(false);
    }
    let has_room = |mut pods: Vec<&Pod>| {
        pods.retain(|pod| pod.meta.is_controlled_by(&set.meta));
        Turns::new(set, hook, &pods, cx).rollout_can_spare(pod)
    };
    // The cache can tell that there is no room, but only a live list can tell that there is.
    let live = Query::all(Resource::Pod).in_namespace(&set.meta.namespace).matching(&set.selector);
    Ok(!has_room(cx.facts.all_cached(WatchKind::HookedPods, Some(&set.meta.namespace)).collect())
        || !has_room(cx.facts.list(live)?))
}

/// A request is recorded once. Only one that has less to wait for replaces it: a halted rollout
/// or a full PodDisruptionBudget must not hold up a plain delete.
fn is_news(pod: &Pod, via: Via, cx: Context<'_>) -> bool {
    match Hold::read(pod, cx.now) {
        Ok(None) => true,
        Ok(Some(Hold { state: State::DeleteRequested, via: recorded, .. })) => {
            matches!(
                (recorded, via),
                (Via::Controller, Via::Eviction | Via::Delete) | (Via::Eviction, Via::Delete)
            )
        }
        _ => false,
    }
}

/// The reviewed pod is only the caller's word, so the write rests on the pod as it is now.
fn record(
    Removal { pod: reviewed, caller, .. }: Removal<'_>,
    via: Via,
    hook: &Hook,
    cx: Context<'_>,
) -> Option<Effect> {
    let pod = cx.facts.live().get::<Pod>(&reviewed.key()).ok()??;
    let is_same = pod.meta.uid == reviewed.meta.uid && pod.meta.controller == reviewed.meta.controller;
    if !is_same || !is_holdable(pod, cx) || !is_news(pod, via, cx) {
        return None;
    }
    let hold = Hold::requested(&caller.username, via, hook.abandon_after, cx.now);
    let message = format!("{} asked for this pod's removal (via {via})", Quoted(&caller.username));
    Some(Marks::held(&hold, true).put_on(pod)?.with_event(Finding::progress(Code::DeleteRequested, message)))
}

fn held(Removal { pod, is_eviction, .. }: Removal<'_>, hold: Option<&Hold>, hook: &Hook) -> Finding {
    let progress = match hold {
        Some(hold @ Hold { deadline: Some(deadline), state: State::PreparingDelete, .. }) => {
            format!("it waits for {}, with the deadline {deadline:.0}", hold.waiting_for)
        }
        Some(hold) => format!("it waits for {}", hold.waiting_for),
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
