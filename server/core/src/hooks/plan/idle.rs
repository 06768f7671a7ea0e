//! `idle`: asking a Deployment's pods, once in each scale-down, which of them should go first.

use jiff::{SignedDuration, Unit};

use super::memory::Round;
use super::pass::Plan;
use crate::config::{Hook, Reason};
use crate::engine::Context;
use crate::hooks::call::{Call, CallOutcome, IDLE_TIMEOUT};
use crate::hooks::hold::{self, is_held};
use crate::hooks::workload::Workload;
use crate::k8s::object::Pod;

pub(super) fn round(
    workload: &Workload<'_>,
    hook: &Hook,
    pods: &[&Pod],
    cx: Context<'_>,
    plan: &mut Plan,
) -> Option<Round> {
    // The controller's first request is the sign of a scale-down, so until then nothing is read.
    let (question, replicas) =
        hook.idle.as_ref().zip(workload.replicas()).filter(|_| pods.iter().copied().any(is_held))?;
    let members = Vec::from_iter(pods.iter().filter(|pod| pod.is_active() && !hold::is_leaving(pod)));
    let surplus = members.iter().find(|pod| replicas.place(pod, cx).is_some())?;
    let generation = workload.meta.generation;
    let mut round = plan.memory.idle.take().filter(|round| round.generation == generation).or_else(|| {
        let has_choice = members.iter().any(|pod| pod.is_ready && replicas.place(pod, cx).is_none());
        // Where a pod is coming back, the one that was made meanwhile is to go.
        let is_settled = !members.iter().any(|pod| hold::is_affected(pod));
        let shrinks = workload.controller().removal_reason(surplus, cx) == Ok(Some(Reason::ScaleDown));
        // A call is known by its pod and its time. A hook's is whole milliseconds, so it cannot take this answer.
        let since = cx.now.round(Unit::Millisecond).ok()? - SignedDuration::from_nanos(1);
        (has_choice && is_settled && shrinks).then_some(Round { generation, since, idle: None })
    })?;
    if round.idle.is_none() {
        let asked = members.iter().filter(|pod| pod.is_ready);
        let calls = Vec::from_iter(asked.filter_map(|pod| Call::of_idle(pod, round.since, question)));
        let (answers, end) = (&plan.memory.calls, round.since + IDLE_TIMEOUT);
        let has_ended = |call: &Call| answers.get(&call.id).is_some_and(|it| *it != CallOutcome::Waiting);
        if end <= cx.now || calls.iter().all(has_ended) {
            let idle =
                calls.into_iter().filter(|call| answers.get(&call.id) == Some(&CallOutcome::Succeeded));
            round.idle = Some(idle.map(|call| call.id.uid).collect());
        } else {
            plan.calls.extend(calls);
            plan.recheck_by(Some(end), cx.now);
        }
    }
    Some(round)
}
