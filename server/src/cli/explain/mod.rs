//! `holdfast explain`.

mod workload;

use anyhow::{Context, anyhow, bail};
use holdfast_core::engine::{Code, Removal};
use holdfast_core::hooks::{DrainHook, Stage};
use holdfast_core::k8s::object::{Key, Object, Resource};
use holdfast_core::reports::preview::{self, Fate, Outcome, Total};
use serde::Serialize;

use super::output::{self, Cell, OutputArgs, Reported, Table};
use super::session::{Scope, SessionArgs};
use super::target::{self, parse_namespace, singular};
use super::{Exit, availability};

const KINDS: [Resource; 6] = [
    Resource::Node,
    Resource::Pod,
    Resource::DaemonSet,
    Resource::Deployment,
    Resource::StatefulSet,
    Resource::KruiseDaemonSet,
];
const EXAMPLES: &str = "\
Examples:
  holdfast explain node/worker-1
  holdfast explain deployment/web -n shop
  holdfast explain pod/db-0 -n shop";

/// Show what draining a node or deleting a pod would meet, or what a workload waits for
///
/// For a node, this previews `kubectl drain --ignore-daemonsets` by you: Holdfast's guards,
/// PodDisruptionBudgets, the pods that kubectl itself stops at, and the hooks that would run, in order, with the total wait. For a
/// workload, it shows its hook, its holds and what each waits for. Nothing is written. Exits 0 if nothing is in
/// the way, and 1 if any pod is or would be held or refused, or would go unguarded because Holdfast is down.
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
// One path at a time, or the flag would swallow a KIND/NAME that comes after it.
#[command(mut_arg("snapshot", |snapshot| snapshot.num_args(1)))]
pub(crate) struct Args {
    /// A node, pod, daemonset, deployment, statefulset or daemonset.apps.kruise.io, and its name
    #[arg(value_name = "KIND/NAME")]
    kind: String,
    #[arg(hide = true)]
    name: Option<String>,

    /// Its namespace [default: the context's]
    #[arg(short, long, value_parser = parse_namespace)]
    namespace: Option<String>,

    /// Preview an eviction of the pod, in place of a deletion
    #[arg(long)]
    eviction: bool,

    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    session: SessionArgs,
}

#[derive(Serialize)]
struct Report {
    verdict: Outcome,
    items: Vec<Item>,
    #[serde(skip_serializing_if = "Option::is_none")]
    total: Option<Total>,
    /// Those about the node itself.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    findings: Vec<Reported>,
}

#[derive(Serialize)]
struct Item {
    namespace: String,
    pod: String,
    verdict: Outcome,
    note: Option<String>,
    findings: Vec<Reported>,
    #[serde(skip_serializing_if = "Option::is_none")]
    hook: Option<DrainHook>,
}

pub(crate) async fn run(args: Args) -> anyhow::Result<Exit> {
    let (resource, name) = target::parse(&args.kind, args.name.as_deref(), &KINDS)?;
    let session = args.session.open().await?;
    let key = Key::new(resource, args.namespace.as_deref().unwrap_or(session.default_namespace()), name);
    let subject = format!("{} {key}", singular(resource));
    let object = session.stored(&key).await.with_context(|| format!("cannot read {subject}"))?;
    let caller = &session.caller().await?;
    let scope = Scope(resource.is_namespaced().then(|| key.namespace.to_string()));
    let holdfast = availability::find(&session, &scope).await;

    let mut total = None;
    let (action, mut fates) = match object.as_deref() {
        Some(Object::Node(node)) => {
            let drain = session.settle(|cx| preview::drain(node, caller, holdfast, cx)).await;
            let drain = drain.map_err(|unknown| anyhow!("cannot list the pods on {subject}: {unknown}"))?;
            total = drain.total;
            ("Draining", drain.fates)
        }
        Some(Object::Pod(pod)) => {
            let removal = Removal { pod, caller, is_eviction: args.eviction };
            let fate = session.settle(|cx| preview::removal(removal, holdfast, cx)).await;
            (if args.eviction { "Evicting" } else { "Deleting" }, vec![fate])
        }
        Some(Object::Malformed(object)) => bail!("{subject} is malformed: {}", object.cause),
        Some(object) => {
            return workload::run(session, object, caller, holdfast, &subject, &args.output).await;
        }
        None => bail!("{subject} does not exist"),
    };
    fates.sort_by(|a, b| b.outcome.cmp(&a.outcome).then_with(|| a.pod.cmp(&b.pod)));
    let verdict = fates.iter().map(|fate| fate.outcome).fold(Outcome::Admitted, Outcome::max);
    let needs_marker = fates.iter().any(|fate| fate.hook.is_some_and(|it| it.when != Stage::OnEviction));
    let mut findings = Vec::new();
    if let Some(cluster) = session.cluster().filter(|_| needs_marker) {
        findings.extend(cluster.try_marker(&key).await.map(Reported::from));
    }
    let report = Report { verdict, items: fates.into_iter().map(Item::from).collect(), total, findings };
    args.output.print(holdfast, &report, |report| render(report, &format!("{action} {subject}")))?;
    Ok(exit(verdict, report.items.iter().flat_map(|item| &item.findings)))
}

