//! What becomes of a removal while no replica answers. The API server then decides alone, by the failure policies of
//! Holdfast's webhook entries.

use serde::Serialize;

use super::availability::WebhookCall;
use crate::config::Mode;
use crate::engine::{Code, Context, Finding, Refusal, Removal, label_command};
use crate::facts::{Query, Unknown};
use crate::hooks;
use crate::k8s::names::{EVICTIONS, HOOKED, OPEN, PROTECT};
use crate::k8s::object::{Name, Pod, Resource};
use crate::rules::guarded_namespaces::guards_its_namespace;
use crate::rules::protect::{self, Protection};

/// What follows a statement that rests on [`by_default`].
pub(super) const ASSUMED: &str = " (assuming the chart's default failure policies)";

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Passage {
    Fails,
    Passes,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Prospect {
    pub(super) passage: Passage,
    /// No dry run could tell, so it rests on [`by_default`].
    pub(super) is_assumed: bool,
}

impl Prospect {
    /// A dry run meets the entries as they are, whatever the chart's values, and whatever has changed since the leader
    /// last listed the guarded namespaces.
    pub(super) fn of(removal: Removal<'_>, cx: Context<'_>) -> Result<Self, Unknown> {
        let seen = |passage| Ok(Self { passage, is_assumed: false });
        match cx.facts.objection(removal.pod, removal.is_eviction) {
            Ok(None) => seen(Passage::Passes),
            Ok(Some(refusal)) if WebhookCall::of_refusal(&refusal.message) == Some(WebhookCall::Failed) => {
                seen(Passage::Fails)
            }
            Err(Unknown::Unanswered) => Err(Unknown::Unanswered),
            // The user may not remove the pod, or something else refuses first.
            Ok(Some(_)) | Err(_) => Self::assumed(removal, cx),
        }
    }

    pub(super) fn assumed(removal: Removal<'_>, cx: Context<'_>) -> Result<Self, Unknown> {
        Ok(Self { passage: by_default(removal, cx)?, is_assumed: true })
    }

    fn caveat(self) -> &'static str {
        if self.is_assumed { ASSUMED } else { "" }
    }
}

/// What the entries do under the chart's default failure policies.
pub fn by_default(removal: Removal<'_>, cx: Context<'_>) -> Result<Passage, Unknown> {
    let Removal { pod, caller, is_eviction } = removal;
    let fails = if cx.excludes(&pod.meta.namespace) || cx.exempts(caller) || caller.is_cleaning_up() {
        false
    } else if is_eviction {
        evictions_fail_in(&pod.meta.namespace, cx)?
    } else {
        let is_reviewed = pod.is_active() && !pod.is_mirror() && !pod.is_marked_for_clean_up;
        let is_held = hook_fails_closed(pod, cx) && !hooks::passes_in_an_outage(removal, cx);
        is_reviewed && (is_held || protection_fails_closed(pod, cx)?)
    };
    Ok(if fails { Passage::Fails } else { Passage::Passes })
}

fn hook_fails_closed(pod: &Pod, cx: Context<'_>) -> bool {
    cx.config.pre_delete.mode == Mode::Enforce
        && pod.meta.label(HOOKED) == Some("true")
        && hooks::fails_closed(pod)
}

/// The API server sees only the label, so this holds for a protection that has expired too.
fn protection_fails_closed(pod: &Pod, cx: Context<'_>) -> Result<bool, Unknown> {
    Ok(cx.config.protect.mode == Mode::Enforce && protect::protection(pod, cx)? != Protection::None)
}

fn evictions_fail_in(namespace: &str, cx: Context<'_>) -> Result<bool, Unknown> {
    if cx.namespace(namespace)?.is_some_and(|found| found.meta.label(EVICTIONS) == Some(OPEN)) {
        return Ok(false);
    }
    let pods = cx.facts.list::<Pod>(Query::all(Resource::Pod).in_namespace(namespace))?;
    Ok(pods.into_iter().any(|pod| guards_its_namespace(pod, cx)))
}

/// What a removal meets in an outage. `when_up` is what the rules would find if a replica ran.
pub(super) fn findings(removal: Removal<'_>, when_up: Vec<Finding>, cx: Context<'_>) -> Vec<Finding> {
    let (mut found, judged): (Vec<_>, Vec<_>) =
        when_up.into_iter().partition(|finding| finding.code == Code::LookupFailed);
    match Prospect::of(removal, cx) {
        Ok(prospect) if prospect.passage == Passage::Fails => found = vec![fails(removal, prospect)],
        Ok(prospect) => {
            let guards = judged.iter().filter(|finding| finding.refuses().is_some());
            found.extend(guards.map(|guard| passes_unguarded(removal, guard, prospect)));
        }
        Err(unknown) => {
            let what = format!("whether pod {} would stay while Holdfast is down", removal.pod.key());
            found.push(Finding::could_not_check(what, &unknown));
        }
    }
    found
}

/// For a DaemonSet's pod with `onDrain`. The entry for markers always fails open.
pub(super) fn drain_does_not_wait(pod: &Pod) -> Finding {
    let message =
        format!("Holdfast is down, so the drain would end with the hook of pod {} not run", pod.key());
    unguarded(hooks::RULE.name, message)
}

fn fails(removal: Removal<'_>, prospect: Prospect) -> Finding {
    let pod = removal.pod;
    let (name, namespace) = (Name(&pod.meta.name), Name(&pod.meta.namespace));
    let way_out = if removal.is_eviction {
        format!("kubectl label namespace {namespace} {EVICTIONS}={OPEN}")
    } else if pod.meta.label(PROTECT).is_some_and(|value| value != "false") {
        label_command(pod, format_args!("{PROTECT}-"))
    } else {
        format!("holdfast delete pod/{name} -n {namespace} --now")
    };
    let message = format!(
        "the {} of pod {} fails until Holdfast is back{}",
        noun(removal),
        pod.key(),
        prospect.caveat()
    );
    let finding = Finding::refusal(Code::HoldfastDown, Refusal::NotYet, message);
    Finding {
        rule: "availability",
        ..finding.remedy(format!("Start Holdfast again. To override: {way_out}"))
    }
}

fn passes_unguarded(removal: Removal<'_>, guard: &Finding, prospect: Prospect) -> Finding {
    let loss = match guard.code {
        Code::PodHeld => "without waiting for its preDelete hook",
        Code::PodProtected => "though the pod is protected",
        _ => "though its workflow needs the pod",
    };
    let (noun, pod, caveat) = (noun(removal), removal.pod.key(), prospect.caveat());
    unguarded(guard.rule, format!("Holdfast is down, so the {noun} of pod {pod} would pass {loss}{caveat}"))
}

fn unguarded(rule: &'static str, message: String) -> Finding {
    Finding { rule, ..Finding::warning(Code::PodUnguarded, message).remedy("Start Holdfast again first") }
}

fn noun(removal: Removal<'_>) -> &'static str {
    if removal.is_eviction { "eviction" } else { "deletion" }
}
