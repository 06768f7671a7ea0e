//! The answer to a removal: refuse it for now, and record that it was asked for.

use super::refusal;
use crate::config::{Hook, Mode, OnDrain, OnTimeout, Reason};
use crate::engine::{Context, Decision, Effect, Finding, Removal};
use crate::facts::Unknown;
use crate::hold::{Phase, Request, TIME_TO_RESTORE, Via, WaitingFor};
use crate::hooks::container::{HookContainer, can_have_hook, may_be_held};
use crate::hooks::kinds::{Sender, Workload, last_effective};
use crate::hooks::machine::{Asker, Input, Verdict, admits, next, replaces_present_request};
use crate::hooks::marks::{self, Wanted};
use crate::hooks::{findings, spec};
use crate::k8s::names::{FAILURE_POLICY, HOOKED};
use crate::k8s::object::Pod;

pub(crate) fn judge(removal: Removal<'_>, cx: Context<'_>, out: &mut Decision) {
    let asker = match Workload::sender(removal, cx) {
        Sender::Controller => Asker::Controller,
        Sender::PassingController => return,
        Sender::Other if removal.is_eviction => Asker::Eviction,
        Sender::Other => Asker::Deletion,
    };
    judge_as(asker, removal, cx, out);
}

pub(crate) fn judge_as(asker: Asker, removal: Removal<'_>, cx: Context<'_>, out: &mut Decision) {
    let review = Review { removal, pod: removal.pod, asker, cx };
    let is_enforced = cx.config.pre_delete.mode == Mode::Enforce;
    let judged = if is_enforced { review.enforce(out) } else { review.preview(out) };
    if let Err(unknown) = judged {
        let key = removal.pod.key();
        let finding = Finding::could_not_check(format_args!("the preDelete hook of pod {key}"), &unknown);
        let is_refused = is_enforced && stays_if_unknown(removal.pod, &unknown);
        out.report(if is_refused { finding.refusing() } else { finding.related(key) });
    }
}

/// A replica that cannot read is no better than none, so this follows the pod's failure policy. By default a
/// workload that is malformed keeps no pod, since asking again would not help.
fn stays_if_unknown(pod: &Pod, unknown: &Unknown) -> bool {
    // A tenant could otherwise block a drain for ever, with a large workload and that label on its pod.
    let is_too_large = matches!(unknown, Unknown::TooLarge(_));
    !is_too_large
        && marks::fails_closed(pod)
        && (pod.meta.label(FAILURE_POLICY).is_some() || !unknown.is_malformed())
}

#[derive(Clone, Copy)]
struct Review<'a> {
    removal: Removal<'a>,
    pod: &'a Pod,
    asker: Asker,
    cx: Context<'a>,
}