/// A script that drains only after a 0 must not lose a guarded pod to an outage.
fn exit<'a>(verdict: Outcome, findings: impl IntoIterator<Item = &'a Reported>) -> Exit {
    if findings.into_iter().any(is_unguarded) { Exit::No } else { verdict.into() }
}

fn is_unguarded(finding: &Reported) -> bool {
    finding.code == Code::PodUnguarded
}

impl From<Fate> for Item {
    fn from(Fate { pod, outcome, note, findings, hook }: Fate) -> Self {
        let findings = findings.into_iter().map(Reported::from).collect();
        Self { namespace: pod.namespace.into(), pod: pod.name.into(), verdict: outcome, note, findings, hook }
    }
}

impl Item {
    fn row(&self) -> [Cell; 5] {
        // The pod is free when the last of its refusals has ended, if each of them ends by itself.
        let refusals = self.findings.iter().filter(|finding| finding.refuses());
        let ends: Option<Vec<_>> = refusals.map(|finding| finding.until).collect();
        let codes = self.findings.iter().map(|finding| finding.code.to_string());
        let why = self.note.iter().cloned().chain(codes).collect::<Vec<_>>().join(", ");
        [
            Cell::new(&self.namespace),
            Cell::new(&self.pod),
            Cell::new(self.verdict).styled(output::style_of(self.verdict)),
            Cell::optional(ends.into_iter().flatten().max().map(output::time_left)),
            Cell::optional(Some(why).filter(|why| !why.is_empty())),
        ]
    }
}

fn render(Report { verdict, items, total, findings }: &Report, action: &str) -> String {
    if items.is_empty() {
        return output::paint(output::PLAIN, action) + " would go through: it has no pods.\n";
    }
    let mut table = Table::new(&["NAMESPACE", "POD", "VERDICT", "TIME LEFT", "WHY"]);
    items.iter().for_each(|item| table.push(item.row()));
    let findings: String =
        items.iter().flat_map(|item| &item.findings).chain(findings).map(|each| each.render(None)).collect();
    let prospect = match verdict {
        Outcome::Refused => "would be blocked",
        Outcome::Held => "would have to wait",
        Outcome::Unknown => "may meet more than could be checked",
        _ if items.iter().flat_map(|item| &item.findings).any(is_unguarded) => "would go through unguarded",
        _ => "would go through",
    };
    let tally = output::tally(items.iter().map(|item| item.verdict));
    let mut summary = output::paint(output::BOLD, format_args!("{action} {prospect}: {tally}.")) + "\n";
    summary.extend(total.map(|Total { at_least, at_most }| {
        let limit = at_most.map_or("has no latest end".into(), |most| format!("at most {most}"));
        format!(
            "In all, the wait is at least {at_least} and {limit}, plus the time that the pods take to stop.\n"
        )
    }));
    let parts = [table.render(), hooks(items), findings, summary];
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n")
}

/// The hooks that a drain would run, in order.
fn hooks(items: &[Item]) -> String {
    let mut hooks: Vec<_> = items.iter().filter_map(|item| Some((item.hook?, item))).collect();
    if hooks.is_empty() {
        return String::new();
    }
    hooks.sort_by_key(|(hook, _)| hook.when);
    let mut table = Table::new(&["HOOK RUNS", "NAMESPACE", "POD", "AT LEAST", "AT MOST"]);
    for (DrainHook { when, at_least, at_most }, item) in hooks {
        table.push([
            Cell::new(when),
            Cell::new(&item.namespace),
            Cell::new(&item.pod),
            Cell::new(at_least),
            Cell::new(at_most),
        ]);
    }
    table.render()
}
