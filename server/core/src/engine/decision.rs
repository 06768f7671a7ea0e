//! What the rules make of a subject.

use json_patch::PatchOperation;

use super::code::Code;
use super::effect::Effect;
use super::finding::{Finding, Refusal, Severity};
use crate::config::Mode;
use crate::k8s::object::Target;

/// How many findings of one kind are spelled out before the rest become a count.
const MOST_LISTED: usize = 20;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Decision {
    pub findings: Vec<Finding>,
    /// Changes to the object under review.
    pub edits: Vec<PatchOperation>,
    /// Writes to the cluster.
    pub effects: Vec<Effect>,
    /// For a review with no proof: the edits of pods that its twin, which has proof, is to make. The caller tries
    /// each as a dry run. That is how this verdict learns of a hold that cannot be recorded, wherever the twin went.
    pub trials: Vec<Effect>,
    /// Findings that are also recorded as an Event on another object.
    pub notices: Vec<(Target, Finding)>,
    /// The caller is a controller, which has its own way of retrying and must not be told to wait.
    pub(crate) is_for_controller: bool,
}

impl Decision {
    pub fn refusal(&self) -> Option<Refusal> {
        self.findings.iter().filter_map(Finding::refuses).max()
    }

    /// Whether it passes only because a rule's mode is `warn` or `audit`.
    pub fn would_be_refused(&self) -> bool {
        self.refusal().is_none() && self.findings.iter().any(|it| matches!(it.severity, Severity::Refusal(_)))
    }

    /// Whether the request passes though a check could not be made.
    pub fn is_admitted_unchecked(&self) -> bool {
        let is_unchecked =
            |finding: &Finding| matches!(finding.code, Code::LookupFailed | Code::MalformedObject);
        self.findings.iter().any(is_unchecked) && self.refusal().is_none()
    }

    /// Whether it asks for no write and no Event.
    pub fn is_only_a_verdict(&self) -> bool {
        self.effects.is_empty() && self.trials.is_empty() && self.notices.is_empty()
    }

    pub fn report(&mut self, finding: Finding) {
        self.findings.push(finding);
    }

    /// Names the rule behind each finding that has none yet, and says so where its mode turns a refusal off.
    pub(crate) fn attribute(&mut self, rule: &'static str, mode: Mode) {
        let events = self.effects.iter_mut().filter_map(|effect| effect.event.as_mut());
        let events = events.chain(self.notices.iter_mut().map(|(_, finding)| finding));
        for finding in self.findings.iter_mut().chain(events).filter(|finding| finding.rule.is_empty()) {
            (finding.rule, finding.mode) = (rule, mode);
            if matches!(finding.severity, Severity::Refusal(_)) && mode != Mode::Enforce {
                finding.message.insert_str(0, "would be refused: ");
            }
        }
    }

    /// Reports the first cases one by one, and the rest as a count.
    pub(crate) fn report_each<T>(
        &mut self,
        cases: impl IntoIterator<Item = T>,
        describe: impl Fn(T) -> Finding,
    ) {
        let mut cases = cases.into_iter();
        self.findings.extend(cases.by_ref().take(MOST_LISTED).map(&describe));
        if let Some(Finding { code, severity, field, .. }) = cases.next().map(describe) {
            let more = Finding::new(code, severity, format!("and {} more like these", cases.count() + 1));
            let list = field.and_then(|field| Some(field.rsplit_once('[')?.0.to_owned()));
            self.report(Finding { field: list, ..more });
        }
    }
}
