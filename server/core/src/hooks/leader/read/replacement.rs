//! `replaceFirst`: how far a pod's replacement has come.

use crate::hold::Request;
use crate::hooks::leader::output::{Plan, SOON};
use crate::hooks::leader::view::View;
use crate::hooks::spec::validation;
use crate::hooks::start::ReplacementState;
use crate::k8s::object::{Name, Pod};
use crate::text::Duration;

/// How long an autoscaler has to say that it adds a node for a pod that fits on none.
const TIME_TO_PROMISE_A_NODE: Duration = Duration::from_secs(30);

/// `None` if that cannot be told.
pub(super) fn state(
    pod: &Pod,
    request: &Request,
    view: &View<'_>,
    plan: &mut Plan,
) -> Option<ReplacementState> {
    let View { hook, cx, .. } = *view;
    let Some(workload) = view.hooked_workload().filter(|workload| workload.desired > 0) else {
        return Some(ReplacementState::Impossible);
    };
    if !request.has_left_replica_set() {
        let skipped = validation::replacement_skipped(workload, hook, &plan.known(cx.claims_of(pod))?);
        let state =
            if skipped.is_some() { ReplacementState::Impossible } else { ReplacementState::NotAskedFor };
        plan.notice(pod, skipped);
        return Some(state);
    }
    if plan.known(view.controller.has_replaced(pod))? {
        return Some(ReplacementState::Available);
    }

    let replacement = newest_unready_pod(request, view);
    let name = replacement.map_or("the replacement".into(), |new| format!("pod {}", Name(&new.meta.name)));
    if request.is_due(cx.now) {
        return Some(ReplacementState::Hopeless(format!("{name} was not available within {}", hook.timeout)));
    }
    let promised_by = replacement.and_then(|new| Some(new.unschedulable_since? + TIME_TO_PROMISE_A_NODE));
    plan.recheck_by(promised_by);
    if let Some(unschedulable) = replacement.filter(|_| promised_by.is_some_and(|time| time <= cx.now))
        && plan.known(cx.facts.is_node_promised(unschedulable)) == Some(false)
    {
        let why = format!("{name} fits on no node, and no autoscaler has said that it adds one");
        return Some(ReplacementState::Hopeless(why));
    }
    Some(ReplacementState::Starting)
}

/// A creation time has whole seconds.
fn newest_unready_pod<'v>(request: &Request, view: &View<'v>) -> Option<&'v Pod> {
    let is_new =
        |pod: &Pod| pod.meta.creation_timestamp.is_some_and(|created| created + SOON >= request.since);
    let unready = view.pods.iter().copied().filter(|pod| pod.is_active() && !pod.is_ready && is_new(pod));
    unready.max_by_key(|pod| pod.meta.creation_timestamp)
}
