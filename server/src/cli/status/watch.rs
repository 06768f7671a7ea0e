//! `holdfast status --watch`: all rows, and then one for each change.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context as _;
use futures::{Stream, StreamExt, TryStreamExt, stream};
use holdfast_cluster::client::{ApiClient, WatchEvent};
use holdfast_core::facts::Query;
use holdfast_core::k8s::object::{Key, Object, Pod, Resource};
use holdfast_core::reports::availability::Availability;
use holdfast_core::reports::status::{Entry, HeldPodList};
use jiff::Timestamp;
use strum::IntoEnumIterator;
use tokio::time::MissedTickBehavior;

use super::{Viewer, row, table};
use crate::cli::Exit;
use crate::cli::output::{self, Format};
use crate::cli::session::{Scope, Session, cannot_list};

/// The state in the last row of a pod that is gone or is no longer kept.
const RELEASED: &str = "Released";
/// Time running out and workflows moving on change no pod, so they send no event.
const RECHECK: Duration = Duration::from_secs(5);
/// Nor does an outage. Looking for one can take a dry run, so it is done less often.
const AVAILABILITY_RECHECK: Duration = Duration::from_secs(15);

enum Update {
    Listed(HeldPodList, Vec<Arc<Object>>),
    Applied(HeldPodList, Object),
    Deleted(HeldPodList, Object),
}

/// The pods on each list, and the entry that was last printed for each.
#[derive(Default)]
struct Board {
    pods: BTreeMap<(HeldPodList, Key), Arc<Object>>,
    shown: BTreeMap<(HeldPodList, Key), Entry>,
}

pub(super) async fn run(
    session: &Session,
    api: &ApiClient,
    scope: &Scope,
    query: impl Fn(HeldPodList) -> Query,
    format: Format,
) -> anyhow::Result<Exit> {
    let mut viewer = Viewer::new(session, scope).await?;
    output::announce(viewer.holdfast, format)?;
    let mut watches = stream::SelectAll::new();
    let (mut board, mut changed) = (Board::default(), Vec::new());
    for list in HeldPodList::iter() {
        let mut updates = updates(api, list, query(list)).boxed();
        if let Some(listed) = updates.try_next().await? {
            changed.extend(board.update(&viewer, listed).await);
        }
        watches.push(updates);
    }
    let (mut table, mut recheck) = (table(scope), tokio::time::interval(RECHECK));
    let mut availability_recheck = tokio::time::interval(AVAILABILITY_RECHECK);
    availability_recheck.reset();
    availability_recheck.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        let mut text = String::new();
        for entry in &changed {
            match format {
                Format::Table => table.push(row(entry, scope)),
                Format::Json => text += &format!("{}\n", serde_json::to_string(entry)?),
                Format::Yaml => text += &format!("---\n{}", serde_saphyr::to_string(entry)?),
            }
        }
        if !output::print(&if format == Format::Table { table.render() } else { text })? {
            return Ok(Exit::Yes);
        }
        changed = tokio::select! {
            Some(update) = watches.next() => board.update(&viewer, update?).await,
            _ = recheck.tick() => board.recheck(&viewer).await,
            _ = availability_recheck.tick() => match Viewer::new(session, scope).await {
                Ok(fresh) if fresh.holdfast != viewer.holdfast => {
                    if viewer.holdfast == Some(Availability::Down) && fresh.holdfast == Some(Availability::Up) {
                        output::note("Holdfast is running again.");
                    }
                    viewer = fresh;
                    output::announce(viewer.holdfast, format)?;
                    board.judge_all(&viewer).await
                }
                // If the API server is away, the watches say so.
                Ok(_) | Err(_) => Vec::new(),
            },
        };
    }
}

