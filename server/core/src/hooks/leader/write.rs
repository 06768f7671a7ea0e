//! Turns a pod's next phase into the one write that it is due.

use super::output::Plan;
use super::read::Removal;
use super::view::{HookSource, View};
use crate::engine::{Code, Effect, Finding, PodEdit};
use crate::hold::{Phase, Via};
use crate::hooks::kinds::{Workload, carries_its_hook};
use crate::hooks::machine::Next;
use crate::hooks::marks::{self, Wanted};
use crate::hooks::pre_stop;
use crate::hooks::removal::Cause;
use crate::k8s::names::{EFFECTIVE, HOOKED, kubernetes};
use crate::k8s::object::Pod;
use crate::text::Duration;

pub(super) struct Writer<'w, 'v> {
    view: &'w View<'v>,
    /// Until the last hold of a workload that has no hook has ended, the webhook has to see the removal of any of its pods.
    has_unfinished_holds: bool,
}

impl<'w, 'v> Writer<'w, 'v> {
    pub(super) fn new(view: &'w View<'v>) -> Self {
        let has_unfinished_holds =
            view.source != HookSource::InForce && view.pods.iter().any(|pod| pod.has_unfinished_hold());
        Self { view, has_unfinished_holds }
    }

    /// A pod is removed once it has its phase on it, or if that cannot be written.
    pub(super) fn write(&self, pod: &Pod, next: Next, removal: Option<Removal>, plan: &mut Plan) {
        let View { cx, .. } = *self.view;
        let edit = self.edit(pod, &next.phase);
        let is_failing = cx.facts.failed_write(pod, cx.now).is_some();
        let opens_gate = edit.in_service == Some(true) && pod.in_service == Some(false);
        // Any replica opens a new pod's gate.
        let is_new =
            self.is_hooked() && next.phase == Phase::InService && marks::open_new_gate(pod).is_some();
        let edit = edit.on(pod).filter(|_| !is_new);

        // The gate is in the pod's status, which may be writable though its labels are not.
        let opens_only_gate = is_failing && opens_gate;
        if opens_only_gate {
            plan.effects.extend(marks::open_gate(pod));
        }
        let must_record_phase = edit.is_some() && !is_failing && next.phase.request().is_some();
        if let Some(removal) = removal.filter(|_| !must_record_phase) {
            self.remove(pod, removal, plan);
        } else if let Some(edit) = edit.filter(|_| !opens_only_gate) {
            let hook_took = match pod.hold() {
                Phase::Preparing { request, .. } if next.phase.finish().is_some() => {
                    Some(Duration::between(request.since, cx.now))
                }
                _ => None,
            };
            plan.effects.push(Effect { event: next.event, hook_took, ..edit });
        }
    }

    pub(super) fn remove(&self, pod: &Pod, Removal { is_eviction, cause }: Removal, plan: &mut Plan) {
        let message = format!("{} the pod, as {cause}", if is_eviction { "evicted" } else { "deleted" });
        let event = match cause {
            Cause::Controller(_) | Cause::Surplus => Finding::routine(Code::PodDeleted, message),
            Cause::AbsentCaller | Cause::CannotStay | Cause::FailedOutsideReplicaSet => {
                Finding::progress(Code::PodDeleted, message)
            }
        };
        let write = pre_stop::own_removal(pod, is_eviction, self.view.cx);
        plan.effects.push(Effect::new(pod.target(), write).with_event(event));
    }

    fn is_hooked(&self) -> bool {
        self.view.source == HookSource::InForce
    }

    fn edit(&self, pod: &Pod, phase: &Phase) -> PodEdit {
        let View { hook, workload, source, .. } = *self.view;
        let wanted = Wanted {
            phase,
            hooked: self.hooked_label(pod, phase),
            hook: (source != HookSource::Lost).then_some(hook),
            workload: workload.map(|workload| workload.meta),
        };
        let mut edit = marks::edit(pod, wanted);
        edit.labels.extend(marks::failure_policy(pod, self.is_hooked().then_some(hook)));
        if carries_its_hook(pod)
            && (self.is_hooked() || !pod.has_unfinished_hold() || wanted.hooked.is_none())
        {
            let effective = serde_json::to_string(hook).ok().filter(|_| self.is_hooked());
            if pod.meta.annotation(EFFECTIVE) != effective.as_deref() {
                edit.annotations.push((EFFECTIVE, effective));
            }
        }
        edit
    }

    /// Without the label the pod leaves the cache, and the webhook's sight.
    fn hooked_label<'p>(&self, pod: &'p Pod, phase: &Phase) -> Option<&'p str> {
        let present = pod.meta.label(HOOKED);
        let is_done_for_marker =
            phase.finish().is_some() && phase.request().is_some_and(|request| request.via == Via::Mark);
        // The override is not Holdfast's to change. It is also the handler that a controller which marks pods waits for.
        if present == Some("false") || is_done_for_marker {
            Some("false")
        } else if self.is_hooked() {
            Some("true")
        } else if *phase != Phase::InService || self.has_unfinished_holds || self.may_get_a_workload(pod) {
            present
        } else {
            marks::needed_label(pod, self.view.workload)
        }
    }

    /// A workload that adopts an orphan may remove it at once, before the pod could be labelled again.
    fn may_get_a_workload(&self, pod: &Pod) -> bool {
        let is_orphan = pod.meta.controller.is_none() && pod.meta.label(kubernetes::REVISION_HASH).is_some();
        let has_lost_workload = self.view.workload.is_none()
            && Workload::key_of(pod).is_some_and(|key| Workload::is_readable(key.resource, self.view.cx));
        is_orphan || has_lost_workload
    }
}
