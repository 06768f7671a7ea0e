//! Requests to the API server, over kube's client, with the core's narrow views as their results.
//!
//! Each has a deadline and none is repeated: its caller knows whether that is worth it.

mod error;
mod read;
mod url;

use std::time::Duration;

use bytes::Bytes;
use holdfast_core::caller::Caller;
use holdfast_core::object::Key;
use http::{Method, Request, header};
use http_body_util::BodyExt;
use kube::client::Body;
use serde_json::{Value, json};

pub use self::error::Error;
pub(crate) use self::read::read_object;
pub use self::read::{Listed, Pages, Watch, WatchEvent};
pub use self::url::Url;
use crate::metrics::Metrics;

const TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct Api {
    client: kube::Client,
    metrics: Metrics,
}

/// A request's method, with its body.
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

impl Api {
    pub fn new(client: kube::Client, metrics: Metrics) -> Self {
        Self { client, metrics }
    }

    pub fn client(&self) -> &kube::Client {
        &self.client
    }

    /// The whole body of a successful answer.
    pub async fn call(&self, verb: Verb<'_>, url: &Url) -> Result<Bytes, Error> {
        let call = async { collect(self.open(verb, url).await?).await };
        let result = tokio::time::timeout(TIMEOUT, call).await.unwrap_or(Err(Error::TimedOut));
        self.metrics.count_request(verb.into(), result.as_ref().err());
        result
    }

    pub async fn call_json(&self, verb: Verb<'_>, url: &Url) -> Result<Value, Error> {
        serde_json::from_slice(&self.call(verb, url).await?).map_err(Error::unreadable)
    }

    /// A call on one object or its subresource, in the first version that has it.
    pub async fn call_on(
        &self,
        verb: Verb<'_>,
        key: &Key,
        subresource: Option<&str>,
    ) -> Result<Bytes, Error> {
        let mut result = Err(Error::TimedOut);
        for version in key.resource.endpoint().versions {
            let url = subresource.into_iter().fold(Url::of_object(key, version), Url::then);
            let is_patch = matches!(verb, Verb::JsonPatch(_) | Verb::MergePatch(_) | Verb::StrategicPatch(_));
            result = self.call(verb, &url.with("fieldManager", if is_patch { "holdfast" } else { "" })).await;
            if !result.as_ref().is_err_and(Error::is_not_found) {
                break;
            }
        }
        result
    }

    /// The user and groups that the API server takes this client for.
    pub async fn whoami(&self) -> Result<Caller, Error> {
        let review = json!({"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"});
        let url = Url::at("/apis/authentication.k8s.io/v1/selfsubjectreviews");
        let mut answer = self.call_json(Verb::Create(&review), &url).await?;
        let user = answer.pointer_mut("/status/userInfo").map(Value::take).unwrap_or_default();
        serde_json::from_value(user).map_err(Error::unreadable)
    }

    async fn open(&self, verb: Verb<'_>, url: &Url) -> Result<Body, Error> {
        const JSON: &str = "application/json";
        let (method, content_type, body) = match verb {
            Verb::Get | Verb::List | Verb::Watch => (Method::GET, JSON, None),
            Verb::Create(body) => (Method::POST, JSON, Some(body)),
            Verb::JsonPatch(body) => (Method::PATCH, "application/json-patch+json", Some(body)),
            Verb::MergePatch(body) => (Method::PATCH, "application/merge-patch+json", Some(body)),
            Verb::StrategicPatch(body) => {
                (Method::PATCH, "application/strategic-merge-patch+json", Some(body))
            }
            Verb::Delete(body) => (Method::DELETE, JSON, Some(body)),
        };
        let request = Request::builder()
            .method(method)
            .uri(url.as_str())
            .header(header::CONTENT_TYPE, content_type)
            .header(header::USER_AGENT, concat!("holdfast/", env!("CARGO_PKG_VERSION")))
            .body(body.map_or_else(Body::empty, |body| body.to_string().into_bytes().into()))
            .map_err(|error| Error::unreachable(&error))?;
        let response = self.client.send(request).await.map_err(|error| Error::unreachable(&error))?;
        let (status, body) = (response.status(), response.into_body());
        if status.is_success() {
            Ok(body)
        } else {
            Err(Error::from_body(Some(status.as_u16()), &collect(body).await?))
        }
    }
}

async fn collect(body: Body) -> Result<Bytes, Error> {
    Ok(body.collect().await.map_err(|error| Error::unreachable(&error))?.to_bytes())
}
