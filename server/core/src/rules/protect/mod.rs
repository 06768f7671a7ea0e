//! Pods that protect themselves with a label.

mod clock;
mod drains;
mod upkeep;

use jiff::Timestamp;

pub use self::clock::erase_from_node;
pub(crate) use self::drains::end_in_a_drain;
pub use self::drains::lost_with_node;
pub(crate) use self::upkeep::erase;
pub use self::upkeep::{Upkeep, has_marks, upkeep, upkeep_of_node};
use crate::engine::{Code, Context, Decision, Finding, Refusal, Removal, Rule, Subject, label_command};
use crate::facts::Unknown;
use crate::k8s::names::{PROTECT, PROTECT_REASON, PROTECT_UNTIL};
use crate::k8s::object::{Meta, Object, Pod};
use crate::text::{Quoted, time};

pub const RULE: Rule =
    Rule { name: "protect", action: "ProtectPod", mode: |config| config.protect.mode, judge };

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Protection {
    None,
    Active { until: Option<Timestamp> },
    Expired { at: Timestamp },
}

/// Whether `pod` is protected now. Only its namespace's labels can be unknown.
pub fn protection(pod: &Pod, cx: Context<'_>) -> Result<Protection, Unknown> {
    if matches!(pod.meta.label(PROTECT), None | Some("false")) || cx.excludes(&pod.meta.namespace) {
        return Ok(Protection::None);
    }
    if !is_allowed_in(&pod.meta.namespace, cx)? {
        return Ok(Protection::None);
    }
    Ok(match asked_end(&pod.meta).into_iter().chain(latest_end(pod, cx)).min() {
        Some(at) if at <= cx.now => Protection::Expired { at },
        until => Protection::Active { until },
    })
}

/// Whether `protect.namespaceSelector` selects this namespace.
pub(super) fn is_allowed_in(namespace: &str, cx: Context<'_>) -> Result<bool, Unknown> {
    cx.selects_namespace(&cx.config.protect.namespace_selector, namespace)
}

pub(super) fn asked_end(meta: &Meta) -> Option<Timestamp> {
    time::parse(meta.annotation(PROTECT_UNTIL)?).ok()
}

/// When `pod` is as old as `protect.maxDuration`. The label's own age is not known, and could be reset at will.
pub(super) fn latest_end(pod: &Pod, cx: Context<'_>) -> Option<Timestamp> {
    Some(pod.started_at.or(pod.meta.creation_timestamp)? + cx.config.protect.max_duration?)
}

pub(super) const MAX_DURATION_REMEDY: &str =
    "protect.maxDuration counts from the pod's start: replace the pod, or raise that setting";

pub(crate) fn is_protected(pod: &Pod, cx: Context<'_>) -> Result<bool, Unknown> {
    Ok(matches!(protection(pod, cx)?, Protection::Active { .. }))
}

/// When the pod's protection ends by the clock, if it does.
pub(crate) fn end_of_protection(pod: &Pod, cx: Context<'_>) -> Option<Timestamp> {
    if let Ok(Protection::Active { until }) = protection(pod, cx) { until } else { None }
}

fn judge(subject: Subject<'_>, cx: Context<'_>, out: &mut Decision) {
    match subject {
        Subject::Removal(removal) => guard(removal, cx, out),
        Subject::Existing(Object::Pod(pod)) if pod.is_active() => audit(pod, cx, out),
        _ => {}
    }
}

fn guard(removal @ Removal { pod, caller, .. }: Removal<'_>, cx: Context<'_>, out: &mut Decision) {
    if pod.meta.label(PROTECT).is_none() || caller.is_any_of(&cx.config.protect.controllers) {
        return;
    }
    match protection(pod, cx) {
        Ok(Protection::Active { until }) => {
            let until = until.into_iter().chain(drains::end_of_block(pod, cx)).min();
            if until.is_some_and(|until| until <= cx.now) {
                return out.notices.extend(drains::yielded(pod, cx));
            }
            drains::note_refusal(removal, cx, out);
            let until_text = until.map(|until| format!(" until {until}")).unwrap_or_default();
            let reason = pod.meta.annotation(PROTECT_REASON).map(|reason| format!(": {}", Quoted(reason)));
            let message = format!("pod {} is protected{until_text}{}", pod.key(), reason.unwrap_or_default());
            let mut remedy = format!("To override: {}", label_command(pod, format_args!("{PROTECT}-")));
            // A drainer evicts, and is meant to be refused.
            if caller.is_service_account() && !removal.is_eviction {
                remedy += ". If this account is the pod's own operator, add it to protect.controllers";
            }
            out.report(
                Finding::refusal(Code::PodProtected, Refusal::Forbidden, message).remedy(remedy).until(until),
            );
            out.findings.extend(bad_label(&pod.meta).into_iter().chain(bad_time(&pod.meta)));
        }
        Ok(Protection::None | Protection::Expired { .. }) => {}
        Err(unknown) => out.report(could_not_check(pod, &unknown).refusing()),
    }
}

fn audit(pod: &Pod, cx: Context<'_>, out: &mut Decision) {
    match protection(pod, cx) {
        Ok(Protection::None) => {}
        Ok(Protection::Active { .. }) => {
            out.findings.extend(bad_label(&pod.meta).into_iter().chain(bad_time(&pod.meta)))
        }
        Ok(Protection::Expired { at }) => {
            let message = format!("the protection of pod {} ended at {at}", pod.key());
            let remedy = match latest_end(pod, cx) {
                Some(end) if end <= cx.now => MAX_DURATION_REMEDY.into(),
                _ => format!("Move {PROTECT_UNTIL}, or: {}", label_command(pod, format_args!("{PROTECT}-"))),
            };
            out.report(Finding::warning(Code::ProtectionExpired, message).remedy(remedy));
        }
        Err(unknown) => out.report(could_not_check(pod, &unknown)),
    }
}

fn could_not_check(pod: &Pod, unknown: &Unknown) -> Finding {
    Finding::could_not_check(
        format_args!("whether the namespace of pod {} allows protection", pod.key()),
        unknown,
    )
}

/// A mistyped value keeps the pod protected, and says so.
pub(super) fn bad_label(meta: &Meta) -> Option<Finding> {
    let value = meta.label(PROTECT).filter(|value| !matches!(*value, "true" | "false"))?;
    let message = format!("{PROTECT} is {}, which protects like \"true\"", Quoted(value));
    Some(Finding::warning(Code::InvalidProtectLabel, message).remedy("Only \"false\" turns it off"))
}

pub(super) fn bad_time(meta: &Meta) -> Option<Finding> {
    let error = time::parse(meta.annotation(PROTECT_UNTIL)?).err()?;
    let message = format!("{PROTECT_UNTIL} cannot be read, so the pod stays protected: {error}");
    Some(Finding::warning(Code::InvalidProtectUntil, message))
}
