//! The plan for one unit: finding its hook, and keeping the workload's own marks right.

use super::inputs::Inputs;
use super::memory::Memory;
use super::output::Plan;
use super::view::{HookSource, View};
use super::{adoption, idle, markers, pods, unit};
use crate::config::{Hook, Mode};
use crate::engine::{Context, Effect, Write};
use crate::facts::Unknown;
use crate::hooks::findings::RULE_NAME;
use crate::hooks::kinds::{Preference, Workload, kind_of};
use crate::hooks::pre_stop;
use crate::hooks::spec::validation;
use crate::k8s::object::{Key, Pod, Resource};

/// `memory` is that of the last plan for `unit`, or a new one.
pub fn plan(unit: &Key, inputs: &Inputs, memory: &Memory, cx: Context<'_>) -> Plan {
    let mut plan = Plan {
        memory: memory.clone(),
        is_cache_current: inputs.is_cache_current,
        now: cx.now,
        ..Plan::default()
    };
    let planned = if unit.resource == Resource::Node {
        markers::plan(unit, cx, &mut plan)
    } else {
        let pods = unit::pods_of(unit, cx);
        let planned = plan_pods(unit, &pods, inputs, cx, &mut plan);
        plan.memory.keep_only(&pods);
        planned
    };
    plan.known(planned);
    plan.memory.failing_since = plan.failure.as_ref().map(|_| memory.failing_since.unwrap_or(cx.now));

    // Writes that hang must not take the places of those that put a pod back in service.
    plan.effects.sort_by_cached_key(|effect| may_hang(effect, cx));
    let events = plan.effects.iter_mut().flat_map(|effect| &mut effect.event);
    for finding in events.chain(plan.notices.iter_mut().map(|(_, finding)| finding)) {
        (finding.rule, finding.mode) = (RULE_NAME, Mode::Enforce);
    }
    plan
}

fn may_hang(effect: &Effect, cx: Context<'_>) -> bool {
    let edits_marks = matches!(&effect.write, Write::EditPod(edit) if !edit.is_only_the_gate());
    edits_marks
        && cx.facts.cached(&effect.target.key).is_some_and(|pod| cx.facts.failed_write(pod, cx.now).is_some())
}

fn plan_pods(
    unit: &Key,
    pods: &[&Pod],
    inputs: &Inputs,
    cx: Context<'_>,
    plan: &mut Plan,
) -> Result<(), Unknown> {
    let found = match Workload::get(unit, cx) {
        // Such a workload has no hook, and another read would not help. Its pods' holds have to end all the same.
        Err(Unknown::TooLarge(_)) => {
            plan_without_hook(None, pods, inputs, cx, plan);
            return Ok(());
        }
        found => found?,
    };
    let Some(workload) = found.filter(|workload| !workload.meta.is_terminating()) else {
        let has_lost_workload = unit.resource != Resource::Pod && Workload::is_readable(unit.resource, cx);
        let staying = Vec::from_iter(
            pods.iter().copied().filter(|pod| !has_lost_workload || !is_garbage(pod, cx, plan)),
        );
        plan_without_hook(None, &staying, inputs, cx, plan);
        return Ok(());
    };
    // In a cluster full of workloads that never opted in, those cost no request.
    let is_marked = !pods.is_empty() || !workload.removals(None).is_empty();
    let resolution = if is_marked { workload.confirmed_hook(cx)? } else { workload.hook(cx)? };
    plan.notices
        .extend(validation::problems(&workload, &resolution).map(|finding| (workload.target(), finding)));
    plan.effects.extend(marks_of(&workload, resolution.hook.as_ref(), pods));
    match &resolution.hook {
        Some(hook) => plan_with_hook(&workload, hook, &workload.own(pods.iter().copied()), inputs, cx, plan),
        None => plan_without_hook(Some(&workload), pods, inputs, cx, plan),
    }
    Ok(())
}

/// Whether `pod`, whose workload is gone, is left to the garbage collector. It must not be told that it stays. But a
/// finalizer can hold the collector up, so its hold still ends at its deadline.
fn is_garbage(pod: &Pod, cx: Context<'_>, plan: &mut Plan) -> bool {
    let Some(request) = pod.hold().request().filter(|request| !request.is_due(cx.now)) else { return false };
    plan.recheck_by(request.deadline);
    let is_orphaned = kind_of(pod).and_then(|kind| plan.known(kind.is_orphaned(pod, cx)));
    is_orphaned != Some(true)
}

fn marks_of(workload: &Workload<'_>, hook: Option<&Hook>, pods: &[&Pod]) -> Option<Effect> {
    // An object gets one write in a plan, so a pod's own goes with its other marks.
    if workload.traits.keeps_hook_on_pod {
        return None;
    }
    // After an opt-out only the workload's annotation still has the hook, which holds need until they have ended.
    if hook.is_none() && pods.iter().any(|pod| pod.has_unfinished_hold()) {
        return None;
    }
    let mut edits = workload.removals(hook);
    edits.extend(hook.into_iter().flat_map(|hook| workload.additions(hook)));
    (!edits.is_empty()).then(|| Effect::new(workload.target(), Write::Patch(edits)))
}

fn plan_with_hook(
    workload: &Workload<'_>,
    hook: &Hook,
    pods: &[&Pod],
    inputs: &Inputs,
    cx: Context<'_>,
    plan: &mut Plan,
) {
    // Only its pods show that a workload is behind a load balancer, so its first apply could not warn.
    plan.notices
        .extend(pre_stop::findings::taken(workload, hook, pods).map(|finding| (workload.target(), finding)));
    let preference = Preference {
        idle: idle::idle_pods(workload, hook, pods, inputs, cx, plan),
        controller_chooses: plan.memory.controller_chooses,
    };
    pods::advance(
        &View::new(Some(workload), (hook, HookSource::InForce), pods, &preference, inputs, cx),
        plan,
    );
    adoption::label_missed_pods(workload, pods, &inputs.changed, cx, plan);
}

fn plan_without_hook(
    workload: Option<&Workload<'_>>,
    pods: &[&Pod],
    inputs: &Inputs,
    cx: Context<'_>,
    plan: &mut Plan,
) {
    let (hook, source) = match workload.and_then(|workload| workload.last_hook(cx)) {
        Some(hook) => (hook, HookSource::LastEffective),
        None => (Hook::default(), HookSource::Lost),
    };
    pods::advance(&View::new(workload, (&hook, source), pods, &Preference::default(), inputs, cx), plan);
}
