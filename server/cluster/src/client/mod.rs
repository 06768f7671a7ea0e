//! Requests to the API server, through kube's client, with the core's narrow views as their results.
//!
//! Each is counted and has a deadline. None is repeated: its caller knows whether that is worth it.

mod changes;
pub mod connect;
mod error;
mod items;
mod list;
mod proxy;
mod raw;
mod refuser;
mod transport;
mod watcher;

use std::time::Duration;

use holdfast_core::engine::ShortRemoval;
use holdfast_core::k8s::caller::Caller;
use holdfast_core::k8s::delete_options::Propagation;
use holdfast_core::k8s::object::{Key, Object, Resource};
use http::{HeaderValue, Method, Request, Response, header};
use hyper::body::Bytes;
use k8s_openapi::api::authentication::v1::SelfSubjectReview;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::events::v1::Event;
use kube::Api;
use kube::api::{
    DeleteParams, EvictParams, GetParams, Patch, PatchParams, PostParams, Preconditions, PropagationPolicy,
};
use kube::client::Body;
use kube::core::Status;
use serde::Serialize;
use serde_json::value::RawValue;

pub use self::error::Error;
pub use self::list::Pages;
use self::raw::Text;
pub(crate) use self::raw::api_resource;
pub use self::refuser::Refuser;
pub use self::watcher::{WatchEvent, Watcher};
use crate::metrics::Metrics;

const TIMEOUT: Duration = Duration::from_secs(30);
pub(crate) const USER_AGENT: &str = concat!("holdfast/", env!("CARGO_PKG_VERSION"));

#[derive(Clone)]
pub struct ApiClient {
    plain: kube::Client,
    counted: kube::Client,
}

impl ApiClient {
    pub fn new(client: kube::Client, metrics: Metrics) -> Self {
        let (plain, namespace) = (client.clone(), client.default_namespace().to_owned());
        let service = tower::service_fn(move |request| send(client.clone(), metrics.clone(), request));
        Self { plain, counted: kube::Client::new(service, namespace) }
    }

    /// The client that this was made from, which counts nothing and has no deadline.
    pub fn client(&self) -> &kube::Client {
        &self.plain
    }

    /// For a typed `kube::Api`, whose requests are then counted and have the deadline.
    pub fn kube(&self) -> kube::Client {
        self.counted.clone()
    }

    pub async fn get(&self, key: &Key) -> Result<Option<Object>, Error> {
        match self.in_any_version(key, |requests| requests.get(&key.name, &GetParams::default())).await {
            Err(error) if error.is_not_found() => Ok(None),
            found => view(key.resource, &found?).map(Some),
        }
    }

    /// Returns the object as it now is.
    pub(crate) async fn patch<P: Serialize + std::fmt::Debug>(
        &self,
        key: &Key,
        subresource: Option<&str>,
        patch: &Patch<P>,
    ) -> Result<Object, Error> {
        let params = &PatchParams { field_manager: Some("holdfast".into()), ..PatchParams::default() };
        let patched = self.in_any_version(key, |requests| match subresource {
            Some(subresource) => requests.patch_subresource(subresource, &key.name, params, patch),
            None => requests.patch(&key.name, params, patch),
        });
        view(key.resource, &patched.await?)
    }

    /// Whether the API server would take this patch.
    pub async fn dry_run_patch<P: Serialize + std::fmt::Debug>(
        &self,
        key: &Key,
        patch: &Patch<P>,
    ) -> Result<(), Error> {
        let params = &PatchParams::default().dry_run();
        self.in_any_version(key, |requests| requests.patch(&key.name, params, patch)).await.map(drop)
    }

    /// Deletes the object only if it has this UID, and this resourceVersion if one is given.
    pub async fn delete(
        &self,
        key: &Key,
        uid: &str,
        version: Option<&str>,
        dry_run: bool,
    ) -> Result<(), Error> {
        let params = &delete_params(uid, version, dry_run);
        self.in_any_version(key, |requests| requests.delete(&key.name, params)).await.map(drop)
    }

    /// Deletes the pod with this UID. Returns the pod as it was when its deletion was admitted.
    pub async fn delete_pod(&self, pod: &Key, uid: &str) -> Result<Option<Object>, Error> {
        let params = &delete_params(uid, None, false);
        let answer = self.in_any_version(pod, |requests| requests.delete(&pod.name, params)).await?;
        // The answer may be only a `Status`.
        Ok(view(Resource::Pod, &answer).ok().filter(|deleted| deleted.meta().uid == uid))
    }

    /// With the preconditions of [`Self::delete`].
    pub(crate) async fn evict(
        &self,
        pod: &Key,
        uid: &str,
        version: Option<&str>,
        dry_run: bool,
    ) -> Result<(), Error> {
        let params = EvictParams {
            delete_options: Some(delete_params(uid, version, dry_run)),
            // In the URL too, since other webhooks learn of a dry run only from there.
            post_options: PostParams { dry_run, ..PostParams::default() },
        };
        Ok(Api::<Pod>::namespaced(self.kube(), &pod.namespace).evict(&pod.name, &params).await.map(drop)?)
    }

    /// A delete or an eviction that names a grace period, with the preconditions of [`Self::delete`].
    pub async fn remove(
        &self,
        pod: &Key,
        uid: &str,
        version: Option<&str>,
        removal: ShortRemoval,
    ) -> Result<(), Error> {
        let params = DeleteParams {
            grace_period_seconds: Some(removal.grace_period_seconds),
            propagation_policy: removal.propagation.map(|propagation| match propagation {
                Propagation::Orphan => PropagationPolicy::Orphan,
                Propagation::Background => PropagationPolicy::Background,
                Propagation::Foreground => PropagationPolicy::Foreground,
            }),
            ..delete_params(uid, version, false)
        };
        if removal.is_eviction {
            let params = EvictParams { delete_options: Some(params), ..EvictParams::default() };
            Api::<Pod>::namespaced(self.kube(), &pod.namespace).evict(&pod.name, &params).await?;
        } else {
            self.in_any_version(pod, |requests| requests.delete(&pod.name, &params)).await?;
        }
        Ok(())
    }

