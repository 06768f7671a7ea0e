//! `holdfast status`.

mod watch;

use std::sync::Arc;

use anyhow::{Context, ensure};
use holdfast_core::k8s::caller::Caller;
use holdfast_core::k8s::object::{Key, Name, Object, Pod};
use holdfast_core::reports::availability::Availability;
use holdfast_core::reports::status::{Entry, HeldPodList};
use serde::Serialize;
use strum::IntoEnumIterator;

use super::output::{self, Cell, OutputArgs, Table};
use super::session::{Scope, ScopeArgs, Session, SessionArgs, cannot_list};
use super::{Exit, availability};

/// Show the pods that are held or protected: why, at whose request, and for how long
///
/// This is where to look when a rollout, a scale-down or a deletion seems stuck. For a drain, add --node, or use `explain`.
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:\n  holdfast status -A\n  holdfast status -n logging --watch")]
pub(crate) struct Args {
    /// Keep running, and print a row for each change
    #[arg(short, long, conflicts_with = "snapshot")]
    watch: bool,

    /// Show the pods on this node, in all namespaces unless one is named
    #[arg(long, value_name = "NAME")]
    node: Option<String>,

    #[command(flatten)]
    scope: ScopeArgs,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    session: SessionArgs,
}

#[derive(Serialize)]
struct Report {
    items: Vec<Entry>,
}

pub(crate) async fn run(args: Args) -> anyhow::Result<Exit> {
    let session = args.session.open().await?;
    let scope = if args.node.is_some() { args.scope.or_all() } else { args.scope.resolve(&session) };
    if let Some(name) = &args.node {
        // A mistyped node must not pass for one with no holds.
        let node = session.stored(&Key::node(name)).await;
        ensure!(!matches!(node, Ok(None)), "node {} does not exist", Name(name));
    }
    let query = |list: HeldPodList| {
        let query = scope.narrow(list.query());
        if let Some(node) = &args.node { query.on_node(node) } else { query }
    };
    if let Some(cluster) = session.cluster().filter(|_| args.watch) {
        return watch::run(&session, cluster.api(), &scope, query, args.output.format).await;
    }
    let viewer = Viewer::new(&session, &scope).await?;
    let mut items = Vec::new();
    for list in HeldPodList::iter() {
        let query = query(list);
        // All pages are judged as one, so that what their pods wait for is read once.
        let mut pods = Vec::new();
        session
            .each_page(&query, async |page| pods.extend(page))
            .await
            .with_context(|| cannot_list(&query))?;
        items.extend(viewer.entries(list, &pods).await);
    }
    items.sort_by(|a, b| (&a.namespace, &a.pod).cmp(&(&b.namespace, &b.pod)));
    args.output.print(viewer.holdfast, &Report { items }, |Report { items }| {
        if items.is_empty() {
            output::note(format_args!("No pod is held or protected{}.", scope.describe()));
            return String::new();
        }
        render(items, &scope)
    })?;
    Ok(Exit::Yes)
}

pub(super) fn render(entries: &[Entry], scope: &Scope) -> String {
    let mut table = table(scope);
    entries.iter().for_each(|entry| table.push(row(entry, scope)));
    table.render()
}

/// Turns pods into entries, for the state that Holdfast was last found in.
struct Viewer<'a> {
    session: &'a Session,
    holdfast: Option<Availability>,
    /// While Holdfast is down, the user who makes the dry runs.
    in_outage: Option<Caller>,
}

impl<'a> Viewer<'a> {
    async fn new(session: &'a Session, scope: &Scope) -> anyhow::Result<Self> {
        let holdfast = availability::find(session, scope).await;
        let in_outage = match holdfast {
            Some(Availability::Down) => Some(session.caller().await?),
            _ => None,
        };
        Ok(Self { session, holdfast, in_outage })
    }

    async fn entries(&self, list: HeldPodList, pods: &[Arc<Object>]) -> Vec<Entry> {
        let entries = self.session.settle(|cx| {
            let mut read = list.reader(cx);
            let entry = |pod: &Pod| {
                let entry = read(pod)?;
                Some(match &self.in_outage {
                    Some(user) => entry.in_outage(pod, user, cx),
                    None => entry,
                })
            };
            pods.iter().filter_map(|pod| pod.view()).filter_map(entry).collect()
        });
        entries.await
    }
}

/// As with kubectl, the first column is there only for all namespaces.
fn table(scope: &Scope) -> Table {
    let headings = ["NAMESPACE", "POD", "NODE", "STATE", "REQUESTED BY", "TIME LEFT", "WAITING FOR"];
    Table::new(&headings[usize::from(scope.0.is_some())..])
}

fn row(entry: &Entry, scope: &Scope) -> impl Iterator<Item = Cell> + use<> {
    let who = entry.requested_by.as_deref().zip(entry.via).map(|(user, via)| {
        let user = user.strip_prefix("system:serviceaccount:kube-system:").unwrap_or(user);
        let why = entry.reason.map_or(via.to_string(), |reason| reason.to_string());
        if user.ends_with(&why) { user.into() } else { format!("{user} ({why})") }
    });
    let error = entry.last_error.as_ref().map(|error| format!(" (last error: {error})"));
    let waiting_for = format!("{}{}", entry.waiting_for, error.unwrap_or_default());
    let cells = [
        Cell::new(&entry.namespace),
        Cell::new(&entry.pod),
        Cell::optional(entry.node.as_ref()),
        Cell::new(entry.state),
        Cell::optional(who),
        Cell::optional(entry.step_until.or(entry.until).map(output::time_left)),
        Cell::optional(Some(waiting_for).filter(|what| !what.is_empty())),
    ];
    cells.into_iter().skip(usize::from(scope.0.is_some()))
}
