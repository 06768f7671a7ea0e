//! `holdfast explain` for a DaemonSet, a Deployment or a StatefulSet.

use anyhow::Context;
use holdfast_core::config::Hook;
use holdfast_core::facts::WatchKind;
use holdfast_core::k8s::caller::Caller;
use holdfast_core::k8s::object::Object;
use holdfast_core::reports::availability::Availability;
use holdfast_core::reports::preview::Outcome;
use holdfast_core::reports::status::Entry;
use holdfast_core::reports::workload::{self, Explained};
use serde::Serialize;

use crate::cli::output::{self, OutputArgs, Reported};
use crate::cli::session::{Scope, Session};
use crate::cli::{Exit, status};

#[derive(Serialize)]
struct Report {
    verdict: Outcome,
    hook: Option<Hook>,
    /// Why it has no hook.
    #[serde(skip_serializing_if = "Option::is_none")]
    cause: Option<String>,
    items: Vec<Entry>,
    findings: Vec<Reported>,
}

pub(super) async fn run(
    mut session: Session,
    object: &Object,
    caller: &Caller,
    holdfast: Option<Availability>,
    subject: &str,
    output: &OutputArgs,
) -> anyhow::Result<Exit> {
    let scope = Scope(Some(object.meta().namespace.to_string()));
    session.load(WatchKind::HookedPods, &scope).await?;
    let explained = session.settle(|cx| workload::explain(object, caller, holdfast, cx)).await;
    let Explained { hook, cause, holds, findings } =
        explained.with_context(|| format!("{subject} can have no hook"))?;
    let verdict = if holds.is_empty() { Outcome::Admitted } else { Outcome::Held };
    let report = Report {
        verdict,
        hook,
        cause,
        items: holds,
        findings: findings.into_iter().map(Reported::from).collect(),
    };
    output.print(holdfast, &report, |report| render(report, subject, &scope))?;
    Ok(super::exit(verdict, &report.findings))
}

fn render(Report { hook, cause, items, findings, .. }: &Report, subject: &str, scope: &Scope) -> String {
    let mut lines = vec![match cause {
        Some(cause) => format!("{subject} has no hook in force: {cause}"),
        None => format!("{subject} has this hook:"),
    }];
    let yaml = hook.as_ref().and_then(|hook| serde_saphyr::to_string(hook).ok()).unwrap_or_default();
    lines.extend(yaml.lines().map(|line| format!("  {line}")));
    let parts = [
        lines.iter().map(|line| output::paint(output::PLAIN, line) + "\n").collect(),
        if items.is_empty() { String::new() } else { status::render(items, scope) },
        findings.iter().map(|finding| finding.render(None)).collect(),
        output::paint(output::BOLD, format_args!("{} of its pods are held.", items.len())) + "\n",
    ];
    Vec::from_iter(parts.into_iter().filter(|part| !part.is_empty())).join("\n")
}
