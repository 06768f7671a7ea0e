//! What a request would meet, for someone who has not sent it.
//!
//! A stuck drain is as often Kubernetes' doing as Holdfast's, so kubectl's own checks (`drain`) and the
//! API server's (`budget`) are previewed beside the rules.

mod budget;
mod drain;
mod total;

use serde::Serialize;
use strum::Display;

use self::budget::Budgets;
pub use self::drain::{Drain, drain, node_with_drain_hook};
pub use self::total::Total;
use super::availability::Availability;
use super::outage;
use crate::engine::{Code, Context, Decision, Finding, Refusal, Removal, Subject};
use crate::hooks::{self, DrainHook};
use crate::k8s::object::{Key, Name, Pod};

/// Of several, the greatest is the outcome of the whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Outcome {
    /// No request is made, or no rule is about it.
    Skipped,
    Admitted,
    Patched,
    Unknown,
    /// Refused for now.
    Held,
    Refused,
}

impl Outcome {
    /// The webhook may well have the fact that a preview lacks, so a failed look-up never reads as admitted.
    pub fn of(decision: &Decision) -> Self {
        match decision.refusal() {
            Some(Refusal::Forbidden | Refusal::Invalid) => Self::Refused,
            Some(Refusal::NotYet) => Self::Held,
            Some(Refusal::CouldNotTell) => Self::Unknown,
            None if decision.findings.iter().any(|each| each.code == Code::LookupFailed) => Self::Unknown,
            None if decision.edits.is_empty() => Self::Admitted,
            None => Self::Patched,
        }
    }
}

/// What becomes of one pod.
#[derive(Clone, Debug, PartialEq)]
pub struct Fate {
    pub pod: Key,
    pub outcome: Outcome,
    /// What the findings leave out, such as why no guard has a say.
    pub note: Option<String>,
    pub findings: Vec<Finding>,
    /// In a drain, the hook that it would run.
    pub hook: Option<DrainHook>,
}

/// What deleting or evicting one pod would meet.
pub fn removal(removal: Removal<'_>, holdfast: Option<Availability>, cx: Context<'_>) -> Fate {
    fate(removal, holdfast, Vec::new(), &mut Budgets::default(), cx)
}

fn fate<'a>(
    removal: Removal<'_>,
    holdfast: Option<Availability>,
    before: Vec<Finding>,
    budgets: &mut Budgets<'a>,
    cx: Context<'a>,
) -> Fate {
    let pod = removal.pod;
    let mut decision = crate::decide(Subject::Removal(removal), cx);
    if holdfast == Some(Availability::Down) {
        decision.findings = outage::findings(removal, decision.findings, cx);
    }
    let is_held = decision.findings.iter().any(|finding| finding.code == Code::PodHeld);
    // Its replacement makes room in its budget.
    let is_replaced_first = is_held && hooks::is_replaced_first(pod, cx);
    if removal.is_eviction && !is_replaced_first {
        decision.findings.extend(budgets.evict(pod, decision.refusal().is_none(), cx));
    }
    decision.findings.extend(before);
    decision.attribute("kubernetes", crate::config::Mode::Enforce);
    let note = decision.findings.is_empty().then(|| note(pod, cx)).flatten();
    let note =
        note.or_else(|| is_replaced_first.then(|| "it serves on until its replacement is available".into()));
    Fate { pod: pod.key(), outcome: Outcome::of(&decision), note, findings: decision.findings, hook: None }
}

fn note(pod: &Pod, cx: Context<'_>) -> Option<String> {
    match &pod.node {
        _ if pod.meta.is_terminating() => Some("it is terminating already".into()),
        _ if pod.is_finished() => Some("it has finished".into()),
        _ if cx.excludes(&pod.meta.namespace) => Some("Holdfast leaves its namespace alone".into()),
        Some(node) if matches!(cx.node_of(pod), Ok(None)) => {
            Some(format!("its node {} does not exist, so no guard applies", Name(node)))
        }
        _ => None,
    }
}
