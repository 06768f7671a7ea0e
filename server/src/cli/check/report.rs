//! What `check` found. Its fields are those of `-o json`.

use std::fmt;

use holdfast_core::engine::{Code, Finding};
use holdfast_core::input::{self, Document};
use holdfast_core::k8s::object::{Key, Name};
use holdfast_core::reports::manifest;
use holdfast_core::reports::preview::Outcome;
use json_patch::PatchOperation;
use serde::Serialize;
use serde_json::Value;

use super::Judged;
use crate::cli::Exit;
use crate::cli::output::{Level, Reported};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Report {
    verdict: Outcome,
    pub(super) items: Vec<Item>,
    /// How many objects no rule is about.
    pub(super) skipped: usize,
    /// How many files in folders are not manifests.
    pub(super) skipped_files: usize,
    pub(super) errors: Vec<Broken>,
}

#[derive(Serialize)]
pub(super) struct Item {
    pub(super) file: String,
    pub(super) line: usize,
    kind: String,
    namespace: Option<String>,
    name: String,
    /// `None` for an object that is skipped.
    pub(super) operation: Option<&'static str>,
    pub(super) verdict: Outcome,
    pub(super) findings: Vec<Located>,
    pub(super) patch: Vec<PatchOperation>,
    #[serde(skip)]
    pub(super) title: String,
    #[serde(skip)]
    pub(super) manifest: Value,
}

#[derive(Serialize)]
pub(super) struct Located {
    #[serde(flatten)]
    pub(super) finding: Reported,
    pub(super) line: usize,
}

/// A file or an object that cannot be read.
#[derive(Serialize)]
pub(super) struct Broken {
    pub(super) file: String,
    pub(super) line: Option<usize>,
    pub(super) message: String,
}

impl Default for Report {
    fn default() -> Self {
        Self {
            verdict: Outcome::Admitted,
            items: Vec::new(),
            skipped: 0,
            skipped_files: 0,
            errors: Vec::new(),
        }
    }
}

impl Report {
    /// An object that no rule is about is only counted, unless there is a warning about how it is written.
    pub(super) fn add(&mut self, file: &str, document: &Document, judged: Option<Judged>, ignored: &[Code]) {
        let text = |pointer| document.value.pointer(pointer).and_then(Value::as_str).map(String::from);
        let (kind, name) = (text("/kind").unwrap_or_default(), text("/metadata/name").unwrap_or_default());
        let mut item = Item {
            file: file.into(),
            line: document.line(),
            title: format!("{kind} {}", Name(&name)),
            kind,
            namespace: text("/metadata/namespace"),
            name,
            operation: None,
            verdict: Outcome::Skipped,
            findings: manifest::warnings(document).into_iter().map(Located::from).collect(),
            patch: Vec::new(),
            manifest: Value::Null,
        };
        match judged {
            Some(mut judged) => {
                judged.decision.findings.retain(|finding| !ignored.contains(&finding.code));
                item.judged_as(judged, document)
            }
            None => self.skipped += 1,
        }
        item.findings.retain(|it| !ignored.contains(&it.finding.code));
        self.verdict = self.verdict.max(item.verdict);
        if item.verdict != Outcome::Skipped || !item.findings.is_empty() {
            self.items.push(item);
        }
    }

    /// What could not be read has no verdict.
    pub(super) fn add_error(&mut self, file: String, input::Error { line, cause }: input::Error) {
        self.errors.push(Broken { file, line, message: cause });
        self.verdict = self.verdict.max(Outcome::Unknown);
    }

    pub(super) fn exit(&self, is_strict: bool, may_be_unknown: bool) -> Exit {
        match self.verdict {
            _ if !self.errors.is_empty() => Exit::CouldNotTell,
            _ if is_strict && self.warnings() > 0 => Exit::No,
            Outcome::Unknown if may_be_unknown => Exit::Yes,
            verdict => verdict.into(),
        }
    }

    pub(super) fn warnings(&self) -> usize {
        self.items.iter().map(Item::warnings).sum()
    }
}

impl Item {
    fn judged_as(&mut self, Judged { key, is_update, decision }: Judged, document: &Document) {
        let Key { resource, namespace, .. } = &key;
        self.namespace = resource.is_namespaced().then(|| namespace.to_string());
        self.title = format!("{} {key}", self.kind);
        self.operation = Some(if is_update { "update" } else { "create" });
        self.verdict = Outcome::of(&decision);
        if decision.refusal().is_none() && !decision.edits.is_empty() {
            (self.patch, self.manifest) = (decision.edits, document.value.clone());
        }
        self.findings.extend(decision.findings.into_iter().map(|finding| {
            Located::from((document.line_of(finding.field.as_deref().unwrap_or_default()), finding))
        }));
    }

    /// A failed look-up is not counted: it makes the verdict unknown.
    pub(super) fn warnings(&self) -> usize {
        let findings = self.findings.iter().map(|located| &located.finding);
        findings
            .filter(|finding| finding.severity == Level::Warning && finding.code != Code::LookupFailed)
            .count()
    }
}

impl From<(usize, Finding)> for Located {
    fn from((line, finding): (usize, Finding)) -> Self {
        Self { finding: finding.into(), line }
    }
}

/// `file:line: message`, as editors link it.
impl fmt::Display for Broken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let line = self.line.map(|line| format!(":{line}")).unwrap_or_default();
        write!(f, "{}{line}: {}", self.file, self.message)
    }
}
