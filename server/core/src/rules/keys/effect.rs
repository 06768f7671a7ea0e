//! Why a key that is in its right place may still do nothing.

use super::keyed::{Keyed, Section};
use super::known::{Known, Place};
use crate::config::{HookScope, Mode, WorkloadKind};
use crate::engine::{Code, Context, Finding};
use crate::k8s::names::{
    ALLOW_MISSING_NODES, DISABLED, EVICTIONS, OPEN, OVERRIDES, PRE_DELETE, PROTECT, PROTECT_REASON,
    PROTECT_UNTIL, RELEASE_AT,
};
use crate::k8s::object::{Meta, Name, Resource};
use crate::rules::protect;
use crate::text::Quoted;

/// `section` is the part of `object` that has the key.
pub(super) fn check(
    known: &Known,
    value: &str,
    section: Section<'_>,
    object: Keyed<'_>,
    cx: Context<'_>,
) -> Option<Finding> {
    let (key, meta, config) = (known.key, section.meta, cx.config);
    let hooked = if section.place == Place::Pod { Resource::Pod } else { object.resource };
    let turned_off = |rule, mode| excluded(object.namespace(), cx).or_else(|| disabled(rule, mode));
    match (key, value) {
        // To opt out of what is off anyway gives what was asked for.
        (PROTECT, "false") | (PRE_DELETE, DISABLED) | (ALLOW_MISSING_NODES, "false") => None,
        (PROTECT, _) => turned_off("protect", config.protect.mode).or_else(|| protection(meta, object, cx)),
        (PROTECT_REASON | PROTECT_UNTIL, _) if meta.label(PROTECT).is_none() => Some(no_effect(
            "without the label that protects the pod",
            format!("Add the label {PROTECT}: \"true\" beside it"),
        )),
        (PROTECT_UNTIL, _) if meta.label(PROTECT) != Some("false") => end_of_protection(meta, object, cx),
        (PRE_DELETE, _) if object.resource == Resource::Namespace => {
            let found =
                turned_off("preDelete", config.pre_delete.mode).or_else(|| unusable_profile(value, meta, cx));
            let is_left_out = !config.pre_delete.namespace_selector.matches(&meta.labels);
            found.or_else(|| {
                is_left_out.then(|| {
                    no_effect(
                        "on a namespace that preDelete.namespaceSelector leaves out",
                        "Label it to match",
                    )
                })
            })
        }
        // Charts often label a workload and its template alike, and the API server does so for a Job.
        (PRE_DELETE | OVERRIDES, _) if WorkloadKind::of(hooked).is_none() => {
            (!object.has_in_pod_template(key)).then(|| {
                no_effect(
                    format!("on a {} itself, whose pods opt in by their own keys", object.kind()),
                    format!("Move it to {}.{}", object.pod_template_path(), known.map),
                )
            })
        }
        (PRE_DELETE | OVERRIDES, _) if !config.pre_delete.covers(hooked) => Some(no_effect(
            format!("on a {}, since preDelete.kinds leaves that kind out", hooked.endpoint().kind),
            format!("Add {} to preDelete.kinds", hooked.endpoint().kind),
        )),
        (PRE_DELETE, _) => turned_off("preDelete", config.pre_delete.mode),
        // If the label is there too, it gets the warning.
        (OVERRIDES, _) if meta.label(PRE_DELETE).is_some_and(|profile| profile != DISABLED) => None,
        (OVERRIDES, _) => {
            turned_off("preDelete", config.pre_delete.mode).or_else(|| no_opt_in(meta, object, cx))
        }
        (EVICTIONS, _) if value != OPEN => {
            Some(no_effect(format!("with the value {}", Quoted(value)), format!("Write \"{OPEN}\"")))
        }
        (RELEASE_AT, _) => disabled("nodeRelease", config.node_release.mode),
        (ALLOW_MISSING_NODES, _) => {
            turned_off("prepull", config.prepull.mode).or_else(|| cannot_wait(value, object))
        }
        _ => None,
    }
}

fn no_effect(why: impl AsRef<str>, remedy: impl Into<String>) -> Finding {
    Finding::warning(Code::KeyHasNoEffect, format!("it has no effect {}", why.as_ref())).remedy(remedy)
}

fn excluded(namespace: &str, cx: Context<'_>) -> Option<Finding> {
    let name = Name(namespace);
    cx.excludes(namespace).then(|| {
        let remedy = format!("Take {name} out of exclude.namespaces, or use another namespace");
        no_effect(format!("in the excluded namespace {name}"), remedy)
    })
}

fn disabled(rule: &str, mode: Mode) -> Option<Finding> {
    (mode == Mode::Disabled)
        .then(|| no_effect(format!("while the rule {rule} is disabled"), format!("Set {rule}.mode: enforce")))
}

