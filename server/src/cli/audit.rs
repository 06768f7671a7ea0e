//! `holdfast audit`.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
use holdfast_core::engine::{Code, Subject};
use holdfast_core::facts::{Query, WatchKind};
use holdfast_core::k8s::object::{Key, Malformed, Object, Resource};
use holdfast_core::reports::availability::{Availability, holdfast_is_down};
use holdfast_core::reports::preview;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;

use super::output::{self, OutputArgs, Reported};
use super::session::{IgnoreArgs, Scope, ScopeArgs, Session, SessionArgs, cannot_list, plural};
use super::target::singular;
use super::{Exit, availability};

/// Look for trouble in what is already in the cluster
///
/// Finds an outage of Holdfast, pods that a kubelet's restart would kill, pods that are permanently stuck, jobs whose nodes are gone,
/// hooks that are missing or cannot work, expired protections, and mistakes in Holdfast's labels and
/// annotations. Nodes and KubeEdge's jobs belong to no namespace, so they take -A. Nothing is written. Exits 0
/// if nothing is found, and 1 if anything is.
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:\n  holdfast audit -A\n  holdfast audit --snapshot dump.yaml -o json")]
pub(crate) struct Args {
    #[command(flatten)]
    scope: ScopeArgs,
    #[command(flatten)]
    ignore: IgnoreArgs,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    session: SessionArgs,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Report {
    /// How many objects were looked at.
    checked: usize,
    /// Kinds that the caller may not list, and objects that cannot be read.
    not_checked: Vec<String>,
    items: Vec<Item>,
}

#[derive(Serialize)]
struct Item {
    kind: &'static str,
    namespace: Option<String>,
    name: String,
    findings: Vec<Reported>,
    #[serde(skip)]
    key: Key,
}

pub(crate) async fn run(args: Args) -> anyhow::Result<Exit> {
    let mut session = args.session.open().await?;
    let scope = args.scope.resolve(&session);
    // A mistyped namespace must not pass for a clean one. A snapshot may leave its namespaces out.
    if let Some(namespace) = &scope.0
        && args.session.snapshot.is_empty()
        && matches!(session.stored(&Key::namespace(namespace)).await, Ok(None))
    {
        bail!("namespace {namespace} does not exist");
    }
    let mut report = audit(&mut session, &scope).await?;
    let holdfast = availability::find(&session, &scope).await;
    if holdfast == Some(Availability::Down) {
        report.items.insert(0, Item::of_outage(&session));
    }
    report.leave_out(|finding| args.ignore.ignore.contains(&finding.code));
    args.output.print(holdfast, &report, |report| render(report, &scope))?;
    for gap in &report.not_checked {
        output::warn(format_args!("not checked: {gap}"));
    }
    let mut findings = report.items.iter().flat_map(|item| &item.findings);
    Ok(match findings.any(|finding| finding.code != Code::LookupFailed) {
        true => Exit::No,
        false if report.items.is_empty() => Exit::Yes,
        false => Exit::CouldNotTell,
    })
}

/// The kinds that only the rule `keys` reads. Their objects count only if they have one of Holdfast's keys.
fn read_for_keys() -> impl Iterator<Item = Resource> {
    Resource::OTHER_WORKLOADS.into_iter().chain([Resource::Namespace, Resource::Node])
}

async fn audit(session: &mut Session, scope: &Scope) -> anyhow::Result<Report> {
    let kinds =
        Resource::DAEMON_SETS.into_iter().chain(Resource::JOBS).chain([Resource::Pod]).chain(read_for_keys());
    let kinds: Vec<_> = kinds.filter(|kind| kind.is_namespaced() || scope.0.is_none()).collect();
    // It draws itself only on a terminal.
    let progress = ProgressBar::new(kinds.len() as u64)
        .with_style(ProgressStyle::with_template("{spinner} [{bar:24}] {wide_msg}")?.progress_chars("=> "))
        .with_finish(ProgressFinish::AndClear)
        .with_message("nodes and hooked pods");
    progress.enable_steady_tick(Duration::from_millis(100));
    let has_nodes = session.load_nodes().await?;
    session.load(WatchKind::HookedPods, scope).await?;

    let (mut report, mut forbidden) = (Report::default(), Vec::new());
    if let Some(name) = &scope.0 {
        match session.stored(&Key::namespace(name)).await {
            Ok(found) => report.add(session, Resource::Namespace, found.as_slice()).await,
            Err(error) => report.not_checked.push(format!("the keys of namespace {name}: {error}")),
        }
    }
    for resource in kinds {
        let is_optional = resource.is_custom() || read_for_keys().any(|kind| kind == resource);
        let query = scope.narrow(Query::all(resource));
        let listed = session.each_page(&query, async |page| {
            report.add(session, resource, &page).await;
            progress.set_message(format!("{}; {} objects so far", plural(resource), report.checked));
        });
        match listed.await {
            // The `view` role leaves out most custom kinds, and the rest is still worth having.
            Err(error) if error.code() == Some(403) && is_optional => forbidden.push(plural(resource)),
            listed => listed.with_context(|| cannot_list(&query))?,
        }
        progress.inc(1);
    }
    if let Some((cluster, node)) = session.cluster().zip(session.settle(preview::node_with_drain_hook).await)
        && let Some(finding) = cluster.try_marker(&node).await
    {
        let (name, findings) = (node.name.to_string(), vec![finding.into()]);
        report.items.push(Item { kind: "Node", namespace: None, name, findings, key: node });
    }
    if !has_nodes {
        report.leave_out(|finding| finding.is_for_want_of_a_right);
        report.not_checked.push("what depends on nodes, or on other objects that you may not read".into());
    }
    if !forbidden.is_empty() {
        report.not_checked.push(format!("you may not list {}", forbidden.join(", ")));
    }
    Ok(report)
}

impl Item {
    /// A user who may not look for the installation gets its usual name.
    fn of_outage(session: &Session) -> Self {
        let installation = session.installed().found();
        let namespace = installation.map(|found| found.namespace().to_owned());
        let name = installation.map_or("holdfast", |found| found.release_name());
        let key = Key::new(Resource::Deployment, namespace.as_deref().unwrap_or_default(), name);
        Self {
            kind: "Deployment",
            namespace,
            name: name.into(),
            findings: vec![holdfast_is_down().into()],
            key,
        }
    }
}

impl Report {
    fn leave_out(&mut self, is_left_out: impl Fn(&Reported) -> bool) {
        self.items.iter_mut().for_each(|item| item.findings.retain(|finding| !is_left_out(finding)));
        self.items.retain(|item| !item.findings.is_empty());
    }

