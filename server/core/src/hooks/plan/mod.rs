//! The leader's half: all the writes that one workload and its pods are due, from their present state.

mod cancel;
mod markers;
mod memory;
mod pass;
mod start;
mod transition;

use std::collections::BTreeSet;

pub use self::memory::Memory;
use self::pass::Pass;
pub use self::pass::Plan;
use self::transition::Next;
use super::hold::Hold;
use super::marks::{self, Marks};
use super::workload::{Workload, is_marked_for_deletion};
use super::{RULE, validation};
use crate::config::Mode;
use crate::engine::{Code, Context, Effect, Finding, Write};
use crate::facts::{Query, Unknown, WatchKind};
use crate::k8s::names::{CANCEL, HOOKED, STATE};
use crate::k8s::object::{Key, Pod, Resource};

/// What [`plan`] is called with to take care of `pod`: its workload, or itself if it has none.
pub fn unit_of(pod: &Pod) -> Key {
    Workload::key_of(pod).unwrap_or_else(|| pod.key())
}

/// A quick test, since one namespace can have thousands of workloads.
fn may_be_of(pod: &Pod, unit: &Key) -> bool {
    unit.resource == Resource::Pod
        || pod.meta.controller.as_ref().is_some_and(|it| it.name.starts_with(&*unit.name))
}

/// `unit` is a pod's, or a node for its markers. `memory` is that of the last plan for `unit`, or a new one.
pub fn plan(unit: &Key, memory: &Memory, cx: Context<'_>) -> Plan {
    let mut plan = Plan { memory: memory.clone(), ..Plan::default() };
    let hooked = cx.facts.all_cached::<Pod>(WatchKind::HookedPods, Some(&unit.namespace));
    let pods: Vec<_> = hooked.filter(|pod| may_be_of(pod, unit) && unit_of(pod) == *unit).collect();

    let planned = match unit.resource {
        Resource::Node => markers::plan(unit, cx, &mut plan),
        _ => plan_unit(unit, &pods, cx, &mut plan),
    };
    plan.failure = planned.err().or(plan.failure);
    cancel::calls(&pods, cx, &mut plan);
    // Writes that hang must not take the places of those that put a pod back in service.
    let is_failing = |effect: &Effect| {
        let pod = cx.facts.cached(&effect.target.key);
        matches!(&effect.write, Write::EditPod(edit) if !edit.is_only_the_gate())
            && pod.is_some_and(|pod| cx.facts.failed_write(pod, cx.now).is_some())
    };
    plan.effects.sort_by_cached_key(is_failing);
    let events = plan.effects.iter_mut().filter_map(|effect| effect.event.as_mut());
    for finding in events.chain(plan.notices.iter_mut().map(|(_, finding)| finding)) {
        (finding.rule, finding.mode) = (RULE.name, Mode::Enforce);
    }
    let held = pods.iter().filter(|pod| pod.is_active() && pod.meta.label(STATE).is_some());
    let held: BTreeSet<_> = held.map(|pod| pod.meta.uid.as_str()).collect();
    plan.memory.forget_dry_runs_unless(|uid| held.contains(uid));
    plan.memory.failing_since = plan.failure.as_ref().map(|_| memory.failing_since.unwrap_or(cx.now));
    plan
}

