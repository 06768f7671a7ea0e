//! `holdfast status --watch`: all rows, and then one for each change.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use holdfast_cluster::api::{Api, Error, Listed, WatchEvent};
use holdfast_core::facts::Query;
use holdfast_core::object::{Key, Object, Pod, Resource};
use holdfast_core::status::{Entry, Roll};
use jiff::Timestamp;
use strum::IntoEnumIterator;
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};

use super::{entries, row, table};
use crate::cli::Exit;
use crate::cli::output::{self, Format};
use crate::cli::session::{Scope, Session, cannot_list};

/// The state in the last row of a pod that is gone or is no longer kept.
const RELEASED: &str = "Released";
const WATCH_SPAN: Duration = Duration::from_secs(60);
/// Time running out and workflows moving on change no pod, so they send no event.
const RECHECK: Duration = Duration::from_secs(5);
const PAUSE: Duration = Duration::from_secs(1);

enum News {
    Listed(Roll, Vec<Arc<Object>>),
    Applied(Roll, Object),
    Deleted(Roll, Object),
    Failed(anyhow::Error),
}

/// The pods on each roll, and the entry that was last printed for each.
#[derive(Default)]
struct Board {
    pods: BTreeMap<(Roll, Key), Arc<Object>>,
    shown: BTreeMap<(Roll, Key), Entry>,
}

pub(super) async fn run(session: &Session, api: &Api, scope: &Scope, format: Format) -> anyhow::Result<Exit> {
    let (tell, mut news) = mpsc::channel(64);
    let (mut board, mut changed) = (Board::default(), Vec::new());
    for roll in Roll::iter() {
        let query = scope.narrow(roll.query());
        let (pods, from) = list(api, &query).await?;
        changed.extend(board.take_in(session, News::Listed(roll, pods)).await?);
        tokio::spawn(follow(api.clone(), roll, query, from, tell.clone()));
    }
    let (mut table, mut recheck) = (table(scope), tokio::time::interval(RECHECK));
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
            Some(news) = news.recv() => board.take_in(session, news).await?,
            _ = recheck.tick() => board.recheck(session).await,
        };
    }
}

impl Board {
    /// Returns the entries that have changed.
    async fn take_in(&mut self, session: &Session, news: News) -> anyhow::Result<Vec<Entry>> {
        let key = |pod: &Object| pod.meta().key(Resource::Pod);
        let (roll, mut touched, present) = match news {
            News::Failed(error) => return Err(error),
            News::Applied(roll, pod) => (roll, vec![key(&pod)], vec![Arc::new(pod)]),
            News::Deleted(roll, pod) => (roll, vec![key(&pod)], Vec::new()),
            News::Listed(roll, pods) => (roll, self.keys(roll).cloned().collect(), pods),
        };
        for key in &touched {
            self.pods.remove(&(roll, key.clone()));
        }
        for pod in present.into_iter().filter(|pod| pod.view().is_some_and(Pod::is_active)) {
            touched.push(key(&pod));
            self.pods.insert((roll, key(&pod)), pod);
        }
        touched.sort();
        touched.dedup();
        Ok(self.judge(session, roll, touched).await)
    }

    async fn recheck(&mut self, session: &Session) -> Vec<Entry> {
        let mut changed = Vec::new();
        for roll in Roll::iter() {
            let until = |key: &Key| self.shown.get(&(roll, key.clone()))?.until;
            let is_due =
                |key: &&Key| roll.follows_workflows() || until(key).is_some_and(|at| at <= Timestamp::now());
            let due = self.keys(roll).filter(is_due).cloned().collect();
            changed.extend(self.judge(session, roll, due).await);
        }
        changed
    }

    fn keys(&self, roll: Roll) -> impl Iterator<Item = &Key> {
        self.pods.keys().filter(move |(own, _)| *own == roll).map(|(_, key)| key)
    }

    async fn judge(&mut self, session: &Session, roll: Roll, keys: Vec<Key>) -> Vec<Entry> {
        let pods: Vec<_> =
            keys.iter().filter_map(|key| self.pods.get(&(roll, key.clone()))).cloned().collect();
        let current = entries(session, roll, &pods).await.into_iter();
        let mut current: BTreeMap<_, _> =
            current.map(|each| (Key::pod(&each.namespace, &each.pod), each)).collect();
        let changes = keys.into_iter().filter_map(|key| match current.remove(&key) {
            Some(new) => (self.shown.insert((roll, key), new.clone()).as_ref() != Some(&new)).then_some(new),
            None => self.shown.remove(&(roll, key)).map(|Entry { namespace, pod, node, .. }| Entry {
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

async fn list(api: &Api, query: &Query) -> anyhow::Result<(Vec<Arc<Object>>, Listed)> {
    let (mut pages, mut pods) = (api.pages(query), Vec::new());
    while let Some(page) = pages.next().await.with_context(|| cannot_list(query))? {
        pods.extend(page.into_iter().map(Arc::new));
    }
    Ok((pods, pages.finish().with_context(|| cannot_list(query))?))
}

/// A watch that breaks is mended by a new list. Only a list that fails, or a lack of rights, ends it.
async fn follow(api: Api, roll: Roll, query: Query, mut from: Listed, tell: mpsc::Sender<News>) {
    let error = loop {
        let watched = timeout(WATCH_SPAN * 2, relay(&api, roll, &query, &mut from, &tell)).await;
        sleep(PAUSE).await;
        match watched {
            Ok(Ok(())) => {}
            Ok(Err(error)) if error.code() == Some(403) => {
                break anyhow::Error::new(error).context("cannot watch pods");
            }
            _ => match list(&api, &query).await {
                Ok((pods, listed)) => {
                    from = listed;
                    _ = tell.send(News::Listed(roll, pods)).await;
                }
                Err(error) => break error,
            },
        }
    };
    _ = tell.send(News::Failed(error)).await;
}

async fn relay(
    api: &Api,
    roll: Roll,
    query: &Query,
    from: &mut Listed,
    tell: &mpsc::Sender<News>,
) -> Result<(), Error> {
    let mut watch = api.watch(query, from, WATCH_SPAN).await?;
    while let Some(event) = watch.next().await? {
        let (version, news) = match event {
            WatchEvent::Applied(pod) => {
                (pod.meta().resource_version.to_string(), Some(News::Applied(roll, pod)))
            }
            WatchEvent::Deleted(pod) => {
                (pod.meta().resource_version.to_string(), Some(News::Deleted(roll, pod)))
            }
            WatchEvent::Bookmark(version) => (version, None),
        };
        from.resource_version = version;
        if let Some(news) = news {
            _ = tell.send(news).await;
        }
    }
    Ok(())
}
