//! What users are told where a pod's `preStop` is not what its hook calls for.

use super::action::{Action, NoAction};
use super::containers::PodLayout;
use super::record::{ActionKind, Record};
use crate::config::Hook;
use crate::engine::{Code, Context, Finding};
use crate::facts::Query;
use crate::hooks::kinds::Workload;
use crate::k8s::names::HOOKED;
use crate::k8s::object::{Container, ContainerLifecycle, Pod, Resource};
use crate::text::{Duration, Quoted};

const STALE_REMEDY: &str =
    "A pod's preStop cannot be changed, so expect the kubelet to run it until the pod is replaced";

/// A write that takes a workload from one hook to another.
#[derive(Clone, Copy)]
pub(crate) struct Change<'a> {
    pub(crate) before: Option<&'a Hook>,
    pub(crate) after: Option<&'a Hook>,
    /// How many pods the workload has.
    pub(crate) running: usize,
}

/// Existing pods are mentioned only by the write that makes them differ, and not again by the one that replaces them.
pub(crate) fn of_write<'a>(workload: &Workload<'a>, change: Change<'_>, cx: Context<'a>) -> Vec<Finding> {
    let Change { before, after, running } = change;
    let digest = |hook: Option<&Hook>| Some(Action::of(hook?, true).ok()?.digest());
    let has_changed = digest(before) != digest(after);
    if !has_changed && after.is_none() {
        return Vec::new();
    }
    let pods = workload.cached_pods(cx);
    let mut findings = Vec::from_iter(has_changed.then(|| stale(workload, after, &pods)).flatten());
    let Some(hook) = after else { return findings };

    let is_first_call = gets_call(PodLayout::of_template(workload.template), hook)
        && !before.is_some_and(has_call_for_kubelet);
    findings.extend(
        (is_first_call && running > 0).then(|| missing(workload, &format!("{running} running pod(s)"))),
    );
    findings.extend(impossible(workload, hook));
    // A balancer's own webhook adds its gate to pods and not to the template, and only hooked pods are in the cache.
    let unhooked_pods = || {
        let query = Query::selected(Resource::Pod, &workload.meta.namespace, workload.selector);
        workload.own(cx.facts.list_if_quick(query).unwrap_or_default())
    };
    let is_opt_in = before.is_none() && running > 0 && pods.is_empty();
    let may_be_taken = obstacle_to_sleep(PodLayout::of_template(workload.template), hook).is_some();
    findings.extend(taken(workload, hook, &if is_opt_in && may_be_taken { unhooked_pods() } else { pods }));
    findings
}

/// For `audit` and `explain`.
pub(crate) fn of_stored(workload: &Workload<'_>, hook: &Hook, pods: &[&Pod]) -> Vec<Finding> {
    let lacks_it = |pod: &&Pod| {
        let layout = PodLayout::of_pod(pod, Some(workload.template.ports));
        let action = Action::of(hook, layout.is_load_balanced);
        pod.is_active()
            && Record::of(pod).is_none()
            && action.is_ok_and(|action| !layout.free_containers(action).is_empty())
    };
    let lacking = Vec::from_iter(pods.iter().copied().filter(lacks_it));
    let missing = (!lacking.is_empty()).then(|| missing(workload, &named(&lacking)));
    let findings =
        [impossible(workload, hook), taken(workload, hook, pods), missing, stale(workload, Some(hook), pods)];
    findings.into_iter().flatten().collect()
}

/// For `audit`. After an opt-out, only the pod itself still shows that it had a hook.
pub(crate) fn of_unhooked_pod(pod: &Pod) -> Option<Finding> {
    (pod.meta.label(HOOKED).is_none() && Record::of(pod).is_some()).then(|| {
        let message =
            format!("pod {} no longer has a preDelete hook, but keeps it as its preStop", pod.key());
        Finding::warning(Code::StalePreStop, message).remedy(STALE_REMEDY)
    })
}