fn plan_unit<'a>(unit: &Key, pods: &[&'a Pod], cx: Context<'a>, plan: &mut Plan) -> Result<(), Unknown> {
    let workload = Workload::get(unit, cx)?;
    let Some(workload) = workload.filter(|workload| !workload.meta.is_terminating()) else {
        // The garbage collector is about to remove these pods, or to orphan them, which brings them back here.
        // But a finalizer can hold that up.
        for pod in pods {
            let deadline = Hold::read(pod, cx.now).ok().flatten().and_then(|hold| hold.deadline);
            if !Workload::is_readable(unit.resource, cx) {
                plan.effects.extend(withdraw(pod, None));
            } else if deadline.is_some_and(|deadline| deadline <= cx.now) && pod.is_active() {
                plan.effects.extend(Marks::at_rest(pod.meta.label(HOOKED)).put_on(pod));
            } else {
                plan.recheck_by(deadline, cx.now);
            }
        }
        return Ok(());
    };
    // In a cluster full of workloads that never opted in, those cost no request.
    let is_marked = !pods.is_empty() || !workload.removals(None).is_empty();
    let resolution = if is_marked { workload.confirmed_hook(cx)? } else { workload.hook(cx)? };
    let hook = resolution.hook.as_ref();

    let problems = validation::problems(&workload, &resolution);
    plan.notices.extend(problems.into_iter().map(|finding| (workload.target(), finding)));
    let mut edits = workload.removals(hook);
    edits.extend(hook.into_iter().flat_map(|hook| workload.additions(hook)));
    if !edits.is_empty() {
        plan.effects.push(Effect::new(workload.target(), Write::Patch(edits)));
    }

    let Some(hook) = hook else {
        plan.effects.extend(pods.iter().filter_map(|pod| withdraw(pod, Some(&workload))));
        return Ok(());
    };
    let pods: Vec<_> = pods.iter().copied().filter(|pod| workload.owns(pod)).collect();
    let mut pass = Pass { workload: &workload, hook, pods: &pods, cx, plan };
    let mut waiting = Vec::new();
    for pod in pods.iter().filter(|pod| !pod.meta.is_terminating()) {
        if pod.is_finished() {
            // A controller that has marked a failed pod waits for its hook too, and starts no replacement.
            if is_marked_for_deletion(pod) {
                pass.write(pod, Marks::at_rest(Some("false")), None);
            }
        } else if let Next::Wait(request) = transition::advance(pod, &mut pass) {
            waiting.push(request);
        }
    }
    start::hooks(waiting, &mut pass);
    adopt(&mut pass);
    Ok(())
}

/// Marks the pods that are older than their hook, or that were made while Holdfast was down.
fn adopt(pass: &mut Pass<'_, '_>) {
    let workload = pass.workload;
    let unmarked = workload.selector.without(HOOKED);
    let unmarked = Query::all(Resource::Pod).in_namespace(&workload.meta.namespace).matching(&unmarked);
    // They are in no cache. The controller's count says when there are any to look for.
    // A DaemonSet counts nodes, so during a surge its count leaves the replacements out.
    let is_surging = workload.surges && pass.pods.iter().any(|pod| pod.meta.label(STATE).is_some());
    let is_short = workload.pods_missing_from(pass.pods) > 0 || is_surging;
    // Mostly it is only the cache that lags, which is not worth a watch.
    let unmarked = match (std::mem::replace(&mut pass.plan.memory.was_short_of_pods, is_short), is_short) {
        (true, true) => pass.cx.facts.watched(unmarked),
        _ if is_short || workload.pod_count == 0 => pass.cx.facts.list::<Pod>(unmarked),
        _ => return,
    };
    let marked: BTreeSet<_> = pass.pods.iter().map(|pod| &pod.meta.uid).collect();
    for pod in pass.known(unmarked).unwrap_or_default() {
        if workload.owns(pod) && pod.is_active() && !marked.contains(&pod.meta.uid) {
            pass.write(pod, Marks::at_rest(Some("true")), None);
        }
    }
}

/// Takes a pod's marks away, but for the override, which is not Holdfast's to change.
fn withdraw(pod: &Pod, workload: Option<&Workload<'_>>) -> Option<Effect> {
    // Without its label the pod would leave the cache before `http.cancel` is called.
    let kept =
        pod.meta.label(HOOKED).filter(|value| *value == "false" || pod.meta.annotation(CANCEL).is_some());
    let kept = kept.or(marks::needed_label(pod, workload));
    let effect = Marks::at_rest(kept).put_on(pod).filter(|_| !pod.meta.is_terminating())?;
    let event = Finding::progress(Code::HoldCancelled, "the pod no longer has a preDelete hook");
    Some(if pod.meta.label(STATE).is_some() { effect.with_event(event) } else { effect })
}
