//! The steps of a running hook, and which one it waits for.

use jiff::Timestamp;

use super::hold::{self, Phase, WaitingFor};
use super::workload::{Workload, last_effective};
use crate::config::{Hook, Step};
use crate::engine::Context;
use crate::facts::Query;
use crate::k8s::names::{HOOKED, STATE, kruise};
use crate::k8s::object::{self, Malformed, Node, Pod, Ports, Resource};
use crate::text::Duration;

/// How long the kubelet is given to report a closed gate before the delay starts without it.
const GATE_TIMEOUT: Duration = Duration::from_secs(10);
/// A kubelet that restarts reports its pods unready until it has probed them again, which looks just like a
/// probe that has begun to fail. So a pod keeps its hook for this long after it was last ready.
const READINESS_GRACE: Duration = Duration::from_secs(2 * 60);

/// Whether there is any point in running a hook for `pod`.
pub(super) fn can_answer(pod: &Pod, cx: Context<'_>) -> bool {
    let is_up = |node: &Node| node.is_ready || node.is_kubelet_starting;
    // A pod may well fail its own readiness probe as a part of its hook.
    pod.phase == object::Phase::Running
        && (pod.containers_are_ready || hold::is_affected(pod) || Some(cx.now) < end_of_grace(pod))
        && cx.node_of(pod).ok().is_none_or(|node| node.is_some_and(is_up))
}

pub(super) fn end_of_grace(pod: &Pod) -> Option<Timestamp> {
    pod.lost_readiness_at.map(|lost| lost + READINESS_GRACE)
}

/// When the present step ends, if that is by the clock and before the deadline.
pub(crate) fn step_end(pod: &Pod, cx: Context<'_>) -> Option<Timestamp> {
    let phase = Phase::of(pod, cx.now);
    let (request, ..) = phase.held().filter(|(.., step)| *step == WaitingFor::Delay)?;
    let hook = last_effective(Workload::of(pod, cx).ok()??.meta)?;
    delay_end(pod, &phase, &hook).filter(|end| Some(*end) < request.deadline)
}

/// What a hook that starts now waits for first.
pub(super) fn first(hook: &Hook, closes_gate: bool) -> WaitingFor {
    let has_delay = !hook.delay.is_zero() || closes_gate;
    match hook.steps() {
        [Step::Delay, Step::Call, ..] if !has_delay && (hook.http.is_some() || hook.exec.is_some()) => {
            WaitingFor::at(Step::Call, hook)
        }
        [first, ..] => WaitingFor::at(first, hook),
    }
}

/// The first step that is not done, and the one to show. That never goes back, so a new leader repeats no delay
/// or call, and dependents that come and go cost no more writes.
pub(super) fn pending(pod: &Pod, phase: &Phase, hook: &Hook, called: bool, cx: Context) -> Option<[Step; 2]> {
    let (steps, (.., waiting_for)) = (hook.steps(), phase.held()?);
    let present = steps.iter().position(|step| waiting_for.step() == Some(*step)).unwrap_or(0);
    let index = (0..steps.len()).find(|index| match steps[*index] {
        Step::Delay | Step::Call if *index < present => false,
        Step::Delay if *index > present && !hook.delay.is_zero() => true,
        Step::Delay if phase.closes_gate(hook) && pod.has_gate && pod.in_service != Some(false) => true,
        Step::Delay => Some(cx.now) < delay_end(pod, phase, hook),
        Step::Call => !called && (hook.http.is_some() || hook.exec.is_some()),
        Step::Dependents => has_dependents(pod, hook, cx),
        Step::Handlers => handlers(pod, hook).next().is_some(),
    })?;
    Some([steps[index], steps[index.max(present)]])
}

/// Whether a hook that has come to `waiting_for` has had its call answered.
pub(super) fn is_past_call(waiting_for: WaitingFor, hook: &Hook) -> bool {
    let mut earlier = hook.steps().into_iter().take_while(|step| waiting_for.step() != Some(*step));
    (hook.http.is_some() || hook.exec.is_some()) && earlier.any(|step| step == Step::Call)
}

/// Why the hook's call cannot be made to a pod with these ports, if it cannot.
pub(super) fn missing_port(hook: &Hook, ports: &Ports) -> Option<String> {
    let http = hook.http.as_ref().filter(|http| ports.find(&http.port).is_none())?;
    Some(format!("the pod declares no TCP port {}", http.port))
}

/// The delay is for traffic to move away, so it counts from when the pod really stopped being Ready.
pub(super) fn delay_end(pod: &Pod, phase: &Phase, hook: &Hook) -> Option<Timestamp> {
    let Phase::Preparing(request, _, progress) = phase else { return None };
    let (since, latest) = (request.since, request.since + GATE_TIMEOUT);
    let start = match pod.readiness_changed_at {
        _ if !phase.closes_gate(hook) || !pod.has_gate => since,
        _ if pod.is_ready => latest,
        // That time is by the node's clock.
        changed => changed.map_or(since, |changed| changed.clamp(since, latest)),
    };
    Some(start.max(progress.delay_since.unwrap_or(since)) + hook.delay)
}

pub(crate) fn dependents(pod: &Pod, hook: &Hook) -> Option<Query> {
    Some(Query::all(Resource::Pod).on_node(pod.node.as_ref()?).matching(hook.dependents.as_ref()?))
}

/// True as well when that cannot be told: the deadline ends the wait.
fn has_dependents(pod: &Pod, hook: &Hook, cx: Context<'_>) -> bool {
    let Some(query) = dependents(pod, hook) else { return false };
    let is_dependent = |other: &Pod| other.key() != pod.key() && !other.is_finished();
    cx.facts.watched::<Pod>(query.clone()).ok().is_none_or(|pods| pods.into_iter().any(is_dependent))
        || cx.facts.watched::<Malformed>(query).is_ok_and(|unreadable| !unreadable.is_empty())
}

/// Those that the pod still has. As with Kruise, a missing label reads as empty.
pub(crate) fn handlers<'a>(pod: &'a Pod, hook: &'a Hook) -> impl Iterator<Item = &'a str> {
    let labels =
        hook.labels_handler.iter().filter(|(key, it)| pod.meta.label(key).unwrap_or_default() == *it);
    let labels = labels.map(|(key, _)| key).filter(|key| ![HOOKED, STATE, kruise::STATE].contains(key));
    labels.chain(
        hook.finalizers_handler.iter().filter(|it| pod.meta.finalizers.contains(it)).map(String::as_str),
    )
}
