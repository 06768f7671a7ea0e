//! Following one query: a list, then its changes, and a new list when those cannot go on.
//!
//! kube's watcher would keep a whole page in memory, and for each watch a buffer as large as its largest event.

use std::time::Duration;
use std::vec;

use backon::Retryable;
use futures::StreamExt;
use futures::stream::{self, BoxStream};
use holdfast_core::facts::Query;
use holdfast_core::k8s::object::Object;
use http::request::Parts;
use http::{Request, Response};
use kube::client::Body;
use tokio::time::{Instant, sleep};

use super::changes::{Change, Changes};
use super::list::{Pages, Position};
use super::{ApiClient, Error};
use crate::retry::{Backoff, PAUSES};

/// The API server ends each watch after this long, which is how a quiet one is told from a dead one.
const WATCH_SECONDS: u32 = 30;
const HEALTHY_AFTER: Duration = Duration::from_secs(WATCH_SECONDS as u64 / 2);
const PAUSE_AFTER_EARLY_END: Duration = Duration::from_millis(500);
const RETRIES_IF_BUSY: usize = 3;
/// How often an absent CRD is looked for.
const ABSENT_POLL: Duration = Duration::from_secs(10);

#[derive(Debug)]
pub enum WatchEvent {
    /// It comes again, with no `ListEnded` in between, if the list has to start over.
    ListStarted,
    Listed(Object),
    /// What was not listed since `ListStarted` is gone. A kind whose CRD is absent has no objects.
    ListEnded,
    Applied(Object),
    /// Also what becomes of an object that stops matching the selector.
    Deleted(Object),
    /// Nothing has changed, and the API server is still there.
    UpToDate,
}

/// Makes requests only while [`Self::next`] is awaited. Dropping it ends the watch.
pub struct Watcher {
    source: Source,
    /// A stream, since that keeps its place when a wait for it is cancelled.
    events: BoxStream<'static, Result<WatchEvent, Error>>,
}

#[derive(Clone)]
struct Source {
    client: kube::Client,
    query: Query,
    seconds: u32,
}

struct Follower {
    source: Source,
    stage: Stage,
    backoff: Backoff,
    /// Before the next request.
    pause: Option<Duration>,
    watching_since: Instant,
}

enum Stage {
    ListIsDue,
    Listing { pages: Box<Pages>, page: vec::IntoIter<Object> },
    WatchIsDue(Position),
    Watching { position: Position, changes: Box<Changes>, began: Instant },
}

impl ApiClient {
    pub fn watcher(&self, query: Query) -> Watcher {
        self.watcher_for(query, WATCH_SECONDS)
    }

    /// One whose watches each last this long. Longer ones cost fewer requests, and a dead one is noticed later.
    pub(crate) fn watcher_for(&self, query: Query, seconds: u32) -> Watcher {
        let client = self.kube();
        let patient = tower::service_fn(move |request: Request<Body>| {
            let client = client.clone();
            async move { get_patiently(&client, request.into_parts().0).await }
        });
        let source = Source { client: kube::Client::new(patient, ""), query, seconds };
        Watcher { events: source.clone().follow(), source }
    }
}

impl Watcher {
    /// After an error, the next call pauses and carries on. It is safe to cancel.
    pub async fn next(&mut self) -> Result<WatchEvent, Error> {
        self.events.next().await.expect("the stream has no end")
    }

    /// Starts over with a new list.
    pub fn relist(&mut self) {
        self.events = self.source.clone().follow();
    }
}

impl Source {
    fn follow(self) -> BoxStream<'static, Result<WatchEvent, Error>> {
        let follower = Follower {
            source: self,
            stage: Stage::ListIsDue,
            backoff: Backoff::default(),
            pause: None,
            watching_since: Instant::now(),
        };
        stream::unfold(follower, |mut follower| async { Some((follower.next().await, follower)) }).boxed()
    }
}

