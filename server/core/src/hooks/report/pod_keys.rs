//! What is wrong with a hook that is written on a pod, or on the template of a workload that has no hook of its own.
//!
//! These are only warnings. A controller whose pod is refused just tries again, and its workload has been admitted.

use crate::config::Mode;
use crate::engine::{Code, Context, Decision, Finding, Rule, Subject};
use crate::hooks::kinds::{Workload, traits_of};
use crate::hooks::pre_stop;
use crate::hooks::spec::{LABEL_FIELD, OVERRIDES_FIELD, validation};
use crate::k8s::names::{OVERRIDES, PRE_DELETE};
use crate::k8s::object::{Meta, Object, Pod, Resource};
use crate::rules::keys;

/// A part of the rule `keys`, whose route gets every write of Holdfast's keys.
pub(crate) const RULE: Rule = Rule { judge, ..keys::RULE };

fn judge(subject: Subject<'_>, cx: Context<'_>, out: &mut Decision) {
    if cx.config.pre_delete.mode == Mode::Disabled || cx.excludes(subject.namespace()) {
        return;
    }
    let findings = match subject {
        Subject::NewPod(pod) => of_pod(pod, None, cx),
        Subject::Write { new: Object::Pod(pod), old } => of_pod(pod, old.map(Object::meta), cx),
        Subject::Existing(Object::Pod(pod)) if pod.is_active() && !has_hook_of_its_template(pod, cx) => {
            of_pod(pod, Some(&pod.meta), cx)
        }
        Subject::Write { new, .. } => of_template(new, cx),
        // A Rollout's ReplicaSets and a CronJob's Jobs only repeat their owner.
        Subject::Existing(object) if object.meta().controller_key().is_none() => of_template(object, cx),
        _ => Vec::new(),
    };
    out.findings.extend(findings);
}

fn of_pod(pod: &Pod, stored: Option<&Meta>, cx: Context<'_>) -> Vec<Finding> {
    Workload::carried_by(pod).map(|workload| problems(&workload, stored, cx)).unwrap_or_default()
}

fn of_template(object: &Object, cx: Context<'_>) -> Vec<Finding> {
    let (path, template) = match object {
        Object::OtherWorkload(workload) => (workload.resource.pod_template_path(), &workload.pod_template),
        Object::ReplicaSet(set) => (Resource::ReplicaSet.pod_template_path(), &set.spec.template),
        _ => return Vec::new(),
    };
    let has_hooked_owner =
        object.meta().controller_key().is_some_and(|owner| traits_of(owner.resource).is_some());
    let Some(keys) = template.metadata.get().filter(|_| !has_hooked_owner) else { return Vec::new() };
    let meta = Meta { namespace: object.meta().namespace.clone(), ..keys.clone() };
    let workload = Workload::of_pod_template(&meta, &template.ports, template.is_load_balanced);
    let mut findings = problems(&workload, None, cx);
    findings.extend(
        workload
            .resolve(None, cx)
            .ok()
            .and_then(|found| pre_stop::findings::impossible(&workload, &found.hook?)),
    );
    let in_template = |finding: Finding| {
        let field = format!("{path}.{}", finding.field.as_deref().unwrap_or(field_of_hook(&meta)));
        finding.at(field)
    };
    findings.into_iter().map(in_template).collect()
}

fn problems(workload: &Workload<'_>, stored: Option<&Meta>, cx: Context<'_>) -> Vec<Finding> {
    let Ok(cached) = workload.resolve(stored, cx) else { return Vec::new() };
    // The namespace may have been labelled a moment ago, by the same `kubectl apply`.
    let resolution = match cached.fault.as_ref().map(|fault| fault.code) {
        Some(Code::KeyHasNoEffect | Code::ProfileNotAllowed) => {
            workload.resolve(stored, cx.live()).unwrap_or(cached)
        }
        _ => cached,
    };
    let with_field = |finding: Finding| match finding.field {
        Some(_) => finding,
        None => finding.at(field_of_hook(workload.meta)),
    };
    validation::problems(workload, &resolution).map(with_field).collect()
}

fn field_of_hook(meta: &Meta) -> &'static str {
    if meta.annotation(OVERRIDES).is_some() { OVERRIDES_FIELD } else { LABEL_FIELD }
}

/// Its template is then where a mistake is reported.
fn has_hook_of_its_template(pod: &Pod, cx: Context<'_>) -> bool {
    let Some(owner) = pod.meta.controller_key().filter(|_| Workload::carried_by(pod).is_some()) else {
        return false;
    };
    let template = cx.facts.get::<Object>(&owner).ok().flatten().and_then(Object::pod_template);
    template.is_some_and(|template| {
        template.label(PRE_DELETE) == pod.meta.label(PRE_DELETE)
            && template.annotation(OVERRIDES) == pod.meta.annotation(OVERRIDES)
    })
}
