//! Whether a removal is still wanted, and why. What a failed read means for that is decided here.

use crate::config::{OnTimeout, Reason};
use crate::engine::{Context, Refusal, Removal, Subject, decide_by};
use crate::facts::{Objector, Unknown};
use crate::hold::{Request, Via};
use crate::hooks::kinds::{Assessment, Workload, is_marked_by_controller, kind_of};
use crate::hooks::leader::output::Plan;
use crate::hooks::leader::view::View;
use crate::hooks::machine::{Demand, Withdrawal};
use crate::k8s::caller::Caller;
use crate::k8s::names::HOOKED;
use crate::k8s::object::Pod;
use crate::rules::RULES;
use crate::text::one_line;

pub(crate) fn demand(pod: &Pod, request: &Request, view: &View<'_>, plan: &mut Plan) -> Demand {
    match by_the_facts(pod, request, view, plan) {
        // Nothing withdraws such a request. But a pod that now will not come back has to be told so.
        Demand::Withdrawn(Withdrawal::OtherReason(reason))
            if request.must_go && reason.is_fate() && view.hook.runs_for(reason) =>
        {
            Demand::Withdrawn(Withdrawal::OtherReason(reason))
        }
        Demand::Withdrawn(_) | Demand::Unknown if request.must_go => {
            request.reason().map_or(Demand::Untold, Demand::Hook)
        }
        demand => demand,
    }
}

fn by_the_facts(pod: &Pod, request: &Request, view: &View<'_>, plan: &mut Plan) -> Demand {
    if request.via == Via::Mark && !is_marked_by_controller(pod) {
        return Demand::Withdrawn(Withdrawal::MarkIsGone);
    }
    // The override is also how the hook of a marked pod ends.
    if request.via == Via::Mark && pod.hold().finish().is_some() {
        return Demand::Untold;
    }
    let Some(workload) = view.hooked_workload() else { return Demand::Withdrawn(Withdrawal::HookIsGone) };
    if pod.meta.label(HOOKED) == Some("false") {
        return Demand::Withdrawn(Withdrawal::Overridden);
    }
    // Nothing else can take a mark back.
    let settled = match request.via {
        Via::Mark => None,
        _ => by_its_node(pod, request, view, plan).or_else(|| by_objections(pod, request, view, plan)),
    };
    settled.unwrap_or_else(|| by_its_reason(pod, request, workload, view, plan))
}

/// `None` if the node does not settle it.
fn by_its_node(pod: &Pod, request: &Request, view: &View<'_>, plan: &mut Plan) -> Option<Demand> {
    let cx = view.cx;
    if !pod.hold().hook_has_begun() && cx.cached_node_of(pod).is_some_and(|node| cx.has_released(node)) {
        return Some(Demand::Withdrawn(Withdrawal::NodeIsReleased));
    }
    let is_drains = request.via == Via::Drain;
    if is_drains && view.hook.on_drain.is_skip() {
        return Some(Demand::Withdrawn(Withdrawal::NoLongerForDrains));
    }
    // The cluster autoscaler takes its taint off after 2 minutes. If that withdrew the eviction of a pod whose
    // replacement has been asked for, no longer hook could ever end.
    let ends_at_uncordon = is_drains || (request.ends_at_uncordon && !request.has_left_replica_set());
    if !ends_at_uncordon {
        return None;
    }
    match plan.known(cx.node_in_a_drain(pod.node_name())).flatten() {
        Some(node) if !node.is_out_of_service() => Some(Demand::Withdrawn(Withdrawal::Uncordoned)),
        // No guard can keep a pod that drainers skip from going with its node.
        Some(_) if is_drains => Some(Demand::Hook(Reason::Drain)),
        None if is_drains => Some(Demand::Unknown),
        _ => None,
    }
}

/// What another guard, or once the hook runs another webhook or a budget, has against the removal now.
fn by_objections(pod: &Pod, request: &Request, view: &View<'_>, plan: &mut Plan) -> Option<Demand> {
    let cx = view.cx;
    match plan.known(refusal_by_guards(pod, request, cx)) {
        None => return Some(Demand::Unknown),
        Some(Some(message)) => return Some(Demand::Withdrawn(Withdrawal::Refused(message))),
        Some(None) => {}
    }
    let is_repeated = pod.hold().hook_has_begun() && !request.is_left_to_caller && !request.must_go;
    if !is_repeated || !plan.memory.take_turn_for_dry_run(pod, request.since, cx.now) {
        return None;
    }
    let Ok(Some(objection)) = cx.facts.objection(pod, request.via == Via::Eviction) else { return None };
    match objection.by {
        Objector::Webhook | Objector::Budget => {
            Some(Demand::Withdrawn(Withdrawal::Refused(one_line(&objection.message, 400).into())))
        }
        // A webhook that is down for a moment has not said no, and a policy may be against Holdfast alone.
        Objector::FailedWebhook | Objector::Policy => None,
    }
}

