//! A plan, and what its parts share while they make it.

use jiff::Timestamp;

use super::memory::Memory;
use crate::config::{Hook, Reason};
use crate::engine::{Code, Context, Effect, Finding, PodEdit, Write};
use crate::facts::Unknown;
use crate::hooks::call::{self, Call};
use crate::hooks::hold::{Hold, State, Via};
use crate::hooks::marks::Marks;
use crate::hooks::workload::Workload;
use crate::k8s::object::{Pod, Target};
use crate::text::Duration;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Plan {
    /// At most one for each object, the most urgent first.
    pub effects: Vec<Effect>,
    /// Standing problems, each to be recorded once as an Event.
    pub notices: Vec<(Target, Finding)>,
    /// The HTTP hooks to start, if they are not under way. Each lasts while [`Call::is_awaited`].
    pub calls: Vec<Call>,
    /// When to plan again, if nothing changes before.
    pub recheck: Option<Timestamp>,
    /// A look-up that failed, and left a part of the work undone.
    pub failure: Option<Unknown>,
    /// For the next plan.
    pub memory: Memory,
}

impl Plan {
    pub(super) fn recheck_by(&mut self, time: Option<Timestamp>, now: Timestamp) {
        self.recheck = self.recheck.into_iter().chain(time.filter(|time| now < *time)).min();
    }
}

/// One pass over a workload that has a hook.
pub(super) struct Pass<'a, 'p> {
    pub(super) workload: &'p Workload<'a>,
    pub(super) hook: &'p Hook,
    pub(super) pods: &'p [&'a Pod],
    pub(super) cx: Context<'a>,
    pub(super) plan: &'p mut Plan,
}

/// A pod in `DeleteRequested` whose request still stands.
pub(super) struct Request<'a> {
    pub(super) pod: &'a Pod,
    pub(super) hold: Hold,
    /// The controller's reason, if the request is the controller's.
    pub(super) reason: Option<Reason>,
}

impl Pass<'_, '_> {
    /// Notes a failed look-up, which leaves only the pods that depend on it for later.
    pub(super) fn known<T>(&mut self, fact: Result<T, Unknown>) -> Option<T> {
        fact.map_err(|unknown| self.plan.failure = Some(unknown)).ok()
    }

    pub(super) fn recheck_by(&mut self, time: Option<Timestamp>) {
        self.plan.recheck_by(time, self.cx.now);
    }

    /// The controller's reason by live reads, which is what a deletion rests on. `None` if that cannot be told.
    pub(super) fn confirmed_reason(&mut self, pod: &Pod) -> Option<Option<Reason>> {
        let live = self.known(Workload::get(&self.workload.key(), self.cx.live()))??;
        // Until its controller has caught up, its revisions and counts are those of an older spec.
        let is_usable = live.owns(pod) && live.is_observed && !live.meta.is_terminating();
        self.known(is_usable.then(|| live.controller.removal_reason(pod, self.cx.live()))?)
    }

    /// Whether it falls to Holdfast to delete `pod` now. `reason` is confirmed.
    pub(super) fn may_delete(&mut self, pod: &Pod, reason: Reason) -> bool {
        let (key, cx) = (self.workload.key(), self.cx.live());
        let would_delete = |live: Workload<'_>| live.controller.would_delete_now(pod, cx);
        self.workload.controller.leaves_deletion_to_holdfast(reason)
            && self.known(Workload::get(&key, cx).and_then(|live| live.map_or(Ok(false), would_delete)))
                == Some(true)
    }

    pub(super) fn delete(&mut self, pod: &Pod, reason: Reason) {
        let why = match reason {
            Reason::NodeChange => "its node no longer fits the DaemonSet",
            _ => "a rolling update has outdated it",
        };
        let message = format!("deleted the pod for the {} controller, as {why}", self.workload.kind());
        let event = Finding::progress(Code::PodDeleted, message);
        self.plan.effects.push(Effect::new(pod.target(), Write::Delete).with_event(event));
    }

    pub(super) fn hold(&mut self, pod: &Pod, hold: &Hold, event: Option<Finding>) {
        let cancel = call::cancel_annotation(hold, self.hook);
        let (cancel, workload) = (cancel.as_deref(), Some(self.workload.meta));
        let marks = Marks { cancel, workload, ..Marks::held(hold, !hold.closes_gate(self.hook)) };
        // That label is the handler that a controller which asks by marking waits for.
        let hands_back = hold.via == Via::Kruise && hold.state == State::ReadyToDelete;
        self.write(pod, if hands_back { Marks { hooked: Some("false"), ..marks } } else { marks }, event);
    }

    pub(super) fn write(&mut self, pod: &Pod, marks: Marks<'_>, event: Option<Finding>) {
        let effect = if pod.in_service == Some(false)
            && marks.in_service
            && self.cx.facts.failed_write(pod, self.cx.now).is_some()
        {
            // The gate is in the pod's status, which may be writable though its labels are not.
            let edit = PodEdit { in_service: Some(true), ..PodEdit::default() };
            Some(Effect::new(pod.target(), Write::EditPod(edit)))
        } else {
            let is_running = |hold: &Hold| hold.state == State::PreparingDelete;
            let before = Hold::read(pod, self.cx.now).ok().flatten().filter(is_running);
            let ended = before.filter(|_| marks.hold.is_some_and(|hold| hold.state == State::ReadyToDelete));
            let hook_took = ended.map(|hold| Duration::between(hold.since, self.cx.now));
            marks.put_on(pod).map(|effect| Effect { event, hook_took, ..effect })
        };
        self.plan.effects.extend(effect);
    }
}
