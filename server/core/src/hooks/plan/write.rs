//! Turns a pod's next phase into the one write that it is due.

use super::pass::Plan;
use crate::config::Hook;
use crate::engine::{Code, Context, Effect, Finding};
use crate::hooks::hold::{Phase, Via};
use crate::hooks::observation::{Demand, Observation, Removal};
use crate::hooks::transition::{Input, Next, end_of, next};
use crate::hooks::workload::Workload;
use crate::hooks::{marks, pre_stop, turned_off};
use crate::k8s::names::{HOOKED, kubernetes};
use crate::k8s::object::Pod;
use crate::text::Duration;

#[derive(Clone, Copy)]
pub(super) struct Writer<'w> {
    pub(super) hook: Option<&'w Hook>,
    pub(super) workload: Option<&'w Workload<'w>>,
    /// Whether a pod that has no hook keeps the label `hooked` for now.
    pub(super) keeps_label: bool,
    pub(super) cx: Context<'w>,
}

impl Writer<'_> {
    /// Ends the hold of a pod that has no hook.
    pub(super) fn withdraw(self, pod: &Pod, plan: &mut Plan) {
        plan.notices.extend(turned_off::report(pod, self.cx));
        let min_ready = self.workload.map_or(Duration::ZERO, |workload| workload.min_ready);
        let demand = Demand::Withdrawn("the pod no longer has a preDelete hook".into());
        let seen = Observation { min_ready, demand, ..Observation::default() };
        self.follow(pod, Phase::of(pod, self.cx.now), &seen, plan);
    }

    pub(super) fn follow(self, pod: &Pod, phase: Phase, seen: &Observation, plan: &mut Plan) {
        let next =
            next(phase.clone(), Input::Seen(pod, self.hook.unwrap_or(&Hook::default()), seen), self.cx.now);
        plan.recheck_by(next.phase.request().and_then(|request| request.deadline), self.cx.now);
        plan.recheck_by(next.phase.restoring().map(|restoring| end_of(restoring, pod, seen)), self.cx.now);
        self.write(pod, &phase, next, plan);
    }

    pub(super) fn write(
        self,
        pod: &Pod,
        before: &Phase,
        Next { phase, event, removal }: Next,
        plan: &mut Plan,
    ) {
        let Self { hook, workload, cx, .. } = self;
        let mut edit =
            marks::edit(pod, before, &phase, self.hooked(pod, &phase), hook.zip(workload.map(|it| it.meta)));
        edit.labels.extend(marks::failure_policy(pod, hook));
        let opens_gate = edit.in_service == Some(true) && pod.in_service == Some(false);
        let is_failing = cx.facts.failed_write(pod, cx.now).is_some();
        // Any replica opens a new pod's gate.
        let is_new = hook.is_some() && phase == Phase::InService && marks::open_new_gate(pod).is_some();
        match (edit.on(pod).filter(|_| !is_new), removal) {
            (edit, Some(Removal::Delete(cause))) if edit.is_none() || is_failing || hook.is_none() => {
                let event = Finding::progress(Code::PodDeleted, format!("deleted the pod, as {cause}"));
                plan.effects
                    .push(Effect::new(pod.target(), pre_stop::own_removal(pod, false, cx)).with_event(event))
            }
            (None, Some(Removal::Evict)) => {
                let event = Finding::progress(Code::PodDeleted, "evicted the pod, for removeAfterHook");
                plan.effects
                    .push(Effect::new(pod.target(), pre_stop::own_removal(pod, true, cx)).with_event(event))
            }
            // The gate is in the pod's status, which may be writable though its labels are not.
            _ if is_failing && opens_gate => plan.effects.extend(marks::open_gate(pod)),
            (edit, _) => {
                let began = if let Phase::Preparing(it, ..) = before { Some(it.since) } else { None };
                let hook_took = phase.finish().and(began).map(|began| Duration::between(began, cx.now));
                plan.effects.extend(edit.map(|edit| Effect { event, hook_took, ..edit }));
            }
        }
    }

    /// What the pod's label is to say. Without it the pod leaves the cache, and the webhook's sight.
    fn hooked<'p>(self, pod: &'p Pod, phase: &Phase) -> Option<&'p str> {
        // A workload that adopts an orphan may remove it at once, before the pod could be labelled again.
        let is_orphan = pod.meta.controller.is_none() && pod.meta.label(kubernetes::REVISION_HASH).is_some();
        match (pod.meta.label(HOOKED), phase) {
            // The override is not Holdfast's to change.
            (Some("false"), _) => Some("false"),
            // That label is the handler that Kruise waits for.
            (_, Phase::Finished(it, _) | Phase::Drained(it, ..)) if it.via == Via::Kruise => Some("false"),
            _ if self.hook.is_some() => Some("true"),
            (label, _) if *phase != Phase::InService || is_orphan || self.keeps_label => label,
            _ => marks::needed_label(pod, self.workload),
        }
    }
}