/// Why one of Holdfast's other guards would refuse whoever has asked, if one would.
pub(super) fn refusal_by_guards(
    pod: &Pod,
    request: &Request,
    cx: Context<'_>,
) -> Result<Option<String>, Unknown> {
    let caller = match kind_of(pod) {
        Some(kind) if request.via == Via::Controller && request.is_holdfasts_own() => {
            Caller::controller_named(kind.traits().controller_account)
        }
        _ => Caller::named(&request.requested_by),
    };
    let removal = Removal { pod, caller: &caller, is_eviction: request.via == Via::Eviction };
    let findings = decide_by(RULES, Subject::Removal(removal), cx).findings;
    match findings
        .iter()
        .filter(|finding| finding.refuses().is_some())
        .max_by_key(|finding| finding.refuses())
    {
        None => Ok(None),
        Some(finding) if finding.refuses() == Some(Refusal::CouldNotTell) => {
            Err(Unknown::failed(&finding.message))
        }
        Some(finding) => Ok(Some(one_line(&finding.line(None, None), 400).into())),
    }
}

/// The cache is enough to go on, but not to withdraw.
fn by_its_reason(
    pod: &Pod,
    request: &Request,
    workload: &Workload<'_>,
    view: &View<'_>,
    plan: &mut Plan,
) -> Demand {
    let reading = Reading { pod, request, view };
    let demand = match plan.known(reading.demand(workload, &*view.controller, view.cx)) {
        Some(Demand::Withdrawn(_)) => view
            .live(pod, plan)
            .and_then(|live| plan.known(reading.demand(&live.workload, &*live.controller, view.cx.live()))),
        demand => demand,
    };
    demand.unwrap_or_else(|| without_a_reason(view, plan))
}

/// In the end the removal goes on its caller's word. But no hook with `reasons` is called without one.
fn without_a_reason(view: &View<'_>, plan: &Plan) -> Demand {
    let hook = view.hook;
    let patience = match hook.reasons {
        None => view.patience_with_reads(),
        Some(_) if hook.on_timeout == OnTimeout::Proceed => hook.timeout,
        Some(_) => return Demand::Unknown,
    };
    if plan.memory.has_failed_for(patience, view.cx.now) { Demand::Untold } else { Demand::Unknown }
}

#[derive(Clone, Copy)]
struct Reading<'r, 'v> {
    pod: &'r Pod,
    request: &'r Request,
    view: &'r View<'v>,
}

impl Reading<'_, '_> {
    fn demand(
        self,
        workload: &Workload<'_>,
        controller: &dyn Assessment,
        cx: Context<'_>,
    ) -> Result<Demand, Unknown> {
        let Self { pod, request, view } = self;
        // The reason is the pod's fate where it has one, and otherwise the caller's.
        let reason = match request.via {
            // Until its controller has caught up, its revisions and counts are those of an older spec.
            Via::Controller if !workload.is_observed => return Ok(Demand::Unknown),
            Via::Controller => controller.wants_gone(pod)?,
            Via::Mark if request.reason.is_some() => request.reason,
            Via::Mark => workload.controller.reason_for_asking(pod, cx)?,
            via => workload.controller.fate(pod, cx)?.or(via.reason()),
        };
        let needs_leader = || workload.controller.needs_leader(pod, request.via, cx);
        let Some(reason) = reason else {
            return Ok(match request.via {
                Via::Other => Demand::Untold,
                Via::Mark => Demand::NoHook(None),
                _ if needs_leader() => Demand::NoHook(None),
                _ => Demand::Withdrawn(Withdrawal::NoLongerWanted(workload.kind_name())),
            });
        };
        if pod.hold().hook_has_begun() {
            return Ok(self.once_begun(reason));
        }
        // A restoring pod may look unavailable to its controller, so the leader has to find the room for it.
        let is_restoring = request.via == Via::Controller && pod.hold().restoring().is_some();
        Ok(if view.hook.runs_for(reason) {
            Demand::Hook(reason)
        } else if request.via == Via::Mark || is_restoring || needs_leader() {
            Demand::NoHook(Some(reason))
        } else {
            Demand::Withdrawn(Withdrawal::NotForThisReason(reason))
        })
    }

    /// A pod that has been told why it goes has to be told anew if that changes. Which caller asks is no such change.
    fn once_begun(self, reason: Reason) -> Demand {
        let Some(told) = self.request.reason().filter(|told| *told != reason) else {
            return Demand::Hook(reason);
        };
        if told.is_fate() || (reason.is_fate() && self.view.hook.runs_for(reason)) {
            Demand::Withdrawn(Withdrawal::OtherReason(reason))
        } else {
            Demand::Hook(reason)
        }
    }
}
