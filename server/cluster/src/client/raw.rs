//! Objects as the API server sends them. Each stays text until the core makes a narrow view of it, so no whole
//! object is ever built, and one that is malformed fails no list.
//!
//! A tenant can make an object as large as etcd takes, and hundreds of reads and watches can be open. So only a few
//! large texts are in memory at a time. The others wait in the network's buffers.

use std::time::Duration;

use holdfast_core::k8s::object::Resource;
use http_body_util::BodyExt;
use hyper::body::Bytes;
use kube::api::{ApiResource, DynamicObject};
use kube::client::Body;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::timeout;

use super::Error;

/// Few real objects are larger.
const SMALL: usize = 64 << 10;
/// etcd takes 1.5 MiB, and JSON can spell each byte with six.
const MOST_MIB: usize = 16;
static LARGE_TEXTS: Semaphore = Semaphore::const_new(2);
/// A connection that stalls in the middle of a large text must not keep the others waiting.
const LONGEST_PAUSE_IN_A_LARGE_TEXT: Duration = Duration::from_secs(5);

/// The text of one object.
#[derive(Default)]
pub(super) struct Text {
    bytes: Vec<u8>,
    permit: Option<SemaphorePermit<'static>>,
}

impl Text {
    pub(super) async fn push(&mut self, part: &[u8]) -> Result<(), Error> {
        let length = self.bytes.len() + part.len();
        if length > MOST_MIB << 20 {
            return Err(Error::unreadable(format_args!("it has an object of more than {MOST_MIB} MiB")));
        }
        if length > SMALL && self.permit.is_none() {
            self.permit = LARGE_TEXTS.acquire().await.ok();
        }
        self.bytes.extend_from_slice(part);
        Ok(())
    }

    /// The next bytes of `body`, which may continue this text. `None` at its end.
    pub(super) async fn read_on(&self, body: &mut Body, patience: Duration) -> Result<Option<Bytes>, Error> {
        let patience = if self.permit.is_some() { LONGEST_PAUSE_IN_A_LARGE_TEXT } else { patience };
        let frame = timeout(patience, body.frame()).await.map_err(|_| Error::TimedOut)?.transpose()?;
        Ok(frame.map(|frame| frame.into_data().unwrap_or_default()))
    }

    /// All of a body. It counts as a large text for as long as the result lives.
    pub(super) async fn collect(mut body: Body, patience: Duration) -> Result<Bytes, Error> {
        let mut text = Self::default();
        while let Some(part) = text.read_on(&mut body, patience).await? {
            text.push(&part).await?;
        }
        Ok(Bytes::from_owner(text))
    }

    pub(super) fn as_str(&self) -> Result<&str, Error> {
        str::from_utf8(&self.bytes).map_err(Error::unreadable)
    }
}

impl AsRef<[u8]> for Text {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

/// `resource` in one version, for kube to make URLs from.
pub(crate) fn api_resource(resource: Resource, version: &str) -> ApiResource {
    let endpoint = resource.endpoint();
    let kind = kube::api::GroupVersionKind::gvk(endpoint.group, version, endpoint.kind);
    ApiResource::from_gvk_with_plural(&kind, endpoint.plural)
}

/// Makes the requests for `resource` in one version.
pub(super) fn requests(resource: Resource, version: &str, namespace: Option<&str>) -> kube::core::Request {
    let namespace = namespace.filter(|_| resource.is_namespaced());
    kube::core::Request::new(<DynamicObject as kube::Resource>::url_path(
        &api_resource(resource, version),
        namespace,
    ))
}
