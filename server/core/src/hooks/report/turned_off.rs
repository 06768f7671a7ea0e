//! Hooks that the administrator's config turns off while they run.

use crate::config::Mode;
use crate::engine::{Code, Context, Finding};
use crate::hold::Phase;
use crate::hooks::findings::RULE_NAME;
use crate::hooks::kinds::Workload;
use crate::k8s::names::HOOKED;
use crate::k8s::object::{Pod, Target};

/// What to record, if the hook of `pod` was running or queued and the config no longer allows it. An author who opts out has
/// ended their own hook, which is not reported.
pub(crate) fn report(pod: &Pod, cx: Context<'_>) -> Option<(Target, Finding)> {
    let outcome = match pod.hold() {
        _ if pod.meta.label(HOOKED) != Some("true") => return None,
        Phase::Preparing { .. } => "cut short",
        phase if phase.is_queued() => "not run",
        _ => return None,
    };
    let message = format!("the preDelete hook of pod {} was {outcome}, as {}", pod.key(), cause(pod, cx)?);
    let finding =
        Finding { rule: RULE_NAME, ..Finding::warning(Code::HookSkipped, message).related(pod.key()) };
    // Holdfast may not read a kind that `preDelete.kinds` leaves out.
    let workload = Workload::of(pod, cx).ok().flatten();
    Some((workload.map_or_else(|| pod.target(), |workload| workload.target()), finding))
}

fn cause(pod: &Pod, cx: Context<'_>) -> Option<String> {
    let (config, namespace) = (&cx.config.pre_delete, &pod.meta.namespace);
    if config.mode != Mode::Enforce {
        Some(format!("the mode of preDelete was changed to {}", <&str>::from(config.mode)))
    } else if !config.covers(Workload::key_of(pod)?.resource) {
        Some("preDelete.kinds no longer has its workload's kind".into())
    } else if cx.excludes(namespace) {
        Some("exclude.namespaces now has its namespace".into())
    } else if !cx.selects_namespace(&config.namespace_selector, namespace).ok()? {
        Some("preDelete.namespaceSelector no longer selects its namespace".into())
    } else {
        None
    }
}