fn protection(meta: &Meta, object: Keyed<'_>, cx: Context<'_>) -> Option<Finding> {
    let (namespace, name) = (object.namespace(), Name(object.namespace()));
    // The namespace may have been labelled a moment ago, by the same `kubectl apply`.
    let is_allowed = protect::is_allowed_in(namespace, cx)
        .and_then(|cached| if cached { Ok(true) } else { protect::is_allowed_in(namespace, cx.live()) });
    match is_allowed {
        Ok(true) => {}
        Ok(false) => {
            let selector = cx.config.protect.namespace_selector.to_query().unwrap_or_default();
            return Some(no_effect(
                format!("in namespace {name}, which protect.namespaceSelector leaves out"),
                format!("Label the namespace so that it matches {}", Quoted(&selector)),
            ));
        }
        Err(_) if is_audited_by_protect(object) => return None,
        Err(unknown) => {
            let what = format_args!("whether namespace {name} allows protection");
            return Some(Finding::could_not_check(what, &unknown));
        }
    }
    match object.pod.and_then(|pod| protect::latest_end(pod, cx)) {
        Some(end) if end <= cx.now => Some(no_effect(
            format!("on this pod, which has been past protect.maxDuration since {end:.0}"),
            protect::MAX_DURATION_REMEDY,
        )),
        _ => protect::bad_label(meta).filter(|_| !is_audited_by_protect(object)),
    }
}

fn end_of_protection(meta: &Meta, object: Keyed<'_>, cx: Context<'_>) -> Option<Finding> {
    // A pod that is only a manifest starts now at the earliest.
    let of_new_pod = || Some(cx.now + cx.config.protect.max_duration?);
    let latest = object.pod.and_then(|pod| protect::latest_end(pod, cx).or_else(of_new_pod));
    match (protect::asked_end(meta), latest) {
        (Some(asked), Some(latest)) if cx.now < latest && latest < asked => Some(no_effect(
            format!("after {latest:.0}, when protect.maxDuration ends the pod's protection"),
            protect::MAX_DURATION_REMEDY,
        )),
        _ if is_audited_by_protect(object) => None,
        (Some(asked), _) => (asked <= cx.now).then(|| {
            let message = format!("{asked} has passed, so the pod is not protected");
            Finding::warning(Code::ProtectionExpired, message)
                .remedy("Write a later time, or remove the annotation")
        }),
        (None, _) => protect::bad_time(meta),
    }
}

/// The rule `protect` reports the bad values, past times and failed look-ups of a stored pod.
fn is_audited_by_protect(object: Keyed<'_>) -> bool {
    object.is_stored && object.pod.is_some()
}

/// By the labels in the request, which the stored namespace does not have yet.
fn unusable_profile(name: &str, namespace: &Meta, cx: Context<'_>) -> Option<Finding> {
    let profiles = cx.config.pre_delete.profiles.iter().filter(|(_, profile)| {
        profile.namespace_selector.as_ref().is_none_or(|selector| selector.matches(&namespace.labels))
    });
    let usable = Vec::from_iter(profiles.map(|(name, _)| name.as_str()));
    (cx.config.pre_delete.is_known() && !usable.contains(&name))
        .then(|| Finding::unusable_profile(name, &usable, cx.config))
}

/// The rule `preDelete` makes the same look-up, and reports it if it fails.
fn no_opt_in(meta: &Meta, object: Keyed<'_>, cx: Context<'_>) -> Option<Finding> {
    let is_opted_in = |cx: Context<'_>| {
        let label = match meta.label(PRE_DELETE) {
            None => cx.namespace(&meta.namespace).ok()?.and_then(|found| found.meta.label(PRE_DELETE)),
            own => own,
        };
        Some(label.map_or(cx.config.pre_delete.scope == HookScope::All, |profile| profile != DISABLED))
    };
    // Other kinds opt in only by a label of their own.
    let is_daemon_set = Resource::DAEMON_SETS.contains(&object.resource);
    let has_hook = is_daemon_set && (is_opted_in(cx)? || is_opted_in(cx.live())?);
    (!has_hook).then(|| {
        let remedy = format!("Set the label {PRE_DELETE} to the name of a profile, such as default");
        no_effect("on a workload or a pod that has not opted in to a hook", remedy)
    })
}

fn cannot_wait(value: &str, object: Keyed<'_>) -> Option<Finding> {
    if object.resource.is_kubeedge() {
        Some(no_effect(
            "on KubeEdge's jobs, which never wait for a node",
            "Create the job once its nodes have joined",
        ))
    } else if value != "true" {
        Some(no_effect(format!("with the value {}", Quoted(value)), "Write \"true\""))
    } else {
        let remedy = "Set completionPolicy.type: Never";
        (!object.job?.never_completes).then(|| no_effect("on a job that completes", remedy))
    }
}
