//! Lists, a page at a time.

use std::sync::Arc;

use holdfast_core::facts::Query;
use holdfast_core::k8s::object::{Object, Resource};
use k8s_openapi::api::events::v1::Event;
use kube::Resource as _;
use kube::api::ListParams;

use super::items::{self, PageEnd};
use super::{ApiClient, Error, raw, stream};

const PAGE_SIZE: u32 = 100;
/// A job's view has all of its spec, which can be as large as etcd takes.
const JOBS_IN_A_PAGE: u32 = 10;
const EVENTS_IN_A_PAGE: u32 = 500;
/// The Events of Kubernetes and of the autoscalers are far smaller.
const LARGEST_EVENT: usize = 16 << 10;

/// A list in progress. Only the views of one page are in memory at a time.
pub struct Pages {
    client: kube::Client,
    query: Query,
    /// The versions that may still be served, the one to try first. None after the last page.
    versions: &'static [&'static str],
    params: ListParams,
    /// Set by the last page.
    pub(super) position: Option<Position>,
}

/// Where a watch goes on from.
#[derive(Clone, Debug)]
pub(super) struct Position {
    pub(super) api_version: &'static str,
    pub(super) resource_version: String,
}

impl ApiClient {
    pub fn pages(&self, query: &Query) -> Pages {
        let mut pages = Pages::new(self.kube(), query);
        // The API server's own cache has an index of each node's pods. etcd would have to go through all pods.
        if query.node.is_some() {
            pages.params = ListParams { limit: None, ..pages.params }.match_any();
        }
        pages
    }

    /// All pages at once. A kind whose CRD is absent has no objects.
    pub(crate) async fn list(&self, query: &Query) -> Result<Vec<Arc<Object>>, Error> {
        let (mut pages, mut objects) = (self.pages(query), Vec::new());
        while let Some(page) = pages.next().await? {
            objects.extend(page.into_iter().map(Arc::new));
        }
        Ok(objects)
    }

    /// Goes through the Events of a namespace that `fields` selects, with one in memory at a time.
    pub(crate) async fn each_event(
        &self,
        namespace: &str,
        fields: Option<String>,
        mut visit: impl FnMut(Event),
    ) -> Result<(), Error> {
        let requests = kube::core::Request::new(Event::url_path(&(), Some(namespace)));
        let mut params =
            ListParams { field_selector: fields, ..ListParams::default().limit(EVENTS_IN_A_PAGE) };
        loop {
            let body = stream(&self.kube(), "list", requests.list(&params)).await?;
            let read = |json: &str| {
                if json.len() <= LARGEST_EVENT
                    && let Ok(event) = serde_json::from_str(json)
                {
                    visit(event);
                }
            };
            match items::read(body, read).await?.next_page {
                token if token.is_empty() => return Ok(()),
                token => params.continue_token = Some(token),
            }
        }
    }
}

impl Pages {
    /// The newest state of what `query` selects.
    pub(super) fn new(client: kube::Client, query: &Query) -> Self {
        let versions = if query.is_possible() { query.resource.endpoint().versions } else { &[] };
        let (label_selector, field_selector) = selectors(query);
        let limit = if Resource::JOBS.contains(&query.resource) { JOBS_IN_A_PAGE } else { PAGE_SIZE };
        let params = ListParams { label_selector, field_selector, ..ListParams::default().limit(limit) };
        Self { client, query: query.clone(), versions, params, position: None }
    }

    pub async fn next(&mut self) -> Result<Option<Vec<Object>>, Error> {
        let resource = self.query.resource;
        while let [version, older @ ..] = self.versions {
            let request =
                raw::requests(resource, version, self.query.namespace.as_deref()).list(&self.params);
            let body = match stream(&self.client, "list", request).await {
                // Only a 404 means that a CRD, or this version of it, is absent.
                Err(error)
                    if error.is_not_found()
                        && resource.is_custom()
                        && self.params.continue_token.is_none() =>
                {
                    self.versions = older;
                    continue;
                }
                body => body?,
            };
            let mut page = Vec::new();
            let PageEnd { resource_version, next_page } =
                items::read(body, |json| page.push(Object::from_api_server(resource, json))).await?;
            if next_page.is_empty() {
                self.versions = &[];
                self.position = Some(Position { api_version: version, resource_version });
            }
            self.params.continue_token = Some(next_page);
            return Ok(Some(page));
        }
        Ok(None)
    }
}

/// The label selector and the field selector.
pub(super) fn selectors(query: &Query) -> (Option<String>, Option<String>) {
    let unless_empty = |selector: String| Some(selector).filter(|selector| !selector.is_empty());
    (unless_empty(query.label_selector().into()), unless_empty(query.field_selector()))
}
