//! Following one query with kube's watcher: a list, then its changes, and a new list when those cannot go on.

use std::sync::Arc;
use std::time::Duration;

use backon::Retryable;
use futures::stream::{self, BoxStream};
use futures::{Stream, StreamExt};
use holdfast_core::facts::Query;
use holdfast_core::k8s::object::Object;
use http::request::Parts;
use http::{Request, Response};
use http_body_util::{BodyExt, Either, StreamBody};
use hyper::body::{Bytes, Frame};
use kube::client::Body;
use kube::runtime::watcher::{self, Event};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, sleep_until, timeout_at};

use super::list::{PAGE_SIZE, selectors};
use super::{ApiClient, Error, Raw, raw_api, verb};
use crate::retry::{Backoff, PAUSES};

/// The API server ends each watch after this long, which is how a quiet one is told from a dead one.
const WATCH_SECONDS: u32 = 30;
const STALLED_IF_LATE_BY: Duration = Duration::from_secs(5);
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
    client: kube::Client,
    query: Query,
    seconds: u32,
    /// The position, among the kind's versions, of the one in use.
    version: usize,
    /// `None` if a new list is due.
    events: Option<BoxStream<'static, watcher::Result<Event<Raw>>>>,
    up_to_date: Arc<Notify>,
    backoff: Backoff,
    paused_until: Option<Instant>,
    watching_since: Instant,
}

impl ApiClient {
    pub fn watcher(&self, query: Query) -> Watcher {
        self.watcher_for(query, WATCH_SECONDS)
    }

    /// One whose watches each last this long. Longer ones cost fewer requests, and a dead one is noticed later.
    pub(crate) fn watcher_for(&self, query: Query, seconds: u32) -> Watcher {
        let up_to_date = Arc::new(Notify::new());
        Watcher {
            client: supervised(self.kube(), seconds, Arc::clone(&up_to_date)),
            query,
            seconds,
            version: 0,
            events: None,
            up_to_date,
            backoff: Backoff::default(),
            paused_until: None,
            watching_since: Instant::now(),
        }
    }
}

impl Watcher {
    /// After an error, the next call pauses and carries on. It is safe to cancel.
    pub async fn next(&mut self) -> Result<WatchEvent, Error> {
        let resource = self.query.resource;
        loop {
            if let Some(time) = self.paused_until {
                sleep_until(time).await;
                (self.paused_until, self.watching_since) = (None, Instant::now());
            }
            let events = self
                .events
                .get_or_insert_with(|| start(&self.client, &self.query, self.version, self.seconds));
            let event = tokio::select! {
                Some(event) = events.next() => event,
                () = self.up_to_date.notified() => return Ok(WatchEvent::UpToDate),
            };
            return Ok(match event {
                Ok(Event::Init) => WatchEvent::ListStarted,
                Ok(Event::InitApply(raw)) => WatchEvent::Listed(raw.read(resource)),
                Ok(Event::InitDone) => {
                    self.watching_since = Instant::now();
                    WatchEvent::ListEnded
                }
                Ok(Event::Apply(raw)) => WatchEvent::Applied(raw.read(resource)),
                Ok(Event::Delete(raw)) => WatchEvent::Deleted(raw.read(resource)),
                // Only a 404 means that a CRD, or this version of it, is absent.
                Err(watcher::Error::InitialListFailed(kube::Error::Api(status)))
                    if status.code == 404 && resource.is_custom() =>
                {
                    (self.events, self.version) = (None, self.version + 1);
                    if self.version < resource.endpoint().versions.len() {
                        continue;
                    }
                    (self.version, self.paused_until) = (0, Some(Instant::now() + ABSENT_POLL));
                    WatchEvent::ListEnded
                }
                Err(error) => return Err(self.fail(error)),
            });
        }
    }

    /// Starts over with a new list.
    pub fn relist(&mut self) {
        (self.events, self.version) = (None, 0);
    }

    fn fail(&mut self, error: watcher::Error) -> Error {
        let is_list = matches!(error, watcher::Error::InitialListFailed(_));
        let error = Error::from(error);
        // Expired, the CRD gone, etcd restored to an earlier time, or an event that would come again.
        if is_list || matches!(error, Error::Status { code: 404 | 410 | 504, .. } | Error::Unreadable(_)) {
            self.relist();
        }
        if !is_list && self.watching_since.elapsed() > HEALTHY_AFTER {
            self.backoff.reset();
        }
        self.paused_until = Some(Instant::now() + self.backoff.fail());
        error
    }
}

fn start(
    client: &kube::Client,
    query: &Query,
    version: usize,
    seconds: u32,
) -> BoxStream<'static, watcher::Result<Event<Raw>>> {
    if !query.is_possible() {
        return stream::iter([Ok(Event::Init), Ok(Event::InitDone)]).boxed();
    }
    let version = query.resource.endpoint().versions[version];
    let api = raw_api(client.clone(), query.resource, version, query.namespace.as_deref());
    let (label_selector, field_selector) = selectors(query);
    let config = watcher::Config::default().timeout(seconds).page_size(PAGE_SIZE);
    watcher::watcher(api, watcher::Config { label_selector, field_selector, ..config }).boxed()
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

/// However a watch ends, kube's watcher starts the next at once and says nothing. How fresh a cache is has to
/// be known, so this client looks at the ends itself.
fn supervised(client: kube::Client, seconds: u32, up_to_date: Arc<Notify>) -> kube::Client {
    let service = tower::service_fn(move |request: Request<Body>| {
        let (client, up_to_date) = (client.clone(), Arc::clone(&up_to_date));
        async move {
            let is_watch = verb(&request) == "watch";
            kube::Result::<_>::Ok(get_patiently(&client, request.into_parts().0).await?.map(|body| {
                match is_watch {
                    true => Either::Left(StreamBody::new(frames(body, seconds, up_to_date).boxed())),
                    false => Either::Right(body),
                }
            }))
        }
    });
    kube::Client::new(service, "")
}

fn frames(
    body: Body,
    seconds: u32,
    up_to_date: Arc<Notify>,
) -> impl Stream<Item = Result<Frame<Bytes>, Error>> {
    let began = Instant::now();
    let stalled_at = began + Duration::from_secs(seconds.into()) + STALLED_IF_LATE_BY;
    stream::try_unfold((body, up_to_date), move |(mut body, up_to_date)| async move {
        match timeout_at(stalled_at, body.frame()).await.map_err(|_| Error::TimedOut)? {
            Some(Ok(frame)) => return Ok(Some((frame, (body, up_to_date)))),
            // Not the cause's own words, some of which kube takes for a clean end.
            Some(Err(_)) => return Err(Error::Unreachable("the connection broke".into())),
            None if began.elapsed() > HEALTHY_AFTER => up_to_date.notify_one(),
            None => sleep(PAUSE_AFTER_EARLY_END).await,
        }
        Ok(None)
    })
}
