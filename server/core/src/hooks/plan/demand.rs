//! Whether a removal is still wanted, and why. What a failed read means for that is decided here.

use super::memory::longest_failure;
use super::pass::Pass;
use crate::config::{OnTimeout, Reason};
use crate::engine::{Context, Refusal, Removal, Subject, decide_by};
use crate::facts::{Objector, Unknown};
use crate::hooks::hold::{Membership, Phase, Request, Via};
use crate::hooks::observation::Demand;
use crate::hooks::workload::{Workload, is_marked_by_kruise};
use crate::k8s::caller::Caller;
use crate::k8s::names::HOOKED;
use crate::k8s::object::Pod;
use crate::rules::RULES;
use crate::text::one_line;

pub(super) fn read(pod: &Pod, phase: &Phase, request: &Request, pass: &mut Pass<'_, '_>) -> Demand {
    let Pass { workload, hook, cx, .. } = *pass;
    let is_released = phase.begun().is_none() && cx.cached_node_of(pod).is_some_and(|it| cx.has_released(it));
    // A pod that has its replacement goes on, or no hook could outlast the cluster autoscaler's 2 minutes.
    let is_member = request.membership == Membership::Member;
    let ends_at_uncordon = request.via == Via::Drain || (request.ends_at_uncordon && is_member);
    let node = ends_at_uncordon.then(|| pass.known(cx.node_in_a_drain(pod.node_name()))?).flatten();
    let why_not: Option<String> = match request.via {
        Via::Kruise if !is_marked_by_kruise(pod) => Some("Kruise's mark is no longer on the pod".into()),
        // The label below is also how the hook of a marked pod ends.
        Via::Kruise if phase.finish().is_some() => return Demand::Untold,
        _ if pod.meta.label(HOOKED) == Some("false") => {
            Some(format!("{HOOKED} is \"false\", which skips the hook"))
        }
        Via::Kruise => None,
        _ if is_released => Some("its node is released, so its next removal is admitted".into()),
        Via::Drain if hook.on_drain.is_skip() => Some("the hook no longer runs for a drain".into()),
        _ if node.is_some_and(|node| !node.is_out_of_service()) => Some("its node is back in service".into()),
        // No guard can keep a DaemonSet's pod from going with its node.
        Via::Drain => return node.map_or(Demand::Unknown, |_| Demand::Hook(Reason::Drain)),
        _ => refusal(pod, phase, request, pass).map(|why| format!("its removal would be refused: {why}")),
    };
    if let Some(why) = why_not {
        return Demand::Withdrawn(why);
    }
    // The reason is the pod's fate where it has one, and otherwise the caller's.
    let by_reason = |workload: &Workload<'_>, cx: Context<'_>| -> Result<Demand, Unknown> {
        let controller = workload.controller();
        let reason = match request.via {
            // Until its controller has caught up, its revisions and counts are those of an older spec.
            Via::Controller if !workload.is_observed => return Ok(Demand::Unknown),
            Via::Controller => controller.removal_reason(pod, cx)?,
            Via::Kruise if request.reason.is_some() => request.reason,
            Via::Kruise => controller.reason_for_asking(pod, cx)?,
            via => controller.fate(pod, cx)?.or(via.reason()),
        };
        let is_restoring = request.via == Via::Controller && phase.restoring().is_some() && reason.is_some();
        let is_fate = |reason| matches!(reason, Reason::ScaleDown | Reason::NodeChange);
        Ok(Demand::Withdrawn(match (reason, phase.begun().and_then(Request::reason)) {
            (None, _) if request.via == Via::Other => return Ok(Demand::Untold),
            // The pod was told why it goes, so it has to be told anew.
            (Some(now), Some(told)) if now != told && (hook.runs_for(now) || is_fate(told)) => {
                format!("the pod is now wanted for another reason: {now}")
            }
            (Some(it), _) if phase.begun().is_some() || hook.runs_for(it) => return Ok(Demand::Hook(it)),
            _ if request.via == Via::Kruise || is_restoring => return Ok(Demand::NoHook(reason)),
            _ if controller.needs_leader(pod, request.via, cx) => return Ok(Demand::NoHook(reason)),
            (Some(reason), _) => format!("the hook does not run for the reason {reason}"),
            (None, _) => format!("the {} controller no longer wants this pod gone", workload.kind()),
        }))
    };
    // The cache is enough to go on, but not to cancel.
    let demand = match pass.known(by_reason(workload, cx)) {
        Some(Demand::Withdrawn(_)) => {
            pass.live_workload(pod).and_then(|it| pass.known(by_reason(it, cx.live())))
        }
        demand => demand,
    };
    // In the end the removal goes on its caller's word. But no hook with `reasons` is called without one.
    let gives_up = hook.reasons.is_none() || hook.on_timeout == OnTimeout::Proceed;
    let patience = if hook.reasons.is_some() { hook.timeout } else { longest_failure(hook) };
    let is_over = gives_up && pass.plan.memory.has_failed_for(patience, cx.now);
    demand.unwrap_or(if is_over { Demand::Untold } else { Demand::Unknown })
}

/// What another guard, or once the hook runs another webhook or a budget, has against the removal now.
fn refusal(pod: &Pod, phase: &Phase, request: &Request, pass: &mut Pass<'_, '_>) -> Option<String> {
    let (cx, is_eviction) = (pass.cx, request.via == Via::Eviction);
    let removal = Removal { pod, caller: &Caller::named(&request.requested_by), is_eviction };
    let mut findings = decide_by(RULES, Subject::Removal(removal), cx).findings.into_iter();
    if let Some(finding) = findings.find(|finding| finding.refuses() > Some(Refusal::CouldNotTell)) {
        return Some(one_line(&finding.line(None, None), 400).into());
    }
    let is_repeated = phase.begun().is_some() && !request.controller_deletes;
    let is_due = is_repeated && pass.plan.memory.is_dry_run_due(pod, request.since, cx.now);
    let objection = if is_due { cx.facts.objection(pod, is_eviction).ok()?? } else { return None };
    // A webhook that is down for a moment has not said no.
    (objection.by != Objector::FailedWebhook).then(|| one_line(&objection.message, 400).into())
}
