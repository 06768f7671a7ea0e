//! The leader's half: all the writes that one workload and its pods are due, from their present state.

mod cancel;
mod checks;
mod demand;
mod idle;
mod last;
mod markers;
mod memory;
mod observe;
mod pass;
mod turns;
mod write;

use std::collections::BTreeSet;

pub use self::memory::Memory;
use self::pass::Pass;
pub use self::pass::Plan;
use self::write::Writer;
use super::call::needs_cancel_command;
use super::hold::{self, Phase, RULE_NAME, Request, Via, WaitingFor, is_held};
use super::observation::Demand;
use super::transition::{Input, next};
use super::workload::{Workload, is_marked_by_kruise};
use super::{guard, marks, pre_stop, validation};
use crate::config::Mode;
use crate::engine::{Context, Effect, Write};
use crate::facts::{Query, Unknown};
use crate::k8s::names::HOOKED;
use crate::k8s::object::{Key, Pod, Resource};

/// What [`plan`] is called with to take care of `pod`: its workload, or itself if it has none.
pub fn unit_of(pod: &Pod) -> Key {
    Workload::key_of(pod).unwrap_or_else(|| pod.key())
}

/// `unit` is a pod's, or a node for its markers. `memory` is that of the last plan for `unit`, or a new one.
pub fn plan(unit: &Key, memory: &Memory, cx: Context<'_>) -> Plan {
    let mut plan = Plan { memory: memory.clone(), ..Plan::default() };
    // A quick test comes first, since one namespace can have thousands of workloads.
    let may_own = |pod: &Pod| pod.meta.controller.as_ref().is_some_and(|it| it.name.starts_with(&*unit.name));
    let is_own = |pod: &&Pod| (unit.resource == Resource::Pod || may_own(pod)) && unit_of(pod) == *unit;
    let pods: Vec<_> = cx.hooked_pods(Some(&unit.namespace)).filter(is_own).collect();

    let planned = match unit.resource {
        Resource::Node => markers::plan(unit, cx, &mut plan),
        _ => plan_unit(unit, &pods, cx, &mut plan),
    };
    plan.failure = planned.err().or(plan.failure);
    cancel::calls(&pods, cx, &mut plan);
    // Writes that hang must not take the places of those that put a pod back in service.
    plan.effects.sort_by_cached_key(|effect| {
        let pod = cx.facts.cached(&effect.target.key);
        matches!(&effect.write, Write::EditPod(edit) if !edit.is_only_the_gate())
            && pod.is_some_and(|pod| cx.facts.failed_write(pod, cx.now).is_some())
    });
    let events = plan.effects.iter_mut().flat_map(|it| &mut it.event);
    for finding in events.chain(plan.notices.iter_mut().map(|(_, finding)| finding)) {
        (finding.rule, finding.mode) = (RULE_NAME, Mode::Enforce);
    }
    let held: BTreeSet<_> = pods.iter().filter(|pod| is_held(pod)).map(|pod| &pod.meta.uid).collect();
    plan.memory.dry_runs.retain(|uid, _| held.contains(uid));
    plan.memory.failing_since = plan.failure.as_ref().map(|_| memory.failing_since.unwrap_or(cx.now));
    plan
}

fn plan_unit<'a>(unit: &Key, pods: &[&'a Pod], cx: Context<'a>, plan: &mut Plan) -> Result<(), Unknown> {
    let staying = Vec::from_iter(pods.iter().filter(|pod| !pod.meta.is_terminating()));
    let Some(workload) = Workload::get(unit, cx)?.filter(|workload| !workload.meta.is_terminating()) else {
        // The garbage collector is about to remove these pods, or to orphan them, which brings them back here.
        // But a finalizer can hold that up.
        let is_readable = Workload::is_readable(unit.resource, cx);
        let writer = Writer { hook: None, workload: None, keeps_label: is_readable, cx };
        for pod in staying {
            match Phase::of(pod, cx.now).request().filter(|it| is_readable && !it.is_due(cx.now)) {
                Some(request) => plan.recheck_by(request.deadline, cx.now),
                None => writer.withdraw(pod, plan),
            }
        }
        return Ok(());
    };
    // In a cluster full of workloads that never opted in, those cost no request.
    let is_marked = !pods.is_empty() || !workload.removals(None).is_empty();
    let resolution = if is_marked { workload.confirmed_hook(cx)? } else { workload.hook(cx)? };
    let (workload, hook) = (&workload, resolution.hook.as_ref());

    plan.notices.extend(validation::problems(workload, &resolution).map(|it| (workload.target(), it)));
    // After an opt-out, only the workload's annotation still has the command that takes a hook back.
    let keeps_marks = hook.is_none() && pods.iter().copied().any(needs_cancel_command);
    let mut edits = if keeps_marks { Vec::new() } else { workload.removals(hook) };
    edits.extend(hook.into_iter().flat_map(|hook| workload.additions(hook)));
    plan.effects.extend((!edits.is_empty()).then(|| Effect::new(workload.target(), Write::Patch(edits))));

    // Until its last hold has ended, the webhook has to see the removal of any of its pods.
    let keeps_label = staying.iter().any(|pod| is_held(pod) || hold::is_cancel_due(pod));
    let writer = Writer { hook, workload: Some(workload), keeps_label, cx };
    let Some(hook) = hook else {
        staying.into_iter().for_each(|pod| writer.withdraw(pod, plan));
        return Ok(());
    };
    let (pods, live, starting) = (&workload.own(pods.iter().copied()), &Default::default(), Vec::new());
    // Only its pods show that a workload is behind a load balancer, so its first apply could not warn.
    plan.notices
        .extend(pre_stop::findings::taken(workload, hook, pods).map(|finding| (workload.target(), finding)));
    plan.memory.idle = idle::round(workload, hook, pods, cx, plan);
    let informed = plan.memory.idle.as_ref().and_then(|round| workload.with_idle_pods(round.idle.clone()?));
    let workload = informed.as_ref().unwrap_or(workload);
    let pass = &mut Pass { workload, hook, pods, cx, plan, live, starting, dry_runs: 0, is_unchecked: false };
    advance(writer, pass);
    adopt(pass);
    Ok(())
}