impl Board {
    /// Returns the entries that have changed.
    async fn update(&mut self, viewer: &Viewer<'_>, update: Update) -> Vec<Entry> {
        let key = |pod: &Object| pod.meta().key(Resource::Pod);
        let (list, mut touched, present) = match update {
            Update::Applied(list, pod) => (list, vec![key(&pod)], vec![Arc::new(pod)]),
            Update::Deleted(list, pod) => (list, vec![key(&pod)], Vec::new()),
            Update::Listed(list, pods) => (list, self.keys(list).cloned().collect(), pods),
        };
        for key in &touched {
            self.pods.remove(&(list, key.clone()));
        }
        for pod in present.into_iter().filter(|pod| pod.view().is_some_and(Pod::is_active)) {
            touched.push(key(&pod));
            self.pods.insert((list, key(&pod)), pod);
        }
        touched.sort();
        touched.dedup();
        self.judge(viewer, list, touched).await
    }

    async fn recheck(&mut self, viewer: &Viewer<'_>) -> Vec<Entry> {
        let mut changed = Vec::new();
        for list in HeldPodList::iter() {
            let until = |key: &Key| self.shown.get(&(list, key.clone()))?.until;
            let is_due =
                |key: &&Key| list.follows_workflows() || until(key).is_some_and(|at| at <= Timestamp::now());
            let due = self.keys(list).filter(is_due).cloned().collect();
            changed.extend(self.judge(viewer, list, due).await);
        }
        changed
    }

    async fn judge_all(&mut self, viewer: &Viewer<'_>) -> Vec<Entry> {
        let mut changed = Vec::new();
        for list in HeldPodList::iter() {
            let keys = self.keys(list).cloned().collect();
            changed.extend(self.judge(viewer, list, keys).await);
        }
        changed
    }

    fn keys(&self, list: HeldPodList) -> impl Iterator<Item = &Key> {
        self.pods.keys().filter(move |(own, _)| *own == list).map(|(_, key)| key)
    }

    async fn judge(&mut self, viewer: &Viewer<'_>, list: HeldPodList, keys: Vec<Key>) -> Vec<Entry> {
        let pods: Vec<_> =
            keys.iter().filter_map(|key| self.pods.get(&(list, key.clone()))).cloned().collect();
        let current = viewer.entries(list, &pods).await.into_iter();
        let mut current: BTreeMap<_, _> =
            current.map(|each| (Key::pod(&each.namespace, &each.pod), each)).collect();
        let changes = keys.into_iter().filter_map(|key| match current.remove(&key) {
            Some(new) => (self.shown.insert((list, key), new.clone()).as_ref() != Some(&new)).then_some(new),
            None => self.shown.remove(&(list, key)).map(|Entry { namespace, pod, node, .. }| Entry {
                namespace,
                pod,
                node,
                state: RELEASED,
                ..Entry::default()
            }),
        });
        changes.collect()
    }
}

/// A watch that breaks is mended by a new list. Only a list that fails, or a lack of rights, ends it.
fn updates(
    api: &ApiClient,
    list: HeldPodList,
    query: Query,
) -> impl Stream<Item = anyhow::Result<Update>> + use<> {
    stream::try_unfold((api.watcher(query.clone()), query), move |(mut watcher, query)| async move {
        let mut listed = None;
        let update = loop {
            match watcher.next().await {
                Ok(WatchEvent::ListStarted) => listed = Some(Vec::new()),
                Ok(WatchEvent::Listed(pod)) => listed.get_or_insert_default().push(Arc::new(pod)),
                Ok(WatchEvent::ListEnded) => break Update::Listed(list, listed.unwrap_or_default()),
                Ok(WatchEvent::Applied(pod)) => break Update::Applied(list, pod),
                Ok(WatchEvent::Deleted(pod)) => break Update::Deleted(list, pod),
                Ok(WatchEvent::UpToDate) => {}
                Err(error) if listed.is_some() => return Err(error).context(cannot_list(&query)),
                Err(error) if error.code() == Some(403) => return Err(error).context("cannot watch pods"),
                Err(_) => watcher.relist(),
            }
        };
        Ok(Some((update, (watcher, query))))
    })
}