    /// A page is judged as one, so that its look-ups run side by side and none is made twice.
    async fn add(&mut self, session: &Session, resource: Resource, page: &[Arc<Object>]) {
        let needs_keys = read_for_keys().any(|kind| kind == resource);
        let counts = |object: &Object| {
            !needs_keys || object.has_holdfast_keys() || object.view::<Malformed>().is_some()
        };
        let page: Vec<_> = page.iter().filter(|object| counts(object)).collect();
        let decisions: Vec<_> = session
            .settle(|cx| {
                page.iter().map(|object| holdfast_core::decide(Subject::Existing(object), cx)).collect()
            })
            .await;
        for (object, decision) in page.iter().zip(decisions) {
            let key = object.meta().key(resource);
            if let Some(Malformed { cause, .. }) = object.view() {
                self.not_checked.push(format!("{} {key} is malformed ({cause})", singular(resource)));
                continue;
            }
            self.checked += 1;
            if !decision.findings.is_empty() {
                self.items.push(Item {
                    kind: resource.endpoint().kind,
                    namespace: resource.is_namespaced().then(|| key.namespace.to_string()),
                    name: key.name.to_string(),
                    findings: decision.findings.into_iter().map(Reported::from).collect(),
                    key,
                });
            }
        }
    }
}

fn render(Report { checked, items, .. }: &Report, scope: &Scope) -> String {
    let (mut text, mut count) = (String::new(), 0);
    for Item { kind, key, findings, .. } in items {
        text.extend(findings.iter().map(|finding| finding.render(Some(&format!("{kind} {key}")))));
        count += findings.len();
    }
    let gap = if items.is_empty() { "" } else { "\n" };
    format!("{text}{gap}{count} finding(s) among {checked} object(s){}.\n", scope.describe())
}
