//! The report for a terminal.

use holdfast_core::reports::preview::Outcome;
use json_patch::PatchOperation;
use serde_json::Value;
use similar::{ChangeTag, TextDiff};

use super::report::{Located, Report};
use crate::cli::output::{self, BOLD, DIM, GREEN, PLAIN, RED, paint};

pub(super) fn render(report: &Report) -> String {
    let mut text = String::new();
    for item in
        report.items.iter().filter(|item| item.verdict != Outcome::Admitted || !item.findings.is_empty())
    {
        let place = paint(BOLD, format_args!("{}:{}", item.file, item.line));
        let verdict = paint(output::style_of(item.verdict), item.verdict);
        let operation = item.operation.map(|operation| format!("{operation} ")).unwrap_or_default();
        text += &format!("{place}: {}: {operation}{verdict}\n", paint(PLAIN, &item.title));
        for Located { finding, line } in &item.findings {
            text += &finding.render(Some(&format!("{}:{line}", item.file)));
        }
        if !item.patch.is_empty() {
            let as_it_is = || paint(GREEN, serde_json::json!(item.patch)) + "\n";
            text += &diff(&item.manifest, &item.patch).unwrap_or_else(as_it_is);
        }
        text.push('\n');
    }
    text + &summary(report)
}

pub(super) fn summary(report: &Report) -> String {
    let judged = report.items.iter().map(|item| item.verdict).filter(|verdict| *verdict != Outcome::Skipped);
    let verdicts: Vec<_> = judged.chain(std::iter::repeat_n(Outcome::Skipped, report.skipped)).collect();
    let errors = match report.errors.len() {
        0 => String::new(),
        count => format!("; {count} error(s)"),
    };
    let total = verdicts.len();
    let tally = if total == 0 { "none read".into() } else { output::tally(verdicts.into_iter()) };
    format!("{total} object(s): {tally}{}{errors}\n", skipped_files(report))
}

/// The end of a sentence.
pub(super) fn skipped_files(report: &Report) -> String {
    match report.skipped_files {
        0 => String::new(),
        count => format!("; {count} file(s) skipped as not manifests"),
    }
}

/// `None` if the manifest lacks a field that the API server would have filled in.
fn diff(manifest: &Value, patch: &[PatchOperation]) -> Option<String> {
    let mut patched = manifest.clone();
    json_patch::patch(&mut patched, patch).ok()?;
    let (before, after) = (serde_saphyr::to_string(manifest).ok()?, serde_saphyr::to_string(&patched).ok()?);
    let diff = TextDiff::from_lines(&before, &after);
    let hunks = diff.grouped_ops(2).into_iter().map(|hunk| {
        let lines = hunk.iter().flat_map(|operation| diff.iter_changes(operation)).map(|change| {
            let style = match change.tag() {
                ChangeTag::Equal => DIM,
                ChangeTag::Delete => RED,
                ChangeTag::Insert => GREEN,
            };
            paint(style, format_args!("{} {}", change.tag(), change.value().trim_end())) + "\n"
        });
        lines.collect::<String>()
    });
    Some(hunks.collect::<Vec<_>>().join("  ...\n"))
}