/// Reads, then gives out the turns, then takes each pod to its next phase.
fn advance(writer: Writer<'_>, pass: &mut Pass<'_, '_>) {
    let (now, mut observed) = (pass.cx.now, Vec::new());
    for &pod in pass.pods.iter().filter(|pod| !pod.meta.is_terminating()) {
        let take = |phase: Phase, input, plan: &mut Plan| {
            writer.write(pod, &phase, next(phase.clone(), input, now), plan)
        };
        match Phase::read(pod, now) {
            // A controller that has marked a failed pod waits for its hook too, and starts no replacement.
            _ if pod.is_finished() && is_marked_by_kruise(pod) => pass.plan.effects.extend(marks::skip(pod)),
            _ if pod.is_finished() => {}
            Err(error) => take(Phase::InService, Input::Dropped(hold::unreadable(pod, &error)), pass.plan),
            Ok(phase) => match unrecorded_request(pod, &phase, pass) {
                Some(request) => take(phase, Input::Asked(request, WaitingFor::Turn), pass.plan),
                None => {
                    let seen = observe::own(pod, &phase, pass);
                    observed.push((pod, phase, seen));
                }
            },
        }
    }
    pass.give_turns(&mut observed);
    for (pod, phase, mut seen) in observed {
        seen.removal = observe::removal(pod, &phase, &seen, pass);
        writer.follow(pod, phase, &seen, pass.plan);
    }
}

/// A request that no webhook sees: Kruise's mark, or a surplus that its controller would not ask for in time.
fn unrecorded_request(pod: &Pod, phase: &Phase, pass: &mut Pass<'_, '_>) -> Option<Request> {
    let (Pass { workload, hook, pods, cx, .. }, via) = (&*pass, phase.request().map(|request| request.via));
    if is_marked_by_kruise(pod) && pod.meta.label(HOOKED) == Some("true") {
        return (via != Some(Via::Kruise)).then(|| Request::new("kruise", Via::Kruise, hook, cx.now));
    } else if via.is_some() || !workload.controller().is_unasked_surplus(pod, pods, *cx) {
        return None;
    }
    let it = guard::is_holdable(pod, *cx).then(|| Request::new("holdfast", Via::Controller, hook, cx.now))?;
    let asked = Phase::Requested(it.clone(), WaitingFor::Turn, None);
    matches!(demand::read(pod, &asked, &it, pass), Demand::Hook(_)).then_some(it)
}

/// Marks the pods that are older than their hook, or that were made while Holdfast was down.
fn adopt(pass: &mut Pass<'_, '_>) {
    let Pass { workload: workload @ Workload { meta, selector, .. }, pods, cx, .. } = *pass;
    let unmarked = Query::selected(Resource::Pod, &meta.namespace, &selector.without(HOOKED));
    // They are in no cache. The controller's count says when there are any to look for.
    // A DaemonSet counts nodes, so during a surge its count leaves the replacements out.
    let surges = workload.daemon_set().is_some_and(|set| set.surges());
    let is_short = workload.pods_missing_from(pods) > 0 || (surges && pods.iter().copied().any(is_held));
    // Mostly it is only the cache that lags, which is not worth a watch.
    let unmarked = match (std::mem::replace(&mut pass.plan.memory.was_short_of_pods, is_short), is_short) {
        (true, true) => cx.facts.watched(unmarked),
        _ if is_short || workload.pod_count == 0 => cx.facts.list::<Pod>(unmarked),
        _ => return,
    };
    let marked: BTreeSet<_> = pass.pods.iter().map(|pod| &pod.meta.uid).collect();
    let is_missed = |pod: &&Pod| workload.owns(pod) && pod.is_active() && !marked.contains(&pod.meta.uid);
    let missed = pass.known(unmarked).into_iter().flatten().filter(is_missed);
    pass.plan.effects.extend(missed.filter_map(marks::probe));
}
