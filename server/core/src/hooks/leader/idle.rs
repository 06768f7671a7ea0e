//! `idle`: asking a workload's pods, once in each scale-down, which of them should go first.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::inputs::Inputs;
use super::memory::IdleRound;
use super::output::Plan;
use crate::config::{Hook, Idle};
use crate::engine::Context;
use crate::hooks::call::{Call, CallOutcome, IDLE_TIMEOUT};
use crate::hooks::kinds::{Choice, Preference, Workload};
use crate::k8s::object::Pod;

/// The UIDs of the pods that have said that they are idle. It is empty while some may yet answer.
pub(super) fn idle_pods(
    workload: &Workload<'_>,
    hook: &Hook,
    pods: &[&Pod],
    inputs: &Inputs,
    cx: Context<'_>,
    plan: &mut Plan,
) -> BTreeSet<String> {
    let earlier = plan.memory.idle.take();
    // The controller's first request is the sign of a scale-down, so until then nothing is read.
    let Some(question) = hook.idle.as_ref().filter(|_| pods.iter().any(|pod| pod.is_held())) else {
        return BTreeSet::new();
    };
    let no_preference = Preference::default();
    let controller = workload.controller.assess(pods, &no_preference, cx);
    let generation = workload.meta.generation;
    // A change of `replicas` does not restart a round, nor outdate answers that have only just come. Otherwise an
    // autoscaler that keeps changing it would keep every hook from starting.
    let is_valid = |round: &IdleRound| {
        round.idle.is_none()
            || round.generation == generation
            || cx.now < round.since + IDLE_TIMEOUT + IDLE_TIMEOUT
    };
    plan.memory.idle = match (controller.choice(), earlier.filter(is_valid)) {
        (Choice::NothingToRemove, _) => None,
        (_, Some(round)) if round.idle.is_some() => Some(round),
        (Choice::Settled, _) => None,
        (Choice::Among(mut candidates), round) => {
            candidates.retain(|pod| question.http.is_none() || !cx.is_at_the_edge(pod));
            let since = round.map_or(cx.now, |round| round.since);
            Some(IdleRound { generation, since, idle: ask(&candidates, question, since, inputs, cx, plan) })
        }
    };
    plan.memory.idle.as_ref().and_then(|round| round.idle.clone()).unwrap_or_default()
}

/// `None` while some may yet answer.
fn ask(
    pods: &[&Pod],
    question: &Idle,
    since: Timestamp,
    inputs: &Inputs,
    cx: Context<'_>,
    plan: &mut Plan,
) -> Option<BTreeSet<String>> {
    let calls = Vec::from_iter(pods.iter().filter_map(|pod| Call::of_idle(pod, since, question, cx)));
    let outcome = |call: &Call| inputs.calls.get(&call.id).unwrap_or(&CallOutcome::Waiting);
    let end = since + IDLE_TIMEOUT;
    if plan.now < end && calls.iter().any(|call| *outcome(call) == CallOutcome::Waiting) {
        plan.calls.extend(calls);
        plan.recheck_by([end]);
        return None;
    }
    Some(
        calls
            .into_iter()
            .filter(|call| *outcome(call) == CallOutcome::Succeeded)
            .map(|call| call.id.uid)
            .collect(),
    )
}
