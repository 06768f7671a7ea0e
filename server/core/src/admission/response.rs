//! Turning a decision into the answer to a review.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::Serialize;

use super::{NotAReview, Review};
use crate::config::Mode;
use crate::engine::{Code, Decision, Finding, Refusal};

/// client-go retries ten times by itself, so `kubectl delete pod` waits 30 s for a hook.
const RETRY_AFTER_SECONDS: u32 = 3;
/// Past 4,096 characters in all, the API server cuts each warning short and drops the rest.
const WARNING_ROOM: usize = 3900;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Verdict {
    Admitted,
    Patched,
    Refused,
    /// Refused because Holdfast could not tell.
    Error,
}

impl Verdict {
    pub fn of(decision: &Decision) -> Self {
        match decision.refusal() {
            None if decision.edits.is_empty() => Self::Admitted,
            None => Self::Patched,
            Some(Refusal::CouldNotTell) => Self::Error,
            Some(_) => Self::Refused,
        }
    }
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Response<'a> {
    uid: &'a str,
    allowed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<Status<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch_type: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    audit_annotations: BTreeMap<&'static str, String>,
}

#[derive(Serialize)]
struct Status<'a> {
    status: &'static str,
    code: u16,
    reason: &'static str,
    message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    details: Option<Details<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Details<'a> {
    name: &'a str,
    group: &'static str,
    kind: &'static str,
    causes: Vec<Cause<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    retry_after_seconds: Option<u32>,
}

#[derive(Serialize)]
struct Cause<'a> {
    reason: Code,
    message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    field: Option<&'a str>,
}

impl Response<'_> {
    fn into_json(self) -> Vec<u8> {
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        struct Envelope<'a> {
            api_version: &'static str,
            kind: &'static str,
            response: Response<'a>,
        }
        let mut json = Vec::with_capacity(if self.allowed { 256 } else { 1024 });
        let envelope =
            Envelope { api_version: "admission.k8s.io/v1", kind: "AdmissionReview", response: self };
        // Writing strings and numbers to memory cannot fail.
        _ = serde_json::to_writer(&mut json, &envelope);
        json
    }
}

impl Review {
    /// The JSON of the answer.
    pub fn answer(&self, decision: &Decision) -> Vec<u8> {
        let status = decision.refusal().map(|refusal| self.status(refusal, decision));
        let is_patched = status.is_none() && !decision.edits.is_empty();
        let patch =
            is_patched.then(|| STANDARD.encode(serde_json::to_vec(&decision.edits).unwrap_or_default()));
        let response = Response {
            uid: &self.uid,
            allowed: status.is_none(),
            status,
            patch_type: is_patched.then_some("JSONPatch"),
            patch,
            warnings: warnings(&decision.findings),
            audit_annotations: audit_annotations(&decision.findings),
        };
        response.into_json()
    }

    fn status<'a>(&'a self, refusal: Refusal, decision: &'a Decision) -> Status<'a> {
        let refusing: Vec<_> =
            decision.findings.iter().filter(|finding| finding.refuses().is_some()).collect();
        // A drain gives up on any other code.
        let (code, reason) = match if self.is_eviction() { Refusal::NotYet } else { refusal } {
            Refusal::CouldNotTell => (503, "ServiceUnavailable"),
            Refusal::NotYet => (429, "TooManyRequests"),
            Refusal::Forbidden => (403, "Forbidden"),
            Refusal::Invalid => (422, "Invalid"),
        };
        let is_worth_waiting = refusal == Refusal::NotYet
            && refusing.iter().any(|finding| finding.code == Code::PodHeld)
            && !decision.is_for_controller
            && !self.is_eviction()
            && !self.is_dry_run;

        let (mut lines, mut causes) = (Vec::new(), Vec::new());
        for (index, finding) in refusing.iter().enumerate() {
            // A remedy that a run of findings shares is given once, at the run's end.
            let is_repeated = refusing.get(index + 1).is_some_and(|next| next.remedy == finding.remedy);
            let (field, remedy) =
                (finding.field.as_deref(), finding.remedy.as_deref().filter(|_| !is_repeated));
            lines.push(finding.line(field, remedy));
            // For a 422, kubectl prints each cause after its field, and not the message.
            causes.push(Cause { reason: finding.code, message: finding.line(None, remedy), field });
        }
        let endpoint = self.resource.map(|resource| resource.endpoint());
        let details = Details {
            name: &self.name,
            group: endpoint.map_or("", |endpoint| endpoint.group),
            kind: endpoint.map_or("Pod", |endpoint| endpoint.kind),
            causes,
            retry_after_seconds: is_worth_waiting.then_some(RETRY_AFTER_SECONDS),
        };
        Status { status: "Failure", code, reason, message: lines.join("\n"), details: Some(details) }
    }
}

impl NotAReview {
    /// A refusal in the protocol, if the body had a uid to answer to.
    pub fn answer(&self) -> Option<Vec<u8>> {
        let status = Status {
            status: "Failure",
            code: 400,
            reason: "BadRequest",
            message: self.to_string(),
            details: None,
        };
        Some(Response { uid: self.uid.as_deref()?, status: Some(status), ..Response::default() }.into_json())
    }
}

fn warnings(findings: &[Finding]) -> Vec<String> {
    let mut shown = findings.iter().filter(|finding| finding.is_shown() && finding.refuses().is_none());
    let (mut warnings, mut room) = (Vec::new(), WARNING_ROOM);
    while let Some(finding) = shown.next() {
        let warning = finding.to_string();
        match room.checked_sub(warning.chars().count()) {
            Some(left) => room = left,
            None => {
                warnings.push(format!("[{}] and {} more warnings", finding.code, shown.count() + 1));
                break;
            }
        }
        warnings.push(warning);
    }
    warnings
}

/// The codes that were found, under the mode of their rules.
fn audit_annotations(findings: &[Finding]) -> BTreeMap<&'static str, String> {
    let mut codes: Vec<(Mode, Code)> = findings.iter().map(|finding| (finding.mode, finding.code)).collect();
    codes.sort_unstable();
    codes.dedup();
    let by_mode = codes.chunk_by(|a, b| a.0 == b.0).map(|run| {
        (run[0].0.into(), run.iter().map(|(_, code)| code.into()).collect::<Vec<&str>>().join(","))
    });
    by_mode.collect()
}
