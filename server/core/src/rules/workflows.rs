//! Argo pods whose loss does harm: a busy agent repeats its calls, and an exit handler is left half done.

use jiff::Timestamp;

use crate::engine::{
    Code, Context, Decision, Effect, Finding, PodEdit, Refusal, Removal, Rule, Subject, Write, label_command,
};
use crate::facts::{Lookup, Unknown};
use crate::k8s::names::{HELD_SINCE, PROTECT, argo};
use crate::k8s::object::{Key, Name, Pod, PodPhase, Resource, TaskSet, Workflow};
use crate::text::{Duration, time};

pub const RULE: Rule =
    Rule { name: "workflows", action: "HoldPod", mode: |config| config.workflows.mode, judge };

/// Longer than a drain waits between its tries, however short `maxHold` is.
const SHORTEST_RELEASE: Duration = Duration::from_secs(60);

pub(crate) fn is_agent(pod: &Pod) -> bool {
    pod.meta.label(argo::COMPONENT) == Some("agent")
}

fn is_running_exit_handler(pod: &Pod) -> bool {
    pod.meta.label(argo::ON_EXIT).is_some() && pod.phase == PodPhase::Running
}

/// The pod's own workflow. Another of the same name does not count.
pub(super) fn workflow_of<'a>(pod: &Pod, cx: Context<'a>) -> Lookup<'a, Workflow> {
    let owner = pod.meta.controller_key().filter(|owner| owner.resource == Resource::Workflow);
    let labelled =
        || Some(Key::new(Resource::Workflow, &pod.meta.namespace, pod.meta.label(argo::WORKFLOW)?));
    let Some(key) = owner.clone().or_else(labelled) else {
        return Ok(None);
    };
    let workflow = cx.facts.get::<Workflow>(&key)?;
    Ok(workflow.filter(|workflow| owner.is_none() || pod.meta.is_controlled_by(&workflow.meta)))
}

fn judge(subject: Subject<'_>, cx: Context<'_>, out: &mut Decision) {
    let Subject::Removal(Removal { pod, caller, is_eviction }) = subject else {
        return;
    };
    let config = &cx.config.workflows;
    if !(is_agent(pod) || is_running_exit_handler(pod))
        || pod.meta.label(PROTECT) == Some("false")
        || caller.is_any_of(&config.controllers)
        || caller.is_controller_manager()
    {
        return;
    }
    let since = held_since(pod, cx);
    let until = since.unwrap_or(cx.now) + config.max_hold;
    if until <= cx.now {
        return;
    }
    let finding = match unfinished_work(pod, cx) {
        Ok(None) => return,
        Ok(Some(finding)) => finding,
        Err(unknown) => {
            let finding =
                Finding::could_not_check(format_args!("the workflow of pod {}", pod.key()), &unknown);
            let is_known_to_be_guarded = since.is_some();
            let refuses = !unknown.is_malformed() && (is_known_to_be_guarded || !is_eviction);
            return out.report(if refuses { finding.refusing() } else { finding });
        }
    };
    let command = label_command(pod, format_args!("{PROTECT}=false --overwrite"));
    let remedy = format!("It can be removed when that ends, or at {until:.0}. To override: {command}");
    if since.is_none() {
        out.effects.extend(start_clock(pod, &finding, cx));
    }
    out.report(finding.remedy(remedy).until(Some(until)));
}

fn unfinished_work(pod: &Pod, cx: Context<'_>) -> Result<Option<Finding>, Unknown> {
    let is_live =
        |flow: &&Workflow| !flow.is_finished() && !flow.is_terminated() && !flow.meta.is_terminating();
    let Some(workflow) = workflow_of(pod, cx)?.filter(is_live) else {
        return Ok(None);
    };
    let (key, name) = (pod.key(), Name(&workflow.meta.name));
    let (code, message) = if is_agent(pod) {
        let tasks = cx.facts.get::<TaskSet>(&workflow.meta.key(Resource::WorkflowTaskSet))?;
        match tasks.map_or(0, TaskSet::unfinished_tasks) {
            0 => return Ok(None),
            open => (Code::AgentBusy, format!("pod {key} has {open} unfinished task(s) of workflow {name}")),
        }
    } else {
        (Code::ExitHandlerRunning, format!("pod {key} is running an exit handler of workflow {name}"))
    };
    Ok(Some(Finding::refusal(code, Refusal::NotYet, message)))
}

/// When the present hold began. A time that is damaged or far ahead would make it endless, so it counts as none.
///
/// After `maxHold` the pod may be removed for as long again, which gives every caller that still retries its
/// turn. If the pod is still there after that, the caller has given up, and the next one starts a new hold.
pub(crate) fn held_since(pod: &Pod, cx: Context<'_>) -> Option<Timestamp> {
    let since = time::parse(pod.meta.annotation(HELD_SINCE)?).ok()?;
    let max_hold = cx.config.workflows.max_hold;
    let is_abandoned = since + max_hold + max_hold.max(SHORTEST_RELEASE) <= cx.now;
    (since <= cx.now + time::CLOCK_SKEW && !is_abandoned).then_some(since)
}

fn start_clock(reviewed: &Pod, reason: &Finding, cx: Context<'_>) -> Option<Effect> {
    let pod = cx.facts.live().get::<Pod>(&reviewed.key()).ok()??;
    let is_argos = is_agent(pod) || is_running_exit_handler(pod);
    (is_argos && pod.meta.uid == reviewed.meta.uid && held_since(pod, cx).is_none()).then(|| {
        let edit =
            PodEdit { annotations: vec![(HELD_SINCE, Some(format!("{:.3}", cx.now)))], ..PodEdit::default() };
        Effect::new(pod.target(), Write::EditPod(edit)).with_event(reason.clone())
    })
}
