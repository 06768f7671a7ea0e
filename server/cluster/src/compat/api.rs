//! Requests by verb and URL, and watches by hand, as wrappers around the client.

use std::time::Duration;

use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use holdfast_core::facts::{Query, WatchKind};
use holdfast_core::k8s::object::{Key, Object, Resource};
use http::{Method, Request, header};
use hyper::body::Bytes;
use kube::api::WatchEvent as Event;
use serde_json::Value;

use super::url::Url;
use crate::Cluster;
use crate::client::{self, ApiClient, Error, Pages, Raw};

#[derive(Clone, Copy, Debug, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Verb<'a> {
    Get,
    List,
    Watch,
    Create(&'a Value),
    #[strum(serialize = "patch")]
    JsonPatch(&'a Value),
    #[strum(serialize = "patch")]
    MergePatch(&'a Value),
    #[strum(serialize = "patch")]
    StrategicPatch(&'a Value),
    Delete(&'a Value),
}

#[derive(Clone, Debug)]
pub struct Listed {
    pub version: &'static str,
    pub resource_version: String,
}

pub struct Watch(Resource, BoxStream<'static, kube::Result<Event<Raw>>>);

#[derive(Debug)]
pub enum WatchEvent {
    Applied(Object),
    Deleted(Object),
    Bookmark(String),
}

#[doc(hidden)]
impl ApiClient {
    pub async fn call(&self, verb: Verb<'_>, url: &Url) -> Result<Bytes, Error> {
        Ok(self.kube().request_text(request(verb, url)?).await?.into())
    }

    pub async fn call_json(&self, verb: Verb<'_>, url: &Url) -> Result<Value, Error> {
        Ok(self.kube().request(request(verb, url)?).await?)
    }

    pub async fn call_on(
        &self,
        verb: Verb<'_>,
        key: &Key,
        subresource: Option<&str>,
    ) -> Result<Bytes, Error> {
        let manager = if <&str>::from(verb) == "patch" { "holdfast" } else { "" };
        let mut result = Err(Error::TimedOut);
        for version in key.resource.endpoint().versions {
            let url = subresource.into_iter().fold(Url::of_object(key, version), Url::then);
            result = self.call(verb, &url.with("fieldManager", manager)).await;
            if !result.as_ref().is_err_and(Error::is_not_found) {
                break;
            }
        }
        result
    }

    pub async fn watch(&self, query: &Query, from: &Listed, span: Duration) -> Result<Watch, Error> {
        let url = Url::of_query(query, from.version)
            .with("watch", "true")
            .with("allowWatchBookmarks", "true")
            .with("timeoutSeconds", &span.as_secs().to_string())
            .with("resourceVersion", &from.resource_version);
        let events = self.kube().request_events(request(Verb::Watch, &url)?).await?;
        Ok(Watch(query.resource, events.boxed()))
    }
}

fn request(verb: Verb<'_>, url: &Url) -> kube::Result<Request<Vec<u8>>> {
    let (method, format, body) = match verb {
        Verb::Get | Verb::List | Verb::Watch => (Method::GET, "json", None),
        Verb::Create(body) => (Method::POST, "json", Some(body)),
        Verb::JsonPatch(body) => (Method::PATCH, "json-patch+json", Some(body)),
        Verb::MergePatch(body) => (Method::PATCH, "merge-patch+json", Some(body)),
        Verb::StrategicPatch(body) => (Method::PATCH, "strategic-merge-patch+json", Some(body)),
        Verb::Delete(body) => (Method::DELETE, "json", Some(body)),
    };
    let request = Request::builder().method(method).uri(url.as_str()).extension(<&'static str>::from(verb));
    let request = request.header(header::CONTENT_TYPE, format!("application/{format}"));
    request.body(body.map(Value::to_string).unwrap_or_default().into()).map_err(kube::Error::HttpError)
}

impl Watch {
    pub async fn next(&mut self) -> Result<Option<WatchEvent>, Error> {
        let event = self.1.try_next().await?.map(|event| match event {
            Event::Added(raw) | Event::Modified(raw) => Ok(WatchEvent::Applied(raw.read(self.0))),
            Event::Deleted(raw) => Ok(WatchEvent::Deleted(raw.read(self.0))),
            Event::Bookmark(mark) => Ok(WatchEvent::Bookmark(mark.metadata.resource_version)),
            Event::Error(status) => Err((*status).into()),
        });
        event.transpose()
    }
}

#[doc(hidden)]
impl Pages<'_> {
    pub fn finish(self) -> Option<Listed> {
        self.listed.map(|(version, resource_version)| Listed { version, resource_version })
    }
}

#[doc(hidden)]
impl Cluster {
    pub async fn load(&self, kind: WatchKind, query: &Query) -> Result<Option<Listed>, Error> {
        self.update_cache(kind, client::WatchEvent::ListStarted);
        let mut pages = self.api.pages(query);
        while let Some(page) = pages.next().await? {
            page.into_iter().for_each(|object| self.update_cache(kind, client::WatchEvent::Listed(object)));
        }
        self.update_cache(kind, client::WatchEvent::ListEnded);
        Ok(pages.finish())
    }
}
