//! One watch request: the changes since a resourceVersion, one at a time.

use std::mem;
use std::time::Duration;

use holdfast_core::facts::Query;
use holdfast_core::k8s::object::{Object, Resource};
use hyper::body::Bytes;
use kube::api::WatchParams;
use kube::client::Body;
use kube::core::Status;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::Instant;

use super::list::{Position, selectors};
use super::raw::{self, Text};
use super::{Error, stream};

const STALLED_IF_LATE_BY: Duration = Duration::from_secs(5);

pub(super) enum Change {
    Applied(Object),
    Deleted(Object),
    /// Only its resourceVersion counts.
    Bookmark(Object),
}

pub(super) struct Changes {
    resource: Resource,
    body: Body,
    /// What has arrived, and is not in `line` yet.
    unread: Bytes,
    line: Text,
    stalled_at: Instant,
}

impl Changes {
    /// The API server ends the request after `seconds`.
    pub(super) async fn request(
        client: &kube::Client,
        query: &Query,
        from: &Position,
        seconds: u32,
    ) -> Result<Self, Error> {
        if from.resource_version.is_empty() {
            return Err(Error::unreadable("it has no resourceVersion"));
        }
        let (label_selector, field_selector) = selectors(query);
        let params =
            WatchParams { label_selector, field_selector, ..WatchParams::default().timeout(seconds) };
        let requests = raw::requests(query.resource, from.api_version, query.namespace.as_deref());
        let body = stream(client, "watch", requests.watch(&params, &from.resource_version)).await?;
        let stalled_at = Instant::now() + Duration::from_secs(seconds.into()) + STALLED_IF_LATE_BY;
        Ok(Self { resource: query.resource, body, unread: Bytes::new(), line: Text::default(), stalled_at })
    }

    /// `None` once the API server has ended the request. A line that it has cut short comes again in the next.
    pub(super) async fn next(&mut self) -> Result<Option<Change>, Error> {
        loop {
            let end = self.unread.iter().position(|byte| *byte == b'\n');
            let part = self.unread.split_to(end.map_or(self.unread.len(), |end| end + 1));
            self.line.push(&part).await?;
            if end.is_some() {
                return parse(self.resource, mem::take(&mut self.line).as_str()?).map(Some);
            }
            // So that the connection can use its buffer again.
            drop((part, mem::take(&mut self.unread)));
            let patience = self.stalled_at.saturating_duration_since(Instant::now());
            match self.line.read_on(&mut self.body, patience).await? {
                Some(chunk) => self.unread = chunk,
                None => return Ok(None),
            }
        }
    }
}

fn parse(resource: Resource, line: &str) -> Result<Change, Error> {
    #[derive(Deserialize)]
    struct Event<'a> {
        r#type: Type,
        #[serde(borrow)]
        object: &'a RawValue,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "UPPERCASE")]
    enum Type {
        Added,
        Modified,
        Deleted,
        Bookmark,
        Error,
    }
    let Event { r#type, object } = serde_json::from_str(line).map_err(Error::unreadable)?;
    let view = || Object::from_api_server(resource, object.get());
    match r#type {
        Type::Added | Type::Modified => Ok(Change::Applied(view())),
        Type::Deleted => Ok(Change::Deleted(view())),
        Type::Bookmark => Ok(Change::Bookmark(view())),
        Type::Error => {
            Err(serde_json::from_str::<Status>(object.get()).map_or_else(Error::unreadable, Error::from))
        }
    }
}