impl Follower {
    async fn next(&mut self) -> Result<WatchEvent, Error> {
        if let Some(pause) = self.pause.take() {
            sleep(pause).await;
            self.watching_since = Instant::now();
        }
        loop {
            if let Some(event) = self.step().await.inspect_err(|error| self.fail(error))? {
                return Ok(event);
            }
        }
    }

    /// `None` if the step has nothing to report.
    async fn step(&mut self) -> Result<Option<WatchEvent>, Error> {
        let Source { client, query, seconds } = &self.source;
        match &mut self.stage {
            Stage::ListIsDue => {
                let pages = Box::new(Pages::new(client.clone(), query));
                self.stage = Stage::Listing { pages, page: Vec::new().into_iter() };
                Ok(Some(WatchEvent::ListStarted))
            }
            Stage::Listing { pages, page } => {
                if let Some(object) = page.next() {
                    return Ok(Some(WatchEvent::Listed(object)));
                }
                if let Some(next) = pages.next().await? {
                    *page = next.into_iter();
                    return Ok(None);
                }
                // A kind whose CRD is absent has no position.
                self.pause = pages.position.is_none().then_some(ABSENT_POLL);
                self.stage = pages.position.take().map_or(Stage::ListIsDue, Stage::WatchIsDue);
                self.watching_since = Instant::now();
                Ok(Some(WatchEvent::ListEnded))
            }
            Stage::WatchIsDue(position) => {
                let changes = Box::new(Changes::request(client, query, position, *seconds).await?);
                self.stage = Stage::Watching { position: position.clone(), changes, began: Instant::now() };
                Ok(None)
            }
            Stage::Watching { position, changes, began } => {
                let Some(change) = changes.next().await? else {
                    let has_lasted = began.elapsed() > HEALTHY_AFTER;
                    self.stage = Stage::WatchIsDue(position.clone());
                    if !has_lasted {
                        sleep(PAUSE_AFTER_EARLY_END).await;
                    }
                    return Ok(has_lasted.then_some(WatchEvent::UpToDate));
                };
                let (Change::Applied(object) | Change::Deleted(object) | Change::Bookmark(object)) = &change;
                if object.meta().resource_version.is_empty() {
                    return Err(Error::unreadable("it has no resourceVersion"));
                }
                position.resource_version = object.meta().resource_version.to_string();
                Ok(match change {
                    Change::Applied(object) => Some(WatchEvent::Applied(object)),
                    Change::Deleted(object) => Some(WatchEvent::Deleted(object)),
                    Change::Bookmark(_) => None,
                })
            }
        }
    }

    fn fail(&mut self, error: &Error) {
        self.stage = match &self.stage {
            Stage::ListIsDue | Stage::Listing { .. } => Stage::ListIsDue,
            Stage::WatchIsDue(position) | Stage::Watching { position, .. } => {
                if self.watching_since.elapsed() > HEALTHY_AFTER {
                    self.backoff.reset();
                }
                match error {
                    // Expired, the CRD gone, etcd restored to an earlier time, or an event that would come again.
                    Error::Status { code: 404 | 410 | 504, .. } | Error::Unreadable(_) => Stage::ListIsDue,
                    _ => Stage::WatchIsDue(position.clone()),
                }
            }
        };
        self.pause = Some(self.backoff.fail());
    }
}

/// A busy API server turns away single pages. Asking for that page again, when it says to, saves the pages before.
async fn get_patiently(client: &kube::Client, head: Parts) -> kube::Result<Response<Body>> {
    let told_to_wait = |error: &kube::Error| match error {
        kube::Error::Api(status) => Some(status.details.as_ref()?.retry_after_seconds).filter(|it| *it > 0),
        _ => None,
    };
    (|| client.send(Request::from_parts(head.clone(), Body::empty())))
        .retry(PAUSES.with_max_times(RETRIES_IF_BUSY))
        .adjust(|error, pause| {
            Some(pause?.max(Duration::from_secs(told_to_wait(error)?.min(WATCH_SECONDS).into())))
        })
        .await
}
