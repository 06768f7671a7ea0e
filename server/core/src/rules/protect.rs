//! Pods that protect themselves with a label.

use jiff::Timestamp;

use crate::engine::{Code, Context, Decision, Finding, Refusal, Removal, Rule, Subject, label_command};
use crate::facts::Unknown;
use crate::k8s::names::{PROTECT, PROTECT_REASON, PROTECT_UNTIL};
use crate::k8s::object::{Object, Pod};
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
    let config = &cx.config.protect;
    if !config.namespace_selector.is_empty() {
        let namespace = cx.namespace(&pod.meta.namespace)?;
        if !namespace.is_some_and(|namespace| config.namespace_selector.matches(&namespace.meta.labels)) {
            return Ok(Protection::None);
        }
    }
    let asked = pod.meta.annotation(PROTECT_UNTIL).and_then(|text| time::parse(text).ok());
    let start = pod.started_at.or(pod.meta.creation_timestamp);
    let cap = start.zip(config.max_duration).map(|(start, most)| start + most);
    Ok(match asked.into_iter().chain(cap).min() {
        Some(at) if at <= cx.now => Protection::Expired { at },
        until => Protection::Active { until },
    })
}

pub(super) fn is_protected(pod: &Pod, cx: Context<'_>) -> Result<bool, Unknown> {
    Ok(matches!(protection(pod, cx)?, Protection::Active { .. }))
}

fn judge(subject: Subject<'_>, cx: Context<'_>, out: &mut Decision) {
    match subject {
        Subject::Removal(removal) => guard(removal, cx, out),
        Subject::Existing(Object::Pod(pod)) if pod.is_active() => audit(pod, cx, out),
        _ => {}
    }
}

fn guard(Removal { pod, caller, .. }: Removal<'_>, cx: Context<'_>, out: &mut Decision) {
    if pod.meta.label(PROTECT).is_none() || caller.is_any_of(&cx.config.protect.controllers) {
        return;
    }
    match protection(pod, cx) {
        Ok(Protection::Active { until }) => {
            let until_text = until.map(|until| format!(" until {until}")).unwrap_or_default();
            let reason = pod.meta.annotation(PROTECT_REASON).map(|reason| format!(": {}", Quoted(reason)));
            let message = format!("pod {} is protected{until_text}{}", pod.key(), reason.unwrap_or_default());
            let remedy = format!("To override: {}", label_command(pod, format_args!("{PROTECT}-")));
            out.report(
                Finding::refusal(Code::PodProtected, Refusal::Forbidden, message).remedy(remedy).until(until),
            );
            report_typos(pod, out);
        }
        Ok(Protection::None | Protection::Expired { .. }) => {}
        Err(unknown) => out.report(could_not_check(pod, &unknown).refusing()),
    }
}

fn audit(pod: &Pod, cx: Context<'_>, out: &mut Decision) {
    match protection(pod, cx) {
        Ok(Protection::None) => {}
        Ok(Protection::Active { .. }) => report_typos(pod, out),
        Ok(Protection::Expired { at }) => {
            let message = format!("the protection of pod {} ended at {at}", pod.key());
            let remedy =
                format!("Move {PROTECT_UNTIL}, or: {}", label_command(pod, format_args!("{PROTECT}-")));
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

/// A typo errs towards keeping the pod, and says so.
fn report_typos(pod: &Pod, out: &mut Decision) {
    if let Some(value) = pod.meta.label(PROTECT).filter(|value| *value != "true") {
        let message = format!("{PROTECT} is {}, which protects like \"true\"", Quoted(value));
        out.report(
            Finding::warning(Code::InvalidProtectLabel, message).remedy("Only \"false\" turns it off"),
        );
    }
    if let Some(Err(error)) = pod.meta.annotation(PROTECT_UNTIL).map(time::parse) {
        let message = format!("{PROTECT_UNTIL} cannot be read, so the pod stays protected: {error}");
        out.report(Finding::warning(Code::InvalidProtectUntil, message));
    }
}