/// The end of a message about a pod that went with its hook not run.
pub fn what_the_kubelet_had(pod: &Pod) -> &'static str {
    match Record::of(pod).map(|record| record.action) {
        Some(ActionKind::Call) => "the kubelet had the hook's call as the pod's preStop",
        Some(ActionKind::Sleep) => "the kubelet had the hook's delay as the pod's preStop",
        None => "the kubelet did not have the hook as the pod's preStop",
    }
}

/// Whether new pods get the hook's call as their `preStop`, unless their container has its own.
pub(crate) fn has_call_for_kubelet(hook: &Hook) -> bool {
    Action::of(hook, false).is_ok()
}

/// The warning, if a load balancer needs the pods to sleep and Holdfast cannot have them do so.
pub(crate) fn taken(workload: &Workload<'_>, hook: &Hook, pods: &[&Pod]) -> Option<Finding> {
    let is_load_balanced = workload.template.is_load_balanced || pods.iter().any(|pod| pod.is_load_balanced);
    let delay = hook.delay;
    let (cause, remedy) = match obstacle_to_sleep(PodLayout::of_template(workload.template), hook)
        .filter(|_| is_load_balanced)?
    {
        SleepObstacle::Call => (
            "the hook has a call".to_owned(),
            format!("Have the program serve for {delay} after SIGTERM, and set delay to 0s"),
        ),
        SleepObstacle::OwnPreStop(container) => (
            format!("container {} has its own preStop", Quoted(&container.name)),
            format!("Make that take at least {delay}, and set preStop to false"),
        ),
    };
    let message = format!(
        "a load balancer sends requests to the pods of {workload} until they terminate, \
         and they get no preStop sleep for that, as {cause}"
    );
    Some(Finding::warning(Code::PreStopTaken, message).remedy(remedy))
}

enum SleepObstacle<'a> {
    Call,
    OwnPreStop(&'a Container),
}

/// What would keep load-balanced pods from serving for the hook's delay once they are terminating.
fn obstacle_to_sleep<'a>(template: PodLayout<'a>, hook: &Hook) -> Option<SleepObstacle<'a>> {
    let sleeps_long_enough = |container: &Container| {
        matches!(container.lifecycle, ContainerLifecycle::PreStopSleep { seconds }
            if Duration::from_secs(seconds.into()) >= hook.delay)
    };
    let mut awake = template.main_containers().filter(|container| !sleeps_long_enough(container));
    match Action::of(hook, true) {
        _ if hook.delay.is_zero() => None,
        Err(NoAction::Declined | NoAction::NotNeeded) => None,
        Ok(Action::Sleep(_)) => {
            awake.find(|container| container.has_pre_stop()).map(SleepObstacle::OwnPreStop)
        }
        Ok(_) | Err(NoAction::Impossible(_)) => awake.next().map(|_| SleepObstacle::Call),
    }
}

fn gets_call(template: PodLayout<'_>, hook: &Hook) -> bool {
    Action::of(hook, false).is_ok_and(|action| !template.free_containers(action).is_empty())
}

pub(crate) fn impossible(workload: &Workload<'_>, hook: &Hook) -> Option<Finding> {
    let (Err(NoAction::Impossible(obstacle)), Some(http)) = (Action::of(hook, false), &hook.http) else {
        return None;
    };
    // An author whose container has its own `preStop` has seen to it.
    let is_free =
        !PodLayout::of_template(workload.template).free_containers(Action::HttpGet(http)).is_empty();
    let message = format!("pods do not get the hook's call as their preStop, as {obstacle}");
    let remedy = "Change the request, use exec, or set preStop to false";
    is_free.then(|| Finding::warning(Code::NoPreStop, message).remedy(remedy))
}

fn missing(workload: &Workload<'_>, pods: &str) -> Finding {
    let message =
        format!("{pods} of {workload} cannot be given the hook as a preStop, so only a hold runs it");
    Finding::warning(Code::PreStopMissing, message).remedy("The pods that replace them get one")
}

