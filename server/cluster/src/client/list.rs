//! Lists, a page at a time.

use std::sync::Arc;

use holdfast_core::facts::Query;
use holdfast_core::k8s::object::Object;
use kube::api::ListParams;

use super::{ApiClient, Error, raw_api};

/// Under a megabyte of usual nodes or pods. malloc keeps what the largest pages took, in each of its arenas.
pub(super) const PAGE_SIZE: u32 = 100;

/// A list in progress. Only one page is in memory at a time.
pub struct Pages<'a> {
    api: &'a ApiClient,
    query: &'a Query,
    /// The versions that may still be served, the one to try first. None after the last page.
    versions: &'static [&'static str],
    params: ListParams,
}

impl ApiClient {
    pub fn pages<'a>(&'a self, query: &'a Query) -> Pages<'a> {
        let versions = if query.is_possible() { query.resource.endpoint().versions } else { &[] };
        let (label_selector, field_selector) = selectors(query);
        // The API server's own cache has an index of each node's pods. etcd would have to go through all pods.
        let params = match query.node {
            Some(_) => ListParams::default().match_any(),
            None => ListParams::default().limit(PAGE_SIZE),
        };
        let params = ListParams { label_selector, field_selector, ..params };
        Pages { api: self, query, versions, params }
    }

    /// All pages at once. A kind whose CRD is absent has no objects.
    pub(crate) async fn list(&self, query: &Query) -> Result<Vec<Arc<Object>>, Error> {
        let (mut pages, mut objects) = (self.pages(query), Vec::new());
        while let Some(page) = pages.next().await? {
            objects.extend(page.into_iter().map(Arc::new));
        }
        Ok(objects)
    }
}

impl Pages<'_> {
    pub async fn next(&mut self) -> Result<Option<Vec<Object>>, Error> {
        let resource = self.query.resource;
        while let [version, older @ ..] = self.versions {
            let api = raw_api(self.api.kube(), resource, version, self.query.namespace.as_deref());
            let page = match api.list(&self.params).await.map_err(Error::from) {
                // Only a 404 means that a CRD, or this version of it, is absent.
                Err(error)
                    if error.is_not_found()
                        && resource.is_custom()
                        && self.params.continue_token.is_none() =>
                {
                    self.versions = older;
                    continue;
                }
                page => page?,
            };
            self.params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if self.params.continue_token.is_none() {
                self.versions = &[];
            }
            return Ok(Some(page.items.into_iter().map(|item| item.read(resource)).collect()));
        }
        Ok(None)
    }
}

/// The label selector and the field selector.
pub(super) fn selectors(query: &Query) -> (Option<String>, Option<String>) {
    let unless_empty = |selector: String| Some(selector).filter(|selector| !selector.is_empty());
    (unless_empty(query.label_selector().into()), unless_empty(query.field_selector()))
}
