//! Gets, paged lists and watches.

use std::sync::Arc;
use std::time::Duration;

use bytes::BytesMut;
use holdfast_core::facts::Query;
use holdfast_core::object::{Key, Object, Resource};
use http_body_util::BodyExt;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::{Api, Error, Url, Verb};

/// Under a megabyte of usual nodes or pods. malloc keeps what the largest pages took, in each of its arenas.
const PAGE_SIZE: &str = "100";

/// A list in progress. Only one page is in memory at a time.
pub struct Pages<'a> {
    api: &'a Api,
    query: &'a Query,
    /// The versions that may still be served, the one to try first.
    versions: &'static [&'static str],
    /// Empty before the first page, and `None` after the last.
    token: Option<String>,
    listed: Option<Listed>,
}

/// Where a list stands, for a watch to carry on from.
#[derive(Clone, Debug)]
pub struct Listed {
    pub version: &'static str,
    pub resource_version: String,
}

pub struct Watch {
    resource: Resource,
    body: kube::client::Body,
    buffer: BytesMut,
}

#[derive(Debug)]
pub enum WatchEvent {
    Applied(Object),
    /// Also what becomes of an object that stops matching the selector.
    Deleted(Object),
    /// Nothing has changed up to this resource version.
    Bookmark(String),
}

impl Api {
    pub async fn get(&self, key: &Key) -> Result<Option<Object>, Error> {
        match self.call_on(Verb::Get, key, None).await {
            Ok(body) => Ok(Some(read_object(key.resource, &body)?)),
            Err(error) if error.is_not_found() => Ok(None),
            Err(error) => Err(error),
        }
    }

    pub fn pages<'a>(&'a self, query: &'a Query) -> Pages<'a> {
        let token = query.is_possible().then(String::new);
        Pages { api: self, query, versions: query.resource.endpoint().versions, token, listed: None }
    }

    /// All pages at once. A kind whose CRD is absent has no objects.
    pub async fn list(&self, query: &Query) -> Result<Vec<Arc<Object>>, Error> {
        let (mut pages, mut objects) = (self.pages(query), Vec::new());
        while let Some(page) = pages.next().await? {
            objects.extend(page.into_iter().map(Arc::new));
        }
        Ok(objects)
    }

    /// The API server ends the watch after `span`. The caller must not wait much longer for that.
    pub async fn watch(&self, query: &Query, from: &Listed, span: Duration) -> Result<Watch, Error> {
        let url = Url::of_query(query, from.version)
            .with("watch", "true")
            .with("allowWatchBookmarks", "true")
            .with("timeoutSeconds", &span.as_secs().to_string())
            .with("resourceVersion", &from.resource_version);
        let body = self.open(Verb::Watch, &url).await;
        self.metrics.count_request(Verb::Watch.into(), body.as_ref().err());
        Ok(Watch { resource: query.resource, body: body?, buffer: BytesMut::new() })
    }
}

pub(crate) fn read_object(resource: Resource, body: &[u8]) -> Result<Object, Error> {
    Ok(Object::from_json(resource, str::from_utf8(body).map_err(Error::unreadable)?))
}

impl Pages<'_> {
    pub async fn next(&mut self) -> Result<Option<Vec<Object>>, Error> {
        #[derive(Deserialize)]
        struct Page<'a> {
            metadata: Metadata,
            #[serde(borrow)]
            items: Option<Vec<&'a RawValue>>,
        }
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Metadata {
            resource_version: String,
            r#continue: String,
        }
        let resource = self.query.resource;
        while let (Some(token), [version, older @ ..]) = (&self.token, self.versions) {
            let url = Url::of_query(self.query, version).with("limit", PAGE_SIZE).with("continue", token);
            let body = match self.api.call(Verb::List, &url).await {
                // Only a 404 means that a CRD, or this version of it, is absent.
                Err(error) if error.is_not_found() && resource.is_custom() && self.listed.is_none() => {
                    self.versions = older;
                    continue;
                }
                body => body?,
            };
            let Page { metadata, items } = serde_json::from_slice(&body).map_err(Error::unreadable)?;
            self.token = Some(metadata.r#continue).filter(|token| !token.is_empty());
            self.listed = Some(Listed { version, resource_version: metadata.resource_version });
            return Ok(Some(
                items.iter().flatten().map(|item| Object::from_json(resource, item.get())).collect(),
            ));
        }
        Ok(None)
    }

    /// `None` if the kind's CRD is absent.
    pub fn finish(self) -> Option<Listed> {
        self.listed
    }
}

impl Watch {
    /// `None` once the API server has ended the watch.
    pub async fn next(&mut self) -> Result<Option<WatchEvent>, Error> {
        let mut searched = 0;
        loop {
            if let Some(end) = self.buffer[searched..].iter().position(|byte| *byte == b'\n') {
                let line = self.buffer.split_to(searched + end + 1);
                return self.read(&line).map(Some);
            }
            searched = self.buffer.len();
            match self.body.frame().await.transpose().map_err(|error| Error::unreachable(&error))? {
                Some(frame) => self.buffer.extend_from_slice(&frame.into_data().unwrap_or_default()),
                None if self.buffer.is_empty() => return Ok(None),
                None => return Err(Error::Unreachable("the watch broke off in mid-event".into())),
            }
        }
    }

    fn read(&self, line: &[u8]) -> Result<WatchEvent, Error> {
        #[derive(Deserialize)]
        struct Line<'a> {
            r#type: &'a str,
            #[serde(borrow)]
            object: &'a RawValue,
        }
        let line: Line<'_> = serde_json::from_slice(line).map_err(Error::unreadable)?;
        let object = || Object::from_json(self.resource, line.object.get());
        match line.r#type {
            "ADDED" | "MODIFIED" => Ok(WatchEvent::Applied(object())),
            "DELETED" => Ok(WatchEvent::Deleted(object())),
            "BOOKMARK" => Ok(WatchEvent::Bookmark(object().meta().resource_version.to_string())),
            _ => Err(Error::from_body(None, line.object.get().as_bytes())),
        }
    }
}