    /// Whether the cluster autoscaler or Karpenter has said, in an Event, that it adds a node for this pod.
    pub(crate) async fn is_node_promised(&self, pod: &Key) -> Result<bool, Error> {
        let about = format!("regarding.kind=Pod,regarding.name={}", pod.name);
        let mut is_promised = false;
        let note = |event: Event| {
            is_promised |= matches!(event.reason.as_deref(), Some("TriggeredScaleUp" | "Nominated"));
        };
        self.each_event(&pod.namespace, Some(about), note).await?;
        Ok(is_promised)
    }

    /// The user and groups that the API server takes this client for.
    pub async fn whoami(&self) -> Result<Caller, Error> {
        let api = Api::<SelfSubjectReview>::all(self.kube());
        let review = api.create(&PostParams::default(), &SelfSubjectReview::default()).await?;
        let user = review.status.and_then(|status| status.user_info);
        serde_json::to_value(user).and_then(serde_json::from_value).map_err(Error::unreadable)
    }

    /// Makes a call on one object, in the first version of its kind that has it. Returns the answer's text.
    async fn in_any_version(
        &self,
        key: &Key,
        request: impl Fn(kube::core::Request) -> BuiltRequest,
    ) -> Result<Bytes, Error> {
        let mut result = Err(Error::TimedOut);
        for version in key.resource.endpoint().versions {
            let request = request(raw::requests(key.resource, version, Some(&key.namespace)));
            let request = request.map_err(kube::Error::BuildRequest)?.map(Body::from);
            let exchange = async { self.counted.send(request).await?.into_body().collect_bytes().await };
            result = exchange.await.map_err(Error::from);
            if !result.as_ref().is_err_and(Error::is_not_found) {
                break;
            }
        }
        result
    }
}

type BuiltRequest = Result<Request<Vec<u8>>, kube::core::request::Error>;

/// Marks a request whose caller reads the answer as it arrives.
#[derive(Clone)]
struct Streamed;

async fn stream(client: &kube::Client, verb: &'static str, request: BuiltRequest) -> Result<Body, Error> {
    let mut request = request.map_err(kube::Error::BuildRequest)?.map(Body::from);
    request.extensions_mut().insert(verb);
    request.extensions_mut().insert(Streamed);
    Ok(client.send(request).await?.into_body())
}

fn view(resource: Resource, answer: &[u8]) -> Result<Object, Error> {
    let json: &RawValue = serde_json::from_slice(answer).map_err(Error::unreadable)?;
    Ok(Object::from_api_server(resource, json.get()))
}

fn delete_params(uid: &str, version: Option<&str>, dry_run: bool) -> DeleteParams {
    let preconditions = Preconditions { uid: Some(uid.into()), resource_version: version.map(String::from) };
    DeleteParams { dry_run, preconditions: Some(preconditions), ..DeleteParams::default() }
}

/// What every request goes through. The deadline covers the whole answer, or the start of a streamed one.
async fn send(
    client: kube::Client,
    metrics: Metrics,
    mut request: Request<Body>,
) -> kube::Result<Response<Body>> {
    request.headers_mut().insert(header::USER_AGENT, HeaderValue::from_static(USER_AGENT));
    let verb = verb(&request);
    let is_streamed = verb == "watch" || request.extensions().get::<Streamed>().is_some();
    let collect =
        async |body| Text::collect(body, TIMEOUT).await.map_err(|error| kube::Error::Service(error.into()));
    let exchange = async {
        let (head, body) = client.send(request).await?.into_parts();
        let body = match (head.status.is_success(), is_streamed) {
            (true, true) => body,
            (true, false) => collect(body).await?.into(),
            // A proxy can answer with any text. kube would lose the code of one that is JSON.
            (false, _) => {
                let body = collect(body).await?;
                let status = serde_json::from_slice(&body).ok().filter(|it: &Status| !it.message.is_empty());
                let mut status =
                    status.unwrap_or_else(|| Status::failure(String::from_utf8_lossy(&body).trim(), ""));
                // API Priority and Fairness says it only in the header.
                if let Some(seconds) =
                    head.headers.get(header::RETRY_AFTER).and_then(|it| it.to_str().ok()?.parse::<u32>().ok())
                {
                    let details = serde_json::from_value(serde_json::json!({"retryAfterSeconds": seconds}));
                    status.details = status.details.or(details.ok());
                }
                return Err(kube::Error::Api(status.with_code(head.status.as_u16()).boxed()));
            }
        };
        Ok(Response::from_parts(head, body))
    };
    let result = tokio::time::timeout(TIMEOUT, exchange).await;
    let result = result.unwrap_or_else(|_| Err(kube::Error::Service(Error::TimedOut.into())));
    metrics.count_request(verb, result.as_ref().err());
    result
}

/// As RBAC names it. kube attaches the name of the `Api` method to each request.
fn verb(request: &Request<Body>) -> &'static str {
    match (request.method(), request.extensions().get::<&'static str>()) {
        (_, Some(&verb @ ("list" | "watch"))) => verb,
        (&Method::POST, _) => "create",
        (&Method::PUT, _) => "update",
        (&Method::PATCH, _) => "patch",
        (&Method::DELETE, _) => "delete",
        _ => "get",
    }
}

#[cfg(test)]
mod tests;