fn stale(workload: &Workload<'_>, hook: Option<&Hook>, pods: &[&Pod]) -> Option<Finding> {
    let wanted = |is_load_balanced| Some(Action::of(hook?, is_load_balanced).ok()?.digest());
    let (plain, load_balanced) = (wanted(false), wanted(true));
    let is_stale = |pod: &&Pod| {
        let wanted = if pod.is_load_balanced { &load_balanced } else { &plain };
        pod.is_active() && Record::of(pod).is_some_and(|record| Some(&*record.digest) != wanted.as_deref())
    };
    let stale = Vec::from_iter(pods.iter().copied().filter(is_stale));
    (!stale.is_empty()).then(|| {
        let message = format!("{} of {workload} keep the preStop of an earlier hook", named(&stale));
        Finding::warning(Code::StalePreStop, message).remedy(STALE_REMEDY)
    })
}

fn named(pods: &[&Pod]) -> String {
    format!("{} pod(s) ({})", pods.len(), Pod::names(pods))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::super::fixtures::{created_under, hook, load_balanced, manifest, read};
    use super::*;
    use crate::k8s::object::Object;

    const GET: &str = "http: {port: admin}";
    const POST: &str = "http: {port: admin, method: POST}";

    /// The codes for a workload with this template and hook, whose one pod was created under `earlier`.
    fn codes(template: Value, earlier: &str, fields: &str) -> Vec<Code> {
        let template = manifest(template);
        let set =
            Object::from_json(Resource::DaemonSet, &json!({"spec": {"template": template}}).to_string());
        let pod = read(&created_under(&hook(earlier), &template));
        let findings = of_stored(&Workload::of_object(&set).unwrap(), &hook(fields), &[&pod]);
        findings.iter().map(|finding| finding.code).collect()
    }

    fn with_own(pre_stop: Value, mut template: Value) -> Value {
        let ports = json!([{"name": "admin", "containerPort": 8080}]);
        template["spec"]["containers"] =
            json!([{"name": "app", "ports": ports, "lifecycle": {"preStop": pre_stop}}]);
        template
    }

    #[test]
    fn pods_are_named_if_they_lack_the_pre_stop_or_keep_an_old_one() {
        for (earlier, fields, expected) in [
            (GET, GET, &[][..]),
            (GET, "{http: {port: admin}, timeout: 1m}", &[]),
            ("{}", "delay: 10s", &[]),
            ("{}", GET, &[Code::PreStopMissing]),
            (GET, "http: {port: admin, path: /new}", &[Code::StalePreStop]),
            (GET, "{http: {port: admin}, preStop: false}", &[Code::StalePreStop]),
            (GET, "{http: {port: admin}, reasons: [scaleDown]}", &[Code::StalePreStop]),
            (GET, POST, &[Code::NoPreStop, Code::StalePreStop]),
            (POST, "{http: {port: admin, method: POST}, preStop: false}", &[]),
        ] {
            assert_eq!(codes(json!({}), earlier, fields), expected, "{earlier}, and then {fields}");
        }
    }

    #[test]
    fn an_author_with_a_pre_stop_of_their_own_is_not_warned() {
        for fields in [GET, POST] {
            assert_eq!(codes(with_own(json!({"exec": {}}), json!({})), fields, fields), [], "{fields}");
        }
    }

    #[test]
    fn a_load_balanced_pod_that_cannot_sleep_for_the_delay_is_warned_of() {
        let sleeping = |seconds: u32| with_own(json!({"sleep": {"seconds": seconds}}), load_balanced());
        for (template, fields, is_warned) in [
            (load_balanced(), "delay: 10s", false),
            (load_balanced(), GET, false),
            (load_balanced(), "{delay: 10s, http: {port: admin}}", true),
            (json!({}), "{delay: 10s, http: {port: admin}}", false),
            (sleeping(10), "delay: 10s", false),
            (sleeping(10), "{delay: 10s, http: {port: admin}}", false),
            (sleeping(9), "delay: 10s", true),
            (sleeping(9), "{delay: 10s, preStop: false}", false),
            (with_own(json!({"exec": {}}), load_balanced()), "delay: 10s", true),
        ] {
            let expected = Vec::from_iter(is_warned.then_some(Code::PreStopTaken));
            assert_eq!(codes(template.clone(), fields, fields), expected, "{fields} for {template}");
        }
    }
}
