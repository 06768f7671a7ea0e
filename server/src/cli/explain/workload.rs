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

const NEEDS: &str = "One needs the label holdfast.dev/pre-delete, the mode enforce, and a kind and a namespace \
                     that the administrator allows";

#[derive(Serialize)]
struct Report {
    verdict: Outcome,
    hook: Option<Hook>,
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
    let Explained { hook, holds, findings, .. } =
        explained.with_context(|| format!("{subject} can have no hook"))?;
    let verdict = if holds.is_empty() { Outcome::Admitted } else { Outcome::Held };
    let report =
        Report { verdict, hook, items: holds, findings: findings.into_iter().map(Reported::from).collect() };
    output.print(holdfast, &report, |report| render(report, subject, &scope))?;
    Ok(super::exit(verdict, &report.findings))
}

fn render(Report { hook, items, findings, .. }: &Report, subject: &str, scope: &Scope) -> String {
    let hook = match hook.as_ref().and_then(|hook| serde_json::to_string(hook).ok()) {
        Some(hook) => format!("{subject} has the hook {hook}"),
        None => format!("{subject} has no hook in force. {NEEDS}"),
    };
    let parts = [
        output::paint(output::PLAIN, hook) + "\n",
        if items.is_empty() { String::new() } else { status::render(items, scope) },
        findings.iter().map(|finding| finding.render(None)).collect(),
        output::paint(output::BOLD, format_args!("{} of its pods are held.", items.len())) + "\n",
    ];
    Vec::from_iter(parts.into_iter().filter(|part| !part.is_empty())).join("\n")
}