impl Review<'_> {
    fn enforce(self, out: &mut Decision) -> Result<(), Unknown> {
        let Self { pod, asker, cx, .. } = self;
        if !may_be_held(pod, cx) || self.is_clean_up() {
            return Ok(());
        }
        let on_timeout = || self.confirmed_hook().map_or(OnTimeout::Proceed, |hook| hook.on_timeout);
        let verdict = match pod.checked_hold(cx.now) {
            Ok(phase) => admits(phase, asker, &on_timeout, cx.now),
            Err(_) => Verdict::AskTheHook,
        };
        match verdict {
            Verdict::Admit => {}
            Verdict::Refuse => self.refuse(self.hook_for_message().as_ref(), out),
            Verdict::RefuseAndRecord => self.refuse_and_record(self.confirmed_hook().as_ref(), out),
            Verdict::AskTheHook => self.ask_the_hook(out)?,
        }
        Ok(())
    }

    /// Where all controllers share a user, only a fresh workload tells a rollout from a clean-up.
    fn is_clean_up(self) -> bool {
        self.removal.caller.is_controller_manager() && Workload::has_let_go(self.pod, self.cx.live_if_quick())
    }

    fn confirmed_hook(self) -> Option<Hook> {
        let Ok(Some(workload)) = Workload::of(self.pod, self.cx) else { return None };
        workload.confirmed_hook(self.cx).ok()?.hook
    }

    /// Only a caller is told whether its request is carried out, and that is not worth a read.
    fn hook_for_message(self) -> Option<Hook> {
        let key =
            Workload::key_of(self.pod).filter(|_| matches!(self.asker, Asker::Deletion | Asker::Eviction))?;
        last_effective(self.cx.facts.cached(&key).and_then(Workload::of_object)?.meta)
    }

    /// No hook has begun, so the removal is held if it needs one, or has to wait for the leader.
    fn ask_the_hook(self, out: &mut Decision) -> Result<(), Unknown> {
        let Self { pod, cx, .. } = self;
        let Some(workload) = Workload::of(pod, cx)? else { return Ok(()) };
        let must_wait = || match self.asker {
            Asker::Controller => self.leader_is_taking_another(&workload),
            _ => Ok(false),
        };
        let hook = match workload.confirmed_hook(cx).map(|resolution| resolution.hook) {
            Ok(Some(hook)) => hook,
            Ok(None) | Err(_) if matches!(must_wait(), Ok(true)) => {
                self.refuse(None, out);
                return Ok(());
            }
            Ok(None) => return Ok(()),
            Err(unknown) => return Err(unknown),
        };
        if !can_have_hook(pod, &hook, cx) || !self.needs_hold(&workload, &hook)? {
            return Ok(());
        }
        match marks::not_recorded(pod, &hook, cx) {
            Some(finding) if !must_wait()? => {
                out.notices.push((workload.target(), finding.clone()));
                out.report(finding);
            }
            _ => self.refuse_and_record(Some(&hook), out),
        }
        Ok(())
    }

    /// What `enforce` would do. In the other modes no pod is marked, so its workload alone tells.
    fn preview(self, out: &mut Decision) -> Result<(), Unknown> {
        let Self { pod, cx, .. } = self;
        if pod.meta.label(HOOKED) != Some("false")
            && let Some(workload) = Workload::of(pod, cx)?
            && let Some(hook) = workload.resolve(Some(workload.meta), cx)?.hook
            && !HookContainer::of(pod, &hook, cx).is_absent()
            && self.needs_hold(&workload, &hook)?
        {
            let finding = spec::would_be_held(format!("pod {}", pod.key()), &hook);
            out.notices.push((workload.target(), finding.clone()));
            out.report(finding);
        }
        Ok(())
    }

    fn via(self, hook: &Hook) -> Via {
        match self.asker {
            Asker::Controller => Via::Controller,
            Asker::Deletion => Via::Delete,
            Asker::Drain | Asker::Eviction if !hook.on_drain.is_skip() && self.is_on_drained_node() => {
                Via::Drain
            }
            Asker::Drain | Asker::Eviction => Via::Eviction,
        }
    }

    fn is_on_drained_node(self) -> bool {
        matches!(self.cx.node_in_a_drain(self.pod.node_name()), Ok(Some(node)) if node.is_out_of_service())
    }

    /// The cache is enough to hold a pod, since the leader withdraws a request that has no reason. That also covers a
    /// controller whose own cache lags. But "no" is confirmed live.
    fn needs_hold(self, workload: &Workload<'_>, hook: &Hook) -> Result<bool, Unknown> {
        let Self { pod, cx, .. } = self;
        if hook.reasons.is_none() {
            return Ok(true);
        }
        let via = self.via(hook);
        let runs_for_its_reason = |workload: &Workload<'_>, cx: Context<'_>| -> Result<bool, Unknown> {
            let reason: Option<Reason> = match via {
                Via::Controller => workload.controller.reason_for_asking(pod, cx)?,
                _ => workload.controller.fate(pod, cx)?.or(via.reason()),
            };
            Ok(reason.is_some_and(|reason| hook.runs_for(reason)))
        };
        if via == Via::Drain
            || workload.controller.needs_leader(pod, via, cx)
            || runs_for_its_reason(workload, cx).unwrap_or(true)
        {
            return Ok(true);
        }
        Workload::get(&workload.key(), cx.live())?
            .map_or(Ok(false), |live| runs_for_its_reason(&live, cx.live()))
    }

    /// If the leader is already removing another pod, admitting this one would exceed the rollout's budget. The cache
    /// can show that it is, but only a live list can show that it is not.
    fn leader_is_taking_another(self, workload: &Workload<'_>) -> Result<bool, Unknown> {
        let now = self.cx.now;
        let is_under_way =
            |request: &Request| request.via != Via::Drain && !request.is_overdue_by(TIME_TO_RESTORE, now);
        let is_taken = |other: &Pod| match (other.meta.deletion_timestamp, other.hold()) {
            (Some(end_of_grace), phase) => now < end_of_grace && phase.request().is_some(),
            (None, Phase::Restoring(restoring)) => restoring.cancel.is_some() && now < restoring.deadline,
            (None, phase) => phase.request().is_some_and(is_under_way),
        };
        let has_another = |pods: Vec<&Pod>| {
            pods.into_iter().any(|other| other.meta.uid != self.pod.meta.uid && is_taken(other))
        };
        match workload.live_pods(self.cx) {
            Ok(pods) => Ok(has_another(pods)),
            Err(_) if has_another(workload.cached_pods(self.cx)) => Ok(true),
            Err(unknown) => Err(unknown),
        }
    }

    fn refuse(self, hook: Option<&Hook>, out: &mut Decision) {
        let checked = self.pod.checked_hold(self.cx.now);
        out.report(refusal::held(self.pod, checked.clone().unwrap_or(&Phase::InService), self.asker, hook));
        // The leader drops it. That write wakes the controller, and other callers retry by themselves.
        out.findings.extend(checked.err().map(|error| findings::unreadable(self.pod, &error)));
    }

    fn refuse_and_record(self, hook: Option<&Hook>, out: &mut Decision) {
        self.refuse(hook, out);
        out.effects.extend(hook.and_then(|hook| self.record(hook)));
    }

    fn record(self, hook: &Hook) -> Option<Effect> {
        let Self { cx, removal, .. } = self;
        let via = self.via(hook);
        let is_news = |pod: &Pod| replaces_present_request(pod.hold(), via);
        if !is_news(self.pod) {
            return None;
        }
        let pod = self.pod_as_stored().filter(|pod| is_news(pod) && can_have_hook(pod, hook, cx))?;
        let Ok(phase) = pod.checked_hold(cx.now) else { return marks::label_as_hooked(pod) };

        let mut request =
            Request::new(&removal.caller.username, via, hook.on_timeout, hook.abandon_after, cx.now);
        request.ends_at_uncordon = via == Via::Eviction && self.is_on_drained_node();
        let input = if via == Via::Drain && hook.on_drain == OnDrain::Last {
            Input::Asked(request.lasting(Some(hook.timeout), cx.now), WaitingFor::OtherPods)
        } else {
            Input::Asked(request, WaitingFor::Turn)
        };
        let next = next(phase, input, cx.now);
        let effect = marks::edit(pod, Wanted::only(&next.phase, Some("true"))).on(pod)?;
        Some(Effect { event: next.event, ..effect })
    }
}

impl<'a> Review<'a> {
    /// The reviewed pod is only the caller's word, so a write rests on the pod as the API server has shown it.
    fn pod_as_stored(self) -> Option<&'a Pod> {
        let reviewed = &self.pod.meta;
        let cached = self.cx.facts.cached::<Pod>(&self.pod.key());
        let stored = match cached.filter(|cached| cached.meta.resource_version == reviewed.resource_version) {
            Some(cached) => cached,
            None => self.cx.facts.live_if_quick().get(&self.pod.key()).ok().flatten()?,
        };
        (stored.meta.uid == reviewed.uid && stored.meta.controller == reviewed.controller).then_some(stored)
    }
}
