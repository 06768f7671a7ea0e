//! The steps of a running hook, and which one it waits for.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::call::{Call, CallId};
use super::hold::{self, Hold, State, WaitingFor};
use super::profile;
use super::workload::Workload;
use crate::config::{Hook, Step};
use crate::engine::Context;
use crate::facts::Query;
use crate::k8s::names::{HOOKED, STATE, kruise};
use crate::k8s::object::{Malformed, Node, Phase, Pod, Resource};
use crate::text::Duration;

/// How long the kubelet is given to report a closed gate before the delay starts without it.
const GATE_TIMEOUT: Duration = Duration::from_secs(10);
/// A kubelet that restarts reports its pods unready until it has probed them again, which looks just like a
/// probe that has begun to fail. So a pod keeps its hook for this long after it was last ready.
const READINESS_GRACE: Duration = Duration::from_secs(2 * 60);

pub(super) struct Wait {
    pub(super) step: WaitingFor,
    /// When to look again, if no event would say so.
    pub(super) recheck: Option<Timestamp>,
    pub(super) call: Option<Call>,
    pub(super) error: Option<String>,
}

impl Wait {
    fn of(step: Step) -> Self {
        Self { step: step.into(), recheck: None, call: None, error: None }
    }
}

/// Whether there is any point in running a hook for `pod`.
pub(super) fn can_answer(pod: &Pod, cx: Context<'_>) -> bool {
    let is_up = |node: &Node| node.is_ready || node.is_kubelet_starting;
    // A pod may well fail its own readiness probe as a part of its hook.
    pod.phase == Phase::Running
        && (pod.containers_are_ready || hold::has_begun(pod) || Some(cx.now) < end_of_grace(pod))
        && cx.node_of(pod).ok().is_none_or(|node| node.is_some_and(is_up))
}

pub(super) fn end_of_grace(pod: &Pod) -> Option<Timestamp> {
    pod.lost_readiness_at.map(|lost| lost + READINESS_GRACE)
}

/// When the present step ends, if that is by the clock and before the deadline.
pub(crate) fn step_end(pod: &Pod, hold: &Hold, cx: Context<'_>) -> Option<Timestamp> {
    if (hold.state, hold.waiting_for) != (State::PreparingDelete, WaitingFor::Delay) {
        return None;
    }
    let hook = profile::last_effective(Workload::of(pod, cx).ok()??.meta)?;
    Some(delay_end(pod, hold, &hook)).filter(|end| Some(*end) < hold.deadline)
}

/// What a hook that starts now waits for first.
pub(super) fn first(pod: &Pod, hold: &Hold, hook: &Hook) -> WaitingFor {
    let has_delay = !hook.delay.is_zero() || (hold.closes_gate(hook) && pod.has_gate);
    match hook.steps() {
        [Step::Delay, Step::Http, ..] if !has_delay && hook.http.is_some() => WaitingFor::Http,
        [first, ..] => first.into(),
    }
}

/// `None` once the hook is done. The hold remembers a finished delay or HTTP step, for a new leader.
pub(super) fn pending(
    pod: &Pod,
    hold: &Hold,
    hook: &Hook,
    calls: &BTreeMap<CallId, Result<(), String>>,
    cx: Context<'_>,
) -> Option<Wait> {
    let steps = hook.steps();
    let present = steps.iter().position(|step| hold.waiting_for == (*step).into()).unwrap_or(0);
    steps.into_iter().enumerate().find_map(|(index, step)| {
        let wait = match step {
            Step::Delay | Step::Http if index < present => None,
            Step::Delay => {
                let end = delay_end(pod, hold, hook);
                let end = if index > present { end.max(cx.now + hook.delay) } else { end };
                let gate_is_open = hold.closes_gate(hook) && pod.has_gate && pod.in_service != Some(false);
                (cx.now < end || gate_is_open).then(|| Wait { recheck: Some(end), ..Wait::of(step) })
            }
            Step::Http => {
                let last = calls.get(&CallId::new(pod, hold.since));
                let port = hook.http.as_ref().and_then(|http| pod.ports.find(&http.port));
                (port.is_some() && last != Some(&Ok(()))).then(|| Wait {
                    call: Call::of_hook(pod, hold, hook),
                    error: last.cloned().and_then(Result::err),
                    ..Wait::of(step)
                })
            }
            Step::Dependents => has_dependents(pod, hook, cx).then(|| Wait::of(step)),
            Step::Handlers => has_handlers(pod, hook).then(|| Wait::of(step)),
        }?;
        // It never goes back, so dependents that come and go cost no more writes.
        Some(Wait { step: steps[index.max(present)].into(), ..wait })
    })
}

fn delay_end(pod: &Pod, hold: &Hold, hook: &Hook) -> Timestamp {
    delay_start(pod, hold, hook).max(hold.delay_since.unwrap_or(hold.since)) + hook.delay
}

/// The delay is for traffic to move away, so it counts from when the pod really stopped being Ready.
fn delay_start(pod: &Pod, hold: &Hold, hook: &Hook) -> Timestamp {
    if !hold.closes_gate(hook) || !pod.has_gate {
        return hold.since;
    }
    let latest = hold.since + GATE_TIMEOUT;
    match pod.readiness_changed_at {
        _ if pod.is_ready => latest,
        // That time is by the node's clock.
        Some(changed) => changed.clamp(hold.since, latest),
        None => hold.since,
    }
}

/// True as well when that cannot be told: the deadline ends the wait.
fn has_dependents(pod: &Pod, hook: &Hook, cx: Context<'_>) -> bool {
    let Some((selector, node)) = hook.dependents.as_ref().zip(pod.node.as_ref()) else {
        return false;
    };
    let query = Query::all(Resource::Pod).on_node(node).matching(selector);
    let is_dependent = |other: &Pod| other.key() != pod.key() && !other.is_finished();
    cx.facts.watched::<Pod>(query.clone()).ok().is_none_or(|pods| pods.into_iter().any(is_dependent))
        || cx.facts.watched::<Malformed>(query).is_ok_and(|unreadable| !unreadable.is_empty())
}

/// Kruise's rules: any one is enough, and a missing label reads as empty.
fn has_handlers(pod: &Pod, hook: &Hook) -> bool {
    let mut labels =
        hook.labels_handler.iter().filter(|(key, _)| ![HOOKED, STATE, kruise::STATE].contains(key));
    labels.any(|(key, value)| pod.meta.label(key).unwrap_or_default() == value)
        || hook.finalizers_handler.iter().any(|finalizer| pod.meta.finalizers.contains(finalizer))
}
